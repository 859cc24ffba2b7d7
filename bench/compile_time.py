"""Prints the milliseconds from a graph's source to its PTX. It needs no GPU."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import warpfold
from warpfold._capi import PACKAGE
from warpfold._compiler import emit


def write_cases(folder: Path) -> list[Path]:
    """Writes the benchmark's single memory-bound ops, a file each."""
    # Only this needs PyTorch.
    from .cases import MEMORY_FAMILIES, load_cases, lower_case

    paths = []
    for case in load_cases():
        if case.family in MEMORY_FAMILIES:
            paths.append(folder / f"{case.name}.mlir")
            paths[-1].write_bytes(lower_case(case).bytecode)
    return paths


def least_milliseconds(action: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times) * 1e3


def measure(source: Path, target: str, repeats: int) -> tuple[float, float, int]:
    """Returns the times of a warm call and of a process, and the lines of PTX."""

    def call() -> bytes:
        return emit(source, target=target, emit="ptx")

    def process() -> None:
        tool = PACKAGE / "bin" / "warpfold-compile"
        options = [f"--target={target}", "--emit=ptx", "-o", os.devnull]
        subprocess.run([tool, *options, source.absolute()], check=True)

    lines = call().count(b"\n")
    in_call = least_milliseconds(call, repeats)
    return in_call, least_milliseconds(process, repeats), lines


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.compile_time")
    parser.description = __doc__
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="default: the benchmark's single ops")
    add("--target", choices=("sm_80", "sm_90a"), default="sm_90a")
    add("--repeats", type=int, default=3, help="the least time is printed")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be positive")

    row = "{:32} {:8.1f} {:11.1f} {:10.0f}".format
    rows = []
    print(f"{'graph':32}  call ms  process ms  PTX lines")
    with TemporaryDirectory() as folder:
        for source in options.files or write_cases(Path(folder)):
            rows.append(measure(source, options.target, options.repeats))
            print(row(source.stem, *rows[-1]), flush=True)
    columns = list(zip(*rows, strict=True))
    print(row("median", *map(statistics.median, columns)))
    print(row("worst", *map(max, columns)))


if __name__ == "__main__":
    try:
        main()
    except warpfold.Error as error:
        sys.exit(str(error))
