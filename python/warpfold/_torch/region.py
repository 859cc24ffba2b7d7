"""A run of ops that becomes one module, and the tensors that enter and leave it."""

from dataclasses import dataclass

import torch
from torch.fx import Node

from . import dialect, layouts
from .dialect import Shape, Value
from .extents import Space, is_symbolic
from .formula import read, store
from .lowering import DeviceGraph

ALIGNMENT = 16


@dataclass(frozen=True)
class Port:
    """A tensor as PyTorch has it, and as the module's `value`.

    One without a node is empty, and only tells the module a symbol's value.
    """

    node: Node | None
    strides: Shape
    value: Value


@dataclass(frozen=True)
class Region:
    text: str
    device: torch.device
    inputs: list[Port]
    outputs: list[Port]


class RegionBuilder:
    def __init__(self, device: torch.device) -> None:
        self.graph = DeviceGraph(device)
        self._is_symbolic = False
        self._inputs: list[Port] = []
        self._outputs: list[Port] = []

    def add_input(
        self,
        node: Node,
        example: torch.Tensor,
        whole_shape: Shape,
        alignment: int,
        varies: bool,
    ) -> Value:
        """The kernels address the tensor where it is, unless its strides vary."""
        whole, strides = self.graph.describe(example, whole_shape), example.stride()
        shape = tuple(
            1 if stride == 0 and n != 0 else n
            for n, stride in zip(whole.shape, strides, strict=True)
        )
        if varies:
            dense = zip(strides, layouts.dense_strides(shape, whole.order), strict=True)
            strides = tuple(given and stride for given, stride in dense)
        is_dense = layouts.is_dense(shape, strides, whole.order)
        value = self.graph.input(
            shape,
            whole.dtype,
            whole.order,
            alignment=max(alignment, example.itemsize)
            if alignment < ALIGNMENT
            else None,
            strides=None if is_dense else whole.in_stored_order(strides),
        )
        self._inputs.append(Port(node, strides, value))
        return value if shape == whole.shape else store(read(value), whole)

    def add_constant(self, tensor: torch.Tensor) -> Value:
        like = self.graph.describe(tensor, tuple(tensor.shape))
        # To show the weight itself to NumPy would look like a write.
        stored = self.graph.constant(like.to_stored(tensor).to("cpu", copy=True))
        return like.like(name=stored.name)

    def add_output(
        self, node: Node, value: Value, example: torch.Tensor | None
    ) -> None:
        """The result gets the strides of `example`, or else keeps its memory order."""
        if example is not None:
            value = value.reordered(layouts.find_order(example))
        strides = layouts.dense_strides(value.shape, value.order)
        if (
            example is not None
            and not is_symbolic(*value.shape)
            and layouts.is_dense(value.shape, example.stride(), value.order)
        ):
            strides = example.stride()
        self._outputs.append(Port(node, strides, value))

    def close(self, space: Space) -> bool:
        """Returns False if nothing is wanted of the region."""
        results = [port.value for port in self._outputs]
        self.graph.drop_unused(*results)
        used: set[dialect.Value] = set(self.graph.inputs)
        self._inputs = [port for port in self._inputs if port.value in used]
        for value in *results, *self.graph.checks, *self.graph.list_operands():
            self._is_symbolic |= is_symbolic(*value.shape)
            space.admit(value.shape)
        for position in range(len(space.variables) if self._is_symbolic else 0):
            extent = space.get_multiple(position)
            if not any(extent in port.value.shape for port in self._inputs):
                empty = self.graph.input((0, extent), torch.int8)
                self._inputs.append(Port(None, (extent, 1), empty))
        return bool(results or self.graph.checks)

    def finish(self, space: Space) -> Region:
        """The bounds of the symbols must be settled."""
        self.graph.symbols = space.declare() if self._is_symbolic else []
        text = self.graph.text(*(port.value for port in self._outputs))
        return Region(text, self.graph.device, self._inputs, self._outputs)
