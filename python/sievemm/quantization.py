"""Rounds weights to 4 or 8 bits."""

from . import _core
from ._arrays import Array, library_of
from ._dtypes import multipliable
from .errors import InputError
from .matrix import Matrix, Source, row_scale
from .quantized import Group, Quantized, WeightFormat


def quantize(
    w: Array | Matrix, format: WeightFormat = "int4", *, group: Group | None = None, zero_points: bool = False
) -> Quantized:
    """Rounds W[m,k], or a stack [batch,m,k], to the nearest values that the format can hold. A zero stays zero.

    Args:
        group: what shares a scale. The integers take 32, 64 or 128 weights along k, "row" or "matrix", and e4m3 takes
            "row", "matrix" or "block", which is 128x128. By default it is 128 for int4, and "row" in 8 bits.
        zero_points: gives each group of integers a zero point, so that its codes cover just its own range.
    """
    if row_scale(w) is not None:
        raise InputError("W comes with a scale, so it is quantised already. Use it as it is.")
    source = Source(w)
    device = source.device
    if source.on_host().dtype == "f64":
        source.convert(multipliable(source.dtype, "W"))
    matrix = _core.quantize(
        source.matrices, source.is_batch, format, None if group is None else str(group), zero_points
    )
    return Quantized(matrix, library_of(w), device)
