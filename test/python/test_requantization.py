"""Graphs from bytes to bytes, against ONNX's reference.

Their scales are powers of two, so ties are common and every byte must be equal.
"""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from kernel_lists import list_kernels
from onnx_models import parse, run

_NAMES = {"i1": "int8", "u1": "uint8"}

# Each gives the floats `f` that are quantised last.
_BODIES = {
    "copy": "f = Identity(a)",
    "sum": "f = Add(a, b)",
    "relu": "s = Add(a, b) f = Relu(s)",
    "pool": "f = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(a)",
    "concat": "f = Concat<axis=1>(a, b)",
    "residual": """w = DequantizeLinear(wq, ws) c = Conv(b, w)
        cq = QuantizeLinear(c, cs, cz) cd = DequantizeLinear(cq, cs, cz)
        f = Add(cd, a)""",
}


def make_model(rng, body, dtype, is_same=False):
    """With `is_same`, the result has the scale and the zero point of `x`."""
    kind, info = _NAMES[dtype], np.iinfo(dtype)
    model = parse(
        f"""g ({kind}[2,32,9,8] x, {kind}[2,32,9,8] r) => (y) {{
          a = DequantizeLinear(x, xs, xz)
          b = DequantizeLinear(r, rs, rz)
          {_BODIES[body]}
          y = QuantizeLinear(f, {"xs, xz" if is_same else "ys, yz"})
        }}""",
        opset=21,
    )
    ends = [info.min, info.min + 1, info.max, (info.min + info.max + 1) // 2]
    tensors = {"wq": rng.integers(-2, 3, (32, 32, 1, 1), "i1"), "ws": np.float32(0.5)}
    for name, power in ("x", -1), ("r", -2), ("c", 1), ("y", 0):
        tensors[f"{name}s"] = np.float32(2.0 ** (power + rng.integers(2)))
        zeros = [*ends, *rng.integers(info.min, info.max, 4)]
        tensors[f"{name}z"] = np.array(rng.choice(zeros), dtype)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(tensor), name)
        for name, tensor in tensors.items()
    )
    return model


@pytest.mark.sanitizer
@pytest.mark.seeds(3)
@pytest.mark.parametrize("dtype", _NAMES)
@pytest.mark.parametrize("body", _BODIES)
def test_ties_and_saturation(runner, case, body, dtype):
    rng, info = np.random.default_rng(case.rng.getrandbits(32)), np.iinfo(dtype)
    model = make_model(rng, body, dtype, is_same=rng.random() < 0.3)
    x, r = rng.integers(info.min, info.max, (2, 2, 32, 9, 8), dtype, endpoint=True)
    (expected,) = ReferenceEvaluator(model).run(None, {"x": x, "r": r})
    np.testing.assert_array_equal(run(runner, model, x, r)[0], expected)


@pytest.mark.parametrize("dtype", _NAMES)
def test_attention_quantises_its_result(runner, case, dtype):
    """Equal scores make each result the mean of 16 whole numbers."""
    kind = _NAMES[dtype]
    model = parse(
        f"""g (float[2,3,40,32] q, float[2,3,32,16] k, float[2,3,16,32] v) => (y)
          <float scale = {{0.25}}, {kind} zero = {{5}}, int64[3] shape = {{2,40,96}}> {{
          s = MatMul(q, k)  p = Softmax(s)  a = MatMul(p, v)
          t = Transpose<perm=[0,2,1,3]>(a)  r = Reshape(t, shape)
          y = QuantizeLinear(r, scale, zero)
        }}"""
    )
    rng = np.random.default_rng(case.rng.getrandbits(32))
    q, k = np.ones((2, 3, 40, 32), "f4"), np.zeros((2, 3, 32, 16), "f4")
    v = rng.integers(-100, 100, (2, 3, 16, 32)).astype("f4")
    (expected,) = ReferenceEvaluator(model).run(None, {"q": q, "k": k, "v": v})
    (actual,) = run(runner, model, q, k, v, precision="f16")
    np.testing.assert_array_equal(actual, expected)
    kernels = list_kernels(model.SerializeToString(), [("precision", "f16")])
    assert "softmax" in kernels[-1]


@pytest.mark.parametrize("scale", [14, 30])
@pytest.mark.parametrize("activation", ["Identity", "Gelu"])
def test_ties_after_a_product_in_16_bits(runner, activation, scale):
    """Whole numbers pass unchanged, and the scale has no exact reciprocal."""
    model = parse(
        f"""g (float[256,1] x) => (y)
          <float[1,1] w = {{0.5}}, float scale = {{{scale}}}, int8 zero = {{0}}> {{
          p = MatMul(x, w)  f = {activation}(p)  y = QuantizeLinear(f, scale, zero)
        }}"""
    )
    x = np.arange(-128, 128, dtype="f4")[:, None] * scale
    (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
    (actual,) = run(runner, model, x, precision="f16")
    np.testing.assert_array_equal(actual, expected)


def test_a_max_pool_converts_nothing(tmp_path):
    model = make_model(np.random.default_rng(0), "pool", "i1", is_same=True)
    onnx.save(model, tmp_path / "pool.onnx")
    assert list_kernels(tmp_path / "pool.onnx") == [["pool"]]
