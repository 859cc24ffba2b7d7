"""Calls the compiler's own cost models, with any weights."""

import ctypes
import functools
import weakref

from torch import Tensor

from warpfold._capi import PACKAGE


@functools.cache
def _load() -> ctypes.CDLL:
    library = ctypes.CDLL(str(PACKAGE / "lib/libwarpfold-cost-model.so"))
    pointer = ctypes.c_void_p
    library.createSamples.restype = pointer
    library.destroySamples.argtypes = [pointer]
    library.addSample.argtypes = [pointer, ctypes.c_char_p]
    library.addSample.restype = ctypes.c_bool
    library.estimateSamples.argtypes = [pointer, pointer, ctypes.c_size_t, pointer]
    return library


def list_weights() -> list[str]:
    """Returns the names of the built compiler's weights, in their order."""
    names = (ctypes.c_char_p * _load().listWeights(None))()
    _load().listWeights(names)
    return [name.decode() for name in names]


class Model:
    """The times that the compiler expects of some scheduled fusions."""

    def __init__(self) -> None:
        self._samples = _load().createSamples()
        self._count = 0
        weakref.finalize(self, _load().destroySamples, self._samples)

    def add(self, source: str) -> int | None:
        """Returns the position of a fusion, or None if its schedule is invalid."""
        if not _load().addSample(self._samples, source.encode()):
            return None
        self._count += 1
        return self._count - 1

    def estimate(self, weights: Tensor) -> Tensor:
        """Returns a row of microseconds for each row of weights."""
        weights = weights.double().contiguous()
        times = weights.new_empty(len(weights), self._count)
        _load().estimateSamples(
            self._samples, weights.data_ptr(), len(weights), times.data_ptr()
        )
        return times
