"""A layer's weights in a state_dict: the tensors that a packed checkpoint has for them, on the CPU."""

from collections.abc import Mapping

import torch
from torch import Tensor

from .. import _core
from .._arrays import PYTORCH, borrow
from ..errors import InputError
from ..matrix import Source
from .dense import INPUT_ROUNDINGS, Dense, InputRounding

KEYS = (
    *("weight", "shape", "bitmask", "columns", "row_offsets", "compressed"),
    *("weight_scale", "input_scale", "input_rounding"),  # a checkpoint has the last in its config
)


def packed_parts(matrix: Tensor) -> dict[str, Tensor]:
    """Its smallest form, by the names within a layer."""
    parts = _core.packed_parts("layer.weight", Source(matrix.contiguous().cpu()).only())
    return {name.removeprefix("layer."): PYTORCH.adopt(part) for name, part in parts.items()}


def stored_tensors(dense: Dense, transposed: bool) -> dict[str, Tensor]:
    """With `transposed` the matrix is stored [in, out], as Conv1D has it."""
    tensors = packed_parts(dense.values.t() if transposed else dense.values)
    if dense.weight_scale is not None:
        tensors["weight_scale"] = dense.weight_scale.to("cpu", copy=True)[:, None]
        tensors["input_rounding"] = torch.tensor(INPUT_ROUNDINGS.index(dense.input_rounding), device="cpu")
    if dense.input_scale is not None:
        tensors["input_scale"] = dense.input_scale.to("cpu", copy=True)
    return tensors


def read_tensors(tensors: Mapping[str, Tensor], transposed: bool, unless_stated: InputRounding = "token") -> Dense:
    """The inverse, which also takes a dense `weight`."""
    values, scale = expand(tensors), tensors.get("weight_scale")
    rounding = None if scale is None else rounding_of(tensors, unless_stated)
    return Dense.of(values.t() if transposed else values, scale, tensors.get("input_scale"), rounding)


def rounding_of(tensors: Mapping[str, Tensor], unless_stated: InputRounding = "token") -> InputRounding:
    """Of an 8-bit layer."""
    if "input_rounding" not in tensors:
        return "fixed" if "input_scale" in tensors else "token" if unless_stated == "fixed" else unless_stated
    if (number := tensors["input_rounding"].tolist()) not in range(len(INPUT_ROUNDINGS)):  # type: ignore[comparison-overlap]
        raise InputError(f"The packed weight's `input_rounding` is {number}, which is none of {INPUT_ROUNDINGS}.")
    return INPUT_ROUNDINGS[int(tensors["input_rounding"])]


def outline(tensors: Mapping[str, Tensor]) -> Tensor:
    """The stored matrix on the meta device."""
    shape = tensors["shape"].tolist() if "shape" in tensors else tensors["weight"].shape
    return torch.empty(shape, device="meta")


def expand(tensors: Mapping[str, Tensor]) -> Tensor:
    """The stored matrix."""
    if "compressed" not in tensors:
        return tensors["weight"]
    names = ("bitmask" if "bitmask" in tensors else "columns", "row_offsets", "compressed")
    if missing := [name for name in ("shape", *names) if name not in tensors]:
        raise InputError(f"The packed weight lacks its `{missing[0]}`. Load the whole state_dict.")
    if tensors["shape"].numel() != 2 or tensors["shape"].dtype != torch.int64:
        raise InputError(f"The packed weight's `shape` is {tensors['shape']}, but it must be two int64 sizes.")
    rows, columns = tensors["shape"].flatten().tolist()
    build = _core.from_bitmask if "bitmask" in tensors else _core.from_csr
    matrix = build(rows, columns, *(borrow(tensors[name].cpu().contiguous(), name) for name in names))
    values: Tensor = PYTORCH.adopt(matrix.to_dense())
    return values
