"""The product."""

from collections.abc import Callable
from typing import TypeAlias, Unpack

from . import _core
from ._arrays import Array, borrow, borrow_to_write, borrow_with_stream, converted, is_out_of_order, library_of, moved
from ._dtypes import dtype_name, multipliable
from .devices import CPU, device_name
from .errors import InputError
from .matrix import Matrix, Source, row_scale
from .quantized import Quantized
from .terms import BoundTerms, Terms, with_scale
from .weight import Weight, pack_source

TileShape: TypeAlias = tuple[int, int, int]
_Launch: TypeAlias = Callable[[_core.Tensor, _core.Tensor, _core.Terms, int], None]


def matmul(
    w: Weight | Array | Matrix | Quantized,
    x: Array,
    *,
    out: Array = None,
    out_dtype: object = None,
    **terms: Unpack[Terms],
) -> Array:
    """Y[..., m] = X[..., k] @ W[m,k].T with the keywords of `Terms`, as the kind of array and on the device of X.

    With PyTorch and CuPy it only queues work on X's library's current stream, unless another operand belongs to
    a library with another stream: then it waits for the result. A backward pass through it fails: see `sievemm.torch`.

    Args:
        w: a `Weight`. Anything else is packed for this one call, in the narrowest type that holds both W and X.
        x: in W's type, with any strides. With a batch of matrices, its first dimension is the batch. If it is on the
            host and W on a GPU, it is copied there, and Y is copied back.
        out: receives Y, and is returned. It may be `c`.
        out_dtype: by default X's type; bf16 for fp8, and s32 for s8.
    """
    tensor, stream = borrow_with_stream(x, "X")
    is_temporary = not isinstance(w, Weight)
    if isinstance(w, Weight):
        packed, operand = w._packed, operand_for(w, tensor, stream)
    else:
        source = Source(w, stream)
        operand = make_alike(source, tensor, stream)
        packed = pack_source(source, tensor.device if source.device == CPU else source.device)._packed

    def launch(x: _core.Tensor, y: _core.Tensor, terms: _core.Terms, stream: int) -> None:
        _core.matmul(packed, x, y, terms, stream)

    wait = is_temporary or operand is not tensor
    return _run(launch, packed, scale_of(w), x, operand, stream, out, out_dtype, terms, wait)


def grouped_matmul(
    w: Weight, x: Array, ends: Array, *, out: Array = None, out_dtype: object = None, **terms: Unpack[Terms]
) -> Array:
    """Each matrix of W[experts, m, k] multiplies its own tokens of X[tokens, k]. The keywords are those of `matmul`.

    Args:
        x: sorted by expert.
        ends: int32 [experts], where each expert's tokens end. Rows of Y past the last end are not written. A GPU
            reads them itself, so a CUDA graph can replay the call with others.
    """
    if not isinstance(w, Weight):
        raise TypeError(f"grouped_matmul takes a Weight, not a {type(w).__name__}. Pass sievemm.pack(w).")
    tensor, stream = borrow_with_stream(x, "X")
    operand, bounds = operand_for(w, tensor, stream), borrow(ends, "ends", stream)

    def launch(x: _core.Tensor, y: _core.Tensor, terms: _core.Terms, stream: int) -> None:
        _core.grouped_matmul(w._packed, x, bounds, y, terms, stream)

    return _run(launch, w._packed, w._scale, x, operand, stream, out, out_dtype, terms, operand is not tensor)


class Plan:
    """A kernel that is chosen and compiled ahead, for up to `tokens` tokens. A CUDA graph can capture its first run.

    Args:
        x_dtype: for an fp8 X that has the other fp8 type than W.
        threads: on the CPU. 0 follows OpenMP.
        block, warp, instruction, stages, split_k: a GPU's tile shape, as on the command line.
            The planner picks what is left out.
    """

    def __init__(
        self,
        w: Weight,
        tokens: int = 1,
        *,
        x_dtype: object = None,
        threads: int = 0,
        block: TileShape | None = None,
        warp: TileShape | None = None,
        instruction: TileShape | None = None,
        stages: int | None = None,
        split_k: int | None = None,
    ) -> None:
        if not isinstance(w, Weight):
            raise TypeError(f"A Plan takes a Weight, not a {type(w).__name__}. Pass sievemm.pack(w).")
        dtype = _core.operand_type(w.dtype) if x_dtype is None else dtype_name(x_dtype)
        self._weight = w
        self._plan = _core.Plan(w._packed, tokens, dtype, threads, block, warp, instruction, stages, split_k)

    @property
    def kernel(self) -> str:
        """The kernel and its config, in words."""
        return self._plan.kernel

    @property
    def workspace_bytes(self) -> int:
        """The scratch memory that a run may need on a GPU."""
        return self._plan.workspace_bytes

    def run(
        self, x: Array, *, out: Array = None, out_dtype: object = None, workspace: Array = None, **terms: Unpack[Terms]
    ) -> Array:
        """As `matmul`. Without a `workspace` of `workspace_bytes`, a GPU takes one from a pool, in stream order."""
        tensor, stream = borrow_with_stream(x, "X")
        operand = operand_for(self._weight, tensor, stream)
        scratch = None if workspace is None else borrow_to_write(workspace, "The workspace", stream)
        if scratch is not None and scratch.device != self._weight._packed.device:
            raise InputError(
                f"The workspace is on {device_name(scratch.device)} and W on {self._weight.device}. Move it."
            )

        def launch(x: _core.Tensor, y: _core.Tensor, terms: _core.Terms, stream: int) -> None:
            self._plan.run(x, y, terms, scratch, stream)

        packed = self._weight._packed
        wait = operand is not tensor or is_out_of_order(workspace, library_of(x), packed.device, stream)
        return _run(launch, packed, self._weight._scale, x, operand, stream, out, out_dtype, terms, wait)


def scale_of(w: Weight | Array | Matrix | Quantized) -> _core.Tensor | None:
    return w._scale if isinstance(w, Weight) else row_scale(w)


def operand_for(w: Weight, x: _core.Tensor, stream: int) -> _core.Tensor:
    """X for a packed W. Only float32 weights change it, since nothing else holds what has no product."""
    return converted(x, multipliable(x.dtype, "X", 2), stream) if w.dtype == "f32" else x


def make_alike(w: Source, x: _core.Tensor, stream: int) -> _core.Tensor:
    """Converts an unpacked W, and returns X, in the types that they are multiplied in."""
    w_dtype, x_dtype = _core.common_types(w.matrices[0], multipliable(w.dtype, "W", 2), multipliable(x.dtype, "X", 2))
    w.convert(w_dtype)
    return converted(x, x_dtype, stream)


def _run(
    launch: _Launch,
    w: _core.Weight,
    scale: _core.Tensor | None,
    like: Array,
    x: _core.Tensor,
    stream: int,
    out: Array,
    out_dtype: object,
    terms: Terms,
    wait: bool,
) -> Array:
    """`wait` is for memory that is dropped on return, and so must not be in use then."""
    if x.device not in (CPU, w.device):
        where = device_name(x.device)
        raise InputError(f"X is on {where} and W on {device_name(w.device)}. Pack W with device='{where}', or move X.")
    library, bound = library_of(like), BoundTerms(with_scale(terms, scale), w.device, stream)
    dtype = _core.output_types(w.dtype)[0] if out_dtype is None else dtype_name(out_dtype)
    if scale is not None and out_dtype is None and dtype == "s32":  # W stands for real numbers
        dtype = "f32"
    shape = (*x.shape[:-1], w.rows // 2 if terms.get("gated") else w.rows)
    if out is not None:
        y = borrow_to_write(out, "out", stream)
        if out_dtype is not None and y.dtype != dtype:
            raise InputError(f"out is {y.dtype}, but out_dtype is {dtype}. Drop one of them.")
    elif x.device == w.device:
        out, y = library.empty(shape, dtype, w.device)
    else:
        y = _core.empty(dtype, shape, w.device)
    operand = moved(x, w.device, stream)
    launch(operand, y, bound.core, stream)
    if w.device != CPU:
        wait = wait or library.waits or bound.has_copies or operand is not x
        if wait or any(is_out_of_order(array, library, w.device, stream) for array in (out, *terms.values())):
            _core.synchronize(w.device, stream)
    result = library.adopt(moved(y, x.device, stream)) if out is None else out
    return library_of(result).made_from(result, (like, terms.get("c")))
