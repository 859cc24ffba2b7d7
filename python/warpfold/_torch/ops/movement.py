"""Views, and other ops that move elements to known places."""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Sequence

import torch

from .. import layouts
from ..extents import assume_at_least, get_greatest, is_symbolic, maximum, minimum
from ..formula import narrowed, read, store, where
from ..graph import Value
from ..lowering import lowers
from .conversions import convert, join
from .fills import fill

aten, prims = torch.ops.aten, torch.ops.prims


@dataclasses.dataclass(frozen=True)
class Padding:
    """What `pad` and `pad_grad` share."""

    mode: str
    begin: Sequence[int]
    end: Sequence[int]
    interior: Sequence[int] | None = None

    def assume_room(self, shape: Sequence[int]) -> None:
        for n, begin, end in zip(shape, self.begin, self.end, strict=True):
            if self.mode == "reflect":
                assume_at_least(n, max(begin, end) + 1)

    def apply(self, x: Value, value: float | None = None) -> Value:
        self.assume_room(x.shape)
        return x.apply("pad", value=value, **vars(self))


def reshape(x: Value, *shape: int) -> Value:
    return layouts.reshape(x, x.graph.value(shape, x.dtype))


def cut(x: Value, axis: int, start: int, count: int, step: int = 1) -> Value:
    extent = x.shape[axis]
    if count == extent and step == 1:
        return x
    for end in start, start + (count - 1) * step:
        assume_at_least(end, 0)
        assume_at_least(extent, end + 1)
    if is_symbolic(start) and is_symbolic(start - extent):
        # A start counts from one of the ends, so first make it the last element.
        part = cut(x, axis, extent - 1, extent - start, -1)
        return cut(part, axis, extent - start - 1, count, -step)
    starts, steps, shape = [0] * x.rank, [1] * x.rank, list(x.shape)
    starts[axis] = start - extent if is_symbolic(start) else start
    steps[axis], shape[axis] = step, count
    # Widening last keeps the whole from being stored in the wide type.
    part = narrowed(x).apply("slice", shape=shape, starts=starts, steps=steps)
    return convert(part, x.dtype)


@lowers(
    aten.alias.default,
    aten.clone.default,
    aten.detach.default,
    aten.lift_fresh.default,
    aten.lift_fresh_copy.default,
    prims.view_of.default,
)
def _identity(_: Value, x: Value, *__: object) -> Value:
    return x


@lowers(
    aten.view.default,
    aten._unsafe_view.default,
    aten._reshape_alias.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
    aten.unsqueeze.default,
)
def _view(y: Value, x: Value, *_: object) -> Value:
    return layouts.reshape(x, y)


@lowers(aten.permute.default)
def _permute(_: Value, x: Value, axes: Sequence[int]) -> Value:
    return x.permute(*(axis % x.rank for axis in axes))


@lowers(aten.transpose.int, aten.t.default)
def _transpose(_: Value, x: Value, first: int = 0, second: int = -1) -> Value:
    axes = list(range(x.rank))
    if axes:
        axes[first], axes[second] = axes[second], axes[first]
    return x.permute(*axes)


@lowers(aten.expand.default)
def _expand(y: Value, x: Value, *_: object) -> Value:
    return x if x.shape == y.shape else store(read(x), y)


def _find_start(start: int | None, extent: int) -> int:
    if start is None:
        return 0
    return maximum(start + extent, 0) if start < 0 else minimum(start, extent)


@lowers(aten.slice.Tensor)
def _slice(
    y: Value, x: Value, axis: int, start: int | None, end: int | None, step: int
) -> Value:
    return cut(x, axis, _find_start(start, x.shape[axis]), y.shape[axis], step)


@lowers(aten.select.int)
def _select(_: Value, x: Value, axis: int, index: int) -> Value:
    axis %= x.rank
    order = [each - (each > axis) for each in x.order if each != axis]
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    return cut(x, axis, index % x.shape[axis], 1).view(shape, order)


@lowers(aten.split_with_sizes.default)
def _split(
    ys: Sequence[Value | None], x: Value, sizes: Sequence[int], axis: int
) -> list[Value | None]:
    starts = itertools.accumulate(sizes, initial=0)
    return [
        y and cut(x, axis, start, y.shape[axis])
        for y, start in zip(ys, starts, strict=False)
    ]


@lowers(aten.flip.default)
def _flip(_: Value, x: Value, axes: Sequence[int]) -> Value:
    for axis in axes if x.rank else ():
        x = cut(x, axis, x.shape[axis] - 1, x.shape[axis], -1)
    return x


@lowers(aten.roll.default)
def _roll(y: Value, x: Value, shifts: Sequence[int], axes: Sequence[int]) -> Value:
    x = x if axes else reshape(x, math.prod(x.shape))
    for shift, axis in zip(shifts, axes or [0], strict=True):
        if split := -shift % x.shape[axis]:
            parts = cut(x, axis, split, x.shape[axis] - split), cut(x, axis, 0, split)
            x = join(parts, axis % x.rank, x.dtype)
    return layouts.reshape(x, y)


@lowers(aten.repeat.default)
def _repeat(y: Value, x: Value, repeats: Sequence[int]) -> Value:
    shape = (1,) * (y.rank - x.rank) + x.shape
    spaced = reshape(x, *(each for n in shape for each in (1, n)))
    tiled = [each for pair in zip(repeats, shape, strict=True) for each in pair]
    return layouts.reshape(spaced.broadcast(tiled, spaced.order), y)


@lowers(aten.cat.default)
def _cat(y: Value, tensors: Sequence[Value], axis: int) -> Value:
    return join([x for x in tensors if 0 not in x.shape], axis % y.rank, y.dtype)


def _pad(x: Value, padding: Padding, value: float | None = None) -> Value:
    """A symbolic pad is made as wide as it can be, and the surplus is cut off."""
    begin, end = ([*map(get_greatest, side)] for side in (padding.begin, padding.end))
    x = dataclasses.replace(padding, begin=begin, end=end).apply(x, value)
    before = [*map(operator.sub, begin, padding.begin)]
    return _crop(x, Padding("constant", before, [*map(operator.sub, end, padding.end)]))


def _spread(x: Value, like: Value, axis: int, start: int | None, step: int) -> Value:
    """Undoes a slice of `like`, with zeros where it took nothing."""
    if 0 in x.shape:
        return fill(like.like(dtype=x.dtype), 0)
    first = _find_start(start, like.shape[axis])
    begin, end, interior = ([0] * x.rank for _ in range(3))
    begin[axis], interior[axis] = first, step - 1
    end[axis] = like.shape[axis] - first - (x.shape[axis] - 1) * step - 1
    return _pad(x, Padding("constant", begin, end, interior))


@lowers(aten.slice_backward.default)
def _slice_backward(
    y: Value, dy: Value, _: object, axis: int, start: int, __: int, step: int
) -> Value:
    return _spread(dy, y, axis, start, step)


@lowers(aten.slice_scatter.default)
def _slice_scatter(
    y: Value, x: Value, part: Value, axis: int, start: int | None, _: object, step: int
) -> Value:
    line = [n if each == axis % y.rank else 1 for each, n in enumerate(part.shape)]
    ones = fill(y.graph.value(line, torch.bool), 1)
    is_inside = read(_spread(ones, y, axis, start, step))
    spread = read(_spread(part, y, axis, start, step), y.dtype)
    return store(where(~is_inside, read(x), spread), y)


@lowers(aten.select_scatter.default)
def _select_scatter(y: Value, x: Value, part: Value, axis: int, index: int) -> Value:
    shape = list(y.shape)
    shape[axis] = 1
    part = layouts.reshape(part, x.like(shape=tuple(shape)))
    return _slice_scatter(y, x, part, axis, index, None, 1)


def _split_pads(pads: Sequence[int], rank: int) -> tuple[list[int], list[int]]:
    """Returns the pad before and the pad after each axis, which may be negative."""
    pads = [*pads, *[0] * (2 * rank - len(pads))]
    return pads[-2::-2], pads[::-2]


def _grow(mode: str, begin: Sequence[int], end: Sequence[int], sign: int) -> Padding:
    return Padding(
        mode, [maximum(sign * n, 0) for n in begin], [maximum(sign * n, 0) for n in end]
    )


def _crop(x: Value, padding: Padding) -> Value:
    for axis, (begin, end) in enumerate(zip(padding.begin, padding.end, strict=True)):
        x = cut(x, axis, begin, x.shape[axis] - begin - end)
    return x


@lowers(aten.constant_pad_nd.default)
def _constant_pad(y: Value, x: Value, pads: Sequence[int], number: float) -> Value:
    if 0 in x.shape:
        return fill(y, number)
    sides = _split_pads(pads, x.rank)
    value = float(number) if x.dtype.is_floating_point else int(number)
    x = _pad(x, _grow("constant", *sides, 1), value or None)
    return _crop(x, _grow("constant", *sides, -1))


def _edge_pad(mode: str, _: Value, x: Value, pads: Sequence[int]) -> Value:
    sides = _split_pads(pads, x.rank)
    return _crop(_grow(mode, *sides, 1).apply(x), _grow(mode, *sides, -1))


def _edge_pad_backward(
    mode: str, y: Value, dy: Value, _: Value, pads: Sequence[int]
) -> Value:
    sides = _split_pads(pads, y.rank)
    dy, padding = _grow("constant", *sides, -1).apply(dy), _grow(mode, *sides, 1)
    padding.assume_room(y.shape)
    return dy.apply("pad_grad", shape=y.shape, **vars(padding))


for _kind, _mode in ("reflection", "reflect"), ("replication", "edge"):
    for _name in (f"{_kind}_pad{rank}d" for rank in (1, 2, 3)):
        lowers(getattr(aten, _name).default)(functools.partial(_edge_pad, _mode))
        lowers(getattr(aten, f"{_name}_backward").default)(
            functools.partial(_edge_pad_backward, _mode)
        )


def _regroup(y: Value, x: Value, split: Sequence[int], axes: Sequence[int]) -> Value:
    """Splits the last three axes of `x`, permutes the parts, and merges them."""
    batch = x.rank - 3
    parts = reshape(x, *x.shape[:batch], *split)
    return layouts.reshape(parts.permute(*range(batch), *(batch + a for a in axes)), y)


@lowers(aten.pixel_shuffle.default)
def _pixel_shuffle(y: Value, x: Value, factor: int) -> Value:
    return _regroup(y, x, (y.shape[-3], factor, factor, *x.shape[-2:]), (0, 3, 1, 4, 2))


@lowers(aten.pixel_unshuffle.default)
def _pixel_unshuffle(y: Value, x: Value, factor: int) -> Value:
    split = x.shape[-3], y.shape[-2], factor, y.shape[-1], factor
    return _regroup(y, x, split, (0, 2, 4, 1, 3))
