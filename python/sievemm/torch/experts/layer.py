"""The experts of a mixture, after its router."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from ...errors import InputError
from ...quantized import Quantized, WeightFormat
from ...weight import Layout
from .. import state
from ..coded import Coded, Weights
from ..dense import FLOATS, Dense, interleaved
from ..frozen import Frozen, as_parameter, checked
from ..packed import Packed
from ..weight_view import WeightView
from .activations import require_usable
from .mixture import Activation
from .operators import mix
from .packed import ExpertsHandle, PackedExperts


class Experts(Frozen):
    """For each token, the sum over its experts of share * down(activation(gate) * up).

    Its weights are packed and frozen. Gradients flow to the input, the shares and the biases. `from_weights` makes one.
    The constructor makes one without weights, for `load_state_dict`.

    Attributes:
        gate_up, down: read-only views that have no memory, and are expanded for each operator that reads them.
    """

    # How the state_dict, the views and the biases have the two stacks.
    names = "gate_up", "down"
    is_transposed = False  # each matrix is [in, out]
    is_concatenated = True  # the gates come first, and do not alternate with the ups

    def __init__(
        self,
        num_experts: int,
        hidden_size: int,
        inner_size: int,
        *,
        activation: Activation = "silu",
        is_gated: bool = True,
        bias: bool = False,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_experts, self.hidden_size, self.inner_size = num_experts, hidden_size, inner_size
        self.is_gated, self._like = is_gated, checked(torch.empty(0, device=device, dtype=dtype))
        if not self._like.is_meta:
            require_usable(activation, is_gated, self._like.new_empty(1, inner_size))
        self._activation: Activation
        vars(self)["_activation"] = activation  # not as a submodule
        self._hold(None)
        for name, shape in zip(self.names, self.shapes, strict=True):
            self.register_parameter(f"{name}_bias", nn.Parameter(self._like.new_zeros(shape[:2])) if bias else None)

    @classmethod
    def from_weights(
        cls,
        gate_up: Tensor | Quantized,
        down: Tensor | Quantized,
        *,
        activation: Activation = "silu",
        gate_up_bias: Tensor | None = None,
        down_bias: Tensor | None = None,
        layout: Layout = "auto",
    ) -> Self:
        """Packs [experts, 2 * inner, hidden], with the gates first, and [experts, hidden, inner] on their device.

        Args:
            gate_up: with only `inner` rows, the experts have no gates, and compute down(activation(up)).
            activation: the name of the gate's. Or a function of gate and up, which also multiplies them.
            gate_up_bias, down_bias: a row for each expert.
        """
        stacks = [Coded.given(one) if isinstance(one, Quantized) else Dense(one.detach()) for one in (gate_up, down)]
        _require_pair(*stacks)
        experts, hidden, inner = down.shape
        options: dict[str, Any] = {"device": stacks[1].device, "dtype": stacks[1].float_dtype}
        self = cls(experts, hidden, inner, activation=activation, is_gated=gate_up.shape[1] != inner, **options)
        for name, bias, shape in zip(self.names, (gate_up_bias, down_bias), self.shapes, strict=True):
            if bias is not None and (bias.shape, bias.device) != (shape[:2], self._like.device):
                raise InputError(
                    f"{name}_bias is {tuple(bias.shape)} on {bias.device}, but it must be {shape[:2]} on "
                    f"{self._like.device}: a row for each expert."
                )
            setattr(self, f"{name}_bias", None if bias is None else as_parameter(bias))
        self._pack(stacks, layout)
        return self

    def forward(self, x: Tensor, ids: Tensor, shares: Tensor) -> Tensor:
        """X is [n, hidden]. `ids` and `shares` are [n, top], and an id of -1 stands for no expert."""
        packed = self._handle if is_dynamo_compiling() and self._handle is not None else self._require_packed()
        first, second = getattr(self, self.names[0] + "_bias"), getattr(self, self.names[1] + "_bias")
        if first is not None and self._has_halves:
            first = interleaved(first, 1)
        return mix(packed, x, ids, shares, (first, second))

    @property
    def activation(self) -> Activation:
        return self._activation

    @property
    def shapes(self) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
        """[experts, out, in] of both stacks."""
        experts, hidden, inner = self.num_experts, self.hidden_size, self.inner_size
        return (experts, inner * (1 + self.is_gated), hidden), (experts, hidden, inner)

    @property
    def _has_halves(self) -> bool:
        return self.is_gated and self.is_concatenated

    @property
    def gate_up(self) -> Tensor:
        return self._view(0)

    @property
    def down(self) -> Tensor:
        return self._view(1)

    def _view(self, index: int) -> Tensor:
        packed, dtype, has_halves = self._packed, self._like.dtype, self._has_halves
        view = torch.empty(self.shapes[index], dtype=dtype, device="meta")
        if packed is not None:
            view = WeightView(view, packed.device, lambda: _unpacked(packed, index, has_halves).dequantised(dtype))
        view = view.mT if self.is_transposed else view
        vars(view)["_is_param"] = True  # transformers asks get_parameter() for its shape
        return view

    @property
    def layouts(self) -> tuple[Layout, Layout]:
        packed = self._require_packed()
        return packed.gate_up.weight.layout, packed.down.weight.layout

    @property
    def weight_formats(self) -> tuple[WeightFormat | None, WeightFormat | None]:
        """None unless that stack multiplies by codes."""
        packed = self._require_packed()
        return packed.gate_up.weight.format, packed.down.weight.format

    @property
    def nbytes(self) -> int:
        """The memory of its weights."""
        packed = self._require_packed()
        return packed.gate_up.weight.nbytes + packed.down.weight.nbytes

    def unpack(self) -> tuple[Tensor | Quantized, Tensor | Quantized]:
        """New copies of both stacks, as `from_weights` takes them."""
        packed = self._require_packed()
        return _unpacked(packed, 0, self.is_gated).values, _unpacked(packed, 1, False).values

    def extra_repr(self) -> str:
        text = f"num_experts={self.num_experts}, hidden_size={self.hidden_size}, inner_size={self.inner_size}"
        packed = f", layouts={self.layouts}" if self._packed else ""
        codes = f", weight_formats={self.weight_formats}" if self._packed and any(self.weight_formats) else ""
        return f"{text}, activation={self.activation!r}{packed}{codes}"

    def _require_packed(self) -> PackedExperts:
        if self._packed is None:
            raise InputError("The layer has no weights. Load a state_dict, or make it with Experts.from_weights().")
        return self._packed

    def _hold(self, packed: PackedExperts | None) -> None:
        self._packed = packed
        self._handle: ExpertsHandle | None
        vars(self)["_handle"] = None if packed is None else packed.handle  # not as a submodule

    def _pack(self, stacks: Sequence[Weights], layout: Layout = "auto", tokens: Sequence[int] = ()) -> None:
        """Both are [experts, out, in], with their rows in the layer's order."""
        device, dtype = self._like.device, self._like.dtype
        gate_up, down = (one.to(device, dtype) for one in stacks)
        gate_up = gate_up.interleaved_halves() if self._has_halves else gate_up
        packed = (Packed(one, (), layout, tokens, dtype) for one in (gate_up, down))
        self._hold(PackedExperts(next(packed), next(packed), self.activation))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._hold(self._packed)  # unpickled weights have a new handle

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        like = checked(fn(self._like))
        self._hold(None if like.is_meta or self._packed is None else self._packed.to(like.device, like.dtype))
        self._like = like
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for index, name in enumerate(self.names if self._packed else ()):
            stack = _unpacked(self._require_packed(), index, self._has_halves)
            tensors = state.stored_tensors(stack, self.is_transposed)
            destination.update({state.key_of(prefix + name, part): tensor for part, tensor in tensors.items()})
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *findings: Any
    ) -> None:
        _, missing_keys, _, error_msgs = findings
        rest = dict(state_dict)
        stored = {prefix + name: state.take_parts(rest, prefix + name) for name in self.names}
        super()._load_from_state_dict(rest, prefix, local_metadata, *findings)
        absent = [key for key, parts in stored.items() if not {"weight", "compressed"} & parts.keys()]
        missing_keys += absent
        if len(absent) == len(stored):
            return
        try:
            stacks = [
                _unpacked(self._require_packed(), index, self._has_halves)
                if key in absent
                else state.read_tensors(parts, self.is_transposed)
                for index, (key, parts) in enumerate(stored.items())
            ]
            self._load(stacks, assign=local_metadata.get("assign_to_params_buffers", False))
        except InputError as error:
            error_msgs.append(f"{' and '.join(stored)}: {error}")

    def _load(self, stacks: Sequence[Weights], assign: bool) -> None:
        """With `assign` the layer takes the device and type of the weights, and otherwise they take the layer's."""
        if (shapes := tuple(one.shape for one in stacks)) != self.shapes:
            raise InputError(f"The stacks are {shapes}, but the layer's are {self.shapes}.")
        if assign:
            self._like = torch.empty(0, device=stacks[1].device, dtype=stacks[1].float_dtype)
        if not self._like.is_meta:
            self._pack(stacks)


def _unpacked(packed: PackedExperts, index: int, has_halves: bool) -> Weights:
    if index == 1:
        return packed.down.unpack()
    return packed.gate_up.unpack().separated_halves() if has_halves else packed.gate_up.unpack()


def _require_pair(gate_up: Weights, down: Weights) -> None:
    if not are_a_pair(gate_up.shape, down.shape):
        raise InputError(
            f"gate_up is {gate_up.shape} and down is {down.shape}, but they must be [experts, 2 * inner, hidden] and "
            "[experts, hidden, inner]. Is one of them transposed?"
        )
    if (gate_up.float_dtype, gate_up.device) != (down.float_dtype, down.device) or down.float_dtype not in FLOATS:
        raise InputError(
            f"gate_up is {gate_up.float_dtype} on {gate_up.device} and down is {down.float_dtype} on {down.device}, "
            "but both must be of one device and of float16, bfloat16 or float32. For 8 bits or fewer, pass the result "
            "of sievemm.quantize."
        )


def are_a_pair(gate_up: Sequence[int], down: Sequence[int]) -> bool:
    return len(down) == 3 and tuple(gate_up) in [(down[0], halves * down[2], down[1]) for halves in (1, 2)]
