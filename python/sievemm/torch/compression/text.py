"""A user's text file, as batches for a model."""

import unicodedata
from pathlib import Path
from typing import Any

import torch

from ...errors import InputError
from ..calibration import Batch
from .writing import window_length

_MIN_WINDOWS, _MIN_LENGTH = 8, 8


def read_text(path: Path) -> str:
    """The same whatever its byte order mark, line ends and form of accents, and without blanks that end a line."""
    try:
        text = unicodedata.normalize("NFC", path.read_text("utf-8"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give a text file.") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: Byte {error.start} is not UTF-8. Save the text as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path}: It has NUL bytes, as a binary file or UTF-16 has. Save the text as UTF-8.")
    lines = text.replace("\ufeff", "").split("\n")
    if not (text := "\n".join(line.rstrip(" \t") for line in lines).strip("\n")):
        raise InputError(f"{path}: It has no text. Give a few pages or more.")
    return text


def batches_of(path: Path, text: str, tokenizer: Any, model: Any, most: int) -> list[Batch]:
    """Windows that are spread evenly over the text, each between the special tokens that the tokenizer adds."""
    ids = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
    if len(ids) < _MIN_WINDOWS * _MIN_LENGTH:
        raise InputError(f"{path}: It has only {len(ids)} tokens. Give a few pages or more.")
    marked = tokenizer("a", return_special_tokens_mask=True)
    plain = [place for place, is_special in enumerate(marked["special_tokens_mask"]) if not is_special]
    before, after = marked["input_ids"][: plain[0]], marked["input_ids"][plain[-1] + 1 :]
    longest = min(window_length(model), tokenizer.model_max_length) - len(before) - len(after)
    length = min(longest, len(ids) // _MIN_WINDOWS)
    available = len(ids) // length
    count = min(most, available)
    windows = [ids[i * available // count * length :][:length] for i in range(count)]

    def row(part: list[int]) -> torch.Tensor:
        return torch.tensor([before + part + after])

    if not getattr(model.config, "is_encoder_decoder", False):
        return [row(window) for window in windows]
    return [{"input_ids": row(one[: length // 2]), "labels": row(one[length // 2 :])} for one in windows]
