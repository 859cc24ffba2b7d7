"""The suites' models, with seeded random weights that keep activations near one."""

import fnmatch
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from ..networks import NETWORKS, Network


@dataclass(frozen=True)
class Setting:
    """How a suite runs its models. `wider` is the type of its reference."""

    dtype: torch.dtype = torch.float16
    wider: torch.dtype = torch.float32
    is_channels_last: bool = True
    freezes: bool = True
    trains: bool = False
    judged_by: str = "graph"


_TRAINING = Setting(torch.float32, freezes=False, trains=True)
_PLAIN = Setting(
    torch.float32,
    torch.float64,
    is_channels_last=False,
    freezes=False,
    judged_by="call",
)

# Each suite's setting, and its networks with their batches.
SUITES = {
    "convolutional": (
        Setting(),
        "convnext_tiny:64 deeplabv3:8 efficientnet_b0:64 mobilenet_v2:1 mobilenet_v2:64"
        " nnunet:2 resnet50:1 resnet50:64 unet2d:8 unet3d:2 vae_decoder:4",
    ),
    "attention": (
        Setting(),
        "diffusion_unet:8 rt_detr:8 segformer_b2:8 swin_t:64 vit_b:1 vit_b:64",
    ),
    "train": (
        _TRAINING,
        "convnext_tiny:64 deeplabv3:4 efficientnet_b0:64 nnunet:2 resnet50:128"
        " rt_detr:4 segformer_b2:4 swin_t:32 unet2d:8 unet3d:2 vit_b:64",
    ),
    "plain": (
        _PLAIN,
        "convnext_tiny:64 raft:4 resnet50:1 resnet50:64 unet2d:8 vit_b:64",
    ),
    # No rule of the compiler is tuned on these.
    "held-out": (
        Setting(),
        "densenet121:32 mobilenet_v3_large:32 regnet_y_3_2gf:32"
        " resnext50_32x4d:32 vgg16_bn:32",
    ),
}


def _calibrate_norm(norm: Any, inputs: tuple[torch.Tensor, ...]) -> None:
    """Exact statistics would make a deep random network chaotic."""
    power = inputs[0].square().mean()
    norm.running_mean.normal_(0, 0.1).mul_(power.sqrt())
    norm.running_var.uniform_(0.5, 1.5).mul_(power)


def _calibrate(network: nn.Module, sample: tuple[int, ...], device: str) -> None:
    hooks = [
        layer.register_forward_pre_hook(_calibrate_norm)
        for layer in network.modules()
        if getattr(layer, "running_var", None) is not None
    ]
    if hooks:
        # A smaller image would be mostly padding in the last layers.
        channels, *space = sample
        largest = 224 if len(space) == 2 else 32
        sides = (min(side, largest) for side in space)
        network(torch.randn(1, channels, *sides, device=device))
    for hook in hooks:
        hook.remove()


def _draw_vectors(network: nn.Module) -> None:
    """The usual zeros and ones would hide mistakes."""
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(0, 0.1)
        elif name.endswith("layer_scale"):
            parameter.uniform_(0.1, 0.5)
        elif parameter.ndim == 1:
            parameter.uniform_(0.5, 1.5)


def _stop_dropout(network: nn.Module) -> None:
    for layer in network.modules():
        if any(word in type(layer).__name__ for word in ("Drop", "StochasticDepth")):
            layer.eval()


@dataclass(frozen=True)
class Model:
    name: str
    network: Network
    batch: int
    suite: str = "convolutional"
    has_dropout: bool = False

    @property
    def family(self) -> str:
        """The name without the batch."""
        return self.name.rpartition("_")[0]

    @property
    def setting(self) -> Setting:
        return SUITES[self.suite][0]

    @property
    def layout(self) -> torch.memory_format:
        if not self.setting.is_channels_last:
            return torch.contiguous_format
        is_3d = len(self.network.sample) == 4
        return torch.channels_last_3d if is_3d else torch.channels_last

    def shrink(self) -> "Model":
        return replace(self, network=self.network.shrink(), batch=min(self.batch, 2))

    def limit_batch(self, most: int) -> "Model":
        batch = min(self.batch, most)
        return replace(self, name=f"{self.family}_b{batch}", batch=batch)

    def make_input(self, device: str = "cpu") -> torch.Tensor:
        generator = torch.Generator(device).manual_seed(1)
        shape = self.batch, *self.network.sample
        x = torch.randn(shape, generator=generator, device=device)
        return x.to(self.setting.dtype, memory_format=self.layout)

    @torch.no_grad()
    def build(self, device: str = "cpu") -> nn.Module:
        """Returns the same network in every process."""
        torch.manual_seed(0)
        with torch.device(device):
            network: nn.Module = self.network.make().eval()
        network.to(device)
        _draw_vectors(network)
        _calibrate(network, self.network.sample, device)
        if device != "cpu":
            # Calibration's workspace would count in each route's peak memory.
            torch._C._cuda_clearCublasWorkspaces()
        if not self.setting.trains:
            network.requires_grad_(False)
        elif not self.has_dropout:
            _stop_dropout(network.train())
        else:
            network.train()
        # The libraries' own `to` methods refuse some of these arguments.
        nn.Module.to(network, self.setting.dtype, memory_format=self.layout)  # type: ignore[call-overload]
        return network


def _measure_loss(y: torch.Tensor) -> torch.Tensor:
    return y.float().square().mean()


class Step:
    """What is timed: a forward pass, or in training both passes of a mean square."""

    def __init__(
        self,
        setting: Setting,
        network: nn.Module,
        forward: Callable[[torch.Tensor], torch.Tensor],
        x: torch.Tensor,
    ) -> None:
        self._trains, self._forward, self._x = setting.trains, forward, x
        self._weights = [each for each in network.parameters() if each.requires_grad]
        self._y = x
        self.autocasts = True

    def clear(self) -> None:
        """Lets go of the last results."""
        self._y = self._x
        for weight in self._weights:
            weight.grad = None

    def __call__(self) -> None:
        self.clear()
        if not self._trains:
            with torch.no_grad():
                self._y = self._forward(self._x)
            return
        device = self._x.device.type
        with torch.autocast(
            device, torch.bfloat16, self.autocasts, cache_enabled=False
        ):
            y = self._forward(self._x)
        _measure_loss(y).backward()
        self._y = y.detach()

    def get_loss(self) -> torch.Tensor:
        return _measure_loss(self._y)

    def get_results(self) -> dict[str, torch.Tensor]:
        """Returns those of the last call, or of the last replay of its CUDA graph."""
        if not self._trains:
            return {"output": self._y}
        # A weight that the result does not depend on may have no gradient.
        gradients = [
            (torch.zeros_like(weight) if weight.grad is None else weight.grad).flatten()
            for weight in self._weights
        ]
        return {"output": self._y, "gradient": torch.cat(gradients)}


def list_models(suite: str) -> list[Model]:
    entries = (entry.split(":") for entry in SUITES[suite][1].split())
    return [
        Model(f"{name}_b{batch}", NETWORKS[name], int(batch), suite)
        for name, batch in entries
    ]


def select_models(
    suites: Collection[str], patterns: Sequence[str], shrinks: bool
) -> list[Model]:
    """A pattern matches a model's name, with or without its batch."""

    def matches(model: Model, pattern: str) -> bool:
        return bool(fnmatch.filter([model.name, model.family], pattern))

    models = [
        model for suite in SUITES if suite in suites for model in list_models(suite)
    ]
    for pattern in patterns:
        if not any(matches(model, pattern) for model in models):
            names = ", ".join(sorted({model.name for model in models}))
            raise LookupError(f"no model matches {pattern!r}; there are {names}")
    return [
        model.shrink() if shrinks else model
        for model in models
        if any(matches(model, pattern) for pattern in patterns)
    ]
