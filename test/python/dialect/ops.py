"""A function for each op."""

from collections.abc import Sequence

import torch

from .attributes import Padding, Sampling, Window
from .graph import Shape, V, Value, broadcast_shapes, write_names
from .syntax import scalar_type, write_dictionary


def elementwise(
    body: str,
    *inputs: V,
    dtype: torch.dtype | None = None,
    order: Shape | None = None,
) -> V:
    """Adds a map whose body computes `%r` from `%a`, `%b` and so on.

    By default the first input gives the element type and the memory order.
    """
    shape = broadcast_shapes(*(value.shape for value in inputs))
    first = inputs[0]
    if order is None:
        order = first.order if first.rank == len(shape) else tuple(range(len(shape)))
    inputs = tuple(value.aligned(order) for value in inputs)
    result = first.like(shape=shape, order=order, dtype=dtype or first.dtype)
    arguments = ", ".join(
        f"%{letter}: {scalar_type(value.dtype)}"
        for letter, value in zip("abcd", inputs, strict=False)
    )
    lines = [*body.strip().splitlines(), f"wf.yield %r : {scalar_type(result.dtype)}"]
    indented = "".join(f"    {line.strip()}\n" for line in lines)
    region = f" {{\n  ^bb0({arguments}):\n{indented}  }}"
    return first.graph.add(f"map {write_names(inputs)}", inputs, result, region)


def pool(kind: str, x: Value, window: Window, **attributes: object) -> Value:
    op = f"pool {kind} {x.name} {window.on(x)}{write_dictionary(**attributes)}"
    return x.graph.add(op, [x], x.like(shape=window.result_shape(x.shape)))


def max_pool_with_indices(
    x: Value,
    window: Window,
    index_axes: Sequence[int] | None,
    index_type: torch.dtype = torch.int64,
) -> list[Value]:
    attributes = write_dictionary(index_axes=x.positions(index_axes))
    y = x.like(shape=window.result_shape(x.shape))
    op = f"pool max {x.name} {window.on(x)}{attributes}"
    return x.graph.add_many(op, [x], y, y.like(dtype=index_type))


def pool_grad(
    kind: str,
    dy: Value,
    window: Window,
    shape: Sequence[int],
    *,
    x: Value | None = None,
    indices: Value | None = None,
    index_axes: Sequence[int] | None = None,
    **attributes: object,
) -> Value:
    op, operands = f"pool_grad {kind} {dy.name}", [dy]
    for keyword, operand in ("input", x), ("indices", indices):
        if operand:
            operands.append(operand.in_order(dy.order))
            op += f" {keyword}({operands[-1].name})"
    op += f" {window.on(dy)}"
    op += write_dictionary(index_axes=dy.positions(index_axes), **attributes)
    return dy.graph.add(op, operands, dy.like(shape=tuple(shape)))


def _indexed(
    op: str, x: Value, indices: Value, index_axes: Sequence[int], shape: Sequence[int]
) -> Value:
    op += f" {x.name}, {indices.name}"
    op += write_dictionary(index_axes=x.positions(index_axes))
    return x.graph.add(op, [x, indices], x.like(shape=tuple(shape)))


def unpool(
    y: Value, indices: Value, index_axes: Sequence[int], shape: Sequence[int]
) -> Value:
    return _indexed("unpool", y, indices, index_axes, shape)


def unpool_grad(dx: Value, indices: Value, index_axes: Sequence[int]) -> Value:
    return _indexed("unpool_grad", dx, indices, index_axes, indices.shape)


def resample(x: Value, sampling: Sampling) -> Value:
    result = x.like(shape=sampling.result_shape(x.shape))
    return x.graph.add(f"resample {x.name} {sampling.on(x)}", [x], result)


def resample_grad(dy: Value, sampling: Sampling, shape: Sequence[int]) -> Value:
    op = f"resample_grad {dy.name} {sampling.on(dy)}"
    return dy.graph.add(op, [dy], dy.like(shape=tuple(shape)))


def im2col(x: Value, window: Window, tap_axis: int) -> Value:
    """The taps are the last logical axis, and are stored at `tap_axis`."""
    columns = x.like(
        shape=(*window.result_shape(x.shape), window.taps),
        order=(*x.order[:tap_axis], x.rank, *x.order[tap_axis:]),
    )
    op = f"im2col {x.name} {window.on(x)}{write_dictionary(tap_axis=tap_axis)}"
    return x.graph.add(op, [x], columns)


def col2im(columns: Value, window: Window, shape: Sequence[int]) -> Value:
    """The taps are the last logical axis."""
    order = tuple(axis for axis in columns.order if axis != len(shape))
    image = columns.like(shape=tuple(shape), order=order)
    attributes = write_dictionary(tap_axis=columns.order.index(len(shape)))
    op = f"col2im {columns.name} {window.on(image)}{attributes}"
    return columns.graph.add(op, [columns], image)


def _widen(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype.is_floating_point else torch.int32


def _convolution(
    op: str,
    operands: Sequence[Value],
    like: Value,
    weight: Value,
    window: Window,
    groups: int,
) -> Value:
    """The logical axes are NC... and OI..., as in PyTorch."""
    image = operands[0]
    spatial = "dhw"[5 - image.rank :]
    attributes = write_dictionary(
        layout="".join(f"nc{spatial}"[axis] for axis in image.order),
        filter_layout="".join(f"oi{spatial}"[axis] for axis in weight.order),
        groups=groups,
        allow_tf32=image.graph.allow_tf32 and image.dtype == torch.float32,
        widens=like.dtype != image.dtype,
    )
    op = f"{op} {write_names(operands)} {window.on(image)}{attributes}"
    return image.graph.add(op, operands, like)


def conv(
    x: Value, weight: Value, window: Window, groups: int = 1, widens: bool = False
) -> Value:
    shape = x.shape[0], weight.shape[0], *window.result_shape(x.shape)[2:]
    y = x.like(shape=shape, dtype=_widen(x.dtype) if widens else x.dtype)
    return _convolution("conv", [x, weight], y, weight, window, groups)


def _convert(op: str, x: Value, dtype: torch.dtype, byte: torch.dtype) -> Value:
    operands = [x, x.graph.scalar(1, torch.float32), x.graph.scalar(0, byte)]
    names = ", ".join(operand.name for operand in operands)
    return x.graph.add(f"{op} {names}", operands, x.like(dtype=dtype))


def quantize(x: Value, dtype: torch.dtype) -> Value:
    """Rounds `f32` to bytes, with a scale of 1."""
    return _convert("quantize", x, dtype, dtype)


def dequantize(x: Value) -> Value:
    return _convert("dequantize", x, torch.float32, x.dtype)


def conv_input_grad(
    dy: Value, weight: Value, window: Window, plane: Sequence[int], groups: int = 1
) -> Value:
    """`plane` has the spatial extents of the result."""
    dx = dy.like(shape=(dy.shape[0], weight.shape[1] * groups, *plane))
    return _convolution("conv_input_grad", [dy, weight], dx, weight, window, groups)


def conv_filter_grad(
    x: Value, dy: Value, window: Window, order: Sequence[int], groups: int = 1
) -> Value:
    """`order` is that of the result."""
    shape = (dy.shape[1], x.shape[1] // groups, *(window.size or ()))
    dw = x.like(shape=shape, order=tuple(order))
    operands = [x, dy.in_order(x.order)]
    return _convolution("conv_filter_grad", operands, dw, dw, window, groups)


def matmul(
    lhs: Value,
    rhs: Value,
    addend: Value | None = None,
    alpha: float | None = None,
    beta: float | None = None,
    tensor_cores: bool = False,
    widens: bool = False,
) -> Value:
    """Each factor is row-major, or stored with its last two axes swapped."""
    attributes = write_dictionary(
        transpose_lhs=lhs.order[-1] != lhs.rank - 1,
        transpose_rhs=rhs.order[-1] != rhs.rank - 1,
        alpha=alpha,
        beta=beta,
        allow_tf32=lhs.graph.allow_tf32 and lhs.dtype == torch.float32,
        widens=widens,
        **{"wf.tensor_cores": tensor_cores},
    )
    batch = broadcast_shapes(lhs.shape[:-2], rhs.shape[:-2])
    shape = (*batch, lhs.shape[-2], rhs.shape[-1])
    dtype = _widen(lhs.dtype) if widens else lhs.dtype
    result = lhs.like(shape=shape, order=tuple(range(len(shape))), dtype=dtype)
    operands = [lhs, rhs, addend.contiguous()] if addend else [lhs, rhs]
    return lhs.graph.add(
        f"matmul {write_names(operands)}{attributes}", operands, result
    )


def reduce(
    kind: str, x: V, axes: Sequence[int], position_type: torch.dtype = torch.int64
) -> V:
    """The reduced axes stay."""
    result = x.like(
        shape=tuple(1 if axis in axes else n for axis, n in enumerate(x.shape)),
        dtype=position_type if kind.startswith("arg") else x.dtype,
    )
    return x.graph.add(f"reduce {kind} {x.name} {x.positions(axes)}", [x], result)


def moments(x: V, axes: Sequence[int]) -> list[V]:
    """Returns the mean and the variance of 32- or 64-bit floats. The axes stay."""
    y = x.like(shape=tuple(1 if axis in axes else n for axis, n in enumerate(x.shape)))
    return x.graph.add_many(f"moments {_over(x, axes)}", [x], y, y)


def normalize(x: V, axes: Sequence[int], epsilon: float) -> V:
    attributes = write_dictionary(epsilon=float(epsilon))
    return x.graph.add(f"normalize {_over(x, axes)}{attributes}", [x], x.like())


def softmax(x: V, axes: Sequence[int], log: bool) -> V:
    op = f"softmax {_over(x, axes)}{write_dictionary(log=log)}"
    return x.graph.add(op, [x], x.like())


def _over(x: Value, axes: Sequence[int]) -> str:
    """The axes are listed as they are stored, which lets them merge."""
    return f"{x.name} {sorted(x.order.index(axis) for axis in axes)}"


def scan(kind: str, x: Value, axis: int) -> Value:
    return _along(f"scan {kind}", axis, x.like(), x)


def argsort(x: Value, axis: int, count: int, descending: bool) -> Value:
    given = write_dictionary(axis=x.order.index(axis), descending=descending)
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    result = x.like(shape=shape, dtype=torch.int64)
    return x.graph.add(f"argsort {x.name}{given}", [x], result)


def iota(like: Value, axis: int) -> Value:
    op = f"iota{write_dictionary(axis=like.order.index(axis))}"
    return like.graph.add_fill(op, [], like)


def random(
    distribution: str, like: Value, seed: Value, offset: Value, **bounds: int
) -> Value:
    """The draws follow each other in memory."""
    op = f"random {distribution} {seed.name}, {offset.name}{write_dictionary(**bounds)}"
    return like.graph.add_fill(op, [seed, offset], like)


def broadcast(
    x: Value, shape: Sequence[int], order: Sequence[int] | None = None
) -> Value:
    result = x.graph.value(shape, x.dtype, order)
    x = x.aligned(result.order)
    return x.graph.add(f"broadcast {x.name}", [x], result)


def strided_slice(
    x: Value, starts: Sequence[int], steps: Sequence[int], shape: Sequence[int]
) -> Value:
    attributes = write_dictionary(
        starts=x.in_stored_order(starts), steps=x.in_stored_order(steps)
    )
    return x.graph.add(f"slice {x.name}{attributes}", [x], x.like(shape=tuple(shape)))


def pad(x: Value, padding: Padding, value: float | None = None) -> Value:
    result = x.like(shape=padding.result_shape(x.shape))
    return x.graph.add(f"pad {padding.on(x, value)}", [x], result)


def pad_grad(dy: Value, padding: Padding, shape: Sequence[int]) -> Value:
    return dy.graph.add(f"pad_grad {padding.on(dy)}", [dy], dy.like(shape=tuple(shape)))


def concat(values: Sequence[Value], axis: int) -> Value:
    """The first value gives the memory order."""
    first = values[0]
    values = [value.in_order(first.order) for value in values]
    shape = list(first.shape)
    shape[axis] = sum(value.shape[axis] for value in values)
    op = f"concat {write_names(values)}{write_dictionary(axis=first.order.index(axis))}"
    return first.graph.add(op, values, first.like(shape=tuple(shape)))


def _warp(op: str, x: Value, places: Sequence[Value], axes, shape, **flags) -> Value:
    operands = [x, *(each.in_order(x.order) for each in places)]
    attributes = write_dictionary(axes=x.positions(axes), **flags)
    text = f"{op} {write_names(operands)}{attributes}"
    return x.graph.add(text, operands, x.like(shape=tuple(shape)))


def warp(mode: str, x: Value, places: Sequence[Value], axes, **flags) -> Value:
    """`mode` is the interpolation and the padding."""
    kept = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
    shape = broadcast_shapes(kept, *(each.shape for each in places))
    return _warp(f"warp {mode}", x, places, axes, shape, **flags)


def warp_grad(mode: str, dy: Value, places, axes, shape, **flags) -> Value:
    return _warp(f"warp_grad {mode}", dy, places, axes, shape, **flags)


def _gathered(x: Value, indices: Value, axis: int) -> Value:
    order: list[int] = []
    for old in x.order:
        if old == axis:
            order += [axis + inner for inner in indices.order]
        else:
            order.append(old if old < axis else old + indices.rank - 1)
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    return x.like(shape=shape, order=tuple(order))


def _along(op: str, axis: int, like: Value, *operands: Value) -> Value:
    attributes = write_dictionary(axis=operands[0].order.index(axis))
    return like.graph.add(f"{op} {write_names(operands)}{attributes}", operands, like)


def gather(x: Value, indices: Value, axis: int) -> Value:
    return _along("gather", axis, _gathered(x, indices, axis), x, indices)


def gather_elements(x: Value, indices: Value, axis: int) -> Value:
    result = x.like(shape=indices.shape)
    return _along("gather_elements", axis, result, x, indices.in_order(x.order))


def scatter(kind: str, base: Value, indices: Value, updates: Value, axis: int) -> Value:
    """The updates apply in the logical order of the indices."""
    indices = indices.contiguous()
    updates = updates.in_order(_gathered(base, indices, axis).order)
    return _along(f"scatter {kind}", axis, base, base, indices, updates)


def scatter_elements(
    kind: str, base: Value, indices: Value, updates: Value, axis: int
) -> Value:
    indices, updates = indices.in_order(base.order), updates.in_order(base.order)
    return _along(f"scatter_elements {kind}", axis, base, base, indices, updates)
