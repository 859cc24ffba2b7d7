"""Weights are laid out, padded and scaled at compile time, in many chunks."""

import re

import pytest
import torch
from torch import nn

import warpfold
from bench.networks import Network
from bench.suites.export import export
from bench.suites.models import Model
from warpfold._compiler import emit

LAYERS = {
    "patches": lambda: nn.Conv2d(3, 200, 16, 16),
    "odd channels": lambda: nn.Conv2d(100, 136, 3, 16),
    "groups": lambda: nn.Conv2d(120, 240, 5, 16, groups=2),
}


def _find_constant_kernels(text):
    variables, found = {"%arg0"}, []
    for result, op, rest in re.findall(r"^    (%\w+)\S* = wf\.(\w+)(.*)", text, re.M):
        if variables.intersection(re.findall(r"%\w+", rest)):
            variables.add(result)
        elif op == "fusion":
            found.append(rest)
    return found


@pytest.mark.parametrize("name", LAYERS)
def test_no_kernel_prepares_weights(name, tmp_path):
    conv = LAYERS[name]()
    network = Network(
        lambda: nn.Sequential(LAYERS[name](), nn.BatchNorm2d(conv.out_channels)),
        (conv.in_channels, 32, 32),
    )
    model = Model(name, network, batch=1)
    path = tmp_path / "model.onnx"
    export(model, path)
    text = emit(path, emit="wf").decode()
    assert "wf.conv" in text
    assert not _find_constant_kernels(text)

    x = model.make_input()
    y = warpfold.compile(path, target="host")(x.movedim(1, -1)).movedim(-1, 1)
    expected = model.build().float()(x.float())
    torch.testing.assert_close(y.float(), expected, atol=1e-2, rtol=1e-2)
