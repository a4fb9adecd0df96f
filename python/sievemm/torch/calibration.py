"""Runs a model on sample input: to learn which features its layers see, and to measure what pruning cost."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from ..errors import InputError
from .roles import ExpertStack

Batch: TypeAlias = Tensor | Sequence[Any] | Mapping[str, Any]


def token_windows(tokenizer: Any, text: str, length: int = 512, count: int | None = None) -> list[Tensor]:
    """Cuts a text into batches [1, length] of token ids that do not overlap. A last, shorter piece is dropped.

    With `count`, it takes that many, spread evenly over the text.
    """
    if length < 2 or (count is not None and count < 1):
        raise InputError(f"length is {length} and count is {count}, but they start at 2 and 1.")
    ids = torch.tensor(tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])
    available = len(ids) // length
    if available < (count or 1):
        raise InputError(f"The text has {len(ids)} tokens, too few for {count or 1} x {length}. Ask for less.")
    windows = ids[: available * length].view(available, 1, length)
    count = count or available
    return [windows[i * available // count] for i in range(count)]


def perplexity(model: nn.Module, windows: Iterable[Tensor]) -> float:
    """Of a causal language model: e to its mean loss on every token but the first of each window."""
    loss, tokens = 0.0, 0
    with _evaluating(model):
        for ids in windows:
            logits = _run(model, ids).logits[:, :-1].flatten(0, 1).float()
            loss += float(nn.functional.cross_entropy(logits, ids[:, 1:].flatten().to(logits.device), reduction="sum"))
            tokens += len(logits)
    if not tokens:
        raise InputError("There is no token to predict. Give windows of two or more, such as those of token_windows.")
    return math.exp(loss / tokens)


def input_norms(
    model: nn.Module, layers: Mapping[str, nn.Module], stacks: Sequence[ExpertStack], batches: Iterable[Batch]
) -> dict[str, Tensor]:
    """The Euclidean norm of each input feature over all tokens, for those of the layers that run.

    A stack has a row for each expert. One that got no token has the norms of all the others together.
    """
    if isinstance(batches, str | Mapping):
        raise InputError(f"The calibration is one {type(batches).__name__}. Give a list of batches: see token_windows.")
    squares: dict[str, Tensor] = {}
    mask: Tensor | None = None

    def add(name: str, layer: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        x = (*args, *kwargs.values())[0]
        tokens = x.reshape(-1, x.shape[-1])
        if mask is not None and x.shape[:-1] in (mask.shape, (mask.numel(),)):
            tokens = tokens[mask.flatten().to(x.device) != 0]
        if len(tokens):
            squares[name] = squares.get(name, 0) + _sum_of_squares(tokens)

    def silence_padding(mixture: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """Once tokens are routed, the mask no longer tells them apart."""
        if mask is None or not args or args[0].shape[:-1] != mask.shape:
            return None
        return args[0].masked_fill(mask[..., None].to(args[0].device) == 0, 0), *args[1:]

    with _evaluating(model), ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(add, name), with_kwargs=True))
        owners = {stack.owner for stack in stacks}
        for mixture in (module for module in model.modules() if not owners.isdisjoint(module.children())):
            hooks.enter_context(mixture.register_forward_pre_hook(silence_padding))
        if stacks:
            hooks.enter_context(_one_expert_at_a_time(owners))
            hooks.enter_context(_ExpertInputs(stacks, squares))
        for batch in batches:
            mask = batch.get("attention_mask") if isinstance(batch, Mapping) else None
            _run(model, batch)
    if not squares:
        raise InputError("The calibration reached no layer. Give at least one batch.")
    for name, sums in squares.items():
        if not sums.isfinite().all():
            raise InputError(f"The input of {name} has Inf or NaN on this calibration. Try bfloat16 or float32.")
        if sums.ndim == 2:
            squares[name] = torch.where(sums.any(1, keepdim=True), sums, sums.sum(0))
    return {name: sums.sqrt() for name, sums in squares.items()}


def _sum_of_squares(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[-1]).float().square().sum(0).double()


class _ExpertInputs(TorchFunctionMode):
    """Stacked experts are no modules, so their inputs are found at the products that read their memory."""

    _PRODUCTS = nn.functional.linear, torch.matmul, torch.mm, torch.bmm, Tensor.matmul, Tensor.__matmul__

    def __init__(self, stacks: Sequence[ExpertStack], squares: dict[str, Tensor]) -> None:
        super().__init__()
        self._squares = squares
        self._experts = {one.data_ptr(): (stack, i) for stack in stacks for i, one in enumerate(stack.matrices())}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in self._PRODUCTS and len(args) > 1 and (found := self._experts.get(args[1].data_ptr())):
            (stack, first), x = found, args[0]
            if stack.name not in self._squares:
                self._squares[stack.name] = x.new_zeros(stack.experts, x.shape[-1], dtype=torch.float64)
            for expert, tokens in enumerate(x if args[1].ndim == 3 else [x], first):
                self._squares[stack.name][expert] += _sum_of_squares(tokens)
        return func(*args, **(kwargs or {}))


@contextmanager
def _one_expert_at_a_time(owners: Iterable[nn.Module]) -> Iterator[None]:
    """transformers has other implementations, which gather the experts' weights or hide the products."""
    configs: list[Any] = [owner.config for owner in owners if hasattr(owner, "is_transposed")]
    before = [config._experts_implementation for config in configs]
    try:
        for config in configs:
            config._experts_implementation = "eager"
        yield
    finally:
        for config, implementation in zip(configs, before, strict=True):
            config._experts_implementation = implementation


def _run(model: nn.Module, batch: Batch) -> Any:
    if isinstance(batch, str):
        raise InputError("A batch is a str, but the model takes tokens. Use token_windows(tokenizer, text).")
    device = next(model.parameters()).device
    arguments = dict(batch) if isinstance(batch, Mapping) else [batch] if isinstance(batch, Tensor) else list(batch)
    moved = tree_map_only(Tensor, lambda tensor: tensor.to(device), arguments)
    return model(**moved) if isinstance(moved, dict) else model(*moved)


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode
