"""A weight matrix as it is stored."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from . import _core
from ._arrays import NUMPY, Array, borrow, borrow_with_stream, converted, is_scipy_sparse, library_of, moved
from ._dtypes import dtype_name
from .devices import CPU
from .errors import InputError
from .quantized import Quantized

Form: TypeAlias = Literal["dense", "bitmask", "csr"]


class Scale(NamedTuple):
    values: _core.Tensor  # f32, on the host
    is_by_column: bool


def row_scale(w: "Array | Matrix | Quantized") -> _core.Tensor | None:
    """The `w_scale` that W brings along."""
    scale = w._read_scale() if isinstance(w, Matrix) else None
    if scale is not None and scale.is_by_column and scale.values.shape != (1,):
        raise InputError("W has a scale for each column, but a product's scales go with the rows. Pass W.T.")
    return scale and scale.values


class Matrix:
    """A matrix in host memory, in one of the forms that a file can hold. It serves wherever a weight is asked for.

    `Matrix(w)` shares the memory of a 2-D array or of a scipy.sparse CSR matrix, so don't change that meanwhile.

    An 8-bit weight of a checkpoint comes with its `scale`, which `matmul`, `pack`, `verify`, `prune` and `save` heed.
    """

    _read_scale: Callable[[], "Scale | None"] = staticmethod(lambda: None)  # on demand, since it may be refused

    def __init__(self, w: "Array | Matrix") -> None:
        if isinstance(w, Quantized):
            raise InputError("W is quantised, and a Matrix holds plain values. Pass w.dequantize().")
        self._matrix: _core.Matrix = Source(w).on_host().only()
        if isinstance(w, Matrix):
            self._read_scale = w._read_scale

    @classmethod
    def _wrap(cls, matrix: _core.Matrix) -> Self:
        self = cls.__new__(cls)
        self._matrix = matrix
        return self

    def _with(self, matrix: _core.Matrix) -> "Matrix":
        """Other values for the same weights."""
        other = self._wrap(matrix)
        other._read_scale = self._read_scale
        return other

    @property
    def scale(self) -> Array | None:
        """What the stored values are multiplied by: float32, one number or one for each of the layer's outputs."""
        scale = self._read_scale()
        return None if scale is None else NUMPY.adopt(scale.values)

    @property
    def shape(self) -> tuple[int, int]:
        return self._matrix.rows, self._matrix.columns

    @property
    def dtype(self) -> str:
        """sievemm's name for the type, such as "bf16"."""
        return self._matrix.dtype

    @property
    def form(self) -> Form:
        return self._matrix.form

    @property
    def T(self) -> "Matrix":
        """The transpose: a view of a dense matrix, and a CSR copy of a sparse one."""
        other = self._wrap(self._matrix.transposed())
        read = self._read_scale
        other._read_scale = lambda: (scale := read()) and scale._replace(is_by_column=not scale.is_by_column)
        return other

    def astype(self, dtype: object) -> "Matrix":
        """The same form. Floats round to nearest even; an overflow, or a changed integer value, is an InputError."""
        return self._with(self._matrix.with_dtype(dtype_name(dtype)))

    def to_form(self, form: Form) -> "Matrix":
        """The sparse forms leave out every zero, so a -0 comes back as +0."""
        return self._with(self._matrix.to_form(form))

    def to_dense(self, like: Array = None) -> Array:
        """The stored values, in the library of `like` or else in NumPy. They are read-only if they share the memory."""
        return library_of(like).adopt(self._matrix.to_dense())

    def to_scipy(self) -> Any:
        """A scipy.sparse.csr_array. The floats narrower than float32, which SciPy lacks, are widened to it."""
        is_narrow = self.dtype in ("f16", "bf16") or self.dtype.startswith("e")
        csr = self._matrix.to_form("csr").with_dtype("f32" if is_narrow else self.dtype)
        parts = {name: NUMPY.adopt(part) for name, part in csr.parts().items()}
        offsets = np.append(parts["row_offsets"], len(parts["columns"]))
        arrays = parts["compressed"], parts["columns"], offsets
        return importlib.import_module("scipy.sparse").csr_array(arrays, shape=self.shape, copy=True)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        dense = self.to_dense()
        return dense.astype(dtype or dense.dtype, copy=bool(copy))

    def __repr__(self) -> str:
        return f"Matrix(shape={self.shape}, dtype={self.dtype!r}, form={self.form!r})"


@dataclass(frozen=True)
class Statistics:
    """+0 and -0 are zeros, and NaN is not. `is_2_4`: no aligned four along a row hold more than two nonzeros."""

    elements: int
    nonzeros: int
    sparsity: float
    is_2_4: bool


def statistics(w: Array | Matrix | Quantized) -> Statistics:
    """Counts the zeros of a matrix, on the host."""
    return Statistics(**_core.statistics(Source(w).on_host().only()))


class Source:
    """Whatever was passed as W, as the library's matrices."""

    def __init__(self, w: Array | Matrix | Quantized, stream: int | None = None) -> None:
        self.stream = stream or 0
        self._dense: _core.Tensor | None = None
        self._is_stack = isinstance(w, Quantized) and len(w.shape) == 3
        self._origin = w._device if isinstance(w, Quantized) else None
        if isinstance(w, Matrix | Quantized):
            self.matrices = _core.unstacked(w._matrix)
        elif is_scipy_sparse(w):
            self.matrices = [_from_scipy(w)]
        elif isinstance(w, list | tuple) and any(row_scale(one) is not None for one in w):
            raise InputError(
                "W is a list of matrices that come with scales, which a batch would lose. Pass each alone."
            )
        elif stream is None:
            dense, self.stream = borrow_with_stream(w, "W")
            self._hold(dense)
        else:
            self._hold(borrow(w, "W", stream))

    def _hold(self, dense: _core.Tensor) -> None:
        self._dense = dense
        self.matrices = _core.matrices_of(dense, self.stream)
        if not self.matrices:
            raise InputError(f"W is {dense.shape}, a batch without a matrix. Give it one or more.")

    @property
    def is_batch(self) -> bool:
        return self._is_stack or (self._dense is not None and len(self._dense.shape) == 3)

    @property
    def dtype(self) -> str:
        return self.matrices[0].dtype

    @property
    def device(self) -> int:
        return self.matrices[0].device if self._dense is None else self._dense.device

    @property
    def home(self) -> int:
        """Where it is packed by default. Quantised weights are on the host, but may have come from a GPU."""
        return self.device if self._origin is None else self._origin

    def only(self) -> _core.Matrix:
        if self.is_batch:
            raise InputError(f"W is a batch of {len(self.matrices)}, but this takes one matrix. Pass each in turn.")
        return self.matrices[0]

    def on_host(self) -> Self:
        if self._dense is not None and self.device != CPU:
            self._hold(moved(self._dense, CPU, self.stream))
        return self

    def convert(self, dtype: str) -> None:
        if self._dense is None:
            self.matrices = [matrix.with_dtype(dtype) for matrix in self.matrices]
        elif dtype != self.dtype:
            self._hold(converted(self._dense, dtype, self.stream))


def _from_scipy(w: Any) -> _core.Matrix:
    if w.ndim != 2 or w.shape[1] > 2**32:
        raise InputError(f"W is {w.shape}, but a sparse W has two dimensions and at most 2**32 columns. Reshape it.")
    csr = w.tocsr()
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    entries = csr.indptr[-1]
    columns = np.ascontiguousarray(csr.indices[:entries])
    columns = columns.view(np.uint32) if columns.itemsize == 4 else columns.astype(np.uint32)
    parts = columns, csr.indptr[:-1].astype(np.int64), np.ascontiguousarray(csr.data[:entries])
    return _core.from_csr(csr.shape[0], csr.shape[1], *(borrow(part, "W") for part in parts))
