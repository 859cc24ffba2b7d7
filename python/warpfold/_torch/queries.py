"""Keeps true what Dynamo has told a program about its tensors' strides.

Dynamo answers `is_contiguous()` and `stride()` from PyTorch's predictions, and drops
the branch that was not taken, before the backend can correct those predictions.
"""

import functools
from typing import Any

import torch
from torch._dynamo.variables import TensorVariable
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Node

from .strides import Layout, find_layout, is_strided

_WAS_QUERIED = "warpfold_strides_were_queried"


def note_queries() -> None:
    """This lasts, since Dynamo traces first. It changes nothing for other backends."""
    call_method = TensorVariable.call_method

    @functools.wraps(call_method)
    def note(variable: Any, tx: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        if name in ("is_contiguous", "stride"):
            variable.as_proxy().node.meta[_WAS_QUERIED] = True
        return call_method(variable, tx, name, *args, **kwargs)

    TensorVariable.call_method = note  # type: ignore[method-assign,assignment]


def _impose_after(node: Node, layout: Layout) -> None:
    def lay_out_as_answered(x: torch.Tensor) -> torch.Tensor:
        return layout.impose(x) if layout.differs_from(x) else x

    with node.graph.inserting_after(node):
        imposed = node.graph.call_function(lay_out_as_answered, (node,))
    node.replace_all_uses_with(imposed, lambda user: user is not imposed)


def honour_answers(module: GraphModule) -> None:
    """A view gets its strides from its base, so that the two still share memory."""
    bases: dict[Any, Node] = {}
    queried: dict[Node, Any] = {}
    for node in module.graph.nodes:
        example = node.meta.get("example_value")
        if isinstance(example, FakeTensor) and is_strided(example):
            base = bases.setdefault(example.untyped_storage(), node)
            if node.meta.get(_WAS_QUERIED) and base.op.startswith("call"):
                queried[base] = base.meta["example_value"]
    for base, example in queried.items():
        if layout := find_layout(example):
            _impose_after(base, layout)
    if queried:
        module.recompile()
    for child in module.children():
        if isinstance(child, GraphModule):
            honour_answers(child)
