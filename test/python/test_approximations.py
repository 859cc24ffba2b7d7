"""Activations that are approximated in 16 bits, on every number of those types."""

import pytest
import torch
import torch.nn.functional as F

import warpfold
from backend_harness import compile_strictly
from onnx_models import make_node_model, parse, run
from warpfold._compiler import emit

FUNCTIONS = {"Gelu": F.gelu, "Sigmoid": torch.sigmoid, "Silu": F.silu}


def list_numbers(dtype):
    return torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)


def check(name, x, actual):
    """Rounding alone may cost half of `eps`."""
    expected = FUNCTIONS[name](x.double())
    rtol = torch.finfo(x.dtype).eps * 0.65
    torch.testing.assert_close(
        actual.double(), expected, rtol=rtol, atol=6e-8, equal_nan=True
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_pytorch(device, name, dtype):
    x = list_numbers(dtype)
    check(name, x, compile_strictly(lambda x: FUNCTIONS[name](x))(x.to(device)).cpu())


@pytest.mark.parametrize("name", ["Gelu", "Sigmoid"])
def test_onnx(runner, name):
    x = list_numbers(torch.float16)
    (actual,) = run(runner, make_node_model(name, [x.numpy()], 22), x.numpy())
    check(name, x, torch.from_numpy(actual))


def test_a_gelu_of_small_ops_is_approximated_under_precision(runner):
    model = parse("""g (float[N,1] x) => (y) <float[1,1] w = {1},
        float root = {1.4142135}, float one = {1}, float half = {0.5}> {
        a = MatMul(x, w)  b = Div(a, root)  [erf] c = Erf(b)  d = Add(c, one)
        e = Mul(a, d)  y = Mul(e, half) }""").SerializeToString()
    x = list_numbers(torch.float16)
    x = x[x.isfinite()][:, None]
    options = {"precision": "f16", "shapes": {"N": len(x)}}
    module = warpfold.compile(model, target=runner.target, **options)
    check("Gelu", x, torch.from_numpy(module(x.float().numpy())))
    importing = ("precision", "f16"), ("shape", "N=64")
    for kept in [], [("keep-f32", "erf")]:
        ptx = emit(model, [*importing, *kept], target="sm_80", emit="ptx")
        assert (b"0fBF93383B" in ptx) != bool(kept)


def test_precision_keeps_the_approximations_of_a_model_in_16_bits():
    model = make_node_model("Gelu", [torch.zeros(64).half().numpy()], 22)
    options = [("precision", "f16")]
    ptx = emit(model.SerializeToString(), options, target="sm_80", emit="ptx")
    assert b"0fBF93383B" in ptx


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize(
    ("name", "sign"), [("Gelu", "0fBF93383B"), ("Sigmoid", "rcp.approx")]
)
def test_only_16_bits_are_approximated(name, sign, dtype):
    """That number is a coefficient of the approximate `erfc`."""
    model = make_node_model(name, [torch.zeros(64, dtype=dtype).numpy()], 22)
    ptx = emit(model.SerializeToString(), target="sm_80", emit="ptx").decode()
    assert (sign in ptx) == (dtype == torch.float16)
