"""Layers that stay dense, and weights that are only calibrated, are rounded as their checkpoint says."""

import copy
import pickle
import shutil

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
from layer_samples import logits
from safetensors.torch import load_file, save_file
from sievemm.torch import Linear, densify, from_pretrained, merge_lora, prune, sparsify

STATIC, INPUT_SCALE = bits(strategy="tensor"), 1 / 64
INPUTS = {"token": BY_TOKEN, "tensor": BY_TENSOR, "fixed": STATIC, "none": None}
PLACES = {
    "packed": {},
    "excluded": {"exclude": DOWN},
    "offloaded": {"device_map": {"model": "disk", "lm_head": "cpu"}},
}
# Every value of each type. Those with an even code come first, so that they win a tie.
E4M3 = [(i if i < 8 else (8 + i % 8) * 2 ** (i // 8 - 1)) / 512 for i in (*range(0, 127, 2), *range(1, 127, 2))]
GRIDS = {
    "int": torch.tensor([*range(-128, 128, 2), *range(-127, 128, 2)]).double(),
    "float": torch.tensor([sign * value for value in E4M3 for sign in (1, -1)]).double(),
}


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def on_grid(values, kind="int"):
    return GRIDS[kind][(values.double()[..., None] - GRIDS[kind]).abs().argmin(-1)]


def rounded_input(x, rounding, kind="int"):
    x, largest = x.double(), GRIDS[kind].max()
    scales = {"token": x.abs().amax(-1, True) / largest, "tensor": x.abs().max() / largest, "fixed": INPUT_SCALE}
    return x if rounding == "none" else on_grid(x / scales[rounding], kind) * scales[rounding]


def sample(rounding="token", kind="int", status="compressed", name=DOWN, shape=(64, 64)):
    """The layer's tensors, the config, and the real weights. The scales are small enough that some weights saturate."""
    weight = random(*shape) * (torch.arange(shape[1]) % 2) / 8
    scale = (0.9 * weight.abs().amax(1, True) / GRIDS[kind].max()).float()
    codes = on_grid(weight / scale, kind)
    stored = codes.to(torch.int8 if kind == "int" else FP8) if status == "compressed" else weight
    tensors = layer(name, weight=stored, weight_scale=scale, input_scale=[INPUT_SCALE] if rounding == "fixed" else None)
    inputs = INPUTS[rounding] and INPUTS[rounding] | {"type": kind}
    return tensors, compressed_tensors(group(inputs, kind=kind), quantization_status=status), codes * scale


def assert_product(y, x, weight, rounding="token", kind="int"):
    """Either rounding moves the result by about 1e-2."""
    torch.testing.assert_close(y.double().cpu(), rounded_input(x, rounding, kind) @ weight.T, atol=2e-5, rtol=0)


X = random(2, 3, 64)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("status", ["compressed", "frozen"])
@pytest.mark.parametrize(("rounding", "kind"), [*((one, "int") for one in INPUTS), ("token", "float")])
def test_a_layer_computes_the_same_wherever_it_is_and_is_saved_as_it_came(tmp_path, rounding, kind, status, place):
    tensors, entry, weight = sample(rounding, kind, status)
    source = write(tmp_path / "source", tensors, entry)
    model = from_pretrained(source, offload_folder=tmp_path / "disk", **PLACES[place])
    assert isinstance(model.get_submodule(DOWN), Linear) == (place == "packed")
    assert_product(model.get_submodule(DOWN)(X), X, weight, rounding, kind)
    assert not model.hf_quantizer.report.unrounded
    found, quantization = saved_and_unpacked(model, tmp_path)
    assert_same_tensors(found, source)
    assert quantization == entry
    assert_product(from_pretrained(tmp_path / "saved").get_submodule(DOWN)(X), X, weight, rounding, kind)


@pytest.mark.parametrize("place", ["packed", "excluded"])
def test_copies_round_and_save_after_the_checkpoint_is_gone(tmp_path, device, place):
    tensors, entry, weight = sample("fixed", status="calibration")
    source = write(tmp_path / "source", tensors, entry)
    model = from_pretrained(shutil.copytree(source, tmp_path / "gone"), **PLACES[place]).to(device)
    shutil.rmtree(tmp_path / "gone")
    for i, other in enumerate((copy.deepcopy(model), pickle.loads(pickle.dumps(model)))):
        assert_product(other.get_submodule(DOWN)(input=X.to(device)), X, weight, "fixed")
        assert_same_tensors(saved_and_unpacked(other, tmp_path / str(i))[0], source)


@pytest.mark.parametrize("rounding", ["token", "tensor", "fixed"])
def test_a_dense_layer_compiles_and_passes_the_gradient_straight_through(tmp_path, rounding):
    tensors, entry, weight = sample(rounding)
    dense = from_pretrained(write(tmp_path, tensors, entry), exclude=DOWN).get_submodule(DOWN)
    torch.compiler.reset()
    for call in (dense, torch.compile(lambda x: dense(x), fullgraph=True, backend="aot_eager")):
        y = call(x := X.clone().requires_grad_())
        assert_product(y, X, weight, rounding)
        torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], weight.sum(0).float().expand_as(x))
    assert dense(X[:0]).shape == (0, 3, 64)
    assert_product(dense.double()(X.double()), X, weight, rounding)


def test_a_dense_layer_still_rounds_once_it_is_packed_and_not_after_densify(tmp_path):
    tensors, entry, weight = sample(status="frozen")
    source = write(tmp_path / "source", tensors, entry)
    model = from_pretrained(source, exclude=DOWN)
    floats = copy.deepcopy(model)
    densify(floats)
    assert_product(floats.get_submodule(DOWN)(X), X, weight, "none")
    assert_product(Linear.from_dense(model.get_submodule(DOWN))(X), X, weight)
    sparsify(model)
    packed = model.get_submodule(DOWN)
    assert packed.unpack().values.dtype == torch.int8 and not packed._forward_pre_hooks
    assert_product(packed(X), X, weight)
    assert_same_tensors(saved_and_unpacked(model, tmp_path)[0], source)


@pytest.mark.parametrize("place", ["packed", "excluded"])
def test_a_lora_adds_to_the_rounded_product_and_its_merge_is_a_float_layer(tmp_path, place):
    tensors, entry, weight = sample(status="frozen")
    model = from_pretrained(write(tmp_path / "source", tensors, entry), **PLACES[place])
    adapted = peft.get_peft_model(model, peft.LoraConfig(target_modules=[DOWN], init_lora_weights=False))
    delta = model.get_submodule(DOWN).get_delta_weight("default")
    assert_product(model.get_submodule(DOWN)(X) - X @ delta.T, X, weight)
    merge_lora(adapted).save_pretrained(tmp_path / "saved")
    for one in (model, from_pretrained(tmp_path / "saved")):
        assert_product(one.get_submodule(DOWN)(X), X, (weight + delta) * (weight != 0), "none")


def test_calibrated_weights_that_were_pruned_or_scaled_are_saved_as_floats(tmp_path):
    (tensors, entry, _), (more, *_) = sample(status="frozen"), sample(status="frozen", name=OUT)
    model = from_pretrained(write(tmp_path / "source", tensors | more, entry), exclude=DOWN)
    prune(model, 0.75, score="magnitude", include=DOWN)
    model.get_submodule(OUT).weight.mul_(3)
    found, _ = saved_and_unpacked(model, tmp_path)
    assert found[f"{DOWN}.weight"].dtype == found[f"{OUT}.weight"].dtype == torch.float32
    for name in (DOWN, OUT):
        expected = model.get_submodule(name)(X)
        torch.testing.assert_close(from_pretrained(tmp_path / "saved").get_submodule(name)(X), expected)


def test_a_layer_that_rounds_its_input_for_other_weights_is_neither_packed_nor_saved(tmp_path):
    model = from_pretrained(write(tmp_path / "source", *sample()[:2]), exclude=DOWN)
    model.get_submodule(DOWN).weight.data *= 1.001
    assert "rounds its input" in next(one.reason for one in sparsify(model).dense if one.name == DOWN)
    for call in (lambda: Linear.from_dense(model.get_submodule(DOWN)), lambda: model.save_pretrained(tmp_path / "no")):
        with pytest.raises(sievemm.InputError, match=r"rounds its input.*densify"):
            call()
    densify(model)
    model.save_pretrained(tmp_path / "saved")
    assert torch.equal(logits(transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "saved")), logits(model))


@pytest.mark.parametrize("status", ["compressed", "frozen"])
def test_a_router_rounds_and_only_stacked_experts_are_reported(tmp_path, status):
    stored = "model.layers.0.block_sparse_moe"
    router, entry, gate = sample(status=status, name=f"{stored}.gate", shape=(4, 64))
    expert, _, down = sample(status=status, name=f"{stored}.experts.1.w2")
    source = write(tmp_path / "source", router | expert, entry, "mixtral", num_local_experts=4)
    model = from_pretrained(source)
    mixture = model.model.layers[0].mlp
    assert_product(mixture.gate(X[0])[0], X[0], gate)
    assert torch.equal(mixture.experts.down_proj[1], down.float())
    assert model.hf_quantizer.report.unrounded == (f"{stored}.experts.1.w2",)
    assert_same_tensors(saved_and_unpacked(model, tmp_path)[0], source)


@pytest.mark.parametrize("status", ["compressed", "frozen"])
def test_each_part_of_a_weight_that_transformers_cuts_rounds(tmp_path, status):
    config = transformers.AutoConfig.for_model(
        "nomic_bert", vocab_size=96, hidden_size=64, num_hidden_layers=1, num_attention_heads=4, head_dim=16
    )
    tensors, config.quantization_config, weight = sample(
        status=status, name="encoder.layers.0.attn.Wqkv", shape=(192, 64)
    )
    file = tmp_path / "source/model.safetensors"
    transformers.AutoModel.from_config(config).save_pretrained(file.parent)
    save_file({name: one.clone() for name, one in load_file(file).items()} | tensors, file)
    model = from_pretrained(file.parent)
    attention = model.layers[0].self_attn
    assert_product(torch.cat([getattr(attention, f"{one}_proj")(X) for one in "qkv"], -1), X, weight)
    assert_same_tensors(saved_and_unpacked(model, tmp_path)[0], file.parent)


@pytest.mark.parametrize("exclude", [(), "*.c_proj"])
def test_a_calibrated_conv1d_has_a_scale_for_each_output(tmp_path, exclude):
    name = "transformer.h.0.attn.c_proj"
    tensors, entry, weight = sample(status="frozen", name=name)
    tensors[f"{name}.weight"], tensors[f"{name}.bias"] = tensors[f"{name}.weight"].T.contiguous(), torch.zeros(64)
    source = write(tmp_path / "source", tensors, entry, "gpt2")
    model = from_pretrained(source, exclude=exclude)
    assert_product(model.get_submodule(name)(X), X, weight)
    assert_product(Linear.from_dense(model.get_submodule(name))(X), X, weight)
    assert_same_tensors(saved_and_unpacked(model, tmp_path)[0], source)


def frozen(*groups, status="frozen"):
    return compressed_tensors(*groups or [group()], quantization_status=status)


def floats(value=0.625, dtype=torch.float32, **others):
    return layer(**{"weight": (value * CODES).to(dtype)} | others)


IN_BFLOAT16 = floats(76, torch.bfloat16, weight_scale=torch.tensor([0.75]).bfloat16())


@pytest.mark.parametrize(
    ("tensors", "entry", "weight"),
    [
        (floats(5), frozen(group(weights=bits(num_bits=4))), 3.5),
        (IN_BFLOAT16, frozen(), 76.5),  # 101.33 is 101.5 in bfloat16, so compressed-tensors gives 102
        (floats(1.5), frozen(status="decompressed"), 1.5),
        (floats(0.625), frozen(group(), group(targets=[DOWN], kind="float")), 0.625),
        (floats(0.625), frozen() | {"ignore": [DOWN]}, 0.625),
        (floats(0.625), None, 0.625),
    ],
    ids=["4 bits", "bfloat16", "decompressed", "its own group", "ignored", "no config"],
)
def test_the_value_of_a_calibrated_weight(tmp_path, tensors, entry, weight):
    source = write(tmp_path / "source", tensors, entry)
    model = from_pretrained(source)
    assert outputs(model) == [32 * weight] * 2
    assert_same_tensors(saved_and_unpacked(model, tmp_path)[0], source)


def test_calibrated_weights_that_float16_cannot_tell_apart_are_saved_as_they_came(tmp_path):
    tensors = floats(1.1e-8, weight_scale=[1e-6])
    source = write(tmp_path / "source", tensors, frozen(group(kind="float")))
    found, _ = saved_and_unpacked(from_pretrained(source, dtype=torch.float16, exclude=DOWN), tmp_path)
    assert torch.equal(found[f"{DOWN}.weight"], tensors[f"{DOWN}.weight"])


@pytest.mark.parametrize(
    ("tensors", "entry", "words"),
    [
        (floats(), frozen(group(STATIC)), "input_scale' is missing"),
        (floats(), frozen(group(weights=bits(strategy="group", group_size=32))), "calibrated but not compressed"),
        (floats(weight_scale=torch.ones(3, 1)), frozen(), "neither one nor one a row"),
        (floats(), frozen(group(weights=bits("float", num_bits=4))), "calibrated but not compressed"),
        (floats(), frozen(group(weights=bits("float", num_bits=6))), "float with num_bits 6"),
        (floats(), frozen(group(), group(targets=["re:.*attn"], kind="float")), "float8 and int8"),
        (floats(weight_scale=None), frozen(group(weights=bits(dynamic=True))), "weights are dynamic"),
        (floats(torch.nan), frozen(), "holds NaN"),
        (floats(), frozen(status="compressed"), "quantization_status is 'compressed'"),
        (floats(), modelopt("FP8"), "modelopt stores such a layer in 8 bits"),
        ({"lm_head.weight_scale": torch.ones(1)}, frozen(), "lm_head.weight is tied"),
        ({"model.embed_tokens.weight_scale": torch.ones(1)}, frozen(), "lm_head.weight is tied"),
    ],
)
def test_a_calibration_that_it_cannot_follow_is_refused_by_name(tmp_path, tensors, entry, words):
    with pytest.raises(sievemm.InputError, match=words):
        from_pretrained(write(tmp_path, tensors, entry, tie_word_embeddings=True))


class Projection(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.empty(64, 64))


class WithProjection(transformers.LlamaForCausalLM):
    def __init__(self, config):
        super().__init__(config)
        self.set_submodule(DOWN, Projection())


def test_the_input_of_an_unknown_module_is_not_guessed(tmp_path):
    with pytest.raises(sievemm.InputError, match=f"{DOWN} is to be rounded, but it loads into a Projection"):
        from_pretrained(write(tmp_path, *sample()[:2]), model_class=WithProjection)


@pytest.mark.parametrize("rounding", ["token", "tensor", "fixed"])
@pytest.mark.parametrize("codes", [torch.int8, FP8, torch.float8_e5m2])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_a_gpu_rounds_the_input_to_the_same_bits_as_the_cpu(gpu, rounding, codes, dtype):
    """The weights only pick columns, so Y shows each rounded element times its scale."""
    for tokens, columns in (1, 4096), (5, 1031), (16, 17000), (1200, 64):
        picked = torch.linspace(0, columns - 1, 64).long()
        weight = torch.nn.functional.one_hot(picked, columns).float().to(codes)
        scales = {"weight_scale": 1, "input_scale": INPUT_SCALE if rounding == "fixed" else None}
        x = (random(tokens, columns) * random(tokens, 1).exp()).to(dtype)
        if tokens == 5:
            x[1, -1], x[2, 7], x[3] = torch.nan, -torch.inf, 0
        on_cpu, on_gpu = (
            Linear.from_weight(weight.to(device), input_rounding=rounding, **scales)(x.to(device)).cpu()
            for device in ("cpu", gpu)
        )
        assert on_gpu.isfinite().equal(on_cpu.isfinite())
        assert on_gpu.nan_to_num(0, 0, 0).equal(on_cpu.nan_to_num(0, 0, 0))
