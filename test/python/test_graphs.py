"""Several ops at once: fusion, shared values and the workspace."""

import pytest
import torch

import dialect
import draw
import oracles
import translate
from dialect import Symbol
from families import FAMILIES
from harness import Case


def _draw_layer(case, x):
    """Returns a function for `F` and an image, with any weights that it needs."""
    rng = case.rng
    size = min(rng.randint(1, 3), *x.shape[2:])
    window = size, rng.randint(1, 2), rng.randint(0, size // 2)
    target = [draw.extent(rng, 70) for _ in range(2)]
    mode = rng.choice(["bilinear", "bicubic"])
    order = draw.order(rng, 4)
    layers = [
        lambda F, x: F.max_pool2d(x, *window),
        lambda F, x: F.avg_pool2d(x, *window),
        lambda F, x: F.adaptive_avg_pool2d(x, target),
        lambda F, x: F.interpolate(x, target, mode=mode),
        lambda F, x: F.interpolate(x, scale_factor=2 if max(x.shape[2:]) < 60 else 1),
        lambda F, x: F.relu(x),
        lambda F, x: x.permute(0, 1, 3, 2),
        lambda F, x: x if isinstance(x, torch.Tensor) else x.in_order(order),
    ]
    if rng.random() < 0.85:
        return rng.choice(layers), []
    weight, taps = case.input((rng.choice([3, 8]), x.shape[1], size, size), x.dtype)
    bias, offsets = case.input(weight.shape[:1], x.dtype)

    def convolve(F, x, weight, bias):
        return F.conv2d(x, weight, bias, *window[1:])

    return convolve, [(weight, taps), (bias, offsets)]


def _add_chain(case, batch):
    """Adds a few layers. Some feed a result or a later layer as well as the next."""
    rng = case.rng
    dtype = rng.choice([torch.float32, torch.float64])
    shape = (
        batch,
        rng.choice([1, 3, 4, 8]),
        draw.extent(rng, 60),
        draw.extent(rng, 60),
    )
    stages = [case.input(shape, dtype, draw.order(rng, 4))]
    count = rng.randint(2, 5)
    for index in range(count):
        x, data = stages[-1] if rng.random() < 0.85 else rng.choice(stages)
        layer, weights = _draw_layer(case, x)
        tensors = [data.double(), *(tensor.double() for _, tensor in weights)]
        y = layer(translate.F, x, *(value for value, _ in weights))
        stages.append((y, layer(torch.nn.functional, *tensors)))
        if index == count - 1 or rng.random() < 0.25:
            case.expect_close(*stages[-1], error=200 * torch.finfo(dtype).eps)


@pytest.mark.seeds(40)
def test_chain(any_runner, case):
    _add_chain(case, case.rng.randint(1, 3))
    any_runner.check(case)


@pytest.mark.seeds(8)
def test_chain_with_a_symbolic_batch(runner, key):
    for extent in 1, 5, 2:
        case = Case(key)
        _add_chain(case, Symbol(extent, min=1, max=64))
        runner.check(case)


@pytest.mark.seeds(8)
def test_unrelated_ops_share_a_module(runner, case):
    for family in case.rng.sample(sorted(FAMILIES), 3):
        FAMILIES[family](case)
    runner.check(case)


@pytest.mark.seeds(10)
def test_casts_and_transposes_around_a_pool(any_runner, case):
    rng = case.rng
    shape, window = draw.image(case, draw.pool_window)
    x, data = case.input(shape, torch.uint8, draw.order(rng, len(shape)))
    x = x.in_order(draw.order(rng, x.rank)).to(torch.float32)
    y = dialect.pool("average", x, window).in_order(draw.order(rng, x.rank))
    case.expect_close(
        y.to(torch.float16), oracles.Taps(shape, window).average(data * 1.0)
    )
    any_runner.check(case)


@pytest.mark.seeds(10)
def test_max_pool_forward_and_backward(any_runner, case):
    shape, window = draw.image(case, draw.pool_window)
    order = draw.order(case.rng, len(shape))
    x, data = case.input(shape, draw.float_type(case.rng), order)
    axes = sorted(window.axes)
    y, indices = dialect.max_pool_with_indices(x, window, axes)
    dy, gradient = case.input(y.shape, y.dtype, order)
    dx = dialect.pool_grad("max", dy, window, shape, indices=indices, index_axes=axes)

    taps = oracles.Taps(shape, window)
    winners = taps.argmax(data, axes)
    case.expect_close(dx, taps.max_grad(gradient, winners, axes))
    unpooled = oracles.unpool(taps.max(data), winners, axes, shape)
    case.expect(dialect.unpool(y, indices, axes, shape), unpooled)
    any_runner.check(case)


@pytest.mark.seeds(6)
def test_a_value_meets_its_own_blur_and_transpose(any_runner, case):
    n = draw.extent(case.rng, 100)
    x, data = case.input((2, 3, n, n), torch.float32)
    blur = dialect.Window([2, 3], [3, 3], pads_begin=[1, 1], pads_end=[1, 1])
    body = """%sharp = arith.subf %a, %b : f32
              %r = arith.addf %sharp, %c : f32"""
    swapped = x.permute(0, 1, 3, 2).contiguous()
    y = dialect.elementwise(body, x, dialect.pool("average", x, blur), swapped)
    blurred = torch.nn.functional.avg_pool2d(data, 3, 1, 1, count_include_pad=False)
    case.expect_close(y, data - blurred + data.mT)
    any_runner.check(case)


def test_fusion_keeps_the_rounding_between_ops(any_runner, case):
    x, data = case.input((2, 3, 40, 48), torch.float32)
    window = dialect.Window([2, 3], [2, 2], [2, 2])
    rounded = x.to(torch.bfloat16).to(torch.float32)
    expected = torch.nn.functional.avg_pool2d(data.bfloat16().double(), 2)
    case.expect_close(dialect.pool("average", rounded, window), expected)
    any_runner.check(case)


def test_padding_does_not_pass_through_an_earlier_map(any_runner, case):
    x, data = case.input((2, 3, 9, 20), torch.float32)
    body = """%one = arith.constant 1.0 : f32
              %r = arith.addf %a, %one : f32"""
    shifted = dialect.elementwise(body, x)
    window = dialect.Window([2, 3], [3, 3], pads_begin=[2, 1], pads_end=[1, 2])
    taps = oracles.Taps(data.shape, window)
    case.expect(dialect.im2col(shifted, window, 2), taps.gather(data + 1))
    mean = dialect.pool("average", shifted, window, count_include_pad=True)
    case.expect_close(mean, taps.average(data + 1, count_include_pad=True))
    any_runner.check(case)


@pytest.mark.seeds(6)
def test_reshapes_between_transposes(any_runner, case):
    factor, h, w = (
        case.rng.choice([2, 3, 4]),
        *(draw.extent(case.rng, 40) for _ in "hw"),
    )
    shape = (2, 3 * factor**2, h, w)
    x, _ = case.input(shape, draw.float_type(case.rng), draw.order(case.rng, 4))
    case.expect_pytorch(lambda F, x: F.pixel_shuffle(x, factor), x)
    case.expect_pytorch(lambda F, x: F.unfold(x, 2, padding=1, stride=factor), x)
    any_runner.check(case)
