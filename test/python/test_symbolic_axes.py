"""Ops along symbolic axes: one module against an oracle at several shapes."""

import dataclasses
import math
import re

import pytest
import torch
import torch.nn.functional as F

import draw
import oracles
import warpfold
from dialect import Padding, Sampling, Window
from harness import Runner
from symbolic_graph import Extent, SymbolicGraph, slide
from warpfold._compiler import default_target, emit

FAMILIES = {}


def family(function):
    FAMILIES[function.__name__] = function
    return function


def array(values):
    return f"array<i64: {', '.join(map(str, values))}>"


def draw_image(g, least=1, channels=None, usual=24):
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
    if rng.random() < 0.6:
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


@family
def gather(g):
    shape, axes = draw_image(g)
    axis = g.rng.choice([0, *axes])
    count = g.rng.choice([3, g.symbol(1, 6)])
    result = [*shape[:axis], count, *shape[axis + 1 :]]
    x = g.input(shape, draw.float_type(g.rng))

    def oracle(x, indices):
        """Reads indices out of range from a slice of zeros after the last."""
        n, indices = x.shape[axis], indices.long()
        places = torch.where((-n <= indices) & (indices < n), indices % n, n)
        padded = torch.cat([x, torch.zeros_like(x.narrow(axis, 0, 1))], axis)
        if indices.ndim == 1:
            return padded.index_select(axis, places)
        return padded.gather(axis, places)

    op, listed = g.rng.choice([("gather", [count]), ("gather_elements", result)])
    reals = g.input(listed, torch.float32, scale=g.rng.choice([2, 10, 40]))
    dtype = g.rng.choice([torch.int32, torch.int64])
    indices = g.add(f"cast {reals.name}", [reals], listed, dtype)
    op = f"{op} {x.name}, {indices.name} {{axis = {axis}}}"
    g.expect(g.add(op, [x, indices], result), oracle)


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
def interpolate(g):
    """PyTorch rounds positions to f32, which moves the ties of nearest."""
    rng = g.rng
    mode = rng.choice(["nearest", "nearest-exact", "bilinear", "bicubic"])
    shape = [1, rng.choice([1, 4]), g.symbol(1, 40), g.symbol(1, 40)]
    factor = rng.choice([None, None, 2, 3])
    sizes = [n * factor if factor else g.symbol(1, 40) for n in shape[2:]]
    options = {}
    if mode.startswith("nearest"):
        kind = "asymmetric" if mode == "nearest" else "tf_half_pixel_for_nn"
        fields = f"mode = nearest, coordinates = {kind}, rounding = floor"
    else:
        options = {"align_corners": rng.random() < 0.5}
        kind = "align_corners" if options["align_corners"] else "half_pixel"
        fields = f"mode = {mode[2:]}, coordinates = {kind}"
    x = g.input(shape, torch.float32)
    op = (
        f"resample {x.name} <axes = [2, 3], {fields}, f32_coordinates = true, "
        f"extents = #wf.extents<{sizes[0]}, {sizes[1]}>>"
    )
    g.expect(
        g.add(op, [x], shape[:2] + sizes),
        lambda x: F.interpolate(x, g.concrete(sizes), mode=mode, **options),
        error=1e-5,
    )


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


def expect_product(g, op, shape, window, outputs, dtype, groups=1):
    """`outputs` counts the channels of one group."""
    axes = window.axes
    last = axes[0] == 1
    inputs = shape[-1 if last else 1] // groups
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


def convolve(g, op, groups, inputs, outputs, dtype):
    least, place = draw_window(g.rng)
    shape, axes = draw_image(g, least, groups * inputs, usual=12)
    expect_product(g, op, shape, place(axes), outputs, dtype, groups)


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


def add_step(g, x, axes):
    """Adds one random op along the spatial `axes` of `x`."""
    rng, rank = g.rng, len(x.shape)
    least = min(g.least(x.shape[axis]) for axis in axes)

    def along(values, others):
        return [values(n) if a in axes else others(n) for a, n in enumerate(x.shape)]

    def listed(value, other=0):
        return array(along(lambda _: value, lambda _: other))

    def resized(function):
        return along(function, lambda n: n)

    def combine(y):
        body = (
            "^bb0(%a: f32, %b: f32):\n%r = arith.subf %a, %b : f32\nwf.yield %r : f32"
        )
        return g.add(f"map {x.name}, {y.name}", [x, y], x.shape, region=f"{{{body}}}")

    match rng.randrange(9):
        case 0 | 1:
            needed, place = draw_window(rng)
            window = place(axes) if needed <= least else Window(axes, [1] * len(axes))
            op = f"pool {rng.choice(['max', 'average'])} {x.name} {window.on(x)}"
            # A window with no tap gives an infinity.
            size, _, dilation, *pads = window.along(0)
            if dilation > 1 or max(pads) >= size:
                op = op.replace("max", "average")
            return g.add(op, [x], slide(window, x.shape))
        case 2:
            halves = rng.choice([1, 3, 4, 4]) if least > 1 else 4
            mode = rng.choice(["nearest", "linear", "cubic"])
            sampling = Sampling(axes, scales=[halves / 2] * len(axes), mode=mode)
            op = f"resample {x.name} {sampling.on(x)}"
            return g.add(op, [x], resized(lambda n: n * halves // 2))
        case 3:
            mode = rng.choice(["constant", "edge", *["reflect", "wrap"] * (least > 2)])
            op = f"pad {mode} {x.name} {{begin = {listed(2)}, end = {listed(1)}}}"
            return g.add(op, [x], resized(lambda n: n + 3))
        case 4 if least > 2:
            start, step = rng.choice([(1, 1), (-2, -1)])
            # Only a symbolic axis counts from its end.
            starts = along(
                lambda n: start if isinstance(n, Extent) else start % n, lambda _: 0
            )
            fields = f"starts = {array(starts)}, steps = {listed(step, 1)}"
            return g.add(f"slice {x.name} {{{fields}}}", [x], resized(lambda n: n - 2))
        case 5:
            axis = rng.randrange(1, rank)
            shape = [n * 2 if a == axis else n for a, n in enumerate(x.shape)]
            parts = [x, combine(g.input(x.shape, x.dtype))]
            op = f"concat {parts[0].name}, {parts[1].name} {{axis = {axis}}}"
            return g.add(op, parts, shape)
        case 6:
            some = rng.sample(axes, rng.randint(1, len(axes)))
            shape = [1 if a in some else n for a, n in enumerate(x.shape)]
            return combine(g.add(f"reduce max {x.name} {some}", [x], shape))
        case 7:
            order = [0, *range(2, rank), 1] if axes[0] == 2 else [0, rank - 1, *axes]
            axes[:] = [order.index(axis) for axis in axes]
            shape = [x.shape[axis] for axis in order]
            return g.add(f"transpose {x.name} {order}", [x], shape)
    return combine(g.input(x.shape, x.dtype))


@family
def chain(g):
    shape, axes = draw_image(g, g.rng.choice([1, 8]), usual=10)
    x = g.input(shape, torch.float32)
    for _ in range(g.rng.randint(2, 5)):
        x = add_step(g, x, axes)
    g.expect(x)


each_family = pytest.mark.parametrize("name", FAMILIES)


def build(key, name, zoom=1):
    graph = SymbolicGraph(key, zoom)
    FAMILIES[name](graph)
    return graph


@pytest.mark.seeds(3)
@each_family
def test_one_module_serves_many_shapes(runner, key, name):
    build(key, name, zoom=2 if runner.name == "cuda" else 1).check(runner)


@pytest.mark.seeds(20)
def test_chain(runner, key):
    build(key, "chain").check(runner, runs=3)


@pytest.mark.seeds(2)
@pytest.mark.parametrize("target", ["host", "sm_80", "sm_90a"])
@pytest.mark.parametrize("op", ["conv", "input_grad", "filter_grad"])
def test_each_size_gets_one_kernel_of_a_convolution(key, op, target):
    if target != "host" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if target == "sm_90a" and default_target() != target:
        pytest.skip("needs compute capability 9.0")
    g = SymbolicGraph(key, zoom=1 if target == "host" else 6)
    channels = 32 if target == "host" else g.rng.choice([64, 128])
    shape = [g.symbol(1, 1, 64, 1), g.symbol(3, 9, 2048), g.symbol(3, 9, 2048)]
    stride = g.rng.choice([1, 2])
    window = Window([1, 2], [3, 3], [stride] * 2, None, [1, 1], [1, 1])
    expect_product(g, op, [*shape, 2 * channels], window, channels, torch.float16)
    code = emit(g.source, target=target, emit="gpu")
    assert code.count(b"wf.flops") > 1
    g.check(Runner("host" if target == "host" else "cuda", target=target), runs=7)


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
    g.expect(y)
    with pytest.raises(warpfold.Error, match="may be empty within the bounds"):
        warpfold.compile(g.source, target="host")
