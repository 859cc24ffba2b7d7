"""Pools, row norms and changes of layout that join a product's kernel."""

import itertools
import math
import os
from unittest import mock

import numpy as np
import pytest
import torch
from torch import nn

import dialect
import hard_data
import oracles
import warpfold
from dialect import Symbol, Window
from exact_networks import Network, list_fused, make_window
from harness import CANDIDATE_VARIABLE, Case, Runner
from kernel_lists import run_by_onnx
from onnx_models import parse
from translate import F
from warpfold._compiler import emit

HALVES = torch.float16, torch.bfloat16


def draw_plane(rng, rank, most, least=2):
    side = math.ceil(most ** (1 / rank))
    return [rng.randint(least, max(side, least + 2)) for _ in range(rank)]


def add_pool(network, kind, sizes):
    window = Window([*range(2, 2 + len(sizes))], sizes, sizes)
    name = f"{'max' if kind == 'max' else 'avg'}_pool{len(sizes)}d"
    expected = getattr(nn.functional, name)(network.expected.double(), sizes)
    network.case.expect(dialect.pool(kind, network.value, window), expected)


@pytest.mark.sanitizer
@pytest.mark.seeds(8)
@pytest.mark.parametrize("kind", ["max", "average"])
def test_a_pool_is_an_epilogue(ranked_runner, case, kind):
    rng = case.rng
    rank, batch = rng.choice([1, 2, 2, 2, 3]), rng.randint(1, 3)
    inputs, outputs = rng.choice([3, 16, 32, 72]), rng.choice([8, 24, 64, 136])
    most = ranked_runner.size.most / batch / max(inputs, outputs)
    shape = batch, inputs, *draw_plane(rng, rank, most, least=4)
    network = Network(case, shape, rng.choice(HALVES))
    network.convolve(outputs, make_window(rank, rng.choice([1, 3, 3])))
    if rng.random() < 0.3:
        network.add_residual()
    if rng.random() < 0.5:
        network.expect()
    sizes = [*rng.choices([2, 2, 2, 1], k=rank - 1), 2 if rank > 1 else 4]
    add_pool(network, kind, sizes)
    (kernel,) = list_fused(case.source)
    assert {"conv", "pool"} <= {*kernel}
    ranked_runner.check(case)


def test_a_pool_keeps_nan(ranked_runner, case):
    network = Network(case, (1, 16, 9, 11))
    network.convolve(16, make_window(2, 3))
    other, data = network.add_input(
        network.value.shape, case.random((1, 16, 9, 11), torch.float16, "special")
    )
    network.value, network.expected = network.value + other, network.expected + data
    add_pool(network, "max", [2, 2])
    assert len(list_fused(case.source)) == 1
    ranked_runner.check(case)


def test_a_pool_of_symbolic_size(runner, tmp_path, monkeypatch):
    def make():
        first, second = nn.Conv2d(3, 16, 3, padding=1), nn.Conv2d(16, 16, 3, padding=1)
        return nn.Sequential(first, nn.ReLU(), nn.MaxPool2d(2), second, nn.AvgPool2d(2))

    monkeypatch.setenv(CANDIDATE_VARIABLE, "1")
    bounds = {"N": "1..4", "C": "3", "H": "4..300", "W": "4..300"}
    kernels = run_by_onnx(make, (2, 3, 21, 34), runner, tmp_path / "m.onnx", **bounds)
    assert {"transpose", "conv", "pool"} <= {*kernels[0]}


def test_windows_that_overlap_stay_apart(case):
    network = Network(case, (1, 16, 9, 11))
    network.convolve(16, make_window(2, 3))
    window = Window([2, 3], [3, 3], [2, 2])
    case.results.append(dialect.pool("max", network.value, window))
    report = emit(case.source, target="sm_90a", report="text").decode()
    assert "the pool after it: only a maximum or an average" in report


@pytest.mark.seeds(3)
def test_maps_of_a_stored_result_are_an_epilogue(ranked_runner, case):
    """As in training, where a gradient needs the activation's input."""
    rows, depth, width = (8 * case.rng.randint(1, 20) for _ in range(3))
    x = case.random((rows, depth), torch.float16, "ties")
    weight = case.random((depth, width), torch.float16, "ties")
    bias = case.random((1, width), torch.float16, "ties")
    y = dialect.matmul(case.given(x), case.given(weight)) + case.given(bias)
    data = (x.double() @ weight.double() + bias).half()
    case.expect(y, data)
    shape = 2, rows // 2, width
    case.expect(y.reshape(*shape).clamp(-3, 3), data.view(shape).clamp(-3, 3))
    assert len(list_fused(case.source)) == 1
    ranked_runner.check(case)


@pytest.mark.sanitizer
@pytest.mark.seeds(3)
@pytest.mark.parametrize("kind", [k for k in hard_data.KINDS if k != "masked"])
def test_a_layer_norm_is_an_epilogue(ranked_runner, case, kind):
    rng, dtype = case.rng, case.rng.choice(HALVES)
    rows = rng.randint(2, 20_000 if ranked_runner.device == "cuda" else 150)
    rows = rng.choice([rows, Symbol(rows, min=1, max=1 << 20)])
    depth, width = 8 * rng.randint(1, 12), 8 * rng.randint(1, 24)
    # The product is exact, and without it constant rows stay constant.
    x = case.random((rows, depth), dtype, "ties")
    weight = case.random((depth, width), dtype, "ties") * rng.choice([0, 1])
    hard = hard_data.draw_hard(
        np.random.default_rng(rng.getrandbits(32)), (int(rows), width), kind
    )
    hard = torch.from_numpy(hard).clamp(-6e4, 6e4).to(dtype)
    y = dialect.matmul(case.given(x, shape=(rows, depth)), case.given(weight))
    y += case.given(hard, shape=(rows, width))
    data = (x.double() @ weight.double() + hard).to(dtype)
    if rng.random() < 0.5:
        case.expect(y, data)
    gain = case.random([width], torch.float32)
    normed = dialect.normalize(y.float(), [1], 1e-6) * case.given(gain)
    expected = torch.layer_norm(data.double(), [width], eps=1e-6) * gain
    case.expect_close(normed.to(dtype), expected, error=3e-4)
    (kernel,) = list_fused(case.source)
    assert {"matmul", "moments"} <= {*kernel}
    ranked_runner.check(case)


@pytest.mark.sanitizer
@pytest.mark.seeds(10)
def test_the_loaders_compute_an_image(ranked_runner, case):
    """It is bytes or floats, with its channels first or last, and is normalised."""
    rng, dtype = case.rng, case.rng.choice(HALVES)
    rank, channels = rng.choice([1, 2, 2, 2, 3]), rng.choice([1, 3, 3, 4])
    size = rng.choice([1, 3, 4, 7] if rank < 3 else [3])
    window = make_window(rank, size, rng.choice([1, 2, 2, 3]))
    shape = 2, channels, *draw_plane(rng, rank, ranked_runner.size.most / 64, least=4)
    data = torch.randint(5, shape, generator=case.generator)
    data = data.to(rng.choice([torch.uint8, torch.float32]))
    order = rng.choice([None, dialect.channels_last(rank + 2)])
    image = (case.given(data, order).float() - 2).to(dtype)
    weight = case.random((24, channels, *window.size), dtype, "ties")
    y = dialect.conv(image, case.given(weight, dialect.channels_last(rank + 2)), window)
    case.expect(F.relu(y), oracles.conv(data.double() - 2, weight, window, 1).relu())
    (kernel,) = (ops for ops in list_fused(case.source) if "conv" in ops)
    assert kernel.index("map") < kernel.index("conv")
    ranked_runner.check(case)


@pytest.mark.parametrize("target", ["host", "host_sm_90a", "cuda"])
@pytest.mark.parametrize("channels", [3, 16])
def test_an_overflow_in_a_prologue_is_an_error(target, channels, monkeypatch):
    if target == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    monkeypatch.setenv(CANDIDATE_VARIABLE, "1")
    numbers = ", ".join(str(1e-3 + i / 1e6) for i in range(8 * channels * 9))
    model = parse(f"""g (float16[2,9,11,{channels}] x) => (y)
        <float[8,{channels},3,3] w = {{{numbers}}}, float gain = {{300}}> {{
        wide = Cast<to=1>(x)  moved = Transpose<perm=[0,3,1,2]>(wide)
        [scale] a = Mul(moved, gain)  y = Conv<pads=[1,1,1,1]>(a, w) }}""")
    source = model.SerializeToString()
    kernels = list_fused(source, importing=[("precision", "f16")])
    (kernel,) = (ops for ops in kernels if "conv" in ops)
    assert kernel.index("map") < kernel.index("conv")
    target = None if target == "cuda" else target
    module = warpfold.compile(source, target=target, precision="f16")
    x = np.ones((2, 9, 11, channels), "e")
    assert np.isfinite(module(x)).all()
    x[1, 8, 10, 2] = 1000
    with pytest.raises(warpfold.Error, match="overflows f16"):
        module(x)


def find_sliding(source):
    """Returns the first two places in the ranking whose schedules slide."""

    def slides(place):
        with mock.patch.dict(os.environ, {CANDIDATE_VARIABLE: str(place)}):
            return b"slides = true" in emit(source, target="sm_90a", report="text")

    return [*itertools.islice(filter(slides, range(1, 100)), 2)]


@pytest.mark.sanitizer
@pytest.mark.seeds(6)
def test_taps_that_slide_over_registers(runner, key):
    case = Case(key)
    rng = case.rng
    rank, inputs = rng.choice([2, 2, 3]), rng.choice([16, 32, 48, 64])
    most = 300 if runner.name == "host" else 30_000
    network = Network(case, (2, inputs, *draw_plane(rng, rank, most, least=5)))
    window = make_window(rank, rng.choice([2, 3, 3, 5] if rank == 2 else [3]))
    network.convolve(rng.choice([16, 32, 64]), window)
    network.expect()
    places = find_sliding(case.source)
    assert places
    target = "host_sm_90a" if runner.name == "host" else None
    for place in places:
        Runner(runner.name, place, target=target).check(case)
