"""Random fills: their bits, their statistics and what they depend on."""

import math

import pytest
import torch

import dialect
import oracles
from families import FAMILIES
from harness import FLOATS, INTEGERS, interpret, run_tool, type_id

COUNT = 40_000
# Of a standard error. The seeds are fixed, so a pass is not a matter of luck.
ALLOWED = 4.5


def add_fill(case, distribution, shape, dtype, seed=1, offset=0, **bounds):
    operands = (case.given(torch.tensor(number)) for number in (seed, offset))
    like = case.graph.value(shape, dtype)
    case.results.append(dialect.random(distribution, like, *operands, **bounds))


def assert_mean(samples, mean, variance):
    error = samples.double().mean().item() - mean
    assert abs(error) <= ALLOWED * math.sqrt(variance / samples.numel())


def test_the_first_draws_are_a_known_answer_of_random123(any_runner, case):
    add_fill(case, "uniform", [4], torch.float32, seed=0)
    (y,) = any_runner.run(case)
    words = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert y.tolist() == [(word >> 8) / 2**24 for word in words]


@pytest.mark.parametrize(
    "line",
    [
        "0 0 0 0 0 0 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
        "ffffffff " * 6 + "408f276d 41c83b0e a20bc7c6 6d5451fd",
        "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 "
        "d16cfe09 94fdcceb 5001e420 24126ea1",
    ],
    ids=["zeros", "ones", "pi"],
)
def test_the_oracle_gives_the_known_answers_of_random123(line):
    words = tuple(int(word, 16) for word in line.split())
    assert oracles.philox(words[:4], words[4:6]) == words[6:]


@pytest.mark.seeds(30)
def test_the_expansion_keeps_every_draw(case, tmp_path):
    FAMILIES["random"](case)
    path = tmp_path / "graph.mlir"
    path.write_text(case.source)
    expanded = run_tool("warpfold-opt", path, "--wf-expand-random").stdout
    assert "wf.random" not in expanded
    case.verify(interpret(expanded, case.stored_inputs))


@pytest.mark.parametrize("dtype", FLOATS, ids=type_id)
def test_uniform_floats(any_runner, case, dtype):
    add_fill(case, "uniform", [COUNT], dtype)
    y = any_runner.run(case)[0].double()
    step = torch.finfo(dtype).eps / 2
    assert 0 <= y.min() < 0.001
    assert 0.999 - step < y.max() < 1
    centred = y - (1 - step) / 2
    assert_mean(centred, 0, 1 / 12)
    assert_mean(centred.square(), 1 / 12, 1 / 180)
    for lag in 1, 2, 4:
        assert_mean(centred[lag:] * centred[:-lag], 0, 1 / 144)


@pytest.mark.parametrize("dtype", FLOATS, ids=type_id)
def test_normal_floats(any_runner, case, dtype):
    add_fill(case, "normal", [COUNT], dtype)
    y = any_runner.run(case)[0].double()
    assert 3.5 < y.abs().max() < 6
    assert_mean(y, 0, 1)
    assert_mean(y**2, 1, 2)
    assert_mean(y**4, 3, 96)
    assert_mean(y[0::2] * y[1::2], 0, 1)


@pytest.mark.parametrize("dtype", INTEGERS, ids=type_id)
def test_uniform_integers(any_runner, case, dtype):
    low = -3 if dtype.is_signed else 249
    add_fill(case, "uniform", [COUNT], dtype, low=low, high=low + 7)
    y = any_runner.run(case)[0].long()
    assert y.unique().tolist() == list(range(low, low + 7))
    for value in range(low, low + 7):
        assert_mean(y == value, 1 / 7, 6 / 49)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=type_id)
def test_no_uniform_value_rounds_up_to_one(runner, case, dtype):
    add_fill(case, "uniform", [10**7], dtype)
    (y,) = runner.run(case)
    assert y.min() == 0
    assert y.max() == 1 - torch.finfo(dtype).eps / 2


@pytest.mark.parametrize("distribution", ["uniform", "normal"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float64], ids=type_id)
def test_values_do_not_depend_on_the_length(any_runner, case, distribution, dtype):
    parts = [((5000,), 0), ((1,), 0), ((3, 11, 7), 0), ((1025,), 3), ((2,), 4997)]
    for shape, offset in parts:
        add_fill(case, distribution, shape, dtype, offset=offset)
    stream, *others = any_runner.run(case)
    for y, (_, offset) in zip(others, parts[1:], strict=True):
        assert y.flatten().equal(stream[offset : offset + y.numel()])


def test_seeds_give_unrelated_streams(any_runner, case):
    for seed in 0, 1, 2**32:
        add_fill(case, "normal", [COUNT // 4], torch.float32, seed)
    first, *others = any_runner.run(case)
    for other in others:
        assert_mean(first * other, 0, 1)
