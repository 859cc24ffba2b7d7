"""`interpolate` in every mode, and its gradients."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from .. import dialect
from ..dialect import Sampling, Value
from ..lowering import lowers, require
from ..tracing import UPSAMPLING_OPS

aten = torch.ops.aten


def _describe(name: str, x: Value, y: Value, options: Sequence[Any]) -> Sampling:
    """`options` are `align_corners`, for an op that has it, and then the scales."""
    mode = next(mode for mode in ("nearest", "linear", "cubic") if mode in name)
    antialias, spatial = name.endswith("_aa"), x.rank - 2
    aligns_corners = mode != "nearest" and options[0]
    if aligns_corners:
        coordinates = "align_corners"
    elif mode == "nearest":
        coordinates = "tf_half_pixel_for_nn" if "exact" in name else "asymmetric"
    else:
        coordinates = "half_pixel"

    # PyTorch ignores the scale of an axis that it can copy or double.
    shortcuts = {"asymmetric": (1, 2), "half_pixel": (1,)}.get(coordinates, ())
    shortcuts = () if antialias or mode == "cubic" else shortcuts
    given = [scale if scale and scale > 0 else None for scale in options[-spatial:]]
    scales = [
        m / n if scale is None or m / n in shortcuts else float(scale)
        for n, m, scale in zip(x.shape[2:], y.shape[2:], given, strict=True)
    ]
    return Sampling(
        list(range(2, x.rank)),
        y.shape[2:],
        scales if any(given) and not aligns_corners else None,
        mode,
        coordinates,
        rounding="floor" if mode == "nearest" else None,
        cubic_coefficient=-0.5 if antialias and mode == "cubic" else None,
        exclude_outside=antialias,
        antialias=antialias,
        f32_coordinates=mode == "nearest" or x.dtype != torch.float64,
    )


def _upsample(name: str, y: Value, x: Value, _: object, *options: Any) -> Value:
    require(
        "nearest" in name or x.dtype.is_floating_point or x.dtype == torch.uint8,
        f"Warpfold does not interpolate {x.dtype}",
    )
    return dialect.resample(x, _describe(name, x, y, options))


def _upsample_backward(
    name: str, dx: Value, dy: Value, _: object, __: object, *options: Any
) -> Value:
    return dialect.resample_grad(dy, _describe(name, dx, dy, options), dx.shape)


for _name in UPSAMPLING_OPS:
    lowers(getattr(aten, _name).default)(functools.partial(_upsample, _name))
    lowers(getattr(aten, f"{_name}_backward").default)(
        functools.partial(_upsample_backward, _name)
    )
