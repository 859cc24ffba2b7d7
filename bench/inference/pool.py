"""Runs each job in a process: all compile at once, and then are timed in turn."""

import contextlib
import math
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

from . import worker
from .worker import Job

_TURN_SECONDS = 600


@dataclass
class Result:
    """`status` goes from started to ready, and ends as ok, wrong or failed."""

    model: str
    route: str
    held_out: bool
    status: str = "started"
    note: str = ""
    us: float | None = None
    error: float | None = None
    compile_s: float | None = None
    load_ms: float | None = None
    peak_mb: float | None = None


@dataclass
class _Child:
    process: Any
    result: Result


class Pool:
    """Calls `report` whenever a result changes. A job's failure stops only that job."""

    def __init__(self, report: Callable[[Result], None]) -> None:
        self._report = report
        self._children: dict[Connection, _Child] = {}
        self._context = multiprocessing.get_context("forkserver")
        # No import may start CUDA, which does not survive a fork.
        os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
        self._context.set_forkserver_preload([worker.__name__])

    def _start(self, job: Job, result: Result) -> None:
        ours, theirs = self._context.Pipe()
        process = self._context.Process(target=worker.work, args=(job, theirs))
        process.start()
        theirs.close()
        self._children[ours] = _Child(process, result)

    def _end(self, pipe: Connection) -> None:
        process = self._children.pop(pipe).process
        if process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
        pipe.close()

    def _update(self, result: Result, **fields: object) -> None:
        vars(result).update(fields)
        self._report(result)

    def _listen(self, deadline: float) -> None:
        timeout = None if deadline == math.inf else deadline - time.monotonic()
        ready = wait(list(self._children), timeout)
        for pipe, child in list(self._children.items()):
            if pipe not in ready:
                continue
            try:
                self._update(child.result, **pipe.recv())
            except (EOFError, ConnectionError):
                child.process.join()
                if child.result.status not in ("ok", "failed"):
                    note = f"its process ended with status {child.process.exitcode}"
                    self._update(child.result, status="failed", note=note)
                self._end(pipe)

    def _wait(self, is_busy: Callable[[Result], bool], room: int, end: float) -> bool:
        """Waits for fewer than `room` jobs to be busy, and at `end` drops them."""
        while True:
            busy = {p: c.result for p, c in self._children.items() if is_busy(c.result)}
            if time.monotonic() >= end:
                for pipe, result in busy.items():
                    self._update(result, status="failed", note="it ran out of time")
                    self._end(pipe)
                return False
            if len(busy) < room:
                return True
            self._listen(end)

    @contextlib.contextmanager
    def compile(
        self, jobs: Sequence[Job], count: int, seconds: float
    ) -> Iterator[list[Result]]:
        """Keeps `count` jobs compiling, and drops those not ready after `seconds`."""
        end = time.monotonic() + seconds
        results = [Result(j.model.name, j.route, j.model.held_out) for j in jobs]

        def is_compiling(result: Result) -> bool:
            # With one job at a time, nothing at all may disturb its compile time.
            is_done = count > 1 and result.compile_s is not None
            return result.status == "started" and not is_done

        try:
            for job, result in zip(jobs, results, strict=True):
                if self._wait(is_compiling, count, end):
                    self._start(job, result)
                else:
                    self._update(result, status="failed", note="it ran out of time")
            self._wait(lambda result: result.status == "started", 1, end)
            yield results
        finally:
            for pipe in list(self._children):
                self._end(pipe)

    def time(self, results: Sequence[Result]) -> None:
        """Gives each job that is ready the GPU to itself, in this order."""
        for result in results:
            for pipe, child in list(self._children.items()):
                if child.result is result and result.status == "ready":
                    self._give_turn(pipe, result)
        self._wait(lambda r: r.status == "ready", 1, time.monotonic() + _TURN_SECONDS)

    def _give_turn(self, pipe: Connection, result: Result) -> None:
        with contextlib.suppress(ConnectionError):
            pipe.send(None)
        end = time.monotonic() + _TURN_SECONDS
        self._wait(lambda r: r is result and r.us is None, 1, end)
