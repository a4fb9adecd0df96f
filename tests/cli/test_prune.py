import os

import numpy as np
import pytest
from support import TYPES, assert_same_bits, load, metadata_of, normal, save


def pruned_rows(rows, count):
    """Zeroes `count` of each row. The sort is stable, so a tie keeps the lower index."""
    with np.errstate(invalid="ignore"):
        magnitudes = np.abs(rows.astype(np.float64))
    is_nan = np.isnan(magnitudes)
    best_first = np.lexsort((np.where(is_nan, 0, -magnitudes), ~is_nan))
    result = rows.copy()
    np.put_along_axis(result, best_first[:, rows.shape[1] - count :], np.zeros((), rows.dtype), axis=1)
    return result


@pytest.mark.parametrize("name", [name for name in TYPES if name != "bool"])
def test_random_bits_of_every_type(sievemm, name):
    dtype = np.dtype(TYPES[name][1])
    weights = np.frombuffer(np.random.default_rng(0).bytes(301 * 250 * dtype.itemsize), dtype).reshape(301, 250)
    save("w.safetensors", weights)
    sievemm("prune w.safetensors -o all.safetensors --sparsity 70%")
    assert_same_bits(load("all.safetensors")["w"], pruned_rows(weights.reshape(1, -1), 52675).reshape(301, 250))
    sievemm("prune w.safetensors -o rows.safetensors --sparsity 0.31 --per row")
    assert_same_bits(load("rows.safetensors")["w"], pruned_rows(weights, 77))


@pytest.mark.parametrize("threads", ["1", "7"])
def test_ties_do_not_depend_on_threads(sievemm, threads):
    np.save("w.npy", np.asfortranarray(np.sign(normal((400, 400), np.float32))))
    sievemm("prune w.npy -o p.npy --sparsity 0.6", env={**os.environ, "OMP_NUM_THREADS": threads})
    np.testing.assert_array_equal(np.flatnonzero(np.load("p.npy")), np.arange(64000))


@pytest.mark.parametrize(("text", "zeros"), [("0.29", 290), ("29%", 290), ("0.7%", 7), ("0", 0), ("100%", 1000)])
def test_the_count_is_exact(sievemm, text, zeros):
    np.save("w.npy", np.ones((10, 100), np.float16))
    assert sievemm.json(f"prune w.npy -o p.npy --sparsity {text}")["tensors"][0]["nonzeros"] == 1000 - zeros
    assert np.count_nonzero(np.load("p.npy") == 0) == zeros


@pytest.mark.parametrize(
    ("options", "changed"),
    [
        ("", {"attn.weight", "embed.weight", "mlp.weight"}),
        ("--exclude 'embed*'", {"attn.weight", "mlp.weight"}),
        ("--include 'mlp.*' --include attn.weight", {"attn.weight", "mlp.weight"}),
        ("--include '*.weight' --exclude 'attn.*' --exclude 'embed.*'", {"mlp.weight"}),
        ("--include ids", {"ids"}),
    ],
)
def test_a_whole_file(sievemm, options, changed):
    model = {name: normal((8, 12)) for name in ("attn.weight", "embed.weight", "mlp.weight")}
    model |= {"mlp.bias": normal(8), "attn.weight_scale": normal((8, 1)), "ids": np.arange(1, 97).reshape(8, 12)}
    save("model.safetensors", model, {"format": "pt"})
    report = sievemm.json(f"prune model.safetensors -o out.safetensors --sparsity 0.5 --per row {options}")
    assert {tensor["name"] for tensor in report["tensors"]} == changed
    assert metadata_of("out.safetensors") == {"format": "pt"}
    result = load("out.safetensors")
    for name, tensor in model.items():
        assert_same_bits(result[name], pruned_rows(tensor, 6) if name in changed else tensor)


def test_nothing_to_prune_is_an_error(sievemm):
    save("model.safetensors", {"a.weight": normal((4, 4)), "a.bias": normal(4)})
    line = "-o out.safetensors --sparsity 0.5"
    sievemm.refuses(f"prune model.safetensors {line} --include mlp", "'mlp'", "matches no tensor")
    sievemm.refuses(f"prune model.safetensors {line} --exclude '*'", "No matrix")
    sievemm.refuses(f"prune model.safetensors:a.bias {line}", "'a.bias'", "2 dimensions")
    assert "'embed' matches no tensor" in sievemm(f"prune model.safetensors {line} --exclude embed").stderr
