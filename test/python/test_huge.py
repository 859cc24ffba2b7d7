"""Tensors past 2^31 and 2^32 elements, and grids past 65535 blocks."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import dialect
import translate
import warpfold
from dialect import Graph, Symbol, Window
from harness import Runner
from test_large_modules import COLUMNS, write_lookup

pytestmark = [pytest.mark.huge, pytest.mark.xdist_group("huge")]
NHWC = (0, 2, 3, 1)


@pytest.fixture(autouse=True)
def _large_gpu():
    if not torch.cuda.is_available() or torch.cuda.mem_get_info()[1] < 39e9:
        pytest.skip("needs a GPU with 40 GB")
    torch.manual_seed(0)
    yield
    torch.cuda.empty_cache()


def allocate(value):
    """Returns a logical tensor that lies in memory as `value` says."""
    shape = tuple(map(int, value.stored_shape))
    return value.to_logical(torch.empty(shape, dtype=value.dtype, device="cuda"))


def random(value):
    tensor = allocate(value)
    return tensor.normal_() if tensor.is_floating_point() else tensor.random_()


def run(result, *inputs):
    module = Runner("cuda").compile(result.graph.text(result))
    output = allocate(result).fill_(math.nan if result.dtype.is_floating_point else 90)
    values = result.graph.inputs
    stored = [x.permute(value.order) for x, value in zip(inputs, values, strict=True)]
    module(*stored, out=output.permute(result.order))
    return output


def assert_same(actual, expected):
    # In pieces, to bound the temporaries.
    for left, right in zip(actual.chunk(16), expected.chunk(16), strict=True):
        assert left.equal(right)


@pytest.mark.parametrize(
    ("shape", "permutation", "dtype"),
    [
        ((46341, 46343), (1, 0), torch.float16),
        ((65537, 65539), (1, 0), torch.uint8),
        ((65536, 65600), (1, 0), torch.float16),
        ((2, 2**30 + 64, 3), (0, 2, 1), torch.uint8),
        ((4100, 1025, 1024), (1, 0, 2), torch.uint8),
        ((3072, 1024, 24), (0, 2, 1), torch.float16),
        ((3072, 2048, 12), (0, 2, 1), torch.float16),
    ],
)
def test_transpose(shape, permutation, dtype):
    x = Graph().input(shape, dtype)
    data = random(x)
    assert_same(run(x.in_order(permutation), data), data)


def test_transpose_with_extents_given_at_launch():
    shape = [Symbol(65537 + 2 * i, i, min=1, max=2**17) for i in range(2)]
    x = Graph().input(shape, torch.uint8)
    data = random(x)
    assert_same(run(x.in_order([1, 0]), data), data)


@pytest.mark.parametrize("tile", [32, 64, 128])
@pytest.mark.parametrize("count", [65535, 65536, 65537])
def test_tiles_past_a_grid_dimension(count, tile):
    for shape in (count, tile, tile), (1, count * tile, tile), (1, tile, count * tile):
        x = Graph().input(shape, torch.float16)
        data = random(x)
        assert_same(run(x.in_order([0, 2, 1]), data), data)


@pytest.mark.parametrize("order", [None, NHWC], ids=["nchw", "nhwc"])
@pytest.mark.parametrize(
    ("shape", "function"),
    [
        pytest.param((65, 64, 1024, 1024), lambda F, x: F.relu(x), id="map"),
        pytest.param(
            (65, 64, 1024, 1024), lambda F, x: F.max_pool2d(x, 3, 2, 1), id="max_pool"
        ),
        pytest.param(
            (33, 64, 1024, 1024), lambda F, x: F.avg_pool2d(x, 3, 1, 1), id="avg_pool"
        ),
        pytest.param(
            (65, 64, 512, 512),
            lambda F, x: F.interpolate(x, scale_factor=2, mode="bilinear"),
            id="bilinear",
        ),
        pytest.param(
            (33, 64, 512, 512), lambda F, x: F.unfold(x, 3, padding=1), id="unfold"
        ),
    ],
)
def test_every_sample_matches_pytorch(shape, function, order):
    x = Graph().input(shape, torch.float16, order)
    data = random(x)
    y = run(function(translate.F, x), data)
    for sample, result in zip(data.split(1), y.split(1), strict=True):
        expected = function(F, sample.float())
        assert result.float().allclose(expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["average", "max", "bilinear"])
def test_every_gradient_sample_matches_pytorch(name):
    shape = (65, 64, 1024, 1024)
    window = translate.window(shape, 3, 2, 1)
    dy = Graph().input(window.result_shape(shape), torch.float16)
    x = dy.graph.input(shape, dy.dtype)
    if name == "average":
        dx = dialect.pool_grad(name, dy, window, shape, count_include_pad=True)
    elif name == "max":
        dx = dialect.pool_grad(name, dy, window, shape, x=x)
    else:
        sampling = translate.sampling(shape, dy.dtype, 512, mode=name)
        dx = dialect.resample_grad(dy, sampling, shape)
    forward = {
        "average": lambda x: F.avg_pool2d(x, 3, 2, 1),
        "max": lambda x: F.max_pool2d(x, 3, 2, 1),
        "bilinear": lambda x: F.interpolate(x, 512, mode="bilinear"),
    }[name]

    gradient, data = random(dy), random(x)
    result = run(dx, gradient, data)
    for n in range(shape[0]):
        sample = data[n, None].float().requires_grad_()
        forward(sample).backward(gradient[n, None].float())
        assert result[n].float().allclose(sample.grad[0], rtol=1e-3, atol=1e-4)


def test_indices_along_one_axis_past_32_bits():
    count, size = 2**26 + 3, 64
    x = Graph().input([count * size], torch.uint8)
    data = random(x)
    _, indices = dialect.max_pool_with_indices(x, Window([0], [size], [size]), [0])
    starts = torch.arange(count, device="cuda") * size
    assert_same(run(indices, data), starts + data.view(count, size).argmax(1))


def test_nearest_reaches_the_last_sample():
    x = Graph().input((17, 256, 512, 512), torch.bfloat16, NHWC)
    data = random(x)
    y = run(translate.F.interpolate(x, scale_factor=2), data)
    for row in 0, 1:
        for column in 0, 1:
            assert_same(y[..., row::2, column::2], data)


def test_convolution_bounds_its_columns():
    x = Graph().input((1, 514, 2048, 2048), torch.float16)
    weight = x.graph.input((1, 514, 3, 3), torch.float16)
    ones = allocate(x).fill_(1), allocate(weight).fill_(1)
    y = run(translate.F.conv2d(x, weight, padding=1), *ones)
    taps = torch.full([2048], 3.0, device="cuda")
    taps[[0, -1]] = 2
    assert y[0, 0].equal((514 * taps.outer(taps)).half())


def test_transposed_convolution_past_2_to_the_31():
    dy = Graph().input((1, 8, 1024, 1024), torch.float16, NHWC)
    weight = dy.graph.input((8, 520, 2, 2), torch.float16, NHWC)
    data, taps = (allocate(value).random_(-2, 3) for value in (dy, weight))
    x = run(translate.F.conv_transpose2d(dy, weight, stride=2), data, taps)
    for row in 0, 1:
        for column in 0, 1:
            expected = data.permute(NHWC) @ taps[..., row, column]
            assert_same(x[..., row::2, column::2].permute(NHWC)[0], expected[0])


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=["f16", "f32"])
def test_filter_gradient_past_2_to_the_31(dtype):
    x = Graph().input((1, 520, 2048, 2048), dtype, NHWC)
    dy = x.graph.input((1, 8, 2046, 2046), dtype, NHWC)
    image, gradient = allocate(x).random_(-2, 3), allocate(dy).zero_()
    places = [(0, 0), (1000, 77), (2045, 2045)]
    for row, column in places:
        gradient[0, :, row, column] = 1
    result = dialect.conv_filter_grad(x, dy, Window([2, 3], [3, 3]), NHWC)
    expected = sum(image[..., h : h + 3, w : w + 3] for h, w in places)
    assert run(result, image, gradient).equal(expected.expand(8, -1, -1, -1))


def test_a_constant_past_4_gib(tmp_path):
    picked = np.array([0, 2**19 - 1, 2**19, 2**20 - 1, 2**20, 2**20 + 9])
    rows = np.random.default_rng(0).random((len(picked), COLUMNS), np.float32)
    model = write_lookup(tmp_path, 2**20 + 10, dict(zip(picked, rows, strict=True)))
    warpfold.compile(model).save(path := tmp_path / "lookup.wfm")
    module = warpfold.load(path)
    path.unlink()
    np.testing.assert_array_equal(module(picked), rows)
