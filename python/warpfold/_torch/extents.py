"""Extents that stay symbolic while a graph is lowered for one call.

A lowering treats an `Extent` as an `int`, and whatever it learns that way is kept
true. `==` asks whether two are the same expression. `<` answers for this call, and
the symbols' bounds are later chosen so that the answer holds. Any use that needs
the number itself pins its symbols, and the graph is lowered again without them.
"""

import bisect
import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import sympy

from . import polynomials
from .polynomials import Ranges

_MAX_ELEMENTS = 1 << 40


@dataclass(frozen=True)
class Variable:
    """A size of `step * count + offset`. The counts from `low` to `high` may occur."""

    step: int
    offset: int
    count: int
    low: int
    high: int


class Space:
    """The symbols of one plan, and what its lowerings have assumed of them."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = list(variables)
        self.counts = [variable.count for variable in variables]
        # The op that is being lowered, and the first that pinned each symbol.
        self.place = ""
        self.pinned: dict[int, str] = {}
        # None of these may be negative.
        self.conditions: set[sympy.Expr] = set()
        self._shapes: set[tuple[int, ...]] = set()

    @property
    def ranges(self) -> Ranges:
        return [(variable.low, variable.high) for variable in self.variables]

    def make(self, expr: sympy.Expr) -> int:
        return int(expr) if expr.is_Integer else Extent(self, expr)

    def get_count(self, position: int) -> int:
        return self.make(polynomials.symbol(position))

    def get_multiple(self, position: int) -> int:
        """Returns the extent from which the runtime takes a symbol's value."""
        return self.get_count(position) * self.variables[position].step

    def admit(self, shape: tuple[int, ...]) -> None:
        """Keeps the bounds to where a tensor of this shape can exist."""
        if is_symbolic(*shape) and shape not in self._shapes:
            self._shapes.add(shape)
            for extent in shape:
                assume_at_least(extent, 1)

    def _allows(self, ranges: Ranges) -> bool:
        def get_greatest(n: int) -> int:
            if isinstance(n, Extent):
                return polynomials.bound(n.expr, ranges)[1]
            return max(n, 1)

        return all(
            polynomials.is_never_negative(each, ranges) for each in self.conditions
        ) and all(
            math.prod(map(get_greatest, shape)) <= _MAX_ELEMENTS
            for shape in self._shapes
        )

    def settle(self) -> None:
        """Narrows the bounds to a box about this call in which all is as assumed."""
        ranges = [(count, count) for count in self.counts]

        def allows(position: int, low: int, high: int) -> bool:
            return self._allows(
                [*ranges[:position], (low, high), *ranges[position + 1 :]]
            )

        def lower(position: int) -> None:
            count = self.counts[position]
            lows = range(self.variables[position].low, count)
            first = bisect.bisect(lows, False, key=lambda n: allows(position, n, count))
            ranges[position] = lows.start + first, count

        def double(position: int) -> bool:
            low, high = ranges[position]
            limit = min(1 << high.bit_length(), self.variables[position].high)
            if limit > high and allows(position, low, limit):
                ranges[position] = low, limit
                return True
            highs = range(high + 1, limit)
            more = bisect.bisect(
                highs, False, key=lambda n: not allows(position, low, n)
            )
            ranges[position] = low, high + more
            return False

        growing = list(range(len(ranges)))
        for position in growing:
            lower(position)
        # They take turns, since they share the limit on a tensor's elements.
        while growing:
            growing = [position for position in growing if double(position)]
        self.variables = [
            dataclasses.replace(variable, low=low, high=high)
            for variable, (low, high) in zip(self.variables, ranges, strict=True)
        ]

    def declare(self) -> list[str]:
        return [
            f'#wf.symbol<"n{position}", min = {each.low * each.step}, '
            f"max = {each.high * each.step}, multiple_of = {each.step}>"
            for position, each in enumerate(self.variables)
        ]


# As a real `int`, it could give up its number unnoticed.
if TYPE_CHECKING:
    _Integer = int
else:
    _Integer = object


def _arithmetic(function: Any) -> Callable[["Extent", Any], int]:
    def method(self: "Extent", other: Any) -> Any:
        if isinstance(other, float):
            return function(float(self), other)
        if not isinstance(other, int | Extent):
            return NotImplemented
        result = function(self.expr, _get_expr(other))
        return self.space.make(polynomials.normalise(result))

    return method


def _get_expr(n: int) -> sympy.Expr:
    return n.expr if isinstance(n, Extent) else sympy.Integer(n)


class Extent(_Integer):
    """An expression of a space's symbols that is not a constant."""

    def __new__(cls, *_: object) -> "Extent":
        return super().__new__(cls)

    def __init__(self, space: Space, expr: sympy.Expr) -> None:
        self.space, self.expr = space, expr

    @property
    def text(self) -> str:
        return polynomials.write(self.expr)

    def __repr__(self) -> str:
        return f"Extent({self.text})"

    def __hash__(self) -> int:
        return hash(self.expr)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Extent) and self.expr == other.expr

    def __lt__(self, other: int) -> bool:
        return _is_natural(other - self - 1)

    def __le__(self, other: int) -> bool:
        return _is_natural(other - self)

    def __gt__(self, other: int) -> bool:
        return _is_natural(self - other - 1)

    def __ge__(self, other: int) -> bool:
        return _is_natural(self - other)

    def __bool__(self) -> bool:
        return self > 0 or self < 0

    def __index__(self) -> int:
        for position in polynomials.list_symbols(self.expr):
            self.space.pinned.setdefault(position, self.space.place)
        return evaluate(self)

    def __str__(self) -> str:
        return str(int(self))

    __add__ = __radd__ = _arithmetic(lambda a, b: a + b)
    __mul__ = __rmul__ = _arithmetic(lambda a, b: a * b)
    __sub__ = _arithmetic(lambda a, b: a - b)
    __rsub__ = _arithmetic(lambda a, b: b - a)

    def __neg__(self) -> int:
        return self * -1

    def __floordiv__(self, other: int) -> int:
        if isinstance(other, Extent):
            exact = polynomials.divide_exactly(self.expr, other.expr)
            if exact is not None:
                return self.space.make(exact)
        divisor = int(other)
        dividend = self if divisor > 0 else -self
        return self.space.make(polynomials.divide(_get_expr(dividend), abs(divisor)))

    def __rfloordiv__(self, other: int) -> int:
        if -self <= other < self:
            return -1 if other < 0 else 0
        return other // int(self)

    def __mod__(self, other: int) -> int:
        return self - self // other * other

    def __rmod__(self, other: int) -> int:
        return other - other // self * self

    def __truediv__(self, other: float) -> float:
        return int(self) / other

    def __rtruediv__(self, other: float) -> float:
        return other / int(self)


def is_symbolic(*numbers: object) -> bool:
    return any(isinstance(n, Extent) for n in numbers)


def evaluate(n: int, counts: Sequence[Any] | None = None) -> int:
    """Pins nothing. By default the symbols have the values of this call."""
    if not isinstance(n, Extent):
        return n
    value: int = polynomials.evaluate(n.expr, counts or n.space.counts)
    return value


def _is_natural(n: int) -> bool:
    holds = evaluate(n) >= 0
    if isinstance(n, Extent):
        n.space.conditions.add(_get_expr(n if holds else -1 - n))
    return holds


def pin(*numbers: int) -> None:
    """For extents that the dialect takes only as constants."""
    for n in numbers:
        int(n)


def assume_at_least(n: int, least: int) -> None:
    if n < least:
        pin(n, least)


def get_greatest(n: int) -> int:
    """Returns a number that `n` never exceeds."""
    return (
        polynomials.find_range(n.expr, n.space.ranges)[1]
        if isinstance(n, Extent)
        else n
    )


def maximum(a: int, b: int) -> int:
    """Unlike `max`, this assumes nothing if the two are merely equal at times."""
    return (
        a if get_greatest(b - a) <= 0 else b if get_greatest(a - b) <= 0 else max(a, b)
    )


def minimum(a: int, b: int) -> int:
    return -maximum(-a, -b)
