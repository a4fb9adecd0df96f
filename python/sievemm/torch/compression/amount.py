"""How far a model is to be compressed."""

from dataclasses import dataclass
from typing import Self

import torch

from ...errors import InputError
from ...pruning import Pattern, prune
from ...quantized import Group, WeightFormat
from .grid import Grid


@dataclass(frozen=True)
class Amount:
    sparsity: float = 0
    pattern: Pattern | None = None
    grid: Grid | None = None

    @classmethod
    def of(
        cls,
        sparsity: float | None,
        pattern: Pattern | None,
        weight_format: WeightFormat | None,
        group: Group | None,
        zero_points: bool,
    ) -> Self:
        """Checks what a user gave."""
        if sparsity is not None and pattern is not None:
            raise InputError(f"compress got the sparsity {sparsity} and the pattern {pattern}. Give one of them.")
        if weight_format is None and (group is not None or zero_points):
            raise InputError("A group and zero points belong to a weight format. Give one, such as int4.")
        if not sparsity and pattern is None and weight_format is None:
            raise InputError(
                "compress needs an amount. Give a weight format such as int4, the pattern 2:4, a sparsity such as 0.5, "
                "or a format with one of the other two."
            )
        if sparsity is not None and not 0 <= sparsity < 1:
            raise InputError(f"The sparsity is {sparsity}, but it must be at least 0 and below 1. For 50%, give 0.5.")
        if pattern is not None:
            prune(torch.ones(1, 4, device="cpu"), pattern=pattern)
        grid = None if weight_format is None else Grid.of(weight_format, group, zero_points)
        return cls(0.5 if pattern else float(sparsity or 0), pattern, grid)

    def __str__(self) -> str:
        zeros = self.pattern or (f"{self.sparsity * 100:g}% zeros" if self.sparsity else None)
        return " and ".join(str(part) for part in (zeros, self.grid) if part)
