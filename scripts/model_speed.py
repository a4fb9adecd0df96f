"""Measures sievemm.torch against dense PyTorch on a GPU, and prints each figure as it gets it.

First, the time of an eager call of small layers. Then a model of Llama 3 8B's shape, with random bf16 weights, decodes
one sequence: dense, pruned, and loaded from quantised checkpoints. They are built and compiled side by side, each in a
process of its own, and are timed in turn while the others wait. No model is timed before its results are checked.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sievemm.torch
import torch
import transformers
from load_speed import require_right_product
from random_checkpoint import FORMATS, llama_3_8b, write_checkpoint
from torch import nn

PROMPT_TOKENS = 16


def seconds(work: Callable[[], object], repeats: int) -> float:
    """The median, on the host's clock, until the GPU is idle."""
    times = []
    for _ in range(repeats):
        torch.accelerator.synchronize()
        start = time.perf_counter()
        work()
        torch.accelerator.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def pruned(weight: torch.Tensor, kind: str) -> Any:
    # The weights are random, so a random mask is as good as one by magnitude.
    return (
        sievemm.prune(weight, pattern="2:4")
        if kind == "2:4"
        else weight * (torch.rand_like(weight, dtype=torch.float32) < 0.5)
    )


def call_us(layer: nn.Module, x: torch.Tensor) -> float:
    def calls() -> None:
        for _ in range(1000):
            layer(x)

    return seconds(calls, 5) * 1000


@torch.no_grad()
def time_small_layers(device: str) -> None:
    for size, tokens, bias in [(256, 1, False), (1024, 1, False), (1024, 1, True), (1024, 16, True)]:
        dense = nn.Linear(size, size, bias, device, torch.bfloat16)
        x = torch.randn(tokens, size, device=device, dtype=torch.bfloat16)
        figures = [f"nn.Linear {call_us(dense, x):.1f}"]
        for kind, layout in [("50%", "bitmap"), ("2:4", "2:4")]:
            weight = pruned(dense.weight, kind)
            layer = sievemm.torch.Linear.from_weight(weight, dense.bias, layout=layout)  # type: ignore[arg-type]
            assert sievemm.verify(weight, x, layer(x), bias=dense.bias).ok
            figures.append(f"{kind} {call_us(layer, x):.1f}")
        print(f"eager call, {size}x{size}, {tokens} tokens, bias={bias}: {', '.join(figures)} us", flush=True)


def build(kind: str, device: str, layers: int) -> Any:
    config = llama_3_8b(layers)
    torch.manual_seed(0)
    if kind in FORMATS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = write_checkpoint(Path(scratch, "model"), kind, config)
            model = sievemm.torch.from_pretrained(folder, device_map=device)
            require_right_product(model, folder)
        print(f"{kind}: {model.hf_quantizer.report}", flush=True)
        return model
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    if kind == "dense":
        return model
    for layer in model.model.modules():
        if isinstance(layer, nn.Linear):
            layer.weight.data = pruned(layer.weight, kind)
    del layer
    tokens = torch.arange(PROMPT_TOKENS, device=device)[None]
    expected = model(tokens).logits.float()
    print(f"{kind}: {sievemm.torch.sparsify(model)}", flush=True)
    error = float((model(tokens).logits - expected).norm() / expected.norm())
    print(f"{kind}: the logits differ from the dense run's by {error:.1%} of their norm", flush=True)
    torch.cuda.empty_cache()
    assert error < 0.5  # bf16's rounding grows through the layers, but a wrong product would give about 1.4
    return model


@torch.no_grad()
def time_model(kind: str, options: argparse.Namespace, ready: Any, dense: Any) -> None:
    model = build(kind, options.device, options.layers)
    prompt = torch.arange(PROMPT_TOKENS, device=options.device)[None]

    def generate(tokens: int, **how: Any) -> Any:
        return model.generate(
            prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=tokens, do_sample=False, **how
        )

    def report(figure: str, measure: Callable[[], float]) -> None:
        """In turn, the dense model first."""
        ready.wait()
        for current in options.kinds:
            if current == kind:
                value = measure()
                dense.value = value if kind == "dense" else dense.value
                print(f"{kind}: {figure}: {value:.2f}, {value / dense.value:.3f} of dense", flush=True)
            ready.wait()

    memory = torch.cuda.memory_allocated()
    generate(4)
    start = time.perf_counter()
    for _ in range(2):
        generate(options.tokens, cache_implementation="static")
    print(f"{kind}: compiled and warmed up in {time.perf_counter() - start:.0f} s", flush=True)
    report("weight memory, GB", lambda: memory / 1e9)
    report("plain generate, tokens/s", lambda: options.tokens // 4 / seconds(lambda: generate(options.tokens // 4), 3))
    report(
        "static-cache generate, tokens/s",
        lambda: options.tokens / seconds(lambda: generate(options.tokens, cache_implementation="static"), 3),
    )


def worker(kind: str, options: argparse.Namespace, ready: Any, dense: Any) -> None:
    try:
        ready.wait()
        if kind == "dense":
            time_small_layers(options.device)
        ready.wait()
        time_model(kind, options, ready, dense)
    except BaseException:
        ready.abort()
        raise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["50%", "2:4"], help=f"beside dense: 50%%, 2:4 or {list(FORMATS)}")
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument(
        "--tokens", type=int, default=128, help="to generate; a quarter of them without the static cache"
    )
    parser.set_defaults(device="cuda")
    options = parser.parse_args()
    options.kinds = ["dense", *options.kinds]
    print(
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, transformers {transformers.__version__}",
        flush=True,
    )
    processes = multiprocessing.get_context("spawn")
    shared = processes.Barrier(len(options.kinds)), processes.Value("d")
    workers = [processes.Process(target=worker, args=(kind, options, *shared)) for kind in options.kinds]
    for process in workers:
        process.start()
    for process in workers:
        process.join()
    raise SystemExit(any(process.exitcode for process in workers))


if __name__ == "__main__":
    main()
