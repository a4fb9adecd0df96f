"""Grouped products of PyTorch's tensors."""

import pytest
import sievemm
import torch
from layer_samples import integers
from sievemm import InputError

ENDS = [3, 3, 73, 74]  # an expert without tokens, one with most, and one with a single token


def stack(experts, rows, columns, device, seed=0):
    values = integers(experts * rows, columns, device=device, seed=seed)
    return sievemm.prune(values, pattern="2:4").view(experts, rows, columns)


def owners(device):
    return torch.bucketize(torch.arange(ENDS[-1]), torch.tensor(ENDS), right=True).to(device)


def ends_on(device, ends=ENDS):
    return torch.tensor(ends, dtype=torch.int32, device=device)


@pytest.mark.parametrize("layout", ["auto", "dense", "bitmap", "2:4", "split", "gather", "hybrid"])
def test_each_expert_takes_its_own_tokens_and_terms(device, layout):
    w, x, own = stack(4, 48, 128, device), integers(74, 128, device=device, seed=1), owners(device)
    bias, scale = (integers(4, 48, device=device, seed=seed).float() for seed in (2, 3))
    c, x_scale = integers(74, 48, device=device, seed=4), integers(74, 1, device=device, seed=5).float()
    terms = {"bias": bias, "w_scale": scale, "x_scale": x_scale[:, 0], "c": c, "beta": 2}
    y = sievemm.grouped_matmul(sievemm.pack(w, layout=layout), x, ends_on(device), out_dtype="f32", **terms)
    sums = (w[own].float() @ x.float()[..., None])[..., 0]
    assert torch.equal(y, sums * scale[own] * x_scale + 2 * c + bias[own])
    assert sievemm.verify(w, x, y, ends=ends_on(device), **terms).ok


def test_rows_past_the_last_end_are_left_alone(device):
    w, x = stack(2, 48, 128, device), integers(9, 128, device=device)
    y = sievemm.grouped_matmul(sievemm.pack(w), x, ends_on(device, [0, 5]), out=x.new_full((9, 48), 7))
    assert torch.equal(y[:5], x[:5] @ w[1].T) and (y[5:] == 7).all()


@pytest.mark.parametrize(
    ("ends", "terms", "reason"),
    [
        ([5, 4], {}, r"ends\[1\] is 4, but it must lie from 5"),
        ([-1, 4], {}, r"ends\[0\] is -1"),
        ([5, 10], {}, "to X's 9 tokens"),
        ([5, 7, 9], {}, "ends is 3, but .* a vector of 2"),
        ([5, 9], {"bias": torch.ones(3, 48)}, "The bias is 3x48"),
        ([5, 9], {"bias": torch.ones(2, 47)}, "The bias is 2x47"),
        ([5, 9], {"x_scale": torch.ones(8)}, "x_scale is 8"),
    ],
)
def test_what_does_not_fit_is_refused_before_any_write(device, ends, terms, reason):
    if len(ends) == 2 and not terms:
        device = "cpu"  # a GPU does not wait for the ends, and keeps them within X instead
    w, x = sievemm.pack(stack(2, 48, 128, device)), integers(9, 128, device=device)
    with pytest.raises(InputError, match=reason):
        sievemm.grouped_matmul(w, x, ends_on(device, ends), out=(y := x.new_full((9, 48), 7)), **terms)
    assert (y == 7).all()


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("layout", ["auto", "dense", "bitmap"])
def test_a_cuda_graph_replays_with_the_ends_that_the_kernel_ahead_wrote(layout):
    w, x = stack(4, 48, 128, "cuda"), integers(74, 128, device="cuda", seed=1)
    packed, counts, graph = sievemm.pack(w, layout=layout), ends_on("cuda", [74, 0, 0, 0]), torch.cuda.CUDAGraph()
    sievemm.grouped_matmul(packed, x, counts.cumsum(0, dtype=torch.int32))
    with torch.cuda.graph(graph):
        y = sievemm.grouped_matmul(packed, x, counts.cumsum(0, dtype=torch.int32))
    for routing in ([3, 0, 70, 1], [0, 0, 0, 74], [20, 18, 18, 18]):
        counts.copy_(torch.tensor(routing))
        graph.replay()
        assert torch.equal(y, torch.cat([own @ one.T for own, one in zip(x.split(routing), w, strict=True)]))


@pytest.mark.usefixtures("gpu")
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_layout_that_reads_the_ends_on_the_host_refuses_a_capture():
    w, x = sievemm.pack(stack(4, 48, 128, "cuda"), layout="split"), integers(74, 128, device="cuda")
    ends = ends_on("cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(InputError, match="dense, 2:4 or bitmap, not split"):
        sievemm.grouped_matmul(w, x, ends)


def test_it_needs_a_batch_and_s32():
    w, x = stack(2, 48, 128, "cpu"), integers(9, 128)
    with pytest.raises(InputError, match="takes a batch of matrices"):
        sievemm.grouped_matmul(sievemm.pack(w[0]), x, ends_on("cpu", [9]))
    with pytest.raises(InputError, match="ends is s64"):
        sievemm.grouped_matmul(sievemm.pack(w), x, torch.tensor([5, 9]))


def test_the_verifier_finds_a_token_of_the_wrong_expert(device):
    w, x = stack(4, 48, 128, device), integers(74, 128, device=device, seed=1)
    y = sievemm.grouped_matmul(sievemm.pack(w), x, ends_on(device, [4, 4, 73, 74]))
    result = sievemm.verify(w, x, y, ends=ends_on(device))
    assert (result.verdict, result.worst.index[0], result.elements) == ("wrong", 3, y.numel())
    assert result.explanation.startswith("Matrix 2")
