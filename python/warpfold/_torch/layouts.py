"""Relates PyTorch's strides to the memory orders of the dialect's values."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import sympy
import torch

from .graph import Graph, Shape, Value, channels_last


def _guess(n: torch.SymInt) -> int:
    """A size that depends on data is taken to be long."""
    if n.node.hint is not None:
        return int(n.node.hint)
    expr = n.node.expr.xreplace(n.node.shape_env.backed_var_to_val)
    return int(expr.xreplace(dict.fromkeys(expr.free_symbols, sympy.Integer(64))))


def get_hints(sizes: Sequence[Any]) -> Shape:
    """Returns the sizes as they were in the call that was traced."""
    return tuple(n if isinstance(n, int) else _guess(n) for n in sizes)


def find_order(tensor: torch.Tensor) -> Shape:
    """Returns the axes from the slowest in memory.

    The place of a unit axis is free, so a standard order is preferred.
    """
    shape, strides = get_hints(tensor.shape), get_hints(tensor.stride())
    axes = range(tensor.ndim)
    if 0 in shape:
        return tuple(axes)
    standard = [tuple(axes), channels_last(len(axes))][: max(len(axes) - 1, 1)]
    by_stride = tuple(sorted(axes, key=strides.__getitem__, reverse=True))
    if by_stride in standard:
        return by_stride
    for order in standard:
        steps = [strides[axis] for axis in order if shape[axis] > 1]
        if steps == sorted(steps, reverse=True):
            return order
    return by_stride


def describe(graph: Graph, example: torch.Tensor, shape: Shape) -> Value:
    return graph.value(shape, example.dtype, find_order(example))


def get_address(x: torch.Tensor) -> int:
    """Slower than `data_ptr`, which to a frozen tensor looks like a write."""
    start: int = torch._C._data_address(x)  # type: ignore[attr-defined]
    return start + int(x.storage_offset()) * x.itemsize


def dense_strides(shape: Sequence[int], order: Sequence[int]) -> Shape:
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = stride
        stride *= 1 if shape[axis] == 0 else shape[axis]
    return tuple(strides)


def is_dense(shape: Sequence[int], strides: Sequence[int], order: Shape) -> bool:
    dense = dense_strides(shape, order)
    return 0 in shape or all(
        n == 1 or given == wanted
        for n, given, wanted in zip(shape, strides, dense, strict=True)
    )


def _pair_axes(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """Returns the runs of long axes that hold the same elements in both shapes."""
    ends = [list(itertools.accumulate(shape, operator.mul)) for shape in (old, new)]
    common = set(ends[0]) & set(ends[1])

    def split(shape: Shape, products: list[int]) -> list[list[int]]:
        runs: list[list[int]] = [[]]
        for axis in (axis for axis, n in enumerate(shape) if n != 1):
            runs[-1].append(axis)
            runs += [[]] if products[axis] in common else []
        return runs[:-1]

    return list(zip(split(old, ends[0]), split(new, ends[1]), strict=True))


def reshape(x: Value, like: Value) -> Value:
    """Gives the elements the shape of `like`, and its order if they have to move."""
    if x.shape == like.shape:
        return x
    if math.prod(x.shape) == 0:
        return x.view(like.shape, like.order)
    runs = _pair_axes(x.shape, like.shape)
    stored = [axis for axis in x.order if x.shape[axis] != 1]
    runs.sort(key=lambda run: stored.index(run[0][0]))
    if stored != [axis for old, _ in runs for axis in old]:
        runs.sort(key=lambda run: like.order.index(run[1][0]))
        moved = [axis for old, _ in runs for axis in old]
        x = x.in_order(_place_units(moved, x.order))
    order = [axis for _, new in runs for axis in new]
    return x.view(like.shape, _place_units(order, like.order))


def _place_units(long_axes: Sequence[int], model: Sequence[int]) -> list[int]:
    """Completes an order with the unit axes, each where `model` has it."""
    remaining = iter(long_axes)
    return [next(remaining) if axis in long_axes else axis for axis in model]
