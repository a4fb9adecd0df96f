"""An 8-bit layer that stays dense has its real weights in floats, and a hook rounds its input."""

from typing import Any

import torch
from torch import Tensor, nn

from .checkpoints.origin import Quantised
from .dense import Dense
from .rounding import to_8_bits


class InputHook:
    """Holds nothing on a device, so the layer can be moved, converted or offloaded.

    `sources` has the layer's weights by their stored names. There are several if transformers joined them.
    """

    def __init__(self, sources: dict[str, Quantised]) -> None:
        self.sources = sources
        first = next(iter(sources.values()))
        self._dtype, self._rounding = first.dtype, first.input_rounding
        self._scale = None if first.input_scale is None else float(first.input_scale)

    def __call__(
        self, layer: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if args:
            return (self._rounded(args[0]), *args[1:]), kwargs
        first = next(iter(kwargs))
        return args, {**kwargs, first: self._rounded(kwargs[first])}

    def _rounded(self, x: Tensor) -> Tensor:
        fixed = None if self._scale is None else x.new_full((1,), self._scale, dtype=torch.float32)
        codes, scale = to_8_bits(x.float(), self._dtype, self._rounding, fixed)
        return (codes.float() * scale).to(x.dtype) + (x - x.detach())  # the gradient passes straight through

    def in_8_bits(self, weight: Tensor) -> Dense | None:
        """The same layer as a packed one holds it, from its weight [out, in]. None if the scales no longer fit that."""
        source = next(iter(self.sources.values()))
        if (codes := source.codes_of(weight.t() if source.is_transposed else weight)) is None:
            return None
        return Dense.of(codes.t() if source.is_transposed else codes, source.weight_scale, self._scale, self._rounding)


def input_hook_of(layer: nn.Module) -> InputHook | None:
    return next((hook for hook in layer._forward_pre_hooks.values() if isinstance(hook, InputHook)), None)


def remove_input_hook(layer: nn.Module) -> None:
    for key in [key for key, hook in layer._forward_pre_hooks.items() if isinstance(hook, InputHook)]:
        del layer._forward_pre_hooks[key], layer._forward_pre_hooks_with_kwargs[key]
