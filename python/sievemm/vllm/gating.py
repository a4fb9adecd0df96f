"""Finds the MLPs whose activation can move into the epilogue of their first product."""

from typing import Any

from torch import Tensor, nn
from vllm.model_executor.layers.activation import SiluAndMul

from .method import PackedMethod

_STEPS = ("gate_up_proj", "act_fn", "down_proj")


class _Step(nn.Module):
    """Takes the place of a module. It passes on the names of the steps so far, which no tensor operation accepts."""

    def __init__(self, name: str, returns_bias: bool) -> None:
        super().__init__()
        self._name, self._returns_bias = name, returns_bias

    def forward(self, steps: frozenset[tuple[int, str]], *consumer: nn.Module) -> Any:
        steps |= {(len(steps), self._name)}
        return (steps, None) if self._returns_bias else steps


class DoneActivation(nn.Module):
    """Takes the place of one that the product has applied."""

    def forward(self, x: Tensor, *consumer: nn.Module) -> Tensor:
        return x


def is_plain_gated_mlp(module: Any) -> bool:
    """Whether it computes down(SiLU(gate) * up) and nothing else, by a trial of its forward."""
    children = module._modules
    if children.keys() != set(_STEPS):
        return False
    first, activation = module.gate_up_proj, module.act_fn
    if type(activation).__name__ == "ActAndMulQuant":  # around that of a model that vLLM takes from transformers
        activation = activation.act
    if type(activation) is not SiluAndMul or not isinstance(getattr(first, "quant_method", None), PackedMethod):
        return False
    sizes = first.output_partition_sizes
    if first.bias is not None or len(sizes) != 2 or sizes[0] != sizes[1] or first.gather_output:
        return False
    module._modules = {name: _Step(name, getattr(child, "return_bias", False)) for name, child in children.items()}
    try:
        return bool(module.forward(frozenset()) == frozenset(enumerate(_STEPS)))
    except (AttributeError, TypeError):
        return False
    finally:
        module._modules = children
