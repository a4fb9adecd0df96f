"""What a loaded model remembers of its checkpoint."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .. import _core
from .dense import FLOATS, InputRounding

ORIGIN = "_sievemm_origin"  # the model's attribute


@dataclass(frozen=True)
class Quantised:
    """How a weight is stored in 8 bits. `scale_names` are the tensors that say so."""

    dtype: torch.dtype
    weight_scale: Tensor
    input_scale: Tensor | None
    input_rounding: InputRounding
    is_transposed: bool
    scale_names: tuple[str, ...]

    def real(self, codes: Tensor) -> Tensor:
        return codes.float() * self._factors(codes.device)

    def codes_of(self, weight: Tensor) -> Tensor | None:
        """The inverse, in whichever float types the weight has been since. None if it has changed."""
        if self.weight_scale.numel() not in (1, weight.shape[self.is_transposed]):
            return None
        limits = torch.iinfo(self.dtype) if self.dtype == torch.int8 else torch.finfo(self.dtype)
        codes = (weight.float() / self._factors(weight.device)).nan_to_num(0).clamp(limits.min, limits.max)
        codes = (codes.round() if self.dtype == torch.int8 else codes).to(self.dtype)
        real = self.real(codes)
        return codes if any(torch.equal(real.to(dtype).to(weight.dtype), weight) for dtype in FLOATS) else None

    def _factors(self, device: torch.device) -> Tensor:
        return (self.weight_scale if self.is_transposed else self.weight_scale[:, None]).to(device)


@dataclass
class Origin:
    """What a loaded model does not hold of its checkpoint, and needs to be saved as it came."""

    folder: Path | None = None
    quantization: dict[str, Any] | None = None
    names: dict[str, str] = field(default_factory=dict)  # the stored name for each of the model's that has one
    loaded: set[str] = field(default_factory=set)  # the model's names, also those that were cut or joined
    quantised: dict[str, Quantised] = field(default_factory=dict)
    unused: dict[str, Tensor] = field(default_factory=dict)

    def dequantised(self) -> "Origin":
        """For a model whose weights are all floats from now on."""
        if not self.quantised:
            return self
        unused = {
            name: one for name, one in self.unused.items() if not (_core.is_scale(name) or name in self.quantised)
        }
        return replace(self, quantization=None, quantised={}, unused=unused)
