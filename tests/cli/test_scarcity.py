"""A thread that can't start or memory that runs out is status 3, never a verdict or an abort."""

import os
import resource
import subprocess

import numpy as np
import pytest
from mocking import preloading, with_gpu
from support import BINARY, sparse_integers

COMMANDS = [
    "check w.npy",
    "inspect w.npy",
    "prune w.npy --sparsity 0.7 -o out.npy",
    "pack w.npy -o out.safetensors",
    "matmul w.npy x.npy -o out.npy --device cpu",
    "verify w.npy x.npy y.npy --device cpu",
]
MIB = 2**20


@pytest.fixture(autouse=True)
def operands(sievemm):
    w, x = sparse_integers((1100, 1028), 0.9), sparse_integers((2, 1028), 1)
    w[:, ::2] = 0
    for name, array in {"w": w, "x": x, "y": x.astype("f4") @ w.T.astype("f4")}.items():
        np.save(name, array)


def run_capped(line, cap, **variables):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))

    options = {"env": os.environ | variables, "preexec_fn": limit, "capture_output": True, "text": True, "timeout": 60}
    return subprocess.run([BINARY, *line.split()], **options)


@pytest.fixture
def capped():
    if run_capped("--version", 1000 * MIB).returncode != 0:
        pytest.skip("a sanitizer reserves more address space than the cap")
    return run_capped


@pytest.mark.parametrize("line", [*COMMANDS, "bench --device cpu --m 1024 --k 1024 --n 1 --turns 1"])
def test_threads_that_cannot_start(capped, line):
    result = capped(line, 1000 * MIB, OMP_NUM_THREADS="128", OMP_STACKSIZE="16M")
    assert (result.returncode, "Cannot start 128 threads" in result.stderr + result.stdout) == (3, True), result


@pytest.mark.parametrize("line", COMMANDS)
def test_any_cap_gives_the_result_or_status_3(capped, line):
    results = [capped(line, cap * MIB, OMP_NUM_THREADS="4", OMP_STACKSIZE="4M") for cap in [*range(16, 64, 2), 1000]]
    assert {result.returncode for result in results} == {0, 3}, [result.stderr for result in results]


def test_a_cap_that_leaves_nvrtc_too_little(capped):
    result = capped("precompile -o kernels --arch sm_90 --dtype f16", 200 * MIB, OMP_NUM_THREADS="2")
    assert result.returncode == 3, result.stderr


@pytest.mark.parametrize(
    "line",
    [
        "inspect w.npy",
        "verify w.npy x.npy y.npy --device cpu",
        *(f"matmul w.npy x.npy -o out.npy --device cuda --layout {layout}" for layout in ("2:4", "split", "gather")),
    ],
)
def test_memory_that_runs_out_on_another_thread(sievemm, mocks, line):
    errors = sievemm(line, 3, env=with_gpu(mocks, OMP_NUM_THREADS=3) | preloading(mocks / "starve.so")).stderr
    assert "starved" in errors
    assert f"sievemm {line.split()[0]}: Out of memory" in errors
