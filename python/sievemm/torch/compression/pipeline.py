"""The steps of `compress`, in their order."""

import os
import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import keystr, tree_leaves_with_path

from ... import _core
from ...errors import InputError
from ...pruning import Pattern
from ...quantized import Group, WeightFormat
from ..calibration import Batch
from ..choice import Choice
from ..dense import FLOATS
from ..layers import is_linear
from ..pruning import chosen_layers
from . import samples
from .amount import Amount
from .blocks import find_blocks
from .journal import Journal, digest
from .outcome import denser_choice, original_bytes, outcome_of
from .progress import Progress
from .quality import Judge
from .report import CompressionReport, notes_on
from .schedule import Schedule
from .stage import Stage, device_for
from .training import Passes
from .weights import Changes, Target
from .writing import require_writer, varied, write


def compress(
    model: nn.Module,
    sparsity: float | None = None,
    *,
    pattern: Pattern | None = None,
    weight_format: WeightFormat | None = None,
    group: Group | None = None,
    zero_points: bool = False,
    calibration: Iterable[Batch] | None = None,
    evaluation: Iterable[Batch] | None = None,
    effort: float = 1,
    include: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    device: torch.device | str | int | None = None,
    seed: int = 0,
    resume: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> CompressionReport:
    """Prunes a model, quantises it, or both, trains it back towards the original, and packs it, in place.

    The model changes only at the very end, so an error or an interruption before that leaves it as it was.

    Args:
        sparsity: the share of weights to set to zero.
        pattern: instead, "2:4" or "1:2".
        weight_format, group, zero_points: as in `sievemm.quantize`.
        calibration: batches of the model's input, as for `prune`. Without them, a causal language model writes its own.
        evaluation: batches for the report to measure on. By default, some samples are kept out of the calibration.
        effort: multiplies the training, and so about the time. With 0 the layers are solved, and nothing is trained.
        include, exclude: patterns for the layers' full names, as for `prune`.
        device: where the work is done, one block at a time. By default a GPU, if there is one. The model stays put.
        seed: the same one gives the same result on the same machine.
        resume: a folder that keeps each finished block. The same call goes on from there after an interruption.
        progress: whether to show it, on stderr.
    """
    began = time.monotonic()
    amount = Amount.of(sparsity, pattern, weight_format, group, zero_points)
    if not (isinstance(seed, int) and 0 <= seed < 2**63):
        raise InputError(f"The seed is {seed!r}, but it must be a whole number from 0 to 2**63 - 1.")
    choice = Choice.of(include, exclude, True, True)
    targets = _targets(model, choice)
    stage = Stage(model, device_for(model, device))
    schedule = Schedule(stage, amount, effort, calibration is None)
    if calibration is None:
        require_writer(model)
    with torch.inference_mode(False):
        given = None if calibration is None else samples.samples_of(calibration, "calibration")
        held_out = None if evaluation is None else samples.samples_of(evaluation, "evaluation")
    journal = Journal(resume, partial(_settings, schedule, targets, given, held_out is None, seed))
    shown = Progress(progress)
    try:
        with stage.working(seed):
            for what, some in (("calibration", given), ("evaluation", held_out)):
                if some is not None:
                    samples.require_fit(stage, some, what)
            used: list[Any] = given or _written(schedule, journal, shown)
            if held_out is None:
                used, held_out = samples.split(used)
            if given is None:
                used = varied(model, used)
            judge = Judge(stage, held_out) if held_out else None
            changes, notes = _compressed(schedule, targets, used, journal, shown)
            targets = [target for target in targets if target.name in changes.weights]

            shown.begin("Measuring", 1)
            outcome = outcome_of(stage, targets, amount, changes)
            cost, size, quality, denser = outcome.cost(), original_bytes(stage), None, None
            if judge is None:
                notes.append("The loss was not measured, since no sample was left for it. Give more than one.")
            else:
                vectors = {id(model.get_parameter(name)): one.clone for name, one in changes.vectors.items()}
                quality = judge.measure({**outcome.substitutes(), **vectors})
                if not quality.loss < torch.inf:
                    raise InputError("The compressed model gives Inf or NaN. Try bfloat16 or float32.")
                denser = denser_choice(stage, targets, judge, cost.nbytes, quality) if amount.sparsity else None
        shown.begin("Packing", 1)
        packing = outcome.install(changes.vectors, choice)
        if amount.sparsity and amount.grid and any(target.parameter.is_cpu for target in targets):
            notes.append("The model is now packed for the CPU, where the zeros of quantised layers save nothing.")
        shown.end()
    finally:
        shown.end("stopped after")
    return CompressionReport(
        amount=str(amount),
        original_bytes=size,
        nbytes=cost.nbytes,
        bits_per_weight=cost.bits_per_weight,
        speedup=cost.speedup,
        gpu=cost.gpu,
        quality=quality,
        samples=len(held_out),
        is_on_own_text=calibration is None and evaluation is None,
        denser=denser,
        packing=packing,
        notes=tuple(notes),
        seconds=time.monotonic() - began,
    )


def _targets(model: nn.Module, choice: Choice) -> list[Target]:
    if is_linear(model):
        raise InputError("compress swaps the layers inside a model. Put a lone layer into an nn.Sequential.")
    layers, stacks = chosen_layers(model, choice)
    targets = [*(Target.of_layer(*one) for one in layers.items()), *map(Target.of_stack, stacks)]
    for target in targets:
        if target.dtype not in FLOATS:
            raise InputError(f"{target.name} is {target.dtype}. Convert the model to float16, bfloat16 or float32.")
    for name, parameter in model.named_parameters():
        if parameter.is_meta:
            raise InputError(f"{name} has no values, since it is on the meta device. Load the whole model.")
        if parameter.is_inference():
            raise InputError(f"{name} was made in inference mode, which rules out training. Load the model outside it.")
        if parameter.numel() and not torch.stack(parameter.detach().aminmax()).isfinite().all():
            raise InputError(f"{name} has Inf or NaN, and only numbers can be compressed. Mend it, or load it again.")
    return [target for target in targets if target.parameter.numel()]


def _settings(
    schedule: Schedule, targets: Sequence[Target], given: Sequence[Batch] | None, holds_out: bool, seed: int
) -> dict[str, str]:
    model = schedule.stage.model
    config = model.config.to_dict() if hasattr(getattr(model, "config", None), "to_dict") else {}  # type: ignore[union-attr,operator]
    described = [(name, value) for name, value in sorted(config.items()) if name != "_name_or_path"]
    return {
        "version of sievemm": _core.version,
        "model": digest([*described, *model.state_dict().items()]),
        "amount": str(schedule.amount),
        "choice of layers": digest((target.name, None) for target in targets),
        "calibration": digest((keystr(path), leaf) for path, leaf in tree_leaves_with_path([given, holds_out])),
        "effort": repr(float(schedule.effort)),
        "seed": str(seed),
        "kind of device": f"{schedule.stage.device.type}, {schedule.stage.memory / 1e9:.0f} GB",
    }


def _written(schedule: Schedule, journal: Journal, progress: Progress) -> list[Batch]:
    def text() -> dict[str, Tensor]:
        progress.begin("Writing calibration text", 1)
        return {"ids": write(schedule.stage, schedule.windows, progress.advance)}

    return list(journal.tensors("own text", text)["ids"].split(1))


def _compressed(
    schedule: Schedule, targets: Sequence[Target], used: Sequence[Batch], journal: Journal, progress: Progress
) -> tuple[Changes, list[str]]:
    """With notes for the report."""
    stage = schedule.stage
    passes = Passes(schedule, targets, samples.joined(used, stage.device), journal, progress)
    blocks = find_blocks(stage, used[0])
    changes = passes.through_blocks(blocks, samples.tokens_in(used[0]))
    in_blocks = {target for block in blocks for target in passes.targets_in(block)}
    loose = passes.outside_blocks([target for target in targets if target not in in_blocks])
    changes |= loose
    if not changes.weights:
        raise InputError("The calibration reached no layer that was chosen. Give batches that run them.")
    return passes.through_model(changes), notes_on(
        stage.model, targets, changes, () if schedule.distils else loose.weights
    )
