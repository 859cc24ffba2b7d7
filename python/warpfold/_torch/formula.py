"""Arithmetic on elements, gathered into as few `wf.map` ops as is useful.

`read` gives a tensor's elements as a `Formula`, and `store` makes a tensor of one.
That tensor remembers its formula, so a chain of 16-bit arithmetic becomes one map
that computes in f32 and rounds once.
"""

import functools
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, Union

import numpy as np
import torch

from . import dialect
from .dialect import Shape, Value, scalar_type
from .extents import Extent, assume_at_least

Operand = Union["Formula", float]

# A tensor forgets a larger formula, so that long chains stay linear in size.
_MAX_STEPS, _MAX_LEAVES = 40, 6


def compute_type(dtype: torch.dtype) -> torch.dtype:
    """Returns the type in which PyTorch does arithmetic on these elements."""
    return torch.float32 if is_half(dtype) else dtype


def is_half(dtype: torch.dtype) -> bool:
    return dtype in (torch.float16, torch.bfloat16)


def _arithmetic(
    floats: str, signed: str, unsigned: str = "", boolean: str = ""
) -> Callable[["Formula", Operand], "Formula"]:
    def combine(lhs: "Formula", rhs: Operand) -> "Formula":
        if lhs.dtype.is_floating_point:
            op = floats
        elif lhs.dtype == torch.bool and boolean:
            op = boolean
        else:
            op = signed if lhs.dtype.is_signed else unsigned or signed
        return apply(f"arith.{op}", lhs, rhs)

    return combine


def _comparison(relation: str) -> Callable[["Formula", Operand], "Formula"]:
    def compare(lhs: "Formula", rhs: Operand) -> "Formula":
        if lhs.dtype.is_floating_point:
            op = "cmpf une" if relation == "ne" else f"cmpf o{relation}"
        elif relation in ("eq", "ne"):
            op = f"cmpi {relation}"
        else:
            op = f"cmpi {'s' if lhs.dtype.is_signed else 'u'}{relation}"
        return apply(f"arith.{op},", lhs, rhs, dtype=torch.bool)

    return compare


class Formula:
    """A scalar op on other formulas, or the elements of the tensor `leaf`.

    `text` is the op, with `{}` for each operand. The operands of an operator
    have one type, which a Python number takes too.
    """

    def __init__(
        self,
        dtype: torch.dtype,
        text: str = "",
        operands: Sequence["Formula"] = (),
        leaf: Value | None = None,
    ) -> None:
        self.dtype, self.text, self.operands, self.leaf = dtype, text, operands, leaf
        shapes = [leaf.shape] if leaf else [operand.shape for operand in operands]
        self.shape: Shape = dialect.broadcast_shapes(*shapes)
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
        return not self.operands or (
            self.text.startswith("arith.extf") and self.operands[0].is_free
        )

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
        if source.is_floating_point and dtype.is_floating_point:
            op = "extf" if source.itemsize < dtype.itemsize else "truncf"
        elif source.is_floating_point:
            # PyTorch converts to a narrow integer through a wide one, and wraps.
            if dtype.itemsize < 4:
                return self.to(torch.int32).to(dtype)
            op = "fptosi"
        elif dtype.is_floating_point:
            op = "sitofp" if source.is_signed else "uitofp"
        elif scalar_type(source) == scalar_type(dtype):
            return apply("arith.ori", self, 0, dtype=dtype)
        elif source.itemsize > dtype.itemsize:
            op = "trunci"
        else:
            op = "extsi" if source.is_signed else "extui"
        types = f"{scalar_type(source)} to {scalar_type(dtype)}"
        return Formula(dtype, f"arith.{op} {{}} : {types}", [self])

    def rounded(self, dtype: torch.dtype) -> "Formula":
        """Returns what `read` would give after a trip through memory."""
        return self.to(dtype).to(compute_type(dtype))

    __add__ = __radd__ = _arithmetic("addf", "addi", boolean="ori")
    __sub__ = _arithmetic("subf", "subi")
    __mul__ = __rmul__ = _arithmetic("mulf", "muli", boolean="andi")
    __truediv__ = _arithmetic("divf", "divsi", "divui")
    __and__ = _arithmetic("", "andi")
    __or__ = _arithmetic("", "ori")
    __xor__ = _arithmetic("", "xori")
    __lshift__ = _arithmetic("", "shli")
    __rshift__ = _arithmetic("", "shrsi", "shrui")
    __mod__ = _arithmetic("remf", "remsi", "remui")
    maximum = _arithmetic("maximumf", "maxsi", "maxui")
    minimum = _arithmetic("minimumf", "minsi", "minui")
    __lt__, __le__ = _comparison("lt"), _comparison("le")
    __gt__, __ge__ = _comparison("gt"), _comparison("ge")
    equals, differs_from = _comparison("eq"), _comparison("ne")

    def __rsub__(self, other: float) -> "Formula":
        return constant(other, self.dtype) - self

    def __neg__(self) -> "Formula":
        return apply("arith.negf", self) if self.dtype.is_floating_point else 0 - self

    def __invert__(self) -> "Formula":
        return self ^ -1


def constant(number: float, dtype: torch.dtype) -> Formula:
    """The number is converted to `dtype`, and has its compute type."""
    if is_half(dtype):
        return constant(number, torch.float32).rounded(dtype)
    if dtype == torch.bool:
        return Formula(dtype, f"arith.constant {str(bool(number)).lower()}")
    if dtype == torch.float64:
        literal = f"0x{struct.pack('>d', number).hex()}"
    elif dtype == torch.float32:
        with np.errstate(over="ignore"):
            literal = f"0x{np.float32(number).view(np.uint32):08x}"
    else:
        half = 1 << 8 * dtype.itemsize - 1
        literal = str((int(number) + half) % (2 * half) - half)
    return Formula(dtype, f"arith.constant {literal} : {scalar_type(dtype)}")


def measure(n: int, graph: dialect.Graph, dtype: torch.dtype) -> Formula:
    """As `constant`, but a symbolic extent becomes the end of a count."""
    if not isinstance(n, Extent):
        return constant(n, dtype)
    assume_at_least(n, 1)
    counted = dialect.iota(graph.value([n], torch.int64), 0)
    last = dialect.strided_slice(counted, [-1], [1], [1]).squeeze([0])
    return (read(last) + 1).to(compute_type(dtype))


def _gather(operands: Sequence[Operand], dtype: torch.dtype) -> list[Formula]:
    """Makes constants of numbers, and computes what is broadcast only once."""
    formulas = [x if isinstance(x, Formula) else constant(x, dtype) for x in operands]
    size = math.prod(dialect.broadcast_shapes(*(x.shape for x in formulas)))
    return [x if size in (0, math.prod(x.shape)) else x.hoisted for x in formulas]


def apply(
    op: str, *operands: Operand, dtype: torch.dtype | None = None, flag: str = ""
) -> Formula:
    """Applies an `arith` or `math` op. `flag` is one of fast math."""
    given = next(x.dtype for x in operands if isinstance(x, Formula))
    flags = f" fastmath<{flag}>" if flag else ""
    text = f"{op} {', '.join(['{}'] * len(operands))}{flags} : {scalar_type(given)}"
    return Formula(dtype or given, text, _gather(operands, given))


def where(condition: Formula, then: Operand, otherwise: Operand) -> Formula:
    dtype = next(x.dtype for x in (then, otherwise) if isinstance(x, Formula))
    text = f"arith.select {{}}, {{}}, {{}} : {scalar_type(dtype)}"
    return Formula(dtype, text, _gather([condition, then, otherwise], dtype))


def multiply_add(lhs: Formula, rhs: Operand, addend: Operand) -> Formula:
    """For floats. The product is not rounded."""
    return apply("math.fma", lhs, rhs, addend)


def accuracy(dtype: torch.dtype) -> str:
    """Returns a flag that gives up the low bits of an f32, if `dtype` hides them."""
    return "afn" if is_half(dtype) else ""


@dataclass(frozen=True)
class _Computed(Value):
    """A tensor that is `formula`, broadcast and rounded."""

    formula: Formula

    def like(self, **changes: Any) -> Self:
        return plain(self).like(**changes)  # type: ignore[return-value]


def plain(x: Value) -> Value:
    """Returns the tensor without its formula."""
    return Value(x.graph, x.name, x.shape, x.dtype, x.order)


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
    inputs = [leaf.aligned(result.order) for leaf in leaves]
    names: dict[Formula, str] = {}
    lines: list[str] = []
    for step in formula.steps:
        if step.leaf:
            names[step] = f"%a{leaves.index(step.leaf)}"
        else:
            names[step] = f"%s{len(lines)}"
            text = step.text.format(*(names[operand] for operand in step.operands))
            lines.append(f"{names[step]} = {text}")
    lines.append(f"wf.yield {names[formula]} : {scalar_type(formula.dtype)}")
    arguments = (f"%a{i}: {scalar_type(x.dtype)}" for i, x in enumerate(leaves))
    body = "".join(f"    {line}\n" for line in lines)
    region = f" {{\n  ^bb0({', '.join(arguments)}):\n{body}  }}"
    return graph.add(f"map {', '.join(x.name for x in inputs)}", inputs, result, region)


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
        result = dialect.broadcast(result, like.shape, like.order)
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
