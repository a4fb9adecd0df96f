#!/usr/bin/env python3
"""Times PyTorch's 2:4 tensors in a CUDA graph on NVIDIA's cuSPARSELt and on the drop-in, and prints a table."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import torch

SHAPES = ((4096, 4096), (14336, 4096))
TOKENS = (16, 64, 2048)
LAYERS = 8  # their weights together outgrow L2
Product = Callable[[torch.Tensor], torch.Tensor]


def graph_us(product: Product, layers: list[torch.Tensor]) -> float:
    graph = torch.cuda.CUDAGraph()  # type: ignore[no-untyped-call]
    with torch.cuda.graph(graph):
        for w in layers * 2:
            product(w)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(12)]  # type: ignore[no-untyped-call]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return float(statistics.median(a.elapsed_time(b) for a, b in itertools.pairwise(events))) * 1e3 / (2 * len(layers))


def host_us(product: Product, w: torch.Tensor) -> float:
    start = time.perf_counter()
    for _ in range(100):
        product(w)
    elapsed = time.perf_counter() - start
    torch.cuda.synchronize()
    return elapsed * 1e4


def time_case(dense: torch.Tensor, layers: list[torch.Tensor], tokens: int) -> list[float]:
    """`linear`, then the same product with X's tokens contiguous, then the host's time for one eager call."""
    x = torch.randn(tokens, dense.shape[1], dtype=dense.dtype, device="cuda")
    columns = x.T.contiguous()
    products: list[Product] = [lambda w: torch.nn.functional.linear(x, w).T, lambda w: w @ columns]
    for product in products:
        torch.testing.assert_close(product(layers[0]), dense @ columns, atol=0.05, rtol=0.02)
    times = [graph_us(product, layers) for product in products]
    return [*times, host_us(lambda w: torch._cslt_sparse_mm(w.packed, x.T), layers[0])]  # type: ignore[attr-defined]


def time_cases() -> dict[str, list[float]]:
    warnings.filterwarnings("ignore", "The PyTorch API of SparseSemiStructuredTensor")
    times = {}
    for dtype, (m, k) in itertools.product((torch.float16, torch.bfloat16), SHAPES):
        mask = torch.rand(m, k // 4, 4, device="cuda").argsort().flatten(1) < 2
        dense = (torch.randn(m, k, device="cuda") * mask / k**0.5).to(dtype)
        layers: list[torch.Tensor] = [torch.sparse.to_sparse_semi_structured(dense) for _ in range(LAYERS)]
        for tokens in TOKENS:
            times[f"{str(dtype).removeprefix('torch.')} | {m}x{k} | {tokens}"] = time_case(dense, layers, tokens)
    return times


def times_with(preloaded: str) -> dict[str, list[float]]:
    environment = os.environ | {"LD_PRELOAD": preloaded}
    done = subprocess.run([sys.executable, __file__], env=environment, stdout=subprocess.PIPE, check=True)
    return dict(json.loads(done.stdout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drop_in", nargs="?", type=Path, help="without it, the loaded library's times come as JSON")
    drop_in = parser.parse_args().drop_in
    if drop_in is None:
        print(json.dumps(time_cases()))
        return
    theirs, ours = times_with(""), times_with(str(drop_in.resolve(strict=True)))
    print("| Type | W | Tokens | `linear`, µs | `w @ x`, µs | On the host, µs |\n|---|---|---|---|---|---|")
    for case, times in theirs.items():
        cells = (f"{a:.1f} → {b:.1f} ({a / b:.2f})" for a, b in zip(times, ours[case], strict=True))
        print(f"| {case} | {' | '.join(cells)} |")
    means = (statistics.geometric_mean(theirs[case][i] / ours[case][i] for case in ours) for i in range(3))
    print(f"| Geometric mean | | | {' | '.join(f'{mean:.2f}' for mean in means)} |")


if __name__ == "__main__":
    main()
