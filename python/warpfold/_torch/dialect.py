"""Writes graphs of the wf dialect as text.

Shapes and axes here are logical, as in PyTorch. Each value also has a memory
order, and the text describes the tensors as they lie in memory.
"""

import dataclasses
import itertools
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import torch

Shape = tuple[int, ...]

TYPE_NAMES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.bool: "i1",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "ui8",
    torch.uint16: "ui16",
}


def scalar_type(dtype: torch.dtype) -> str:
    """Returns the type of an element in the body of a map."""
    return TYPE_NAMES[dtype].removeprefix("u")


def channels_last(rank: int) -> Shape:
    return (0, *range(2, rank), 1)


def _literal(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and not math.isfinite(value):
        return f"0x{struct.pack('>d', value).hex()} : f64"
    if isinstance(value, float):
        # MLIR wants a point before an exponent.
        return f"{value:.17e}" if "e" in repr(value) else repr(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    return str(value)


def _dictionary(**entries: object) -> str:
    """Returns an attribute dictionary without the entries that are None or False."""
    parts = []
    for name, value in entries.items():
        if value is True:
            parts.append(name)
        elif isinstance(value, list | tuple):
            listed = f": {', '.join(map(str, value))}" if value else ""
            parts.append(f"{name} = array<i64{listed}>")
        elif isinstance(value, str):
            parts.append(f'{name} = "{value}"')
        elif value is not None and value is not False:
            parts.append(f"{name} = {_literal(value)}")
    return f" {{{', '.join(parts)}}}" if parts else ""


class Symbol(int):
    """An extent that the text leaves until launch, with its value for one call."""

    position: int
    declaration: str
    text: str

    def __new__(cls, value: int, position: int = 0, **bounds: int) -> "Symbol":
        symbol = super().__new__(cls, value)
        symbol.position = position
        entries = ", ".join(f"{name} = {bound}" for name, bound in bounds.items())
        symbol.declaration = f'#wf.symbol<"n{position}", {entries}>'
        multiple = bounds.get("multiple_of", 1)
        symbol.text = f"s{position}" + (f" * {multiple}" if multiple != 1 else "")
        return symbol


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
        extents = (n.text if isinstance(n, Symbol) else str(n) for n in shape)
        encoding = f", #wf.extents<{', '.join(extents)}>" if "?" in text else ""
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
        # What a profile calls the ops that are added from now on: an identifier.
        self.location = ""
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
            op = f"constant dense<{_literal(tensor.tolist())}>"
            return self.add_fill(op, [], like)
        data = tensor.contiguous().flatten().view(torch.uint8).numpy().data
        pieces = 'constant dense<"0x', data.hex(), f'"> : {like.type}'
        return self._append(pieces, [], like)[0]

    def scalar(self, number: float, dtype: torch.dtype) -> Value:
        """Adds a constant of rank 0. A float must be finite."""
        number = float(number) if dtype.is_floating_point else number
        op = f"constant dense<{_literal(number)}>"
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
        location = f' loc("{self.location}")' if self.location else ""
        line = f"  {', '.join(names)} = wf.", *pieces, f"{location}\n"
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
        end = f"  return {_names(results)} : {_types(results)}\n}}\n"
        signature = f"@main({arguments}) -> ({returned}){self._declare_symbols()}"
        body = (piece for op in self._ops for piece in op.pieces)
        return "".join([f"func.func {signature} {{\n", *body, end])

    def _declare_symbols(self) -> str:
        extents = (n for value in self.inputs for n in value.shape)
        symbols = {n.position: n.declaration for n in extents if isinstance(n, Symbol)}
        listed = ", ".join(symbols[position] for position in sorted(symbols))
        return f" attributes {{wf.symbols = [{listed}]}}" if symbols else ""


def _signature_attributes(attributes: dict[str, object]) -> str:
    return _dictionary(**{f"wf.{name}": value for name, value in attributes.items()})


def _names(values: Sequence[Value]) -> str:
    return ", ".join(value.name for value in values)


def _types(values: Sequence[Value]) -> str:
    return ", ".join(value.type for value in values)


@dataclass(frozen=True)
class _PerAxis:
    axes: Sequence[int]

    def extent(self, entry: int, length: int) -> int:
        raise NotImplementedError

    def result_shape(self, shape: Sequence[int]) -> Shape:
        result = list(shape)
        for entry, axis in enumerate(self.axes):
            result[axis] = self.extent(entry, shape[axis])
        return tuple(result)

    def on(self, value: Value) -> str:
        """Returns the attribute for an op that acts on `value`."""
        fields = vars(self) | {"axes": value.positions(self.axes)}
        entries = (
            f"{name} = {_literal(field)}"
            for name, field in fields.items()
            if field is not None and field is not False
        )
        return f"<{', '.join(entries)}>"


@dataclass(frozen=True)
class Window(_PerAxis):
    """`#wf.window`."""

    size: Sequence[int] | None = None
    strides: Sequence[int] | None = None
    dilations: Sequence[int] | None = None
    pads_begin: Sequence[int] | None = None
    pads_end: Sequence[int] | None = None
    ceil_mode: bool = False
    adaptive: Sequence[int] | None = None

    @property
    def taps(self) -> int:
        return math.prod(self.size or ())

    def along(self, entry: int) -> tuple[int, ...]:
        """Returns the size, stride, dilation and two pads of one of `axes`."""
        lists = self.size, self.strides, self.dilations, self.pads_begin, self.pads_end
        return tuple(
            values[entry] if values else default
            for values, default in zip(lists, (1, 1, 1, 0, 0), strict=True)
        )

    def extent(self, entry: int, length: int) -> int:
        if self.adaptive:
            return self.adaptive[entry]
        size, stride, dilation, begin, end = self.along(entry)
        room = length + begin + end - (size - 1) * dilation - 1
        if not self.ceil_mode:
            return room // stride + 1
        last = -(-room // stride)
        return last + (last * stride < length + begin)


@dataclass(frozen=True)
class Sampling(_PerAxis):
    """`#wf.sampling`."""

    sizes: Sequence[int] | None = None
    scales: Sequence[float] | None = None
    mode: str = "nearest"
    coordinates: str | None = None
    rounding: str | None = None
    cubic_coefficient: float | None = None
    exclude_outside: bool = False
    antialias: bool = False
    roi: Sequence[float] | None = None
    extrapolation_value: float | None = None
    f32_coordinates: bool = False

    def extent(self, entry: int, length: int) -> int:
        if self.sizes:
            return self.sizes[entry]
        assert self.scales
        return math.floor(length * self.scales[entry])


def elementwise(
    body: str,
    *inputs: V,
    dtype: torch.dtype | None = None,
    order: Shape | None = None,
) -> V:
    """Adds a map whose body computes `%r` from `%a`, `%b` and so on.

    By default the first input gives the element type and the memory order.
    """
    shape = broadcast_shapes(*(value.shape for value in inputs))
    first = inputs[0]
    if order is None:
        order = first.order if first.rank == len(shape) else tuple(range(len(shape)))
    inputs = tuple(value.aligned(order) for value in inputs)
    result = first.like(shape=shape, order=order, dtype=dtype or first.dtype)
    arguments = ", ".join(
        f"%{letter}: {scalar_type(value.dtype)}"
        for letter, value in zip("abcd", inputs, strict=False)
    )
    lines = [*body.strip().splitlines(), f"wf.yield %r : {scalar_type(result.dtype)}"]
    indented = "".join(f"    {line.strip()}\n" for line in lines)
    region = f" {{\n  ^bb0({arguments}):\n{indented}  }}"
    return first.graph.add(f"map {_names(inputs)}", inputs, result, region)


def pool(kind: str, x: Value, window: Window, **attributes: object) -> Value:
    op = f"pool {kind} {x.name} {window.on(x)}{_dictionary(**attributes)}"
    return x.graph.add(op, [x], x.like(shape=window.result_shape(x.shape)))


def max_pool_with_indices(
    x: Value,
    window: Window,
    index_axes: Sequence[int] | None,
    index_type: torch.dtype = torch.int64,
) -> list[Value]:
    attributes = _dictionary(index_axes=x.positions(index_axes))
    y = x.like(shape=window.result_shape(x.shape))
    op = f"pool max {x.name} {window.on(x)}{attributes}"
    return x.graph.add_many(op, [x], y, y.like(dtype=index_type))


def pool_grad(
    kind: str,
    dy: Value,
    window: Window,
    shape: Sequence[int],
    *,
    x: Value | None = None,
    indices: Value | None = None,
    index_axes: Sequence[int] | None = None,
    **attributes: object,
) -> Value:
    op, operands = f"pool_grad {kind} {dy.name}", [dy]
    for keyword, operand in ("input", x), ("indices", indices):
        if operand:
            operands.append(operand.in_order(dy.order))
            op += f" {keyword}({operands[-1].name})"
    op += f" {window.on(dy)}"
    op += _dictionary(index_axes=dy.positions(index_axes), **attributes)
    return dy.graph.add(op, operands, dy.like(shape=tuple(shape)))


def _indexed(
    op: str, x: Value, indices: Value, index_axes: Sequence[int], shape: Sequence[int]
) -> Value:
    op += f" {x.name}, {indices.name}{_dictionary(index_axes=x.positions(index_axes))}"
    return x.graph.add(op, [x, indices], x.like(shape=tuple(shape)))


def unpool(
    y: Value, indices: Value, index_axes: Sequence[int], shape: Sequence[int]
) -> Value:
    return _indexed("unpool", y, indices, index_axes, shape)


def unpool_grad(dx: Value, indices: Value, index_axes: Sequence[int]) -> Value:
    return _indexed("unpool_grad", dx, indices, index_axes, indices.shape)


def resample(x: Value, sampling: Sampling) -> Value:
    result = x.like(shape=sampling.result_shape(x.shape))
    return x.graph.add(f"resample {x.name} {sampling.on(x)}", [x], result)


def resample_grad(dy: Value, sampling: Sampling, shape: Sequence[int]) -> Value:
    op = f"resample_grad {dy.name} {sampling.on(dy)}"
    return dy.graph.add(op, [dy], dy.like(shape=tuple(shape)))


def im2col(x: Value, window: Window, tap_axis: int) -> Value:
    """The taps are the last logical axis, and are stored at `tap_axis`."""
    columns = x.like(
        shape=(*window.result_shape(x.shape), window.taps),
        order=(*x.order[:tap_axis], x.rank, *x.order[tap_axis:]),
    )
    op = f"im2col {x.name} {window.on(x)}{_dictionary(tap_axis=tap_axis)}"
    return x.graph.add(op, [x], columns)


def col2im(columns: Value, window: Window, shape: Sequence[int]) -> Value:
    """The taps are the last logical axis."""
    order = tuple(axis for axis in columns.order if axis != len(shape))
    image = columns.like(shape=tuple(shape), order=order)
    attributes = _dictionary(tap_axis=columns.order.index(len(shape)))
    op = f"col2im {columns.name} {window.on(image)}{attributes}"
    return columns.graph.add(op, [columns], image)


def _convolution(
    op: str,
    operands: Sequence[Value],
    like: Value,
    weight: Value,
    window: Window,
    groups: int,
) -> Value:
    """The logical axes are NC... and OI..., as in PyTorch."""
    image = operands[0]
    spatial = "dhw"[5 - image.rank :]
    attributes = _dictionary(
        layout="".join(f"nc{spatial}"[axis] for axis in image.order),
        filter_layout="".join(f"oi{spatial}"[axis] for axis in weight.order),
        groups=groups,
        allow_tf32=image.graph.allow_tf32 and image.dtype == torch.float32,
    )
    op = f"{op} {_names(operands)} {window.on(image)}{attributes}"
    return image.graph.add(op, operands, like)


def conv(x: Value, weight: Value, window: Window, groups: int = 1) -> Value:
    y = x.like(shape=(x.shape[0], weight.shape[0], *window.result_shape(x.shape)[2:]))
    return _convolution("conv", [x, weight], y, weight, window, groups)


def conv_input_grad(
    dy: Value, weight: Value, window: Window, plane: Sequence[int], groups: int = 1
) -> Value:
    """`plane` has the spatial extents of the result."""
    dx = dy.like(shape=(dy.shape[0], weight.shape[1] * groups, *plane))
    return _convolution("conv_input_grad", [dy, weight], dx, weight, window, groups)


def conv_filter_grad(
    x: Value, dy: Value, window: Window, order: Sequence[int], groups: int = 1
) -> Value:
    """`order` is that of the result."""
    shape = (dy.shape[1], x.shape[1] // groups, *(window.size or ()))
    dw = x.like(shape=shape, order=tuple(order))
    operands = [x, dy.in_order(x.order)]
    return _convolution("conv_filter_grad", operands, dw, dw, window, groups)


def matmul(
    lhs: Value,
    rhs: Value,
    addend: Value | None = None,
    alpha: float | None = None,
    beta: float | None = None,
) -> Value:
    """Each factor is row-major, or stored with its last two axes swapped."""
    attributes = _dictionary(
        transpose_lhs=lhs.order[-1] != lhs.rank - 1,
        transpose_rhs=rhs.order[-1] != rhs.rank - 1,
        alpha=alpha,
        beta=beta,
        allow_tf32=lhs.graph.allow_tf32 and lhs.dtype == torch.float32,
    )
    batch = broadcast_shapes(lhs.shape[:-2], rhs.shape[:-2])
    shape = (*batch, lhs.shape[-2], rhs.shape[-1])
    result = lhs.like(shape=shape, order=tuple(range(len(shape))))
    operands = [lhs, rhs, addend.contiguous()] if addend else [lhs, rhs]
    return lhs.graph.add(f"matmul {_names(operands)}{attributes}", operands, result)


def reduce(
    kind: str, x: V, axes: Sequence[int], position_type: torch.dtype = torch.int64
) -> V:
    """The reduced axes stay."""
    result = x.like(
        shape=tuple(1 if axis in axes else n for axis, n in enumerate(x.shape)),
        dtype=position_type if kind.startswith("arg") else x.dtype,
    )
    return x.graph.add(f"reduce {kind} {x.name} {x.positions(axes)}", [x], result)


def iota(like: Value, axis: int) -> Value:
    op = f"iota{_dictionary(axis=like.order.index(axis))}"
    return like.graph.add_fill(op, [], like)


def random(
    distribution: str, like: Value, seed: Value, offset: Value, **bounds: int
) -> Value:
    """The draws follow each other in memory."""
    op = f"random {distribution} {seed.name}, {offset.name}{_dictionary(**bounds)}"
    return like.graph.add_fill(op, [seed, offset], like)


def broadcast(
    x: Value, shape: Sequence[int], order: Sequence[int] | None = None
) -> Value:
    result = x.graph.value(shape, x.dtype, order)
    x = x.aligned(result.order)
    return x.graph.add(f"broadcast {x.name}", [x], result)


def strided_slice(
    x: Value, starts: Sequence[int], steps: Sequence[int], shape: Sequence[int]
) -> Value:
    attributes = _dictionary(
        starts=x.in_stored_order(starts), steps=x.in_stored_order(steps)
    )
    return x.graph.add(f"slice {x.name}{attributes}", [x], x.like(shape=tuple(shape)))


@dataclass(frozen=True)
class Padding:
    """What `wf.pad` and `wf.pad_grad` share."""

    mode: str
    begin: Sequence[int]
    end: Sequence[int]
    interior: Sequence[int] | None = None

    def result_shape(self, shape: Sequence[int]) -> Shape:
        interior = self.interior or [0] * len(shape)
        return tuple(
            n + begin + end + max(n - 1, 0) * between if begin or end or between else n
            for n, begin, end, between in zip(
                shape, self.begin, self.end, interior, strict=True
            )
        )

    def on(self, x: Value, value: float | None = None) -> str:
        """Returns the text of an op that acts on `x`, after its name."""
        attributes = _dictionary(
            begin=x.in_stored_order(self.begin),
            end=x.in_stored_order(self.end),
            interior=self.interior and x.in_stored_order(self.interior),
            value=value,
        )
        return f"{self.mode} {x.name}{attributes}"


def pad(x: Value, padding: Padding, value: float | None = None) -> Value:
    result = x.like(shape=padding.result_shape(x.shape))
    return x.graph.add(f"pad {padding.on(x, value)}", [x], result)


def pad_grad(dy: Value, padding: Padding, shape: Sequence[int]) -> Value:
    return dy.graph.add(f"pad_grad {padding.on(dy)}", [dy], dy.like(shape=tuple(shape)))


def concat(values: Sequence[Value], axis: int) -> Value:
    """The first value gives the memory order."""
    first = values[0]
    values = [value.in_order(first.order) for value in values]
    shape = list(first.shape)
    shape[axis] = sum(value.shape[axis] for value in values)
    op = f"concat {_names(values)}{_dictionary(axis=first.order.index(axis))}"
    return first.graph.add(op, values, first.like(shape=tuple(shape)))


def _gathered(x: Value, indices: Value, axis: int) -> Value:
    order: list[int] = []
    for old in x.order:
        if old == axis:
            order += [axis + inner for inner in indices.order]
        else:
            order.append(old if old < axis else old + indices.rank - 1)
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    return x.like(shape=shape, order=tuple(order))


def _along(op: str, axis: int, like: Value, *operands: Value) -> Value:
    attributes = _dictionary(axis=operands[0].order.index(axis))
    return like.graph.add(f"{op} {_names(operands)}{attributes}", operands, like)


def gather(x: Value, indices: Value, axis: int) -> Value:
    return _along("gather", axis, _gathered(x, indices, axis), x, indices)


def gather_elements(x: Value, indices: Value, axis: int) -> Value:
    result = x.like(shape=indices.shape)
    return _along("gather_elements", axis, result, x, indices.in_order(x.order))


def scatter(kind: str, base: Value, indices: Value, updates: Value, axis: int) -> Value:
    """The updates apply in the logical order of the indices."""
    indices = indices.contiguous()
    updates = updates.in_order(_gathered(base, indices, axis).order)
    return _along(f"scatter {kind}", axis, base, base, indices, updates)


def scatter_elements(
    kind: str, base: Value, indices: Value, updates: Value, axis: int
) -> Value:
    indices, updates = indices.in_order(base.order), updates.in_order(base.order)
    return _along(f"scatter_elements {kind}", axis, base, base, indices, updates)
