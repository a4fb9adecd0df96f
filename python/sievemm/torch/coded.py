"""A layer's weights while they are not packed, as codes with scales that multiply an input which is not rounded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar, Self, TypeAlias

import torch
from torch import Tensor

from .. import _core
from .._arrays import PYTORCH, borrow
from .._dtypes import dtype_name
from ..devices import device_name
from ..errors import InputError
from ..quantized import Quantized
from ..weight import Layout
from .dense import Dense, InputRounding

LAYOUTS_OF_CODES = ("auto", "dense", "2:4", "bitmap")
_GATHER_SPARSITY = 0.9  # from here on that layout is the fastest, and it takes no codes


@dataclass(frozen=True)
class Coded:
    """Serves wherever a Dense does. The codes are on the host, whatever the layer's `device` is."""

    values: Quantized
    device: torch.device

    weight_scale: ClassVar[None] = None
    input_scale: ClassVar[None] = None
    input_rounding: ClassVar[InputRounding] = "none"
    is_quantised: ClassVar[bool] = True

    @classmethod
    def of(cls, matrix: _core.Matrix, device: torch.device) -> Self:
        return cls(Quantized(matrix, PYTORCH), device)

    @classmethod
    def given(cls, values: Quantized) -> Self:
        """For the device that they were quantised from."""
        return cls.of(values._matrix, torch.device(device_name(values._device)))

    @property
    def matrix(self) -> _core.Matrix:
        return self.values._matrix

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def sparsity(self) -> float:
        return fmean(_core.statistics(matrix)["sparsity"] for matrix in _core.unstacked(self.matrix))

    @property
    def float_dtype(self) -> torch.dtype:
        dtype: torch.dtype = PYTORCH.dtype(self.values.dtype)
        return dtype

    def operand_dtype(self, layer_dtype: torch.dtype | None) -> torch.dtype:
        return layer_dtype or self.float_dtype

    def simplest(self) -> "Weights":
        """A Dense, if it is one matrix, and 8-bit values and a scale for each row say it all."""
        if len(self.shape) == 3 or (parts := _core.codes_and_scales(self.matrix)) is None:
            return self
        codes, scales = map(PYTORCH.adopt, parts)
        return Dense.of(codes.to(self.device), scales, None, "none")

    def to(self, device: torch.device, dtype: torch.dtype) -> "Coded":
        return Coded.of(self.matrix.with_dtype(dtype_name(dtype)), device)

    def copy_to(self, device: torch.device) -> "Coded":
        return Coded(self.values, device)  # packing copies

    def rows(self, rows: slice) -> "Coded":
        return Coded.of(_core.rows_of(self.matrix, *rows.indices(self.shape[0])[:2]), self.device)

    def columns(self, columns: slice) -> "Coded":
        return Coded.of(_core.columns_of(self.matrix, *columns.indices(self.shape[1])[:2]), self.device)

    def interleaved_halves(self) -> "Coded":
        return Coded.of(_core.interleaved_halves(self.matrix), self.device)

    def separated_halves(self) -> "Coded":
        return Coded.of(_core.separated_halves(self.matrix), self.device)

    def unstacked(self) -> list["Coded"]:
        return [Coded.of(matrix, self.device) for matrix in _core.unstacked(self.matrix)]

    def times(self, factor: Callable[[Tensor], Tensor]) -> Dense:
        """In floats, since a scale of 8 or 16 bits could not hold its product."""
        return Dense(factor(self.dequantised(torch.float32)).to(self.float_dtype))

    def dequantised(self, dtype: torch.dtype) -> Tensor:
        real: Tensor = self.values.dequantize()
        return real.to(dtype).to(self.device)

    def stacks_on(self, other: object) -> bool:
        return (
            isinstance(other, Coded) and self.device == other.device and _core.can_join_rows(other.matrix, self.matrix)
        )

    def above(self, others: Sequence[Self]) -> "Coded":
        return Coded.of(_core.joined_rows([self.matrix, *(other.matrix for other in others)]), self.device)


Weights: TypeAlias = Dense | Coded


def stacked(parts: Sequence[Weights]) -> Weights:
    """Of parts that each `stacks_on` the first."""
    return parts[0].above(parts[1:]) if parts[1:] else parts[0]  # type: ignore[arg-type]


def coded_stack(experts: Sequence[Sequence[Weights]], device: torch.device, dtype: torch.dtype) -> Coded | None:
    """Of each expert's layers, one below the other. None unless all are quantised, and in one way."""
    matrices = []
    for layers in experts:
        parts = [part for layer in layers if (part := _as_codes(layer, dtype)) is not None]
        if len(parts) < len(layers) or not all(part.stacks_on(parts[0]) for part in parts):
            return None
        matrices.append((parts[0].above(parts[1:]) if parts[1:] else parts[0]).matrix)
    try:
        return Coded.of(_core.stacked(matrices), device)
    except InputError:  # they differ
        return None


def _as_codes(weights: Weights, dtype: torch.dtype) -> Coded | None:
    """On the host, and for an input that is not rounded. No format of codes holds floats, or e5m2."""
    host = torch.device("cpu")
    if isinstance(weights, Coded):
        return weights.to(host, dtype)
    if weights.weight_scale is None or weights.values.dtype == torch.float8_e5m2:
        return None
    parts = weights.values, weights.weight_scale[:, None]
    codes, scales = (borrow(part.cpu().contiguous(), "The weight") for part in parts)
    return Coded.of(_core.with_row_scales(codes, scales, dtype_name(dtype)), host)


def has_kernel_for_codes(device: torch.device, dtype: torch.dtype) -> bool:
    return device.type == "cpu" or dtype != torch.float32


def to_pack(weights: Weights, device: torch.device, dtype: torch.dtype | None, layout: Layout) -> Weights:
    """The same weights as they are best packed for a layer. 8-bit values stay codes wherever a kernel takes those."""
    dtype = weights.operand_dtype(dtype)
    takes_codes = has_kernel_for_codes(device, dtype) and layout in LAYOUTS_OF_CODES
    if isinstance(weights, Coded):
        return weights.to(device, dtype) if takes_codes else weights.to(device, dtype).simplest()
    if weights.weight_scale is None:
        return weights
    may_be_coded = weights.input_rounding == "none" and takes_codes
    if not may_be_coded or (layout == "auto" and weights.sparsity() >= _GATHER_SPARSITY):
        return weights.to(device, dtype)
    return (_as_codes(weights, dtype) or weights).to(device, dtype)
