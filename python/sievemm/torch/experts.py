"""The experts of a mixture, after its router."""

from typing import Any, Self, get_args

import torch
from torch import Tensor, nn

from .. import _core
from ..errors import InputError
from ..matrix import Source
from ..quantized import Quantized
from ..weight import Layout, Weight, pack_source
from .mixture import Activation, Mixture, NamedActivation


class Experts(nn.Module):
    """For each token, the sum over its experts of share * down(activation(gate) * up). `from_weights` makes one.

    Its weights are packed, and stay in their type and on their device. It has no backward pass.
    """

    gate_up_bias: Tensor | None
    down_bias: Tensor | None

    def __init__(
        self,
        gate_up: Weight,
        down: Weight,
        activation: Activation = "silu",
        gate_up_bias: Tensor | None = None,
        down_bias: Tensor | None = None,
    ) -> None:
        """The rows of `gate_up`, and its bias, alternate between gates and ups."""
        super().__init__()
        self.gate_up, self.down, self.activation = gate_up, down, activation
        self.register_buffer("gate_up_bias", gate_up_bias)
        self.register_buffer("down_bias", down_bias)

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
            activation: the name of the gate's. Or a function of gate and up, which also multiplies them.
            gate_up_bias, down_bias: [experts, 2 * inner] and [experts, hidden].
        """
        if not callable(activation) and activation not in get_args(NamedActivation):
            raise InputError(
                f"activation is {activation!r}. Choose {', '.join(get_args(NamedActivation))}, or give a function."
            )
        shapes = tuple(gate_up.shape), tuple(down.shape)
        if len(shapes[1]) != 3 or shapes[0] != (shapes[1][0], 2 * shapes[1][2], shapes[1][1]):
            raise InputError(
                f"gate_up is {shapes[0]} and down is {shapes[1]}, but they must be [experts, 2 * inner, hidden] and "
                "[experts, hidden, inner]. Is one of them transposed?"
            )
        for name, bias, shape in (("gate_up_bias", gate_up_bias, shapes[0]), ("down_bias", down_bias, shapes[1])):
            if bias is not None and bias.shape != shape[:2]:
                raise InputError(f"{name} is {tuple(bias.shape)}, but it must be {shape[:2]}: a row for each expert.")
        first, second = Source(gate_up if isinstance(gate_up, Quantized) else _interleaved(gate_up)), Source(down)
        if isinstance(gate_up, Quantized):
            first.matrices = [_core.interleaved_halves(matrix) for matrix in first.matrices]
        if (first.dtype, first.home) != (second.dtype, second.home) or first.dtype not in ("f16", "bf16", "f32"):
            raise InputError(
                f"gate_up is {first.dtype} and down is {second.dtype}, but both must be of one device and of float16, "
                "bfloat16 or float32. For 8 bits or fewer, pass the result of sievemm.quantize."
            )
        packed = [pack_source(source, source.home, layout, in_pytorch=True) for source in (first, second)]
        biases = gate_up_bias if gate_up_bias is None else _interleaved(gate_up_bias), down_bias
        return cls(packed[0], packed[1], activation, *(bias if bias is None else bias.detach() for bias in biases))

    def forward(self, x: Tensor, ids: Tensor, shares: Tensor) -> Tensor:
        """X is [n, hidden]. `ids` and `shares` are [n, top], and an id of -1 stands for no expert."""
        return Mixture(self.gate_up, self.down, self.activation).run(x, ids, shares, self.gate_up_bias, self.down_bias)

    def get_extra_state(self) -> tuple[Weight, Weight]:
        return self.gate_up, self.down

    def set_extra_state(self, state: Any) -> None:
        if [one.shape for one in state] != [self.gate_up.shape, self.down.shape]:
            raise InputError(f"The state holds {state}, but the layer has {self.get_extra_state()}.")
        self.gate_up, self.down = state

    def extra_repr(self) -> str:
        return f"gate_up={self.gate_up}, down={self.down}"


def _interleaved(stack: Tensor) -> Tensor:
    return torch.unflatten(stack.detach(), 1, (2, -1)).transpose(1, 2).flatten(1, 2)
