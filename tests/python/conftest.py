import os

import pytest
import sievemm

# No test may depend on the user's tuning records or precompiled kernels, and few need a kernel for every token count.
os.environ.update(SIEVEMM_TUNING="off", SIEVEMM_PRECOMPILED_DIR="", SIEVEMM_WARM_UP="off")


@pytest.fixture
def gpu():
    if not any(found.device == "cuda:0" and not found.why_unusable for found in sievemm.devices()):
        pytest.skip("no usable GPU")
    return "cuda:0"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")


def pytest_collection_modifyitems(items):
    """So that `-m gpu` selects the cases that need one."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "gpu" in item.fixturenames or parameters.get("device") == "cuda":
            item.add_marker("gpu")
