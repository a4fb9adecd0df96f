"""Layers and models whose weights are codes in groups. tests/cli checks that each format is read right."""

import copy
import json
import pickle
import sys
from pathlib import Path

import peft
import pytest
import sievemm
import torch
import transformers
from checkpoint_samples import DOWN, assert_same_tensors, saved_and_unpacked, unpack, write
from layer_samples import assert_same_logits, integers, logits, tiny_model
from safetensors.torch import load_file, save_file
from sievemm.torch import Linear, densify, from_pretrained, merge_lora

sys.path.append(str(Path(__file__).parents[3] / "scripts"))
from random_checkpoint import FORMATS, write_checkpoint  # noqa: E402

KINDS = [kind for kind, (entry, _) in FORMATS.items() if entry and kind != "fp8 2:4"]  # that one rounds its input
ATTENTION = "model.layers.0.self_attn"
LLAMA = transformers.LlamaConfig(
    hidden_size=256, intermediate_size=384, num_attention_heads=4, num_key_value_heads=1, vocab_size=96
)
LLAMA.num_hidden_layers = 1


def checkpoint(folder, kind):
    torch.manual_seed(0)
    source = write_checkpoint(folder / "source", kind, LLAMA)
    config = json.loads((source / "config.json").read_text())
    (source / "config.json").write_text(json.dumps(config | {"dtype": "float32"}))
    return source


def real_logits(source):
    """In plain transformers."""
    real = unpack(source, source.with_name(f"{source.name}-real"), "--dequantize")
    return logits(transformers.AutoModelForCausalLM.from_pretrained(real))


def half_on_a_gpu(device):
    return {"device_map": device, "dtype": torch.float32 if device == "cpu" else torch.float16}


@pytest.mark.parametrize("kind", KINDS)
def test_a_checkpoint_runs_packed_and_is_saved_as_it_came(tmp_path, device, kind):
    source = checkpoint(tmp_path, kind)
    model = from_pretrained(source, **half_on_a_gpu(device))
    assert_same_logits(model, real_logits(source))
    report = model.hf_quantizer.report
    assert [len(layer.runs_with) for layer in report.packed] == [2, 2, 2, 0, 1, 1, 0]
    assert all(layer.weight_format and layer.nbytes < 1.1 * layer.shape[0] * layer.shape[1] for layer in report.packed)
    assert bool(report.unrounded) == (kind in ("ModelOpt NVFP4", "fp8 blocks"))
    if kind in ("int4 2:4", "marlin-24"):
        assert all(layer.sparsity > 0.5 and (device == "cpu" or layer.layout == "2:4") for layer in report.packed)

    model = from_pretrained(source, device_map=device, dtype=torch.bfloat16)
    _, entry = saved_and_unpacked(model, tmp_path)
    assert_same_tensors(load_file(tmp_path / "saved/model.safetensors"), source)
    assert entry == FORMATS[kind][0] or kind == "marlin-24"
    assert torch.equal(logits(from_pretrained(tmp_path / "unpacked", device_map=device)), logits(model))


@pytest.mark.parametrize(
    ("kind", "part", "change", "is_joined"),
    [
        ("GPTQ", "g_idx", lambda one: one.flip(0), False),
        ("NVFP4", "weight_global_scale", lambda one: one * 3, False),
        ("AWQ", "qzeros", lambda one: torch.full_like(one, 0x88888888 - 2**32), True),
    ],
)
def test_layers_share_a_product_only_if_their_scales_and_orders_allow(tmp_path, device, kind, part, change, is_joined):
    source = checkpoint(tmp_path, kind)
    shard = next(source.glob("model-00002-*"))
    tensors = {name: one.clone() for name, one in load_file(shard).items()}
    tensors[f"{ATTENTION}.k_proj.{part}"] = change(tensors[f"{ATTENTION}.k_proj.{part}"])
    save_file(tensors, shard)
    model = from_pretrained(source, **half_on_a_gpu(device))
    assert bool(model.hf_quantizer.report.layers[1].runs_with) == is_joined
    assert_same_logits(model, real_logits(source))


@pytest.mark.parametrize("kind", ["GPTQ", "NVFP4", "fp8 blocks", "marlin-24"])
def test_a_model_that_has_changed_keeps_the_codes_of_its_other_layers(tmp_path, kind):
    model = from_pretrained(checkpoint(tmp_path, kind), exclude="*.o_proj")
    model = merge_lora(peft.get_peft_model(model, peft.LoraConfig(target_modules=[DOWN], init_lora_weights=False)))
    found, entry = saved_and_unpacked(model, tmp_path)
    assert entry["quant_method"] == "compressed-tensors" and DOWN in entry["ignore"]
    assert found[f"{DOWN}.weight"].dtype == torch.float32 and f"{ATTENTION}.o_proj.weight_scale" in found
    for folder in ("saved", "unpacked"):
        assert_same_logits(from_pretrained(tmp_path / folder), logits(model))


def test_a_model_outlives_its_files(tmp_path):
    source = checkpoint(tmp_path, "AWQ")
    model = from_pretrained(source)
    expected = logits(model)
    model.save_pretrained(source)
    for number, other in enumerate((copy.deepcopy(model), pickle.loads(pickle.dumps(model)))):
        other.save_pretrained(tmp_path / str(number))
        assert torch.equal(logits(from_pretrained(tmp_path / str(number))), expected)
    model.load_state_dict(model.state_dict())
    assert torch.equal(logits(model), expected)
    densify(model)
    model.save_pretrained(tmp_path / "dense")
    assert_same_logits(transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "dense"), expected)


@pytest.mark.parametrize("weight_format", ["int4", "int8"])
def test_without_sievemm_its_own_form_does_not_load(tmp_path, weight_format):
    model = tiny_model(intermediate_size=128)
    quantized = sievemm.quantize(model.get_submodule(DOWN).weight.detach(), weight_format, group=32, zero_points=True)
    model.set_submodule(DOWN, Linear.from_weight(quantized))
    model.save_pretrained(tmp_path, max_shard_size="20KB")
    assert torch.equal(logits(from_pretrained(tmp_path)), logits(model))
    config = transformers.AutoConfig.from_pretrained(tmp_path)
    assert vars(config).pop("quantization_config") == {"quant_method": "sievemm", "format_version": 2}
    with pytest.raises(RuntimeError):
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path, config=config)


def as_gptq(tensors, is_transposed):
    matrices = {name: one for name, one in tensors.items() if ".c_" in name or "experts" in name}
    shapes = {name: one.shape[:: -1 if is_transposed else 1] for name, one in matrices.items() if one.ndim == 2}
    parts = {name: FORMATS["GPTQ"][1](*shape) for name, shape in shapes.items()}
    return {name.replace("weight", part): one for name in parts for part, one in parts[name].items()}


@pytest.mark.parametrize(("kind", "options"), [("gpt2", {"n_embd": 128}), ("mixtral", {"hidden_size": 128})])
def test_conv1d_layers_and_separate_experts(tmp_path, kind, options):
    source, entry = tmp_path / "source", FORMATS["GPTQ"][0]
    write(source, lambda tensors: as_gptq(tensors, kind == "gpt2"), entry, kind, intermediate_size=256, **options)
    model = from_pretrained(source)
    assert len(model.hf_quantizer.report.packed) == (4 if kind == "gpt2" else 2)
    assert_same_logits(model, real_logits(source))
    assert_same_tensors(saved_and_unpacked(model, tmp_path)[0], source)


def exact_layer(device, weight_format="int4", **options):
    """Each group has the format's largest code, so its scale is 1."""
    weight = integers(48, 2304, device=device)
    weight[:, ::16] = 6 if weight_format.endswith("fp4") else -8
    quantized = sievemm.quantize(weight, weight_format, **options)
    dense = torch.nn.Linear(2304, 48, device=device, dtype=torch.float16).requires_grad_(False)
    dense.weight.copy_(quantized.dequantize()), dense.bias.copy_(integers(48))
    return Linear.from_weight(quantized, dense.bias), dense


@pytest.mark.parametrize("weight_format", ["int4", "mxfp4"])
def test_a_layer_compiles_and_passes_gradients(device, weight_format):
    layer, dense = exact_layer(device, weight_format)
    assert (layer.weight_format, layer.weight.dtype) == (weight_format, torch.float16)
    assert torch.equal(layer.weight, dense.weight) and layer.unpack().values.format == weight_format
    x = integers(2, 3, 2304, device=device).requires_grad_()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for module in (layer, compiled):
        results = [(y := one(x), *torch.autograd.grad(y.sum(), x)) for one in (module, dense)]
        torch.testing.assert_close(*results, atol=0, rtol=0)


def test_a_layer_keeps_its_codes_in_every_type_and_on_every_device(device):
    layer, dense = exact_layer("cpu", group=32)
    for dtype in (torch.float32, torch.bfloat16, torch.float16):
        layer, x = layer.to(device, dtype), integers(3, 2304, device=device, dtype=dtype)
        assert layer.unpack().values.group == 32 and layer.weight.device == x.device
        assert torch.equal(layer(x), copy.deepcopy(dense).to(device).float()(x.float()).to(dtype))
    assert torch.equal(pickle.loads(pickle.dumps(layer))(x), layer(x))


def test_a_cuda_graph_replays_it(gpu):
    (layer, dense), x = exact_layer(gpu), integers(4, 2304, device=gpu)
    layer(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = layer(x)
    x.copy_(integers(4, 2304, seed=1))
    graph.replay()
    assert torch.equal(y, dense(x))


def test_a_lora_learns_over_it(tmp_path, device):
    source = checkpoint(tmp_path, "GPTQ")
    gradients = []
    real = transformers.AutoModelForCausalLM.from_pretrained(unpack(source, tmp_path / "real", "--dequantize"))
    for model in (from_pretrained(source, **half_on_a_gpu(device)), real):
        torch.manual_seed(0)
        model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj"]))
        tokens = torch.arange(8, device=model.device)[None]
        model(tokens, labels=tokens).loss.backward()
        gradients.append(model.get_submodule(f"model.{ATTENTION}.q_proj").lora_B["default"].weight.grad.cpu())
    assert (gradients[0] - gradients[1]).norm() < 0.02 * gradients[1].norm()


def test_8_bit_weights_whose_input_is_not_rounded_are_not_widened(device):
    codes, scale = integers(64, 512, device=device, dtype=torch.int8), torch.arange(1, 65) / 8
    layer = Linear.from_weight(codes, weight_scale=scale, input_rounding="none").half()
    assert layer.weight_format == "int8" and layer.nbytes < 1.1 * codes.nbytes
    assert torch.equal(layer.unpack().values, codes) and torch.equal(layer.unpack().weight_scale.cpu(), scale)


def test_a_quantized_takes_no_further_scale():
    with pytest.raises(sievemm.InputError, match="further scales"):
        Linear.from_weight(sievemm.quantize(torch.ones(4, 32)), weight_scale=2.0)
