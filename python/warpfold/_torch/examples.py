"""Predicts the shapes, types and strides that eager PyTorch gives."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._prims_common import suggest_memory_format
from torch.utils._python_dispatch import _disable_current_modes

from .formula import compute_type

aten = torch.ops.aten

_NORMS = (
    aten.native_batch_norm,
    aten._native_batch_norm_legit,
    aten._native_batch_norm_legit_functional,
    aten.native_group_norm,
    aten.native_layer_norm,
)


def _differentiate_weight_norm(
    dw: torch.Tensor, v: torch.Tensor, g: torch.Tensor, norms: torch.Tensor, axis: int
) -> Any:
    """The kernel takes f32 norms, but those of f16 weights are traced as f16."""
    wide = norms.to(compute_type(norms.dtype))
    return aten._weight_norm_interface_backward(dw, v, g, wide, axis)


_RELAXED: dict[Any, Any] = {
    aten._weight_norm_interface_backward.default: _differentiate_weight_norm,
    # What was traced with gaps is computed without them, so a view of it may copy.
    aten.view.default: aten.reshape.default,
    aten._unsafe_view.default: aten.reshape.default,
}


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """Planning calls PyTorch's ops, which the caller's modes must not see."""
    with (
        _disable_current_modes(),
        torch._C.DisableTorchFunction(),
        torch._C._DisableAutocast(),
        torch.inference_mode(False),
        torch.no_grad(),
    ):
        yield


def relax(target: Any) -> Any:
    """Returns what to call for an op, whose operands may not quite suit its kernel."""
    return _RELAXED.get(target, target)


def _predict_batch_norm(x: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """PyTorch's own prediction traces a decomposition, which is slow.

    It also widens the running statistics, and on the CPU rounds the moments.
    """
    mean = x.new_empty(x.shape[1], dtype=compute_type(x.dtype))
    y = torch.empty_like(x, memory_format=suggest_memory_format(x))
    return y, mean, torch.empty_like(mean)


def widen_statistics(op: Any, args: Sequence[Any], result: Any) -> Any:
    """Beside f32 weights a norm saves its moments in f32, whatever is predicted."""
    is_norm = getattr(op, "overloadpacket", None) in _NORMS
    if not is_norm or all(getattr(x, "dtype", None) != torch.float32 for x in args):
        return result
    y, mean, rstd, *rest = result
    return y, mean.float(), rstd.float(), *rest


def predict(target: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Takes and gives fake tensors."""
    if target is aten._native_batch_norm_legit_functional.default:
        x, _, _, *running, is_training = args[:6]
        if is_training:
            return *_predict_batch_norm(x), *map(torch.empty_like, running)
    return widen_statistics(target, args, relax(target)(*args, **kwargs))
