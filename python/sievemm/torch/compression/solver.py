"""Prunes and rounds a matrix so that its product changes least, given the Hessian X'X of its inputs.

The zeros are chosen by ADMM, as in Boža's "Fast and Effective Weight Update for Pruned Large Language Models". The
rounding is GPTQ's, by Frantar, Ashkboos, Hoefler and Alistarh.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...errors import InputError
from .amount import Amount
from .grid import Grid, Scales

_MIN_DAMPING = 0.01
_DAMPING_OF_FEW_TOKENS = 0.5  # at one token for each column
_PRIOR_TOKENS = 16
_PRUNING_STEPS, _SETTLING_STEPS = 20, 8
_PENALTY = 1.0
_PANEL = 128


@dataclass(frozen=True)
class Hessian:
    """Damped, and with the norm of each input divided out, so that large inputs don't drown the rest."""

    name: str
    correlation: Tensor
    norms: Tensor

    @classmethod
    def of(cls, name: str, products: Tensor, tokens: int) -> "Hessian":
        """The fewer the tokens, the nearer it is to the identity, which keeps each weight as near as it can."""
        squares = products.diagonal()
        typical = torch.where(squares.any(), squares.where(squares > 0, torch.nan).nanquantile(0.5), 1)
        norms = (squares + typical * max(_PRIOR_TOKENS / max(tokens, 1), 1e-3)).sqrt()  # a dead input may wake
        correlation = products / norms / norms[:, None]
        damping = _MIN_DAMPING + _DAMPING_OF_FEW_TOKENS * len(norms) / max(tokens, 1)
        correlation.div_(1 + damping).diagonal().fill_(1)
        return cls(name, correlation, norms / norms.max())

    def factor(self, order: Tensor | None = None, shift: float = 0) -> Tensor:
        """Cholesky's. Rounding can leave a singular Hessian indefinite, and more damping mends that."""
        for extra in (0, 0.1, 1):
            matrix = self.correlation.clone() if order is None else self.correlation[order][:, order]
            matrix.diagonal().add_(shift + extra)
            factor: Tensor
            factor, failure = torch.linalg.cholesky_ex(matrix)
            if not failure:
                return factor
        raise InputError(f"The Hessian of {self.name} has no factor. Calibrate on other input, or exclude the layer.")


def pruned(matrices: list[Tensor], hessian: Hessian, amount: Amount) -> list[Tensor]:
    """Zeros come a few at a time, while the other weights make up for them. A zero stays zero."""
    if not amount.sparsity:
        return matrices
    inverse = torch.cholesky_inverse(hessian.factor(shift=_PENALTY)).mul_(_PENALTY)
    results = []
    for matrix in matrices:
        dense, was_zero = matrix * hessian.norms, matrix == 0
        free, dual = dense, torch.zeros_like(dense)
        for step in range(1, _PRUNING_STEPS + _SETTLING_STEPS + 1):
            wanted = free + dual
            if step <= _PRUNING_STEPS:
                share = 1 - (1 - step / _PRUNING_STEPS) ** 2
                zeros = _weakest(wanted.abs().masked_fill_(was_zero, -1), amount, share) | was_zero
            sparse = wanted.masked_fill(zeros, 0)
            dual = wanted.sub_(sparse)
            free = torch.addmm(dense, sparse.sub_(dual).sub_(dense), inverse)
        results.append(free.add_(dual).masked_fill_(zeros, 0).div_(hessian.norms))
    return results


def _weakest(scores: Tensor, amount: Amount, share: float) -> Tensor:
    """That share of the zeros to come. Each row gets as many, which does better than ranking the whole matrix."""
    if amount.pattern is not None:
        losers = _losers(scores, int(amount.pattern[-1]))
        if share == 1:
            return losers
        scores = scores.masked_fill_(~losers, torch.inf)
    count = math.ceil(amount.sparsity * share * scores.shape[1] - 1e-6)
    places = scores.topk(count, largest=False, sorted=False).indices
    return torch.zeros_like(scores, dtype=torch.bool).scatter_(1, places, True)


def _losers(scores: Tensor, width: int) -> Tensor:
    """The lower half of each group. Comparing pairs is far faster than sorting so many short rows."""
    columns = scores.shape[1]
    members = nn.functional.pad(scores, (0, -columns % width), value=-2).unflatten(1, (-1, width)).unbind(2)
    defeats = [torch.zeros_like(member, dtype=torch.uint8) for member in members]
    for i in range(width):
        for j in range(i):
            wins = members[i] > members[j]
            defeats[j] += wins
            defeats[i] += ~wins
    return (torch.stack(defeats, 2) >= width // 2).flatten(1)[:, :columns]


def rounded(matrix: Tensor, hessian: Hessian, grid: Grid, scales: Scales) -> Tensor:
    """Each weight over its scale, as it was when its turn came to be rounded. A zero stays zero.

    The columns take turns, the most important first, and each one's error is spread over those still to come.
    """
    order = hessian.norms.argsort(descending=True, stable=True)
    # With H = U U' and U upper triangular, column j makes up for the errors before it by U[:j, j] / U[j, j].
    upper = hessian.factor(order.flip(0)).flip(0, 1).mul_(hessian.norms[order, None])
    feedback = upper.div_(upper.diagonal().clone())
    groups = (order // (grid.group_columns or len(order))).tolist()
    steps = scales.values[:, :, 0].T.contiguous()
    zero_points = None if scales.zero_points is None else scales.zero_points[:, :, 0].T.contiguous()
    errors = matrix.T[order].contiguous()  # a column holds its weights until its turn
    results = torch.empty_like(errors)
    for left in range(0, len(order), _PANEL):
        panel = slice(left, left + _PANEL)
        factors = (errors[panel] != 0) / steps[groups[panel]]
        wanted = torch.addmm(errors[panel], feedback[:left, panel].T, errors[:left])
        turns = zip(wanted, factors, errors[panel], results[panel], feedback[panel, panel], groups[panel], strict=True)
        for column, factor, error, result, shares, group in turns:
            torch.mul(column, factor, out=result)
            levels = grid.nearest(result, None if zero_points is None else zero_points[group])
            wanted.addr_(shares, error.addcmul_(levels, steps[group], value=-1))
    return results[order.argsort()].T.contiguous()
