"""The files and checkpoint folders that the command reads and writes."""

import os
from collections.abc import Iterator, Mapping
from functools import cache, cached_property, partial
from typing import Any, TypeAlias

from . import _core
from ._arrays import NUMPY, Array, borrow_with_stream, is_scipy_sparse, moved
from .devices import CPU
from .errors import InputError
from .matrix import Matrix, Scale, Source
from .quantized import Quantized
from .weight import Weight

Path: TypeAlias = str | os.PathLike[str]


class Tensors(Mapping[str, "Array | Matrix | Quantized"]):
    """An open file or checkpoint folder. A tensor is checked and mapped when it is asked for, and is never expanded.

    One of two dimensions is a `Matrix`, and any other a read-only NumPy array. A quantised one is a `Quantized`.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._reader = path, _core.FileReader(path)
        self._is_checkpoint = _core.names_a_checkpoint(path)
        self._names = dict.fromkeys(self._reader.names())

    @property
    def metadata(self) -> dict[str, str]:
        """That of a safetensors file, without the packed format's own entries."""
        return self._reader.metadata()

    def __getitem__(self, name: str) -> "Array | Matrix | Quantized":
        if name not in self._names:
            raise KeyError(name)
        stored = self._reader.read(name)
        return self._matrix(name, stored) if isinstance(stored, _core.Matrix) else NUMPY.adopt(stored)

    def _matrix(self, name: str, stored: _core.Matrix) -> Matrix | Quantized:
        if stored.is_quantized:
            return Quantized(stored)
        matrix = Matrix._wrap(stored)
        if self._is_checkpoint and stored.dtype not in ("f16", "bf16", "f32", "f64"):
            matrix._read_scale = cache(partial(self._scale, name))
        return matrix

    @cached_property
    def _checkpoint(self) -> _core.CheckpointReader:
        return _core.CheckpointReader(self._path)

    def _scale(self, name: str) -> Scale | None:
        scales = self._checkpoint.scales(name)
        return scales and Scale(scales[0], self._checkpoint.is_transposed(name))

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def load(path: Path) -> Tensors:
    """Opens a .safetensors, .npy, .npz, .mtx or .smtx file, or a checkpoint folder, packed or not.

    A .npy, .mtx or .smtx file may be gzipped.
    """
    return Tensors(path)


def load_matrix(path: Path) -> Any:
    """The only tensor of a file, or the one that "PATH:NAME" names, as a `Matrix` or a `Quantized`."""
    tensors = Tensors(path)
    name = tensors._reader.only_name()
    return tensors._matrix(name, tensors._reader.read_matrix(name))


def save(
    path: Path,
    tensors: "Mapping[str, Array | Matrix | Quantized | Weight] | Array | Matrix | Quantized | Weight",
    *,
    packed: bool = True,
    metadata: Mapping[str, str] | None = None,
) -> int:
    """Writes a file in the format of its extension, whole or not at all, and returns its size in bytes.

    Args:
        tensors: by name. One that comes alone is named "weight". Names that would load as the parts of one
            weight, such as "w_orig" and "w_mask", are refused.
        packed: stores each matrix of a .safetensors or .mtx file in its smallest form. Otherwise all are dense.
            A `Quantized` is kept as it is either way.
    """
    if is_scipy_sparse(tensors) or not isinstance(tensors, Mapping):  # SciPy's dok_array is a dict
        tensors = {"weight": tensors}
    packed = packed and os.fsdecode(path).lower().endswith((".safetensors", ".mtx"))
    for text in (*tensors, *(metadata or {}), *(metadata or {}).values()):
        if not isinstance(text, str) or text.encode(errors="replace").decode() != text:
            raise InputError(
                f"save: Names and metadata must be text that UTF-8 can hold, and {text!r} is not. Convert it."
            )
    stored = {name: _stored(tensor, name, packed) for name, tensor in tensors.items()}
    for name, tensor in tensors.items():
        has_own_scales = any(other in tensors for other in (f"{name}_scale", f"{name}_scale_inv"))
        if not has_own_scales and (scale := _scale_of(tensor)) is not None:
            if _core.bit_width(stored[name].dtype) != 8:
                raise InputError(
                    f"save: {name!r} has a scale, which only 8-bit values keep in a file. Save it as it was."
                )
            stored[f"{name}_scale"] = scale
    return _core.write_file(path, stored, dict(metadata or {}))


def _scale_of(value: "Array | Matrix | Quantized | Weight") -> _core.Tensor | None:
    if isinstance(value, Weight):
        return value._scale and moved(value._scale, CPU, 0)
    scale = value._read_scale() if isinstance(value, Matrix) else None
    return scale and scale.values


def _stored(value: "Array | Matrix | Quantized | Weight", name: str, packed: bool) -> _core.Tensor | _core.Matrix:
    if isinstance(value, Weight) and value.format:
        return value._packed.unpack_quantized()
    if isinstance(value, Quantized):
        return value._matrix
    if isinstance(value, Matrix) or is_scipy_sparse(value):
        matrix = Source(value).only()
        return matrix if packed else matrix.to_dense()
    tensor, stream = (value._unpack(), 0) if isinstance(value, Weight) else borrow_with_stream(value, name)
    tensor = moved(tensor, CPU, stream)
    return _core.matrices_of(tensor, 0)[0] if packed and len(tensor.shape) == 2 else tensor
