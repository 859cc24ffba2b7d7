"""`instance_norm` in training, as two ops of Warpfold's own.

PyTorch would trace a batch norm of the batch and the channels as one axis. That
saves its input channels-first, which costs transposes between convolutions.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch._C import DispatchKey

from .formula import compute_type

Tensor = torch.Tensor


def _list_space(x: Tensor) -> list[int]:
    return [*range(2, x.ndim)]


def _per_channel(vector: Tensor, x: Tensor) -> Tensor:
    return vector.view(-1, *[1] * (x.ndim - 2))


def _allocate(x: Tensor, *_: object) -> tuple[Tensor, Tensor, Tensor]:
    mean = x.new_empty(*x.shape[:2], *[1] * (x.ndim - 2), dtype=compute_type(x.dtype))
    return x.new_empty(x.shape), mean, torch.empty_like(mean)


def normalise_again(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, rstd: Tensor
) -> Tensor:
    """Gives a batch or instance norm's result from the moments that it has saved."""
    if mean.ndim == 1:
        mean, rstd = _per_channel(mean, x), _per_channel(rstd, x)
    y = (x - mean) * rstd
    y = y if weight is None else y * _per_channel(weight, x)
    return (y if bias is None else y + _per_channel(bias, x)).to(x.dtype)


@torch.library.custom_op("warpfold::instance_norm", mutates_args=())
def instance_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Also gives the mean and the reciprocal deviation."""
    y, mean, rstd = _allocate(x)
    moments = torch.var_mean(x.to(mean.dtype), _list_space(x), False, keepdim=True)
    rstd.copy_((moments[0] + eps).rsqrt())
    mean.copy_(moments[1])
    return y.copy_(normalise_again(x, weight, bias, mean, rstd)), mean, rstd


@torch.library.custom_op("warpfold::instance_norm_backward", mutates_args=())
def instance_norm_backward(
    dy: Tensor, x: Tensor, weight: Tensor | None, mean: Tensor, rstd: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of the weight and the bias are those of each sample."""
    dx, weight_grad, bias_grad = _allocate(x)
    dy, standard, axes = dy.to(mean.dtype), (x - mean) * rstd, _list_space(x)
    weight_grad.copy_((dy * standard).sum(axes, keepdim=True))
    bias_grad.copy_(dy.sum(axes, keepdim=True))
    dy = dy - (standard * weight_grad + bias_grad) / x[0, 0].numel()
    scale = rstd if weight is None else rstd * _per_channel(weight, x)
    return dx.copy_(dy * scale), weight_grad, bias_grad


def _save(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
    ctx.save_for_backward(*inputs[:2], *output[1:])
    ctx.mark_non_differentiable(*output[1:])


def _differentiate(ctx: Any, dy: Tensor, *_: object) -> tuple[Tensor | None, ...]:
    dx, *sums = instance_norm_backward(dy, *ctx.saved_tensors)
    wanted = zip(sums, ctx.needs_input_grad[1:3], strict=True)
    return (
        dx,
        *(each.sum(0).flatten() if needs else None for each, needs in wanted),
        None,
    )


instance_norm.register_fake(_allocate)
instance_norm.register_autograd(_differentiate, setup_context=_save)
instance_norm_backward.register_fake(lambda _, x, *__: _allocate(x))


def trace_instance_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Any:
    """Stands in for PyTorch's op while a graph is traced."""
    vectors = [each for each in (weight, bias) if each is not None]
    if (
        torch.is_grad_enabled()
        and any(each.requires_grad for each in (x, *vectors))
        and not torch._C._are_functorch_transforms_active()
        and use_input_stats
        and running_mean is running_var is None
        and isinstance(eps, float)
        and x.ndim > 2
        and x.numel()
        and all(each.shape == x.shape[1:2] for each in vectors)
    ):
        return instance_norm(x, weight, bias, eps)[0]
    given = running_mean, running_var, use_input_stats, momentum, eps, cudnn_enabled
    op = torch.ops.aten.instance_norm.default
    return op._op_dk(DispatchKey.CompositeImplicitAutograd, x, weight, bias, *given)
