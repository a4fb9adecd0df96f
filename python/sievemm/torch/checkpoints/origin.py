"""What a loaded model remembers of its checkpoint."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ... import _core
from ..dense import FLOATS, Dense, InputRounding
from ..rounding import nearest
from .calibrated import Calibrated
from .stored_codes import MappedCodes, StoredCodes

ORIGIN = "_sievemm_origin"  # the model's attribute


@dataclass(frozen=True)
class Quantised:
    """How a weight is stored in 8 bits, or is to be rounded to them. `scale_names` are the tensors that say so."""

    dtype: torch.dtype
    weight_scale: Tensor
    input_scale: Tensor | None
    input_rounding: InputRounding
    is_transposed: bool
    scale_names: tuple[str, ...]
    calibrated: Calibrated | None = None

    def real(self, codes: Tensor) -> Tensor:
        return codes.float() * self._factors(codes.device)

    def weights(self, codes: Tensor) -> Dense:
        """Of codes that are [out, in]."""
        return Dense.of(codes, self.weight_scale, self.input_scale, self.input_rounding)

    def codes_of(self, weight: Tensor) -> Tensor | None:
        """The inverse, in whichever float types the weight has been since. None if it has changed."""
        if self.weight_scale.numel() not in (1, weight.shape[self.is_transposed]):
            return None
        if self.calibrated is not None and self._gives(codes := self.calibrated.codes().to(weight.device), weight):
            return codes  # in float16, the smallest can't be told apart
        codes = nearest((weight.float() / self._factors(weight.device)).nan_to_num(0), self.dtype)
        return codes if self._gives(codes, weight) else None

    def _gives(self, codes: Tensor, weight: Tensor) -> bool:
        real = self.real(codes)
        return any(torch.equal(real.to(dtype).to(weight.dtype), weight) for dtype in FLOATS)

    def to_store(self, codes: Tensor) -> Tensor:
        """A calibrated checkpoint gets floats again: its own, unless the codes have changed."""
        if self.calibrated is None:
            return codes
        is_same = torch.equal(self.calibrated.codes().float(), codes.cpu().float())
        return self.calibrated.floats() if is_same else self.real(codes)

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
    coded: dict[str, MappedCodes] = field(default_factory=dict)  # those that round their input are in both
    unused: dict[str, Tensor] = field(default_factory=dict)
    unused_codes: dict[str, StoredCodes] = field(default_factory=dict)

    @property
    def is_quantised(self) -> bool:
        return bool(self.quantised or self.coded or self.unused_codes)

    def dequantised(self) -> "Origin":
        """For a model whose weights are all floats from now on."""
        if not self.is_quantised:
            return self
        unused = {
            name: one for name, one in self.unused.items() if not (_core.is_scale(name) or name in self.quantised)
        }
        return replace(self, quantization=None, quantised={}, coded={}, unused=unused, unused_codes={})
