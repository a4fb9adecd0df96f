"""Times `from_pretrained` on a model of Llama 3 8B's shape in each quantised format.

The files are in the page cache, and the kernels in theirs. With --warm-up it times what compiling the kernels for all
token counts adds: it loads in three new processes, with an empty kernel cache, a warm one, and without warming up.
"""

import argparse
import gc
import multiprocessing
import os
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import sievemm
import sievemm.torch
import torch
import transformers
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


def start_process(folder: Path, device: str) -> None:
    """Imports the model's code and starts the driver, which are not timed."""
    getattr(transformers, transformers.AutoConfig.from_pretrained(folder).architectures[0])
    torch.zeros(1, device=device)


def seconds_to_load(folder: Path, device: str, environment: dict[str, str]) -> float:
    os.environ.update(environment)
    start = time.perf_counter()
    sievemm.torch.from_pretrained(folder, device_map=device)
    return time.perf_counter() - start


def measure_warm_up(kind: str, folder: Path, device: str) -> None:
    cache, seconds = {"SIEVEMM_CACHE_DIR": str(folder.with_name("kernels"))}, []
    processes = [ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for _ in range(3)]
    for started in [process.submit(start_process, folder, device) for process in processes]:
        started.result()
    for process, warm_up in zip(processes, ("on", "on", "off"), strict=True):
        seconds.append(process.submit(seconds_to_load, folder, device, cache | {"SIEVEMM_WARM_UP": warm_up}).result())
    print(f"{kind:16}" + "".join(f"{one:8.1f}" for one in seconds), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(FORMATS), help=f"any of {list(FORMATS)}")
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--warm-up", action="store_true")
    options = parser.parse_args()
    if options.warm_up:
        print("format, seconds with an empty cache, with a warm one, and without warming up", flush=True)
    else:
        print("format, seconds, GB of the model, most GB that loading took on the host", flush=True)
    for kind in options.formats:
        with tempfile.TemporaryDirectory() as scratch:
            if not options.warm_up:
                compile_kernels(kind, Path(scratch, "block"), options.device)
            folder = write_checkpoint(Path(scratch, "model"), kind, llama_3_8b(options.layers))
            (measure_warm_up if options.warm_up else measure)(kind, folder, options.device)


if __name__ == "__main__":
    main()
