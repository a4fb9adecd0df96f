import sys
from pathlib import Path

import pytest
import torch
from support import BINARY


@pytest.fixture(scope="session")
def ours():
    return BINARY.parents[1] / "lib/sievemm/libcusparseLt.so.0"


@pytest.fixture(scope="session")
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("no usable GPU")


@pytest.fixture(scope="session")
def nvidia(gpu):
    """The one that came with PyTorch. What it refuses depends on the GPU, and the drop-in follows it on Hopper."""
    found = [file for folder in sys.path for file in Path(folder).glob("nvidia/*/lib/libcusparseLt.so.0")]
    if not found or torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("no cuSPARSELt of NVIDIA's, or no Hopper GPU")
    return found[0]
