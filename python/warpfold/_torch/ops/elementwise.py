"""Arithmetic, comparisons and activations."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from ..formula import (
    Formula,
    apply,
    check,
    constant,
    is_half,
    multiply_add,
    read,
    store,
    where,
)
from ..graph import Value
from ..lowering import is_on_gpu, lowers, require

aten = torch.ops.aten

Operand = Value | float


def _overloads(name: str) -> list[Any]:
    """Returns the forms of an op that differ only in which operands are numbers."""
    forms = "default", "Tensor", "Scalar", "Scalar_Tensor", "Tensor_Scalar"
    packet = getattr(aten, name)
    found = [getattr(packet, form) for form in forms if form in packet.overloads()]
    return [op for op in found if "Tensor" in str(op._schema.returns[0].type)]


def _read_as(x: Operand, dtype: torch.dtype) -> Formula:
    """Unlike `read`, this rounds to `dtype`."""
    if not isinstance(x, Value):
        return constant(x, dtype)
    exact = read(x, exact=True)
    return exact if x.dtype == dtype else exact.rounded(dtype)


def _is_number(x: Operand) -> bool:
    return not isinstance(x, Value) or x in x.graph.numbers


def _promote(
    x: Operand, y: Value, *, exact: bool = False, wide: bool = False
) -> Formula:
    """PyTorch rounds an operand to the type of the result.

    Some kernels leave a number `wide`, in the type in which they compute.
    """
    is_same = isinstance(x, Value) and x.dtype == y.dtype
    if is_same or not is_half(y.dtype) or (wide and _is_number(x)):
        return read(x, y.dtype, exact=exact)
    return _read_as(x, y.dtype)


def _register(name: str, function: Callable[..., Formula], exact: bool = False) -> None:
    """For an op whose operands all take the type of its result."""

    @lowers(*_overloads(name))
    def lower(y: Value, *operands: Operand | None) -> Value:
        given = (x if x is None else _promote(x, y, exact=exact) for x in operands)
        return store(function(*given), y)


def _clamp(x: Formula, low: Formula | None, high: Formula | None) -> Formula:
    x = x.maximum(low) if low else x
    return x.minimum(high) if high else x


def _abs(x: Formula) -> Formula:
    return apply("abs", x) if x.dtype.is_floating_point else where(x < 0, -x, x)


def _sign(x: Formula) -> Formula:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


def _to_whole(op: str, x: Formula) -> Formula:
    return apply(op, x) if x.dtype.is_floating_point else x


def _opposes(rest: Formula, divisor: Formula) -> Formula:
    return rest.differs_from(0) & ((rest < 0) ^ (divisor < 0))


def _remainder(x: Formula, divisor: Formula) -> Formula:
    rest = x % divisor
    return where(_opposes(rest, divisor), rest + divisor, rest)


def floor_divide(x: Formula, divisor: Formula) -> Formula:
    rest = x % divisor
    quotient = (x - rest) / divisor - _opposes(rest, divisor).to(x.dtype)
    if not x.dtype.is_floating_point:
        return quotient
    return where(divisor.equals(0), x / divisor, _to_whole("roundeven", quotient))


for _name in """acos acosh asin asinh atan atan2 atanh copysign cos cosh erf erfc exp2
        expm1 log log10 log1p log2 rsqrt sin sinh sqrt tan tanh""".split():  # noqa: SIM905
    _register(_name, functools.partial(apply, _name))
for _name in "ceil", "floor", "trunc":
    _register(_name, functools.partial(_to_whole, _name), exact=True)
_register("round", functools.partial(_to_whole, "roundeven"), exact=True)
_register("sign", _sign, exact=True)
_register("abs", _abs)
_register("neg", operator.neg)
_register("maximum", Formula.maximum)
_register("minimum", Formula.minimum)
_register("clamp", _clamp)
_register("clamp_min", Formula.maximum)
_register("clamp_max", Formula.minimum)
_register("hardtanh", _clamp)
_register("relu", lambda x: x.maximum(0))
_register("bitwise_and", operator.and_)
_register("bitwise_or", operator.or_)
_register("bitwise_xor", operator.xor)
_register("bitwise_not", operator.invert)
_register("bitwise_left_shift", operator.lshift)
_register("bitwise_right_shift", operator.rshift)
_register("__lshift__", operator.lshift)
_register("__rshift__", operator.rshift)
_register("logical_and", operator.and_)
_register("logical_or", operator.or_)
_register("logical_xor", operator.xor)
_register("logical_not", operator.invert)


@lowers(*_overloads("mul"))
def _mul(y: Value, a: Operand, b: Operand) -> Value:
    return store(_promote(a, y, wide=True) * _promote(b, y, wide=True), y)


def _term(y: Value, x: Operand, factor: float = 1) -> Formula:
    term = _promote(x, y, wide=is_on_gpu(y))
    return term if factor == 1 else term * _term(y, factor)


@lowers(aten.add.Tensor, aten.add.Scalar)
def _add(y: Value, a: Operand, b: Operand, alpha: float) -> Value:
    return store(_term(y, a) + _term(y, b, alpha), y)


@lowers(aten.sub.Tensor, aten.sub.Scalar)
def _sub(y: Value, a: Operand, b: Operand, alpha: float) -> Value:
    return store(_term(y, a) - _term(y, b, alpha), y)


@lowers(aten.rsub.Tensor, aten.rsub.Scalar)
def _rsub(y: Value, a: Operand, b: Operand, alpha: float) -> Value:
    return _sub(y, b, a, alpha)


def _check_divisor(y: Value, divisor: Operand) -> None:
    """PyTorch raises only on the CPU. On a GPU, programs mask the result instead."""
    if y.dtype.is_floating_point or is_on_gpu(y):
        return
    if isinstance(divisor, Value):
        is_valid = read(divisor, y.dtype).differs_from(0)
        check(is_valid, divisor, "an integer is divided by zero")
    else:
        require(divisor, "it divides by zero")


def _rest(function: Callable[..., Formula], y: Value, a: Operand, b: Operand) -> Value:
    _check_divisor(y, b)
    return store(function(*(_promote(x, y, exact=True) for x in (a, b))), y)


lowers(*_overloads("fmod"))(functools.partial(_rest, operator.mod))
lowers(*_overloads("remainder"))(functools.partial(_rest, _remainder))


@lowers(aten.div.Tensor, aten.div.Scalar, aten.div.Tensor_mode, aten.div.Scalar_mode)
def _div(y: Value, a: Operand, b: Operand, rounding: str | None = None) -> Value:
    _check_divisor(y, b)
    x = _promote(a, y, exact=bool(rounding), wide=not rounding and is_on_gpu(y))
    divisor = _promote(b, y, exact=bool(rounding), wide=True)
    if rounding == "floor":
        return store(floor_divide(x, divisor), y)
    if not y.dtype.is_floating_point:
        return store(x / divisor, y)
    if is_on_gpu(y) and _is_number(b):
        # As PyTorch's kernel does there.
        quotient = x * apply("div", 1, divisor)
    else:
        is_rough = is_half(y.dtype) and not rounding
        quotient = apply("div", x, divisor, approximate=is_rough)
    if rounding and not _is_number(b):
        quotient = quotient.rounded(y.dtype)
    return store(_to_whole("trunc", quotient) if rounding else quotient, y)


@lowers(*_overloads("floor_divide"))
def _lower_floor_divide(y: Value, a: Operand, b: Operand) -> Value:
    return _div(y, a, b, "floor")


@lowers(aten.reciprocal.default)
def _reciprocal(y: Value, x: Value) -> Value:
    return _div(y, 1, x)


@lowers(aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor, aten.pow.Scalar)
def _pow(y: Value, base: Operand, exponent: Operand) -> Value:
    x, one = _promote(base, y), read(1, y.dtype)
    if exponent in (0, 1, 2, 3, 4):
        assert not isinstance(exponent, Value)
        return store(functools.reduce(operator.mul, [x] * int(exponent) or [one]), y)
    require(y.dtype.is_floating_point, "Warpfold has only small powers of integers")
    if exponent in (0.5, -0.5):
        return store(apply("sqrt" if exponent == 0.5 else "rsqrt", x), y)
    if exponent in (-1, -2):
        return store(one / (x if exponent == -1 else x * x), y)
    return store(apply("pow", x, _promote(exponent, y)), y)


def _exp(x: Formula, y: Value) -> Formula:
    return apply("exp", x, approximate=is_half(y.dtype))


def _over_logistic_term(numerator: Formula | float, x: Formula, y: Value) -> Formula:
    return apply("div", numerator, 1 + _exp(-x, y), approximate=is_half(y.dtype))


@lowers(aten.exp.default)
def _lower_exp(y: Value, x: Value) -> Value:
    return store(_exp(read(x, y.dtype), y), y)


@lowers(aten.sigmoid.default)
def _sigmoid(y: Value, x: Value) -> Value:
    return store(_over_logistic_term(1, read(x, y.dtype), y), y)


@lowers(aten.silu.default)
def _silu(y: Value, x: Value) -> Value:
    return store(_over_logistic_term(wide := read(x), wide, y), y)


@lowers(aten.silu_backward.default)
def _silu_backward(y: Value, dy: Value, x: Value) -> Value:
    step = _over_logistic_term(1, wide := read(x, y.dtype), y)
    return store(read(dy, y.dtype) * step * multiply_add(wide, 1 - step, 1), y)


_GELU_CUBE, _GELU_SLOPE = 0.044715, math.sqrt(2 / math.pi)


def _get_gelu_step(x: Formula, y: Value, approximate: str) -> Formula:
    """Returns twice the share of `x` that a GELU lets through."""
    if approximate == "tanh":
        return 1 + apply("tanh", x * multiply_add(x * x, _GELU_CUBE, 1) * _GELU_SLOPE)
    if is_half(y.dtype):
        return apply("erfc", x * -math.sqrt(0.5), approximate=True)
    return 1 + apply("erf", x * math.sqrt(0.5))


@lowers(aten.gelu.default)
def _gelu(y: Value, x: Value, approximate: str) -> Value:
    wide = read(x)
    return store(0.5 * wide * _get_gelu_step(wide, y, approximate), y)


@lowers(aten.gelu_backward.default)
def _gelu_backward(y: Value, dy: Value, x: Value, approximate: str) -> Value:
    wide = read(x, y.dtype)
    step, square = _get_gelu_step(wide, y, approximate), wide * wide
    if approximate == "tanh":
        slope = step * (2 - step) * multiply_add(square, 3 * _GELU_CUBE, 1)
    else:
        slope = _exp(square * -0.5, y)
    return store(
        read(dy, y.dtype) * multiply_add(wide * (_GELU_SLOPE / 2), slope, 0.5 * step), y
    )


def _is_cut(x: Value, threshold: float) -> Formula:
    return read(x, exact=True) <= _promote(threshold, x, wide=not is_on_gpu(x))


@lowers(aten.threshold.default)
def _threshold(y: Value, x: Value, threshold: float, value: float) -> Value:
    return store(where(_is_cut(x, threshold), constant(value, y.dtype), read(x)), y)


@lowers(aten.threshold_backward.default)
def _threshold_backward(y: Value, dy: Value, x: Value, threshold: float) -> Value:
    return store(where(_is_cut(x, threshold), 0, read(dy, y.dtype)), y)


@lowers(aten.hardtanh_backward.default)
def _hardtanh_backward(y: Value, dy: Value, x: Value, low: float, high: float) -> Value:
    """Its decomposition rounds the bounds, which its kernels do not."""
    exact = read(x, exact=True)
    return store(where((exact <= low) | (exact >= high), 0, read(dy, y.dtype)), y)


@lowers(aten.where.self)
def _where(y: Value, condition: Value, a: Value, b: Value) -> Value:
    return store(
        where(read(condition, torch.bool), read(a, y.dtype), read(b, y.dtype)), y
    )


@lowers(aten.masked_fill.Scalar, aten.masked_fill.Tensor)
def _masked_fill(y: Value, x: Value, mask: Value, fill: Operand) -> Value:
    return store(where(read(mask, torch.bool), _read_as(fill, y.dtype), read(x)), y)


def _register_comparison(name: str, compare: Callable[..., Formula]) -> None:
    @lowers(*_overloads(name))
    def lower(y: Value, *operands: Operand) -> Value:
        a: Any
        b: Any
        a, b = (
            torch.empty([1][: x.rank], dtype=x.dtype) if isinstance(x, Value) else x
            for x in operands
        )
        common = torch.result_type(a, b)
        return store(compare(*(_read_as(x, common) for x in operands)), y)


_register_comparison("eq", Formula.equals)
_register_comparison("ne", Formula.differs_from)
for _name in "lt", "le", "gt", "ge":
    _register_comparison(_name, getattr(operator, _name))


@lowers(aten.isnan.default)
def _isnan(y: Value, x: Value) -> Value:
    return store(read(x).differs_from(read(x)), y)
