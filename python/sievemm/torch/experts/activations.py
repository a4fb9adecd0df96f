"""The activations of experts as plain functions, and which of those that the kernels know a function is."""

import math
from collections.abc import Callable, Iterator
from dataclasses import astuple
from functools import partial
from typing import get_args

import torch
from torch import Tensor
from torch.nn import functional

from ...errors import InputError
from .mixture import Activation, ClampedSwiglu, NamedActivation

_NAMED: dict[NamedActivation, Callable[[Tensor], Tensor]] = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu-tanh": partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
}
_CLAMPED, _FUNCTION = "clamped", "function"
_MIN_TRIALS = 4096
_FAR = 1e6  # beyond any limit


def applied(activation: Activation, gate: Tensor, *up: Tensor) -> Tensor:
    """Experts without gates have no second operand."""
    if callable(activation):
        return activation(gate, *up)
    return _NAMED[activation](gate) * up[0] if up else _NAMED[activation](gate)


def require_usable(activation: Activation, is_gated: bool, inner: Tensor) -> None:
    """`inner` is one token's, in the layer's type and on its device."""
    if not callable(activation) and activation not in _NAMED:
        names = ", ".join(get_args(NamedActivation))
        raise InputError(f"activation is {activation!r}. Choose {names} or a ClampedSwiglu, or give a function.")
    if isinstance(activation, ClampedSwiglu) and not is_gated:
        raise InputError("A ClampedSwiglu takes a gate and an up, but these experts have no gates. Name an activation.")
    with torch.inference_mode(False), torch.enable_grad():
        learns = applied(activation, *(torch.ones_like(inner) for _ in range(1 + is_gated))).requires_grad
    if learns:
        raise InputError(
            "The activation has parameters, which would get no gradient. Call requires_grad_(False) on them."
        )


def in_words(activation: Activation) -> str:
    """For an operator, which can take no function."""
    if type(activation) is ClampedSwiglu:
        return " ".join([_CLAMPED, *(repr(float(number)) for number in astuple(activation))])
    return _FUNCTION if callable(activation) else activation


def from_words(words: str) -> Activation:
    name, *numbers = words.split()
    if name == _FUNCTION:
        raise InputError(
            "The graph has the weights of experts whose activation is a Python function, but their layer is gone or "
            "the weights are a copy. Keep the layer, and call the graph with its own tensors."
        )
    return ClampedSwiglu(*map(float, numbers)) if name == _CLAMPED else next(one for one in _NAMED if one == name)


@torch.no_grad()
def recognised(function: Callable[..., Tensor], is_gated: bool, width: int) -> Activation:
    """The activation of the kernels that gives its values for operands of all sizes, or else the function itself."""
    chance, shape = torch.Generator().manual_seed(0), (1 + is_gated, -(-_MIN_TRIALS // width), width)
    normal, uniform = (
        draw(shape, generator=chance, dtype=torch.float64, device="cpu") for draw in (torch.randn, torch.rand)
    )
    operands = normal * _FAR**uniform**3  # most are small, where activations differ
    try:
        found = function(*operands.clone()).double()
    except RuntimeError:  # such as a kernel that only a GPU has
        return function
    for known in (*_NAMED, *(_clamped_like(function, width) if is_gated else ())):
        expected = applied(known, *operands)
        slack = 1e-6 * (expected.abs() + (operands[-1].abs() + 1 if is_gated else 1))  # it may work in float32
        if found.shape == expected.shape and ((found - expected).abs() <= slack).all():
            return known
    return function


def _clamped_like(function: Callable[..., Tensor], width: int) -> Iterator[ClampedSwiglu]:
    """The only one that it could be."""

    def at(gate: float, up: float) -> float:
        operands = (torch.full((1, width), one, dtype=torch.float64, device="cpu") for one in (gate, up))
        return float(function(*operands)[0, 0])

    small = 1 / 16
    slope = (at(small, small) - at(small, 0)) / small
    if 0 < slope < small:
        alpha, up_shift = math.log(slope / (small - slope)) / small, at(small, 0) / slope
        limit = at(small, _FAR) / slope - up_shift
        yield ClampedSwiglu(*(round(number, 8) for number in (limit, alpha, up_shift)))
