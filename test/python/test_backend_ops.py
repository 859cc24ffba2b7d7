"""Eager's results through `torch.compile`, for layouts, types and known hard cases."""

import math

import pytest
import torch
import torch.nn.functional as F

from backend_harness import assert_same, check, compile_strictly, randn
from bench import cases, measure


@pytest.mark.parametrize("case", cases.load_cases(), ids=lambda case: case.name)
def test_a_benchmark_case_is_right(device, case):
    case = cases.shrink(case)
    inputs = cases.make_inputs(case, device)
    actual = compile_strictly(case.function())(*inputs)
    assert measure.find_mistake(case, inputs, actual) is None
    assert measure.has_eager_order(case, inputs, actual)


_WINDOW_OPS = {
    "max_pool": lambda x: F.max_pool2d(x, 3, 2, 1),
    "global_pool": lambda x: F.adaptive_avg_pool2d(x, 1),
    "bicubic_aa": lambda x: F.interpolate(x, (4, 13), mode="bicubic", antialias=True),
    "bilinear": lambda x: F.interpolate(x, scale_factor=1.5, mode="bilinear"),
    "pixel_shuffle": lambda x: F.pixel_shuffle(x, 2),
    "fold": lambda x: F.fold(F.unfold(x, 2, 2, 1, 2), x.shape[2:], 2, 2, 1, 2),
    "group_norm": lambda x: F.group_norm(x, 2),
    "flatten": lambda x: x.flatten(1).relu(),
}
_LAYOUTS = {
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.mT,
    "offset": lambda x: x[:, :, 1:, 1:],
    "stepped": lambda x: x[:, ::2],
    "expanded": lambda x: x[:1].expand(3, -1, -1, -1),
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("layout", _LAYOUTS)
def test_any_layout(device, layout):
    x = _LAYOUTS[layout](randn(device, 2, 8, 7, 9, grad=False)).requires_grad_()
    # PyTorch cannot run these on an empty batch.
    left_out = () if x.numel() else ("bicubic_aa", "fold", "pixel_shuffle")
    ops = [op for name, op in _WINDOW_OPS.items() if name not in left_out]
    check(lambda x: [op(x) for op in ops], x)


def test_symbolic_sizes(device):
    def function(x):
        linear = F.interpolate(x[0], scale_factor=1.5, mode="linear")
        nearest = F.interpolate(x[None], 3, mode="nearest-exact")
        return linear, nearest, F.adaptive_avg_pool2d(x, 1), F.avg_pool3d(x, 2)

    x = randn(device, 2, 4, 6, 7)
    check(function, x, compiled=compile_strictly(function, dynamic=True))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_antialiasing_with_aligned_corners(device, mode):
    def function(x):
        return [
            F.interpolate(x, size, mode=mode, align_corners=True, antialias=True)
            for size in ((3, 13), (7, 4), (1, 5))
        ]

    check(function, randn(device, 1, 2, 7, 9))


def test_channels_last_in_three_dimensions(device):
    def function(x, w):
        y = F.conv3d(x, w, padding=1)
        larger = F.interpolate(y, scale_factor=2, mode="trilinear")
        return F.max_pool3d(larger, 2), F.avg_pool3d(y, 2), F.adaptive_avg_pool3d(y, 1)

    x, w = randn(device, 2, 3, 4, 4, 6, last=True), randn(device, 4, 3, 3, 3, 3)
    check(function, x, w, strides=device == "cuda")


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int16, torch.int64])
def test_integers_and_promotion(device, dtype):
    def function(x, y, z):
        common = x + y, x * y, x > z, x / z, x.sum(0), x.amax(1), x & y, ~x, x * 1.5
        if dtype == torch.bool:
            return *common, x.any(), x.all(1), torch.where(x, z, 2)
        return *common, x // 3, x % -7 if dtype.is_signed else x % 7, -x, x >> 2, x**2

    x, y = (torch.randint(-99, 99, (5, 6), device=device).to(dtype) for _ in "xy")
    check(function, x, y, randn(device, 6, dtype=torch.float16, grad=False))


def test_an_explicit_rounding_stays(device):
    x = randn(device, 100, grad=False)
    assert compile_strictly(lambda x: x.bfloat16().float() - x)(x).equal(
        x.bfloat16().float() - x
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_batch_norm_far_from_zero(device, dtype):
    def function(x):
        return F.batch_norm(x, None, None, training=True)

    x = (randn(device, 8, 3, 20, 20, grad=False) + 1000).to(dtype)
    expected = function(x.double()).to(dtype)
    assert_same(compile_strictly(function)(x), expected, tolerance=1e-3)


def _iota(*shape):
    return torch.arange(math.prod(shape), dtype=torch.float32).view(shape)


def _one_nan():
    x = torch.zeros(1, 1, 2, 2, 4)
    x[0, 0, 1, 0, 2] = math.nan
    return x


def _two_channels():
    return torch.tensor([1.0, 2.0]).view(1, 2, 1, 1).repeat(1, 1, 3, 3)


# The input, the function, its last result, and the gradient of the sum of its first.
_EDGE_CASES = {
    "padded_average": (
        torch.ones(1, 2, 4, 4).double().contiguous(memory_format=torch.channels_last),
        lambda x: F.avg_pool2d(x, 2, 1, 1),
        None,
        [1] * 32,
    ),
    "nan": (_one_nan(), lambda x: F.max_pool3d(x, 2), [0, math.nan], None),
    "all_minus_infinity": (
        torch.full((1, 1, 4, 4), -math.inf),
        lambda x: F.max_pool2d(x, 2, return_indices=True),
        [0, 2, 8, 10],
        [1, 0, 1, 0, 0, 0, 0, 0] * 2,
    ),
    "first_maximum": (
        torch.tensor([[[1.0, 2], [2, 2]]]),
        lambda x: F.max_pool2d(x, 2),
        [2],
        [0, 1, 0, 0],
    ),
    "lowest_index": (
        torch.tensor([[[0.0, 1], [1, 0]]]),
        lambda x: F.max_pool2d(x, 2, return_indices=True),
        [1],
        None,
    ),
    "index_per_plane": (
        _iota(1, 2, 2, 4),
        lambda x: F.max_pool2d(x, 2, return_indices=True),
        [5, 7, 5, 7],
        None,
    ),
    "adaptive": (
        _iota(1, 1, 5, 5),
        lambda x: F.adaptive_max_pool2d(x, 3),
        [6, 8, 9, 16, 18, 19, 21, 23, 24],
        None,
    ),
    "adaptive_larger": (
        _iota(1, 1, 1, 2),
        lambda x: F.adaptive_max_pool2d(x, (1, 3)),
        [0, 1, 1],
        [1, 2],
    ),
    "lp": (
        torch.tensor([[0.0, 0, 3, 4]]),
        lambda x: F.lp_pool1d(x, 2, 2),
        [0, 5],
        [0, 0, 0.6, 0.8],
    ),
    "wide_average": (
        torch.full((1, 3, 255, 255), 0.5).half(),
        lambda x: F.avg_pool2d(x, 255),
        [0.5] * 3,
        None,
    ),
    "long_mean": (torch.ones(65520).half(), torch.mean, [1], None),
    "fractional_scale": (
        _iota(1, 1, 3, 4),
        lambda x: F.interpolate(x, scale_factor=(1.3, 1.5)),
        [4 * row + column for row in (0, 1, 2) for column in (0, 0, 1, 2, 2, 3)],
        None,
    ),
    "corners_of_one": (
        _iota(1, 1, 5, 1),
        lambda x: F.interpolate(x, (8, 1), mode="bilinear", align_corners=True),
        [4 * i / 7 for i in range(8)],
        None,
    ),
    "f32_coordinates": (
        _iota(1, 1, 2),
        lambda x: F.interpolate(x, 82),
        [0] * 42 + [1] * 40,
        [42, 40],
    ),
    "to_one": (
        _iota(1, 1, 1, 10),
        lambda x: F.interpolate(x, (1, 1), mode="bilinear"),
        [4.5],
        None,
    ),
    "many_taps": (
        torch.ones(1, 1, 941, 941),
        lambda x: F.interpolate(x, (10, 10), mode="bilinear", antialias=True),
        [1] * 100,
        None,
    ),
    "groups": (
        _two_channels(),
        lambda x: F.conv2d(x, x.new_ones(32, 1, 3, 3), groups=2),
        [9] * 16 + [18] * 16,
        None,
    ),
    "dilated_same": (
        torch.ones(1, 1, 22),
        lambda x: F.conv1d(x, x.new_ones(1, 1, 3), padding="same", dilation=2),
        [2, 2, *[3] * 18, 2, 2],
        None,
    ),
    "fold": (
        torch.ones(1, 12, 45),
        lambda x: F.fold(x, (4, 8), 2, padding=1),
        [4] * 96,
        None,
    ),
    "empty_product": (torch.ones(3, 2, 0), lambda x: x @ x.mT, [0] * 12, None),
}


@pytest.mark.parametrize("name", _EDGE_CASES)
def test_an_edge_case(device, name):
    x, function, values, gradient = _EDGE_CASES[name]
    x = x.to(device, copy=True).requires_grad_(gradient is not None)
    results = compile_strictly(function)(x)
    results = results if isinstance(results, tuple) else [results]
    if values:
        assert_same(results[-1].flatten(), results[-1].new_tensor(values))
    if gradient:
        results[0].backward(torch.ones_like(results[0]))
        assert_same(x.grad.flatten(), x.new_tensor(gradient))


def test_bytes_resize_within_one_of_pytorch(device):
    def function(x):
        return F.interpolate(x, (9, 11), mode="bilinear", antialias=True)

    x = torch.randint(256, (1, 3, 31, 40), dtype=torch.uint8)
    actual = compile_strictly(function)(x.to(device)).cpu()
    assert (actual.int() - function(x).int()).abs().max() <= 1


def test_a_resampling_gradient_has_the_same_bits_on_every_run(device):
    function = compile_strictly(lambda x: F.interpolate(x, None, 4, "bilinear"))
    x, dy = randn(device, 2, 16, 33, 47), randn(device, 2, 16, 132, 188, grad=False)
    first, *others = (torch.autograd.grad(function(x), x, dy)[0] for _ in range(3))
    assert all(other.equal(first) for other in others)


def test_alignment_is_a_fact_about_each_call(device):
    function, buffer = compile_strictly(torch.relu), randn(device, 262209, grad=False)
    for x in buffer[:-1], buffer[1:]:
        assert function(x).equal(x.relu())


@pytest.mark.huge
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.xdist_group("huge")
def test_huge_tensors(device):
    last = {"device": device, "memory_format": torch.channels_last}
    x = torch.empty(17, 256, 512, 512, dtype=torch.bfloat16, **last).fill_(1)
    y = compile_strictly(lambda x: F.interpolate(x, scale_factor=2))(x)
    assert all(sample.amin() == sample.amax() == 1 for sample in y)
    del x, y
    x = torch.ones(1, 514, 2048, 2048, dtype=torch.float16, device=device)
    y = compile_strictly(F.conv2d)(x, x.new_ones(1, 514, 3, 3), padding=1)
    assert (y[..., 1:-1, 1:-1] == torch.tensor(4626).half()).all()


@pytest.mark.parametrize("shape", [(3, 4), (2, 3, 2, 3, 4)], ids=str)
def test_a_global_pool_takes_any_rank(device, shape):
    check(lambda x: F.adaptive_avg_pool2d(x, 1), randn(device, *shape))
