"""Whole networks, exported from PyTorch, against ONNX Runtime."""

import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import warpfold
from onnx_models import export, relative_error, run_in_onnx_runtime


class UNet(nn.Module):
    def __init__(self, rank, widths=(3, 16, 32, 64)):
        super().__init__()

        def layer(name):
            return getattr(nn, f"{name}{rank}d")

        def block(inputs, outputs):
            return nn.Sequential(
                layer("Conv")(inputs, outputs, 3, padding=1),
                layer("BatchNorm" if rank == 2 else "InstanceNorm")(outputs),
                nn.LeakyReLU(),
            )

        outer, width, *inner = widths
        self.down = block(outer, width)
        self.inner = inner and nn.Sequential(
            layer("MaxPool")(2),
            UNet(rank, widths[1:]),
            layer("ConvTranspose")(inner[0], width, 2, stride=2),
        )
        self.up = block(2 * width, width)

    def forward(self, x):
        x = self.down(x)
        return self.up(torch.cat([x, self.inner(x)], 1)) if self.inner else x


class Segmenter(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, x):
        return self.network(x)["out"]


def from_torchvision(name, **options):
    import torchvision

    return torchvision.models.get_model(name, **options)


def super_resolution():
    return nn.Sequential(
        nn.Conv2d(3, 64, 5, padding=2),
        nn.PReLU(64),
        nn.Conv2d(64, 32, 3, padding=1),
        nn.Tanh(),
        nn.Conv2d(32, 27, 3, padding=1),
        nn.PixelShuffle(3),
    )


def deeplab():
    return Segmenter(from_torchvision("deeplabv3_resnet50", weights_backbone=None))


def inception():
    return from_torchvision("inception_v3", aux_logits=False, init_weights=False)


SMALL = {
    "unet_2d": (lambda: UNet(2), (32, 48)),
    "unet_3d": (lambda: UNet(3), (8, 12, 16)),
    "super_resolution": (super_resolution, (20, 28)),
}
LARGE = {
    "mobilenet_v2": (lambda: from_torchvision("mobilenet_v2"), (96, 96)),
    "shufflenet_v2": (lambda: from_torchvision("shufflenet_v2_x1_0"), (96, 96)),
    "inception_v3": (inception, (107, 107)),
    "convnext_t": (
        lambda: from_torchvision("convnext_tiny", layer_scale=0.5),
        (64, 64),
    ),
    "deeplab_v3": (deeplab, (48, 48)),
}


def skip_if_slow(runner, request):
    if runner.name == "host" and request.config.option.scale <= 1:
        pytest.skip("runs on the host only with --scale above 1")


def calibrate(network, x):
    """Random weights would otherwise make activations vanish, and errors with them."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
            nn.init.uniform_(layer.weight, 0.3, 0.7)
            nn.init.uniform_(layer.bias, 0.2, 0.6)
    network.train()(x)
    return network.eval()


def run_with_f16_rounding(network, x):
    """Rounds the weights and the results of layers and blocks, as f16 does."""
    network = copy.deepcopy(network).half().float()
    for layer in network.modules():
        layer.register_forward_hook(
            lambda _, __, y: y.half().float() if torch.is_tensor(y) else y
        )
    return network(x.half().float()).numpy()


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("name", [*SMALL, *LARGE])
@torch.no_grad()
def test_random_weights(runner, name, precision, request, tmp_path):
    if name in LARGE:
        skip_if_slow(runner, request)
    make, size = (SMALL | LARGE)[name]
    torch.manual_seed(0)
    x = torch.randn(2, 3, *size)
    network = calibrate(make(), torch.randn(4, 3, *size))
    path = export(network, x, tmp_path / "network.onnx", dynamo=False)
    (expected,) = run_in_onnx_runtime(path, x.numpy())
    assert relative_error(expected[0], expected[1]) > 0.01, "the input must matter"

    module = warpfold.compile(path, target=runner.target, precision=precision)
    error = relative_error(module(x.numpy()), expected)
    allowed = 1e-4
    if precision == "f16":
        allowed = 2 * relative_error(run_with_f16_rounding(network, x), expected)
    print(f"{name} in {precision}: error {error:.1e}, allowed {allowed:.1e}")
    assert error < allowed


def load_photographs(network):
    import skimage.data
    import timm.data
    from PIL import Image

    config = timm.data.resolve_model_data_config(network)
    transform = timm.data.create_transform(**config)
    photos = (skimage.data.chelsea(), skimage.data.coffee(), skimage.data.astronaut())
    return [transform(Image.fromarray(photo))[None] for photo in photos]


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_pretrained(runner, name, request, tmp_path):
    import timm

    if name == "resnet50":
        skip_if_slow(runner, request)
    network = timm.create_model(f"hf-hub:timm/{name}.a1_in1k", pretrained=True).eval()
    photos = load_photographs(network)
    path = export(network, photos[0], tmp_path / "network.onnx", dynamo=False)
    module = warpfold.compile(path, target=runner.target)
    for photo in photos:
        logits = module(photo.numpy())
        (expected,) = run_in_onnx_runtime(path, photo.numpy())
        error = relative_error(logits, expected)
        print(f"{name}: class {logits.argmax()}, error {error:.1e}")
        assert error < 1e-4
        assert [*np.argsort(-logits[0])[:5]] == [*np.argsort(-expected[0])[:5]]


def test_the_classifier_example(runner, tmp_path):
    script = Path(__file__).parents[2] / "examples/classify.py"
    command = [script, "--target", runner.target, "--model", tmp_path / "r.onnx"]
    result = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert " cat" in result.stdout.splitlines()[-5]
