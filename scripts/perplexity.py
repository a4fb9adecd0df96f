#!/usr/bin/env python3
"""Prints a causal language model's perplexity before and after each kind of pruning, for docs/guide/pruning.md."""

import argparse
from pathlib import Path
from typing import Any

import torch
from sievemm.torch import perplexity, prune, token_windows
from transformers import AutoModelForCausalLM, AutoTokenizer

AMOUNTS: dict[str, dict[str, Any]] = {"30%": {"sparsity": 0.3}, "50%": {"sparsity": 0.5}, "2:4": {"pattern": "2:4"}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or a name on the Hugging Face Hub")
    parser.add_argument("calibration", type=Path, help="a UTF-8 text for Wanda's input norms")
    parser.add_argument("text", type=Path, help="another, to measure on")
    parser.add_argument("--length", type=int, default=512, help="tokens in a window (default: %(default)s)")
    parser.add_argument("--windows", type=int, default=8, help="windows of each text (default: %(default)s)")
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    calibration, text = (
        token_windows(tokenizer, path.read_text("utf-8"), options.length, options.windows)
        for path in (options.calibration, options.text)
    )

    def load() -> Any:
        model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
        return model.to("cuda" if torch.cuda.is_available() else "cpu")

    scores: dict[str, dict[str, Any]] = {"magnitude": {"score": "magnitude"}, "Wanda": {"calibration": calibration}}
    print(f"dense: {perplexity(load(), text):.1f}", flush=True)
    for label, amount in AMOUNTS.items():
        for score, how in scores.items():
            model = load()
            prune(model, **how, **amount)
            print(f"{label}, {score}: {perplexity(model, text):.1f}", flush=True)


if __name__ == "__main__":
    main()
