"""A wide window becomes a loop, so its code is no larger than a narrow one's."""

import pytest
import torch

import dialect
from dialect import Graph, Sampling, Window
from warpfold._compiler import emit

SHAPE = (2, 8, 800, 800)


def _input(shape, order):
    return Graph().input(shape, torch.float32, order)


def _window(size):
    return Window([2, 3], [size, size], [2, 2])


def _pool(kind):
    return lambda size, order: dialect.pool(kind, _input(SHAPE, order), _window(size))


def _max_pool_indices(size, order):
    return dialect.max_pool_with_indices(_input(SHAPE, order), _window(size), [2, 3])[1]


def _average_pool_grad(size, order):
    dy = _input(_window(size).result_shape(SHAPE), order)
    return dialect.pool_grad("average", dy, _window(size), SHAPE)


def _max_pool_grad(size, order):
    dy = _input(_window(size).result_shape(SHAPE), order)
    x = dy.graph.input(SHAPE, dy.dtype, order)
    return dialect.pool_grad("max", dy, _window(size), SHAPE, x=x)


def _col2im(size, order):
    shape = (1, 2, 270, 270)
    window = _window(size)
    columns = _input((*window.result_shape(shape), window.taps), (*order, 4))
    return dialect.col2im(columns, window, shape)


def _shrink(factor, order):
    sampling = Sampling([2, 3], [800 // factor] * 2, mode="cubic", antialias=True)
    return dialect.resample(_input(SHAPE, order), sampling)


def _enlarge_grad(factor, order):
    sampling = Sampling([2, 3], [800, 800], mode="linear")
    small = (2, 8, 800 // factor, 800 // factor)
    return dialect.resample_grad(_input(SHAPE, order), sampling, small)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)], ids=["nchw", "nhwc"])
@pytest.mark.parametrize(
    ("build", "wide"),
    [
        pytest.param(_pool("max"), 255, id="max_pool"),
        pytest.param(_pool("average"), 255, id="average_pool"),
        pytest.param(_max_pool_indices, 255, id="max_pool_indices"),
        pytest.param(_average_pool_grad, 255, id="average_pool_grad"),
        pytest.param(_max_pool_grad, 255, id="max_pool_grad"),
        pytest.param(_col2im, 255, id="col2im"),
        pytest.param(_shrink, 100, id="shrink"),
        pytest.param(_enlarge_grad, 100, id="enlarge_grad"),
    ],
)
def test_code_does_not_grow_with_the_window(build, wide, order):
    def measure(size):
        result = build(size, order)
        return len(emit(result.graph.text(result), target="sm_90a", emit="ptx"))

    # Each size gets its own tiles, so sizes differ, but all keep to one budget.
    # Unrolled, the widest windows would take megabytes.
    assert max(measure(size) for size in (5, wide // 8, wide)) < 160_000
