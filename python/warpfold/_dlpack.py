"""Takes tensors from other libraries and gives them results, by DLPack 1."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._capi import DLDataType, DLDevice, DLTensor, own, runtime
from ._error import Error

CPU, CUDA, CUDA_MANAGED = 1, 2, 13
LEGACY_STREAM, NO_ORDERING = 1, -1
READ_ONLY, IS_COPIED = 1, 2
_VERSION = 1, 0

Device = tuple[int, int]
_Deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


class _Unversioned(ctypes.Structure):
    """DLManagedTensor, from before DLPack 1."""

    _fields_ = (
        ("tensor", DLTensor),
        ("manager", ctypes.c_void_p),
        ("deleter", _Deleter),
    )
    major, flags = 0, 0


class _Versioned(ctypes.Structure):
    """DLManagedTensorVersioned. Every version has its fields up to `deleter`."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", _Deleter),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    )


def _bind(name: str, result: Any) -> Any:
    signature = ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)
    return signature((name, ctypes.pythonapi))


_is_named = _bind("PyCapsule_IsValid", ctypes.c_int)
_get_pointer = _bind("PyCapsule_GetPointer", ctypes.c_void_p)
_rename = _bind("PyCapsule_SetName", ctypes.c_int)

# A capsule keeps a pointer to its name, so these must stay.
_KINDS = (
    (_Versioned, b"dltensor_versioned", b"used_dltensor_versioned"),
    (_Unversioned, b"dltensor", b"used_dltensor"),
)


def _open(capsule: object, takes_ownership: bool) -> Any:
    for kind, name, used_name in _KINDS:
        if _is_named(capsule, name):
            managed = kind.from_address(_get_pointer(capsule, name))
            if takes_ownership:
                _rename(capsule, used_name)
            return managed
    raise TypeError("its __dlpack__ did not return an unused DLPack capsule")


def request_capsule(tensor: Any, stream: int | None, is_output: bool) -> object:
    """Makes `stream` wait for the work that the tensor's library has enqueued."""
    ordering = {} if stream is None else {"stream": stream}
    try:
        copy = False if is_output else None
        return tensor.__dlpack__(**ordering, max_version=_VERSION, copy=copy)
    except TypeError:
        return tensor.__dlpack__(**ordering)


class Borrowed:
    """Takes over a capsule, and keeps its tensor alive until it is closed."""

    _managed: Any = None

    def __init__(self, capsule: object) -> None:
        self._managed = managed = _open(capsule, takes_ownership=True)
        if (major := managed.major) > _VERSION[0]:
            self.close()
            raise BufferError(f"it is of DLPack {major}, and Warpfold knows 1")
        self.tensor: DLTensor = managed.tensor
        self.flags: int = managed.flags

    def close(self) -> None:
        managed, self._managed = self._managed, None
        if managed is not None and managed.deleter:
            managed.deleter(self._get_address(managed))

    __del__ = close
    # At exit, a finaliser may outlive the globals.
    _get_address = staticmethod(ctypes.addressof)


class _DeviceMemory:
    """GPU memory that NumPy can own and export, though never read.

    Freeing it waits for the GPU, and so for the streams of its consumers.
    """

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
    """A result for the `from_dlpack` of any library. Its run has ended."""

    def __init__(
        self, shape: Sequence[int], dtype: DLDataType, gpu: int | None
    ) -> None:
        size = math.prod(shape) * dtype.bits // 8
        memory = (
            np.empty(size, np.uint8)
            if gpu is None
            else np.asarray(_DeviceMemory(gpu, size))
        )
        self._bits = memory.view(f"uint{dtype.bits}").reshape(shape)
        self._dtype, self._gpu = dtype, gpu
        self._has_consumers = False

    def __dlpack_device__(self) -> Device:
        return (CPU, 0) if self._gpu is None else (CUDA, self._gpu)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: Device | None = None,
        copy: bool | None = None,
    ) -> object:
        home = self.__dlpack_device__()
        device = home if dl_device is None else (int(dl_device[0]), dl_device[1])
        if device != home and copy is False:
            raise BufferError(f"a tensor on {home} needs a copy to be on {device}")
        is_versioned = max_version is not None and max_version[0] >= _VERSION[0]
        if copy or device != home:
            return self._copy_to(device).export(is_versioned, IS_COPIED)
        if stream != NO_ORDERING:
            self.await_consumers()
        self._has_consumers = True
        return self.export(is_versioned)

    def await_consumers(self) -> None:
        """They may be using it on any stream."""
        if self._has_consumers and self._gpu is not None:
            # Unlike synchronising the device, freeing leaves captures whole.
            _DeviceMemory(self._gpu, 1)

    def export(self, is_versioned: bool = False, flags: int = 0) -> object:
        # NumPy's capsule brings a deleter that is safe on any thread and at exit.
        if is_versioned and np.lib.NumpyVersion(np.__version__) >= "2.1.0":
            capsule = self._bits.__dlpack__(max_version=_VERSION)
        else:
            capsule = self._bits.__dlpack__()
        managed = _open(capsule, takes_ownership=False)
        managed.tensor.device = DLDevice(*self.__dlpack_device__())
        managed.tensor.dtype = self._dtype
        managed.flags = flags
        return capsule

    def _copy_to(self, device: Device) -> "Tensor":
        kind, ordinal = device
        if kind != CUDA and device != (CPU, 0):
            raise BufferError(f"cannot copy a tensor to {device}")
        self.await_consumers()
        gpu = ordinal if kind == CUDA else self._gpu
        try:
            copy = Tensor(self._bits.shape, self._dtype, gpu if kind == CUDA else None)
            if gpu is None:
                copy._bits[...] = self._bits
            else:
                to, source = copy._bits.ctypes.data, self._bits.ctypes.data
                runtime().wfDeviceCopy(gpu, to, source, self._bits.nbytes, None)
                runtime().wfDeviceSynchronize(gpu, None)
        except Error as error:
            raise BufferError(f"cannot copy a tensor to {device}: {error}") from None
        return copy
