"""The methods and arithmetic of `torch.Tensor` in the wf dialect, for floats.

A chain of 16-bit arithmetic is computed in f32 and rounded once, at its end.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch

import dialect
from dialect import Value

Number = float
Axes = int | Sequence[int] | None


def _unary(op: str) -> Callable[..., "Tensor"]:
    return lambda x: _apply(op, x)


def _binary(op: str) -> Callable[..., "Tensor"]:
    return lambda x, y: _apply(op, x, y)


def _reflected(op: str) -> Callable[..., "Tensor"]:
    return lambda y, x: _apply(op, x, y)


def _reduction(kind: str) -> Callable[..., "Tensor"]:
    def reduce(x: "Tensor", dim: Axes = None, keepdim: bool = False) -> "Tensor":
        source = x.unrounded or x
        result = dialect.reduce(kind, source, x.axes(dim))
        return _finish_reduction(result, x, dim, keepdim)

    return reduce


def _finish_reduction(y: "Tensor", x: "Tensor", dim: Axes, keepdim: bool) -> "Tensor":
    y = (y if keepdim else y.squeeze(x.axes(dim))).contiguous()
    return y.rounded(x.dtype) if y.dtype.is_floating_point else y


@dataclass(frozen=True)
class Tensor(Value):
    """`unrounded` is the f32 value that this one was rounded from, if any."""

    unrounded: "Tensor | None" = None

    def like(self, **changes: Any) -> Self:
        return dataclasses.replace(self, unrounded=None, **changes)

    def widened(self) -> "Tensor":
        """Returns the value in the type that arithmetic on it uses."""
        return self.unrounded or self.to(torch.promote_types(self.dtype, torch.float32))

    def rounded(self, dtype: torch.dtype) -> "Tensor":
        """Undoes `widened`."""
        if dtype == self.dtype:
            return self
        return dataclasses.replace(self.to(dtype), unrounded=self)

    def axes(self, dim: Axes) -> list[int]:
        if dim is None:
            return list(range(self.rank))
        return [axis % self.rank for axis in ([dim] if isinstance(dim, int) else dim)]

    def to(self, dtype: torch.dtype) -> Self:
        return self if dtype == self.dtype else super().to(dtype)

    def float(self) -> Self:
        return self.to(torch.float32)

    def half(self) -> Self:
        return self.to(torch.float16)

    def bfloat16(self) -> Self:
        return self.to(torch.bfloat16)

    def contiguous(
        self, memory_format: torch.memory_format = torch.contiguous_format
    ) -> Self:
        if memory_format == torch.contiguous_format:
            return self.reordered(range(self.rank))
        return self.reordered(dialect.channels_last(self.rank))

    __add__ = _binary("arith.addf")
    __radd__ = _reflected("arith.addf")
    __sub__ = _binary("arith.subf")
    __rsub__ = _reflected("arith.subf")
    __mul__ = _binary("arith.mulf")
    __rmul__ = _reflected("arith.mulf")
    __rtruediv__ = _reflected("arith.divf")
    __neg__ = _unary("arith.negf")
    maximum = _binary("arith.maximumf")
    minimum = _binary("arith.minimumf")
    abs = _unary("math.absf")
    erf = _unary("math.erf")
    exp = _unary("math.exp")
    log = _unary("math.log")
    round = _unary("math.roundeven")
    rsqrt = _unary("math.rsqrt")
    sqrt = _unary("math.sqrt")
    tanh = _unary("math.tanh")

    def __truediv__(self, other: "Tensor | Number") -> "Tensor":
        # PyTorch's GPU kernel also multiplies by the reciprocal of a number.
        if isinstance(other, Tensor):
            return _apply("arith.divf", self, other)
        return _apply("arith.mulf", self, 1 / other)

    def square(self) -> "Tensor":
        return _apply("arith.mulf", self, self)

    def sigmoid(self) -> "Tensor":
        return _apply("arith.divf", 1, 1 + (-self).exp())

    def clamp(self, low: Number, high: Number) -> "Tensor":
        return _apply("arith.minimumf", self.maximum(low), high)

    sum = _reduction("sum")
    prod = _reduction("product")
    amin = _reduction("min")
    amax = _reduction("max")
    argmin = _reduction("argmin")
    argmax = _reduction("argmax")

    def mean(self, dim: Axes = None, keepdim: bool = False) -> "Tensor":
        result = mean_in_place(self.widened(), self.axes(dim))
        return _finish_reduction(result, self, dim, keepdim)


def mean_in_place(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Keeps the rank and the memory order."""
    return dialect.reduce("sum", x, axes) / math.prod(x.shape[axis] for axis in axes)


def _apply(op: str, *operands: Tensor | Number) -> Tensor:
    tensors = [x for x in operands if isinstance(x, Tensor)]
    # As in PyTorch, a tensor of rank 0 does not widen the others.
    deciding = [x for x in tensors if x.rank] or tensors
    dtype = torch.promote_types(deciding[0].dtype, deciding[-1].dtype)
    wide = torch.promote_types(dtype, torch.float32)
    graph = tensors[0].graph
    inputs: list[Any] = [
        x.widened().to(wide) if isinstance(x, Tensor) else graph.scalar(x, wide)
        for x in operands
    ]
    shape = dialect.broadcast_shapes(*(x.shape for x in tensors))
    order = next((x.order for x in tensors if x.shape == shape), None)
    arguments = ", ".join(("%a", "%b")[: len(inputs)])
    # The last bits of an f32 do not show in a 16-bit result.
    if dtype.itemsize == 2 and op in ("math.exp", "arith.divf"):
        arguments += " fastmath<afn>"
    body = f"%r = {op} {arguments} : {dialect.scalar_type(wide)}"
    result: Tensor = dialect.elementwise(body, *inputs, order=order)
    return result.rounded(dtype)
