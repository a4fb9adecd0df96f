"""Prunes the linear layers of a model, by magnitude or by Wanda's score."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from .. import pruning
from ..errors import InputError
from .calibration import Batch, input_norms
from .choice import Choice, holders_of_weights
from .experts.layer import Experts
from .layers import is_conv1d, is_linear
from .linear import Linear
from .roles import ExpertStack, expert_stacks, heads, routers

# A feature that the calibration never excited ranks last, but its weights still count as nonzeros.
_MIN_NORM = 1e-12


def prune(
    model: nn.Module,
    sparsity: float | None = None,
    *,
    pattern: pruning.Pattern | None = None,
    calibration: Iterable[Batch] | None = None,
    score: Literal["wanda", "magnitude"] | None = None,
    per: Literal["matrix", "row"] | None = None,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
) -> dict[str, float]:
    """Sets weights of the nn.Linear and Conv1D layers and of stacked experts to zero, in place. `sparsify` packs them.

    The largest of Wanda's scores survive: a weight's magnitude times the norm of its input feature on `calibration`. A
    layer that the calibration does not reach stays whole. A refusal changes no weight.

    Args:
        sparsity: the share to set to zero, from 0 to 1.
        pattern: instead, "2:4" or "1:2", along each output's inputs.
        calibration: batches to run the model on, such as those of `token_windows`. Each is a tensor, or a tuple or
            mapping of arguments. Tokens that an `attention_mask` hides do not count.
        score: "magnitude" ranks by that alone, and needs no calibration. At 50% it ruins a language model.
        per: whether the sparsity is that of each matrix or of each row. By default "row" with calibration.
        include, exclude: patterns for the layers' full names. Without `include`, the output heads of a transformers
            model are left alone. So is a router, unless `include` has its very name, and always a weight that is tied
            to an embedding.

    Returns:
        The sparsity of each pruned layer, by its name.
    """
    scope = per or ("matrix" if calibration is None or pattern is not None else "row")

    def survivors(scores: Tensor) -> Tensor:
        kept: Tensor = pruning.prune(scores, sparsity, per=scope, pattern=pattern)
        return kept != 0

    survivors(torch.ones(1, 4))  # checks the arguments before a long calibration
    _require_score(score, calibration is not None)
    layers, stacks = chosen_layers(model, Choice.of(include, exclude))
    weights = {name: matrix_of(layer)[None] for name, layer in layers.items()}
    weights |= {stack.name: stack.matrices() for stack in stacks}
    norms = {} if calibration is None else input_norms(model, layers, stacks, calibration)
    if calibration is not None and (idle := [name for name in weights if name not in norms]):
        warnings.warn(
            f"The calibration did not reach {len(idle)} layers, such as {idle[0]}. They stay whole.", stacklevel=2
        )
        weights = {name: matrices for name, matrices in weights.items() if name in norms}

    sparsities = {}
    for name, matrices in weights.items():
        nonzeros = 0
        for i, matrix in enumerate(matrices):
            kept = survivors(_scores(matrix, norms[name][i] if norms else None))
            matrix.masked_fill_(~kept, 0)
            nonzeros += int(kept.sum())
        sparsities[name] = 1 - nonzeros / max(matrices.numel(), 1)
    return sparsities


def _require_score(score: str | None, has_calibration: bool) -> None:
    if score not in (None, "wanda", "magnitude"):
        raise InputError(f"score is {score!r}, but it must be 'wanda' or 'magnitude'.")
    if score == "magnitude" and has_calibration:
        raise InputError("score='magnitude' takes no calibration. Drop the score to use Wanda's, which is better.")
    if score != "magnitude" and not has_calibration:
        raise InputError(
            "prune needs a calibration, such as calibration=token_windows(tokenizer, text, count=8), for Wanda's "
            "score. Without one it could only rank by magnitude, which ruins a model: at 50%, a perplexity of 19 "
            "becomes 323, against 33 with Wanda. sievemm.torch.compress does better than both, and a language model "
            "needs no calibration there. To rank by magnitude all the same, pass score='magnitude'."
        )


def matrix_of(layer: nn.Module) -> Tensor:
    assert isinstance(layer.weight, Tensor)
    return layer.weight.detach().t() if is_conv1d(layer) else layer.weight.detach()


def _scores(weight: Tensor, norms: Tensor | None) -> Tensor:
    if norms is None or not norms.any():
        return weight
    factors = (norms / norms.max()).clamp(min=_MIN_NORM)
    return weight * factors.to(weight.device, torch.promote_types(weight.dtype, torch.float32))


def chosen_layers(model: nn.Module, choice: Choice) -> tuple[dict[str, nn.Module], list[ExpertStack]]:
    """One layer for each weight, which no layer that is left alone shares; and the stacks."""
    linear = {name: module for name, module in model.named_modules() if is_linear(module)}
    stacks = expert_stacks(model)
    packed = [
        f"{path}.{name}"
        for path, module in model.named_modules()
        if isinstance(module, Experts)
        for name in module.names
    ]
    choice.check([*linear, *packed, *(stack.name for stack in stacks)])
    spared = routers(model) | (set() if choice.include else heads(model))

    def is_wanted(name: str, module: nn.Module) -> bool:
        is_spared = (module in spared and name not in choice.include) or {"lora_A", "lora_B"} & set(name.split("."))
        return not (is_spared or choice.why_not_named(name))

    wanted = {name: layer for name, layer in linear.items() if is_wanted(name, layer)}
    stacks = [stack for stack in stacks if is_wanted(stack.name, stack.owner)]
    packed = [name for name in packed if not choice.why_not_named(name)]
    if packed := [name for name, layer in wanted.items() if isinstance(layer, Linear)] + packed:
        raise InputError(f"{packed[0]} is packed already. Call sievemm.torch.densify(model) first, or exclude it.")
    for name, layer in wanted.items():
        _require_plain_weight(name, layer.weight)
    for stack in stacks:
        _require_plain_weight(stack.name, stack.parameter)
    holders = holders_of_weights(model)
    layers = {
        name: layer
        for name, layer in wanted.items()
        if (sharing := holders[id(layer.weight)])[0] == name and all(holder in wanted for holder in sharing)
    }
    if not layers and not stacks:
        raise InputError("No layer is left to prune. It takes nn.Linear and Conv1D layers not tied to an embedding.")
    return layers, stacks


def _require_plain_weight(name: str, weight: Tensor | nn.Module) -> None:
    if type(weight) is not nn.Parameter:
        raise InputError(
            f"The weight of {name} is computed or wrapped, so zeros would not last. Make it a plain parameter, as "
            "torch.nn.utils.prune.remove does, or exclude it."
        )
    if weight.is_meta or not weight.is_floating_point() or weight.element_size() < 2:
        raise InputError(
            f"The weight of {name} is {weight.dtype} on {weight.device}, but pruning takes floats of 16 bits or more "
            "that are in memory. Load the model that way, or use `sievemm prune` on its checkpoint."
        )
