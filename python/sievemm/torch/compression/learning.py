"""Trains compressed weights, with their zeros and their format held."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .grid import Grid, Scales
from .stage import Stage, setting
from .weights import Changes, Compressed, Target

_BETAS = 0.9, 0.99
_WARM_UP = 0.05


@dataclass(frozen=True)
class Rates:
    """Adam's first steps, as shares of the size of what they change."""

    weights: float
    scales: float
    vectors: float


class _StraightThrough(torch.autograd.Function):
    """The weights as they will be stored. Gradients pass the rounding, and stop at a pruned weight.

    Adam ignores a constant factor in an element's gradient, so those of the scales are left out.
    """

    @staticmethod
    def forward(context: Any, values: Tensor, gains: Tensor | None, weight: "_Weight") -> Tensor:
        context.weight = weight
        if weight.grid is None or weight.scales is None:
            return values.to(weight.dtype, copy=True)
        levels = weight.grid.nearest(values, weight.scales.zero_points)
        context.levels = None if gains is None else levels.to(weight.dtype)
        return torch.mul(levels, weight.current_scales(), out=torch.empty_like(levels, dtype=weight.dtype))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:  # type: ignore[override]
        weight = context.weight
        of_values = torch.mul(gradient, weight.moves, out=torch.empty_like(weight.values))
        if weight.gains is None:
            return of_values, None, None
        return of_values, (of_values * context.levels).sum(2, keepdim=True), None


class _Weight:
    def __init__(self, target: Target, start: Compressed, grid: Grid | None) -> None:
        self.target, self.start, self.grid, self.scales = target, start, grid, start.scales
        self.dtype = target.parameter.dtype
        values = start.values.to(torch.float32, copy=True)
        moves = (values != 0) & start.learns.to(values.device).repeat_interleave(len(values) // target.experts)[:, None]
        self.values = (values if grid is None else grid.grouped(values)).requires_grad_()
        self.moves = moves if grid is None else grid.grouped(moves)
        self.gains = None
        if grid is not None and grid.has_free_scales and start.scales is not None:
            self.gains = torch.ones_like(start.scales.values, requires_grad=True)

    def current_scales(self) -> Tensor:
        assert self.grid is not None and self.scales is not None
        if self.gains is None:
            return self.scales.values
        return self.grid.storable(self.scales.values * self.gains, self.target.dtype)

    def parameter(self) -> Tensor:
        return self.target.as_parameter(self._ungrouped(_StraightThrough.apply(self.values, self.gains, self)))

    def _ungrouped(self, values: Tensor) -> Tensor:
        rows, columns = values.flatten(1), self.start.values.shape[1]
        return rows if rows.shape[1] == columns else rows[:, :columns]

    def result(self) -> Compressed:
        values, start = self._ungrouped(self.values.detach()), self.start
        if self.grid is None or self.scales is None:
            return Compressed(values.to(self.target.dtype), start.learns)
        scales = Scales(self.current_scales(), self.scales.zero_points)
        return Compressed.near(self.grid, values, start.learns, scales, start.divisor)


class Student:
    """Stands in for some parameters of `root`, which must be on the stage's device."""

    def __init__(
        self, stage: Stage, root: nn.Module, targets: Sequence[Target], start: Changes, grid: Grid | None
    ) -> None:
        self._start = start
        self._weights = [_Weight(one, start.weights[one.name], grid) for one in targets if one.name in start.weights]
        self._vectors = {name: one.to(torch.float32, copy=True).requires_grad_() for name, one in start.vectors.items()}
        self._own = {name: stage.model.get_parameter(name) for name in start.vectors}
        self._names = {id(parameter): name for name, parameter in root.named_parameters()}
        self._dtypes = stage.dtypes

    def parameters(self) -> dict[str, Tensor]:
        """By their names within the root."""
        weights = {self._names[id(one.target.parameter)]: one.parameter() for one in self._weights}
        return weights | {self._names[id(own)]: self._vectors[name].to(own.dtype) for name, own in self._own.items()}

    def train(
        self,
        loss_of: Callable[[Mapping[str, Tensor], int], Tensor],
        batches: Sequence[int],
        checks: Sequence[int],
        steps: int,
        rates: Rates,
        on_step: Callable[[], None],
    ) -> Changes:
        """Gives what it started from, unless the loss on `checks` has fallen. So a divergence or a NaN does no harm."""

        def checked() -> float:
            parameters = self.parameters()
            return float(sum(loss_of(parameters, batch) for batch in checks))

        before = checked()
        optimiser = torch.optim.Adam(self._groups(rates), betas=_BETAS, eps=1e-15, fused=True)
        peaks = [group["lr"] for group in optimiser.param_groups]
        shuffler = torch.Generator().manual_seed(torch.initial_seed())
        for step in range(steps):
            if step % len(batches) == 0:
                order = torch.randperm(len(batches), generator=shuffler, device="cpu").tolist()
            for group, peak in zip(optimiser.param_groups, peaks, strict=True):
                group["lr"] = peak * min((step + 1) / (_WARM_UP * steps + 1), 1 - step / steps)
            with torch.enable_grad():
                loss = loss_of(self.parameters(), batches[order[step % len(batches)]])
            if loss.requires_grad:  # or else no token went to these experts
                with _deterministic():
                    loss.backward()
                optimiser.step()
                optimiser.zero_grad()
            on_step()
        del optimiser
        if not checked() < before:
            return self._start
        vectors = {name: one.detach().to(self._dtypes[id(self._own[name])]) for name, one in self._vectors.items()}
        return Changes({one.target.name: one.result() for one in self._weights}, vectors)

    def _groups(self, rates: Rates) -> list[dict[str, Any]]:
        """Tensors of about one size share a rate, since each group costs Adam a launch."""
        tensors = [(one.values, rates.weights) for one in self._weights]
        tensors += [(one.gains, rates.scales) for one in self._weights if one.gains is not None]
        tensors += [(one, rates.vectors) for one in self._vectors.values()]
        sizes = torch.stack([one.norm() / one.count_nonzero().clamp(min=1).sqrt() for one, _ in tensors]).tolist()
        groups = defaultdict(list)
        for (tensor, rate), size in zip(tensors, sizes, strict=True):
            groups[2 ** (round(2 * math.log2(size * rate)) / 2) if size * rate > 0 else 0.0].append(tensor)
        return [{"params": members, "lr": rate} for rate, members in groups.items()]


@contextmanager
def _deterministic() -> Iterator[None]:
    """Attention's gradient on a GPU otherwise sums in any order."""
    was_on, only_warned = (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    torch.use_deterministic_algorithms(True)
    try:
        with setting(torch.utils.deterministic, "fill_uninitialized_memory", False):
            yield
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=only_warned)
