"""Other libraries' arrays, in and out, without a copy wherever their layout allows."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from . import _core
from ._dtypes import LONG_NAMES, dtype_name, numpy_dtype
from .devices import CPU, device_name
from .errors import InputError, PlatformError

Array: TypeAlias = Any  # NumPy's, PyTorch's, CuPy's, or any other with DLPack

_DLPACK_GPUS = (2, 13)  # CUDA, and its managed memory
_DLPACK_DEFAULT_STREAM = 1


class Library:
    """Any library that has DLPack. Its streams are unknown, so work goes to the default one and is waited for."""

    waits = True

    def __init__(self, example: Array = None) -> None:
        self._example = example

    def stream(self, device: int) -> int:
        return 0

    def borrow(self, array: Array, stream: int) -> _core.Tensor:
        """The array's memory, ready for work that is queued on `stream`."""
        on_gpu = array.__dlpack_device__()[0] in _DLPACK_GPUS
        return _core.from_dlpack(array.__dlpack__(stream=stream or _DLPACK_DEFAULT_STREAM) if on_gpu else array)

    def empty(self, shape: Sequence[int], dtype: str, device: int) -> tuple[Array | None, _core.Tensor]:
        """Memory for a result: as an array of this library, if those can be written, and as a tensor."""
        return None, _core.empty(dtype, shape, device)

    def announce_write(self, array: Array, what: str) -> None:
        """Comes before the array's memory is written behind its library's back."""

    def made_from(self, result: Array, activations: Sequence[Array]) -> Array:
        """Tells a library with gradients that the result depends on these."""
        return result

    def adopt(self, tensor: _core.Tensor) -> Array:
        """An array of this library with the tensor's memory."""
        if hasattr(self._example, "__array_namespace__"):
            return self._example.__array_namespace__().from_dlpack(tensor.share(False))
        return NUMPY.adopt(tensor) if tensor.device == CPU else tensor.share(False)


class _NumPy(Library):
    def borrow(self, array: Array, stream: int) -> _core.Tensor:
        if np.ma.is_masked(array):
            raise InputError("The array has masked elements, and a mask is not a value. Pass array.filled(0).")
        may_be_copy, array = not isinstance(array, np.ndarray), np.asarray(array)
        if array.dtype == object:
            raise InputError("It is not an array of numbers. Pass one; for a Weight, sievemm.unpack gives it.")
        dtype = dtype_name(array.dtype)
        if _core.bit_width(dtype) < 8:  # ml_dtypes spends a byte on each
            return _read_only(self.borrow(array.astype(np.float32), stream).convert(dtype))
        if not (array.dtype.isnative and array.flags.aligned) or any(s % array.itemsize for s in array.strides):
            may_be_copy, array = True, array.astype(array.dtype.newbyteorder("="), order="C")
        writable = array.flags.writeable and not may_be_copy  # a write to a copy would be lost
        strides = [stride // array.itemsize for stride in array.strides]
        return _core.Tensor(array.ctypes.data, dtype, array.shape, strides, CPU, writable, array)

    def empty(self, shape: Sequence[int], dtype: str, device: int) -> tuple[Array | None, _core.Tensor]:
        if _core.bit_width(dtype) < 8:
            return super().empty(shape, dtype, device)
        try:
            array = np.empty(shape, numpy_dtype(dtype))
        except MemoryError as error:
            raise PlatformError(f"Out of memory: {error}. Free some, or use fewer tokens.") from None
        return array, self.borrow(array, 0)

    def adopt(self, tensor: _core.Tensor) -> Array:
        tensor = moved(tensor, CPU, 0)
        if _core.bit_width(tensor.dtype) < 8:
            return self.adopt(tensor.convert("f32")).astype(numpy_dtype(tensor.dtype))
        return np.asarray(_Interface(tensor)).view(numpy_dtype(tensor.dtype))


class _Interface:
    """Shows NumPy a tensor's elements as integers, since DLPack gives it neither bf16 nor, before 2.2, write access."""

    def __init__(self, tensor: _core.Tensor) -> None:
        size = _core.bit_width(tensor.dtype) // 8
        self._owner = tensor
        self.__array_interface__ = {
            "version": 3,
            "typestr": np.dtype(f"i{size}").str,
            "shape": tensor.shape,
            "strides": tuple(stride * size for stride in tensor.strides),
            "data": (tensor.address, not tensor.writable),
        }


class _PyTorch(Library):
    waits = False

    def stream(self, device: int) -> int:
        return 0 if device == CPU else int(sys.modules["torch"].cuda.current_stream(device).cuda_stream)

    def borrow(self, array: Array, stream: int) -> _core.Tensor:
        if not (array.is_cpu or array.is_cuda) or array.layout != sys.modules["torch"].strided:
            raise InputError(
                f"The tensor is {array.layout} on {array.device}, but sievemm takes strided tensors on the CPU or a "
                "CUDA GPU. Move it, or call to_dense()."
            )
        given = array.detach()
        array = given.resolve_neg()
        if type(array).__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__:
            array = array.clone()  # a wrapper, such as a packed layer's `weight`, has no memory of its own
        if array.data_ptr() == 0 and array.numel() > 0:
            raise InputError(f"A {type(array).__name__} has no memory to read. Pass an ordinary tensor.")
        dtype = dtype_name(array.dtype)
        return _core.Tensor(
            array.data_ptr(), dtype, tuple(array.shape), array.stride(), array.get_device(), array is given, array
        )

    def empty(self, shape: Sequence[int], dtype: str, device: int) -> tuple[Array | None, _core.Tensor]:
        array = sys.modules["torch"].empty(shape, dtype=self.dtype(dtype), device=device_name(device))
        return array, self.borrow(array, 0)

    def announce_write(self, array: Array, what: str) -> None:
        if array.requires_grad and sys.modules["torch"].is_grad_enabled():
            raise InputError(f"{what} requires a gradient, but this records none. Detach it, or use sievemm.torch.")
        sys.modules["torch"].autograd.graph.increment_version(array)  # a backward pass that saved it must now fail

    def made_from(self, result: Array, activations: Sequence[Array]) -> Array:
        if not sys.modules["torch"].is_grad_enabled():
            return result
        learning = [one for one in activations if getattr(one, "requires_grad", False)]
        return _without_gradient().apply(result, *learning) if learning and result.is_floating_point() else result

    def adopt(self, tensor: _core.Tensor) -> Array:
        dtype = self.dtype(tensor.dtype)
        if not tensor.writable:  # PyTorch has no read-only tensors
            tensor = tensor.copy_to(tensor.device, self.stream(tensor.device))
        return sys.modules["torch"].from_dlpack(tensor.share(True).__dlpack__()).view(dtype)

    @staticmethod
    def dtype(dtype: str) -> Any:
        if not hasattr(sys.modules["torch"], LONG_NAMES[dtype]):
            raise InputError(f"PyTorch has no {dtype}. Convert the values first, or ask for a NumPy array.")
        return getattr(sys.modules["torch"], LONG_NAMES[dtype])


@cache
def _without_gradient() -> Any:
    """A backward pass that went around the product, as through a residual, would be wrong without a word."""

    class WithoutGradient(sys.modules["torch"].autograd.Function):  # type: ignore[name-defined,misc]
        @staticmethod
        def forward(context: Any, result: Array, *activations: Array) -> Array:
            context.mark_dirty(result)
            return result

        @staticmethod
        def backward(context: Any, gradient: Array) -> None:
            raise InputError("sievemm.matmul has no gradient. Use a sievemm.torch.Linear, or detach X and c.")

    return WithoutGradient


class _CuPy(Library):
    waits = False

    def stream(self, device: int) -> int:
        return 0 if device == CPU else int(sys.modules["cupy"].cuda.get_current_stream(device).ptr)

    def borrow(self, array: Array, stream: int) -> _core.Tensor:
        strides = [stride // array.itemsize for stride in array.strides]
        return _core.Tensor(array.data.ptr, dtype_name(array.dtype), array.shape, strides, array.device.id, True, array)

    def empty(self, shape: Sequence[int], dtype: str, device: int) -> tuple[Array | None, _core.Tensor]:
        with sys.modules["cupy"].cuda.Device(device):
            array = sys.modules["cupy"].empty(shape, numpy_dtype(dtype))
        return array, self.borrow(array, 0)

    def adopt(self, tensor: _core.Tensor) -> Array:
        tensor = tensor if tensor.device != CPU else tensor.copy_to(sys.modules["cupy"].cuda.Device().id, 0)
        return sys.modules["cupy"].from_dlpack(tensor.share(True)).view(numpy_dtype(tensor.dtype))


NUMPY, PYTORCH, CUPY = _NumPy(), _PyTorch(), _CuPy()


def library_of(array: Array) -> Library:
    """Lists, and whatever else has no DLPack, are left to NumPy."""
    if "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor):
        return PYTORCH
    if "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray):
        return CUPY
    return NUMPY if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__") else Library(array)


def is_scipy_sparse(array: Array) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(array)


def borrow(array: Array, what: str, stream: int = 0) -> _core.Tensor:
    """A GPU array's own stream is waited for, unless it is `stream`."""
    if isinstance(array, _core.Tensor):
        return array
    if is_scipy_sparse(array):
        raise InputError(f"{what} is a sparse matrix, but only W may be. Pass its toarray().")
    library = library_of(array)
    try:
        tensor = library.borrow(array, stream)
    except InputError as error:
        raise InputError(f"{what} ({type(array).__name__}): {error}") from None
    if tensor.device != CPU and not library.waits and (own := library.stream(tensor.device)) != stream:
        _core.synchronize(tensor.device, own)
    return tensor


def is_out_of_order(array: Array, leader: Library, device: int, stream: int) -> bool:
    """Whether the array's library could read or reuse it while work on `stream`, the leader's, is still queued."""
    library = library_of(array)
    return library not in (leader, NUMPY) and (library.waits or library.stream(device) != stream)


def borrow_to_write(array: Array, what: str, stream: int) -> _core.Tensor:
    library_of(array).announce_write(array, what)
    return borrow(array, what, stream)


def borrow_with_stream(array: Array, what: str) -> tuple[_core.Tensor, int]:
    """For the operand whose stream the work joins."""
    library = library_of(array)
    stream = 0 if library.waits else library.stream(array.get_device() if library is PYTORCH else array.device.id)
    return borrow(array, what, stream), stream


def moved(tensor: _core.Tensor, device: int, stream: int) -> _core.Tensor:
    return tensor if tensor.device == device else tensor.copy_to(device, stream)


def converted(tensor: _core.Tensor, dtype: str, stream: int) -> _core.Tensor:
    """Converts on the host, where a value that does not fit is an error."""
    return tensor if tensor.dtype == dtype else moved(moved(tensor, CPU, stream).convert(dtype), tensor.device, stream)


def _read_only(tensor: _core.Tensor) -> _core.Tensor:
    return _core.Tensor(tensor.address, tensor.dtype, tensor.shape, tensor.strides, tensor.device, False, tensor)
