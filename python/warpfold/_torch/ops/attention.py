"""Attention and its gradients, written out. The compiler finds chains in them."""

import math
from collections.abc import Sequence

import torch

from ..attention import get_scale
from ..extents import pin
from ..formula import apply, compute_type, multiply_add, plain, read, store, where
from ..graph import Value
from ..lowering import lowers
from .reductions import over, reduce, sum_of

Results = Sequence[Value | None]


def _by_rows(x: Value) -> Value:
    return plain(x).reordered(range(x.rank))


def _transposed(x: Value) -> Value:
    *batch, rows, columns = range(x.rank)
    return _by_rows(plain(x).permute(*batch, columns, rows))


def _multiply(lhs: Value, rhs: Value, *, transpose_rhs: bool = False) -> Value:
    """The product of 16-bit floats is not rounded."""
    lhs, rhs = (_by_rows(x).to(compute_type(x.dtype)) for x in (lhs, rhs))
    return lhs.apply("matmul", rhs, transpose_rhs=transpose_rhs)


def _score(
    q: Value,
    k: Value,
    mask: Value | None,
    is_causal: bool,
    scale: float,
    *,
    by_keys: bool = False,
) -> Value:
    """The scores have a row for each query, or `by_keys` for each key."""
    scores = _multiply(*((k, q) if by_keys else (q, k)), transpose_rhs=True)
    visible = None
    if is_causal:
        places = scores.graph.value(scores.shape[-2:], torch.int32)
        rows, columns = read(places.iota(0)), read(places.iota(1))
        visible = rows <= columns if by_keys else columns <= rows
    elif mask:
        mask = _by_rows(mask)
        mask = mask.view((1,) * (q.rank - mask.rank) + mask.shape, range(q.rank))
        mask = _transposed(mask) if by_keys else mask
        if mask.dtype != torch.bool:
            return store(
                multiply_add(read(scores), scale, read(mask, scores.dtype)), scores
            )
        visible = read(mask)
    if visible and scale <= 0:
        return store(where(visible, read(scores) * scale, -math.inf), scores)
    # The kernel's exponential takes in a scale that comes last.
    if visible:
        scores = plain(store(where(visible, read(scores), -math.inf), scores))
    return store(read(scores) * scale, scores)


def _drop(x: Value, kept: Value | None, gain: float) -> Value:
    return plain(store(where(read(kept), read(x) * gain, 0), x)) if kept else x


@lowers(torch.ops.warpfold.attention.default)
def _attention(
    ys: Results,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    is_causal: bool,
    scale: float | None,
    _: object,
    zero_masked: bool,
    kept: Value | None = None,
    gain: float = 1,
) -> Results:
    pin(q.shape[-1], v.shape[-1])
    scores = plain(_score(q, k, mask, is_causal, get_scale(scale, int(q.shape[-1]))))
    keys = [scores.rank - 1]
    probabilities = over("softmax", scores, keys, zero_masked=zero_masked)
    y = None
    if ys[0] and kept:
        # This is no chain, so a product of widened factors would be one of true f32.
        weights = _drop(probabilities, _by_rows(kept), gain).to(v.dtype)
        y = _by_rows(weights).apply("matmul", _by_rows(v))
    elif ys[0]:
        y = _multiply(probabilities.to(v.dtype), v).to(v.dtype)
    return (
        ys[0] and y and y.reordered(ys[0].order),
        ys[1] and reduce("max", scores, keys),
        ys[2] and reduce("max", probabilities, keys),
    )


@lowers(torch.ops.warpfold.attention_backward.default)
def _attention_backward(
    ys: Results,
    dy: Value,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    y: Value,
    largest: Value,
    share: Value,
    kept: Value | None,
    is_causal: bool,
    given_scale: float | None,
    gain: float,
) -> Results:
    """One chain walks along the keys, and one along the queries. Each result is then
    summed by one thread, in one order."""
    pin(q.shape[-1], v.shape[-1])
    dq, dk, dv, ds = ys
    scale = get_scale(given_scale, int(q.shape[-1]))
    weighted = sum_of(read(plain(dy)) * read(y), y, [y.rank - 1])
    origin = where(read(largest).equals(-math.inf), 0, read(largest))
    rows = [store(origin, largest), share, store(weighted, largest)]

    def recompute(by_keys: bool) -> tuple[Value, Value]:
        """Returns the probabilities after dropout, and the scores' gradient."""
        origin, share, mean = (
            read(_transposed(x) if by_keys else _by_rows(x)) for x in rows
        )
        scores = _score(q, k, mask, is_causal, scale, by_keys=by_keys)
        exponent = (read(scores) - origin) * math.log2(math.e)
        p = plain(store(apply("exp2", exponent, approximate=True) * share, scores))
        dp = _multiply(*((v, dy) if by_keys else (dy, v)), transpose_rhs=True)
        arranged = kept and (_transposed(kept) if by_keys else _by_rows(kept))
        gradient = read(p) * (read(_drop(dp, arranged, gain)) - mean)
        return _drop(p, arranged, gain), plain(store(gradient, scores))

    def finish(like: Value, scores: Value, factor: Value, scale: float) -> Value:
        sums = _multiply(scores.to(factor.dtype), factor)
        elements = read(sums) if scale == 1 else read(sums) * scale
        return plain(store(elements, like)).reordered(like.order)

    if dq or ds:
        _, gradient = recompute(by_keys=False)
        dq, ds = dq and finish(dq, gradient, k, scale), ds and gradient.to(ds.dtype)
    if dk or dv:
        p, gradient = recompute(by_keys=True)
        dk, dv = dk and finish(dk, gradient, q, scale), dv and finish(dv, p, dy, 1)
    return dq, dk, dv, ds
