"""Mixtures of experts give in vLLM what they give in transformers."""

from types import SimpleNamespace

import pytest
import sievemm
import torch
import transformers
from engines import (
    ON_GPU,
    answer,
    answer_of_a_new_process,
    assert_agrees,
    command,
    config_of,
    engine,
    modules_of,
    pruned,
    reference,
    rewrite,
)
from random_checkpoint import fp8_codes, in_gpt_oss_mxfp4, write_checkpoint

ASKED = {"quantization": "sievemm"}
# In 16 bits, a token may choose other experts than in the reference. So on a GPU it takes all.
TOP = {"num_experts_per_tok": 4 if ON_GPU else 2}
LOCAL = TOP | {"num_local_experts": 4, "intermediate_size": 256}
QWEN = TOP | {"num_experts": 4, "moe_intermediate_size": 256}
MIXTURES = {
    "mixtral": LOCAL,
    "qwen3_moe": QWEN | {"head_dim": 64},
    "qwen2_moe": QWEN | {"shared_expert_intermediate_size": 256},
    "gpt_oss": LOCAL | {"head_dim": 64},
    "granitemoe": LOCAL,
    "glm4_moe": TOP | {"n_routed_experts": 4, "moe_intermediate_size": 256, "first_k_dense_replace": 0, "head_dim": 64},
    "llama4_text": LOCAL | {"num_experts_per_tok": 1, "head_dim": 64, "intermediate_size_mlp": 256},
}


def mixture(folder, kind, **changes):
    return pruned(folder, kind, **MIXTURES[kind] | changes)


def quantised_mixture(folder, kind):
    torch.manual_seed(0)
    config = config_of("qwen3_moe", architectures=["Qwen3MoeForCausalLM"], **MIXTURES["qwen3_moe"])
    return write_checkpoint(folder / "model", kind, config)


def gpt_oss_in_mxfp4(folder):
    return rewrite(mixture(folder, "gpt_oss"), in_gpt_oss_mxfp4, quantization_config={"quant_method": "mxfp4"})


def experts_of(llm):
    """Those of each layer that sievemm runs."""
    methods = (getattr(module, "quant_method", None) for module in modules_of(llm).values())
    return [method.packed for method in methods if hasattr(method, "packed")]


def formats_of(llm):
    return [stack.weight.format for packed in experts_of(llm) for stack in (packed.gate_up, packed.down)]


@pytest.mark.parametrize("kind", MIXTURES)
def test_a_packed_mixture(tmp_path, kind):
    if ON_GPU and kind == "llama4_text":
        pytest.skip("its router takes one expert, which 16 bits may change")
    source = mixture(tmp_path, kind)
    with engine(command("pack", source)) as llm:
        assert_agrees(answer(llm), reference(source))
        assert len(experts_of(llm)) == 2


@pytest.mark.parametrize(
    ("kind", "weight_format"),
    [("int4 2:4", "int4"), ("GPTQ", "int4"), ("AWQ", "int4"), ("NVFP4", "nvfp4"), ("fp8 2:4", "e4m3")],
)
def test_quantised_experts_stay_codes(tmp_path, kind, weight_format):
    folder = quantised_mixture(tmp_path, kind)
    with engine(folder, **ASKED) as llm:
        assert_agrees(answer(llm), reference(folder), 0.1 if "fp8" in kind else 1e-4)
        assert formats_of(llm) == [weight_format] * 4


@pytest.mark.parametrize("packs", [False, True])
def test_gpt_oss_in_mxfp4(tmp_path, packs):
    folder = gpt_oss_in_mxfp4(tmp_path)
    with engine(command("pack", folder) if packs else folder, **ASKED) as llm:
        assert_agrees(answer(llm), reference(folder))
        assert formats_of(llm) == ["mxfp4"] * 4


@pytest.mark.parametrize("kind", ["mixtral", "gpt_oss", "granitemoe"])
def test_what_compress_writes(tmp_path, kind):
    model = transformers.AutoModelForCausalLM.from_pretrained(mixture(tmp_path, kind).with_name("dense"))
    batches = [torch.randint(256, (16, 32), generator=torch.Generator().manual_seed(0))]
    sievemm.torch.compress(model, pattern="2:4", weight_format="int4", group=64, calibration=batches, effort=0)
    model.save_pretrained(folder := tmp_path / "compressed")
    with engine(folder) as llm:
        assert_agrees(answer(llm), reference(folder))
        assert formats_of(llm) == ["int4"] * 4


def test_experts_that_are_quantised_in_different_ways_are_expanded(tmp_path):
    name = "model.layers.0.mlp.experts.2.up_proj.weight_global_scale"
    folder = rewrite(quantised_mixture(tmp_path, "NVFP4"), lambda tensors: tensors | {name: tensors[name] / 3})
    with engine(folder, **ASKED) as llm:
        assert_agrees(answer(llm), reference(folder))
        assert formats_of(llm) == [None, "nvfp4", "nvfp4", "nvfp4"]


@pytest.mark.parametrize(
    ("make", "in_parallel"),
    [
        (lambda folder: command("pack", mixture(folder, "qwen2_moe")), "tensor"),
        (lambda folder: quantised_mixture(folder, "int4 2:4"), "expert"),
        (gpt_oss_in_mxfp4, "tensor"),
        (gpt_oss_in_mxfp4, "expert"),
    ],
)
def test_two_ranks(tmp_path, monkeypatch, on_cpu, make, in_parallel):
    monkeypatch.setenv("VLLM_ENABLE_V1_MULTIPROCESSING", "1")
    options = {"tensor_parallel_size": 2, "enable_expert_parallel": in_parallel == "expert"}
    found, log = answer_of_a_new_process(folder := make(tmp_path), **ASKED, **options)
    assert_agrees(found, reference(folder))
    assert "sievemm: 2 layers of experts" in log and "layers of experts: vLLM's" not in log


def test_compiled(tmp_path):
    folder = quantised_mixture(tmp_path, "int4 2:4")
    found, log = answer_of_a_new_process(folder, **ASKED, enforce_eager=False)
    assert_agrees(found, reference(folder))
    assert "sievemm: 2 layers of experts: int4" in log


@pytest.mark.parametrize(
    ("kind", "lacks", "settings", "reason"),
    [
        ("qwen3_moe", "1.mlp.experts.3.up", {}, "layers.1.mlp.experts: the checkpoint lacks some"),
        ("gpt_oss", "0.mlp.experts.down_proj_bias", {}, "layers.0.mlp.experts(: the checkpoint lacks|.*w2_bias)"),
        ("qwen3_moe", "nothing", {"moe_intermediate_size": 128}, r"\(256, 256\), which does not fit experts of"),
    ],
)
def test_experts_that_do_not_fit_are_refused(tmp_path, kind, lacks, settings, reason):
    source = mixture(tmp_path, kind)
    rewrite(source, lambda tensors: {name: tensors[name] for name in tensors if lacks not in name}, **settings)
    with pytest.raises(ValueError, match=reason), engine(source, **ASKED):
        pass


def test_which_checkpoints_gain(tmp_path):
    from sievemm.torch.checkpoints.stored import Checkpoint
    from sievemm.vllm.expert_choice import why_no_gain

    def verdict(folder):
        return why_no_gain(Checkpoint([str(file) for file in sorted(folder.glob("*.safetensors"))]))

    for kind in ("mixtral", "gpt_oss"):
        source = mixture(tmp_path / kind, kind)
        assert (verdict(source), verdict(source.with_name("dense"))) == ("", "they are not pruned")
    assert "round their input to 8 bits" in verdict(quantised_mixture(tmp_path, "fp8 blocks"))


@pytest.mark.parametrize(
    ("name", "numbers", "theirs", "attributes"),
    [
        ("gelu_tanh", (None, None, None), "GeluAndMul", {"approximate": "tanh"}),
        ("silu", (3.0, None, None), "SiluAndMulWithClamp", {"swiglu_limit": 3.0, "alpha": 1.0, "beta": 0.0}),
        (
            "swigluoai_uninterleave",
            (3.0, 1.5, 1.0),
            "SiluAndMulWithClamp",
            {"swiglu_limit": 3.0, "alpha": 1.5, "beta": 1.0},
        ),
        ("swiglustep", (None, None, None), "SwigluStepAndMul", {"limit": 7.0}),
        ("relu2_no_mul", (None, None, None), "ReLUSquaredActivation", {}),
    ],
)
def test_an_activation_is_vllms(name, numbers, theirs, attributes):
    from sievemm.torch.experts.activations import applied
    from sievemm.vllm.expert_choice import activation_of
    from vllm.model_executor.layers import activation
    from vllm.model_executor.layers.fused_moe.activation import MoEActivation

    kind, x = MoEActivation(name), 6 * torch.randn(4, 64)
    layer = SimpleNamespace(
        activation=kind, **dict(zip(("swiglu_limit", "swiglu_alpha", "swiglu_beta"), numbers, strict=True))
    )
    expected = getattr(activation, theirs).forward_native(SimpleNamespace(**attributes), x)
    torch.testing.assert_close(applied(activation_of(layer), *x.chunk(1 + kind.is_gated, -1)), expected)


def in_dense_8_bits(folder):
    def fill(tensors):
        return tensors | {name: fp8_codes(*one.shape) for name, one in tensors.items() if one.element_size() == 1}

    return rewrite(quantised_mixture(folder, "fp8 2:4"), fill)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda folder: mixture(folder, "mixtral").with_name("dense"), {}),
        (lambda folder: command("pack", mixture(folder, "mixtral")), {"moe_backend": "triton"}),
        (lambda folder: quantised_mixture(folder, "int4"), {"moe_backend": "marlin"}),
        (in_dense_8_bits, {}),
    ],
)
def test_the_rest_go_to_vllms_own_method(tmp_path, gpu, make, options):
    with engine(folder := make(tmp_path), **ASKED, **options) as llm:
        assert_agrees(answer(llm), reference(folder), 0.1 if make is in_dense_8_bits else 1e-4)
        assert not experts_of(llm)
