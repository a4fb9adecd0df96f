"""Packed weights can't learn, and no optimiser sees them. Training all around them would only look like fine-tuning."""

import weakref
from collections import defaultdict
from functools import cache
from typing import Any

from torch import nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ..errors import InputError
from .frozen import Frozen
from .weight_view import CANNOT_LEARN

_WATCHES: "weakref.WeakSet[Watch]" = weakref.WeakSet()


class Watch:
    """Fails an optimiser's step that trains a whole block around a packed layer. The model holds it, and so do copies.

    `blocks` has the names of the packed layers, by those of the parameters that their block had when it was packed.
    What is added later, such as an adapter, is meant to learn alone.
    """

    def __init__(self, model: nn.Module, blocks: dict[tuple[str, ...], list[str]]) -> None:
        self._model, self._blocks = weakref.ref(model), blocks
        _WATCHES.add(self)
        _watch_optimisers()

    def __reduce__(self) -> tuple[Any, ...]:
        return Watch, (self._model(), self._blocks)

    def check(self, trained: set[int]) -> None:
        if (model := self._model()) is None:
            return
        learning = {name for name, one in model.named_parameters() if one.requires_grad and id(one) in trained}
        if not learning:
            return
        packed = {name: layer for name, layer in model.named_modules() if isinstance(layer, Frozen)}
        meant = [name for parameters, names in self._blocks.items() if learning >= {*parameters} for name in names]
        stuck = [name for name in meant if name in packed and not packed[name]._is_meant_frozen]
        if stuck := stuck + [name for name in packed if "modules_to_save" in name]:  # PEFT's copies to be trained
            raise InputError(
                f"The optimiser is set to train {len(stuck)} packed layers with what is around them, such as "
                f"{stuck[0]}. {CANNOT_LEARN} To train only the rest, call requires_grad_(False) on the packed layers."
            )


def watch(model: nn.Module) -> None:
    blocks = defaultdict(list)
    for name, layer in model.named_modules():
        if isinstance(layer, Frozen) and not name.endswith("base_layer") and (parameters := _block_of(model, name)):
            blocks[parameters].append(name)
    vars(model)["_sievemm_watch"] = Watch(model, dict(blocks))


def _block_of(model: nn.Module, path: str) -> tuple[str, ...]:
    """The parameters of the nearest module around a layer that has more than biases, such as a norm."""
    while True:
        path = path.rpartition(".")[0]
        names = tuple(name for name, _ in model.get_submodule(path).named_parameters(path) if "lora_" not in name)
        if not path or not all(name.endswith("bias") for name in names):
            return names


@cache
def _watch_optimisers() -> None:
    register_optimizer_step_pre_hook(_check_models)


def _check_models(optimizer: Optimizer, *arguments: Any) -> None:
    for one in list(_WATCHES):
        one.check({id(parameter) for group in optimizer.param_groups for parameter in group["params"]})
