import numpy as np
import pytest
import sievemm
from samples import integers, product, pruned

W = np.float32([[1, -8, 3, 4], [5, 6, -7, 2]])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"sparsity": 0.5}, [[0, -8, 0, 0], [5, 6, -7, 0]]),
        ({"sparsity": 0.75, "per": "row"}, [[0, -8, 0, 0], [0, 0, -7, 0]]),
        ({"pattern": "2:4"}, [[0, -8, 0, 4], [0, 6, -7, 0]]),
        ({"pattern": "1:2"}, [[0, -8, 0, 4], [0, 6, -7, 0]]),
    ],
)
def test_prune_keeps_the_largest_in_a_copy(options, expected):
    w = W.copy()
    kept = sievemm.prune(w, **options)
    assert (kept.tolist(), kept.dtype, kept.flags.writeable) == (expected, np.float32, True)
    assert (w == W).all()
    assert sievemm.prune(sievemm.Matrix(w), **options).to_dense().tolist() == expected


def test_tile_gives_the_transpose_the_pattern():
    kept = sievemm.prune(np.random.default_rng(0).random((8, 16)), pattern="2:4", method="tile")
    assert kept.dtype == np.float64
    assert sievemm.check(kept).ok
    assert sievemm.check(kept.T).ok


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "a sparsity or a pattern"),
        ({"sparsity": 0.5, "pattern": "2:4"}, "a sparsity or a pattern"),
        ({"sparsity": 70}, "70"),
        ({"sparsity": 0.5, "per": "column"}, "'column'"),
        ({"pattern": "2:4", "per": "row"}, "`per` goes with a sparsity"),
        ({"pattern": "3:4"}, "3:4"),
    ],
)
def test_prune_refuses(options, message):
    with pytest.raises(sievemm.InputError, match=message):
        sievemm.prune(W, **options)


def test_check_and_statistics():
    w = np.zeros((3, 8), np.float16)
    w[2, 4:7] = 1
    result = sievemm.check(w)
    assert (bool(result), result.violations, result.groups, result.first) == (False, 1, 6, ((2, 4),))
    assert "row 2, columns 4-7 hold 3 nonzeros" in str(result)
    assert sievemm.statistics(w) == sievemm.Statistics(elements=24, nonzeros=3, sparsity=0.875, is_2_4=False)


def test_verify_finds_one_wrong_element():
    w, x = pruned(6, 20), integers(3, 20)
    y = product(w, x).astype(np.float32)
    assert sievemm.verify(sievemm.pack(w), x, y)
    y[1, 4] += 1
    result = sievemm.verify(w, x, y)
    assert (bool(result), result.verdict, result.max_error, result.wrong_elements) == (False, "wrong", 1, 1)
    assert (result.worst.index, result.worst.reference) == ((1, 4), y[1, 4] - 1)


def test_verify_names_a_mistake_and_allows_a_named_shortcut():
    rng = np.random.default_rng(0)
    w, x, bias = (rng.standard_normal(shape).astype(np.float16) for shape in [(64, 64), (64, 64), 64])
    y = sievemm.matmul(w, x)
    assert sievemm.verify(w, x, y).diagnosis is None
    assert sievemm.verify(w, x, y.T).diagnosis.cause == "transposed_y"
    assert sievemm.verify(w, x, y.T, diagnose=False).diagnosis is None
    found = sievemm.verify(w, x, y + bias, bias=bias).diagnosis
    assert (found.cause, found.is_shortcut) == ("round_before_bias", True)
    assert sievemm.verify(w, x, y + bias, bias=bias, round_before_bias=True).ok


@pytest.mark.parametrize("diagnose", [False, True])
def test_a_mistake_inside_every_bound_is_wrong_with_or_without_a_diagnosis(diagnose):
    rng = np.random.default_rng(0)
    w, x = (rng.random(shape).astype(np.float16) for shape in [(64, 28672), (8, 28672)])
    y = (np.float64(x[:, 8:]) @ np.float64(w[:, 8:]).T).astype(np.float32)
    result = sievemm.verify(w, x, y, diagnose=diagnose)
    assert (result.verdict, result.wrong_elements, result.suspect_elements) == ("wrong", 0, 0)
    assert (result.diagnosis and result.diagnosis.cause) == ("missing_k" if diagnose else None)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.float64])
def test_a_y_of_another_type_is_judged_as_the_command_judges_it(dtype):
    w, x, y = np.float32([[0.4]]), np.float32([[1]]), np.zeros((1, 1), dtype)
    assert sievemm.verify(w, x, y).verdict == "wrong"
    assert sievemm.verify(w, x, y, out_dtype=np.int32).ok
    assert sievemm.verify(np.float32([[3]]), x, y + 3).ok
    assert sievemm.verify(np.int8([[3]]), np.int8([[1]]), y + 3).ok
