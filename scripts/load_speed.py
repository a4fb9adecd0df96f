"""Times `from_pretrained` on a model of Llama 3 8B's shape in each quantised format.

The files are in the page cache, and the kernels in theirs.
"""

import argparse
import gc
import tempfile
import threading
import time
from pathlib import Path

import sievemm
import sievemm.torch
import torch
from random_checkpoint import FORMATS, llama_3_8b, write_checkpoint


def own_bytes() -> int:
    """Without the pages of mapped files, which the system takes back when it needs them."""
    return 1024 * int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0])


def require_right_product(model: torch.nn.Module, folder: Path) -> None:
    name = "model.layers.0.self_attn.k_proj"
    layer, stored = model.get_submodule(name), sievemm.load(folder)[f"{name}.weight"]
    x = torch.randn(4, stored.shape[1], dtype=torch.bfloat16)
    y = layer(x.to(next(model.parameters()).device)).cpu()
    expected = sievemm.matmul(stored, x.float())
    assert (y - expected).norm() < 0.05 * expected.norm()  # fp8 inputs are off by 3%


def compile_kernels(kind: str, folder: Path, device: str) -> None:
    config = llama_3_8b(1)
    config.vocab_size = 256
    sievemm.torch.from_pretrained(write_checkpoint(folder, kind, config), device_map=device)


def measure(kind: str, folder: Path, device: str) -> None:
    gc.collect()
    torch.cuda.empty_cache()
    sizes, is_done = [own_bytes()], threading.Event()

    def watch() -> None:
        while not is_done.wait(0.02):
            sizes.append(own_bytes())

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    model = sievemm.torch.from_pretrained(folder, device_map=device)
    seconds = time.perf_counter() - start
    is_done.set()
    require_right_product(model, folder)
    gigabytes = model.get_memory_footprint() / 1e9, (max(sizes) - sizes[0]) / 1e9
    print(f"{kind:16}{seconds:8.1f}{gigabytes[0]:8.1f}{gigabytes[1]:8.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(FORMATS), help=f"any of {list(FORMATS)}")
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    print("format, seconds, GB of the model, most GB that loading took on the host", flush=True)
    for kind in options.formats:
        with tempfile.TemporaryDirectory() as scratch:
            compile_kernels(kind, Path(scratch, "block"), options.device)
            measure(kind, write_checkpoint(Path(scratch, "model"), kind, llama_3_8b(options.layers)), options.device)


if __name__ == "__main__":
    main()
