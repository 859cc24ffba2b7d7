"""Allocates the results of a region, the small and hidden ones together.

A training step saves hundreds of small tensors, and PyTorch's allocator would take
longer over each than the kernel that fills it.
"""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import torch
from torch._C._dynamo import guards

from .graph import Shape
from .region import Port

# Unlike `torch.empty`, these fill nothing when asked for deterministic algorithms.
ALLOCATORS = {
    "cpu": guards._empty_strided_cpu,  # type: ignore[attr-defined]
    "cuda": guards._empty_strided_cuda,  # type: ignore[attr-defined]
}

# Like `as_strided` with a relative offset, but autograd does not know of the base.
reinterpret = guards._reinterpret_tensor  # type: ignore[attr-defined]

_PART_ALIGNMENT = 256
# A block is freed only with the last of its tensors, so none is large.
_MAX_PART_BYTES, _MAX_BLOCK_BYTES = 1 << 20, 8 << 20


@dataclass
class _Block:
    dtype: torch.dtype
    length: int = 0
    positions: list[int] = field(default_factory=list)
    parts: list[tuple[Shape, Shape, int]] = field(default_factory=list)

    def add(self, position: int, port: Port) -> None:
        self.positions.append(position)
        self.parts.append((port.value.shape, port.strides, self.length))
        self.length += math.prod(port.value.shape)
        self.length += -self.length % (_PART_ALIGNMENT // self.dtype.itemsize)


class Allocation:
    """Gives a tensor for each port, in the order of `positions`."""

    def __init__(
        self, ports: Sequence[Port], hidden: Collection[object], device: torch.device
    ) -> None:
        self._kind = device.type
        self._blocks: list[_Block] = []
        latest: dict[torch.dtype, _Block] = {}
        self._layouts: list[tuple[Shape, Shape, torch.dtype]] = []
        self.positions: list[int] = []
        for position, port in enumerate(ports):
            shape, dtype = port.value.shape, port.value.dtype
            size = math.prod(shape) * dtype.itemsize
            if port.node not in hidden or not 0 < size <= _MAX_PART_BYTES:
                self._layouts.append((shape, port.strides, dtype))
                self.positions.append(position)
                continue
            block = latest.get(dtype)
            if not block or block.length * dtype.itemsize + size > _MAX_BLOCK_BYTES:
                block = latest[dtype] = _Block(dtype)
                self._blocks.append(block)
            block.add(position, port)
        self.positions += [i for block in self._blocks for i in block.positions]

    def __call__(self) -> list[torch.Tensor]:
        allocate = ALLOCATORS[self._kind]
        tensors = list(itertools.starmap(allocate, self._layouts))
        for block in self._blocks:
            whole = allocate((block.length,), (1,), block.dtype)
            tensors += [reinterpret(whole, *part) for part in block.parts]
        return tensors
