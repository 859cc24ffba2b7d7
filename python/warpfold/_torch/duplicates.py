"""Saves one tensor where autograd would save two with the same elements."""

from typing import Any

import torch
from torch.fx import Graph, Node

from .nodes import get_storage, insert, is_backward, is_saved

aten = torch.ops.aten


def _find_forward(graph: Graph, target: Any) -> list[Node]:
    """Gives those that the caller cannot write to, and that no checkpoint drops."""
    results = graph.output_node().all_input_nodes
    exposed = set(map(get_storage, results))
    return [
        node
        for node in graph.find_nodes(op="call_function", target=target)
        if not is_backward(node)
        and "recompute" not in node.meta
        and get_storage(node) not in exposed
    ]


def merge_casts(graph: Graph) -> None:
    """Autocast casts a tensor anew for each product that reads it."""
    firsts: dict[object, Node] = {}
    for node in _find_forward(graph, aten._to_copy.default):
        first = firsts.setdefault((node.args, *node.kwargs.items()), node)
        if first is not node:
            node.replace_all_uses_with(first)
            graph.erase_node(node)


def save_masks_beside_casts(graph: Graph) -> None:
    """A ReLU whose bf16 copy is saved needs only a mask of its f32 result.

    The copy is no mask, as it rounds the least subnormals to zero.
    """
    for cast in _find_forward(graph, aten._to_copy.default):
        x = cast.all_input_nodes[0]
        wide, narrow = x.meta["val"], cast.meta["val"]
        is_narrowed = (wide.dtype, narrow.dtype) == (torch.float32, torch.bfloat16)
        if not (is_narrowed and wide.device == narrow.device and is_saved(cast)):
            continue
        for user in filter(is_backward, list(x.users)):
            is_threshold = user.target is aten.threshold_backward.default
            if is_threshold and user.args[1:] == (x, 0):
                with graph.inserting_before(cast):
                    is_cut = insert(cast, aten.le.Scalar, x, 0)
                with graph.inserting_before(user):
                    passes = insert(user, aten.logical_not.default, is_cut)
                    step = insert(user, aten._to_copy.default, passes, dtype=wide.dtype)
                user.update_arg(1, step)


def take_parts_from_concats(graph: Graph) -> None:
    """A U-Net would save each skip connection alone, and again in a concat."""
    for whole in _find_forward(graph, aten.cat.default):
        parts, axis = list[Any]([*whole.args, 0][:2])
        examples = [part.meta["val"] for part in parts]
        like = whole.meta["val"]
        if not is_saved(whole) or not all(
            (x.dtype, x.ndim) == (like.dtype, like.ndim)
            and isinstance(x.shape[axis], int)
            for x in examples
        ):
            continue
        end = 0
        for part, example in zip(parts, examples, strict=True):
            start, end = end, end + example.shape[axis]
            for user in filter(is_backward, list(part.users)):
                if user.target is aten.convolution_backward.default:
                    with graph.inserting_before(user):
                        piece = insert(part, aten.slice.Tensor, whole, axis, start, end)
                    piece.meta["partitioner_tag"] = "is_backward"
                    user.replace_input_with(part, piece)
