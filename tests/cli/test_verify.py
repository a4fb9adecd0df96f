import numpy as np
import pytest
from support import TYPES, normal


@pytest.fixture
def exact_y(sievemm):
    w, x = normal((48, 4096)), normal((2, 3, 4096), seed=1)
    np.save("w.npy", w)
    np.save("x.npy", x)
    return x.astype(np.float64) @ w.astype(np.float64).T


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_rounded_product_is_ok(sievemm, exact_y, device, dtype):
    np.save("y.npy", exact_y.astype(dtype))
    report = sievemm.json(f"verify w.npy x.npy y.npy --strict --device {device}")
    judged = exact_y.astype(np.float16 if dtype == np.float16 else np.float32)
    assert report["verdict"] == "ok"
    assert report["max_error"] == pytest.approx(np.abs(judged - exact_y).max(), rel=1e-3)


def test_one_wrong_element_is_named(sievemm, exact_y, device):
    exact_y[1, 2, 47] += 5
    np.save("y.npy", exact_y.astype(np.float32))
    report = sievemm.json(f"verify w.npy x.npy y.npy --device {device}", 1)
    assert (report["verdict"], report["worst"]["index"]) == ("wrong", [1, 2, 47])
    assert report["max_error"] == pytest.approx(5, abs=1e-3)
    assert "Y[1, 2, 47]" in sievemm(f"verify w.npy x.npy y.npy --device {device}", 1).stdout


def test_a_nan_comes_before_all(sievemm, exact_y):
    exact_y[0, 0, 0] += 1000
    exact_y[1, 0, 3] = np.nan
    np.save("y.npy", exact_y.astype(np.float16))
    worst = sievemm.json("verify w.npy x.npy y.npy", 1)["worst"]
    assert (worst["index"], worst["value"]) == ([1, 0, 3], "nan")


def test_suspect_fails_only_under_strict(sievemm, exact_y):
    exact_y[0, 1, 2] += 0.3
    np.save("y.npy", exact_y.astype(np.float32))
    assert sievemm.json("verify w.npy x.npy y.npy")["verdict"] == "suspect"
    assert sievemm.json("verify w.npy x.npy y.npy --strict", 1)["verdict"] == "suspect"


def test_out_dtype_says_what_a_widened_result_was_rounded_to(sievemm, exact_y):
    np.save("y.npy", exact_y.astype(TYPES["bf16"][1]).astype(np.float32))
    sievemm("verify w.npy x.npy y.npy --strict", 1)
    sievemm("verify w.npy x.npy y.npy --strict --out-dtype bf16")
