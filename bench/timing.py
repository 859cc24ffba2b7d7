"""Times callables, and the floor that they are compared with."""

import functools
import itertools
import math
import statistics
import time
import timeit
from collections.abc import Callable

import torch

CALLS, REPLAYS = 10, 7
_BATCHES = 5
# A replay or a batch of calls that takes this long needs no more calls.
_LONG_MICROSECONDS = 30_000


@functools.cache
def _stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def release_memory() -> None:
    """Waits for the GPU, and gives what PyTorch has cached to other processes."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
        torch.cuda.empty_cache()


def count_calls(microseconds: float) -> int:
    """Returns how many calls of that length to time together."""
    return min(math.ceil(_LONG_MICROSECONDS / microseconds), CALLS)


def time_calls(function: Callable[[], object], device: str = "cuda") -> float:
    """Returns the microseconds of an ordinary call: the median of a few batches."""
    if device == "cpu":
        return microseconds(function, device)

    def time_batch(calls: int) -> float:
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(calls):
            function()
        torch.cuda.synchronize()
        return (time.perf_counter() - started) * 1e6 / calls

    # The second call of a batch is queued while the first runs, as in a real loop.
    calls = max(count_calls(time_batch(1)), 3)
    return statistics.median(time_batch(calls) for _ in range(_BATCHES))


def capture(function: Callable[[], object], calls: int = CALLS) -> torch.cuda.CUDAGraph:
    torch.cuda.synchronize()
    with torch.cuda.stream(_stream()):
        function()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=_stream()):
        for _ in range(calls):
            function()
    return graph


def time_replays(graph: torch.cuda.CUDAGraph, calls: int = CALLS) -> float:
    """Returns the microseconds of one call: the median of the replays."""
    # The first replay is not timed, and hides the latency of queueing the rest.
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]
    for mark in marks:
        graph.replay()
        mark.record()
    marks[-1].synchronize()
    spans = [start.elapsed_time(stop) for start, stop in itertools.pairwise(marks)]
    return float(statistics.median(spans)) * 1e3 / calls


def microseconds(function: Callable[[], object], device: str = "cuda") -> float:
    if device == "cpu":
        return timeit.timeit(function, number=1) * 1e6
    return time_replays(capture(function))


def floor_microseconds(size: int, device: str = "cuda") -> float:
    """Returns the time of a copy that reads and writes `size` bytes in all."""
    # Triton vectorises a masked access only for a length that 16 divides.
    length = max(16, size // 8 // 16 * 16)
    source = torch.empty(length, dtype=torch.int32, device=device).random_()
    target = torch.empty_like(source)
    if device == "cpu":
        return microseconds(lambda: target.copy_(source), device)

    from .copy_kernel import SHAPES, copy

    return min(
        microseconds(functools.partial(copy, target, source, *shape))
        for shape in SHAPES
    )
