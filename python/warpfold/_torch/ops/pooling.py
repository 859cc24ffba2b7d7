"""Pools, `unfold` and `fold`, and their gradients."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import dialect, layouts
from ..dialect import Value, Window
from ..lowering import lowers, require
from ..training import max_pool_backward_from_taps, max_pool_with_taps
from .indexing import check_indices
from .movement import reshape

aten = torch.ops.aten

Integers = Sequence[int]
Results = Sequence[Value | None]


def sliding_window(
    rank: int,
    spatial: int,
    size: Integers,
    stride: Integers,
    padding: Integers,
    dilation: Integers = (1,),
    ceil_mode: bool = False,
) -> Window:
    """Returns a window on the last `spatial` axes. One entry stands for all."""
    sizes, strides, pads, dilations = (
        [*given] * (spatial // len(given))
        for given in (size, stride or size, padding, dilation)
    )
    axes = list(range(rank - spatial, rank))
    return Window(axes, sizes, strides, dilations, pads, pads, ceil_mode)


def _adaptive_window(pooled: Value, spatial: int) -> Window:
    axes = list(range(pooled.rank - spatial, pooled.rank))
    return Window(axes, adaptive=pooled.shape[-spatial:])


def _lowers_2d_and_3d(pattern: str) -> Callable[[Callable[..., Any]], None]:
    """The function takes the number of spatial axes first."""

    def register(function: Callable[..., Any]) -> None:
        for spatial in 2, 3:
            op = getattr(aten, pattern.format(spatial)).default
            lowers(op)(functools.partial(function, spatial))

    return register


def _maximum(ys: Results, x: Value, window: Window) -> Results:
    if ys[1]:
        return dialect.max_pool_with_indices(x, window, window.axes)
    return dialect.pool("max", x, window), None


def _maximum_grad(y: Value, dy: Value, window: Window, indices: Value) -> Value:
    return dialect.pool_grad(
        "max", dy, window, y.shape, indices=indices, index_axes=window.axes
    )


@_lowers_2d_and_3d("max_pool{}d_with_indices")
def _max_pool(spatial: int, ys: Results, x: Value, *geometry: Any) -> Results:
    return _maximum(ys, x, sliding_window(x.rank, spatial, *geometry))


@_lowers_2d_and_3d("max_pool{}d_with_indices_backward")
def _max_pool_backward(
    spatial: int, y: Value, dy: Value, _: Value, *rest: Any
) -> Value:
    return _maximum_grad(y, dy, sliding_window(y.rank, spatial, *rest[:-1]), rest[-1])


@lowers(max_pool_with_taps)
def _max_pool_with_taps(_: Results, x: Value, *geometry: Any) -> Results:
    window = sliding_window(x.rank, *geometry)
    return dialect.max_pool_with_indices(x, window, None, torch.int8)


@lowers(max_pool_backward_from_taps)
def _max_pool_backward_from_taps(
    y: Value, dy: Value, _: Value, taps: Value, *geometry: Any
) -> Value:
    window = sliding_window(y.rank, *geometry)
    return dialect.pool_grad(
        "max", dy.reordered(taps.order), window, y.shape, indices=taps
    )


@_lowers_2d_and_3d("adaptive_max_pool{}d")
def _adaptive_max_pool(spatial: int, ys: Results, x: Value, _: object) -> Results:
    pooled = ys[0] or ys[1]
    assert pooled
    return _maximum(ys, x, _adaptive_window(pooled, spatial))


@_lowers_2d_and_3d("adaptive_max_pool{}d_backward")
def _adaptive_max_pool_backward(
    spatial: int, y: Value, dy: Value, _: Value, indices: Value
) -> Value:
    require(0 not in dy.shape, "the pooled tensor is empty")
    return _maximum_grad(y, dy, _adaptive_window(dy, spatial), indices)


def _average(
    x: Value,
    spatial: int,
    size: Integers,
    stride: Integers,
    padding: Integers,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None,
) -> tuple[Window, dict[str, Any]]:
    require(x.dtype.is_floating_point, "Warpfold averages only floats")
    window = sliding_window(x.rank, spatial, size, stride, padding, [1], ceil_mode)
    if divisor:
        return window, {"divisor": divisor}
    return window, {"count_include_pad": count_include_pad}


@_lowers_2d_and_3d("avg_pool{}d")
def _avg_pool(spatial: int, _: Value, x: Value, *options: Any) -> Value:
    window, attributes = _average(x, spatial, *options)
    return dialect.pool("average", x, window, **attributes)


@_lowers_2d_and_3d("avg_pool{}d_backward")
def _avg_pool_backward(
    spatial: int, y: Value, dy: Value, _: Value, *options: Any
) -> Value:
    window, attributes = _average(y, spatial, *options)
    return dialect.pool_grad("average", dy, window, y.shape, **attributes)


@_lowers_2d_and_3d("_adaptive_avg_pool{}d")
def _adaptive_avg_pool(spatial: int, y: Value, x: Value, _: object) -> Value:
    require(x.dtype.is_floating_point, "Warpfold averages only floats")
    return dialect.pool("average", x, _adaptive_window(y, spatial))


@_lowers_2d_and_3d("_adaptive_avg_pool{}d_backward")
def _adaptive_avg_pool_backward(spatial: int, y: Value, dy: Value, _: Value) -> Value:
    require(0 not in dy.shape, "the pooled tensor is empty")
    window = _adaptive_window(dy, spatial)
    if max(dy.shape[-spatial:]) == 1:
        dy = dy.reordered(y.order)
    return dialect.pool_grad("average", dy, window, y.shape)


@_lowers_2d_and_3d("max_unpool{}d")
def _max_unpool(spatial: int, y: Value, x: Value, indices: Value, *_: object) -> Value:
    axes = range(y.rank - spatial, y.rank)
    check_indices(indices, 0, math.prod(y.shape[-spatial:]))
    return dialect.unpool(x, indices.reordered(x.order), axes, y.shape)


def _column_window(
    image: Value, size: Integers, dilation: Integers, padding: Integers, step: Integers
) -> Window:
    return sliding_window(image.rank, 2, size, step, padding, dilation)


@lowers(aten.im2col.default)
def _im2col(y: Value, x: Value, *geometry: Integers) -> Value:
    x, height = x.contiguous(), x.rank - 2
    columns = dialect.im2col(x, _column_window(x, *geometry), tap_axis=height)
    return layouts.reshape(columns.permute(*columns.order), y)


@lowers(aten.col2im.default)
def _col2im(y: Value, x: Value, _: object, *geometry: Integers) -> Value:
    window, height = _column_window(y, *geometry), y.rank - 2
    pooled = window.result_shape(y.shape)
    columns = reshape(x, *pooled[:height], window.taps, *pooled[height:])
    columns = columns.permute(*range(height), height + 1, height + 2, height)
    return dialect.col2im(columns, window, y.shape)
