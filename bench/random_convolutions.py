"""Draws the convolution layers of ordinary networks, and their gradients."""

import math
from dataclasses import dataclass
from random import Random
from typing import Any

from .cases import Case, count_bytes, slide

MAX_BYTES, MAX_GFLOP = 600e6, 300
# Below this a launch is all that is measured.
MIN_BYTES = 0.4e6

_BATCHES = (1, 1, 1, 2, 4, 8, 8, 16, 16, 32, 32, 64, 64, 128, 128, 256)
_CHANNELS = (16, 32, 32, 64, 64, 64, 96, 128, 128, 192, 256, 256, 320, 384, 512, 1024)
_ODD_CHANNELS = (19, 21, 24, 40, 58, 72, 100, 116, 144, 150, 255, 728)
_LENGTHS = {
    1: (128, 400, 1000, 1500, 3000, 4096, 16000),
    2: (7, 14, 14, 17, 20, 28, 28, 32, 35, 40, 56, 56, 64, 65, 80, 112, 128, 224, 256),
    3: (8, 12, 16, 24, 28, 32, 48, 64, 96),
}
_SIZES = {1: (1, 3, 3, 5, 7, 11), 2: (1, 1, 1, 3, 3, 3, 3, 3, 3, 5), 3: (1, 3, 3, 3)}
_DEPTHWISE_SIZES = {1: (3, 5, 15, 31), 2: (3, 3, 3, 3, 5, 5, 7, 7), 3: (3, 3, 3, 5)}


def _channels(rng: Random) -> int:
    return rng.choice(_ODD_CHANNELS if rng.random() < 0.2 else _CHANNELS)


@dataclass
class _Layer:
    """A forward convolution."""

    batch: int
    channels: int
    filters: int
    plane: list[int]
    dtype: str
    channels_last: bool
    size: int
    stride: int
    dilation: int = 1
    groups: int = 1
    pad: int = 0

    @property
    def rank(self) -> int:
        return len(self.plane)

    @property
    def input(self) -> list[int]:
        return [self.batch, self.channels, *self.plane]

    @property
    def filter(self) -> list[int]:
        return [self.filters, self.channels // self.groups, *[self.size] * self.rank]

    @property
    def output(self) -> list[int]:
        plane = slide(self.plane, self.size, self.stride, self.pad, self.dilation)
        return [self.batch, self.filters, *plane]

    def case(self, name: str, family: str, expression: str, *shapes: list[int]) -> Case:
        inputs: dict[str, dict[str, Any]] = {
            letter: {
                "shape": shape,
                "dtype": self.dtype,
                "channels_last": self.channels_last and len(shape) > 1,
            }
            for letter, shape in zip("xyz", shapes, strict=True)
        }
        gflop = 2e-9 * math.prod(self.output) * math.prod(self.filter[1:])
        return Case(name, family, inputs, expression, round(gflop, 2))


def _draw_layer(rng: Random, is_depthwise: bool) -> _Layer:
    rank = rng.choices((1, 2, 3), (1, 8, 1))[0]
    plane = [rng.choice(_LENGTHS[rank])] * rank
    if rng.random() < 0.2:
        plane[0] = rng.choice(_LENGTHS[rank])
    layer = _Layer(
        batch=rng.choice(_BATCHES),
        channels=_channels(rng),
        filters=_channels(rng),
        plane=plane,
        dtype=rng.choices(("f16", "bf16", "f32"), (5, 3, 2))[0],
        channels_last=rank > 1 and rng.random() < 0.75,
        size=rng.choice((_DEPTHWISE_SIZES if is_depthwise else _SIZES)[rank]),
        stride=rng.choice((1, 1, 1, 2)),
    )
    kind = rng.random()
    if is_depthwise:
        layer.groups = layer.channels
        layer.filters = layer.channels * (2 if kind < 0.1 else 1)
    elif kind < 0.1:
        layer.channels, layer.filters = rng.choice((1, 3, 3)), min(layer.filters, 128)
        layer.size, layer.stride = rng.choice(((3, 1), (3, 2), (7, 2), (4, 4)))
    elif kind < 0.25 and layer.channels % 8 == 0:
        divisors = [g for g in (2, 4, 8, 32) if layer.channels % (4 * g) == 0]
        layer.groups, layer.filters = rng.choice(divisors), layer.channels
    elif kind < 0.7:
        layer.filters = layer.channels * rng.choice((1, 1, 2))
    if layer.size == 3 and layer.stride == 1 and rng.random() < 0.15:
        layer.dilation = rng.choice((2, 4))
    if layer.size != layer.stride:
        layer.pad = layer.size // 2 * layer.dilation
    return layer


def _forward(name: str, family: str, layer: _Layer) -> Case:
    options = f"{layer.stride}, {layer.pad}, {layer.dilation}, {layer.groups}"
    expression = f"F.relu(F.conv{layer.rank}d(x, y, z, {options}))"
    return layer.case(
        name, family, expression, layer.input, layer.filter, [layer.filters]
    )


def _transposed(name: str, family: str, layer: _Layer, rng: Random) -> Case:
    """Each kind doubles the plane."""
    layer.size, layer.pad, extra = rng.choice(((2, 0, 0), (4, 1, 0), (3, 1, 1)))
    layer.stride, layer.dilation = 2, 1
    layer.plane = [n + n % 2 for n in layer.plane]
    options = f"2, {layer.pad}, {extra}, {layer.groups}"
    expression = f"F.relu(F.conv_transpose{layer.rank}d(x, y, z, {options}))"
    return layer.case(
        name, family, expression, layer.output, layer.filter, [layer.channels]
    )


def _gradient(name: str, family: str, layer: _Layer, which: int) -> Case:
    """`which` is 0 for the input's and 1 for the filter's."""
    window = ", ".join(
        str([entry] * layer.rank) for entry in (layer.stride, layer.pad, layer.dilation)
    )
    mask = [position == which for position in range(3)]
    options = f"{window}, False, {[0] * layer.rank}, {layer.groups}, {mask}"
    expression = f"aten.convolution_backward(x, y, z, None, {options})[{which}]"
    return layer.case(name, family, expression, layer.output, layer.input, layer.filter)


def _draw_chain(name: str, rng: Random) -> Case:
    """Pointwise and depthwise layers, each with a norm, as mobile networks have."""
    form = rng.choice(("pdp", "pdp", "pdp", "pd", "pd", "dp", "dp", "pp"))
    narrow = rng.choice((16, 16, 24, 32, 40, 48, 64, 80, 96, 128))
    hidden = narrow * rng.choice((2, 3, 4, 6, 6))
    side = rng.choice([n for n in _LENGTHS[2] if 400 <= n * narrow <= 4000])
    channels = hidden if form == "dp" else narrow
    dtype, batch = rng.choice(("f16", "f16", "bf16")), rng.choice(_BATCHES)
    activation = rng.choice(("F.relu", "F.relu6", "F.hardswish", "F.silu"))
    shape = [batch, channels, side, side]
    inputs: dict[str, dict[str, Any]] = {
        "x": {"shape": shape, "dtype": dtype, "channels_last": True}
    }
    expression, products = "x", 0
    for i, link in enumerate(form):
        filters, size, stride = hidden, 1, 1
        if link == "d":
            size, stride = rng.choice((3, 3, 3, 5)), rng.choice((1, 1, 2))
            side = (side - 1) // stride + 1
            weight = f"({size}, {size}, 1, {hidden}).normal_().permute(3, 2, 0, 1)"
        else:
            filters = narrow if i else hidden
            weight = f"({filters}, {channels}, 1, 1).normal_()"
        terms = size**2 if link == "d" else channels
        vector = f"torch.rand({filters}, 1, 1, device=x.device)"
        inputs[f"w{i}"] = {"torch": f"x.new_empty{weight}"}
        inputs[f"s{i}"] = {"torch": f"{vector} * {2 / terms**0.5}"}
        inputs[f"b{i}"] = {"torch": vector}
        options = f"{stride}, {size // 2}, 1, {hidden if link == 'd' else 1}"
        convolved = f"F.conv2d({expression}, w{i}, None, {options})"
        expression = f"({convolved} * s{i} + b{i}).to(x.dtype)"
        if form == "pp" and not i:
            pixels = f"x.new_empty(len(x), *x.shape[2:], {hidden}).normal_()"
            inputs["y"] = {"torch": f"{pixels}.permute(0, 3, 1, 2)"}
            expression += " + y"
        if filters == hidden:
            expression = f"{activation}({expression})"
        channels, products = filters, products + side**2 * filters * terms
    return Case(name, "chain", inputs, expression, round(2e-9 * batch * products, 2))


def draw_convolution(name: str, family: str, rng: Random) -> Case:
    is_depthwise = family == "depthwise" or (
        family == "conv_grad" and rng.random() < 0.2
    )
    while True:
        layer = _draw_layer(rng, is_depthwise)
        if family == "chain":
            case = _draw_chain(name, rng)
        elif family == "conv_grad":
            case = _gradient(name, family, layer, rng.randrange(2))
        elif family == "conv" and rng.random() < 0.1:
            case = _transposed(name, family, layer, rng)
        else:
            case = _forward(name, family, layer)
        size = count_bytes(case)
        if MIN_BYTES <= size <= MAX_BYTES and (case.gflop or 0) <= MAX_GFLOP:
            return case
