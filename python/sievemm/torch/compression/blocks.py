"""Finds a model's blocks, and runs one of them alone.

Nothing here knows an architecture. To learn a block's arguments, the model runs with the blocks before it replaced by
their stored output, and is stopped when it calls that block.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from ..calibration import Batch, padding_mask
from .stage import Stage, lists_of_blocks


@dataclass(frozen=True)
class Block:
    name: str
    module: nn.Module
    chain: int  # the list that it is in, such as the encoder's or the decoder's
    output_bytes: int  # for the sample that it was found with


@dataclass(frozen=True)
class Call:
    """A block's arguments for one batch."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    mask: Tensor | None

    def __call__(self, block: nn.Module, parameters: Mapping[str, Tensor] | None = None) -> Any:
        args = (*_copy(self.args[:1]), *self.args[1:])  # a block may add to its input in place
        if parameters is None:
            return block(*args, **self.kwargs)
        return torch.func.functional_call(block, dict(parameters), args, self.kwargs)


def first_tensor(output: Any) -> Tensor:
    found: Tensor = next(one for one in tree_leaves(output) if isinstance(one, Tensor) and one.is_floating_point())
    return found


def _copy(tree: Any) -> Any:
    return tree_map_only(Tensor, Tensor.clone, tree)


class _Reached(BaseException):
    """No model's `except Exception` catches it."""


class Stream:
    """The hidden states of some batches, on their way through the blocks."""

    def __init__(self, stage: Stage, blocks: Sequence[Block], batches: Sequence[Batch]) -> None:
        self._stage, self._blocks, self._batches = stage, blocks, batches
        self._outputs: list[dict[int, Any]] = [{} for _ in batches]  # the latest of each chain

    def calls_of(self, block: Block) -> dict[int, Call]:
        """By the batch, for those that reach it. `put` must then give each one's output."""
        calls: dict[int, Call] = {}
        earlier = self._blocks[: self._blocks.index(block)]
        lasts = {one.chain: one for one in earlier}
        scratch: dict[int, Any] = {}

        def recall(one: Block, *_: Any, **__: Any) -> Any:
            if one is lasts[one.chain] or one.chain not in scratch:  # the model may change it in place
                scratch[one.chain] = _copy(outputs[one.chain])
            return scratch[one.chain]

        def stop(*args: Any, **kwargs: Any) -> None:
            calls[index] = Call(args, kwargs, padding_mask(batch))
            raise _Reached

        def halt(*_: Any, **__: Any) -> None:
            raise _Reached

        with ExitStack() as stack:
            for one in self._blocks:
                stand_in = stop if one is block else partial(recall, one) if one in earlier else halt
                stack.enter_context(_replacing_forward(one.module, stand_in))
            for index, (batch, outputs) in enumerate(zip(self._batches, self._outputs, strict=True)):
                scratch.clear()
                try:
                    self._stage.run(batch, trains=True)
                except _Reached:
                    if index in calls:
                        outputs.pop(block.chain, None)
        return calls

    def put(self, block: Block, batch: int, output: Any) -> None:
        self._outputs[batch][block.chain] = output


@contextmanager
def _replacing_forward(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    own = vars(module).get("forward")
    vars(module)["forward"] = forward
    try:
        yield
    finally:
        vars(module).pop("forward") if own is None else vars(module).update(forward=own)


def find_blocks(stage: Stage, sample: Batch) -> list[Block]:
    """In the order in which they run. A list counts if each block, run alone, gives what it did in the model."""
    order: list[nn.Module] = []
    outputs: dict[nn.Module, Any] = {}

    def note(module: nn.Module, args: Any, output: Any) -> None:
        order.append(module)
        outputs[module] = _copy(output)

    names = {module: name for name, module in stage.model.named_modules()}
    with stage.whole(trains=True):
        with ExitStack() as hooks:
            for module in stage.blocks:
                hooks.enter_context(module.register_forward_hook(note))
            stage.run(sample, trains=True)
        found: list[Block] = []
        lists = [[one for one in order if one in modules] for modules in lists_of_blocks(stage.model)]
        for chain, modules in enumerate(sorted(filter(None, lists), key=lambda modules: order.index(modules[0]))):
            runs_in_one_go = order[order.index(modules[0]) :][: len(modules)] == modules
            if runs_in_one_go and len(set(modules)) == len(modules):
                blocks = [Block(names[module], module, chain, _bytes_of(outputs[module])) for module in modules]
                found += blocks if _run_alone(stage, found, blocks, sample, outputs) else []
    return found


def _bytes_of(output: Any) -> int:
    return sum(one.nbytes for one in tree_leaves(output) if isinstance(one, Tensor))


def _run_alone(
    stage: Stage, earlier: list[Block], blocks: list[Block], sample: Batch, outputs: Mapping[nn.Module, Any]
) -> bool:
    stream = Stream(stage, earlier + blocks, [sample])
    for block in earlier:
        stream.put(block, 0, outputs[block.module])
    for block in blocks:
        right = outputs[block.module]
        try:
            call = stream.calls_of(block)[0]
            call(block.module)  # one that keeps a state gives something else the second time
            error = (first_tensor(call(block.module)).float() - first_tensor(right).float()).norm()
        except Exception:  # it needs more from the blocks before it than their output
            return False
        if error > 0.01 * first_tensor(right).float().norm():
            return False
        stream.put(block, 0, right)
    return True
