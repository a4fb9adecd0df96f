"""The product as a PyTorch operator, for autograd and torch.compile, and the choice between that and a direct call."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _are_functorch_transforms_active, _is_any_autocast_enabled, _is_tracing, _len_torch_dispatch_stack
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from ..errors import InputError
from . import rounding
from .dense import FLOATS
from .packed import Handle, Packed

_OverRanks = Callable[[Tensor], Tensor] | None


def product(packed: Packed | Handle, x: Tensor, bias: Tensor | None) -> Tensor:
    """x @ W.T + bias, by the rules of torch.nn.functional.linear."""
    if _is_any_autocast_enabled() and (dtype := autocast_dtype(packed.device_type, x)) is not None:
        if _is_too_narrow(packed, dtype):
            y = float32_product(packed, x)
            return (y if bias is None else y + bias).to(dtype)
        operands = dtype if packed.rounds_input else packed.dtype  # the packed weights can't be cast
        return _product(packed, x.to(operands), None if bias is None else bias.to(operands), None).to(dtype)
    return _product(packed, x, bias, None)


def float32_product(packed: Packed | Handle, x: Tensor, over_ranks: _OverRanks = None) -> Tensor:
    """x @ W.T, before it is rounded to the layer's type."""
    if (dtype := autocast_dtype(packed.device_type, x)) is not None:
        if _is_too_narrow(packed, dtype):
            return _product(packed, x.to(dtype), None, torch.float32, scaled=rounding.to_float16(x.to(dtype)))
        x = x.to(dtype if packed.rounds_input else packed.dtype)
    return _product(packed, x, None, torch.float32, over_ranks)


def fusable_product(handle: Handle, x: Tensor, bias: Tensor | None) -> Tensor:
    """For a graph without gradients. It rounds X by plain operators, which the compiler fuses into X's own kernel."""
    if not handle.rounds_input:
        return product(handle, x, bias)
    rounded, x_scale = rounding.to_8_bits(x, handle.dtype, handle.input_rounding, handle.input_scale)
    y: Tensor = torch.ops.sievemm.linear.default(rounded, handle.tensor, handle.outputs, bias, None, x_scale, x.dtype)
    return y


def autocast_dtype(device_type: str, x: Tensor) -> torch.dtype | None:
    return (
        torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) and x.dtype in FLOATS else None
    )


def require_reverse_mode() -> None:
    if forward_ad._current_level >= 0:  # PyTorch would take the derivative of an operator without a rule as zero
        raise InputError("Forward-mode derivatives can't pass a packed layer. Call sievemm.torch.densify(model) first.")


def is_recording() -> bool:
    """Whether anything but autograd needs to see an operator."""
    return (
        is_dynamo_compiling() or _is_tracing() or _len_torch_dispatch_stack() > 0 or _are_functorch_transforms_active()
    )


def _is_too_narrow(packed: Packed | Handle, autocast: torch.dtype) -> bool:
    return packed.dtype == torch.float16 and autocast == torch.bfloat16


def _product(
    packed: Packed | Handle,
    x: Tensor,
    bias: Tensor | None,
    dtype: torch.dtype | None,
    over_ranks: _OverRanks = None,
    scaled: tuple[Tensor | None, Tensor | None] = (None, None),
) -> Tensor:
    """Y has `dtype`, or else X's. `scaled` is X in the type of the weights, and what each token was divided by."""
    require_reverse_mode()
    if packed.rounds_input and (packed.device_type == "cpu" or over_ranks is not None):  # or else multiply() rounds
        scaled = rounding.to_8_bits(x, packed.dtype, packed.input_rounding, packed.input_scale, over_ranks)
    operand, x_scale = scaled
    # The dispatcher takes longer than the launch, so it is left out unless something is recording, or an operand is
    # a view whose sign it has yet to apply.
    if (
        is_recording()
        or type(x) is not Tensor
        or (is_grad_enabled() and (x.requires_grad or (bias is not None and bias.requires_grad)))
        or x.is_neg()
        or (bias is not None and bias.is_neg())
    ):
        y: Tensor = torch.ops.sievemm.linear.default(x, packed.tensor, packed.outputs, bias, operand, x_scale, dtype)
        return y
    assert isinstance(packed, Packed)  # only dynamo has a Handle
    return packed.multiply(x if operand is None else operand, bias, x_scale, dtype or x.dtype)


SYNCHRONISES = (torch.Tag.cudagraph_unsafe,)  # unpacking does
_LIBRARY = torch.library.Library("sievemm", "FRAGMENT")
# With `scaled`, x only gives the result's type and takes the gradient, which passes straight through the rounding.
_LIBRARY.define(
    "linear(Tensor x, Tensor weights, SymInt rows, Tensor? bias, Tensor? scaled, Tensor? x_scale, ScalarType? dtype)"
    " -> Tensor"
)


def _linear(
    x: Tensor,
    weights: Tensor,
    rows: int,
    bias: Tensor | None,
    scaled: Tensor | None,
    x_scale: Tensor | None,
    dtype: torch.dtype | None,
) -> Tensor:
    x_scale = None if x_scale is None else x_scale.contiguous()
    return Packed.of(weights).multiply(x if scaled is None else scaled, bias, x_scale, dtype or x.dtype, True)


def _linear_shape(x: Tensor, weights: Tensor, rows: int, *rest: Any) -> Tensor:
    return x.new_empty(*x.shape[:-1], rows, dtype=rest[-1])


def _linear_batched(info: Any, dims: tuple[int | None, ...], *arguments: Any) -> tuple[Tensor, int]:
    """For torch.vmap. Its dimension is one more of the input's leading ones."""
    x, weights, rows, bias, scaled, x_scale, dtype = (
        one if dim is None else one.movedim(dim, 0) for one, dim in zip(arguments, dims, strict=True)
    )
    if dims[1] is not None:
        raise InputError("torch.vmap can't run over several packed layers. Call each in turn.")
    if dims[3] is None:
        return torch.ops.sievemm.linear.default(x, weights, rows, bias, scaled, x_scale, dtype), 0
    y = torch.ops.sievemm.linear.default(x, weights, rows, None, scaled, x_scale, dtype)
    y = y[None] if dims[0] is None else y
    return y + bias.view(len(bias), *[1] * (y.ndim - 2), rows), 0


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, ctx.weights = inputs[:2]  # not save_for_backward, whose hooks may move it
    ctx.columns, ctx.dtype = x.shape[-1], x.dtype


def _linear_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    needs = (*ctx.needs_input_grad, False)  # PyTorch may drop the trailing arguments that are None
    of_x = _input_gradient(gradient.to(ctx.dtype), ctx.weights, ctx.columns) if needs[0] else None
    of_bias = gradient.reshape(-1, gradient.shape[-1]).sum(0) if needs[3] else None
    return of_x, None, None, of_bias, None, None, None


_LIBRARY.impl("linear", _linear, "CompositeExplicitAutograd")
torch.library.register_fake("sievemm::linear", _linear_shape, lib=_LIBRARY)
torch.library.register_vmap("sievemm::linear", _linear_batched, lib=_LIBRARY)
torch.library.register_autograd("sievemm::linear", _linear_backward, setup_context=_remember, lib=_LIBRARY)


@torch.library.custom_op("sievemm::input_gradient", mutates_args=(), tags=SYNCHRONISES)
def _input_gradient(gradient: Tensor, weights: Tensor, columns: int) -> Tensor:
    """One operator, so that no compiler keeps the dense copy from the forward pass on."""
    with torch.autocast(gradient.device.type, enabled=False):
        return Packed.of(weights).input_gradient(gradient).contiguous()


@_input_gradient.register_fake
def _input_gradient_shape(gradient: Tensor, weights: Tensor, columns: int) -> Tensor:
    return gradient.new_empty(*gradient.shape[:-1], columns)


@torch.library.custom_op("sievemm::unpack", mutates_args=(), tags=SYNCHRONISES)
def unpack(weights: Tensor, part: int, rows: int, columns: int, dtype: torch.dtype) -> Tensor:
    """One layer's weights as a new dense tensor."""
    packed = Packed.of(weights)
    values = packed.unpack(part).dequantised(dtype)
    return values if len(packed.sizes) == 1 else values.clone()


@unpack.register_fake
def _unpack_shape(weights: Tensor, part: int, rows: int, columns: int, dtype: torch.dtype) -> Tensor:
    return weights.new_empty(rows, columns, dtype=dtype)
