"""A layer's weights in a state_dict: the tensors that a packed checkpoint has for them, on the CPU."""

import json
import math
from collections.abc import Mapping

import torch
from torch import Tensor

from .. import _core
from .._arrays import PYTORCH, borrow
from ..errors import InputError
from ..matrix import Source
from .coded import Coded, Weights
from .dense import FLOATS, INPUT_ROUNDINGS, Dense, InputRounding

DESCRIPTION = "quantization"  # the text that a checkpoint has in its metadata, as bytes
_QUANTIZED_PARTS = ("weight_scale", "weight_zero_point", "weight_g_idx", "weight_global_scale")
KEYS = (
    *("weight", "shape", "bitmask", "columns", "row_offsets", "compressed"),
    *(DESCRIPTION, *_QUANTIZED_PARTS),
    *("input_scale", "input_rounding"),  # a checkpoint has the last in its config
)


def key_of(weight: str, part: str) -> str:
    """The full name of one of the KEYS, for a weight such as "fc.weight" or "experts.down_proj"."""
    if part.startswith("weight"):
        return weight + part.removeprefix("weight")
    return f"{weight.removesuffix('.weight')}.{part}"


def take_parts(tensors: dict[str, Tensor], weight: str) -> dict[str, Tensor]:
    """Moves those of a weight out of `tensors`."""
    return {part: tensors.pop(key) for part in KEYS if (key := key_of(weight, part)) in tensors}


def packed_parts(matrix: Tensor | Coded) -> dict[str, Tensor]:
    """Its smallest form, by the names within a layer."""
    if isinstance(matrix, Tensor) and matrix.ndim == 3:
        parts, description = (
            _core.packed_stack_parts("layer.weight", borrow(matrix.contiguous().cpu(), "The stack")),
            "",
        )
    else:
        source = matrix.matrix if isinstance(matrix, Coded) else Source(matrix.contiguous().cpu()).only()
        parts, description = _core.packed_parts("layer.weight", source)
    tensors = {name.removeprefix("layer."): PYTORCH.adopt(part) for name, part in parts.items()}
    if description:
        tensors[DESCRIPTION] = torch.tensor(list(description.encode()), dtype=torch.uint8, device="cpu")
    return tensors


def stored_tensors(weights: Weights, transposed: bool) -> dict[str, Tensor]:
    """With `transposed` a tensor of values is stored [in, out], as Conv1D has it."""
    if isinstance(weights, Coded):
        return packed_parts(weights)
    tensors = packed_parts(weights.values.mT if transposed else weights.values)
    if weights.weight_scale is not None:
        tensors["weight_scale"] = weights.weight_scale.to("cpu", copy=True)[:, None]
        tensors["input_rounding"] = torch.tensor(INPUT_ROUNDINGS.index(weights.input_rounding), device="cpu")
    if weights.input_scale is not None:
        tensors["input_scale"] = weights.input_scale.to("cpu", copy=True)
    return tensors


def read_tensors(tensors: Mapping[str, Tensor], transposed: bool, unless_stated: InputRounding = "token") -> Weights:
    """The inverse, which also takes a dense `weight`."""
    values, scale = expand(tensors), tensors.get("weight_scale")
    if DESCRIPTION in tensors:
        parts = {"weight": values} | {name: tensors[name] for name in _QUANTIZED_PARTS if name in tensors}
        borrowed = {name.removeprefix("weight"): borrow(one.cpu().contiguous(), name) for name, one in parts.items()}
        return Coded.of(_core.from_quantized_parts(description_of(tensors), borrowed), values.device)
    if values.ndim == 3 and values.dtype in FLOATS and scale is None:
        return Dense(values.detach().mT if transposed else values.detach())
    rounding = None if scale is None else rounding_of(tensors, unless_stated)
    return Dense.of(
        values.t() if transposed and values.ndim == 2 else values, scale, tensors.get("input_scale"), rounding
    )


def description_of(tensors: Mapping[str, Tensor]) -> str:
    return bytes(tensors[DESCRIPTION].to(torch.uint8).flatten().tolist()).decode(errors="replace")


def is_quantised_stack(tensors: Mapping[str, Tensor]) -> bool:
    return DESCRIPTION in tensors and json.loads(description_of(tensors).rpartition(" ")[0])["batch"] is not None


def rounding_of(tensors: Mapping[str, Tensor], unless_stated: InputRounding = "token") -> InputRounding:
    """Of an 8-bit layer."""
    if "input_rounding" not in tensors:
        return "fixed" if "input_scale" in tensors else "token" if unless_stated == "fixed" else unless_stated
    if (number := tensors["input_rounding"].tolist()) not in range(len(INPUT_ROUNDINGS)):  # type: ignore[comparison-overlap]
        raise InputError(f"The packed weight's `input_rounding` is {number}, which is none of {INPUT_ROUNDINGS}.")
    return INPUT_ROUNDINGS[int(tensors["input_rounding"])]


def expand(tensors: Mapping[str, Tensor]) -> Tensor:
    """The stored matrix, or stack."""
    if "compressed" not in tensors:
        return tensors["weight"]
    names = ("bitmask" if "bitmask" in tensors else "columns", "row_offsets", "compressed")
    if missing := [name for name in ("shape", *names) if name not in tensors]:
        raise InputError(f"The packed weight lacks its `{missing[0]}`. Load the whole state_dict.")
    shape = tensors["shape"].flatten().tolist()
    if len(shape) not in (2, 3) or tensors["shape"].dtype != torch.int64 or min(shape) < 0:
        raise InputError(
            f"The packed weight's `shape` is {tensors['shape']}, but it must be two int64 sizes, or three for a stack."
        )
    rows, columns = math.prod(shape[:-1]), shape[-1]
    build = _core.from_bitmask if "bitmask" in tensors else _core.from_csr
    matrix = build(rows, columns, *(borrow(tensors[name].cpu().contiguous(), name) for name in names))
    values: Tensor = PYTORCH.adopt(matrix.to_dense())
    return values.view(shape)
