"""Runs tasks in processes: all compile at once, and then are timed in turn."""

import argparse
import contextlib
import math
import multiprocessing
import os
import signal
import subprocess
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Protocol

import torch

from warpfold._capi import PACKAGE

from .measure import summarise

_TURN_SECONDS = 600

# Sets fields of a task's result, in the parent process.
Tell = Callable[..., None]


@dataclass(kw_only=True)
class Outcome:
    """`status` goes from started to ready, and ends as ok, wrong or failed.

    `folder` holds the task's caches, and so its modules.
    """

    status: str = "started"
    note: str = ""
    errors: dict[str, float] = field(default_factory=dict)
    fallbacks: list[str] = field(default_factory=list)
    folder: Path = Path()

    @property
    def is_final(self) -> bool:
        return self.status not in ("started", "ready")

    def find_modules(self) -> list[Path]:
        return sorted(self.folder.glob("*.wfm"), key=lambda path: path.stat().st_mtime)


class Task(Protocol):
    @property
    def result(self) -> Outcome: ...

    def prepare(self, tell: Tell) -> Callable[[], None] | None:
        """Returns what to call when it has the GPU to itself.

        That, or this if there is none, must tell the final status.
        """


def add_options(parser: argparse.ArgumentParser) -> None:
    add, cores = parser.add_argument, len(os.sched_getaffinity(0))
    add("--jobs", type=int, default=cores, help="that compile at once")
    add("--deadline", type=float, default=math.inf, help="for compiling, in seconds")
    add("--device", choices=("cuda", "cpu"), default="cuda")
    add("--shrink", action="store_true", help="takes small sizes, for --device cpu")


def _has_gpu() -> bool:
    """Asks another process, since asking may start CUDA."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(torch.cuda.is_available).result()


def check_options(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")
    if args.device == "cuda" and not _has_gpu():
        parser.error("there is no GPU; try --device cpu --shrink")


def profile_modules(result: Outcome) -> str:
    """Returns the time of each kernel of a task, before its pool has closed."""
    runs = [
        subprocess.run(
            [PACKAGE / "bin" / "warpfold-run", module, "--bench"],
            capture_output=True,
            text=True,
            check=False,
        )
        for module in result.find_modules()
    ]
    return "".join(run.stdout + run.stderr for run in runs)


def _serve(tasks: Sequence[Task], parent: Connection) -> None:
    @contextlib.contextmanager
    def working_on(index: int) -> Iterator[Tell]:
        def tell(**fields: object) -> None:
            parent.send((index, fields))

        folder = tasks[index].result.folder
        os.environ["WARPFOLD_CACHE_DIR"] = str(folder)
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")
        os.environ["TRITON_CACHE_DIR"] = str(folder / "triton")
        try:
            yield tell
        except Exception as error:
            traceback.print_exc()
            tell(status="failed", note=summarise(error))

    # The parent ends the whole group, with Inductor's compilers.
    os.setpgid(0, 0)
    # The modules are profiled from the cache, which must therefore keep them all.
    os.environ["WARPFOLD_CACHE_MB"] = str(1 << 20)
    torch.set_num_threads(1)
    turns = {}
    for index, task in enumerate(tasks):
        with working_on(index) as tell:
            if turn := task.prepare(tell):
                turns[index] = turn
                tell(status="ready")
    # Leaving would disturb the GPU while another process is timed.
    with contextlib.suppress(EOFError):
        while True:
            index = parent.recv()
            with working_on(index):
                turns.pop(index)()


@dataclass
class _Child:
    process: Any
    results: list[Outcome]


class Pool:
    """Calls `report` whenever a result changes. A crash stops only its own process.

    The processes are forks, which need not import PyTorch again. So this one must
    not have started CUDA.
    """

    def __init__(self, report: Callable[[Any], None]) -> None:
        self._report = report
        self._children: dict[Connection, _Child] = {}
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.scratch = Path(self._scratch.name)

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        for pipe in list(self._children):
            self._end(pipe, "it was stopped")
        self._scratch.cleanup()

    def _start(self, tasks: Sequence[Task]) -> None:
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe()

        def serve() -> None:
            # Otherwise no child would notice the parent's death.
            for pipe in (ours, *self._children):
                pipe.close()
            _serve(tasks, theirs)

        process = context.Process(target=serve)
        process.start()
        theirs.close()
        self._children[ours] = _Child(process, [task.result for task in tasks])

    def _update(self, result: Outcome, **fields: object) -> None:
        vars(result).update(fields)
        self._report(result)

    def _end(self, pipe: Connection, note: str) -> None:
        child = self._children.pop(pipe)
        if child.process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.process.pid, signal.SIGKILL)
            child.process.kill()
        pipe.close()
        for result in child.results:
            if not result.is_final:
                self._update(result, status="failed", note=note)

    def _listen(self, deadline: float) -> None:
        timeout = None if deadline == math.inf else deadline - time.monotonic()
        ready = wait(list(self._children), timeout)
        for pipe, child in list(self._children.items()):
            if pipe not in ready:
                continue
            try:
                index, fields = pipe.recv()
            except (EOFError, ConnectionError):
                child.process.join()
                status = child.process.exitcode
                self._end(pipe, f"its process ended with status {status}")
            else:
                self._update(child.results[index], **fields)

    def _wait(self, is_busy: Callable[[Outcome], bool], room: int, end: float) -> bool:
        """Waits for fewer than `room` processes to be busy, and at `end` drops them."""
        while True:
            children = self._children.items()
            busy = [pipe for pipe, c in children if any(map(is_busy, c.results))]
            if time.monotonic() >= end:
                for pipe in busy:
                    self._end(pipe, "it ran out of time")
                return False
            if len(busy) < room:
                return True
            self._listen(end)

    def compile(
        self, groups: Sequence[Sequence[Task]], count: int, seconds: float
    ) -> None:
        """Gives each group a process, and keeps `count` of those compiling.

        It drops those that are not ready after `seconds`.
        """

        def is_compiling(result: Outcome) -> bool:
            return result.status == "started"

        end = time.monotonic() + seconds
        for tasks in groups:
            for task in tasks:
                task.result.folder = Path(tempfile.mkdtemp(dir=self.scratch))
            if self._wait(is_compiling, count, end):
                self._start(tasks)
                continue
            for task in tasks:
                self._update(task.result, status="failed", note="it ran out of time")
        self._wait(is_compiling, 1, end)

    def give_turn(self, result: Outcome) -> None:
        """Gives a task the GPU to itself, if it is ready."""
        for pipe, child in self._children.items():
            for index, own in enumerate(child.results):
                if own is result and result.status == "ready":
                    with contextlib.suppress(ConnectionError):
                        pipe.send(index)
        end = time.monotonic() + _TURN_SECONDS
        self._wait(lambda own: own is result and not own.is_final, 1, end)
