"""Random convolutional networks, wide enough for prologues, reductions and views."""

import copy
import math
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import warpfold
from backend_harness import compile_strictly
from harness import CANDIDATE_VARIABLE
from onnx_models import export
from warpfold._compiler import emit


class Network(nn.Module):
    """Each step reads the last image, and some read an earlier one too."""

    def __init__(self, rng, shape):
        super().__init__()
        self.rng, self.steps, self.layers = rng, [], nn.ModuleList()
        images = [torch.zeros(shape)]
        kinds = [self.normalise] * 2 + [self.gate, self.slice, self.join, self.resize]
        kinds += [self.bottleneck, self.invert, self.normalise_rows]
        for _ in range(rng.randint(2, 4)):
            for draw in self.convolve, *rng.choices(kinds, k=rng.randint(1, 2)):
                self.steps.append(draw(images))
                images.append(self.steps[-1](self.layers, images).detach())
        self.kept = rng.sample(range(1, len(images)), rng.choice([0, 0, 1]))
        self.steps.append(self.convolve(images))
        del self.rng

    def forward(self, x):
        images = [x]
        for step in self.steps:
            images.append(step(self.layers, images))
        return images[-1], *(images[i] for i in self.kept)

    def add(self, layer):
        self.layers.append(layer)
        i = len(self.layers) - 1
        return lambda layers, images: layers[i](images[-1])

    def convolve(self, images):
        rng, size = self.rng, self.rng.choice([1, 3])
        channels = images[-1].shape[1], rng.choice([8, 16, 16, 24, 32])
        kind = rng.choice([nn.Conv2d] * 4 + [nn.ConvTranspose2d])
        groups = math.gcd(rng.choice([1, 1, 1, 2]), channels[0])
        return self.add(kind(*channels, size, padding=size // 2, groups=groups))

    def normalise(self, images):
        channels = images[-1].shape[1]
        norm = self.rng.choice(
            [
                nn.GroupNorm(self.rng.choice([1, 2, 4]), channels),
                nn.InstanceNorm2d(channels, affine=self.rng.random() < 0.5),
                nn.BatchNorm2d(channels, track_running_stats=False),
            ]
        )
        return self.add(nn.Sequential(norm, self.rng.choice([nn.SiLU, nn.Tanh])()))

    def normalise_rows(self, images):
        self.layers.append(nn.LayerNorm(images[-1].shape[1]))
        i = len(self.layers) - 1
        return lambda layers, images: layers[i](images[-1].movedim(1, 3)).movedim(3, 1)

    def add_residual(self, *layers):
        branch = self.add(nn.Sequential(*layers))
        return lambda layers, images: (images[-1] + branch(layers, images)).tanh()

    def bottleneck(self, images):
        channels, narrow = images[-1].shape[1], self.rng.choice([16, 32])
        return self.add_residual(
            *(nn.Conv2d(channels, narrow, 1), nn.SiLU()),
            *(nn.Conv2d(narrow, narrow, 3, padding=1), nn.SiLU()),
            nn.Conv2d(narrow, channels, 1),
        )

    def invert(self, images):
        channels = images[-1].shape[1]
        wide = 2 * channels
        return self.add_residual(
            *(nn.Conv2d(channels, wide, 1), nn.SiLU()),
            *(nn.Conv2d(wide, wide, 3, padding=1, groups=wide), nn.SiLU()),
            nn.Conv2d(wide, channels, 1),
        )

    def gate(self, images):
        channels = images[-1].shape[1]
        squeeze = nn.AdaptiveAvgPool2d(1), nn.Conv2d(channels, channels, 1)
        excite = self.add(nn.Sequential(*squeeze, nn.Sigmoid()))
        return lambda layers, images: images[-1] * excite(layers, images)

    def slice(self, images):
        start = self.rng.randrange(0, images[-1].shape[1], 4)
        return lambda _, images: images[-1][:, start : start + 16]

    def join(self, images):
        peers = [i for i, x in enumerate(images) if x.shape[2:] == images[-1].shape[2:]]
        i = self.rng.choice(peers)
        if images[i].shape == images[-1].shape and self.rng.random() < 0.5:
            return lambda _, images: images[-1] + images[i]
        if images[i].shape[1] > 8 and self.rng.random() < 0.5:
            return lambda _, images: torch.cat(
                [images[i][:, :8], images[i][:, 8:], images[-1]], 1
            )
        return lambda _, images: torch.cat([images[i], images[-1]], 1)

    def resize(self, images):
        if images[-1].shape[2] >= 12:
            pool = self.rng.choice([F.avg_pool2d, F.max_pool2d])
            return lambda _, images: pool(images[-1], 2)
        return lambda _, images: F.interpolate(images[-1], scale_factor=2)


def draw_network(key, monkeypatch):
    """Returns a network, its input, and a type for both."""
    rng = random.Random(key)
    torch.manual_seed(rng.getrandbits(32))
    shape = (
        rng.randint(1, 3),
        rng.choice([3, 8]),
        *rng.choice([(8, 8), (16, 8), (9, 14)]),
    )
    layout = rng.choice([torch.channels_last, torch.contiguous_format])
    network = Network(rng, shape).to(memory_format=layout)
    monkeypatch.setenv(CANDIDATE_VARIABLE, str(rng.choice([0, 1, 1, 2, 5])))
    x = torch.randn(shape).contiguous(memory_format=layout)
    return network, x, rng.choice([torch.float16, torch.float32])


def assert_near(actual, expected):
    """A wrong element would be off by about the size of the others."""
    share = 2e-2 if actual.dtype == torch.float16 else 1e-4
    allowed = share * max(expected.abs().max().item(), 0.1)
    torch.testing.assert_close(actual.cpu().double(), expected, rtol=0, atol=allowed)


@pytest.mark.seeds(8)
def test_inference(device, key, monkeypatch):
    network, x, dtype = draw_network(key, monkeypatch)
    network, x = network.to(dtype).requires_grad_(False), x.to(dtype)
    expected = copy.deepcopy(network).double()(x.double())
    actual = compile_strictly(network.to(device), freeze=True)(x.to(device))
    for pair in zip(actual, expected, strict=True):
        assert_near(*pair)


@pytest.mark.seeds(3)
def test_gradients(device, key, monkeypatch):
    network, x, _ = draw_network(key, monkeypatch)

    def differentiate(forward, module, x):
        loss = sum(y.sin().mean() for y in forward(x))
        return torch.autograd.grad(loss, [x, *module.parameters()])

    # With the channels last, eager's gradients on the CPU can be wrong.
    wide = copy.deepcopy(network).to(
        torch.float64, memory_format=torch.contiguous_format
    )
    expected = differentiate(wide, wide, x.double().contiguous().requires_grad_())
    network, x = network.to(device), x.to(device).requires_grad_()
    actual = differentiate(compile_strictly(network), network, x)
    for pair in zip(actual, expected, strict=True):
        assert_near(*pair)


@pytest.mark.seeds(4)
@pytest.mark.parametrize("fusion", ["on", "off"])
def test_onnx(runner, key, monkeypatch, tmp_path, fusion):
    network, x, dtype = draw_network(key, monkeypatch)
    network, x = network.to(dtype).requires_grad_(False), x.to(dtype).contiguous()
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.running_mean = torch.randn(norm.num_features, dtype=dtype)
            norm.running_var = torch.ones_like(norm.running_mean)
    expected = copy.deepcopy(network.eval()).double()(x.double())
    export(network, x, tmp_path / "m.onnx", dynamo=False)
    code = emit(tmp_path / "m.onnx", target=runner.target, fusion=fusion)
    actual = warpfold.Module(code)(x.to(runner.device))
    for pair in zip(actual if expected[1:] else [actual], expected, strict=True):
        assert_near(*pair)
