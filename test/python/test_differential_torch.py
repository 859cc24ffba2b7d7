"""Random PyTorch programs, forward and backward, against eager PyTorch.

The truth is the program in f64. Warpfold's error may be a few times the larger of
eager's, and of what it costs to round each value in a random direction.
"""

import numpy as np
import pytest
import torch

from backend_harness import long_strides
from random_program import draw_program

_ALLOWANCE, _JITTERED_RUNS = 8, 4
# A long sum in f32 also rounds each of its partial sums.
_PRECISION_OF_SUMS = 8 * torch.finfo(torch.float32).eps


def _list_precisions(program):
    """Returns the precision of each marked value in eager, in their order."""
    precisions = []

    def note(x):
        precisions.append(torch.finfo(x.dtype).eps if x.is_floating_point() else 0)
        return x

    program.run(program.define(summed=note, rounded=note))
    return precisions


def _run_jittered(program, precisions, in_f64):
    remaining = iter(precisions)

    def jitter(x, precision):
        return x if x is None else x * (1 + precision * (torch.rand_like(x) - 0.5))

    def rounded(x, least=0):
        if precision := next(remaining):
            precision = max(precision, least)
            x.data.copy_(jitter(x.detach(), precision))
            if x.grad_fn:
                x.grad_fn.register_prehook(
                    lambda dys: tuple(jitter(dy, precision) for dy in dys)
                )
        return x

    marks = {"summed": lambda x: rounded(x.clone(), _PRECISION_OF_SUMS)}
    marks["rounded"] = rounded
    return (
        program.run_in_f64(**marks) if in_f64 else program.run(program.define(**marks))
    )


def _measure(x, truth):
    return (x.detach().double() - truth.detach()).abs().max().item()


def _compare(label, got, eager, truth, *jittered):
    assert (got.shape, got.dtype) == (eager.shape, eager.dtype), label
    if not eager.is_floating_point():
        assert torch.equal(got, eager), label
        return
    limits = torch.finfo(eager.dtype)
    rounding = limits.eps * max(truth.abs().max().item(), limits.tiny)
    fair = max(rounding, *(_measure(x, truth) for x in (eager, *jittered)))
    assert _measure(got, truth) <= _ALLOWANCE * fair, label


@pytest.mark.seeds(60)
def test_random_program(device, seed):
    rng = np.random.default_rng(seed)
    program, is_dynamic = draw_program(rng, device), bool(rng.random() < 0.2)
    print(f"# dynamic={is_dynamic}\n{program}")
    got = program.run(
        torch.compile(program.define(), backend="warpfold", dynamic=is_dynamic)
    )
    eager = program.run(program.define())
    truth = program.run_in_f64()
    precisions = _list_precisions(program)
    # Eager also rounds inside its ops, and may have been lucky with the exact values.
    jittered = [
        _run_jittered(program, precisions, in_f64)
        for in_f64 in (True, False) * _JITTERED_RUNS
    ]

    leaves = [name for name, x in program.inputs.items() if x.requires_grad]
    labels = program.results, program.inputs, [f"gradient of {n}" for n in leaves]
    for names, *outcomes in zip(labels, got, eager, truth, *jittered, strict=True):
        for label, *versions in zip(names, *outcomes, strict=False):
            _compare(label, *versions)
    assert len(got[2]) == len(eager[2])
    assert [*map(long_strides, got[0])] == [*map(long_strides, eager[0])]
