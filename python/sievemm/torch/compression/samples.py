"""Cuts a user's batches into samples, keeps some out of the calibration, and joins the rest into steps."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_map_only

from ...errors import InputError
from ..calibration import Batch, require_batches
from .stage import Stage

STEP_TOKENS = 4096
_MIN_STEPS = 32  # in a pass. A small calibration gains more from many steps than from large ones
_MAX_HELD_OUT = 16
_TOKENS_OF_AN_IMAGE = 256


def samples_of(batches: Iterable[Batch], what: str) -> list[Batch]:
    """One for each row. A batch stays whole unless all its tensors have the same rows."""
    require_batches(batches, what)
    if isinstance(batches, Tensor) and batches.ndim == 2:  # its rows would lack the dimension of the batch
        batches = [batches]
    samples: list[Batch] = []
    for batch in batches:
        plain = dict(batch) if isinstance(batch, Mapping) else batch
        if not _tensors(plain):
            raise InputError(
                f"A batch of the {what} is a {type(batch).__name__} without tensors, but the model takes tensors. For "
                "text, use token_windows(tokenizer, text)."
            )
        plain = tree_map_only(Tensor, lambda one: one.detach().to("cpu", copy=True), plain)
        rows = _rows(plain)
        samples += [plain] if rows is None else [_row(plain, row) for row in range(rows)]
    if not samples:
        raise InputError(f"The {what} is empty. Give at least one batch.")
    return samples


def require_fit(stage: Stage, samples: Sequence[Batch], what: str) -> None:
    """Before the long work. On a GPU, a token that the model lacks would also end the process."""
    model: Any = stage.model
    if getattr(model, "main_input_name", None) == "input_ids":
        size = model.get_input_embeddings().weight.shape[0]
        for ids in (one for one in map(input_ids, samples) if one is not None and not one.is_floating_point()):
            if len(unknown := ids[(ids < 0) | (ids >= size)]):
                raise InputError(
                    f"The {what} has token {int(unknown[0])}, but the model has {size}. Use its tokenizer."
                )
    try:
        with stage.whole():
            stage.run(max(samples, key=tokens_in))
    except torch.OutOfMemoryError:
        raise
    except (TypeError, ValueError, IndexError, RuntimeError) as error:
        raise InputError(
            f"The model can't run on a batch of the {what} ({error}). A batch is a tensor, or a tuple or mapping of "
            "all the arguments that the model needs, such as a decoder's input."
        ) from error


def input_ids(batch: Batch) -> Tensor | None:
    """For a model that takes tokens."""
    return batch.get("input_ids") if isinstance(batch, Mapping) else _tensors(batch)[0]


def _tensors(batch: Batch) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(batch) if isinstance(leaf, Tensor)]


def _rows(batch: Batch) -> int | None:
    tensors = _tensors(batch)
    sizes = {one.shape[:1] for one in tensors}
    has_only_rows = len(sizes) == 1 and all(isinstance(leaf, Tensor | bool | None) for leaf in tree_leaves(batch))
    return len(tensors[0]) if has_only_rows and tensors[0].ndim > 1 else None


def _row(batch: Batch, row: int) -> Batch:
    cut: Batch = tree_map_only(Tensor, lambda one: one[row : row + 1], batch)
    return cut


def tokens_in(batch: Batch) -> int:
    """Roughly, where its input is no text."""
    first = _tensors(batch)[0]
    if not first.is_floating_point():
        return first.numel()
    return len(first) * _TOKENS_OF_AN_IMAGE if first.ndim > 3 else first.shape[:-1].numel()


def split(samples: Sequence[Batch]) -> tuple[list[Batch], list[Batch]]:
    """Those to calibrate on, and an eighth at most to measure on. No sample is in both, even if it came twice."""
    count = min(max(len(samples) // 8, 1), _MAX_HELD_OUT)
    held_out = [samples[(2 * i + 1) * len(samples) // (2 * count)] for i in range(count)]
    rest = [one for one in samples if not any(_are_equal(one, other) for other in held_out)]
    return (rest, held_out) if rest else (list(samples), [])


def _are_equal(one: Batch, other: Batch) -> bool:
    ones, others = _tensors(one), _tensors(other)
    return len(ones) == len(others) and all(map(torch.equal, ones, others))


def joined(samples: Sequence[Batch], device: torch.device) -> list[Batch]:
    """Batches of samples that have one shape, in an order that the seed decides."""
    limit = min(STEP_TOKENS, sum(map(tokens_in, samples)) // _MIN_STEPS)
    kinds: dict[str, list[Batch]] = defaultdict(list)
    batches: list[Batch] = []
    shuffler = torch.Generator().manual_seed(torch.initial_seed())
    for index in torch.randperm(len(samples), generator=shuffler, device="cpu").tolist():
        leaves, structure = tree_flatten(sample := samples[index])
        shapes = [(leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        waiting = kinds[f"{structure}{shapes}"]
        waiting.append(sample)
        if _rows(sample) is None or (len(waiting) + 1) * tokens_in(sample) > limit:
            batches.append(tree_map(_join, *waiting))
            waiting.clear()
    batches += [tree_map(_join, *waiting) for waiting in kinds.values() if waiting]
    # Token ids are small, and each copy to a GPU makes the host wait for it.
    moved: list[Batch] = tree_map_only(Tensor, lambda one: one if one.is_floating_point() else one.to(device), batches)
    return moved


def _join(*leaves: Any) -> Any:
    return torch.cat(leaves) if isinstance(leaves[0], Tensor) and len(leaves) > 1 else leaves[0]
