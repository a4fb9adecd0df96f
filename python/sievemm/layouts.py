"""What packing would gain."""

from collections.abc import Sequence
from dataclasses import dataclass

from . import _core
from ._arrays import Array
from ._dtypes import dtype_name, multipliable
from .devices import device_index
from .errors import InputError
from .matrix import Matrix, Source
from .quantized import Quantized
from .weight import Layout, Precision


@dataclass(frozen=True)
class ProductEstimate:
    """Microseconds for a product in `layout` and in the dense layout, from the planner's model, not measured."""

    tokens: int
    layout: Layout
    us: float
    dense_us: float

    @property
    def speedup(self) -> float:
        return self.dense_us / self.us


@dataclass(frozen=True)
class Estimate:
    """The layouts that `pack` would hold, and why. `products` is empty for the CPU, which chooses by a rule."""

    device_name: str
    layouts: tuple[Layout, ...]
    nbytes: int
    dense_bytes: int
    fits: bool
    products: tuple[ProductEstimate, ...]
    reason: str


def estimate(
    w: Array | Matrix | Quantized,
    *,
    device: object = None,
    compute_capability: int | None = None,
    dtype: object = None,
    precision: Precision = "standard",
    tokens: Sequence[int] = (),
) -> Estimate:
    """What `pack` with these options would make of W. It reads W once, and packs nothing.

    Args:
        compute_capability: estimates for a typical GPU, which need not be here, in place of a device: 80 is an A100,
            86 an A10, 89 an L40S and 90 an H100.
    """
    if device is not None and compute_capability is not None:
        raise InputError("estimate takes a device or a compute capability. Drop one of them.")
    source = Source(w)
    index = None if compute_capability else source.home if device is None else device_index(device)
    name = multipliable(source.dtype, "W") if dtype is None else dtype_name(dtype)
    fields = _core.estimate(source.matrices, index, compute_capability or 0, name, precision, tokens, source.stream)
    fields["products"] = tuple(ProductEstimate(**one) for one in fields["products"])
    return Estimate(**fields)
