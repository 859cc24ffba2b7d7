"""Moves to the GPU what a graph makes from numbers on the CPU, only to upload it.

Each upload would end a region, wait for the GPU, and rule out a CUDA graph.
"""

from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Graph, Node

aten = torch.ops.aten

_NAMES = """
    _to_copy _unsafe_view arange cat clone eye full linspace ones repeat stack zeros
    """
_MOVABLE = {getattr(aten, name) for name in _NAMES.split()}
# These take operands from the CPU as they do from the GPU.
_UPLOADING = aten._to_copy.default, aten.index.Tensor, aten.index_put.default


def _get_device(node: Node) -> torch.device | None:
    traced = node.meta.get("val")
    return traced.device if isinstance(traced, torch.Tensor) else None


def _can_move(node: Node) -> bool:
    op = node.target
    return (
        isinstance(op, OpOverload)
        and _get_device(node) == torch.device("cpu")
        and not op._schema.is_mutable
        and not node.kwargs.get("pin_memory")
        and (
            op.is_view
            or op.overloadpacket in _MOVABLE
            or torch.Tag.pointwise in op.tags
        )
    )


def move_to_gpu(graph: Graph) -> None:
    uploads = {
        node: node.meta["val"].device
        for node in graph.nodes
        if node.target in _UPLOADING and node.meta["val"].is_cuda
    }
    if len(gpus := set(uploads.values())) != 1:
        return
    moved = set(filter(_can_move, graph.nodes))
    while staying := {
        node
        for node in moved
        if any(_get_device(x) and x not in moved for x in node.all_input_nodes)
        or not all(user in moved or user in uploads for user in node.users)
    }:
        moved -= staying
    (gpu,) = gpus
    for node in moved:
        if "device" in node.kwargs or not any(map(_get_device, node.all_input_nodes)):
            node.update_kwarg("device", gpu)
        traced: Any = node.meta["val"]
        with traced.fake_mode:
            node.meta["val"] = traced.new_empty_strided(
                traced.shape, traced.stride(), device=gpu
            )
