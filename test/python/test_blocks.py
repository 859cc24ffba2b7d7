"""Blocks of vision networks keep PyTorch's results, and lose their passes."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import dialect
import layers
import translate
from backend_harness import compile_strictly
from dialect import Symbol
from harness import CANDIDATE_VARIABLE
from kernel_lists import list_kernels, run_by_onnx, run_by_torch


class ChannelsLast(nn.Sequential):
    def forward(self, x):
        return super().forward(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).contiguous()


def make_normed(norm):
    first, second = (nn.Conv2d(16, 16, 3, padding=1) for _ in range(2))
    return ChannelsLast(first, norm, nn.SiLU(), second)


NORMED = {
    "group": lambda: make_normed(nn.GroupNorm(4, 16)),
    "one_group": lambda: make_normed(nn.GroupNorm(1, 16)),
    "instance": lambda: make_normed(nn.InstanceNorm2d(16, affine=True)),
}


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("norm", NORMED)
def test_a_norm_brings_no_transpose(device, monkeypatch, norm, batch):
    kernels = run_by_torch(NORMED[norm], (batch, 8, 12, 16), device, monkeypatch)
    assert not any("transpose" in ops for ops in kernels)


@pytest.mark.parametrize("bounds", [{}, {"N": "1..4", "H": "2..40", "W": "2..40"}])
@pytest.mark.parametrize("norm", NORMED)
def test_a_norm_brings_no_transpose_from_onnx(runner, tmp_path, norm, bounds):
    path = tmp_path / "m.onnx"
    kernels = run_by_onnx(NORMED[norm], (2, 8, 12, 16), runner, path, **bounds)
    assert not any("transpose" in ops for ops in kernels)


@pytest.mark.parametrize("norm", ["instance", "group"])
def test_a_norm_joins_its_convolutions(device, monkeypatch, norm):
    monkeypatch.setenv(CANDIDATE_VARIABLE, "1")
    kernels = run_by_torch(NORMED[norm], (2, 16, 16, 16), device, monkeypatch)
    assert kernels[0].index("conv") < kernels[0].index("moments")
    assert kernels[-1].index("map") < kernels[-1].index("conv")


class Excited(nn.Module):
    """Squeeze-and-excitation, and the projection after it."""

    def __init__(self):
        super().__init__()
        self.expand, self.gate, self.project = (nn.Conv2d(16, 16, 1) for _ in range(3))

    def forward(self, x):
        y = F.silu(self.expand(x))
        return self.project(y * self.gate(F.adaptive_avg_pool2d(y, 1)).sigmoid())


def test_a_gate_is_a_prologue(device, monkeypatch):
    monkeypatch.setenv(CANDIDATE_VARIABLE, "1")
    kernels = run_by_torch(
        lambda: ChannelsLast(Excited()), (2, 16, 16, 16), device, monkeypatch
    )
    assert "reduce" in kernels[0]
    assert kernels[-1].index("map") < kernels[-1].index("conv")


class Branches(nn.Module):
    """Splits an image, and concatenates the halves with what follows from one."""

    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Conv2d(16, 32, 1), nn.Conv2d(64, 16, 1)
        self.steps = nn.ModuleList(nn.Conv2d(16, 16, 3, padding=1) for _ in range(2))

    def forward(self, x):
        parts = [*F.silu(self.first(x)).split([16, 16], 1)]
        for step in self.steps:
            parts.append(parts[-1] + F.silu(step(parts[-1])))
        return self.last(torch.cat(parts, 1))


def test_slices_and_concats_are_no_copies(device, monkeypatch):
    kernels = run_by_torch(
        lambda: ChannelsLast(Branches()), (2, 8, 12, 16), device, monkeypatch
    )
    assert [ops.count("conv") for ops in kernels] == [1] * 4


@pytest.mark.parametrize("bounds", [{}, {"N": "1..4", "H": "2..40", "W": "2..40"}])
def test_slices_and_concats_are_no_copies_from_onnx(runner, tmp_path, bounds):
    kernels = run_by_onnx(
        lambda: ChannelsLast(Branches()),
        (2, 8, 12, 16),
        runner,
        tmp_path / "m.onnx",
        **bounds,
    )
    assert [ops.count("conv") for ops in kernels] == [1] * 4


class Prompted(nn.Module):
    """PyTorch multiplies an expanded input by expanded weights."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(16, 24, bias=False)

    def forward(self, x):
        return self.linear(x[:1].expand(3, -1, -1))


def test_weights_are_not_copied_for_a_batch(device, monkeypatch):
    kernels = run_by_torch(Prompted, (2, 9, 16), device, monkeypatch)
    assert sum(ops.count("broadcast") for ops in kernels) == 1


class Mixer(nn.Module):
    """Has an MLP over the channels of an image, as ConvNeXt does."""

    def __init__(self):
        super().__init__()
        self.mix = nn.Conv2d(8, 8, 3, padding=1, groups=8)
        self.mlp = nn.Sequential(nn.Linear(8, 32), nn.GELU(), nn.Linear(32, 8))
        self.scale = nn.Parameter(torch.ones(8, 1, 1))

    def forward(self, x):
        y = self.mlp(self.mix(x).permute(0, 2, 3, 1))
        return x + self.scale * y.permute(0, 3, 1, 2)


def test_an_mlp_is_one_kernel(device, monkeypatch):
    kernels = run_by_torch(
        lambda: ChannelsLast(Mixer()), (2, 97, 95, 8), device, monkeypatch
    )
    assert [ops.count("matmul") for ops in kernels] == [0, 2]


@pytest.mark.parametrize("bounds", [{}, {"batch": "2..4"}])
def test_an_mlp_is_one_kernel_from_onnx(runner, tmp_path, bounds):
    kernels = run_by_onnx(
        lambda: ChannelsLast(Mixer()),
        (2, 97, 95, 8),
        runner,
        tmp_path / "m.onnx",
        **bounds,
    )
    assert [ops.count("matmul") for ops in kernels] == [0, 2]


@pytest.mark.sanitizer
@pytest.mark.seeds(5)
def test_random_mlp(ranked_runner, case):
    """Its rows are symbolic, so that a few of them can take the chain."""
    rng, dtype = case.rng, case.rng.choice([torch.float16, torch.bfloat16])
    is_large = ranked_runner.device == "cuda" and rng.random() < 0.5
    rows = Symbol(rng.randint(1, 40_000 if is_large else 200), min=1, max=1 << 22)
    depth, columns = (8 * rng.randint(1, 24) for _ in range(2))
    hidden = depth + columns + 8 * rng.randint(0, 20)
    value, data = case.input((rows, depth), dtype)
    for inputs, outputs in (depth, hidden), (hidden, columns):
        weight = case.random((inputs, outputs), dtype) / math.sqrt(inputs)
        bias = case.random([outputs], dtype)
        given = case.given(weight, rng.choice([(0, 1), (1, 0)]))
        value = translate.F.relu(dialect.matmul(value, given) + case.given(bias))
        data = (data.double() @ weight.double() + bias).relu().to(dtype)
    residual, added = case.input((rows, columns), dtype)
    error = 2 * torch.finfo(dtype).eps + layers.estimate_error("f16", hidden)
    case.expect_close(value + residual, data.double() + added, error)
    assert list_kernels(case.source)[-1].count("matmul") == 2
    ranked_runner.check(case)


class Upsampled(ChannelsLast):
    def __init__(self, scale, size, padding, mode="nearest", channels=128):
        upsample = nn.Upsample(scale_factor=scale, mode=mode)
        super().__init__(upsample, nn.Conv2d(channels, 136, size, padding=padding))


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize(
    ("scale", "size", "padding"),
    [(2, 3, 1), (2, 3, 0), (4, 3, 2), (2, 1, 0), ((1, 2), (2, 5), (1, 2))],
)
def test_an_upsampling_folds_into_a_filter(
    device, monkeypatch, mode, scale, size, padding
):
    def make():
        return Upsampled(scale, size, padding, mode)

    kernels = run_by_torch(make, (2, 3, 4, 128), device, monkeypatch)
    assert not any("resample" in ops for ops in kernels)


def test_an_upsampling_of_symbolic_size_folds_too(runner, tmp_path):
    bounds = {"N": "1..4", "H": "2..40", "W": "2..40"}
    kernels = run_by_onnx(
        lambda: Upsampled(2, 3, 1),
        (2, 3, 4, 128),
        runner,
        tmp_path / "m.onnx",
        **bounds,
    )
    assert not any("resample" in ops for ops in kernels)


@pytest.mark.parametrize(
    "arguments", [(3, 3, 1), (1.5, 3, 1), (2, 3, 3), (2, 3, 1, "bilinear")]
)
def test_other_upsamplings_stay(device, monkeypatch, arguments):
    kernels = run_by_torch(
        lambda: Upsampled(*arguments), (2, 4, 4, 128), device, monkeypatch
    )
    assert any("resample" in ops for ops in kernels)


@pytest.mark.parametrize("kind", ["large_mean", "huge_weights"])
def test_a_folded_filter_is_as_accurate_as_eager(device, kind):
    """One filter sums to zero, and the other's sums would overflow."""
    network = Upsampled(2, 3, 1).requires_grad_(False)
    weight, x = network[1].weight, torch.randn(1, 6, 6, 128)
    if kind == "large_mean":
        weight -= weight.mean((2, 3), keepdim=True)
        x += 100
    else:
        weight[0, 0] = 4e4
        x /= 1000
    network, x = network.to(device), x.to(device)
    expected = copy.deepcopy(network).double()(x.double())
    network, x = network.half(), x.half()
    actual = compile_strictly(network, freeze=True)(x)
    assert (actual - expected).norm() < 2 * (network(x) - expected).norm()


class Siblings(nn.Module):
    """Three layers read the image. Those with the same activation can be one."""

    def __init__(self, size):
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(24, width, size, padding=size // 2),
                nn.BatchNorm2d(width),
                activation,
                nn.Conv2d(width, 8, 3, padding=1),
            )
            for width, activation in ((16, nn.SiLU()), (32, nn.ReLU()), (48, nn.SiLU()))
        )

    def forward(self, x):
        return sum(branch(x) for branch in self.branches)


@pytest.mark.parametrize("size", [1, 3])
def test_convolutions_that_share_an_image_are_one(device, monkeypatch, size):
    kernels = run_by_torch(
        lambda: ChannelsLast(Siblings(size)), (2, 5, 7, 24), device, monkeypatch
    )
    assert [ops.count("conv") for ops in kernels] == [1] * 5


@pytest.mark.parametrize("bounds", [{}, {"N": "1..4", "H": "2..40", "W": "2..40"}])
def test_they_are_one_from_onnx_too(runner, tmp_path, bounds):
    path, shape = tmp_path / "m.onnx", (2, 5, 7, 24)
    kernels = run_by_onnx(
        lambda: ChannelsLast(Siblings(1)), shape, runner, path, **bounds
    )
    assert [ops.count("conv") for ops in kernels] == [1] * 5


class Queries(nn.Module):
    """As in a detector's decoder, selected rows are used alone and in a sum."""

    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.randint(12, (2, 12, 1)).expand(-1, -1, 16))
        self.position, self.key, self.value = (nn.Linear(16, 16) for _ in range(3))

    def forward(self, x):
        selected = x.gather(1, self.rows)
        key = self.key(selected + self.position(x))
        return key.flip(1) * self.value(selected).flip(2)


def test_an_epilogue_also_stores_what_it_gathers(runner, tmp_path):
    kernels = run_by_onnx(Queries, (2, 12, 16), runner, tmp_path / "m.onnx")
    assert any({"gather_elements", "matmul"} <= {*ops} for ops in kernels)
