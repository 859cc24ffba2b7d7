"""A number beside a 16-bit tensor is rounded where eager's kernel rounds it."""

import pytest
import torch
import torch.nn.functional as F

from backend_harness import compile_strictly

aten = torch.ops.aten

halves = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)


def _combine(x, s):
    return {
        "x % s": x % s,
        "s % x": s % x,
        "fmod": x.fmod(s),
        "x // s": x // s,
        "s // x": s // x,
        "trunc": x.div(s, rounding_mode="trunc"),
        "x + s": x + s,
        "s - x": s - x,
        "x * s": x * s,
        "x / s": x / s,
        "x == s": x == s,
    }


def _activate(x, s):
    return {
        "threshold": F.threshold(x, s, 5),
        "its gradient": aten.threshold_backward(x, x, s),
        "hardtanh": F.hardtanh(x, -s, s),
        "hardtanh's gradient": aten.hardtanh_backward(x, x, -s, s),
        "hardshrink": F.hardshrink(x, s),
        "nearly a cube": x**3.0001,
    }


def _compare(function, x, s):
    torch.testing.assert_close(
        compile_strictly(function)(x, s),
        function(x, s),
        rtol=2 * torch.finfo(x.dtype).eps,
        atol=0,
        equal_nan=True,
    )


def _make_multiples(step, device, dtype):
    return (torch.arange(-30, 31, device=device) * step).to(dtype)


@halves
@pytest.mark.parametrize("function", [_combine, _activate])
@pytest.mark.parametrize("number", [0.3, 0.7])
def test_a_number(device, dtype, function, number):
    _compare(function, _make_multiples(number, device, dtype), number)


@halves
@pytest.mark.parametrize("kind", ["on_cpu", "on_device", "same_type", "integers"])
def test_a_tensor(device, dtype, kind):
    x = _make_multiples(2049 if kind == "integers" else 0.3, device, dtype)
    operands = {
        "on_cpu": torch.tensor(0.3),
        "on_device": torch.tensor(0.3, device=device),
        "same_type": torch.full_like(x, 0.3),
        "integers": torch.full_like(x, 2049, dtype=torch.int64),
    }
    _compare(_combine, x, operands[kind])
