"""All that a layer's product needs, in the storage of one tensor, so that an operator can take it.

    | MAGIC | length | Facts, as JSON | weight_scale | input_scale | the Weight's own bytes |

The operator is given a view of one byte. The sizes of sparse layers differ, and each would get a graph of its own.
"""

import json
import struct
from dataclasses import asdict, dataclass
from itertools import accumulate
from typing import Self

import torch
from torch import Tensor

from .._arrays import PYTORCH
from ..errors import InputError
from ..weight import Weight, from_buffer
from .dense import InputRounding

_MAGIC, _PREAMBLE = b"sievemmL", struct.Struct("8sQ")
_PART_ALIGNMENT = 256
_VIEW_ALIGNMENT = 16  # Inductor copies an input that has less

# torch.compile replays a CUDA graph if its inputs have the same addresses, so no later view may get one of these.
_GPU_ADDRESSES: set[int] = set()


@dataclass(frozen=True)
class Facts:
    sizes: list[int]  # the rows of each layer
    stored_dtype: str  # of the values before they were widened
    input_rounding: InputRounding
    scale_counts: list[int | None]  # of the weights and of the input
    gated: bool


@dataclass(frozen=True)
class Buffer:
    view: torch.nn.Parameter
    facts: Facts
    weight: Weight
    weight_scale: Tensor | None
    input_scale: Tensor | None

    @classmethod
    def filled(cls, facts: Facts, weight: Weight, scales: tuple[Tensor | None, ...], device: torch.device) -> Self:
        text = json.dumps(asdict(facts)).encode()
        header = torch.frombuffer(bytearray(_PREAMBLE.pack(_MAGIC, len(text)) + text), dtype=torch.uint8)
        *starts, weight_start = _starts(len(text), facts)
        with torch.inference_mode(False):
            view = _new_view(weight_start + weight._packed.buffer_bytes, device)
            whole = _whole(view)
            whole[:weight_start].zero_()[: len(header)] = header
            for start, scale in zip(starts, scales, strict=True):
                if scale is not None:
                    whole[start : start + scale.nbytes].view(torch.float32).copy_(scale)
        stream = PYTORCH.stream(weight._packed.device)
        weight._packed.to_buffer(PYTORCH.borrow(whole[weight_start:], stream), stream)
        return cls.under(view)

    @classmethod
    def under(cls, view: Tensor) -> Self:
        """It copies no weights."""
        with torch.inference_mode(False):
            whole = _whole(view)
            magic, length = _PREAMBLE.unpack(bytes(whole[: _PREAMBLE.size].tolist()).ljust(_PREAMBLE.size))
            if magic != _MAGIC:
                raise InputError(
                    "The graph was given a tensor without packed weights in its storage. For CUDA graphs use "
                    'mode="reduce-overhead", since backend="cudagraphs" copies all parameters.'
                )
            facts = Facts(**json.loads(bytes(whole[_PREAMBLE.size :][:length].tolist())))
            *starts, weight_start = _starts(length, facts)
            weight_scale, input_scale = (
                None if count is None else whole[start:][: 4 * count].view(torch.float32)
                for start, count in zip(starts, facts.scale_counts, strict=True)
            )
            own = torch.nn.Parameter(whole[view.storage_offset() :][:1], False)
            return cls(own, facts, from_buffer(whole[weight_start:]), weight_scale, input_scale)


def _starts(text_bytes: int, facts: Facts) -> list[int]:
    """Of each scale, and of the Weight."""
    sizes = _PREAMBLE.size + text_bytes, *(4 * (count or 0) for count in facts.scale_counts)
    return list(accumulate(size + -size % _PART_ALIGNMENT for size in sizes))


def _whole(view: Tensor) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=view.device).set_(view.untyped_storage())


def _new_view(size: int, device: torch.device) -> Tensor:
    passed_over = []  # held, so that the allocator offers other memory
    while True:
        whole = torch.empty(size, dtype=torch.uint8, device=device)
        if device.type == "cpu":
            return whole[:1]
        for offset in range(0, size, _VIEW_ALIGNMENT):
            if (address := whole.data_ptr() + offset) not in _GPU_ADDRESSES:
                _GPU_ADDRESSES.add(address)
                return whole[offset:][:1]
        passed_over.append(whole)
