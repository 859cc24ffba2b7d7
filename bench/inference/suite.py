"""The models, with seeded random weights that keep their activations near one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
import torchvision
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..models import UNet


def measure_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """Returns the root mean square of the difference, over that of `expected`."""
    if actual.shape != expected.shape:
        raise ValueError(f"the result has the shape {tuple(actual.shape)}")
    return float(
        ((actual - expected).square().mean() / expected.square().mean()) ** 0.5
    )


def _calibrate(norm: _BatchNorm, inputs: tuple[torch.Tensor, ...]) -> None:
    """Exact statistics would make a deep random network chaotic."""
    assert norm.running_mean is not None
    assert norm.running_var is not None
    power = inputs[0].square().mean()
    norm.running_mean.normal_(0, 0.1).mul_(power.sqrt())
    norm.running_var.uniform_(0.5, 1.5).mul_(power)


def _channels_last(rank: int) -> Any:
    return torch.channels_last if rank == 4 else torch.channels_last_3d


@dataclass(frozen=True)
class Model:
    """`held_out` marks a model that no rule of the compiler was tuned on."""

    name: str
    make: Callable[[], nn.Module]
    shape: tuple[int, ...]
    held_out: bool = False

    def shrink(self) -> "Model":
        batch, channels, *space = self.shape
        side = 32 if len(space) == 2 else 8
        return replace(self, shape=(min(batch, 2), channels, *[side] * len(space)))

    def make_input(self) -> torch.Tensor:
        x = torch.randn(self.shape, generator=torch.Generator().manual_seed(1))
        return x.to(torch.float16, memory_format=_channels_last(x.ndim))

    @torch.no_grad()
    def build(self) -> nn.Module:
        """Returns the same f16 network in every process."""
        torch.manual_seed(0)
        network = self.make().eval().requires_grad_(False)
        for name, parameter in network.named_parameters():
            if name.endswith("bias"):
                parameter.normal_(0, 0.1)
            elif name.endswith("layer_scale"):
                parameter.uniform_(0.1, 0.5)
            elif parameter.ndim == 1:
                parameter.uniform_(0.5, 1.5)
        norms = [layer for layer in network.modules() if isinstance(layer, _BatchNorm)]
        hooks = [norm.register_forward_pre_hook(_calibrate) for norm in norms]
        # A smaller image would be mostly padding in the last layers.
        _, channels, *space = self.shape
        largest = 224 if len(space) == 2 else 32
        network(torch.randn(1, channels, *(min(side, largest) for side in space)))
        for hook in hooks:
            hook.remove()
        layout = _channels_last(len(self.shape))
        network.half().to(memory_format=layout)  # type: ignore[call-overload]
        return network


class _DeepLab(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = torchvision.models.get_model(
            "deeplabv3_resnet50", weights_backbone=None
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.net(x)["out"]
        return scores


def _classifier(name: str, batch: int, held_out: bool = False) -> Model:
    make = partial(torchvision.models.get_model, name)
    return Model(f"{name}_b{batch}", make, (batch, 3, 224, 224), held_out)


MODELS = (
    _classifier("resnet50", 1),
    _classifier("resnet50", 64),
    _classifier("mobilenet_v2", 1),
    _classifier("mobilenet_v2", 64),
    _classifier("convnext_tiny", 64),
    Model("deeplabv3_resnet50_b8", _DeepLab, (8, 3, 520, 520)),
    Model("unet2d_b8", partial(UNet, 2, 3, [32, 64, 128, 256, 512]), (8, 3, 512, 512)),
    Model("unet3d_b2", partial(UNet, 3, 1, [32, 64, 128, 256]), (2, 1, 96, 96, 96)),
    _classifier("mobilenet_v3_large", 32, held_out=True),
    _classifier("resnext50_32x4d", 32, held_out=True),
    _classifier("densenet121", 32, held_out=True),
)
