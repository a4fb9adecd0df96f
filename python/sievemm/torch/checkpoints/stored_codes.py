"""A weight in one of the quantised formats of checkpoints, as its checkpoint has it."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from ... import _core
from ..._arrays import PYTORCH
from ...quantized import Quantized
from ..dense import FLOATS


@dataclass(frozen=True)
class StoredCodes:
    values: Quantized
    tensors: dict[str, Tensor]  # that hold it in the checkpoint's format; none in sievemm's own
    is_transposed: bool  # in the model


@dataclass(frozen=True)
class MappedCodes:
    """They stay in the mapped files, since only saving needs them again. A pickle does without them."""

    reader: _core.CheckpointReader | None
    name: str
    scale_names: tuple[str, ...]  # of its input and output

    def read(self) -> StoredCodes:
        assert self.reader is not None
        values = Quantized(self.reader.read_matrix(self.name))
        tensors = {name: PYTORCH.adopt(one) for name, one in self.reader.stored_tensors(self.name).items()}
        return StoredCodes(values, tensors, self.reader.is_transposed_in_model(self.name))

    def are(self, weight: Tensor) -> bool:
        """Whether a tensor of the model has their real values, in whichever float types it has been since."""
        if self.reader is None:
            return False
        real, weight = PYTORCH.adopt(self.reader.real_values(self.name)), weight.cpu()
        return any(torch.equal(real.to(dtype).to(weight.dtype), weight) for dtype in reversed(FLOATS))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedCodes, (None, self.name, self.scale_names)
