"""Chains with a head: bottlenecks, normalised MLPs and projected windows."""

import copy
import math
import random

import numpy as np
import pytest
import torch
from onnx.numpy_helper import from_array
from torch import nn

import dialect
import hard_data
import layers
import warpfold
from backend_harness import assert_same, compile_strictly
from dialect import Symbol
from exact_networks import Network, count_links, list_fused, make_window
from harness import CANDIDATE_VARIABLE, Case, Runner, as_bytes
from kernel_lists import run_by_onnx, run_by_torch
from onnx_models import parse
from ranked import on_a_gpu
from translate import F

# What comes before the two pointwise layers, and how many layers that makes.
FORMS = {"head": 3, "shortcut": 3, "both": 4}


def add_bottleneck(case, form, shape, window, widths, dtype=torch.float16):
    """Ends one block of a ResNet, and starts the next."""
    narrow, hidden, outputs = widths
    network, pointwise = Network(case, shape, dtype), make_window(len(shape) - 2)
    if form != "shortcut":
        network.convolve(narrow, window)
    network.convolve(hidden, pointwise)
    if form == "head":
        network.add_residual()
    else:
        shortcut = Network(case, (shape[0], 24, *shape[2:]), dtype)
        shortcut.convolve(hidden, pointwise)
        network.value += shortcut.value
        network.expected += shortcut.expected
    if case.rng.random() < 0.8:
        network.expect()
    network.convolve(outputs, pointwise)
    network.expect()


@pytest.mark.sanitizer
@pytest.mark.seeds(8)
@pytest.mark.parametrize("form", FORMS)
def test_a_bottleneck_is_exact(ranked_runner, case, form):
    rng = case.rng
    rank, batch = rng.choice([1, 2, 2, 2, 3]), rng.randint(1, 3)
    inputs, narrow = rng.choices([16, 32, 48, 64, 96, 128], k=2)
    widths = narrow, rng.choice([24, 64, 72, 200, 256]), rng.choice([8, 40, 64, 136])
    taps = rng.choice([2, 3, 3, 3, 5] if rank < 3 else [2, 3])
    dilation = rng.choice([1, 1, 2, 5])
    before = rng.randint(0, (taps - 1) * dilation)
    pads = rng.choice([[before, (taps - 1) * dilation - before], None])
    window = make_window(rank, taps | (not pads), 1, dilation, pads)
    side = (ranked_runner.size.most / batch / max(inputs, *widths)) ** (1 / rank)
    plane = [rng.randint(2, max(math.ceil(side), 3)) for _ in range(rank)]
    dtype = rng.choice([torch.float16, torch.bfloat16])
    add_bottleneck(case, form, (batch, inputs, *plane), window, widths, dtype)
    assert count_links(case.source) == [FORMS[form]]
    assert count_links(case.source, fusion="off") == [1] * FORMS[form]
    ranked_runner.check(case)


@pytest.mark.parametrize("form", FORMS)
def test_symbolic_shapes(ranked_runner, key, form):
    for sizes in (1, 1, 9), (3, 21, 10):
        batch, *plane = (
            Symbol(n, i, min=1, max=4 if i == 0 else 2000) for i, n in enumerate(sizes)
        )
        case = Case(key)
        add_bottleneck(case, form, (batch, 16, *plane), make_window(2, 3), (32, 72, 16))
        assert count_links(case.source) == [FORMS[form]]
        ranked_runner.runners[1].check(case)


def test_tensors_that_are_not_aligned(runner, key):
    case = Case(key, alignment=2)
    add_bottleneck(case, "head", (2, 16, 7, 9), make_window(2, 3), (16, 40, 24))
    case.verify(Runner(runner.name, candidate=1).run(case, offset=2))


def test_an_infinity_does_not_wrap_round_an_edge(ranked_runner, case):
    """The head reads the image as one run of pixels."""
    data = torch.ones(2, 16, 6, 7)
    data[0, :, 2, -1] = data[0, :, -1, 3] = math.inf
    network = Network(case, data.shape, data=data)
    network.convolve(16, make_window(2, 3), data=torch.full((16, 16, 3, 3), 2**-6))
    network.add_links("pp", 32, 16, make_window(2))
    network.expect()
    assert count_links(case.source) == [3]
    ranked_runner.check(case)


@on_a_gpu
@pytest.mark.parametrize("form", FORMS)
def test_many_tiles_repeat(ranked_runner, case, form):
    add_bottleneck(case, form, (24, 64, 57, 60), make_window(2, 3), (64, 128, 64))
    for runner in ranked_runner.runners[:2]:
        first, *others = (runner.run(case) for _ in range(5))
        case.verify(first)
        for other in others:
            assert all(map(torch.equal, map(as_bytes, first), map(as_bytes, other)))


@pytest.mark.parametrize("hot", ["head", "expand", "reduce"])
def test_an_overflow_within_a_bottleneck_is_an_error(runner, hot, monkeypatch):
    monkeypatch.setenv(CANDIDATE_VARIABLE, "1")
    weights = ", ".join(
        f"float[16,16,{size},{size}] {name}_w = {{"
        + ", ".join(
            str((50 if name == hot else 0.02) + i / 1e6) for i in range(256 * size**2)
        )
        + "}"
        for name, size in (("head", 3), ("expand", 1), ("reduce", 1))
    )
    model = parse(f"""g (float[2,16,5,7] x) => (y) <{weights}> {{
        [head] a = Conv<pads=[1,1,1,1]>(x, head_w)  b = Relu(a)
        [expand] c = Conv(b, expand_w)  d = Relu(c)
        [reduce] e = Conv(d, reduce_w)  y = MaxPool<kernel_shape=[1,2]>(e) }}""")
    source = model.SerializeToString()
    assert count_links(source, importing=[("precision", "f16")]) == [3]
    module = warpfold.compile(source, target=runner.target, precision="f16")
    assert np.isfinite(module(np.ones((2, 16, 5, 7), "f"))).all()
    with pytest.raises(warpfold.Error, match=f"overflows f16 at '{hot}'"):
        module(np.full((2, 16, 5, 7), 1000, "f"))


@pytest.mark.parametrize("candidate", range(4))
@pytest.mark.parametrize("width", [96, 192])
def test_every_schedule_of_an_mlp_allows_overflow_tests(width, candidate, monkeypatch):
    monkeypatch.setenv(CANDIDATE_VARIABLE, str(candidate))
    model = parse(f"""g (float[N,56,{width}] x) => (y) {{
        n = LayerNormalization(x, gain)
        [up] a = MatMul(n, u)  b = Add(a, bias)  c = Gelu(b)
        [down] e = MatMul(c, d)  y = Add(e, x) }}""")
    generator = torch.Generator().manual_seed(0)
    shapes = (
        [width],
        [width, 4 * width],
        [4 * width],
        [4 * width, width],
        [2, 56, width],
    )
    gain, u, bias, d, x = (torch.randn(each, generator=generator) for each in shapes)

    def compile_with(gain):
        whole = copy.deepcopy(model)
        named = {"gain": gain, "u": u, "bias": bias, "d": d}
        whole.graph.initializer.extend(
            from_array(w.numpy(), n) for n, w in named.items()
        )
        return warpfold.compile(
            whole, target="host_sm_90a", precision="f16", shapes={"N": "1..16384"}
        )

    module = compile_with(gain)
    assert "matmul_chain" in module.report()
    hidden = nn.functional.gelu(torch.layer_norm(x, [width], gain) @ u + bias)
    assert_same(module(x), hidden @ d + x, tolerance=3e-3)
    with pytest.raises(warpfold.Error, match="overflows f16"):
        compile_with(gain * 3000)(x)


class Stage(nn.Module):
    def __init__(self):
        super().__init__()

        def make_layer(inputs, outputs, size=1):
            convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2)
            return nn.Sequential(convolution, nn.BatchNorm2d(outputs))

        self.shortcut = make_layer(16, 64)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                *(make_layer(inputs, 16), nn.ReLU()),
                *(make_layer(16, 16, 3), nn.ReLU(), make_layer(16, 64)),
            )
            for inputs in (16, 64, 64)
        )

    def forward(self, x):
        x = x.permute(0, 3, 1, 2)
        for i, block in enumerate(self.blocks):
            x = (block(x) + (x if i else self.shortcut(x))).relu()
        return x.permute(0, 2, 3, 1).contiguous()


def test_a_stage_of_a_resnet(device, monkeypatch):
    monkeypatch.setenv(CANDIDATE_VARIABLE, "1")
    kernels = run_by_torch(Stage, (2, 9, 11, 16), device, monkeypatch)
    assert [ops.count("matmul") for ops in kernels] == [0, 3, 2, 0, 0]


def test_a_stage_of_a_resnet_from_onnx(runner, tmp_path, monkeypatch):
    monkeypatch.setenv(CANDIDATE_VARIABLE, "1")
    bounds = {"N": "1..4", "H": "2..400", "W": "2..400"}
    kernels = run_by_onnx(Stage, (2, 9, 11, 16), runner, tmp_path / "m.onnx", **bounds)
    assert [ops.count("matmul") for ops in kernels] == [0, 3, 2, 0, 0]


@pytest.mark.sanitizer
@pytest.mark.seeds(2)
@pytest.mark.parametrize("kind", [k for k in hard_data.KINDS if k != "masked"])
def test_a_layer_norm_heads_an_mlp(ranked_runner, case, kind):
    """Its rows are symbolic, so that a few of them can take the chain."""
    rng, dtype = case.rng, case.rng.choice([torch.float16, torch.bfloat16])
    is_large = ranked_runner.device == "cuda" and rng.random() < 0.5
    rows = Symbol(rng.randint(1, 40_000 if is_large else 200), min=1, max=1 << 22)
    width = 16 * rng.randint(1, 12)
    hard = hard_data.draw_hard(
        np.random.default_rng(rng.getrandbits(32)), (int(rows), width), kind
    )
    data = torch.from_numpy(hard).clamp(-6e4, 6e4).to(dtype)
    x = case.given(data, shape=(rows, width))
    gain = case.random([width], dtype)
    value = dialect.normalize(x.float(), [1], 1e-6) * case.given(gain).float()
    value = value.to(dtype)
    data = (torch.layer_norm(data.double(), [width], eps=1e-6) * gain).to(dtype)
    for inputs, outputs in (width, 2 * width), (2 * width, width):
        weight = case.random((inputs, outputs), dtype) / math.sqrt(inputs)
        value = F.relu(dialect.matmul(value, case.given(weight)))
        data = (data.double() @ weight.double()).relu().to(dtype)
    error = 3 * torch.finfo(dtype).eps + layers.estimate_error("f16", 2 * width)
    case.expect_close(value, data, error)
    assert {"moments", "matmul"} <= {*list_fused(case.source)[-1]}
    ranked_runner.check(case)


class Windows(nn.Module):
    """Attends within windows of an image, as Swin does."""

    def __init__(self, rng):
        super().__init__()
        self.side, self.heads = rng.choice([2, 4, 7, 7, 8, 10]), rng.randint(1, 5)
        self.width, self.shift = rng.choice([16, 32, 32, 64]), rng.choice([0, 1])
        self.depth = 16 * rng.randint(1, 12 if self.side < 10 else 3)
        self.project = nn.Linear(self.depth, 3 * self.heads * self.width)
        self.table = nn.Parameter(torch.randn(self.heads, self.side**2, self.side**2))

    def forward(self, x):
        side, tokens = self.side, self.side**2
        x = self.project(x).roll(-self.shift, 2)
        x = x.unflatten(2, (-1, side)).unflatten(1, (-1, side)).transpose(2, 3)
        q, k, v = x.reshape(-1, tokens, 3, self.heads, self.width).permute(
            2, 0, 3, 1, 4
        )
        return (q @ k.transpose(2, 3) / math.sqrt(self.width) + self.table).softmax(
            -1
        ) @ v


@pytest.mark.sanitizer
@pytest.mark.seeds(6)
def test_windows_project_their_own_tokens(ranked_runner, key, tmp_path, monkeypatch):
    rng = random.Random(key)
    network = Windows(rng)
    batch = rng.randint(40, 90) if ranked_runner.device == "cuda" else rng.randint(1, 2)
    shape = batch, 2 * network.side, 3 * network.side, network.depth
    runner = ranked_runner.runners[-1]
    monkeypatch.setenv(CANDIDATE_VARIABLE, str(runner.candidate))
    run_by_onnx(lambda: network, shape, runner, tmp_path / "m.onnx")
    kernels = list_fused(tmp_path / "m.onnx")
    assert [ops.count("matmul") for ops in kernels if "matmul" in ops] == [3]


def test_windows_of_a_symbolic_batch(device, monkeypatch):
    monkeypatch.setenv(CANDIDATE_VARIABLE, "1")
    network = Windows(random.Random(1)).half().requires_grad_(False).to(device)
    compiled = compile_strictly(network, freeze=True)
    for batch in 2, 3, 5:
        x = torch.randn(batch, network.side, 2 * network.side, network.depth)
        x = x.half().to(device)
        expected = copy.deepcopy(network).double()(x.double())
        assert_same(compiled(x), expected.half(), strides=False)
