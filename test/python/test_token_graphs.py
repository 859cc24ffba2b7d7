"""Random graphs over tokens, in which products share values with data movement."""

import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from kernel_lists import run_by_onnx, run_by_torch

BATCH, TOKENS, WIDTH = SHAPE = 2, 16, 16


def split_heads(x):
    return x.reshape(BATCH, TOKENS, 2, -1).transpose(1, 2)


def attend(x, y):
    attended = F.scaled_dot_product_attention(*map(split_heads, (x, y, x)))
    return attended.transpose(1, 2).reshape(SHAPE)


def convolve(x, layer):
    image = x.transpose(1, 2).reshape(BATCH, WIDTH, 4, 4)
    result = F.conv2d(image, layer.weight[..., None, None], layer.bias)
    return result.flatten(2).transpose(1, 2)


PRODUCTS = (
    lambda x, y, layer, rows: layer(x),
    lambda x, y, layer, rows: layer(x) + y,
    lambda x, y, layer, rows: convolve(x, layer),
    lambda x, y, layer, rows: attend(x, y),
)
OTHERS = (
    lambda x, y, layer, rows: x + y,
    lambda x, y, layer, rows: x * y.sigmoid(),
    lambda x, y, layer, rows: x.gather(1, rows),
    lambda x, y, layer, rows: x.transpose(1, 2),
    lambda x, y, layer, rows: split_heads(x).reshape(SHAPE),
    lambda x, y, layer, rows: torch.cat([x[:, 3:], y[:, :3]], 1),
    lambda x, y, layer, rows: x + y.mean(1, keepdim=True),
    lambda x, y, layer, rows: F.layer_norm(x, [WIDTH]),
)


class TokenGraph(nn.Module):
    def __init__(self, seed, length=10):
        super().__init__()
        draw = random.Random(seed)
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(length))
        rows = torch.randint(TOKENS, (BATCH, TOKENS, 1))
        self.register_buffer("rows", rows.repeat(1, 1, WIDTH))
        self.steps = [
            (
                draw.choice(PRODUCTS + OTHERS),
                *draw.choices(range(max(i - 3, 0), i + 1), k=2),
            )
            for i in range(length)
        ]

    def forward(self, x):
        values = [x]
        for layer, (step, i, j) in zip(self.layers, self.steps, strict=True):
            values.append(step(values[i], values[j], layer, self.rows))
        return torch.stack(values[-4:])


@pytest.mark.seeds(40)
def test_from_onnx(runner, tmp_path, seed):
    run_by_onnx(lambda: TokenGraph(seed), SHAPE, runner, tmp_path / "m.onnx")


@pytest.mark.seeds(20)
def test_from_torch(device, monkeypatch, seed):
    run_by_torch(lambda: TokenGraph(seed), SHAPE, device, monkeypatch)
