"""A tensor of PyTorch as the `out` of sievemm.matmul."""

import pytest
import sievemm
import torch
from layer_samples import integers
from sievemm.torch import Linear

W, X = integers(4, 8, dtype=torch.float32), integers(2, 8, dtype=torch.float32)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_view_is_written_in_place(mode):
    with mode():
        memory = torch.zeros(4, 2)
        sievemm.matmul(W, X, out=memory.T)
    assert torch.equal(memory, W @ X.T)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Linear.from_weight(torch.ones(2, 4)).weight,
        lambda: torch.zeros(2, 4, dtype=torch.complex64).conj().imag,
    ],
    ids=["wrapper", "lazily negated"],
)
def test_a_write_that_would_go_to_a_copy_is_refused(make):
    with pytest.raises(sievemm.InputError, match="read-only"):
        sievemm.matmul(W, X, out=make())


def test_autograd_notices_that_a_saved_tensor_was_overwritten():
    saved = torch.ones(2, 4)
    loss = (torch.ones(2, 4, requires_grad=True) * saved).sum()
    sievemm.matmul(W, X, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_one_that_requires_a_gradient_is_written_only_while_none_is_recorded():
    out = torch.ones(2, 4, requires_grad=True) * 2
    with pytest.raises(sievemm.InputError, match="requires a gradient"):
        sievemm.matmul(W, X, out=out)
    assert (out == 2).all()
    with torch.no_grad():
        assert torch.equal(sievemm.matmul(W, X, out=out), X @ W.T)


def test_a_backward_pass_does_not_go_around_a_product_in_silence():
    w, x = torch.eye(4), torch.ones(4, requires_grad=True)
    for y in (sievemm.matmul(w, x), sievemm.matmul(w, x.detach(), c=x, beta=1, out=torch.empty(4))):
        with pytest.raises(sievemm.InputError, match="no gradient"):
            (x + y).sum().backward()
    assert not sievemm.matmul(w, x.detach()).requires_grad
