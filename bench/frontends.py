"""Times networks from TOSA and through ONNX Runtime, beside their ONNX modules."""

import argparse
import functools
import statistics
import sys
import tempfile
import timeit
import warnings
from pathlib import Path

import onnxruntime
import torch
from torch_mlir import fx

import warpfold
from warpfold import onnx_provider

from .accuracy import measure_error
from .networks import NETWORKS
from .suites.export import export
from .suites.models import Model
from .timing import microseconds

_PAIRS = 50
# Of a result's norm.
_ALLOWED_ERRORS = {"f32": 1e-4, "f16": 2e-2}


def time_module(module: warpfold.Module, x: torch.Tensor) -> tuple[float, torch.Tensor]:
    y = module(x)
    return microseconds(functools.partial(module, x, out=y), x.device.type), y


def time_provider(
    path: Path, precision: str, module: warpfold.Module, x: torch.Tensor
) -> tuple[float, torch.Tensor]:
    """Returns how much longer it takes than `module`, which makes the same copies."""
    options = onnx_provider.add_to(onnxruntime.SessionOptions(), precision=precision)
    session = onnxruntime.InferenceSession(path, options, enable_fallback=False)
    source = x.cpu().numpy()
    calls = lambda: session.run(None, {"x": source}), lambda: module(source)
    seconds = [
        [timeit.timeit(call, number=1) for call in calls]
        for _ in range(_PAIRS if x.is_cuda else 2)
    ]
    extra = statistics.median(provider - alone for provider, alone in seconds[1:])
    return extra * 1e6, torch.from_numpy(calls[0]()[0]).to(x.device)


@torch.no_grad()
def measure(model: Model, args: argparse.Namespace, path: Path) -> bool:
    """Prints a line for each precision and route. Returns whether all are right."""
    network, example = model.build(), model.make_input("cpu")
    export(model, path)
    with warnings.catch_warnings(action="ignore"):
        tosa = str(fx.export_and_import(network, example, output_type="tosa"))
    x = example.to(args.device)
    expected = network.to(args.device, torch.float64)(x.double())
    are_right = True
    for precision in args.precision:
        compile_source = functools.partial(
            warpfold.compile, precision=precision, target=None if x.is_cuda else "host"
        )
        module = compile_source(path)
        results = {
            "onnx": time_module(module, x),
            "tosa": time_module(compile_source(tosa), x),
        }
        extra, y = time_provider(path, precision, module, x)
        results["provider"] = results["onnx"][0] + extra, y
        for route, (us, y) in results.items():
            error = measure_error(y, expected)
            are_right &= error < _ALLOWED_ERRORS[precision]
            print(
                f"{model.name:20} {precision:9} {route:8} {us:8.0f}"
                f" {us / results['onnx'][0]:6.2f} {error:8.1e}",
                flush=True,
            )
    return are_right


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.frontends", description=__doc__)
    add, models = parser.add_argument, ["resnet50", "mobilenet_v3_large", "vit_b"]
    add("--model", nargs="+", choices=NETWORKS, default=models, metavar="NAME")
    add("--precision", nargs="+", choices=_ALLOWED_ERRORS, default=[*_ALLOWED_ERRORS])
    add("--batch", type=int, default=32)
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu is a rehearsal")
    args = parser.parse_args()

    print(f"{'model':20} precision route          us  ratio    error")
    are_right = True
    for name in args.model:
        model = Model(name, NETWORKS[name], args.batch, "plain")
        with tempfile.TemporaryDirectory() as folder:
            model = model.shrink() if args.device == "cpu" else model
            are_right &= measure(model, args, Path(folder, "model.onnx"))
    return int(not are_right)


if __name__ == "__main__":
    sys.exit(main())
