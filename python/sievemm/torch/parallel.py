"""Tensor parallelism: layers whose weights are shared out among the ranks of a torch.distributed group.

A column-parallel layer followed by a row-parallel one, as in an MLP or in attention, costs one all-reduce.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.distributed import ProcessGroup

from ..errors import InputError
from ..weight import Layout
from . import operators
from .choice import Choice, holders_of_weights, why_unfit
from .coded import Weights
from .collectives import GROUP_OF_WEIGHTS, Split
from .dense import FLOATS
from .layers import bias_of, is_linear, shape_of, weights_of
from .linear import Linear
from .packed import Packed

Device = torch.device | str | int | None

_FIXED_GROUPS = {"mxfp4": 32, "nvfp4": 16}


class ColumnParallelLinear(nn.Module):
    """Each rank computes its share of the outputs from the whole input, so it holds some rows of W[out, in].

    Args:
        layer: an nn.Linear, a Conv1D or a packed Linear, the same on every rank. Nothing of it is kept.
        gather_output: gives every rank all outputs. Otherwise each has its share, as a RowParallelLinear takes it.
        unit: a share is a multiple of this many features, such as the size of an attention head.
        device: where this rank's share is packed. By default, where the layer is.
    """

    def __init__(
        self,
        layer: nn.Module,
        group: ProcessGroup | None = None,
        *,
        gather_output: bool = False,
        unit: int = GROUP_OF_WEIGHTS,
        device: Device = None,
        layout: Layout = "auto",
    ) -> None:
        super().__init__()
        weights = weights_of(layer)
        self.out_features, self.in_features = weights.shape
        self.gather_output = gather_output
        self.split = Split.of(self.out_features, unit, group)
        rows = self.split.own
        self.shard = _packed(Linear, weights.rows(rows), _copy_of_bias(layer, rows, device), layer, device, layout)
        self.train(layer.training)

    def forward(self, input: Tensor) -> Tensor:
        y: Tensor = self.shard(self.split.enter(input))
        return self.split.gather(y) if self.gather_output else y


class RowParallelLinear(nn.Module):
    """Each rank multiplies its share of the inputs, so it holds some columns of W[out, in]. All get the sum.

    Args:
        split_input: takes the whole input on every rank. Otherwise each passes its share, as a ColumnParallelLinear
            with the same unit gives it.
        layer, unit, device: as for ColumnParallelLinear.
    """

    def __init__(
        self,
        layer: nn.Module,
        group: ProcessGroup | None = None,
        *,
        split_input: bool = False,
        unit: int = GROUP_OF_WEIGHTS,
        device: Device = None,
        layout: Layout = "auto",
    ) -> None:
        super().__init__()
        weights = weights_of(layer)
        self.out_features, self.in_features = weights.shape
        self.split_input = split_input
        self.split = Split.of(self.in_features, unit, group)
        _require_whole_groups(layer, self.split)
        self.shard = _packed(PartialLinear, weights.columns(self.split.own), None, layer, device, layout)
        vars(self.shard)["split"] = self.split
        self.bias = _copy_of_bias(layer, slice(None), device)  # added once, to the sum
        self.train(layer.training)

    def forward(self, input: Tensor) -> Tensor:
        expected = self.in_features if self.split_input else self.shard.in_features
        if input.shape[-1:] != (expected,):
            raise InputError(
                f"The input is {tuple(input.shape)}, but with split_input={self.split_input} rank {self.split.rank} "
                f"takes {expected} of the {self.in_features} features. Change that, or split the layer before it alike."
            )
        y = self.split.add_up(self.shard(self.split.take(input) if self.split_input else input))
        y = y if self.bias is None else y + self.bias
        return y.to(operators.autocast_dtype(input.device.type, input) or input.dtype)


class PartialLinear(Linear):
    """A rank's share of a row-parallel layer. Its output is float32, so that only the sum is rounded."""

    split: Split

    def forward(self, input: Tensor) -> Tensor:
        packed = self._handle if is_dynamo_compiling() and self._handle is not None else self._require_packed()
        return operators.float32_product(packed, input, self.split.largest)


def parallelize(
    model: nn.Module,
    group: ProcessGroup | None = None,
    *,
    columns: Sequence[str] | str,
    rows: Sequence[str] | str,
    unit: int = GROUP_OF_WEIGHTS,
    device: Device = None,
) -> list[str]:
    """Swaps the layers whose names match `columns` and `rows` for parallel ones, in place, and returns the names.

    What lies between a column-parallel layer and its row-parallel one must work on a share of the features.
    """
    patterns = Choice.of(columns, rows)
    names = [name for name, module in model.named_modules() if name and is_linear(module)]
    patterns.check(names)
    holders = holders_of_weights(model)
    kinds: dict[str, type[ColumnParallelLinear | RowParallelLinear]] = {}
    for name in names:
        is_column, is_row = (
            any(fnmatchcase(name, one) for one in given) for given in (patterns.include, patterns.exclude)
        )
        if is_column and is_row:
            raise InputError(f"{name} matches both `columns` and `rows`. Narrow the patterns.")
        layer = model.get_submodule(name)
        if is_column or is_row:
            if not isinstance(layer, Linear) and (reason := why_unfit(model, name, holders[id(layer.weight)])):
                raise InputError(f"{name} can't be split: {reason}. Leave it out of the patterns.")
            split = Split.of(shape_of(layer)[0 if is_column else 1], unit, group)  # refuses before any is swapped
            if is_row:
                _require_whole_groups(layer, split)
            kinds[name] = ColumnParallelLinear if is_column else RowParallelLinear
    for name, kind in kinds.items():
        model.set_submodule(name, kind(model.get_submodule(name), group, unit=unit, device=device))
    return list(kinds)


def _require_whole_groups(layer: nn.Module, split: Split) -> None:
    """Every rank must refuse, not only those whose share starts within a group. Other formats' groups can be cut."""
    codes = layer.weight_format if isinstance(layer, Linear) else None
    if (width := _FIXED_GROUPS.get(codes or "")) and any(size % width for size in split.sizes[:-1]):
        raise InputError(
            f"The {sum(split.sizes)} inputs would be shared out as {split.sizes}, but {codes} has groups of {width}. "
            f"Pass a unit that is a multiple of {width}."
        )


def _copy_of_bias(layer: nn.Module, rows: slice, device: Device) -> nn.Parameter | None:
    bias = bias_of(layer)
    return None if bias is None else nn.Parameter(bias.detach()[rows].to(device, copy=True), bias.requires_grad)


def _packed(
    kind: type[Linear], share: Weights, bias: Tensor | None, layer: nn.Module, device: Device, layout: Layout
) -> Linear:
    assert isinstance(layer.weight, Tensor)
    dtype = layer.weight.dtype if layer.weight.dtype in FLOATS else None  # 8-bit values do not tell the type
    share = share.copy_to(torch.empty(0, device=share.device).to(device).device)
    shard = kind._with_bias(share.shape, bias, share.device, dtype)
    shard._hold(Packed(share, layout=layout, dtype=shard.weight.dtype))
    return shard
