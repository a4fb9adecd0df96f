"""Times sievemm's int4 kernels beside Marlin and Machete, which come with vLLM, and Humming, where they are installed.

The layers are those of the suite llm, with f16 X and a scale for each 128 weights. Weights are cold, and a time is the
median of replays of a CUDA graph. The kernels take turns, and each result is checked against its own kernel's weights.
"""

import argparse
import importlib.util
import json
import math
import multiprocessing
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import sievemm
import torch
from torch import Tensor

SHAPES = ((4096, 4096), (14336, 4096), (4096, 14336), (28672, 8192))
TOKENS = (1, 8, 16, 32, 64, 128, 256, 2048)
GROUP = 128
COLD_BYTES = 2**28
MIN_LAUNCHES = 24
TURNS = 7
# Of Y's length. Rounding to f16 takes a tenth of that, and one group's wrong codes would pass it several times over.
TOLERANCE = 5e-3

Product: TypeAlias = Callable[[Tensor], Tensor]
# The real weights that a kernel holds, and what makes one more copy of them.
Layer: TypeAlias = tuple[Tensor, Callable[[], Product]]


def dense(w: Tensor) -> Layer:
    return w.float(), lambda: partial(torch.nn.functional.linear, weight=w.clone())


def ours(w: Tensor) -> Layer:
    quantized = sievemm.quantize(w, "int4", group=GROUP)
    buffer = sievemm.to_buffer(sievemm.pack(quantized, device=w.device), like=w)
    return quantized.dequantize(), lambda: partial(sievemm.matmul, sievemm.from_buffer(buffer.clone()))


def ours_pruned(w: Tensor) -> Layer:
    return ours(sievemm.prune(w, pattern="2:4"))


def gptq_parts(w: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The real weights, the codes as int32 [k / 8, m], and the scales [k / 128, m]."""
    groups = w.float().unflatten(1, (-1, GROUP))
    scales = (groups.abs().amax(2, keepdim=True) / 7).half()
    codes = (groups / scales).round().clamp(-8, 7)
    nibbles = (codes + 8).int().view(len(w), -1, 8) << torch.arange(0, 32, 4, device=w.device, dtype=torch.int32)
    return (codes * scales).flatten(1), nibbles.sum(2, dtype=torch.int32).T, scales[..., 0].T.contiguous()


def marlin_parts(w: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The real weights, and Marlin's codes and scales."""
    from vllm import _custom_ops
    from vllm.model_executor.layers.quantization.utils import marlin_utils

    (m, k), (real, words, scales) = w.shape, gptq_parts(w)
    packed = _custom_ops.gptq_marlin_repack(words.contiguous(), words.new_empty(0), k, m, 4)
    return real, packed, marlin_utils.marlin_permute_scales(scales, k, m, GROUP)


def marlin(w: Tensor) -> Layer:
    from vllm import scalar_type
    from vllm.model_executor.layers.quantization.utils import marlin_utils

    (m, k), (real, packed, scales) = w.shape, marlin_parts(w)
    absent, kind = packed.new_empty(0), scalar_type.scalar_types.uint4b8

    def copy() -> Product:
        own = packed.clone(), scales.clone(), absent, absent, absent, marlin_utils.marlin_make_workspace_new(w.device)
        return lambda x: marlin_utils.apply_gptq_marlin_linear(x, *own, kind, m, k, True)

    return real, copy


def machete(w: Tensor) -> Layer:
    from vllm import _custom_ops, scalar_type

    real, words, scales = gptq_parts(w)
    kind = scalar_type.scalar_types.uint4b8

    def copy() -> Product:
        packed = _custom_ops.machete_prepack_B(words, w.dtype, kind, w.dtype)
        return partial(
            _custom_ops.machete_mm, b_q=packed, b_type=kind, b_group_scales=scales.clone(), b_group_size=GROUP
        )

    return real, copy


def humming(w: Tensor, **changes: bool) -> Layer:
    from humming.layer import HummingLayer
    from humming.tune import get_heuristics_config

    def unpacked() -> Any:
        return HummingLayer(*w.shape, {"dtype": "int4", "group_size": GROUP}, torch_dtype=w.dtype).cuda()

    schema = unpacked().weight_schema
    tensors = type(schema).quant_tensor(w, schema, w.dtype)

    def copy() -> Product:
        layer = unpacked()
        layer.load_from_tensors(tensors)
        layer.transform()
        # Its own choices. It compiles a kernel for each range of tokens, so those that are not timed are left out.
        ranges = get_heuristics_config(layer.humming_config)
        timed = [(low, high, one | changes) for low, high, one in ranges if any(low < n <= high for n in TOKENS)]
        return partial(layer, tuning_config=json.dumps(timed))

    return schema.dequant_tensors(tensors).float(), copy


# Each with the package that it needs.
KERNELS: dict[str, tuple[str, Callable[[Tensor], Layer]]] = {
    "torch.matmul": ("torch", dense),
    "Marlin": ("vllm", marlin),
    "Machete": ("vllm", machete),
    "Humming": ("humming", humming),
    "Humming with PDL": ("humming", partial(humming, use_pdl=True)),
    "sievemm": ("sievemm", ours),
    "sievemm, 2:4": ("sievemm", ours_pruned),
}


def random(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.float16)


class Graph:
    """Some calls in a row, captured."""

    def __init__(self, calls: list[Callable[[], Tensor]]) -> None:
        for call in calls:
            call()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.results = [call() for call in calls]
        self.times: list[float] = []

    def take_turn(self) -> None:
        begin, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self.graph.replay()  # keeps the GPU busy while the timed one is launched
        begin.record()
        self.graph.replay()
        end.record()
        end.synchronize()
        self.times.append(1000 * begin.elapsed_time(end) / len(self.results))


class Contender:
    """One kernel on one layer, in enough copies that no launch finds its weights in L2."""

    def __init__(self, name: str, w: Tensor) -> None:
        self.name, (self.real, copy) = name, KERNELS[name][1](w)
        least_bytes = w.nbytes if name == "torch.matmul" else w.numel() * 3 // 8
        copies = [copy() for _ in range(max(2, math.ceil(COLD_BYTES / least_bytes)))]
        self.calls = copies * math.ceil(MIN_LAUNCHES / len(copies))

    def capture(self, x: Tensor) -> None:
        self.graph = Graph([partial(call, x) for call in self.calls])

    def checked_us(self, x: Tensor) -> float:
        expected = x.float() @ self.real.T
        error = torch.stack([(y - expected).norm() for y in self.graph.results]).max() / expected.norm()
        if not error <= TOLERANCE:
            raise SystemExit(f"{self.name} is off by {error:.2g} on {tuple(self.real.shape)} with {len(x)} tokens.")
        us = statistics.median(self.graph.times)
        del self.graph
        return us


def compile_kernels(name: str, m: int, k: int) -> None:
    product = KERNELS[name][1](random(m, k))[1]()
    for tokens in TOKENS:
        product(random(tokens, k))


def measure(names: list[str]) -> list[dict[str, Any]]:
    rows = []
    for m, k in SHAPES:
        w = random(m, k) / math.sqrt(k)
        contenders = [Contender(name, w) for name in names]
        for tokens in TOKENS:
            x = random(tokens, k)
            for one in contenders:
                one.capture(x)
            for one in contenders * TURNS:
                one.graph.take_turn()
            rows += [{"kernel": one.name, "m": m, "k": k, "n": tokens, "us": one.checked_us(x)} for one in contenders]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="also write every time to this file")
    path = parser.parse_args().json
    names = [name for name, (package, _) in KERNELS.items() if importlib.util.find_spec(package)]
    jobs = [(name, *shape) for name in names if KERNELS[name][0] in ("humming", "sievemm") for shape in SHAPES]
    with multiprocessing.get_context("spawn").Pool(min(len(jobs), multiprocessing.cpu_count())) as pool:
        pool.starmap(compile_kernels, jobs)
    with torch.no_grad():
        rows = measure(names)
    if path:
        path.write_text(json.dumps(rows), "utf-8")

    def mean_us(name: str, tokens: int) -> float:
        return statistics.geometric_mean(row["us"] for row in rows if (row["kernel"], row["n"]) == (name, tokens))

    print(f"Speed-up over torch.matmul in f16 on an {torch.cuda.get_device_name()}, by tokens")
    print(" " * 18 + "".join(f"{tokens:7}" for tokens in TOKENS))
    for name in KERNELS:
        cells = (f"{mean_us(names[0], tokens) / mean_us(name, tokens):7.2f}" for tokens in TOKENS)
        print(f"{name:18}" + ("".join(cells) if name in names else "  not installed"))


if __name__ == "__main__":
    main()
