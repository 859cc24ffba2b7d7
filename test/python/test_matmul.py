"""Matmuls in Warpfold's own tensor-core kernels, against PyTorch in f64."""

import math

import pytest
import torch

import dialect
import draw
import layers
from dialect import Symbol
from harness import Case
from layers import PRECISIONS
from warpfold._compiler import emit

each_transposition = pytest.mark.parametrize("transposed", ["nn", "nt", "tn", "tt"])


def draw_precision(rng):
    return rng.choice(["f16", "bf16", "tf32", "f32"])


def draw_sizes(rng, runner):
    """Most are whole vectors, which the copy engine needs."""
    limits = (150, 100, 200) if runner.device == "cpu" else (1500, 700, 3000)
    if rng.random() < 0.7:
        return [rng.randint(1, limit // 8) * 8 for limit in limits]
    return [draw.extent(rng, limit) for limit in limits]


def store(rank, letter):
    """Returns the order of axes in which "t" stores matrices by columns."""
    last = (rank - 1, rank - 2) if letter == "t" else (rank - 2, rank - 1)
    return (*range(rank - 2), *last)


def expect_matmul(case, lhs, a, rhs, b, precision):
    case.graph.allow_tf32 = precision == "tf32"
    y = dialect.matmul(lhs, rhs, tensor_cores=True)
    expected = a.double() @ b.double()
    if case.rng.random() < 0.5:
        y, expected = y.clamp(-1, 9), expected.clamp(-1, 9)
    case.expect_close(y, expected, layers.estimate_error(precision, a.shape[-1]))
    assert b"wf.gemm" not in emit(case.source, emit="gpu")


def expect_dense(case, shapes, transposed, precision):
    dtype, depth = PRECISIONS[precision], int(shapes[0][-1])
    factors = []
    for shape, letter in zip(shapes, transposed, strict=True):
        data = case.random(shape, dtype) / depth**0.25
        factors += case.given(data, store(len(shape), letter), shape=shape), data
    expect_matmul(case, *factors, precision)


@pytest.mark.sanitizer
@pytest.mark.seeds(3)
@each_transposition
def test_batches_broadcast(ranked_runner, case, transposed):
    rng = case.rng
    m, n, k = draw_sizes(rng, ranked_runner)
    batch = [rng.randint(1, 3) for _ in range(rng.choice([0, 1, 1, 2, 4]))]
    lhs, rhs = (
        [rng.choice([1, n, n]) for n in batch[rng.choice([0, 0, 1]) :]] for _ in "lr"
    )
    expect_dense(case, [(*lhs, m, k), (*rhs, k, n)], transposed, draw_precision(rng))
    ranked_runner.check(case)


def draw_strides(rng, shape):
    """Permutes the axes, and leaves gaps between some."""
    axes = list(range(len(shape)))
    if rng.random() < 0.8:
        axes = rng.sample(axes, len(axes))
    strides, step = [0] * len(shape), rng.choice([1, 1, 1, 1, 2])
    for axis in reversed(axes):
        strides[axis] = step
        step = step * shape[axis] + rng.choice([0, 0, 0, 8, 24, 1])
    return strides


@pytest.mark.sanitizer
@pytest.mark.seeds(12)
def test_factors_are_read_at_their_own_strides(ranked_runner, case):
    rng, precision = case.rng, draw_precision(case.rng)
    m, n, k = draw_sizes(rng, ranked_runner)
    batch = [rng.randint(1, 3) for _ in range(rng.randint(0, 2))]
    factors = []
    for shape in (*batch, m, k), (*batch, k, n):
        data = case.random(shape, PRECISIONS[precision]) / k**0.25
        factors += case.given(data, strides=draw_strides(rng, shape)), data
    expect_matmul(case, *factors, precision)
    assert b"wf_copy" not in emit(case.source, emit="gpu")
    ranked_runner.check(case)


@pytest.mark.seeds(3)
def test_slices_are_read_in_place(ranked_runner, case):
    """As attention reads Q and K from the result of one projection."""
    rng, precision = case.rng, draw_precision(case.rng)
    rows, _, width = draw_sizes(rng, ranked_runner)
    data = case.random((2, rows, 3 * width), PRECISIONS[precision]) / width**0.25
    whole = case.given(data)
    q, k = (
        dialect.strided_slice(whole, [0, 0, start], [1, 1, 1], [2, rows, width])
        for start in (0, 2 * width)
    )
    a, _, b = data.chunk(3, 2)
    expect_matmul(case, q, a, k.permute(0, 2, 1), b.mT, precision)
    assert b"wf_slice" not in emit(case.source, emit="gpu")
    ranked_runner.check(case)


@pytest.mark.seeds(1)
@each_transposition
@pytest.mark.parametrize("symbolic", ["b", "m", "n", "k", "bmnk"])
def test_symbolic_extents(ranked_runner, key, transposed, symbolic):
    multiple = Case(key).rng.choice([1, 8])
    sources = set()
    for scale in 9, 1, 20:
        case = Case(key)
        extents = {"b": 2, "m": 40, "n": 24, "k": 72}
        for position, name in enumerate(symbolic):
            unit, count = (1, scale % 4 + 1) if name == "b" else (multiple, scale)
            bounds = {"min": unit, "max": 64 * unit, "multiple_of": unit}
            extents[name] = Symbol(count * unit, position, **bounds)
        b, m, n, k = extents.values()
        expect_dense(case, [(b, m, k), (b, k, n)], transposed, "f16")
        sources.add(case.source)
        ranked_runner.check(case)
    assert len(sources) == 1


@pytest.mark.seeds(1)
@each_transposition
def test_an_infinity_stays_in_its_row_and_its_matrix(ranked_runner, case, transposed):
    """Tiles hang over every edge, where the next row or matrix lies."""
    a = case.random((3, 40, 72), torch.float16, "ties")
    b = case.random((3, 72, 24), torch.float16, "ties").abs() + 1
    expected = a.double() @ b.double()
    a[1, 0, 0] = expected[1, 0] = math.inf
    lhs, rhs = map(case.given, (a, b), (store(3, letter) for letter in transposed))
    case.expect(dialect.matmul(lhs, rhs, tensor_cores=True), expected)
    ranked_runner.check(case)


def test_a_linear_layer_is_a_matmul_in_the_report(case):
    x, _ = case.input((4, 50, 64), torch.float16)
    weight, _ = case.input((64, 96), torch.float16)
    bias, _ = case.input((96,), torch.float16)
    source = case.graph.text(dialect.matmul(x, weight, bias))
    report = emit(source, target="sm_90a", report="text").decode()
    assert "wf_matmul_add_0" in report
    assert "conv" not in report
