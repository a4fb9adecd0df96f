"""Compiles a model's kernels side by side while it loads, so that no call waits for the compiler."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from .. import _core
from .experts.packed import PackedExperts
from .packed import Packed

MAX_TOKENS = 32768  # by default. More than that get the kernel of the widest blocks, as these do


def token_counts(most: int) -> list[int]:
    """Those that plans are made for. Powers of two come first, since they differ most in their kernels."""
    counts = [1]
    while counts[-1] < most:
        counts.append(_core.rounded_tokens(counts[-1] + 1))
    return sorted(counts, key=lambda count: (count.bit_count() > 1, -count))


class WarmUp:
    """Plans each layer for every token count, since two sparse layers of one shape may choose different kernels."""

    def __init__(self, most_tokens: int = MAX_TOKENS) -> None:
        self._counts = token_counts(most_tokens)
        self._pool: ThreadPoolExecutor | None = None
        self._jobs: list[Future[None]] = []

    def add(self, packed: Packed, dtype: torch.dtype | None) -> None:
        """Returns at once. `dtype` is that of the layer's input and output."""
        dtype = (dtype or torch.bfloat16) if packed.rounds_input else packed.dtype
        self._submit(packed.device, lambda tokens: packed.prepare(tokens, dtype))

    def add_experts(self, packed: PackedExperts, top: int) -> None:
        """Each token goes to `top` of them."""
        self._submit(packed.device, lambda tokens: packed.prepare(tokens, top))

    def _submit(self, device: torch.device, prepare: Callable[[int], None]) -> None:
        if device.type == "cpu" or os.environ.get("SIEVEMM_WARM_UP", "").strip().lower() == "off":
            return
        self._pool = self._pool or ThreadPoolExecutor(thread_name_prefix="sievemm-warm-up")
        self._jobs += [self._pool.submit(prepare, tokens) for tokens in self._counts]

    def __enter__(self) -> None:
        pass

    def __exit__(self, failure: type[BaseException] | None, *rest: object) -> None:
        """Waits for the kernels, and raises what one failed with."""
        try:
            for job in () if failure else self._jobs:
                job.result()
        finally:
            if self._pool is not None:
                self._pool.shutdown(cancel_futures=True)
            self._pool, self._jobs = None, []
