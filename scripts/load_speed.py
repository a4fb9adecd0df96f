"""Times `from_pretrained` on a model of Llama 3 8B's shape in each quantised format.

The files are in the page cache, and the kernels in theirs. Each model is loaded in a process of its own.
"""

import argparse
import multiprocessing
import tempfile
import threading
import time
from multiprocessing.synchronize import Barrier, Lock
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


def measure(kind: str, layers: int, device: str, turn: Lock, ready: Barrier) -> None:
    with tempfile.TemporaryDirectory() as folder:
        config = llama_3_8b(1)
        config.vocab_size = 256
        sievemm.torch.from_pretrained(write_checkpoint(Path(folder, "warm"), kind, config), device_map=device)
        whole = write_checkpoint(Path(folder, "whole"), kind, llama_3_8b(layers))
        ready.wait()
        with turn:
            sizes, is_done = [own_bytes()], threading.Event()

            def watch() -> None:
                while not is_done.wait(0.01):
                    sizes.append(own_bytes())

            threading.Thread(target=watch, daemon=True).start()
            start = time.perf_counter()
            model = sievemm.torch.from_pretrained(whole, device_map=device)
            seconds = time.perf_counter() - start
            is_done.set()
            require_right_product(model, whole)
            gigabytes = model.get_memory_footprint() / 1e9, (max(sizes) - sizes[0]) / 1e9
            print(f"{kind:16}{seconds:8.1f}{gigabytes[0]:8.1f}{gigabytes[1]:8.1f}", flush=True)
            del model
            torch.cuda.empty_cache()
        ready.wait()  # deleting the files would disturb the next one


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(FORMATS), help=f"any of {list(FORMATS)}; 6 to 9 GB each")
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    processes = multiprocessing.get_context("spawn")
    shared = options.layers, options.device, processes.Lock(), processes.Barrier(len(options.formats), timeout=900)
    workers = [processes.Process(target=measure, args=(kind, *shared)) for kind in options.formats]
    print("format, seconds, GB of the model, most GB that loading took on the host", flush=True)
    for process in workers:
        process.start()
    for process in workers:
        process.join()
    raise SystemExit(any(process.exitcode for process in workers))


if __name__ == "__main__":
    main()
