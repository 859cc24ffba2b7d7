"""Describes callers' tensors to the C APIs, and allocates results."""

import ctypes
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._capi import DLDataType, DLDevice, DLTensor, own, runtime
from ._error import Error

CPU, CUDA, CUDA_MANAGED = 1, 2, 13
_LEGACY_STREAM = 1
_TYPE_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "complex": 5, "bool": 6}
_TYPE_KINDS = {code: kind for kind, code in _TYPE_CODES.items()}

_get_capsule_pointer = ctypes.PYFUNCTYPE(
    ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
)(("PyCapsule_GetPointer", ctypes.pythonapi))


def _open_capsule(capsule: object) -> DLTensor:
    return DLTensor.from_address(_get_capsule_pointer(capsule, b"dltensor"))


def _type_name(dtype: DLDataType) -> str:
    """Returns the name that both NumPy and PyTorch use."""
    kind = _TYPE_KINDS[dtype.code]
    return kind if kind == "bool" else f"{kind}{dtype.bits}"


def describe_type(name: str) -> DLDataType:
    """Undoes `_type_name`."""
    kind = name.rstrip("0123456789")
    return DLDataType(_TYPE_CODES[kind], int(name.removeprefix(kind) or 8), 1)


def _is_torch(tensor: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(tensor, torch.Tensor)


def _is_numpy(tensor: object) -> bool:
    return isinstance(tensor, np.ndarray | np.generic)


def find_gpu(tensors: Sequence[Any]) -> int | None:
    """Returns the device of the first tensor that is on a GPU."""
    for tensor in tensors:
        if _is_torch(tensor):
            if tensor.is_cuda:
                return int(tensor.device.index)
        elif hasattr(tensor, "__dlpack_device__"):
            kind, ordinal = tensor.__dlpack_device__()
            if kind in (CUDA, CUDA_MANAGED):
                return int(ordinal)
    return None


def find_stream(tensors: Sequence[Any]) -> int:
    """Returns PyTorch's current stream for its tensors, or the default stream."""
    for tensor in tensors:
        if _is_torch(tensor) and tensor.is_cuda:
            stream = sys.modules["torch"].cuda.current_stream(tensor.device)
            return int(stream.cuda_stream)
    return 0


class Arguments:
    """An array of DLTensors, with all that they point to."""

    def __init__(self, tensors: Sequence[Any], role: str, stream: int = 0) -> None:
        self._is_output = role == "output"
        self._stream = stream
        self._owners: list[object] = []
        self.array = (DLTensor * len(tensors))()
        for index, tensor in enumerate(tensors):
            try:
                self.array[index] = self._describe(tensor)
            except (BufferError, RuntimeError, TypeError, ValueError) as error:
                raise Error(f"{role} {index} cannot be used: {error}") from None

    def _describe(self, tensor: Any) -> DLTensor:
        if _is_numpy(tensor):
            return self._describe_array(tensor)
        if not hasattr(tensor, "__dlpack__"):
            kind = type(tensor).__name__
            raise TypeError(f"expected a NumPy array or a DLPack tensor, got {kind}")
        if _is_torch(tensor) and tensor.is_neg():
            raise ValueError("it is a lazily negated view; call resolve_neg()")
        if find_gpu([tensor]) is None:
            capsule = tensor.__dlpack__()
        else:
            capsule = tensor.__dlpack__(stream=self._stream or _LEGACY_STREAM)
        self._owners.append(capsule)
        return _open_capsule(capsule)

    def _describe_array(self, array: NDArray[Any]) -> DLTensor:
        """Unlike NumPy's own export, this takes bf16 and read-only arrays."""
        code = _TYPE_CODES.get(array.dtype.name.rstrip("0123456789"))
        if code is None:
            raise TypeError(f"its element type is {array.dtype}")
        if self._is_output and not array.flags.writeable:
            raise ValueError("it is read-only")
        array = np.asarray(array)
        if not array.dtype.isnative or any(s % array.itemsize for s in array.strides):
            if self._is_output:
                raise ValueError("it is byte-swapped or a field of a record")
            array = array.astype(array.dtype.newbyteorder("="))
        integers = ctypes.c_int64 * array.ndim
        described = DLTensor(
            array.ctypes.data,
            DLDevice(CPU, 0),
            array.ndim,
            DLDataType(code, array.itemsize * 8, 1),
            integers(*array.shape),
            integers(*(stride // array.itemsize for stride in array.strides)),
        )
        self._owners.append((array, described))
        return described


class _DeviceMemory:
    """GPU memory that NumPy can own and export, though never read."""

    def __init__(self, gpu: int, size: int) -> None:
        data = ctypes.c_void_p()
        own(self, runtime().wfDeviceFree, gpu, data)
        # NumPy replaces a null pointer with memory of its own.
        runtime().wfDeviceAllocate(gpu, max(size, 1), data)
        self.__array_interface__ = {
            "version": 3,
            "data": (data.value, False),
            "shape": (size,),
            "typestr": "|u1",
        }


class Tensor:
    """A result for the `from_dlpack` of any library."""

    def __init__(
        self, shape: Sequence[int], dtype: DLDataType, gpu: int | None, stream: int
    ) -> None:
        size = math.prod(shape) * dtype.bits // 8
        memory = (
            np.empty(size, np.uint8)
            if gpu is None
            else np.asarray(_DeviceMemory(gpu, size))
        )
        self._bits = memory.view(f"uint{dtype.bits}").reshape(shape)
        self._code = dtype.code
        self._gpu = gpu
        self._stream = stream

    def __dlpack_device__(self) -> tuple[int, int]:
        return (CPU, 0) if self._gpu is None else (CUDA, self._gpu)

    def __dlpack__(self, *, stream: int | None = None) -> object:
        is_ordered = (stream or _LEGACY_STREAM) in (-1, self._stream or _LEGACY_STREAM)
        if self._gpu is not None and not is_ordered:
            runtime().wfDeviceSynchronize(self._gpu, self._stream)
        # NumPy's capsule brings a deleter that is safe on any thread and at exit.
        capsule = self._bits.__dlpack__()
        exported = _open_capsule(capsule)
        exported.device = DLDevice(*self.__dlpack_device__())
        exported.dtype.code = self._code
        return capsule


def allocate(result: DLTensor, like: Sequence[Any], stream: int = 0) -> Any:
    """Returns a tensor shaped as `result`, of the kind and on the device of `like`."""
    shape = result.shape[: result.ndim]
    name = _type_name(result.dtype)
    gpu = find_gpu(like)
    if any(map(_is_torch, like)):
        torch = sys.modules["torch"]
        device = "cpu" if gpu is None else f"cuda:{gpu}"
        return torch.empty(shape, dtype=getattr(torch, name), device=device)
    if not all(map(_is_numpy, like)):
        return Tensor(shape, result.dtype, gpu, stream)
    if name == "bfloat16":
        import ml_dtypes

        return np.empty(shape, ml_dtypes.bfloat16)
    return np.empty(shape, name)
