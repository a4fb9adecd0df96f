"""A short file that announces much is refused, or read without allocating what it announces."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from checkpoints import INDEX, LLAMA, llama_tensors, names_in, read_json, save_checkpoint, write_json
from support import load, metadata_of, save, write_container

WIDEST = 2**32 - 1


def packed_csr(sievemm, name, rows, columns):
    """The tensors and the metadata of a matrix with one nonzero, a stored 1."""
    Path(f"{name}.mtx").write_text(f"%%MatrixMarket matrix coordinate real general\n{rows} {columns} 1\n1 1 1\n")
    sievemm(f"pack {name}.mtx -o csr.safetensors")
    return load("csr.safetensors"), metadata_of("csr.safetensors")


def save_together(path, *files):
    save(path, *({key: value for file in files for key, value in file[part].items()} for part in range(2)))


def write_empty(name, shape):
    if name.endswith(".safetensors"):
        write_container(name, {"w": {"dtype": "F16", "shape": shape, "data_offsets": [0, 0]}}, b"")
    elif name.endswith(".npy"):
        np.save(name, np.zeros(shape, np.float16))
    elif name.endswith(".mtx"):
        Path(name).write_text(f"%%MatrixMarket matrix array real general\n{shape[0]} 0\n")
    else:
        Path(name).touch()
        return f"{name}:f16:{shape[0]}x0"
    return name


@pytest.mark.parametrize("name", ["a.safetensors", "a.npy", "a.mtx", "a.raw"])
def test_an_empty_tensor_has_a_limit_on_its_rows(sievemm, name):
    assert sievemm.json(f"inspect {write_empty(name, [2**24, 0])}")["tensors"][0]["shape"] == [2**24, 0]
    sievemm.refuses(f"pack {write_empty(name, [2**24 + 1, 0])} -o out.mtx", name, "16777217x0", "2^24 rows")


def test_the_rows_of_an_empty_batch_count_together(sievemm):
    sievemm.refuses(f"inspect {write_empty('a.npy', [2**20, 2**20, 0])}", "2^24 rows")


def test_a_tensor_past_the_largest_batch_is_listed_without_an_estimate(sievemm):
    np.save("a.npy", np.ones((2**20 + 1, 1, 1), np.float16))
    (tensor,) = sievemm.json("inspect a.npy")["tensors"]
    assert (tensor["shape"], tensor["nonzeros"], tensor["estimate"]) == ([2**20 + 1, 1, 1], 2**20 + 1, None)


def test_a_packed_csr_matrix_has_a_limit_on_its_columns(sievemm):
    tensors, metadata = packed_csr(sievemm, "w", 2, WIDEST)
    tensors["w.shape"] = np.array([2, 2**32 + 1])
    save("donor.safetensors", {"sizes": tensors["w.shape"], "matrix": np.ones((2, 2))})
    sievemm("pack donor.safetensors -o summed.safetensors")
    metadata["sievemm.checksum.w.shape"] = metadata_of("summed.safetensors")["sievemm.checksum.sizes"]
    save("a.safetensors", tensors, metadata)
    sievemm.refuses("inspect a.safetensors", "4294967297 columns", "2^32")


@pytest.mark.parametrize(("columns", "part"), [(WIDEST, "2^24 elements"), (999, "one shape")])
def test_a_sparse_weight_and_mask_are_not_expanded_on_their_shapes_word(sievemm, columns, part):
    pair = packed_csr(sievemm, "w_orig", 999, columns), packed_csr(sievemm, "w_mask", 999, WIDEST)
    save_together("a.safetensors", *pair)
    sievemm.refuses("inspect a.safetensors", "'w'", part)


def test_a_sparse_weight_and_mask_within_the_limit_are_multiplied(sievemm):
    save_together("a.safetensors", packed_csr(sievemm, "w_orig", 9, 999), packed_csr(sievemm, "w_mask", 9, 999))
    (tensor,) = sievemm.json("inspect a.safetensors")["tensors"]
    assert (tensor["name"], tensor["shape"], tensor["nonzeros"]) == ("w", [9, 999], 1)


@pytest.mark.parametrize(
    ("name", "part"),
    [("fc.weight_zero_point", "zero points other than 0"), ("h.0.mlp.c_fc.weight", "2^24 for a Conv1D")],
)
def test_a_checkpoints_sparse_tensor_is_not_expanded_to_be_looked_at(sievemm, name, part):
    save_checkpoint("model", {}, {"model_type": "gpt2"})
    save_together("model/model.safetensors", packed_csr(sievemm, name, 999, WIDEST))
    sievemm.refuses("inspect model", name, part)


def test_a_sparse_part_of_a_quantised_layer_is_not_expanded(sievemm):
    save_checkpoint("model", {}, {"quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 128}})
    save_together("model/model.safetensors", packed_csr(sievemm, "fc.qweight", 999, WIDEST))
    sievemm.refuses("inspect model", "'fc.qweight' is in a sparse form")


def packable(config):
    save_checkpoint("model", llama_tensors() | {"fc.weight": np.eye(64, dtype=np.float16)}, config)


def test_any_string_of_a_config_comes_back(sievemm):
    texts = ["\0sievemm:", '"\0sievemm:NaN', "\0sievemm:NaN and more", "NaN"]
    config = LLAMA | {"texts": texts, "\0sievemm:NaN": float("inf")}
    packable(config)
    sievemm("pack model -o packed")
    sievemm("unpack packed -o again")
    assert read_json("again/config.json") == config


def test_no_config_is_written_that_could_not_be_read(sievemm):
    entry = {"quant_method": "compressed-tensors", "kv_cache_scheme": json.loads("[" * 62 + "]" * 62)}
    packable({"quantization_config": entry})
    sievemm("inspect model")
    sievemm.refuses("pack model -o packed", "nests deeper", "64")


def test_a_snapshot_of_the_hubs_cache_links_out_of_its_folder(sievemm):
    save_checkpoint("model", llama_tensors(), shards=2)
    snapshot = Path("snapshots/main")
    snapshot.mkdir(parents=True)
    os.mkdir("blobs")
    for number, path in enumerate(list(Path("model").iterdir())):
        (snapshot / path.name).symlink_to(Path("../..", path.rename(f"blobs/{number}")))
    assert names_in(sievemm.json(f"inspect {snapshot}")) == sorted(llama_tensors())

    index = read_json(snapshot / INDEX)
    write_json(
        snapshot / INDEX, {"weight_map": {name: f"../main/{file}" for name, file in index["weight_map"].items()}}
    )
    sievemm.refuses(f"inspect {snapshot}", "in the folder itself")


@pytest.mark.parametrize("spec", ["a.safetensors", "a.npy", "a.mtx", "a.smtx", "a.raw:u8:129"])
def test_a_git_lfs_pointer_is_named_in_any_format(sievemm, spec):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1234\n"
    Path(spec.partition(":")[0]).write_text(pointer)
    sievemm.refuses(f"inspect {spec}", "Git LFS pointer", "git lfs pull")
