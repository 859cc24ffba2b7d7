"""Times networks that ONNX Runtime's tool has quantised, beside their f16 modules."""

import argparse
import functools
import logging
import statistics
import tempfile
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime import quantization

import warpfold

from .networks import NETWORKS, Network
from .suites.models import Model
from .timing import microseconds

BATCHES = {"resnet50": 256, "deeplabv3": 8, "unet2d": 8, "vit_b": 64}

_FLOAT8 = quantization.QuantType.QFLOAT8E4M3FN
_PRODUCTS = ["Conv", "Gemm", "MatMul"]
_FORMS = "int8", "fp8", "fp8-all"


def _get_options(form: str, floats: Path) -> dict[str, Any]:
    """`fp8` rounds the factors of products with weights.

    `fp8-all` rounds those of attention too, and every product's result.
    """
    if form == "int8":
        return {"per_channel": True}
    graph = onnx.load(floats).graph
    weights = {each.name for each in graph.initializer}
    unweighted = [node.name for node in graph.node if weights.isdisjoint(node.input)]
    is_all = form == "fp8-all"
    return {
        "activation_type": _FLOAT8,
        "weight_type": _FLOAT8,
        "calibrate_method": quantization.CalibrationMethod.Distribution,
        "op_types_to_quantize": _PRODUCTS,
        "nodes_to_exclude": [] if is_all else unweighted,
        "extra_options": {
            "QuantizeBias": False,
            "OpTypesToExcludeOutputQuantization": [] if is_all else _PRODUCTS,
        },
    }


class _Sample(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, x: torch.Tensor) -> None:
        self._feeds = iter([{"x": x.numpy()}])

    def get_next(self) -> dict[str, Any] | None:
        return next(self._feeds, None)


def export(network: Network, form: str, folder: Path) -> tuple[Path, Path]:
    """Returns the paths of the network in f32, and quantised."""
    model = Model("", network, batch=1, suite="plain")
    x = model.make_input()
    floats, quantized = folder / "floats.onnx", folder / "quantized.onnx"
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            model.build(),
            (x,),
            floats,
            input_names=["x"],
            dynamic_axes={"x": [0]},
            dynamo=False,
        )
        options = _get_options(form, floats)
        quantization.quantize_static(floats, quantized, _Sample(x), **options)
    return floats, quantized


def measure(path: Path, x: torch.Tensor) -> tuple[float, torch.Tensor]:
    """Returns the microseconds of a run, and its result."""
    module = warpfold.compile(
        path,
        shapes={"x": tuple(x.shape)},
        precision="f16",
        target=None if x.is_cuda else "host",
    )
    y = module(x)
    return microseconds(functools.partial(module, x, out=y), x.device.type), y


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.quantized", description=__doc__)
    add = parser.add_argument
    add("--model", nargs="+", choices=NETWORKS, default=[*BATCHES], metavar="NAME")
    add("--form", choices=_FORMS, default="int8")
    add("--batch", type=int, help="default: one for each model, or else 64")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu is a rehearsal")
    args = parser.parse_args()
    logging.disable(logging.WARNING)

    print(
        f"{'model':20} batch   f16, us {args.form:>5}, us  ratio  images/s  difference"
    )
    ratios = []
    for name in args.model:
        network, batch = NETWORKS[name], args.batch or BATCHES.get(name, 64)
        if args.device == "cpu":
            network, batch = network.shrink(), args.batch or 1
        with tempfile.TemporaryDirectory() as folder:
            paths = export(network, args.form, Path(folder))
            x = torch.randn(batch, *network.sample, device=args.device)
            (wide, expected), (narrow, y) = (measure(path, x) for path in paths)
        ratios.append(wide / narrow)
        difference = (y - expected).norm() / expected.norm()
        print(
            f"{name:20} {batch:5} {wide:9.0f} {narrow:9.0f} {ratios[-1]:6.2f}"
            f" {batch / narrow * 1e6:9.0f} {difference:11.3f}"
        )
    print(f"mean {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
