"""The dense layers that can be packed: nn.Linear, and the Conv1D of transformers."""

import sys
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn.utils.prune import BasePruningMethod

from ..errors import InputError
from .coded import Weights
from .dense import Dense
from .input_hook import input_hook_of

NO_LONGER_8_BITS = "it rounds its input, but its weights are not 8-bit values times the stored scale"

_HOOK_TABLES = (
    "_forward_pre_hooks",
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
    "_backward_pre_hooks",
    "_backward_hooks",
    "_is_full_backward_hook",
)


def is_conv1d(layer: nn.Module) -> bool:
    utilities = sys.modules.get("transformers.pytorch_utils")
    return utilities is not None and isinstance(layer, utilities.Conv1D)


def is_linear(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Linear) or is_conv1d(layer)


def shape_of(layer: nn.Module) -> tuple[int, int]:
    """[out, in]"""
    assert isinstance(layer.weight, Tensor)
    rows, columns = layer.weight.shape if layer.weight.ndim == 2 else (0, 0)
    return (columns, rows) if is_conv1d(layer) else (rows, columns)


def has_replaced_forward(module: nn.Module) -> bool:
    """Whether it has another than its class."""
    attributes = vars(module)
    forward = attributes.get("_old_forward" if "_hf_hook" in attributes else "forward")  # accelerate wraps it
    return forward is not None and getattr(forward, "__func__", None) is not type(module).forward


def has_own_forward(layer: nn.Module) -> bool:
    """Whether it may compute anything but the product and the bias."""
    if has_replaced_forward(layer):
        return True
    if is_conv1d(layer):
        return type(layer).forward is not sys.modules["transformers.pytorch_utils"].Conv1D.forward
    kind: type = type(layer)
    return not _is_plain_product(kind, layer.bias is not None)


@cache
def _is_plain_product(kind: type[nn.Module], has_bias: bool) -> bool:
    """Runs `forward` on symbols, in a layer that has no attribute but its weight and its bias."""
    if kind.forward is nn.Linear.forward:
        return True
    graph = fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(graph)
    x, weight, bias = (fx.Proxy(graph.placeholder(name), tracer) for name in "xwb")
    layer = object.__new__(kind)
    vars(layer).update(weight=weight, bias=bias if has_bias else None)
    try:
        formula = _formula(layer.forward(x).node)
    except Exception:  # it needs more than that
        return False
    products = ["matmul(x, T(w))", "matmul(x, mT(w))", "matmul(x, t(w))", "linear(x, w)", "linear(x, w, None)"]
    plain = [*(f"add({product}, b)" for product in products), "linear(x, w, b)"] if has_bias else products
    return formula in plain and formula.count("(") == len(graph.nodes) - 3  # and nothing on the side


def _formula(node: object) -> str:
    if not isinstance(node, fx.Node) or node.op == "placeholder":
        return str(node)
    if node.target is getattr:
        return f"{node.args[1]}({_formula(node.args[0])})"
    operands = ", ".join(map(_formula, (*node.args, *node.kwargs.values())))
    return f"{getattr(node.target, '__name__', node.target)}({operands})"


def weights_of(layer: nn.Module) -> Weights:
    """Those of a dense layer that rounds its input are in 8 bits again, so that a packed one rounds too."""
    dense, hook = _held_weights(layer), input_hook_of(layer)
    if hook is None:
        return dense
    if (quantised := hook.in_8_bits(dense.dequantised(torch.float32))) is None:
        raise InputError(f"The layer can't be packed: {NO_LONGER_8_BITS}. Call sievemm.torch.densify(model) first.")
    return quantised


def has_lost_its_codes(layer: nn.Module) -> bool:
    """Whether it rounds its input, which a packed layer does only with 8-bit weights, and has other weights."""
    if (hook := input_hook_of(layer)) is None or layer.weight.is_meta:
        return False
    return hook.in_8_bits(_held_weights(layer).dequantised(torch.float32)) is None


def _held_weights(layer: nn.Module) -> Weights:
    if not is_linear(layer):
        raise InputError(f"A {type(layer).__name__} can't be packed. Pass an nn.Linear, or a Conv1D of transformers.")
    if hasattr(layer, "unpack"):  # it is packed already
        return layer.unpack()  # type: ignore[operator,no-any-return]
    if has_own_forward(layer):
        raise InputError(
            f"This {type(layer).__name__} has a forward of its own, which a packed layer would not run. For the "
            "product alone, use Linear.from_weight(layer.weight, layer.bias)."
        )
    weight = _current(layer, "weight")
    assert weight is not None
    scales = getattr(layer, "weight_scale", None), getattr(layer, "input_scale", None)
    return Dense.of(weight.t() if is_conv1d(layer) else weight, *scales)


def bias_of(layer: nn.Module) -> Tensor | None:
    return _current(layer, "bias")


def _current(layer: nn.Module, name: str) -> Tensor | None:
    """torch.nn.utils.prune refreshes the product only when the layer is called."""
    if hasattr(layer, f"{name}_mask") and hasattr(layer, f"{name}_orig"):
        original: Tensor = getattr(layer, f"{name}_orig")
        return original * getattr(layer, f"{name}_mask").to(original.dtype)  # type: ignore[no-any-return]
    return getattr(layer, name, None)


def take_over(old: nn.Module, new: nn.Module) -> None:
    """Gives `new` the mode and the hooks of `old`, in the same tables, so that their handles still remove them."""
    new.train(old.training)
    for table in _HOOK_TABLES:
        setattr(new, table, getattr(old, table))
    if any(isinstance(hook, BasePruningMethod) for hook in old._forward_pre_hooks.values()):
        hooks = {key: hook for key, hook in old._forward_pre_hooks.items() if not isinstance(hook, BasePruningMethod)}
        new._forward_pre_hooks = type(old._forward_pre_hooks)(hooks)
    if hook := getattr(old, "_hf_hook", None):  # accelerate's, which brings the input to the layer's device
        sys.modules["accelerate.hooks"].remove_hook_from_module(old)  # or a cycle would keep its weight alive
        sys.modules["accelerate.hooks"].add_hook_to_module(new, hook)


def densify_experts(model: nn.Module, is_wanted: Callable[[str], bool] = lambda stack: True) -> list[str]:
    """Swaps packed experts for the modules that they stand for, by their stacks' names. Returns their paths.

    Those that a user made stand for none, and stay.
    """
    packed: dict[Any, list[str]] = defaultdict(list)
    for path, module in model.named_modules(remove_duplicate=False):
        if hasattr(type(module), "dense_module"):
            packed[module].append(path)
    swapped = []
    for old, paths in packed.items():
        if any(is_wanted(f"{path}.{name}") for path in paths for name in old.names):
            take_over(old, new := old.dense_module())
            for path in paths:
                model.set_submodule(path, new)
            swapped += paths
    return swapped
