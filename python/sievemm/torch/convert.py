"""Swaps a model's dense layers for packed ones, and back."""

import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import torch
from torch import nn

from ..errors import InputError
from ..weight import Layout
from .checkpoints.origin import ORIGIN
from .choice import MIN_SPARSITY, NOT_PRUNED, Choice, dense_layers, holders_of_weights, why_misplaced, why_unfit
from .coded import Weights, stacked, to_pack
from .dense import FLOATS
from .experts.convert import ExpertConversion
from .experts.layer import Experts
from .input_hook import remove_input_hook
from .layers import densify_experts, is_conv1d, is_linear, shape_of, take_over, weights_of
from .linear import JoinedLayers, Linear
from .packed import Packed
from .report import LayerReport, Report
from .training import watch
from .warm_up import WarmUp

METHOD = "sievemm"  # its quant_method in transformers


def sparsify(
    model: nn.Module,
    *,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    fuse: bool | Sequence[Sequence[str]] = True,
    force: bool = False,
    layout: Layout = "auto",
    tokens: Sequence[int] = (),
) -> Report:
    """Swaps a model's pruned nn.Linear, Conv1D and stacks of experts for packed ones, in place, and reports on it.

    It prunes nothing. Each layer is packed on its own device, and its dense weight is freed before the next one's turn.
    `save_pretrained` of a transformers model then writes a packed checkpoint.

    Args:
        include, exclude: patterns for the layers' full names, such as "*.mlp.*".
        fuse: runs q, k and v, and gate and up, of transformers' models as one product. For other models, name the
            groups, such as [("wq", "wk", "wv")].
        force: also packs pruned layers that would not gain.
        layout: the one to use, in place of the fastest.
        tokens: the token counts that the layers will mostly see. By default, the choice is for decoding.
    """
    if is_linear(model):
        raise InputError("sparsify swaps the layers inside a model. For one layer, use Linear.from_dense(layer).")
    return Conversion(model, Choice.of(include, exclude, fuse, force, layout, tokens)).run()


class Conversion:
    """One pass over a model.

    For a model that is being loaded, `fill` gives a layer its weight just before its turn, or returns quantised ones.
    """

    def __init__(
        self, model: nn.Module, choice: Choice, fill: Callable[[str], Weights | None] = lambda name: None
    ) -> None:
        self._model, self._choice, self._fill = model, choice, fill
        self._aliases, self._warm_up = dense_layers(model), WarmUp()
        self._experts = ExpertConversion(model, choice, fill, self._warm_up)
        self._reports = {report.name: report for report in self._experts.reports_of_the_unfit()}
        choice.check([*self._aliases, *self._experts.names])
        holders = holders_of_weights(model)
        self._holders = {name: holders.get(id(model.get_submodule(name).weight), [name]) for name in self._aliases}

    def run(self, progress: Callable[[Collection[str]], Iterable[str]] = iter) -> Report:
        groups = {name: group for group in self._choice.groups(self._model) if self._can_join(group) for name in group}
        mixtures = [path for path, reason in self._experts.reasons.items() if not reason]
        with torch.no_grad(), self._warm_up:
            for name in progress([*mixtures, *self._aliases]):
                if name in mixtures:
                    self._reports |= {report.name: report for report in self._experts.convert(name)}
                elif name not in self._reports:
                    self._convert([one for one in groups.get(name, [name]) if one not in self._reports])
        places = {name: place for place, (name, _) in enumerate(self._model.named_modules(remove_duplicate=False))}
        in_order = sorted(self._reports, key=lambda name: places[name if name in places else name.rpartition(".")[0]])
        report = Report(tuple(self._reports[name] for name in in_order))
        if report.packed:
            watch(self._model)
        return report

    def _can_join(self, names: Sequence[str]) -> bool:
        return all(self._aliases.get(name) == [name] and self._holders[name] == [name] for name in names)

    def _convert(self, names: Sequence[str]) -> None:
        ready = {name: weights for name in names if (weights := self._pruned_weights(name)) is not None}
        parts = list(ready.values())
        is_one_type = len({self._dtype_of(name) for name in ready}) == 1
        if len(parts) > 1 and is_one_type and all(part.stacks_on(parts[0]) for part in parts):
            self._pack(list(ready), stacked(parts))
        else:
            for name, weights in ready.items():
                self._pack([name], weights)

    def _dtype_of(self, name: str) -> torch.dtype | None:
        """That of a layer's input and output."""
        weight = self._model.get_submodule(name).weight
        assert isinstance(weight, torch.Tensor)
        return weight.dtype if weight.dtype in FLOATS else getattr(self._model, "dtype", None)

    def _pruned_weights(self, name: str) -> Weights | None:
        """Reports the layer as dense, and gives its weights if that may change."""
        quantised, layer = self._fill(name), self._model.get_submodule(name)
        weight = layer.weight
        assert isinstance(weight, torch.Tensor)
        device = weight.device if quantised is None else quantised.device
        twins = [holder for holder in self._holders[name] if holder in self._aliases] or [name]
        reasons = (self._choice.why_not_named(one) or why_unfit(self._model, one, self._holders[name]) for one in twins)
        reason = next(filter(None, reasons), "") or why_misplaced(layer, device)
        weights = None if reason else quantised or weights_of(layer)
        sparsity = None if weights is None else weights.sparsity()
        if weights is not None and not weights.is_quantised and (sparsity or 0) < MIN_SPARSITY:
            weights, reason = None, NOT_PRUNED
        size = weight.numel() * weight.element_size() if quantised is None else quantised.values.nbytes
        self._reports[name] = LayerReport(name, shape_of(layer), sparsity, size, size, reason=reason)
        return weights and to_pack(weights, device, self._dtype_of(name), self._choice.layout)

    def _pack(self, names: Sequence[str], weights: Weights) -> None:
        dtype = self._dtype_of(names[0])
        reason, speedup = self._choice.judge(weights, dtype)
        if reason:
            self._reports |= {name: replace(self._reports[name], reason=reason, speedup=speedup) for name in names}
            return
        sizes = [self._reports[name].shape[0] for name in names]
        try:
            packed = Packed(weights, sizes, self._choice.layout, self._choice.tokens, dtype)
        except InputError as error:
            raise InputError(f"{', '.join(names)}: {error}") from None
        self._warm_up.add(packed, dtype)
        layers = [self._swap(name, packed) for name in names]
        if len(names) > 1:
            parent = self._model.get_submodule(names[0].rpartition(".")[0])
            attributes = [name.rpartition(".")[2] for name in names]
            JoinedLayers(parent, attributes, self._choice.keeps_input(parent)).hand_out(packed, layers)
        for name, layer in zip(names, layers, strict=True):
            others = tuple(other for other in names if other != name)
            self._reports[name] = replace(
                self._reports[name],
                layout=layer.layout,
                nbytes=layer.nbytes,
                speedup=speedup,
                runs_with=others,
                weight_format=layer.weight_format,
            )
            for twin in self._holders[name]:
                if twin != name and twin in self._aliases:
                    self._swap_twin(twin, name, packed)

    def _swap_twin(self, twin: str, name: str, packed: Packed) -> None:
        """Layers that share a weight share the packed one, which counts once."""
        if is_conv1d(self._model.get_submodule(twin)) == self._model.get_submodule(name).transposed:
            for layer in (self._swap(twin, packed), self._model.get_submodule(name)):
                vars(layer)["_is_tied"] = True
            self._reports[twin] = replace(self._reports[name], name=twin, dense_bytes=0, nbytes=0)

    def _swap(self, name: str, packed: Packed) -> Linear:
        old = self._model.get_submodule(name)
        new = Linear.in_place_of(old, packed.device, self._dtype_of(name) if packed.rounds_input else packed.dtype)
        new._hold(packed)
        take_over(old, new)
        remove_input_hook(new)  # it rounds by itself
        for alias in self._aliases[name]:
            self._model.set_submodule(alias, new)
        return new


def densify(model: nn.Module) -> None:
    """Swaps each packed layer for a dense one with the same weights, in place.

    Quantised weights get their real values, and no layer rounds its input any more.
    """
    if isinstance(model, Linear):
        raise InputError("densify swaps the layers inside a model. For one layer, use layer.weight.clone().")
    if isinstance(model, Experts):
        raise InputError("densify swaps the layers inside a model. For one layer of experts, use layer.unpack().")
    densify_experts(model)
    swapped: dict[Linear, nn.Module] = {}
    weights: dict[tuple[int, int, bool], nn.Parameter] = {}
    layers = [(name, one) for name, one in model.named_modules(remove_duplicate=False) if isinstance(one, Linear)]
    for name, old in layers:
        if old not in swapped:
            key = id(old._require_packed()), old._part, old.transposed
            if key not in weights:
                values = (old.weight.t() if old.transposed else old.weight).clone().contiguous()
                weights[key] = nn.Parameter(values, not (old._is_meant_frozen or name.endswith("base_layer")))
            swapped[old] = _dense_layer(old, weights[key])
        model.set_submodule(name, swapped[old])
        if old.transposed and name.endswith(".base_layer"):  # PEFT took it for an nn.Linear, and it is a Conv1D again
            for adapter in model.get_submodule(name.removesuffix(".base_layer")).modules():
                if hasattr(adapter, "fan_in_fan_out"):
                    vars(adapter)["fan_in_fan_out"] = True
    for module in model.modules():
        remove_input_hook(module)
        if ORIGIN in vars(module):
            vars(module)[ORIGIN] = vars(module)[ORIGIN].dequantised()
        if (quantizer := vars(module).get("hf_quantizer")) and quantizer.quantization_config.quant_method == METHOD:
            quantizer.remove_quantization_config(module)
            vars(module.config).pop("_is_quantized", None)


def _dense_layer(old: Linear, weight: nn.Parameter) -> nn.Module:
    with torch.device("meta"):
        if old.transposed:
            new: nn.Module = sys.modules["transformers.pytorch_utils"].Conv1D(old.out_features, old.in_features)
        else:
            new = nn.Linear(old.in_features, old.out_features)
    new.weight, new.bias = weight, old.bias
    if old._siblings is not None:
        old._siblings.remove_hooks()
    take_over(old, new)
    return new
