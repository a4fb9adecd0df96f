"""Judges anyone's result."""

from dataclasses import dataclass
from typing import Literal, Unpack

from . import _core
from ._arrays import Array, borrow, borrow_with_stream
from ._dtypes import dtype_name
from .devices import CPU
from .matrix import Matrix, Source
from .product import make_alike, scale_of
from .quantized import Quantized
from .terms import BoundTerms, Terms, with_scale
from .weight import Precision, Weight


@dataclass(frozen=True)
class JudgedElement:
    """An element of Y, its float64 result, and how far from that rounding can take it."""

    index: tuple[int, ...]
    value: float
    reference: float
    bound: float


@dataclass(frozen=True)
class Diagnosis:
    """The mistake that fits a result, such as "transposed_w", or the honest shortcut, such as "tf32"."""

    cause: str
    is_shortcut: bool
    explanation: str


@dataclass(frozen=True)
class Verification:
    """A verdict: "ok"; "suspect" if rounding could leave this error but rarely comes near; or "wrong".

    Errors that fit a mistake are wrong even if each element is within its own bound, by which the counts go.
    `exact` says that the operands allowed a test without tolerance. `worst` is None only for an empty Y.
    """

    verdict: Literal["ok", "suspect", "wrong"]
    exact: bool
    max_error: float
    worst: JudgedElement | None
    elements: int
    suspect_elements: int
    wrong_elements: int
    explanation: str
    diagnosis: Diagnosis | None

    @property
    def ok(self) -> bool:
        return self.verdict == "ok"

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return f"{self.verdict}: {self.explanation}" + (f" {self.diagnosis.explanation}" if self.diagnosis else "")


def verify(
    w: Weight | Array | Matrix | Quantized,
    x: Array,
    y: Array,
    *,
    ends: Array = None,
    out_dtype: object = None,
    precision: Precision | None = None,
    f16_accumulation: bool = False,
    rounded_partials: int = 0,
    round_before_bias: bool = False,
    sums_through_f32: bool = False,
    diagnose: bool = True,
    **terms: Unpack[Terms],
) -> Verification:
    """Judges every element of Y against the operation in float64, and then what their errors share.

    Y may come from any library or kernel, and the arrays may be on any device. W and X are converted as `matmul`
    converts them.

    Args:
        ends: those of `grouped_matmul`, if Y is its result. No cause is named then.
        out_dtype: the type that Y was rounded to, if it is stored in another. By default that is Y's own type if a
            product writes that, and else float32. Integers count as int8 or int32 only with int8 operands.
        precision: the shortcut that the product was allowed: by default a Weight's own, or none.
        f16_accumulation, rounded_partials, round_before_bias, sums_through_f32: allow the shortcuts that other
            libraries take, as the options of `sievemm verify` do.
        diagnose: names the cause of a result that is not ok, which takes longer. The verdict is the same without it.
    """
    result, stream = borrow_with_stream(y, "Y")
    if isinstance(w, Weight):
        precision = precision or w.precision
        source = Source(w._source(), stream)
    else:
        source = Source(w, stream)
    operand = make_alike(source, borrow(x, "X", stream), stream)
    bound = BoundTerms(with_scale(terms, scale_of(w)), CPU, stream)
    shortcuts = f16_accumulation, rounded_partials, round_before_bias, sums_through_f32
    fields = _core.verify(
        source.matrices,
        source.is_batch,
        operand,
        result,
        bound.core,
        precision or "standard",
        shortcuts,
        None if out_dtype is None else dtype_name(out_dtype),
        diagnose,
        stream,
        None if ends is None else borrow(ends, "ends", stream),
    )
    fields["worst"] = fields["worst"] and JudgedElement(**fields["worst"])
    fields["diagnosis"] = fields["diagnosis"] and Diagnosis(**fields["diagnosis"])
    return Verification(**fields)
