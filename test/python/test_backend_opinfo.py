"""PyTorch's own samples of its ops, forward and backward.

A test takes one batch of an op's samples. `--scale=1000` reaches them all.
"""

import functools
import math
import random
import warnings

import pytest
import torch
from torch.utils._pytree import tree_map, tree_map_only

from backend_harness import check, get_op_infos
from warpfold._torch.planner import find_tensors

_BATCH, _SHARDS = 4, 8

_OTHER_TYPES = torch.bfloat16, torch.float64
_RANKS = "1d", "2d", "3d"
_MODES = "nearest nearest-exact linear bilinear bicubic trilinear area"
_OWN_OPS = [
    *(
        f"{kind}_pool{rank}"
        for kind in ("avg", "adaptive_max", "adaptive_avg")
        for rank in _RANKS
    ),
    *(f"max_unpool{rank}.grad" for rank in _RANKS),
    *(f"{kind}{rank}" for kind in ("conv", "conv_transpose") for rank in _RANKS),
    *(f"interpolate.{mode}" for mode in _MODES.split()),
    "_upsample_bilinear2d_aa",
    "upsample_bilinear",
    "upsample_nearest",
    "grid_sample",
    "unfold",
    "pixel_shuffle",
    "pixel_unshuffle",
    "channel_shuffle",
    "permute",
    "transpose",
]
_OTHER_OPS = """
    addmm amax argmax batch_norm bmm cat clamp cross_entropy div.floor_rounding flip
    gather gelu group_norm instance_norm layer_norm leaky_relu linear log_softmax
    max.reduction_with_dim mean mse_loss nll_loss pad.circular pad.constant pad.reflect
    pad.replicate remainder repeat roll scatter_add select_scatter silu
    slice_scatter softmax split sum var_mean where
    argsort cumsum embedding index_add index_copy
    index_reduce.amax index_reduce.mean index_reduce.prod index_select prod scatter
    scatter_reduce.amax scatter_reduce.amin scatter_reduce.mean scatter_reduce.prod
    scatter_reduce.sum sort take_along_dim topk unfold_copy
    """


@functools.cache
def _get_ops():
    # A name in `torch.nn.functional` hides the same one in `torch`.
    ranked = sorted(get_op_infos(), key=lambda op: op.name.startswith("nn.functional."))
    return {op.full_name.removeprefix("nn.functional."): op for op in ranked}


@functools.cache
def _list_samples(name, dtype):
    samples = _get_ops()[name].sample_inputs("cpu", dtype, requires_grad=True)
    samples = [(each.input, each.args, each.kwargs) for each in samples]
    random.Random(name).shuffle(samples)
    return samples


def _move(x, device):
    moved = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=device)
    return moved.copy_(x.detach()).requires_grad_(x.requires_grad)


def check_samples(name, samples, device):
    function = _get_ops()[name].op
    if device != "cpu":
        samples = tree_map_only(torch.Tensor, lambda x: _move(x, device), samples)
    check(
        lambda batch: [function(x, *args, **kwargs) for x, args, kwargs in batch],
        samples,
    )


def _check_batches(name, samples, device, request):
    scale = request.config.option.scale
    for start in range(0, min(len(samples), math.ceil(scale) * _BATCH), _BATCH):
        torch.compiler.reset()
        check_samples(name, samples[start : start + _BATCH], device)


@pytest.mark.parametrize("name", _OWN_OPS + _OTHER_OPS.split())
def test_samples(device, request, name):
    _check_batches(name, _list_samples(name, torch.float32), device, request)


# Their results are not a function of their operands.
_UNDEFINED = "empty", "resize", "rand", "dropout", "uniform", "normal", "bernoulli"
_UNDEFINED += "exponential", "multinomial", "geometric", "cauchy", "rrelu", "lowrank"
_UNDEFINED += "fractional", "jiterator", "multi_head"
# Eager refuses the gradient of the first, and the second's follows the order of ties.
_UNDEFINED += "linalg.eig", "msort"
# On the CPU, eager computes in bf16 the positions and sums of these, so f64 judges.
_ROUGH = "grid_sample", "logsumexp"
# And the moments and quotients of these, whose types and steps f64 does not share.
_UNJUDGED = "native_batch_norm", "remainder", "fmod"


def _in_f64(function):
    """The results are rounded once, to eager's types."""

    def widen(x):
        return x.double() if x.is_floating_point() else x

    def reference(batch):
        exact = function(tree_map_only(torch.Tensor, widen, batch))
        return tree_map(lambda y, like: y.to(like.dtype), exact, function(batch))

    return reference


@pytest.mark.seeds(12)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_any_op_is_right_or_left_to_pytorch(device, dtype, seed):
    """`--scale=60` reaches every op."""
    ops = [
        op for op in get_op_infos() if not any(map(op.name.__contains__, _UNDEFINED))
    ]
    if seed >= len(ops) or dtype not in (
        op := random.Random(0).sample(ops, len(ops))[seed]
    ).supported_dtypes(device):
        pytest.skip("there is no such op")
    print(op.full_name)
    if dtype == torch.bfloat16 and any(x in op.name for x in _UNJUDGED):
        pytest.skip("eager is less accurate")
    has_gradient = (
        dtype in op.supported_backward_dtypes(device) and op.supports_autograd
    )
    with warnings.catch_warnings(action="ignore"):
        samples = list(op.sample_inputs(device, dtype, requires_grad=has_gradient))
        if "layer_norm" in op.name:
            # For a lone element, eager's gradient is its rounding error times `rstd`.
            samples = [each for each in samples if each.input.numel() != 1]
        samples = random.Random(seed).sample(samples, min(len(samples), _BATCH))

        def function(batch):
            return [op.op(x, *args, **kwargs) for x, args, kwargs in batch]

        batch = [(each.input, each.args, each.kwargs) for each in samples]
        if any(
            x.layout != torch.strided for x in find_tensors([batch, function(batch)])
        ):
            pytest.skip("is sparse")
        compiled = torch.compile(function, backend="warpfold", dynamic=False)
        is_rough = dtype == torch.bfloat16 and any(x in op.name for x in _ROUGH)
        reference = _in_f64(function) if is_rough else function
        check(reference, batch, compiled=compiled, strides=False)


@pytest.mark.parametrize("shard", range(_SHARDS))
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *((f"max_pool{rank}", torch.float32) for rank in _RANKS),
        *(("max_pool2d", dtype) for dtype in _OTHER_TYPES),
    ],
    ids=str,
)
def test_samples_of_max_pool(device, request, name, dtype, shard):
    """These are most of the samples, so several workers share them."""
    _check_batches(name, _list_samples(name, dtype)[shard::_SHARDS], device, request)


@pytest.mark.parametrize("dtype", _OTHER_TYPES, ids=str)
@pytest.mark.parametrize(
    "name", ["avg_pool2d", "interpolate.bicubic", "conv2d", "layer_norm"]
)
def test_samples_of_other_types(device, request, name, dtype):
    _check_batches(name, _list_samples(name, dtype), device, request)
