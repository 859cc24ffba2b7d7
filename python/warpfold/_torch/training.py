"""Splits a training step into its forward and backward graphs, saving little.

The backward graph gets what autograd would save, after a few rewrites.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch.partitioners import default_partition
from torch.fx import GraphModule, Node

from .duplicates import merge_casts, save_masks_beside_casts, take_parts_from_concats
from .nodes import insert, is_backward, is_view, widens
from .randomness import seed_draws
from .recomputation import recompute

aten = torch.ops.aten

Tensor = torch.Tensor
Integers = Sequence[int]

_MAX_POOLS: dict[object, int] = {
    aten.max_pool2d_with_indices_backward.default: 2,
    aten.max_pool3d_with_indices_backward.default: 3,
}

# Of their second operand, these need only the shape and the memory order.
_SHAPE_READERS = {
    getattr(aten, f"{name}_backward").default
    for rank in (2, 3)
    for name in (
        f"max_pool{rank}d_with_indices",
        f"avg_pool{rank}d",
        f"adaptive_max_pool{rank}d",
        f"_adaptive_avg_pool{rank}d",
        f"reflection_pad{rank}d",
        f"replication_pad{rank}d",
        "nll_loss",
        "nll_loss2d",
    )
}


def _find_origins(
    y: Tensor, axis: int, size: Integers, stride: Integers, padding: Integers
) -> Tensor:
    """Returns where each window starts, along an axis that counts from the end."""
    outputs = torch.arange(y.shape[axis], device=y.device)
    return (outputs * stride[axis] - padding[axis]).view(-1, *[1] * (-axis - 1))


def max_pool_with_taps(x: Tensor, spatial: int, *geometry: Any) -> tuple[Tensor, ...]:
    """Gives the number of each maximum's tap in a byte, where its index takes 8."""
    y, indices = getattr(aten, f"max_pool{spatial}d_with_indices")(x, *geometry)
    size, dilation, taps = geometry[0], geometry[3], torch.zeros_like(indices)
    for axis in range(-spatial, 0):
        place = indices // math.prod(x.shape[axis:][1:]) % x.shape[axis]
        tap = (place - _find_origins(y, axis, *geometry[:3])) // dilation[axis]
        taps = taps * size[axis] + tap
    return y, taps.to(torch.int8)


def max_pool_backward_from_taps(
    dy: Tensor, x: Tensor, taps: Tensor, spatial: int, *geometry: Any
) -> Any:
    size, dilation, indices = geometry[0], geometry[3], torch.zeros_like(taps).long()
    for axis in range(-spatial, 0):
        tap = taps.long() // math.prod(size[axis:][1:]) % size[axis]
        place = _find_origins(dy, axis, *geometry[:3]) + tap * dilation[axis]
        indices = indices * x.shape[axis] + place
    backward = getattr(aten, f"max_pool{spatial}d_with_indices_backward")
    return backward(dy, x, *geometry, indices)


def _calls(node: Any, *targets: Any) -> bool:
    return isinstance(node, Node) and node.target in targets


def _drop_aliases(joint: GraphModule) -> None:
    """Autograd detaches a result to save it, which would store it twice."""
    for node in joint.graph.nodes:
        if _calls(node, aten.alias.default, aten.detach.default):
            source = node.all_input_nodes[0]
            node.replace_all_uses_with(source, is_backward)


def _get_producer(node: Any, position: int) -> Any:
    """Returns the op of which `node` is that result, or None."""
    is_that = _calls(node, operator.getitem) and node.args[1] == position
    return node.args[0] if is_that else None


def _forget_elements(backward: Node) -> None:
    """Replaces the second operand by an empty tensor, so that it is not saved."""
    x: Any = backward.args[1]
    example = x.meta["val"]
    is_input = x.op == "placeholder"
    anchor = backward.graph.find_nodes(op="placeholder")[-1] if is_input else x
    with x.graph.inserting_after(anchor):
        shape = [
            n if isinstance(n, int) else insert(x, aten.sym_size.int, x, axis)
            for axis, n in enumerate(example.shape)
        ]
    with x.graph.inserting_before(backward):
        empty = insert(
            backward,
            aten.empty.memory_format,
            shape,
            dtype=example.dtype,
            device=example.device,
            memory_format=torch._prims_common.suggest_memory_format(example),
        )
    backward.update_arg(1, empty)


def _save_taps(backward: Node) -> None:
    dy, x, *given, ceil_mode, indices = list[Any](backward.args)
    forward, spatial = _get_producer(indices, 1), _MAX_POOLS[backward.target]
    size, stride, padding, dilation = given
    geometry = [
        [*entries] * (spatial // len(entries))
        for entries in (size, stride or size, padding, dilation)
    ]
    if (
        not _calls(forward, getattr(aten, f"max_pool{spatial}d_with_indices").default)
        or list(indices.users) != [backward]
        or not all(isinstance(n, int) for entries in geometry for n in entries)
        or math.prod(geometry[0]) > torch.iinfo(torch.int8).max
    ):
        return
    arguments: list[Any] = [spatial, *geometry, ceil_mode]
    forward.target, forward.args = max_pool_with_taps, (forward.args[0], *arguments)
    backward.target = max_pool_backward_from_taps
    backward.args = dy, x, indices, *arguments
    example = indices.meta["val"]
    with example.fake_mode:
        indices.meta["val"] = example.to(torch.int8)
    forward.meta["val"] = forward.meta["val"][0], indices.meta["val"]


def _forget_running_statistics(backward: Node) -> None:
    if backward.args[7]:
        backward.args = *backward.args[:3], None, None, *backward.args[5:]


def _widen_late(chain: Sequence[Node]) -> None:
    """Repeats a cast and its views for each reader, so that no region ends between."""
    graph = chain[0].graph
    for user in list(chain[-1].users):
        if is_view(user):
            _widen_late([*chain, user])
        elif user.op != "output":
            made = {x: x for node in chain for x in node.all_input_nodes}
            with graph.inserting_before(user):
                for node in chain:
                    made[node] = graph.node_copy(node, made.__getitem__)
            user.replace_input_with(chain[-1], made[chain[-1]])


def _find_result(node: Node, position: int) -> Any:
    return next((each for each in node.users if _get_producer(each, position)), None)


def _cancel_bias_gradient(convolution: Node) -> None:
    """A norm subtracts the bias before it again, so that bias's gradient is zero."""
    norm, bias = _get_producer(convolution.args[0], 0), _find_result(convolution, 2)
    is_centred = _calls(norm, torch.ops.warpfold.instance_norm_backward.default) or (
        _calls(norm, aten.native_batch_norm_backward.default) and norm.args[7]
    )
    # The gradient of the norm's weight is not finite if any term of the sum is not.
    witness = is_centred and _find_result(norm, 1)
    if not bias or not bias.users or not witness or witness.meta.get("val") is None:
        return
    with bias.graph.inserting_before(bias):
        zeros = insert(bias, aten.mul.Scalar, witness, 0)
        if (rank := witness.meta["val"].ndim) > 1:
            zeros = insert(bias, aten.sum.dim_IntList, zeros, [0, *range(2, rank)])
        dtype = bias.meta["val"].dtype
        bias.replace_all_uses_with(
            insert(bias, aten._to_copy.default, zeros, dtype=dtype)
        )


def partition(
    joint: GraphModule, inputs: object, **options: Any
) -> tuple[GraphModule, GraphModule]:
    _drop_aliases(joint)
    seed_draws(joint)
    for node in list(joint.graph.nodes):
        if not is_backward(node):
            continue
        if node.target in _SHAPE_READERS:
            _forget_elements(node)
        if node.target in _MAX_POOLS:
            _save_taps(node)
        if node.target is aten.native_batch_norm_backward.default:
            _forget_running_statistics(node)
        if node.target is aten.convolution_backward.default:
            _cancel_bias_gradient(node)
    joint.graph.eliminate_dead_code()
    save_masks_beside_casts(joint.graph)
    recompute(joint)
    take_parts_from_concats(joint.graph)
    merge_casts(joint.graph)
    for node in list(joint.graph.nodes):
        if is_backward(node) and widens(node):
            _widen_late([node])
    joint.graph.eliminate_dead_code()
    joint.recompile()
    return default_partition(joint, inputs, **options)
