#!/usr/bin/env python3
"""Prints a causal language model's perplexity after each way to compress it, for docs/guide/pruning.md."""

import argparse
import time
from pathlib import Path
from typing import Any

import torch
from sievemm.torch import compress, densify, perplexity, prune, token_windows
from transformers import AutoModelForCausalLM, AutoTokenizer

INT4 = {"weight_format": "int4", "group": 64}
AMOUNTS: dict[str, dict[str, Any]] = {
    "int8": {"weight_format": "int8"},
    "int4": INT4,
    "50%": {"sparsity": 0.5},
    "2:4": {"pattern": "2:4"},
    "2:4+int4": {"pattern": "2:4", **INT4},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or a name on the Hugging Face Hub")
    parser.add_argument("text", type=Path, help="a UTF-8 text to measure on, in eight windows of 512 tokens")
    parser.add_argument("--amounts", nargs="+", choices=AMOUNTS, default=list(AMOUNTS))
    parser.add_argument("--method", choices=("compress", "wanda", "magnitude"), default="compress")
    parser.add_argument("--calibration", type=Path, help="another text; without it, compress has the model write one")
    parser.add_argument("--windows", type=int, default=8, help="of that text (default: %(default)s)")
    parser.add_argument("--effort", type=float, default=1)
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    text = token_windows(tokenizer, options.text.read_text("utf-8"), 512, 8)
    calibration = None
    if options.calibration:
        calibration = token_windows(tokenizer, options.calibration.read_text("utf-8"), 512, options.windows)

    def measured(model: Any) -> str:
        densify(model)
        return f"{perplexity(model.to('cuda' if torch.cuda.is_available() else 'cpu', torch.float32), text):.2f}"

    print(f"dense: {measured(AutoModelForCausalLM.from_pretrained(options.model))}", flush=True)
    for label in options.amounts:
        model, amount, began = AutoModelForCausalLM.from_pretrained(options.model), AMOUNTS[label], time.monotonic()
        if options.method == "compress":
            print(compress(model, **amount, calibration=calibration, effort=options.effort))
        elif "weight_format" in amount:
            continue
        else:
            prune(model.float(), **amount, calibration=calibration, score=options.method)
        seconds = time.monotonic() - began
        print(f"{label}, {options.method}: {measured(model)} in {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
