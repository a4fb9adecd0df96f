"""A layer of experts as a PyTorch operator, and the choice between that and a direct call."""

from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _is_any_autocast_enabled

from ..operators import SYNCHRONISES, autocast_dtype, is_recording, require_reverse_mode
from .packed import Biases, ExpertsHandle, PackedExperts, zero_gradients


def mix(packed: PackedExperts | ExpertsHandle, x: Tensor, ids: Tensor, shares: Tensor, biases: Biases) -> Tensor:
    """For each token, the sum of its experts' outputs times their shares. Y has X's type."""
    require_reverse_mode()
    handle = packed if isinstance(packed, ExpertsHandle) else packed.handle
    if _is_any_autocast_enabled() and autocast_dtype(handle.device_type, x) is not None:
        with torch.autocast(handle.device_type, enabled=False):  # the packed weights can't be cast
            return mix(packed, x.to(handle.dtype), ids, shares, biases).to(x.dtype)
    floats = [one for one in (x, shares, *biases) if one is not None]
    if (
        is_recording()
        or type(x) is not Tensor
        or any(one.is_neg() or (one.requires_grad and is_grad_enabled()) for one in floats)
    ):
        y: Tensor = _experts(x, ids, shares, *biases, handle.tensor, handle.down, handle.activation)
        return y
    assert isinstance(packed, PackedExperts)  # only dynamo has a handle
    return packed.run(x, ids, shares, biases)


@torch.library.custom_op("sievemm::experts", mutates_args=())
def _experts(
    x: Tensor,
    ids: Tensor,
    shares: Tensor,
    gate_up_bias: Tensor | None,
    down_bias: Tensor | None,
    gate_up: Tensor,
    down: Tensor,
    activation: str,
) -> Tensor:
    return PackedExperts.of(gate_up, down, activation).run(x, ids, shares, (gate_up_bias, down_bias)).contiguous()


@_experts.register_fake
def _experts_shape(x: Tensor, *rest: Any) -> Tensor:
    return x.new_empty(x.shape)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:5])
    ctx.layer = inputs[5:]  # not save_for_backward, whose hooks may move the weights


def _experts_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    of_x, of_shares, *of_biases = _gradients(gradient, *ctx.saved_tensors, *ctx.layer)
    found = of_x, None, of_shares, *of_biases, None, None, None
    return tuple(one if is_needed else None for one, is_needed in zip(found, ctx.needs_input_grad, strict=True))


_experts.register_autograd(_experts_backward, setup_context=_remember)


@torch.library.custom_op("sievemm::experts_gradients", mutates_args=(), tags=SYNCHRONISES)
def _gradients(
    gradient: Tensor,
    x: Tensor,
    ids: Tensor,
    shares: Tensor,
    gate_up_bias: Tensor | None,
    down_bias: Tensor | None,
    gate_up: Tensor,
    down: Tensor,
    activation: str,
) -> list[Tensor]:
    """One operator, so that no compiler keeps a dense copy."""
    packed = PackedExperts.of(gate_up, down, activation)
    with torch.autocast(x.device.type, enabled=False):
        return packed.gradients(gradient, x, ids, shares, (gate_up_bias, down_bias))


@_gradients.register_fake
def _gradients_shapes(gradient: Tensor, x: Tensor, ids: Tensor, shares: Tensor, *rest: Any) -> list[Tensor]:
    return zero_gradients(x, shares, *rest[:2])
