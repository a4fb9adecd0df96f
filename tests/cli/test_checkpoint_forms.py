"""The forms in which a checkpoint arrives, and those that are refused."""

import codecs
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from checkpoints import (
    INDEX,
    LINEAR,
    LLAMA,
    SAMPLES,
    assert_same_tensors,
    copy_sample,
    llama_tensors,
    load_checkpoint,
    names_in,
    read_json,
    save_checkpoint,
    write_json,
)
from support import load, normal, save, sparse_integers

SHARD = "model-00001-of-00002.safetensors"
LAYER = "model.layers.0.mlp.up_proj"


@pytest.mark.parametrize("name", ["bitmask", "bitmask-int8", "2of4", "2of4-fp8"])
def test_what_compressed_tensors_wrote_reads_exactly(sievemm, name):
    expected = copy_sample(name)
    rows = [row for row in sievemm.json("inspect model")["tensors"] if row["name"].endswith("_proj.weight")]
    assert [(row["form"], row["is_2_4"]) for row in rows] == [("bitmask", name.startswith("2of4"))] * 7
    sievemm("pack model -o packed")
    config = read_json("model/config.json")
    quantization = config.pop("quantization_config") | {"sparsity_config": {}}
    if "config_groups" in quantization:
        config["quantization_config"] = quantization
        assert read_json("packed/config.json")["quantization_config"]["quantization"] == quantization
    for source in ["model", "packed"]:
        sievemm(f"unpack {source} -o {source}-dense")
        assert_same_tensors(load_checkpoint(f"{source}-dense"), expected)
        assert read_json(f"{source}-dense/config.json") == config


def test_one_file_of_compressed_tensors_reads_without_its_folder(sievemm):
    sievemm(f"unpack {SAMPLES}/2of4/model.safetensors -o dense.safetensors")
    assert_same_tensors(load("dense.safetensors"), load(SAMPLES / "2of4.safetensors"))


def test_a_glob_does_not_take_a_layers_scales(sievemm):
    copy_sample("2of4-fp8")
    report = sievemm.json("prune model --score magnitude --sparsity 0.75 --include '*.up_proj.*' -o pruned")
    assert names_in(report) == [f"{LAYER}.weight"]
    assert read_json("pruned/config.json")["quantization_config"]["quant_method"] == "compressed-tensors"
    assert load_checkpoint("pruned").keys() == load(SAMPLES / "2of4-fp8.safetensors").keys()


def bitmask_parts(stem, tensor):
    counts = (tensor != 0).sum(-1)
    return {
        f"{stem}.shape": np.array(tensor.shape),
        f"{stem}.bitmask": np.packbits(tensor != 0, -1, "little"),
        f"{stem}.compressed": tensor[tensor != 0],
        f"{stem}.row_offsets": np.cumsum(counts, 0).reshape(counts.shape) - counts,
    }


def test_older_files_spell_whole_names_and_compress_tensors_of_any_rank(sievemm):
    shapes = {"fc.weight": (6, 13), "fc.bias": (6,), "conv.weight": (3, 2, 9), "embed.weight": (8, 64)}
    tensors = {name: sparse_integers(shape, 0.5) for name, shape in shapes.items()}
    parts = {key: part for name, tensor in tensors.items() for key, part in bitmask_parts(name, tensor).items()}
    older = {"compression_config": {"sparsity_config": {"format": "sparse-bitmask"}}}
    save_checkpoint("model", parts, LLAMA | older, shards=3)
    sievemm("prune model --score magnitude --sparsity 0 -o dense")
    assert_same_tensors(load_checkpoint("dense"), tensors)
    assert read_json("dense/config.json") == LLAMA


def test_a_weight_and_its_mask_may_lie_in_different_shards(sievemm):
    weight, mask = normal((8, 64)), (normal((8, 64), seed=1) > 0).astype(np.float16)
    save_checkpoint("model", {"fc.weight_orig": weight, "fc.weight_mask": mask}, shards=2)
    sievemm("pack model -o packed")
    sievemm("unpack packed -o dense")
    assert_same_tensors(load_checkpoint("dense"), {"fc.weight": weight * mask})


def test_a_config_keeps_what_python_writes_and_editors_add(sievemm):
    config = LLAMA | {"limit": [-math.inf, math.inf], "note": 'é \\" NaN', "quantization_config": None}
    save_checkpoint("model", {"fc.weight": sparse_integers((8, 64), 0.2)})
    text = json.dumps(config, indent=4, ensure_ascii=False).replace("\n", "\r\n")
    Path("model/config.json").write_bytes(codecs.BOM_UTF8 + text.encode())
    sievemm("pack model -o packed")
    assert read_json("packed/config.json") | {"quantization_config": None} == config


@pytest.mark.parametrize(
    ("changes", "parts"),
    [
        ({"weight_packed": np.zeros((8, 8), np.int32)}, ["weight_packed"]),
        ({"weight_scale": normal((8, 2))}, ["weight_scale", "group or block"]),
        ({"weight_scale": normal((2, 1))}, ["weight_scale", "block"]),
        ({"weight_zero_point": np.ones(1, np.int8)}, ["weight_zero_point"]),
        ({"compressed": None}, ["compressed' is missing"]),
        ({"shape": None}, ["shape' is missing"]),
        ({"shape": np.array([8, 80])}, ["8x80"]),
        ({"shape": np.array([-8, 64])}, ["negative"]),
        ({"compressed": normal(3)}, ["set bit"]),
        ({"row_offsets": np.zeros(8, np.int64)}, ["offset"]),
        ({"weight": normal((8, 64))}, ["both whole"]),
    ],
)
def test_a_layer_that_would_be_misread_is_refused_by_name(sievemm, changes, parts):
    tensors = bitmask_parts(LAYER, sparse_integers((8, 64), 0.5, np.int8))
    tensors |= {f"{LAYER}.weight_zero_point": np.zeros((8, 1), np.int8), f"{LAYER}.weight_scale": normal((8, 1))}
    tensors |= {f"{LAYER}.{name}": tensor for name, tensor in changes.items()}
    save_checkpoint("model", {name: tensor for name, tensor in tensors.items() if tensor is not None})
    sievemm.refuses("pack model -o packed", "model: ", LAYER, *parts)


@pytest.mark.parametrize(
    ("entry", "part"),
    [
        ({"quant_method": "gptq", "bits": 3, "group_size": 128}, "3 bits"),
        ({"quant_method": "gptq", "bits": 4, "group_size": 128, "checkpoint_format": "marlin"}, "'marlin'"),
        ({"quant_method": "gptq", "bits": 4, "format": "gptq", "checkpoint_format": "gptq_v2"}, "differ by 1"),
        ({"quant_method": "awq", "bits": 4, "group_size": 128, "version": "GEMV"}, "'GEMV'"),
        ({"quant_method": "fp8", "fmt": "e5m2"}, "'e5m2'"),
        ({"quant_method": "fp8", "weight_block_size": [128]}, "[128]"),
        ({"quant_method": "sievemm", "format_version": 3}, "format_version 3"),
        ({"quant_method": "bitsandbytes"}, "'bitsandbytes'"),
        ({"transform_config": {"config_groups": {"u": {}}}}, "transform_config"),
        ({"sparsity_config": {"format": "marlin-24"}}, "'marlin-24'"),
        ({"config_groups": {"g": {"weights": {"strategy": "group"}}}}, "group_size is null"),
        ({"config_groups": {"g": {"weights": {"strategy": "block"}}}}, "blocks have the size 'null'"),
        ({"config_groups": {"g": {"weights": {"strategy": "attn_head"}}}}, "attn_head scales"),
    ],
)
def test_an_unknown_quantisation_is_refused(sievemm, entry, part):
    save_checkpoint("model", llama_tensors(), {"quantization_config": {"quant_method": "compressed-tensors"} | entry})
    sievemm.refuses("inspect model", "model: config.json: ", part)


@pytest.mark.parametrize("shard", ["../out.safetensors", "{cwd}/out.safetensors", "a/b.safetensors", "config.json", 1])
def test_a_shards_name_cannot_lead_out_of_the_folder(sievemm, shard):
    save_checkpoint("model", llama_tensors(), shards=2)
    save("out.safetensors", {"w": normal(4)})
    write_json(f"model/{INDEX}", {"weight_map": {"w": shard if shard == 1 else shard.format(cwd=Path.cwd())}})
    sievemm.refuses("pack model -o packed", INDEX, "'w'", "in the folder itself")


def flip_the_last_byte(path):
    content = Path(path).read_bytes()
    Path(path).write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize(
    ("damage", "parts"),
    [
        (lambda: Path(SHARD).unlink(), [SHARD, "No such file"]),
        (lambda: Path(SHARD).write_text("version https://git-lfs.github.com/spec/v1"), [SHARD, "git lfs pull"]),
        (lambda: Path(SHARD).write_bytes(Path(SHARD).read_bytes()[:-9]), [SHARD, "cut short"]),
        (lambda: flip_the_last_byte(SHARD), [SHARD, "checksum of '"]),
        (lambda: shutil.copy(SHARD, SHARD.replace("1-of", "2-of")), ["lm_head.weight", f"in {SHARD} too"]),
        (lambda: write_json(INDEX, {"weight_map": {LINEAR[1]: SHARD}}), [LINEAR[1], "does not hold it"]),
        (lambda: write_json(INDEX, {}), [INDEX, "weight_map"]),
        (lambda: Path(INDEX).unlink(), [f"no {INDEX}"]),
        (lambda: Path("config.json").unlink(), ["no config.json"]),
        (lambda: Path("config.json").write_text('{\n"a": 1,\n}'), ["config.json", "line 3"]),
        (lambda: Path("config.json").write_text("{}", "utf-16"), ["config.json", "UTF-8"]),
        (lambda: Path("config.json").write_text("[" * 100_000), ["config.json", "nests deeper"]),
    ],
)
def test_a_damaged_folder_is_refused(sievemm, monkeypatch, damage, parts):
    save_checkpoint("model", llama_tensors(), shards=2)
    sievemm("pack model -o packed")
    monkeypatch.chdir("packed")
    damage()
    sievemm.refuses("unpack . -o dense", *parts)


def test_a_folder_of_pickles_names_the_way(sievemm):
    Path("pytorch_model.bin").write_text("a pickle")
    sievemm.refuses("inspect .", "torch.load", "save_pretrained")
