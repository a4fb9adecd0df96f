import itertools
import math
import os
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from support import TYPES, assert_same_bits, load, normal, save

SIZES = {"2:4": 4, "1:2": 2}


def weight(value):
    """A whole number in proportion to the magnitude. Inf and NaN are each far above what comes before them."""
    if math.isnan(value):
        return 1 << 4000
    return 1 << 3000 if math.isinf(value) else int(abs(Fraction(value)) * 2**1074)


def choices(size, method):
    """Every way to prune a group or a tile. Those that keep earlier elements come first."""
    rows = sorted(set(itertools.permutations([True, False] * (size // 2))), reverse=True)
    if method == "strip":
        return [np.array([row]) for row in rows]
    tiles = map(np.array, itertools.product(rows, repeat=size))
    return [tile for tile in tiles if (tile.sum(axis=0) == size // 2).all()]


def pruned(matrix, size, method):
    """The definition, by trying every choice."""
    ways = choices(size, method)
    height = len(ways[0])
    rows, columns = matrix.shape
    weights = np.zeros((rows + size, columns + size), object)
    with np.errstate(invalid="ignore"):
        numbers = matrix if matrix.dtype.kind in "iu" else matrix.astype(np.float64)
    weights[:rows, :columns] = [[weight(value) for value in row] for row in numbers.tolist()]
    kept = np.zeros(weights.shape, bool)
    for row, column in itertools.product(range(0, rows, height), range(0, columns, size)):
        place = np.s_[row : row + height, column : column + size]
        kept[place] = ways[np.argmax([weights[place][way].sum() for way in ways])]
    result = matrix.copy()
    result[~kept[:rows, :columns]] = 0
    return result


def awkward_matrix(dtype):
    """Rows of random bits, of real weights, and of a few values each, whose sums tie but for their smallest terms."""
    random = np.random.default_rng(0)
    bits = np.frombuffer(random.bytes(8 * 43 * dtype.itemsize), dtype).reshape(8, 43)
    with np.errstate(all="ignore"):
        special = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan]).astype(dtype)
        real = (normal((8, 43), np.float64) * 30).astype(dtype)
    few = [random.choice(np.append(row[:3], special[:1]), (4, 43)) for row in bits]
    return np.concatenate([bits, real, *few, random.choice(special, (7, 43))])


@pytest.mark.parametrize("name", [name for name in TYPES if name != "bool"])
def test_pruning_follows_the_definition(sievemm, name):
    matrix = awkward_matrix(np.dtype(TYPES[name][1]))
    save("w.safetensors", matrix)
    for (pattern, size), method in itertools.product(SIZES.items(), ["strip", "tile"]):
        sievemm(f"prune w.safetensors -o p.safetensors --pattern {pattern} --method {method}")
        assert_same_bits(load("p.safetensors")["w"], pruned(matrix, size, method))
        sievemm(f"check p.safetensors --pattern {pattern}")


@pytest.mark.parametrize("method", ["strip", "tile"])
def test_a_large_matrix_on_threads(sievemm, method):
    piece = normal((4, 28))
    np.save("w.npy", np.asfortranarray(np.tile(piece, (33, 21)).astype(">f2")))
    sievemm(f"prune w.npy -o p.npy --pattern 2:4 --method {method}", env={**os.environ, "OMP_NUM_THREADS": "5"})
    assert_same_bits(np.load("p.npy"), np.tile(pruned(piece, 4, method), (33, 21)))


@pytest.mark.parametrize(("option", "kept"), [("", 63), ("--method strip", 63), ("--method tile", 45)])
def test_strip_and_tile_differ(sievemm, option, kept):
    np.save("w.npy", np.float16([[9, 8, 1, 2], [7, 6, 3, 1], [9, 7, 2, 1], [8, 9, 1, 4]]))
    sievemm(f"prune w.npy -o p.npy --pattern 2:4 {option}")
    assert np.load("p.npy").sum() == kept


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64", "e4m3", "e5m2"])
def test_negative_zeros_are_zeros(sievemm, device, name):
    save("w.safetensors", np.tile([-0.0, -0.0, 1, 2], (64, 32)).astype(TYPES[name][1]))
    np.save("x.npy", np.ones((3, 128), np.float16))
    assert sievemm("check w.safetensors").stdout == "w is 2:4.\n"
    sievemm("pack w.safetensors -o p.safetensors --pattern 2:4")
    sievemm(f"matmul p.safetensors x.npy -o y.npy --dtype f16 --device {device}")
    np.testing.assert_array_equal(np.load("y.npy"), np.full((3, 64), 96))


def test_masked_negative_weights_are_zeros(sievemm, device):
    weights, mask = (np.tile(np.float16(group), (64, 24)) for group in ([-3, -4, 1, 1], [0, 0, 1, 1]))
    save("w.safetensors", {"fc.weight_orig": weights, "fc.weight_mask": mask})
    np.save("x.npy", np.ones((2, 96), np.float16))
    np.save("b.npy", np.arange(64, dtype=np.float16))
    sievemm("pack w.safetensors -o p.safetensors --pattern 2:4")
    for source in ("w", "p"):
        sievemm(f"matmul {source}.safetensors x.npy --bias b.npy -o y.npy --device {device}")
        np.testing.assert_array_equal(np.load("y.npy"), [48 + np.arange(64)] * 2)


def test_one_bad_group_is_located_and_refused(sievemm):
    weights = np.tile(np.float16([1, 0, 0, 1]), (64, 16))
    weights[63, 60:] = [1, 2, 3, 0]
    save("w.safetensors", {"up.weight": weights})
    finding = "up.weight is not 2:4: row 63, columns 60-63 hold 3 nonzeros (1 of 1024 groups).\n"
    remedy = "Prune it first with `sievemm prune --pattern 2:4`, or drop --pattern to pack it as it is."
    sievemm.refuses("pack w.safetensors -o p.safetensors --pattern 2:4", f"w.safetensors: {finding}{remedy}", lines=2)
    sievemm("pack w.safetensors -o p.safetensors")
    assert sievemm("check p.safetensors", 1).stdout == finding
    report = sievemm.json("check w.safetensors", 1)
    assert (report["ok"], report["violations"], report["groups"]) == (False, 1, 1024)
    assert report["first"] == [{"tensor": "up.weight", "row": 63, "column": 60, "nonzeros": 3}]


def test_2_4_need_not_be_1_2(sievemm):
    np.save("w.npy", np.tile(np.float32([1, 1, 0, 0]), (8, 4)))
    assert sievemm.json("check w.npy --pattern 2:4")["first"] == []
    assert "one nonzero in each pair" in sievemm("check w.npy --pattern 1:2", 1).stdout
    sievemm.refuses("pack w.npy -o p.safetensors --pattern 1:2", "columns 0-1", "one nonzero in each pair", lines=2)


def test_a_whole_model_is_pruned_checked_and_packed(sievemm):
    model = {name: normal((8, 12)) for name in ("embed.weight", "up.weight", "down.weight")}
    save("m.safetensors", model | {"up.bias": normal(8), "ids": np.ones((8, 12), np.int64)})
    report = sievemm.json("check m.safetensors", 1)
    assert (report["violations"], len(report["first"])) == (72, 10)
    sievemm("prune m.safetensors -o p.safetensors --pattern 2:4 --exclude 'embed.*'")
    verdicts = {tensor["name"]: tensor["ok"] for tensor in sievemm.json("check p.safetensors", 1)["tensors"]}
    assert verdicts == {"embed.weight": False, "up.weight": True, "down.weight": True}
    sievemm("check p.safetensors --include ids", 1)
    sievemm.refuses("check p.safetensors --exclude '*'", "No matrix")
    sievemm.refuses("pack p.safetensors -o q.safetensors --pattern 2:4", "embed.weight", lines=2)
    sievemm("pack p.safetensors -o q.safetensors --pattern 2:4 --exclude 'embed.*'")
    assert "2 of 2 matrices are 2:4" in sievemm("check q.safetensors --exclude 'embed.*'").stdout


@pytest.mark.parametrize("line", ["check m.safetensors", "prune m.safetensors --sparsity 0.5 -o p.safetensors"])
def test_a_stack_of_matrices_is_not_passed_over_in_silence(sievemm, line):
    save("m.safetensors", {"experts": normal((2, 4, 4)), "gate": np.eye(4)})
    assert "'experts'" in sievemm(line).stderr
    assert sievemm(f"{line} --exclude experts").stderr == ""
    sievemm.refuses(f"{line} --include experts", "'experts'", "2x4x4")


def test_check_does_not_expand_a_sparse_matrix(sievemm):
    Path("w.smtx").write_text("2, 4000000000, 4\n0 1 4\n7 3999999996 3999999998 3999999999\n")
    assert "row 1, columns 3999999996-3999999999 hold 3" in sievemm("check w.smtx", 1).stdout
