"""Saves a model as an ONNX file, whose input and output lie as in its suite."""

import io
import warnings
from dataclasses import replace
from pathlib import Path

import onnx
import torch
from torch import nn

from .models import Model


class _ChannelsLast(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.net = network

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rank = x.ndim
        y: torch.Tensor = self.net(x.permute(0, rank - 1, *range(1, rank - 1)))
        return y.permute(0, *range(2, rank), 1) if y.ndim == rank else y


def trace(model: Model, example: torch.Tensor) -> onnx.ModelProto:
    """Leaves the batch and the image open, so that a small example will do."""
    network = model.build(example.device.type)
    open_axes = [0, *range(2, example.ndim)]
    if model.setting.is_channels_last:
        open_axes = list(range(example.ndim - 1))
        network, example = _ChannelsLast(network).eval(), example.movedim(1, -1)
    if not model.network.exports_open_images:
        open_axes = [0]
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network,
            (example,),
            file,  # type: ignore[arg-type]
            input_names=["x"],
            output_names=["y"],
            dynamic_axes={"x": open_axes},
            # It would fold batch norms in f16, rounding at each step.
            do_constant_folding=False,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def export(model: Model, path: Path, device: str = "cpu") -> None:
    # Some models take only one size of image.
    proto = trace(model, replace(model, batch=min(model.batch, 2)).make_input(device))
    channels, *space = model.network.sample
    sample = (
        (*space, channels) if model.setting.is_channels_last else (channels, *space)
    )
    axes = proto.graph.input[0].type.tensor_type.shape.dim
    for axis, extent in zip(axes, (model.batch, *sample), strict=True):
        axis.dim_value = extent
    onnx.save(proto, path)
