"""Runs cases in other processes, so that a crash costs one case only."""

import concurrent.futures
import contextlib
import faulthandler
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import torch

import warpfold
from warpfold._torch.options import Options

from .cases import Case, lower_case
from .measure import Result, measure_case, summarise, warm_inductor

# A worker that spends longer on one case is taken to hang.
_PATIENCE_SECONDS = 120

_COMPILE = """
import sys, warpfold._cache
try:
    warpfold._cache.compile_cached(sys.stdin.buffer.read(), target=sys.argv[1])
except warpfold.Error as error:
    sys.exit(str(error))
"""


def _fill_cache(source: bytes, target: str) -> None:
    """Compiles in a new process, which starts quickly as it needs no PyTorch."""
    done = subprocess.run(
        [sys.executable, "-c", _COMPILE, target],
        input=source,
        capture_output=True,
        timeout=_PATIENCE_SECONDS,
        check=False,
    )
    if done.returncode:
        message = done.stderr.decode(errors="replace")
        raise warpfold.Error(message or f"compiler's status {done.returncode}")


@contextlib.contextmanager
def _deadline() -> Iterator[None]:
    faulthandler.dump_traceback_later(_PATIENCE_SECONDS, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _warm(case: Case, device: str) -> None:
    with _deadline():
        warm_inductor(case, device)


def _measure(case: Case, options: Options, device: str, peers: Sequence[str]) -> Result:
    with _deadline():
        return measure_case(case, options, device, peers)


def _start_up(device: str, peers: Sequence[str]) -> None:
    """Pays for imports and the CUDA context while the other workers compile."""
    x = torch.ones(8, device=device)
    backend = "inductor" if "inductor" in peers else "aot_eager"
    torch.compile(torch.sin, backend=backend)(x)


def _start_workers(count: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def run_cases(
    cases: Sequence[Case], target: str, peers: Sequence[str], jobs: int
) -> Iterator[Result]:
    """Compiles all the cases in parallel, then measures them one at a time."""
    device = "cpu" if target == "host" else "cuda"
    # Each worker is already one of many.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    options = Options(strict=True, target=target)
    with contextlib.ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ["WARPFOLD_CACHE_DIR"] = cache
        timer = stack.enter_context(_start_workers(1))
        started = timer.submit(_start_up, device, peers)
        with ThreadPoolExecutor(jobs) as threads, _start_workers(jobs) as workers:
            # A failure here shows again when the case is measured.
            for case in cases if "inductor" in peers else ():
                workers.submit(_warm, case, device)
            compiled = [
                threads.submit(_fill_cache, lower_case(case, device).bytecode, target)
                for case in cases
            ]
        concurrent.futures.wait([started])

        for case, compilation in zip(cases, compiled, strict=True):
            if failure := compilation.exception():
                yield Result(case, "failed", summarise(failure))
                continue
            measurement = timer.submit(_measure, case, options, device, peers)
            if failure := measurement.exception():
                yield Result(case, "failed", summarise(failure))
                # A fault leaves a CUDA context unusable.
                timer.shutdown()
                timer = stack.enter_context(_start_workers(1))
            else:
                yield measurement.result()
