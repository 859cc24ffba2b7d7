"""Prints how the compiler's time and memory grow with a graph. It needs no GPU."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from warpfold._capi import PACKAGE

_OPS_PER_BLOCK = 5

# Each block widens the tensor by one and turns it, so no two kernels are alike.
_BLOCK = """
  %wide{i} = wf.pool average %x{i}
      <axes = [1], size = [2], pads_begin = [1], pads_end = [1]> : ({x}) -> {wide}
  %minus{i} = wf.map %wide{i} : ({wide}) -> {wide} {{
  ^bb0(%a: f32):
    %r = arith.negf %a : f32
    wf.yield %r : f32
  }}
  %turned{i} = wf.transpose %minus{i} [1, 0] : ({wide}) -> {y}
  %max{i} = wf.pool max %turned{i}
      <axes = [0], size = [3], pads_begin = [1], pads_end = [1]> : ({y}) -> {y}
  %x{next} = wf.map %max{i}, %turned{i} : ({y}, {y}) -> {y} {{
  ^bb0(%a: f32, %b: f32):
    %r = arith.addf %a, %b : f32
    wf.yield %r : f32
  }}"""


def make_graph(blocks: int, side: int = 4096) -> str:
    """Returns a chain of diamonds that starts from a square tensor.

    The default is large so that a long chain's tensors stay near a short one's
    in size, and get kernels of like length.
    """
    tensor = "tensor<{}x{}xf32>".format
    rows, columns, body = side, side, []
    for i in range(blocks):
        x, wide = tensor(rows, columns), tensor(rows, columns + 1)
        rows, columns = columns + 1, rows
        y = tensor(rows, columns)
        body.append(_BLOCK.format(i=i, next=i + 1, x=x, wide=wide, y=y))
    result = tensor(rows, columns)
    return (
        f"func.func @main(%x0: {tensor(side, side)}) -> {result} {{{''.join(body)}\n"
        f"  return %x{blocks} : {result}\n}}\n"
    )


def measure(text: str, target: str) -> tuple[float, float, float]:
    """Returns the wall seconds, CPU seconds and peak MiB of one compilation."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "graph.mlir")
        source.write_text(text)
        tool = str(PACKAGE / "bin" / "warpfold-compile")
        command = [tool, str(source), f"--target={target}", "-o", os.devnull]
        start = time.perf_counter()
        _, status, usage = os.wait4(os.posix_spawn(tool, command, os.environ), 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit("error: the graph did not compile")
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scaling")
    parser.description = __doc__
    parser.add_argument("--ops", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--target", default="sm_90a")
    options = parser.parse_args()
    if min(options.ops) < _OPS_PER_BLOCK:
        parser.error(f"a graph needs at least {_OPS_PER_BLOCK} ops")

    print(f"{options.target} on {len(os.sched_getaffinity(0))} cores")
    print("     ops   wall s    CPU s  peak MiB  CPU ms/op")
    for blocks in (ops // _OPS_PER_BLOCK for ops in options.ops):
        wall, cpu, memory = measure(make_graph(blocks), options.target)
        ops = blocks * _OPS_PER_BLOCK
        print(
            f"{ops:8} {wall:8.2f} {cpu:8.2f} {memory:9.0f} {cpu / ops * 1e3:10.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
