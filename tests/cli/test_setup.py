"""Which NVRTC scripts/setup installs. It runs in a copy, with a pip and an apt that do nothing."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT


def write_program(path, line=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("driver", "toolkits", "installs"),
    [(570, ["12.4"], True), (570, ["13.0"], True), (570, ["12.4", "12.8"], False), (580, ["12.4", "13.0"], False)],
)
def test_an_nvrtc_counts_only_if_it_suits_the_kernels_and_the_driver(tmp_path, driver, toolkits, installs):
    if any(Path("/usr/local").glob("cuda*/lib64/libnvrtc.so.12")):
        pytest.skip("a toolkit of CUDA 12 is installed")
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for program in (".venv/bin/pip", "bin/apt-get", "bin/sudo"):
        write_program(tmp_path / program)
    write_program(tmp_path / "bin/nvidia-smi", f"echo {driver}.86.10")
    for version in toolkits:
        for name in (f"libnvrtc.so.{version[:2]}", f"libnvrtc-builtins.so.{version}"):
            write_program(tmp_path / version / name)
    library_path = ":".join(str(tmp_path / version) for version in toolkits)
    environment = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "LD_LIBRARY_PATH": library_path}
    log = subprocess.run([tmp_path / "scripts/setup", "build"], env=environment, capture_output=True, check=True).stdout
    assert (b"nvrtc" in log, b"nvidia-cuda-nvrtc-cu12" in log) == (installs, installs)
