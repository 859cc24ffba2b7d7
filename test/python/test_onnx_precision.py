"""What `precision` narrows, what it must not, and what becomes of an overflow."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import warpfold
from harness import run_tool
from onnx_models import parse, run, run_in_onnx_runtime
from warpfold._compiler import emit

LOWEST = np.finfo(np.float32).min
EYE = np.eye(8)
RNG = np.random.default_rng(0)
MIXER = RNG.standard_normal((8, 8)) / 3
X = RNG.standard_normal((4, 8)).astype("f")


def make(body, inputs="float[4,8] x", **weights):
    model = parse(f"g ({inputs}) => (y) {{{body}}}", opset=20)
    for name, value in weights.items():
        array = np.asarray(value)
        array = array.astype("f") if array.dtype.kind == "f" else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def count_narrow_products(model, *options):
    importing = [("precision", "f16"), *options]
    text = emit(model.SerializeToString(), importing, emit="wf").decode()
    products = [x for x in text.splitlines() if "= wf.matmul" in x or "= wf.conv" in x]
    return sum(line.rstrip().endswith("xf16>") for line in products), len(products)


MASK = np.where(np.tri(4, 8, -1), 0, 1)
SOFTMAX_BY_HAND = (
    "m = ReduceMax(z,last) d = Sub(z,m) e = Exp(d) t = ReduceSum(e,last) p = Div(e,t)"
)
RMS_NORM = (
    "q = Pow(h,two) v = ReduceMean(q,last) e = Add(v,eps) s = Sqrt(e) n = Div(h,s)"
)
CONSTANTS = {"w": MIXER, "eye": EYE, "last": [-1], "two": 2.0, "eps": 1e-12, "one": 1.0}

# A body, its further constants, its input, and how many of its products narrow.
CASES = {
    "masked row": (
        "s = MatMul(x,w) z = Add(s,b) p = Softmax(z) y = MatMul(p,w)",
        {"b": MASK * LOWEST},
        X,
        2,
    ),
    "soft mask": (
        "s = MatMul(x,w) z = Add(s,b) y = Softmax(z)",
        {"b": MASK * -1e4},
        X,
        1,
    ),
    "mask by choice": (
        "s = MatMul(x,w) z = Where(c,low,s) y = Softmax(z)",
        {"c": MASK > 0, "low": LOWEST},
        X,
        1,
    ),
    "masked softmax by hand": (
        f"s = MatMul(x,w) z = Add(s,b) {SOFTMAX_BY_HAND} y = MatMul(p,w)",
        {"b": MASK * LOWEST},
        X,
        2,
    ),
    "masked maximum": (
        "s = MatMul(x,w) z = Add(s,b) t = Transpose(z) "
        "m = ReduceMax(t,last) y = Tanh(m)",
        {"b": MASK * LOWEST},
        X,
        1,
    ),
    "squares": (f"h = MatMul(x,eye) {RMS_NORM} y = MatMul(n,w)", {}, X * 400, 2),
    "squares into a product": (
        "h = MatMul(x,eye) q = Mul(h,h) y = MatMul(q,w)",
        {},
        X * 400,
        1,
    ),
    "norm of zeros": (f"h = MatMul(x,eye) {RMS_NORM} y = MatMul(n,w)", {}, X * 0, 2),
    "epsilon": (
        "h = MatMul(x,eye) r = Relu(h) a = Add(r,eps) t = Transpose(a) y = Log(t)",
        {},
        X,
        1,
    ),
    "small probabilities": (
        "h = MatMul(x,eye) p = Softmax(h) t = Transpose(p) y = Log(t)",
        {},
        X * 12,
        1,
    ),
    "angles": (
        "a = MatMul(x,w) t = Transpose(a) c = Cos(t) y = MatMul(w,c)",
        {},
        X * 3000,
        1,
    ),
    "whole numbers": ("a = MatMul(x,eye) b = Floor(a) y = Sub(x,b)", {}, X * 3000, 0),
    "large weights": ("a = MatMul(x,big) y = MatMul(a,w)", {"big": MIXER * 1e6}, X, 0),
    "small weights": (
        "a = MatMul(x,small) y = Mul(a,big)",
        {"small": MIXER * 1e-8, "big": 1e8},
        X,
        0,
    ),
    "small factor": (
        "a = Mul(x,small) b = MatMul(a,w) y = Mul(b,big)",
        {"small": 1e-8, "big": 1e8},
        X,
        0,
    ),
    "large factor that is clipped": (
        "h = MatMul(x,eye) a = Mul(h,big) c = Clip(a,eps,one) y = MatMul(c,w)",
        {"big": 1e8},
        X,
        2,
    ),
    "clip at the lowest number": (
        "h = MatMul(x,w) c = Max(h,low) y = MatMul(c,w)",
        {"low": LOWEST},
        X,
        2,
    ),
    "gates": (
        "a = MatMul(x,w) s = Sigmoid(a) b = Mul(a,s) "
        "c = MatMul(x,eye) g = Mul(b,c) y = MatMul(g,w)",
        {},
        X,
        3,
    ),
}


@pytest.mark.parametrize("precision", ["f16", "bf16"])
@pytest.mark.parametrize("name", CASES)
def test_only_what_is_safe_narrows(runner, name, precision):
    body, constants, x, narrow = CASES[name]
    model = make(body, **CONSTANTS | constants)
    (expected,) = run_in_onnx_runtime(model, x)
    (actual,) = run(runner, model, x, precision=precision)
    share = 3e-3 if precision == "f16" else 2e-2
    assert_allclose(actual, expected, atol=share * np.abs(expected).max())
    assert count_narrow_products(model)[0] == narrow


def test_a_sampling_grid_keeps_its_digits(runner):
    body = """f = Conv(x,w) t = Transpose<perm=[0,2,3,1]>(f)
        g = Add(t,base) y = GridSample(x,g)"""
    base = np.stack(np.meshgrid(np.linspace(-1, 1, 2000), [-0.5, 0.5]), -1)[None]
    model = make(
        body, "float[1,2,2,2000] x", w=MIXER[:2, :2, None, None] / 500, base=base
    )
    x = RNG.standard_normal((1, 2, 2, 2000)).astype("f")
    (actual,) = run(runner, model, x, precision="f16")
    assert_allclose(actual, run_in_onnx_runtime(model, x)[0], atol=5e-3)


def test_batch_norm_with_a_large_variance_narrows():
    body = "a = MatMul(x,w) n = BatchNormalization(a,g,g,v,v) y = MatMul(n,w)"
    model = make(body, w=MIXER, g=np.ones(8), v=np.full(8, 3e3) + np.arange(8) * 100)
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(np.full(8, 1e6, "f"), "u")
    )
    model.graph.node[1].input[4] = "u"
    assert count_narrow_products(model) == (2, 2)


FILTER = {
    "k": np.full((8, 8, 3, 3), 30.0),
    "d": np.full((8, 1, 3, 3), 300.0),
    "six": 6.0,
}
IMAGES = "float[2,8,5,7] x"
OVERFLOWS = {
    "matmul": "[hot] a = MatMul(x,v) y = Sigmoid(a)",
    "convolution": "[hot] a = Conv(x,k) y = Min(a,six)",
    "transposed": "[hot] a = Conv(x,k) t = Transpose(a) y = Tanh(t)",
    "depthwise": "[hot] a = Conv<group=8>(x,d) y = Min(a,six)",
    "class": "[hot] a = Conv(x,k) y = ArgMax<axis=1>(a)",
    "operand": "a = Mul(x,big) [hot] b = Conv(a,small) y = Tanh(b)",
    "pooled": """a = Conv(x,small) [hot] b = Mul(a,big)
        y = MaxPool<kernel_shape=[2,2]>(b)""",
}


def make_overflow(name):
    return make(
        OVERFLOWS[name],
        IMAGES,
        v=np.full((7, 7), 300.0),
        big=1000.0,
        small=np.full((8, 8, 1, 1), 0.125) + EYE[..., None, None] / 64,
        **FILTER,
    )


@pytest.mark.parametrize("name", OVERFLOWS)
def test_an_overflow_is_an_error(runner, name):
    module = warpfold.compile(
        make_overflow(name).SerializeToString(), target=runner.target, precision="f16"
    )
    x = np.full((2, 8, 5, 7), 0.01, "f")
    module(x)
    x[1, :, 2:, 4:] = 100
    with pytest.raises(warpfold.Error, match=r"overflows f16 at .*'hot'"):
        module(x)
    # The module goes on, and passes NaN as the model does.
    x[1, :, 2:, 4:] = np.nan
    module(x)


@pytest.mark.sanitizer
@pytest.mark.seeds(2)
@pytest.mark.parametrize("batch", ["3", "N"])
def test_a_norm_that_is_read_in_part_is_tested_whole(runner, case, batch):
    tokens, width = case.rng.randint(2, 50), case.rng.randint(300, 800)
    body = """a = MatMul(x,eye) [hot] n = LayerNormalization(a,gain)
        y = Gather<axis=1>(n,first)"""
    weights = {"eye": np.eye(width), "gain": np.full(width, 4000.0), "first": 0}
    model = make(body, f"float[{batch},{tokens},{width}] x", **weights)
    module = warpfold.compile(
        model,
        target=runner.target,
        precision="f16",
        shapes={"x": ("N=1..64" if batch == "N" else 3, tokens, width)},
    )
    x = np.random.default_rng(width).standard_normal((3, tokens, width), "f")
    assert_allclose(module(x), run_in_onnx_runtime(model, x)[0], atol=30)
    x[2, -1, case.rng.randrange(width)] = 10_000
    with pytest.raises(warpfold.Error, match=r"overflows f16 at .*'hot'"):
        module(x)


@pytest.mark.parametrize("name", ["hot", "h*"])
def test_a_named_node_stays_in_f32(runner, name):
    body = f"""a = MatMul(x,w) [hot] b = MatMul(a,big) h = Add(a,b)
        {RMS_NORM} y = MatMul(n,w)"""
    model, x = make(body, big=MIXER * 3000, **CONSTANTS), X * 100
    with pytest.raises(warpfold.Error, match="overflows"):
        run(runner, model, x, precision="f16")
    (actual,) = run(runner, model, x, precision="f16", keep_f32=[name])
    assert_allclose(actual, run_in_onnx_runtime(model, x)[0], atol=1e-2)
    assert count_narrow_products(model, ("keep-f32", name)) == (2, 3)


def test_an_unknown_node_cannot_be_kept():
    model = make("y = MatMul(x,w)", w=MIXER).SerializeToString()
    with pytest.raises(warpfold.Error, match="cannot keep 'typo'"):
        warpfold.compile(model, precision="f16", keep_f32=["typo"])


def test_the_models_own_infinities_are_no_overflow(runner):
    body = "s = MatMul(x,w) z = Add(s,b) h = Cast<to=10>(z) y = Cast<to=1>(h)"
    model = make(body, w=MIXER, b=MASK * LOWEST)
    (actual,) = run(runner, model, X, precision="f16")
    assert (np.isinf(actual) == (MASK > 0)).all()


def check(tmp_path, model, x, *options):
    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x)
    files = tmp_path / "m.onnx", f"--input={tmp_path / 'x.npy'}"
    return run_tool("warpfold-run", *files, "--check", *options)


@pytest.mark.parametrize("precision", ["f16", "bf16"])
@pytest.mark.parametrize("end", ["Softmax", "ArgMax<axis=1>"])
def test_check_passes_what_is_merely_rounded(tmp_path, precision, end):
    layers = (
        f"a{i} = MatMul(x{i},w) t{i} = Tanh(a{i}) x{i + 1} = Add(x{i},t{i})"
        for i in range(20)
    )
    model = make(f"{' '.join(layers)} y = {end}(x20)", "float[512,8] x0", w=MIXER / 4)
    x = np.random.default_rng(1).standard_normal((512, 8)).astype("f")
    result = check(tmp_path, model, x, f"--precision={precision}")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("body", "x", "fault"),
    [
        (
            "a = MatMul(x,w) [bad] b = MatMul(a,big) y = Softmax(b)",
            X * 300,
            "inf in place of",
        ),
        (
            "a = MatMul(x,eye) [bad] b = Sub(a,level) y = MatMul(b,w)",
            X + 3000,
            "its error is",
        ),
    ],
)
def test_check_names_the_first_wrong_node(tmp_path, body, x, fault):
    model = make(body, big=EYE * 1000, level=3000.0, **CONSTANTS)
    result = check(tmp_path, model, x, "--precision=f16", f"--output={tmp_path}/y.npy")
    assert result.returncode == 1
    assert "differs from the f32 model is 'bad'" in result.stderr
    assert fault in result.stderr
    assert not (tmp_path / "y.npy").exists()


def test_a_folded_constant_outlives_the_import(tmp_path):
    """Weights past a mebibyte pass by reference from the importer to the compiler."""
    model = parse("""g (float[1,256] x) => (y) {
      bias = Neg(b)  product = MatMul(x, w)  y = Add(product, bias) }""")
    rng = np.random.default_rng(0)
    w, b = rng.standard_normal((256, 4096), "f"), rng.standard_normal(4096, "f")
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, [w, b], "wb"))
    onnx.save(model, tmp_path / "m.onnx")
    flags = "--precision=f16", "--target=host", "-o", tmp_path / "m.wfm"
    # glibc then overwrites what is freed.
    run_tool("warpfold-compile", tmp_path / "m.onnx", *flags, MALLOC_PERTURB_="165")
    y = warpfold.load(tmp_path / "m.wfm")(np.zeros((1, 256), "f"))
    np.testing.assert_allclose(y[0], -b, rtol=1e-3, atol=1e-6)
