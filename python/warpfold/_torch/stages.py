"""Chooses where a backward pass is cut, so that it needs little more than it is given.

A region holds all its inputs until it ends. So the first regions are short, and each
later one may use the room that those before it have freed.
"""

from collections.abc import Collection, Iterable

import torch
from torch.fx import Node

from .attention import attention_backward
from .nodes import count_bytes, is_view, list_bases

aten = torch.ops.aten

# Their operands are in memory anyway, so a region may end before one at no cost.
_MATMULS = aten.mm.default, aten.bmm.default
_PRODUCTS = *_MATMULS, aten.convolution_backward.default, attention_backward._opoverload
_MAX_STAGES, _LEAST_GIVEN_BYTES = 12, 256 << 20
_SLACK = 1 / 64
# Its result, and as much again for what the ops after it make of that.
_ROOM_PER_PRODUCT = 2


def _are_pair(first: Node, second: Node) -> bool:
    """A matmul's two gradients come before the maps that would fuse with the first."""
    operands = [{list_bases(x)[-1] for x in n.all_input_nodes} for n in (first, second)]
    return second.target in _MATMULS and not operands[0].isdisjoint(operands[1])


class Stages:
    """Estimates a region's memory from its inputs, its products and its gradients."""

    def __init__(self, inputs: Collection[Node], results: Collection[Node]) -> None:
        self._inputs, self._results = inputs, results
        self._used = given = count_bytes(inputs)
        self._cuts_left = _MAX_STAGES - 1 if given > _LEAST_GIVEN_BYTES else 0
        self._ceiling = max(given, count_bytes(results)) + given * _SLACK
        self._last_product: Node | None = None

    def must_end_before(self, node: Node) -> bool:
        """It is asked about every node, in order."""
        if not self._cuts_left:
            return False
        if node.target not in _PRODUCTS:
            self._used += count_bytes([node]) if node in self._results else 0
            return False
        self._used += _ROOM_PER_PRODUCT * count_bytes([node])
        last, self._last_product = self._last_product, node
        return bool(last and self._used > self._ceiling and not _are_pair(last, node))

    def start(self, product: Node, live: Iterable[Node]) -> None:
        whole = [node for node in live if node in self._inputs or not is_view(node)]
        self._used = count_bytes([*whole, product])
        self._ceiling = max(self._ceiling, self._used)
        self._used += (_ROOM_PER_PRODUCT - 1) * count_bytes([product])
        self._cuts_left -= 1
