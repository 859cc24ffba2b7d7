"""Convolution, its gradients and their epilogues, against PyTorch in f64."""

import math
import re

import pytest
import torch
import torch.nn.functional as F

import dialect
import draw
import layers
import oracles
import translate
from dialect import Symbol, Window
from harness import Case, Runner, as_bytes, type_id
from layers import KINDS, OPS, PRECISIONS, Product, draw_layer, draw_precision
from ranked import on_a_gpu
from warpfold._compiler import emit

each_op = pytest.mark.parametrize("op", OPS)
each_kind = pytest.mark.parametrize("kind", KINDS)


def add_product(case, op, size, kind=None, precision=None, **options):
    layer = draw_layer(case, size, kind, op)
    return Product(case, op, layer, precision or draw_precision(case.rng), **options)


def expect_product(case, *args, **options):
    product = add_product(case, *args, **options)
    case.expect_close(product.value, product.expected, product.error)


@pytest.mark.seeds(10)
@each_op
def test_the_reference_agrees(case, op):
    expect_product(case, op, layers.TINY)
    Runner("interpreter").check(case)


@pytest.mark.seeds(5)
@each_kind
@each_op
def test_layer(ranked_runner, case, op, kind):
    expect_product(case, op, ranked_runner.size, kind, device=ranked_runner.device)
    ranked_runner.check(case)


@pytest.mark.seeds(2)
@pytest.mark.parametrize("precision", PRECISIONS)
@each_op
def test_precision(ranked_runner, case, op, precision):
    size, device = ranked_runner.size, ranked_runner.device
    expect_product(case, op, size, precision=precision, device=device)
    ranked_runner.check(case)


@pytest.mark.sanitizer
@pytest.mark.seeds(2)
@pytest.mark.parametrize("channels", [(40, 72), (58, 64), (96, 19)], ids=str)
@pytest.mark.parametrize("precision", ["f16", "tf32"])
@pytest.mark.parametrize("op", ["forward", "input_grad"])
def test_a_product_of_planes(ranked_runner, case, op, precision, channels):
    """It is pointwise, and has its channels first."""
    batch, plane = case.rng.randint(1, 3), (case.rng.randint(3, 20), 8)
    x, y = ((batch, n, *plane) for n in channels)
    layer = layers.Layer(x, (*channels[::-1], 1, 1), y, Window([2, 3], [1, 1]), 1)
    product = Product(case, op, layer, precision, order=(0, 1, 2, 3))
    case.expect_close(product.value, product.expected, product.error)
    ranked_runner.check(case)


@pytest.mark.sanitizer
@pytest.mark.seeds(2)
@on_a_gpu
@each_kind
@each_op
def test_small_layer(ranked_runner, case, op, kind):
    """Most tiles of these hang over an edge."""
    expect_product(case, op, layers.SMALL, kind)
    ranked_runner.check(case)


@pytest.mark.seeds(2)
@on_a_gpu
@each_kind
@each_op
def test_large_layer(ranked_runner, case, op, kind):
    expect_product(case, op, layers.LARGE, kind, device="cuda")
    ranked_runner.check(case)


@pytest.mark.seeds(1)
@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@each_kind
@each_op
def test_layer_compiles_for_a_gpu(case, op, kind, target):
    """The GPU back ends have faults of their own, and these need no GPU to show."""
    expect_product(case, op, layers.SMALL, kind)
    if b".entry" not in emit(case.source, target=target, emit="ptx"):
        assert b"wf.gemm" in emit(case.source, target=target, emit="gpu")


@pytest.mark.seeds(8)
def test_transposed_with_output_padding(ranked_runner, case):
    rng, precision = case.rng, draw_precision(case.rng)
    layer = draw_layer(case, ranked_runner.size)
    window, rank = layer.window, len(layer.input)
    # PyTorch takes one pad for both ends, which must leave some of the result.
    pads = [*map(min, window.pads_begin, window.pads_end)]
    extra = [*map(rng.randrange, map(max, window.strides, window.dilations))]
    terms, dtype = layer.count_terms("input_grad"), PRECISIONS[precision]
    order = rng.choice([dialect.channels_last(rank), draw.order(rng, rank)])
    plane = [n + pad for n, pad in zip(layer.output[2:], pads, strict=True)]
    x, _ = case.input((*layer.output[:2], *plane), dtype, order)
    weight = case.given(case.random(layer.filter, dtype) / math.sqrt(terms), order)
    case.graph.allow_tf32 = precision == "tf32"

    def transposed(F, x, weight):
        function = getattr(F, f"conv_transpose{rank - 2}d")
        options = window.strides, pads, extra, layer.groups, window.dilations
        return function(x, weight, None, *options)

    case.expect_pytorch(
        transposed, x, weight, error=layers.estimate_error(precision, terms)
    )
    ranked_runner.check(case)


# Epilogues


def _operand(case, like, shape):
    """Returns an argument or a constant of magnitude at most 1, and its data."""
    data = case.random(shape, torch.float64).clamp(-1, 1).to(like.dtype)
    if shape != like.shape and case.rng.random() < 0.3:
        return case.graph.constant(data), data.double()
    return case.given(data, like.order, shape=shape), data.double()


_ACTIVATIONS = (
    lambda F, y: F.relu(y),
    lambda F, y: F.silu(y),
    lambda F, y: F.gelu(y),
    lambda F, y: y.clamp(0, 6),
    lambda F, y: y.sigmoid(),
)
EPILOGUES = ("bias", "scale", "residual", "cast", "two_results", "concat")


def expect_epilogue(case, name, y, expected, error):
    """`y` has its channels along axis 1."""
    rng, each_channel = case.rng, (1, y.shape[1], *[1] * (y.rank - 2))
    # `y` may be rounded, or its weights once scaled. No step more than doubles that.
    largest = max(expected.abs().max().item(), 1)
    allowed = 2 * largest * (error + torch.finfo(y.dtype).eps)

    def expect(value, tensor):
        case.expect_close(value, tensor, allowed / max(tensor.abs().max().item(), 1))

    z, exact = y, expected
    if name == "scale":
        scale, data = _operand(case, y, each_channel)
        z, exact = z * scale, exact * data
    bias, data = _operand(case, y, each_channel)
    z, exact = z + bias, exact + data
    if name == "residual":
        residual, data = _operand(case, y, y.shape)
        z, exact = z + residual, exact + data
    activation = rng.choice(_ACTIVATIONS)
    before = rng.choice([(y, expected), (z, exact)])
    z, exact = activation(translate.F, z), activation(F, exact)

    if name == "cast":
        others = [
            t for t in (torch.float16, torch.bfloat16, torch.float32) if t != y.dtype
        ]
        z = z.widened().to(rng.choice(others))
    elif name == "two_results":
        expect(*before)
    elif name == "concat":
        widths = rng.choices([1, 3, 8, 8, 16, 64], k=rng.randint(1, 2))
        parts = [
            case.input((y.shape[0], n, *y.shape[2:]), y.dtype, y.order) for n in widths
        ]
        parts.insert(rng.randint(0, len(parts)), (z, exact))
        z = dialect.concat([value for value, _ in parts], 1)
        exact = torch.cat([data.double() for _, data in parts], 1)
    expect(z, exact)


@pytest.mark.seeds(5)
@pytest.mark.parametrize("epilogue", EPILOGUES)
def test_epilogue(ranked_runner, case, epilogue):
    op = case.rng.choices(OPS, (4, 2, 1))[0]
    y = add_product(case, op, ranked_runner.size, device=ranked_runner.device)
    expect_epilogue(case, epilogue, y.value, y.expected, y.error)
    ranked_runner.check(case)


@pytest.mark.seeds(1)
@on_a_gpu
@pytest.mark.parametrize("epilogue", EPILOGUES)
@pytest.mark.parametrize(
    "size", [pytest.param("SMALL", marks=pytest.mark.sanitizer), "LARGE"]
)
def test_epilogue_at_the_extremes(ranked_runner, case, epilogue, size):
    y = add_product(
        case, "forward", getattr(layers, size), "aligned", "f16", device="cuda"
    )
    expect_epilogue(case, epilogue, y.value, y.expected, y.error)
    ranked_runner.check(case)


@pytest.mark.seeds(2)
@pytest.mark.parametrize("epilogue", EPILOGUES)
def test_matmul_with_an_epilogue(ranked_runner, case, epilogue):
    rng, precision = case.rng, draw_precision(case.rng)
    limits = (300, 100, 100) if ranked_runner.device == "cpu" else (20_000, 400, 1000)
    m, n, k = (
        rng.choice([draw.extent(rng, limit), rng.randint(1, limit // 8) * 8])
        for limit in limits
    )
    dtype, orders = PRECISIONS[precision], [(0, 1), (0, 1), (1, 0)]
    lhs, a = case.input((m, k), dtype, rng.choice(orders))
    b = case.random((k, n), dtype) / math.sqrt(k)
    case.graph.allow_tf32 = precision == "tf32"
    y = dialect.matmul(lhs, case.given(b, rng.choice(orders[1:])))
    error = layers.estimate_error(precision, k)
    expect_epilogue(case, epilogue, y, a.double() @ b.double(), error)
    ranked_runner.check(case)


@pytest.mark.seeds(4)
def test_scales_fold_into_a_transposed_convolution(runner, case):
    layer = draw_layer(
        case, layers.TINY, case.rng.choice(["grouped", "depthwise", "narrow"])
    )
    rank, window = len(layer.input), layer.window
    dy, gradient = case.input(layer.output, torch.float32, draw.order(case.rng, rank))
    taps = case.random(layer.filter, dy.dtype)
    scale = case.random((layer.input[1], *[1] * (rank - 2)), dy.dtype)
    weight = case.graph.constant(taps).in_order(draw.order(case.rng, rank))
    geometry = window, layer.input[2:], layer.groups
    x = dialect.conv_input_grad(dy, weight, *geometry) * case.graph.constant(scale)
    case.expect_close(x, oracles.conv_input_grad(gradient, taps, *geometry) * scale)
    assert b"wf.map" not in emit(case.source, emit="wf")
    runner.check(case)


@pytest.mark.seeds(4)
def test_a_training_step_shares_its_layouts(ranked_runner, case):
    layer = draw_layer(case, ranked_runner.size)
    rng, rank, geometry = case.rng, len(layer.input), (layer.window, layer.groups)
    precision = rng.choice(["tf32", "f32"])
    case.graph.allow_tf32 = precision == "tf32"
    # Small integers keep every sum exact.
    (x, image), (weight, taps) = (
        case.input(shape, torch.float32, draw.order(rng, rank), "ties")
        for shape in (layer.input, layer.filter)
    )
    dy = dialect.conv(x, weight, *geometry).clamp(-1, 1).in_order(draw.order(rng, rank))
    gradient = oracles.conv(image, taps, *geometry).clamp(-1, 1)
    backward = layer.window, layer.input[2:], layer.groups
    case.expect(
        x - dialect.conv_input_grad(dy, weight, *backward),
        image - oracles.conv_input_grad(gradient, taps, *backward),
    )
    dw = dialect.conv_filter_grad(
        x, dy, layer.window, draw.order(rng, rank), layer.groups
    )
    case.expect(
        weight - dw, taps - oracles.conv_filter_grad(image, gradient, *geometry)
    )
    ranked_runner.check(case)


# Batches


@pytest.mark.seeds(3)
@each_op
def test_symbolic_batch(ranked_runner, key, op):
    least, most = Case(key).rng.choice([(0, 9), (1, 64), (1, 999)])
    size = layers.TINY if ranked_runner.device == "cpu" else layers.SMALL
    sources = set()
    for extent in 7, least, 2:
        case = Case(key, batch=Symbol(extent, min=least, max=most))
        expect_product(case, op, size)
        sources.add(case.source)
        ranked_runner.check(case)
    assert len(sources) == 1


@pytest.mark.parametrize("kind", ["aligned", "grouped", "depthwise"])
@each_op
def test_empty_batch(any_runner, key, op, kind):
    """A filter gradient is then zero."""
    case = Case(key, batch=0)
    expect_product(case, op, layers.TINY, kind)
    any_runner.check(case)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=type_id)
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)], ids=["nchw", "nhwc"])
@each_op
def test_columns_are_bounded(op, order, dtype):
    """Whole, they would take 75 times the input."""
    graph = dialect.Graph()
    x, dy = (graph.input((64, 16, 512, 512), dtype, order) for _ in range(2))
    weight = graph.input((16, 16, 15, 5), dtype, order)
    window = Window([2, 3], [15, 5], pads_begin=[7, 2], pads_end=[7, 2])
    result = {
        "forward": dialect.conv(x, weight, window),
        "input_grad": dialect.conv_input_grad(dy, weight, window, x.shape[2:]),
        "filter_grad": dialect.conv_filter_grad(x, dy, window, order),
    }[op]
    graph.drop_unused(result)
    report = emit(graph.text(result), target="sm_80", report="text").decode()
    workspace = int(re.search(r"workspace: (\d+)", report)[1])
    assert workspace <= (128 << 20) + 4 * x.bytes + (1 << 20)


# Infinities and repeatability


@pytest.mark.seeds(1)
@each_kind
@each_op
def test_an_infinity_stays_in_its_windows_and_its_group(ranked_runner, case, op, kind):
    size, device = ranked_runner.size, ranked_runner.device
    expect_product(case, op, size, kind, device=device, infinities=3)
    ranked_runner.check(case)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("op", ["forward", "input_grad"])
def test_an_infinite_weight_gives_no_wrong_number(ranked_runner, case, op, stride):
    """Padding is zeros, as in cuDNN, so the weight may make NaN of a border."""
    order = dialect.channels_last(4)
    window = Window([2, 3], [3, 3], [stride] * 2, [1, 1], [1, 1], [1, 1])
    taps = case.random((16, 16, 3, 3), torch.float16, "ties")
    image = case.random((2, 16, 9, 10), torch.float16, "ties").abs() + 1
    plane = [9 * stride, 10 * stride]

    def apply(module, x, weight):
        if op == "forward":
            return module.conv(x, weight, window, 1)
        return module.conv_input_grad(x, weight, window, plane, 1)

    mark = torch.zeros_like(taps)
    mark[5, 5, 0, 0] = 1
    expected = apply(oracles, image, taps).masked_fill(
        apply(oracles, image, mark) != 0, math.inf
    )
    weight = case.given(taps.masked_fill(mark != 0, math.inf), order)
    result = apply(dialect, case.given(image, order), weight)
    case.expect(result, expected)
    is_border = torch.zeros_like(expected, dtype=torch.bool)
    is_border[:, 5] = True
    is_border[:, :, 2:-2, 2:-2] = False
    expected, is_border = map(result.to_stored, (expected, is_border))
    for runner in ranked_runner.runners:
        (actual,) = runner.run(case)
        assert ((actual == expected) | (actual.isnan() & is_border)).all()


@pytest.mark.seeds(1)
@pytest.mark.parametrize("kind", ["aligned", "depthwise"])
@each_op
def test_same_bits_on_every_run(ranked_runner, case, op, kind):
    size = layers.TINY if ranked_runner.device == "cpu" else layers.MEDIUM
    expect_product(case, op, size, kind, device=ranked_runner.device)
    for runner in ranked_runner.runners:
        first = runner.run(case)
        case.verify(first)
        for _ in range(19):
            assert as_bytes(runner.run(case)[0]).equal(as_bytes(first[0]))


@pytest.mark.parametrize("first", ["conv", "pool"])
def test_large_neighbours_run_in_opposite_directions(runner, case, first):
    """Tensors of 8 MiB make every second kernel start from the end."""
    order = dialect.channels_last(4)
    x, image = case.input((3, 8, 421, 419), torch.float16, order, "ties")
    weight, taps = case.input((8, 8, 1, 1), x.dtype, order, "ties")
    steps = {
        "conv": lambda F, x, weight: F.conv2d(x, weight),
        "pool": lambda F, x, _: F.max_pool2d(x, (1, 2), 1),
    }
    image, taps = image.float(), taps.float()
    for name in sorted(steps, key=first.__ne__):
        x, image = steps[name](translate.F, x, weight), steps[name](F, image, taps)
    case.expect(x, image.half())
    runner.check(case)


@pytest.mark.parametrize("op", ["forward", "input_grad"])
@pytest.mark.parametrize(("pad", "stride"), [(14, 1), (20, 1), (45, 2)])
def test_wide_dilation(ranked_runner, case, op, pad, stride):
    """Some taps of most tiles, and all of some, read only padding."""
    order = dialect.channels_last(4)
    window = Window([2, 3], [3, 3], [stride, 1], [14, 9], [pad, 9], [pad - 3, 9])
    x, image = case.input((2, 24, 37, 41), torch.float16, order, "ties")
    weight, taps = case.input((16, 24, 3, 3), x.dtype, order, "ties")
    result, expected = (
        dialect.conv(x, weight, window),
        oracles.conv(image, taps, window, 1),
    )
    if op == "input_grad":
        dy, gradient = case.input(result.shape, x.dtype, order, "ties")
        result = dialect.conv_input_grad(dy, weight, window, x.shape[2:])
        expected = oracles.conv_input_grad(gradient, taps, window, x.shape[2:], 1)
    case.expect(result, expected.half())
    ranked_runner.check(case)


@pytest.mark.sanitizer
@pytest.mark.parametrize(
    ("op", "size"), [("forward", 1), ("forward", 2), ("input_grad", 2), ("matmul", 1)]
)
def test_a_filter_whose_rows_split_sectors_is_padded(ranked_runner, case, op, size):
    """The bound of the batch makes the product large."""
    batch, order = Symbol(2, 0, min=1, max=1 << 20), dialect.channels_last(4)
    x, data = case.input((batch, 264, 3, 4), torch.float16, order)
    weight = case.random((264, 264, size, size), torch.float16) / 16 / size
    window = Window([2, 3], [size] * 2, [1, 1], [1, 1], [0, 0], [0, 0])
    if op == "matmul":
        y = dialect.matmul(x.permute(0, 2, 3, 1), case.given(weight[:, :, 0, 0]))
        y, expected = y * 2, data.movedim(1, 3).double() @ weight.squeeze().double() * 2
    else:
        name, rest = ("conv", []) if op == "forward" else ("conv_input_grad", [[4, 5]])
        y = getattr(dialect, name)(x, case.given(weight, order), window, *rest)
        expected = getattr(oracles, name)(data, weight, window, *rest)
    case.expect_close(y, expected, layers.estimate_error("f16", 264 * size**2))
    assert b"_rows_" in emit(case.source, emit="gpu", target="sm_90a")
    ranked_runner.check(case)
