"""Arithmetic on elements, gathered into as few `wf.map` ops as is useful.

`read` gives a tensor's elements as a `Formula`, and `store` makes a tensor of one.
That tensor remembers its formula, so a chain of 16-bit arithmetic becomes one map
that computes in f32 and rounds once.
"""

import functools
import math
from collections.abc import Callable, Sequence
from ctypes import c_int64
from dataclasses import dataclass
from typing import Any, Self, Union

import torch

from .extents import Extent, assume_at_least
from .graph import Graph, Shape, Value, broadcast_shapes

Operand = Union["Formula", float]

# A tensor forgets a larger formula, so that long chains stay linear in size.
_MAX_STEPS, _MAX_LEAVES = 40, 6


def compute_type(dtype: torch.dtype) -> torch.dtype:
    """Returns the type in which PyTorch does arithmetic on these elements."""
    return torch.float32 if is_half(dtype) else dtype


def is_half(dtype: torch.dtype) -> bool:
    return dtype in (torch.float16, torch.bfloat16)


def _arithmetic(
    op: str, boolean: str = ""
) -> Callable[["Formula", Operand], "Formula"]:
    return lambda x, y: apply(
        boolean if boolean and x.dtype == torch.bool else op, x, y
    )


def _comparison(op: str) -> Callable[["Formula", Operand], "Formula"]:
    return lambda x, y: Formula(torch.bool, op, _gather([x, y], x.dtype))


class Formula:
    """An op of the builder's on other formulas, or the elements of the tensor `leaf`.

    The operands of an operator have one type, which a Python number takes too.
    """

    def __init__(
        self,
        dtype: torch.dtype,
        op: str = "",
        operands: Sequence["Formula"] = (),
        leaf: Value | None = None,
        **attributes: object,
    ) -> None:
        self.dtype, self.op, self.operands, self.leaf = dtype, op, operands, leaf
        self.attributes = attributes
        shapes = [leaf.shape] if leaf else [operand.shape for operand in operands]
        self.shape: Shape = broadcast_shapes(*shapes)
        earlier = (step for operand in operands for step in operand.steps)
        self._earlier = list(dict.fromkeys(earlier))

    @property
    def steps(self) -> list["Formula"]:
        """All that this is computed from, and then itself."""
        return [*self._earlier, self]

    @property
    def leaves(self) -> list[Value]:
        return list(dict.fromkeys(step.leaf for step in self.steps if step.leaf))

    @property
    def is_free(self) -> bool:
        """Whether it is only a constant, or a tensor that may be converted."""
        if self.op != "cast":
            return not self.operands
        (source,) = self.operands
        are_floats = self.dtype.is_floating_point and source.dtype.is_floating_point
        widens = are_floats and source.dtype.itemsize < self.dtype.itemsize
        return widens and source.is_free

    @functools.cached_property
    def hoisted(self) -> "Formula":
        """The same elements, computed by a map of their own."""
        if self.is_free or not self.leaves:
            return self
        like = self.leaves[0].graph.value(self.shape, self.dtype)
        return Formula(self.dtype, leaf=plain(store(self, like)))

    def to(self, dtype: torch.dtype) -> "Formula":
        source, wide = self.dtype, compute_type(dtype)
        if source == dtype:
            return self
        if is_half(source) and dtype != torch.float32:
            return self.to(torch.float32).to(dtype)
        if is_half(dtype) and source != wide:
            return self.to(wide).to(dtype)
        if dtype == torch.bool:
            return self.differs_from(0)
        # PyTorch converts to a narrow integer through a wide one, and wraps.
        if (
            source.is_floating_point
            and not dtype.is_floating_point
            and dtype.itemsize < 4
        ):
            return self.to(torch.int32).to(dtype)
        return Formula(dtype, "cast", [self], type=dtype)

    def rounded(self, dtype: torch.dtype) -> "Formula":
        """Returns what `read` would give after a trip through memory."""
        return self.to(dtype).to(compute_type(dtype))

    __add__ = __radd__ = _arithmetic("add", boolean="or")
    __sub__ = _arithmetic("sub", boolean="xor")
    __mul__ = __rmul__ = _arithmetic("mul", boolean="and")
    __truediv__, __mod__ = _arithmetic("div"), _arithmetic("rem")
    __and__, __or__, __xor__ = _arithmetic("and"), _arithmetic("or"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("shr")
    maximum, minimum = _arithmetic("max"), _arithmetic("min")
    __lt__, __le__ = _comparison("lt"), _comparison("le")
    __gt__, __ge__ = _comparison("gt"), _comparison("ge")
    equals, differs_from = _comparison("eq"), _comparison("ne")

    def __rsub__(self, other: float) -> "Formula":
        return constant(other, self.dtype) - self

    def __neg__(self) -> "Formula":
        return apply("neg", self) if self.dtype.is_floating_point else 0 - self

    def __invert__(self) -> "Formula":
        return self ^ -1


def constant(number: float, dtype: torch.dtype) -> Formula:
    """The number is converted to `dtype`, and has its compute type."""
    if is_half(dtype):
        return constant(number, torch.float32).rounded(dtype)
    if dtype.is_floating_point:
        number = float(number)
    else:
        number = bool(number) if dtype == torch.bool else c_int64(int(number)).value
    return Formula(dtype, "fill", type=dtype, shape=(), value=number)


def measure(n: int, graph: Graph, dtype: torch.dtype) -> Formula:
    """As `constant`, but for an extent that may be symbolic."""
    if not isinstance(n, Extent):
        return constant(n, dtype)
    assume_at_least(n, 1)
    counted = graph.value([n], torch.int64).iota(0)
    last = counted.apply("slice", shape=[1], starts=[-1], steps=[1])
    return (read(last.view((), ())) + 1).to(compute_type(dtype))


def _gather(operands: Sequence[Operand], dtype: torch.dtype) -> list[Formula]:
    """Makes constants of numbers, and computes what is broadcast only once."""
    formulas = [x if isinstance(x, Formula) else constant(x, dtype) for x in operands]
    size = math.prod(broadcast_shapes(*(x.shape for x in formulas)))
    return [x if size in (0, math.prod(x.shape)) else x.hoisted for x in formulas]


def apply(op: str, *operands: Operand, approximate: bool = False) -> Formula:
    """Applies one of the builder's elementwise ops."""
    dtype = next(x.dtype for x in operands if isinstance(x, Formula))
    return Formula(dtype, op, _gather(operands, dtype), approximate=approximate)


def where(condition: Formula, then: Operand, otherwise: Operand) -> Formula:
    dtype = next(x.dtype for x in (then, otherwise) if isinstance(x, Formula))
    return Formula(dtype, "select", _gather([condition, then, otherwise], dtype))


def multiply_add(lhs: Formula, rhs: Operand, addend: Operand) -> Formula:
    """For floats. The product is not rounded."""
    return apply("fma", lhs, rhs, addend)


@dataclass(frozen=True)
class _Computed(Value):
    """A tensor that is `formula`, broadcast and rounded."""

    formula: Formula

    def like(self, **changes: Any) -> Self:
        return plain(self).like(**changes)  # type: ignore[return-value]


def plain(x: Value) -> Value:
    """Returns the tensor without its formula."""
    return Value(x.graph, x.op, x.shape, x.dtype, x.order)


def shared(x: Value) -> Value:
    """For a tensor with several users. The compiler judges what to compute again."""
    return x if isinstance(x, _Computed) and x.formula.is_free else plain(x)


def narrowed(x: Value) -> Value:
    """Returns the 16-bit tensor that `x` only widens, or else `x`."""
    if isinstance(x, _Computed) and x.formula.is_free and x.formula.shape == x.shape:
        return next(iter(x.formula.leaves), x)
    return x


def read(
    x: Value | float, dtype: torch.dtype | None = None, *, exact: bool = False
) -> Formula:
    """Returns the elements in the compute type of `dtype`, by default their own.

    They are rounded to `x.dtype` first only if they must be `exact`.
    """
    if not isinstance(x, Value):
        assert dtype
        return constant(x, compute_type(dtype))
    if not isinstance(x, _Computed):
        formula = Formula(x.dtype, leaf=x)
    elif exact or not (dtype or x.dtype).is_floating_point:
        formula = x.formula.to(x.dtype)
    else:
        formula = x.formula
    return formula.to(compute_type(dtype or x.dtype))


def _emit_map(formula: Formula, like: Value) -> Value:
    """`like` gives the memory order, if no operand has the whole shape."""
    graph, leaves, shape = like.graph, formula.leaves, formula.shape
    orders = (x.order for x in (*leaves, like) if x.shape == shape)
    result = graph.value(shape, formula.dtype, next(orders, None))
    inputs = {leaf: leaf.aligned(result.order) for leaf in leaves}
    values: dict[Formula, Value] = {}
    for step in formula.steps:
        if step.leaf:
            values[step] = inputs[step.leaf]
        else:
            operands = [values[operand] for operand in step.operands]
            values[step] = graph.add(step.op, operands, result, **step.attributes)
    return graph.add("map", [values[formula], *inputs.values()], result)


def store(formula: Formula, like: Value) -> Value:
    """Returns a tensor with the shape and element type of `like`."""
    if not (formula.dtype.is_floating_point and is_half(like.dtype)):
        formula = formula.to(like.dtype).to(compute_type(like.dtype))
    leaves = formula.leaves
    if not formula.is_free or not leaves:
        result = _emit_map(formula.to(like.dtype), like)
    elif leaves[0].dtype == like.dtype:
        result = leaves[0]
    else:
        result = leaves[0].to(like.dtype)
    if result.shape != like.shape:
        result = result.broadcast(like.shape, like.order)
    if len(formula.steps) > _MAX_STEPS or len(leaves) > _MAX_LEAVES:
        return result
    return _Computed(**vars(plain(result)), formula=formula)


def widened(x: Value, dtype: torch.dtype | None = None) -> Value:
    """Returns the tensor in `dtype` or its compute type, for several maps to share."""
    return plain(store(read(x), x.like(dtype=dtype or compute_type(x.dtype))))


def check(holds: Formula, like: Value, fault: str) -> None:
    """Makes a run fail with the current op's name, unless every element holds."""
    tensor = plain(store(holds, like.like(dtype=torch.bool)))
    like.graph.checks.setdefault(tensor, f"{like.graph.location}: {fault}")
