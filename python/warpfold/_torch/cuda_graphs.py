"""Follows PyTorch's CUDA graphs, which run kernels without telling anyone.

PyTorch has no hooks for them, so this wraps their methods, for the whole process.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from torch.cuda import CUDAGraph


class Listener(Protocol):
    def before_capture(self, graph: CUDAGraph) -> None: ...
    def after_capture(self, graph: CUDAGraph) -> None: ...
    def before_replay(self, graph: CUDAGraph) -> None: ...


# Each hears of every graph, for as long as it exists.
listeners: weakref.WeakSet[Listener] = weakref.WeakSet()
_capturing: weakref.WeakSet[CUDAGraph] = weakref.WeakSet()
_needed: weakref.WeakKeyDictionary[CUDAGraph, set[object]] = weakref.WeakKeyDictionary()
# By graphs that were captured in some other way, and so may last for ever.
_always_needed: set[object] = set()


def keep_for_replays(kept: object) -> None:
    """Keeps what a capture uses, such as a module, for as long as its graph."""
    for needed in [_needed[graph] for graph in _capturing] or [_always_needed]:
        needed.add(kept)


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
    for listener in list(listeners):
        listener.before_capture(graph)
    _needed[graph] = set()
    _capturing.add(graph)


@_before("capture_end")
def _end(graph: CUDAGraph) -> None:
    _capturing.discard(graph)
    for listener in list(listeners):
        listener.after_capture(graph)


@_before("replay")
def _replay(graph: CUDAGraph) -> None:
    for listener in list(listeners):
        listener.before_replay(graph)
