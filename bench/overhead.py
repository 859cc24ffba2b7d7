"""Prints the host time of a repeated run through the C API."""

import argparse
import ctypes
import statistics
import sys
import time
from collections.abc import Callable, Sequence

import torch

import warpfold
from warpfold._capi import runtime
from warpfold._compiler import default_target, emit
from warpfold._tensors import Arguments

# Few enough that the driver's queue never fills and makes a call wait.
_CALLS_PER_BATCH = 8

_STEP = """
  %x{next} = wf.pool average %x{i}
      <axes = [0], size = [3], pads_begin = [1], pads_end = [1]> : (!t) -> !t"""


def make_graph(ops: int) -> str:
    body = "".join(_STEP.format(i=i, next=i + 1) for i in range(ops))
    return (
        "!t = tensor<256xf32>\n"
        f"func.func @main(%x0: !t) -> !t {{{body}\n  return %x{ops} : !t\n}}\n"
    )


def time_calls(
    function: Callable[..., object],
    calls: Sequence[Sequence[object]],
    wait: Callable[[], object],
    batches: int,
) -> float:
    """Returns the median microseconds of a call, taking `calls` in turn."""
    batch = list(calls) * (_CALLS_PER_BATCH // len(calls))
    times = []
    for _ in range(batches):
        start = time.perf_counter_ns()
        for arguments in batch:
            function(*arguments)
        times.append((time.perf_counter_ns() - start) / len(batch) / 1e3)
        wait()
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.overhead")
    parser.description = __doc__
    parser.add_argument("--kernels", type=int, default=50)
    parser.add_argument("--batches", type=int, default=200)
    parser.add_argument("--target", help="host is a trial, which times the kernels too")
    options = parser.parse_args()
    if min(options.kernels, options.batches) < 1:
        parser.error("--kernels and --batches must be positive")
    target = options.target or default_target()
    if target == "host" and not options.target:
        sys.exit("error: there is no GPU; --target host makes a trial without one")
    device = "cpu" if target == "host" else "cuda"
    wait = torch.cpu.synchronize if target == "host" else torch.cuda.synchronize

    graph = make_graph(options.kernels)
    module = warpfold.Module(emit(graph, target=target, fusion="off"))
    context = module._get_context(0, 0).handle
    x, other_x, y, other_y = torch.randn(4, 256).to(device)
    tensors = [Arguments([tensor], "input") for tensor in (x, y, other_x, other_y)]
    one, stream = ctypes.c_size_t(1), ctypes.c_void_p()
    same, other = (
        (context, ctypes.byref(source.array), one, ctypes.byref(to.array), one, stream)
        for source, to in (tensors[:2], tensors[2:])
    )

    # Unlike the package's, these functions convert and check nothing.
    run, count_steps = runtime()["wfContextRun"], runtime()["wfModuleGetNumSteps"]
    # A getter ignores the extra arguments, so it shows what Python itself costs.
    idle = (module._handle, *same[1:])
    python = time_calls(count_steps, [idle], wait, options.batches)
    print(f"{count_steps(module._handle)} kernels on {target}")
    print(f"{'an empty call':14} {python:8.2f} us")
    for name, calls in ("same buffers", [same]), ("new buffers", [same, other]):
        total = time_calls(run, calls, wait, options.batches)
        print(f"{name:14} {total:8.2f} us, or {total - python:.2f} us without Python")

    for expected, actual in (x, y), (other_x, other_y):
        for _ in range(options.kernels):
            expected = torch.avg_pool1d(
                expected[None], 3, 1, 1, count_include_pad=False
            )[0]
        torch.testing.assert_close(actual, expected)


if __name__ == "__main__":
    try:
        main()
    except warpfold.Error as error:
        sys.exit(f"error: {error}")
