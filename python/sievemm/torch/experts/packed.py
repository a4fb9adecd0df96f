"""The packed weights of a layer of experts, with their product and its gradients, without autograd."""

import weakref
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from ...errors import InputError
from ..packed import Handle, Packed, adopt_thread_count
from .activations import applied, from_words, in_words
from .mixture import Activation, Mixture

Biases = tuple[Tensor | None, Tensor | None]  # of gate and up, and of down

_BY_ADDRESSES: "weakref.WeakValueDictionary[tuple[int, int], PackedExperts]" = weakref.WeakValueDictionary()


class ExpertsHandle(Handle):
    """All that torch.compile may read of a PackedExperts. `tensor` is that of gate and up."""

    def __init__(self, packed: "PackedExperts") -> None:
        super().__init__(packed.gate_up)
        self.down, self.activation = packed.down.tensor, in_words(packed.activation)


class PackedExperts:
    """Never changes, so copies of a layer share it. The rows of `gate_up`, and its bias, are gates and ups in turn."""

    def __init__(self, gate_up: Packed, down: Packed, activation: Activation) -> None:
        self.gate_up, self.down, self.activation = gate_up, down, activation
        self.device, self.dtype, self.is_gated = down.device, down.dtype, gate_up.rows != down.columns
        self._mixture = Mixture(gate_up.weight, down.weight, activation)
        self.handle = ExpertsHandle(self)
        _BY_ADDRESSES[gate_up.tensor.data_ptr(), down.tensor.data_ptr()] = self

    @staticmethod
    def of(gate_up: Tensor, down: Tensor, activation: str) -> "PackedExperts":
        """As `Packed.of`, for an operator's arguments."""
        if (packed := _BY_ADDRESSES.get((gate_up.data_ptr(), down.data_ptr()))) is None:
            packed = PackedExperts(Packed.of(gate_up), Packed.of(down), from_words(activation))
            vars(gate_up)["_sievemm_experts"] = packed
        return packed

    def prepare(self, tokens: int, top: int) -> None:
        """Compiles what a call with so many tokens needs. Any thread may call it."""
        self._mixture.prepare(tokens, top)

    def run(self, x: Tensor, ids: Tensor, shares: Tensor, biases: Biases) -> Tensor:
        """Queues it on the current stream."""
        if x.dtype is not self.dtype or not x.device == ids.device == shares.device == self.device:
            raise InputError(
                f"X is {x.dtype} on {x.device}, and ids and shares are on {ids.device} and {shares.device}, but the "
                f"experts take {self.dtype} on {self.device}. Convert those, or call to() on the layer."
            )
        adopt_thread_count()
        return self._mixture.run(x, ids, shares, *biases)

    def gradients(self, gradient: Tensor, x: Tensor, ids: Tensor, shares: Tensor, biases: Biases) -> list[Tensor]:
        """Of X, the shares and both biases. It unpacks the layer, and runs each expert again in float32."""
        of_x, of_shares, *of_biases = zero_gradients(x, shares, *biases)
        gate_ups, downs = self.gate_up.unpack().unstacked(), self.down.unpack().unstacked()
        for expert in ids[ids >= 0].unique().tolist():
            tokens, _ = places = torch.where(ids == expert)
            operands = x[tokens], shares[places], *(x.new_zeros(()) if one is None else one[expert] for one in biases)
            matrices = (stack[expert].dequantised(torch.float32) for stack in (gate_ups, downs))
            pull_back = torch.func.vjp(partial(self._one_expert, *matrices), *(one.float() for one in operands))[1]
            of_tokens, of_shares[places], *of_rows = pull_back(gradient[tokens].float())
            of_x.index_add_(0, tokens, of_tokens)
            for of_bias, of_row in zip(of_biases, of_rows, strict=True):
                of_bias[expert : expert + 1] = of_row
        return [of_x, of_shares, *of_biases]

    def _one_expert(self, gate_up: Tensor, down: Tensor, x: Tensor, shares: Tensor, *biases: Tensor) -> Tensor:
        rows = x @ gate_up.T + biases[0]
        inner = applied(self.activation, *((rows[:, 0::2], rows[:, 1::2]) if self.is_gated else (rows,)))
        return (inner @ down.T + biases[1]) * shares[:, None]

    def to(self, device: torch.device, dtype: torch.dtype) -> "PackedExperts":
        """Packs anew, once for all the layers that share this."""
        gate_up, down = self.gate_up.to(device, dtype), self.down.to(device, dtype)
        known = _BY_ADDRESSES.get((gate_up.tensor.data_ptr(), down.tensor.data_ptr()))
        return known or PackedExperts(gate_up, down, self.activation)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedExperts, (self.gate_up, self.down, self.activation)


def zero_gradients(x: Tensor, *others: Tensor | None) -> list[Tensor]:
    """An absent operand gets an empty one."""
    return [x.new_zeros(0 if one is None else one.shape, dtype=torch.float32) for one in (x, *others)]
