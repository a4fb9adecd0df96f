"""Float weights that have been calibrated but not yet rounded. compressed-tensors rounds them in every call."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from ... import _core
from ..._arrays import PYTORCH
from ...errors import InputError
from ..rounding import nearest

_REMEDY = "Compress the checkpoint with the tool that calibrated it, or drop its quantization_config to run the floats."


@dataclass(frozen=True)
class Calibrated:
    """The model gets the codes. The floats stay in the mapped file, since only saving needs them again."""

    stored: _core.Matrix | _core.Tensor | Tensor
    scale: Tensor  # broadcasts over the floats
    dtype: torch.dtype
    bits: int

    def floats(self) -> Tensor:
        return self.stored if isinstance(self.stored, Tensor) else expanded(self.stored)

    def codes(self) -> Tensor:
        """The quotient has the stored types, as in compressed-tensors. In float32 some codes would be others."""
        quotient = (self.floats() / self.scale).float().nan_to_num(0)  # a row of zeros may have a scale of 0
        if self.bits < 8:
            quotient = quotient.clamp(-(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1)
        return nearest(quotient, self.dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Calibrated, (self.floats(), self.scale, self.dtype, self.bits)


def expanded(stored: _core.Matrix | _core.Tensor) -> Tensor:
    values: Tensor = PYTORCH.adopt(stored.to_dense() if isinstance(stored, _core.Matrix) else stored)
    return values


def code_type(entry: dict[str, Any], names: tuple[str, ...]) -> tuple[torch.dtype, int]:
    """What the quantization_config rounds a layer's weights to, and in how many bits. A layer has several `names`."""
    if entry["quant_method"] != "compressed-tensors":
        raise InputError(
            f"it is of floats beside a weight_scale, but {entry['quant_method']} stores such a layer in 8 bits. Export "
            "the model again."
        )
    groups = _groups(entry)
    named = [group for group in groups if any(name in (group.get("targets") or ()) for name in names)]
    # The reader has matched the patterns, but tells only what happens to the input. So these must agree.
    general = [group for group in groups if any(map(_is_general, group.get("targets") or ["Linear"]))]
    kinds = {_kind(group["weights"]) for group in named or general or groups}
    if len(kinds) != 1:
        found = " and ".join(sorted(f"{kind}{bits}" for kind, bits in kinds)) or "nothing"
        raise InputError(
            f"the config_groups that may target it round weights to {found}, but sievemm needs one type. {_REMEDY}"
        )
    kind, bits = kinds.pop()
    if bits not in (map(str, range(2, 9)) if kind == "int" else ["8"]):
        raise InputError(
            f"it is to be rounded to {kind} with num_bits {bits}, but sievemm rounds to integers of 2 to 8 bits, and "
            f"to floats of 8. {_REMEDY}"
        )
    return torch.int8 if kind == "int" else torch.float8_e4m3fn, int(bits)


def is_rounded(entry: dict[str, Any]) -> bool:
    """Whether the config says that rounding is done, so that compressed-tensors takes the weights as they are."""
    return str(entry.get("quantization_status")).lower() in ("compressed", "decompressed")


def require_stored_scales(entry: dict[str, Any]) -> None:
    """Dynamic weights have no scale beside them, so nothing else would tell them from plain ones."""
    if not is_rounded(entry) and any(group["weights"].get("dynamic") for group in _groups(entry)):
        raise InputError(
            "its weights are dynamic, but sievemm rounds weights only by a stored weight_scale. Quantise the model "
            "with static scales, or drop its quantization_config to run the floats."
        )


def _groups(entry: dict[str, Any]) -> list[dict[str, Any]]:
    """Those that quantise weights."""
    groups = entry.get("config_groups") or {}
    groups = groups.values() if isinstance(groups, dict) else groups
    return [group for group in groups if isinstance(group, dict) and isinstance(group.get("weights"), dict)]


def _is_general(target: object) -> bool:
    """A regular expression or a class, and not one layer's name."""
    return str(target).startswith("re:") or str(target)[:1].isupper()


def _kind(weights: dict[str, Any]) -> tuple[str, str]:
    return str(weights.get("type") or "int").lower(), str(weights.get("num_bits", 8)).removesuffix(".0")
