"""Owns the runtime's contexts, and finds the checks that have failed in them."""

import atexit
import collections
import ctypes
import threading
from collections.abc import Collection

from ._capi import own, runtime
from ._error import Error
from ._fork import repair_in_child


class Context:
    def __init__(self, module: ctypes.c_void_p, device: int) -> None:
        self.handle = ctypes.c_void_p()
        self.lock = threading.Lock()
        own(self, runtime().wfContextDestroy, self.handle)
        runtime().wfContextCreate(module, device, self.handle)

    def seed(self, seed: int) -> None:
        with self.lock:
            runtime().wfContextSetSeed(self.handle, seed)


class Batch:
    """Contexts that one call of the runtime checks."""

    def __init__(self, contexts: Collection[Context]) -> None:
        self._contexts = tuple(contexts)
        handles = [context.handle for context in self._contexts]
        self._handles = (ctypes.c_void_p * len(handles))(*handles)

    def check(self) -> None:
        runtime().wfCheckContexts(self._handles, len(self._handles))


class Watchlist:
    """Contexts in which a check may fail after the call has returned.

    It takes no lock, since the collector may call `release` at any point.
    """

    def __init__(self) -> None:
        self._clear()
        repair_in_child(self, Watchlist._clear)

    def _clear(self) -> None:
        self._contexts: set[Context] = set()
        self._failures: collections.deque[str] = collections.deque()
        # Each change replaces this, so a batch that is made too late is not kept.
        self._cache: list[Batch] = []

    def add(self, context: Context) -> None:
        self._contexts.add(context)
        self._cache = []

    def release(self, context: Context) -> None:
        """Keeps the last failure of a context that will not run again."""
        if context not in self._contexts:
            return
        try:
            runtime().wfContextAwaitChecks(context.handle)
        except Error as error:
            self._failures.append(str(error))
        self._contexts.discard(context)
        self._cache = []

    def check(self) -> None:
        if self._failures:
            raise Error(self._failures.popleft())
        if self._contexts:
            if not (cache := self._cache):
                cache.append(Batch(self._contexts))
            cache[0].check()


# Apart, so that a compiled function does not take a failure from a module's owner.
of_modules, of_regions = Watchlist(), Watchlist()


@atexit.register
def check() -> None:
    """Raises `Error` if a check has failed on a GPU and has not been reported.

    It covers every module and compiled function, and does not wait for the GPU.
    """
    of_modules.check()
    of_regions.check()
