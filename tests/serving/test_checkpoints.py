"""Each kind of checkpoint gives in vLLM what it gives in transformers."""

import pytest
import sievemm
import torch
import transformers
from engines import (
    ON_GPU,
    answer,
    assert_agrees,
    command,
    engine,
    modules_of,
    products_of,
    pruned,
    quantised,
    reference,
    rewrite,
)
from random_checkpoint import EIGHT_BITS, FORMATS, fp8_codes

QKV, GATE_UP = "model.layers.0.self_attn.qkv_proj", "model.layers.0.mlp.gate_up_proj"
ASKED = {"quantization": "sievemm"}
WIDE = {"hidden_size": 2048, "intermediate_size": 4096, "num_attention_heads": 16} if ON_GPU else {}  # so that it pays


@pytest.mark.parametrize("amount", [("--pattern", "2:4"), ("--sparsity", "0.6")], ids=["2:4", "60%"])
def test_a_packed_folder_needs_no_flag(tmp_path, amount):
    source = pruned(tmp_path, amount=amount, num_hidden_layers=1, **WIDE)
    with engine(command("pack", source)) as llm:
        assert_agrees(answer(llm), reference(source), 0.1 if ON_GPU else 1e-4)
        products = products_of(llm)
    assert len(products) == 4
    assert [packed.gated for packed in products[GATE_UP] + products[QKV]] == [True, False]


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("llama", {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True}),
        ("qwen3", {"head_dim": 64}),
        ("phi3", {"pad_token_id": 0}),  # its q, k and v are one tensor
        ("gpt2", {}),  # transposed
        ("gemma", {"head_dim": 64}),
    ],
)
def test_architectures(tmp_path, on_cpu, kind, changes):
    source = pruned(tmp_path, kind, **changes)
    with engine(command("pack", source)) as llm:
        assert_agrees(answer(llm), reference(source))
        assert len(products_of(llm)) == 8


def in_sievemms_own_form(folder, kind):
    model = reference(pruned(folder, kind, pad_token_id=0))
    for name, old in [*model.named_modules()]:
        if isinstance(old, sievemm.torch.Linear):
            new = sievemm.torch.Linear.from_weight(sievemm.quantize(old.weight.clone(), "int4", group=32), old.bias)
            new.transposed = old.transposed
            model.set_submodule(name, new)
    model.save_pretrained(folder / "saved")
    return folder / "saved"


@pytest.mark.parametrize("kind", ["llama", "gpt2", "phi3"])
def test_sievemms_own_quantised_form(tmp_path, on_cpu, kind):
    with engine(folder := in_sievemms_own_form(tmp_path, kind)) as llm:
        assert_agrees(answer(llm), reference(folder))
        assert [packed.weight.format for layer in products_of(llm).values() for packed in layer] == ["int4"] * 8


def test_what_compress_writes(tmp_path):
    model = transformers.AutoModelForCausalLM.from_pretrained(pruned(tmp_path).with_name("dense"))
    batches = [torch.randint(256, (16, 32), generator=torch.Generator().manual_seed(0))]
    sievemm.torch.compress(model, pattern="2:4", weight_format="int4", group=64, calibration=batches, effort=0)
    model.save_pretrained(folder := tmp_path / "compressed")
    with engine(folder) as llm:
        assert_agrees(answer(llm), reference(folder))
        assert [packed.weight.format for layer in products_of(llm).values() for packed in layer] == ["int4"] * 8


def test_a_model_whose_rows_vllm_reorders(tmp_path, on_cpu):
    folder, logprobs = in_sievemms_own_form(tmp_path, "gpt_neox"), []
    for one in (folder, command("unpack", folder, "--dequantize")):
        with engine(one) as llm:
            logprobs.append(answer(llm)[1])
    torch.testing.assert_close(*logprobs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", [kind for kind, (entry, _) in FORMATS.items() if entry and kind != "fp8 blocks"])
def test_quantised_formats(tmp_path, kind):
    folder = quantised(tmp_path, kind)
    with engine(folder, **ASKED) as llm:
        assert_agrees(answer(llm), reference(folder), 0.1 if "fp8" in kind else 1e-4)
        products = products_of(llm)
    assert [[packed.is_quantised for packed in layer] for layer in products.values()] == [[True]] * 8


def test_a_packed_quantised_folder(tmp_path):
    source = quantised(tmp_path, "fp8 2:4")
    with engine(command("pack", source)) as llm:
        assert_agrees(answer(llm), reference(source), 0.1)
        assert products_of(llm)[QKV][0].input_rounding == "token"


def test_shards_with_scales_of_their_own_stay_apart(tmp_path):
    name = "model.layers.0.self_attn.k_proj.weight_global_scale"
    folder = rewrite(quantised(tmp_path, "NVFP4"), lambda tensors: tensors | {name: tensors[name] / 3})
    with engine(folder, **ASKED) as llm:
        assert_agrees(answer(llm), reference(folder))
        assert [packed.rows for packed in products_of(llm)[QKV]] == [256, 128, 128]


def test_a_sparse_format_of_compressed_tensors(tmp_path):
    def compress(tensors):
        for name in [name for name in tensors if name.endswith("_proj.weight")]:
            weight, layer = tensors.pop(name), name.removesuffix("weight")
            bits = ((weight != 0).unflatten(1, (-1, 8)) << torch.arange(8)).sum(-1).byte()
            kept = weight[weight != 0].view(len(weight), -1)
            tensors |= {
                f"{layer}bitmask": bits,
                f"{layer}compressed": kept,
                f"{layer}shape": torch.tensor(weight.shape),
            }
        return tensors

    model = reference(folder := pruned(tmp_path))
    sparsity = {
        "format": "sparse-24-bitmask",
        "sparsity_structure": "2:4",
        "targets": ["Linear"],
        "ignore": ["lm_head"],
    }
    rewrite(folder, compress, quantization_config={"quant_method": "compressed-tensors", "sparsity_config": sparsity})
    with engine(folder, **ASKED) as llm:
        assert_agrees(answer(llm), model)


def test_layers_that_are_not_pruned_go_to_vllms_own_method(tmp_path, on_cpu):
    folder = pruned(tmp_path, amount=("--pattern", "2:4", "--exclude", "*.0.mlp.*"))
    with engine(folder, **ASKED) as llm:
        assert_agrees(answer(llm), reference(folder))
        assert type(modules_of(llm)[GATE_UP].quant_method).__name__ == "UnquantizedLinearMethod"
        assert len(products_of(llm)) == 6


def test_an_ignored_layer_of_a_quantised_model(tmp_path):
    def restore(tensors):
        kept = {name: one for name, one in tensors.items() if "0.self_attn.k_proj" not in name}
        return kept | {"model.layers.0.self_attn.k_proj.weight": torch.randn(128, 256).bfloat16() / 50}

    entry = FORMATS["int4"][0] | {"ignore": ["lm_head", "model.layers.0.self_attn.k_proj"]}
    folder = rewrite(quantised(tmp_path, "int4"), restore, quantization_config=entry)
    with engine(folder, **ASKED) as llm:
        assert_agrees(answer(llm), reference(folder))
        assert [packed.weight.format for packed in products_of(llm)[QKV]] == ["int4", None, "int4"]


@pytest.mark.parametrize("kind", ["fp8 2:4", "fp8 blocks"])
def test_dense_8_bit_layers_go_to_vllms_own_method(tmp_path, gpu, kind):
    def fill(tensors):
        return tensors | {name: fp8_codes(*one.shape) for name, one in tensors.items() if one.element_size() == 1}

    folder = rewrite(quantised(tmp_path, kind), fill)
    with engine(folder, **ASKED) as llm:
        assert_agrees(answer(llm), reference(folder), 0.1)
        assert not products_of(llm)


@pytest.mark.parametrize("packs", [False, True])
def test_the_scales_of_the_cache_reach_attention(tmp_path, packs):
    scales = {f"model.layers.{i}.self_attn.{kv}_scale": torch.tensor([i + 0.5]) for i in (0, 1) for kv in "kv"}
    entry = FORMATS["fp8 2:4"][0] | {"kv_cache_scheme": EIGHT_BITS | {"strategy": "tensor", "symmetric": True}}
    folder = rewrite(quantised(tmp_path, "fp8 2:4"), lambda tensors: tensors | scales, quantization_config=entry)
    options = {} if ON_GPU else {"dtype": "bfloat16", "kv_cache_dtype": "bfloat16"}  # a CPU may have no fp8 cache
    with engine(command("pack", folder) if packs else folder, **ASKED, **options) as llm:
        attention = modules_of(llm)["model.layers.1.self_attn.attn"]
    assert (attention._k_scale_float, attention._v_scale_float) == (1.5, 1.5)


def test_what_unpack_writes_loads_without_sievemm(tmp_path, gpu):
    source = quantised(tmp_path, "marlin-24")
    with engine(command("unpack", source)) as llm:
        assert_agrees(answer(llm), reference(source))
        assert not products_of(llm)
