"""Times a whole layer of experts, after its router, beside vLLM's own in f16 and with Marlin, where it is installed.

Each call of a CUDA graph has another routing, so its weights are cold. The kernels take turns, and each result is
checked against its own kernel's weights.
"""

import argparse
import importlib.util
import json
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import sievemm
import sievemm.torch
import torch
from int4_speed import GROUP, TOLERANCE, TURNS, Graph, marlin_parts, random
from torch import Tensor


@dataclass(frozen=True)
class Shape:
    name: str
    experts: int
    top: int
    hidden: int
    inner: int

    def stack(self, first: Tensor) -> Tensor:
        """Each expert has the first one's rows, turned by one more."""
        return torch.stack([first.roll(expert, 0) for expert in range(self.experts)])

    def calls(self, tokens: int) -> int:
        """In a graph: enough to read many times L2, and no more, since a long row of them lowers the clock."""
        weights = min(tokens * self.top, self.experts) * 3 * self.hidden * self.inner
        return max(math.ceil(2**30 / weights), 3)

    def route(self, tokens: int, routing: str) -> tuple[Tensor, Tensor]:
        """Lopsided routing gives the expert of rank r a weight of 1 / r."""
        ranks = torch.randperm(self.experts, device="cuda") + 1.0
        weights = 1 / ranks if routing == "lopsided" else torch.ones_like(ranks)
        ids = torch.multinomial(weights.expand(tokens, -1), self.top)
        return ids.int(), torch.rand(ids.shape, device="cuda").softmax(1)


SHAPES = Shape("Qwen3-30B-A3B", 128, 8, 2048, 768), Shape("Mixtral", 8, 2, 4096, 14336)
TOKENS = 1, 16, 256, 2048
ROUTINGS = "even", "lopsided"
CHECKED_TOKENS = 4

Call: TypeAlias = Callable[[Tensor, Tensor, Tensor], Tensor]
# From the first expert's gate_up and down: the real weights that the kernel holds of those, and the layer.
Kernel: TypeAlias = Callable[[Shape, list[Tensor]], tuple[list[Tensor], Call]]


def ours(shape: Shape, first: list[Tensor], *, pruned: bool, quantised: bool) -> tuple[list[Tensor], Call]:
    if pruned:
        first = [sievemm.prune(w, pattern="2:4") for w in first]
    stacks: list[Any] = [shape.stack(w) for w in first]
    if quantised:
        first = [sievemm.quantize(w, "int4", group=GROUP).dequantize() for w in first]
        stacks = [sievemm.quantize(stack, "int4", group=GROUP) for stack in stacks]
    return first, sievemm.torch.Experts.from_weights(*stacks)


def vllm_f16(shape: Shape, first: list[Tensor]) -> tuple[list[Tensor], Call]:
    from vllm.model_executor.layers.fused_moe.fused_moe import fused_experts

    stacks = [shape.stack(w) for w in first]
    return first, lambda x, ids, shares: fused_experts(x, *stacks, shares, ids)


def vllm_marlin(shape: Shape, first: list[Tensor]) -> tuple[list[Tensor], Call]:
    from vllm.model_executor.layers.fused_moe.experts.marlin_moe import fused_marlin_moe
    from vllm.model_executor.layers.quantization.utils.marlin_utils import marlin_make_workspace_new
    from vllm.scalar_type import scalar_types

    codes, scales = [], []
    for w in first:
        own_codes, own_scales = zip(*(marlin_parts(one)[1:] for one in shape.stack(w)), strict=True)
        codes.append(torch.stack(own_codes))
        scales.append(torch.stack(own_scales))
    kind, locks = scalar_types.uint4b8.id, marlin_make_workspace_new(first[0].device, 4)

    def call(x: Tensor, ids: Tensor, shares: Tensor) -> Tensor:
        y: Tensor = fused_marlin_moe(x, *codes, None, None, *scales, shares, ids, kind, workspace=locks)
        return y

    return [marlin_parts(w)[0] for w in first], call


PEERS: dict[str, Kernel] = {"vLLM f16": vllm_f16, "vLLM Marlin": vllm_marlin}
# Each with its peer.
OURS: dict[str, tuple[Kernel, str]] = {
    "f16": (partial(ours, pruned=False, quantised=False), "vLLM f16"),
    "f16, 2:4": (partial(ours, pruned=True, quantised=False), "vLLM f16"),
    "int4": (partial(ours, pruned=False, quantised=True), "vLLM Marlin"),
    "int4, 2:4": (partial(ours, pruned=True, quantised=True), "vLLM Marlin"),
}


def error_of(y: Tensor, real: list[Tensor], x: Tensor, ids: Tensor, shares: Tensor) -> float:
    """Of the last few tokens, as a share of their length."""
    y, x, ids, shares = (one[-CHECKED_TOKENS:] for one in (y, x, ids, shares))
    gate_up, down = (w.float() for w in real)
    expected = torch.zeros_like(y, dtype=torch.float32)
    for token, experts in enumerate(ids.tolist()):
        for expert, share in zip(experts, shares[token], strict=True):
            gate, up = (gate_up @ x[token].float()).roll(expert).chunk(2)
            expected[token] += share * (down @ (torch.nn.functional.silu(gate) * up)).roll(expert)
    return float((y - expected).norm() / expected.norm())


def measure(shape: Shape, kernels: dict[str, Kernel]) -> list[dict[str, Any]]:
    first = [random(m, k) / math.sqrt(k) for m, k in ((2 * shape.inner, shape.hidden), (shape.hidden, shape.inner))]
    layers = {name: kernel(shape, first) for name, kernel in kernels.items()}
    rows = []
    for routing in ROUTINGS:
        for tokens in TOKENS:
            x = random(tokens, shape.hidden)
            routes = [shape.route(tokens, routing) for _ in range(shape.calls(tokens))]
            graphs = {name: Graph([partial(call, x, *route) for route in routes]) for name, (_, call) in layers.items()}
            for graph in [*graphs.values()] * TURNS:
                graph.take_turn()
            for name, graph in graphs.items():
                if not (error := error_of(graph.results[-1], layers[name][0], x, *routes[-1])) <= TOLERANCE:
                    raise SystemExit(f"{name} is off by {error:.2g} on {shape.name} with {tokens} tokens.")
                us = statistics.median(graph.times)
                rows.append({"kernel": name, "layer": shape.name, "routing": routing, "n": tokens, "us": us})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="also write every time to this file")
    path = parser.parse_args().json
    torch.manual_seed(0)
    kernels = (PEERS if importlib.util.find_spec("vllm") else {}) | {name: kernel for name, (kernel, _) in OURS.items()}
    with torch.no_grad():
        rows = [row for shape in SHAPES for row in measure(shape, kernels)]
    if path:
        path.write_text(json.dumps(rows, indent=1))
    for routing in ROUTINGS:
        print(f"{routing} routing: µs of {' and '.join(shape.name for shape in SHAPES)} with {TOKENS} tokens")
        times = {
            name: [row["us"] for row in rows if (row["kernel"], row["routing"]) == (name, routing)] for name in kernels
        }
        for name, own in times.items():
            line = f"{name:12}" + "".join(f"{us:8.1f}" for us in own)
            if name in OURS and (peer := OURS[name][1]) in times:
                speedup = statistics.geometric_mean(times[peer]) / statistics.geometric_mean(own)
                line += f"   {speedup:.2f} times as fast as {peer}"
            print(line)


if __name__ == "__main__":
    main()
