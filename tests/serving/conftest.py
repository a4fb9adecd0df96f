"""These tests need vLLM, which has a Python of its own: see scripts/test-vllm. They use the GPU if there is one."""

import os
import sys
import tempfile
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
_FOLDER = tempfile.TemporaryDirectory()


def announce(groups):
    """What pip would write, so that vLLM finds the plug-ins."""
    info = Path(_FOLDER.name, "sievemm_under_test-0.dist-info")
    info.mkdir()
    (info / "METADATA").write_text("Name: sievemm-under-test\nVersion: 0\n")
    sections = (f"[{group}]\n" + "".join(f"{a} = {b}\n" for a, b in points.items()) for group, points in groups.items())
    (info / "entry_points.txt").write_text("".join(sections))
    paths = [_FOLDER.name, str(HERE), str(ROOT / "scripts")]
    sys.path += paths
    os.environ["PYTHONPATH"] = os.pathsep.join([os.environ.get("PYTHONPATH", ""), *paths])


if find_spec("vllm") is None:
    collect_ignore_glob = ["*"]
else:
    import torch

    plug_ins = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    if not torch.cuda.is_available():
        plug_ins["vllm.platform_plugins"] = {"cpu_stand_in": "cpu_operators:platform"}
        plug_ins["vllm.general_plugins"]["cpu_operators"] = "cpu_operators:register"
    announce(plug_ins)
    os.environ |= {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    os.environ |= {"NCCL_SOCKET_IFNAME": "lo", "VLLM_CPU_OMP_THREADS_BIND": "nobind", "VLLM_USE_DEEP_GEMM": "0"}
    os.environ |= {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_USE_FLASHINFER_SAMPLER": "0"}
    os.environ |= {"VLLM_CACHE_ROOT": f"{_FOLDER.name}/cache", "SIEVEMM_TUNING": "off", "SIEVEMM_WARM_UP": "off"}


@pytest.fixture
def on_cpu():
    if torch.cuda.is_available():
        pytest.skip("needs vLLM on the CPU")


@pytest.fixture
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("no usable GPU")
