"""The tool that fits the cost models, on times that a known model gives."""

import pytest
import torch

from bench.random_cases import draw_cases
from bench.tune.fit import Samples, fit
from bench.tune.fusions import Fusion
from bench.tune.model import Model, list_weights
from bench.tune.plan import plan_case
from bench.tune.weights import SOURCE, read_weights, replace_weights

TEXT = SOURCE.read_text()
WEIGHTS = read_weights(TEXT, "sm_90a")


def plan(family, target="sm_90a"):
    cases = draw_cases([family], 3, 0)
    return [job for case in cases for job in plan_case(case, target)]


def estimate(job, weights):
    model = Model()
    for schedule in job["schedules"]:
        assert model.add(Fusion(**job["fusion"]).source(schedule)) is not None
    return model.estimate(torch.tensor([[*weights.values()]]))[0].tolist()


def test_the_file_lists_the_compilers_weights():
    assert list(WEIGHTS) == list_weights()


@pytest.mark.parametrize("target", ["sm_90a", "a100"])
@pytest.mark.parametrize("family", ["pool", "depthwise", "conv"])
def test_the_fit_sees_what_the_compiler_expects(family, target):
    job = plan(family, target)[0]
    explained = Fusion(**job["fusion"]).explain(job["schedules"])
    expected = pytest.approx([each.time for each in explained], abs=0.06)
    assert estimate(job, read_weights(TEXT, target)) == expected


def test_a_fit_learns_another_machine_and_keeps_the_other_weights():
    jobs = plan("conv")
    truth = WEIGHTS | {"productStep": 600, "leaveTile": 3000}
    samples = Samples([job | {"times": estimate(job, truth)} for job in jobs])
    fitted = fit(samples, WEIGHTS, steps=100)

    def error(weights):
        (times,) = samples.estimate(torch.tensor([[*weights.values()]]))
        return (times - samples.measured).abs().mean()

    assert error(fitted) < error(WEIGHTS) / 2
    assert samples.measure_loss(fitted) <= samples.measure_loss(WEIGHTS)
    assert fitted["readRun"] == pytest.approx(WEIGHTS["readRun"])


@pytest.mark.parametrize("target", ["sm_90a", "a100"])
def test_weights_are_written_for_one_target(target):
    assert replace_weights(TEXT, target, WEIGHTS) == TEXT
    text = TEXT
    for changed in WEIGHTS | {"wait": 7.0}, WEIGHTS | {"load": 9.0}:
        text = replace_weights(text, target, changed)
        assert read_weights(text, target) == changed
        inherited = changed if target == "sm_90a" else WEIGHTS
        assert read_weights(text, "sm_86") == inherited
