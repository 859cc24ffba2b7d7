"""PyTorch's functions on a graph's values, whose batch may be symbolic.

`F` stands in for `torch.nn.functional`, with the same signatures, on the values of
a `Graph(Tensor)`. A window op's result has the memory order of its first operand.
"""

import functools
import math
import types
from collections.abc import Sequence
from typing import Any

import torch

import dialect
from dialect import Padding, Sampling, V, Value, Window
from tensor import Tensor, mean_in_place

Integers = int | Sequence[int]


def _each(value: Any, count: int) -> list[Any]:
    return list(value) if isinstance(value, Sequence) else [value] * count


def _spatial(shape: Sequence[int]) -> list[int]:
    return list(range(2, len(shape)))


def window(
    shape: Sequence[int],
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: Integers = 0,
    dilation: Integers = 1,
    ceil_mode: bool = False,
) -> Window:
    """Returns the window of one of PyTorch's pools on an NC... tensor."""
    size, strides, pads, dilations = (
        _each(given, len(shape) - 2)
        for given in (kernel_size, stride or kernel_size, padding, dilation)
    )
    return Window(_spatial(shape), size, strides, dilations, pads, pads, ceil_mode)


def adaptive_window(shape: Sequence[int], output_size: Integers) -> Window:
    return Window(_spatial(shape), adaptive=_each(output_size, len(shape) - 2))


def sampling(
    shape: Sequence[int],
    dtype: torch.dtype,
    size: Integers | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    antialias: bool = False,
) -> Sampling:
    """Returns the sampling of `F.interpolate` on an NC... tensor."""
    axes, lengths = _spatial(shape), shape[2:]
    kind = next(name for name in ("nearest", "linear", "cubic") if name in mode)
    sizes, scales = _each(size, len(axes)), None
    if size is None:
        scales = [float(scale) for scale in _each(scale_factor, len(axes))]
        sizes = [math.floor(n * s) for n, s in zip(lengths, scales, strict=True)]
        # PyTorch ignores the scale of an axis that it can copy or double.
        shortcuts = {"nearest": (1, 2), "bilinear": (1,), "trilinear": (1,)}
        for entry, (n, m) in enumerate(zip(lengths, sizes, strict=True)):
            if not antialias and m / n in shortcuts.get(mode, ()):
                scales[entry] = m / n
    coordinates = {"nearest": "asymmetric", "nearest-exact": "tf_half_pixel_for_nn"}
    return Sampling(
        axes,
        sizes if align_corners or not scales else None,
        None if align_corners else scales,
        kind,
        "align_corners" if align_corners else coordinates.get(mode),
        rounding="floor" if kind == "nearest" else None,
        cubic_coefficient=-0.5 if antialias and kind == "cubic" else None,
        exclude_outside=antialias,
        antialias=antialias,
        f32_coordinates=kind == "nearest" or dtype != torch.float64,
    )


def _max_pool(
    x: Value, *args: Any, return_indices: bool = False, **kwargs: Any
) -> Value | list[Value]:
    taps = window(x.shape, *args, **kwargs)
    if return_indices:
        return dialect.max_pool_with_indices(x, taps, taps.axes)
    return dialect.pool("max", x, taps)


def _average(
    shape: Sequence[int],
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: Integers = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> tuple[Window, dict[str, Any]]:
    taps = window(shape, kernel_size, stride, padding, 1, ceil_mode)
    if divisor_override:
        return taps, {"divisor": divisor_override}
    return taps, {"count_include_pad": count_include_pad}


def _avg_pool(x: Value, *args: Any, **kwargs: Any) -> Value:
    taps, attributes = _average(x.shape, *args, **kwargs)
    return dialect.pool("average", x, taps, **attributes)


def _adaptive_pool(kind: str, x: Value, output_size: Integers) -> Value:
    return dialect.pool(kind, x, adaptive_window(x.shape, output_size))


def _lp_pool(
    x: Value,
    norm_type: float,
    kernel_size: Integers,
    stride: Integers | None = None,
) -> Value:
    taps = window(x.shape, kernel_size, stride)
    return dialect.pool("lp", x, taps, p=float(norm_type))


def _interpolate(x: Value, *args: Any, **kwargs: Any) -> Value:
    return dialect.resample(x, sampling(x.shape, x.dtype, *args, **kwargs))


def _column_window(
    shape: Sequence[int],
    kernel_size: Integers,
    dilation: Integers = 1,
    padding: Integers = 0,
    stride: Integers = 1,
) -> Window:
    return window(shape, kernel_size, stride, padding, dilation)


def _unfold(x: Value, *args: Any, **kwargs: Any) -> Value:
    columns = dialect.im2col(x, _column_window(x.shape, *args, **kwargs), tap_axis=2)
    n, c, h, w, taps = columns.shape
    return columns.permute(0, 1, 4, 2, 3).reshape(n, c * taps, h * w)


def _fold(x: Value, output_size: Integers, *args: Any, **kwargs: Any) -> Value:
    n, rows, _ = x.shape
    plane = _each(output_size, 2)
    taps = _column_window((n, rows, *plane), *args, **kwargs)
    shape = (n, rows // taps.taps, *plane)
    columns = x.reshape(n, shape[1], taps.taps, *taps.result_shape(shape)[2:])
    return dialect.col2im(columns.permute(0, 1, 3, 4, 2), taps, shape)


def _pixel_shuffle(x: Value, factor: int) -> Value:
    n, c, h, w = x.shape
    c //= factor * factor
    blocks = x.reshape(n, c, factor, factor, h, w).permute(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, c, h * factor, w * factor)


def _conv(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Integers = 1,
    padding: Integers = 0,
    dilation: Integers = 1,
    groups: int = 1,
) -> Value:
    taps = window(x.shape, weight.shape[2:], stride, padding, dilation)
    return _add_bias(dialect.conv(x, weight, taps, groups), bias)


def _conv_transpose(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Integers = 1,
    padding: Integers = 0,
    output_padding: Integers = 0,
    groups: int = 1,
    dilation: Integers = 1,
) -> Value:
    taps = window(x.shape, weight.shape[2:], stride, padding, dilation)
    plane = []
    for entry, extra in enumerate(_each(output_padding, x.rank - 2)):
        size, step, spacing, begin, end = taps.along(entry)
        last = (x.shape[2 + entry] - 1) * step + (size - 1) * spacing
        plane.append(last + 1 - begin - end + extra)
    return _add_bias(dialect.conv_input_grad(x, weight, taps, plane, groups), bias)


def _add_bias(y: Value, bias: Value | None) -> Value:
    if bias is None:
        return y
    body = f"%r = arith.addf %a, %b : {dialect.scalar_type(y.dtype)}"
    return dialect.elementwise(body, y, _per_channel(bias, y))


def _per_channel(vector: V, x: Value) -> V:
    shape = [vector.shape[0] if axis == 1 else 1 for axis in range(x.rank)]
    return vector.view(shape, x.order)


def _relu(x: Value) -> Value:
    if isinstance(x, Tensor) and x.unrounded:
        return x.maximum(0)
    scalar = dialect.scalar_type(x.dtype)
    body = f"""%zero = arith.constant 0.0 : {scalar}
               %r = arith.maximumf %a, %zero : {scalar}"""
    return dialect.elementwise(body, x)


def _silu(x: Tensor) -> Tensor:
    return x / (1 + (-x).exp())


def _gelu(x: Tensor) -> Tensor:
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).erf())


def _softmax(x: Tensor, dim: int, *, is_log: bool = False) -> Tensor:
    wide, axes = x.widened(), x.axes(dim)
    shifted = wide - dialect.reduce("max", wide, axes)
    powers = shifted.exp()
    total = dialect.reduce("sum", powers, axes)
    y = shifted - total.log() if is_log else powers * (1 / total)
    return y.contiguous().rounded(x.dtype)


def _standardise(x: Tensor, axes: Sequence[int], eps: float) -> Tensor:
    centred = x - mean_in_place(x, axes)
    return centred * (mean_in_place(centred.square(), axes) + eps).rsqrt()


def _layer_norm(
    x: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    y = _standardise(x.widened(), range(x.rank - len(normalized_shape), x.rank), eps)
    y = y * weight if weight else y
    y = y + bias if bias else y
    return y.contiguous().rounded(x.dtype)


def _group_norm(
    x: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    n, channels, *plane = x.shape
    order = [axis + (axis > 1) for axis in x.order]
    order.insert(order.index(1) + 1, 2)
    groups = x.widened().view((n, num_groups, channels // num_groups, *plane), order)
    y = _standardise(groups, range(2, groups.rank), eps).view(x.shape, x.order)
    y = y * _per_channel(weight, x) if weight else y
    y = y + _per_channel(bias, x) if bias else y
    return y.contiguous().rounded(x.dtype)


def _instance_norm(x: Tensor, **options: Any) -> Tensor:
    return _group_norm(x, x.shape[1], **options)


def _pad(
    x: Value, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Value:
    pads = [*pad, *[0] * (2 * x.rank - len(pad))]
    mode = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    return dialect.pad(x, Padding(mode, pads[-2::-2], pads[::-2]), value)


_partial = functools.partial

_FUNCTIONS = {
    "adaptive_avg_pool#d": _partial(_adaptive_pool, "average"),
    "adaptive_max_pool#d": _partial(_adaptive_pool, "max"),
    "avg_pool#d": _avg_pool,
    "conv#d": _conv,
    "conv_transpose#d": _conv_transpose,
    "fold": _fold,
    "gelu": _gelu,
    "group_norm": _group_norm,
    "instance_norm": _instance_norm,
    "interpolate": _interpolate,
    "layer_norm": _layer_norm,
    "log_softmax": _partial(_softmax, is_log=True),
    "lp_pool#d": _lp_pool,
    "max_pool#d": _max_pool,
    "pad": _pad,
    "pixel_shuffle": _pixel_shuffle,
    "relu": _relu,
    "silu": _silu,
    "softmax": _softmax,
    "unfold": _unfold,
}

F = types.SimpleNamespace(
    **{name.replace("#", rank): f for name, f in _FUNCTIONS.items() for rank in "123"}
)
