"""The tensors, the metadata and the quantization_config of a packed model's checkpoint."""

import copy
import json
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from transformers.core_model_loading import revert_weight_conversion
from transformers.integrations.accelerate import load_offloaded_parameter
from transformers.modeling_utils import remove_tied_weights_from_state_dict

from .. import _core
from .._arrays import borrow
from ..errors import InputError
from . import state
from .dense import InputRounding
from .input_hook import input_hook_of
from .layers import NO_LONGER_8_BITS, is_linear
from .linear import Linear
from .origin import Origin, Quantised

_Parts = dict[str, Tensor]  # a packed layer's entries in the state_dict, by their names within it


class Saving:
    """Tensors get the names and the arrangement of the model's own checkpoints, unless `as_stored` is false."""

    def __init__(self, model: Any, origin: Origin, state_dict: dict[str, Tensor] | None, as_stored: bool) -> None:
        self._model, self._origin = model, origin
        self.tensors: dict[str, Tensor] = {}
        self._forms: dict[str, str] = {}
        self._unchanged: set[str] = set()  # of the quantised weights
        self._schemes: dict[str, dict[str, Any] | None] = {}  # of the layers that the origin's config is wrong about
        self._hooked = {name for hook in map(input_hook_of, model.modules()) if hook for name in hook.sources}
        tensors, layers = self._gather(state_dict or model.state_dict())
        if origin.quantised:  # its scales and its config go by the stored names
            for key in [key for key in (*tensors, *layers) if key in origin.names]:
                self._add(origin.names[key], layers.pop(key) if key in layers else tensors.pop(key))
        self._add_converted(tensors, layers, as_stored or bool(origin.quantised))
        if origin.quantization is not None:
            new = (
                name for name, one in model.named_modules() if is_linear(one) and f"{name}.weight" not in origin.loaded
            )
            self._schemes = dict.fromkeys(name for name in new if not _is_tied(model, name)) | self._schemes
        for key, name in origin.names.items():  # transformers goes by the model's names, and others by the stored ones
            if (layer := name.removesuffix(".weight")) in self._schemes:
                self._schemes[key.removesuffix(".weight")] = self._schemes[layer]
        outdated = {
            name for key, one in origin.quantised.items() if key not in self._unchanged for name in one.scale_names
        }
        outdated -= {
            name for key in origin.quantised.keys() & origin.unused for name in origin.quantised[key].scale_names
        }
        self.tensors = {name: one for name, one in origin.unused.items() if name not in outdated} | self.tensors

    @property
    def metadata(self) -> dict[str, str]:
        entries = {f"sievemm.form.{name}": form for name, form in self._forms.items()}
        for name, tensor in self.tensors.items() if self._forms else ():
            entries |= _core.checksum_entries(name, borrow(tensor.cpu(), name))
        return entries

    @property
    def quantization_config(self) -> dict[str, Any] | None:
        entry = _with_schemes(self._origin.quantization, self._schemes)
        if not self._forms:
            return entry
        return dict(json.loads(_core.packed_config(json.dumps({"quantization_config": entry})))["quantization_config"])

    def _gather(self, state_dict: dict[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, _Parts]]:
        model = self._model
        every = {key: one for key, one in state_dict.items() if key not in (model._keys_to_ignore_on_save or ())}
        layers = {
            f"{name}.weight": {part: every.pop(f"{name}.{part}") for part in state.KEYS if f"{name}.{part}" in every}
            for name, layer in model.named_modules(remove_duplicate=False)
            if isinstance(layer, Linear) and f"{name}.weight" in every
        }
        untied = remove_tied_weights_from_state_dict(dict(every), model)
        untied |= {key: every[key].clone() for key in (every.keys() - untied.keys()) & self._origin.names.keys()}
        return {
            key: load_offloaded_parameter(model, key) if one.is_meta else one for key, one in untied.items()
        }, layers

    def _add_converted(self, tensors: dict[str, Tensor], layers: dict[str, _Parts], as_stored: bool) -> None:
        """transformers' rules know nothing of parts. They rename an outline, and cut or join dense weights."""

        def convert(named: dict[str, Tensor]) -> dict[str, Tensor]:
            return revert_weight_conversion(self._model, dict(named)) if as_stored else named

        outlines = {key: state.outline(parts) for key, parts in layers.items()}
        trial = convert({key: one.to("meta") for key, one in tensors.items()} | outlines)
        only_renamed = {id(one) for one in trial.values()}
        parts_of = {id(outline): layers[key] for key, outline in outlines.items()}
        for key, outline in outlines.items():
            tensors[key] = outline if id(outline) in only_renamed else self._real(key, layers[key])
        given = {id(one) for one in tensors.values()}
        for name, tensor in convert(tensors).items():
            is_new = id(tensor) not in given  # such as one expert's matrix, which is a view of them all
            self._add(name, parts_of.get(id(tensor), tensor.clone() if is_new else tensor), pack=is_new)

    def _real(self, key: str, parts: _Parts) -> Tensor:
        layer = self._model.get_submodule(key.removesuffix(".weight"))
        weight = state.read_tensors(parts, layer.transposed).dequantised(layer.weight.dtype).to(layer.weight.device)
        return weight.t().contiguous() if layer.transposed else weight

    def _add(self, name: str, tensor: Tensor | _Parts, pack: bool = False) -> None:
        stem, before = name.removesuffix(".weight"), self._origin.quantised.get(name)
        if isinstance(tensor, dict) and "weight_scale" in tensor:
            return self._add_quantised(name, tensor, before)
        if before is not None:
            weight = state.expand(tensor) if isinstance(tensor, dict) else tensor
            if (codes := before.codes_of(weight)) is not None:
                self._unchanged.add(name)
                tensor = before.to_store(codes)
            elif name in self._hooked:  # saved as floats, it would load as another model
                raise InputError(
                    f"save_pretrained can't store {stem}: {NO_LONGER_8_BITS}. Call sievemm.torch.densify(model) and "
                    "then sparsify(model), to run and save it in floats."
                )
            else:
                self._schemes[stem] = None
        if isinstance(tensor, dict):
            self._add_parts(name, tensor)
        elif pack and tensor.ndim == 2:
            self._add_parts(name, state.packed_parts(tensor))
        else:
            self.tensors[name] = tensor.contiguous()

    def _add_quantised(self, name: str, parts: _Parts, before: Quantised | None) -> None:
        rounding, dtype = state.rounding_of(parts), parts["weight"].dtype
        weight_scale, input_scale = parts.pop("weight_scale"), parts.pop("input_scale", None)
        parts.pop("input_rounding", None)
        is_as_before = (
            before is not None
            and (before.dtype, before.input_rounding) == (dtype, rounding)
            and _same(before.weight_scale, weight_scale)
            and _same(before.input_scale, input_scale)
        )
        if before is not None and before.calibrated is not None:  # its config says that the weights are floats
            codes, now = state.expand(parts), replace(before, weight_scale=weight_scale.flatten())
            parts = state.packed_parts(before.to_store(codes) if is_as_before else now.real(codes))
        self._add_parts(name, parts)
        if is_as_before:
            self._unchanged.add(name)
            return
        stem = name.removesuffix(".weight")
        self._schemes[stem] = _scheme(dtype, rounding)
        self.tensors[f"{name}_scale"] = weight_scale
        if input_scale is not None:
            self.tensors[f"{stem}.input_scale"] = input_scale

    def _add_parts(self, name: str, parts: _Parts) -> None:
        stem = name.removesuffix(".weight")
        self.tensors |= {name if part == "weight" else f"{stem}.{part}": one for part, one in parts.items()}
        if "compressed" in parts:
            self._forms[name] = "bitmask" if "bitmask" in parts else "csr"


def _is_tied(model: Any, layer: str) -> bool:
    return f"{layer}.weight" in getattr(model, "all_tied_weights_keys", ())


def _same(stored: Tensor | None, held: Tensor | None) -> bool:
    """A layer holds a scale for each row, even if one was stored."""
    if stored is None or held is None:
        return stored is held
    return stored.numel() in (1, held.numel()) and bool((held.flatten().cpu() == stored).all())


def _scheme(dtype: torch.dtype, rounding: InputRounding) -> dict[str, Any]:
    """In the words of compressed-tensors."""
    bits = {"num_bits": 8, "type": "int" if dtype == torch.int8 else "float", "symmetric": True}
    inputs = bits | {"strategy": "token" if rounding == "token" else "tensor", "dynamic": rounding != "fixed"}
    return {
        "format": f"{bits['type']}-quantized",
        "weights": bits | {"strategy": "channel", "dynamic": False},
        "input_activations": None if rounding == "none" else inputs,
    }


def _with_schemes(entry: dict[str, Any] | None, schemes: dict[str, dict[str, Any] | None]) -> dict[str, Any] | None:
    """The quantization_config in which these layers have these schemes. None stands for float weights."""
    added = {layer: scheme for layer, scheme in schemes.items() if scheme is not None}
    if not schemes or (entry is None and not added):
        return entry
    entry = copy.deepcopy(entry) or {"quant_method": "compressed-tensors", "quantization_status": "compressed"}
    is_modelopt = entry["quant_method"] != "compressed-tensors"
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
