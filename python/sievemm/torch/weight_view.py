"""What a packed layer gives for its `weight`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from ..errors import InputError

_READ_ONLY = (
    "A packed layer's weight can't be changed in place. Assign a new one to `layer.weight`, or call "
    "sievemm.torch.densify(model) first. sievemm.torch.merge_lora(model) merges a LoRA."
)
CANNOT_LEARN = "Packed weights can't learn: train a LoRA over them, or call sievemm.torch.densify(model) first."

_Scaling = Callable[[Callable[[Tensor], Tensor]], Any]  # gives the new view


class WeightView(Tensor):
    """Has the shape, type and device of the dense weight, but no memory. An operator that reads it gets a new copy.

    A write would be lost with that copy, so it is refused, through any view too. Only the whole can be multiplied or
    divided by a number, as RWKV does to its own weights: `scale` then packs them anew.
    """

    _expand: Callable[[], Tensor]
    _outline: Tensor
    _scale: _Scaling | None

    def __new__(
        cls, outline: Tensor, device: torch.device, expand: Callable[[], Tensor], scale: _Scaling | None = None
    ) -> Self:
        self: Self = Tensor._make_wrapper_subclass(
            cls, outline.shape, outline.stride(), outline.storage_offset(), dtype=outline.dtype, device=device
        )
        self._outline, self._expand, self._scale = outline, expand, scale
        return self

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func == Tensor.data.__set__:  # type: ignore[attr-defined]
            raise InputError(_READ_ONLY)
        if func in (Tensor.requires_grad_, Tensor.requires_grad.__set__):  # type: ignore[attr-defined]
            if all((*args[1:], *kwargs.values())):
                raise InputError(CANNOT_LEARN)
        elif func in (Tensor.mul_, Tensor.div_) and not kwargs and isinstance(args[1], int | float) and args[0]._scale:
            if args[1] != 1:
                args[0]._expand = args[0]._scale(lambda values: func(values.clone(), args[1]))._expand
            return args[0]
        # These go around the operators.
        elif func is Tensor.tolist:
            return args[0]._expand().tolist()
        elif func in (Tensor.numpy, Tensor.__array__):
            array = func(args[0]._expand(), *args[1:], **kwargs).view(_ReadOnlyArray)
            array.flags.writeable = False
            return array
        elif func is Tensor.__dlpack__:
            raise InputError("A packed layer's weight has no memory to share. Pass a copy: layer.weight.clone().")
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        for place, argument in enumerate(func._schema.arguments):
            value = args[place] if place < len(args) else kwargs.get(argument.name)
            is_written = argument.alias_info is not None and argument.alias_info.is_write
            if is_written and any(isinstance(leaf, cls) for leaf in tree_leaves(value)):
                raise InputError(_READ_ONLY)
        if func.is_view and isinstance(args[0], cls):
            return args[0]._view(lambda base: func(base, *args[1:], **kwargs))
        args, kwargs = tree_map_only(cls, lambda view: view._expand(), (args, kwargs))
        return func(*args, **kwargs)

    def _view(self, take: Callable[[Tensor], Any]) -> Any:
        outlines = take(self._outline)
        if isinstance(outlines, Tensor):
            return WeightView(outlines, self.device, lambda: take(self._expand()))
        return [self._view(lambda base, i=i: take(base)[i]) for i in range(len(outlines))]  # type: ignore[misc]

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"WeightView({self._expand()!r})"


class _ReadOnlyArray(np.ndarray[Any, Any]):
    """NumPy refuses a write too, but does not say what to do instead."""

    def __setitem__(self, index: Any, value: Any) -> None:
        if not self.flags.writeable:
            raise InputError(_READ_ONLY)
        super().__setitem__(index, value)
