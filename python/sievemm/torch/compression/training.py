"""The two passes: block by block, and then through the whole model."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from ...errors import InputError
from ..calibration import Batch, padding_mask, without_padding
from ..layers import is_linear
from ..roles import routers
from .blocks import Block, Call, Stream, first_tensor
from .journal import Journal
from .layerwise import Statistics, solve
from .learning import Student
from .progress import Progress
from .quality import Divergence, output_mask
from .samples import tokens_in
from .schedule import Schedule
from .stage import tensors_of
from .weights import Changes, Target

_HESSIAN_SHARE = 0.2  # of the memory


class Passes:
    def __init__(
        self,
        schedule: Schedule,
        targets: Sequence[Target],
        batches: Sequence[Batch],
        journal: Journal,
        progress: Progress,
    ) -> None:
        self._schedule, self._stage, self._amount = schedule, schedule.stage, schedule.amount
        self._targets, self._batches, self._journal, self._progress = targets, batches, journal, progress
        model = self._stage.model
        self._holders = Counter(id(one) for _, one in model.named_parameters(remove_duplicate=False))
        spared = routers(model) | {module for module in model.modules() if is_linear(module)}
        spared -= {target.owner for target in targets}
        self._vectors = {
            id(parameter): f"{path}.{name}".lstrip(".")
            for path, module in model.named_modules()
            for name, parameter in module.named_parameters(recurse=False)
            if parameter.ndim == 1 and parameter.is_floating_point() and module not in spared
        }

    def targets_in(self, block: Block) -> list[Target]:
        """A weight that is used elsewhere too is not one block's to train."""
        own = self._own_parameters(block.module)
        return [target for target in self._targets if id(target.parameter) in own]

    def _own_parameters(self, module: nn.Module) -> set[int]:
        counts = Counter(id(one) for _, one in module.named_parameters(remove_duplicate=False))
        return {key for key, count in counts.items() if count == self._holders[key]}

    def through_blocks(self, blocks: Sequence[Block], sample_tokens: int) -> Changes:
        """Each block learns to give the original's output from the input that the compressed blocks before it give."""
        changes = Changes({}, {})
        while blocks and not self.targets_in(blocks[-1]):
            blocks = blocks[:-1]
        if not blocks:
            return changes
        token_bytes = sum({block.chain: block.output_bytes for block in blocks}.values()) / max(sample_tokens, 1)
        batches = self._batches[: self._schedule.block_batches([token_bytes * tokens_in(one) for one in self._batches])]
        original, compressed = Stream(self._stage, blocks, batches), Stream(self._stage, blocks, batches)
        self._progress.begin("Compressing blocks", sum(not self._journal.has(one.name) for one in blocks))
        with self._stage.whole(trains=True, skipped={block.module for block in blocks}):
            for block in blocks:
                with self._stage.lend(tensors_of(block.module), trains=True):
                    changes |= self._through(block, original, compressed).to("cpu")
        return changes

    def _through(self, block: Block, original: Stream, compressed: Stream) -> Changes:
        wanted, calls = {}, original.calls_of(block)
        for index in list(calls):
            original.put(block, index, output := calls.pop(index)(block.module))
            wanted[index] = first_tensor(output)
        calls, targets = compressed.calls_of(block), self.targets_in(block)
        changes = self._journal.changes(block.name, partial(self._compress, block, targets, calls, wanted))
        changes = changes.to(self._stage.device)
        parameters = Student(self._stage, block.module, targets, changes, self._amount.grid).parameters()
        for index in list(calls):
            compressed.put(block, index, calls.pop(index)(block.module, parameters))
        return changes

    def _compress(
        self, block: Block, targets: Sequence[Target], calls: Mapping[int, Call], wanted: Mapping[int, Tensor]
    ) -> Changes:
        batches, checks = _with_checks(list(calls))
        runs = ((partial(calls[index], block.module), calls[index].mask) for index in batches)
        changes = Changes(solve(targets, Statistics(block.module, targets, runs), self._amount), {})
        if not torch.stack([one.isfinite().all() for one in wanted.values()]).all():
            raise InputError(f"The output of {block.name} has Inf or NaN on this calibration. Try bfloat16 or float32.")
        steps = self._schedule.block_steps(len(batches)) if changes.weights else 0
        self._progress.advance(1 / (steps + 1))
        if not steps:
            return changes
        emphasis = _emphasis(without_padding(wanted[batches[0]], calls[batches[0]].mask).float())

        def loss_of(parameters: Mapping[str, Tensor], index: int) -> Tensor:
            call = calls[index]
            ours = without_padding(first_tensor(call(block.module, parameters)), call.mask).float() * emphasis
            right = without_padding(wanted[index], call.mask).float() * emphasis
            sizes = right.square().sum(1)  # a few tokens are far larger than the rest
            return ((ours - right).square().sum(1) / (sizes + 1e-3 * sizes.mean() + 1e-30)).mean()

        own = self._own_parameters(block.module)
        vectors = {
            self._vectors[id(one)]: one.detach().to(self._stage.dtypes[id(one)])
            for one in block.module.parameters()
            if id(one) in own and id(one) in self._vectors
        }
        student = Student(self._stage, block.module, targets, changes | Changes({}, vectors), self._amount.grid)
        on_step = partial(self._progress.advance, 1 / (steps + 1))
        return student.train(loss_of, batches, checks, steps, self._schedule.block_rates, on_step)

    def outside_blocks(self, targets: Sequence[Target]) -> Changes:
        """Layers in no block are solved from the original's input to them."""
        changes = Changes({}, {})
        groups = list(self._groups_that_fit(targets))
        if groups:
            self._progress.begin("Compressing other layers", len(groups))
        for number, group in enumerate(groups):
            changes |= self._journal.changes(f"layers {number}", partial(self._solve_alone, group)).to("cpu")
            self._progress.advance(1)
        return changes

    def _groups_that_fit(self, targets: Sequence[Target]) -> Iterator[list[Target]]:
        group: list[Target] = []
        size = 0
        for target in targets:
            more = 4 * target.experts * target.matrices().shape[2] ** 2
            if group and size + more > _HESSIAN_SHARE * self._stage.memory:
                yield group
                group, size = [], 0
            group.append(target)
            size += more
        if group:
            yield group

    def _solve_alone(self, targets: Sequence[Target]) -> Changes:
        stage, batches = self._stage, self._batches[: self._schedule.block_batches([0] * len(self._batches))]
        with stage.lend((target.parameter for target in targets), trains=False):
            with stage.whole():
                runs = ((partial(stage.run, one), padding_mask(one)) for one in batches)
                statistics = Statistics(stage.model, targets, runs)
            return Changes(solve(targets, statistics, self._amount), {})

    def through_model(self, start: Changes) -> Changes:
        """Distillation: the model learns the original's prediction of each token."""
        batches, checks = _with_checks(list(range(len(self._batches))))
        if not (steps := self._schedule.model_steps(len(batches))):
            return start
        return self._journal.changes("model", partial(self._distil, start, batches, checks, steps)).to("cpu")

    def _distil(self, start: Changes, batches: Sequence[int], checks: Sequence[int], steps: int) -> Changes:
        model, device = self._stage.model, self._stage.device

        def loss_of(parameters: Mapping[str, Tensor], index: int) -> Tensor:
            batch = self._batches[index]
            mask, (args, kwargs) = output_mask(model, batch), self._stage.arguments(batch, trains=True)
            with torch.no_grad():
                right = without_padding(model(*args, **kwargs).logits, mask)
            ours = torch.func.functional_call(model, dict(parameters), args, kwargs).logits
            loss: Tensor = Divergence.apply(without_padding(ours, mask), right)
            return loss

        self._progress.begin("Distilling", steps)
        on_step: Callable[[], None] = partial(self._progress.advance, 1)
        with self._stage.lend(tensors_of(model), trains=True):
            student = Student(self._stage, model, self._targets, start.to(device), self._amount.grid)
            return student.train(loss_of, batches, checks, steps, self._schedule.model_rates, on_step)


def _emphasis(tokens: Tensor) -> Tensor:
    """Of each feature. A few vary far more than the rest, and matter no more for that."""
    spread = nn.functional.normalize(tokens).std(0, correction=0)
    return (spread.median() / spread).nan_to_num(1).clamp(1e-3, 1)


def _with_checks(batches: list[int]) -> tuple[list[int], list[int]]:
    """Those to learn from, and those that tell whether it helped. They are the same only if there are very few."""
    return (batches[1:], batches[:1]) if len(batches) >= 4 else (batches, batches)
