"""Brings a layer's input into the type of its weights, with an f32 scale for each token."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..errors import InputError
from .dense import FLOATS, InputRounding

_TINY = torch.finfo(torch.float32).tiny


def to_8_bits(
    x: Tensor,
    dtype: torch.dtype,
    rounding: InputRounding,
    input_scale: Tensor | None,
    over_ranks: Callable[[Tensor], Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """`over_ranks` takes the maximum over all ranks, if each has only a share of a token."""
    require_float(x.dtype)
    limits = _limits(dtype)
    x = x.detach().float()
    largest = x.abs().amax(-1, keepdim=True)
    if rounding == "token" and over_ranks is None:
        scale = (largest / limits.max).clamp(min=_TINY)
    else:
        shared = _shared_scale(largest, limits.max, rounding, over_ranks) if input_scale is None else input_scale
        scale = torch.where(largest.isfinite(), shared, torch.nan)  # clamping must not hide a NaN or an Inf
    return nearest(x / scale, dtype), scale.contiguous()


def require_float(dtype: torch.dtype) -> None:
    if dtype not in FLOATS:
        raise InputError(f"The input is {dtype}, but a quantised layer takes float16, bfloat16 or float32. Convert it.")


def nearest(x: Tensor, dtype: torch.dtype) -> Tensor:
    """In a type of 8 bits. It saturates, and ties go to the even value."""
    limits = _limits(dtype)
    x = x.clamp(limits.min, limits.max)
    return (x.round() if dtype == torch.int8 else x).to(dtype)


def _limits(dtype: torch.dtype) -> torch.iinfo | torch.finfo:
    return torch.iinfo(dtype) if dtype == torch.int8 else torch.finfo(dtype)


def _shared_scale(
    largest: Tensor, limit: float, rounding: InputRounding, over_ranks: Callable[[Tensor], Tensor] | None
) -> Tensor:
    largest = largest.nan_to_num(0, 0)  # one bad token must not spoil the others
    if rounding == "tensor" and largest.numel():
        largest = largest.amax().reshape(1)
    return ((largest if over_ranks is None else over_ranks(largest)) / limit).clamp(min=_TINY)


def to_float16(x: Tensor) -> tuple[Tensor, Tensor]:
    """For bfloat16, whose range is wider. The scale is a power of two, so it adds no rounding."""
    x = x.detach().float()
    largest = x.abs().amax(-1, keepdim=True).nan_to_num(0, 0)
    scale = torch.exp2(largest.log2().ceil() - 14).clamp(min=_TINY)
    return (x / scale).half(), scale.contiguous()
