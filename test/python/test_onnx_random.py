"""Nodes with random attributes, against ONNX Runtime."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

from onnx_models import make_node_model, run, run_in_onnx_runtime


class Draw(random.Random):
    def integers(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def tensor(self, *shape):
        generator = np.random.default_rng(self.getrandbits(32))
        return generator.normal(size=shape).astype(np.float32)

    def images(self, channels=2):
        return self.tensor(2, channels, *self.integers(self.randint(1, 3), 7, 10))

    def window(self, rank):
        size = self.integers(rank, 2, 3)
        window = {"kernel_shape": size, "strides": self.integers(rank, 1, 2)}
        # ONNX Runtime has no dilated SAME padding.
        if self.random() < 0.3:
            return window | {"auto_pad": self.choice(["SAME_UPPER", "SAME_LOWER"])}
        pads = [self.randrange(extent) for extent in size * 2]
        return window | {"pads": pads, "dilations": self.integers(rank, 1, 2)}


def pool(draw):
    x = draw.images()
    operator, attributes = draw.choice(
        [
            ("MaxPool", {"outputs": 2, "storage_order": draw.randint(0, 1)}),
            ("AveragePool", {"count_include_pad": draw.randint(0, 1)}),
            ("LpPool", {"p": draw.randint(1, 3)}),
        ]
    )
    attributes |= draw.window(x.ndim - 2) | {"ceil_mode": draw.randint(0, 1)}
    return operator, [x], attributes


def convolution(draw):
    groups, inputs, outputs = draw.integers(3, 1, 3)
    x = draw.images(groups * inputs)
    window = draw.window(x.ndim - 2) | {"group": groups}
    bias = draw.tensor(groups * outputs)
    if draw.random() < 0.5:
        weights = draw.tensor(groups * outputs, inputs, *window["kernel_shape"])
        return "Conv", [x, weights, bias], window
    weights = draw.tensor(groups * inputs, outputs, *window["kernel_shape"])
    if "pads" in window:
        window["output_padding"] = [*map(draw.randrange, window["strides"])]
    return "ConvTranspose", [x, weights, bias], window


def resize(draw):
    x = draw.tensor(1, 2, *draw.integers(2, 3, 9))
    coordinates = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    attributes = {
        "mode": draw.choice(["linear", "cubic"]),
        "coordinate_transformation_mode": draw.choice(coordinates),
    }
    if draw.random() < 0.5:
        return "Resize", [x, None, None, [1, 2, *draw.integers(2, 2, 14)]], attributes
    scales = np.float32([8, 8, *draw.integers(2, 11, 24)]) / 8
    return "Resize", [x, None, scales], attributes


def cut(draw):
    x = draw.images()
    axes = draw.sample(range(-x.ndim, 0), 2)
    if draw.random() < 0.5:
        steps = draw.choices([-3, -1, 1, 2], k=2)
        bounds = [draw.integers(2, -12, 12), draw.integers(2, -12, 12)]
        return "Slice", [x, *bounds, axes, steps], {}
    mode = draw.choice(["constant", "reflect", "edge", "wrap"])
    return "Pad", [x, draw.integers(2, -2, 2), np.float32(3), [-1]], {"mode": mode}


@pytest.mark.seeds(10)
@pytest.mark.parametrize("family", [pool, convolution, resize, cut])
def test_node(runner, family, seed):
    operator, inputs, attributes = family(Draw(seed))
    print(operator, [np.shape(x) for x in inputs], attributes)
    model = make_node_model(operator, inputs, 22, **attributes)
    expected = run_in_onnx_runtime(model, inputs[0])
    for actual, wanted in zip(run(runner, model, inputs[0]), expected, strict=True):
        assert_allclose(actual, wanted, rtol=1e-5, atol=2e-5, strict=True)
