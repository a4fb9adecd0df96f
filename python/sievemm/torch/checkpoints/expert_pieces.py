"""How a checkpoint has a stack of codes that transformers would cut into the layers of each expert."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..coded import Coded


def pieces_of(stack: Coded, cut: Callable[[Tensor], dict[str, Tensor]]) -> dict[str, Coded] | None:
    """By their stored names. None unless `cut` makes each piece of neighbouring rows of one expert.

    It takes no codes, so it is given the numbers of the rows in their place.
    """
    experts, rows, columns = stack.shape
    outlines = cut(torch.empty(stack.shape, device="meta"))
    if any(outline.shape[1:] != (columns,) for outline in outlines.values()):
        return None
    matrices, pieces = stack.unstacked(), {}
    for name, numbers in cut(torch.arange(experts * rows, device="cpu").view(experts, rows, 1)).items():
        if name not in outlines or numbers.shape != (len(outlines[name]), 1) or (numbers.diff(dim=0) != 1).any():
            return None
        expert, top = divmod(int(numbers[0]), rows)
        if top + len(numbers) > rows:
            return None
        pieces[name] = matrices[expert].rows(slice(top, top + len(numbers)))
    return pieces
