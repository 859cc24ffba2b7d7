"""`interpolate` in every mode, and its gradients."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from ..extents import SCALE_DENOMINATOR, assume_at_least, is_symbolic
from ..graph import Value, channels_last
from ..lowering import is_on_gpu, lowers, require
from ..tracing import UPSAMPLING_OPS

aten = torch.ops.aten

_SCALE_OF_NO_STEP = 2.0**24


def _find_shortcuts(name: str, x: Value, y: Value) -> tuple[int, ...]:
    """Returns the ratios of sizes for which PyTorch's kernel ignores the scale."""
    if is_on_gpu(y):
        if "nearest" in name:
            return (1,) if x.rank == 4 else ()
        return (1,) if x.shape == y.shape and not name.endswith("_aa") else ()
    if name in ("upsample_nearest2d", "upsample_nearest3d"):
        is_interleaved = y.order == channels_last(y.rank) and y.shape[1] > 3
        is_small = y.rank == 4 and sum(y.shape[2:]) <= 128
        return (1, 2) if is_interleaved or is_small else ()
    return (1,) if "linear" in name or name.endswith("_aa") else ()


def _keep_scale(scale: float | None, inputs: int, outputs: int) -> bool:
    """Whether a symbolic axis can take the scale, with no shortcut in its bounds."""
    if scale is None or scale * SCALE_DENOMINATOR % 1:
        return False
    if outputs != inputs * int(scale * SCALE_DENOMINATOR) // SCALE_DENOMINATOR:
        return False
    if scale % 1:
        assume_at_least(outputs, inputs * int(scale) + 1)
    return True


def _find_scales(
    name: str, x: Value, y: Value, given: Sequence[float | None]
) -> list[float]:
    axes = list(zip(given, x.shape[2:], y.shape[2:], strict=True))
    if is_symbolic(*x.shape[2:], *y.shape[2:]) and all(
        _keep_scale(*axis) for axis in axes
    ):
        return [float(scale or 1) for scale in given]
    shortcuts = _find_shortcuts(name, x, y)
    return [
        m / n if scale is None or m / n in shortcuts else float(scale)
        for scale, n, m in axes
    ]


def _describe(name: str, x: Value, y: Value, options: Sequence[Any]) -> dict[str, Any]:
    """`options` are `align_corners`, for an op that has it, and then the scales."""
    mode = next(mode for mode in ("nearest", "linear", "cubic") if mode in name)
    antialias, spatial = name.endswith("_aa"), x.rank - 2
    aligns_corners = mode != "nearest" and options[0]
    if aligns_corners and not antialias:
        coordinates = "align_corners"
    elif mode == "nearest":
        coordinates = "tf_half_pixel_for_nn" if "exact" in name else "asymmetric"
    else:
        coordinates = "half_pixel"

    given = [scale if scale and scale > 0 else None for scale in options[-spatial:]]
    scales = (
        _find_scales(name, x, y, given) if any(given) and not aligns_corners else None
    )
    if aligns_corners and antialias:
        # These kernels take their step from the corners, but sample at half pixels.
        scales = [
            (m - 1) / (n - 1) if min(m, n) > 1 else _SCALE_OF_NO_STEP
            for n, m in zip(x.shape[2:], y.shape[2:], strict=True)
        ]
    return {
        "axes": range(2, x.rank),
        "sizes": y.shape[2:],
        "scales": scales,
        "mode": mode,
        "coordinates": coordinates,
        "rounding": "floor" if mode == "nearest" else None,
        "cubic_coefficient": -0.5 if antialias and mode == "cubic" else None,
        "exclude_outside": antialias,
        "antialias": antialias,
        "f32_coordinates": mode == "nearest" or x.dtype != torch.float64,
    }


def _upsample(name: str, y: Value, x: Value, _: object, *options: Any) -> Value:
    require(
        "nearest" in name or x.dtype.is_floating_point or x.dtype == torch.uint8,
        f"Warpfold does not interpolate {x.dtype}",
    )
    return x.apply("resample", **_describe(name, x, y, options))


def _upsample_backward(
    name: str, dx: Value, dy: Value, _: object, __: object, *options: Any
) -> Value:
    return dy.apply("resample_grad", shape=dx.shape, **_describe(name, dx, dy, options))


for _name in UPSAMPLING_OPS:
    lowers(getattr(aten, _name).default)(functools.partial(_upsample, _name))
    lowers(getattr(aten, f"{_name}_backward").default)(
        functools.partial(_upsample_backward, _name)
    )
