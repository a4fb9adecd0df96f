"""Each type and each term, through matmul and then verify."""

import math

import numpy as np
import pytest
from support import TYPES, assert_same_bits, load, normal, save, sparse_integers

M, K, N = 70, 264, 7
OUTPUTS = {
    "f16": ["f16", "f32"],
    "bf16": ["bf16", "f32"],
    "tf32": ["f32"],
    "e4m3": ["bf16", "f16", "f32", "e4m3", "e5m2"],
    "e5m2": ["bf16"],
    "s8": ["s32", "s8", "f16", "bf16", "f32"],
    "e4m3fnuz": ["bf16"],
    "e2m1": ["bf16"],
}
LIMITS = {"e4m3": (-448, 448), "s8": (-128, 127)}
OPERANDS = "in.safetensors:w in.safetensors:x"


def patterned(shape, dtype=np.float16):
    """One of each two, which is 2:4 too."""
    kept = np.random.default_rng(2).integers(0, 2, (*shape[:-1], shape[-1] // 2)).repeat(2, axis=-1)
    return np.where(kept == np.arange(shape[-1]) % 2, sparse_integers(shape, 0.9, np.float32), 0).astype(dtype)


def sums(w, x):
    return x.astype(np.float64) @ w.astype(np.float64).swapaxes(-1, -2)


def multiply(sievemm, device, options):
    """Returns Y and the report, once verify has accepted it."""
    report = sievemm.json(f"matmul {OPERANDS} -o y.safetensors {options} --device {device}")
    assert report["device"].startswith(device)
    assert sievemm.json(f"verify {OPERANDS} y.safetensors {options} --device {device} --strict")["verdict"] == "ok"
    return load("y.safetensors")["y"], report


@pytest.mark.parametrize("name", OUTPUTS)
def test_each_type_with_each_output(sievemm, device, name):
    w, x = patterned((M, K), np.float32), sparse_integers((N, K), 1, np.float32, seed=1)
    save("in.safetensors", {"w": w, "x": x})
    for index, output in enumerate(OUTPUTS[name]):
        y, report = multiply(sievemm, device, f"--dtype {name}" + (f" --out-dtype {output}" if index else ""))
        multiplied_as = {"e4m3fnuz": "bf16", "e2m1": "e4m3"}.get(name, name)
        assert (report["layout"], report["dtype"], report["out_dtype"]) == ("2:4", multiplied_as, output)
        expected = np.clip(sums(w, x), *LIMITS.get(output, (-np.inf, np.inf)))
        assert_same_bits(y, expected.astype(TYPES[output][1]))


@pytest.mark.parametrize("option", ["", "--fast-accumulation"])
def test_two_kinds_of_fp8_stay_mixed(sievemm, device, option):
    w, x = patterned((M, K), TYPES["e4m3"][1]), normal((N, K), TYPES["e5m2" if not option else "e4m3"][1])
    save("in.safetensors", {"w": w, "x": x})
    y, report = multiply(sievemm, device, f"--out-dtype f32 {option}")
    assert (report["dtype"], report["x_dtype"]) == ("e4m3", "e4m3" if option else "e5m2")
    np.testing.assert_allclose(y, sums(w, x), atol=0.5)


TERMS = {
    "rows": normal(M, np.float32, seed=3),
    "column": normal((M, 1), TYPES["bf16"][1], seed=4),
    "tokens": normal(N, np.float64, seed=5),
    "one": np.float32([0.3]),
    "c": normal((N, M), seed=6),
}
ROWS, COLUMN, TOKENS, ONE, C = (term.astype(np.float64) for term in TERMS.values())
erf = np.vectorize(math.erf)


@pytest.mark.parametrize(
    ("options", "function"),
    [
        ("--alpha -0.3", lambda s: -0.3 * s),
        ("--alpha @one --out-scale +2e0", lambda s: 2 * ONE * s),
        ("--w-scale @rows", lambda s: ROWS * s),
        ("--w-scale @column --x-scale 3", lambda s: 3 * COLUMN.T * s),
        ("--x-scale @tokens --w-scale @one", lambda s: TOKENS[:, None] * ONE * s),
        ("--beta 0.5 --c @c", lambda s: s + C / 2),
        ("--beta @rows --c @c --bias @column", lambda s: s + ROWS * C + COLUMN.T),
        ("--activation relu --out-scale @one", lambda s: ONE * np.maximum(s, 0)),
        ("--activation GELU", lambda s: s / 2 * (1 + erf(s / math.sqrt(2)))),
        ("--activation gelu-tanh", lambda s: s / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (s + 0.044715 * s**3)))),
        ("--activation silu", lambda s: s / (1 + np.exp(-s))),
        ("--clamp -1,0.5", lambda s: np.clip(s, -1, 0.5)),
        ("--clamp -inf,0 --out-scale -1", lambda s: np.minimum(-s, 0)),
    ],
)
def test_each_term(sievemm, device, options, function):
    w, x = patterned((M, K)), normal((N, K)) / 16
    save("in.safetensors", {"w": w, "x": x, **TERMS})
    y, _ = multiply(sievemm, device, options.replace("@", "in.safetensors:") + " --out-dtype f32")
    np.testing.assert_allclose(y, function(sums(w, x)), rtol=1e-5, atol=5e-5)
    sievemm(f"verify {OPERANDS} y.safetensors --device {device}", 1)


@pytest.mark.parametrize("letters", ["", "w", "x,y"])
def test_a_batch_with_terms_of_its_own(sievemm, device, letters):
    w, x = patterned((2, M, K), np.int8), sparse_integers((2, N, K), 1, np.int8, seed=1)
    bias, c = sparse_integers((2, M), 1, seed=2), sparse_integers((2, N, M), 1, np.int32, seed=3)
    scale = sparse_integers((2, N), 1, np.float32, seed=4)

    def stored(letter, array):
        return array.swapaxes(1, 2) if letter in letters else array

    save("in.safetensors", {"w": stored("w", w), "x": stored("x", x), "c": stored("y", c), "bias": bias, "s": scale})
    options = "--bias @bias --beta 2 --c @c --x-scale @s".replace("@", "in.safetensors:")
    y, report = multiply(sievemm, device, options + (f" --transpose {letters}" if letters else ""))
    assert (report["batch"], report["n"]) == (2, N)
    assert_same_bits(y, stored("y", scale[..., None] * sums(w, x) + 2 * c + bias[:, None]).astype(np.int32))


def test_the_last_element_of_a_batch_is_judged(sievemm, device):
    w, x = patterned((2, M, K), np.int8), sparse_integers((2, N, K), 1, np.int8, seed=1)
    save("in.safetensors", {"w": w, "x": x})
    y = sums(w, x).astype(np.int64)
    y[-1, -1, -1] += 1
    np.save("y.npy", y)
    report = sievemm.json(f"verify {OPERANDS} y.npy --device {device}", 1)
    assert (report["verdict"], report["worst"]["index"]) == ("wrong", [1, N - 1, M - 1])


def test_c_may_be_y(sievemm, device):
    w, x = patterned((M, K)), sparse_integers((N, K), 1, seed=1)
    save("in.safetensors", {"w": w, "x": x})
    np.save("y.npy", np.full((N, M), np.nan, np.float16))
    for beta in (0, 1):
        sievemm(f"matmul {OPERANDS} -o y.npy --c y.npy --beta {beta} --device {device}")
        np.testing.assert_array_equal(np.load("y.npy"), (1 + beta) * sums(w, x))


def test_without_the_pattern_auto_finds_another_way(sievemm, device):
    w = patterned((64, 64), np.int8)
    w[63, 60:] = [1, 2, 3, 0]
    save("in.safetensors", {"w": w, "x": np.ones((N, 64), np.int8)})
    line, place = f"matmul {OPERANDS} -o y.npy", "row 63, columns 60-63"
    sievemm.refuses(f"{line} --layout 2:4 --device {device}", "in.safetensors:w", place, "prune")
    assert sievemm.json(f"{line} --dtype f16 --device {device}")["layout"] == "bitmap"
    assert sievemm.json(f"{line} --device {device}")["layout"] == "bitmap"


@pytest.mark.parametrize(
    ("options", "parts"),
    [
        ("--alpha 0,5", ["--alpha", "'0,5'", "neither a number"]),
        ("--alpha nan", ["--alpha", "not finite"]),
        ("--out-scale 1e39", ["--out-scale", "does not fit f32"]),
        ("--alpha @rows", ["in.safetensors:rows", "--alpha", "one value"]),
        ("--w-scale @tokens", ["in.safetensors:tokens", "is 7", "takes 70"]),
        ("--x-scale @rows", ["in.safetensors:rows", "is 70", "takes 7"]),
        ("--beta 1", ["--beta", "--c"]),
        ("--c @c", ["--c", "--beta"]),
        ("--beta 1 --c @c --transpose y", ["in.safetensors:c", "70x7", "--transpose y"]),
        ("--activation tanh", ["'tanh'", "gelu-tanh"]),
        ("--clamp 6,0", ["--clamp", "lower first"]),
        ("--clamp 6", ["--clamp", "LO,HI"]),
        ("--clamp nan,1", ["--clamp", "LO,HI"]),
        ("--fast-accumulation", ["--fast-accumulation", "f16"]),
        ("--dtype tf32 --fast-accumulation", ["--fast-accumulation", "f32"]),
        ("--out-dtype f64", ["--out-dtype", "f64", "s32"]),
    ],
)
def test_bad_terms(sievemm, options, parts):
    save("in.safetensors", {"w": patterned((M, K)), "x": normal((N, K)), **TERMS})
    for line in (f"matmul {OPERANDS} -o y.npy", f"verify {OPERANDS} in.safetensors:c"):
        sievemm.refuses(f"{line} {options.replace('@', 'in.safetensors:')}", *parts)


def test_an_output_replaces_no_other_tensor(sievemm):
    save("in.safetensors", {"w": patterned((M, K)), "x": normal((N, K))})
    save("terms.safetensors", TERMS)
    for options in ("--w-scale terms.safetensors:rows", "--beta 1 --c terms.safetensors:c"):
        sievemm.refuses(f"matmul {OPERANDS} -o terms.safetensors {options}", "would replace the input")


@pytest.mark.parametrize(
    ("w_shape", "x_shape", "parts"),
    [
        ((2, 3, 4), (3, 5, 4), ["batch differs", "2 matrices", "3x5x4"]),
        ((0, 3, 4), (0, 5, 4), ["w.npy", "no matrices"]),
        ((1, 2, 3, 4), (5, 4), ["w.npy", "1x2x3x4"]),
        ((1, 131072), (131072,), ["w.npy", "131071"]),
    ],
)
def test_bad_shapes(sievemm, w_shape, x_shape, parts):
    np.save("w.npy", np.zeros(w_shape, np.int8))
    np.save("x.npy", np.zeros(x_shape, np.int8))
    sievemm.refuses("matmul w.npy x.npy -o y.npy", *parts)


def test_gate_and_up_in_one_product(sievemm, device):
    w, x = patterned((2 * M, K)), normal((N, K)) / 16
    save("in.safetensors", {"w": w, "x": x})
    y, _ = multiply(sievemm, device, "--gated --activation silu --out-dtype f32")
    gate, up = sums(w, x)[:, 0::2], sums(w, x)[:, 1::2]
    np.testing.assert_allclose(y, gate / (1 + np.exp(-gate)) * up, rtol=1e-4, atol=1e-4)
    sievemm(f"verify {OPERANDS} y.safetensors --gated --activation gelu --device {device}", 1)
