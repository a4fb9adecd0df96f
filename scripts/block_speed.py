"""Times the four linear layers of a block of Llama 3 8B in PyTorch, and gate and up with the gated epilogue.

The weights are random and cold, X is bf16, and a time is the median of replays of a CUDA graph.
"""

import statistics
from collections.abc import Callable
from functools import partial

import sievemm
import sievemm.torch
import torch
from torch import Tensor
from torch.nn import functional

HIDDEN, INNER = 4096, 14336
SHAPES = ((6144, HIDDEN), (HIDDEN, HIDDEN), (2 * INNER, HIDDEN), (HIDDEN, INNER))
BLOCKS = 6
Layer = Callable[[Tensor], Tensor]


def random(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def pruned(m: int, k: int) -> Tensor:
    w: Tensor = sievemm.prune(random(m, k) / k**0.5, pattern="2:4")
    return w


def in_fp8(m: int, k: int, **rounding: object) -> Layer:
    w = pruned(m, k)
    scale = w.abs().amax(1).float() / 448
    codes = (w / scale[:, None]).to(torch.float8_e4m3fn)
    return sievemm.torch.Linear.from_weight(codes, weight_scale=scale, **rounding).bfloat16()  # type: ignore[arg-type]


KINDS: dict[str, Callable[[int, int], Layer]] = {
    "dense, PyTorch": lambda m, k: partial(functional.linear, weight=random(m, k) / k**0.5),
    "2:4": lambda m, k: sievemm.torch.Linear.from_weight(pruned(m, k)),
    "2:4 fp8, by token": in_fp8,
    "2:4 fp8, by tensor": partial(in_fp8, input_rounding="tensor"),
    "2:4 fp8, fixed": partial(in_fp8, input_scale=0.01),
}


def block_us(work: Callable[[], object]) -> float:
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    times: list[float] = []
    for _ in range(9):
        begin, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        graph.replay()  # keeps the GPU busy while the timed one is launched
        begin.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(1000 * begin.elapsed_time(end) / BLOCKS)
    return statistics.median(times)


def alone(model: list[list[Layer]], x: Tensor, wide: Tensor) -> object:
    return [(qkv(x), out(x), gate_up(x), down(wide)) for qkv, out, gate_up, down in model]


def among_others(model: list[list[Layer]], x: Tensor) -> None:
    """One kernel stands for each of the norms, attention and the gated activation."""
    for qkv, out, gate_up, down in model:
        x = out(qkv(functional.rms_norm(x, (HIDDEN,)))[:, :HIDDEN].tanh())
        x = down(functional.glu(gate_up(functional.rms_norm(x, (HIDDEN,)))))


def gate_and_up(weights: list[sievemm.Weight], x: Tensor, gated: bool) -> object:
    if gated:
        return [sievemm.matmul(w, x, activation="silu", gated=True) for w in weights]
    return [functional.glu(sievemm.matmul(w, x)) for w in weights]


def main() -> None:
    print("weights, tokens: µs a block for its products alone, and with other kernels between")
    for name, make in KINDS.items():
        model = [[make(m, k) for m, k in SHAPES] for _ in range(BLOCKS)]
        for tokens in (1, 16):
            x, wide = random(tokens, HIDDEN), random(tokens, INNER)
            times = block_us(partial(alone, model, x, wide)), block_us(partial(among_others, model, x))
            print(f"{name:20}{tokens:5}{times[0]:8.1f}{times[1]:8.1f}", flush=True)

    print("2:4 gate and up, tokens: µs with a kernel of its own for the activation, and gated")
    weights = [sievemm.pack(pruned(2 * INNER, HIDDEN)) for _ in range(BLOCKS)]
    for tokens in (1, 16, 128, 2048):
        apart, gated = (block_us(partial(gate_and_up, weights, random(tokens, HIDDEN), one)) for one in (False, True))
        print(f"{tokens:25}{apart:8.1f}{gated:8.1f}", flush=True)


if __name__ == "__main__":
    with torch.no_grad():
        main()
