"""Indexing, scatters, scans and sorts under `torch.compile`, with their gradients."""

import math
import random

import pytest
import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_map

import warpfold
from backend_harness import assert_same, check, compile_strictly, randn


def _draw_entries(rng, shape, device):
    """Some axes get tensors that broadcast together, with repeats and negatives."""
    common = [rng.randint(1, 4) for _ in range(rng.randint(1, 2))]
    entries = [slice(None)] * len(shape)
    for axis in rng.sample(range(len(shape)), rng.randint(1, len(shape))):
        own = [rng.choice([1, n, n]) for n in common[rng.randrange(len(common)) :]]
        dtype = rng.choice([torch.int64, torch.int32])
        entries[axis] = torch.randint(-shape[axis], shape[axis], own).to(device, dtype)
    return tuple(entries)


@pytest.mark.seeds(8)
def test_indexing_by_several_tensors(device, seed):
    def function(x, entries, terms):
        lists = [each if torch.is_tensor(each) else None for each in entries]
        return x[entries] * 2, torch.ops.aten.index_put(x, lists, terms, True)

    rng = random.Random(seed)
    torch.manual_seed(seed)
    shape = [rng.randint(1, 5) for _ in range(rng.randint(2, 4))]
    x, entries = randn(device, *shape, last=seed % 2), _draw_entries(rng, shape, device)
    taken = x[entries].shape
    terms = [rng.choice([1, n, n]) for n in taken[rng.randrange(len(taken)) :]]
    check(function, x, entries, randn(device, *terms))


def test_assignments(device):
    def function(x, rows, mask, part):
        y = x * 1
        y[rows, 1:] = part
        y[mask] = 3
        y[:, mask[0]] = math.inf
        return y.scatter(1, rows[None], 0.5).index_fill(0, rows[:1], 2)

    rows, mask = torch.tensor([2, 0], device=device), randn(device, 4, 3) > 0
    check(function, randn(device, 4, 3), rows, mask, randn(device, 2))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, good, bad: x[good, bad],
        lambda x, good, bad: x.index_put([good, bad], x[0, 0]),
        lambda x, good, bad: x.index_add(1, bad, x[:, :1]),
        lambda x, good, bad: x.scatter_reduce(1, bad[None], x, "amax"),
    ],
)
def test_an_index_past_its_own_axis_is_an_error(device, function):
    """It would name an element of the next row."""

    def run():
        compile_strictly(function)(randn(device, 4, 3), *indices)
        torch.ones(1, device=device).item()
        warpfold.check()

    indices = torch.tensor([[0], [3]], device=device)
    with pytest.raises(warpfold.Error, match="an index is out of range"):
        run()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_many_updates_of_one_row_sum_accurately_and_repeat(device, dtype):
    rows = torch.randint(3, [5000], device=device) % 2
    table, dy = (
        randn(device, 3, 4, dtype=dtype),
        randn(device, 5000, 4, dtype=dtype) + 1,
    )
    compiled = compile_strictly(lambda rows, table: F.embedding(rows, table))
    first, second = (
        torch.autograd.grad(compiled(rows, table), table, dy)[0] for _ in range(2)
    )
    expected = dy.new_zeros(3, 4).double().index_add(0, rows, dy.double())
    torch.testing.assert_close(first, expected.to(dtype))
    assert torch.equal(first, second)


@pytest.mark.parametrize("reduction", ["prod", "amin", "amax", "mean"])
def test_a_long_scatter_with_a_reduction(device, reduction):
    def function(x, places, updates):
        return x.scatter_reduce(0, places, updates, reduction, include_self=False)

    places = (torch.rand(3000, device=device) ** 4 * 40).long()
    updates = (randn(device, 3000, grad=False) / 50).exp()
    updates[places == 20] = math.nan
    check(function, randn(device, 50, grad=False), places, updates)


@pytest.mark.parametrize(
    "dtype",
    [torch.float16, torch.float64, torch.int64, torch.uint8, torch.bool],
    ids=str,
)
def test_a_long_stable_sort(device, dtype):
    def function(x):
        return x.sort(dim=0, stable=True), x.sort(dim=0, stable=True, descending=True)

    x = (randn(device, 300, 2, grad=False) * 4).round()
    if dtype.is_floating_point:
        x[:6, 0] = x.new_tensor([math.nan, math.inf, -math.inf, 0.0, -0.0, -math.nan])
    x = x.to(dtype) if dtype.is_floating_point else x.long().to(dtype)
    x = x * (2**31 + 1) + x.flip(0) if dtype.itemsize == 8 else x
    # On a GPU, PyTorch puts a NaN whose sign is set before the numbers.
    expected = tree_map(lambda y: y.to(device), function(x.cpu()))
    assert_same(compile_strictly(function)(x), expected)


def test_scans_and_products_with_zeros(device):
    x = randn(device, 3, 700, grad=False) / 20 + 1
    x[0, 5] = x[1, 7] = x[1, 600] = 0
    check(lambda x: (x.cumsum(1), x.prod(1), (x > 1).cumsum(1)), x.requires_grad_())
    check(lambda x: x.cumprod(1), x.detach())


@pytest.mark.parametrize(("size", "step"), [(3, 1), (2, 2), (2, 5)])
def test_windows_of_a_computed_tensor(device, size, step):
    x = randn(device, 2, 3, 9, 8, last=True)
    check(lambda x: x.sin().unfold(2, size, step).unfold(3, size, step) * 2, x)
