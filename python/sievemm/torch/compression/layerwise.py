"""Compresses each layer by itself, from the statistics of its input."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..calibration import LayerInputs, require_finite_input
from . import solver
from .amount import Amount
from .grid import Scales
from .weights import Compressed, Target

_TOKENS_TO_LEARN = 4  # for each column. With fewer, training would teach an expert those tokens by heart


class Statistics:
    """X'X and the count of tokens, for each expert of each target that runs."""

    def __init__(
        self, root: nn.Module, targets: Sequence[Target], runs: Iterable[tuple[Callable[[], Any], Tensor | None]]
    ) -> None:
        """`runs` has the calls that bring input to the targets, each with its mask of padding."""
        self._experts = {target.name: target.experts for target in targets}
        self.products: dict[str, Tensor] = {}
        self.counts: dict[str, Tensor] = {}
        self._last: tuple[Tensor, Tensor, Tensor] | None = None
        layers = {target.name: target.owner for target in targets if target.stack is None}
        with LayerInputs(root, layers, [one.stack for one in targets if one.stack], self._add) as inputs:
            for call, inputs.mask in runs:
                call()
        self._last = None
        for name, products in self.products.items():
            require_finite_input(name, products)

    def _add(self, name: str, expert: int, tokens: Tensor) -> None:
        if self._last is None or self._last[0] is not tokens:
            x = tokens.float()
            self._last = tokens, x.T @ x, x.any(1).sum()
        _, product, count = self._last
        if name not in self.products:
            self.products[name] = product.new_zeros(self._experts[name], *product.shape)
            self.counts[name] = count.new_zeros(self._experts[name])
        self.products[name][expert] += product
        self.counts[name][expert] += count


def solve(targets: Sequence[Target], statistics: Statistics, amount: Amount) -> dict[str, Compressed]:
    """Of the targets that ran. It uses the statistics up."""
    waiting = [target for target in targets if target.name in statistics.products]
    most = max((int(counts.max()) for counts in statistics.counts.values()), default=0)
    results: dict[str, Compressed] = {}
    while waiting:
        products, counts = statistics.products[waiting[0].name], statistics.counts[waiting[0].name].cpu()
        siblings = [one for one in waiting if torch.equal(statistics.products[one.name], products)]
        waiting = [one for one in waiting if one not in siblings]
        for one in siblings:
            del statistics.products[one.name]
        learns = counts >= min(_TOKENS_TO_LEARN * products.shape[-1], most / 2)
        results |= _solve_siblings(siblings, products, counts, learns, amount)
    return results


def _solve_siblings(
    targets: Sequence[Target], products: Tensor, counts: Tensor, learns: Tensor, amount: Amount
) -> dict[str, Compressed]:
    """Layers with one input share a Hessian, and nvfp4's scale, so that they can run as one product."""
    grid = amount.grid
    divisor = grid.divisor(max(float(one.matrices().abs().max()) for one in targets)) if grid else 1
    values: list[Sequence[Tensor]] = []  # by expert, and then by target
    scales: list[list[Scales]] = []
    for expert, count in enumerate(counts.tolist()):
        hessian = solver.Hessian.of(targets[0].name, products[expert], count)
        matrices = solver.pruned([one.matrices()[expert].float().contiguous() for one in targets], hessian, amount)
        if grid is None:
            values.append(matrices)
            continue
        importance = hessian.norms.square()
        scales.append([grid.fit(w, importance, one.dtype, divisor) for w, one in zip(matrices, targets, strict=True)])
        joined = solver.rounded(torch.cat(matrices), hessian, grid, Scales.joined(scales[-1]))
        values.append(joined.split([len(matrix) for matrix in matrices]))
    results = {}
    for i, target in enumerate(targets):
        rows = torch.cat([of_expert[i] for of_expert in values])
        if grid is None:
            results[target.name] = Compressed(rows.to(target.dtype), learns)
        else:
            own = Scales.joined([of_expert[i] for of_expert in scales])
            results[target.name] = Compressed.near(grid, rows, learns, own, divisor)
    return results
