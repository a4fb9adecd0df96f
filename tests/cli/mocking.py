"""Builds the libraries in mocks/, which stand in for a GPU's software and for a disk or a heap that fails."""

import os
import re
import subprocess
from pathlib import Path

from support import ROOT

MOCKS = Path(__file__).with_name("mocks")


def build(library, source):
    library.parent.mkdir(parents=True, exist_ok=True)
    compiler = [os.environ.get("CC", "cc"), "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(compiler, input=source, text=True, check=True)


def driver_source(without=None):
    source = (MOCKS / "driver.c").read_text()
    declared = re.findall(r'X\((cu\w+), "(\w*)"', (ROOT / "src/cuda/runtime/driver_api.hpp").read_text())
    rest = {name + version for name, version in declared} - {*re.findall(r"int (cu\w+)\(", source), without}
    return source + "".join(f"int {name}(void) {{ return 0; }}\n" for name in rest)


def build_nvrtc(library, version):
    """One that keeps its version whatever the environment says."""
    build(library, (MOCKS / "nvrtc.c").read_text().replace('getenv("MOCK_NVRTC_VERSION")', f'"{version}"'))
    return library.parent


def build_all(folder):
    nvrtc = (MOCKS / "nvrtc.c").read_text()
    for name in ("faults", "starve", "teams"):
        build(folder / f"{name}.so", (MOCKS / f"{name}.c").read_text())
    build(folder / "libcuda.so.1", driver_source())
    build(folder / "libnvrtc.so", nvrtc)
    build(folder / "old/libcuda.so.1", driver_source(without="cuTensorMapEncodeTiled"))
    build(folder / "old/libnvrtc.so", nvrtc.replace("nvrtcGetCUBIN", "absent"))
    (folder / "broken").mkdir()
    (folder / "broken/libcuda.so.1").touch()
    return folder


def with_gpu(mocks, **changes):
    """An environment with the mock driver and NVRTC, and the cache in the working folder."""
    usual = {
        "LD_LIBRARY_PATH": mocks,
        "SIEVEMM_NVRTC": mocks / "libnvrtc.so",
        "SIEVEMM_CACHE_DIR": "cache",
        "SIEVEMM_ARCH": "",
        "MOCK_NVRTC_VERSION": "13.0",
    }
    chosen = {name: str(value) for name, value in (usual | changes).items()}
    if others := os.environ.get("LD_LIBRARY_PATH"):
        chosen["LD_LIBRARY_PATH"] += f":{others}"
    return os.environ | chosen


def preloading(library):
    """To be joined to an environment. ASan would otherwise insist on being loaded first."""
    asan = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": asan}


def with_fault(mocks, fault, step):
    return preloading(mocks / "faults.so") | {"FAULT": fault, "FAULT_AT": str(step)}
