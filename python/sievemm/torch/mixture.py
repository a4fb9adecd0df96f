"""The product of a whole layer of experts, without autograd."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import torch
from torch import Tensor

from .._dtypes import dtype_name
from ..errors import InputError
from ..product import grouped_matmul
from ..weight import Weight


@dataclass(frozen=True)
class ClampedSwiglu:
    """g * sigmoid(alpha * g) * (u + up_shift), where g is the gate up to `limit`, and u the up within ±`limit`.

    The defaults are gpt-oss's.
    """

    limit: float = 7.0
    alpha: float = 1.702
    up_shift: float = 1.0

    def __call__(self, gate: Tensor, up: Tensor) -> Tensor:
        gate = gate.clamp(max=self.limit)
        return gate * torch.sigmoid(self.alpha * gate) * (up.clamp(-self.limit, self.limit) + self.up_shift)


NamedActivation: TypeAlias = Literal["relu", "gelu", "gelu-tanh", "silu"]
Activation: TypeAlias = NamedActivation | ClampedSwiglu | Callable[..., Tensor]


class Mixture:
    """The rows of `gate_up`, and its bias, alternate between gates and ups. With only `inner` rows it has no gates."""

    def __init__(self, gate_up: Weight, down: Weight, activation: Activation) -> None:
        self.gate_up, self.down, self.activation = gate_up, down, activation
        self._is_gated = gate_up.shape[1] != down.shape[2]

    def prepare(self, tokens: int, top: int) -> None:
        """Compiles what a call with so many tokens needs. Any thread may call it."""

    def run(
        self, x: Tensor, ids: Tensor, shares: Tensor, gate_up_bias: Tensor | None, down_bias: Tensor | None
    ) -> Tensor:
        """Queues it on the current stream. X is [n, hidden], and `ids` and `shares` are [n, top]."""
        experts, hidden, _ = self.down.shape
        if x.shape[1:] != (hidden,) or ids.ndim != 2 or len(ids) != len(x) or shares.shape != ids.shape:
            raise InputError(
                f"X is {tuple(x.shape)}, ids {tuple(ids.shape)} and shares {tuple(shares.shape)}, but they must be "
                f"[n, {hidden}], [n, top] and [n, top]. Flatten the leading dimensions."
            )
        if ids.is_floating_point() or (is_stray := (ids < -1) | (ids >= experts)).any():
            found = dtype_name(ids.dtype) if ids.is_floating_point() else int(ids[is_stray][0])
            raise InputError(f"An id is {found}, but each must be an integer from 0 to {experts - 1}, or -1 for none.")
        keys, order = torch.where(ids < 0, experts, ids.long()).flatten().sort(stable=True)
        ends = torch.searchsorted(keys, torch.arange(experts, device=keys.device), right=True, out_int32=True)
        y = grouped_matmul(self.down, self._inner(x[order // ids.shape[1]], ends, gate_up_bias), ends, bias=down_bias)
        y = y[order.argsort()].view(*ids.shape, hidden)
        return torch.where(ids[..., None] < 0, 0, y.float() * shares[..., None].float()).sum(1).to(x.dtype)

    def _inner(self, x: Tensor, ends: Tensor, bias: Tensor | None) -> Tensor:
        if callable(self.activation):
            both = grouped_matmul(self.gate_up, x, ends, bias=bias)
            return self.activation(both[:, 0::2], both[:, 1::2]) if self._is_gated else self.activation(both)
        y: Tensor = grouped_matmul(self.gate_up, x, ends, bias=bias, activation=self.activation, gated=self._is_gated)
        return y
