"""Sets Inductor up to compile beside other processes, and to autotune alone."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch._functorch.config
import torch._inductor.config
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.output_code import CompiledFxGraph
from torch._inductor.runtime.benchmarking import benchmarker

from .gpu_lock import GpuLock


class Inductor:
    """Changes the whole process. `load_seconds` is the time of graphs' first runs."""

    def __init__(self, lock: GpuLock, freezes: bool, tunes: bool, threads: int) -> None:
        self._lock, self.load_seconds = lock, 0.0
        config = torch._inductor.config
        config.freezing, config.compile_threads = freezes, threads
        config.max_autotune = config.coordinate_descent_tuning = tunes
        # Otherwise every process would hold its activations while it compiles.
        torch._functorch.config.force_non_lazy_backward_lowering = True
        self._autotune_in_turns()
        self._start_graphs_in_turns(tunes)
        if tunes:
            # Without its pool, it compiles candidates in threads that starve this one.
            AsyncCompile.wait_pool_ready()

    def _autotune_in_turns(self) -> None:
        benchmark = benchmarker.benchmark_gpu

        def take_turn(candidate: Callable[[], object], **options: Any) -> Any:
            # Its first call may compile it, which others need not wait for.
            candidate()
            with self._lock.hold():
                return benchmark(candidate, **options)

        benchmarker.benchmark_gpu = take_turn  # type: ignore[method-assign]

    def _start_graphs_in_turns(self, tunes: bool) -> None:
        """In a graph's first run, Triton's kernels and cuDNN are autotuned."""
        call = CompiledFxGraph.__call__
        seen: set[int] = set()

        def run(graph: CompiledFxGraph, inputs: Any) -> Any:
            if id(graph) in seen:
                return call(graph, inputs)
            seen.add(id(graph))
            started = self._lock.clock()
            # Coordinate descent mostly compiles, so it takes only short turns.
            with contextlib.nullcontext() if tunes else self._lock.hold():
                results = call(graph, inputs)
                if torch.cuda.is_initialized():
                    torch.cuda.synchronize()
            self.load_seconds += self._lock.clock() - started
            return results

        CompiledFxGraph.__call__ = run  # type: ignore[method-assign, assignment]
