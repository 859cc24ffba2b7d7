"""Finds attention that a model writes out, where it needs a gradient.

The compiler finds such a chain by itself, but not once autograd has saved its
probabilities. So before autograd sees it, it becomes the op that saves none.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .attention import attention
from .layouts import find_order

Tensor = torch.Tensor

_MAX_WIDTH = 512
_PRODUCTS = "matmul", "bmm"
_CASTS = "to", "type_as", "float", "half", "bfloat16", "contiguous"
_RESHAPES = "view", "reshape"
_SUMS = "add", "iadd"
_SCALES = {"mul": 1, "imul": 1, "truediv": -1, "itruediv": -1, "div": -1}
# A function of any other module may share only its name with one of these.
_MODULES = "torch", "_operator", "torch.nn.functional", "torch._C._nn"


def _name(node: object) -> str:
    if not isinstance(node, Node) or not isinstance(_example(node), Tensor):
        return ""
    if node.op == "call_method":
        return str(node.target)
    is_known = getattr(node.target, "__module__", None) in _MODULES
    return getattr(node.target, "__name__", "") if is_known else ""


def _example(node: Any) -> Any:
    return node.meta.get("example_value") if isinstance(node, Node) else node


def _argument(node: Node, position: int, name: str, default: object = None) -> Any:
    given = node.args[position:]
    return given[0] if given else node.kwargs.get(name, default)


def _are_equal(lhs: Sequence[Any], rhs: Sequence[Any]) -> bool:
    """Unlike `==`, this adds no guard on a symbolic size."""
    return [*map(str, lhs)] == [*map(str, rhs)]


def _only_relabels(node: Node) -> bool:
    """Whether a node gives the matrices of its first operand, perhaps rounded."""
    name, result = _name(node), _example(node)
    operand = _example(node.args[0]) if node.args else None
    if not (name and isinstance(operand, Tensor) and result.is_floating_point()):
        return False
    if name == "dropout":
        p, is_training = _argument(node, 1, "p"), _argument(node, 2, "training", True)
        return p == 0 or is_training is False
    if name in _CASTS:
        return bool(result.device == operand.device and result.dtype != torch.float64)
    return (
        name in _RESHAPES
        and result.dtype == operand.dtype
        and _are_equal(result.shape[-2:], operand.shape[-2:])
    )


def _skip_labels(node: Any) -> Any:
    while isinstance(node, Node) and len(node.users) == 1 and _only_relabels(node):
        node = node.args[0]
    return node


def _is_product(node: Any) -> bool:
    if _name(node) not in _PRODUCTS or len(node.args) != 2 or node.kwargs:
        return False
    factors = [_example(each) for each in (node, *node.args)]
    return all(x.ndim > 2 and x.is_floating_point() for x in factors)


def _match_scores(node: Any) -> tuple[Node, float, list[tuple[Node, float]]] | None:
    """Returns the product, its factor, and the nodes that add a term, with theirs."""
    scale, sums = 1.0, list[tuple[Node, float]]()
    while _name(node := _skip_labels(node)) and len(node.users) == 1:
        if _is_product(node):
            return node, scale, sums
        if len(node.args) != 2 or node.kwargs:
            return None
        name, (scores, other) = _name(node), map(_example, node.args)
        if name in _SCALES and isinstance(other, int | float) and 0 < other < math.inf:
            scale *= other ** _SCALES[name]
        elif (
            name in _SUMS
            and isinstance(scores, Tensor)
            and isinstance(other, Tensor)
            and other.device == scores.device
            and _are_equal(scores.shape, _example(node).shape)
        ):
            sums.append((node, scale))
        else:
            return None
        node = node.args[0]
    return None


def _note(x: Tensor) -> tuple[Tensor, int]:
    return x, x._version


def _spread(term: Tensor, own: Sequence[int], shape: Sequence[int]) -> Tensor:
    """Gives a term of scores that have the shape `own` the axes of `shape`."""
    while term.ndim > 2 and isinstance(term.shape[0], int) and term.shape[0] == 1:
        term = term[0]
    term = term[(None,) * (2 - term.ndim)]
    if _are_equal(own[-term.ndim :], shape[-term.ndim :]):
        return term
    return term.expand(*own[:-2], -1, -1).reshape(*shape[:-2], *term.shape[-2:])


def _attend(
    y: Tensor,
    scores: Tensor,
    v: Tensor,
    noted: Sequence[tuple[Tensor, int]],
    sums: Sequence[tuple[Tensor, float]],
    scale: float,
) -> Tensor:
    """Computes `y` again. `noted` has Q, the transposed K, and a term for each sum."""
    (q, k, *terms), dtype = [x for x, _ in noted], y.dtype
    if (
        any(x._version != version for x, version in noted)
        or max(q.shape[-1], v.shape[-1]) > _MAX_WIDTH
        or 0 in (*scores.shape, q.shape[-1], v.shape[-1])
        or scores.dtype != dtype
        or math.prod(y.shape[:-1]) != math.prod(scores.shape[:-1])
    ):
        return y
    # The shape with most axes usually lets every term broadcast.
    finest = max([y.shape, *(total.shape for total, _ in sums)], key=len)
    shape = *finest[:-2], *scores.shape[-2:]
    wide = torch.promote_types(dtype, torch.float32)
    parts = [
        _spread(term, total.shape, shape).to(wide) * factor
        for term, (total, factor) in zip(terms, sums, strict=True)
    ]
    bias = sum(parts[1:], parts[0]) if parts else None
    q, k, v = (
        x.to(dtype).expand(*like.shape[:-2], -1, -1).reshape(*shape[:-2], *x.shape[-2:])
        for x, like in ((q, scores), (k.mT, scores), (v, y))
    )
    result, _, _ = attention(q, k, v, bias, False, scale, range(len(shape)), False)
    return result.reshape(y.shape) if find_order(y) == tuple(range(y.ndim)) else y


def gather_attention(module: GraphModule) -> None:
    """The nodes that are replaced stay, and tracing drops them if they go unused."""
    graph, changed = module.graph, False
    for node in list(graph.nodes):
        if not _is_product(node) or not _example(node).requires_grad:
            continue
        softmax = _skip_labels(node.args[0])
        if _name(softmax) != "softmax" or len(softmax.users) != 1:
            continue
        is_along_rows = _argument(softmax, 1, "dim") in (-1, _example(softmax).ndim - 1)
        if not (found := is_along_rows and _match_scores(softmax.args[0])):
            continue
        product, scale, sums = found
        noted = []
        readers = (product, 0), (product, 1), *((total, 1) for total, _ in sums)
        for reader, position in readers:
            with graph.inserting_before(reader):
                noted.append(graph.call_function(_note, (reader.args[position],)))
        with graph.inserting_after(node):
            arguments = node, product, node.args[1], noted, sums, scale
            result = graph.call_function(_attend, arguments)
        result.meta = dict(node.meta)
        node.replace_all_uses_with(result, functools.partial(operator.ne, result))
        changed = True
    if changed:
        module.recompile()
    for child in module.children():
        if isinstance(child, GraphModule):
            gather_attention(child)
