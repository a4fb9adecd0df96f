"""Runs a model on sample input: to learn which features its layers see, and to measure what pruning cost."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
_Note: TypeAlias = Callable[[str, int, Tensor], None]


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
    with evaluating(model):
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
    require_batches(batches)
    squares: dict[str, Tensor] = {}
    experts = {stack.name: stack.experts for stack in stacks}

    def add(name: str, expert: int, tokens: Tensor) -> None:
        if name not in squares:
            squares[name] = tokens.new_zeros(experts.get(name, 1), tokens.shape[1], dtype=torch.float64)
        squares[name][expert] += tokens.float().square().sum(0)

    with evaluating(model), LayerInputs(model, layers, stacks, add) as inputs:
        for batch in batches:
            inputs.mask = padding_mask(batch)
            _run(model, batch)
    if not squares:
        raise InputError("The calibration reached no layer. Give at least one batch.")
    for name, sums in squares.items():
        require_finite_input(name, sums)
    return {name: torch.where(sums.any(1, keepdim=True), sums, sums.sum(0)).sqrt() for name, sums in squares.items()}


def require_batches(batches: Iterable[Batch], what: str = "calibration") -> None:
    if isinstance(batches, str | Mapping):
        raise InputError(f"The {what} is one {type(batches).__name__}. Give a list of batches: see token_windows.")


def require_finite_input(name: str, sums: Tensor) -> None:
    if not sums.isfinite().all():
        raise InputError(f"The input of {name} has Inf or NaN on this calibration. Try bfloat16 or float32.")


def padding_mask(batch: Batch) -> Tensor | None:
    return batch.get("attention_mask") if isinstance(batch, Mapping) else None


def without_padding(x: Tensor, mask: Tensor | None) -> Tensor:
    """[tokens, features]. A mask of another shape is that of another sequence."""
    tokens = x.reshape(-1, x.shape[-1])
    if mask is not None and x.shape[:-1] in (mask.shape, (mask.numel(),)):
        return tokens[mask.flatten().to(x.device) != 0]
    return tokens


class LayerInputs(ExitStack):
    """While it is entered, it calls note(name, expert, tokens) for each product of these parts of `root`.

    Layers that read one input in turn get the very same tensor. Set `mask` before each batch, to leave padding out.
    """

    def __init__(
        self, root: nn.Module, layers: Mapping[str, nn.Module], stacks: Sequence[ExpertStack], note: _Note
    ) -> None:
        super().__init__()
        self.mask: Tensor | None = None
        self._note = note
        self._last: tuple[Tensor, int, Tensor] | None = None
        for name, layer in layers.items():
            self.enter_context(layer.register_forward_pre_hook(partial(self._see, name), with_kwargs=True))
        owners = {stack.owner for stack in stacks}
        for mixture in (module for module in root.modules() if not owners.isdisjoint(module.children())):
            self.enter_context(mixture.register_forward_pre_hook(self._silence_padding))
        if stacks:
            self.enter_context(_one_expert_at_a_time(owners))
            self.enter_context(_ExpertInputs(stacks, note))

    def _see(self, name: str, layer: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        x = (*args, *kwargs.values())[0]
        if x.is_inference() or self._last is None or self._last[0] is not x or self._last[1] != x._version:
            self._last = x, 0 if x.is_inference() else x._version, without_padding(x, self.mask)
        if len(self._last[2]):
            self._note(name, 0, self._last[2])

    def _silence_padding(self, mixture: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """Once tokens are routed, the mask no longer tells them apart."""
        if self.mask is None or not args or args[0].shape[:-1] != self.mask.shape:
            return None
        return args[0].masked_fill(self.mask[..., None].to(args[0].device) == 0, 0), *args[1:]


class _ExpertInputs(TorchFunctionMode):
    """Stacked experts are no modules, so their inputs are found at the products that read their memory."""

    _PRODUCTS = nn.functional.linear, torch.matmul, torch.mm, torch.bmm, Tensor.matmul, Tensor.__matmul__

    def __init__(self, stacks: Sequence[ExpertStack], note: _Note) -> None:
        super().__init__()
        self._note = note
        self._experts = {one.data_ptr(): (stack, i) for stack in stacks for i, one in enumerate(stack.matrices())}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in self._PRODUCTS and len(args) > 1 and (found := self._experts.get(args[1].data_ptr())):
            (stack, first), x = found, args[0]
            for expert, tokens in enumerate(x if args[1].ndim == 3 else [x], first):
                self._note(stack.name, expert, without_padding(tokens, None))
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
    device = next(model.parameters()).device
    args, kwargs = arguments_of(batch, lambda tensor: tensor.to(device))
    return model(*args, **kwargs)


def arguments_of(batch: Batch, move: Callable[[Tensor], Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(batch, str):
        raise InputError("A batch is a str, but the model takes tokens. Use token_windows(tokenizer, text).")
    arguments = dict(batch) if isinstance(batch, Mapping) else [batch] if isinstance(batch, Tensor) else list(batch)
    moved = tree_map_only(Tensor, move, arguments)
    return ((), moved) if isinstance(moved, dict) else (tuple(moved), {})


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode
