"""Each planted mistake is caught and named, and each honest shortcut is named with the option that accepts it."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from support import TYPES, save

M, N, K = 100, 20, 1000


class Product:
    """Random operands in files, and in f64 to plant mistakes with."""

    def __init__(self, sievemm, dtype="f16", data="signed", shape=(M, N, K), out=None, density=1.0, batch=()):
        self.sievemm, self.dtype = sievemm, dtype
        self.out = out or {"e4m3": "bf16", "s8": "f32"}.get(dtype, dtype)
        self.rng = np.random.default_rng(1)
        m, n, k = shape
        self.w = self.store("w", self.draw(data, (*batch, m, k)) * (self.rng.random((*batch, m, k)) < density), dtype)
        self.x = self.store("x", self.draw(data, (*batch, n, k)), dtype)
        self.y = self.x @ self.w.swapaxes(-1, -2)

    def draw(self, data, shape):
        if data == "integers":
            return self.rng.integers(-3, 4, shape)
        if data == "heavy":
            values = self.rng.standard_t(2, shape).clip(-100, 100) / 4
        elif data in ("normal", "positive_normal"):
            values = self.rng.standard_normal(shape)
            values = values if data == "normal" else np.abs(values)
        else:
            values = self.rng.uniform(0 if data == "positive" else -1, 1, shape)
        return (100 * values).round() if self.dtype == "s8" else values

    def store(self, name, values, dtype="f32"):
        stored = np.ascontiguousarray(values).astype(TYPES[dtype][1])
        save(f"{name}.safetensors", {name: stored})
        return stored.astype(np.float64)

    def term(self, name, size):
        return self.store(name, self.rng.uniform(1, 9, size))

    def rounded(self, values):
        return values.astype(TYPES[self.out][1]).astype(np.float64)

    def verify(self, y, options, status):
        self.store("y", y, self.out)
        return self.sievemm.json(f"verify w.safetensors x.safetensors y.safetensors --strict {options}", status)

    def diagnose(self, y, cause, options=""):
        report = self.verify(y, options, 1)
        diagnosis = report["diagnosis"]
        assert diagnosis["cause"] == cause, diagnosis
        if "option" not in diagnosis and cause not in ("edge", "tile", "unknown"):
            assert report["verdict"] == "wrong"
        return diagnosis

    def accept(self, y, cause, options=""):
        option = self.diagnose(y, cause, options)["option"]
        assert self.verify(y, f"{options} {option}", 0)["diagnosis"] is None
        y[3, 5] += 4 * np.abs(y).max() if self.out == "f32" else np.abs(y).max()
        self.verify(y, f"{options} {option}", 1)


@pytest.fixture(
    params=[
        ("f16", "signed"),
        ("f16", "positive"),
        ("f16", "heavy"),
        ("f16", "integers"),
        ("bf16", "signed"),
        ("f32", "signed"),
        ("e4m3", "signed"),
        ("s8", "signed"),
    ],
    ids="-".join,
)
def make(request, sievemm):
    return lambda **options: Product(sievemm, *request.param, **options)


@pytest.mark.parametrize("shape", [(M, N, K), (64, 64, 64)], ids=["oblong", "square"])
def test_a_transposed_operand_or_output(make, shape):
    p = make(shape=shape)
    for turn in (lambda a: a.T.reshape(a.shape), lambda a: a.reshape(a.shape[::-1]).T):
        p.diagnose(p.x @ turn(p.w).T, "transposed_w")
        p.diagnose(turn(p.x) @ p.w.T, "transposed_x")
        p.diagnose(turn(p.y), "transposed_y")


@pytest.mark.parametrize("shape", [(M, N, 256), (48, 48, 256)], ids=["oblong", "square"])
def test_a_term_on_the_wrong_axis(make, shape):
    p = make(shape=shape)
    m, n, _ = shape
    bias = p.term("b", m)
    p.diagnose(p.y + bias[:n, None], "bias_axis", "--bias b.safetensors")
    p.diagnose(p.y * bias[:n, None], "scale_axis", "--w-scale b.safetensors")


def test_a_missing_scale_or_term(make):
    p = make(shape=(M, N, 256))
    w_scale, x_scale, bias = p.term("ws", M), p.term("xs", N)[:, None], p.term("b", M)
    options = "--alpha 0.25 --w-scale ws.safetensors --x-scale xs.safetensors --bias b.safetensors"
    for y, cause, words in [
        (p.y * w_scale * x_scale + bias, "missing_scale", "alpha"),
        (p.y * x_scale / 4 + bias, "missing_scale", "w_scale"),
        (p.y * w_scale / 4 + bias, "missing_scale", "x_scale"),
        (p.y * w_scale * x_scale / 4, "missing_term", "bias"),
    ]:
        assert words in p.diagnose(y, cause, options)["explanation"]


@pytest.mark.parametrize("factor", [2, -1, 1 / 448, 0.8137])
def test_a_constant_scale(make, factor):
    p = make()
    assert p.diagnose(factor * p.y, "constant_scale")["factor"] == pytest.approx(factor, rel=5e-3)


@pytest.mark.parametrize(("begin", "end"), [(992, K), (0, 64), (512, 768), (333, 334), (64, K), (123, 877)])
def test_a_missing_range_of_k(make, begin, end):
    p = make()
    lost = p.x[:, begin:end] @ p.w[:, begin:end].T
    assert p.diagnose(p.y - lost, "missing_k")["columns"] == [begin, end]


def test_a_range_that_one_tile_of_a_long_sparse_product_lost(sievemm):
    p = Product(sievemm, shape=(64, 8, 65536), density=0.01)
    p.y[:, 16:32] -= p.x[:, 1024:1536] @ p.w[16:32, 1024:1536].T
    diagnosis = p.diagnose(p.y, "missing_k")
    assert (diagnosis["columns"], diagnosis["region"]["rows"]) == ([1024, 1536], [16, 32])


@pytest.mark.parametrize("activation", ["relu", "silu"])
def test_mistakes_show_through_an_epilogue(sievemm, activation):
    p = Product(sievemm)
    bias = p.term("b", M)
    options = f"--alpha 0.5 --bias b.safetensors --activation {activation} --clamp -1,15"

    def finish(y):
        z = y / 2 + bias
        return (np.maximum(z, 0) if activation == "relu" else z / (1 + np.exp(-z))).clip(-1, 15)

    assert p.diagnose(finish(p.x[:, :960] @ p.w[:, :960].T), "missing_k", options)["columns"] == [960, K]
    assert p.diagnose(finish(3 * p.y), "constant_scale", options)["factor"] == 3
    assert "activation" in p.diagnose((p.y / 2 + bias).clip(-1, 15), "missing_term", options)["explanation"]


@pytest.mark.parametrize(
    ("places", "cause", "words"),
    [
        ([np.s_[8:16, 32:64]], "tile", "rows 32 to 63 of tokens 8 to 15"),
        ([np.s_[7, 9]], "tile", "one element: row 9 of token 7"),
        ([np.s_[:, 96:]], "edge", "rows 96 to 99"),
        ([np.s_[16:]], "edge", "tokens 16 to 19"),
        ([np.s_[:, 96:], np.s_[16:]], "edge", "rows 96 to 99 and tokens 16 to 19"),
        ([np.s_[:, 99]], "edge", "row 99"),
        ([np.s_[:]], "unknown", "No usual mistake"),
        ([np.s_[2, 3], np.s_[15, 80]], "unknown", "No usual mistake"),
    ],
)
def test_errors_in_one_place(make, places, cause, words):
    p = make()
    noise = np.abs(p.y).max() * p.rng.uniform(0.1, 0.3, p.y.shape) * p.rng.choice([-1, 1], p.y.shape)
    y = p.y.copy()
    for place in places:
        y[place] = (p.y + noise)[place]
    assert words in p.diagnose(y, cause)["explanation"]


@pytest.mark.parametrize("fill", [np.nan, 0, -7])
def test_outputs_never_written(make, fill):
    p = make()
    p.y[:, 64:] = fill
    assert p.diagnose(p.y, "unwritten")["region"] == {"batch": [0, 1], "tokens": [0, N], "rows": [64, M]}
    p.diagnose(np.full_like(p.y, fill), "unwritten")


def test_a_term_twice_or_out_of_order(make):
    p = make(shape=(M, N, 256))
    w_scale, bias = p.term("ws", M), p.term("b", M)
    options = "--alpha 0.0625 --w-scale ws.safetensors --bias b.safetensors"
    scaled = p.y * w_scale / 16
    for y, cause, words in [
        (scaled + 2 * bias, "doubled_term", "bias was added twice"),
        (scaled + 4 * bias, "doubled_term", "bias was added 4 times"),
        (scaled * w_scale + bias, "doubled_scale", "w_scale"),
        (scaled / 16 + bias, "doubled_scale", "alpha"),
        (scaled - bias, "misplaced_term", "subtracted"),
        ((p.y + bias) * w_scale / 16, "misplaced_term", "before the scales"),
    ]:
        assert words in p.diagnose(y, cause, options)["explanation"]


@pytest.mark.parametrize("out", ["f16", "f32"])
def test_another_activation(sievemm, out):
    p = Product(sievemm, shape=(256, 16, 1024), out=out)
    z = p.y / 4
    results = {
        "gelu": z * (1 + np.vectorize(math.erf)(z / math.sqrt(2))) / 2,
        "gelu-tanh": z * (1 + np.tanh(math.sqrt(2 / math.pi) * (z + 0.044715 * z**3))) / 2,
        "silu": z / (1 + np.exp(-z)),
    }
    for asked, applied in itertools.permutations(results, 2):
        found = p.diagnose(results[applied], "wrong_activation", f"--alpha 0.25 --activation {asked}")
        assert found["explanation"].endswith(f" {applied}.")
    for asked, y in results.items():
        p.verify(y, f"--alpha 0.25 --activation {asked}", 0)


@pytest.mark.parametrize("distance", [1, 8])
def test_places_swapped_in_pairs(make, distance):
    p = make(shape=(96, 16, 256))
    rows, tokens, columns = (np.arange(size) ^ distance for size in (96, 16, 256))
    assert f"0 with {distance}," in p.diagnose(p.y[:, rows], "swapped_rows")["explanation"]
    p.diagnose(p.y[tokens], "swapped_tokens")
    p.diagnose(p.x[:, columns] @ p.w.T, "swapped_columns")
    bias = p.term("b", 96)
    p.diagnose(p.y[:, rows] + bias, "swapped_rows", "--bias b.safetensors")
    p.diagnose((p.y + bias)[:, rows], "swapped_rows", "--bias b.safetensors")


def test_an_accumulator_that_is_not_cleared(make):
    p = make(shape=(120, 32, 256))
    assert (
        "20 rows" in p.diagnose(p.y.reshape(32, 6, 20).cumsum(1).reshape(32, 120), "stale_accumulator")["explanation"]
    )
    assert (
        "8 tokens" in p.diagnose(p.y.reshape(4, 8, 120).cumsum(0).reshape(32, 120), "stale_accumulator")["explanation"]
    )
    p.diagnose(p.y + np.pad(p.y, [(0, 0), (16, 0)])[:, :120], "stale_accumulator")
    y, total = np.pad(p.y, [(0, 0), (0, 8)]), 0
    for token, row in itertools.product(range(0, 32, 16), range(0, 128, 32)):
        total = y[token : token + 16, row : row + 32] = total + y[token : token + 16, row : row + 32]
    assert "32 rows by 16 tokens" in p.diagnose(y[:, :120], "stale_accumulator")["explanation"]


def test_a_range_of_k_that_is_added_twice(make):
    p = make()
    assert p.diagnose(p.y + p.x[:, 256:320] @ p.w[:, 256:320].T, "repeated_k")["columns"] == [256, 320]


@pytest.mark.parametrize(
    ("dtype", "out", "k", "factor"),
    [
        ("e4m3", "bf16", 28672, 1.4),
        ("e4m3", "bf16", 4096, 1.01),
        ("e4m3", "f32", 4096, 0.99),
        ("e4m3", "f16", 4096, 1.005),
        ("e4m3", "f32", 256, 1.005),
        ("e5m2", "f32", 28672, 1.01),
        ("f16", "f16", 4096, 1.001),
        ("f16", "f16", 16384, 0.995),
        ("f16", "f32", 28672, 0.999),
        ("bf16", "bf16", 28672, 1.004),
    ],
)
@pytest.mark.parametrize("data", ["normal", "positive_normal"])
def test_a_factor_inside_every_worst_case_bound(sievemm, dtype, out, k, factor, data):
    p = Product(sievemm, dtype, data, (64, 8, k), out, density=0.5)
    assert p.diagnose(factor * p.y, "constant_scale")["factor"] == pytest.approx(factor, abs=abs(factor - 1) / 8)


def test_a_small_factor_in_one_token_and_a_small_offset(sievemm):
    p = Product(sievemm, "e4m3", "normal", (256, 8, 4096), "f32")
    assert "off by 0.5." in p.diagnose(p.y + 0.5, "constant_offset")["explanation"]
    p.y[5] *= 1.01
    assert p.diagnose(p.y, "constant_scale")["region"]["tokens"] == [5, 6]


@pytest.mark.parametrize(
    ("dtype", "data", "out", "width", "options"),
    [
        ("e4m3", "normal", "bf16", 256, ""),
        ("e4m3", "normal", "f32", 2, ""),
        ("e4m3", "normal", "bf16", 16, "--fast-accumulation"),
        ("e4m3", "positive", "f32", 32, ""),
        ("f16", "positive", "f16", 32, ""),
        ("f16", "positive_normal", "f16", 32, ""),
        ("f16", "positive", "f32", 8, ""),
    ],
)
@pytest.mark.parametrize("density", [0.5, 1])
def test_a_range_of_k_inside_every_worst_case_bound(sievemm, dtype, data, out, width, options, density):
    p = Product(sievemm, dtype, data, (64, 8, 28672), out, density)
    lost = p.x[:, 1024 : 1024 + width] @ p.w[:, 1024 : 1024 + width].T
    assert p.diagnose(p.y - lost, "missing_k", options)["columns"] == pytest.approx(
        [1024, 1024 + width], abs=width // 4
    )


def test_errors_of_no_pattern_that_many_long_sums_have_are_wrong(sievemm):
    p = Product(sievemm, "e4m3", "normal", (64, 8, 28672), "f32")
    report = p.verify(p.y + 20 * p.rng.standard_normal(p.y.shape), "", 1)
    assert (report["verdict"], report["wrong_elements"], report["diagnosis"]["cause"]) == ("wrong", 0, "unknown")


def in_steps(p, values, to_integer):
    """Rounds to the output type by another rule."""
    if p.out in ("s8", "s32"):
        return to_integer(values)
    numbers = ml_dtypes.finfo(TYPES[p.out][1])
    step = 2.0 ** (np.maximum(np.floor(np.log2(np.abs(values))), numbers.minexp) - numbers.nmant)
    return to_integer(values / step) * step


@pytest.mark.parametrize(
    ("dtype", "data", "out", "k"),
    [
        ("f16", "normal", "f16", 64),
        ("f16", "normal", "f16", 4096),
        ("f16", "normal", "f16", 28672),
        ("f16", "positive", "f16", 4096),
        ("bf16", "normal", "bf16", 28672),
        ("e4m3", "normal", "f16", 4096),
        ("e4m3", "positive", "bf16", 4096),
        ("e4m3", "signed", "e4m3", 4096),
        ("s8", "signed", "s32", 4096),
    ],
)
def test_a_conversion_that_does_not_round_to_nearest(sievemm, dtype, data, out, k):
    p = Product(sievemm, dtype, data, (256, 16, k), out)
    alpha = 2.0**-7 if dtype == "s8" else 1
    y, options = alpha * p.y, f"--alpha {alpha}"
    assert "truncated toward zero" in p.diagnose(in_steps(p, y, np.trunc), "truncation", options)["explanation"]
    assert "rounded up" in p.diagnose(in_steps(p, y, np.ceil), "rounding_mode", options)["explanation"]
    p.verify(in_steps(p, y, np.rint), options, 0)


@pytest.mark.parametrize(("dtype", "out"), [("f16", "f16"), ("e4m3", "bf16")])
def test_a_truncation_shows_in_one_token_of_a_long_sum(sievemm, dtype, out):
    p = Product(sievemm, dtype, "normal", (96, 1, 28672), out)
    p.diagnose(in_steps(p, p.y, np.trunc), "truncation")


def test_partial_sums_that_stand_out_inside_their_bounds_are_no_mistake(sievemm):
    p = Product(sievemm, "e4m3", "normal", (64, 8, 28672))
    p.verify(summed_in_parts(p, 28672 // 4, "bf16"), "", 0)


def test_one_suspect_element_is_not_blamed_on_a_small_bias(sievemm):
    p = Product(sievemm, "e4m3", "normal", (64, 8, 4096), "f32")
    y = p.y + p.store("b", np.full(64, 0.02))
    y[3, 5] += 1
    share = p.verify(y, "--bias b.safetensors", 0)["share_of_usual"]
    y[3, 5] += 1.02 / share - 1  # just past its usual bound
    report = p.verify(y, "--bias b.safetensors", 1)
    assert (report["verdict"], report["diagnosis"]["cause"]) == ("suspect", "tile")


def test_no_shortcut_hides_a_truncation(sievemm):
    p = Product(sievemm, "f16", "normal", (256, 16, 64))
    for option in ("--f16-accumulation", "--rounded-partials 4"):
        p.diagnose(in_steps(p, p.y, np.trunc), "truncation", option)


def test_an_output_that_still_holds_c(sievemm):
    p = Product(sievemm)
    c = p.store("c", p.draw("signed", p.y.shape), "f16")
    y = p.y + c
    y[8:] = c[8:]
    assert "C's value" in p.diagnose(y, "unwritten", "--beta 1 --c c.safetensors")["explanation"]


def test_a_mistake_in_a_batch(sievemm):
    p = Product(sievemm, shape=(32, 32, 256), batch=(3,))
    p.diagnose(p.y.swapaxes(1, 2), "transposed_y")
    p.y[2, :16, 16:] += p.draw("signed", (16, 16))
    assert p.diagnose(p.y, "tile")["region"] == {"batch": [2, 3], "tokens": [0, 16], "rows": [16, 32]}


def summed_in_parts(p, width, dtype):
    total = np.zeros_like(p.y)
    for first in range(0, p.w.shape[1], width):
        part = p.x[:, first : first + width] @ p.w[:, first : first + width].T
        total = (total + part).astype(TYPES[dtype][1]).astype(np.float64)
    return total


DATA = ["signed", "positive", "heavy"]


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("k", [16, 1024])
def test_tf32_operands(sievemm, data, k):
    p = Product(sievemm, "f32", data, (M, N, k))
    w, x = ((a.astype(np.float32).view(np.uint32) & 0xFFFFE000).view(np.float32) for a in (p.w, p.x))
    p.accept(x.astype(np.float64) @ w.T, "tf32")


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize(("k", "step"), [(256, 1), (1024, 16), (4096, 8), (4096, 1)])
@pytest.mark.parametrize("out", ["f16", "f32"])
def test_sums_kept_in_f16(sievemm, data, k, step, out):
    p = Product(sievemm, "f16", data, (M, N, k), out)
    p.accept(summed_in_parts(p, step, "f16"), "f16_accumulation")


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("parts", [4, 7, 16])
@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_partial_sums_in_the_output_type(sievemm, data, parts, dtype):
    p = Product(sievemm, dtype, data, (M, N, 1792))
    y = summed_in_parts(p, 1792 // parts, dtype)
    p.verify(y, f"--rounded-partials {parts}", 0)
    p.accept(y, "rounded_partials")


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_rounding_before_the_bias(sievemm, data, dtype):
    p = Product(sievemm, dtype, data, (M, N, 256))
    bias = p.term("b", M)
    p.accept(p.rounded(p.y * 1.375) + bias, "round_before_bias", "--alpha 1.375 --bias b.safetensors")


def test_rounding_before_the_bias_that_changes_few_elements(sievemm):
    p = Product(sievemm, "bf16", "integers")
    bias = p.store("b", p.draw("integers", M))
    p.accept(p.rounded(p.y) + bias, "round_before_bias", "--bias b.safetensors")


def test_integer_sums_that_pass_through_f32(sievemm):
    p = Product(sievemm, "s8", "positive", (8, 8, 16384), out="s32")
    rounded = p.y.astype(np.float32).astype(np.float64)
    p.accept(rounded.copy(), "sums_through_f32")
    rounded[2, 2] += 4
    p.verify(rounded, "--sums-through-f32", 1)


@pytest.mark.parametrize("out", ["f16", "f32"])
def test_a_small_fault_is_not_taken_for_a_shortcut(sievemm, out):
    p = Product(sievemm, "f16", out=out)
    p.y[4, 40] += 0.1
    p.diagnose(p.y, "tile")


@pytest.mark.parametrize(("dtype", "data"), [("f16", "signed"), ("bf16", "heavy"), ("e4m3", "heavy")])
def test_a_fault_inside_a_shortcuts_loose_bounds_is_not_taken_for_it(sievemm, dtype, data):
    p = Product(sievemm, dtype, data, (64, 1, 28672))
    p.diagnose(p.y * p.rng.uniform(0.7, 1, p.y.shape), "unknown")
    p.diagnose(p.y * 0.9, "constant_scale")


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 3, 0), (1, 9, 40), (9, 1, 40), (300, 300, 2)])
def test_any_shape_gets_a_diagnosis_and_a_page(sievemm, shape):
    p = Product(sievemm, shape=shape)
    p.term("b", shape[0])
    report = p.verify(p.y - p.rng.uniform(1, 2, p.y.shape), "--bias b.safetensors --html page.html", 1)
    assert "option" not in report["diagnosis"]
    assert report["diagnosis"]["region"]["rows"] == [0, shape[0]]


def test_a_nan_in_x_does_not_hide_a_mistake(sievemm):
    p = Product(sievemm)
    p.x[3, 7] = np.nan
    p.store("x", p.x, "f16")
    assert p.diagnose(p.x[:, :960] @ p.w[:, :960].T, "missing_k")["columns"] == [960, K]
    p.diagnose(2 * p.x @ p.w.T, "constant_scale")
