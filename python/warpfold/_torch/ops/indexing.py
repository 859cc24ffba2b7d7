"""Ops that take indices from a tensor.

An index out of range fails a check. On a GPU that error comes later, so the element
also reads NaN.
"""

import math
from collections.abc import Sequence

import torch

from .. import layouts, tracing
from ..extents import pin
from ..formula import Formula, check, read, store, where
from ..graph import Value
from ..lowering import lowers, require
from .fills import positions
from .movement import Padding, cut, reshape
from .reductions import store_reduced, sum_of

aten = torch.ops.aten

_NO_REDUCTION, _MEAN = 0, 1


def _is_within(indices: Value, low: int, high: int) -> Formula:
    wide = read(indices, torch.int64)
    return (wide >= low) & (wide < high)


def check_indices(indices: Value, low: int, high: int) -> None:
    check(_is_within(indices, low, high), indices, "an index is out of range")


def _mark_invalid(x: Value, is_valid: Formula) -> Value:
    if not x.dtype.is_floating_point:
        return x
    return store(where(is_valid, read(x), math.nan), x)


def _gather_slices(x: Value, indices: Value, axis: int) -> Value:
    """The axes of `indices` take the place of `axis`, in memory too."""
    order: list[int] = []
    for old in x.order:
        if old == axis:
            order += [axis + inner for inner in indices.order]
        else:
            order.append(old if old < axis else old + indices.rank - 1)
    pin(x.shape[axis])
    return x.apply("gather", indices, order=order, axis=axis)


def _take(x: Value, indices: Value, axis: int, wraps: bool = False) -> Value:
    taken = _gather_slices(x, indices, axis)
    spread = reshape(indices, *indices.shape, *[1] * (x.rank - axis - 1))
    extent = x.shape[axis]
    bounds = -extent if wraps else 0, extent
    check_indices(indices, *bounds)
    return _mark_invalid(taken, _is_within(spread, *bounds))


@lowers(aten.embedding.default)
def _embedding(_: Value, table: Value, indices: Value, *__: object) -> Value:
    return _take(table, indices, 0)


@lowers(aten.index_select.default)
def _index_select(y: Value, x: Value, axis: int, indices: Value) -> Value:
    x = x if x.rank else reshape(x, 1)
    return layouts.reshape(_take(x, indices, axis % x.rank), y)


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(_: Value, x: Value, entries: Sequence[Value | None]) -> Value:
    given = [(indices, axis) for axis, indices in enumerate(entries) if indices]
    require(len(given) == 1, "Warpfold indexes one axis at a time")
    require(given[0][0].dtype.is_signed, "Warpfold does not index by masks")
    return _take(x, *given[0], wraps=True)


@lowers(tracing.one_hot._opoverload)
def _one_hot(y: Value, classes: Value, count: int) -> Value:
    check(_is_within(classes, 0, count), classes, "a class is out of range")
    spread = reshape(classes, *classes.shape, 1)
    return store(read(spread).equals(read(positions(y, y.rank - 1))), y)


def _trim(x: Value, like: Value, but: int | None = None) -> Value:
    for axis in range(x.rank):
        x = x if axis == but else cut(x, axis, 0, like.shape[axis])
    return x


@lowers(aten.gather.default)
def _gather(y: Value, x: Value, axis: int, indices: Value, _: bool) -> Value:
    x, indices = (each if each.rank else reshape(each, 1) for each in (x, indices))
    axis %= x.rank
    pin(x.shape[axis])
    x = _trim(x, indices, but=axis)
    taken = x.apply("gather_elements", indices.in_order(x.order), axis=axis)
    check_indices(indices, 0, x.shape[axis])
    is_valid = _is_within(indices, 0, x.shape[axis])
    return layouts.reshape(_mark_invalid(taken, is_valid), y)


def _scatter(kind: str, y: Value, axis: int, *operands: Value) -> Value:
    if 0 in operands[1].shape:
        return operands[0]
    x, indices, updates = (each if each.rank else reshape(each, 1) for each in operands)
    axis %= x.rank
    check_indices(indices, 0, x.shape[axis])
    # Indices that are out of range fill the rest of the other axes.
    rest = [0 if a == axis else x.shape[a] - indices.shape[a] for a in range(x.rank)]
    padding = Padding("constant", [0] * x.rank, rest)
    updates = padding.apply(_trim(updates, indices))
    indices = padding.apply(indices, x.shape[axis])
    indices, updates = indices.in_order(x.order), updates.in_order(x.order)
    result = x.apply("scatter_elements", indices, updates, kind=kind, axis=axis)
    return layouts.reshape(result, y)


@lowers(aten.scatter.src)
def _scatter_replace(
    y: Value, x: Value, axis: int, indices: Value, updates: Value
) -> Value:
    return _scatter("replace", y, axis, x, indices, updates)


@lowers(aten.scatter_add.default)
def _scatter_add(
    y: Value, x: Value, axis: int, indices: Value, updates: Value
) -> Value:
    require(x.dtype != torch.bool, "Warpfold does not add booleans")
    return _scatter("add", y, axis, x, indices, updates)


class _Targets:
    """Each sample's class, compared with every class so that no score is indexed."""

    def __init__(
        self, scores: Value, target: Value, weight: Value | None, ignored: int
    ) -> None:
        self.axis = min(1, scores.rank - 1)
        shape = list(scores.shape)
        classes, shape[self.axis] = shape[self.axis], 1
        self.samples = scores.like(shape=tuple(shape))
        target = layouts.reshape(target, self.samples)
        wide = read(target, torch.int64)
        self.counts = wide.differs_from(ignored)
        self.is_chosen = self.counts & wide.equals(read(positions(scores, self.axis)))
        each = read(1, scores.dtype)
        if weight:
            taken = _gather_slices(
                weight, store(wide, target.like(dtype=wide.dtype)), 0
            )
            each = read(taken, scores.dtype)
        is_class = _is_within(target, 0, classes)
        self.is_valid = is_class | ~self.counts
        self.weights = where(self.counts, where(is_class, each, math.nan), 0)


@lowers(aten.nll_loss_forward.default, aten.nll_loss2d_forward.default)
def _nll_loss(
    ys: Sequence[Value | None],
    x: Value,
    target: Value,
    weight: Value | None,
    reduction: int,
    ignored: int,
) -> Sequence[Value | None]:
    targets, everything = _Targets(x, target, weight, ignored), range(x.rank)
    samples, (y, total) = targets.samples, ys
    check(targets.is_valid, samples, "a target is out of the range of the classes")
    chosen = sum_of(where(targets.is_chosen, read(x), 0), x, [targets.axis])
    losses = -chosen * targets.weights
    total_weight = sum_of(targets.weights, samples, everything)
    if reduction == _NO_REDUCTION and x.rank > 1:
        y = y and store_reduced(losses, x, [targets.axis], y)
        return y, total and store(read(0, x.dtype), total)
    loss = sum_of(losses, samples, everything)
    loss = loss / total_weight if reduction == _MEAN else loss
    return (
        y and store_reduced(loss, x, everything, y),
        total and store_reduced(total_weight, x, everything, total),
    )


@lowers(aten.nll_loss_backward.default, aten.nll_loss2d_backward.default)
def _nll_loss_backward(
    y: Value,
    dy: Value,
    _: Value,
    target: Value,
    weight: Value | None,
    reduction: int,
    ignored: int,
    total_weight: Value,
) -> Value:
    targets = _Targets(y, target, weight, ignored)
    scale = read(layouts.reshape(dy, targets.samples) if dy.rank else dy)
    scale = scale / read(total_weight) if reduction == _MEAN else scale
    return store(where(targets.is_chosen, -scale * targets.weights, 0), y)
