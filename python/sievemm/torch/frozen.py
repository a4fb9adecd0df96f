"""What the packed layers have in common as modules."""

from typing import Self

from torch import Tensor, nn

from ..errors import InputError
from .dense import FLOATS
from .weight_view import CANNOT_LEARN


class Frozen(nn.Module):
    """A module whose weights are packed, and are no parameters."""

    _is_meant_frozen = False

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        if requires_grad:
            raise InputError(f"{CANNOT_LEARN} For the bias alone, call layer.bias.requires_grad_().")
        self._is_meant_frozen = True
        return super().requires_grad_(False)


def checked(like: Tensor) -> Tensor:
    """`like` has a layer's device and float type."""
    if like.dtype not in FLOATS or like.device.type not in ("cpu", "cuda", "meta"):
        raise InputError(
            f"A packed layer is float16, bfloat16 or float32, on the CPU or a CUDA GPU, and can't be {like.dtype} on "
            f"{like.device}. Call sievemm.torch.densify(model) first."
        )
    return like


def as_parameter(bias: Tensor) -> nn.Parameter:
    return bias if isinstance(bias, nn.Parameter) else nn.Parameter(bias.detach(), bias.requires_grad)
