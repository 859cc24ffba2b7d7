"""The benchmark's models: U-Nets in two and three dimensions, and ResNet-50."""

import itertools
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import nn


def _conv_norm(
    rank: int, inputs: int, outputs: int, size: int, stride: int = 1, bias: bool = False
) -> list[nn.Module]:
    conv, norm = getattr(nn, f"Conv{rank}d"), getattr(nn, f"BatchNorm{rank}d")
    return [conv(inputs, outputs, size, stride, size // 2, bias=bias), norm(outputs)]


def _level(rank: int, inputs: int, outputs: int, bias: bool) -> nn.Sequential:
    return nn.Sequential(
        *_conv_norm(rank, inputs, outputs, 3, bias=bias),
        nn.ReLU(inplace=True),
        *_conv_norm(rank, outputs, outputs, 3, bias=bias),
        nn.ReLU(inplace=True),
    )


class UNet(nn.Module):
    """Goes down by max-pool, and up by linear resampling joined to the skip."""

    def __init__(
        self,
        rank: int,
        channels: int,
        widths: Sequence[int],
        classes: int = 4,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.mode = "bilinear" if rank == 2 else "trilinear"
        self.pool = getattr(nn, f"MaxPool{rank}d")(2)
        self.down = nn.ModuleList(
            _level(rank, inputs, outputs, bias)
            for inputs, outputs in itertools.pairwise([channels, *widths])
        )
        self.up = nn.ModuleList(
            _level(rank, wide + narrow, narrow, bias)
            for wide, narrow in itertools.pairwise(widths[::-1])
        )
        self.head = getattr(nn, f"Conv{rank}d")(widths[0], classes, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips: list[torch.Tensor] = []
        for level in self.down:
            skips.append(level(self.pool(skips[-1]) if skips else x))
        x = skips.pop()
        for level in self.up:
            larger = F.interpolate(x, scale_factor=2, mode=self.mode)
            x = level(torch.cat([larger, skips.pop()], 1))
        scores: torch.Tensor = self.head(x)
        return scores


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *_conv_norm(2, inputs, width, 1),
            nn.ReLU(inplace=True),
            *_conv_norm(2, width, width, 3, stride),
            nn.ReLU(inplace=True),
            *_conv_norm(2, width, 4 * width, 1),
        )
        projects = stride > 1 or inputs != 4 * width
        projection = _conv_norm(2, inputs, 4 * width, 1, stride) if projects else []
        self.shortcut = nn.Sequential(*projection)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.relu(self.branch(x) + self.shortcut(x))


def resnet(
    depths: Sequence[int] = (3, 4, 6, 3), width: int = 64, classes: int = 1000
) -> nn.Module:
    """The defaults give ResNet-50, with the layers of torchvision's."""
    layers = [
        *_conv_norm(2, 3, width, 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
    ]
    channels = width
    for stage, depth in enumerate(depths):
        for block in range(depth):
            stride = 2 if stage and not block else 1
            layers.append(_Bottleneck(channels, width << stage, stride))
            channels = 4 * width << stage
    return nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)
    )
