"""Holds the tests' own definitions to PyTorch and ONNX. No Warpfold code runs."""

import onnx.helper
import onnx.reference
import pytest
import torch
import torch.nn.functional as F

import draw
import oracles
import translate
from harness import assert_close, assert_equal


def run_onnx(op, inputs, **attributes):
    """`inputs` maps names to tensors, in the op's order; None leaves one out."""
    names = [name if tensor is not None else "" for name, tensor in inputs.items()]
    node = onnx.helper.make_node(op, names, ["y"], **attributes)
    feeds = {name: inputs[name].numpy() for name in names if name}
    return torch.tensor(onnx.reference.ReferenceEvaluator(node).run(None, feeds)[0])


def _trips_the_reference(shape, sampling):
    """ONNX's positions are floats, and a rounding error may shift its taps by one."""
    positions = [
        x
        for entry, axis in enumerate(sampling.axes)
        for x in oracles.sample_positions(sampling, entry, shape[axis])
    ]
    is_rounded = bool(sampling.sizes) or sampling.coordinates == "half_pixel_symmetric"
    if sampling.mode == "nearest":
        return is_rounded and any(x.denominator <= 2 for x in positions)
    # These reach whole positions without rounding.
    if sampling.coordinates == "align_corners":
        return False
    if sampling.coordinates == "asymmetric":
        positions = [x for x in positions if x]
    return is_rounded and any(x.denominator == 1 for x in positions)


def _draw_resize(case, mode):
    while True:
        shape = (1, 2, case.rng.randint(2, 7), case.rng.randint(2, 7))
        sampling, _ = draw.sampling(case.rng, shape, mode) or (None, None)
        if not sampling or sampling.coordinates == "tf_half_pixel_for_nn":
            continue
        # ONNX's releases disagree on a result of one element.
        is_unsettled = 1 in sampling.result_shape(shape)[1:]
        if not is_unsettled and not _trips_the_reference(shape, sampling):
            return shape, sampling


@pytest.mark.seeds(40)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resample_is_onnx_resize(case, mode):
    shape, sampling = _draw_resize(case, mode)
    x = case.random(shape, torch.float64)
    lists = {"roi": sampling.roi, "scales": sampling.scales, "sizes": sampling.sizes}
    expected = run_onnx(
        "Resize",
        {"x": x} | {name: v and torch.tensor(v) for name, v in lists.items()},
        axes=sampling.axes,
        mode=mode,
        coordinate_transformation_mode=sampling.coordinates,
        nearest_mode=sampling.rounding,
        cubic_coeff_a=sampling.cubic_coefficient,
        exclude_outside=int(sampling.exclude_outside),
        antialias=int(sampling.antialias),
        extrapolation_value=sampling.extrapolation_value,
    )
    # ONNX computes the cubic weights in f32.
    assert_close(oracles.resample(x, sampling), expected, error=1e-5)


@pytest.mark.seeds(30)
def test_windows_are_pytorch_pools(case):
    rng = case.rng
    size = rng.randint(2, 4)
    arguments = size, rng.randint(1, 4), rng.randint(0, size // 2)
    dilation, ceil_mode, counts = rng.randint(1, 2), *rng.choices([False, True], k=2)
    x = case.random((2, 3, 9, 12), torch.float64, rng.choice(["ties", "special"]))
    x.requires_grad_()

    def check(expected, actual, backward):
        assert_close(actual, expected)
        dy = case.random(expected.shape, torch.float64)
        assert_close(backward(dy), torch.autograd.grad(expected, x, dy)[0])

    y, indices = F.max_pool2d(x, *arguments, dilation, ceil_mode, return_indices=True)
    window = translate.window(x.shape, *arguments, dilation, ceil_mode)
    taps = oracles.Taps(x.shape, window)
    assert_equal(taps.argmax(x, [2, 3]), indices)
    check(y, taps.max(x), lambda dy: taps.max_grad(dy, indices, [2, 3]))
    unpooled = (
        y.new_zeros(x.shape).flatten(2).scatter(2, indices.flatten(2), y.flatten(2))
    )
    assert_equal(oracles.unpool(y, indices, [2, 3], x.shape), unpooled.view(x.shape))
    assert_equal(oracles.unpool_grad(x, indices, [2, 3]), y)

    taps = oracles.Taps(x.shape, translate.window(x.shape, *arguments, 1, ceil_mode))
    check(
        F.avg_pool2d(x, *arguments, ceil_mode, counts),
        taps.average(x, count_include_pad=counts),
        lambda dy: taps.average_grad(dy, count_include_pad=counts),
    )

    sizes = rng.randint(1, 14), rng.randint(1, 14)
    taps = oracles.Taps(x.shape, translate.adaptive_window(x.shape, sizes))
    check(F.adaptive_avg_pool2d(x, sizes), taps.average(x), taps.average_grad)

    x = case.random(x.shape, torch.float64).requires_grad_()
    p = rng.choice([0.5, 1.0, 2.0, 3.0])
    taps = oracles.Taps(x.shape, translate.window(x.shape, *arguments[:2]))
    expected = F.lp_pool2d(x.abs(), p, *arguments[:2])
    check(expected, taps.lp(x, p), lambda dy: taps.lp_grad(dy, x, p))


@pytest.mark.seeds(20)
def test_uneven_pads_and_dilation_are_onnx_average_pool(case):
    rng = case.rng
    size, strides, dilations = (
        [rng.randint(low, 3) for _ in "hw"] for low in (2, 1, 1)
    )
    pads = [rng.randint(0, 1) for _ in range(4)]
    x, counts = case.random((1, 2, 8, 9), torch.float64), rng.random() < 0.5
    window = translate.Window([2, 3], size, strides, dilations, pads[:2], pads[2:])
    expected = run_onnx(
        "AveragePool",
        {"x": x},
        kernel_shape=size,
        strides=strides,
        dilations=dilations,
        pads=pads,
        count_include_pad=int(counts),
    )
    actual = oracles.Taps(x.shape, window).average(x, count_include_pad=counts)
    assert_close(actual, expected)


@pytest.mark.seeds(10)
def test_indexing_is_onnx_gather_and_scatter(case):
    x, axis = case.random((4, 4, 4), torch.float64), case.rng.randrange(3)
    indices = torch.randint(-4, 4, x.shape, generator=case.generator)
    updates = case.random(x.shape, torch.float64)
    inputs = {"x": x, "i": indices}
    assert_equal(
        oracles.gather(x, indices, axis), run_onnx("Gather", inputs, axis=axis)
    )
    expected = run_onnx("GatherElements", inputs, axis=axis)
    assert_equal(oracles.gather_elements(x, indices, axis), expected)
    for kind, name in ("replace", "none"), ("add", "add"):
        expected = run_onnx(
            "ScatterElements", inputs | {"u": updates}, axis=axis, reduction=name
        )
        assert_close(
            oracles.scatter_elements(kind, x, indices, updates, axis), expected
        )
