"""Ops along symbolic axes: one module against an oracle at several shapes."""

import dataclasses
import math
import re

import pytest
import torch

import draw
import oracles
import warpfold
from harness import Runner
from symbolic_graph import Extent, SymbolicGraph, slide
from warpfold._compiler import emit
from warpfold._torch.dialect import Padding, Sampling, Window

FAMILIES = {}


def family(function):
    FAMILIES[function.__name__] = function
    return function


def array(values):
    return f"array<i64: {', '.join(map(str, values))}>"


def draw_image(g, least=1, channels=None, usual=24, last=None):
    """Returns an NCHW or NHWC shape with 1 to 3 spatial axes, and those axes."""
    rng = g.rng
    count = rng.choice([1, 2, 2, 2, 3])
    usual = {1: 4 * usual, 2: usual, 3: usual // 4}[count]
    most = 60 if count == 3 else None
    spatial = [g.symbol(least, usual, most) for _ in range(count)]
    if count > 1 and rng.random() < 0.2:
        spatial[rng.randrange(count)] = least + rng.randint(0, 8)
    batch = rng.choice([1, 2, g.symbol(1, 2, 8, 1)])
    channels = channels or rng.choice([1, 3, 8, 16, 20])
    if rng.random() < 0.6 if last is None else last:
        return [batch, *spatial, channels], list(range(1, count + 1))
    return [batch, channels, *spatial], list(range(2, count + 2))


def draw_window(rng, ceil_mode=False):
    """Returns the least extent that a window fits, and a way to place it."""
    size = rng.choice([1, 2, 3, 3, 3, 4, 5])
    stride, dilation = rng.choice([1, 1, 2, 2, 3, size]), rng.choice([1, 1, 1, 2])
    uneven = rng.randint(0, size), rng.randint(0, size)
    begin, end = rng.choice([(0, 0), (size // 2, size // 2), uneven])

    def place(axes):
        lists = [[n] * len(axes) for n in (size, stride, dilation, begin, end)]
        return Window(axes, *lists, ceil_mode=ceil_mode)

    return max((size - 1) * dilation + 1 - begin - end, 1), place


def draw_pool(g, is_adaptive):
    least, place = draw_window(g.rng, g.rng.random() < 0.3)
    shape, axes = draw_image(g, least + g.rng.choice([0, 0, 9]))
    if not is_adaptive:
        return shape, place(axes)
    sizes = g.rng.choice([[1, 1, 1], [1, 1, 1], [2, 7, 3]])
    return shape, Window(axes, adaptive=sizes[: len(axes)])


def pool(g, is_adaptive):
    shape, window = draw_pool(g, is_adaptive)
    x = g.input(shape, draw.float_type(g.rng), g.rng.choice(["plain", "special"]))
    padded = not is_adaptive and g.rng.random() < 0.5
    flag = " {count_include_pad}" * padded
    result = slide(window, shape)
    g.expect(
        g.add(f"pool max {x.name} {window.on(x)}", [x], result),
        lambda x, *_: oracles.Taps(x.shape, window).max(x),
    )
    g.expect(
        g.add(f"pool average {x.name} {window.on(x)}{flag}", [x], result),
        lambda x, *_: oracles.Taps(x.shape, window).average(
            x, count_include_pad=padded
        ),
    )
    dy = g.input(result, x.dtype)
    g.expect(
        g.add(f"pool_grad average {dy.name} {window.on(x)}{flag}", [dy], shape),
        lambda x, dy: oracles.Taps(x.shape, window).average_grad(
            dy, count_include_pad=padded
        ),
    )


@family
def sliding_pool(g):
    pool(g, is_adaptive=False)


@family
def adaptive_pool(g):
    pool(g, is_adaptive=True)


@family
def max_pool_grad(g):
    shape, window = draw_pool(g, is_adaptive=False)
    x = g.input(shape, draw.float_type(g.rng), "ties")
    dy = g.input(slide(window, shape), x.dtype)

    def oracle(x, dy):
        taps = oracles.Taps(x.shape, window)
        return taps.max_grad(dy, taps.argmax(x, None), None)

    op = f"pool_grad max {dy.name} input({x.name}) {window.on(x)}"
    g.expect(g.add(op, [dy, x], shape), oracle)


@family
def columns(g):
    shape, window = draw_pool(g, is_adaptive=False)
    x = g.input(shape, torch.float32)
    dy = g.input([*slide(window, shape), window.taps], x.dtype)
    rest = f"{window.on(x)} {{tap_axis = {len(shape)}}}"
    g.expect(
        g.add(f"im2col {x.name} {rest}", [x], dy.shape),
        lambda x, _: oracles.Taps(x.shape, window).gather(x),
    )
    g.expect(
        g.add(f"col2im {dy.name} {rest}", [dy], shape),
        lambda x, dy: oracles.Taps(x.shape, window).scatter(dy),
    )


@family
def reduce(g):
    shape, _ = draw_image(g)
    kind = g.rng.choice(["sum", "sum", "max", "min", "argmax"])
    count = 1 if kind == "argmax" else g.rng.randint(1, len(shape))
    axes = g.rng.sample(range(len(shape)), count)
    x = g.input(shape, draw.float_type(g.rng))
    result = [1 if axis in axes else n for axis, n in enumerate(shape)]
    dtype = torch.int64 if kind == "argmax" else None
    g.expect(
        g.add(f"reduce {kind} {x.name} {axes}", [x], result, dtype),
        lambda x: oracles.reduce(kind, x, axes),
    )


def resample(g, by):
    rng = g.rng
    scale = rng.choice([0.25, 0.5, 0.625, 1.5, 2.0, 2.0, 2.0, 3.0, 4.0])
    shape, axes = draw_image(g, math.ceil(1 / scale) + rng.choice([0, 3]), usual=12)
    mode = rng.choice(["nearest", "linear", "linear", "cubic"])
    fields = {"mode": mode}
    fields["coordinates"] = rng.choice(
        [
            *["half_pixel"] * 3,
            *["pytorch_half_pixel", "align_corners", "asymmetric"],
            *["tf_half_pixel_for_nn", *["half_pixel_symmetric"] * (mode != "nearest")],
        ]
    )
    if mode == "nearest":
        roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        fields["rounding"] = rng.choice(roundings)
    else:
        fields["antialias"] = rng.random() < 0.3
        fields["exclude_outside"] = rng.random() < 0.3
    result = list(shape)
    for axis in axes:
        result[axis] = {
            "scales": lambda n: n * int(scale * 8) // 8,
            "ratio": lambda n: n * math.ceil(scale),
            "sizes": lambda _: rng.randint(1, 20),
            "extents": lambda _: g.symbol(1, 12, 60),
        }[by](shape[axis])
    sampling = Sampling(axes, scales=[scale] * len(axes) if by == "scales" else None)
    sampling = dataclasses.replace(sampling, **fields)

    def concrete():
        sizes = [g.concrete(result)[axis] for axis in axes]
        return dataclasses.replace(sampling, sizes=None if sampling.scales else sizes)

    x = g.input(shape, draw.float_type(rng))
    dy = g.input(result, x.dtype)
    text = sampling.on(x)
    if by != "scales":
        listed = ", ".join(str(result[axis]) for axis in axes)
        text = f"{text[:-1]}, extents = #wf.extents<{listed}>>"
    g.expect(
        g.add(f"resample {x.name} {text}", [x], result),
        lambda x, _: oracles.resample(x, concrete()),
    )
    g.expect(
        g.add(f"resample_grad {dy.name} {text}", [dy], shape),
        lambda x, dy: oracles.resample_grad(dy, concrete(), x.shape),
    )


for by in "scales", "ratio", "sizes", "extents":
    FAMILIES[f"resample_by_{by}"] = lambda g, by=by: resample(g, by)


@family
def pad(g):
    rng = g.rng
    mode = rng.choice(["constant", "reflect", "edge", "wrap"])
    widest = rng.randint(1, 4)
    least = widest + 1 if mode in ("reflect", "wrap") else 1
    shape, axes = draw_image(g, least)
    begin, end, interior = (
        [rng.randint(0, most) * (axis in axes) for axis in range(len(shape))]
        for most in (widest, widest, mode == "constant")
    )
    padding = Padding(mode, begin, end, interior if any(interior) else None)
    result = [
        n * (gap + 1) + (a + b - gap)
        for n, a, b, gap in zip(shape, begin, end, interior, strict=True)
    ]
    x = g.input(shape, draw.float_type(rng))
    dy = g.input(result, x.dtype)
    gaps = f", interior = {array(interior)}" * any(interior)
    rest = f"{{begin = {array(begin)}, end = {array(end)}{gaps}}}"
    g.expect(
        g.add(f"pad {mode} {x.name} {rest}", [x], result),
        lambda x, _: oracles.pad(x, padding),
    )
    g.expect(
        g.add(f"pad_grad {mode} {dy.name} {rest}", [dy], shape),
        lambda x, dy: oracles.pad_grad(dy, padding, x.shape),
    )


@family
def slice_and_concat(g):
    shape, axes = draw_image(g, 5)
    axis = next(axis for axis in axes if isinstance(shape[axis], Extent))
    n = shape[axis]
    x = g.input(shape, draw.float_type(g.rng))
    choices = [(1, 1, n - 3), (1, 2, n // 2), (-1, -1, n), (-3, 1, 2), (4, -2, 3)]
    cuts = g.rng.sample(choices, g.rng.randint(1, 3))

    def along(value, others):
        return [value if a == axis else other for a, other in enumerate(others)]

    parts = [x]
    for start, step, count in cuts:
        starts, steps = along(start, [0] * len(shape)), along(step, [1] * len(shape))
        op = f"slice {x.name} {{starts = {array(starts)}, steps = {array(steps)}}}"
        parts.append(g.add(op, [x], along(count, shape)))

    def oracle(x):
        places = [
            start + step * torch.arange(g.concrete([count])[0])
            for start, step, count in cuts
        ]
        taken = [x.index_select(axis, at % x.shape[axis]) for at in places]
        return torch.cat([*taken, x], axis)

    parts.append(parts.pop(0))
    names = ", ".join(part.name for part in parts)
    total = along(sum(part.shape[axis] for part in parts), shape)
    g.expect(g.add(f"concat {names} {{axis = {axis}}}", parts, total), oracle)


def convolve(g, op, groups, inputs, outputs, dtype):
    """Channels are counted in each group."""
    least, place = draw_window(g.rng)
    last = g.rng.random() < 0.7
    shape, axes = draw_image(g, least, groups * inputs, usual=12, last=last)
    window = place(axes)
    result = slide(window, shape)
    result[-1 if last else 1] = groups * outputs
    spatial = "dhw"[3 - len(axes) :]
    filter_shape = [groups * outputs, inputs, *window.size]
    x, dy = g.input(shape, dtype), g.input(result, dtype)
    w = g.input(filter_shape, dtype, scale=(inputs * window.taps) ** -0.5)
    layout = f"n{spatial}c" if last else f"nc{spatial}"
    rest = (
        f'{window.on(x)} {{layout = "{layout}", filter_layout = "oi{spatial}", '
        f"groups = {groups}}}"
    )
    plain = dataclasses.replace(window, axes=list(range(2, len(shape))))

    def first(tensor):
        return tensor.movedim(-1, 1) if last else tensor

    def back(tensor):
        return tensor.movedim(1, -1) if last else tensor

    if op == "conv":
        g.expect(
            g.add(f"conv {x.name}, {w.name} {rest}", [x, w], result),
            lambda x, dy, w: back(oracles.conv(first(x), w, plain, groups)),
        )
    elif op == "input_grad":
        g.expect(
            g.add(f"conv_input_grad {dy.name}, {w.name} {rest}", [dy, w], shape),
            lambda x, dy, w: back(
                oracles.conv_input_grad(first(dy), w, plain, first(x).shape[2:], groups)
            ),
        )
    else:
        g.expect(
            g.add(
                f"conv_filter_grad {x.name}, {dy.name} {rest}", [x, dy], filter_shape
            ),
            lambda x, dy, w: oracles.conv_filter_grad(
                first(x), first(dy), plain, groups
            ),
        )


def tensor_core(g, op):
    rng = g.rng
    channels = rng.choice([3, 8, 16, 24]), rng.choice([8, 16, 21, 40])
    dtype = rng.choice([torch.float16, torch.bfloat16])
    convolve(g, op, rng.choice([1, 1, 1, 2]), *channels, dtype)


def cublas(g, op):
    channels = g.rng.randint(2, 5), g.rng.randint(2, 5)
    convolve(g, op, g.rng.choice([1, 1, 2]), *channels, torch.float32)


def depthwise(g, op):
    rng = g.rng
    groups, multiplier = rng.choice([3, 8, 16]), rng.choice([1, 1, 2])
    convolve(g, op, groups, 1, multiplier, draw.float_type(rng))


for route in tensor_core, cublas, depthwise:
    for op in "conv", "input_grad", "filter_grad":
        FAMILIES[f"{route.__name__}_{op}"] = lambda g, r=route, op=op: r(g, op)


each_family = pytest.mark.parametrize("name", FAMILIES)


def build(key, name):
    graph = SymbolicGraph(key)
    FAMILIES[name](graph)
    return graph


@pytest.mark.seeds(3)
@each_family
def test_one_module_serves_many_shapes(runner, key, name):
    build(key, name).check(runner)


@pytest.mark.seeds(1)
@each_family
def test_interpreter(key, name):
    build(key, name).check(Runner("interpreter"), runs=2)


@pytest.mark.seeds(1)
@each_family
def test_no_integer_division_is_left(key, name):
    source = build(key, name).source
    print(source)
    ptx = emit(source, target="sm_90a", emit="ptx").decode()
    assert not re.findall(r"\b(?:div|rem)\.[su]\d+", ptx)


def test_a_window_must_fit_the_smallest_shape(key):
    g = SymbolicGraph(key)
    x = g.input([g.symbol(2, multiple=1)], torch.float32)
    window = Window([0], [3])
    y = g.add(f"pool max {x.name} {window.on(x)}", [x], slide(window, x.shape))
    g.expect(y, None)
    with pytest.raises(warpfold.Error, match="may be empty within the bounds"):
        warpfold.compile(g.source, target="host")
