"""Measures how fast a model, pruned to 50%, decodes one sequence on the CPU: packed, and dense in PyTorch.

The two take turns. The packed one is timed only after its logits are checked.
"""

import argparse
import copy
import statistics
import time
from typing import Any

import sievemm.torch
import torch
import transformers

PROMPT = "The best way to learn a language is"
TURNS = 7


def tokens_per_second(model: Any, prompt: Any, tokens: int) -> float:
    start = time.perf_counter()
    model.generate(**prompt, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=False)
    return tokens / (time.perf_counter() - start)


@torch.inference_mode()
def compare(dense: Any, packed: Any, prompt: Any, tokens: int) -> str:
    expected = dense(**prompt).logits.float()
    assert (packed(**prompt).logits - expected).norm() < 0.1 * expected.norm()
    turns = [[tokens_per_second(model, prompt, tokens) for model in (dense, packed)] for _ in range(TURNS)]
    before, after = (statistics.median(speeds) for speeds in zip(*turns, strict=True))
    return f"dense {before:.1f} tokens/s, packed {after:.1f}, {after / before:.2f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=32)
    options = parser.parse_args()
    print(f"{sievemm.devices()[0].name}, PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    prompt = transformers.AutoTokenizer.from_pretrained(options.model)(PROMPT, return_tensors="pt")
    for dtype in (torch.float32, torch.bfloat16, torch.float16):
        dense = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=dtype)
        sievemm.torch.prune(dense, 0.5, score="magnitude")  # only the speed counts here
        packed = copy.deepcopy(dense)
        sievemm.torch.sparsify(packed)
        print(f"{dtype}: {compare(dense, packed, prompt, options.tokens)}", flush=True)


if __name__ == "__main__":
    main()
