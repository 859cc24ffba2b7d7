"""Changes of element type. Autocast puts them around most ops."""

from collections.abc import Sequence

import torch

from ..extents import evaluate
from ..formula import compute_type, constant, plain, read, store
from ..graph import Value
from ..lowering import lowers

aten, prims = torch.ops.aten, torch.ops.prims

# Each level that a conversion passes through may double its work.
_MAX_JOIN_DEPTH = 6


def convert(x: Value, dtype: torch.dtype) -> Value:
    like = x.like(dtype=dtype)
    if x.dtype == dtype:
        return x
    if x.dtype.is_floating_point and dtype == compute_type(x.dtype):
        return store(read(x), like)
    if joined := x.graph.joins.get(x):
        # Then the producers of the parts can write them in place, in the new type.
        parts, axis, _ = joined
        return join([convert(part, x.dtype) for part in parts], axis, dtype)
    converted = store(read(x, dtype, exact=True), like)
    # The program asks for this rounding, so no later op may skip it.
    return converted if dtype == compute_type(dtype) else plain(converted)


def join(parts: Sequence[Value], axis: int, dtype: torch.dtype) -> Value:
    """Converts and concatenates, in the memory order of the largest part."""
    order = max(parts, key=lambda x: evaluate(x.shape[axis])).order
    first, *rest = (convert(x, dtype).reordered(order) for x in parts)
    whole = first.apply("concat", *rest, axis=axis)
    joins = whole.graph.joins
    depth = 1 + max(joins[x][2] if x in joins else 0 for x in parts)
    if depth <= _MAX_JOIN_DEPTH:
        joins[whole] = parts, axis, depth
    return whole


@lowers(aten._to_copy.default, prims.convert_element_type.default)
def _to_copy(y: Value, x: Value, *_: object) -> Value:
    return convert(x, y.dtype)


@lowers(aten.copy.default)
def _copy(y: Value, _: Value, source: Value | float, __: bool) -> Value:
    if not isinstance(source, Value):
        return store(constant(source, y.dtype), y)
    return store(read(convert(source, y.dtype)), y)
