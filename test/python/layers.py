"""Draws convolutions and their gradients, with data and PyTorch's result in f64."""

import dataclasses
import math
from dataclasses import dataclass

import torch

import dialect
import draw
import oracles
from dialect import Window

OPS = ("forward", "input_grad", "filter_grad")
PRECISIONS = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "tf32": torch.float32,
    "f32": torch.float32,
    "f64": torch.float64,
}
# `narrow` has the few channels of a first or a last layer.
KINDS = ("aligned", "odd", "narrow", "grouped", "depthwise")


@dataclass(frozen=True)
class Size:
    """Bounds on the elements of an image, and on the multiplications."""

    least: int
    most: int
    products: float


TINY = Size(100, 4000, 1e5)
SMALL = Size(500, 40_000, 3e6)
MEDIUM = Size(20_000, 1_000_000, 2e9)
# More tiles of 128 by 256 than an H100 has multiprocessors.
LARGE = Size(5_000_000, 9_000_000, 3e10)


@dataclass(frozen=True)
class Layer:
    """The logical shapes of a forward convolution."""

    input: tuple
    filter: tuple
    output: tuple
    window: Window
    groups: int

    def count_terms(self, op):
        """Returns the length of the longest sum."""
        if op == "filter_grad":
            return self.output[0] * math.prod(self.output[2:])
        channels = self.filter[1] if op == "forward" else self.filter[0] // self.groups
        return channels * self.window.taps


def draw_precision(rng):
    return rng.choices([*PRECISIONS], (5, 3, 2, 3, 1))[0]


def _draw_channels(rng, kind):
    """Returns the groups, and the inputs and outputs of each."""

    def aligned():
        return rng.choice([8, 16, 24, 32, 40, 64, 64, 72, 96, 128, 128, 192, 256, 320])

    def odd():
        return rng.choice([aligned() + rng.choice([-1, 1, 2, 4]), rng.randint(1, 300)])

    match kind:
        case "aligned":
            return 1, aligned(), aligned()
        case "odd":
            return 1, *rng.sample([odd(), rng.choice([odd(), aligned()])], 2)
        case "narrow":
            few, other = rng.choice([1, 2, 3, 3, 4]), rng.choice([1, 5, 16, 32, 64])
            return 1, *rng.choice([(few, other), (few, other), (other, few)])
        case "grouped":
            each = [2, 3, 4, 4, 8, 8, 16, 32, 64]
            inputs = rng.choice(each)
            outputs = rng.choice([inputs, inputs, rng.choice([1, *each])])
            return rng.choice([2, 3, 4, 8, 32]), inputs, outputs
    groups = rng.choice([aligned(), aligned(), max(odd(), 2), rng.randint(2, 7)])
    return groups, 1, rng.choice([1, 1, 1, 2, 3, 8])


def _draw_axis(rng):
    """Returns a size, a stride, a dilation and two pads."""
    if rng.random() < 0.6:
        size, stride = rng.choice([1, 3, 3, 3, 5, 7]), rng.choice([1, 1, 2])
        return size, stride, 1, size // 2, size // 2
    size, dilation = rng.choice([1, 2, 2, 3, 3, 4, 5, 9]), rng.choice([1, 1, 2, 3])
    pads = rng.choices([0, 0, 1, 2, (size - 1) * dilation + 2], k=2)
    return size, rng.choice([1, 1, 2, 2, 3, 4]), dilation, *pads


def draw_layer(case, size, kind=None, op=None):
    """The image that `op` gives has the size, and the other may be smaller."""
    rng = case.rng
    # Wide layers fit most easily with a plane that is only a line.
    shortest = rng.choice([1, 2, 3, 3])
    kind = kind or rng.choices(KINDS, (4, 2, 1, 1, 2))[0]
    rank = rng.choice([1, 2, 2, 2, 3])
    for attempt in range(100_000):
        # Wide layers would seldom fit if each try drew all anew.
        if attempt % 50 == 0:
            groups, inputs, outputs = _draw_channels(rng, kind)
        if attempt % 10 == 0:
            along = [_draw_axis(rng) for _ in range(rank)]
            along = rng.choice([along, along[:1] * rank])
        window = Window([*range(2, 2 + rank)], *map(list, zip(*along, strict=True)))
        batch = rng.choice([1, 1, 2, 3, 5, 8, 32])
        elements = size.least * (size.most / size.least) ** rng.random()
        typical = (elements / (batch * groups * max(inputs, outputs))) ** (1 / rank)
        plane = [draw.extent(rng, math.ceil(3 * typical)) for _ in range(rank)]
        x = (batch, groups * inputs, *plane)
        y = (batch, groups * outputs, *window.result_shape(x)[2:])
        w = (groups * outputs, inputs, *window.size)
        larger = max(x, y, key=math.prod)
        result = {"forward": y, "input_grad": x}.get(op, larger)
        if (
            min(y[2:]) >= shortest
            and size.least <= math.prod(result) <= size.most
            and math.prod(larger) <= 3 * size.most
            and math.prod(y) * math.prod(w[1:]) <= size.products
        ):
            if case.batch is not None:
                x, y = (case.batch, *x[1:]), (case.batch, *y[1:])
            return Layer(x, w, y, window, groups)
    raise AssertionError(f"no {kind} layer has the size {size}")


def estimate_error(precision, terms):
    """Returns the error of a sum whose terms have squares that add up to 1."""
    eps = torch.finfo(torch.float64 if precision == "f64" else torch.float32).eps
    error = 4 * eps * math.sqrt(terms)
    if precision in ("f16", "bf16", "tf32"):
        # Tensor cores round each partial sum towards zero.
        error += eps * terms / 8
    # They may also just drop the last 13 bits of an f32.
    return error + (3e-3 if precision == "tf32" else 0)


class Product:
    """Adds one of `OPS` to a case. Its results have a size of about 1."""

    def __init__(
        self, case, op, layer, precision, device="cpu", infinities=0, order=None
    ):
        rng, dtype = case.rng, PRECISIONS[precision]
        if op == "input_grad" and rng.random() < 0.25:
            plane = [max(n + rng.randint(-3, 4), 1) for n in layer.input[2:]]
            layer = dataclasses.replace(layer, input=(*layer.input[:2], *plane))
        self._op, self._layer, self._device = op, layer, device
        shapes = {
            "forward": (layer.input, layer.filter),
            "input_grad": (layer.output, layer.filter),
            "filter_grad": (layer.input, layer.output),
        }[op]
        rank, terms = len(layer.input), max(layer.count_terms(op), 1)
        drawn_order, filter_order = (
            rng.choice([dialect.channels_last(rank), draw.order(rng, rank)])
            for _ in range(2)
        )
        order = order or drawn_order
        orders = order, order if op == "filter_grad" else filter_order
        # A constant filter comes first, so that it is the same for any batch.
        second = (case.random(shapes[1], torch.float64) / math.sqrt(terms)).to(dtype)
        first = case.random(shapes[0], dtype)

        self.error = estimate_error(precision, terms)
        self.expected = self._compute(first, second)
        # PyTorch's own kernels may spread an infinity, so the oracle never sees one.
        for position in torch.randperm(first.numel(), generator=case.generator)[
            :infinities
        ]:
            mark = torch.zeros_like(first)
            mark.view(-1)[position] = 1
            reached = self._compute(mark, second)
            self.expected += (reached * math.inf).where(reached != 0, 0)
            first.view(-1)[position] = math.inf

        is_constant = (
            op != "filter_grad" and second.numel() < 20_000 and rng.random() < 0.2
        )
        operands = []
        for data, shape, wanted in zip((first, second), shapes, orders, strict=True):
            if is_constant and data is second:
                value = case.graph.constant(data)
            else:
                given = draw.order(rng, rank) if rng.random() < 0.1 else wanted
                value = case.given(data, given, shape=shape)
            operands.append(value.in_order(wanted))
        case.graph.allow_tf32 = precision == "tf32"
        if op == "forward":
            self.value = dialect.conv(*operands, layer.window, layer.groups)
        elif op == "input_grad":
            plane = layer.input[2:]
            self.value = dialect.conv_input_grad(
                *operands, layer.window, plane, layer.groups
            )
        else:
            self.value = dialect.conv_filter_grad(
                *operands, layer.window, filter_order, layer.groups
            )
        if rng.random() < 0.1:
            self.value = self.value.in_order(draw.order(rng, rank))

    def _compute(self, first, second):
        layer = self._layer
        first, second = first.to(self._device), second.to(self._device)
        with torch.backends.cudnn.flags(enabled=False):
            if self._op == "forward":
                y = oracles.conv(first, second, layer.window, layer.groups)
            elif self._op == "input_grad":
                y = oracles.conv_input_grad(
                    first, second, layer.window, layer.input[2:], layer.groups
                )
            else:
                y = oracles.conv_filter_grad(first, second, layer.window, layer.groups)
        return y.cpu()


def add_widening_convolution(case, size, kind, draw_factor):
    """Returns its result and the sums in f64. `draw_factor` takes a shape."""
    layer, rng = draw_layer(case, size, kind, "forward"), case.rng
    rank = len(layer.input)
    order = rng.choice([dialect.channels_last(rank), draw.order(rng, rank)])
    x, w = draw_factor(layer.input), draw_factor(layer.filter)
    is_constant = w.numel() < 20_000 and rng.random() < 0.4
    weight = case.graph.constant(w) if is_constant else case.given(w, order)
    y = dialect.conv(
        case.given(x, order), weight, layer.window, layer.groups, widens=True
    )
    return y, oracles.conv(x.double(), w.double(), layer.window, layer.groups)
