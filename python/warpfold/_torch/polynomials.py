"""Integer polynomials of symbols and of their quotients by constants.

They are kept multiplied out, with quotients in the normal form of the dialect's
extents, so that those which are plainly equal compare equal.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
from sympy import Expr

# The least and the greatest value of each symbol.
Ranges = Sequence[tuple[int, int]]

_MAX_SEARCHED = 1 << 14

_Quotient = sympy.Function("Quotient")
_remember = functools.lru_cache(maxsize=4096)


def symbol(position: int) -> Expr:
    return sympy.Symbol(f"s{position}")


def _get_position(expr: Expr) -> int:
    return int(expr.name[1:])


def list_symbols(expr: Expr) -> list[int]:
    return [_get_position(each) for each in expr.free_symbols]


@_remember
def normalise(expr: Expr) -> Expr:
    return sympy.expand(expr)


@_remember
def _factorise(expr: Expr) -> Expr:
    return sympy.factor(expr)


@_remember
def divide(expr: Expr, divisor: int) -> Expr:
    """Rounds down."""
    terms = {term: int(n) for term, n in expr.as_coefficients_dict().items()}
    whole, constant = divmod(terms.pop(sympy.S.One, 0), divisor)
    rest = {term: n for term, n in terms.items() if n % divisor}
    multiples = (n // divisor * term for term, n in terms.items() if term not in rest)
    quotient = sympy.Add(whole, *multiples)
    if not rest:
        return quotient
    common = math.gcd(divisor, *rest.values())
    left = sympy.Add(constant // common, *(n // common * t for t, n in rest.items()))
    for term, n in rest.items():
        # (x // a + y) // b is (x + a * y) // (a * b).
        if n == common and term.func == _Quotient:
            inner, first = term.args
            joined = normalise(inner + (left - term) * first)
            return quotient + divide(joined, int(first) * divisor // common)
    return quotient + _Quotient(left, divisor // common)


@_remember
def divide_exactly(expr: Expr, divisor: Expr) -> Expr | None:
    top, bottom = sympy.fraction(sympy.cancel(expr / divisor))
    quotient = normalise(top)
    is_whole = all(n.is_Integer for n in quotient.as_coefficients_dict().values())
    return quotient if bottom == 1 and is_whole else None


def _list_factors(expr: Expr) -> Sequence[Expr]:
    factors: Sequence[Expr] = [expr.base] * int(expr.exp) if expr.is_Pow else expr.args
    return factors


@_remember
def write(expr: Expr) -> str:
    """The dialect does not multiply out, so this gives the factors."""

    def spell(part: Expr) -> str:
        if part.is_Add:
            return f"({' + '.join(map(spell, part.as_ordered_terms()))})"
        if part.func == _Quotient:
            return f"({spell(_factorise(part.args[0]))} floordiv {part.args[1]})"
        return " * ".join(map(spell, _list_factors(part))) if part.args else str(part)

    return spell(_factorise(expr))


def evaluate(expr: Expr, counts: Sequence[Any]) -> Any:
    """`counts` may be anything with the arithmetic of integers."""

    def visit(part: Expr) -> Any:
        if part.is_Atom:
            return counts[_get_position(part)] if part.is_Symbol else int(part)
        if part.func == _Quotient:
            return evaluate(part.args[0], counts) // int(part.args[1])
        return (sum if part.is_Add else math.prod)(map(visit, _list_factors(part)))

    return visit(_factorise(expr))


def bound(expr: Expr, ranges: Ranges) -> tuple[int, int]:
    """By interval arithmetic, which misses what cancels."""

    def visit(part: Expr) -> tuple[int, int]:
        if part.is_Atom:
            return (
                ranges[_get_position(part)]
                if part.is_Symbol
                else (int(part), int(part))
            )
        if part.func == _Quotient:
            low, high = bound(part.args[0], ranges)
            return low // int(part.args[1]), high // int(part.args[1])
        (low, high), *others = map(visit, _list_factors(part))
        for least, most in others:
            if part.is_Add:
                low, high = low + least, high + most
            else:
                corners = low * least, low * most, high * least, high * most
                low, high = min(corners), max(corners)
        return low, high

    return visit(_factorise(expr))


def find_range(expr: Expr, ranges: Ranges) -> tuple[int, int]:
    """As `bound`, but tries every value of a lone symbol that has few."""
    rough, symbols = bound(expr, ranges), list_symbols(expr)
    low, high = ranges[symbols[0]]
    if symbols[1:] or high - low > _MAX_SEARCHED or max(map(abs, rough)) >> 60:
        return rough
    values = evaluate(expr, [np.arange(low, high + 1)] * len(ranges))
    return int(values.min()), int(values.max())


def is_never_negative(expr: Expr, ranges: Ranges) -> bool:
    return bound(expr, ranges)[0] >= 0 or find_range(expr, ranges)[0] >= 0
