"""Element types. Inside the package a type is sievemm's name for it, such as "bf16"."""

import importlib
import warnings
from functools import cache
from typing import Any

import numpy as np

from . import _core
from .errors import ConversionWarning, InputError

# NumPy, ml_dtypes, PyTorch and CuPy agree on these names.
LONG_NAMES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e4m3fnuz": "float8_e4m3fnuz",
    "e5m2fnuz": "float8_e5m2fnuz",
    "e8m0": "float8_e8m0fnu",
    "e2m1": "float4_e2m1fn",
    "e2m3": "float6_e2m3fn",
    "e3m2": "float6_e3m2fn",
    "bool": "bool",
    "c64": "complex64",
    **{f"s{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_SHORT_NAMES = {long: short for short, long in LONG_NAMES.items()}


def dtype_name(dtype: object) -> str:
    """Takes a name, or a type of NumPy, ml_dtypes, PyTorch or JAX."""
    if isinstance(dtype, type | np.dtype):
        dtype = _numpy_name(dtype)
    text = str(dtype).removeprefix("torch.")
    return _SHORT_NAMES.get(text) or _core.parse_dtype(text)


@cache
def _numpy_name(dtype: Any) -> str:
    return str(np.dtype(dtype).name)


@cache
def numpy_dtype(dtype: str) -> np.dtype[Any]:
    name = LONG_NAMES[dtype]
    if not name.startswith(("bfloat", "float4_", "float6_", "float8_")):
        return np.dtype(name)
    try:
        scalar: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), name)
    except ImportError:
        raise InputError(f"NumPy has no {dtype}. Install ml_dtypes, or ask for another type.") from None
    return np.dtype(scalar)


def multipliable(dtype: str, what: str, depth: int = 1) -> str:
    """The type that an operand is multiplied in. The user's own code is `depth` calls above the caller."""
    if _core.output_types(dtype):
        return dtype
    message = f"{what} is {LONG_NAMES[dtype]}, and is multiplied as float32. Convert it first to avoid this copy."
    warnings.warn(message, ConversionWarning, stacklevel=depth + 2)
    return "f32"
