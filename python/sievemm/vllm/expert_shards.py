"""Which stored weights belong where in this rank's stack of experts.

As for a linear layer, vLLM's own loader says so: it is given numbers in place of the rows, or of down's columns.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from ..torch.coded import Weights
from .shards import block_of, runs_of

_STEP = 1 << 32  # from the numbers of one stored matrix to those of the next


class StackShards:
    """Notes what the model hands over. Nothing is read until all of it has come."""

    def __init__(self, shape: tuple[int, int, int], is_down: bool) -> None:
        self._shape, self._axis = shape, int(is_down)
        self._matrices: list[Tensor] = []
        numbers = torch.full((shape[0], shape[1 + self._axis]), -1, device="cpu")
        self._numbers = torch.nn.Parameter(numbers.unsqueeze(2 - self._axis), False)

    @property
    def is_complete(self) -> bool:
        return bool(self._numbers.numpy().min() >= 0)

    @property
    def is_touched(self) -> bool:
        return bool(self._numbers.numpy().max() >= 0)

    def emptied(self) -> "StackShards":
        return StackShards(self._shape, bool(self._axis))

    def load(self, layer: Any, loaded: Tensor, *args: Any, **kwargs: Any) -> Any:
        """One expert's layer or a stack of them, with the rest of what the model gave the weight's loader."""
        moe = layer.moe_config
        expected = (moe.intermediate_size_per_partition * moe.tp_size, moe.hidden_dim)[:: -1 if self._axis else 1]
        if loaded.ndim not in (2, 3) or loaded.shape[-2:] != expected:
            raise _misfit(loaded, expected)
        numbers = self._numbered(loaded).unsqueeze(-1 - self._axis)
        return layer.weight_loader(self._numbers, numbers, *args, **kwargs)

    def copy(self, loaded: Tensor) -> None:
        """The whole of this rank's stack, which the model has cut out by itself."""
        if loaded.shape != self._shape:
            raise _misfit(loaded, self._shape)
        self._numbers.data.copy_(self._numbered(loaded).view_as(self._numbers))

    def _numbered(self, loaded: Tensor) -> Tensor:
        first = len(self._matrices)
        self._matrices += loaded.unbind() if loaded.ndim == 3 else [loaded]
        starts = torch.arange(first, len(self._matrices), device="cpu").view(*loaded.shape[:-2], 1) * _STEP
        return starts + torch.arange(loaded.shape[self._axis - 2], device="cpu")

    def experts(self) -> Iterator[list[Weights]]:
        """Each one's layers from the top down, on the host."""
        for numbers in self._numbers.flatten(1):
            runs = list(runs_of(numbers).values())
            if self._axis == 1 and len(runs) > 1:
                raise InputError("the model joins an expert's down from several tensors. Serve it without sievemm.")
            yield [self._block(run) for run in runs]

    def _block(self, run: range) -> Weights:
        index, start = divmod(run.start, _STEP)
        own, whole = range(start, start + len(run)), range(self._shape[2 - self._axis])
        return block_of(self._matrices[index], *((whole, own) if self._axis else (own, whole)))


def _misfit(loaded: Tensor, expected: tuple[int, ...]) -> InputError:
    return InputError(
        f"the checkpoint's weight is {tuple(loaded.shape)}, which does not fit experts of {expected}. Check that "
        "config.json is of this checkpoint."
    )
