"""The product of a whole layer of experts, without autograd."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import torch
from torch import Tensor

from ... import _core
from ..._arrays import PYTORCH
from ..._dtypes import dtype_name
from ...errors import InputError
from ...product import grouped_matmul
from ...weight import Weight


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
        fused: str | tuple[float, float, float] = activation if isinstance(activation, str) else "none"
        if type(activation) is ClampedSwiglu:
            fused = activation.limit, activation.alpha, activation.up_shift
        self._layer = _core.Experts(gate_up._packed, down._packed, fused)
        self._is_fused = fused != "none"

    def prepare(self, tokens: int, top: int) -> None:
        """Compiles what a call with so many tokens needs. Any thread may call it."""
        self._layer.workspace_bytes(tokens, top)

    def run(
        self, x: Tensor, ids: Tensor, shares: Tensor, gate_up_bias: Tensor | None, down_bias: Tensor | None
    ) -> Tensor:
        """Queues it on the current stream. X is [n, hidden], and `ids` and `shares` are [n, top]."""
        hidden = self.down.shape[1]
        if x.shape[1:] != (hidden,) or ids.ndim != 2 or len(ids) != len(x) or shares.shape != ids.shape:
            raise InputError(
                f"X is {tuple(x.shape)}, ids {tuple(ids.shape)} and shares {tuple(shares.shape)}, but they must be "
                f"[n, {hidden}], [n, top] and [n, top]. Flatten the leading dimensions."
            )
        if ids.is_floating_point():
            raise InputError(f"An id is {dtype_name(ids.dtype)}, but each must be an integer. Swap ids and shares?")
        if not self._is_fused:
            return self._in_steps(x, ids, shares, gate_up_bias, down_bias)
        ids = ids if ids.dtype is torch.int32 else ids.long()
        shares = shares if shares.dtype is x.dtype else shares.float()
        stream = PYTORCH.stream(self.down._packed.device)
        y = x.new_empty(x.shape)
        workspace = x.new_empty(self._layer.workspace_bytes(*ids.shape), dtype=torch.uint8)
        self._layer.run(
            PYTORCH.borrow(x.contiguous(), stream),
            PYTORCH.borrow(ids.contiguous(), stream),
            PYTORCH.borrow(shares.contiguous(), stream),
            PYTORCH.borrow(y, stream),
            None if gate_up_bias is None else PYTORCH.borrow(gate_up_bias, stream),
            None if down_bias is None else PYTORCH.borrow(down_bias, stream),
            workspace.data_ptr(),
            len(workspace),
            stream,
        )
        return y

    def _in_steps(
        self, x: Tensor, ids: Tensor, shares: Tensor, gate_up_bias: Tensor | None, down_bias: Tensor | None
    ) -> Tensor:
        """The same with PyTorch's operators around the products, for an activation that only Python has."""
        assert callable(self.activation)
        activation: Callable[..., Tensor] = self.activation
        experts, hidden, inner = self.down.shape
        ids = ids.long()
        is_stray = (ids < -1) | (ids >= experts)
        if x.is_cpu and is_stray.any():
            stray = int(ids[is_stray][0])
            raise InputError(f"An id is {stray}, but each must be an integer from 0 to {experts - 1}, or -1 for none.")
        keys, order = torch.where(ids < 0, experts, ids).flatten().sort(stable=True)
        ends = torch.searchsorted(keys, torch.arange(experts, device=keys.device), right=True, out_int32=True)
        y = grouped_matmul(self.gate_up, x[order // ids.shape[1]], ends, bias=gate_up_bias)
        y = activation(y) if y.shape[1] == inner else activation(y[:, 0::2], y[:, 1::2])
        y = grouped_matmul(self.down, y, ends, bias=down_bias)[order.argsort()].view(*ids.shape, hidden)
        weighted = torch.where(ids[..., None] < 0, 0, y.float() * shares[..., None].float())
        return weighted.masked_fill(is_stray[..., None], torch.nan).sum(1).to(x.dtype)
