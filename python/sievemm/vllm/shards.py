"""Which weights of a stored matrix belong where in this rank's layer.

vLLM's own loader says so: it is given the numbers of the rows, or of the columns, in place of weights.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from ..torch.coded import Weights
from ..torch.dense import Dense
from .stand_in import StandIn, StoredMatrix

AXES = {"output_dim": 0, "input_dim": 1}  # how vLLM's loaders know a weight


@dataclass(frozen=True)
class Shard:
    top: int  # its first row in the layer
    weights: Weights  # on the host
    source: StoredMatrix | None  # if the model passed that on whole and unchanged
    place: Callable[[Any, Tensor], None]  # calls a parameter's loader as the model did


def shards_of(layer: Any, shape: tuple[int, int], loaded: Tensor, *args: Any, **kwargs: Any) -> list[Shard]:
    """`shape` is that of this rank's layer, and the rest is what the model gave the weight's loader."""
    misfit = InputError(
        f"the checkpoint's weight is {tuple(loaded.shape)}, which does not fit a layer of {layer.output_size} by "
        f"{layer.input_size}. Check that config.json is of this checkpoint."
    )
    if loaded.ndim != 2 or loaded.shape[1] != layer.input_size:
        raise misfit
    axis = 0 if shape[1] == layer.input_size else 1
    numbers = torch.nn.Parameter(torch.full((shape[axis],), -1, device="cpu").unsqueeze(1 - axis), False)
    vars(numbers).update(AXES)
    try:
        layer.weight_loader(
            numbers, torch.arange(loaded.shape[axis], device="cpu").unsqueeze(1 - axis), *args, **kwargs
        )
    except (AssertionError, IndexError, RuntimeError):
        raise misfit from None
    runs = runs_of(numbers.flatten())
    leaves_some_out = sum(len(run) for run in runs.values()) < loaded.shape[axis]
    if (leaves_some_out and layer.tp_size == 1) or (axis == 1 and loaded.shape[0] != shape[0]):
        raise misfit

    def place(parameter: Any, tensor: Tensor) -> None:
        parameter.weight_loader(parameter, tensor, *args, **kwargs)

    weights, (top, left), source = _weights_of(loaded)
    blocks = runs.items() if axis == 0 else [(0, range(shape[0]))]
    columns = range(shape[1]) if axis == 0 else runs[0]
    return [Shard(start, _block(weights, top, rows, left, columns), source, place) for start, rows in blocks]


def runs_of(numbers: Tensor) -> dict[int, range]:
    """The stretches of consecutive numbers, by where each starts. -1 is what the loader left alone."""
    is_new = (numbers.diff() != 1) | (numbers[:-1] < 0)
    starts = [0, *(is_new.nonzero().flatten() + 1).tolist(), len(numbers)]
    firsts = zip(numbers[starts[:-1]].tolist(), pairwise(starts), strict=True)
    return {at: range(first, first + end - at) for first, (at, end) in firsts if first >= 0}


def block_of(loaded: Tensor, rows: range, columns: range) -> Weights:
    weights, (top, left), _ = _weights_of(loaded)
    return _block(weights, top, rows, left, columns)


def _weights_of(loaded: Tensor) -> tuple[Weights, tuple[int, int], StoredMatrix | None]:
    """A model that rearranges a matrix gets its real values, and those are then the layer's."""
    if not isinstance(loaded, StandIn):
        return Dense.of(loaded), (0, 0), None
    if (corner := loaded.corner()) is None:
        return Dense.of(loaded.expanded()), (0, 0), None
    if len(loaded.matrix.shape) == 3:
        return loaded.matrix.expert(loaded.expert), corner, None
    is_whole = loaded.shape == loaded.matrix.shape and not loaded.matrix.is_transposed
    return loaded.matrix.weights(), corner, loaded.matrix if is_whole else None


def _block(weights: Weights, top: int, rows: range, left: int, columns: range) -> Weights:
    if len(rows) < weights.shape[0]:
        weights = weights.rows(slice(top + rows.start, top + rows.stop))
    if len(columns) < weights.shape[1]:
        weights = weights.columns(slice(left + columns.start, left + columns.stop))
    return weights
