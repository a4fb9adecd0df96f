"""8-bit checkpoints run with the arithmetic that their config asks for, and are saved as they came."""

import peft
import pytest
import sievemm
import torch
import transformers
from checkpoint_samples import (
    BY_TENSOR,
    BY_TOKEN,
    CODES,
    DOWN,
    FP8,
    OUT,
    assert_same_tensors,
    bits,
    compressed_tensors,
    group,
    layer,
    modelopt,
    outputs,
    saved_and_unpacked,
    write,
)
from layer_samples import assert_same_logits, logits, tiny_model
from safetensors.torch import load_file, save_file
from sievemm.torch import Linear, from_pretrained, merge_lora

SCHEMES = {
    "int8 weights": (layer(), compressed_tensors(group()), [16, 16]),
    "fp8 weights": (layer(dtype=FP8), compressed_tensors(group(kind="float")), [16, 16]),
    "an unused input_scale": (layer(input_scale=[4.0]), compressed_tensors(group()), [16, 16]),
    "by token": (layer(input_scale=[4.0]), compressed_tensors(group(BY_TOKEN)), [0, 16]),
    "by tensor": (layer(), compressed_tensors(group(BY_TENSOR)), [0, 0]),
    "fixed": (
        layer(weight_scale=0.5, input_scale=[0.75]),
        compressed_tensors(group(bits(strategy="tensor"))),
        [12, 12],
    ),
    "no config": (layer(), None, [16, 16]),
    "not yet rounded": (
        layer(dtype=torch.float32, weight=0.625 * CODES, weight_zero_point=torch.zeros(64, 1).char()),
        compressed_tensors(group(), quantization_status="frozen"),
        [16, 16],
    ),
    "with a cache's scales": (
        layer() | {f"model.layers.0.self_attn.{one}_scale": torch.tensor([0.25]) for one in "kv"},
        compressed_tensors(group(), kv_cache_scheme=bits("float", "tensor")),
        [16, 16],
    ),
    "modelopt": (layer(dtype=FP8, weight_scale=0.5, input_scale=4096.0), modelopt("FP8"), [0, 0]),
    "modelopt by token": (layer(dtype=FP8), modelopt("FP8_PER_CHANNEL_PER_TOKEN"), [0, 16]),
}


@pytest.mark.parametrize(("tensors", "entry", "expected"), SCHEMES.values(), ids=SCHEMES)
def test_a_scheme_runs_as_it_says_and_is_saved_as_it_came(tmp_path, device, tensors, entry, expected):
    source = write(tmp_path / "source", tensors, entry)
    model = from_pretrained(source, device_map=device)
    assert outputs(model) == expected
    assert not model.hf_quantizer.report.unrounded
    found, quantization = saved_and_unpacked(model, tmp_path)
    assert_same_tensors(found, source)
    assert quantization == (entry | {"quant_method": "modelopt"} if entry and "producer" in entry else entry)
    assert outputs(from_pretrained(tmp_path / "saved", device_map=device)) == expected


@pytest.mark.parametrize("targets", [[OUT], [r"re:.*\.self_attn\.[qo]_proj$"], ["re:(?!.*mlp)model"]])
def test_each_layer_has_the_scheme_of_its_group(tmp_path, targets):
    model = from_pretrained(
        write(tmp_path, layer() | layer(OUT), compressed_tensors(group(BY_TOKEN), group(None, targets)))
    )
    assert (outputs(model, DOWN), outputs(model, OUT)) == ([0, 16], [16, 16])


def test_a_config_may_go_by_the_names_in_the_model(tmp_path):
    stored, names = DOWN.replace("mlp", "ffn"), {"key_mapping": {r"\.ffn\.": ".mlp."}}
    source = write(tmp_path / "source", layer(stored), compressed_tensors(group(BY_TOKEN), group(None, ["re:.*mlp"])))
    tensors = {name: one.clone() for name, one in load_file(source / "model.safetensors").items() if DOWN not in name}
    save_file(tensors, source / "model.safetensors")
    model = from_pretrained(source, model_class=transformers.AutoModelForSequenceClassification, **names)
    assert outputs(model) == [16, 16]
    model.get_submodule(DOWN).weight = 0.3 * CODES
    assert saved_and_unpacked(model, tmp_path)[1]["ignore"] == [stored, DOWN, "score"]


def test_layers_with_other_roundings_do_not_share_a_product(tmp_path):
    gate, up = (DOWN.replace("down", name) for name in ("gate", "up"))
    model = from_pretrained(
        write(tmp_path, layer(gate) | layer(up), compressed_tensors(group(BY_TOKEN), group(None, [up])))
    )
    assert (outputs(model, gate), outputs(model, up)) == ([0, 16], [16, 16])


@pytest.mark.parametrize(
    ("tensors", "entry", "word"),
    [
        (layer(), compressed_tensors(group(BY_TOKEN | {"type": "log"})), "input_activations are"),
        (layer(input_scale=[1.0, 2.0]), compressed_tensors(group(bits(strategy="tensor"))), "must be one number"),
        (layer(), compressed_tensors(group(bits(strategy="tensor"))), "input_scale' is missing"),
        (layer(), compressed_tensors(group(BY_TOKEN, ["a"]), group(None, ["b"])), "targets"),
        (layer(), compressed_tensors(group(weights=bits(symmetric=False))), "weight_zero_point' is missing"),
        (layer(), compressed_tensors(group(), format="lut-b"), "lut-b"),
        (layer(), {"quant_method": "fbgemm_fp8"}, "fbgemm_fp8"),
        (layer(weight_scale=None), compressed_tensors(group()), "weight_scale' is missing"),
        (layer(weight_scale=None), None, "no weight_scale"),
        (layer(weight_scale=torch.ones(64, 1).byte()), None, "scales that are floats"),
        (layer(weight_g_idx=torch.zeros(64).int()), compressed_tensors(group()), "weight_g_idx"),
        (layer(dtype=FP8, weight_scale=None, weight_scale_inv=[[2.0]]), None, "weight_scale_inv"),
        (layer(dtype=FP8, pre_quant_scale=torch.ones(64)), modelopt("FP8"), "pre_quant_scale"),
        (layer(dtype=FP8, **{"input_quantizer._pre_quant_scale": torch.ones(64)}), modelopt("FP8"), "pre_quant_scale"),
        (layer(), modelopt("INT8_SQ"), "hf_quant_config.json.*INT8_SQ"),
    ],
)
def test_what_it_does_not_know_is_refused_by_name(tmp_path, tensors, entry, word):
    with pytest.raises(sievemm.InputError, match=word):
        from_pretrained(write(tmp_path, tensors, entry))


@pytest.mark.parametrize(
    ("tensors", "entry"),
    [
        (layer(), compressed_tensors(group(BY_TOKEN | {"symmetric": False}))),
        (layer(), compressed_tensors(group(BY_TOKEN | {"num_bits": 4}))),
        (layer(), compressed_tensors(group(BY_TOKEN | {"strategy": "group"}))),
        (layer(), compressed_tensors(group(BY_TOKEN | {"type": "float"}))),
        (layer(), compressed_tensors(group(BY_TOKEN, output_activations=BY_TOKEN))),
        (layer(input_scale=[4.0], input_zero_point=torch.ones(1).char()), None),
        ({f"{DOWN}.weight": CODES / 2}, compressed_tensors(group(BY_TOKEN, [DOWN], weights=None))),
        (
            layer(dtype=torch.float32, weight=0.625 * CODES),
            compressed_tensors(group(BY_TOKEN | {"symmetric": False}), quantization_status="frozen"),
        ),
    ],
)
def test_any_other_way_to_round_the_input_is_left_out_and_reported(tmp_path, tensors, entry):
    source = write(tmp_path / "source", tensors, entry)
    model = from_pretrained(source)
    assert outputs(model) == [16, 16]
    assert model.hf_quantizer.report.unrounded == (DOWN,) and "unrounded" in repr(model.hf_quantizer.report)
    assert_same_tensors(saved_and_unpacked(model, tmp_path)[0], source)


FP8_METHOD = {"quant_method": "fp8", "activation_scheme": "dynamic"}
IN_WORDS = {"weight": None, "weight_packed": (CODES + 128).byte().view(torch.int32), "weight_shape": [64, 64]}


@pytest.mark.parametrize("exclude", [(), DOWN])
@pytest.mark.parametrize(
    ("tensors", "entry", "expected"),
    [
        (layer(dtype=FP8), FP8_METHOD, [0, 16]),
        (
            layer(dtype=FP8, weight_scale=None, weight_scale_inv=0.5, activation_scale=4096.0),
            FP8_METHOD | {"activation_scheme": "static"},
            [0, 0],
        ),
        (layer(**IN_WORDS), compressed_tensors(group(BY_TOKEN), format="pack-quantized"), [0, 16]),
        (layer(**IN_WORDS), compressed_tensors(group(), format="pack-quantized"), [16, 16]),
    ],
)
def test_8_bits_in_another_spelling_round_their_input_too(tmp_path, tensors, entry, expected, exclude):
    source = write(tmp_path / "source", tensors, entry)
    model = from_pretrained(source, exclude=exclude)
    assert outputs(model) == expected and not model.hf_quantizer.report.unrounded
    found, quantization = saved_and_unpacked(model, tmp_path)
    assert_same_tensors(found, source)
    assert quantization == entry
    model.set_submodule(OUT, Linear.from_weight(sievemm.quantize(CODES, "int4", group=32)))
    saved_and_unpacked(model, tmp_path / "changed")
    assert outputs(from_pretrained(tmp_path / "changed/unpacked")) == expected


def in_8_bits(tensors, dtype):
    """Every linear layer and the embedding, each with half of its columns zero."""
    changes = {}
    for name, weight in tensors.items():
        if weight.ndim == 2 and not name.endswith("gate.weight"):
            scale = weight.abs().amax(1, keepdim=True) / 100
            codes = (weight / scale).round() * (torch.arange(weight.shape[1]) % 2)
            changes |= {name: codes.to(dtype), f"{name}_scale": scale}
    return changes


def with_real_values(source, folder):
    tensors = load_file(source / "model.safetensors")
    real = {name: one.float() * tensors.get(f"{name}_scale", 1) for name, one in tensors.items() if "scale" not in name}
    config = transformers.AutoConfig.from_pretrained(source)
    del config.quantization_config
    config.save_pretrained(folder)
    save_file(real, folder / "model.safetensors", {"format": "pt"})
    return transformers.AutoModelForCausalLM.from_pretrained(folder)


@pytest.mark.parametrize("dtype", [torch.int8, FP8])
@pytest.mark.parametrize(
    "options", [{}, {"exclude": "*.self_attn.*"}, {"device_map": {"model": "cpu", "lm_head": "disk"}}]
)
def test_experts_and_other_layers_that_stay_dense_get_their_real_weights(tmp_path, dtype, options):
    entry = compressed_tensors(group())
    source = write(
        tmp_path / "source", lambda tensors: in_8_bits(tensors, dtype), entry, "mixtral", num_local_experts=4
    )
    model = from_pretrained(source, offload_folder=tmp_path / "disk", **options)
    assert_same_logits(model, logits(with_real_values(source, tmp_path / "real")))
    found, quantization = saved_and_unpacked(model, tmp_path)
    assert_same_tensors(found, source)
    assert quantization == entry


def test_a_layer_that_has_changed_is_saved_with_its_real_weights(tmp_path):
    entry = compressed_tensors(group(BY_TOKEN))
    source = write(tmp_path / "source", lambda tensors: in_8_bits(tensors, torch.int8), entry)
    model = from_pretrained(source, dtype=torch.bfloat16)
    assert model.hf_quantizer.report.unrounded == ()
    model = merge_lora(peft.get_peft_model(model, peft.LoraConfig(target_modules=[DOWN], init_lora_weights=False)))
    model.get_input_embeddings().weight.data += 0.01
    found, quantization = saved_and_unpacked(model, tmp_path)
    assert quantization == entry | {"ignore": ["model.embed_tokens", DOWN]}
    assert (found[f"{DOWN}.weight"].dtype, found[f"{OUT}.weight"].dtype) == (torch.bfloat16, torch.int8)
    assert f"{DOWN}.weight_scale" not in found and f"{OUT}.weight_scale" in found
    assert torch.equal(logits(from_pretrained(tmp_path / "saved")), logits(model))


def test_layers_that_were_quantised_in_memory_get_a_config(tmp_path):
    model = tiny_model(intermediate_size=64)
    model.set_submodule(DOWN, Linear.from_weight(CODES.char(), weight_scale=0.5))
    model.set_submodule(OUT, Linear.from_weight(CODES.to(FP8), weight_scale=0.5, input_rounding="none"))
    _, quantization = saved_and_unpacked(model, tmp_path)
    assert (quantization["quant_method"], quantization["format"]) == ("compressed-tensors", "mixed-precision")
    for folder in ("saved", "unpacked"):
        loaded = from_pretrained(tmp_path / folder)
        assert (outputs(loaded, DOWN), outputs(loaded, OUT)) == ([0, 16], [16, 16])
