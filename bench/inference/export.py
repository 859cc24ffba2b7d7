"""Saves a model as an f16 ONNX file whose input and output are channels-last."""

import io
import warnings
from pathlib import Path

import onnx
import torch
from torch import nn

from .suite import Model


class _ChannelsLast(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.net = network

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rank = x.ndim
        y: torch.Tensor = self.net(x.permute(0, rank - 1, *range(1, rank - 1)))
        return y.permute(0, *range(2, rank), 1) if y.ndim == rank else y


def trace(model: Model) -> onnx.ModelProto:
    """Leaves the batch and the image open, so that a small input will do."""
    example = model.shrink().make_input().movedim(1, -1)
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _ChannelsLast(model.build()).eval(),
            (example,),
            file,  # type: ignore[arg-type]
            input_names=["x"],
            output_names=["y"],
            dynamic_axes={"x": list(range(example.ndim - 1))},
            # It would fold batch norms in f16, rounding at each step.
            do_constant_folding=False,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def export(model: Model, path: Path) -> None:
    proto = trace(model)
    batch, channels, *space = model.shape
    axes = proto.graph.input[0].type.tensor_type.shape.dim
    for axis, extent in zip(axes, (batch, *space, channels), strict=True):
        axis.dim_value = extent
    onnx.save(proto, path)
