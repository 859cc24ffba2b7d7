"""A run of ops that becomes one module, and the tensors that enter and leave it."""

from dataclasses import dataclass

import torch
from torch.fx import Node

from . import dialect, layouts
from .dialect import Shape, Value
from .formula import read, store
from .lowering import DeviceGraph

ALIGNMENT = 16


@dataclass(frozen=True)
class Port:
    """A tensor as PyTorch has it, and as the module's `value`."""

    node: Node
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
        self._inputs: list[Port] = []
        self._outputs: list[Port] = []

    def add_input(self, node: Node, example: torch.Tensor, alignment: int) -> Value:
        """The kernels address the tensor where it is, whatever its strides."""
        whole, strides = self.graph.describe(example), example.stride()
        shape = tuple(
            min(n, 1) if stride == 0 else n
            for n, stride in zip(whole.shape, strides, strict=True)
        )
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
        like = self.graph.describe(tensor)
        stored = self.graph.constant(like.to_stored(tensor.detach()).cpu())
        return like.like(name=stored.name)

    def add_output(
        self, node: Node, value: Value, example: torch.Tensor | None
    ) -> None:
        """The result gets the strides of `example`, or else keeps its memory order."""
        if example is not None:
            value = value.reordered(layouts.find_order(example))
        strides = layouts.dense_strides(value.shape, value.order)
        if example is not None and layouts.is_dense(
            value.shape, example.stride(), value.order
        ):
            strides = example.stride()
        self._outputs.append(Port(node, strides, value))

    def finish(self) -> Region | None:
        """Returns None if nothing is wanted of the region."""
        if not self._outputs:
            return None
        results = [port.value for port in self._outputs]
        self.graph.drop_unused(*results)
        used: set[dialect.Value] = set(self.graph.inputs)
        inputs = [port for port in self._inputs if port.value in used]
        return Region(
            self.graph.text(*results), self.graph.device, inputs, self._outputs
        )
