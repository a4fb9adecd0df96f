"""How much text and training a compression gets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import InputError
from .amount import Amount
from .learning import Rates
from .quality import predicts_tokens
from .stage import Stage

_BYTES_TO_DISTIL = 56  # for each parameter: two models, the gradient, Adam's moments and the activations
_STREAM_SHARE = 0.1  # of the memory, for the hidden states of all batches. Three such sets are alive at once

_MIN_WINDOWS = 18
_WINDOWS = {True: 2048, False: 528}  # on a GPU, by whether the model is distilled
_BLOCK_BATCHES = {True: 32, False: 64}
_BLOCK_STEPS = {True: 128, False: 512}
_BLOCK_PASSES = {True: 4, False: 8}
_MODEL_STEPS, _MODEL_PASSES = 512, 2

_BLOCK_RATES = {"pruned": Rates(0.011, 0.003, 0.003), "rounded": Rates(0.004, 0.001, 0.001)}
_MODEL_RATES = {"pruned": Rates(0.0015, 0.001, 0.001), "rounded": Rates(0.0007, 0.0005, 0.0005)}


@dataclass(frozen=True)
class Schedule:
    stage: Stage
    amount: Amount
    effort: float
    has_own_text: bool

    def __post_init__(self) -> None:
        if not (isinstance(self.effort, int | float) and 0 <= self.effort < math.inf):
            raise InputError(f"The effort is {self.effort!r}, but it must be a number from 0 up. The default is 1.")

    @property
    def distils(self) -> bool:
        """Whether the whole model is trained at the end, for which it must be on the device at once."""
        size = sum(parameter.numel() for parameter in self.stage.model.parameters()) * _BYTES_TO_DISTIL
        return self._training > 0 and predicts_tokens(self.stage.model) and size <= self.stage.memory

    @property
    def windows(self) -> int:
        """Of its own text."""
        return max(round(self._usual_windows * max(self._training, 1 / 8)), _MIN_WINDOWS)

    def block_batches(self, batch_bytes: Sequence[float]) -> int:
        """How many of the batches go through the blocks, given the size of each one's hidden states."""
        room, most = _STREAM_SHARE * self.stage.memory, math.ceil(_BLOCK_BATCHES[self.distils] * max(self.effort, 1))
        fitting = int(room / max(*batch_bytes, 1))
        return min(len(batch_bytes), most + 1, max(fitting, 2))

    def block_steps(self, batches: int) -> int:
        return self._steps(_BLOCK_STEPS[self.distils], _BLOCK_PASSES[self.distils] * batches)

    def model_steps(self, batches: int) -> int:
        return self._steps(_MODEL_STEPS, _MODEL_PASSES * batches) if self.distils else 0

    @property
    def block_rates(self) -> Rates:
        return _BLOCK_RATES[self._kind]

    @property
    def model_rates(self) -> Rates:
        return _MODEL_RATES[self._kind]

    @property
    def _kind(self) -> str:
        return "pruned" if self.amount.sparsity else "rounded"

    @property
    def _training(self) -> float:
        """Rounding to 8 bits leaves nothing to win back."""
        grid = self.amount.grid
        return 0 if not self.amount.sparsity and grid and grid.format in ("int8", "e4m3") else self.effort

    @property
    def _usual_windows(self) -> int:
        return _WINDOWS[self.distils] if self.stage.device.type == "cuda" else _MIN_WINDOWS

    def _steps(self, most: int, of_passes: int) -> int:
        growth = self.windows / self._usual_windows if self.has_own_text else 1  # the effort is in the text already
        return math.ceil(self._training * min(most, of_passes / growth))
