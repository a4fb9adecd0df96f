"""Memory outlives the work that is queued on it, on any stream."""

import gc

import pytest
import sievemm
import torch
from layer_samples import integers, pruned_linear
from sievemm.torch import Linear


def behind_a_long_kernel(work):
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        return work()


def reuse_freed_memory(gpu):
    held = [torch.zeros(2**bits, dtype=torch.uint8, device=gpu) for bits in range(19, 8, -1) for _ in range(32)]
    torch.cuda.synchronize()
    del held


def warm_up(work, gpu):
    """A first compilation or allocation would wait for the long kernel, and hide a fault."""
    expected = work()
    reuse_freed_memory(gpu)
    return expected


@pytest.mark.parametrize("layout", ["dense", "bitmap", "2:4", "split", "gather", "hybrid"])
@pytest.mark.parametrize("planned", [False, True])
def test_a_weight_may_be_deleted(gpu, layout, planned):
    held = [sievemm.pack(sievemm.prune(integers(256, 512, device=gpu), pattern="2:4"), layout=layout)]
    x = integers(3, 512, device=gpu)
    if planned:
        held = [sievemm.Plan(held[0], 3)]

    def multiply():
        return held[0].run(x) if planned else sievemm.matmul(held[0], x)

    expected = warm_up(multiply, gpu)
    y = behind_a_long_kernel(multiply)
    held.clear()
    reuse_freed_memory(gpu)
    assert expected.any()
    assert torch.equal(y, expected)


@torch.no_grad()
@pytest.mark.parametrize("quantised", [False, True])
def test_a_layer_may_be_deleted(gpu, quantised):
    if quantised:
        held = [Linear.from_weight(integers(48, 128, device=gpu, dtype=torch.int8), weight_scale=0.5)]
    else:
        held = [Linear.from_dense(pruned_linear(device=gpu))]
    x = integers(3, 128, device=gpu)
    expected = warm_up(lambda: held[0](x), gpu)
    y = behind_a_long_kernel(lambda: held[0](x))
    held.clear()
    reuse_freed_memory(gpu)
    assert torch.equal(y, expected)


@pytest.mark.parametrize("in_pytorch", [True, False])
def test_a_weight_may_be_collected_during_a_capture(gpu, in_pytorch):
    dense, x = integers(256, 512, device=gpu), integers(3, 512, device=gpu)
    kept, cycle = sievemm.pack(dense), [sievemm.pack(dense if in_pytorch else dense.cpu().numpy(), device=gpu)]
    cycle.append(cycle)
    expected = sievemm.matmul(kept, x)
    assert torch.equal(sievemm.matmul(cycle[0], x), expected)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = sievemm.matmul(kept, x)
        del cycle
        gc.collect()
    graph.replay()
    assert torch.equal(y, expected)


def test_a_term_of_another_library_may_be_deleted(gpu):
    cupy = pytest.importorskip("cupy")
    w, x = sievemm.pack(integers(256, 512, device=gpu)), integers(3, 512, device=gpu)
    expected = sievemm.matmul(w, x, bias=cupy.ones(256, "f4"))
    cupy.zeros(256, "f4")
    y = behind_a_long_kernel(lambda: sievemm.matmul(w, x, bias=cupy.ones(256, "f4")))
    cupy.zeros(256, "f4")
    torch.cuda.synchronize()
    assert torch.equal(y, expected)
