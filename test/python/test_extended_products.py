"""Prologues and reductions in tensor-core kernels, against PyTorch in f64."""

import dataclasses
import math
import os
import re
from unittest import mock

import numpy as np
import pytest
import torch

import dialect
import hard_data
import kernel_lists
import layers
import oracles
from dialect import Symbol, Window
from harness import CANDIDATE_VARIABLE, Case, Runner, as_bytes, assert_close
from layers import PRECISIONS
from ranked import on_a_gpu
from translate import F
from warpfold._compiler import emit

PRECISION_NAMES = ["f16", "f16", "bf16", "f32"]
_TELLING = {"conv", "conv_input_grad", "map", "matmul", "moments", "pool", "reduce"}


def list_kernels(source, target="sm_90a", candidate=1, **options):
    """Returns the ops of each fusion. By default all that can be extended are."""
    with mock.patch.dict(os.environ, {CANDIDATE_VARIABLE: str(candidate)}):
        ops = kernel_lists.list_kernels(source, target=target, **options)
    return [" ".join(op for op in each if op in _TELLING) for each in ops]


def emit_extended(source):
    with mock.patch.dict(os.environ, {CANDIDATE_VARIABLE: "1"}):
        return emit(source, emit="gpu", target="sm_90a")


def make_layer(batch, inputs, outputs, plane, size=3):
    rank = len(plane)
    ones, pads = [1] * rank, [size // 2] * rank
    window = Window([*range(2, 2 + rank)], [size] * rank, ones, ones, pads, pads)
    weight = outputs, inputs, *window.size
    return layers.Layer(
        (batch, inputs, *plane), weight, (batch, outputs, *plane), window, groups=1
    )


def draw_layer(case, size):
    """Half are as a network has them, whose tiles can keep to one image."""
    rng = case.rng
    if rng.random() < 0.5:
        return layers.draw_layer(case, size, rng.choice(["aligned", "grouped"]))
    inputs, outputs = rng.choices([8, 16, 24, 32, 64, 72, 128], k=2)
    batch, rank = rng.randint(1, 3), rng.randint(1, 3)
    elements = min(size.most, size.products / inputs / 3**rank) / batch / outputs
    side = max(elements ** (1 / rank), 2)
    plane = [rng.choice([2 ** int(math.log2(side)), int(side)]) for _ in range(rank)]
    return make_layer(batch, inputs, outputs, plane, rng.choice([1, 3]))


def add_image(case, data, shape=None):
    return case.given(data, dialect.channels_last(data.ndim), shape=shape)


def add_prologue(case, shape, dtype):
    """Gives zero a value other than zero, which the padding must not take."""
    data = case.random(shape, dtype)
    batch = case.rng.choice([shape[0], 1])
    small = batch, shape[1], *[1] * (len(shape) - 2)
    scale, shift = case.random(small, torch.float32), case.random(small, dtype).abs()
    x = add_image(case, data, shape).to(torch.float32)
    x = x * add_image(case, scale, small) + add_image(case, shift, small).to(x.dtype)
    expected = (data.float() * scale + shift.float()).relu()
    return F.relu(x).to(dtype), expected.to(dtype)


def convolve(case, layer, precision, image, data, op="forward"):
    """Returns the product, its expected value and the error that is allowed."""
    terms = layer.count_terms(op)
    weight = case.random(layer.filter, torch.float64) / math.sqrt(terms)
    weight = weight.to(PRECISIONS[precision])
    rest = layer.window, *([] if op == "forward" else [layer.input[2:]]), layer.groups
    name = "conv" if op == "forward" else "conv_input_grad"
    return (
        getattr(dialect, name)(image, add_image(case, weight), *rest),
        getattr(oracles, name)(data, weight, *rest),
        4 * layers.estimate_error(precision, terms),
    )


def expect_prologue(case, layer, precision, op="forward"):
    shape = layer.input if op == "forward" else layer.output
    image = add_prologue(case, shape, PRECISIONS[precision])
    case.expect_close(*convolve(case, layer, precision, *image, op))


@pytest.mark.sanitizer
@pytest.mark.seeds(10)
@pytest.mark.parametrize("op", ["forward", "input_grad"])
def test_prologue(ranked_runner, case, op):
    layer = draw_layer(case, ranked_runner.size)
    expect_prologue(case, layer, case.rng.choice(PRECISION_NAMES), op)
    ranked_runner.check(case)


@pytest.mark.sanitizer
@pytest.mark.seeds(8)
def test_prologue_of_a_filter_gradient(ranked_runner, case):
    layer, precision = (
        draw_layer(case, ranked_runner.size),
        case.rng.choice(PRECISION_NAMES),
    )
    image, data = add_prologue(case, layer.input, PRECISIONS[precision])
    terms = layer.count_terms("filter_grad")
    gradient = (case.random(layer.output, torch.float64) / math.sqrt(terms)).to(
        data.dtype
    )
    dy = add_image(case, gradient)
    case.expect_close(
        dialect.conv_filter_grad(image, dy, layer.window, dy.order, layer.groups),
        oracles.conv_filter_grad(data, gradient, layer.window, layer.groups),
        4 * layers.estimate_error(precision, terms),
    )
    ranked_runner.check(case)


@pytest.mark.seeds(5)
def test_prologue_of_a_matmul(ranked_runner, case):
    rng, dtype = case.rng, case.rng.choice([torch.float16, torch.bfloat16])
    batch, rows, depth = rng.randint(1, 3), rng.randint(1, 200), 8 * rng.randint(1, 20)
    x, data = add_prologue(case, (batch, depth, rows), dtype)
    right = rng.choice([(), (batch,)])
    weight = case.random((*right, depth, 8 * rng.randint(1, 9)), dtype) / depth**0.5
    y = F.relu(dialect.matmul(x.permute(0, 2, 1), case.given(weight)))
    expected = (data.double().transpose(1, 2) @ weight.double()).relu()
    case.expect_close(y, expected, 4 * layers.estimate_error("f16", depth))
    assert list_kernels(case.source)[0].startswith("map")
    ranked_runner.check(case)


class Reduced:
    """A product with hard data added, and a reduction of that over the pixels."""

    def __init__(self, case, layer, precision, kind, axes=None, groups=1, data=None):
        self.case, self.kind, self.groups = case, kind, groups
        rng, dtype = case.rng, PRECISIONS[precision]
        if rng.random() < 0.5:
            image = add_prologue(case, layer.input, dtype)
        else:
            values = case.random(layer.input, dtype)
            image = add_image(case, values, layer.input), values
        y, self.product, self.error = convolve(case, layer, precision, *image)
        data = data or rng.choice([k for k in hard_data.KINDS if k != "masked"])
        generator = np.random.default_rng(rng.getrandbits(32))
        hard = hard_data.draw_hard(generator, tuple(map(int, layer.output)), data)
        self.hard = torch.from_numpy(hard).clamp(-3e4, 3e4).to(dtype)
        # Without the product's noise, constant rows stay constant.
        self.gain = rng.choice([0.0, 1.0])
        y = y * case.given(torch.tensor(self.gain, dtype=dtype))
        y = y + add_image(case, self.hard, layer.output)
        pixels = [*range(2, y.rank)]
        self.axes = axes or rng.choice([pixels, pixels, [0, *pixels]])
        case.results += [y, *self._reduce(y)]

    def _reduce(self, y):
        if self.kind == "sum":
            return [dialect.reduce("sum", y.to(torch.float32), self.axes)]
        if self.kind == "mean":
            return [dialect.pool("average", y, Window(self.axes, [*y.shape[2:]]))]
        if self.groups == 1:
            return dialect.moments(y.float(), self.axes)
        shape = y.shape[0], self.groups, y.shape[1] // self.groups, *y.shape[2:]
        parts = y.view(shape, (0, *range(3, y.rank + 1), 1, 2))
        return dialect.moments(parts.float(), [*range(2, y.rank + 1)])

    def check(self, runner):
        outputs = runner.run(self.case)
        y, *reduced = (
            value.to_logical(output)
            for value, output in zip(self.case.results, outputs, strict=True)
        )
        expected = self.product * self.gain + self.hard
        assert_close(y, expected, error=self.error + torch.finfo(y.dtype).eps)
        y, axes = y.double(), self.axes
        if self.groups != 1:
            y, axes = y.unflatten(1, (self.groups, -1)), [*range(2, y.ndim + 1)]
        variance, mean = torch.var_mean(y, axes, correction=0, keepdim=True)
        size = y.square().mean(axes, keepdim=True).sqrt()
        first = reduced[0].double()
        if self.kind == "sum":
            first /= y.numel() / mean.numel()
        allowed = 1e-6 + (self.kind == "mean") * torch.finfo(reduced[0].dtype).eps
        assert ((first - mean).abs() <= allowed * size + 1e-7).all()
        if self.kind == "moments":
            # The partial means are rounded to f32. A constant stays exact.
            slack = 1e-5 * variance + 3e-7 * size * variance.sqrt()
            assert ((reduced[1] - variance).abs() <= slack).all()
            assert (first == mean)[variance == 0].all()


@pytest.mark.sanitizer
@pytest.mark.seeds(6)
@pytest.mark.parametrize("kind", ["moments", "groups", "sum", "mean"])
def test_reduction(ranked_runner, case, kind):
    layer = draw_layer(case, ranked_runner.size)
    pixels = [*range(2, len(layer.input))]
    reduced = Reduced(
        case,
        layer,
        case.rng.choice(PRECISION_NAMES),
        "moments" if kind == "groups" else kind,
        pixels if kind == "mean" else None,
        math.gcd(layer.output[1], 4) if kind == "groups" else 1,
    )
    for runner in ranked_runner.runners:
        reduced.check(runner)


@pytest.mark.parametrize("target", ["host", "host_sm_90a"])
@pytest.mark.parametrize("data", ["outliers", "constant_rows", "large_mean"])
def test_moments_of_many_tiles(case, target, data):
    """These are merged through shared memory."""
    layer = make_layer(2, 8, 16, (70, 67))
    reduced = Reduced(case, layer, "f16", "moments", [2, 3], data=data)
    (kernel,) = list_kernels(case.source, target)
    assert kernel.endswith("moments")
    reduced.check(Runner("host", candidate=1, target=target))


@pytest.mark.sanitizer
def test_more_partials_than_one_kernel_merges(runner, case):
    layer = make_layer(1, 8, 16, (400, 410), size=1)
    reduced = Reduced(case, layer, "f16", "moments", [2, 3], data="large_mean")
    assert emit_extended(case.source).count(b"gpu.func @wf_merge_partials") == 2
    reduced.check(Runner(runner.name, candidate=1, target=runner.target))


@pytest.mark.sanitizer
@pytest.mark.seeds(6)
def test_the_sums_of_a_norms_gradient(ranked_runner, case, seed):
    rng, dtype = case.rng, case.rng.choice([torch.float16, torch.bfloat16])
    layer = make_layer(2, 16, 24, (8, 16), rng.choice([1, 3]))
    layer = draw_layer(case, ranked_runner.size) if seed else layer
    data = case.random(layer.output, dtype)
    image = add_image(case, data, layer.output)
    dy, *_ = convolve(
        case,
        layer,
        "f16" if dtype == torch.float16 else "bf16",
        image,
        data,
        "input_grad",
    )
    vector = 1, layer.input[1], *[1] * (dy.rank - 2)
    xs = [case.random(layer.input, dtype) + 30 for _ in range(rng.randint(1, 2))]
    means = [case.random(vector, torch.float32) + 30 for _ in xs]
    terms = [dy.float()] + [
        dy.float()
        * (add_image(case, x, layer.input).float() - add_image(case, mean, vector))
        for x, mean in zip(xs, means, strict=True)
    ]
    axes = [0, *range(2, dy.rank)]
    case.results += [dy, *(dialect.reduce("sum", each, axes) for each in terms)]
    assert seed or len(list_kernels(case.source)) == 1
    for runner in ranked_runner.runners:
        pairs = zip(case.results, runner.run(case), strict=True)
        dy, *sums = (value.to_logical(output).double() for value, output in pairs)
        factors = [1, *(x.double() - mean for x, mean in zip(xs, means, strict=True))]
        for actual, factor in zip(sums, factors, strict=True):
            error = actual - (dy * factor).sum(axes, keepdim=True)
            assert (
                error.abs() <= 1e-6 * (dy * factor).abs().sum(axes, keepdim=True)
            ).all()


@pytest.mark.seeds(6)
def test_sums_that_share_an_input(ranked_runner, case):
    shape = case.rng.randint(2, 700), case.rng.randint(1, 40)
    data = [case.random(shape, torch.float32, "ties") for _ in range(3)]
    dy, *xs = map(case.given, data)
    axes = [case.rng.randrange(2)]
    terms = [(dy, data[0])]
    terms += [(dy * x, data[0] * each) for x, each in zip(xs, data[1:], strict=True)]
    for value, expected in terms:
        case.expect(
            dialect.reduce("sum", value, axes), expected.sum(axes, keepdim=True)
        )
    ranked_runner.check(case)


@on_a_gpu
@pytest.mark.parametrize("size", [1, 3])
def test_large_layers_repeat(ranked_runner, case, size):
    """Their blocks draw tiles, in another order on each run."""
    layer = make_layer(4, 32, 64, (256, 256), size)
    x, _ = add_prologue(case, layer.input, torch.float16)
    weight = add_image(case, case.random(layer.filter, torch.float16) / 16)
    y = dialect.conv(x, weight, layer.window)
    case.results += [y, *dialect.moments(y.float(), [2, 3])]
    for runner in ranked_runner.runners[:2]:
        first, *others = (runner.run(case) for _ in range(3))
        variance, mean = torch.var_mean(first[0].cuda().double(), (1, 2), correction=0)
        assert_close(first[1].flatten(1), mean.cpu())
        assert_close(first[2].flatten(1), variance.cpu())
        for other in others:
            assert all(map(torch.equal, map(as_bytes, first), map(as_bytes, other)))


def test_symbolic_shapes(ranked_runner, key):
    for sizes in (1, 5, 9), (3, 21, 34):
        batch, *plane = (
            Symbol(n, i, min=1, max=4 if i == 0 else 300) for i, n in enumerate(sizes)
        )
        case = Case(key)
        layer = make_layer(batch, 16, 24, plane)
        reduced = Reduced(case, layer, "f16", "moments", [2, 3])
        assert len(list_kernels(case.source)) == 1
        reduced.check(ranked_runner.runners[1])


def add_block(case, side, precision="f16"):
    """Two convolutions with an instance norm between them."""
    dtype, layer = PRECISIONS[precision], make_layer(2, 32, 32, (side, side))
    graph, order = case.graph, dialect.channels_last(4)
    graph.allow_tf32 = precision == "tf32"
    x, first, second = (
        graph.input(shape, dtype, order)
        for shape in (layer.input, layer.filter, layer.filter)
    )
    y = F.relu(dialect.normalize(dialect.conv(x, first, layer.window), [2, 3], 1e-5))
    case.results.append(dialect.conv(y, second, layer.window))


def test_a_large_norm_costs_no_pass(case):
    add_block(case, 1024)
    first, deviation, second = list_kernels(case.source, candidate=0)
    assert (first, deviation) == ("conv moments", "map")
    assert re.fullmatch("(map )+conv", second)
    assert len(list_kernels(case.source, fusion="off")) > 3


@pytest.mark.parametrize(
    ("side", "precision", "note"),
    [
        (16, "f16", "the reduction after it: a kernel of its own is expected"),
        (1024, "tf32", "the maps before it: TF32 is rounded as it is loaded"),
    ],
)
def test_the_report_says_why_not(case, side, precision, note):
    add_block(case, side, precision)
    assert note in emit(case.source, target="sm_90a", report="text").decode()


def test_extended_fusions_are_a_source(case):
    layer = make_layer(1, 16, 16, (16, 16))
    reduced = Reduced(case, layer, "f16", "moments", groups=4)
    with mock.patch.dict(os.environ, {CANDIDATE_VARIABLE: "1"}):
        fused = emit(case.source, target="host", emit="wf").decode()
    with mock.patch.object(Case, "source", fused):
        reduced.check(Runner("host"))


@pytest.mark.sanitizer
@pytest.mark.seeds(6)
@pytest.mark.parametrize("kind", ["moments", "mean"])
def test_reduction_of_a_depthwise_convolution(ranked_runner, case, kind):
    rng = case.rng
    channels, plane = 8 * rng.randint(1, 9), rng.choices(range(3, 24), k=2)
    layer = make_layer(rng.randint(1, 3), channels, channels, plane, rng.choice([3, 5]))
    layer = dataclasses.replace(
        layer, filter=(channels, 1, *layer.window.size), groups=channels
    )
    axes = [2, 3] if kind == "mean" else None
    reduced = Reduced(case, layer, rng.choice(["f16", "bf16"]), kind, axes)
    assert b"merge_partials" in emit_extended(case.source)
    for runner in ranked_runner.runners:
        reduced.check(runner)
