import json

import numpy as np
import pytest
from support import TYPES, assert_same_bits, load, normal, save, sparse_integers


def product(w, x):
    return x.astype(np.float64) @ w.astype(np.float64).T


@pytest.mark.parametrize("name", ["f16", "bf16"])
@pytest.mark.parametrize("f32_output", [False, True])
def test_packed_weights_with_bias(sievemm, device, name, f32_output):
    dtype = TYPES[name][1]
    w, x = sparse_integers((131, 517), 0.4, dtype), sparse_integers((9, 517), 1, dtype, seed=1)
    bias = np.arange(131).astype(dtype)
    save("in.safetensors", {"w": w, "x": x, "bias": bias})
    sievemm("pack in.safetensors:w -o w.safetensors")
    operands = "w.safetensors in.safetensors:x"
    options = f"--bias in.safetensors:bias --device {device}"
    report = sievemm.json(f"matmul {operands} -o y.safetensors {options} {'--out-dtype f32' * f32_output}")
    assert report["device"].startswith(device)
    assert report["layout"] == "bitmap"
    assert report["kernel"]
    assert report["plan_seconds"] > 0
    assert report["run_seconds"] > 0
    expected = (product(w, x) + bias.astype(np.float64)).astype(np.float32 if f32_output else dtype)
    assert_same_bits(load("y.safetensors")["y"], expected)
    assert sievemm.json(f"verify {operands} y.safetensors {options} --strict")["verdict"] == "ok"


@pytest.mark.parametrize(
    ("w_shape", "x_shape"),
    [((5, 7), (7,)), ((5, 7), (2, 3, 7)), ((1, 1), (1, 1)), ((0, 7), (3, 7)), ((5, 0), (3, 0)), ((5, 7), (0, 7))],
)
def test_shapes(sievemm, device, w_shape, x_shape):
    w, x = sparse_integers(w_shape, 0.7), sparse_integers(x_shape, 1, seed=1)
    np.save("w.npy", w)
    np.save("x.npy", np.asfortranarray(x))
    sievemm(f"matmul w.npy x.npy -o y.npy --device {device}")
    np.testing.assert_array_equal(np.load("y.npy"), product(w, x).astype(np.float16), strict=True)
    sievemm(f"verify w.npy x.npy y.npy --device {device}")


@pytest.mark.parametrize(("letters", "density"), [("w", 1), ("w", 0.4), ("w", 0.02), ("x", 0.4), ("w,x,y", 0.4)])
def test_transposed_operands(sievemm, device, letters, density):
    w, x = sparse_integers((70, 45), density), sparse_integers((3, 45), 1, seed=1)
    np.save("w.npy", w.T.copy() if "w" in letters else w)
    np.save("x.npy", x.T.copy() if "x" in letters else x)
    sievemm("pack w.npy -o w.safetensors")
    sievemm(f"matmul w.safetensors x.npy -o y.npy --transpose {letters} --device {device}")
    np.testing.assert_array_equal(np.load("y.npy"), product(w, x).T if "y" in letters else product(w, x))
    sievemm(f"verify w.safetensors x.npy y.npy --transpose {letters} --device {device}")
    sievemm.refuses("matmul w.safetensors x.npy -o z.npy", "k differs")


@pytest.mark.parametrize(
    ("w_type", "x_type", "expected", "noted"),
    [
        ("f16", "bf16", "f32", False),
        ("f16", "f32", "f32", False),
        ("s8", "bf16", "bf16", False),
        ("e5m2", "f16", "f16", False),
        ("e4m3", "s8", "f16", False),
        ("s8", "s8", "s32", False),
        ("e5m2", "e5m2", "bf16", False),
        ("e4m3fnuz", "e4m3", "bf16", False),
        ("e5m2fnuz", "f16", "f16", False),
        ("f64", "f16", "f32", True),
        ("f16", "s32", "f32", True),
    ],
)
def test_the_type_is_the_narrowest_that_holds_both(sievemm, w_type, x_type, expected, noted):
    w, x = sparse_integers((6, 10), 0.5, TYPES[w_type][1]), sparse_integers((2, 10), 1, TYPES[x_type][1])
    save("in.safetensors", {"w": w, "x": x})
    result = sievemm("matmul in.safetensors:w in.safetensors:x -o y.safetensors --device cpu --threads 2")
    assert ("multiplied as f32" in result.stderr) == noted
    np.testing.assert_array_equal(load("y.safetensors")["y"], product(w, x).astype(TYPES[expected][1]), strict=True)


def test_an_overflow_names_its_element(sievemm):
    w = np.zeros((8, 64), np.float32)
    w[5, 9] = 70000
    np.save("w.npy", w)
    np.save("x.npy", np.ones(64, np.float32))
    sievemm("pack w.npy -o w.safetensors")
    for name in ("w.npy", "w.safetensors"):
        sievemm.refuses(f"matmul {name} x.npy -o y.npy --dtype f16", name, "70000", "[5, 9]", "f16")


def test_auto_says_which_device_it_took(sievemm, has_gpu):
    np.save("a.npy", normal((4, 4)))
    best = "cuda:0" if has_gpu else "cpu"
    for flags, expected in (("f16", best), ("f32", best), ("f32 --layout gather", "cpu")):
        result = sievemm(f"matmul a.npy a.npy -o y.npy --dtype {flags} --json")
        assert json.loads(result.stdout)["device"] == expected
        assert f"Using {expected}: " in result.stderr
    if has_gpu:
        sievemm.refuses("matmul a.npy a.npy -o y.npy --dtype f32 --layout gather --device cuda", "f32", "--dtype")


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "tf32", "e4m3", "e5m2", "s8"])
def test_unpruned_weights_run_in_every_type(sievemm, device, name):
    w, x = sparse_integers((2, 70, 133), 1), sparse_integers((2, 9, 133), 1, seed=1)
    np.save("w.npy", w)
    np.save("x.npy", x)
    automatic = "bitmap" if device == "cpu" else "dense"
    for flag, layout in (("Dense", "dense"), ("auto", automatic)):
        line = f"matmul w.npy x.npy -o y.npy --dtype {name} --out-dtype f32 --device {device} --layout {flag}"
        assert sievemm.json(line)["layout"] == layout
        np.testing.assert_array_equal(np.load("y.npy"), x.astype(np.float32) @ w.astype(np.float32).swapaxes(1, 2))


def test_split_k_keeps_the_product(sievemm, device):
    w, x = sparse_integers((256, 2048), 0.2), sparse_integers((4, 2048), 1, seed=1)
    np.save("w.npy", w)
    np.save("x.npy", x)
    sievemm(f"matmul w.npy x.npy -o y.npy --device {device} --split-k 4 --layout bitmap")
    np.testing.assert_array_equal(np.load("y.npy"), product(w, x))


@pytest.mark.parametrize("suffix", ["npy", "safetensors"])
def test_an_integer_type_that_would_change_a_value_is_refused(sievemm, suffix):
    w = np.zeros((1, 512), np.float32)
    w[0, 7:9] = 0.25, 0.375
    np.save("w.npy", w)
    np.save("whole.npy", w * 8)
    np.save("x.npy", np.ones((1, 512), np.float32))
    sievemm("pack w.npy -o w.safetensors")
    sievemm.refuses(f"matmul w.{suffix} x.npy -o y.npy --dtype s8", "0.25 at [0, 7] is no integer", "s8")
    sievemm.refuses(f"matmul x.npy w.{suffix} -o y.npy --dtype s8", "0.25 at [0, 7] is no integer", "s8")
    sievemm("matmul whole.npy x.npy -o y.npy --dtype s8")
    assert np.load("y.npy").tolist() == [[5]]
