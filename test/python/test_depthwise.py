"""Depthwise kernels under schedules that small tensors would seldom be given."""

import itertools
import math
import re

import pytest
import torch

import layers
from dialect import Window
from harness import Case, Runner
from layers import OPS, Layer, Product, draw_layer, draw_precision
from warpfold._compiler import emit

each_op = pytest.mark.parametrize("op", OPS)
each_order = pytest.mark.parametrize(
    "order", [(0, 1, 2, 3), (0, 2, 3, 1)], ids=["nchw", "nhwc"]
)


def draw_product(case, op, size=layers.SMALL, layer=None, **options):
    layer = layer or draw_layer(case, size, "depthwise")
    product = Product(case, op, layer, draw_precision(case.rng), **options)
    case.expect_close(product.value, product.expected, product.error)


class Stage:
    """A graph after the tensor passes, and its depthwise op."""

    def __init__(self, source):
        self.text = emit(source, emit="wf").decode()
        self._op = re.search(r"(%\w+) = wf\.depthwise.*", self.text)
        self.ends_fusion = self.text[self._op.end() :].split()[:2] == [
            "wf.yield",
            self._op[1],
        ]
        self.input_shape, self.second_shape, self.shape = (
            [*map(int, extents.split("x"))]
            for extents in re.findall(r"tensor<([\dx]+)x\w+>", self._op[0])
        )

    def get(self, name, default=None):
        found = re.search(rf"{name} = \[?([\d, ]+)", self._op[0])
        return [*map(int, found[1].split(","))] if found else default

    def check(self, runner, case, tile, step):
        """Runs the op in a loop schedule."""
        fusion = self.text.rindex("wf.fusion", 0, self._op.start())
        types = self.text.index(" : (", fusion)
        head = self.text[fusion:types].partition("{")[0]
        steps = f", step = {step}" if step else ""
        schedule = f"{{schedule = #wf.depthwise<threads = 64, tile = {tile}{steps}>}}"
        text = f"{self.text[:fusion]}{head} {schedule}{self.text[types:]}"
        compile_text = runner.compile
        runner.compile = lambda _: compile_text(text)
        runner.check(case)


def draw_stages(key, op):
    """Yields cases in which nothing follows the depthwise op in its kernel."""
    for attempt in itertools.count():
        case = Case(f"{key} {attempt}")
        draw_product(case, op, infinities=case.rng.choice([0, 0, 2]))
        stage = Stage(case.source)
        if stage.ends_fusion and math.prod(stage.get("size")) <= 49:
            yield case, stage


def draw_tile(rng, shape, limit):
    while True:
        tile = [min(rng.choice([1, 1, 2, 3, 4, 8]), extent) for extent in shape]
        if math.prod(tile) <= limit:
            return tile


@pytest.mark.sanitizer
@pytest.mark.seeds(10)
@pytest.mark.parametrize("op", ["forward", "input_grad"])
def test_march(runner, key, op):
    for case, stage in draw_stages(key, op):
        rng, axes = case.rng, stage.get("axes")
        which = rng.randrange(len(axes))
        stride = stage.get("strides", [1] * len(axes))[which]
        step = draw_tile(rng, stage.shape, 6)
        rows = rng.choice([1, 1, 2]) * (stride if op == "input_grad" else 1)
        most = stage.shape[axes[which]] // rows
        has_rows = op == "forward" or stage.input_shape[axes[which]] > 1
        if most > 1 and has_rows:
            break
    tile = [*step]
    step[axes[which]] = rows
    tile[axes[which]] = rows * rng.choice([most, rng.randint(2, most)])
    stage.check(runner, case, tile, step)


@pytest.mark.seeds(5)
@pytest.mark.parametrize("op", ["forward", "input_grad"])
def test_tiles_that_need_not_divide_the_image(runner, key, op):
    case, stage = next(draw_stages(key, op))
    stage.check(runner, case, draw_tile(case.rng, stage.shape, 24), None)


@pytest.mark.sanitizer
@pytest.mark.seeds(10)
def test_patches_of_the_filter_gradient(runner, key):
    case, stage = next(draw_stages(key, "filter_grad"))
    weights = [*stage.shape]
    del weights[stage.get("part_axis")[0]]
    summed = [
        extent if axis in stage.get("axes") or weights[axis] == 1 else 1
        for axis, extent in enumerate(stage.second_shape)
    ]
    tile, patch = draw_tile(case.rng, stage.shape, 32), draw_tile(case.rng, summed, 16)
    stage.check(runner, case, tile, patch)


@pytest.mark.seeds(4)
@each_op
def test_any_place_in_the_ranking(runner, case, op):
    draw_product(case, op)
    for place in case.rng.sample(range(500), 2):
        Runner(runner.name, place).check(case)


@pytest.mark.parametrize(
    ("plane", "size"), [((300,), (127,)), ((20, 17), (13, 13)), ((6, 7, 8), (5, 5, 5))]
)
@each_op
def test_a_window_too_large_to_unroll(runner, case, op, plane, size):
    pads, ones = [n // 2 for n in size], [1] * len(size)
    window = Window([*range(2, 2 + len(size))], [*size], ones, ones, pads, pads)
    image = (2, 6, *plane)
    draw_product(case, op, layer=Layer(image, (6, 1, *size), image, window, 6))
    runner.check(case)


@pytest.mark.seeds(2)
@each_order
def test_neighbours_join_the_kernels(runner, case, order):
    x, _ = case.input((2, 12, 18, 21), torch.float32, order)
    first, _ = case.input((12, 1, 3, 3), torch.float32)
    second, _ = case.input((24, 1, 5, 5), torch.float32)
    bias, _ = case.input((24,), torch.float32)

    def block(F, x, first, second, bias):
        y = F.conv2d(F.pad(F.relu(x), (1, 1, 1, 1)), first, None, 1, 0, 1, 12)
        return F.relu(F.conv2d(F.relu(y + x), second, bias, 2, 2, 1, 12))

    case.expect_pytorch(block, x, first, second, bias)
    runner.check(case)
    assert emit(case.source, emit="wf").count(b"= wf.fusion") == 2
