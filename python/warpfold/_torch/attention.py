"""`scaled_dot_product_attention`, as two ops of Warpfold's own.

PyTorch would trace one of its four kernels. Each pads and saves something else, and
all save a row's log-sum-exp, in which a large mask swallows the sum. These ops save
the largest score and the largest probability instead.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch._C import DispatchKey
from torch._guards import TracingContext
from torch.utils._python_dispatch import _disable_current_modes

from .formula import compute_type
from .layouts import find_order
from .randomness import draw_kept

Tensor = torch.Tensor


def get_scale(scale: float | None, depth: int) -> float:
    return 1 / math.sqrt(depth) if scale is None else scale


def _score(
    q: Tensor, k: Tensor, mask: Tensor | None, is_causal: bool, scale: float | None
) -> Tensor:
    wide = compute_type(q.dtype)
    scores = q.to(wide) @ k.to(wide).mT * get_scale(scale, q.shape[-1])
    if is_causal:
        mask = scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril()
    if mask is None:
        return scores
    return scores.where(mask, -math.inf) if mask.dtype == torch.bool else scores + mask


def _exponentiate(scores: Tensor, largest: Tensor) -> Tensor:
    return (scores - largest.masked_fill(largest == -math.inf, 0)).exp()


def _drop(x: Tensor, kept: Tensor | None, gain: float) -> Tensor:
    return x if kept is None else x * kept * gain


def _allocate(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    is_causal: bool,
    scale: float | None,
    order: Sequence[int],
    *_: object,
) -> tuple[Tensor, Tensor, Tensor]:
    shape = *q.shape[:-1], v.shape[-1]
    y = torch.empty_permuted(shape, [*order], dtype=q.dtype, device=q.device)
    largest = q.new_empty(*q.shape[:-1], 1, dtype=compute_type(q.dtype))
    return y, largest, torch.empty_like(largest)


@torch.library.custom_op("warpfold::attention", mutates_args=())
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    is_causal: bool,
    scale: float | None,
    order: Sequence[int],
    zero_masked: bool,
    kept: Tensor | None = None,
    gain: float = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    """Takes factors with one batch shape. `order` is that of the result in memory.

    A row that is wholly masked gives NaN, or with `zero_masked` zeros. For dropout, the
    probabilities that are `kept` are multiplied by `gain`, and the rest are zero.
    """
    y, largest, share = _allocate(q, k, v, mask, is_causal, scale, order)
    scores = _score(q, k, mask, is_causal, scale)
    powers = _exponentiate(scores, largest.copy_(scores.amax(-1, keepdim=True)))
    total = powers.sum(-1, keepdim=True)
    share.copy_(
        total.reciprocal().masked_fill(total == 0, 0 if zero_masked else math.nan)
    )
    p = _drop(powers * share, kept, gain)
    return y.copy_(p @ v.to(p.dtype)), largest, share


def _allocate_gradients(
    dy: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, *_: object
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    def imitate(x: Tensor) -> Tensor:
        """A factor that is broadcast tells nothing of how its gradient should lie."""
        order = find_order(x)
        order = order if order[-1] == x.ndim - 1 else tuple(range(x.ndim))
        return torch.empty_permuted(x.shape, order, dtype=x.dtype, device=x.device)

    dtype = mask.dtype if mask is not None and mask.is_floating_point() else q.dtype
    scores = q.new_empty(*q.shape[:-1], k.shape[-2], dtype=dtype)
    return imitate(q), imitate(k), imitate(v), scores


@torch.library.custom_op("warpfold::attention_backward", mutates_args=())
def attention_backward(
    dy: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    y: Tensor,
    largest: Tensor,
    share: Tensor,
    kept: Tensor | None,
    is_causal: bool,
    scale: float | None,
    gain: float,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Gives the gradients of the factors and of the scores."""
    dq, dk, dv, ds = _allocate_gradients(dy, q, k, v, mask)
    dy, q, k, v = (x.to(share.dtype) for x in (dy, q, k, v))
    p = _exponentiate(_score(q, k, mask, is_causal, scale), largest) * share
    scores = p * (_drop(dy @ v.mT, kept, gain) - (dy * y).sum(-1, keepdim=True))
    scaled = scores * get_scale(scale, q.shape[-1])
    dq.copy_(scaled @ k)
    dk.copy_(scaled.mT @ q)
    return dq, dk, dv.copy_(_drop(p, kept, gain).mT @ dy), ds.copy_(scores)


def _save(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
    ctx.save_for_backward(*inputs[:4], *output, inputs[8])
    ctx.mark_non_differentiable(*output[1:])
    ctx.options = *inputs[4:6], inputs[9]


def _differentiate(ctx: Any, dy: Tensor, *_: object) -> tuple[Tensor | None, ...]:
    saved = ctx.saved_tensors
    *factors, scores = attention_backward(dy, *saved, *ctx.options)
    bias = scores.sum_to_size(saved[3].shape) if ctx.needs_input_grad[3] else None
    return *factors, bias, *[None] * (len(ctx.needs_input_grad) - 4)


attention.register_fake(_allocate)
attention.register_autograd(_differentiate, setup_context=_save)
attention_backward.register_fake(_allocate_gradients)


def _call_pytorch(*args: Any, **kwargs: Any) -> Any:
    op = torch.ops.aten.scaled_dot_product_attention.default
    return op._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def _predict(*args: Any, **kwargs: Any) -> Any:
    """Returns eager's result with no data, and leaves nothing in the trace."""

    def imitate(x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        twin = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device)
        if x.ndim and x.stride(-1) == 1:
            # The kernel is probed, and one of PyTorch's faults on unaligned rows.
            twin = torch.empty_like(twin)
        return twin.requires_grad_(x.requires_grad)

    mode = TracingContext.get().fake_mode
    assert mode
    with _disable_current_modes(), mode:
        return _call_pytorch(*map(imitate, args), **kwargs)


def trace_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """Stands in for PyTorch's op while a graph is traced."""
    mask, options = attn_mask, {"scale": scale, "enable_gqa": enable_gqa}
    given = q, k, v, mask, dropout_p, is_causal
    is_usual = all(
        x.is_floating_point() and not x.is_nested and x.numel() for x in (q, k, v)
    )
    # One grouping of the queries must serve both the keys and the values.
    is_grouped = enable_gqa and q.ndim > 2 and q.shape[-3] != k.shape[-3]
    are_alike = not enable_gqa or (
        min(q.ndim, k.ndim, v.ndim) > 2 and k.shape[-3] == v.shape[-3]
    )
    are_valid = isinstance(scale, float | None) and 0 <= dropout_p <= 1
    if not (is_usual and are_alike and are_valid):
        return _call_pytorch(*given, **options)

    expected = _predict(*given, **options)
    batch, order = list(expected.shape[:-2]), list(find_order(expected))
    if is_grouped:
        heads = len(batch) - 1
        batch[-1:] = k.shape[-3], q.shape[-3] // k.shape[-3]
        order = [axis + (axis > heads) for axis in order]
        order.insert(order.index(heads) + 1, heads + 1)
        q, k, v = q.unflatten(-3, batch[-2:]), k.unsqueeze(-3), v.unsqueeze(-3)
        if mask is not None and mask.ndim > 2:
            mask = mask.unflatten(-3, (1, 1) if mask.shape[-3] == 1 else batch[-2:])
    q, k, v = (x.expand(*batch, *x.shape[-2:]) for x in (q, k, v))
    kept, gain = None, 1 / (1 - dropout_p) if dropout_p < 1 else 0
    if dropout_p:
        kept = draw_kept(q.new_empty(*q.shape[:-1], k.shape[-2]), dropout_p)
    y, _, _ = attention(q, k, v, mask, is_causal, scale, order, True, kept, gain)
    return y.flatten(-4, -3) if is_grouped else y
