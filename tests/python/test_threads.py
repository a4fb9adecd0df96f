import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sievemm

RANDOM = np.random.default_rng(0)
W = RANDOM.integers(-9, 10, (1024, 1024)).astype(np.float32)
X = RANDOM.integers(-2, 3, (4, 1024)).astype(np.float32)


def prune_pack_and_multiply(sparsity):
    """On teams of threads, however few cores there are."""
    pruned = sievemm.prune(W, sparsity=sparsity)
    plan = sievemm.Plan(sievemm.pack(pruned), tokens=len(X), threads=3)
    return np.array_equal(plan.run(X), X @ pruned.T)


def test_python_threads_prepare_and_multiply_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(prune_pack_and_multiply, np.linspace(0.3, 0.99, 8)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_starts_threads_of_its_own():
    assert prune_pack_and_multiply(0.5)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(prune_pack_and_multiply, [0.6]).get(timeout=30)
    assert prune_pack_and_multiply(0.7)


UNDER_A_CAP = """
import mmap, resource, numpy as np, sievemm
w = np.ones((2048, 2048), np.float32)
small, packed = w[:8, :8], sievemm.pack(w[:256, :1])
cap = int(open("/proc/self/statm").read().split()[0]) * mmap.PAGESIZE + 2**28
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for work in (lambda: sievemm.check(w), lambda: sievemm.matmul(packed, w.reshape(-1, 1))):
    try:
        work()
    except sievemm.PlatformError as error:
        print(error)
print(sievemm.matmul(small, small).sum())
"""


def test_threads_or_memory_that_run_out_are_an_error_and_later_calls_work():
    environment = os.environ | {"OMP_NUM_THREADS": "128", "OMP_STACKSIZE": "16M", "OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.run([sys.executable, "-c", UNDER_A_CAP], env=environment, capture_output=True, text=True)
    assert [line.split(":")[0] for line in output.stdout.splitlines()] == [
        "Cannot start 128 threads",
        "Out of memory",
        "512.0",
    ], output.stderr
