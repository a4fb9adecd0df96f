"""The weights that are compressed: where they lie in the model, and what they have become."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from ... import _core
from ..._arrays import PYTORCH
from ...quantized import Quantized
from ..choice import holders_of_weights, why_unfit
from ..experts.in_model import why_unfit_experts
from ..layers import is_conv1d
from ..roles import ExpertStack
from .grid import Grid, Scales

# Of a weight's distance from its level. It tells later training how near the next level was, and less than all of it
# keeps 16 bits from rounding to that one.
_REMAINDER = 0.9


@dataclass(frozen=True, eq=False)
class Target:
    """A linear layer, or a stack of experts."""

    name: str
    owner: nn.Module
    parameter: nn.Parameter
    dtype: torch.dtype  # the parameter's own, whatever it is lent as
    experts: int
    is_transposed: bool
    stack: ExpertStack | None

    @classmethod
    def of_layer(cls, name: str, layer: nn.Module) -> Self:
        assert isinstance(layer.weight, nn.Parameter)
        return cls(name, layer, layer.weight, layer.weight.dtype, 1, is_conv1d(layer), None)

    @classmethod
    def of_stack(cls, stack: ExpertStack) -> Self:
        parameter = stack.parameter
        return cls(stack.name, stack.owner, parameter, parameter.dtype, stack.experts, stack.is_transposed, stack)

    def matrices(self) -> Tensor:
        """A view [experts, out, in]."""
        stack = self.parameter.detach().reshape(self.experts, -1, self.parameter.shape[-1])
        return stack.mT if self.is_transposed else stack

    def as_parameter(self, rows: Tensor) -> Tensor:
        """From [experts * out, in]."""
        stack = rows.reshape(self.experts, -1, rows.shape[1])
        return (stack.mT if self.is_transposed else stack).reshape(self.parameter.shape)


def packable(model: nn.Module, targets: Sequence[Target]) -> list[Target]:
    """The others get their new values, but stay dense. A module's two stacks are packed only together."""
    holders, stacks = holders_of_weights(model), Counter(target.owner for target in targets)

    def stays_dense(target: Target) -> bool:
        if target.stack:
            return stacks[target.owner] != 2 or bool(why_unfit_experts(target.owner, holders))
        return bool(why_unfit(model, target.name, holders[id(target.parameter)]))

    return [target for target in targets if not stays_dense(target)]


@dataclass(frozen=True)
class Compressed:
    """A target's new weights [experts * out, in]. With scales, `values` round to their levels."""

    values: Tensor  # 0 exactly where a weight is pruned
    learns: Tensor  # bool [experts]: which saw enough tokens to be trained
    scales: Scales | None = None
    divisor: float = 1

    @classmethod
    def near(cls, grid: Grid, unrounded: Tensor, learns: Tensor, scales: Scales, divisor: float) -> Self:
        levels = grid.nearest(grid.grouped(unrounded), scales.zero_points).flatten(1)[:, : unrounded.shape[1]]
        remainder = (unrounded - levels).clamp_(-0.5, 0.5).mul_(_REMAINDER)
        return cls(remainder.add_(levels).half(), learns, scales, divisor)

    def to(self, device: torch.device | str) -> "Compressed":
        return Compressed(self.values.to(device), self.learns, self.scales and self.scales.to(device), self.divisor)

    def real(self, grid: Grid | None) -> Tensor:
        if grid is None or self.scales is None:
            return self.values
        return self._ungrouped(self._levels(grid).mul_(self.scales.values))

    def quantized(self, grid: Grid, dtype: torch.dtype) -> Quantized:
        assert self.scales is not None
        return grid.quantized(self._ungrouped(self._levels(grid)), self.scales, dtype, self.divisor)

    def quantized_stack(self, grid: Grid, dtype: torch.dtype, experts: int) -> Quantized:
        """Each expert has groups of its own."""
        matrices = [self.of_expert(expert, experts).quantized(grid, dtype)._matrix for expert in range(experts)]
        return Quantized(_core.stacked(matrices), PYTORCH)

    def of_expert(self, expert: int, experts: int) -> "Compressed":
        height = len(self.values) // experts
        rows = slice(expert * height, (expert + 1) * height)
        scales = self.scales and self.scales.rows(rows)
        return Compressed(self.values[rows], self.learns[expert : expert + 1], scales, self.divisor)

    def _levels(self, grid: Grid) -> Tensor:
        assert self.scales is not None
        return grid.nearest(grid.grouped(self.values.float()), self.scales.zero_points)

    def _ungrouped(self, groups: Tensor) -> Tensor:
        return groups.flatten(1)[:, : self.values.shape[1]]

    def tensors(self) -> dict[str, Tensor]:
        parts = {"values": self.values, "learns": self.learns.clone(), "divisor": torch.tensor(float(self.divisor))}
        if self.scales is not None:
            parts["scales"] = self.scales.values
            if self.scales.zero_points is not None:
                parts["zero_points"] = self.scales.zero_points
        return parts

    @classmethod
    def of_tensors(cls, parts: Mapping[str, Tensor]) -> Self:
        scales = Scales(parts["scales"], parts.get("zero_points")) if "scales" in parts else None
        return cls(parts["values"], parts["learns"], scales, float(parts["divisor"]))


@dataclass(frozen=True)
class Changes:
    """All that is to differ from the model. The model itself gets it only when everything has gone well."""

    weights: dict[str, Compressed]  # by the targets' names
    vectors: dict[str, Tensor]  # trained biases and norms, by the parameters' names

    def to(self, device: torch.device | str) -> "Changes":
        weights = {name: one.to(device) for name, one in self.weights.items()}
        return Changes(weights, {name: one.to(device) for name, one in self.vectors.items()})

    def __or__(self, other: "Changes") -> "Changes":
        return Changes(self.weights | other.weights, self.vectors | other.vectors)
