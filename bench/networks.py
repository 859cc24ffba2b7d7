"""The networks of the suites. Each takes one tensor and gives one.

A library is imported only by the networks that come from it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import nn

from .models import UNet


@dataclass(frozen=True)
class Network:
    """`sample` is an input's shape with no batch.

    A trial on the CPU passes `small` to `make`, and has images of `small_side`.
    """

    make: Callable[..., Any]
    sample: tuple[int, ...] = (3, 224, 224)
    small: Mapping[str, object] = field(default_factory=dict)
    small_side: int = 32
    exports_open_images: bool = True

    def shrink(self) -> "Network":
        channels, *space = self.sample
        sample = channels, *(min(side, self.small_side) for side in space)
        return replace(self, make=partial(self.make, **self.small), sample=sample)


class _Adapter(nn.Module):
    def __init__(
        self, net: nn.Module, call: Callable[[Any, torch.Tensor], Any]
    ) -> None:
        super().__init__()
        self.net, self.call = net, call

    def forward(self, x: torch.Tensor) -> Any:
        return self.call(self.net, x)


def _torchvision(name: str, **options: object) -> Any:
    import torchvision

    return torchvision.models.get_model(name, **options)


def _timm(name: str, **options: Any) -> nn.Module:
    import timm

    return timm.create_model(name, **options)


def _deeplab() -> nn.Module:
    net = _torchvision("deeplabv3_resnet50", weights_backbone=None)
    return _Adapter(net, lambda net, x: net(x)["out"])


def _raft(updates: int = 6) -> nn.Module:
    def find_flow(net: Any, pair: torch.Tensor) -> Any:
        return net(pair[:, :3], pair[:, 3:], num_flow_updates=updates)[-1]

    return _Adapter(_torchvision("raft_large"), find_flow)


def _segformer_b2(depths: tuple[int, ...] = (3, 4, 6, 3)) -> nn.Module:
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    config = SegformerConfig(
        depths=list(depths),
        hidden_sizes=[64, 128, 320, 512],
        decoder_hidden_size=768,
        num_labels=19,
    )
    net = SegformerForSemanticSegmentation(config)
    return _Adapter(net, lambda net, x: net(x).logits)


def _rt_detr(**options: object) -> nn.Module:
    from transformers import RTDetrConfig, RTDetrForObjectDetection

    net = RTDetrForObjectDetection(RTDetrConfig(num_labels=80, **options))
    return _Adapter(net, lambda net, x: net(x).logits)


def _vae_decoder(widths: tuple[int, ...] = (128, 256, 512, 512)) -> Any:
    from diffusers import AutoencoderKL

    return AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * len(widths),
        up_block_types=["UpDecoderBlock2D"] * len(widths),
        block_out_channels=widths,
        layers_per_block=2,
    ).decoder


def _diffusion_unet(**options: object) -> nn.Module:
    """Stable Diffusion 1.5's, at one step and with one prompt."""
    from diffusers import UNet2DConditionModel

    def denoise(net: Any, x: torch.Tensor) -> Any:
        text = net.text.expand(x.shape[0], -1, -1)
        return net(x, net.step, text, return_dict=False)[0]

    net = UNet2DConditionModel(cross_attention_dim=768, **options)
    net.register_buffer("text", torch.randn(1, 77, 768))
    net.register_buffer("step", torch.tensor([500]))
    return _Adapter(net, denoise)


def _nnunet(levels: int = 5) -> Any:
    from monai.networks.nets import DynUNet

    halvings = [2] * (levels - 1)
    return DynUNet(3, 1, 3, [3] * levels, [1, *halvings], halvings)


_CLASSIFIERS = (
    *("convnext_tiny", "densenet121", "efficientnet_b0", "mobilenet_v2"),
    *("mobilenet_v3_large", "regnet_y_3_2gf", "resnet50", "resnext50_32x4d"),
)

NETWORKS = {
    **{name: Network(partial(_torchvision, name)) for name in _CLASSIFIERS},
    "deeplabv3": Network(_deeplab, (3, 520, 520)),
    "diffusion_unet": Network(
        _diffusion_unet,
        (4, 64, 64),
        {"block_out_channels": (64,) * 4, "layers_per_block": 1},
        small_side=8,
    ),
    "nnunet": Network(_nnunet, (1, 128, 128, 128), {"levels": 3}, small_side=8),
    "raft": Network(_raft, (6, 384, 768), {"updates": 1}, small_side=128),
    "rt_detr": Network(
        _rt_detr, (3, 640, 640), {"decoder_layers": 1, "num_queries": 8}
    ),
    "segformer_b2": Network(_segformer_b2, (3, 512, 512), {"depths": (1,) * 4}),
    "swin_t": Network(
        partial(_timm, "swin_tiny_patch4_window7_224"),
        small={"img_size": 56, "depths": (2, 1), "num_heads": (3, 6)},
        small_side=56,
    ),
    "unet2d": Network(
        partial(UNet, 2, 3, widths=[32, 64, 128, 256, 512], bias=True),
        (3, 512, 512),
        {"widths": [8, 16]},
        small_side=16,
    ),
    "unet3d": Network(
        partial(UNet, 3, 1, widths=[32, 64, 128, 256], bias=True),
        (1, 96, 96, 96),
        {"widths": [8, 16]},
        small_side=8,
    ),
    "vae_decoder": Network(
        _vae_decoder, (4, 64, 64), {"widths": (32, 64)}, small_side=8
    ),
    # Its adaptive pool exports only from a known size, which 7 must divide.
    "vgg16_bn": Network(
        partial(_torchvision, "vgg16_bn"), small_side=224, exports_open_images=False
    ),
    "vit_b": Network(
        partial(_timm, "vit_base_patch16_224"), small={"img_size": 32, "depth": 1}
    ),
}
