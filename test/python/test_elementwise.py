"""Casts and maps, at the values where languages and chips disagree."""

import math

import pytest
import torch

import dialect
import oracles
from harness import FLOATS, SIGNED, TYPES, type_id


def _edge_values(dtype):
    if dtype == torch.bool:
        return torch.tensor([False, True, True, False, True])
    powers = [2**k for k in (0, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63)]
    near = [sign * (p + d) for p in powers for d in (-1, 0, 1) for sign in (1, -1)]
    if not dtype.is_floating_point:
        info = torch.iinfo(dtype)
        return torch.tensor([n for n in near if info.min <= n <= info.max]).to(dtype)
    fractions = [
        0.5,
        -0.5,
        0.999,
        1.5,
        2.5,
        -2.5,
        127.9,
        -128.9,
        255.5,
        65519.0,
        65520.0,
    ]
    # Rounding these straight to 16 bits differs from rounding through f32.
    double_roundings = [1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40]
    extremes = [math.nan, math.inf, -math.inf, -0.0, 1e-7, 1e-40, 1e-300, 1e30, -1e300]
    values = [*map(float, near), *fractions, *double_roundings, *extremes]
    return torch.tensor(values, dtype=torch.float64).to(dtype)


@pytest.mark.parametrize("source", TYPES, ids=type_id)
def test_every_cast(any_runner, case, source):
    data = _edge_values(source)
    x = case.given(data)
    for dtype in TYPES:
        case.expect(x.to(dtype), oracles.cast(data, dtype))
    any_runner.check(case)


@pytest.mark.parametrize("dtype", FLOATS, ids=type_id)
def test_math_functions(any_runner, case, dtype):
    data = case.random([1003], torch.float64).abs().add(0.1).to(dtype)
    x, scalar = case.given(data), dialect.scalar_type(dtype)
    for name in "exp", "log", "sqrt", "rsqrt", "tanh", "erf", "sin", "floor":
        y = dialect.elementwise(f"%r = math.{name} %a : {scalar}", x)
        case.expect_close(y, getattr(torch, name)(data.double()))
    any_runner.check(case)


@pytest.mark.parametrize("dtype", FLOATS, ids=type_id)
def test_float_arithmetic_rounds_as_ieee_says(any_runner, case, dtype):
    x, a = case.input((37, 40), dtype, kind="special")
    y, b = case.input((40,), dtype, kind="special")
    scalar = dialect.scalar_type(dtype)
    operations = {"addf": a + b, "mulf": a * b, "divf": a / b}
    operations |= {"maximumf": a.maximum(b), "minnumf": a.fmin(b)}
    for name, expected in operations.items():
        body = f"%r = arith.{name} %a, %b : {scalar}"
        case.expect(dialect.elementwise(body, x, y), expected)
    body = f"%r = arith.cmpf olt, %a, %b : {scalar}"
    less = dialect.elementwise(body, x, y, dtype=torch.bool)
    case.expect(less, a < b)
    body = f"%r = arith.select %a, %b, %c : {scalar}"
    case.expect(dialect.elementwise(body, less, x, y, dtype=dtype), a.where(a < b, b))
    any_runner.check(case)


@pytest.mark.parametrize("dtype", FLOATS, ids=type_id)
def test_clamp(any_runner, case, dtype):
    x, a = case.input((37, 40), dtype, kind="special")
    low, high = (case.given(torch.full([40], end, dtype=dtype)) for end in (-1, 0.5))
    body = f"%r = math.clampf %a to [%b, %c] : {dialect.scalar_type(dtype)}"
    case.expect(dialect.elementwise(body, x, low, high), a.clamp(-1, 0.5))
    any_runner.check(case)


def _signed(n, bits):
    return (n + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def _integer_op(name, a, b, bits):
    """The dialect's rules, in Python's unbounded integers."""
    if name.endswith("ui"):
        a, b = a % 2**bits, b % 2**bits
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0
    shift = min(b % 2**bits, bits)
    results = {"div": quotient, "rem": a - quotient * b}
    results |= {"shl": a << shift, "shr": a >> shift}
    return _signed(results[name[:3]], bits)


@pytest.mark.parametrize("dtype", SIGNED, ids=type_id)
def test_division_and_shifts_are_defined_everywhere(any_runner, case, dtype):
    info = torch.iinfo(dtype)
    numbers = [info.min, info.min + 1, -7, -1, 0, 1, 2, 7, 100, info.max]
    numbers += [info.bits - 1, info.bits, info.bits + 1]
    data = torch.tensor(numbers, dtype=dtype)
    x, y = case.given(data[:, None]), case.given(data[None])
    for name in "divsi", "divui", "remsi", "remui", "shli", "shrsi", "shrui":
        body = f"%r = arith.{name} %a, %b : i{info.bits}"
        table = [[_integer_op(name, a, b, info.bits) for b in numbers] for a in numbers]
        case.expect(dialect.elementwise(body, x, y), torch.tensor(table))
    any_runner.check(case)


@pytest.mark.parametrize("name", ["divsi", "divui", "remsi", "remui"])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=type_id)
def test_division_by_constants(runner, case, dtype, name):
    bits = torch.iinfo(dtype).bits
    around = [2**k + d for k in (4, bits // 2, bits - 1) for d in (-1, 0, 1)]
    divisors = [_signed(d, bits) for d in [0, 1, -1, 7, *around]]
    numbers = [
        _signed(m * d + e, bits) for d in divisors for m in (1, 3) for e in (-1, 0)
    ]
    numbers += case.random([100], dtype).tolist()
    x = case.given(torch.tensor(numbers, dtype=dtype))
    for divisor in divisors:
        body = f"""%d = arith.constant {divisor} : i{bits}
                   %r = arith.{name} %a, %d : i{bits}"""
        expected = [_integer_op(name, n, divisor, bits) for n in numbers]
        case.expect(dialect.elementwise(body, x), torch.tensor(expected))
    runner.check(case)


def test_conversion_in_a_map_saturates(any_runner, case):
    data = _edge_values(torch.float32)
    x = case.given(data)
    for op, dtype in ("fptosi", torch.int32), ("fptoui", torch.uint8):
        body = f"%r = arith.{op} %a : f32 to {dialect.scalar_type(dtype)}"
        y = dialect.elementwise(body, x, dtype=dtype)
        case.expect(y, oracles.cast(data, dtype))
    any_runner.check(case)


@pytest.mark.parametrize("dtype", TYPES, ids=type_id)
def test_results_that_need_no_arithmetic(any_runner, case, dtype):
    x, data = case.input((6, 35), dtype)
    scalar, number = case.input((), dtype)
    stored = case.random((3, 5), dtype)
    constant = case.graph.constant(stored)
    case.expect(x, data)
    case.expect(x, data)
    case.expect(x.reshape(2, 105), data.view(2, 105))
    case.expect(scalar.reshape(1, 1), number.view(1, 1))
    case.expect(constant, stored)
    case.expect(constant.in_order([1, 0]), stored)
    any_runner.check(case)
