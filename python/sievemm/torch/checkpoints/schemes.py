"""The quantization_config of a model whose 8-bit layers are no longer those of its checkpoint."""

import copy
from typing import Any

import torch

from ...errors import InputError
from ..dense import InputRounding

COMPRESSED_TENSORS = "compressed-tensors"


def scheme_of(dtype: torch.dtype, rounding: InputRounding) -> dict[str, Any]:
    """In the words of compressed-tensors."""
    bits = {"num_bits": 8, "type": "int" if dtype == torch.int8 else "float", "symmetric": True}
    inputs = bits | {"strategy": "token" if rounding == "token" else "tensor", "dynamic": rounding != "fixed"}
    return {
        "format": f"{bits['type']}-quantized",
        "weights": bits | {"strategy": "channel", "dynamic": False},
        "input_activations": None if rounding == "none" else inputs,
    }


def with_schemes(entry: dict[str, Any] | None, schemes: dict[str, dict[str, Any] | None]) -> dict[str, Any] | None:
    """The quantization_config in which these layers have these schemes. None stands for float weights."""
    added = {layer: scheme for layer, scheme in schemes.items() if scheme is not None}
    if not schemes or (entry is None and not added):
        return entry
    entry = copy.deepcopy(entry) or {"quant_method": COMPRESSED_TENSORS, "quantization_status": "compressed"}
    is_modelopt = entry["quant_method"] != COMPRESSED_TENSORS
    if is_modelopt and added:
        raise InputError(
            f"{min(added)} is no longer quantised as Model Optimizer's config says, and that can't describe it. Call "
            "sievemm.torch.densify(model) and then sparsify(model), to save the real values."
        )
    holder, key = (entry["quantization"], "exclude_modules") if "quantization" in entry else (entry, "ignore")
    holder[key] = [one for one in holder.get(key) or () if one not in schemes] + sorted(schemes.keys() - added.keys())
    for layer, scheme in added.items():
        words = scheme["weights"]["type"], *map(str, (scheme["input_activations"] or {}).values())
        groups = entry["config_groups"] = entry.get("config_groups") or {}
        for group in groups.values():
            group["targets"] = [target for target in group.get("targets") or ["Linear"] if target != layer]
        groups.setdefault("_".join(words), scheme | {"targets": []})["targets"].append(layer)
        entry["config_groups"] = {name: group for name, group in groups.items() if group["targets"]}
        entry["format"] = scheme["format"] if entry.get("format") in (None, scheme["format"]) else "mixed-precision"
    return entry
