"""Chooses what the backward pass computes again, so that it need not be saved.

A kernel that reads a tensor can as well compute it from another that is no larger and
is saved anyway. So this seldom adds a pass over memory, and no product is repeated.
"""

import math
import operator
from collections.abc import Hashable
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .attention import attention_backward
from .instance_norm import instance_norm, normalise_again
from .layouts import get_hints
from .nodes import count_bytes, get_storage, insert, is_backward, widens
from .randomness import random

aten = torch.ops.aten

Tensor = torch.Tensor

_BATCH_NORMS = (
    aten._native_batch_norm_legit_functional.default,
    aten._native_batch_norm_legit.no_stats,
)
_ACTIVATIONS = """
    elu gelu hardsigmoid hardswish hardtanh leaky_relu mish sigmoid silu softplus tanh
    """.split()  # noqa: SIM905
# A copy may round otherwise than the original did, so none of these compares the two.
_USERS = {getattr(aten, f"{name}_backward") for name in _ACTIVATIONS}
_USERS |= {aten.native_dropout_backward, aten.threshold_backward}
_USERS |= {aten.div, aten.mul, aten.sigmoid}
# These take differences from a saved mean, so they need the very same elements.
_EXACT_USERS = aten.native_layer_norm_backward, aten.native_group_norm_backward
_CHEAP = {getattr(aten, name) for name in _ACTIVATIONS} | {aten._to_copy}
_MAX_STEPS = 12


def _count(node: Node) -> int:
    return math.prod(get_hints(node.meta["val"].shape))


def _is_tensor(node: Node) -> bool:
    given = node.meta.get("val")
    return isinstance(given, Tensor) and given.layout is torch.strided


def _get_packet(node: Node) -> Any:
    return getattr(node.target, "overloadpacket", None)


def _find_norm(node: Node) -> list[Any] | None:
    """Returns the arguments of `normalise_again`, if that gives the node."""
    if node.target is not operator.getitem or node.args[1] != 0:
        return None
    norm = node.all_input_nodes[0]
    results = {user.args[1]: user for user in norm.users}
    is_norm = norm.target is instance_norm._opoverload or (
        norm.target in _BATCH_NORMS and norm.args[-3]
    )
    if not (is_norm and results.keys() >= {1, 2}):
        return None
    return [*norm.args[:3], results[1], results[2]]


def _list_operands(node: Node) -> list[Node] | None:
    """Returns None unless a kernel can compute the node on its way."""
    if norm := _find_norm(node):
        return [x for x in norm if x]
    tags = getattr(node.target, "tags", ())
    is_map = torch.Tag.pointwise in tags or _get_packet(node) in _CHEAP
    is_pure = is_map and torch.Tag.nondeterministic_seeded not in tags
    operands = [x for x in node.all_input_nodes if _is_tensor(x)]
    devices = {x.meta["val"].device for x in (node, *operands)}
    is_cheap = node.target is random._opoverload or is_pure
    return operands if is_cheap and len(devices) == 1 else None


def _is_prologue(backward: Node, node: Node) -> bool:
    """Whether a convolution and its filter's gradient can each compute their image.

    A wider window would compute each element several times.
    """
    _, image, weight, *_, is_transposed, _, groups, _ = list[Any](backward.args)
    readers = [user for user in node.users if not is_backward(user)]
    return (
        node is image
        and len(readers) == 1
        and _get_packet(node) is not aten._to_copy
        and all(n == 1 for n in get_hints(weight.meta["val"].shape[2:]))
        and groups == 1
        and not is_transposed
    )


def _takes_copy(user: Node, node: Node) -> bool:
    if user.target is aten.convolution_backward.default:
        return _is_prologue(user, node)
    if user.target is attention_backward._opoverload:
        return any(x.target is random._opoverload for x in node.all_input_nodes)
    if _get_packet(user) in _EXACT_USERS:
        return widens(node)
    return _get_packet(user) in _USERS and _count(user) == _count(node)


class _Recomputer:
    def __init__(self, joint: GraphModule) -> None:
        self._graph = joint.graph
        self._tensors = [
            node
            for node in joint.graph.nodes
            if _is_tensor(node) and not is_backward(node)
        ]
        results = joint.graph.output_node().all_input_nodes
        # The caller may write to these between the passes, unless autograd saves them.
        self._exposed = {
            get_storage(node)
            for node in self._tensors
            if node.op != "call_function" or node in results
        }
        copies = joint.graph.find_nodes(op="call_function", target=aten.copy_.default)
        self._written = {get_storage(node.all_input_nodes[0]) for node in copies}
        self._aliases: dict[Hashable, list[Node]] = {}
        for node in self._tensors:
            self._aliases.setdefault(get_storage(node), []).append(node)

    def _is_saved(self, node: Node) -> bool:
        aliases = self._aliases.get(get_storage(node), [])
        return any(is_backward(user) for alias in aliases for user in alias.users)

    def _trace_back(self, node: Node) -> tuple[list[Node], set[Node]] | None:
        """Returns the steps that give the node, and the tensors that they read."""
        steps, leaves, biases = [node], set(), set()
        for step in steps:
            operands = _list_operands(step)
            if operands is None or len(steps) > _MAX_STEPS:
                return None
            biases.update((_find_norm(step) or [])[2:3])
            for x in operands:
                is_whole = _count(x) == _count(node)
                is_kept = self._is_saved(x) or widens(step)
                if is_kept or not is_whole or _list_operands(x) is None:
                    leaves.add(x)
                elif x not in steps:
                    steps.append(x)
        for leaf in leaves:
            storage = get_storage(leaf)
            is_safe = (
                storage not in self._exposed or self._is_saved(leaf) or leaf in biases
            )
            if storage in self._written or not is_safe:
                return None
        return steps, leaves

    def _pays(self, node: Node, leaves: set[Node]) -> bool:
        large = [x for x in leaves if 2 * _count(x) > _count(node)]
        if count_bytes(large) > count_bytes([node]):
            return False
        added = count_bytes(x for x in large if not self._is_saved(x))
        return 2 * added <= count_bytes([node])

    def _copy(self, node: Node, steps: list[Node], made: dict[Node, Node]) -> Node:
        if node in made or node not in steps:
            return made.get(node, node)
        if norm := _find_norm(node):
            operands = [x and self._copy(x, steps, made) for x in norm]
            copy = insert(node, normalise_again, *operands)
        else:
            copy = self._graph.node_copy(node, lambda x: self._copy(x, steps, made))
            copy.meta.pop("recompute", None)
        copy.meta["partitioner_tag"] = "is_backward"
        made[node] = copy
        return copy

    def run(self) -> None:
        for node in self._tensors:
            users = [x for x in node.users if is_backward(x) and _takes_copy(x, node)]
            traced = users and self._trace_back(node)
            if not traced or not self._pays(node, traced[1]):
                continue
            for user in users:
                with self._graph.inserting_before(user):
                    user.replace_input_with(node, self._copy(node, traced[0], {}))


def recompute(joint: GraphModule) -> None:
    _Recomputer(joint).run()
