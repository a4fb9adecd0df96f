"""The values that a weight format can hold, in PyTorch, so that a GPU can search and train on them."""

import json
import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from ... import _core
from ..._arrays import PYTORCH
from ..._dtypes import dtype_name
from ...quantization import quantize
from ...quantized import Group, Quantized, WeightFormat

_RANGES = {"int4": (-8, 7), "int8": (-128, 127), "e4m3": (-448, 448), "mxfp4": (-6, 6), "nvfp4": (-6, 6)}
_E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
_LARGEST_E4M3 = 448
# The shares of the scale that clips nothing, among which the best is sought.
_SHARES = {
    "int4": [1 - i / 25 for i in range(12)],
    "mxfp4": [1, 0.5],
    "nvfp4": [1, 0.93, 0.86, 1.08, 1.17, 1.33, 1.5],
}


@dataclass(frozen=True)
class Scales:
    """Each row has its own copy, also where rows share them."""

    values: Tensor  # [rows, groups, 1], with the matrix's scale in them
    zero_points: Tensor | None

    def to(self, device: torch.device | str) -> "Scales":
        return Scales(self.values.to(device), None if self.zero_points is None else self.zero_points.to(device))

    def rows(self, rows: slice) -> "Scales":
        return Scales(self.values[rows], None if self.zero_points is None else self.zero_points[rows])

    @staticmethod
    def joined(parts: "list[Scales]") -> "Scales":
        zero_points = [part.zero_points for part in parts if part.zero_points is not None]
        return Scales(torch.cat([part.values for part in parts]), torch.cat(zero_points) if zero_points else None)


@dataclass(frozen=True)
class Grid:
    """A weight is scale * level, where a level is a code less its zero point."""

    format: WeightFormat
    group_rows: int  # 0 stands for all
    group_columns: int
    has_zero_points: bool

    @classmethod
    def of(cls, format: WeightFormat, group: Group | None, zero_points: bool) -> Self:
        """`quantize` checks the options, and knows their defaults."""
        sample = quantize(torch.ones(1, 2, device="cpu"), format, group=group, zero_points=zero_points)
        rows, columns = json.loads(_core.to_plain_parts(sample._matrix)[0])["group"]
        return cls(sample.format, rows, columns, zero_points)

    def __str__(self) -> str:
        if self.format.endswith("fp4"):
            return self.format
        names = {(1, 0): "with a scale a row", (0, 0): "with a scale a matrix", (128, 128): "in blocks"}
        group = names.get((self.group_rows, self.group_columns), f"in groups of {self.group_columns}")
        return f"{self.format} {group}" + ", with zero points" * self.has_zero_points

    @property
    def has_free_scales(self) -> bool:
        """Whether each is one row's alone, and fine enough to learn."""
        return self.group_rows == 1 and not self.format.endswith("fp4")

    def grouped(self, w: Tensor) -> Tensor:
        """[rows, groups, width], with zeros after a short last group."""
        width = self.group_columns or w.shape[1]
        padded = nn.functional.pad(w, (0, -w.shape[1] % width)) if w.shape[1] % width else w
        return padded.reshape(len(w), -1, width)

    def nearest(self, x: Tensor, zero_points: Tensor | None) -> Tensor:
        """The level that is nearest to each weight over its scale."""
        low, high = _RANGES[self.format]
        if zero_points is not None:
            return (x.round() + zero_points).clamp_(low, high).sub_(zero_points)
        if self.format.startswith("int"):
            return x.round().clamp_(low, high)
        x = x.clamp(low, high)
        if self.format == "e4m3":
            return x.to(torch.float8_e4m3fn).float()
        size = x.abs()
        gap = torch.where(size < 2, 0.5, torch.where(size < 4, 1.0, 2.0))
        return (x / gap).round_().mul_(gap)

    def divisor(self, largest: float) -> float:
        """nvfp4's scale for a matrix with that largest weight. As a power of two, it rounds nothing."""
        if self.format != "nvfp4" or not largest:
            return 1
        return 2.0 ** min(math.floor(math.log2(_LARGEST_E4M3 * 4 / largest)), 100)

    def storable(self, scales: Tensor, dtype: torch.dtype, divisor: float = 1) -> Tensor:
        """The nearest that can be stored, above 0. For mxfp4, the next larger."""
        if self.format == "mxfp4":
            return scales.log2().ceil().clamp(-126, 127).exp2()
        if self.format == "nvfp4":
            return (scales * divisor).clamp(2**-9, _LARGEST_E4M3).to(torch.float8_e4m3fn).float() / divisor
        return scales.clamp(min=2**-24 if dtype == torch.float16 else 2**-100).to(dtype).float()

    def fit(self, w: Tensor, importance: Tensor | None, dtype: torch.dtype, divisor: float) -> Scales:
        """The scales with the least squared error, weighted by each column's importance. Without it, none clips."""
        low, high = _RANGES[self.format]
        groups = self.grouped(w)
        least = self._shared(groups.amin(2, keepdim=True).clamp(max=0), "amin")
        most = self._shared(groups.amax(2, keepdim=True).clamp(min=0), "amax")
        full = (most - least) / (high - low) if self.has_zero_points else torch.maximum(most / high, least / low)
        full = torch.where(full > 0, full, full.max())  # a scale near 0 would leave the range that kernels are fast in

        def scaled_by(share: float) -> Scales:
            values = self.storable(full * share, dtype, divisor)
            if not self.has_zero_points:
                return Scales(values, None)
            return Scales(values, (low - least * share / values).round().clamp(low, high))

        def error_of(scales: Scales) -> Tensor:
            assert importance is not None
            errors = self.nearest(groups / scales.values, scales.zero_points).mul_(scales.values).sub_(groups)
            return self._shared(errors.square_().mul_(self.grouped(importance[None])).sum(2, keepdim=True), "sum")

        best = scaled_by(1)
        if importance is None or self.format not in _SHARES:
            return best
        least_error = error_of(best)
        for scales in map(scaled_by, _SHARES[self.format][1:]):
            error = error_of(scales)
            is_better, least_error = error < least_error, torch.minimum(error, least_error)
            best.values.copy_(torch.where(is_better, scales.values, best.values))
            if best.zero_points is not None and scales.zero_points is not None:
                best.zero_points.copy_(torch.where(is_better, scales.zero_points, best.zero_points))
        return best

    def _shared(self, of_rows: Tensor, reduction: str) -> Tensor:
        """Reduces over the rows of each group, and gives each row the result."""
        if self.group_rows == 1:
            return of_rows
        bands = of_rows.split(self.group_rows or len(of_rows))
        return torch.cat([getattr(band, reduction)(0, keepdim=True).expand_as(band) for band in bands])

    def quantized(self, levels: Tensor, scales: Scales, dtype: torch.dtype, divisor: float) -> Quantized:
        """`levels` is [rows, columns]."""
        tops = slice(None, None, self.group_rows or len(levels))
        parts = {"_scale": self._stored_scales(scales.values[tops, :, 0], dtype, divisor)}
        if scales.zero_points is not None:
            parts["_zero_point"] = scales.zero_points[tops, :, 0].to(torch.int8)
            levels = (self.grouped(levels) + scales.zero_points).flatten(1)[:, : levels.shape[1]]
        if self.format == "nvfp4":
            parts["_global_scale"] = levels.new_tensor([divisor])
        parts[""] = self._stored_codes(levels)
        description = {
            "format": self.format,
            "group": [self.group_rows, self.group_columns],
            "dtype": dtype_name(dtype),
            "shape": list(levels.shape),
            "batch": None,
            "divides": self.format == "nvfp4",  # as compressed-tensors does
        }
        plain = {
            name: (
                dtype_name(part.dtype),
                list(part.shape),
                part.contiguous().view(torch.uint8).cpu().numpy().tobytes(),
            )
            for name, part in parts.items()
        }
        return Quantized(_core.from_plain_parts(json.dumps(description), plain), PYTORCH)

    def _stored_scales(self, scales: Tensor, dtype: torch.dtype, divisor: float) -> Tensor:
        if self.format == "mxfp4":
            return (scales.log2().round() + 127).to(torch.uint8).view(torch.float8_e8m0fnu)
        return (scales * divisor).to(torch.float8_e4m3fn if self.format == "nvfp4" else dtype)

    def _stored_codes(self, codes: Tensor) -> Tensor:
        if self.format in ("int8", "e4m3"):
            return (codes + 0.0).to(torch.int8 if self.format == "int8" else torch.float8_e4m3fn)  # no -0
        codes = nn.functional.pad(codes, (0, codes.shape[1] % 2))
        if self.format == "int4":
            halves = (codes + 8).to(torch.uint8)
        else:
            halves = (torch.bucketize(codes.abs(), codes.new_tensor(_E2M1)) + 8 * (codes < 0)).to(torch.uint8)
        return halves[:, 0::2] | halves[:, 1::2] << 4
