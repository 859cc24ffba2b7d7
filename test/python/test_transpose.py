"""Permutations are exact, whatever the rank, the extents and the element size."""

import itertools
import math

import pytest
import torch

import draw
from dialect import Symbol
from harness import Case, as_bytes, type_id

SIZES = (torch.uint8, torch.float16, torch.float32, torch.int64)
each_size = pytest.mark.parametrize("dtype", SIZES, ids=type_id)

_PERMUTATIONS = [p for rank in range(6) for p in itertools.permutations(range(rank))]
_GRAPHS = 11


def add_transpose(case, shape, permutation, dtype):
    x, data = case.input(shape, dtype)
    # Unlike `in_order`, this writes the op for the identity too.
    op = f"transpose {x.name} {list(permutation)}"
    case.expect(case.graph.add(op, [x], x.like(order=tuple(permutation))), data)


@pytest.mark.seeds(1)
@pytest.mark.parametrize("part", range(_GRAPHS))
@each_size
def test_every_permutation_with_odd_extents(runner, case, dtype, part):
    for permutation in _PERMUTATIONS[part::_GRAPHS]:
        rank = len(permutation)
        shape = [
            case.rng.choice([3, 5, 7] if rank < 5 else [3, 5]) for _ in permutation
        ]
        if shape:
            shape[case.rng.randrange(rank)] = case.rng.choice([9, 17, 35, 67])
        add_transpose(case, shape, permutation, dtype)
    runner.check(case)


@pytest.mark.seeds(1)
@pytest.mark.parametrize("part", range(_GRAPHS))
@pytest.mark.parametrize("special", [0, 1])
def test_every_permutation_with_a_zero_or_unit_extent(any_runner, case, special, part):
    for permutation in filter(None, _PERMUTATIONS[part::_GRAPHS]):
        shape = [case.rng.choice([1, 2, 3, 4, 8]) for _ in permutation]
        shape[case.rng.randrange(len(shape))] = special
        for dtype in [case.rng.choice(SIZES)] if special else SIZES:
            add_transpose(case, shape, permutation, dtype)
    any_runner.check(case)


def _draw_shape(rng, rank, limit):
    shape = [1] * rank
    for axis in rng.sample(range(rank), rank):
        room = limit // math.prod(shape)
        fair = max(round(room ** (1 / shape.count(1))), 1)
        shape[axis] = draw.extent(rng, min(room, rng.choice([fair, 4 * fair])))
    return shape


@pytest.mark.seeds(6)
@each_size
def test_high_ranks(any_runner, case, dtype):
    for rank in 6, 7, 8:
        shape = _draw_shape(case.rng, rank, 50_000)
        add_transpose(case, shape, draw.permutation(case.rng, rank), dtype)
    any_runner.check(case)


@pytest.mark.seeds(12)
@each_size
def test_several_tiles(runner, case, dtype):
    rng = case.rng
    rows, columns = (draw.extent(rng, 400) + rng.choice([0, 128]) for _ in range(2))
    narrow, long = rng.choice([2, 3, 4, 5, 12, 24]), 8 * rows + rng.choice([0, 0, 1])
    shape, permutation = rng.choice(
        [
            ((rows, columns), (1, 0)),
            ((3, rows, columns), (0, 2, 1)),
            ((rows, 2, columns), (2, 1, 0)),
            ((2, long, narrow), (0, 2, 1)),
            ((2, narrow, long), (0, 2, 1)),
            ((long, narrow, rng.choice([2, 3, 8])), (0, 2, 1)),
            ((rows, columns // 4 + 1, narrow), (1, 0, 2)),
        ]
    )
    add_transpose(case, shape, permutation, dtype)
    runner.check(case)


@pytest.mark.sanitizer
@pytest.mark.seeds(1)
@each_size
def test_extents_given_at_launch(runner, key, dtype):
    for extents in (2, 70, 131), (1, 1, 1), (3, 64, 128), (0, 5, 5), (1, 300, 1):
        case = Case(key)
        shape = [Symbol(n, i, min=0, max=5000) for i, n in enumerate(extents)]
        permutation = case.rng.choice([(0, 2, 1), (0, 2, 1), (2, 1, 0), (1, 0, 2)])
        add_transpose(case, shape, permutation, dtype)
        runner.check(case)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=type_id)
def test_every_bit_pattern_survives(any_runner, case, dtype):
    data = torch.arange(2**16).to(torch.int16).view(dtype).view(128, 512)
    case.results.append(case.given(data).in_order([1, 0]))
    assert as_bytes(any_runner.run(case)[0]).equal(as_bytes(data.T))
