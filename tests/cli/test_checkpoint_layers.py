"""What the commands know of a checkpoint's layers: their scales, their experts, and that they make up a model."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from checkpoints import (
    INDEX,
    LINEAR,
    LLAMA,
    assert_same_tensors,
    llama_tensors,
    load_checkpoint,
    names_in,
    read_json,
    save_checkpoint,
    write_json,
)
from support import load, normal, save, sparse_integers

PRUNE = "prune --score magnitude"
SHARD = "model-00001-of-00002.safetensors"
SCALED = {
    "fc.weight": np.array([[127, 100, 90, 80], [127, 40, 30, 20]], np.int8),
    "fc.weight_scale": np.array([[0.001], [1]], np.float32),
}
WEIGHTS_ONLY = {"quant_method": "compressed-tensors", "config_groups": {"g": {"targets": ["Linear"], "weights": {}}}}


@pytest.mark.parametrize("path", ["model", f"model/{SHARD}"])
def test_a_model_is_pruned_by_magnitude_only_when_that_is_named(sievemm, path):
    save_checkpoint("model", llama_tensors(), shards=2)
    sievemm.refuses(f"prune {path} --sparsity 0.5 -o out.safetensors", "ruins", "Wanda", "--score magnitude")
    sievemm.refuses(f"prune {path} --sparsity 0.5 --score wanda -o out.safetensors", "'wanda'", "sievemm.torch.prune")
    sievemm(f"prune {path}:{LINEAR[0]} --sparsity 0.5 -o one.npy")
    sievemm(f"{PRUNE} one.npy --sparsity 0.5 -o two.npy")


def test_a_shard_has_the_layers_of_its_folder(sievemm):
    save_checkpoint("model", llama_tensors(), shards=2)
    sievemm(f"{PRUNE} model --sparsity 0.5 -o pruned")
    for shard in Path("model").glob("*.safetensors"):
        sievemm(f"{PRUNE} {shard} --sparsity 0.5 -o {shard.name}")
        assert_same_tensors(load(shard.name), load(f"pruned/{shard.name}"))
    sievemm.refuses(f"{PRUNE} model/{SHARD} --sparsity 0.5 -o model/{SHARD.replace('1-', '2-')}", "replace the input")
    Path("model", INDEX).unlink()  # as after a download of one file
    assert names_in(sievemm.json(f"{PRUNE} model/{SHARD} --sparsity 0.5 -o out.safetensors")) == LINEAR[::2]


def test_another_programs_config_does_not_make_a_model(sievemm):
    save("layer.safetensors", normal((8, 8)))
    write_json("config.json", {"port": 80})
    assert names_in(sievemm.json("prune layer.safetensors --sparsity 0.5 -o out.npy")) == ["w"]


@pytest.mark.parametrize("config", [{}, {"quantization_config": WEIGHTS_ONLY}])
@pytest.mark.parametrize("x_type", [np.float32, np.int8])
def test_a_tensor_comes_with_its_scale_once(sievemm, config, x_type):
    save_checkpoint("model", SCALED, config, shards=2)
    np.save("x.npy", np.ones(4, x_type))
    np.save("scale.npy", SCALED["fc.weight_scale"][:, 0])
    np.save("right.npy", np.array([0.397, 217], np.float32))
    for path in ("model", f"model/{SHARD}"):
        for again in ("", "--w-scale model:fc.weight_scale", "--w-scale scale.npy"):
            sievemm(f"matmul {path}:fc.weight x.npy {again} -o y.npy")
            np.testing.assert_allclose(np.load("y.npy"), np.load("right.npy"), rtol=1e-6)
            assert sievemm.json(f"verify {path}:fc.weight x.npy right.npy {again}")["verdict"] == "ok"
    sievemm.refuses("matmul model:fc.weight x.npy --w-scale 2 -o y.npy", "comes with its scale", "--alpha")
    np.save("x.npy", np.ones(2, x_type))
    sievemm.refuses("matmul model:fc.weight x.npy --transpose w -o y.npy", "along k")


def test_one_scale_may_be_given_again_as_a_number_or_as_alpha(sievemm):
    save_checkpoint("model", SCALED | {"fc.weight_scale": np.array([0.5], np.float16)})
    np.save("x.npy", np.ones(4, np.float32))
    for again, factor in {"--w-scale 0.5": 0.5, "--alpha model:fc.weight_scale": 0.5, "--alpha 0.5": 0.25}.items():
        sievemm(f"matmul model:fc.weight x.npy {again} -o y.npy")
        assert np.load("y.npy").tolist() == [397 * factor, 217 * factor]


def test_a_tensor_is_never_parted_from_its_scale(sievemm):
    save_checkpoint("model", SCALED)
    sievemm("unpack model:fc.weight -o alone.safetensors")
    assert_same_tensors(load("alone.safetensors"), SCALED)
    sievemm.refuses("unpack model:fc.weight -o alone.npy", "comes with 'fc.weight_scale'")
    sievemm.refuses("matmul model:fc.weight model:fc.weight -o y.npy", "need their scale")
    np.save("x.npy", np.ones(4, np.float32))
    sievemm("matmul alone.safetensors:fc.weight x.npy -o y.npy")  # a file without a config has only stored values
    assert np.load("y.npy").tolist() == [397, 217]


@pytest.mark.parametrize("path", ["model", "model:fc.weight", "lone.safetensors"])
def test_weights_are_ranked_by_their_real_values(sievemm, path):
    save_checkpoint("model", SCALED)
    save("lone.safetensors", SCALED)
    sievemm(f"{PRUNE} {path} --sparsity 50% -o pruned.safetensors")
    assert_same_tensors(load("pruned.safetensors"), SCALED | {"fc.weight": np.int8([[0] * 4, [127, 40, 30, 20]])})


@pytest.mark.parametrize("scale", ["weight_scale_inv", "weight_scale", "scale", "weight_zero_point"])
def test_weights_with_other_scales_are_not_pruned_but_are_packed(sievemm, scale):
    tensors = {"a.weight": sparse_integers((8, 64), 0.3, ml_dtypes.float8_e4m3fn), f"a.{scale}": normal((2, 2))}
    save("lone.safetensors", tensors | {"b.weight": normal((8, 8))})
    sievemm.refuses("prune lone.safetensors --sparsity 0.5 -o out.safetensors", f"a.{scale}")
    assert names_in(sievemm.json("prune lone.safetensors --sparsity 0.5 --exclude a.weight -o b.safetensors")) == [
        "b.weight"
    ]
    sievemm("pack lone.safetensors -o packed.safetensors")
    sievemm("unpack packed.safetensors -o again.safetensors")
    assert_same_tensors(load("again.safetensors"), load("lone.safetensors"))


@pytest.mark.parametrize("size", [7, 7.0, "7", " 7 ", [7, 9]])
def test_a_vocabulary_is_known_however_it_is_written(sievemm, size):
    save_checkpoint("model", {"out.weight": normal((7, 8)), "fc.weight": normal((8, 8))}, {"vocab_size": size})
    assert names_in(sievemm.json(f"{PRUNE} model --sparsity 0.5 -o pruned")) == ["fc.weight"]
    write_json("model/config.json", {"text_config": {"vocab_size": "seven"}})
    sievemm.refuses("inspect model", "vocab_size", "seven", "whole number")


@pytest.mark.parametrize("count", [{"moe_num_experts": 4}, {"ffn_config": {"moe_num_experts": "4"}}])
def test_a_router_is_pruned_only_under_its_very_name(sievemm, count):
    router, expert = "h.0.mlp.gate.weight", "h.0.mlp.experts.0.gate.weight"
    save_checkpoint("model", {router: normal((4, 8)), expert: normal((8, 8))}, count)
    for include, taken in {"": [expert], "--include '*.mlp.*'": [expert], f"--include {router}": [router]}.items():
        assert names_in(sievemm.json(f"{PRUNE} model --sparsity 0.5 {include} -o out.safetensors")) == taken


@pytest.mark.parametrize(
    ("config", "shapes", "inputs"),
    [
        ({}, {"gate_up_proj": (3, 16, 16), "down_proj": (3, 16, 8)}, 2),
        ({}, {"gate_up_proj": (3, 16, 16), "down_proj": (3, 8, 16)}, 1),
        ({"hidden_size": 16}, {"up_proj": (3, 16, 8)}, 1),
        ({"hidden_size": 16}, {"down_proj": (3, 16, 8)}, 2),
        ({"model_type": "gpt_oss"}, {"down_proj": (3, 16, 16)}, 1),
    ],
)
def test_each_expert_of_a_stack_is_pruned_along_its_inputs(sievemm, config, shapes, inputs):
    sizes = np.float16([1, 4, 16])[:, None, None]
    stacks = {f"h.0.experts.{name}": normal(shape) * sizes for name, shape in shapes.items()}
    save_checkpoint("model", stacks | {"h.0.experts.down_proj_bias": normal((3, 16))}, config)
    assert not sievemm.json("check model", status=1)["ok"]
    report = sievemm.json(f"{PRUNE} model --pattern 2:4 -o strips")
    assert [(row["name"], row["is_2_4"]) for row in report["tensors"]] == [(name, True) for name in sorted(stacks)]
    assert sievemm.json("check strips")["ok"]
    sievemm(f"{PRUNE} model --sparsity 0.75 -o quarter")
    for name in stacks:
        kept = np.moveaxis(load_checkpoint("strips")[name] != 0, inputs, 2)
        assert (kept.reshape(-1, 4).sum(1) == 2).all()
        assert (load_checkpoint("quarter")[name] != 0).mean((1, 2)).tolist() == [0.25] * 3


def stacks_of_experts():
    stacks = {"h.0.experts.gate_up_proj": (3, 16, 24), "h.0.experts.down_proj": (3, 12, 16)}  # transposed
    save_checkpoint("model", {name: normal(shape) for name, shape in stacks.items()}, {})
    return sorted(stacks)


def test_stacks_are_packed_and_come_back(sievemm):
    down, gate_up = stacks_of_experts()
    sievemm.refuses("pack model --pattern 2:4 -o refused", down, "Prune it first", lines=2)
    sievemm(f"{PRUNE} model --pattern 2:4 -o pruned")
    assert [row["form"] for row in sievemm.json("pack pruned --pattern 2:4 -o packed")["tensors"]] == ["bitmask"] * 2
    stored = load_checkpoint("packed")
    assert (stored[f"{down}.shape"].tolist(), stored[f"{down}.compressed"].size, stored[down].size) == (
        [3, 12, 16],
        288,
        0,
    )
    assert read_json("packed/config.json")["quantization_config"]["format_version"] == 2
    assert sievemm.json("check packed")["ok"]
    sievemm(f"{PRUNE} packed --pattern 2:4 --exclude {down} -o again")
    assert [row["form"] for row in sievemm.json("inspect again")["tensors"]] == ["bitmask", "dense"]
    sievemm("pack pruned -o packed.safetensors")
    for source, result in (("again", "folder"), ("packed.safetensors", "file.safetensors")):
        sievemm(f"unpack {source} -o {result}")
    assert_same_tensors(load_checkpoint("folder"), load_checkpoint("pruned"))
    assert_same_tensors(load("file.safetensors"), load_checkpoint("pruned"))
    assert [row["form"] for row in sievemm.json("pack model -o whole")["tensors"]] == ["dense"] * 2
    assert load_checkpoint("whole")[gate_up].shape == (3, 16, 24)


def test_a_stack_with_a_damaged_shape_is_refused(sievemm):
    stacks_of_experts()
    sievemm(f"{PRUNE} model --pattern 2:4 -o pruned")
    sievemm("pack pruned -o packed")
    file = Path("packed/model.safetensors")
    file.write_bytes(file.read_bytes().replace(np.int64([3, 12, 16]).tobytes(), np.int64([4, 9, 16]).tobytes()))
    sievemm.refuses("unpack packed -o dense", "The checksum of", "down_proj.shape")


@pytest.mark.parametrize("config", [{"model_type": "gpt2"}, {"decoder": {"model_type": "gpt2"}}])
def test_a_conv1d_multiplies_as_its_layer_does(sievemm, config):
    weight, x = sparse_integers((8, 8), 0.5), sparse_integers((2, 8), 1)
    save_checkpoint("model", {"h.0.attn.c_proj.weight": weight}, config)
    np.save("x.npy", x)
    for again in ("", "--transpose w"):
        sievemm(f"matmul model:h.0.attn.c_proj.weight x.npy {again} -o y.npy")
        np.testing.assert_array_equal(np.load("y.npy"), x @ weight)


def test_a_quantisation_is_found_wherever_it_is_stated(sievemm):
    save_checkpoint("model", llama_tensors(), {"text_config": {"quantization_config": {"quant_method": "awq"}}})
    sievemm.refuses("inspect model", "'awq'")
    write_json("model/config.json", LLAMA | {"quantization_config": WEIGHTS_ONLY | {"format": "lut-b"}})
    sievemm.refuses("inspect model/model.safetensors", "'lut-b'")
    write_json("model/config.json", LLAMA)
    write_json("model/hf_quant_config.json", {"quantization": {"quant_algo": "NVFP4_AWQ"}})
    sievemm.refuses("pack model -o packed", "hf_quant_config.json", "'NVFP4_AWQ'")


def test_whatever_was_packed_can_be_unpacked(sievemm):
    tensors = {"fc.weight": sparse_integers((8, 64), 0.3, np.int8), "fc.weight_scale": normal(8)}
    save_checkpoint("model", tensors | {"fc.pre_quant_scale": normal(64)})
    sievemm("pack model -o packed")
    write_json("packed/hf_quant_config.json", {"quantization": {"quant_algo": "INT8_SQ"}})
    sievemm("unpack packed -o dense")
    assert_same_tensors(load_checkpoint("dense"), load_checkpoint("model"))
    assert Path("dense/hf_quant_config.json").exists()
    sievemm.refuses(f"{PRUNE} packed --sparsity 0.5 -o pruned", "pre_quant_scale")
