"""sievemm among vLLM's features, and what it refuses."""

import subprocess
import sys

import pytest
import sievemm
import torch
from engines import (
    answer,
    answer_of_a_new_process,
    assert_agrees,
    command,
    engine,
    products_of,
    pruned,
    quantised,
    reference,
    rewrite,
)
from safetensors.torch import save_file
from vllm.lora.request import LoRARequest

ASKED = {"quantization": "sievemm"}


def test_registering_changes_nothing_else():
    program = """
import sys
from vllm.model_executor import model_loader
from vllm.model_executor.layers.quantization import QUANTIZATION_METHODS
from vllm.plugins import load_general_plugins
loaders = dict(model_loader._LOAD_FORMAT_TO_MODEL_LOADER)
load_general_plugins()
assert "sievemm" in QUANTIZATION_METHODS and "sievemm.torch" not in sys.modules
assert loaders == model_loader._LOAD_FORMAT_TO_MODEL_LOADER
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_another_model_loads_as_ever_after_one_of_sievemms(tmp_path):
    folder = pruned(tmp_path)
    with engine(folder, **ASKED), engine(folder) as llm:
        assert_agrees(answer(llm), reference(folder))
        assert not products_of(llm)


@pytest.mark.parametrize("kind", ["int4 2:4", "fp8 2:4"])
def test_compiled_and_again_from_the_cache(tmp_path, monkeypatch, kind):
    monkeypatch.setenv("VLLM_CACHE_ROOT", str(tmp_path / "cache"))
    monkeypatch.setenv("VLLM_USE_AOT_COMPILE", "1")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "cache/inductor"))
    folder, logs, kernels = quantised(tmp_path, kind), [], []
    for _ in range(2):
        found, log = answer_of_a_new_process(folder, **ASKED, enforce_eager=False)
        assert_agrees(found, reference(folder), 0.1 if "fp8" in kind else 1e-4)
        logs.append(log)
        kernels.append({file for file in (tmp_path / "cache").rglob("*") if file.suffix in (".so", ".cubin")})
    # vLLM keeps the whole graph of its own models, and only the kernels of those that it takes from transformers.
    if "saved AOT compiled function" in logs[0]:
        assert "Directly load AOT compilation" in logs[1]
    else:
        assert kernels[0] and kernels[1] == kernels[0]


def test_the_compile_cache_notices_other_weights_in_the_same_folder(tmp_path, monkeypatch, on_cpu):
    monkeypatch.setenv("VLLM_CACHE_ROOT", str(tmp_path / "cache"))
    monkeypatch.setenv("VLLM_USE_AOT_COMPILE", "1")
    folder, name = quantised(tmp_path, "NVFP4"), "model.layers.0.mlp.up_proj.weight_global_scale"
    for _ in range(2):
        found, _ = answer_of_a_new_process(folder, **ASKED, enforce_eager=False)
        assert_agrees(found, reference(folder))
        rewrite(folder, lambda tensors: tensors | {name: tensors[name] / 3})


def test_a_lora(tmp_path):
    folder, adapter = quantised(tmp_path, "int4 2:4"), tmp_path / "adapter"
    merged = reference(folder)
    sievemm.torch.densify(merged)
    tensors = {}
    for name, layer in merged.named_modules():
        if name.endswith("_proj"):
            a, b = torch.randn(8, layer.in_features) / 10, torch.randn(layer.out_features, 8) / 10
            tensors |= {f"base_model.model.{name}.lora_A.weight": a, f"base_model.model.{name}.lora_B.weight": b}
            layer.weight.data += b @ a
    adapter.mkdir()
    save_file(tensors, adapter / "adapter_model.safetensors")
    (adapter / "adapter_config.json").write_text('{"r": 8, "lora_alpha": 8, "target_modules": "all-linear"}')
    with engine(folder, **ASKED, enable_lora=True, max_lora_rank=8, dtype="bfloat16") as llm:
        assert_agrees(answer(llm, lora_request=LoRARequest("adapter", 1, str(adapter))), merged, 0.05)
        assert_agrees(answer(llm), reference(folder), 0.05)


@pytest.mark.parametrize(
    ("kind", "changes", "ranks"),
    [
        ("packed", {"num_key_value_heads": 1, "attention_bias": True}, "tensor"),  # both ranks have that head
        ("packed", {"intermediate_size": 516}, "tensor"),  # the cut splits a group of four
        ("packed", {}, "pipeline"),
        ("AWQ", {"intermediate_size": 384}, "tensor"),  # the cut splits a group of scales
        ("GPTQ", {}, "tensor"),
    ],
)
def test_two_ranks(tmp_path, monkeypatch, on_cpu, kind, changes, ranks):
    monkeypatch.setenv("VLLM_ENABLE_V1_MULTIPROCESSING", "1")
    folder = command("pack", pruned(tmp_path, **changes)) if kind == "packed" else quantised(tmp_path, kind, **changes)
    found, log = answer_of_a_new_process(folder, **ASKED, **{f"{ranks}_parallel_size": 2})
    assert_agrees(found, reference(folder))
    assert f"sievemm: {1 if ranks == 'pipeline' else 2} linear layers" in log


def test_a_cut_through_a_group_of_fp4_is_refused(tmp_path, monkeypatch, on_cpu):
    monkeypatch.setenv("VLLM_ENABLE_V1_MULTIPROCESSING", "1")
    with pytest.raises(AssertionError, match=r"down_proj: A cut of 288 columns at column 144 .* always 32 wide"):
        answer_of_a_new_process(quantised(tmp_path, "MXFP4", intermediate_size=288), **ASKED, tensor_parallel_size=2)


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"load_format": "dummy"}, "--load-format dummy"), ({"cpu_offload_gb": 1}, "can't offload")],
)
def test_an_option_that_it_cannot_follow_is_refused(tmp_path, options, reason):
    with pytest.raises(sievemm.InputError, match=reason), engine(pruned(tmp_path), **ASKED, **options):
        pass


@pytest.mark.parametrize(
    ("lacks", "settings", "reason"),
    [
        ("1.self_attn.v_proj", {}, "layers.1.self_attn.qkv_proj: the checkpoint lacks"),
        ("model.norm", {}, "not initialized from checkpoint"),
        ("nothing", {"intermediate_size": 256}, "does not fit a layer of 256 by 256"),
        ("nothing", {"num_key_value_heads": 1}, r"is \(128, 256\), which does not fit"),
        ("nothing", {"quantization_config": {"quant_method": "gptq", "bits": 3, "group_size": 128}}, "bits"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, lacks, settings, reason):
    def drop(tensors):
        return {name: one for name, one in tensors.items() if lacks not in name}

    with pytest.raises(ValueError, match=reason), engine(rewrite(pruned(tmp_path), drop, **settings), **ASKED):
        pass


def test_weights_cannot_be_reloaded_in_silence(tmp_path):
    with engine(quantised(tmp_path, "int4"), **ASKED) as llm, pytest.raises(sievemm.InputError, match="Restart vLLM"):
        llm.collective_rpc("reload_weights")


@pytest.mark.parametrize(
    ("forward", "is_plain"),
    [
        (lambda mlp, x: mlp.down_proj(mlp.act_fn(mlp.gate_up_proj(x))), True),
        (lambda mlp, x: mlp.down_proj(mlp.act_fn(mlp.gate_up_proj(x).clamp(max=7))), False),
        (lambda mlp, x: mlp.down_proj(mlp.act_fn(2 * mlp.gate_up_proj(x))), False),
        (lambda mlp, x: mlp.down_proj(mlp.gate_up_proj(mlp.act_fn(x))), False),
    ],
)
def test_only_a_plain_mlp_is_gated(forward, is_plain):
    from sievemm.vllm.gating import PackedMethod, SiluAndMul, is_plain_gated_mlp

    mlp, activation = type("Mlp", (torch.nn.Module,), {"forward": forward})(), object.__new__(SiluAndMul)
    torch.nn.Module.__init__(activation)
    mlp.gate_up_proj, mlp.act_fn, mlp.down_proj = torch.nn.Linear(2, 4, False), activation, torch.nn.Linear(2, 2)
    vars(mlp.gate_up_proj).update(quant_method=PackedMethod(None), output_partition_sizes=[2, 2], gather_output=False)
    assert is_plain_gated_mlp(mlp) == is_plain
    assert mlp.act_fn is activation
