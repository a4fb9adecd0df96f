"""Times a model of a real one's shape in vLLM, on sievemm's kernels and on vLLM's own, from the same checkpoint files.

The engines of the checkpoints that are named start side by side, each in its own process, and are then timed in turn.
Together they must fit the GPU: each takes its weights and 4 GB. It fails if their log-probabilities disagree, or if the
first request of a new length is slow.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SEQUENCES = (1, 16, 64, 128)
COLUMNS = {"1 and 16": slice(0, 2), "64 and 128": slice(2, 4), "prompts": slice(4, 5)}
PROMPT, PROMPTS, SHORT_PROMPT, FEW_STEPS, MANY_STEPS = 2048, 4, 16, 8, 72
CHECKED_LENGTHS = (3, 9, 17, 40, 100, 300)
NEW_LENGTHS = (2, 5, 13, 29, 61, 90, 150, 200, 250, 333, 470, 600, 777, 1000, 1300, 1700, 2000)
SLOW_REQUEST = 0.3  # seconds


@dataclass(frozen=True)
class Model:
    layers: int
    # The spread of its embeddings. With small ones, random blocks amplify rounding until no two right kernels agree.
    # With these they still make much of the output.
    embedding: float
    least_correlation: float
    is_mixture: bool = False


# Rounding sends a few tokens of a mixture to other experts.
MODELS = {"llama-3-8b": Model(32, 8, 0.999), "qwen3-30b-a3b": Model(48, 0.25, 0.995, is_mixture=True)}

OURS = "sievemm"
# The options and the environment that choose each engine's kernels.
ENGINES: dict[str, tuple[dict[str, Any], dict[str, str]]] = {
    OURS: ({"quantization": "sievemm"}, {}),
    "default": ({}, {}),
    "Machete": ({}, {}),
    "Marlin": ({}, {"VLLM_DISABLED_KERNELS": "MacheteLinearKernel"}),
    "Humming": ({"quantization": "humming"}, {}),
}
INT4_PEERS = ("Machete", "Marlin", "Humming")
PEERS = {"int4": INT4_PEERS, "int4 2:4": INT4_PEERS} | dict.fromkeys(("fp8 2:4", "bf16 50%", "bf16 2:4"), ("default",))

_llm: Any = None  # this process's engine


@dataclass(frozen=True)
class Figures:
    rates: list[float]  # tokens a second, for each of SEQUENCES and then for prompts
    slowest_new_length: float
    logprobs: list[float]


def write(folder: Path, kind: str, model: Model, layers: int) -> None:
    import torch
    from random_checkpoint import llama_3_8b, qwen3_30b_a3b, write_checkpoint

    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        write_checkpoint(folder, kind, (qwen3_30b_a3b if model.is_mixture else llama_3_8b)(layers), model.embedding)
    torch.cuda.empty_cache()


def start(folder: Path, engine: str) -> float:
    """Returns the seconds that it took, without importing vLLM."""
    global _llm  # noqa: PLW0603
    options, environment = ENGINES[engine]
    os.environ |= {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_NO_USAGE_STATS": "1"} | environment
    from vllm import LLM

    begin = time.perf_counter()
    _llm = LLM(
        str(folder),
        skip_tokenizer_init=True,
        enable_prefix_caching=False,
        max_model_len=PROMPT + 8,
        max_num_seqs=max(SEQUENCES),
        max_num_batched_tokens=2 * PROMPT,
        kv_cache_memory_bytes=7 << 28,
        gpu_memory_utilization=0.05,  # only what must be free at the start
        compilation_config={"cudagraph_capture_sizes": list(SEQUENCES)},
        **options,
    )
    seconds = time.perf_counter() - begin
    for sequences in SEQUENCES:  # vLLM compiles some of its own kernels on first use
        generate(sequences, SHORT_PROMPT, 2)
    generate(PROMPTS, PROMPT, 1)
    logprobs_of(SHORT_PROMPT)
    return seconds


def prompts_of(count: int, length: int) -> list[dict[str, list[int]]]:
    import torch

    ids = torch.randint(
        _llm.model_config.get_vocab_size(), (count, length), generator=torch.Generator().manual_seed(length)
    )
    return [{"prompt_token_ids": one} for one in ids.tolist()]


def generate(sequences: int, length: int, steps: int) -> float:
    from vllm import SamplingParams

    prompts = prompts_of(sequences, length)
    sampling = SamplingParams(temperature=0, max_tokens=steps, ignore_eos=True, detokenize=False)
    begin = time.perf_counter()
    _llm.generate(prompts, sampling, use_tqdm=False)
    return time.perf_counter() - begin


def logprobs_of(length: int) -> list[float]:
    """Of each token of a random prompt."""
    from vllm import SamplingParams

    sampling = SamplingParams(temperature=0, max_tokens=1, prompt_logprobs=0, detokenize=False)
    [reply] = _llm.generate(prompts_of(1, length), sampling, use_tqdm=False)
    return [
        step[token].logprob for token, step in zip(reply.prompt_token_ids, reply.prompt_logprobs, strict=True) if step
    ]


def measure() -> Figures:
    def best(*job: int) -> float:
        return min(generate(*job) for _ in range(3))

    slowest = max(generate(1, length, 1) for length in NEW_LENGTHS)
    rates = [  # the difference leaves out the prompt
        count
        * (MANY_STEPS - FEW_STEPS)
        / (best(count, SHORT_PROMPT, MANY_STEPS) - best(count, SHORT_PROMPT, FEW_STEPS))
        for count in SEQUENCES
    ]
    rates.append(PROMPTS * PROMPT / best(PROMPTS, PROMPT, 1))
    return Figures(rates, slowest, [one for length in CHECKED_LENGTHS for one in logprobs_of(length)])


def report(kind: str, model: Model, figures: dict[str, Figures], seconds: dict[str, float]) -> bool:
    """Returns whether the checks hold."""
    ours, least = figures[OURS], min(0.99 if "fp8" in kind else 1, model.least_correlation)
    print(f"{kind}: tokens/s with {SEQUENCES} sequences and in prompts; start-up; slowest new length; correlation")
    agreements = {name: statistics.correlation(ours.logprobs, one.logprobs) for name, one in figures.items()}
    for name, one in figures.items():
        rates = "".join(f"{rate:8.0f}" for rate in one.rates)
        print(f"  {name:8}{rates}{seconds[name]:7.1f} s{one.slowest_new_length:7.3f} s{agreements[name]:9.5f}")
    if peers := [one.rates for name, one in figures.items() if name != OURS]:
        ratios = [own / max(others) for own, *others in zip(ours.rates, *peers, strict=True)]
        means = (f"{name} {statistics.geometric_mean(ratios[part]):.3f}" for name, part in COLUMNS.items())
        print(f"  over the best peer at each count: {', '.join(means)}", flush=True)
    return min(agreements.values()) >= least and ours.slowest_new_length < SLOW_REQUEST


def stop_engines() -> None:
    """Some would not end by themselves."""
    for process in multiprocessing.active_children():
        process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=PEERS)
    parser.add_argument("--model", choices=MODELS, default="llama-3-8b")
    parser.add_argument("--layers", type=int, help="by default, as many as the real model has")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES, help="only these, and sievemm")
    parser.add_argument(
        "--folder", type=Path, help="keeps the checkpoints here, and so lets vLLM's compile cache serve"
    )
    options = parser.parse_args()
    model = MODELS[options.model]
    layers = options.layers or model.layers
    with ExitStack() as stack:
        root = options.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folders = {kind: root / f"{options.model} {kind} {layers}".replace(":", "-") for kind in options.kinds}
        # vLLM has one kernel for the experts of each format.
        peers = dict.fromkeys(PEERS, ("default",)) if model.is_mixture else PEERS
        processes = {
            (kind, engine): stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            for kind in folders
            for engine in (OURS, *(peer for peer in peers[kind] if peer in options.engines))
        }
        stack.callback(stop_engines)
        absent = [kind for kind, folder in folders.items() if not (folder / "config.json").exists()]
        for job in [processes[kind, OURS].submit(write, folders[kind], kind, model, layers) for kind in absent]:
            job.result()
        starts = {key: process.submit(start, folders[key[0]], key[1]) for key, process in processes.items()}
        seconds = {key: job.result() for key, job in starts.items()}
        verdicts = []
        for kind in folders:
            engines = [engine for own, engine in processes if own == kind]
            figures = {engine: processes[kind, engine].submit(measure).result() for engine in engines}
            verdicts.append(report(kind, model, figures, {engine: seconds[kind, engine] for engine in engines}))
    if not all(verdicts):
        raise SystemExit("vllm_speed: the log-probabilities disagree, or a request of a new length was slow")


if __name__ == "__main__":
    main()
