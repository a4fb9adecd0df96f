"""Weights that are packed for a device."""

from collections.abc import Sequence
from typing import Any, Literal, Self, TypeAlias

from . import _core
from ._arrays import NUMPY, PYTORCH, Array, Library, borrow, borrow_with_stream, library_of, moved
from ._dtypes import dtype_name, multipliable
from .devices import CPU, device_index, device_name
from .errors import InputError
from .matrix import Matrix, Source, row_scale
from .quantized import Quantized, WeightFormat

Layout: TypeAlias = Literal["auto", "dense", "bitmap", "2:4", "gather", "split", "hybrid"]
Precision: TypeAlias = Literal["standard", "tf32", "fast_accumulation"]


class Weight:
    """A matrix W[m,k], or a batch of them, that `pack` has arranged for one device's kernels.

    It never changes, and serves any number of threads and streams at once. It may be deleted while its products are
    still queued on a GPU, and then waits for them.
    """

    def __init__(self, packed: _core.Weight, in_pytorch: bool = False) -> None:
        self._packed, self._in_pytorch = packed, in_pytorch
        self._scale: _core.Tensor | None = None  # that of a checkpoint's Matrix, on the device

    def _unpack(self) -> _core.Tensor:
        """Memory from PyTorch's allocator may be used only on its current stream. The values are complete on return."""
        return self._packed.unpack(PYTORCH.stream(self._packed.device) if self._in_pytorch else 0)

    def _source(self) -> _core.Tensor | Quantized:
        return Quantized(self._packed.unpack_quantized()) if self.format else self._unpack()

    @property
    def shape(self) -> tuple[int, ...]:
        packed = self._packed
        return (packed.rows, packed.columns) if packed.batch is None else (packed.batch, packed.rows, packed.columns)

    @property
    def dtype(self) -> str:
        """sievemm's name for the type, such as "bf16"."""
        return self._packed.dtype

    @property
    def format(self) -> WeightFormat | None:
        """None unless it was packed from a `Quantized`."""
        return self._packed.format

    @property
    def device(self) -> str:
        return device_name(self._packed.device)

    @property
    def layout(self) -> Layout:
        """Never "auto"."""
        return self._packed.layout

    @property
    def precision(self) -> Precision:
        return self._packed.precision

    @property
    def nonzeros(self) -> int:
        return self._packed.nonzeros

    @property
    def nbytes(self) -> int:
        """The memory that it takes on its device."""
        return self._packed.bytes

    @property
    def in_place(self) -> bool:
        """Whether products read the source's own memory, as they may on a GPU with layout="dense"."""
        return self._packed.in_place

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        scale = self._scale and NUMPY.adopt(self._scale)
        return _restore, (unpack(self), self.device, self.layout, self.precision, scale)

    def __repr__(self) -> str:
        return f"Weight(shape={self.shape}, dtype={self.dtype!r}, device={self.device!r}, layout={self.layout!r})"


def pack(
    w: Array | Matrix | Quantized,
    *,
    device: object = None,
    dtype: object = None,
    layout: Layout = "auto",
    precision: Precision = "standard",
    tokens: Sequence[int] = (),
) -> Weight:
    """Packs W[m,k], or a batch [batch,m,k], for `matmul`. It drops no nonzero, and never expands a sparse matrix.

    Args:
        device: "cpu", "cuda" or "cuda:N". By default, where W is, or where it was when it was quantised.
        dtype: converts W to this type first. A float type rounds, and int8 takes only the integers that it holds.
            Without it, float64 and wide integers become float32, with a warning. For a `Quantized`, it is X's type.
        layout: "auto" picks the fastest.
        precision: a shortcut that a GPU may take: "tf32" for float32, or "fast_accumulation" for fp8.
        tokens: the token counts that "auto" and "gather" prepare for. Any other still works. By default, decoding.
    """
    source = Source(w)
    source.convert(multipliable(source.dtype, "W") if dtype is None else dtype_name(dtype))
    library = w._library if isinstance(w, Quantized) else library_of(w)
    index = source.home if device is None else device_index(device)
    scale = row_scale(w)
    weight = pack_source(source, index, layout, precision, tokens, in_pytorch=library is PYTORCH)
    weight._scale = scale and moved(scale, index, 0)
    return weight


def pack_source(
    source: Source,
    device: int,
    layout: Layout = "auto",
    precision: Precision = "standard",
    tokens: Sequence[int] = (),
    in_pytorch: bool = False,
) -> Weight:
    """With `in_pytorch`, GPU memory comes from PyTorch's allocator, which then counts it and can reuse it."""
    if source.device not in (CPU, device) and device != CPU:
        source.on_host()  # a stream belongs to one GPU
    in_pytorch = in_pytorch and device != CPU
    stream = source.stream if source.device != CPU else PYTORCH.stream(device) if in_pytorch else 0
    allocate = _allocate_in_pytorch if in_pytorch else None
    return Weight(
        _core.pack(source.matrices, source.is_batch, device, layout, precision, tokens, allocate, stream), in_pytorch
    )


def unpack(w: Weight, like: Array = None) -> Array:
    """The stored values, with +0 for every zero: in NumPy, or where W is in the library of `like`.

    Quantised weights come back as the `Quantized` that they were.
    """
    if w.format:
        return Quantized(w._packed.unpack_quantized(), library_of(like), CPU if like is None else w._packed.device)
    return library_of(like).adopt(w._unpack())


def to_buffer(w: Weight, like: Array = None) -> Array:
    """All of W as plain bytes: a vector of uint8 on its device, in the library of `like`.

    The bytes may be copied, but they are no file format: only the same version reads them, on the same kind of device.
    """
    if w._scale is not None:
        raise InputError("W carries a checkpoint's scale, which a buffer does not hold. Pack its values without it.")
    library, device = library_of(like), w._packed.device
    if library is NUMPY and device != CPU:
        raise InputError(f"W is on {w.device}, where NumPy has no arrays. Pass like=, such as a PyTorch tensor.")
    shape = [w._packed.buffer_bytes]
    # NumPy's own arrays are not aligned enough.
    array, tensor = (Library() if library is NUMPY else library).empty(shape, "u8", device)
    w._packed.to_buffer(tensor, library.stream(device))
    return library.adopt(tensor) if array is None else array


def from_buffer(buffer: Array) -> Weight:
    """The `Weight` that `to_buffer` wrote. It copies no weights, and keeps the array, which must not change."""
    tensor, stream = borrow_with_stream(buffer, "The buffer")
    in_pytorch = library_of(buffer) is PYTORCH and tensor.device != CPU
    return Weight(_core.from_buffer(tensor, _allocate_in_pytorch if in_pytorch else None, stream), in_pytorch)


def _allocate_in_pytorch(size: int, device: int) -> tuple[int, object]:
    array, tensor = PYTORCH.empty([max(size, 1)], "u8", device)
    return tensor.address, array


def _restore(dense: Array, device: str, layout: Layout, precision: Precision, scale: Array = None) -> Weight:
    weight = pack(dense, device=device, layout=layout, precision=precision)
    weight._scale = None if scale is None else moved(borrow(scale, "The scale"), weight._packed.device, 0)
    return weight
