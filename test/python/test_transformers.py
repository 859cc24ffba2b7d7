"""The rewrites around attention keep PyTorch's results, and save their kernels."""

import math

import pytest
import timm
import torch
from torch import nn
from torchvision.models.swin_transformer import SwinTransformerBlock

import layers
from dialect import Symbol, Window
from kernel_lists import run_by_onnx, run_by_torch


def count_linear_layers(kernels):
    """The two products of attention are not among them."""
    return sum(ops.count("matmul") for ops in kernels) - 2


def assert_moves_touch_attention(kernels):
    """Rows move only between the first linear layer and the projection."""
    products = [i for i, ops in enumerate(kernels) if "matmul" in ops]
    moves = [i for i, ops in enumerate(kernels) if {"concat", "transpose"} & {*ops}]
    rolls = [i for i, ops in enumerate(kernels) if "concat" in ops]
    assert products[0] < rolls[0]
    # The projection, with its bias, the residual sum and perhaps the next norm.
    projection = kernels[moves[-1] + 1]
    assert projection.count("matmul") == 1
    assert projection.count("map") >= 2


@pytest.mark.seeds(2)
@pytest.mark.parametrize("op", layers.OPS)
@pytest.mark.parametrize(
    ("channels", "patch"),
    [(3, (16, 16)), (3, (7, 7)), (3, (4, 4)), (8, (1, 2)), (2, (5,)), (3, (2, 3, 8))],
)
def test_patch_embeddings(ranked_runner, case, op, channels, patch):
    rng = case.rng
    batch = rng.choice([1, 3, Symbol(2, min=1, max=8)])
    outputs, plane = rng.choice([5, 16, 40]), [rng.randint(1, 3) for _ in patch]
    layer = layers.Layer(
        (batch, channels, *(n * size for n, size in zip(plane, patch, strict=True))),
        (outputs, channels, *patch),
        (batch, outputs, *plane),
        Window([*range(2, 2 + len(patch))], [*patch], [*patch]),
        groups=1,
    )
    product = layers.Product(
        case, op, layer, rng.choice(["f16", "bf16", "tf32", "f32"])
    )
    case.expect_close(product.value, product.expected, product.error)
    ranked_runner.check(case)


class Attention(nn.Module):
    """Has a layer for each of Q, K and V, and takes tokens before the batch."""

    def __init__(self, widths=(16, 16, 32), biased="qkv"):
        super().__init__()
        self.inputs = nn.ModuleList(
            nn.Linear(24, width, bias=name in biased)
            for name, width in zip("qkv", widths, strict=True)
        )
        self.output = nn.Linear(widths[2], 24)

    def forward(self, x):
        tokens = x.transpose(0, 1).contiguous()
        q, k, v = (
            layer(tokens)
            .reshape(tokens.shape[0], tokens.shape[1], 2, -1)
            .transpose(1, 2)
            for layer in self.inputs
        )
        weights = ((q / math.sqrt(8)) @ k.transpose(2, 3)).softmax(-1)
        y = self.output((weights @ v).transpose(1, 2).flatten(2))
        return x + y.transpose(0, 1).contiguous()


class Packed(nn.Module):
    """The exporter scales Q and K each by a number that it computes from a shape."""

    def forward(self, x):
        return nn.functional.scaled_dot_product_attention(
            *x.permute(2, 0, 3, 1, 4).unbind()
        )


class Tokens(nn.Module):
    """Goes from an image to tokens and back, as SegFormer does."""

    def __init__(self):
        super().__init__()
        self.embed, self.mix = nn.Conv2d(3, 16, 8, 8), nn.Conv2d(16, 16, 3, padding=1)
        self.linear = nn.Linear(16, 16)

    def forward(self, x):
        image = self.embed(x.permute(0, 3, 1, 2))
        tokens = self.linear(image.flatten(2).transpose(1, 2))
        return (
            self.mix(tokens.transpose(1, 2).reshape(image.shape))
            .flatten(2)
            .transpose(1, 2)
        )


class Head(Tokens):
    """Joins images that were tokens, as SegFormer's head does."""

    def forward(self, x):
        tokens = self.embed(x.permute(0, 3, 1, 2)).flatten(2).transpose(1, 2)
        halves = (self.linear(t)[..., :8].relu() for t in (tokens, -tokens))
        images = [half.transpose(1, 2).unflatten(2, (2, 3)) for half in halves]
        return self.mix(torch.cat(images, 1)).permute(0, 2, 3, 1)


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(16, 64)

    def forward(self, x):
        y = self.linear(x)
        return y[..., :32] * nn.functional.gelu(y[..., 32:])


def make_timm_block():
    block = timm.models.swin_transformer.SwinTransformerBlock
    return block(16, (8, 12), 2, window_size=4, shift_size=2, mlp_ratio=1)


@pytest.mark.parametrize(("biased", "count"), [("qkv", 2), ("", 2), ("qv", 3)])
def test_layers_with_the_same_maps_merge(device, monkeypatch, biased, count):
    kernels = run_by_torch(
        lambda: Attention(biased=biased), (9, 2, 24), device, monkeypatch
    )
    assert count_linear_layers(kernels) == count


@pytest.mark.parametrize("bounds", [{}, {"tokens": "2..40", "batch": "1..4"}])
def test_layers_merge_from_onnx(runner, tmp_path, bounds):
    kernels = run_by_onnx(Attention, (9, 2, 24), runner, tmp_path / "m.onnx", **bounds)
    assert count_linear_layers(kernels) == 2
    assert "matmul" in kernels[0]
    assert "matmul" in kernels[-1]


@pytest.mark.parametrize(
    "make",
    [make_timm_block, lambda: SwinTransformerBlock(16, 2, [4, 4], [2, 2], mlp_ratio=1)],
    ids=["timm", "torchvision"],
)
def test_shifted_windows(device, monkeypatch, make):
    assert_moves_touch_attention(
        run_by_torch(make, (2, 8, 12, 16), device, monkeypatch)
    )


@pytest.mark.parametrize("bounds", [{}, {"batch": "1..4"}])
def test_shifted_windows_from_onnx(runner, tmp_path, bounds):
    path = tmp_path / "m.onnx"
    kernels = run_by_onnx(make_timm_block, (2, 8, 12, 16), runner, path, **bounds)
    assert_moves_touch_attention(kernels)


@pytest.mark.parametrize("bounds", [{}, {"batch": "1..4"}])
@pytest.mark.parametrize("make", [Tokens, Head])
def test_images_and_tokens_share_their_memory(runner, tmp_path, make, bounds):
    kernels = run_by_onnx(make, (2, 16, 24, 3), runner, tmp_path / "m.onnx", **bounds)
    assert not any("transpose" in ops for ops in kernels)


@pytest.mark.parametrize("bounds", [{}, {"batch": "1..4"}])
def test_computed_scales_join_the_attention(runner, tmp_path, bounds):
    shape, path = (2, 9, 3, 2, 16), tmp_path / "m.onnx"
    assert len(run_by_onnx(Packed, shape, runner, path, **bounds)) == 1


def test_a_gate_is_an_epilogue(device, monkeypatch):
    kernels = run_by_torch(Gated, (2, 9, 16), device, monkeypatch)
    assert [ops.count("matmul") for ops in kernels] == [1, 1]


@pytest.mark.parametrize("bounds", [{}, {"batch": "1..4"}])
def test_a_gate_is_an_epilogue_from_onnx(runner, tmp_path, bounds):
    kernels = run_by_onnx(Gated, (2, 9, 16), runner, tmp_path / "m.onnx", **bounds)
    assert [ops.count("matmul") for ops in kernels] == [1, 1]
