import copy
import json
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import sievemm

# format, group, zero points, and the largest error as a share of a group's largest magnitude
SCHEMES = [
    ("int4", None, False, 1 / 13.9),
    ("int4", 32, True, 1 / 14.8),
    ("int4", "matrix", False, 1 / 13.9),
    ("int8", None, False, 1 / 252),
    ("int8", 64, True, 1 / 252),
    ("e4m3", None, False, 1 / 27),
    ("e4m3", "block", False, 1 / 27),
    ("mxfp4", None, False, 1 / 4),
    ("nvfp4", None, False, 1 / 5.6),
]
every_scheme = pytest.mark.parametrize(("fmt", "group", "zero_points", "error"), SCHEMES)
TYPES = [np.float16, ml_dtypes.bfloat16, np.float32]


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def largest_in_group(w, group):
    rows, columns = {"row": (1, w.shape[1]), "matrix": w.shape, "block": (128, 128)}.get(group, (1, group))
    largest = np.empty(w.shape, np.float32)
    for top in range(0, w.shape[0], rows):
        for left in range(0, w.shape[1], columns):
            tile = np.s_[top : top + rows, left : left + columns]
            largest[tile] = np.abs(w[tile].astype(np.float32)).max()
    return largest


@every_scheme
@pytest.mark.parametrize("dtype", TYPES)
def test_rounding_is_to_nearest_and_keeps_zeros(fmt, group, zero_points, error, dtype):
    w = sievemm.prune(normal(131, 301, dtype=dtype), pattern="2:4")
    w[3] = 0
    w[4] = np.abs(w[4])
    q = sievemm.quantize(w, fmt, group=group, zero_points=zero_points)
    real = q.dequantize()
    assert (q.shape, q.format, q.zero_points, real.dtype) == (w.shape, fmt, zero_points, np.float32)
    assert not real[w == 0].any()
    share = 2 * error if zero_points else error
    assert (np.abs(real - w.astype(np.float32)) <= share * largest_in_group(w, q.group)).all()
    assert sievemm.check(q).ok
    assert sievemm.pack(q, layout="2:4").layout == "2:4"


@every_scheme
@pytest.mark.parametrize("size", [1e-38, 1e-7, 6e4, 3e38])
def test_tiny_and_huge_weights_survive(fmt, group, zero_points, error, size):
    w = (np.clip(normal(3, 64), -1, 1) * size).astype(np.float16 if 1e-10 < size < 1e10 else np.float32)
    real = sievemm.quantize(w, fmt, group=group, zero_points=zero_points).dequantize("f64")
    assert np.abs(real - w).max() <= size / 3


@every_scheme
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("tokens", [0, 1, 19, 300])
def test_a_product_with_the_whole_epilogue(fmt, group, zero_points, error, dtype, tokens):
    q = sievemm.quantize(normal(70, 301), fmt, group=group, zero_points=zero_points)
    x, c, bias = normal(301, tokens, dtype=dtype, seed=1).T, normal(tokens, 70, dtype=dtype), normal(70, dtype=dtype)
    terms = {"alpha": 0.5, "c": c, "beta": 2, "bias": bias, "activation": "relu"}
    w = sievemm.pack(q, dtype=dtype)
    y = sievemm.matmul(w, x, **terms)
    x64, c64, bias64 = (one.astype(np.float64) for one in (x, c, bias))
    exact = np.maximum(0.5 * x64 @ q.dequantize("f64").T + 2 * c64 + bias64, 0)
    assert (y.dtype, w.format) == (dtype, fmt)
    np.testing.assert_allclose(y.astype(np.float64), exact, rtol=float(ml_dtypes.finfo(dtype).eps), atol=1e-4)
    assert sievemm.verify(q, x, y, **terms).ok
    assert sievemm.verify(w, x, y, **terms).ok
    assert sievemm.matmul(q, x, **terms).tobytes() == y.tobytes()


@every_scheme
def test_weights_that_were_quantised_on_a_gpu_go_back_there(gpu, fmt, group, zero_points, error):
    torch = pytest.importorskip("torch")
    pruned = sievemm.prune(torch.from_numpy(normal(2, 200, 1100)).to(gpu).flatten(0, 1), pattern="2:4").view(2, 200, -1)
    q = sievemm.quantize(pruned, fmt, group=group, zero_points=zero_points)
    w = sievemm.pack(q, dtype="bf16")
    x = torch.randn(2, 19, 1100, device=gpu, dtype=torch.bfloat16)
    y = sievemm.matmul(w, x)
    assert (w.device, w.layout, w.format) == (gpu, "2:4", fmt)
    assert sievemm.verify(q, x, y).ok
    assert sievemm.unpack(w, like=x).dequantize().equal(q.dequantize())
    assert sievemm.matmul(pickle.loads(pickle.dumps(w)), x).equal(y)


def test_an_estimate_compares_with_the_weights_that_are_not_quantised():
    q = sievemm.quantize(sievemm.prune(normal(2048, 4096, dtype=np.float16), pattern="2:4"))
    found = sievemm.estimate(q, compute_capability=90, tokens=[16])
    assert (found.layouts, found.dense_bytes) == (("2:4",), 2048 * 4096 * 2)
    assert found.nbytes == 2048 * 4096 * (2 + 1 + 16 / 128) / 8
    assert found.products[0].speedup > 1.5


@every_scheme
def test_a_stack_is_its_matrices_everywhere(tmp_path, fmt, group, zero_points, error):
    w, x = normal(3, 130, 70) * np.float32([1, 100, 0.01])[:, None, None], normal(3, 2, 70, seed=1)
    q = sievemm.quantize(w, fmt, group=group, zero_points=zero_points)
    each = np.stack([sievemm.quantize(one, fmt, group=group, zero_points=zero_points).dequantize() for one in w])
    sievemm.save(tmp_path / "q.safetensors", {"q": q, "packed": sievemm.pack(q)})
    loaded = sievemm.load(tmp_path / "q.safetensors")
    assert list(loaded) == ["packed", "q"]
    for same in (q, *loaded.values(), pickle.loads(pickle.dumps(q)), copy.deepcopy(q), sievemm.unpack(sievemm.pack(q))):
        assert (same.shape, same.format, same.group, same.nbytes) == (w.shape, fmt, q.group, q.nbytes)
        np.testing.assert_array_equal(same.dequantize(), each)
    assert sievemm.verify(q, x, sievemm.matmul(sievemm.pack(q), x)).ok


@every_scheme
@pytest.mark.parametrize("dtype", TYPES[:2])
def test_a_kernel_that_scales_in_xs_type_is_right(fmt, group, zero_points, error, dtype):
    q, x = sievemm.quantize(normal(96, 4096), fmt, group=group, zero_points=zero_points), normal(16, 4096, dtype=dtype)
    y = (x.astype(np.float32) @ q.dequantize(dtype).astype(np.float32).T).astype(dtype)
    assert sievemm.verify(q, x, y).ok


def misread(codes, scales, zeros, cause, way):
    if cause == "nibble_order":
        codes = codes.reshape(len(codes), -1, 8)[:, :, way].reshape(codes.shape)
    if cause == "wrong_group":
        scales, zeros = scales[:, way], zeros[:, way]
    if cause == "wrong_zero_point":
        zeros = way(zeros)
    return scales.repeat(32, 1) * (codes - zeros.repeat(32, 1))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("cause", "way", "words"),
    [
        ("nibble_order", [1, 0, 3, 2, 5, 4, 7, 6], "exchanged"),
        ("nibble_order", [7, 6, 5, 4, 3, 2, 1, 0], "from the top"),
        ("nibble_order", [0, 2, 4, 6, 1, 3, 5, 7], "0, 2, 4"),
        ("nibble_order", [0, 4, 1, 5, 2, 6, 3, 7], "0, 4, 1"),
        ("wrong_group", [0, 0, 0, 0], "row's first"),
        ("wrong_group", [0, 0, 1, 2], "before"),
        ("wrong_group", [0, 0, 1, 1], "twice as long"),
        ("wrong_zero_point", lambda zeros: zeros - 1, "1 too low"),
        ("wrong_zero_point", lambda zeros: zeros + 1, "1 too high"),
        ("wrong_zero_point", lambda zeros: zeros * 0 + 8, "ignored"),
        ("wrong_zero_point", lambda zeros: zeros * 0, "unsigned"),
    ],
)
def test_misread_weights_are_diagnosed(cause, way, words, dtype):
    random = np.random.default_rng(0)
    codes, zeros = random.integers(0, 16, (40, 128)), random.integers(1, 15, (40, 4))
    codes[:, 0::32], codes[:, 1::32] = 0, 15
    scales = random.integers(1, 9, (40, 4)) / 8
    w = misread(codes, scales, zeros, None, None).astype(np.float32)
    q, x = sievemm.quantize(w, "int4", group=32, zero_points=True), normal(5, 128, dtype=dtype)
    np.testing.assert_array_equal(q.dequantize(), w)
    result = sievemm.verify(q, x, (x.astype(np.float64) @ misread(codes, scales, zeros, cause, way).T).astype(dtype))
    assert (result.verdict, result.diagnosis.cause) == ("wrong", cause)
    assert words in result.diagnosis.explanation


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda w, q: sievemm.quantize(w, "int3"), "'int3' is not a weight format"),
        (lambda w, q: sievemm.quantize(w, "int4", group=48), "no group 48"),
        (lambda w, q: sievemm.quantize(w, "mxfp4", group=128), "no group 128"),
        (lambda w, q: sievemm.quantize(w, "e4m3", zero_points=True), "no zero points"),
        (lambda w, q: sievemm.quantize(np.where(w > 2, np.nan, w)), "only numbers"),
        (lambda w, q: sievemm.quantize(w.astype(np.int8)), "Cannot quantise s8"),
        (lambda w, q: sievemm.quantize(w[0]), "W"),
        (lambda w, q: sievemm.quantize(q), "quantised"),
        (lambda w, q: sievemm.prune(q, 0.5), "quantised"),
        (lambda w, q: sievemm.prune(q, pattern="2:4"), "quantised"),
        (lambda w, q: sievemm.Matrix(q), "dequantize"),
        (lambda w, q: sievemm.estimate(q, compute_capability=90), "f16 or bf16, not f32"),
        (lambda w, q: sievemm.pack(q, dtype="s8"), "f16, bf16 or f32"),
        (lambda w, q: sievemm.pack(q, layout="2:4"), "2:4"),
        (lambda w, q: sievemm.pack(q, device="cuda"), "f16 or bf16, not f32"),
        (lambda w, q: sievemm.pack(q, layout="bitmap"), "4-bit weights have no bitmap"),
        (lambda w, q: sievemm.pack([q, q]), "."),
        (lambda w, q: sievemm.matmul(sievemm.pack(q), w.astype(np.float16)), "f16"),
        (lambda w, q: sievemm.save("q.npy", q), "quantised"),
        (lambda w, q: sievemm.save("q.mtx", q), "quantised"),
        (lambda w, q: sievemm.save("q.safetensors", {"w": q, "w_scale": w}), "w_scale"),
        (lambda w, q: sievemm.save("q.safetensors", q, metadata={"sievemm_quantized.w": ""}), "reserved"),
    ],
)
def test_refusals(tmp_path, monkeypatch, call, words):
    monkeypatch.chdir(tmp_path)
    w = normal(8, 64)
    with pytest.raises(sievemm.InputError, match=words):
        call(w, sievemm.quantize(w))
    assert not list(tmp_path.iterdir())


def test_a_pickle_of_version_2_stays_readable():
    w = pickle.loads(Path(__file__).with_name("version_2.pickle").read_bytes())
    assert (w.format, w.dtype) == ("mxfp4", "f32")
    assert sievemm.matmul(w, np.float32([1, 10, 100])).tolist() == [-589.5, 430]


def test_a_pickled_weight_stays_quantised():
    w, x = sievemm.pack(sievemm.quantize(normal(8, 64), "nvfp4"), dtype="f16"), normal(2, 64, dtype=np.float16)
    again = pickle.loads(pickle.dumps(w))
    assert (again.format, again.dtype, again.nbytes) == ("nvfp4", "f16", w.nbytes)
    np.testing.assert_array_equal(sievemm.matmul(again, x), sievemm.matmul(w, x))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": "int3"}, "'int3'"),
        ({"group": [1, 16]}, "3x5"),
        ({"group": [1, 2.5]}, "whole numbers"),
        ({"group": 32}, "damaged"),
        ({"shape": [3, 2**62]}, "3x"),
        ({"shape": [-3, 80]}, "-3"),
        ({"batch": 0}, "no stack"),
        ({"dtype": None}, "damaged"),
    ],
)
def test_a_description_that_does_not_fit_its_parts(change, words):
    restore, (description, parts) = sievemm.quantize(normal(3, 80), group=32).__reduce__()
    with pytest.raises(sievemm.InputError, match=words):
        restore(json.dumps(json.loads(description) | change), parts)
