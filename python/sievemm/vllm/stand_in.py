"""A checkpoint's matrix or stack as a model's `load_weights` sees it. It is expanded only if its values are read."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .._arrays import PYTORCH
from ..torch.checkpoints.origin import Quantised
from ..torch.checkpoints.stored import Checkpoint
from ..torch.coded import Coded, Weights
from ..torch.dense import Dense

TAKES_COPY = "takes_copy"  # an attribute of a parameter: the function that gets a stand-in which is copied into it

_HOST = torch.device("cpu")
_VIEWS = {"alias", "detach", "view", "permute", "t", "transpose"}
_VIEWS |= {"chunk", "narrow", "slice", "split", "split_with_sizes"}
_VIEWS |= {"select", "squeeze", "unbind", "unsqueeze"}


class StoredMatrix:
    def __init__(self, checkpoint: Checkpoint, name: str, shape: tuple[int, ...]) -> None:
        self._checkpoint, self.name, self.shape = checkpoint, name, shape
        self._layer = name.removesuffix(".weight")
        self.is_transposed = checkpoint.reader.is_transposed_in_model(name)

    @cached_property
    def values(self) -> Tensor:
        """Kept, since the model may change them in place."""
        return self._checkpoint.real(self.name, self._quantised("")).contiguous()

    @property
    def is_expanded(self) -> bool:
        return "values" in vars(self)

    def weights(self) -> Weights:
        """[out, in], on the host."""
        checkpoint, name = self._checkpoint, self.name
        if quantised := self._quantised(self._layer):
            codes = checkpoint.codes(name, quantised)
            return quantised.weights(codes.t() if quantised.is_transposed else codes)
        if checkpoint.reader.is_quantized(name):
            return Coded.of(checkpoint.matrix(name), _HOST)
        values = checkpoint.read(name)
        return Dense.of(values.t() if self.is_transposed else values)

    def expert(self, index: int) -> Weights:
        """The same for one matrix of a stack of codes."""
        return self._experts[index]

    @cached_property
    def _experts(self) -> Sequence[Weights]:
        return Coded.of(self._checkpoint.matrix(self.name), _HOST).unstacked()

    def holding(self, values: Tensor) -> "StoredMatrix":
        other = StoredMatrix(self._checkpoint, self.name, values.shape)
        other.values = values
        return other

    def _quantised(self, layer: str) -> Quantised | None:
        is_calibrated = self.name in self._checkpoint.calibrated_names
        return (self._checkpoint.calibrated if is_calibrated else self._checkpoint.quantised)(self.name, layer)

    def stored_rounding(self) -> str:
        """What the checkpoint does to the layer's input. Weights that are yet to be rounded count as "none"."""
        if self.name in self._checkpoint.calibrated_names:
            return "none"
        return self._checkpoint.reader.input_rounding(self.name, self._layer)

    def stored_tensors(self) -> dict[str, Tensor]:
        return stored_tensors(self._checkpoint, self.name)


def stored_tensors(checkpoint: Checkpoint, name: str) -> dict[str, Tensor]:
    """A weight and its scales as vLLM's own methods take them. Empty for one in sievemm's own quantised form."""
    reader = checkpoint.reader
    if reader.is_quantized(name) and not reader.stored_tensors(name):
        return {}
    parts = reader.stored_tensors(name) | reader.scale_tensors(name)
    tensors: dict[str, Tensor] = {key: PYTORCH.adopt(part) for key, part in parts.items()}
    return tensors if reader.is_quantized(name) else {name: checkpoint.read(name)} | tensors


class StandIn(Tensor):
    """Its `outline` has no memory, and takes the same views. So its strides tell which weights are meant."""

    matrix: StoredMatrix
    outline: Tensor

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __new__(cls, matrix: StoredMatrix, outline: Tensor) -> Self:
        place = outline.shape, outline.stride(), outline.storage_offset()
        self: Self = Tensor._make_wrapper_subclass(cls, *place, dtype=outline.dtype, device=_HOST)
        self.matrix, self.outline = matrix, outline
        return self

    @classmethod
    def of(cls, checkpoint: Checkpoint, name: str) -> Self:
        reader = checkpoint.reader
        if reader.is_stack(name) and not reader.is_quantized(name):  # even its outline would take an expansion
            values = checkpoint.real(name, None)
            return cls(StoredMatrix(checkpoint, name, values.shape).holding(values), values.to("meta"))
        outline = checkpoint.outline(name)
        return cls(StoredMatrix(checkpoint, name, outline.shape), outline)

    @classmethod
    def __torch_dispatch__(cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        first, kwargs = args[0], kwargs or {}
        if operator.overloadpacket.__name__ in _VIEWS and operator is not torch.ops.aten.view.dtype:
            views = operator(first.outline, *args[1:], **kwargs)
            return tree_map_only(Tensor, lambda view: cls(first.matrix, view), views)
        if operator is torch.ops.aten.clone.default and len(first.matrix.shape) == 3:
            return cls._clone_of_a_stack(first)
        if operator is torch.ops.aten.copy_.default and (take := vars(first).get(TAKES_COPY)):
            take(args[1])
            return first
        args, kwargs = tree_map_only(cls, cls.expanded, (args, kwargs))
        return operator(*args, **kwargs)

    @classmethod
    def _clone_of_a_stack(cls, stack: Self) -> Self:
        """For gpt-oss's contiguous(), after which it must still be a stand-in. Codes stay where they are."""
        if not stack.matrix.is_expanded:
            return cls(copy.copy(stack.matrix), stack.outline)
        values = stack.expanded().clone(memory_format=torch.contiguous_format)
        return cls(stack.matrix.holding(values), values.to("meta"))

    def expanded(self) -> Tensor:
        outline, values = self.outline, self.matrix.values
        return values.as_strided(outline.shape, outline.stride(), values.storage_offset() + outline.storage_offset())

    def corner(self) -> tuple[int, int] | None:
        """Where it starts in `matrix.weights()`, or in its expert's. None unless it still is a block of those."""
        width, step = self.matrix.shape[-1], -1 if self.matrix.is_transposed else 1
        if self.matrix.is_expanded or self.outline.stride() != (width, 1)[::step]:
            return None
        top, left = divmod(int(self.outline.storage_offset()) % math.prod(self.matrix.shape[-2:]), width)[::step]
        return top, left

    @property
    def expert(self) -> int:
        """The matrix of a stack in which it starts."""
        return int(self.outline.storage_offset()) // math.prod(self.matrix.shape[-2:])
