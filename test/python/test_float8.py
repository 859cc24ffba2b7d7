"""8-bit floats, against PyTorch and ml_dtypes."""

import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F

import dialect
import draw
import layers
import warpfold
from dialect import Window
from harness import Runner, run_tool
from onnx_models import parse, run
from warpfold._compiler import emit, evaluate

FORMATS = {"f8E4M3FN": "float8_e4m3fn", "f8E5M2": "float8_e5m2"}
DTYPES = [getattr(torch, name) for name in FORMATS.values()]
each_format = pytest.mark.parametrize("element", FORMATS)


def execute(runner, source, *inputs):
    if runner.name == "interpreter":
        return evaluate(source, *inputs)[0]
    return warpfold.compile(source, target=runner.target)(*inputs)


def write_conversion(op, count, wide, narrow, attributes="", scale=0.25):
    x, y = (wide, narrow) if op == "quantize" else (narrow, wide)
    x, y = f"tensor<{count}x{x}>", f"tensor<{count}x{y}>"
    return f"""func.func @main(%x: {x}) -> {y} {{
      %scale = wf.constant dense<{scale}> : tensor<{wide}>
      %zero = wf.constant dense<0.0> : tensor<{narrow}>
      %y = wf.{op} %x, %scale, %zero {attributes}
          : ({x}, tensor<{wide}>, tensor<{narrow}>) -> {y}
      return %y : {y}
    }}"""


def assert_same_numbers(actual, expected):
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype("f8"), expected.astype("f8")
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(actual)].all()


@each_format
def test_every_value_is_dequantised(any_runner, element):
    x = np.arange(256, dtype="u1").view(getattr(ml_dtypes, FORMATS[element]))
    y = execute(any_runner, write_conversion("dequantize", 256, "f32", element), x)
    assert_same_numbers(y, x.astype("f4") / 4)


@each_format
@pytest.mark.parametrize("overflows", [False, True])
@pytest.mark.parametrize("scale", [0.25, 0.3, 1.125 - 2**-23, 1.25 - 2**-23])
def test_every_tie_and_its_neighbours_are_quantised(
    any_runner, element, overflows, scale
):
    """A product with the last scales' reciprocals, in two parts, misses a tie."""
    dtype = getattr(ml_dtypes, FORMATS[element])
    divisor = np.float32(scale)
    ties = np.arange(1 << 16, dtype="u2").view("f2").astype("f4")[::16] * divisor
    near = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
    x = np.concatenate([ties, *near, np.float32([3e38, -1e30, 1e-30])])
    x = x[~(np.abs(x) < 1e-40) | (x == 0)]
    attributes = "{overflows}" if overflows else ""
    source = write_conversion("quantize", len(x), "f32", element, attributes, scale)
    largest = np.inf if overflows else float(ml_dtypes.finfo(dtype).max)
    with np.errstate(over="ignore"):
        expected = (x / divisor).clip(-largest, largest).astype(dtype)
    assert_same_numbers(execute(any_runner, source, x), expected)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_they_are_moved(any_runner, case, dtype):
    x, data = case.input((3, 37, 50), dtype)
    constant = case.random((3, 4, 50), dtype)
    y = dialect.concat([x, case.graph.constant(constant)], 1)
    y = dialect.strided_slice(y, [1, 2, 3], [1, 2, 1], [2, 19, 40])
    expected = torch.cat([data.double(), constant.double()], 1)[1:, 2:40:2, 3:43]
    case.expect(y.in_order((2, 0, 1)), expected)
    any_runner.check(case)


def test_the_tool_reads_and_writes_them(tmp_path):
    for element, name in FORMATS.items():
        x = np.float32([0.5, -3, 100]).astype(getattr(ml_dtypes, name))
        np.save(tmp_path / "x.npy", x)
        kind = f"tensor<3x{element}>"
        source = tmp_path / "copy.mlir"
        source.write_text(f"func.func @f(%x: {kind}) -> {kind} {{return %x : {kind}}}")
        files = f"--input={tmp_path}/x.npy", f"--output={tmp_path}/y.npy"
        result = run_tool("warpfold-run", source, *files, "--check", "--device=host")
        assert result.returncode == 0, result.stderr
        assert (tmp_path / "y.npy").read_bytes().endswith(x.tobytes())


# Products

# Tensor cores keep about 13 bits of a short run of products.
ERROR = 2**-10


def expect_convolution(case, size, kind=None):
    y, sums = layers.add_widening_convolution(
        case, size, kind, lambda shape: case.random(shape, case.rng.choice(DTYPES))
    )
    case.expect_close(y * 0.375, sums * 0.375, ERROR)


@pytest.mark.seeds(4)
def test_the_reference_agrees(case):
    expect_convolution(case, layers.TINY)
    Runner("interpreter").check(case)


@pytest.mark.sanitizer
@pytest.mark.seeds(2)
@pytest.mark.parametrize("kind", layers.KINDS)
def test_convolution(ranked_runner, case, kind):
    expect_convolution(case, ranked_runner.size, kind)
    ranked_runner.check(case)


@pytest.mark.sanitizer
@pytest.mark.seeds(5)
def test_matmul(ranked_runner, case):
    rng = case.rng
    limits = (160, 112, 480) if ranked_runner.device == "cpu" else (1500, 700, 3000)
    unit = rng.choice([1, 16, 16])
    m, n, k = (draw.extent(rng, limit // unit) * unit for limit in limits)
    batch = rng.choice([(), (3,)])
    a, x = case.input((*batch, m, k), rng.choice(DTYPES))
    b, y = case.input((k, n), rng.choice(DTYPES), rng.choice([(0, 1), (1, 0)]))
    case.expect_close(dialect.matmul(a, b, widens=True), x.double() @ y.double(), ERROR)
    ranked_runner.check(case)


def test_a_long_sum_of_one_sign_is_not_cut_short(ranked_runner, case):
    """In 13 bits it would stop growing, and in f16 overflow."""
    x = (case.random((64, 8192), torch.float32).abs() + 100).to(DTYPES[0])
    y = dialect.matmul(case.given(x), case.given(x.T, (1, 0)), widens=True)
    case.expect_close(y, x.double() @ x.double().T, ERROR)
    ranked_runner.check(case)


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("sm_80", "m16n8k16.row.col.f32.f16.f16"),
        ("sm_89", "m16n8k32.row.col.f32.e4m3.e5m2"),
        ("sm_90a", "k32.f32.e4m3.e5m2"),
        ("sm_120", "m16n8k32.row.col.f32.e4m3.e5m2"),
    ],
)
def test_each_device_has_its_instruction(ptxas, case, target, instruction, tmp_path):
    order = dialect.channels_last(4)
    x = case.graph.input([32, 128, 28, 28], DTYPES[0], order)
    w = case.graph.input([128, 128, 3, 3], DTYPES[1], order)
    window = Window([2, 3], [3, 3], [1, 1], [1, 1], [1, 1], [1, 1])
    source = case.graph.text(dialect.conv(x, w, window, widens=True))
    path = tmp_path / "kernels.ptx"
    path.write_bytes(emit(source, target=target, emit="ptx"))
    assert instruction in path.read_text()
    subprocess.run([ptxas, f"-arch={target}", path, "-o", tmp_path / "out"], check=True)


# ONNX


def make_layer(rng, dtype):
    """As ModelOpt writes it: float weights behind a pair, and a float bias."""
    kind = "float16" if dtype == np.float16 else "float"
    model = parse(
        f"""g ({kind}[2,50,96] x) => (y) {{
          xq = QuantizeLinear(x, xs, zero)
          xd = DequantizeLinear(xq, xs, zero)
          wq = QuantizeLinear<axis=0>(w, ws, zeros)
          wd = DequantizeLinear<axis=0>(wq, ws, zeros)
          wt = Transpose(wd)
          product = MatMul(xd, wt)
          y = Add(product, bias)
        }}""",
        opset=21,
    )
    w = rng.standard_normal((48, 96)).astype(dtype)
    tensors = {
        "xs": np.array(0.01, dtype),
        "zero": np.zeros((), ml_dtypes.float8_e4m3fn),
        "w": w,
        "ws": (np.abs(w).max(1) / 448).astype(dtype),
        "zeros": np.zeros(48, ml_dtypes.float8_e4m3fn),
        "bias": rng.standard_normal(48).astype(dtype),
    }
    model.graph.initializer.extend(
        map(onnx.numpy_helper.from_array, tensors.values(), tensors)
    )
    return model, {name: torch.tensor(t.astype("f4")) for name, t in tensors.items()}


def round_to_steps(x, scale):
    return (x / scale).clamp(-448, 448).to(DTYPES[0]).double() * scale


@pytest.mark.parametrize(
    ("dtype", "precision"), [("f2", "f32"), ("f4", "f32"), ("f4", "f16")]
)
def test_a_quantised_layer(runner, dtype, precision):
    rng = np.random.default_rng(0)
    model, t = make_layer(rng, np.dtype(dtype))
    x = (rng.standard_normal((2, 50, 96)) * 2).astype(dtype)
    expected = F.linear(
        round_to_steps(torch.tensor(x).float(), t["xs"]),
        round_to_steps(t["w"], t["ws"][:, None]),
        t["bias"].double(),
    ).numpy()
    (actual,) = run(runner, model, x, precision=precision)
    assert np.abs(actual - expected).max() < 2 * ERROR * np.abs(expected).max()


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_the_report_says_how_they_are_multiplied(target, tmp_path):
    model, _ = make_layer(np.random.default_rng(0), np.float16)
    onnx.save(model, tmp_path / "m.onnx")
    flags = f"--target={target}", "--report", "-o", tmp_path / "m.wfm"
    result = run_tool("warpfold-compile", tmp_path / "m.onnx", *flags)
    assert "\nin 8 bits: wf.matmul" in result.stdout
    assert ("no FP8 units" in result.stdout) == (target == "sm_80")


@pytest.mark.parametrize(
    "node", ["Add(x, x)", "ReduceMax(x)", "Relu(x)", "MatMul(x, x)", "Softmax(x)"]
)
def test_arithmetic_on_them_is_refused(node):
    model = parse(f"g (float8e4m3fn[4,4] x) => (y) {{ y = {node} }}")
    with pytest.raises(warpfold.Error, match=r"f8E4M3FN|8-bit float"):
        warpfold.compile(model, target="host")
