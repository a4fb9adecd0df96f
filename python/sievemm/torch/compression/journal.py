"""Keeps each finished part of the work in a folder, so that an interrupted run can go on.

The files are safetensors and JSON, which hold no code.
"""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...errors import InputError
from .weights import Changes, Compressed

_SETTINGS = "sievemm-compress.json"
_PREFIX = "sievemm-part-"
_VECTOR = "vector"


def digest(named: Iterable[tuple[str, Any]]) -> str:
    """Of tensors and plain values."""
    total = hashlib.sha256()
    for name, one in named:
        is_tensor = isinstance(one, Tensor)
        total.update(repr((name, one.dtype, tuple(one.shape)) if is_tensor else (name, one)).encode())
        if is_tensor:
            total.update(one.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
    return total.hexdigest()


class Journal:
    """Without a folder it keeps nothing."""

    def __init__(self, folder: str | os.PathLike[str] | None, describe: Callable[[], dict[str, str]]) -> None:
        """`describe` gives all that the result depends on, by the names that a message calls it."""
        self._folder = None if folder is None else Path(folder)
        if self._folder is None:
            return
        settings, file = describe(), self._folder / _SETTINGS
        self._run = digest(settings.items())
        if file.exists() and any(self._folder.glob(f"{_PREFIX}*.safetensors")):
            self._require_same(file, settings)
            return
        if self._folder.exists() and not (self._folder.is_dir() and all(map(_is_ours, self._folder.iterdir()))):
            raise InputError(f"{self._folder} holds something else than a run to resume. Name a new or empty folder.")
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds weights, and what they tell of the text
        self._write(file, lambda place: place.write_text(json.dumps(settings, indent=2)))

    def _require_same(self, file: Path, settings: dict[str, str]) -> None:
        try:
            stored = dict(json.loads(file.read_bytes()))
        except (ValueError, TypeError, RecursionError):
            raise InputError(f"{file} is damaged. Delete {self._folder} to start again.") from None
        if other := [name for name, value in settings.items() if stored.get(name) != value]:
            raise InputError(
                f"{self._folder} is of a run with another {' and '.join(other)}, so this one can't resume from it. "
                "Repeat that run, or delete the folder to start again."
            )

    def has(self, part: str) -> bool:
        return self._folder is not None and self._file(part).exists()

    def tensors(self, part: str, make: Callable[[], Mapping[str, Tensor]]) -> Mapping[str, Tensor]:
        """Reads them if they were kept, and otherwise makes and keeps them."""
        if self._folder is None:
            return make()
        from safetensors import SafetensorError, safe_open
        from safetensors.torch import save_file

        file = self._file(part)
        if not file.exists():
            made = {name: one.cpu().contiguous() for name, one in make().items()}
            self._write(file, lambda place: save_file(made, place, {"sha256": self._checksum(part, made)}))
            return made
        try:
            with safe_open(file, "pt") as opened:
                kept = {name: opened.get_tensor(name).clone() for name in opened.keys()}  # noqa: SIM118
                if (opened.metadata() or {}).get("sha256") == self._checksum(part, kept):
                    return kept
        except SafetensorError:
            pass
        raise InputError(f"{file} is damaged, or of another run. Delete it, and that part is done again.")

    def changes(self, part: str, make: Callable[[], Changes]) -> Changes:
        return make() if self._folder is None else _changes_of(self.tensors(part, lambda: _tensors_of(make())))

    def _checksum(self, part: str, tensors: Mapping[str, Tensor]) -> str:
        return digest([(part, self._run), *sorted(tensors.items())])

    def _file(self, part: str) -> Path:
        assert self._folder is not None
        return self._folder / f"{_PREFIX}{digest([(part, None)])[:16]}.safetensors"

    def _write(self, file: Path, write: Callable[[Path], object]) -> None:
        """Whole or not at all."""
        unfinished = file.with_name(f"{_PREFIX}unfinished")
        write(unfinished)
        unfinished.replace(file)


def discard(folder: Path) -> None:
    """Deletes a journal, and nothing else that lies in its folder."""
    for file in filter(_is_ours, list(folder.iterdir())):
        file.unlink()
    if not any(folder.iterdir()):
        folder.rmdir()


def _is_ours(file: Path) -> bool:
    return file.name == _SETTINGS or file.name.startswith(_PREFIX)


def _tensors_of(changes: Changes) -> dict[str, Tensor]:
    parts = {
        f"{part}:{name}": one for name, weight in changes.weights.items() for part, one in weight.tensors().items()
    }
    return parts | {f"{_VECTOR}:{name}": one for name, one in changes.vectors.items()}


def _changes_of(tensors: Mapping[str, Tensor]) -> Changes:
    weights: dict[str, dict[str, Tensor]] = defaultdict(dict)
    vectors = {}
    for key, tensor in tensors.items():
        part, _, name = key.partition(":")
        if part == _VECTOR:
            vectors[name] = tensor
        else:
            weights[name][part] = tensor
    return Changes({name: Compressed.of_tensors(parts) for name, parts in weights.items()}, vectors)
