"""Calls the compiler and the reference interpreter."""

import contextlib
import ctypes
import math
import os
from collections.abc import Iterator
from typing import Any

from ._capi import Option, compiler, runtime
from ._error import Error
from ._module import Module, read_file
from ._tensors import Arguments, allocate

Source = str | os.PathLike[str]


def _read(source: Source) -> tuple[bytes, int, bytes]:
    """Returns the text, its size and its name in diagnostics."""
    if isinstance(source, str) and ("\n" in source or "func.func" in source):
        text, name = source.encode(), b"<source>"
    else:
        text, name = read_file(source), os.fsencode(source)
    return text, len(text), name


@contextlib.contextmanager
def _checked(result: int) -> Iterator[int]:
    try:
        if (message := compiler().wfResultGetError(result)) is not None:
            raise Error(message.decode(errors="replace").rstrip())
        yield result
    finally:
        compiler().wfResultDestroy(result)


def default_target() -> str:
    """Returns the target of the first GPU, or "host" if there is none to use."""
    api, target = runtime(), ctypes.c_char_p()
    with contextlib.suppress(Error):
        api.wfDeviceGetTarget(0, target)
    return (target.value or b"host").decode()


def emit(source: Source, **options: str) -> bytes:
    """Returns what wfCompile makes of a source with these options."""
    pairs = (Option * len(options))(
        *(Option(name.encode(), value.encode()) for name, value in options.items())
    )
    with _checked(compiler().wfCompile(*_read(source), pairs, len(pairs))) as result:
        size = ctypes.c_size_t()
        data = compiler().wfResultGetData(result, size)
        # ctypes.string_at stops at 2 GiB.
        return bytes((ctypes.c_char * size.value).from_address(data or 0))


def evaluate(source: Source, *inputs: Any) -> list[Any]:
    """Returns the reference interpreter's results for CPU tensors."""
    given = Arguments(inputs, "input")
    api = compiler()
    with _checked(api.wfEvaluate(*_read(source), given.array, len(inputs))) as result:
        count = ctypes.c_size_t()
        tensors = api.wfResultGetTensors(result, count)[: count.value]
        outputs = [allocate(tensor, inputs) for tensor in tensors]
        copies = Arguments(outputs, "output")
        for copy, tensor in zip(copies.array, tensors, strict=True):
            size = math.prod(tensor.shape[: tensor.ndim]) * tensor.dtype.bits // 8
            ctypes.memmove(copy.data, tensor.data, size)
        return outputs


def compile(source: Source, *, target: str | None = None) -> Module:
    """Compiles a .mlir file, or a string of MLIR.

    `target` is "sm_80", "sm_90a" or "host". By default it suits the first GPU,
    and is "host" on a machine with none.
    """
    return Module(emit(source, target=default_target() if target is None else target))
