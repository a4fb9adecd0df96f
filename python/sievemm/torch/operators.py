"""The product as a PyTorch operator, for autograd and torch.compile, and the choice between that and a direct call."""

from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _is_any_autocast_enabled, _is_tracing, _len_torch_dispatch_stack
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from ..errors import InputError
from .dense import FLOATS
from .packed import Handle, Packed


def product(packed: Packed | Handle, x: Tensor, bias: Tensor | None) -> Tensor:
    """x @ W.T + bias, by the rules of torch.nn.functional.linear."""
    if _is_any_autocast_enabled() and torch.is_autocast_enabled(packed.device_type) and x.dtype in FLOATS:
        dtype = torch.get_autocast_dtype(packed.device_type)
        operands = packed.dtype if packed.weight_scale is None else dtype  # the packed weights can't be cast
        return _product(packed, x.to(operands), None if bias is None else bias.to(operands)).to(dtype)
    return _product(packed, x, bias)


def _product(packed: Packed | Handle, x: Tensor, bias: Tensor | None) -> Tensor:
    if forward_ad._current_level >= 0:  # PyTorch would take the derivative of an operator without a rule as zero
        raise InputError("Forward-mode derivatives can't pass a packed layer. Call sievemm.torch.densify(model) first.")
    quantised = x_scale = None
    if packed.weight_scale is not None:
        quantised, x_scale = _quantise(x.detach(), packed.dtype, packed.input_scale)
    # The dispatcher takes longer than the launch, so it is left out unless something is recording, or an operand is
    # a view whose sign it has yet to apply.
    if (
        is_dynamo_compiling()
        or type(x) is not Tensor
        or (is_grad_enabled() and (x.requires_grad or (bias is not None and bias.requires_grad)))
        or _is_tracing()
        or _len_torch_dispatch_stack()
        or x.is_neg()
        or (bias is not None and bias.is_neg())
    ):
        y: Tensor = torch.ops.sievemm.linear.default(x, packed.ticket, packed.rows, bias, quantised, x_scale)
        return y
    assert isinstance(packed, Packed)  # only dynamo has a Handle
    return packed.multiply(x if quantised is None else quantised, bias, x_scale, x.dtype)


def _quantise(x: Tensor, dtype: torch.dtype, input_scale: Tensor | None) -> tuple[Tensor, Tensor]:
    """X in 8 bits, and an f32 scale for each token: the stored one, or else that of its largest magnitude."""
    if x.dtype not in FLOATS:
        raise InputError(
            f"The input is {x.dtype}, but a quantised layer takes float16, bfloat16 or float32. Convert it."
        )
    limits = torch.iinfo(dtype) if dtype == torch.int8 else torch.finfo(dtype)
    x = x.float()
    largest = x.abs().amax(-1, keepdim=True)
    if input_scale is None:
        scale = (largest / limits.max).clamp(min=torch.finfo(torch.float32).tiny)
    else:
        scale = torch.where(largest.isfinite(), input_scale, torch.nan)  # clamping must not hide a NaN or an Inf
    x = (x / scale).clamp(limits.min, limits.max)
    return (x.round() if dtype == torch.int8 else x).to(dtype), scale.contiguous()


_SYNCHRONISES = (torch.Tag.cudagraph_unsafe,)  # unpacking does
_LIBRARY = torch.library.Library("sievemm", "FRAGMENT")
# With `quantised`, x only gives the result's type and takes the gradient, which passes straight through the rounding.
_LIBRARY.define(
    "linear(Tensor x, Tensor ticket, SymInt rows, Tensor? bias, Tensor? quantised, Tensor? x_scale) -> Tensor"
)


def _linear(
    x: Tensor, ticket: Tensor, rows: int, bias: Tensor | None, quantised: Tensor | None, x_scale: Tensor | None
) -> Tensor:
    x_scale = None if x_scale is None else x_scale.contiguous()
    return Packed.of_ticket(ticket).multiply(x if quantised is None else quantised, bias, x_scale, x.dtype)


def _linear_shape(x: Tensor, ticket: Tensor, rows: int, *rest: Tensor | None) -> Tensor:
    return x.new_empty(*x.shape[:-1], rows)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, ctx.ticket = inputs[:2]  # not save_for_backward, whose hooks may move it
    ctx.columns = x.shape[-1]
    if type(ctx.ticket) is torch.nn.Parameter:  # while tracing it is a stand-in
        ctx.keeps_alive = Packed.of_ticket(ctx.ticket)


def _linear_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    needs = (*ctx.needs_input_grad, False)  # PyTorch may drop the trailing arguments that are None
    of_x = _input_gradient(gradient, ctx.ticket, ctx.columns) if needs[0] else None
    of_bias = gradient.reshape(-1, gradient.shape[-1]).sum(0) if needs[3] else None
    return of_x, None, None, of_bias, None, None


_LIBRARY.impl("linear", _linear, "CompositeExplicitAutograd")
torch.library.register_fake("sievemm::linear", _linear_shape, lib=_LIBRARY)
torch.library.register_autograd("sievemm::linear", _linear_backward, setup_context=_remember, lib=_LIBRARY)


@torch.library.custom_op("sievemm::input_gradient", mutates_args=(), tags=_SYNCHRONISES)
def _input_gradient(gradient: Tensor, ticket: Tensor, columns: int) -> Tensor:
    """One operator, so that no compiler keeps the dense copy from the forward pass on."""
    with torch.autocast(gradient.device.type, enabled=False):
        return (gradient @ Packed.of_ticket(ticket).dense().dequantised(gradient.dtype)).contiguous()


@_input_gradient.register_fake
def _input_gradient_shape(gradient: Tensor, ticket: Tensor, columns: int) -> Tensor:
    return gradient.new_empty(*gradient.shape[:-1], columns)


@torch.library.custom_op("sievemm::unpack", mutates_args=(), tags=_SYNCHRONISES)
def unpack(ticket: Tensor, part: int, rows: int, columns: int, dtype: torch.dtype) -> Tensor:
    """One layer's weights as a new dense tensor."""
    packed = Packed.of_ticket(ticket)
    values = packed.dense(part).dequantised(dtype)
    return values if len(packed.sizes) == 1 else values.clone()


@unpack.register_fake
def _unpack_shape(ticket: Tensor, part: int, rows: int, columns: int, dtype: torch.dtype) -> Tensor:
    return ticket.new_empty(rows, columns, dtype=dtype)
