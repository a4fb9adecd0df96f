"""Multiplies by pruned and quantised weights, on the CPU or an NVIDIA GPU: Y[n,m] = X[n,k] @ W[m,k].T

    pruned = sievemm.prune(weight, sparsity=0.7)  # or sievemm.quantize(weight, "int4")
    w = sievemm.pack(pruned)
    y = sievemm.matmul(w, x, bias=b)
    assert sievemm.verify(pruned, x, y, bias=b).ok

An array is NumPy's, PyTorch's, CuPy's, or any other with DLPack. A weight may also be a scipy.sparse matrix.
`sievemm.torch` has the layer and the model loader for PyTorch.
"""

from . import _core, _nvrtc
from .devices import DeviceInfo, devices
from .errors import ConversionWarning, Error, InputError, PlatformError
from .files import Tensors, load, load_matrix, save
from .layouts import Estimate, ProductEstimate, estimate
from .matrix import Matrix, Statistics, statistics
from .product import Plan, grouped_matmul, matmul
from .pruning import PatternCheck, check, prune
from .quantization import quantize
from .quantized import Quantized
from .terms import Terms
from .verification import Diagnosis, JudgedElement, Verification, verify
from .weight import Weight, from_buffer, pack, to_buffer, unpack

__version__ = _core.version
__all__ = [
    "ConversionWarning",
    "DeviceInfo",
    "Diagnosis",
    "Error",
    "Estimate",
    "InputError",
    "JudgedElement",
    "Matrix",
    "PatternCheck",
    "Plan",
    "PlatformError",
    "ProductEstimate",
    "Quantized",
    "Statistics",
    "Tensors",
    "Terms",
    "Verification",
    "Weight",
    "check",
    "devices",
    "estimate",
    "from_buffer",
    "grouped_matmul",
    "load",
    "load_matrix",
    "matmul",
    "pack",
    "prune",
    "quantize",
    "save",
    "statistics",
    "to_buffer",
    "unpack",
    "verify",
]

_nvrtc.locate()
