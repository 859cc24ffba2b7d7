"""Keeps PyTorch from taking Warpfold's own ops apart while it traces.

Its Python dispatcher turns `interpolate` into gathers, before any backend's table
of decompositions is asked, and their gradients would be scatters.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch import _meta_registrations
from torch._C import DispatchKey
from torch._decomp import decompositions
from torch._prims_common import suggest_memory_format

from .attention import trace_attention
from .instance_norm import trace_instance_norm

aten = torch.ops.aten

UPSAMPLING_OPS = (
    "upsample_nearest1d",
    "upsample_nearest2d",
    "upsample_nearest3d",
    "_upsample_nearest_exact1d",
    "_upsample_nearest_exact2d",
    "_upsample_nearest_exact3d",
    "upsample_linear1d",
    "upsample_bilinear2d",
    "upsample_trilinear3d",
    "upsample_bicubic2d",
    "_upsample_bilinear2d_aa",
    "_upsample_bicubic2d_aa",
)

_KEYS = DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd


def _upsample(op: Any, x: torch.Tensor, size: Any, *options: Any) -> Any:
    """The `vec` form of an op, which PyTorch's own cannot be for symbolic sizes."""
    *align_corners, scales = options
    size = decompositions.upsample_compute_output_size(x.size(), size, scales)
    y = op(x, size, *align_corners, *scales or ())
    # This is the layout of PyTorch's kernels, though not always of its predictions.
    return y.contiguous(memory_format=suggest_memory_format(x))


def _upsample_linear(x: torch.Tensor, *options: Any) -> Any:
    packet = aten.upsample_bilinear2d if x.ndim == 4 else aten.upsample_trilinear3d
    return _upsample(packet.default, x, *options)


def _replicate(x: torch.Tensor, pads: Sequence[int]) -> Any:
    return getattr(aten, f"replication_pad{len(pads) // 2}d")(x, pads)


def _adaptive_avg_pool(x: torch.Tensor, size: Sequence[int]) -> Any:
    """A global pool would become a mean and `as_strided`. It takes any rank."""
    spatial = len(size)
    if x.ndim - spatial not in (1, 2) and all(n == 1 for n in size):
        return x.mean([*range(-spatial, 0)], keepdim=True)
    return getattr(aten, f"_adaptive_avg_pool{spatial}d")(x, size)


def _max_pool1d(x: torch.Tensor, *geometry: Any, **named: Any) -> Any:
    """On the CPU it has a kernel of its own, if no gradient is needed."""
    y, _ = aten.max_pool1d_with_indices(x, *geometry, **named)
    return y.contiguous() if x.is_cpu and not y.requires_grad else y


@torch.library.custom_op("warpfold::one_hot", mutates_args=())
def one_hot(classes: torch.Tensor, count: int) -> torch.Tensor:
    """PyTorch traces its own as a comparison, which takes any class."""
    return torch.nn.functional.one_hot(classes, count)


one_hot.register_fake(lambda classes, count: classes.new_empty(*classes.shape, count))


def _one_hot(classes: torch.Tensor, num_classes: int = -1) -> Any:
    if num_classes == -1:
        return aten.one_hot.default._op_dk(
            DispatchKey.CompositeImplicitAutograd, classes
        )
    return one_hot(classes, num_classes)


def _grid_sample(x: torch.Tensor, grid: torch.Tensor, *options: Any) -> Any:
    """PyTorch may choose cuDNN's op, whose result it cannot predict."""
    op = aten.grid_sampler_2d if x.ndim == 4 else aten.grid_sampler_3d
    return op(x, grid, *options)


def _predict_gradient(
    dy: torch.Tensor, _: object, shape: Sequence[int], *__: object
) -> torch.Tensor:
    return dy.new_empty(shape).contiguous(memory_format=suggest_memory_format(dy))


@contextlib.contextmanager
def _dispatching(op: Any, kernels: dict[DispatchKey, Any]) -> Iterator[None]:
    """Changes what the Python dispatcher calls for `op`. None removes a kernel."""
    changed = {key: each for key, each in (op.py_kernels | kernels).items() if each}
    op._dispatch_cache.clear()
    try:
        with mock.patch.dict(op.py_kernels, changed, clear=True):
            yield
    finally:
        op._dispatch_cache.clear()


def _list_changes() -> Iterator[tuple[Any, dict[DispatchKey, Any]]]:
    for op in aten.adaptive_avg_pool2d.default, aten.adaptive_avg_pool3d.default:
        yield op, dict.fromkeys(_KEYS, _adaptive_avg_pool)
    yield aten.grid_sampler.default, dict.fromkeys(_KEYS, _grid_sample)
    yield aten.one_hot.default, dict.fromkeys(_KEYS, _one_hot)
    attention = aten.scaled_dot_product_attention.default
    yield attention, dict.fromkeys(_KEYS, trace_attention)
    yield aten.instance_norm.default, dict.fromkeys(_KEYS, trace_instance_norm)
    yield aten.max_pool1d.default, dict.fromkeys(_KEYS, _max_pool1d)
    for name in UPSAMPLING_OPS:
        packet, backward = getattr(aten, name), getattr(aten, f"{name}_backward")
        upsample = functools.partial(_upsample, packet.default)
        yield packet.default, dict.fromkeys(_KEYS)
        yield packet.vec, dict.fromkeys(_KEYS, upsample)
        # Most of these predict nothing for symbolic sizes.
        yield backward.default, {DispatchKey.Meta: _predict_gradient}


def drop_parity_guards() -> None:
    """PyTorch's prediction of a pool guards on a remainder that it never uses.

    Dynamo predicts before it calls a backend, so this change has to last.
    """
    if original := getattr(_meta_registrations, "div_rtn", None):
        _meta_registrations.div_rtn = lambda x, y: (
            x // y if x >= 0 and y > 0 else original(x, y)
        )


@contextlib.contextmanager
def keeping_ops_whole() -> Iterator[None]:
    """Changes PyTorch for every thread, so the caller holds Dynamo's compile lock."""
    with contextlib.ExitStack() as stack:
        for op, kernels in _list_changes():
            stack.enter_context(_dispatching(op, kernels))
        # `torch.nn.functional` calls these when asked for deterministic algorithms.
        stack.enter_context(
            mock.patch.multiple(
                decompositions,
                _upsample_linear_vec=_upsample_linear,
                _replication_pad=_replicate,
            )
        )
        yield
