"""The packed weights behind one or more layers, and their product without autograd."""

import math
import weakref
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import _C, Tensor

from .. import _core
from .._arrays import PYTORCH
from .._dtypes import dtype_name
from ..devices import device_index
from ..errors import InputError
from ..matrix import Source
from ..quantized import Quantized
from ..weight import Layout, pack, pack_source, unpack
from .buffer import Buffer, Facts
from .coded import Coded, Weights, has_kernel_for_codes, to_pack
from .dense import Dense
from .rounding import require_float
from .state import read_tensors, stored_tensors

_BY_ADDRESS: "weakref.WeakValueDictionary[int, Packed]" = weakref.WeakValueDictionary()

_IDENTITY_ROWS = 2048

# OpenMP's count of threads belongs to the calling thread. PyTorch hands its own to a new thread only when first asked.
adopt_thread_count = torch.get_num_threads


class Handle(torch.nn.Module):
    """All that torch.compile may read of a Packed.

    Before each call it checks that what it has read is still so. It skips that for a tree of modules whose attributes
    were never assigned since, but one plain object among them would make it walk the whole tree.
    """

    def __init__(self, packed: "Packed") -> None:
        super().__init__()
        self.tensor, self.outputs, self.sizes = packed.tensor, packed.outputs, packed.sizes
        self.dtype, self.device_type = packed.dtype, packed.device_type
        self.rounds_input, self.input_rounding = packed.rounds_input, packed.input_rounding
        self.input_scale = packed.input_scale

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {}  # an unpickled layer gets a new one


class Packed:
    """Never changes, so copies of a layer share it. `sizes` has the rows of each layer that it holds.

    PyTorch's operators are given `tensor`, whose storage holds all of it. If it is `gated`, its rows are those of gates
    and ups in turn, and its product is SiLU of each gate times its up.

    It may hold a stack of experts instead, which a PackedExperts multiplies.

    Where no kernel takes the codes of a layer whose input is not rounded, they are widened to the layer's `dtype`.
    """

    options: tuple[Layout, tuple[int, ...]] = "auto", ()

    def __init__(
        self,
        weights: Weights,
        sizes: Sequence[int] = (),
        layout: Layout = "auto",
        tokens: Sequence[int] = (),
        dtype: torch.dtype | None = None,
        gated: bool = False,
    ) -> None:
        adopt_thread_count()
        device, operands = weights.device, weights.operand_dtype(dtype)
        weights = to_pack(weights, device, dtype, layout)
        stored_dtype, widened_codes = operands, None
        if isinstance(weights, Dense):
            stored_dtype = weights.values.dtype
            weight = pack(weights.values.to(operands), layout=layout, tokens=tokens)
        elif has_kernel_for_codes(device, operands):
            weight = pack_source(Source(weights.values), device_index(device), layout, tokens=tokens, in_pytorch=True)
        else:
            widened_codes = weights
            weight = pack(weights.dequantised(operands), layout=layout, tokens=tokens)
        scales = weights.weight_scale, weights.input_scale
        counts = [None if scale is None else len(scale) for scale in scales]
        facts = Facts([*sizes] or [weights.shape[-2]], dtype_name(stored_dtype), weights.input_rounding, counts, gated)
        self._open(Buffer.filled(facts, weight, scales, device), widened_codes)
        self.options = layout, tuple(tokens)
        # A GPU's first plan allocates and waits, which it must not do while a CUDA graph is being captured.
        if self._gpu is not None and len(weights.shape) == 2:
            self._plan(1, torch.bfloat16 if self.rounds_input else self.dtype)

    def _open(self, buffer: Buffer, widened_codes: Coded | None) -> None:
        facts, self.tensor, self.weight = buffer.facts, buffer.view, buffer.weight
        self.device, self.dtype = self.tensor.device, PYTORCH.dtype(self.weight.dtype)
        self.device_type, self._gpu = self.device.type, None if self.device.type == "cpu" else self.device.index
        self.rows, self.columns = self.weight.shape[-2:]
        self.sizes, self.gated = tuple(facts.sizes), facts.gated
        self.outputs = self.rows // 2 if self.gated else self.rows
        self.input_rounding, self.rounds_input = facts.input_rounding, facts.input_rounding != "none"
        self.weight_scale, self.input_scale = buffer.weight_scale, buffer.input_scale
        self._stored_dtype, self._widened_codes = PYTORCH.dtype(facts.stored_dtype), widened_codes
        self.is_quantised = any(one is not None for one in (self.weight.format, self.weight_scale, widened_codes))
        self._plans: dict[tuple[int, torch.dtype], _core.LayerPlan] = {}
        self._rounders: dict[torch.dtype, _core.InputRounder] = {}
        self._last_call: tuple[Any, ...] = (None,) * 5
        self._conversions: weakref.WeakValueDictionary[tuple[torch.device, torch.dtype], Packed]
        self._conversions = weakref.WeakValueDictionary()
        self.handle = Handle(self)
        _BY_ADDRESS[self.tensor.data_ptr()] = self

    @staticmethod
    def of(tensor: Tensor) -> "Packed":
        """The one that has made plans for it already, unless the tensor has outlived its layer or is a copy."""
        if (packed := _BY_ADDRESS.get(tensor.data_ptr())) is None:
            packed = vars(tensor)["_sievemm_packed"] = Packed.__new__(Packed)
            packed._open(Buffer.under(tensor), None)
        return packed

    def prepare(self, tokens: int, dtype: torch.dtype) -> None:
        """Compiles what a call with so many tokens of that type needs. Any thread may call it."""
        self._plan(_core.rounded_tokens(tokens), dtype)
        if self.rounds_input:
            self._rounder(dtype)

    def multiply(
        self, x: Tensor, bias: Tensor | None, x_scale: Tensor | None, dtype: torch.dtype, is_compiled: bool = False
    ) -> Tensor:
        """Queues the product on the current stream. This is most of an eager call, so each line here costs.

        If the layer rounds its input and there is no `x_scale`, that is done here, on a GPU.
        """
        key = x.shape, x.dtype, x.device, dtype
        last, y_shape, tokens, plan, rounder = self._last_call
        if key != last:
            self._last_call = last, y_shape, tokens, plan, rounder = key, *self._call_for(x, x_scale is None, dtype)
        bias_address = stream = workspace_address = 0
        if bias is not None:
            if bias.dtype is not dtype or bias.device != self.device or bias.shape != (self.rows,):
                raise InputError(self._why_unfit("bias", bias, f"({self.rows},)", dtype))
            bias = bias.contiguous()
            bias_address = bias.data_ptr()
        x = x.contiguous()
        y = x.new_empty(*y_shape) if dtype is x.dtype else x.new_empty(*y_shape, dtype=dtype)
        if self._gpu is None:
            adopt_thread_count()
        else:
            stream = _C._cuda_getCurrentRawStream(self._gpu)
            # A CUDA graph's own pool keeps this memory, and a server counts it when it profiles a compiled model.
            if is_compiled or _C._cuda_isCurrentStreamCapturing():
                workspace = x.new_empty(plan.workspace_bytes, dtype=torch.uint8)
                workspace_address = workspace.data_ptr()
        x_address, x_scale_address = x.data_ptr(), 0 if x_scale is None else x_scale.data_ptr()
        if rounder is not None:
            rounded = x.new_empty(rounder.result_bytes(tokens, self.columns), dtype=torch.uint8)
            source, x_address = x_address, rounded.data_ptr()
            x_scale_address = rounder.run(tokens, self.columns, source, x_address, stream)
        plan.run(tokens, x_address, y.data_ptr(), bias_address, x_scale_address, workspace_address, stream)
        return y

    def _call_for(self, x: Tensor, is_unscaled: bool, dtype: torch.dtype) -> tuple[Any, ...]:
        """All that follows from X's shape, type and device, and from Y's type."""
        rounds = self.rounds_input and is_unscaled
        if rounds:
            require_float(x.dtype)
        x_dtype = x.dtype if rounds else self.dtype
        if x.shape[-1:] != (self.columns,) or x.dtype is not x_dtype or x.device != self.device:
            raise InputError(self._why_unfit("input", x, f"(..., {self.columns})", x_dtype))
        tokens = math.prod(x.shape[:-1])
        plan = self._plan(_core.rounded_tokens(tokens), dtype)
        return (*x.shape[:-1], self.outputs), tokens, plan, self._rounder(x_dtype) if rounds else None

    def _rounder(self, dtype: torch.dtype) -> _core.InputRounder:
        if dtype not in self._rounders:
            scale = None if self.input_scale is None else PYTORCH.borrow(self.input_scale, 0)
            types = dtype_name(dtype), dtype_name(self.dtype)
            self._rounders[dtype] = _core.InputRounder(
                self.device.index, *types, self.input_rounding == "tensor", scale
            )
        return self._rounders[dtype]

    def _plan(self, tokens: int, dtype: torch.dtype) -> _core.LayerPlan:
        if (tokens, dtype) not in self._plans:
            scale = None if self.weight_scale is None else PYTORCH.borrow(self.weight_scale, 0)
            self._plans[tokens, dtype] = _core.LayerPlan(
                self.weight._packed, tokens, dtype_name(dtype), scale, self.gated
            )
        return self._plans[tokens, dtype]

    def _why_unfit(self, what: str, given: Tensor, shape: str, dtype: torch.dtype) -> str:
        return (
            f"The {what} is {given.dtype} {tuple(given.shape)} on {given.device}, but the layer takes {dtype} {shape} "
            f"on {self.device}. Convert the {what}, or call to() on the layer."
        )

    def unpack(self, part: int | None = None) -> Weights:
        """A new copy of all the weights, or of one layer's."""
        adopt_thread_count()
        weights: Weights
        if self.weight.format is None and self._widened_codes is None:
            values = unpack(self.weight, like=self.tensor).to(self._stored_dtype)
            weights = Dense(values, self.weight_scale, self.input_scale, self.input_rounding)
        else:
            weights = self._widened_codes or Coded.of(unpack(self.weight)._matrix, self.device)
        if part is not None:
            weights = weights.rows(slice(sum(self.sizes[:part]), sum(self.sizes[: part + 1])))
        return weights.simplest() if isinstance(weights, Coded) else weights

    def input_gradient(self, gradient: Tensor) -> Tensor:
        """gradient @ W"""
        if self.weight.format is None or self._gpu is None:
            return gradient @ self.unpack().dequantised(gradient.dtype)
        # Codes unpack on the host, which is slow. A product with the identity gives W's columns where they are.
        pieces = []
        for first in range(0, self.columns, _IDENTITY_ROWS):
            identity = gradient.new_zeros(min(_IDENTITY_ROWS, self.columns - first), self.columns, dtype=self.dtype)
            identity.diagonal(first).fill_(1)
            pieces.append(gradient @ self.multiply(identity, None, None, torch.float32).to(gradient.dtype).T)
        return torch.cat(pieces, -1)

    def to(self, device: torch.device, dtype: torch.dtype) -> "Packed":
        """Packs anew, once for all the layers that share this."""
        if device == self.device and (dtype == self.dtype or self.rounds_input):
            return self
        if (known := self._conversions.get((device, dtype))) is None:
            known = Packed(self.unpack().to(device, dtype), self.sizes, *self.options, dtype)
            self._conversions[device, dtype] = known
        return known

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A tensor carries the device, so that torch.load's map_location applies.
        weights = self.unpack()
        stored = weights.values if isinstance(weights, Coded) else stored_tensors(weights, False)
        return _restore, (stored, self.tensor.new_zeros(1), self.sizes, *self.options, self.dtype)


def _restore(stored: dict[str, Tensor] | Quantized, place: Tensor, sizes: Sequence[int], *options: Any) -> Packed:
    weights = Coded(stored, place.device) if isinstance(stored, Quantized) else read_tensors(stored, False)
    return Packed(weights.copy_to(place.device), sizes, *options)
