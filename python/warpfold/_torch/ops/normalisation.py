"""Softmax, and batch, instance, layer and group norm."""

import functools
from collections.abc import Sequence

import torch

from .. import layouts
from ..extents import is_symbolic
from ..formula import (
    Formula,
    apply,
    constant,
    measure,
    multiply_add,
    plain,
    read,
    store,
    widened,
)
from ..graph import Value
from ..instance_norm import normalise_again
from ..lowering import lowers
from .reductions import (
    count,
    list_axes,
    moments,
    over,
    reciprocal,
    store_reduced,
    sum_of,
)

aten = torch.ops.aten

Results = Sequence[Value | None]


def _softmax(log: bool, y: Value, x: Value, axis: int, _: bool) -> Value:
    return store(read(over("softmax", widened(x), list_axes(x, axis), log=log)), y)


lowers(aten._softmax.default)(functools.partial(_softmax, False))
lowers(aten._log_softmax.default)(functools.partial(_softmax, True))


def _standardise(
    ys: Results, x: Value, axes: Sequence[int], eps: float
) -> tuple[Formula, list[Value | None]]:
    """Returns the result, and the mean and the reciprocal deviation as `ys`."""
    x = widened(x)
    mean, variance = moments(x, axes)
    rstd = apply("rsqrt", variance + eps)
    return read(over("normalize", x, axes, epsilon=eps)), [
        y and store_reduced(moment, x, axes, y)
        for y, moment in zip(ys, (mean, rstd), strict=True)
    ]


def _affine(x: Formula, weight: Value | None, bias: Value | None) -> Formula:
    if weight and bias:
        return multiply_add(x, read(weight, x.dtype), read(bias, x.dtype))
    x = x * read(weight, x.dtype) if weight else x
    return x + read(bias, x.dtype) if bias else x


def per_channel(vector: Value, x: Value) -> Value:
    """Returns the vector in a shape that broadcasts along axis 1 of `x`."""
    shape = [x.shape[1] if axis == 1 else 1 for axis in range(x.rank)]
    return vector.view(shape, x.order)


@lowers(aten.native_layer_norm.default)
def _layer_norm(
    ys: Results,
    x: Value,
    shape: Sequence[int],
    weight: Value | None,
    bias: Value | None,
    eps: float,
) -> Results:
    y, saved = _standardise(ys[1:], x, range(x.rank - len(shape), x.rank), eps)
    return ys[0] and store(_affine(y, weight, bias), ys[0]), *saved


@lowers(aten.native_group_norm.default)
def _group_norm(
    ys: Results,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    batch: int,
    channels: int,
    _: int,
    groups: int,
    eps: float,
) -> Results:
    shape = (batch, groups, channels // groups, *x.shape[2:])
    grouped = layouts.reshape(x, x.graph.value(shape, x.dtype))
    y, saved = _standardise(ys[1:], grouped, range(2, grouped.rank), eps)
    merged = layouts.reshape(store(y, grouped.like(dtype=y.dtype)), x)
    weight, bias = (each and per_channel(each, merged) for each in (weight, bias))
    return ys[0] and store(_affine(read(merged), weight, bias), ys[0]), *saved


class _BatchNorm:
    """What batch norm and its gradient share. Instance norm has `per_sample`."""

    def __init__(
        self, x: Value, weight: Value | None, per_sample: bool = False
    ) -> None:
        self.x = plain(x)
        self.elements = read(self.x)
        self.axes = [axis for axis in range(int(per_sample), x.rank) if axis != 1]
        self.count = count(x, self.axes)
        self._weight = weight

    def read(self, vector: Value | None) -> Formula:
        """A missing vector is zeros."""
        if not vector:
            return constant(0, self.elements.dtype)
        if vector.rank == 1:
            vector = per_channel(vector, self.x)
        return read(vector, self.elements.dtype)

    def store(self, ys: Results, *vectors: Formula) -> list[Value | None]:
        return [
            y and store_reduced(vector, self.x, self.axes, y)
            for y, vector in zip(ys, vectors, strict=False)
        ]

    def scale(self, rstd: Formula) -> Formula:
        return rstd * self.read(self._weight) if self._weight else rstd

    def affine(self, standard: Formula, bias: Value | None) -> Formula:
        vectors = (each and per_channel(each, self.x) for each in (self._weight, bias))
        return _affine(standard, *vectors)


@lowers(aten._native_batch_norm_legit_no_training.default)
def _batch_norm_with_statistics(
    ys: Results,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value,
    running_var: Value,
    _: float,
    eps: float,
) -> Results:
    norm = _BatchNorm(x, weight)
    mean = norm.read(running_mean)
    rstd = apply("rsqrt", norm.read(running_var) + eps)
    y = multiply_add(read(x) - mean, norm.scale(rstd), norm.read(bias))
    return ys[0] and store(y, ys[0]), *norm.store(ys[1:], mean, rstd)


@lowers(aten._native_batch_norm_legit_functional.default)
def _batch_norm(
    ys: Results,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value | None,
    running_var: Value | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Results:
    if not training:
        assert running_mean
        assert running_var
        given = weight, bias, running_mean, running_var, momentum, eps
        return *_batch_norm_with_statistics(ys[:3], x, *given), *given[2:4]
    norm = _BatchNorm(x, weight)
    wide = widened(norm.x)
    mean, variance = moments(wide, norm.axes)
    rstd = apply("rsqrt", variance + eps)
    count, freedom = (
        measure(n, x.graph, variance.dtype) for n in (norm.count, norm.count - 1)
    )
    unbiased = variance * count / freedom
    running = [
        norm.read(old) * (1 - momentum) + new * momentum
        for old, new in ((running_mean, mean), (running_var, unbiased))
    ]
    statistics = norm.store(ys[1:], mean, rstd, *running)
    y = norm.affine(read(over("normalize", wide, norm.axes, epsilon=eps)), bias)
    return ys[0] and store(y, ys[0]), *statistics


@lowers(aten._native_batch_norm_legit.no_stats)
def _batch_norm_without_statistics(
    ys: Results,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    _: bool,
    momentum: float,
    eps: float,
) -> Results:
    return _batch_norm(ys, x, weight, bias, None, None, True, momentum, eps)


def _differentiate(
    ys: Results,
    norm: _BatchNorm,
    dy: Formula,
    standard: Formula,
    rstd: Formula,
    training: bool = True,
) -> Results:
    """One pass gives both sums, and another the input's gradient."""
    bias_grad = sum_of(dy, norm.x, norm.axes)
    weight_grad = sum_of(dy * standard, norm.x, norm.axes)
    if training:
        share = (
            -reciprocal(norm.count, norm.x, dy.dtype)
            if is_symbolic(norm.count)
            else -1 / max(norm.count, 1)
        )
        dy = multiply_add(multiply_add(standard, weight_grad, bias_grad), share, dy)
    dx = ys[0] and store(dy * norm.scale(rstd), ys[0])
    return dx, *norm.store(ys[1:], weight_grad, bias_grad)


@lowers(aten.native_batch_norm_backward.default)
def _batch_norm_backward(
    ys: Results,
    dy: Value,
    x: Value,
    weight: Value | None,
    running_mean: Value | None,
    running_var: Value | None,
    saved_mean: Value | None,
    saved_rstd: Value | None,
    training: bool,
    eps: float,
    _: object,
) -> Results:
    norm = _BatchNorm(x, weight)
    if training:
        mean, rstd = norm.read(saved_mean), norm.read(saved_rstd)
    else:
        mean = norm.read(running_mean)
        rstd = apply("rsqrt", norm.read(running_var) + eps)
    gradient, standard = read(plain(dy), x.dtype), (norm.elements - mean) * rstd
    return _differentiate(ys, norm, gradient, standard, rstd, training)


@lowers(torch.ops.warpfold.instance_norm.default)
def _instance_norm(
    ys: Results, x: Value, weight: Value | None, bias: Value | None, eps: float
) -> Results:
    norm = _BatchNorm(x, weight, per_sample=True)
    y, saved = _standardise(ys[1:], norm.x, norm.axes, eps)
    return ys[0] and store(norm.affine(y, bias), ys[0]), *saved


@lowers(torch.ops.warpfold.instance_norm_backward.default)
def _instance_norm_backward(
    ys: Results, dy: Value, x: Value, weight: Value | None, mean: Value, rstd: Value
) -> Results:
    norm = _BatchNorm(x, weight, per_sample=True)
    standard = (norm.elements - norm.read(mean)) * norm.read(rstd)
    return _differentiate(ys, norm, read(plain(dy), x.dtype), standard, norm.read(rstd))


@lowers(normalise_again)
def _normalise_again(
    y: Value,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    rstd: Value,
) -> Value:
    norm = _BatchNorm(x, weight)
    standard = (norm.elements - norm.read(mean)) * norm.read(rstd)
    return store(norm.affine(standard, bias), y)
