"""A layer's weights while they are not packed, as a tensor. coded.py has those that a Quantized holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias, get_args

import torch
from torch import Tensor

from ..errors import InputError

FLOATS = (torch.float16, torch.bfloat16, torch.float32)
QUANTISED = (torch.int8, torch.float8_e4m3fn, torch.float8_e5m2)

# What an 8-bit layer divides its input by before it rounds it: nothing is rounded; each token's largest magnitude; the
# largest of all tokens; or the stored input_scale.
InputRounding: TypeAlias = Literal["none", "token", "tensor", "fixed"]
INPUT_ROUNDINGS: tuple[InputRounding, ...] = get_args(InputRounding)


@dataclass(frozen=True)
class Dense:
    values: Tensor  # [out, in], or of floats a stack [experts, out, in]
    weight_scale: Tensor | None = None  # f32 [out], exactly if the values have 8 bits
    input_scale: Tensor | None = None  # f32 [1], exactly if the rounding is "fixed"
    input_rounding: InputRounding = "none"

    @classmethod
    def of(
        cls,
        values: Tensor,
        weight_scale: Tensor | float | None = None,
        input_scale: Tensor | float | None = None,
        input_rounding: InputRounding | None = None,
    ) -> Self:
        """Checks what a user gave."""
        if values.ndim != 2 or values.dtype not in FLOATS + QUANTISED:
            raise InputError(
                f"The weight is {values.dtype} {tuple(values.shape)}, but a layer takes a matrix of float16, bfloat16, "
                "float32, int8, float8_e4m3fn or float8_e5m2. Convert it."
            )
        if (values.dtype in QUANTISED) != (weight_scale is not None) or (
            weight_scale is None and input_scale is not None
        ):
            raise InputError(
                f"The weight is {values.dtype}, but 8-bit weights need a weight_scale, and only they take scales."
            )
        allowed: Sequence[InputRounding] = ("token", "tensor", "none") if input_scale is None else ("fixed",)
        allowed = ("none",) if weight_scale is None else allowed
        if input_rounding not in (None, *allowed):
            raise InputError(
                f"input_rounding is {input_rounding!r}, but with these scales it can be {' or '.join(allowed)}. Only "
                "8-bit layers round their input, and 'fixed' goes with an input_scale."
            )
        rows = values.shape[0]
        return cls(
            values.detach(),
            _scale(weight_scale, "weight_scale", rows, values),
            _scale(input_scale, "input_scale", 1, values),
            input_rounding or allowed[0],
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    @property
    def device(self) -> torch.device:
        return self.values.device

    @property
    def is_quantised(self) -> bool:
        return self.weight_scale is not None

    def sparsity(self) -> float:
        values = self.values
        if values.dtype.is_floating_point and values.dtype in QUANTISED:  # PyTorch can't count them; -0 is a zero
            values = values.view(torch.uint8) & 0x7F
        parts = values if values.ndim == 3 else [values]  # counting takes memory for each element
        return 1 - int(sum(map(torch.count_nonzero, parts))) / values.numel() if values.numel() else 0

    @property
    def float_dtype(self) -> torch.dtype | None:
        """The type of a layer's input and output, unless it is quantised."""
        return self.values.dtype if self.weight_scale is None else None

    def operand_dtype(self, layer_dtype: torch.dtype | None) -> torch.dtype:
        """The type that the product takes, in a layer of that type."""
        is_widened = self.weight_scale is not None and self.input_rounding == "none"
        return (layer_dtype or torch.get_default_dtype()) if is_widened else self.values.dtype

    def to(self, device: torch.device, dtype: torch.dtype) -> "Dense":
        """8-bit values stay as they are."""
        if self.weight_scale is None:
            return Dense(self.values.to(device, dtype))
        input_scale = None if self.input_scale is None else self.input_scale.to(device)
        return Dense(self.values.to(device), self.weight_scale.to(device), input_scale, self.input_rounding)

    def rows(self, rows: slice) -> "Dense":
        scale = None if self.weight_scale is None else self.weight_scale[rows]
        return replace(self, values=self.values[rows], weight_scale=scale)

    def columns(self, columns: slice) -> "Dense":
        return replace(self, values=self.values[:, columns])

    def interleaved_halves(self) -> "Dense":
        return self._with_rows_in(2, -1)

    def separated_halves(self) -> "Dense":
        return self._with_rows_in(-1, 2)

    def _with_rows_in(self, *grid: int) -> "Dense":
        scale = None if self.weight_scale is None else _by_columns(self.weight_scale, 0, grid)
        return replace(self, values=_by_columns(self.values, self.values.ndim - 2, grid), weight_scale=scale)

    def unstacked(self) -> list["Dense"]:
        return [Dense(matrix) for matrix in self.values]

    def copy_to(self, device: torch.device) -> "Dense":
        values = self.values.to(device, copy=True, memory_format=torch.contiguous_format)
        if self.weight_scale is None:
            return Dense(values)
        return Dense.of(values, self.weight_scale, self.input_scale, self.input_rounding)

    def times(self, factor: Callable[[Tensor], Tensor]) -> "Dense":
        """`factor` multiplies a tensor by a number."""
        if self.weight_scale is None:
            return Dense(factor(self.values))
        return replace(self, weight_scale=factor(self.weight_scale))

    def dequantised(self, dtype: torch.dtype) -> Tensor:
        return (self.values if self.weight_scale is None else self.values.float() * self.weight_scale[:, None]).to(
            dtype
        )

    def stacks_on(self, other: object) -> bool:
        """Whether both can be rows of one matrix."""
        if not isinstance(other, Dense):
            return False
        kinds = [
            (
                one.values.shape[1],
                one.values.dtype,
                one.values.device,
                one.input_scale is None or one.input_scale.tolist(),
                one.input_rounding,
            )
            for one in (self, other)
        ]
        return kinds[0] == kinds[1]

    def above(self, others: Sequence[Self]) -> "Dense":
        parts = self, *others
        scales = [part.weight_scale for part in parts if part.weight_scale is not None]
        values = torch.cat([part.values for part in parts])
        return replace(self, values=values, weight_scale=torch.cat(scales) if scales else None)


def interleaved(halves: Tensor, dim: int) -> Tensor:
    """Takes an element from the first half and one from the second in turn."""
    return _by_columns(halves, dim, (2, -1))


def _by_columns(tensor: Tensor, dim: int, grid: Sequence[int]) -> Tensor:
    """Reads a dimension as a grid, and then lists that column by column."""
    return torch.unflatten(tensor, dim, grid).transpose(dim, dim + 1).flatten(dim, dim + 1)


def _scale(scale: Tensor | float | None, name: str, count: int, values: Tensor) -> Tensor | None:
    if scale is None:
        return None
    scale = torch.as_tensor(scale).detach().to(values.device, torch.float32)
    if scale.numel() != 1 and tuple(scale.shape) not in ((count,), (count, 1)):
        each = f", or one for each of the {count} rows" if count > 1 else ""
        raise InputError(f"{name} is {tuple(scale.shape)}, but it must be one number{each}. Quantise it that way.")
    return scale.reshape(-1).expand(count).clone()
