import copy
import pickle
import sys
import threading

import ml_dtypes
import numpy as np
import pytest
import sievemm
from samples import integers, product, pruned


def test_the_main_job(device):
    rng = np.random.default_rng(0)
    weight, x, b = (rng.standard_normal(shape).astype(np.float16) for shape in [(96, 200), (3, 5, 200), 96])
    kept = sievemm.prune(weight, sparsity=0.7)
    y = sievemm.matmul(sievemm.pack(kept, device=device), x, bias=b)
    assert (type(y), y.dtype, y.shape) == (np.ndarray, np.float16, (3, 5, 96))
    np.testing.assert_allclose(y, product(kept, x) + b, rtol=2e-3, atol=2e-3)
    assert sievemm.verify(kept, x, y, bias=b).ok


@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        (np.float16, np.float16),
        (np.float32, np.float32),
        (np.int8, np.int32),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16),
        (ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16),
        (ml_dtypes.float4_e2m1fn, ml_dtypes.bfloat16),
    ],
)
def test_each_type_gives_its_usual_output(dtype, result):
    w, x = pruned(7, 33, dtype=dtype), integers(2, 33, dtype=dtype)
    y = sievemm.matmul(w, x)
    assert y.dtype == result
    assert (y == product(w, x)).all()
    back = sievemm.unpack(sievemm.pack(w))
    assert back.dtype == dtype
    assert (back == w).all()


def test_every_term(device):
    w, x, c = pruned(8, 32, dtype=np.float16), integers(3, 32, dtype=np.float16), integers(3, 8)
    w_scale, x_scale, bias = integers(8, seed=2), integers(3, seed=3), integers(8, seed=4).tolist()
    terms = {"alpha": 2, "w_scale": w_scale, "x_scale": x_scale, "beta": np.float32(0.5), "c": c, "bias": bias}
    terms |= {"activation": "relu", "out_scale": np.array(0.5), "clamp": (1, 9)}
    y = sievemm.matmul(sievemm.pack(w, device=device), x, out_dtype=np.float32, **terms)
    inner = 2 * x_scale[:, None] * w_scale * product(w, x) + 0.5 * c + bias
    assert y.dtype == np.float32
    assert (y == np.clip(0.5 * np.maximum(inner, 0), 1, 9)).all()
    assert sievemm.verify(w, x, y, **terms).ok


def test_gate_and_up_in_one_product(device):
    w, x, bias = pruned(8, 32, dtype=np.float16), integers(3, 32, dtype=np.float16), integers(8, seed=4)
    terms = {"bias": bias, "activation": "relu", "gated": True}
    y, inner = sievemm.matmul(sievemm.pack(w, device=device), x, out_dtype=np.float32, **terms), product(w, x) + bias
    assert (y == np.maximum(inner[:, 0::2], 0) * inner[:, 1::2]).all()
    assert sievemm.verify(w, x, y, **terms).ok and not sievemm.verify(w, x, y + 1, **terms).ok
    with pytest.raises(sievemm.InputError, match="7 rows"):
        sievemm.matmul(w[:7], x, gated=True)


def test_out_may_be_strided_and_may_be_c():
    w, x, out = pruned(8, 32), integers(3, 32), np.ones((8, 3), np.float32).T
    assert sievemm.matmul(w, x, out=out, c=out, beta=2) is out
    assert (out == product(w, x) + 2).all()


def test_c_is_not_read_where_beta_is_given_as_zero():
    w, x = pruned(8, 32), integers(3, 32)
    assert (sievemm.matmul(w, x, c=np.full((3, 8), np.nan, np.float32), beta=0) == product(w, x)).all()


@pytest.mark.parametrize("alpha", [0, 2.0**-149, float(np.finfo(np.float32).max)])
def test_a_factor_may_be_any_float32(alpha):
    one = np.ones((1, 1), np.float32)
    assert sievemm.matmul(one, one, alpha=alpha).item() == alpha


def test_a_vector_a_batch_and_no_tokens():
    w, batch = pruned(8, 32), pruned(2, 8, 32)
    assert (sievemm.matmul(w, integers(32)) == product(w, integers(32))).all()
    assert sievemm.pack(batch).shape == (2, 8, 32)
    assert (sievemm.matmul(batch, integers(2, 3, 32)) == product(batch, integers(2, 3, 32))).all()
    assert sievemm.matmul(w, integers(0, 32)).shape == (0, 8)


def test_unpacked_operands_meet_in_the_narrowest_type_that_holds_both():
    y = sievemm.matmul(pruned(4, 8, dtype=np.float16), np.full(8, 2.0**20, ml_dtypes.bfloat16))
    assert y.dtype == np.float32
    assert (y == pruned(4, 8).sum(1) * 2.0**20).all()


def test_float64_becomes_float32_with_a_warning():
    w, x = pruned(4, 8, dtype=np.float64), integers(2, 8, dtype=np.float64)
    with pytest.warns(sievemm.ConversionWarning, match="W is float64") as caught:
        packed = sievemm.pack(w)
    with pytest.warns(sievemm.ConversionWarning, match="X is float64") as also:
        assert (sievemm.matmul(packed, x) == product(w, x)).all()
    assert {warning.filename for warning in [*caught, *also]} == {__file__}
    with pytest.raises(sievemm.InputError, match="f16"):
        sievemm.pack(w * 1e6, dtype="f16")


def test_a_plan_runs_up_to_its_tokens(device):
    w, x = pruned(64, 256, dtype=np.float16), integers(5, 256, dtype=np.float16)
    plan = sievemm.Plan(sievemm.pack(w, device=device), tokens=8, threads=1)
    assert plan.kernel
    assert (plan.run(x) == product(w, x)).all()
    with pytest.raises(sievemm.InputError, match="9 tokens, but the plan is for at most 8"):
        plan.run(integers(9, 256, dtype=np.float16))


def test_a_weight_describes_itself_and_survives_its_source_and_pickling():
    source = pruned(64, 256)
    expected, w = source.copy(), sievemm.pack(source, layout="bitmap")
    source[:] = 0
    assert (w.shape, w.dtype, w.device, w.layout) == ((64, 256), "f32", "cpu", "bitmap")
    assert w.nonzeros == np.count_nonzero(expected)
    assert 4 * w.nonzeros < w.nbytes < expected.nbytes / 2
    for twin in (w, copy.deepcopy(w), pickle.loads(pickle.dumps(w))):
        assert (sievemm.unpack(twin) == expected).all()


def test_an_estimate_needs_no_gpu():
    w = sievemm.prune(np.ones((4096, 4096), np.float16), pattern="2:4")
    expected = sievemm.estimate(w, compute_capability=90, tokens=[16])
    assert expected.layouts == ("2:4",)
    assert expected.nbytes == pytest.approx(expected.dense_bytes * 9 / 16, rel=0.01)
    assert [(one.tokens, one.speedup > 1) for one in expected.products] == [(16, True)]


@pytest.mark.parametrize("job", ["prune", "pack", "matmul", "verify"])
def test_other_threads_run_meanwhile(job):
    w, x = pruned(512, 512), integers(64, 512)
    packed = sievemm.pack(w)
    y = sievemm.matmul(packed, x)
    work = {
        "prune": lambda: sievemm._core.prune_to_sparsity(matrix, 0.5, "row"),
        "pack": lambda: sievemm._core.pack([matrix], False, -1, "auto", "standard", [], None, 0),
        "matmul": lambda: sievemm._core.matmul(packed._packed, *tensors, terms, 0),
        "verify": lambda: sievemm._core.verify(
            [matrix], False, *tensors, terms, "standard", (False, 0, False, False), None, False, 0, None
        ),
    }[job]
    matrix, terms = sievemm.Matrix(w)._matrix, sievemm._core.Terms()
    tensors = [sievemm._core.from_dlpack(x), sievemm._arrays.borrow(y, "Y")]
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and ran.append(True))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only a release of the GIL lets the other thread run
    try:
        other.start()
        go.set()
        assert any(work() is ... or ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda w, x: sievemm.matmul(w, x[:, :5]), ValueError, "last dimension must equal"),
        (lambda w, x: sievemm.matmul(sievemm.pack(w), x.astype(np.float16)), sievemm.InputError, "X is f16"),
        (lambda w, x: sievemm.matmul(w, x, biass=1), TypeError, "'biass' is not a keyword"),
        (lambda w, x: sievemm.matmul(w, x, activation="tanh"), ValueError, "tanh"),
        (lambda w, x: sievemm.matmul(w, x, c=x[:, :4]), ValueError, "c has no effect without beta"),
        (lambda w, x: sievemm.verify(w, x, x @ w.T, c=x[:, :4]), ValueError, "c has no effect without beta"),
        (lambda w, x: sievemm.matmul(w, x, alpha=1e-50), ValueError, "alpha is 1e-50, which does not fit"),
        (lambda w, x: sievemm.matmul(w, x, w_scale=-1e40), ValueError, "w_scale is -1e.40, which does not fit"),
        (lambda w, x: sievemm.matmul(w, x, out=list(np.empty((2, 4), "f4"))), ValueError, "read-only"),
        (lambda w, x: sievemm.matmul(w, x, out=np.broadcast_to(x[0, :4], (2, 4))), ValueError, "read-only"),
        (lambda w, x: sievemm.matmul(w, x, out=np.empty((2, 4), ">f4")), ValueError, "read-only"),
        (lambda w, x: sievemm.matmul(w, x, out=np.empty((2, 4), "f4"), out_dtype="f16"), ValueError, "out_dtype"),
        (lambda w, x: sievemm.matmul(w, np.ma.masked_less(x, 0)), ValueError, "masked"),
        (lambda w, x: sievemm.matmul(w, None), ValueError, r"X \(NoneType\)"),
        (lambda w, x: sievemm.check(sievemm.pack(w)), ValueError, r"W \(Weight\): .*sievemm.unpack"),
        (lambda w, x: sievemm.prune(w, 0.5, per="column"), ValueError, "'column' is not a scope"),
        (lambda w, x: sievemm.prune(w, pattern="2:4", method="best"), ValueError, "'best' is not a method"),
        (lambda w, x: sievemm.pack(w[0]), ValueError, "dimension"),
        (lambda w, x: sievemm.pack(w, device="tpu"), ValueError, "'tpu' is not a device"),
        (lambda w, x: sievemm.pack(w, device="cuda:99"), RuntimeError, "GPU"),
        (lambda w, x: sievemm.pack(np.ones((2, 4), "f4"), layout="2:4"), ValueError, "row 0, columns 0-3"),
        (lambda w, x: sievemm.Plan(w), TypeError, "sievemm.pack"),
    ],
)
def test_bad_input_is_an_ordinary_exception(call, error, message):
    with pytest.raises(error, match=message):
        call(pruned(4, 8), integers(2, 8))


def test_an_integer_type_that_would_change_a_value_is_refused():
    w = np.array([[2, 0.375]], np.float32)
    for convert in (lambda: sievemm.pack(w, dtype="s8"), lambda: sievemm.Matrix(w).to_form("csr").astype("int32")):
        with pytest.raises(sievemm.InputError, match=r"0.375 at \[0, 1\] is no integer"):
            convert()
    assert sievemm.unpack(sievemm.pack(w * 8, dtype="s8")).tolist() == [[16, 3]]
