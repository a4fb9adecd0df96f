"""Layers that take the same input, such as q, k and v, run as one product."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.compiler import is_dynamo_compiling
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

from .operators import product
from .packed import Packed


class Siblings:
    """The first of the layers to be called multiplies for all, and the others take their part if they get that input.

    Nothing is kept beyond one call of their parent, so a layer that is called on its own always multiplies.
    torch.compile uses `traced_part` instead, since it would check and restore this state around each of its calls.

    A tensor's version tells of a change in place, but inference_mode keeps none, and a write to `data` goes around it.
    So layers with a hook share nothing. Without a version they share only if the parent `keeps_input`, and they are
    as they were, or in PEFT's wrappers.
    """

    keeps_input = False

    def __init__(self, parent: nn.Module, names: Sequence[str], keeps_input: bool) -> None:
        self.names, self.keeps_input = tuple(names), keeps_input
        self._inside_parent, self._needs_version = False, True
        self._last: tuple[Tensor, int, Packed, dict[int, Tensor]] | None = None
        self._groups: list[Siblings] = vars(parent).setdefault("_sievemm_siblings", [])
        self._groups.append(self)
        # Not methods, which torch.compile would check in Python before each of its calls.
        self._hooks = [parent.register_forward_pre_hook(_enter), parent.register_forward_hook(_leave, always_call=True)]

    def _enter(self, children: dict[str, Any]) -> None:
        """This runs in every call of the parent, so a bare layer takes the short way."""
        may_share, is_known = not (_global_forward_pre_hooks or _global_forward_hooks), self.keeps_input
        for name in self.names:
            if children.get(name) is None:
                continue
            attributes = children[name].__dict__
            if attributes["_forward_pre_hooks"] or attributes["_forward_hooks"]:
                may_share = False
            if "_packed" not in attributes:  # it was wrapped or replaced
                may_share = may_share and not _has_hooks(children[name])
                is_known = is_known and type(children[name]).__module__.startswith("peft.")
            if "forward" in attributes and "_hf_hook" not in attributes:
                is_known = False
        self._inside_parent, self._needs_version = may_share, not is_known

    def part(self, packed: Packed, index: int, x: Tensor) -> Tensor:
        """One layer's product, without its bias."""
        has_version = not x.is_inference()
        version = x._version if has_version else 0
        last = self._last
        if last is not None and last[0] is x and last[1] == version and last[2] is packed:
            part = last[3].pop(index, None)
            if part is not None:
                return part
        y = product(packed, x, None)
        parts = y.split_with_sizes(packed.sizes, -1)
        if y.requires_grad or not self._inside_parent:  # such views can't be changed in place, and surprise a caller
            parts = tuple(part.clone(memory_format=torch.contiguous_format) for part in parts)
        if self._inside_parent and (has_version or not self._needs_version):
            self._last = x, version, packed, {i: part for i, part in enumerate(parts) if i != index}
        return parts[index]

    def remove_hooks(self) -> None:
        for hook in self._hooks:
            hook.remove()
        if self in self._groups:
            self._groups.remove(self)


def _enter(parent: nn.Module, args: Any) -> None:
    if not is_dynamo_compiling():
        for siblings in vars(parent)["_sievemm_siblings"]:
            siblings._enter(parent._modules)


def _has_hooks(module: nn.Module) -> bool:
    return any(one._forward_pre_hooks or one._forward_hooks for one in module.modules())


def _leave(parent: nn.Module, args: Any, output: Any) -> None:
    if not is_dynamo_compiling():
        for siblings in vars(parent)["_sievemm_siblings"]:
            siblings._inside_parent, siblings._last = False, None


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def traced_part(y: Tensor, x: Tensor, weights: Tensor, sizes: Sequence[int], index: int) -> Tensor:
    """One layer's columns of y, the product of x and the packed weights.

    While AOTAutograd traces, they come from a sibling's equal product if there is one, which leaves y as dead code.
    Its tensors last for one trace, so what is noted on x never reaches a compiled call.
    """
    unclaimed: dict[int, Tensor] = {}
    if isinstance(x, FunctionalTensor) and not x.is_inference():
        key = id(weights), x._version, y.dtype, y.requires_grad
        _, unclaimed = vars(x).setdefault("_sievemm_parts", {}).setdefault(key, (weights, unclaimed))
    if index not in unclaimed:
        unclaimed.update(enumerate(y.split_with_sizes(sizes, -1)))
    part = unclaimed.pop(index)
    return part.clone(memory_format=torch.contiguous_format) if y.requires_grad else part
