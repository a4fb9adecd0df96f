"""How features are shared out among ranks, and the four ways between a whole tensor and its shares.

Every rank computes the same loss. So the gradient of a whole tensor is whole on each of them too, and each of these
operations has one of the others as its backward.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor

from ..errors import InputError

GROUP_OF_WEIGHTS = 4  # a cut inside one would break the 2:4 pattern


@dataclass(frozen=True)
class Split:
    """Rank r has `sizes[r]` of the features, which are the last dimension of a tensor."""

    sizes: tuple[int, ...]
    rank: int
    group: dist.ProcessGroup | None
    cuda_uses_gloo: bool

    @classmethod
    def of(cls, features: int, unit: int, group: dist.ProcessGroup | None) -> Self:
        """In whole units, as evenly as they allow. Only the last may be short."""
        if not dist.is_initialized() or dist.get_rank(group) < 0:
            raise InputError("This process is in no such group. Call torch.distributed.init_process_group first.")
        if unit < 1 or unit % GROUP_OF_WEIGHTS:
            raise InputError(
                f"unit is {unit}, but it must be a multiple of {GROUP_OF_WEIGHTS}, to keep 2:4 groups whole."
            )
        ranks, units = dist.get_world_size(group), -(-features // unit)
        if units < ranks:
            raise InputError(f"{features} features in units of {unit} are too few for {ranks} ranks. Keep it whole.")
        cuts = [min(-(-units * rank // ranks) * unit, features) for rank in range(ranks + 1)]
        sizes = tuple(end - start for start, end in zip(cuts, cuts[1:], strict=False))
        return cls(sizes, dist.get_rank(group), group, "cuda:gloo" in dist.get_backend_config(group))

    @property
    def own(self) -> slice:
        start = sum(self.sizes[: self.rank])
        return slice(start, start + self.sizes[self.rank])

    def enter(self, whole: Tensor) -> Tensor:
        """Marks a tensor that each rank puts to a different use."""
        return _apply(whole, lambda x: x, self._summed)

    def add_up(self, partial: Tensor) -> Tensor:
        return _apply(partial, self._summed, lambda x: x)

    def largest(self, own: Tensor) -> Tensor:
        """The maximum of each element over the ranks, without a gradient."""
        own = own.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(own, dist.ReduceOp.MAX, group=self.group)
        return own

    def take(self, whole: Tensor) -> Tensor:
        return _apply(whole, self._taken, self._gathered)

    def gather(self, share: Tensor) -> Tensor:
        return _apply(share, self._gathered, self._taken)

    def _summed(self, x: Tensor) -> Tensor:
        x = x.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(x, group=self.group)
        return x

    def _taken(self, x: Tensor) -> Tensor:
        return x[..., self.own].contiguous()

    def _gathered(self, x: Tensor) -> Tensor:
        if x.is_cuda and self.cuda_uses_gloo:
            # The all-gather that torch.compile picks crashes in Gloo, which reads a GPU's memory as the host's.
            return self._summed(torch.nn.functional.pad(x, (self.own.start, sum(self.sizes) - self.own.stop)))
        padded = torch.nn.functional.pad(x, (0, max(self.sizes) - x.shape[-1])).contiguous()  # Gloo needs equal sizes
        shares = [torch.empty_like(padded) for _ in self.sizes]
        dist.all_gather(shares, padded, group=self.group)
        return torch.cat([share[..., :size] for share, size in zip(shares, self.sizes, strict=True)], -1)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # a process group can't be copied


_Step = Callable[[Tensor], Tensor]


class _WithBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, forward: _Step, backward: _Step) -> Tensor:
        ctx.step = backward
        # If the result is also one of the intermediate values, torch.compile (2.11) gives it a gradient of zero.
        return forward(x).clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.step(gradient), None, None


def _apply(x: Tensor, forward: _Step, backward: _Step) -> Tensor:
    if not (torch.is_grad_enabled() and x.requires_grad):
        return forward(x)
    y: Tensor = _WithBackward.apply(x, forward, backward)  # type: ignore[no-untyped-call]
    return y
