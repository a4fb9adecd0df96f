"""Runs the function that its argument names, in a process whose driver is the mock."""

import ctypes
import sys

import numpy as np
import pytest
import sievemm
from sievemm import _core

DRIVER = ctypes.CDLL("libcuda.so.1")
QUEUED, ALLOCATIONS, IS_CAPTURING, CAPTURE_IS_BROKEN = (
    ctypes.c_int.in_dll(DRIVER, f"mock_{name}")
    for name in ("queued_launches", "allocations", "is_capturing", "capture_is_broken")
)
W = np.ones((64, 4096), np.float16)
X, Y = _core.empty("f16", (1, 4096), 0), _core.empty("f16", (1, 64), 0)
queued_at_release = []


class Memory:
    def __init__(self, size):
        self.buffer = ctypes.create_string_buffer(size + 256)
        self.address = -(-ctypes.addressof(self.buffer) // 256) * 256

    def __del__(self):
        queued_at_release.append(QUEUED.value)


def allocate(size, device):
    memory = Memory(size)
    return memory.address, memory


def pack(layout, allocator=allocate):
    return _core.pack([sievemm.Matrix(W)._matrix], False, 0, layout, "standard", [], allocator, 0)


def new_stream():
    DRIVER.cuStreamCreate(ctypes.byref(stream := ctypes.c_void_p()), 0)
    return stream.value


def memory_goes_back_after_its_runs_and_spares_a_capture():
    for layout in ("dense", "bitmap", "split", "gather", "hybrid"):
        weights = [pack(layout), pack(layout, None)]
        while weights:
            _core.matmul(weights[-1], X, Y, _core.Terms(), 0)
            assert QUEUED.value > 0
            IS_CAPTURING.value = 1
            weights.pop()
            IS_CAPTURING.value = 0
    assert (queued_at_release, CAPTURE_IS_BROKEN.value) == ([0] * 5, 0)


def a_layers_scale_goes_back_after_its_runs():
    weight, scale = pack("bitmap"), Memory(64 * 4)
    plan = _core.LayerPlan(weight, 1, "f16", _core.Tensor(scale.address, "f32", [64], [1], 0, False, scale))
    plan.run(1, X.address, Y.address, 0, 0, 0, 0)
    del scale, plan
    assert queued_at_release == [0]


def only_the_last_holder_of_a_weight_that_has_run_waits():
    weight, unused = pack("bitmap"), pack("bitmap")
    _core.LayerPlan(weight, 1, "f16", None).run(1, X.address, Y.address, 0, 0, 0, 0)
    del unused
    assert QUEUED.value == 1


def without_pools_runs_share_scratch_memory_and_do_not_wait():
    plan = sievemm.Plan(sievemm.Weight(pack("bitmap")), split_k=9)
    before = ALLOCATIONS.value
    for _ in range(3):
        plan._plan.run(X, Y, _core.Terms(), None, 0)
    assert (ALLOCATIONS.value - before, QUEUED.value) == (1, 3)


def a_context_of_the_callers_own_is_refused():
    weight = sievemm.pack(W, device="cuda")
    DRIVER.cuCtxPushCurrent_v2(ctypes.c_void_p(0x1000))
    stream = new_stream()
    for work in (lambda: sievemm.matmul(weight, W), lambda: sievemm.pack(W, device="cuda")):
        with pytest.raises(sievemm.InputError, match="current CUDA context is not the primary context of cuda:0"):
            work()
    DRIVER.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))
    with pytest.raises(sievemm.InputError, match="stream's CUDA context is not the primary"):
        _core.matmul(weight._packed, X, Y, _core.Terms(), stream)
    assert sievemm.matmul(weight, W).shape == (64, 64)


def more_experts_start_no_more_teams():
    started = ctypes.c_int.in_dll(ctypes.CDLL(None), "mock_teams")
    expert = np.random.default_rng(0).standard_normal((1536, 2048)).astype(np.float16)

    def teams(matrix, experts):
        stack, before = _core.stacked([matrix] * experts), started.value
        _core.pack(_core.unstacked(_core.interleaved_halves(stack)), True, 0, "auto", "standard", [], allocate, 0)
        return started.value - before

    for weight_format in ("int4", "nvfp4", "e4m3"):
        matrix = sievemm.quantize(expert, weight_format)._matrix
        assert 0 < teams(matrix, 3) == teams(matrix, 6), weight_format


globals()[sys.argv[1]]()
