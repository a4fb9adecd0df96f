#!/usr/bin/env python3
"""Projects the time and the GPU memory that compress needs for Llama 3 8B, from a few blocks with random weights."""

import argparse
import copy
import math
import tempfile
import time
from typing import Any

import torch
import transformers
from sievemm.torch import compress
from sievemm.torch.compression.amount import Amount
from sievemm.torch.compression.schedule import Schedule
from sievemm.torch.compression.stage import Stage, device_for
from sievemm.torch.compression.writing import LENGTH, rows_at_once, write

BLOCKS = 32
LLAMA = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "num_key_value_heads": 8}
LLAMA |= {"vocab_size": 128256}


def random_model(blocks: int) -> Any:
    config = transformers.LlamaConfig(**LLAMA, num_hidden_layers=blocks)
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).cpu()


def at_full_depth(model: Any) -> Any:
    """Its blocks share their memory on the host, but not on the GPU."""
    config = copy.deepcopy(model.config)
    config.num_hidden_layers = BLOCKS
    with torch.device("meta"):
        deep = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    for block in deep.model.layers:
        block.load_state_dict(model.model.layers[0].state_dict(), assign=True)
    for name in ("lm_head", "model.embed_tokens", "model.norm", "model.rotary_emb"):
        deep.set_submodule(name, model.get_submodule(name))
    return deep


def project(what: str, began: float, factor: float) -> float:
    seconds = time.monotonic() - began
    memory = (
        f"{torch.cuda.max_memory_allocated() / 1e9:.1f} GB, of {torch.cuda.max_memory_reserved() / 1e9:.1f} reserved"
    )
    print(f"{what}: {seconds:.1f} s x {factor:g} = {seconds * factor / 60:.1f} min, in {memory}", flush=True)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return seconds * factor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=2, help="how many to compress (default: %(default)s)")
    parser.add_argument("--gigabytes", type=float, default=24, help="fail beyond this memory (default: %(default)s)")
    options = parser.parse_args()
    total = torch.cuda.get_device_properties().total_memory
    torch.cuda.set_per_process_memory_fraction(min(options.gigabytes * 1e9 / total, 1.0))

    model = random_model(options.blocks)
    deep = at_full_depth(model)
    stage = Stage(deep, device_for(deep, None))
    windows, rows = Schedule(stage, Amount(0.5), 1, True).windows, rows_at_once(stage)
    turns, began = math.ceil(windows / rows), time.monotonic()
    with stage.working(seed=0):
        write(stage, math.ceil(windows / turns), lambda share: None)
    seconds = project(f"Writing {windows} windows", began, turns)

    # Work that is done once, such as hashing the embeddings, is multiplied too, so the projection is on the high side.
    text, began = torch.randint(model.config.vocab_size, (windows, LENGTH)), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        print(compress(model, pattern="2:4", weight_format="int4", calibration=[text], resume=folder))
    seconds += project("Compressing, measuring and packing", began, BLOCKS / options.blocks)
    print(f"In all: {seconds / 60:.0f} min")


if __name__ == "__main__":
    main()
