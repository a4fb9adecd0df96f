"""Lets transformers load a checkpoint that it can't read, and packs the linear layers one at a time.

transformers gets the checkpoint's tensors as if they were stored dense, so renaming, merging experts, types and devices
are all its own work. Only the weights that may be packed are stand-ins, which take no memory.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.core_model_loading import WeightConverter, WeightRenaming, dot_natural_key, rename_source_key
from transformers.integrations.accelerate import get_device
from transformers.utils.logging import tqdm

from ... import _core
from ...errors import InputError
from ..choice import Choice, dense_layers, holders_of_weights, why_unfit
from ..coded import Coded, Weights, to_pack
from ..convert import Conversion
from ..experts.convert import why_dense_experts
from ..experts.in_model import stack_names
from ..layers import is_conv1d
from ..report import Report
from ..roles import heads
from .dense_inputs import hook_layers
from .origin import Origin, Quantised
from .stored import Checkpoint
from .stored_stacks import StoredStack


class Loading:
    """Its methods are in the order in which transformers leads to them."""

    def __init__(self, model: Any, files: list[str] | None, choice: Choice) -> None:
        self._model, self._choice, self._checkpoint = model, choice, Checkpoint(files)
        self.origin = Origin(self._checkpoint.folder.absolute(), self._checkpoint.quantization)
        self._keys: dict[str, str] = {}  # the model's name for each stored tensor that it takes
        self._sources: dict[str, dict[str, Quantised]] = {}  # of each parameter that is made of quantised weights
        self._deferred: dict[str, str] = {}  # the stored name of each layer's weight that waits for `finish`
        self._stacks: dict[str, StoredStack] = {}  # of experts that wait likewise, by the parameter's name
        self._expanded: list[str] = []  # those of them whose codes were given up
        self._devices: dict[str, torch.device] = {}
        self._unrounded: list[str] = []
        self._info: Any = None

    def match(self, rules: list[Any]) -> None:
        """Finds where transformers' rules send each tensor."""
        rules = copy.deepcopy(rules)  # they keep track of their use
        renamings = [rule for rule in rules if isinstance(rule, WeightRenaming)]
        converters = [rule for rule in rules if isinstance(rule, WeightConverter)]
        model, expected = self._model, self._model.state_dict()
        targets: dict[str, list[str]] = {}
        rule_of = {pattern: rule for rule in converters for pattern in rule.source_patterns}
        stacks: dict[str, StoredStack] = {}
        for name in sorted(self._checkpoint.names, key=dot_natural_key):
            key, converter = rename_source_key(name, renamings, converters, model.base_model_prefix, expected)
            if key not in expected and name in expected:
                key, converter = name, None
            if key in expected:
                self._keys[name], targets[name] = key, _cut_into(key, converter, converters)
                stacks.setdefault(key, StoredStack(key, rule_of.get(converter))).patterns[name] = converter
                if converter is None:
                    self.origin.names.setdefault(key, name)
        self.origin.loaded = set(self._keys.values())
        self._find_quantised(targets)
        tied = {*model.all_tied_weights_keys, *model.all_tied_weights_keys.values()}
        untied = self.origin.names.keys() - tied
        holders = holders_of_weights(model)
        self._deferred = {
            name: self.origin.names[f"{name}.weight"]
            for name, aliases in dense_layers(model).items()
            if f"{name}.weight" in untied
            and aliases == holders[id(model.get_submodule(name).weight)] == [name]
            and not (self._choice.why_not_named(name) or why_unfit(model, name, [name]))
        }
        for path, reason in why_dense_experts(model, self._choice).items():
            keys = [] if reason else [f"{path}.{name}" for name in stack_names(model.get_submodule(path))]
            if all(key in stacks and stacks[key].can_wait and key not in tied for key in keys):
                self._stacks |= {key: stacks[key] for key in keys}

    def _find_quantised(self, targets: dict[str, list[str]]) -> None:
        """`targets` has the parameters that each stored tensor goes into."""
        checkpoint, layers = self._checkpoint, {f"{name}.weight": name for name in dense_layers(self._model)}
        for name in checkpoint.names:
            is_calibrated = name in checkpoint.calibrated_names and name in targets and f"{name}_scale" not in targets
            explain = checkpoint.calibrated if is_calibrated else checkpoint.quantised
            layer = layers.get(self._keys.get(name, ""), "")
            if quantised := explain(name, layer):
                self.origin.quantised[name] = quantised
                for key in targets.get(name, ()):
                    self._sources.setdefault(key, {})[name] = quantised
            if coded := checkpoint.coded(name):
                self.origin.coded[name] = coded
            if name in targets and (layer or quantised or coded) and checkpoint.skips_rounding(name, layer, quantised):
                self._unrounded.append(name.removesuffix(".weight"))
        self._require_untied()

    def _require_untied(self) -> None:
        """compressed-tensors would round a shared weight for one of its modules, and not for the other."""
        stored = {*self._checkpoint.names}
        for pair in self._model.all_tied_weights_keys.items() if self.origin.quantization else ():
            for absent, other in (pair, pair[::-1]):
                is_calibrated = any(one.calibrated for one in self._sources.get(other, {}).values())
                if absent not in self.origin.loaded and (is_calibrated or f"{absent}_scale" in stored):
                    raise InputError(
                        f"{self._checkpoint.folder}: {absent} is tied to {other}, and one of them is yet to be rounded "
                        "by its weight_scale, but they share one tensor. Untie them and save the checkpoint again."
                    )

    def element_size(self, key: str, parameter: Tensor) -> float:
        """About the bytes that each weight will take, for `device_map="auto"`."""
        name = self._deferred.get(key.removesuffix(".weight")) if key.endswith(".weight") else None
        if (name := next(iter(self._stacks[key].patterns)) if key in self._stacks else name) is None:
            return parameter.element_size()
        is_widened = parameter.dtype == torch.float32  # as on a GPU
        quantised = self.origin.quantised.get(name)
        if name in self.origin.coded and not is_widened:
            codes = Coded.of(self._checkpoint.matrix(name), parameter.device).values
            return codes.nbytes / math.prod(codes.shape)
        size = 1 if quantised and (quantised.input_rounding != "none" or not is_widened) else parameter.element_size()
        return min(self._checkpoint.density(name) * size + 1 / 6, size)

    def load(self, load: Callable[..., Any], files: list[str], config: Any) -> Any:
        """Calls transformers' own `load`, as it would be called for a dense checkpoint."""
        self._deferred = {
            layer: name
            for layer, name in self._deferred.items()
            if _stays_in_memory(config.device_map, f"{layer}.weight")
            and type(self._model.get_submodule(layer).weight) is nn.Parameter  # not shared out by transformers
        }
        offloaded = {key.rpartition(".")[0] for key in self._stacks if not _stays_in_memory(config.device_map, key)}
        self._stacks = {key: one for key, one in self._stacks.items() if key.rpartition(".")[0] not in offloaded}
        self._give_up_unfit_stacks()  # transformers may have shared them out
        self._keep_unused()
        deferred = set(self._deferred.values())
        of_stacks = {name for stack in self._stacks.values() for name in stack.patterns}
        tensors = {
            name: _StandIn(self._checkpoint.shape(name), is_meta=name in of_stacks)
            if name in deferred or name in of_stacks
            else _Lazy(self._real, name)
            for name in self._checkpoint.names
            if name in self._keys or not _core.is_scale(name)
        }
        # What is offloaded to the disk is read from these files later, if it is in them as it is.
        readable = files if self._checkpoint.is_plain and not self.origin.is_quantised else None
        to_reserve = [
            key
            for key in self._model.state_dict()
            if self.origin.names.get(key) not in deferred and key not in self._stacks
        ]
        self._info, index = load(self._model, tensors, readable, replace(config, hf_quantizer=None), to_reserve)
        if self._info.mismatched_keys and not config.ignore_mismatched_sizes:
            misfits = [
                f"{key} is {tuple(shape)}, but the config asks for {tuple(expected)}"
                for key, shape, expected in sorted(self._info.mismatched_keys)
            ]
            raise InputError(
                f"{self._checkpoint.folder}: {'; '.join(misfits[:3])}{'; and more' * (len(misfits) > 3)}. With "
                "ignore_mismatched_sizes=True, such weights start at random."
            )
        for key, *_ in self._info.mismatched_keys:
            self._deferred.pop(key.removesuffix(".weight"), None)
            self._sources.pop(key, None)
            self._stacks.pop(key, None)
        for key in self._stacks:  # transformers goes on to place the model, which it can't with meta tensors
            outline, device = self._model.get_parameter(key), get_device(config.device_map, key)
            vars(self._put(key, _StandIn(outline.shape).to(device, outline.dtype)))["_is_hf_initialized"] = True
        return self._info, index

    def _give_up_unfit_stacks(self) -> list[StoredStack]:
        """Those that have turned out to stay dense wait no longer."""
        reasons = why_dense_experts(self._model, self._choice)
        return [self._stacks.pop(key) for key in list(self._stacks) if reasons[key.rpartition(".")[0]]]

    def _put(self, key: str, values: Tensor) -> nn.Parameter:
        path, _, name = key.rpartition(".")
        parameter = nn.Parameter(values, self._model.get_parameter(key).requires_grad)
        setattr(self._model.get_submodule(path), name, parameter)
        return parameter

    def _keep_unused(self) -> None:
        """A model of another class than the checkpoint's is meant to leave parts behind, but not its scales."""
        named = [name for name in self._model.config.architectures or () if hasattr(transformers, name)]
        is_same_model = not named or type(self._model).__name__ in named
        for name in self._checkpoint.names:
            if name not in self._keys and name in self.origin.coded:
                coded = self.origin.coded.pop(name)
                self.origin.unused_codes |= {name: coded.read()} if is_same_model else {}
            elif name not in self._keys and (is_same_model or _core.is_scale(name)):
                self.origin.unused[name] = self._checkpoint.read(name)

    def _real(self, name: str) -> Tensor:
        values = self._checkpoint.real(name, self.origin.quantised.get(name))
        is_codes = values.dtype in (torch.int8, torch.uint8) and name in self._keys
        if is_codes and self._model.get_parameter_or_buffer(self._keys[name]).is_floating_point():
            raise InputError(f"{self._checkpoint.folder}: {name!r} is {values.dtype}, but it has no weight_scale.")
        return values

    def finish(self) -> Report:
        self._require_body()
        for name in self._deferred:
            layer = self._model.get_submodule(name)
            self._devices[name] = layer.weight.device
            layer.weight = nn.Parameter(layer.weight.to("meta"), layer.weight.requires_grad)
        for stack in self._give_up_unfit_stacks():  # such as by the types that they have got
            self._put_real_values(stack)
        dense = {key: one for key, one in self._sources.items() if key.removesuffix(".weight") not in self._deferred}
        try:
            unrounded = hook_layers(self._model, dense)
        except InputError as error:
            raise InputError(f"{self._checkpoint.folder}: {error}") from None
        progress = partial(tqdm, desc="Packing layers", disable=None)  # None stands for "unless on a terminal"
        report = Conversion(self._model, self._choice, self._fill).run(progress)
        return replace(report, unrounded=(*self._unrounded, *unrounded), expanded=tuple(self._expanded))

    def _require_body(self) -> None:
        """transformers would go on with random weights. That is how a new head starts, and it ruins anything else."""
        if self._info is None:
            raise InputError(f"{type(self._model).__name__} loads its weights in its own way. Use sparsify() instead.")
        may_be_new, parameters = heads(self._model), dict(self._model.named_parameters())
        if type(self._model).__name__ in (self._model.config.architectures or ()):  # its output is no new head
            may_be_new.discard(self._model.get_output_embeddings())
        missing = sorted(
            key
            for key in self._info.missing_keys & parameters.keys()
            if self._model.get_submodule(key.rpartition(".")[0]) not in may_be_new
            and not any(part in key for part in ("pooler", "mask_token", "masked_spec_embed"))  # one task's, too
        )
        if missing:
            raise InputError(
                f"{self._checkpoint.folder} lacks {len(missing)} weights of the model's body, such as {missing[0]}. "
                "Check that it is whole and of this model, or give a key_mapping."
            )

    def _fill(self, name: str) -> Weights | None:
        """Gives a layer its weight. A quantised one is returned instead, since only a packed layer can hold it."""
        if name in self._stacks:
            return self._fill_stack(self._stacks[name])
        if name not in self._deferred:
            return None
        layer, source, device = self._model.get_submodule(name), self._deferred[name], self._devices[name]
        if quantised := self.origin.quantised.get(source):
            codes = self._checkpoint.codes(source, quantised).to(
                "cpu" if quantised.input_rounding == "none" else device
            )
            dense = quantised.weights(codes.t() if is_conv1d(layer) else codes)
            return to_pack(dense, device, layer.weight.dtype, self._choice.layout)
        if source in self.origin.coded:
            return Coded.of(self._checkpoint.matrix(source), device)
        layer.weight = nn.Parameter(self._real(source).to(device, layer.weight.dtype), layer.weight.requires_grad)
        return None

    def _fill_stack(self, stack: StoredStack) -> Coded | None:
        like = self._model.get_parameter(stack.key)
        if codes := stack.codes(self._model, self._checkpoint, self.origin, like.device):
            return codes.to(like.device, like.dtype)
        if any(name in self.origin.coded or name in self.origin.quantised for name in stack.patterns):
            self._expanded.append(stack.key)
        self._put_real_values(stack)
        return None

    def _put_real_values(self, stack: StoredStack) -> None:
        like = self._model.get_parameter(stack.key)
        self._put(stack.key, stack.converted(self._model, lambda name: self._real(name).to(like.device, like.dtype)))


def _cut_into(key: str, pattern: str | None, converters: list[Any]) -> list[str]:
    """A converter that cuts a tensor, such as into q, k and v, gives only the first part's `key`."""
    for rule in converters:
        if pattern in rule.source_patterns and rule.target_patterns[0] in key:
            return [key.replace(rule.target_patterns[0], target, 1) for target in rule.target_patterns]
    return [key]


def _stays_in_memory(device_map: dict[str, Any] | None, key: str) -> bool:
    """accelerate offloads what is on the disk, and what is on the CPU in a model that runs on a GPU."""
    device = str(get_device(device_map, key))
    if device == "cpu":
        return all(str(other) in ("cpu", "disk") for other in (device_map or {}).values())
    return device.isdigit() or device.startswith("cuda")


class _Lazy:
    """Stands where transformers has a slice of a safetensors file."""

    def __init__(self, read: Callable[[str], Tensor], name: str) -> None:
        self._read, self._name = read, name

    def __getitem__(self, index: Any) -> Tensor:
        return self._read(self._name)[index]

    def get_shape(self) -> list[int]:
        return list(self._read(self._name).shape)


class _StandIn:
    """Becomes a tensor of one repeated element, with the device and the type that transformers wants.

    One that `is_meta` becomes a meta tensor, which takes no memory even when a rule joins it to others.
    """

    def __init__(self, shape: tuple[int, ...], is_meta: bool = False) -> None:
        self._shape, self._is_meta = shape, is_meta

    def __getitem__(self, index: Any) -> "_StandIn":
        return self

    def to(self, device: Any, dtype: torch.dtype) -> Tensor:
        if self._is_meta:
            return torch.empty(self._shape, device="meta", dtype=dtype)
        return torch.zeros((), device=device, dtype=dtype).expand(self._shape)
