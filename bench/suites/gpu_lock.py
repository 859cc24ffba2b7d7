"""Lets processes take turns on the GPU."""

import contextlib
import fcntl
import time
from collections.abc import Iterator
from pathlib import Path


class GpuLock:
    """It is re-entrant, and a process that dies lets go of it."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("a")
        self._is_held = False
        self._waited = 0.0

    def clock(self) -> float:
        """Returns seconds, by a clock that stops while this waits for the lock."""
        return time.perf_counter() - self._waited

    @contextlib.contextmanager
    def hold(self, shared: bool = False) -> Iterator[None]:
        if self._is_held:
            yield
            return
        asked = time.perf_counter()
        fcntl.flock(self._file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        self._waited += time.perf_counter() - asked
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = False
            fcntl.flock(self._file, fcntl.LOCK_UN)
