"""What the package asks of the driver and finds of NVRTC. The GPU is a mock, so no product is checked on it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from mocking import build_all, build_nvrtc, preloading, with_gpu


@pytest.fixture(scope="module")
def mocks(tmp_path_factory):
    return build_all(tmp_path_factory.mktemp("mocks"))


def run_python(*arguments, environment):
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "case",
    [
        "memory_goes_back_after_its_runs_and_spares_a_capture",
        "a_layers_scale_goes_back_after_its_runs",
        "only_the_last_holder_of_a_weight_that_has_run_waits",
        "without_pools_runs_share_scratch_memory_and_do_not_wait",
        "a_context_of_the_callers_own_is_refused",
    ],
)
def test_on_the_mock(mocks, tmp_path, case):
    machine = with_gpu(mocks, SIEVEMM_CACHE_DIR=tmp_path, MOCK_HAS_POOLS=int("without_pools" not in case))
    run_python(Path(__file__).with_name("on_mock_gpu.py"), case, environment=machine)


def test_more_experts_start_no_more_teams(mocks, tmp_path):
    machine = with_gpu(mocks, SIEVEMM_CACHE_DIR=tmp_path, OMP_NUM_THREADS=2) | preloading(mocks / "teams.so")
    run_python(Path(__file__).with_name("on_mock_gpu.py"), "more_experts_start_no_more_teams", environment=machine)


@pytest.mark.parametrize(("driver", "version"), [(13000, "13.2"), (12080, "12.9")])
def test_of_pips_nvrtcs_one_that_suits_the_driver_is_taken(mocks, tmp_path, driver, version):
    build_nvrtc(tmp_path / "nvidia/cu13/lib/libnvrtc.so.13", "13.2")
    build_nvrtc(tmp_path / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "12.9")
    machine = with_gpu(mocks, SIEVEMM_CACHE_DIR=tmp_path, MOCK_DRIVER_VERSION=driver, SIEVEMM_NVRTC="")
    machine |= {"SIEVEMM_NVRTC_PATH": "", "PYTHONPATH": f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"}
    assert f"NVRTC {version}, {tmp_path}" in run_python("-m", "sievemm", "info", environment=machine)
