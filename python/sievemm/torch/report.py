"""What `sparsify` did."""

from collections import Counter
from dataclasses import dataclass

from ..quantized import WeightFormat
from ..weight import Layout


@dataclass(frozen=True)
class LayerReport:
    """One linear layer, or that of all the experts in a stack.

    Attributes:
        shape: [out, in], of one expert for a stack.
        layout: None if the layer stays as it was, and `reason` then says why.
        nbytes: its weights' memory now. `dense_bytes` is what they took before.
        speedup: the planner's estimate for the fewest tokens that it weighed, on a GPU. It is not a measurement.
        runs_with: the layers that are part of the same product.
        weight_format: None unless it multiplies by codes, with an input that is not rounded.
    """

    name: str
    shape: tuple[int, int]
    sparsity: float | None
    dense_bytes: int
    nbytes: int
    layout: Layout | None = None
    reason: str = ""
    speedup: float | None = None
    runs_with: tuple[str, ...] = ()
    weight_format: WeightFormat | None = None


@dataclass(frozen=True, repr=False)
class Report:
    """Each linear layer of the model, in its order. Print it for a summary.

    Attributes:
        unrounded: the layers whose input the checkpoint would round and sievemm does not, by their stored names.
        expanded: the stacks of experts that hold their real values, since they are not all quantised in one way.
    """

    layers: tuple[LayerReport, ...]
    unrounded: tuple[str, ...] = ()
    expanded: tuple[str, ...] = ()

    @property
    def packed(self) -> tuple[LayerReport, ...]:
        return tuple(layer for layer in self.layers if layer.layout is not None)

    @property
    def dense(self) -> tuple[LayerReport, ...]:
        return tuple(layer for layer in self.layers if layer.layout is None)

    def __repr__(self) -> str:
        lines = [f"Packed {len(self.packed)} of {len(self.layers)} linear layers"]
        if self.packed:
            before, after = sum(one.dense_bytes for one in self.packed), sum(one.nbytes for one in self.packed)
            kinds = Counter(f"{one.layout} {one.weight_format or ''}".strip() for one in self.packed)
            layouts = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
            lines[0] += f" ({layouts}): {before / 1e6:,.1f} MB became {after / 1e6:,.1f} MB"
        for reason in dict.fromkeys(layer.reason for layer in self.dense):
            names = [layer.name for layer in self.dense if layer.reason == reason]
            lines.append(f"{names[0]}{f' and {len(names) - 1} more stay' if names[1:] else ' stays'} dense: {reason}")
        if self.expanded:
            count, example = len(self.expanded), self.expanded[0]
            lines.append(f"{count} stacks, such as {example}, can't be one stack of codes, and hold their real values")
        if self.unrounded:
            count, example = len(self.unrounded), self.unrounded[0]
            lines.append(f"The checkpoint rounds the input of {count} layers, such as {example!r}")
            lines.append("They run with that input unrounded, which is more accurate")
        return ".\n".join(lines) + "."
