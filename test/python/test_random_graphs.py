"""Random graphs of all the ops, against the reference interpreter."""

import pytest
import torch

from dialect import Symbol
from harness import Case, Runner
from random_graph import RandomGraph


def _draw(key, **options):
    case = Case(key, **options)
    ends = RandomGraph(case).grow(case.rng.randint(3, 10))
    case.results = [node.value for node in ends]
    outputs = Runner("interpreter").run(case)
    case.results = []
    for node, output in zip(ends, outputs, strict=True):
        expected = node.value.to_logical(output)
        if node.is_exact:
            case.expect(node.value, expected)
        else:
            error = 1e-11 if output.dtype == torch.float64 else 1e-3
            case.expect_close(node.value, expected, error)
    return case


def _with_fusion_on_and_off(runner):
    return runner, Runner(runner.name, runner.candidate, fusion="off")


@pytest.mark.seeds(40)
def test_random_graph(runner, key):
    alignment, offset = Case(key).rng.choice([(None, 0), (None, 0), (None, 1), (1, 1)])
    case = _draw(key, alignment=alignment)
    for each in _with_fusion_on_and_off(runner):
        each.check(case, offset)


@pytest.mark.seeds(10)
def test_random_graph_with_a_symbolic_batch(runner, key):
    cases = [_draw(key, batch=Symbol(n, min=1, max=16)) for n in (3, 1)]
    for each in _with_fusion_on_and_off(runner):
        for case in cases:
            each.check(case)


@pytest.mark.seeds(2)
def test_autotuned_random_graph(runner, key):
    batch = Case(key).rng.choice([None, Symbol(3, min=1, max=4)])
    Runner(runner.name, autotune="on").check(_draw(key, batch=batch))
