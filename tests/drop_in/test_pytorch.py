"""PyTorch's own 2:4 tensors, in a process that has the drop-in preloaded."""

import os
import subprocess
import sys

import pytest

START = """
import torch
from torch.sparse import to_sparse_semi_structured

def pruned(m, k, dtype):
    mask = torch.tensor([0, 1, 1, 0], device="cuda").tile(m, k // 4)
    return (torch.randint(1, 4, (m, k), device="cuda") * mask).to(dtype)
"""


@pytest.fixture
def python(gpu, ours):
    def run(program):
        environment = os.environ | {"LD_PRELOAD": str(ours), "SIEVEMM_LOG": "info"}
        command = [sys.executable, "-c", START + program]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert "is sievemm's, not NVIDIA's" in done.stderr
        return done

    return run


def test_layers_values_and_graphs(python):
    done = python("""
for dtype, (m, k) in [(torch.float16, (96, 160)), (torch.bfloat16, (256, 128)), (torch.int8, (96, 160))]:
    w = pruned(m, k, dtype)
    sparse = to_sparse_semi_structured(w)
    assert torch.equal(sparse.values().flatten().sort().values, w[w != 0].sort().values)
    assert len(sparse.indices()) == m
    if dtype == torch.int8:
        continue
    assert torch.equal(sparse.to_dense(), w)
    x, bias = torch.randint(-1, 2, (24, k), device="cuda").to(dtype), torch.ones(m, dtype=dtype, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = torch.nn.functional.linear(x, sparse, bias)
    graph.replay()
    assert torch.equal(y, torch.nn.functional.linear(x, w, bias))
""")
    assert done.returncode == 0, done.stderr


def test_integers_that_are_not_pruned_fail_an_assertion(python):
    done = python(
        "to_sparse_semi_structured(torch.ones(64, 64, dtype=torch.int8, device='cuda')); torch.cuda.synchronize()"
    )
    assert done.returncode != 0
    assert "prune it first" in done.stderr


@pytest.mark.parametrize("dtype", ["float16", "int8"])
@pytest.mark.parametrize("is_first_product", [True, False])
def test_a_tensor_that_nvidias_library_compressed_fails(python, nvidia, tmp_path, dtype, is_first_product):
    saved = str(tmp_path / "packed.pt")
    compress = f"sparse = to_sparse_semi_structured(pruned(128, 256, torch.{dtype}))\n"
    subprocess.run([sys.executable, "-c", START + compress + f"torch.save(sparse.packed, {saved!r})"], check=True)
    multiply = f"(sparse @ torch.ones(64, 256, dtype=torch.{dtype}, device='cuda').t()).cpu(); print('multiplied')\n"
    load = f"sparse.packed.copy_(torch.load({saved!r})); print('loaded')\n"
    done = python(compress + ("" if is_first_product else multiply) + load + multiply)
    assert done.returncode != 0
    assert done.stdout.endswith("loaded\n"), done.stderr
    assert ("can't read another library's" in done.stderr) == is_first_product
