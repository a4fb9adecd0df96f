"""A driver, an NVRTC or a cache that is not as it should be. The GPU is a mock, so no product is checked on it."""

import ctypes
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from mocking import build_nvrtc, with_gpu
from support import BINARY, folder_contents, sparse_integers

MULTIPLY = "matmul w.npy x.npy -o y.npy --layout bitmap --block 128x8x256"
ON_GPU = f"{MULTIPLY} --device cuda"
W, X = sparse_integers((8, 64), 0.3), sparse_integers((2, 64), 1)


@pytest.fixture(autouse=True)
def operands(sievemm):
    np.save("w.npy", W)
    np.save("x.npy", X)


@pytest.fixture
def machine(mocks):
    return with_gpu(mocks, SIEVEMM_LOG="info")


def compilations(result):
    return len(re.findall("^sievemm: compiled ", result.stderr, re.MULTILINE))


@pytest.mark.parametrize(
    ("changes", "parts"),
    [
        ({"LD_LIBRARY_PATH": "{}/broken"}, ["libcuda.so.1", "Install a driver"]),
        ({"LD_LIBRARY_PATH": "{}/old"}, ["libcuda.so.1 is too old", "CUDA 12 or later"]),
        ({"MOCK_INIT_RESULT": "803"}, ["the driver's own words", "Install a driver"]),
        ({"MOCK_DRIVER_VERSION": "12080"}, ["for CUDA 12", "NVRTC 13.0", "nvidia-cuda-nvrtc-cu12"]),
        ({"SIEVEMM_NVRTC": "{}/absent.so"}, ["absent.so", "nvidia-cuda-nvrtc", "SIEVEMM_PRECOMPILED_DIR"]),
        ({"SIEVEMM_NVRTC": "{}/old/libnvrtc.so"}, ["libnvrtc.so is too old", "nvidia-cuda-nvrtc"]),
        ({"MOCK_NVRTC_VERSION": "12.4"}, ["version 12.4", "12.8 or later", "nvidia-cuda-nvrtc"]),
        ({"MOCK_CAPABILITY": "130", "MOCK_NVRTC_OLDEST": "86"}, ["sm_130", "NVRTC 13.0", "Install a newer"]),
        ({"SIEVEMM_ARCH": "sm_80", "MOCK_NVRTC_VERSION": "13.5"}, ["as PTX", "CUDA 13.0", "NVRTC 13.5"]),
    ],
)
def test_what_is_missing_or_old_is_named_and_auto_takes_the_cpu(sievemm, mocks, changes, parts):
    machine = with_gpu(mocks, SIEVEMM_CACHE_DIR="w.npy", **{key: text.format(mocks) for key, text in changes.items()})
    sievemm.refuses(ON_GPU, *parts, status=3, env=machine)
    info, note = sievemm("info", env=machine).stdout, sievemm(MULTIPLY, env=machine).stderr
    assert all(part in info and part in note for part in parts)
    assert "Using cpu" in note
    np.testing.assert_array_equal(np.load("y.npy"), X @ W.T)


@pytest.mark.parametrize(("driver", "nvrtc"), [(12000, "12.8"), (13000, "12.9"), (13000, "13.1")])
def test_a_driver_serves_its_major_version_and_earlier_ones(sievemm, mocks, driver, nvrtc):
    machine = with_gpu(mocks, MOCK_DRIVER_VERSION=driver, MOCK_NVRTC_VERSION=nvrtc)
    assert json.loads(sievemm(f"{MULTIPLY} --json", env=machine).stdout)["device"] == "cuda:0"


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "CUDA_HOME", "SIEVEMM_NVRTC_PATH"])
def test_the_first_nvrtc_that_suits_the_kernels_and_the_driver_is_taken(sievemm, mocks, tmp_path, variable):
    build_nvrtc(tmp_path / "unfit/libnvrtc.so.13", "13.2")
    unfit = build_nvrtc(tmp_path / "unfit/libnvrtc.so.12", "12.4")
    good = build_nvrtc(tmp_path / "good/lib64/libnvrtc.so.12", "12.9")
    places = {"LD_LIBRARY_PATH": f"{mocks}:{unfit}", "SIEVEMM_NVRTC_PATH": unfit, "CUDA_HOME": ""}
    places[variable] = good.parent if variable == "CUDA_HOME" else f"{places[variable]}:{good}"
    for driver, version in [(12080, "12.9"), (13000, "13.2"), (12080, "12.9")]:  # with one cache
        machine = with_gpu(mocks, SIEVEMM_NVRTC="", MOCK_DRIVER_VERSION=driver, **places)
        assert json.loads(sievemm("info --json", env=machine).stdout)["compiler"]["version"] == version
        sievemm(ON_GPU, env=machine)


def test_a_gpu_newer_than_nvrtc_runs_from_ptx(sievemm, mocks):
    machine = with_gpu(mocks, MOCK_CAPABILITY=130, SIEVEMM_LOG="info")
    assert "Runs the kernels of sm_80 as PTX" in sievemm("info", env=machine).stdout
    log = sievemm("matmul w.npy x.npy -o y.npy --device cuda", env=machine).stderr
    assert set(re.findall(r"^sievemm: compiled .* for (\w+) in", log, re.MULTILINE)) == {"compute_80"}


@pytest.mark.parametrize("flags", ["--layout dense", "--layout bitmap --split-k 9"])
def test_a_gpu_without_memory_pools_multiplies(sievemm, mocks, flags):
    np.save("w.npy", sparse_integers((8, 4092), 0.3))
    np.save("x.npy", sparse_integers((2, 4092), 1))
    result = sievemm(f"matmul w.npy x.npy -o y.npy --json {flags}", env=with_gpu(mocks, MOCK_HAS_POOLS=0))
    assert json.loads(result.stdout)["device"] == "cuda:0"


def test_a_full_gpu_is_an_error_that_changes_no_file(sievemm, mocks):
    sievemm(ON_GPU, env=with_gpu(mocks))
    sievemm.refuses(ON_GPU, "cuda:0 is out of memory", status=3, env=with_gpu(mocks, MOCK_MEMORY_IS_FULL=1))


def make_pipe(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-3] + b"abc"),
        lambda path: os.truncate(path, 2**36),
        make_pipe,
    ],
    ids=["empty", "changed", "huge", "pipe"],
)
def test_a_damaged_cache_is_rebuilt(sievemm, machine, damage):
    needed = compilations(sievemm(ON_GPU, env=machine))
    whole = folder_contents()
    for path in Path("cache").iterdir():
        damage(path)
    assert compilations(sievemm(ON_GPU, env=machine, timeout=60)) == needed > 0
    assert folder_contents() == whole


def obey_permissions():
    """Root would write to any folder, so it gives that right up for the program that it starts."""
    drop_capability, override_permissions = 24, 1
    ctypes.CDLL(None).prctl(drop_capability, override_permissions, 0, 0, 0)


def test_a_read_only_cache_serves_what_it_has(sievemm, machine):
    sievemm(ON_GPU, env=machine)
    os.chmod("cache", 0o555)
    if subprocess.run(["touch", "cache/trial"], capture_output=True, preexec_fn=obey_permissions).returncode == 0:
        pytest.skip("permissions don't bind this user")
    assert compilations(sievemm(ON_GPU, env=machine, preexec_fn=obey_permissions)) == 0
    for _ in range(2):
        result = sievemm(ON_GPU.replace("x8x", "x16x"), env=machine, preexec_fn=obey_permissions)
        assert compilations(result) == 1
        assert "the kernel cache cache can't be written" in result.stderr
    line = "tune --m 256 --k 256 --n 8 --sparsity 0.5"
    assert "Set SIEVEMM_TUNING_DIR" in sievemm(line, 3, env=machine, preexec_fn=obey_permissions).stderr


def test_many_processes_fill_one_cache_at_once(sievemm, machine):
    lines = [ON_GPU.replace("x8x", f"x{tokens}x") for tokens in (8, 16, 24, 32)]
    processes = [
        subprocess.Popen([BINARY, *shlex.split(line)], env=machine, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        for line in lines * 6
    ]
    for process in processes:
        log = process.communicate()[1].decode()
        assert (process.returncode, "damaged" in log, "can't be written" in log) == (0, False, False), log
    assert {path.suffix for path in Path("cache").iterdir()} == {".kernel", ".compiler"}
    assert [compilations(sievemm(line, env=machine)) for line in lines] == [0] * len(lines)
