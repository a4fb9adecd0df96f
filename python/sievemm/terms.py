"""The parts of the operation around the product."""

import math
from numbers import Real
from typing import Any, Literal, TypedDict

from . import _core
from ._arrays import NUMPY, Array, borrow, converted, moved
from .devices import CPU
from .errors import InputError

_FACTORS = ("alpha", "w_scale", "x_scale", "beta", "out_scale")
_BIAS_TYPES = ("f16", "bf16", "f32")
_C_TYPES = (*_BIAS_TYPES, "e4m3", "e5m2", "s8", "s32")
_ROUNDS_TO_ZERO, _ROUNDS_TO_INF = 2.0**-150, 2.0**128 - 2.0**103  # in float32


class Terms(TypedDict, total=False):
    """The keywords of `matmul`, `Plan.run` and `verify`:

        Y = clamp(out_scale * activation(alpha * x_scale[n] * w_scale[m] * (X @ W.T) + beta[m] * c + bias[m]))

    It is computed in float32 and rounded once. A factor is a number or an array, which is read when the product runs:
    one value, or for `w_scale` and `beta` one for each row of W, and for `x_scale` one for each token. `c`
    needs a `beta`.

    With `gated`, W's even rows are gates and its odd ones ups, and Y has a column for each pair: the gate's activation
    is multiplied by the up before `out_scale`. `c` and the other terms keep a value for each row.
    """

    alpha: float | Array
    w_scale: float | Array
    x_scale: float | Array
    beta: float | Array
    c: Array
    bias: Array
    activation: Literal["relu", "gelu", "gelu-tanh", "silu"] | None
    gated: bool
    out_scale: float | Array
    clamp: tuple[float, float] | None


def with_scale(terms: Terms, scale: _core.Tensor | None) -> Terms:
    """With the scale that W brings along. The caller may have given it too."""
    if scale is None:
        return terms
    given, alpha = terms.get("w_scale"), terms.get("alpha")
    if given is not None and not _has_values(given, scale):
        raise InputError("W comes with its scale, and w_scale gives another. Give a further factor as alpha.")
    if given is None and alpha is not None and not isinstance(alpha, Real) and _has_values(alpha, scale):
        return terms
    return terms | {"w_scale": scale}


def _has_values(factor: float | Array, scale: _core.Tensor) -> bool:
    """One number stands for a row of equal ones."""
    given, own = (NUMPY.adopt(converted(borrow(one, "The scale"), "f32", 0)).ravel() for one in (factor, scale))
    return (given.size == own.size or min(given.size, own.size) == 1) and bool((given == own).all())


class BoundTerms:
    """Terms as the library takes them. Host arrays go to `device`, and a type that it does not take becomes float32."""

    def __init__(self, terms: Terms, device: int, stream: int) -> None:
        if unknown := terms.keys() - Terms.__annotations__.keys():
            raise TypeError(
                f"'{min(unknown)}' is not a keyword here. The terms are {', '.join(Terms.__annotations__)}."
            )
        self._device, self._stream = device, stream
        self.has_copies = False
        given: dict[str, Any] = {name: value for name, value in terms.items() if value is not None}
        if "c" in given and "beta" not in given:
            raise InputError("c has no effect without beta. Give beta=1 to add it as it is.")
        for name, value in given.items():
            if name in _FACTORS:
                given[name] = _number(value, name) if isinstance(value, Real) else self._tensor(value, name, ("f32",))
            elif name in ("bias", "c"):
                given[name] = self._tensor(value, name, _BIAS_TYPES if name == "bias" else _C_TYPES)
        self.core = _core.Terms(**given)

    def _tensor(self, array: Array, name: str, dtypes: tuple[str, ...]) -> _core.Tensor:
        borrowed = borrow(array, name, self._stream)
        tensor = borrowed if borrowed.dtype in dtypes else converted(borrowed, "f32", self._stream)
        if tensor.device == CPU:
            tensor = moved(tensor, self._device, self._stream)
        self.has_copies |= tensor is not borrowed
        return tensor


def _number(value: Real, name: str) -> float:
    number = float(value)
    if 0 < abs(number) <= _ROUNDS_TO_ZERO or _ROUNDS_TO_INF <= abs(number) < math.inf:
        raise InputError(
            f"{name} is {number}, which does not fit float32, in which the terms are computed. Keep its magnitude "
            "from 1e-45 to 3e38."
        )
    return number
