"""Softmax and the normalisations, written from small ops, against PyTorch."""

import math

import pytest
import torch

import draw
from dialect import Symbol
from harness import Case


def _image(case):
    rng = case.rng
    channels = rng.choice([2, 6, 8, 12, 32, 64])
    plane = [1 + draw.extent(rng, n) for n in rng.choice([[600], [24, 24], [6, 6, 6]])]
    shape = (case.batch or rng.randint(1, 3), channels, *plane)
    return case.input(shape, draw.float_type(rng), draw.order(rng, len(shape)))[0]


def _affine(case, shape, dtype):
    """Returns a weight and a bias, or nothing."""
    return [case.input(shape, dtype)[0] for _ in range(case.rng.choice([0, 2, 2]))]


def _softmax(case):
    rng, shape = case.rng, draw.shape(case)
    x, _ = case.input(shape, draw.float_type(rng), draw.order(rng, len(shape)))
    axis = rng.choice([-1, *draw.free_axes(case, x.rank)])
    name = rng.choice(["softmax", "softmax", "log_softmax"])
    case.expect_pytorch(lambda F, x: getattr(F, name)(x, axis), x)


def _layer_norm(case):
    x = _image(case)
    shape = x.shape[case.rng.choice([-1, *range(1, x.rank)]) :]
    case.expect_pytorch(
        lambda F, x, *affine: F.layer_norm(x, shape, *affine),
        x,
        *_affine(case, shape, x.dtype),
        error=1e-4 * (x.dtype != torch.float64),
    )


def _group_norm(case):
    x = _image(case)
    groups = math.gcd(x.shape[1], case.rng.choice([1, 2, 4, 32]))
    case.expect_pytorch(
        lambda F, x, *affine: F.silu(F.group_norm(x, groups, *affine)),
        x,
        *_affine(case, x.shape[1:2], x.dtype),
    )


def _instance_norm(case):
    x = _image(case)
    case.expect_pytorch(
        lambda F, x, y=None, z=None: F.instance_norm(x, weight=y, bias=z),
        x,
        *_affine(case, x.shape[1:2], x.dtype),
    )


_LAYERS = {
    "softmax": _softmax,
    "layer": _layer_norm,
    "group": _group_norm,
    "instance": _instance_norm,
}


@pytest.mark.seeds(10)
@pytest.mark.parametrize("name", _LAYERS)
def test_layer(any_runner, case, name):
    _LAYERS[name](case)
    any_runner.check(case)


@pytest.mark.seeds(2)
@pytest.mark.parametrize("name", _LAYERS)
def test_layer_with_a_symbolic_batch(any_runner, key, name):
    for extent in 1, 3:
        case = Case(key, batch=Symbol(extent, min=1, max=64))
        _LAYERS[name](case)
        any_runner.check(case)


def test_softmax_of_large_and_masked_scores(any_runner, case):
    data = case.random((5, 77), torch.float32) * 1e4
    data[1, ::2] = data[2] = -math.inf
    data[3, 70] = math.nan
    case.expect_pytorch(lambda F, x: F.softmax(x, -1), case.given(data))
    any_runner.check(case)


def test_a_row_that_does_not_fit_on_chip(any_runner, case):
    x, _ = case.input((2, 70_001), torch.float32)
    case.expect_pytorch(lambda F, x: F.log_softmax(x, -1), x)
    case.expect_pytorch(lambda F, x: F.layer_norm(x, [70_001]), x)
    any_runner.check(case)


def test_a_large_mean_does_not_swamp_the_variance(any_runner, case):
    x = case.given(case.random((4, 1000), torch.float32) + 1000)
    case.expect_pytorch(lambda F, x: F.layer_norm(x, [1000]), x, error=1e-3)
    any_runner.check(case)
