"""Tensors that lie inside others: parts of concats, slices and chunks."""

import re

import pytest
import torch

import dialect
from dialect import Symbol
from harness import Case
from warpfold._compiler import emit

F32 = torch.float32


def _cat(parts, axis):
    if isinstance(parts[0], torch.Tensor):
        return torch.cat(parts, axis)
    return dialect.concat(parts, axis)


def _matmul(lhs, rhs, addend=None):
    if isinstance(lhs, torch.Tensor):
        return lhs @ rhs + (0 if addend is None else addend)
    return dialect.matmul(lhs, rhs, addend)


def _cut(x, starts, shape):
    if isinstance(x, torch.Tensor):
        return x[tuple(slice(i, i + n) for i, n in zip(starts, shape, strict=True))]
    return dialect.strided_slice(x, starts, [1] * len(shape), shape)


def _inputs(case, *shapes):
    return [case.input(shape, F32)[0] for shape in shapes]


def _add_random_concats(case):
    """Parts are products, maps, arguments or concats, and have other readers."""
    rng = case.rng
    extents = [1, 2, 3, 4, 8]
    results = []

    def make(shape, depth):
        kind = rng.choice(["matmul", "matmul", "map", "argument", "concat"])
        axis = rng.randrange(bool(case.batch), len(shape))
        if depth == 0 or (kind == "concat" and shape[axis] > 1):
            return split(shape, axis, depth)
        if kind == "matmul":
            a, x = case.input((*shape[:-1], 3), F32)
            b, y = case.input((3, shape[-1]), F32)
            return dialect.matmul(a, b), x.double() @ y.double()
        a, x = case.input(shape, F32)
        return (a * 2, x.double() * 2) if kind == "map" else (a, x.double())

    def split(shape, axis, depth):
        sizes = [rng.choice(extents) for _ in range(rng.randint(2, 3))]
        if depth:
            first = rng.randrange(1, shape[axis])
            sizes = [first, shape[axis] - first]
        shapes = [(*shape[:axis], n, *shape[axis + 1 :]) for n in sizes]
        parts = [make(each, depth + 1) for each in shapes]
        if not depth and rng.random() < 0.2:
            parts.append(parts[0])
        for part in parts:
            read(*part)
        return tuple(_cat(list(side), axis) for side in zip(*parts, strict=True))

    def read(a, x):
        kind = rng.choice(["matmul", "transposed", "sum", "result", *["none"] * 4])
        if kind == "transposed":
            swap = (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)
            a, x = a.permute(*swap), x.permute(*swap)
        if kind in ("matmul", "transposed"):
            b, y = case.input((a.shape[-1], 5), F32)
            results.append((dialect.matmul(a, b), x @ y.double()))
        elif kind == "sum":
            results.append((dialect.reduce("sum", a, [x.ndim - 1]), x.sum(-1, True)))
        elif kind == "result":
            results.append((a, x))

    inner = [rng.choice(extents) for _ in range(rng.randint(1, 3))]
    whole, data = make((case.batch or rng.choice(extents), *inner), 0)
    read(whole, data)
    results.append((whole, data) if rng.random() < 0.5 else (-whole, -data))
    for result in results:
        case.expect_close(*result)


@pytest.mark.seeds(20)
def test_concats(runner, case):
    _add_random_concats(case)
    runner.check(case)


@pytest.mark.seeds(4)
def test_concats_with_a_symbolic_batch(runner, key):
    for extent in 3, 1, 0:
        case = Case(key, batch=Symbol(extent, min=0, max=9))
        _add_random_concats(case)
        runner.check(case)


def test_a_concat_that_grows_one_product_at_a_time(runner, case):
    def compute(F, x, w):
        y = x
        for _ in range(20):
            y = _matmul(y, w)
            x = _cat([x, y], 1)
        return x

    w = case.given(case.random((3, 3), F32) / 3)
    case.expect_pytorch(compute, *_inputs(case, (2, 3)), w)
    runner.check(case)


def test_a_concat_of_many_parts(runner, case):
    xs = _inputs(case, *[(3, 1 + i % 3) for i in range(40)])
    case.expect_pytorch(lambda F, *xs: _cat([-x for x in xs], 1), *xs)
    runner.check(case)


@pytest.mark.seeds(20)
def test_products_of_slices(runner, case):
    rng = case.rng
    batch = [rng.randint(1, 3) for _ in range(rng.randint(0, 2))]
    m, n, k = (rng.choice([1, 2, 5, 8]) for _ in range(3))

    def operand(rows, columns):
        is_transposed = rng.random() < 0.5
        shape = [*batch, *((columns, rows) if is_transposed else (rows, columns))]
        whole, starts = list(shape), [0] * len(shape)
        for axis in rng.sample(range(len(shape)), rng.randint(1, 2)):
            whole[axis] += 3
            starts[axis] = rng.randint(0, 3)
        swap = [*range(len(batch)), len(batch) + 1, len(batch)]
        sides = [_cut(x, starts, shape) for x in case.input(whole, F32)]
        return [x.permute(*swap) for x in sides] if is_transposed else sides

    (a, x), (b, y) = operand(m, k), operand(k, n)
    case.expect_close(dialect.matmul(a, b), x.double() @ y.double())
    runner.check(case)


@pytest.mark.parametrize(
    "strides", [(40, 7, 1), (0, 5, 1), (5, 15, 1), (20, 1, 4), (60, 10, 2)], ids=str
)
def test_products_of_strided_arguments(runner, case, strides):
    data = case.random([200], F32).as_strided((3, 4, 5), strides)
    if 0 in strides:
        data, strides = data[:1], (0, *strides[1:])
    x, y = (case.given(data, strides=strides) for _ in range(2))
    case.expect_pytorch(
        lambda F, x, y: [
            _matmul(x, y.permute(0, 2, 1)),
            _matmul(x.permute(0, 2, 1), y),
            _matmul(x.reshape(len(data), 5, 4), y),
            x.reshape(len(data), 20),
        ],
        x,
        y,
    )
    runner.check(case)


def test_an_addend_that_is_also_an_operand(runner, case):
    def compute(F, x, y):
        part = _cut(y, [0, 1], [4, 4])
        return _matmul(x, x, x), _matmul(part, x, part)

    case.expect_pytorch(compute, *_inputs(case, (4, 4), (4, 7)))
    runner.check(case)


def test_a_value_returned_several_times(runner, case):
    def compute(F, x):
        y = _matmul(x, x)
        both = _cat([y, y], 1)
        return x, x, y, y.reshape(16), both, both

    case.expect_pytorch(compute, *_inputs(case, (4, 4)))
    runner.check(case)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)], ids=["nchw", "nhwc"])
@pytest.mark.parametrize("dtype", [F32, torch.float64], ids=str)
def test_columns_of_a_smaller_batch_than_the_largest(runner, key, order, dtype):
    for extent in 0, 1, 3:
        case = Case(key)
        x, _ = case.input((Symbol(extent, min=0, max=4), 3, 6, 6), dtype, order)
        w, _ = case.input((4, 3, 3, 3), dtype)
        case.expect_pytorch(lambda F, x, w: (F.conv2d(x, w), -w), x, w)
        runner.check(case)


class _ChunkedCase(Case):
    """Starts from the `wf` stage, with a third of each product in a chunk."""

    @property
    def source(self):
        pieces = emit(super().source, emit="wf").decode().split("= wf.fusion")
        (at,) = (i for i, piece in enumerate(pieces) if "= wf.im2col" in piece)
        shape = re.search(r"-> tensor<(\S*)xf64", pieces[at])[1].split("x")
        chunk = [5 if n == "?" else -(-int(n) // 3) for n in shape]
        schedule = f" {{schedule = #wf.blas<chunk = {chunk}>}} : "
        pieces[at] = re.sub(r"( \{notes.*\})? : ", schedule, pieces[at], count=1)
        return "= wf.fusion".join(pieces)


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)], ids=["nchw", "nhwc"])
@pytest.mark.parametrize("batch", [4, Symbol(7, min=1, max=12)], ids=["4", "symbol"])
def test_columns_in_chunks(runner, key, batch, order, groups):
    def compute(F, x, w):
        y = F.conv2d(F.pad(x, [1, 1, 0, 0], "reflect"), w, groups=groups)
        return _cat([y, -y], 1)

    case = _ChunkedCase(key)
    x, _ = case.input((batch, 4, 6, 5), torch.float64, order)
    w, _ = case.input((10, 4 // groups, 3, 2), torch.float64)
    case.expect_pytorch(compute, x, w)
    runner.check(case)


@pytest.mark.seeds(4)
def test_concats_from_the_wf_stage(runner, key):
    class PreparedCase(Case):
        source = property(lambda self: emit(Case.source.fget(self), emit="wf").decode())

    case = PreparedCase(key)
    _add_random_concats(case)
    runner.check(case)
