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
from pathlib import Path

import torch

import warpfold

from .cases import Case, translate_case
from .measure import Result, measure_case, summarise, warm_inductor
from .translate import UnsupportedError

# A worker that spends longer on one case is taken to hang.
_PATIENCE_SECONDS = 120

_COMPILE = """
import sys, warpfold
try:
    warpfold.compile(sys.stdin.read(), target=sys.argv[1]).save(sys.argv[2])
except warpfold.Error as error:
    sys.exit(str(error))
"""


def compile_to_file(text: str, target: str, path: Path, **environment: str) -> None:
    """Compiles in a new process, with these environment variables added."""
    done = subprocess.run(
        [sys.executable, "-c", _COMPILE, target, path],
        input=text,
        text=True,
        capture_output=True,
        env=os.environ | environment,
        timeout=_PATIENCE_SECONDS,
        check=False,
    )
    if done.returncode:
        raise warpfold.Error(done.stderr or f"compiler's status {done.returncode}")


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


def _measure(case: Case, path: Path, device: str, peers: Sequence[str]) -> Result:
    with _deadline():
        return measure_case(case, warpfold.load(path), device, peers)


def _start_up(device: str, peers: Sequence[str]) -> None:
    """Pays for imports and the CUDA context while the other workers compile."""
    x = torch.ones(8, device=device)
    if "inductor" in peers:
        torch.compile(torch.sin)(x)


def _start_workers(count: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def run_cases(
    cases: Sequence[Case], target: str, peers: Sequence[str], jobs: int
) -> Iterator[Result]:
    """Compiles all the cases in parallel, then measures them one at a time."""
    device = "cpu" if target == "host" else "cuda"
    # Each worker is already one of many.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    texts = {}
    for case in cases:
        try:
            texts[case.name] = translate_case(case).text
        except UnsupportedError as error:
            yield Result(case, "skipped", str(error))
    cases = [case for case in cases if case.name in texts]

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        paths = [folder / f"{index}.wfm" for index in range(len(cases))]
        timer = stack.enter_context(_start_workers(1))
        started = timer.submit(_start_up, device, peers)
        with ThreadPoolExecutor(jobs) as threads, _start_workers(jobs) as workers:
            compiled = [
                threads.submit(compile_to_file, texts[case.name], target, path)
                for case, path in zip(cases, paths, strict=True)
            ]
            # A failure here shows again when the case is measured.
            for case in cases if "inductor" in peers else ():
                workers.submit(_warm, case, device)
        concurrent.futures.wait([started])

        for case, path, compilation in zip(cases, paths, compiled, strict=True):
            if failure := compilation.exception():
                yield Result(case, "failed", summarise(failure))
                continue
            measurement = timer.submit(_measure, case, path, device, peers)
            if failure := measurement.exception():
                yield Result(case, "failed", summarise(failure))
                # A fault leaves a CUDA context unusable.
                timer.shutdown()
                timer = stack.enter_context(_start_workers(1))
            else:
                yield measurement.result()
