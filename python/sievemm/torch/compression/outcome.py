"""The compressed weights of a whole model: their size, their speed, their rivals, and their way into the model."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from ...layouts import estimate
from ...quantized import Group, WeightFormat
from ..choice import Choice
from ..coded import Coded
from ..convert import Conversion
from ..experts.in_model import top_of
from ..report import LayerReport, Report
from .amount import Amount
from .grid import Grid
from .quality import Judge, Quality
from .report import Alternative
from .stage import Stage, Substitutes
from .weights import Changes, Compressed, Target, packable

_DENSER: tuple[tuple[WeightFormat, Group], ...] = (("int8", "row"), ("int4", 32), ("int4", 64), ("int4", 128))
_USUAL_GPU = 90  # where the work ran on none: an H100


@dataclass(frozen=True)
class Cost:
    nbytes: int  # of the whole model
    bits_per_weight: float
    speedup: float | None
    gpu: str


class Outcome:
    def __init__(
        self, stage: Stage, targets: Sequence[Target], grid: Grid | None, weight_of: Callable[[Target], Compressed]
    ) -> None:
        self._stage, self._targets, self._grid, self._weight_of = stage, targets, grid, weight_of

    def substitutes(self) -> Substitutes:
        return {id(target.parameter): partial(self._real, target) for target in self._targets}

    def _real(self, target: Target) -> Tensor:
        return target.as_parameter(self._weight_of(target).real(self._grid)).to(target.dtype).contiguous()

    def cost(self) -> Cost:
        """From one layer of each shape, since the others have as many zeros. A token runs only some experts."""
        model, device = self._stage.model, self._stage.device
        kinds = {one: (one.matrices().shape, one.dtype) for one in packable(model, self._targets)}
        counts = Counter(kinds.values())
        saved, us, dense_us, gpu = 0, 0.0, 0.0, ""
        for kind, target in {kind: one for one, kind in kinds.items()}.items():
            weight = self._weight_of(target).of_expert(0, target.experts)
            w = weight.values.cpu() if self._grid is None else weight.quantized(self._grid, target.dtype)
            where = {"device": device} if device.type == "cuda" else {"compute_capability": _USUAL_GPU}
            dtype = torch.bfloat16 if target.dtype == torch.float32 else target.dtype  # a GPU gains little in f32
            expected = estimate(w, dtype=dtype, tokens=(1,), **where)  # type: ignore[arg-type]
            saved += counts[kind] * (target.parameter.nbytes - target.experts * expected.nbytes)
            runs = counts[kind] * (min(top_of(model), target.experts) if target.stack else 1)
            us += runs * expected.products[0].us
            dense_us += runs * expected.products[0].dense_us
            gpu = expected.device_name
        parameters = [target.parameter for target in self._targets]
        bits = 8 * (sum(one.nbytes for one in parameters) - saved) / sum(one.numel() for one in parameters)
        return Cost(original_bytes(self._stage) - saved, bits, dense_us / us if us else None, gpu)

    def install(self, vectors: dict[str, Tensor], choice: Choice) -> Report:
        """Changes the model, and packs it."""
        model, grid = self._stage.model, self._grid
        for name, values in vectors.items():
            parameter = model.get_parameter(name)
            parameter.data = values.to(parameter.device)
        for target in self._targets:  # also those that can't be packed
            target.parameter.data = self._real(target).to(target.parameter.device)
        targets = {target.name: target for target in self._targets}

        def codes(name: str) -> Coded | None:
            if grid is None or (target := targets.get(name)) is None:
                return None
            weight, dtype = self._weight_of(target), target.dtype
            values = (
                weight.quantized_stack(grid, dtype, target.experts) if target.stack else weight.quantized(grid, dtype)
            )
            return Coded(values, target.parameter.device)

        def with_float_size(layer: LayerReport) -> LayerReport:
            """The conversion saw only the codes."""
            if layer.name not in targets:
                return layer
            size = targets[layer.name].parameter.nbytes
            return replace(layer, dense_bytes=size, nbytes=layer.nbytes if layer.layout else size)

        return Report(tuple(map(with_float_size, Conversion(model, choice, codes).run().layers)))


def original_bytes(stage: Stage) -> int:
    return sum(parameter.nbytes for parameter in stage.model.parameters())


def outcome_of(stage: Stage, targets: Sequence[Target], amount: Amount, changes: Changes) -> Outcome:
    return Outcome(stage, targets, amount.grid, lambda target: changes.weights[target.name].to(stage.device))


def denser_choice(
    stage: Stage, targets: Sequence[Target], judge: Judge, nbytes: int, quality: Quality
) -> Alternative | None:
    """The finest format that is no larger without pruning, if it measures better."""
    for format, group in _DENSER:
        grid = Grid.of(format, group, False)
        rival = Outcome(stage, targets, grid, partial(_nearest, stage, grid))
        if (size := rival.cost().nbytes) <= nbytes:
            measured = judge.measure(rival.substitutes())
            return Alternative(format, group, size, measured) if measured.loss < quality.loss else None
    return None


def _nearest(stage: Stage, grid: Grid, target: Target) -> Compressed:
    w = target.matrices().to(stage.device).flatten(0, 1).float()
    scales = grid.fit(w, None, target.dtype, 1)
    return Compressed((grid.grouped(w) / scales.values).flatten(1)[:, : w.shape[1]], torch.ones(0), scales)
