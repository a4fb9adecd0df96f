"""How far a model's output is from the original's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..calibration import Batch, padding_mask, without_padding
from .blocks import first_tensor
from .samples import input_ids
from .stage import Stage, Substitutes
from .writing import writes_text

_LOGITS_AT_ONCE = 2**26


@dataclass(frozen=True)
class Quality:
    """A model against the original, on input that it was not calibrated on.

    Attributes:
        error: the norm of the difference of their outputs, over that of the original's.
        kl_divergence: of its predictions from the original's, in nats for each. None if the output has no logits.
        top_token_agreement: the share of predictions whose likeliest token or class is the original's.
        perplexity, original_perplexity: None unless the model predicts the tokens of a text.
    """

    error: float
    kl_divergence: float | None = None
    top_token_agreement: float | None = None
    perplexity: float | None = None
    original_perplexity: float | None = None

    @property
    def loss(self) -> float:
        """The one figure that choices are compared by."""
        return self.error if self.kl_divergence is None else self.kl_divergence


def logits_of(output: Any) -> Tensor | None:
    logits = getattr(output, "logits", None)
    return logits if isinstance(logits, Tensor) and logits.shape[-1] > 1 else None


def output_mask(model: Any, batch: Batch) -> Tensor | None:
    if isinstance(batch, Mapping) and getattr(getattr(model, "config", None), "is_encoder_decoder", False):
        return batch["labels"] >= 0 if "labels" in batch else batch.get("decoder_attention_mask")
    return padding_mask(batch)


class Judge:
    """Keeps the original's output for some samples."""

    def __init__(self, stage: Stage, samples: Sequence[Batch]) -> None:
        self._stage, self._samples = stage, samples
        with stage.whole():
            results = [(rows.cpu(), are_logits, losses) for rows, are_logits, losses in map(self._result, samples)]
        self._originals = [rows for rows, _, _ in results]
        self._has_logits = results[0][1]
        self._perplexity = _perplexity([losses for _, _, losses in results])

    def measure(self, substitutes: Substitutes) -> Quality:
        sums, losses = torch.zeros(4, dtype=torch.float64, device=self._stage.device), []
        with self._stage.whole(substitutes=substitutes):
            for sample, original in zip(self._samples, self._originals, strict=True):
                rows, _, of_tokens = self._result(sample)
                losses.append(of_tokens)
                for ours, theirs in zip(_pieces(rows), _pieces(original), strict=True):
                    ours, theirs = ours.float(), theirs.to(ours.device).float()
                    same = (ours.argmax(1) == theirs.argmax(1)).sum()
                    sums += torch.stack(
                        [(ours - theirs).square().sum(), theirs.square().sum(), _kl(ours, theirs), same]
                    )
        squared_error, squares, divergence, agreements = sums.tolist()
        error, count = math.sqrt(squared_error / (squares or 1)), max(sum(map(len, self._originals)), 1)
        if not self._has_logits:
            return Quality(error)
        return Quality(error, max(divergence / count, 0), agreements / count, _perplexity(losses), self._perplexity)

    def _result(self, sample: Batch) -> tuple[Tensor, bool, Tensor | None]:
        """The output's rows, whether they are logits, and the loss on each token of the text."""
        model = self._stage.model
        output, mask = self._stage.run(sample), output_mask(model, sample)
        if (logits := logits_of(output)) is None:
            values = [one for name, one in output.items() if name != "loss"] if isinstance(output, Mapping) else output
            return without_padding(first_tensor(values), mask), False, None
        return without_padding(logits, mask), True, _token_losses(model, sample, logits, mask)


def _token_losses(model: Any, sample: Batch, logits: Tensor, mask: Tensor | None) -> Tensor | None:
    if writes_text(model) and (ids := input_ids(sample)) is not None and ids.shape == logits.shape[:-1]:
        logits, labels = logits[:, :-1], ids[:, 1:]
        if mask is not None and mask.shape == ids.shape:
            labels = labels.masked_fill((mask[:, 1:] == 0) | (mask[:, :-1] == 0), -100)
    elif isinstance(sample, Mapping) and isinstance(sample.get("labels"), Tensor) and predicts_tokens(model):
        labels = sample["labels"]
    else:
        return None
    labels = labels.flatten().to(logits.device)
    return torch.nn.functional.cross_entropy(logits.flatten(0, -2).float(), labels, reduction="none")[labels >= 0]


def predicts_tokens(model: Any) -> bool:
    return hasattr(model, "get_output_embeddings") and model.get_output_embeddings() is not None


def _perplexity(losses: Sequence[Tensor | None]) -> float | None:
    known = [one for one in losses if one is not None and len(one)]
    return float(torch.cat(known).double().mean().exp()) if known else None


def _pieces(rows: Tensor) -> Sequence[Tensor]:
    """Logits in float32 would take gigabytes."""
    return torch.split(rows, max(_LOGITS_AT_ONCE // rows.shape[1], 1))


def _kl(ours: Tensor, theirs: Tensor) -> Tensor:
    right = theirs.log_softmax(1, dtype=torch.float32)
    gaps = (right - ours.log_softmax(1, dtype=torch.float32)).masked_fill_(right.isneginf(), 0)
    return gaps.mul_(right.exp_()).sum()


class Divergence(torch.autograd.Function):
    """The mean KL divergence of logits [tokens, vocabulary] from the original's, which it overwrites."""

    @staticmethod
    def forward(context: Any, ours: Tensor, theirs: Tensor) -> Tensor:
        pairs = list(zip(_pieces(ours), _pieces(theirs), strict=True))
        if not context.needs_input_grad[0]:
            return torch.stack([_kl(*pair) for pair in pairs]).sum() / len(ours)
        for our, their in pairs:  # training reads only the gradient
            torch.sub(our.softmax(1, dtype=torch.float32), their.softmax(1, dtype=torch.float32), out=their)
        context.gradient = theirs
        return ours.new_zeros((), dtype=torch.float32)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return context.gradient.mul_(gradient / len(context.gradient)), None
