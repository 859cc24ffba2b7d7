"""Prints the peak host memory of compiling a model, as a multiple of its weights.

The model is a chain of convolutions and batch norms, so the compiler rewrites every
weight. Each route has a new process, and what that held before compiling is left out.
"""

import argparse
import math
import multiprocessing
import os
import re
import resource
import subprocess
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import warpfold
from warpfold._capi import PACKAGE

ROUTES = (
    *(
        f"{caller}{external}{precision}"
        for caller in ("tool", "python")
        for external in ("", "-external")
        for precision in ("", "-f16")
    ),
    "freeze",
)
_TARGET = "sm_90a"


def _write_model(path: Path, channels: int, layers: int, is_external: bool) -> None:
    import onnx
    from onnx import helper, numpy_helper

    rng, nodes, weights = np.random.default_rng(0), [], []
    for i in range(layers):
        shapes = {f"w{i}": (channels, channels, 3, 3), f"s{i}": (channels,)}
        for name, shape in shapes.items():
            weights.append(numpy_helper.from_array(rng.random(shape, np.float32), name))
        nodes += [
            helper.make_node("Conv", [f"x{i}", f"w{i}"], [f"c{i}"], pads=[1] * 4),
            helper.make_node(
                "BatchNormalization", [f"c{i}", *[f"s{i}"] * 4], [f"x{i + 1}"]
            ),
        ]
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, channels, 2, 2])
        for name in ("x0", f"x{layers}")
    )
    graph = helper.make_graph(nodes, "chain", [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)])
    onnx.save(model, path, save_as_external_data=is_external)


def _read_status(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) << 10


def _find_growth(action: Callable[[], object]) -> int:
    before = _read_status("VmRSS")
    action()
    return _read_status("VmHWM") - before


def _run_tool(path: Path, precision: str) -> int:
    options = f"--target={_TARGET}", f"--precision={precision}", "-o", os.devnull
    subprocess.run([PACKAGE / "bin" / "warpfold-compile", path, *options], check=True)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10


def _call_compile(path: Path, precision: str) -> int:
    return _find_growth(
        lambda: warpfold.compile(path, target=_TARGET, precision=precision)
    )


def _freeze(cache: str, channels: int, layers: int) -> int:
    """This includes tracing, saving to the cache, and the first run."""
    import torch
    from torch import nn

    os.environ["WARPFOLD_CACHE_DIR"] = cache
    device, model = "cuda" if torch.cuda.is_available() else "cpu", nn.Sequential()
    for _ in range(layers):
        model.append(nn.Conv2d(channels, channels, 3, padding=1, device=device))
        model.append(nn.BatchNorm2d(channels, device=device))
    options: Any = {"freeze": True, "strict": True}
    compiled = torch.compile(model.eval(), backend="warpfold", options=options)
    x = torch.ones(1, channels, 2, 2, device=device)
    with torch.no_grad():
        return _find_growth(lambda: compiled(x))


def _in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(route: str, megabytes: int, layers: int) -> tuple[int, int]:
    """Returns the bytes of the weights, which are about as asked, and of the peak."""
    channels = max(math.isqrt(megabytes * 10**6 // (layers * 36)) // 8 * 8, 8)
    with TemporaryDirectory() as folder:
        if route == "freeze":
            peak = _in_new_process(_freeze, folder, channels, layers)
        else:
            path = Path(folder, "model.onnx")
            _in_new_process(_write_model, path, channels, layers, "external" in route)
            compile = _run_tool if route.startswith("tool") else _call_compile
            peak = _in_new_process(compile, path, "f16" if "f16" in route else "f32")
    return layers * channels**2 * 36, peak


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.memory", description=__doc__)
    add = parser.add_argument
    add("--route", nargs="+", choices=ROUTES, default=ROUTES)
    add("--megabytes", type=int, default=1000, help="of the weights")
    add("--layers", type=int, default=32)
    options = parser.parse_args()
    if min(options.megabytes, options.layers) < 1:
        parser.error("--megabytes and --layers must be positive")

    print(f"{'route':20} weights MB  peak MB  multiple")
    for route in options.route:
        weights, peak = measure(route, options.megabytes, options.layers)
        sizes = f"{weights / 1e6:10.0f} {peak / 1e6:8.0f}"
        print(f"{route:20} {sizes} {peak / weights:9.2f}", flush=True)


if __name__ == "__main__":
    main()
