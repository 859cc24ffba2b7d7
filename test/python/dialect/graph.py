"""A function that is being built, and its values."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import torch

from .syntax import (
    TYPE_NAMES,
    Symbol,
    write_dictionary,
    write_extents,
    write_literal,
)

Shape = tuple[int, ...]


def channels_last(rank: int) -> Shape:
    return (0, *range(2, rank), 1)


def _is_unit(extent: int) -> bool:
    return extent == 1 and not isinstance(extent, Symbol)


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Unlike PyTorch's, this keeps symbols."""
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(next((n for n in column if not _is_unit(n)), 1) for column in columns)[
        ::-1
    ]


@dataclass(frozen=True)
class Value:
    """A tensor in a graph. `order` lists its axes from the slowest in memory."""

    graph: "Graph"
    name: str
    shape: Shape
    dtype: torch.dtype
    order: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def stored_shape(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.order)

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def type(self) -> str:
        shape = self.stored_shape
        text = "".join("?x" if isinstance(n, Symbol) else f"{n}x" for n in shape)
        encoding = f", {write_extents(shape)}" if "?" in text else ""
        return f"tensor<{text}{TYPE_NAMES[self.dtype]}{encoding}>"

    def like(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def positions(self, axes: Sequence[int] | None) -> list[int] | None:
        """Returns where these axes are in memory order."""
        return None if axes is None else [self.order.index(axis) for axis in axes]

    def in_stored_order(self, entries: Sequence[int]) -> list[int]:
        """Reorders a list that has an entry for each axis."""
        return [entries[axis] for axis in self.order]

    def to_stored(self, tensor: torch.Tensor) -> torch.Tensor:
        """Returns the row-major tensor that a module takes for a logical one."""
        return tensor.permute(self.order).contiguous()

    def to_logical(self, stored: torch.Tensor) -> torch.Tensor:
        return stored.permute([self.order.index(axis) for axis in range(self.rank)])

    def permute(self, *axes: int) -> Self:
        """Renumbers the axes, and like PyTorch's moves nothing."""
        return self.like(
            shape=tuple(self.shape[axis] for axis in axes),
            order=tuple(axes.index(axis) for axis in self.order),
        )

    def in_order(self, order: Sequence[int]) -> Self:
        if tuple(order) == self.order:
            return self
        text = f"transpose {self.name} {self.positions(order)}"
        return self.graph.add(text, [self], self.like(order=tuple(order)))

    def _long_axes(self, order: Sequence[int]) -> list[int]:
        return [axis for axis in order if not _is_unit(self.shape[axis])]

    def reordered(self, order: Sequence[int]) -> Self:
        """As `in_order`, but a reshape if only axes of extent 1 move."""
        if self._long_axes(order) == self._long_axes(self.order):
            return self.view(self.shape, order)
        return self.in_order(order)

    def view(self, shape: Sequence[int], order: Sequence[int]) -> Self:
        """Gives the same memory another shape and order."""
        result = self.like(shape=tuple(shape), order=tuple(order))
        if result.type == self.type:
            return result
        return self.graph.add(f"reshape {self.name}", [self], result)

    def aligned(self, order: Sequence[int]) -> Self:
        """Returns what broadcasts, as stored, to a tensor with this order."""
        extra = len(order) - self.rank
        if not self._long_axes(self.order) or (
            tuple(order[extra:]) == tuple(axis + extra for axis in self.order)
        ):
            return self
        kept = self.reordered([axis - extra for axis in order if axis >= extra])
        return kept.view((1,) * extra + self.shape, order)

    def squeeze(self, axes: Sequence[int]) -> Self:
        kept = [axis for axis in range(self.rank) if axis not in axes]
        order = [kept.index(axis) for axis in self.order if axis in kept]
        return self.view([self.shape[axis] for axis in kept], order)

    def contiguous(self) -> Self:
        return self.in_order(range(self.rank))

    def reshape(self, *shape: int) -> Self:
        source = self.contiguous()
        result = self.like(shape=shape, order=tuple(range(len(shape))))
        return self.graph.add(f"reshape {source.name}", [source], result)

    def to(self, dtype: torch.dtype) -> Self:
        return self.graph.add(f"cast {self.name}", [self], self.like(dtype=dtype))


V = TypeVar("V", bound=Value)


class _Op(NamedTuple):
    results: Sequence[str]
    operands: Sequence[Value]
    # Joined only once, since a weight's text is long.
    pieces: Sequence[str]


class Graph:
    """One function, built op by op. Its values are instances of `value_class`."""

    def __init__(self, value_class: type[Value] = Value) -> None:
        self.inputs: list[Value] = []
        # For the convolutions and matmuls that are added from now on.
        self.allow_tf32 = False
        self._value_class = value_class
        self._attributes: dict[str, str] = {}
        self._ops: list[_Op] = []
        self._numbers = itertools.count()

    def value(
        self,
        shape: Sequence[int],
        dtype: torch.dtype,
        order: Sequence[int] | None = None,
    ) -> Value:
        """Returns a value with no name, which stands for its type."""
        order = range(len(shape)) if order is None else order
        return self._value_class(self, "", tuple(shape), dtype, tuple(order))

    def input(
        self,
        shape: Sequence[int],
        dtype: torch.dtype,
        order: Sequence[int] | None = None,
        **attributes: object,
    ) -> Value:
        """Adds an argument. `alignment=2` gives it `wf.alignment`, and so on."""
        name = f"%arg{len(self._attributes)}"
        self.inputs.append(self.value(shape, dtype, order).like(name=name))
        self._attributes[name] = _signature_attributes(attributes)
        return self.inputs[-1]

    def constant(self, tensor: torch.Tensor) -> Value:
        like = self.value(tensor.shape, tensor.dtype)
        if tensor.dtype == torch.bool:
            op = f"constant dense<{write_literal(tensor.tolist())}>"
            return self.add_fill(op, [], like)
        data = tensor.contiguous().flatten().view(torch.uint8).numpy().data
        pieces = 'constant dense<"0x', data.hex(), f'"> : {like.type}'
        return self._append(pieces, [], like)[0]

    def scalar(self, number: float, dtype: torch.dtype) -> Value:
        """Adds a constant of rank 0. A float must be finite."""
        number = float(number) if dtype.is_floating_point else number
        op = f"constant dense<{write_literal(number)}>"
        return self.add_fill(op, [], self.value((), dtype))

    def _append(
        self, pieces: Sequence[str], operands: Sequence[Value], *likes: V
    ) -> list[V]:
        number = next(self._numbers)
        names = (
            [f"%r{number}_{i}" for i in range(len(likes))]
            if likes[1:]
            else [f"%{number}"]
        )
        line = f"  {', '.join(names)} = wf.", *pieces, "\n"
        self._ops.append(_Op(names, operands, line))
        return [like.like(name=name) for like, name in zip(likes, names, strict=True)]

    def add_fill(self, op: str, operands: Sequence[Value], like: V) -> V:
        """Appends an op whose text gives the type of its result alone."""
        return self._append([f"{op} : {like.type}"], operands, like)[0]

    def add_many(
        self, op: str, operands: Sequence[Value], *likes: V, region: str = ""
    ) -> list[V]:
        """Appends `wf.<op>`, whose results have the types of `likes`."""
        text = f"{op} : ({_types(operands)}) -> ({_types(likes)}){region}"
        return self._append([text], operands, *likes)

    def add(self, op: str, operands: Sequence[Value], like: V, region: str = "") -> V:
        return self.add_many(op, operands, like, region=region)[0]

    def drop_unused(self, *results: Value) -> None:
        """Removes the ops and inputs that these results do not need."""
        used, kept = {result.name for result in results}, []
        for op in reversed(self._ops):
            if used.intersection(op.results):
                used.update(operand.name for operand in op.operands)
                kept.append(op)
        self._ops = kept[::-1]
        self.inputs = [value for value in self.inputs if value.name in used]

    def text(self, *results: Value, **attributes: object) -> str:
        """Returns the function. Each of its results gets the `attributes`."""
        arguments = ", ".join(
            f"{value.name}: {value.type}{self._attributes[value.name]}"
            for value in self.inputs
        )
        returned = ", ".join(
            r.type + _signature_attributes(attributes) for r in results
        )
        end = f"  return {write_names(results)} : {_types(results)}\n}}\n"
        signature = f"@main({arguments}) -> ({returned}){self._declare_symbols()}"
        body = (piece for op in self._ops for piece in op.pieces)
        return "".join([f"func.func {signature} {{\n", *body, end])

    def _declare_symbols(self) -> str:
        extents = (n for value in self.inputs for n in value.shape)
        symbols = {n.position: n.declaration for n in extents if isinstance(n, Symbol)}
        listed = ", ".join(symbols[each] for each in sorted(symbols))
        return f" attributes {{wf.symbols = [{listed}]}}" if listed else ""


def _signature_attributes(attributes: dict[str, object]) -> str:
    return write_dictionary(
        **{f"wf.{name}": value for name, value in attributes.items()}
    )


def write_names(values: Sequence[Value]) -> str:
    return ", ".join(value.name for value in values)


def _types(values: Sequence[Value]) -> str:
    return ", ".join(value.type for value in values)
