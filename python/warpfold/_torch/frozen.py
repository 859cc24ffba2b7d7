"""Tells when the weights that were compiled into a module have changed.

A tensor's version misses fused optimizers, batch norm's statistics and inference
mode. So a weight's storage is marked as copy-on-write. It has no other owner, so
nothing is ever copied, but PyTorch clears the mark when it lends the memory for
writing. Some readers borrow it so too, so a checksum has the last word.
"""

import functools
import itertools
import threading
import weakref
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.cuda import CUDAGraph
from torch.library import Library

from .._error import Error
from . import cuda_graphs
from .examples import undisturbed

# The bytes that are summed at once. They are copied, a few times over.
_BATCH_BYTES = 1 << 25
# Odd, and with no pattern in their bits.
_MULTIPLIERS = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D

_is_marked = torch._C._is_cow_tensor  # type: ignore[attr-defined]

# Several modules may hold one weight, so each marking has a number of its own.
_markings: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_latest_marking = 0
_marking_lock = threading.Lock()


def _mark(weight: torch.Tensor) -> int | None:
    """Returns a number that stays until the weight's memory is lent for writing."""
    global _latest_marking
    storage = weight.untyped_storage()
    if not _is_marked(weight) or storage not in _markings:
        try:
            with _marking_lock, undisturbed():
                torch._lazy_clone(weight)
                _markings[storage] = _latest_marking = _latest_marking + 1
        except RuntimeError:
            return None
    return _markings[storage]


def _lend_and_run(op: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
    formals = op._schema.arguments
    for formal, given in zip(formals, args, strict=False):
        if formal.is_write and isinstance(given, list):
            for tensor in filter(_is_marked, given):
                tensor.data_ptr()
    return op.redispatch(keys.remove(torch.DispatchKey.BackendSelect), *args, **kwargs)


@functools.cache
def _watch_list_kernels() -> Library:
    """The GPU kernels of optimizers write to lists of tensors, and leave the marks.

    So this clears the marks for them, in the whole process.
    """
    library = Library("aten", "IMPL")
    for qualified in torch._C._dispatch_get_all_op_names():
        if not qualified.startswith(("aten::_foreach_", "aten::_fused_")):
            continue
        name, _, overload = qualified.removeprefix("aten::").partition(".")
        op = getattr(getattr(torch.ops.aten, name), overload or "default")
        if op._schema.arguments[0].is_write:
            kernel = functools.partial(_lend_and_run, op)
            library.impl(op, kernel, "BackendSelect", with_keyset=True)
    return library


def can_freeze(weight: torch.Tensor) -> bool:
    """PyTorch cannot mark memory that is shared with NumPy or another process."""
    return weight.layout is torch.strided and _mark(weight) is not None


def identify(weight: torch.Tensor) -> Hashable:
    """Unlike `data_ptr`, this leaves the mark."""
    if weight.layout is not torch.strided:
        return weight.shape
    storage = weight.untyped_storage()
    return id(storage), weight.storage_offset(), weight.shape, weight.stride()


def _batch(contents: Sequence[torch.Tensor]) -> Iterator[torch.Tensor]:
    """Joins the bytes into a few tensors of 64-bit words."""
    pieces = [piece for each in contents for piece in each.split(_BATCH_BYTES)]
    ends = itertools.accumulate(map(len, pieces))
    for _, group in itertools.groupby(
        pieces, lambda piece: (next(ends) // _BATCH_BYTES, piece.device)
    ):
        parts = list(group)
        padding = parts[0].new_zeros(8 - sum(map(len, parts)) % 8)
        yield torch.cat([*parts, padding]).view(torch.int64)


def _sum_up(contents: Sequence[torch.Tensor]) -> list[int]:
    """Returns checksums, in which any changed or moved word shows."""
    sums = []
    for words in _batch(contents):
        words += torch.arange(len(words), device=words.device) * _MULTIPLIERS[0]
        for multiplier in _MULTIPLIERS:
            words ^= (words >> 32) & 0xFFFFFFFF
            words *= multiplier
        # A tensor that was kept would pin the freed batch in the CPU's heap.
        sums.append(int((words ^ (words >> 32)).sum()))
    return sums


class Snapshot:
    """Of the arguments of a call that became constants, by their positions."""

    def __init__(self, weights: Mapping[int, torch.Tensor]) -> None:
        self._positions = list(weights)
        self._storages = [weakref.ref(x.untyped_storage()) for x in weights.values()]
        self._is_on_gpu = any(x.is_cuda for x in weights.values())
        # A replay tells no tensor that it writes. These graphs are known not to.
        self._harmless: weakref.WeakSet[CUDAGraph] = weakref.WeakSet()
        self._other_replays = 0
        # The weights that the capture in progress uses, and those of each graph.
        self._in_capture: list[torch.Tensor] = []
        self._in_graphs: weakref.WeakKeyDictionary[CUDAGraph, list[torch.Tensor]]
        self._in_graphs = weakref.WeakKeyDictionary()
        self._stamp = self._take_stamp(list(weights.values()))
        with undisturbed():
            self._sums = _sum_up(self._get_contents())
        self._has_changed = False
        self._checked_at: tuple[int, int] | None = None
        if self._is_on_gpu:
            _watch_list_kernels()
            cuda_graphs.listeners.add(self)

    def _get_contents(self) -> list[torch.Tensor]:
        storages: Any = (each() for each in self._storages)
        return [
            torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
            for storage in storages
            if storage is not None
        ]

    def _take_stamp(self, weights: Sequence[torch.Tensor]) -> tuple[Any, ...]:
        return [_mark(x) for x in weights], self._other_replays

    def _compare(self, weights: Sequence[torch.Tensor]) -> bool:
        """Returns False if the answer has to wait."""
        stamp = self._take_stamp(weights)
        if stamp == self._stamp or self._has_changed:
            return True
        if None in stamp[0] or any(each() is None for each in self._storages):
            self._has_changed = True
        elif self._is_on_gpu and torch.cuda.is_current_stream_capturing():
            # A capture cannot wait for a sum. This was checked as it began.
            return False
        else:
            with undisturbed():
                self._has_changed = _sum_up(self._get_contents()) != self._sums
            self._stamp = stamp
        return True

    def check(self) -> bool:
        """Returns whether the weights still exist, and are as they were."""
        with undisturbed():
            self._compare(self._get_contents())
        return not self._has_changed

    def _check_quickly(self, weights: Sequence[torch.Tensor]) -> bool:
        now = _latest_marking, self._other_replays
        if now != self._checked_at or not all(map(_is_marked, weights)):
            self._checked_at = now if self._compare(weights) else None
        return not self._has_changed

    def serves(self, arguments: Sequence[Any]) -> bool:
        """As `check`, but quick, for a call with the same weights."""
        weights = [arguments[position] for position in self._positions]
        if self._is_on_gpu and torch.cuda.is_current_stream_capturing():
            self._in_capture = weights
            cuda_graphs.keep_for_replays(self)
        return self._check_quickly(weights)

    def before_capture(self, graph: CUDAGraph) -> None:
        self._harmless.discard(graph)
        self.check()

    def after_capture(self, graph: CUDAGraph) -> None:
        self._in_graphs[graph], self._in_capture = self._in_capture, []
        with undisturbed():
            if self._take_stamp(self._get_contents()) == self._stamp:
                self._harmless.add(graph)

    def before_replay(self, graph: CUDAGraph) -> None:
        if (weights := self._in_graphs.get(graph)) and not self._check_quickly(weights):
            raise Error(
                "this CUDA graph holds frozen weights that have changed; "
                "call the model once, and capture it again"
            )
        self._other_replays += graph not in self._harmless
