"""Rehearses the benchmarks of models, attention and matmuls on the CPU."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from bench import training
from bench.accuracy import judge
from bench.attention import Attention, draw_shapes
from bench.suites.models import SUITES, list_models
from bench.suites.report import Report
from bench.suites.tasks import Result

_MODELS = """
import os
from functools import partial

import torch

from bench.models import UNet
from bench.networks import Network
from bench.suites.command import make_parser, run
from bench.suites.models import Model


class Unsupported(torch.nn.Module):
    def forward(self, x):
        x = (x * 0.3).cummax(-1).values
        torch._dynamo.graph_break()
        return x.sin()


makers = {
    "raises": partial(torch.nn.Conv2d, 5, 8, 1),
    "dies": partial(os._exit, 3),
    "falls_back": Unsupported,
    "unet": partial(UNet, 2, 3, [8]),
}
args = make_parser("", []).parse_args()
models = [
    Model(name, Network(makers[name], (3, 8, 8)), 2, suite)
    for suite in args.suite
    for name in args.model
]
run(models, args)
"""


_TRAINED = """
import torch
from torch import nn

from bench.networks import Network
from bench.suites.models import Model
from bench.training import make_parser, run


class Unsupported(nn.Conv2d):
    def forward(self, x):
        return super().forward(x).cummax(-1).values


makers = {
    "drops": lambda: nn.Sequential(nn.Conv2d(3, 2, 1), nn.Dropout(0.1)),
    "falls_back": lambda: Unsupported(3, 2, 1),
}
models = [
    Model(name, Network(make, (3, 8, 8)), 2, "train") for name, make in makers.items()
]
print(run(models, make_parser().parse_args()))
"""


def _run(*arguments):
    """The benchmarks fork, so they need a process that has not started CUDA."""
    command = sys.executable, *arguments, "--device=cpu", "--jobs=2"
    root = Path(__file__).parents[2]
    return subprocess.check_output(command, cwd=root, text=True)


def _run_models(options, folder):
    _run("-c", _MODELS, *options.split(), f"--output={folder}")
    lines = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    results = {(r["suite"], r["model"], r["route"]): r for r in lines}
    return results.values(), (folder / "summary.md").read_text()


def test_a_model_that_fails_spares_the_others(tmp_path):
    options = "--suite convolutional --model raises dies unet --kernels"
    results, summary = _run_models(f"{options} --route warpfold onnx eager", tmp_path)

    outcomes = {(result["model"], result["status"]) for result in results}
    assert outcomes == {("raises", "failed"), ("dies", "failed"), ("unet", "ok")}
    errors = [r["errors"]["output"] for r in results if r["model"] == "unet"]
    assert all(0 < error < 0.01 for error in errors)
    assert "dies, onnx: failed: its process ended with status 3" in summary
    assert "raises, eager: failed: RuntimeError" in summary
    assert "unet, warpfold: strict" in summary
    assert "total" in (tmp_path / "kernels.txt").read_text()


def test_a_model_with_fallbacks_is_timed_and_noted(tmp_path):
    options = "--suite attention --model falls_back --route warpfold"
    results, summary = _run_models(options, tmp_path)
    (timed,) = (result for result in results if result["route"] == "warpfold")
    assert timed["status"] == "ok"
    assert timed["call_us"]
    note = "not strict, as PyTorch runs aten.cummax.default (1), a graph break (1)"
    assert note in summary


def test_training_checks_gradients_and_plain_checks_against_f64(tmp_path):
    options = "--suite train plain --model unet --route warpfold onnx"
    results, _ = _run_models(options, tmp_path)
    errors = {(r["suite"], r["route"]): r["errors"] for r in results}
    assert ("train", "onnx") not in errors
    assert 1e-4 < errors["train", "warpfold"]["gradient"] < 0.2
    assert 0 < errors["plain", "onnx"]["output"] < 1e-6


def test_a_suite_ends_before_the_next_one_starts(tmp_path):
    options = "--suite attention plain --model unet --route onnx --kernels"
    _run_models(options, tmp_path)
    lines = (tmp_path / "results.jsonl").read_text().splitlines()
    suites = [json.loads(line)["suite"] for line in lines]
    assert suites == sorted(suites)
    kernels = (tmp_path / "kernels.txt").read_text()
    assert "attention, unet, onnx" in kernels
    assert "plain, unet, onnx" in kernels


def test_whole_runs_are_checked_with_and_without_dropout():
    *lines, verdict = _run("-c", _TRAINED).splitlines()
    notes = dict(line.partition(" s  ")[2].split(": ", 1) for line in lines)
    assert notes["drops"].startswith("ok: weights of two runs are identical")
    assert "gap to eager" in notes["drops"]
    assert notes["drops with dropout"].startswith("ok: weights of two runs are")
    assert notes["falls_back"].startswith("wrong: WRONG: PyTorch runs aten.cummax")
    assert notes["falls_back with dropout"] == "ok: it has none"
    assert verdict == "False"


@pytest.mark.parametrize(
    ("losses", "weight", "fault"),
    [
        ([1, 0.54, 0.2], 0, None),
        ([1, 0.54, 0.2], 1e-30, "differ"),
        ([1, 0.56, 0.2], 0, "gap"),
        ([1, 1, 1], 0, "loss 1 to 1"),
        ([1, 0.5, float("nan")], 0, "loss 1 to nan"),
    ],
)
def test_a_run_must_repeat_learn_and_follow_eager(losses, weight, fault):
    first, second, eager = (
        training.Run(torch.tensor(each), [torch.tensor(float(w))])
        for each, w in ((losses, 0), (losses, weight), ([1, 0.5, 0.2], 0))
    )
    wrong, _ = training.judge(first, second, eager)
    assert fault in wrong[0] if fault else not wrong


def _summarise(suite, **times):
    results = [
        Result(suite, "m", route, status="ok", graph_us=graph, call_us=call)
        for route, (graph, call) in times.items()
    ]
    return Report(results)


@pytest.mark.parametrize(
    ("peers", "name", "speedup"),
    [
        ({"inductor": (30, 1), "max-autotune": (20, 1)}, "Inductor", "3.00"),
        ({"max-autotune": (20, 1)}, "Inductor's max-autotune", "2.00"),
    ],
)
def test_the_baseline_is_a_peer_that_was_timed(peers, name, speedup, tmp_path):
    report = _summarise("attention", warpfold=(10, 1), **peers)
    assert f"| Speed-up over {name} |" in report.format()
    assert f"| attention, warpfold | 1/1 | {speedup} | {speedup} |" in report.format()
    report.draw("", tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("suite", "graph", "speedup"),
    [("train", 10, "3.00"), ("train", None, "2.00"), ("plain", 10, "2.00")],
)
def test_a_suite_is_judged_by_graphs_or_calls(suite, graph, speedup):
    text = _summarise(suite, warpfold=(graph, 20), inductor=(30, 40)).format()
    assert f"| {suite}, warpfold | 1/1 | {speedup} |" in text


def test_a_suite_names_each_model_once():
    for suite in SUITES:
        names = [model.name for model in list_models(suite)]
        assert len(set(names)) == len(names) > 0


@pytest.mark.parametrize(
    ("error", "status"), [(1.0, "ok"), (1.1, "wrong"), (float("nan"), "wrong")]
)
def test_an_error_over_its_limit_is_wrong(error, status):
    assert judge({"y": error}, {"y": 1.0})["status"] == status


def test_attention_is_checked_with_all_its_gradients():
    options = "--shape=*bias --pass=backward --shrink --allow-fallbacks --peers"
    text = _run("-m", "bench.attention", *options.split())
    (row,) = (line for line in text.splitlines() if "+bias" in line)
    errors = [float(error) for error in row.split("|")[5].split()]
    assert len(errors) == 5
    assert all(0 < error < 2e-3 for error in errors)


def test_attention_inputs_are_token_major():
    _, query, key, _ = Attention(2, 3, 5, 7, 8).make_inputs("cpu")
    assert query.shape == (2, 3, 5, 8)
    assert key.transpose(1, 2).is_contiguous()
    assert key.dtype == torch.float16


def test_a_seed_fixes_the_shapes_of_attention():
    assert draw_shapes(4, 1) == draw_shapes(4, 1) != draw_shapes(4, 2)


def test_matmuls_are_timed_beside_eager():
    options = "--layer vit_up vit_scores --form=weight_grad --type=f16 --shrink"
    text = _run("-m", "bench.matmul", *options.split())
    assert "| f16 weight_grad | 2/2 |" in text
    assert "| f16 weight_grad + GELU | 2/2 |" in text


@pytest.mark.parametrize("form", ["int8", "fp8"])
def test_a_quantised_network_is_timed_beside_f16(form):
    options = f"-m bench.quantized --model=unet2d --form={form} --device=cpu"
    command, root = [sys.executable, *options.split()], Path(__file__).parents[2]
    text = subprocess.check_output(command, cwd=root, text=True)
    (row,) = (line.split() for line in text.splitlines() if line.startswith("unet2d"))
    assert 0 < float(row[-1]) < 0.2
