"""Edits a traced training step, whose nodes each belong to one of its passes."""

import math
import operator
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Node
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves, tree_map_only

from .layouts import get_hints
from .strides import is_strided

aten = torch.ops.aten


def is_backward(node: Node) -> bool:
    return node.meta.get("partitioner_tag") == "is_backward"


def is_view(node: Node) -> bool:
    """The results of a list of views are views too."""
    if node.target is operator.getitem:
        return isinstance(node.args[0], Node) and is_view(node.args[0])
    return node.target is aten._unsafe_view.default or (
        isinstance(node.target, OpOverload) and node.target.is_view
    )


def list_bases(node: Node) -> list[Node]:
    """Returns the node, what it is a view of, what that is a view of, and so on."""
    nodes = [node]
    while is_view(nodes[-1]):
        nodes.append(nodes[-1].all_input_nodes[0])
    return nodes


def is_saved(node: Node) -> bool:
    """Whether the backward pass reads the node, or a view of it."""
    return any(
        is_backward(user) or (is_view(user) and is_saved(user)) for user in node.users
    )


def count_bytes(nodes: Iterable[Node]) -> int:
    tensors = filter(is_strided, tree_leaves([node.meta.get("val") for node in nodes]))
    return sum(math.prod(get_hints(x.shape)) * x.itemsize for x in tensors)


def get_storage(node: Node) -> Hashable:
    x = node.meta.get("val")
    is_stored = isinstance(x, torch.Tensor) and x.layout is torch.strided
    return StorageWeakRef(node.meta["val"].untyped_storage()) if is_stored else None


def widens(node: Node) -> bool:
    if node.target is not aten._to_copy.default:
        return False
    x, y = node.all_input_nodes[0].meta["val"], node.meta["val"]
    return bool(
        x.is_floating_point() and y.is_floating_point() and x.itemsize < y.itemsize
    )


def insert(beside: Node, function: Callable[..., Any], *args: Any, **kw: Any) -> Node:
    """Adds a node in the same pass as `beside`."""
    node = beside.graph.call_function(function, args, kw)
    node.meta = {
        key: beside.meta.get(key) for key in ("partitioner_tag", "stack_trace")
    }
    examples = tree_map_only(Node, lambda each: each.meta["val"], args)
    with beside.meta["val"].fake_mode:
        node.meta["val"] = function(*examples, **kw)
    return node
