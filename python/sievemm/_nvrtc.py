"""Tells the library of the NVRTCs that pip has installed, which are not on the loader's path."""

import os
import sys

_PACKAGES = ("nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib")  # of CUDA 13 and 12


def locate() -> None:
    """Through the environment, so that the command and child processes find them too."""
    folders = [os.path.join(root, package) for root in filter(os.path.isabs, sys.path) for package in _PACKAGES]
    if found := list(filter(os.path.isdir, folders)):
        given = filter(None, os.environ.get("SIEVEMM_NVRTC_PATH", "").split(":"))
        os.environ["SIEVEMM_NVRTC_PATH"] = ":".join(dict.fromkeys([*given, *found]))
