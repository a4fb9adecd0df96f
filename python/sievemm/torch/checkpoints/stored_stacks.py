"""Reads a model's stacks of experts from its checkpoint one at a time, and leaves quantised ones in their codes."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers.core_model_loading import Concatenate, MergeModulelist

from ..coded import Coded, Weights, coded_stack
from .origin import Origin
from .stored import Checkpoint


@dataclass
class StoredStack:
    """The stored tensors that transformers makes one parameter of."""

    key: str
    converter: Any  # its rule for them, or None if it takes one tensor as it is
    patterns: dict[str, str | None] = field(default_factory=dict)  # the rule's that each name matches, in its order

    @property
    def can_wait(self) -> bool:
        """Whether its rule makes nothing else, and runs on the meta device."""
        if self.converter is None:
            return len(self.patterns) == 1
        return len(self.converter.target_patterns) == 1 and not getattr(self.converter, "force_cpu", False)

    def converted(self, model: Any, read: Callable[[str], Tensor]) -> Tensor:
        """The parameter, by transformers' own rule."""
        if self.converter is None:
            return read(*self.patterns)
        rule = copy.deepcopy(self.converter)
        for name, pattern in self.patterns.items():
            rule.add_tensor(self.key, name, pattern, read(name))
        (result,) = rule.convert(self.key, model=model, config=model.config).values()
        stack: Tensor = result[0] if isinstance(result, list) else result
        return stack

    def codes(self, model: Any, checkpoint: Checkpoint, origin: Origin, device: torch.device) -> Coded | None:
        """[experts, out, in]. None unless all are quantised alike, and the rule only lays whole rows side by side."""
        if not all(name in origin.coded or name in origin.quantised for name in self.patterns):
            return None
        owner = model.get_submodule(self.key.rpartition(".")[0])
        if len(shape := checkpoint.shape(first := next(iter(self.patterns)))) == 3:
            outline = torch.empty(shape, device="meta")
            is_whole = len(self.patterns) == 1 and self.converted(model, lambda name: outline) is outline
            fits = is_whole and checkpoint.reader.is_transposed_in_model(first) == owner.is_transposed
            return Coded.of(checkpoint.matrix(first), device) if fits else None

        def weights(name: str) -> Weights:
            if name in origin.coded:
                return Coded.of(checkpoint.matrix(name), torch.device("cpu"))
            return origin.quantised[name].weights(checkpoint.codes(name, origin.quantised[name]))

        if owner.is_transposed or not self._joins_rows():
            return None
        layers = [
            [weights(name) for name, own in self.patterns.items() if own == pattern]
            for pattern in self.converter.source_patterns
        ]
        experts = list(zip(*filter(None, layers), strict=True))
        return coded_stack(experts, device, model.get_parameter(self.key).dtype)

    def _joins_rows(self) -> bool:
        steps = [(type(step), getattr(step, "dim", None)) for step in getattr(self.converter, "operations", ())]
        return steps in ([(MergeModulelist, 0)], [(MergeModulelist, 0), (Concatenate, 1)])
