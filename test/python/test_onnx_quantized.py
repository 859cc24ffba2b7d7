"""Models as the quantisation tools write them, against ONNX Runtime."""

import random
import re

import numpy as np
import onnx
import pytest
import torch
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from torch import nn

import warpfold
from harness import run_tool
from onnx_models import export, make_node_model, parse, run, run_in_onnx_runtime
from test_onnx_networks import load_photographs, skip_if_slow
from test_onnx_provider import Session, count_modules, needs_provider  # noqa: F401
from test_random_networks import draw_network

BYTES = np.int8, np.uint8


class Samples(quantization.CalibrationDataReader):
    def __init__(self, images):
        self._feeds = ({"x": x} for x in images)

    def get_next(self):
        return next(self._feeds, None)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 32, 7, 2, 3)
        self.first, self.second = nn.Conv2d(32, 32, 3, 1, 1), nn.Conv2d(32, 32, 3, 1, 1)
        self.depthwise = nn.Conv2d(32, 32, 3, 2, 1, groups=32)
        self.mix, self.head = nn.Conv2d(64, 48, 1), nn.Linear(48, 10)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.stem(x).relu(), 3, 2, 1)
        x = (x + self.second(nn.functional.leaky_relu(self.first(x), 0.2))).relu()
        coarse = nn.functional.interpolate(self.depthwise(x), scale_factor=2)
        return self.head(self.mix(torch.cat([x, coarse], 1)).mean((2, 3)))


@pytest.fixture
def quantize(tmp_path):
    """Returns the path of `Network`, quantised with these options, and an input."""

    def quantize(**options):
        torch.manual_seed(0)
        x = torch.randn(2, 3, 32, 32) + 0.5
        path = export(Network().eval(), x, tmp_path / "float.onnx", dynamo=False)
        result = tmp_path / "bytes.onnx"
        quantization.quantize_static(path, result, Samples([x.numpy()]), **options)
        return result, x.numpy()

    return quantize


def get_output_step(model):
    last = next(
        n for n in model.graph.node if n.output[0] == model.graph.output[0].name
    )
    scale = next(t for t in model.graph.initializer if t.name == last.input[1])
    return onnx.numpy_helper.to_array(scale)


def report(path, *flags):
    output = path.with_suffix(".wfm")
    result = run_tool(
        "warpfold-compile", path, "-o", output, "--target=host", "--report", *flags
    )
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"per_channel": True},
        {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
        {"extra_options": {"ActivationSymmetric": True, "AddQDQPairToWeight": True}},
        {"extra_options": {"QuantizeBias": False, "DedicatedQDQPair": True}},
        {"quant_format": QuantFormat.QOperator, "op_types_to_quantize": ["Conv"]},
    ],
    ids=[
        "default",
        "per_channel",
        "unsigned",
        "float_weights",
        "float_bias",
        "qlinear",
    ],
)
def test_a_network(runner, quantize, options):
    path, x = quantize(**options)
    model = onnx.load(path)
    (actual,), (expected,) = run(runner, model, x), run_in_onnx_runtime(model, x)
    is_float = "op_types_to_quantize" in options
    step = np.abs(expected).max() / 255 if is_float else get_output_step(model)
    assert np.abs(actual - expected).max() <= 1.01 * step
    assert report(path).count("\nin 8 bits: ") == (4 if is_float else 5)


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_the_rest_of_a_model_takes_the_precision(runner, quantize, precision):
    path, x = quantize(nodes_to_exclude=["/stem/Conv"], per_channel=True)
    model = onnx.load(path)
    (actual,) = run(runner, model, x, precision=precision)
    (expected,) = run_in_onnx_runtime(model, x)
    assert np.abs(actual - expected).max() <= 2.01 * get_output_step(model)
    text = report(path, f"--precision={precision}")
    assert text.count("\nin 8 bits: ") == 4
    assert "'/stem/Conv': its factors are not dequantised bytes" in text


def draw_bytes(rng, shape, dtype):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape, dtype)


def draw_zero_point(rng, shape, dtype):
    """0 needs no correction, and the middle of the range moves to 0."""
    middle = 128 if dtype == np.uint8 else -128
    special = [np.full(shape, number, dtype) for number in (0, middle)]
    return [*special, *draw_bytes(rng, (2, *shape), dtype)][rng.integers(4)]


@pytest.mark.seeds(12)
def test_zero_points_are_right_at_the_padding(runner, key):
    rng = np.random.default_rng(random.Random(key).getrandbits(63))
    groups, size = rng.choice([1, 1, 2, 6]), rng.choice([1, 3, 4], 2)
    inputs, outputs = rng.choice([1, 3, 16, 20]), groups * rng.choice([1, 5, 16])
    x = draw_bytes(rng, (2, groups * inputs, 9, 11), rng.choice(BYTES))
    w = draw_bytes(rng, (outputs, inputs, *size), rng.choice(BYTES))
    x_zero = draw_zero_point(rng, (), x.dtype)
    w_zero = draw_zero_point(rng, [(), (outputs,)][rng.integers(2)], w.dtype)
    top, left, bottom, right = pads = rng.integers(0, 4, 4).tolist()
    strides, dilations = rng.integers(1, 3, (2, 2)).tolist()
    options = {"pads": pads, "strides": strides, "dilations": dilations}
    model = make_node_model(
        "ConvInteger", [x, w, x_zero, w_zero], 10, group=groups, **options
    )
    image = nn.functional.pad(
        torch.tensor(x.astype("f8") - x_zero), (left, right, top, bottom)
    )
    weights = torch.tensor(w.astype("f8") - np.reshape(w_zero, (-1, 1, 1, 1)))
    expected = nn.functional.conv2d(image, weights, None, strides, 0, dilations, groups)
    np.testing.assert_array_equal(run(runner, model, x)[0], expected)


@pytest.mark.seeds(8)
def test_zero_points_of_rows_and_columns(runner, key):
    rng = np.random.default_rng(random.Random(key).getrandbits(63))
    m, n, k = rng.integers(2, 70, 3)
    batch = [(), (3,)][rng.integers(2)]
    a = draw_bytes(rng, (*batch, m, k), rng.choice(BYTES))
    b = draw_bytes(rng, (*batch[: rng.integers(2)], k, n), rng.choice(BYTES))
    a_zero = draw_zero_point(rng, [(), (*batch, m, 1)][rng.integers(2)], a.dtype)
    b_zero = draw_zero_point(rng, [(), (n,)][rng.integers(2)], b.dtype)
    model = make_node_model("MatMulInteger", [a, b, a_zero, b_zero], 10)
    expected = (a.astype("i8") - a_zero) @ (b.astype("i8") - b_zero)
    np.testing.assert_array_equal(run(runner, model, a)[0], expected)


@pytest.mark.parametrize("activation", ["Identity", "Relu"])
@pytest.mark.parametrize("scales", [(0.5, 0.25, 1), (0.13, 0.021, 0.07)])
@pytest.mark.parametrize(
    ("name", "zero"),
    [("int8", -128), ("int8", -3), ("int8", 0), ("uint8", 0), ("uint8", 77)],
)
def test_a_sum_of_bytes_is_quantised_again(runner, name, zero, scales, activation):
    """The first scales give ties and no rounding, so the result must be exact."""
    numbers = ", ".join(map("float {} = {{{}}}".format, "stu", scales))
    model = parse(f"""g (int8[256,1] a, uint8[1,256] b) => (y)
        <{numbers}, int8 za = {{5}}, uint8 zb = {{120}}, {name} z = {{{zero}}}> {{
        c = DequantizeLinear(a, s, za)  d = DequantizeLinear(b, t, zb)  e = Add(c, d)
        f = {activation}(e)  y = QuantizeLinear(f, u, z) }}""")
    a, b = np.arange(-128, 128)[:, None], np.arange(256)[None]
    (actual,) = run(runner, model, a.astype("i1"), b.astype("u1"))
    s, t, u = np.float32(scales).astype("f8")
    steps = ((a - 5) * s + (b - 120) * t) / u
    steps = np.maximum(steps, 0) if activation == "Relu" else steps
    limits = np.iinfo(name)
    expected = (np.rint(steps) + zero).clip(limits.min, limits.max)
    is_near_a_tie = (np.abs(steps % 1 - 0.5) < 1e-4) & (u != 1)
    assert (np.abs(actual - expected) <= is_near_a_tie).all()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize("scale", [0.1, 0.25, 3e-5, 7.7, 1.5 - 2**-23])
def test_ties_and_their_neighbours_round_as_a_division_does(runner, dtype, scale):
    """A product with the last scale's reciprocal, in two parts, misses a tie."""
    scale = np.float32(scale)
    ties = (np.arange(-300, 300, dtype="f4") + 0.5) * scale
    near = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
    x = np.concatenate([ties, *near, np.float32([np.inf, -np.inf, 3e38, -0.0])])
    model = make_node_model("QuantizeLinear", [x, scale, dtype(3)], 21)
    with np.errstate(over="ignore"):
        steps = np.rint(x / scale) + 3
    expected = steps.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    np.testing.assert_array_equal(run(runner, model, x)[0], expected)


@pytest.mark.seeds(3)
def test_any_constant_scale_rounds_as_a_division_does(runner, key):
    """The kernel multiplies by its reciprocal, in two parts."""
    rng = np.random.default_rng(random.Random(key).getrandbits(63))
    # The reciprocal of a fraction near 2 is the least exact.
    fraction = rng.choice([rng.uniform(1, 2), 2 - rng.integers(1, 64) * 2.0**-23])
    scale = np.float32(fraction * 2.0 ** rng.integers(-50, 50))
    ties = (np.arange(-33_000, 33_000) + 0.5).astype("f4") * scale
    x = (ties.view("i4") + np.arange(-2, 3, dtype="i4")[:, None]).view("f4")
    x[0, :4] = np.inf, -np.inf, -3e38, np.nan
    model = make_node_model("QuantizeLinear", [x, scale, np.int16(-7)], 21)
    with np.errstate(over="ignore"):
        steps = np.fmax(np.rint(x / scale) - 7, -32768).clip(max=32767)
    np.testing.assert_array_equal(run(runner, model, x)[0], steps)


@pytest.mark.parametrize("offset", [0, 50, -50, None])
def test_dynamic_quantisation(runner, tmp_path, offset):
    """`None` stands for a tensor of zeros, which has no range."""
    torch.manual_seed(0)
    x = torch.zeros(2, 7, 40) if offset is None else torch.randn(2, 7, 40) + offset
    path = export(nn.Linear(40, 24), x, tmp_path / "float.onnx", dynamo=False)
    quantization.quantize_dynamic(path, tmp_path / "bytes.onnx", per_channel=True)
    model = onnx.load(tmp_path / "bytes.onnx")
    # Without VNNI, ONNX Runtime's sums of unsigned by signed bytes saturate.
    (expected,) = ReferenceEvaluator(model).run(None, {"x": x.numpy()})
    (actual,) = run(runner, model, x.numpy())
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_weights_stay_bytes_in_the_module(runner, tmp_path, precision):
    rng = np.random.default_rng(0)
    model = parse("""g (float[8,1024] x) => (y) {
      w = DequantizeLinear<axis=1>(q, scale)
      y = MatMul(x, w)
    }""")
    q, scale = draw_bytes(rng, (1024, 2048), np.int8), rng.random(2048, "f4") / 100
    model.graph.initializer.extend(
        map(onnx.numpy_helper.from_array, [q, scale], ["q", "scale"])
    )
    x = rng.standard_normal((8, 1024), "f4")
    expected = x.astype("f8") @ (q * scale.astype("f8"))
    error = np.abs(run(runner, model, x, precision=precision)[0] - expected).max()
    assert error < np.abs(expected).max() * (1e-6 if precision == "f32" else 2e-3)
    onnx.save(model, tmp_path / "m.onnx")
    text = report(tmp_path / "m.onnx", f"--precision={precision}")
    assert "only its weights are dequantised bytes" in text
    assert (tmp_path / "m.wfm").stat().st_size < 1.5 * q.size


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_only_small_weights_are_dequantised_when_compiled(tmp_path, precision):
    q = draw_bytes(np.random.default_rng(0), (64, 200), np.int8)
    model = parse("""g (float[8,64] x) => (y) <float scale = {0.1}> {
      w = DequantizeLinear(q, scale)  y = MatMul(x, w) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(q, "q"))
    onnx.save(model, tmp_path / "m.onnx")
    flags = "--target=host", "--emit=wf", f"--precision={precision}"
    text = run_tool("warpfold-compile", tmp_path / "m.onnx", *flags).stdout
    assert re.findall(r"dense_resource<\w+> : tensor<.*x(\w+)>", text) == ["i8"]


def test_only_bytes_pass_between_kernels(quantize):
    path, _ = quantize(per_channel=True)
    result = run_tool("warpfold-compile", path, "--target=sm_90a", "--emit=wf")
    *between, last = re.findall(r"wf\.fusion .* -> tensor<.*x(\w+)> \{", result.stdout)
    assert (set(between), last) == ({"i8", "ui8"}, "f32")


def cut_into_layers(model, x):
    """Each layer then reads what ONNX Runtime gave the one before it.

    Returns the inputs of the model, and ONNX Runtime's result for each layer.
    """
    graph = model.graph
    names = [node.output[0] for node in graph.node if node.op_type == "QuantizeLinear"]
    del graph.output[:]
    graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    layers = run_in_onnx_runtime(model, x)
    for name, layer in zip(names, layers, strict=True):
        element = helper.np_dtype_to_tensor_dtype(layer.dtype)
        graph.input.append(
            helper.make_tensor_value_info(f"{name}'", element, layer.shape)
        )
    for node in graph.node:
        node.input[:] = [f"{name}'" if name in names else name for name in node.input]
    return [x, *layers], layers


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_pretrained(runner, name, request, tmp_path):
    import timm

    if name == "resnet50":
        skip_if_slow(runner, request)
    network = timm.create_model(f"hf-hub:timm/{name}.a1_in1k", pretrained=True).eval()
    photos = [photo.numpy() for photo in load_photographs(network)]
    path = export(network, torch.tensor(photos[0]), tmp_path / "m.onnx", dynamo=False)
    quantization.quantize_static(path, path, Samples(photos), per_channel=True)
    module = warpfold.compile(path, target=runner.target)
    model = onnx.load(path)
    # A value that rounds the other way moves the logits, and two of ResNet-18's
    # nearly tie.
    slack = 3.01 * get_output_step(model) if name == "resnet18" else 0
    for photo in photos:
        logits, (expected,) = module(photo), run_in_onnx_runtime(path, photo)
        lead = expected.max() - expected[0, logits.argmax()]
        print(f"{name}: classes {logits.argmax()} and {expected.argmax()}")
        assert lead <= slack
    assert np.array_equal(logits, module(photos[-1]))

    inputs, expected = cut_into_layers(model, photos[0])
    steps = np.concatenate(
        [
            np.abs(ours.astype("i4") - theirs).ravel()
            for ours, theirs in zip(run(runner, model, *inputs), expected, strict=True)
        ]
    )
    print(f"{name}: {np.count_nonzero(steps)} of {steps.size} elements are a step off")
    assert steps.max() <= 1
    assert steps.mean() < 1e-4


def test_a_dynamically_quantised_text_encoder(runner, request, tmp_path):
    from huggingface_hub import hf_hub_download

    skip_if_slow(runner, request)
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    path = tmp_path / "m.onnx"
    # Without VNNI, only sums of unsigned weights are exact in ONNX Runtime.
    quantization.quantize_dynamic(onnx.load(source), path, weight_type=QuantType.QUInt8)
    tokens = np.array([[101, 1037, 4937, 7719, 2006, 1996, 13523, 1012, 102, 0, 0, 0]])
    inputs = tokens, (tokens != 0).astype("i8"), np.zeros_like(tokens)
    (expected,) = run_in_onnx_runtime(path, *inputs)
    (floats,) = run_in_onnx_runtime(source, *inputs)
    (actual,) = run(runner, onnx.load(path), *inputs)
    error, loss = (np.linalg.norm(y - expected) for y in (actual, floats))
    print(
        f"difference {error:.2g}, of {np.linalg.norm(expected):.3g}; f32's {loss:.2g}"
    )
    # One value that rounds the other way moves all that follows by part of a step.
    assert error < loss / 4


@needs_provider
@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator], ids=str)
def test_through_the_provider(runner, quantize, form, count_modules):  # noqa: F811
    path, x = quantize(quant_format=form, reduce_range=True)
    model = onnx.load(path)
    session = Session(runner, model)
    difference = session.run(x)[0] - run_in_onnx_runtime(model, x)[0]
    assert np.abs(difference).max() <= 1.01 * get_output_step(model)
    assert count_modules() > 0
    assert not {"Conv", "QLinearConv"} & {*session.split()[1]}


def test_one_module_serves_many_shapes(runner, quantize):
    path, _ = quantize(per_channel=True)
    model = onnx.load(path)
    del model.graph.value_info[:]
    model.graph.output[0].type.tensor_type.ClearField("shape")
    for axis, name in (0, "N"), (2, "H"), (3, "W"):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    shapes = {"N": "1..8", "H": "8..128/8", "W": "8..128/8"}
    module = warpfold.compile(model, shapes=shapes, target=runner.target)
    for shape in (1, 3, 8, 8), (3, 3, 24, 56):
        x = np.random.default_rng(0).standard_normal(shape, "f")
        difference = module(x) - run_in_onnx_runtime(model, x)[0]
        assert np.abs(difference).max() <= 1.01 * get_output_step(model)


@pytest.mark.seeds(4)
def test_each_layer_of_a_random_network(runner, key, monkeypatch, tmp_path):
    network, x, _ = draw_network(key, monkeypatch)
    network, x = network.float().eval(), x.float().contiguous()
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.running_mean = torch.randn(norm.num_features)
            norm.running_var = torch.ones_like(norm.running_mean)
    # The tool fails on the scales of a grouped transposed convolution.
    has_channels = not any(isinstance(m, nn.ConvTranspose2d) for m in network.modules())
    path, rng = (
        export(network, x, tmp_path / "m.onnx", dynamo=False),
        random.Random(key),
    )
    kind = rng.choice([QuantType.QInt8, QuantType.QUInt8])
    options = {"activation_type": kind, "per_channel": has_channels}
    options["weight_type"] = rng.choice([QuantType.QInt8, kind])
    quantization.quantize_static(path, path, Samples([x.numpy()]), **options)
    model = onnx.load(path)
    inputs, expected = cut_into_layers(model, x.numpy())
    for ours, theirs in zip(run(runner, model, *inputs), expected, strict=True):
        assert np.abs(ours.astype("i4") - theirs).max() <= 1
