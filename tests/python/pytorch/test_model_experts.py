"""The experts of transformers' models. test_architectures.py takes each kind of mixture through all steps in floats."""

import copy
import json
import pickle
import sys
from pathlib import Path

import peft
import pytest
import torch
import transformers
from checkpoint_samples import assert_same_tensors, saved_and_unpacked, unpack, write
from layer_samples import assert_same_logits, logits, tiny_model
from safetensors.torch import load_file, save_file
from sievemm import InputError
from sievemm.torch import ClampedSwiglu, Experts, compress, densify, from_pretrained, prune, sparsify
from sievemm.torch.checkpoints.stored import Checkpoint
from sievemm.torch.experts.mixture import Mixture
from transformers.integrations import moe

sys.path.append(str(Path(__file__).parents[3] / "scripts"))
from random_checkpoint import FORMATS, in_gpt_oss_mxfp4, write_checkpoint  # noqa: E402

EXPERTS = "model.layers.0.mlp.experts"
# Each token takes all experts, since in 16 bits it might choose others than in the reference.
SIZES = {
    "num_local_experts": 3,
    "num_experts_per_tok": 3,
    "head_dim": 16,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
}


def pruned(kind="mixtral", device="cpu", dtype=torch.float32, **options):
    model = tiny_model(kind, device, dtype, initializer_range=0.1, **SIZES | options)
    prune(model, pattern="2:4", score="magnitude")
    return model


def experts_of(model):
    return [module for module in model.modules() if isinstance(module, Experts)]


def real_logits(source):
    real = unpack(source, source.with_name(f"{source.name}-real"), "--dequantize")
    return logits(transformers.AutoModelForCausalLM.from_pretrained(real, dtype=torch.float32))


@pytest.mark.parametrize(("kind", "activation"), [("mixtral", "silu"), ("gpt_oss", ClampedSwiglu())])
def test_sparsify_and_densify(device, kind, activation):
    model = pruned(kind, device, torch.float32 if device == "cpu" else torch.float16)
    original, calls = copy.deepcopy(model), []
    model.get_submodule(EXPERTS).register_forward_hook(lambda *_: calls.append(1))
    report = {layer.name: layer for layer in sparsify(model, force=True).packed}
    (layer,) = experts_of(model)
    assert layer.activation == activation and report[f"{EXPERTS}.down_proj"].runs_with == (f"{EXPERTS}.gate_up_proj",)
    assert torch.equal(layer.gate_up_proj, original.get_submodule(EXPERTS).gate_up_proj)
    assert model.num_parameters() == original.num_parameters()
    assert_same_logits(model, logits(original))
    assert calls == [1]
    with pytest.raises(InputError, match="experts.gate_up_proj is packed already"):
        prune(model, pattern="2:4", score="magnitude", include="*.experts.*")
    densify(model)
    assert type(model.get_submodule(EXPERTS)) is type(original.get_submodule(EXPERTS))
    torch.testing.assert_close(model.state_dict(), original.state_dict(), atol=0, rtol=0)
    assert torch.equal(logits(model), logits(original))


def test_an_unknown_activation_is_called_and_survives_copies():
    model = pruned(hidden_act="relu2")
    expected, dense_state = logits(model), copy.deepcopy(model.state_dict())
    sparsify(model, force=True)
    assert callable(experts_of(model)[0].activation)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        other.load_state_dict(dense_state)
        assert_same_logits(other, expected)
        densify(other)
        assert_same_logits(other, expected)
    assert_same_logits(model, expected)


def doubled(*arguments):
    return 2 * moe.batched_mm_experts_forward(*arguments)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda one: vars(one).update(forward=lambda *given: doubled(one, *given)), "has a forward of its own"),
        (lambda one: setattr(one.config, "_experts_implementation", "doubled"), "may compute something else"),
        (lambda one: one.register_buffer("scale", torch.ones(1)), "it also holds scale"),
        (lambda one: setattr(one, "act_fn", torch.nn.PReLU()), "it also holds act_fn.weight"),
        (lambda one: one.act_fn.register_forward_hook(lambda *_: None), "its activation has a hook"),
        (lambda one: vars(one).update(has_novelty=True), "it has a novelty"),
        (lambda one: one.double(), "torch.float64 has no product"),
        (lambda one: [stack.data.normal_() for stack in one.parameters()], "not pruned"),
    ],
)
def test_what_it_cannot_be_sure_of_stays_dense(monkeypatch, change, reason):
    monkeypatch.setitem(moe.ExpertsInterface._global_mapping, "doubled", doubled)
    change((model := pruned()).get_submodule(EXPERTS))
    reasons = [layer.reason for layer in sparsify(model, force=True).layers if layer.name.startswith(EXPERTS)]
    assert [reason in one for one in reasons] == [True, True] and not experts_of(model)


def test_both_stacks_must_be_named_but_only_one_pruned():
    model = tiny_model("mixtral", **SIZES)
    prune(model, pattern="2:4", score="magnitude", include="*.down_proj")
    expected = logits(model)
    assert not sparsify(model, force=True, include="*.down_proj").packed
    assert [layer.sparsity for layer in sparsify(model, force=True).packed] == [0, 0.5]
    assert_same_logits(model, expected)


def test_a_lora_learns_through_packed_experts():
    gradients = []
    for packs in (False, True):
        model = pruned("gpt_oss")
        assert not packs or sparsify(model, force=True, include="*.experts.*").packed
        model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False))
        model(tokens := torch.arange(12)[None], labels=tokens).loss.backward()
        gradients.append([one.grad for one in model.parameters() if one.requires_grad])
    torch.testing.assert_close(*gradients)


def test_a_lora_of_the_experts_themselves_is_not_dropped(tmp_path):
    adapted = peft.get_peft_model(pruned(), peft.LoraConfig(target_modules="all-linear", init_lora_weights=False))
    adapted.save_pretrained(tmp_path)
    sparsify(model := pruned(), force=True)
    with pytest.warns(UserWarning, match="are dense again"):
        assert_same_logits(peft.PeftModel.from_pretrained(model, tmp_path), logits(adapted))


def test_experts_that_turn_out_unfit_as_they_load_get_their_weights(tmp_path, monkeypatch):
    (model := pruned(dtype=torch.bfloat16)).save_pretrained(tmp_path)
    monkeypatch.setattr(type(model), "_keep_in_fp32_modules_strict", ["down_proj"])
    loaded = from_pretrained(tmp_path, force=True)
    assert "torch.float32 has no product beside torch.bfloat16" in repr(loaded.hf_quantizer.report)
    for found, expected in zip(*(one.get_submodule(EXPERTS).parameters() for one in (loaded, model)), strict=True):
        assert torch.equal(found, expected)


def test_offloaded_experts_stay_dense(tmp_path):
    (model := pruned(num_hidden_layers=2)).save_pretrained(tmp_path / "model")
    places = dict.fromkeys(("model.embed_tokens", "model.rotary_emb", "model.norm", "model.layers.1", "lm_head"), "cpu")
    options = {"device_map": places | {"model.layers.0": "disk"}, "offload_folder": tmp_path / "disk"}
    loaded = from_pretrained(tmp_path / "model", force=True, **options)
    assert [layer.reason for layer in loaded.hf_quantizer.report.layers if "down_proj" in layer.name] == [
        "offloaded",
        "",
    ]
    assert_same_logits(loaded, logits(model))
    loaded.save_pretrained(tmp_path / "saved")
    assert_same_logits(from_pretrained(tmp_path / "saved"), logits(model))


@torch.no_grad()
def test_a_model_compiles_whole(device):
    model, tokens = pruned(device=device), torch.arange(6, device=device)[None]
    expected = model(tokens).logits
    sparsify(model, force=True)
    torch.testing.assert_close(torch.compile(model, fullgraph=True, backend="aot_eager")(tokens).logits, expected)


def test_the_warm_up_prepares_them(gpu, monkeypatch):
    monkeypatch.delenv("SIEVEMM_WARM_UP")
    calls = set()
    monkeypatch.setattr(Mixture, "prepare", lambda _, *call: calls.add(call))
    sparsify(pruned(device=gpu, dtype=torch.float16), force=True, include="*.experts.*")
    assert {(1, 3), (2048, 3)} <= calls


@pytest.mark.parametrize("kind", ["mixtral", "gpt_oss"])
def test_loading_holds_one_layer_of_experts_at_a_time(tmp_path, monkeypatch, kind):
    pruned(kind, num_hidden_layers=3).save_pretrained(tmp_path)
    events, real, pack = [], Checkpoint.real, Experts._pack
    monkeypatch.setattr(Checkpoint, "real", lambda *call: events.append(call[1]) or real(*call))
    monkeypatch.setattr(Experts, "_pack", lambda *call: events.append("pack") or pack(*call))
    from_pretrained(tmp_path, force=True)
    steps = [
        one if one == "pack" else one.split(".")[2]
        for one in events
        if one == "pack" or ("experts" in one and "bias" not in one)
    ]
    assert [one for one, after in zip(steps, [*steps[1:], ""], strict=True) if one != after] == [
        "0",
        "pack",
        "1",
        "pack",
        "2",
        "pack",
    ]


def quantised(folder, kind):
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "moe_intermediate_size": 256, "num_attention_heads": 2, "num_key_value_heads": 2}
    sizes |= {"num_experts": 2, "num_experts_per_tok": 2, "vocab_size": 96, "num_hidden_layers": 1}
    source = write_checkpoint(folder / "source", kind, transformers.Qwen3MoeConfig(**sizes))
    config = json.loads((source / "config.json").read_text())
    (source / "config.json").write_text(json.dumps(config | {"dtype": "float32"}))
    return source


def assert_saved_as_they_came(model, source):
    """The model has its floats in another type."""
    found, entry = saved_and_unpacked(model, source.parent)
    is_float = {name: one.dtype == model.dtype and name.endswith(".weight") for name, one in found.items()}
    assert_same_tensors({name: one.bfloat16() if is_float[name] else one for name, one in found.items()}, source)
    assert entry == json.loads((source / "config.json").read_text())["quantization_config"]


@pytest.mark.parametrize("kind", [kind for kind, (entry, _) in FORMATS.items() if entry and kind != "marlin-24"])
def test_separate_experts_stay_in_their_codes_and_are_saved_as_they_came(tmp_path, device, kind):
    source, dtype = quantised(tmp_path, kind), torch.float32 if device == "cpu" else torch.bfloat16
    model = from_pretrained(source, dtype=dtype, device_map=device, include="*.experts.*")
    assert all(experts_of(model)[0].weight_formats)
    if kind != "fp8 2:4":  # whose attention rounds its input
        assert_same_logits(model, real_logits(source))
    assert_saved_as_they_came(model, source)


def test_experts_that_are_quantised_in_different_ways_get_their_real_values(tmp_path):
    source = quantised(tmp_path, "NVFP4")
    file = next(file for file in source.glob("*.safetensors") if f"{EXPERTS}.1.up_proj.weight_scale" in load_file(file))
    tensors = {name: one.clone() for name, one in load_file(file).items()}
    tensors[f"{EXPERTS}.1.up_proj.weight_global_scale"] /= 3
    save_file(tensors, file, {"format": "pt"})
    model = from_pretrained(source)
    assert experts_of(model)[0].weight_formats == (None, "nvfp4")
    assert "can't be one stack of codes" in repr(model.hf_quantizer.report)
    assert_same_logits(model, real_logits(source))
    assert_saved_as_they_came(model, source)


def test_gpt_oss_in_mxfp4(tmp_path, device):
    source = write(tmp_path / "source", {}, {"quant_method": "mxfp4"}, "gpt_oss", **SIZES)
    tensors = {name: one.clone() for name, one in load_file(source / "model.safetensors").items()}
    save_file(in_gpt_oss_mxfp4(tensors), source / "model.safetensors", {"format": "pt"})
    config = transformers.Mxfp4Config(dequantize=True)
    expected = logits(transformers.AutoModelForCausalLM.from_pretrained(source, quantization_config=config).float())
    model = from_pretrained(source, device_map=device, dtype=torch.float32 if device == "cpu" else torch.bfloat16)
    assert experts_of(model)[0].weight_formats == ("mxfp4", "mxfp4")
    assert_same_logits(model, expected)
    if model.dtype == torch.float32:  # as the checkpoint's other tensors are
        assert_same_tensors(saved_and_unpacked(model, tmp_path)[0], source)
    pickle.loads(pickle.dumps(model)).save_pretrained(tmp_path / "own")
    from_pretrained(tmp_path / "own", exclude="*.experts.*").save_pretrained(tmp_path / "from dense")
    for folder in ("own", "from dense"):
        assert_same_logits(loaded := from_pretrained(tmp_path / folder, dtype=model.dtype), expected)
        assert experts_of(loaded)[0].weight_formats == ("mxfp4", "mxfp4")


@pytest.mark.parametrize(
    ("kind", "weight_format", "group", "as_stored"),
    [
        ("mixtral", "int4", 32, True),
        ("mixtral", "int8", "matrix", True),
        ("mixtral", "nvfp4", None, False),  # a stack whose square down is not transposed
        ("gpt_oss", "mxfp4", None, True),
        ("granitemoe", "e4m3", "block", True),
    ],
)
def test_compress_packs_them_in_codes(tmp_path, kind, weight_format, group, as_stored):
    model, batches = tiny_model(kind, initializer_range=0.1, **SIZES), [torch.arange(96).view(4, 24)] * 2
    original = logits(model)
    options = {"weight_format": weight_format, "group": group, "include": "*.experts.*", "device": "cpu"}
    report = compress(model, calibration=batches, effort=0, **options)
    assert experts_of(model)[0].weight_formats == (weight_format, weight_format)
    assert report.bits_per_weight < 32 and not [note for note in report.notes if "stay dense" in note]
    assert 0 < (logits(model) - original).norm() < 0.2 * original.norm()
    model.save_pretrained(tmp_path / "saved", save_original_format=as_stored)
    loaded = from_pretrained(tmp_path / "saved")
    assert experts_of(loaded)[0].weight_formats == (weight_format, weight_format)
    loaded.save_pretrained(tmp_path / "again")
    assert_same_logits(from_pretrained(tmp_path / "again"), logits(model))
    assert_same_logits(model, real_logits(tmp_path / "again"))


def test_compress_counts_only_the_experts_that_it_can_pack():
    options = {"weight_format": "int4", "calibration": [torch.arange(96).view(4, 24)] * 2, "effort": 0, "device": "cpu"}
    usual, own = (
        compress(
            tiny_model(kind, **SIZES | {"intermediate_size": 128, "hidden_size": 128}), include="*.experts.*", **options
        )
        for kind in ("mixtral", "llama4_text")
    )
    assert usual.bits_per_weight < 5 and usual.speedup and "stay dense" not in str(usual.notes)
    assert (own.bits_per_weight, own.nbytes) == (32, own.original_bytes) and "stay dense" in str(own.notes)


def test_the_layout_is_chosen_for_each_experts_part_of_the_tokens():
    model = pruned(num_local_experts=8, num_experts_per_tok=2)
    expected = logits(model)
    sparsify(model, force=True, tokens=[1, 256])
    packed, attention = experts_of(model)[0]._packed, model.model.layers[0].self_attn.o_proj._packed
    assert (packed.gate_up.options[1], packed.down.options[1], attention.options[1]) == ((1, 64), (1, 64), (1, 256))
    assert_same_logits(model, expected)
