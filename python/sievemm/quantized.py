"""Weights of 4 or 8 bits, with their scales."""

from typing import Any, Literal, TypeAlias

from . import _core
from ._arrays import NUMPY, Array, Library, moved
from ._dtypes import dtype_name
from .devices import CPU

WeightFormat: TypeAlias = Literal["int4", "int8", "e4m3", "mxfp4", "nvfp4"]
Group: TypeAlias = int | str


class Quantized:
    """A matrix or a stack of them in host memory, where W[i, j] = scale * (code - zero point).

    `quantize` makes one, and `save` and `load` keep it as it is. It serves as W in `pack`, `matmul`, `verify`, `check`
    and `statistics`.
    """

    def __init__(self, matrix: _core.Matrix, library: Library = NUMPY, device: int = CPU) -> None:
        self._matrix, self._library, self._device = matrix, library, device
        self._facts = _core.quantization_of(matrix)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._facts["shape"])

    @property
    def dtype(self) -> str:
        """The type of the weights that it was made from, which is X's unless `pack` is given another."""
        return self._matrix.dtype

    @property
    def format(self) -> WeightFormat:
        name: WeightFormat = self._facts["format"]
        return name

    @property
    def group(self) -> Group:
        """What shares a scale: a count of weights along k, "row", "matrix" or "block"."""
        name: str = self._facts["group"]
        return int(name) if name.isdigit() else name

    @property
    def zero_points(self) -> bool:
        return bool(self._facts["zero_points"])

    @property
    def nbytes(self) -> int:
        """Of its codes, scales and zero points."""
        return int(self._facts["nbytes"])

    def dequantize(self, dtype: object = "f32") -> Array:
        """The real values, in the library and on the device of what was quantised. From a file, they are NumPy's."""
        return self._library.adopt(moved(_core.dequantize(self._matrix, dtype_name(dtype)), self._device, 0))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Quantized":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, _core.to_plain_parts(self._matrix)

    def __repr__(self) -> str:
        return f"Quantized(shape={self.shape}, dtype={self.dtype!r}, format={self.format!r}, group={self.group!r})"


def _restore(description: str, parts: dict[str, Any]) -> Quantized:
    return Quantized(_core.from_plain_parts(description, parts))
