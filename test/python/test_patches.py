"""Chains of pointwise and depthwise convolutions, against PyTorch in f64."""

import math
import os
from unittest import mock

import numpy as np
import pytest
import torch
from torch import nn

import dialect
import warpfold
from dialect import Symbol
from exact_networks import Network, count_links, make_window
from harness import CANDIDATE_VARIABLE, Case, Runner, as_bytes
from kernel_lists import list_kernels, run_by_onnx
from onnx_models import parse
from ranked import on_a_gpu
from warpfold._compiler import emit

# Each letter is a pointwise or a depthwise convolution.
FORMS = "pdp", "pd", "dp", "pp"


def draw_network(case, form, size, adds_residual=True):
    rng = case.rng
    rank, batch = rng.choice([1, 2, 2, 2, 3]), rng.choice([1, 2, 3, 5])
    inputs, outputs = rng.choices([8, 16, 24, 40, 64, 96, 160], k=2)
    hidden = rng.choice([8, 24, 32, 48, 72, 96, 144, 200])
    taps = rng.choice([2, 3, 3, 3, 5, 7] if rank < 3 else [2, 3])
    pads = rng.choice([None, None, [rng.randint(0, 3), rng.randint(0, 3)]])
    window = make_window(
        rank, taps, rng.choice([1, 1, 2, 3]), rng.choice([1, 1, 1, 2]), pads
    )
    side = (size.most / batch / max(hidden, inputs, outputs)) ** (1 / rank)
    least = max((taps - 1) * window.dilations[0] + 1 - sum(window.along(0)[3:]), 2)
    plane = [max(rng.randint(1, math.ceil(side)), least + 3) for _ in range(rank)]
    shape = batch, hidden if form[0] == "d" else inputs, *plane
    network = Network(case, shape, rng.choice([torch.float16, torch.bfloat16]))
    if form == "pp":
        # As in a ResNet, the hidden tensor takes a residual, and is one itself.
        network.convolve(hidden, make_window(rank))
        network.add_residual()
        network.expect()
        network.convolve(outputs, make_window(rank))
    else:
        network.add_links(form, hidden, outputs, window)
    if adds_residual and rng.random() < 0.5:
        network.add_residual()
    network.expect()
    return network


@pytest.mark.sanitizer
@pytest.mark.seeds(8)
@pytest.mark.parametrize("form", FORMS)
def test_a_chain_is_exact(ranked_runner, case, form):
    draw_network(case, form, ranked_runner.size)
    assert count_links(case.source) == [len(form)]
    assert count_links(case.source, fusion="off") == [1] * len(form)
    ranked_runner.check(case)


@pytest.mark.sanitizer
@pytest.mark.seeds(6)
@pytest.mark.parametrize("form", ["d", "pd"])
def test_a_chain_sums_its_pixels(ranked_runner, case, form):
    network = draw_network(case, form, ranked_runner.size, adds_residual=False)
    pixels = [*range(2, network.value.rank)]
    axes = case.rng.choice([pixels, [0, *pixels]])
    total = dialect.reduce("sum", network.value.float(), axes)
    case.expect(total, network.expected.double().sum(axes, keepdim=True))
    with mock.patch.dict(os.environ, {CANDIDATE_VARIABLE: "1"}):
        (kernel,) = list_kernels(case.source)
    assert {"depthwise", "reduce"} < {*kernel}
    ranked_runner.check(case)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("plane", [(1, 1), (1, 9), (9, 1)])
def test_axes_of_one_pixel(ranked_runner, case, form, plane):
    network = Network(case, (3, 16, *plane))
    network.add_links(form, 16, 24, make_window(2, 3))
    network.expect()
    ranked_runner.check(case)


@pytest.mark.parametrize("form", FORMS)
def test_symbolic_shapes(ranked_runner, key, form):
    for sizes in (1, 5, 9), (3, 21, 34):
        batch, *plane = (
            Symbol(n, i, min=1, max=4 if i == 0 else 300) for i, n in enumerate(sizes)
        )
        case = Case(key)
        network = Network(case, (batch, 24, *plane))
        network.add_links(form, 24, 16, make_window(2, 3))
        network.expect()
        assert count_links(case.source) == [len(form)]
        ranked_runner.runners[1].check(case)


def test_a_strided_block_from_onnx_with_symbolic_shapes(runner, tmp_path, monkeypatch):
    def make():
        layers = nn.Conv2d(16, 48, 1), nn.BatchNorm2d(48), nn.Hardswish()
        layers += nn.Conv2d(48, 48, 5, 2, 2, groups=48), nn.BatchNorm2d(48), nn.SiLU()
        return nn.Sequential(*layers, nn.Conv2d(48, 24, 1), nn.MaxPool2d(2))

    monkeypatch.setenv(CANDIDATE_VARIABLE, "1")
    bounds = {"N": "1..8", "C": "16", "H": "8..256", "W": "8..256"}
    kernels = run_by_onnx(make, (2, 16, 21, 30), runner, tmp_path / "m.onnx", **bounds)
    assert [ops.count("conv") for ops in kernels if "depthwise" in ops] == [2]


@pytest.mark.parametrize("form", FORMS)
def test_tensors_that_are_not_aligned(runner, key, form):
    case = Case(key, alignment=2)
    network = Network(case, (2, 24, 7, 9))
    network.add_links(form, 24, 16, make_window(2, 3))
    network.expect()
    case.verify(Runner(runner.name, candidate=1).run(case, offset=2))


def test_an_infinity_does_not_meet_the_channels_that_fill_a_chunk(ranked_runner, case):
    data = torch.ones(1, 8, 9, 9)
    data[0, 3, 4, 4] = math.inf
    network = Network(case, data.shape, data=data)
    network.convolve(24, make_window(2), data=torch.ones(24, 8, 1, 1))
    network.add_links("dp", 24, 8, make_window(2, 3))
    assert network.expected.isfinite().all()
    network.expect()
    ranked_runner.check(case)


def test_a_tensor_that_another_kernel_needs_stays_in_memory(runner, case):
    network = Network(case, (2, 16, 9, 9))
    network.convolve(32, make_window(2))
    network.expect()
    network.add_links("dp", 32, 16, make_window(2, 3))
    network.expect()
    assert count_links(case.source) == [1, 2]
    Runner(runner.name, candidate=1).check(case)


@on_a_gpu
@pytest.mark.parametrize("form", FORMS)
def test_same_bits_on_every_run(ranked_runner, case, form):
    shape = 16, 48, 57, 60
    network = Network(case, shape, data=case.random(shape, torch.float16))
    network.add_links(form, 48, 24, make_window(2, 3))
    case.expect_close(network.value, network.expected, error=0.05)
    runner = ranked_runner.runners[1]
    (first,) = runner.run(case)
    case.verify([first])
    for _ in range(20):
        assert torch.equal(as_bytes(runner.run(case)[0]), as_bytes(first))


@pytest.mark.parametrize("hot", ["expand", "filter", "project"])
def test_an_overflow_within_a_chain_is_an_error(runner, hot, monkeypatch):
    monkeypatch.setenv(CANDIDATE_VARIABLE, "1")
    shapes = {"expand": "8,8,1,1", "filter": "8,1,3,3", "project": "8,8,1,1"}
    weights = ", ".join(
        f"float[{shape}] {name}_w = {{"
        + ", ".join(
            str((100 if name == hot else 0.1) + i / 1e4)
            for i in range(72 if name == "filter" else 64)
        )
        + "}"
        for name, shape in shapes.items()
    )
    model = parse(f"""g (float[2,8,5,7] x) => (y) <{weights}> {{
        [expand] a = Conv(x, expand_w)  b = Relu(a)
        [filter] c = Conv<group=8, pads=[1,1,1,1]>(b, filter_w)  d = Relu(c)
        [project] e = Conv(d, project_w)  y = MaxPool<kernel_shape=[1,2]>(e) }}""")
    source = model.SerializeToString()
    assert count_links(source, importing=[("precision", "f16")]) == [3]
    module = warpfold.compile(source, target=runner.target, precision="f16")
    assert np.isfinite(module(np.ones((2, 8, 5, 7), "f"))).all()
    with pytest.raises(warpfold.Error, match=f"overflows f16 at '{hot}'"):
        module(np.full((2, 8, 5, 7), 1000, "f"))


def add_inverted_residual(case, batch, side, channels):
    """It has no data, so that it can be large."""
    order = dialect.channels_last(4)
    x = case.graph.input((batch, channels, side, side), torch.float16, order)
    hidden = 6 * channels
    for shape, groups in (
        ((hidden, channels, 1, 1), 1),
        ((hidden, 1, 3, 3), hidden),
        ((channels, hidden, 1, 1), 1),
    ):
        weight = case.graph.input(shape, torch.float16, order)
        x = dialect.conv(x, weight, make_window(2, shape[-1]), groups).clamp(0, 6)
    case.results.append(x)


def test_the_cost_model_chains_large_planes_of_few_channels(case):
    add_inverted_residual(case, 32, 96, 16)
    assert count_links(case.source, candidate=0) == [3]


def test_the_report_says_why_convolutions_stay_apart(case):
    add_inverted_residual(case, 32, 12, 1024)
    assert count_links(case.source, candidate=0) == [1, 1, 1]
    report = emit(case.source, report="text", target="sm_90a").decode()
    assert "the convolution beside it: " in report
