"""A model's kernels are compiled while it is packed."""

import pytest
import sievemm.torch
import torch
from layer_samples import integers, pruned_linear
from sievemm import _core
from sievemm.torch.warm_up import token_counts


@pytest.mark.parametrize("most", [1, 2, 100, 2048, 5000])
def test_the_counts_are_all_that_a_call_can_plan_for(most):
    assert sorted(token_counts(most)) == sorted({_core.rounded_tokens(tokens) for tokens in range(1, most + 1)})


@torch.no_grad()
def test_no_call_makes_a_plan(gpu, monkeypatch):
    monkeypatch.delenv("SIEVEMM_WARM_UP")
    dense = pruned_linear(device=gpu)
    sievemm.torch.sparsify(model := torch.nn.Sequential(dense), force=True)
    monkeypatch.delattr(_core, "LayerPlan")
    for tokens in (1, 3, 50, 333, 5000):
        assert torch.equal(model(x := integers(tokens, 128, device=gpu)), dense(x))
