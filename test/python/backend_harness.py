"""Runs a function through `torch.compile` and in eager PyTorch, and compares them."""

import math

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

_TOLERANCES = {
    torch.float16: 4e-3,
    torch.bfloat16: 3e-2,
    torch.float32: 3e-5,
    torch.float64: 1e-10,
}


def _poisoning(allocate):
    def poisoned(*layout):
        tensor = allocate(*layout)
        return tensor.fill_(math.nan if tensor.is_floating_point() else 77)

    return poisoned


def poison_results(monkeypatch):
    from warpfold._torch.allocation import ALLOCATORS

    for kind, allocate in ALLOCATORS.items():
        monkeypatch.setitem(ALLOCATORS, kind, _poisoning(allocate))


def get_op_infos():
    """Returns PyTorch's descriptions of its ops, with their samples."""
    # The import takes seconds, which other tests need not wait for.
    with torch.backends.__allow_nonbracketed_mutation():
        from torch.testing._internal.common_methods_invocations import op_db
    return op_db


def compile_strictly(function, *, dynamic=False, **options):
    options = {"strict": True} | options
    return torch.compile(
        function, backend="warpfold", fullgraph=True, dynamic=dynamic, options=options
    )


def long_strides(x):
    return [s for s, n in zip(x.stride(), x.shape, strict=True) if n > 1 and x.numel()]


def assert_same(actual, expected, *, strides=True, tolerance=None):
    """Compares nests of tensors. The tolerance is a share of the largest element."""
    for got, wanted in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if not isinstance(wanted, torch.Tensor):
            assert got == wanted
            continue
        share = tolerance or _TOLERANCES.get(wanted.dtype, 0)
        finite = wanted.detach().double().nan_to_num(0, 0, 0) if share else None
        largest = finite.abs().max().item() if share and wanted.numel() else 0
        torch.testing.assert_close(
            got, wanted, rtol=0, atol=share * max(largest, 1), equal_nan=True
        )
        assert not strides or long_strides(got) == long_strides(wanted)


def _differentiate(results, inputs):
    results = [
        y for y in tree_leaves(results) if torch.is_tensor(y) and y.requires_grad
    ]
    inputs = [x for x in tree_leaves(inputs) if torch.is_tensor(x) and x.requires_grad]
    generator = torch.Generator().manual_seed(1)
    seeds = [torch.randn(y.shape, generator=generator).to(y) for y in results]
    if not results:
        return []
    return torch.autograd.grad(results, inputs, seeds, allow_unused=True)


def _twin(x):
    """Copies a tensor with its strides and its offset."""
    twin = x.new_empty(0).set_(
        x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride()
    )
    return twin.requires_grad_(x.requires_grad)


def check(function, *inputs, compiled=None, strides=True, tolerance=None):
    """Checks the results, the inputs afterwards and all gradients."""
    outcomes = []
    for version in compiled or compile_strictly(function), function:
        own = tree_map_only(torch.Tensor, _twin, inputs)
        results = version(*own)
        outcomes.append((results, own, _differentiate(results, own)))
    actual, expected = outcomes
    assert_same(actual[:2], expected[:2], strides=strides, tolerance=tolerance)
    assert_same(actual[2], expected[2], strides=False, tolerance=tolerance)
    return actual[0]


def randn(device, *shape, dtype=torch.float32, last=False, grad=True):
    x = torch.randn(shape, dtype=dtype, device=device)
    if last:
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    return x.requires_grad_(grad)
