"""Sets weights to zero, and checks a pattern."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from . import _core
from ._arrays import Array, is_scipy_sparse, library_of, moved
from .devices import CPU
from .errors import InputError
from .matrix import Matrix, Source, row_scale
from .quantized import Quantized

Pattern: TypeAlias = Literal["2:4", "1:2"]


def prune(
    w: Array | Matrix,
    sparsity: float | None = None,
    *,
    per: Literal["matrix", "row"] = "matrix",
    pattern: Pattern | None = None,
    method: Literal["strip", "tile"] = "strip",
) -> Array:
    """A copy of W[m,k], of its kind and on its device, that keeps the largest magnitudes. Give a sparsity or a pattern.

    Args:
        sparsity: the share of weights to set to zero, from 0 to 1. Zeros that are there already count.
        per: whether that is a share of the matrix or of each row.
        pattern: "2:4" keeps two of each four along a row, and "1:2" one of each two.
        method: "strip" looks at each group alone. "tile" gives the transpose the pattern too.
    """
    if (sparsity is None) == (pattern is None):
        raise InputError("prune takes a sparsity or a pattern. Give one of them, such as sparsity=0.5.")
    if (pattern is not None and per != "matrix") or (pattern is None and method != "strip"):
        raise InputError("`per` goes with a sparsity, and `method` with a pattern. Drop the one that does not apply.")
    if isinstance(w, Matrix) and (scale := row_scale(w)) is not None:

        def survivors(real: _core.Matrix) -> _core.Tensor:
            kept: _core.Tensor = prune(
                Matrix._wrap(real), sparsity, per=per, pattern=pattern, method=method
            )._matrix.to_dense()
            return kept.convert(kept.dtype)

        return w._with(_core.matrices_of(_core.prune_scaled(w._matrix, scale, survivors), 0)[0])
    source, library = Source(w), library_of(w)
    matrix, device = source.only(), source.device
    if pattern is None:
        assert sparsity is not None
        result = moved(_core.prune_to_sparsity(source.on_host().only(), sparsity, per), device, source.stream)
    else:
        shape = matrix.rows, matrix.columns
        is_array = not (isinstance(w, Matrix) or is_scipy_sparse(w))
        array, result = library.empty(shape, matrix.dtype, device) if is_array else (None, _empty_like(matrix))
        _core.prune_to_pattern(matrix, result, pattern, method, source.stream)
        if array is not None:
            return array
        _core.synchronize(device, source.stream)
    if isinstance(w, Matrix):
        return Matrix._wrap(_core.matrices_of(result, 0)[0])
    if is_scipy_sparse(w):
        return type(w)(Matrix._wrap(_core.matrices_of(result, 0)[0]).to_scipy())
    return library.adopt(result)


def _empty_like(matrix: _core.Matrix) -> _core.Tensor:
    return _core.empty(matrix.dtype, (matrix.rows, matrix.columns), CPU)


@dataclass(frozen=True)
class PatternCheck:
    """How many of the groups break the pattern. `first` has the row and first column of up to ten, in row order."""

    pattern: Pattern
    groups: int
    violations: int
    first: tuple[tuple[int, int], ...]
    explanation: str

    @property
    def ok(self) -> bool:
        return self.violations == 0

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.explanation


def check(w: Array | Matrix | Quantized, pattern: Pattern = "2:4") -> PatternCheck:
    """Finds the groups of W[m,k] that have too many nonzeros. A last, short group counts as padded with zeros."""
    source = Source(w)
    return PatternCheck(**_core.check(source.only(), pattern, source.stream))
