"""Which layers are packed, and which of them together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import nn

from ..errors import InputError
from ..layouts import estimate
from ..weight import Layout
from .coded import Coded, Weights, has_kernel_for_codes
from .dense import FLOATS, QUANTISED
from .input_hook import input_hook_of
from .layers import NO_LONGER_8_BITS, has_lost_its_codes, has_own_forward, is_linear
from .linear import Linear

# In transformers' models, each of these gets one input, which nothing changes between their calls.
_ATTENTION = (("q_proj", "k_proj", "v_proj"), ("query", "key", "value"))
_GATED = (("gate_proj", "up_proj"), ("wi_0", "wi_1"))

_TAKEN_OVER = {f"{name}{part}" for name in ("weight", "bias") for part in ("", "_orig", "_mask")}
_TAKEN_OVER |= {"weight_scale", "input_scale"}

NOT_PRUNED = "not pruned"
MIN_SPARSITY = 0.125  # no layout saves much below it
_WORTH_SLOWING = 0.75  # of the dense bytes. The estimate takes a smaller layout only if it is about as fast


@dataclass(frozen=True)
class Choice:
    """The options of `sparsify`."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    fuse: bool | Sequence[Sequence[str]] = True
    force: bool = False
    layout: Layout = "auto"
    tokens: Sequence[int] = ()

    @classmethod
    def of(cls, include: Sequence[str] | str, exclude: Sequence[str] | str, *rest: Any) -> "Choice":
        return cls(
            [include] if isinstance(include, str) else include,
            [exclude] if isinstance(exclude, str) else exclude,
            *rest,
        )

    def for_experts(self, count: int, top: int) -> "Choice":
        """With the tokens that each of them gets, if a token goes to `top` of them."""
        return replace(self, tokens=[-(-tokens * min(top, count) // count) for tokens in self.tokens])

    def check(self, names: Sequence[str]) -> None:
        for pattern in (*self.include, *self.exclude):
            if not any(fnmatchcase(name, pattern) for name in names):
                example = f" They have names such as '{names[0]}', and * stands for any text." if names else ""
                raise InputError(f"No linear layer matches '{pattern}'.{example}")
        if not isinstance(self.fuse, bool) and any(isinstance(group, str) for group in self.fuse):
            raise InputError(f"fuse is {self.fuse}, but it takes groups of names, such as [('gate', 'up')].")

    def why_not_named(self, name: str) -> str:
        is_included = not self.include or any(fnmatchcase(name, pattern) for pattern in self.include)
        is_excluded = any(fnmatchcase(name, pattern) for pattern in self.exclude)
        return "" if is_included and not is_excluded else "left out by `include` or `exclude`"

    def groups(self, model: nn.Module) -> Iterator[list[str]]:
        """The full names of layers that take one input."""
        has_encoder = getattr(getattr(model, "config", None), "is_encoder_decoder", False)
        for path, parent in model.named_modules():
            if not isinstance(self.fuse, bool):
                candidates = self.fuse
            elif self.fuse and type(parent).__module__.startswith("transformers"):
                crosses = has_encoder or "cross" in (path + type(parent).__name__).lower()
                candidates = _GATED if crosses else _ATTENTION + _GATED
            else:
                continue
            for names in candidates:
                if len(names) > 1 and all(name in parent._modules for name in names):
                    yield [f"{path}.{name}".lstrip(".") for name in names]

    def keeps_input(self, parent: nn.Module) -> bool:
        """Whether it is known not to change the input of its groups between their calls."""
        return self.fuse is True and type(parent).__module__.startswith("transformers.")

    def judge(self, weights: Weights, dtype: torch.dtype | None) -> tuple[str, float | None]:
        """Why packing would not pay, or nothing; and the estimated speed-up."""
        operands = weights.operand_dtype(dtype)
        if isinstance(weights, Coded) and not has_kernel_for_codes(weights.device, operands):
            return "", None
        expected = estimate(weights.values, device=weights.device, dtype=operands, tokens=self.tokens)
        speedup = expected.products[0].speedup if expected.products else None
        if self.force or self.layout != "auto" or weights.is_quantised:  # nn.Linear can't multiply codes
            return "", speedup
        is_slower = speedup is not None and all(product.speedup < 1 for product in expected.products)
        if expected.layouts[0] == "dense" or (is_slower and expected.nbytes > _WORTH_SLOWING * expected.dense_bytes):
            return f"no faster when packed, by the estimate for {expected.device_name}", speedup
        return ("no smaller when packed" if expected.nbytes >= expected.dense_bytes else ""), speedup


def dense_layers(model: nn.Module) -> dict[str, list[str]]:
    """The first name of each layer that could be packed, with all its names."""
    names: dict[nn.Module, list[str]] = defaultdict(list)
    for name, module in model.named_modules(remove_duplicate=False):
        if is_linear(module) and not isinstance(module, Linear):
            names[module].append(name)
    return {aliases[0]: aliases for aliases in names.values()}


def holders_of_weights(model: nn.Module) -> dict[int, list[str]]:
    """The modules that have each parameter, by its id."""
    holders = defaultdict(list)
    for name, module in model.named_modules():
        for parameter in module.parameters(recurse=False):
            holders[id(parameter)].append(name)
    return holders


def why_misplaced(module: nn.Module, device: torch.device) -> str:
    """What keeps it dense if its weights are on that device."""
    if device.type in ("cpu", "cuda"):
        return ""
    return "offloaded" if hasattr(module, "_hf_hook") else f"on {device}"


def why_unfit(model: nn.Module, name: str, holders: Sequence[str]) -> str:
    """What keeps a layer dense whatever its sparsity is. `holders` are the modules that have its weight."""
    layer, parent = model.get_submodule(name), model.get_submodule(name.rpartition(".")[0])
    weight = layer.weight
    assert isinstance(weight, torch.Tensor)
    if has_own_forward(layer):
        return f"{type(layer).__name__} has a forward of its own"
    if isinstance(parent, nn.MultiheadAttention):
        return "nn.MultiheadAttention multiplies by its weight directly"
    if {"lora_A", "lora_B"} & set(name.split(".")):
        return "part of a LoRA"
    if (
        extra := {name for name, _ in (*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False))}
        - _TAKEN_OVER
    ):
        return f"it also holds {min(extra)}"
    if others := [holder for holder in holders if not is_linear(model.get_submodule(holder))]:
        return f"tied to {others[0]}, which needs it dense"
    if type(weight) not in (torch.Tensor, nn.Parameter):
        return f"its weight is a {type(weight).__name__}"
    if weight.dtype not in FLOATS and not (weight.dtype in QUANTISED and hasattr(layer, "weight_scale")):
        return f"{weight.dtype} has no product"
    if input_hook_of(layer) and len(holders) > 1:
        return "it rounds its input, and shares its weight"
    return NO_LONGER_8_BITS if has_lost_its_codes(layer) else ""
