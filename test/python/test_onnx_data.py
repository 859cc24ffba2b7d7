"""Bad indices, scales that were rounded, and fresh random numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import warpfold
from onnx_models import make_node_model, parse, run, run_in_onnx_runtime

IMAGE = np.arange(16, dtype="f").reshape(1, 1, 4, 4)


def compile_text(runner, text, **options):
    model = parse(text).SerializeToString()
    return warpfold.compile(model, target=runner.target, **options)


@pytest.mark.parametrize("kind", ["int32", "int64"])
@pytest.mark.parametrize("operator", ["Gather", "GatherElements"])
@pytest.mark.parametrize("bad", [5, -6, 2**31 - 1])
def test_an_index_out_of_range(runner, operator, kind, bad):
    text = f"g (float[n] x, {kind}[m] i) => (y) {{[look] y = {operator}(x,i)}}"
    module = compile_text(runner, text, shapes={"n": "1..9", "m": "1..300"})
    x, indices = np.arange(5, dtype="f"), np.resize([4, -5, 0], 257).astype(kind)
    with pytest.raises(warpfold.Error, match=f"'look': {operator}: .* out of range"):
        module(x, np.append(indices, np.array(bad, kind)))
    assert_array_equal(module(x, indices), x[indices])


def test_constant_indices_cost_no_check(runner):
    model = make_node_model("Gather", [IMAGE, [3, -4]], 19, axis=2)
    report = warpfold._compiler.emit(model.SerializeToString(), emit="wf")
    assert b"wf.check" not in report
    with pytest.raises(warpfold.Error, match="out of range for an axis of 4"):
        run(runner, make_node_model("Gather", [IMAGE, [3, 4]], 19, axis=2), IMAGE)


def test_unpooling_to_no_place(runner):
    indices = np.full((1, 1, 4, 4), 64)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    model = make_node_model("MaxUnpool", [IMAGE, indices], 19, **window)
    with pytest.raises(warpfold.Error, match=r"MaxUnpool: .* out of range"):
        run(runner, model, IMAGE)


@pytest.mark.parametrize("operator", ["Div", "Mod"])
def test_an_integer_divided_by_zero(runner, operator):
    text = f"g (int32[3] a, int32[3] b) => (y) {{y = {operator}(a,b)}}"
    module, a = compile_text(runner, text), np.int32([7, 8, 9])
    module(a, a)
    with pytest.raises(warpfold.Error, match="divided by zero"):
        module(a, a - 9)


def test_a_mean_of_integers_does_not_overflow(runner):
    x = np.full((2, 5), 2**30 + 1, np.int32)
    (y,) = run(runner, make_node_model("ReduceMean", [x, [1]], 19), x)
    assert y.tolist() == [[2**30 + 1]] * 2


@pytest.mark.seeds(30)
def test_resize_by_a_rounded_scale(runner, seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((1, 1, *rng.choice([30, 100, 300, 640], 2))).astype("f")
    scales = np.float32([1, 1, *rng.integers(1, 24, 2) / rng.choice([3, 7, 10])])
    opset, mode = rng.choice([10, 19]), rng.choice(["nearest", "nearest", "linear"])
    inputs, attributes = [x, scales], {}
    if opset == 19:
        inputs = [x, None, scales]
        attributes = {
            "coordinate_transformation_mode": rng.choice(["asymmetric", "half_pixel"]),
            "nearest_mode": rng.choice(["floor", "ceil", "round_prefer_ceil"]),
        }
    model = make_node_model("Resize", inputs, opset, mode=mode, **attributes)
    (actual,), (expected,) = run(runner, model, x), run_in_onnx_runtime(model, x)
    assert_allclose(actual, expected, atol=1e-5 * (mode == "linear"))


def test_a_rounded_scale_beside_a_symbolic_axis(runner):
    text = """g (float[n,1,h,640] x) => (y) <float[4] s = {1, 1, 2, 0.7}>
        {y = Resize(x,,s)}"""
    module = compile_text(runner, text, shapes={"n": "1..4", "h": "1..8"})
    x = np.random.default_rng(0).standard_normal((2, 1, 3, 640)).astype("f")
    assert_array_equal(module(x), run_in_onnx_runtime(parse(text), x)[0])


def draw_thrice(module):
    runs = np.array([module(np.zeros(64, "f")) for _ in range(3)])
    assert len(np.unique(runs)) == runs.size
    return runs


NOISE = (
    "g (float[64] x) => (a, b) {{a = RandomNormalLike{}(x) b = RandomUniformLike{}(x)}}"
)


def test_each_run_and_module_draws_anew(runner):
    first, second = (compile_text(runner, NOISE.format("", "")) for _ in range(2))
    assert not np.isin(draw_thrice(first), draw_thrice(second)).any()
    first.seed(7)
    second.seed(7)
    assert_array_equal(draw_thrice(first), draw_thrice(second))


def test_a_nodes_seed_repeats_its_sequence(runner):
    text = NOISE.format("<seed=1.0>", "<seed=2.0>")
    first, second = (compile_text(runner, text) for _ in range(2))
    assert_array_equal(draw_thrice(first), draw_thrice(second))


def test_a_long_chain_compiles(runner):
    body = " ".join(f"a{i} = Add(v{i},v0) v{i + 1} = Tanh(a{i})" for i in range(550))
    model = parse(f"g (float[8,256] v0) => (v550) {{{body}}}")
    x = np.random.default_rng(0).standard_normal((8, 256)).astype("f")
    (actual,), (expected,) = run(runner, model, x), run_in_onnx_runtime(model, x)
    assert_allclose(actual, expected, atol=1e-3)
