"""Imports the modules that its arguments name, in that order, and prints what threads a layer then uses."""

import importlib
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

modules = {name: importlib.import_module(name) for name in sys.argv[1:]}
torch = modules["torch"]
Linear = importlib.import_module("sievemm.torch").Linear


def lasting_threads():
    """One that has ended stays listed until it has been scheduled once more, so this waits for the list to settle."""
    earlier = None
    while (threads := set(os.listdir("/proc/self/task"))) != earlier:
        earlier = threads
        time.sleep(0.3)
    return threads


def threads_started_by(work):
    before = set(os.listdir("/proc/self/task"))
    work()
    return len(lasting_threads() - before)


def in_a_new_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


torch.set_grad_enabled(False)
torch.set_num_threads(1)
dense = torch.nn.Linear(1024, 2048, bias=False)
dense.weight.data = torch.randint(-1, 2, (2048, 1024)).float()
x = torch.randint(-2, 3, (4, 1024)).float()
expected = dense(x)
layers = []
seen = {"by one": threads_started_by(lambda: layers.append(Linear.from_dense(dense)) or layers[0](x))}
(layer,) = layers

torch.set_num_threads(5)
seen["by five"] = threads_started_by(lambda: layer(x))
seen["by PyTorch after that"] = threads_started_by(lambda: torch.ones(1 << 20).exp())
seen["in a new thread"] = in_a_new_thread(lambda: threads_started_by(lambda: layer(x)))
seen["by packing in a new thread"] = in_a_new_thread(lambda: threads_started_by(lambda: Linear.from_dense(dense)))

loader = torch.utils.data.DataLoader(
    [x], None, num_workers=1, collate_fn=layer, multiprocessing_context="fork", timeout=30
)
seen["right in a forked worker"] = torch.equal(next(iter(loader)), expected)
seen["right after the fork"] = torch.equal(layer(x), expected)
seen["runtimes"] = len({word for word in Path("/proc/self/maps").read_text().split() if "/libgomp" in word})
print(json.dumps(seen))
