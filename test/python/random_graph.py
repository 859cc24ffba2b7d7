"""Draws chains and diamonds of all the ops.

Values start as small whole numbers, on which most ops are exact in any order of
evaluation. Only exact values reach an op that jumps, such as an argmax, so two
right answers never differ by more than rounding.
"""

import math
from dataclasses import dataclass

import torch

import dialect
import draw
from dialect import Padding, Sampling, Symbol, Window
from harness import FLOATS
from tensor import Tensor

_MAX_ELEMENTS = 6000
_MAX_OPERAND = 30
_STEPS = []


@dataclass
class Node:
    """A float tensor of rank 4, with no magnitude above `bound`."""

    value: Tensor
    bound: float
    is_exact: bool = True

    def moved(self, value):
        return Node(value, self.bound, self.is_exact)

    def tamed(self):
        """Returns what can be summed or multiplied without leaving f32's integers."""
        if self.bound <= _MAX_OPERAND:
            return self
        return Node(self.value.clamp(-9, 9).like(), 9, self.is_exact)


def _combined(value, bound, *nodes):
    return Node(value, bound, all(node.is_exact for node in nodes))


def _step(function):
    """A step returns a new node, or None if it does not suit the given one."""
    _STEPS.append(function)
    return function


def _rounds_finely(node):
    return node.value.dtype.itemsize >= 4


class RandomGraph:
    def __init__(self, case):
        self.case, self.rng = case, case.rng
        shape = draw.shape(case, rank=4, limit=_MAX_ELEMENTS // 2)
        self.nodes = [self.argument(shape, draw.float_type(self.rng))]

    def grow(self, steps):
        """Returns the nodes that nothing reads, and a few more."""
        ends = {0}
        while len(self.nodes) <= steps:
            last = len(self.nodes) - 1
            source = last if self.rng.random() < 0.8 else self.rng.randint(0, last)
            if node := self.rng.choice(_STEPS)(self, self.nodes[source]):
                self.nodes.append(self._trimmed(node))
                if self.rng.random() < 0.85:
                    ends.discard(source)
                ends.add(last + 1)
        return [self.nodes[index] for index in sorted(ends)]

    def _trimmed(self, node):
        shape = list(node.value.shape)
        free = draw.free_axes(self.case, 4)
        while math.prod(shape[axis] for axis in free) > _MAX_ELEMENTS:
            shape[max(free, key=shape.__getitem__)] //= 2
        # Each op rounds its own result.
        return node.moved(self.fitted(node.value, shape).like())

    def argument(self, shape, dtype, order=None):
        """It may have gaps in memory, which it declares or leaves to the call."""
        case, rng = self.case, self.rng
        data = torch.randint(-4, 5, tuple(map(int, shape)), generator=case.generator)
        order = order or draw.order(rng, len(shape))
        strides = None
        if rng.random() < 0.3:
            strides, reach = [], rng.choice([1, 1, 2])
            for axis in reversed(order):
                strides.insert(0, reach)
                reach = reach * shape[axis] + rng.choice([0, 1, 8])
        is_declared = strides and case.batch is None and rng.random() < 0.7
        attributes = {"strides": strides} if is_declared else {}
        value = case.given(data.to(dtype), order, shape=shape, **attributes)
        case.strides[value.name] = strides
        return Node(value, 4)

    def axis(self):
        return self.rng.choice(draw.free_axes(self.case, 4))

    def fitted(self, x, shape):
        """Crops and pads."""
        pairs = list(zip(x.shape, shape, strict=True))
        cropped = tuple(min(pair) for pair in pairs)
        if cropped != x.shape:
            starts = [n - min(n, m) for n, m in pairs]
            x = dialect.strided_slice(x, starts, [1] * 4, cropped)
        if cropped != tuple(shape):
            mode = self.rng.choice(["constant", "reflect", "edge", "wrap"])
            x = dialect.pad(
                x, Padding(mode, [0] * 4, [max(m - n, 0) for n, m in pairs])
            )
        return x

    def partner(self, node, shape=None):
        """Returns a second operand: an earlier node, which closes a diamond, or new."""
        shape, dtype = shape or node.value.shape, node.value.dtype
        others = [n for n in self.nodes if n.is_exact or n.value.dtype == dtype]
        has_batch = self.case.batch is None or isinstance(shape[0], Symbol)
        if self.rng.random() < 0.3 or not has_batch:
            return self.argument(shape, dtype)
        other = self.rng.choice(others[-4:]).tamed()
        return other.moved(self.fitted(other.value, shape).to(dtype))

    def indices(self, shape, n):
        data = draw.indices(self.case, shape, n)
        return self.case.given(data, shape=shape)

    def window(self, shape):
        """Every window has a tap, and its axes are spatial."""
        size = [self.rng.randint(1, min(n, 3)) for n in shape[2:]]
        pads = [self.rng.randint(0, n // 2) for n in size]
        strides = self.rng.choices([1, 2], k=2)
        return Window([2, 3], size, strides, None, pads, pads)


def _replaced(shape, axis, n):
    return (*shape[:axis], n, *shape[axis + 1 :])


@_step
@_step
@_step
def _arithmetic(graph, node):
    node, rng = node.tamed(), graph.rng
    shape = [rng.choice([1, n, n, n]) for n in node.value.shape]
    other = graph.partner(node, shape)
    x, y = node.value, other.value
    match rng.randrange(3):
        case 0:
            return _combined(x - y, node.bound + other.bound, node, other)
        case 1:
            return _combined(x * y + 1, node.bound * other.bound + 1, node, other)
    return _combined(y.maximum(x), max(node.bound, other.bound), node, other)


@_step
def _curve(graph, node):
    return _rounds_finely(node) and Node((node.value / 8).tanh(), 1, is_exact=False)


@_step
def _select(graph, node):
    if not node.is_exact:
        return None
    x, other = node.value, graph.partner(node)
    scalar = dialect.scalar_type(x.dtype)
    body = f"""%one = arith.constant 1.0 : {scalar}
               %r = arith.cmpf ogt, %a, %one : {scalar}"""
    mask = dialect.elementwise(body, x, dtype=torch.bool)
    body = f"%r = arith.select %a, %b, %c : {scalar}"
    y = dialect.elementwise(body, mask, other.value, x, dtype=x.dtype)
    return _combined(y, max(node.bound, other.bound), other)


@_step
def _cast(graph, node):
    node, rng = node.tamed(), graph.rng
    between = rng.choice([*FLOATS, torch.int8, torch.int64])
    return node.is_exact and node.moved(node.value.to(between).to(rng.choice(FLOATS)))


@_step
@_step
def _transpose(graph, node):
    axes = list(draw.free_axes(graph.case, 4))
    graph.rng.shuffle(axes)
    x = node.value.permute(*range(4 - len(axes)), *axes)
    return node.moved(x.in_order(draw.order(graph.rng, 4)))


@_step
def _reshape(graph, node):
    batch, *rest = node.value.shape
    graph.rng.shuffle(rest)
    rest = graph.rng.choice([rest, [rest[0], 1, rest[1] * rest[2]]])
    return node.moved(node.value.reshape(batch, *rest))


@_step
def _broadcast(graph, node):
    x, axis = node.value, graph.axis()
    shape = _replaced(x.shape, axis, draw.extent(graph.rng, 9))
    x = graph.fitted(x, _replaced(x.shape, axis, 1))
    return node.moved(dialect.broadcast(x, shape, x.order))


@_step
def _slice(graph, node):
    part = draw.strided_slice(graph.case, node.value.shape)
    return node.moved(dialect.strided_slice(node.value, *part))


@_step
def _pad(graph, node):
    padding = draw.padding(graph.case, node.value.shape)
    value = graph.rng.choice([None, 3.0]) if padding.mode == "constant" else None
    y = dialect.pad(node.value, padding, value)
    return _combined(y, max(node.bound, 3), node)


@_step
def _pad_grad(graph, node):
    shape = node.value.shape
    padding = draw.padding(graph.case, shape)
    dy = graph.partner(node, padding.result_shape(shape))
    return _combined(dialect.pad_grad(dy.value, padding, shape), math.inf, dy)


@_step
@_step
def _concat(graph, node):
    shape, axis = node.value.shape, graph.axis()
    extents = [shape[axis], draw.extent(graph.rng, shape[axis])]
    others = [_replaced(shape, axis, n) for n in extents[graph.rng.randint(0, 1) :]]
    parts = [node, *(graph.partner(node, other) for other in others)]
    graph.rng.shuffle(parts)
    y = dialect.concat([part.value for part in parts], axis)
    return _combined(y, max(part.bound for part in parts), *parts)


@_step
def _fill(graph, node):
    node, rng = node.tamed(), graph.rng
    like = node.value.like(dtype=torch.int8)
    if rng.random() < 0.5:
        fill = dialect.iota(like, rng.randrange(4))
    else:
        operands = [graph.case.input((), torch.int64)[0] for _ in range(2)]
        fill = dialect.random("uniform", like, *operands, low=-9, high=9)
    return _combined(node.value + fill.to(node.value.dtype), node.bound + 128, node)


@_step
def _gather(graph, node):
    x, axis, n = node.value, graph.axis(), draw.extent(graph.rng, 12)
    if graph.rng.random() < 0.5:
        return node.moved(dialect.gather(x, graph.indices([n], x.shape[axis]), axis))
    shape = _replaced(x.shape, axis, n)
    computed = graph.partner(node, shape)
    if computed.is_exact:
        indices = computed.value.to(torch.int32)
    else:
        indices = graph.indices(shape, x.shape[axis])
    return node.moved(dialect.gather_elements(x, indices, axis))


@_step
def _scatter(graph, node):
    node, axis, n = node.tamed(), graph.axis(), draw.extent(graph.rng, 12)
    x, kind = node.value, graph.rng.choice(["replace", "add"])
    updates = graph.partner(node, _replaced(x.shape, axis, n))
    forms = (dialect.scatter, [n]), (dialect.scatter_elements, updates.value.shape)
    scatter, shape = graph.rng.choice(forms)
    y = scatter(kind, x, graph.indices(shape, x.shape[axis]), updates.value, axis)
    return _combined(y, node.bound + n * updates.bound, node, updates)


@_step
@_step
@_step
def _reduce(graph, node):
    node, axes = node.tamed(), draw.some_axes(graph.case, 4)
    x, count = node.value, math.prod(node.value.shape[axis] for axis in axes)
    jumping = ["argmin", "argmax", "product"] * node.is_exact
    kind = graph.rng.choice(["sum", "sum", "min", "max", *jumping])
    operand = (2 * x + 1).clamp(-1, 1) if kind == "product" else x
    y = dialect.reduce(kind, operand, axes).to(x.dtype)
    if graph.rng.random() < 0.6:
        y = x - y
    return _combined(y, (count + 1) * node.bound, node)


@_step
def _matmul(graph, node):
    node, rng = node.tamed(), graph.rng
    x, n = node.value, draw.extent(rng, 20)
    rhs = graph.partner(node, (x.shape[0], rng.choice([1, x.shape[1]]), x.shape[3], n))
    orders = rng.choices([(0, 1, 2, 3), (0, 1, 3, 2)], k=2)
    factors = x.in_order(orders[0]), rhs.value.in_order(orders[1])
    if rng.random() < 0.5:
        return _combined(dialect.matmul(*factors), math.inf, node, rhs)
    addend = graph.partner(node, (*x.shape[:2], rng.choice([1, x.shape[2]]), n))
    y = dialect.matmul(*factors, addend.value, 2.0, -1.0)
    return _combined(y, math.inf, node, rhs, addend)


@_step
def _conv(graph, node):
    node, rng = node.tamed(), graph.rng
    x, window = node.value, graph.window(node.value.shape)
    groups, outputs = rng.choice([(1, 3), (1, 8), (x.shape[1], x.shape[1])])
    weight = graph.argument((outputs, x.shape[1] // groups, *window.size), x.dtype)
    return _combined(dialect.conv(x, weight.value, window, groups), math.inf, node)


@_step
def _pool(graph, node):
    window = graph.window(node.value.shape)
    if _rounds_finely(node) and graph.rng.random() < 0.5:
        y = dialect.pool("average", node.value, window)
        return Node(y, node.bound, is_exact=False)
    return node.moved(dialect.pool("max", node.value, window))


@_step
def _pool_and_back(graph, node):
    if not node.is_exact:
        return None
    node, axes = node.tamed(), [2, 3]
    x, window = node.value, graph.window(node.value.shape)
    y, indices = dialect.max_pool_with_indices(x, window, axes)
    match graph.rng.randrange(3):
        case 0:
            return node.moved(dialect.unpool(y, indices, axes, x.shape))
        case 1:
            return node.moved(dialect.unpool_grad(x, indices, axes))
    dx = dialect.pool_grad("max", y, window, x.shape, indices=indices, index_axes=axes)
    return Node(dx, window.taps * node.bound)


@_step
def _resample(graph, node):
    node, rng = node.tamed(), graph.rng
    x = node.value
    mode = rng.choice(["nearest", *["linear", "cubic"] * _rounds_finely(node)])
    sizes = draw.resized(rng, x.shape[2:])
    if rng.random() < 0.7:
        y, bound = (
            dialect.resample(x, Sampling([2, 3], sizes, mode=mode)),
            2 * node.bound,
        )
    else:
        sampling = Sampling([2, 3], x.shape[2:], mode=mode)
        y, bound = dialect.resample_grad(x, sampling, (*x.shape[:2], *sizes)), math.inf
    return Node(y, bound, node.is_exact and mode == "nearest")


@_step
def _columns(graph, node):
    node = node.tamed()
    x, window = node.value, graph.window(node.value.shape)
    columns = dialect.im2col(x, window, graph.rng.randint(0, 4))
    if graph.rng.random() < 0.5:
        y = dialect.col2im(columns.abs(), window, x.shape)
    else:
        y = dialect.reduce("sum", columns, [4]).squeeze([4])
    return _combined(y, window.taps * node.bound, node)
