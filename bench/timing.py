"""Times callables, and the floor that they are compared with."""

import functools
import itertools
import statistics
import timeit
from collections.abc import Callable

import torch

CALLS, REPLAYS = 10, 7


@functools.cache
def _stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def capture(function: Callable[[], object]) -> torch.cuda.CUDAGraph:
    """Returns a graph of `CALLS` calls."""
    torch.cuda.synchronize()
    with torch.cuda.stream(_stream()):
        function()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=_stream()):
        for _ in range(CALLS):
            function()
    return graph


def time_replays(graph: torch.cuda.CUDAGraph) -> float:
    """Returns the microseconds of one call: the median of the replays."""
    # The first replay is not timed, and hides the latency of queueing the rest.
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]
    for mark in marks:
        graph.replay()
        mark.record()
    marks[-1].synchronize()
    spans = [start.elapsed_time(stop) for start, stop in itertools.pairwise(marks)]
    return float(statistics.median(spans)) * 1e3 / CALLS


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
