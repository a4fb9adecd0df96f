"""Swaps a model's stacks of experts for packed ones."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from torch import nn

from ...errors import InputError
from ..choice import MIN_SPARSITY, NOT_PRUNED, Choice, holders_of_weights, why_misplaced
from ..coded import LAYOUTS_OF_CODES, Weights
from ..dense import Dense
from ..layers import take_over
from ..report import LayerReport
from ..roles import expert_stacks
from ..warm_up import WarmUp
from .in_model import ModelExperts, matrices_of, stack_names, top_of, why_unfit_experts


def why_dense_experts(model: nn.Module, choice: Choice) -> dict[str, str]:
    """For the path of each module that has stacks: what keeps them dense whatever their values are, or nothing."""
    holders, paths = holders_of_weights(model), {module: path for path, module in model.named_modules()}
    reasons: dict[str, str] = {}
    for stack in expert_stacks(model):
        path = paths[stack.owner]
        reason = reasons.get(path) or choice.why_not_named(stack.name) or why_unfit_experts(stack.owner, holders)
        reasons[path] = reason or ("" if path else "it is the model itself")
    return reasons


class ExpertConversion:
    """A module's two stacks are packed together or not at all. `fill` is as in a `Conversion`, by a stack's name."""

    def __init__(
        self, model: nn.Module, choice: Choice, fill: Callable[[str], Weights | None], warm_up: WarmUp
    ) -> None:
        self._model, self._choice, self._fill, self._warm_up = model, choice, fill, warm_up
        self.reasons = why_dense_experts(model, choice)
        self.names = [stack.name for stack in expert_stacks(model)]
        self._aliases: dict[int, list[str]] = defaultdict(list)
        for path, module in model.named_modules(remove_duplicate=False):
            self._aliases[id(module)].append(path)

    def reports_of_the_unfit(self) -> list[LayerReport]:
        stacks = ((stack, self.reasons[self._aliases[id(stack.owner)][0]]) for stack in expert_stacks(self._model))
        return [_report_of(stack.name, Dense(stack.matrices()), reason) for stack, reason in stacks if reason]

    def convert(self, path: str) -> list[LayerReport]:
        old, top = self._model.get_submodule(path), top_of(self._model.get_submodule(path.rpartition(".")[0]))
        choice = self._choice.for_experts(len(matrices_of(old, "down_proj")), top)
        names = [f"{path}.{name}" for name in stack_names(old)]
        stacks = [self._fill(f"{path}.{name}") or Dense(matrices_of(old, name)) for name in stack_names(old)]
        dtype = matrices_of(old, "down_proj").dtype
        reason = next(filter(None, (why_misplaced(old, one.device) for one in stacks)), "")
        reports = [_report_of(name, one, reason) for name, one in zip(names, stacks, strict=True)]
        if reason:
            return reports
        verdicts = [
            choice.judge(one, dtype)
            if one.is_quantised or (report.sparsity or 0) >= MIN_SPARSITY
            else (NOT_PRUNED, None)
            for one, report in zip(stacks, reports, strict=True)
        ]
        reports = [
            replace(report, reason=why, speedup=gain) for report, (why, gain) in zip(reports, verdicts, strict=True)
        ]
        if all(report.reason for report in reports):
            return reports
        takes_layout = choice.layout in LAYOUTS_OF_CODES or not any(one.is_quantised for one in stacks)
        try:
            new = ModelExperts(old, stacks[1].device)
            new._pack(stacks, choice.layout if takes_layout else "auto", choice.tokens)
        except InputError as error:
            raise InputError(f"{', '.join(names)}: {error}") from None
        packed = new._require_packed()
        self._warm_up.add_experts(packed, top)
        take_over(old, new)
        for alias in self._aliases[id(old)]:
            self._model.set_submodule(alias, new)
        return [
            replace(one, layout=w.layout, nbytes=w.nbytes, weight_format=w.format, reason="", runs_with=(other,))
            for one, other, w in zip(reports, reversed(names), (packed.gate_up.weight, packed.down.weight), strict=True)
        ]


def _report_of(name: str, stack: Weights, reason: str) -> LayerReport:
    sparsity, size = None if stack.device.type == "meta" else stack.sparsity(), stack.values.nbytes
    return LayerReport(name, (stack.shape[1], stack.shape[2]), sparsity, size, size, reason=reason)
