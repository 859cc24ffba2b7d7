"""Follows PyTorch's CUDA graphs, which run kernels without telling anyone.

PyTorch has no hooks for them, so this wraps their methods, for the whole process.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

from torch.cuda import CUDAGraph

_replays = 0
_listeners: weakref.WeakSet[Any] = weakref.WeakSet()
_capturing: weakref.WeakSet[CUDAGraph] = weakref.WeakSet()
_needed: weakref.WeakKeyDictionary[CUDAGraph, set[object]] = weakref.WeakKeyDictionary()
# By graphs that were captured in some other way, and so may last for ever.
_always_needed: set[object] = set()


def count_replays() -> int:
    return _replays


def check_before_captures(listener: Any) -> None:
    """Its `check` is called as each capture begins, for as long as it exists."""
    _listeners.add(listener)


def keep_for_replays(module: object) -> None:
    """Keeps a module, whose kernels are being captured, for as long as the graph."""
    for modules in [_needed[graph] for graph in _capturing] or [_always_needed]:
        modules.add(module)


def _before(name: str) -> Callable[[Callable[[CUDAGraph], None]], None]:
    def wrap(notice: Callable[[CUDAGraph], None]) -> None:
        method = getattr(CUDAGraph, name)

        @functools.wraps(method)
        def wrapper(graph: CUDAGraph, *args: Any, **kwargs: Any) -> Any:
            notice(graph)
            return method(graph, *args, **kwargs)

        setattr(CUDAGraph, name, wrapper)

    return wrap


@_before("capture_begin")
def _begin(graph: CUDAGraph) -> None:
    for listener in list(_listeners):
        listener.check()
    _needed.setdefault(graph, set())
    _capturing.add(graph)


@_before("capture_end")
def _end(graph: CUDAGraph) -> None:
    _capturing.discard(graph)


@_before("replay")
def _replay(_: CUDAGraph) -> None:
    global _replays
    _replays += 1
