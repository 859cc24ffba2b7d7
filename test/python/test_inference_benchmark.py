"""Rehearses `python -m bench.inference` on the CPU."""

import os
from functools import partial

import pytest
import torch

from bench.inference.__main__ import make_parser, run
from bench.inference.pool import Result
from bench.inference.report import Report
from bench.inference.suite import Model
from bench.models import UNet


def test_a_model_that_fails_spares_the_others(tmp_path):
    shape = 2, 3, 8, 8
    models = [
        Model("raises", partial(torch.nn.Conv2d, 5, 8, 1), shape),
        Model("dies", partial(os._exit, 3), shape),
        Model("unet", partial(UNet, 2, 3, [8]), shape),
    ]
    options = "--device=cpu --jobs=2 --route warpfold onnx eager --kernels=onnx"
    args = make_parser().parse_args([*options.split(), f"--output={tmp_path}"])
    results = run(models, args)

    outcomes = {(result.model, result.status) for result in results}
    assert outcomes == {("raises", "failed"), ("dies", "failed"), ("unet", "ok")}
    assert all(0 < r.error < 0.01 for r in results if r.model == "unet")
    summary = (tmp_path / "summary.md").read_text()
    assert "- dies, onnx: failed: its process ended with status 3" in summary
    assert "- raises, warpfold: failed: RuntimeError" in summary
    assert "total" in (tmp_path / "kernels.txt").read_text()
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("peers", "name", "speedup"),
    [
        ({"inductor": 30, "max-autotune": 20}, "Inductor", "3.00"),
        ({"max-autotune": 20}, "Inductor's max-autotune", "2.00"),
    ],
)
def test_the_baseline_is_a_peer_that_was_timed(peers, name, speedup):
    times = {"warpfold": 10, "reference": None, **peers}
    results = [Result("m", route, False, "ok", us=us) for route, us in times.items()]
    text = Report(results).format()
    assert f"| Speed-up over {name} |" in text
    assert f"| warpfold | 1/1 | {speedup} | {speedup} |" in text
