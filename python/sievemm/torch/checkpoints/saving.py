"""The tensors, the metadata and the quantization_config of a packed model's checkpoint."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import torch
from torch import Tensor
from transformers.core_model_loading import revert_weight_conversion
from transformers.integrations.accelerate import load_offloaded_parameter
from transformers.modeling_utils import remove_tied_weights_from_state_dict

from ... import _core
from ..._arrays import borrow
from ...errors import InputError
from .. import state
from ..coded import Coded
from ..dense import Dense
from ..experts.layer import Experts
from ..input_hook import input_hook_of
from ..layers import NO_LONGER_8_BITS, is_linear
from ..linear import Linear
from .expert_pieces import pieces_of
from .origin import Origin, Quantised
from .schemes import COMPRESSED_TENSORS, scheme_of, with_schemes
from .stored_codes import StoredCodes

_Parts = dict[str, Tensor]  # a packed layer's entries in the state_dict, by their names within it
_Value = TypeVar("_Value")


class Saving:
    """Tensors get the names and the arrangement of the model's own checkpoints, unless `as_stored` is false."""

    def __init__(self, model: Any, origin: Origin, state_dict: dict[str, Tensor] | None, as_stored: bool) -> None:
        self._model, self._origin, self._entry = model, origin, origin.quantization
        self._hooked = {name for hook in map(input_hook_of, model.modules()) if hook for name in hook.sources}
        weights = list(_packed_weights(model))
        self._views = {key: view for key, view, _ in weights}
        self._transposed_keys = {key for key, _, is_transposed in weights if is_transposed}
        self._transposed = {origin.names.get(key) for key in self._transposed_keys}  # by their stored names
        self._keeps_format = True
        state_dict = state_dict or model.state_dict()
        self._collect(state_dict, as_stored)
        if self._entry is None or self._entry["quant_method"] == COMPRESSED_TENSORS:
            return
        if origin.coded and (self._schemes or self._descriptions):  # such a config can't single layers out
            self._keeps_format, self._entry = False, None
            self._collect(state_dict, as_stored)
        elif self._descriptions and origin.quantised:
            raise InputError(
                f"Model Optimizer's config can't describe {min(self._descriptions)}. Call sievemm.torch.densify(model) "
                "and then sparsify(model), to save the real values."
            )

    def _collect(self, state_dict: dict[str, Tensor], as_stored: bool) -> None:
        model, origin = self._model, self._origin
        self.tensors: dict[str, Tensor] = {}
        self._forms: dict[str, str] = {}
        self._descriptions: dict[str, str] = {}  # of the quantised weights in sievemm's own form
        self._untransposed: set[str] = set()  # the stacks among those that the model has as [experts, out, in]
        self._unchanged: set[str] = set()  # of the quantised weights
        self._schemes: dict[str, dict[str, Any] | None] = {}  # of the layers that the origin's config is wrong about
        tensors, layers = self._gather(state_dict)
        if origin.is_quantised:  # its scales and its config go by the stored names
            for key in [key for key in (*tensors, *layers) if key in origin.names]:
                self._add(origin.names[key], layers.pop(key) if key in layers else tensors.pop(key))
        as_stored = as_stored or origin.is_quantised
        # Stacks may have to be expanded, so each block of them gets a turn of its own.
        for block in dict.fromkeys(_block_of(key) for key in layers if self._views[key].ndim == 3):
            self._add_converted(_take_under(tensors, block), _take_under(layers, block), as_stored)
        self._add_converted(tensors, layers, as_stored)
        for name, codes in origin.unused_codes.items():
            self._add_codes(name, codes)
        if origin.quantization is not None:
            new = (
                name for name, one in model.named_modules() if is_linear(one) and f"{name}.weight" not in origin.loaded
            )
            self._schemes = dict.fromkeys(name for name in new if not _is_tied(model, name)) | self._schemes
        for key, name in origin.names.items():  # transformers goes by the model's names, and others by the stored ones
            if (layer := name.removesuffix(".weight")) in self._schemes:
                self._schemes[key.removesuffix(".weight")] = self._schemes[layer]
        scaled = origin.quantised | origin.coded
        outdated = {name for key, one in scaled.items() if key not in self._unchanged for name in one.scale_names}
        outdated -= {
            name for key in origin.quantised.keys() & origin.unused for name in origin.quantised[key].scale_names
        }
        self.tensors = {name: one for name, one in origin.unused.items() if name not in outdated} | self.tensors

    @property
    def metadata(self) -> dict[str, str]:
        entries = {f"sievemm.form.{name}": form for name, form in self._forms.items()}
        entries |= {f"sievemm_quantized.{name}": text for name, text in self._descriptions.items()}
        entries |= {_core.UNTRANSPOSED_KEYS + name: "true" for name in self._untransposed}
        for name, tensor in self.tensors.items() if entries else ():
            entries |= _core.checksum_entries(name, borrow(tensor.cpu(), name))
        return entries | ({"sievemm.format_version": "2"} if self._version == 2 else {})

    @property
    def _version(self) -> int:
        has_stack = any(len(self.tensors[state.key_of(name, "shape")]) == 3 for name in self._forms)
        return 2 if self._descriptions or has_stack else 1

    @property
    def quantization_config(self) -> dict[str, Any] | None:
        entry = with_schemes(self._entry, self._schemes)
        if not (self._forms or self._descriptions):
            return entry
        config = _core.packed_config(json.dumps({"quantization_config": entry}), self._version)
        return dict(json.loads(config)["quantization_config"])

    def _gather(self, state_dict: dict[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, _Parts]]:
        model = self._model
        every = {key: one for key, one in state_dict.items() if key not in (model._keys_to_ignore_on_save or ())}
        layers = {key: state.take_parts(every, key) for key in self._views if key in every}
        untied = remove_tied_weights_from_state_dict(dict(every), model)
        untied |= {key: every[key].clone() for key in (every.keys() - untied.keys()) & self._origin.names.keys()}
        return {
            key: load_offloaded_parameter(model, key) if one.is_meta else one for key, one in untied.items()
        }, layers

    def _add_converted(self, tensors: dict[str, Tensor], layers: dict[str, _Parts], as_stored: bool) -> None:
        """transformers' rules know nothing of parts. They rename an outline, and cut or join dense weights."""

        def convert(named: dict[str, Tensor]) -> dict[str, Tensor]:
            return revert_weight_conversion(self._model, dict(named)) if as_stored else named

        outlines = {key: torch.empty(self._views[key].shape, device="meta") for key in layers}
        trial = convert({key: one.to("meta") for key, one in tensors.items()} | outlines)
        new_names = {id(one): name for name, one in trial.items()}
        parts_of = {id(outline): layers[key] for key, outline in outlines.items()}
        for key, outline in outlines.items():
            if id(outline) in new_names:
                tensors[key] = outline
                if key in self._transposed_keys:
                    self._transposed.add(new_names[id(outline)])
            elif not self._add_pieces(key, layers[key], convert):
                tensors[key] = self._real(key, layers[key])
        given = {id(one) for one in tensors.values()}
        for name, tensor in convert(tensors).items():
            is_new = id(tensor) not in given  # such as one expert's matrix, which is a view of them all
            self._add(name, parts_of.get(id(tensor), tensor.clone() if is_new else tensor), pack=is_new)

    def _real(self, key: str, parts: _Parts) -> Tensor:
        view, is_transposed = self._views[key], key in self._transposed_keys
        weight = state.read_tensors(parts, is_transposed).dequantised(view.dtype).to(view.device)
        return weight.mT.contiguous() if is_transposed else weight

    def _add_pieces(self, key: str, parts: _Parts, convert: Callable[[dict[str, Tensor]], dict[str, Tensor]]) -> bool:
        """Adds a stack of codes as the layers of each expert, if the rules make such of it alone."""
        if not state.is_quantised_stack(parts) or key in self._transposed_keys:
            return False
        stack = state.read_tensors(parts, False)
        assert isinstance(stack, Coded)
        try:
            pieces = pieces_of(stack, lambda tensor: convert({key: tensor}))
        except (KeyError, RuntimeError, ValueError):  # a rule that needs other tensors too, or the real shape
            return False
        for name, piece in (pieces or {}).items():
            self._add_piece(name, piece)
        return pieces is not None

    def _add_piece(self, name: str, piece: Coded) -> None:
        """An expert does not round its input, but one that has not changed keeps what its checkpoint says of that."""
        before = self._origin.quantised.get(name)
        if name in self._origin.coded:
            if self._add_as_it_came(name, piece.dequantised(torch.float32), before):
                return None
        elif before is not None and before.codes_of(real := piece.dequantised(torch.float32)) is not None:
            return self._add(name, real, pack=True)
        self._add(name, state.stored_tensors(piece.simplest(), False))

    def _add(self, name: str, tensor: Tensor | _Parts, pack: bool = False) -> None:
        stem, before = name.removesuffix(".weight"), self._origin.quantised.get(name)
        if name in self._origin.coded:
            if self._add_as_it_came(name, tensor, before):
                return None
            self._require_no_hook(name, tensor)
            self._schemes[stem], before = None, None
        if isinstance(tensor, dict) and state.DESCRIPTION in tensor:
            self._schemes[stem] = None
            return self._add_parts(name, tensor)
        if isinstance(tensor, dict) and "weight_scale" in tensor:
            return self._add_quantised(name, tensor, before)
        if before is not None:
            weight = state.expand(tensor) if isinstance(tensor, dict) else tensor
            if (codes := before.codes_of(weight)) is not None:
                self._unchanged.add(name)
                tensor = before.to_store(codes)
            else:
                self._require_no_hook(name, tensor)
                self._schemes[stem] = None
        if isinstance(tensor, dict):
            self._add_parts(name, tensor)
        elif pack and tensor.ndim in (2, 3):
            self._add_parts(name, state.packed_parts(tensor))
        else:
            self.tensors[name] = tensor.contiguous()

    def _require_no_hook(self, name: str, tensor: Tensor | _Parts) -> None:
        """Saved as floats, it would load as another model."""
        if name in self._hooked and not isinstance(tensor, dict):
            raise InputError(
                f"save_pretrained can't store {name.removesuffix('.weight')}: {NO_LONGER_8_BITS}. Call "
                "sievemm.torch.densify(model) and then sparsify(model), to run and save it in floats."
            )

    def _add_as_it_came(self, name: str, tensor: Tensor | _Parts, before: Quantised | None) -> bool:
        """Adds a weight of the origin's `coded`, unless it has changed."""
        source, real = self._origin.coded[name], tensor
        if isinstance(tensor, dict):
            is_transposed = name in self._transposed
            weights = state.read_tensors(tensor, is_transposed)
            if weights.input_rounding != (before.input_rounding if before else "none"):
                return False
            real = weights.dequantised(torch.float32).mT if is_transposed else weights.dequantised(torch.float32)
            if not _same(before.input_scale if before else None, weights.input_scale):
                return False
        assert isinstance(real, Tensor)
        if not source.are(real):
            return False
        codes = source.read()
        if before is None or (codes.tensors and self._keeps_format):
            self._add_codes(name, codes)
        else:  # sievemm's own form says nothing of the input
            values = Coded(codes.values, torch.device("cpu")).simplest().values
            assert isinstance(values, Tensor)
            dense = Dense.of(values, before.weight_scale, before.input_scale, before.input_rounding)
            self._add_quantised(name, state.stored_tensors(dense, False), None)
        return True

    def _add_codes(self, name: str, codes: StoredCodes) -> None:
        if not (codes.tensors and self._keeps_format):
            (self._transposed.add if codes.is_transposed else self._transposed.discard)(name)  # it may be dense by now
            return self._add_parts(name, state.packed_parts(Coded(codes.values, torch.device("cpu"))))
        self._unchanged.add(name)
        for part, tensor in codes.tensors.items():
            if part == name and tensor.dtype != torch.uint8:  # 8-bit codes, which may be pruned
                self._add_parts(name, state.packed_parts(tensor))
            else:
                self.tensors[part] = tensor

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
        self._schemes[stem] = scheme_of(dtype, rounding)
        self.tensors[f"{name}_scale"] = weight_scale
        if input_scale is not None:
            self.tensors[f"{stem}.input_scale"] = input_scale

    def _add_parts(self, name: str, parts: _Parts) -> None:
        self.tensors |= {state.key_of(name, part): one for part, one in parts.items() if part != state.DESCRIPTION}
        if state.DESCRIPTION in parts:
            self._descriptions[name] = state.description_of(parts)
            if state.is_quantised_stack(parts) and name not in self._transposed:
                self._untransposed.add(name)
        if "compressed" in parts:
            self._forms[name] = "bitmask" if "bitmask" in parts else "csr"


def _is_tied(model: Any, layer: str) -> bool:
    return f"{layer}.weight" in getattr(model, "all_tied_weights_keys", ())


def _same(stored: Tensor | None, held: Tensor | None) -> bool:
    """A layer holds a scale for each row, even if one was stored."""
    if stored is None or held is None:
        return stored is held
    return stored.numel() in (1, held.numel()) and bool((held.flatten().cpu() == stored).all())


def _packed_weights(model: Any) -> Iterator[tuple[str, Tensor, bool]]:
    """The key of each, a view of it as a dense model has it, and whether that is [in, out]."""
    for path, layer in model.named_modules(remove_duplicate=False):
        if isinstance(layer, Linear):
            yield f"{path}.weight", layer.weight.t() if layer.transposed else layer.weight, layer.transposed
        elif isinstance(layer, Experts):
            yield from ((f"{path}.{name}", getattr(layer, name), layer.is_transposed) for name in layer.names)


def _block_of(key: str) -> str:
    """Such as "model.layers.3.", or else the module around the key's."""
    block = re.match(r".*?\.\d+\.", key)
    return block[0] if block else "".join(f"{name}." for name in key.split(".")[:-2])


def _take_under(named: dict[str, _Value], prefix: str) -> dict[str, _Value]:
    return {key: named.pop(key) for key in list(named) if key.startswith(prefix)}
