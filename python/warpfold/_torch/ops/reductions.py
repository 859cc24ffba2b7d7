"""Sums, extremes and moments."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from .. import layouts
from ..extents import Extent, pin
from ..formula import Formula, compute_type, constant, measure, read, store, widened
from ..graph import Value
from ..lowering import is_on_gpu, lowers

aten = torch.ops.aten

Axes = int | Sequence[int] | None


def list_axes(x: Value, given: Axes) -> list[int]:
    """None or an empty list stands for all."""
    axes = [given] if isinstance(given, int) else given or range(x.rank)
    return [axis % x.rank for axis in axes] if x.rank else []


def over(op: str, x: Value, axes: Sequence[int], **attributes: Any) -> Value:
    """The axes stay. They are listed as they are stored, which lets them merge."""
    return x.apply(op, axes=sorted(axes, key=x.order.index), **attributes)


def reduce(kind: str, x: Value, axes: Sequence[int]) -> Value:
    return over("reduce", x, axes, kind=kind) if axes else x


def moments(x: Value, axes: Sequence[int]) -> tuple[Formula, Formula]:
    """Returns the mean and the variance of 32- or 64-bit floats."""
    mean = over("mean", x, axes)
    return read(mean), read(mean.get_sibling(1, x.dtype))


def pin_strides(x: Value, axes: Sequence[int]) -> None:
    """A position over several axes needs the extents of all but the first."""
    pin(*(x.shape[axis] for axis in axes[1:]))


def sum_of(terms: Formula, like: Value, axes: Sequence[int]) -> Formula:
    """Sums terms that have the shape of `like`, without rounding them."""
    return read(reduce("sum", store(terms, like.like(dtype=terms.dtype)), axes))


def count(x: Value, axes: Sequence[int]) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def reciprocal(n: float, x: Value, dtype: torch.dtype) -> Formula:
    """`n` may be an extent of the graph of `x`."""
    if isinstance(n, Extent):
        return constant(1, dtype) / measure(n, x.graph, dtype)
    return constant(1 / n if n > 0 else math.inf, dtype)


def mean_of(terms: Formula, like: Value, axes: Sequence[int]) -> Formula:
    total = sum_of(terms, like, axes)
    # As PyTorch does on each device. Only a quotient is exact for a constant row.
    if is_on_gpu(like):
        return total * reciprocal(count(like, axes), like, total.dtype)
    return total / measure(count(like, axes), like.graph, total.dtype)


def store_reduced(result: Formula, x: Value, axes: Sequence[int], y: Value) -> Value:
    """Stores a reduction of `x` as `y`, which may lack the reduced axes."""
    shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
    return layouts.reshape(store(result, x.like(shape=shape, dtype=y.dtype)), y)


def _fold(kind: str, y: Value, x: Value, given: Axes = None, *_: object) -> Value:
    axes = list_axes(x, given)
    wide = x.like(dtype=compute_type(y.dtype))
    if y.dtype == torch.bool:
        kind = {"sum": "max", "product": "min"}.get(kind, kind)
    if not (x.dtype == y.dtype and read(x).is_free):
        x = store(read(x, y.dtype), wide)
    return store_reduced(read(reduce(kind, x, axes)), x, axes, y)


def _fold_all(kind: str, y: Value, x: Value, *_: object) -> Value:
    return _fold(kind, y, x)


for _kind, _along, _whole in (
    ("sum", [aten.sum.dim_IntList], aten.sum.default),
    ("product", [aten.prod.dim_int], aten.prod.default),
    ("max", [aten.amax.default], aten.max.default),
    ("min", [aten.amin.default], aten.min.default),
):
    lowers(*_along)(functools.partial(_fold, _kind))
    lowers(_whole)(functools.partial(_fold_all, _kind))


@lowers(aten.any.default, aten.any.dim, aten.any.dims)
def _any(y: Value, x: Value, given: Axes = None, *_: object) -> Value:
    axes = [] if given == [] else list_axes(x, given)
    truths = store(read(x, torch.bool), x.like(dtype=torch.bool))
    return store_reduced(read(reduce("max", truths, axes)), x, axes, y)


@lowers(aten.mean.dim)
def _mean(y: Value, x: Value, given: Axes, *_: object) -> Value:
    axes = list_axes(x, given)
    return store_reduced(mean_of(read(x, y.dtype), x, axes), x, axes, y)


@lowers(aten.mean.default)
def _mean_all(y: Value, x: Value, *_: object) -> Value:
    return _mean(y, x, None)


def _position(kind: str, y: Value, x: Value, given: Axes, *_: object) -> Value:
    if x.rank == 0:
        return store(read(0, y.dtype), y)
    pin_strides(x, axes := list_axes(x, given))
    found = x.apply("reduce", kind=f"arg{kind}", axes=axes, type=y.dtype)
    return layouts.reshape(found, y)


def _extreme(
    kind: str, ys: Sequence[Value | None], x: Value, axis: int, _: bool
) -> tuple[Value | None, Value | None]:
    value, index = ys
    return (
        value and _fold(kind, value, x, axis),
        index and _position(kind, index, x, axis),
    )


for _kind in "min", "max":
    lowers(getattr(aten, f"arg{_kind}").default)(functools.partial(_position, _kind))
    lowers(getattr(aten, _kind).dim)(functools.partial(_extreme, _kind))


@lowers(aten.var_mean.correction)
def _var_mean(
    ys: Sequence[Value | None], x: Value, given: Axes, correction: float | None, _: bool
) -> list[Value | None]:
    # These are the types in which PyTorch accumulates.
    wide = compute_type(x.dtype) if is_on_gpu(x) else torch.float64
    axes, x = list_axes(x, given), widened(x, wide)
    mean, variance = moments(x, axes)
    if lost := 1 if correction is None else correction:
        elements = count(x, axes)
        freedom = elements - (int(lost) if lost % 1 == 0 else lost)
        variance *= measure(elements, x.graph, x.dtype) * reciprocal(
            freedom, x, x.dtype
        )
    return [
        y and store_reduced(moment, x, axes, y)
        for y, moment in zip(ys, (variance, mean), strict=True)
    ]


@lowers(aten.var.correction)
def _var(
    y: Value, x: Value, given: Axes, correction: float | None, keepdim: bool
) -> Value | None:
    return _var_mean([y, None], x, given, correction, keepdim)[0]
