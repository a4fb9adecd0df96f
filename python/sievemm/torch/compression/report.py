"""What `compress` did, and what it cost."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch

from ..report import Report
from .quality import Quality
from .weights import Changes, Target, packable


@dataclass(frozen=True)
class Alternative:
    """A choice without pruning that is no larger, and closer to the original, though it was only rounded to nearest."""

    weight_format: str
    group: int | str
    nbytes: int
    quality: Quality


@dataclass(frozen=True, repr=False)
class CompressionReport:
    """Print it for a summary.

    Attributes:
        amount: what was asked for, in words.
        nbytes: the whole model's memory when it is packed for a GPU. `original_bytes` is what it took before.
        bits_per_weight: of the compressed layers there, with their scales and the places of their zeros.
        speedup: of those layers' products for one token on `gpu`, over dense ones of 16 bits. It is the planner's
            estimate, not a measurement, and the rest of the model gains nothing.
        quality: on `samples` samples that were not calibrated on. None if there was none to spare.
        denser: a better choice than pruning, if one was found.
        packing: what `sparsify` would report, with each layer.
        notes: what else did not go the usual way.
    """

    amount: str
    original_bytes: int
    nbytes: int
    bits_per_weight: float
    speedup: float | None
    gpu: str
    quality: Quality | None
    samples: int
    is_on_own_text: bool
    denser: Alternative | None
    packing: Report
    notes: tuple[str, ...]
    seconds: float

    def __repr__(self) -> str:
        rows = {"Size on a GPU": f"{_megabytes(self.original_bytes)} became {_megabytes(self.nbytes)}"}
        rows["Bits a weight"] = f"{self.bits_per_weight:.2f} in the compressed layers"
        if self.speedup is not None:
            rows["Speed-up"] = f"{self.speedup:.2f}x in those layers, as estimated for one token on {self.gpu}"
        if (quality := self.quality) is not None:
            kind = "window{} of the model's own text" if self.is_on_own_text else "sample{}"
            rows["Measured on"] = f"{self.samples} {kind.format('s' * (self.samples > 1))}, not used for calibration"
            if quality.perplexity is not None:
                rows["Perplexity"] = f"{quality.original_perplexity:.2f} became {quality.perplexity:.2f}"
            if quality.kl_divergence is None:
                rows["Output's error"] = f"{quality.error:.1%}"
            else:
                rows["KL divergence"] = f"{quality.kl_divergence:.4f}"
                rows["Same top token"] = f"{quality.top_token_agreement:.1%}"
        lines = [f"Compressed to {self.amount}.", *(f"  {name:<16}{value}" for name, value in rows.items())]
        return "\n".join([*lines, *self._advice(), *self.notes, str(self.packing)])

    def _advice(self) -> list[str]:
        if (denser := self.denser) is None:
            return []
        size = "smaller" if denser.nbytes < self.nbytes else "as small"
        loss = "an error" if denser.quality.kl_divergence is None else "a KL divergence"
        return [
            f"A denser choice is {size} and better: {denser.weight_format} with group {denser.group} and no pruning "
            f"takes {_megabytes(denser.nbytes)}, with {loss} of {denser.quality.loss:.4f} when only rounded to nearest."
        ]


def notes_on(
    model: torch.nn.Module, targets: Sequence[Target], changes: Changes, untrained: Collection[str]
) -> list[str]:
    changed = {target: changes.weights[target.name] for target in targets if target.name in changes.weights}
    dense_stacks = {one for one in changed if one.stack} - {*packable(model, targets)}
    exceptions = {
        "left whole, since the calibration did not get there": [one for one in targets if one not in changed],
        "solved without training, in no block that runs alone": [one for one in changed if one.name in untrained],
        "not trained, or with experts that were not, for too few tokens": [
            one for one, weight in changed.items() if not weight.learns.all()
        ],
        "of experts that can't be packed, which have the new values but stay dense": [
            one for one in changed if one in dense_stacks
        ],
        "in float32, which have that size and speed on a GPU only if the model is loaded in 16 bits": [
            one for one in changed if one.dtype == torch.float32 and one not in dense_stacks
        ],
    }
    return [
        f"Layers {what}: {layers[0].name}{f' and {len(layers) - 1} more' if layers[1:] else ''}."
        for what, layers in exceptions.items()
        if layers
    ]


def _megabytes(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:,.1f} kB"
