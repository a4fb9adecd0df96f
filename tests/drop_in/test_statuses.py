"""The drop-in refuses what NVIDIA's library refuses, with the same status, and says why."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mocking import build_all, with_gpu

FOLDER = Path(__file__).parent


@pytest.fixture(scope="module")
def mock_gpu(tmp_path_factory):
    folder = build_all(tmp_path_factory.mktemp("mocks"))
    return with_gpu(folder, SIEVEMM_CACHE_DIR=folder / "cache", CLIENT_DEVICE="cpu", PYTHONPATH=FOLDER)


def python(*arguments, environment=None):
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False)


def misuse(library, environment=None):
    done = python(FOLDER / "misuse.py", library, environment=environment)
    reports = re.findall(r"(?:differs|done): .*", done.stdout)
    assert reports == ["done: CUSPARSE_STATUS_NOT_SUPPORTED"], done.stderr
    return done.stderr


def test_ours_gives_each_status_and_a_reason(ours, mock_gpu):
    log = misuse(ours, mock_gpu)
    assert "sievemm: cusparseLtDenseDescriptorInit: The matrix is 4x64 with ld = 64, but in f16" in log
    assert "sievemm: cusparseLtMatmul: D is null" in log


def test_those_statuses_are_nvidias(nvidia):
    misuse(nvidia)


def test_without_a_gpu_there_is_no_handle(ours, mock_gpu):
    program = f"import lt_client; lt_client.Library({str(ours)!r})"
    done = python("-c", program, environment=mock_gpu | {"MOCK_CAPABILITY": "75"})
    assert "RefusedError: ('Init', 1)" in done.stderr
    assert "sievemm: cusparseLtInit: " in done.stderr


def test_plans_of_one_shape_are_made_once_and_nothing_waits(ours, mock_gpu):
    program = f"""
import ctypes, lt_client
library, driver = lt_client.Library({str(ours)!r}), ctypes.CDLL("libcuda.so.1")
lt_client.Program(lt_client.Case()).run(library)
launches = ctypes.c_int.in_dll(driver, "mock_queued_launches")
launches.value = 0
for n in (64, 56, 16):
    lt_client.Program(lt_client.Case(n=n)).run(library)
print(launches.value)
"""
    done = python("-c", program, environment=mock_gpu | {"SIEVEMM_LOG": "info"})
    # Each run compresses and multiplies. Only the one with a new plan also checks its buffer.
    assert (done.stdout, done.stderr.count("planned")) == ("7\n", 2), done.stderr


def test_the_benchmark_does_not_take_it_for_nvidias(ours, mock_gpu, tmp_path):
    line = "bench --pattern 2:4 --m 64 --k 64 --n 16 --peers cusparselt"
    environment = mock_gpu | {"SIEVEMM_CUSPARSELT": os.fspath(ours)}
    command = [ours.parents[2] / "bin/sievemm", *line.split()]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "is sievemm's own drop-in" in done.stdout + done.stderr
