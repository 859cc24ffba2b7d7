"""Compiles a region, and runs it on PyTorch's stream with PyTorch's memory."""

import ctypes
import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx import Node

from .._cache import compile_cached
from .._capi import DLTensor, runtime
from .._compiler import call_compiler, emit
from .._context import of_regions
from .._dlpack import CPU, CUDA
from .._module import Module, adopt
from .allocation import ALLOCATORS, Allocation
from .cuda_graphs import keep_for_replays
from .examples import undisturbed
from .extents import evaluate
from .graph import DTYPES
from .options import Options
from .region import Port, Region

_WORKSPACE_ALIGNMENT = 256
_WORDS_PER_TENSOR = ctypes.sizeof(DLTensor) // 8

_log = logging.getLogger("warpfold.regions")


def get_compiler_options(device: torch.device, options: Options) -> dict[str, str]:
    if device.type == "cpu":
        return {"target": options.target or "host"}
    target = ctypes.c_char_p(options.target.encode() if options.target else None)
    if not target:
        runtime().wfDeviceGetTarget(device.index, target)
    given = {"target": (target.value or b"").decode()}
    if options.autotune:
        given |= {"autotune": "on", "autotune-device": str(device.index)}
    return given


def compile_region(
    region: Region, weights: Mapping[Node, torch.Tensor], options: Options
) -> Module:
    settings = get_compiler_options(region.graph.device, options)
    with undisturbed():
        builder = region.build(weights)
    if is_logged := _log.isEnabledFor(logging.DEBUG):
        graph = emit(builder.get_source(), emit="wf", target=settings["target"])
        _log.debug(
            "the region %s is\n%s", region.title, graph.decode().partition("{-#")[0]
        )
    if options.saves_modules:
        module = compile_cached(builder, **settings)
    else:
        module = adopt(call_compiler(builder, **settings))
    if is_logged:
        _log.debug("the region %s has\n%s", region.title, module.report())
    return module


def _specialise(port: Port, counts: Sequence[int]) -> Port:
    if not counts:
        return port
    shape, strides = (
        tuple(evaluate(n, counts) for n in each)
        for each in (port.value.shape, port.strides)
    )
    return Port(port.node, strides, port.value.like(shape=shape))


def _describe(ports: Sequence[Port], device: torch.device) -> ctypes.Array[DLTensor]:
    """Returns DLTensors that lack only their addresses."""
    tensors = (DLTensor * len(ports))()
    for tensor, port in zip(tensors, ports, strict=True):
        value, integers = port.value, ctypes.c_int64 * port.value.rank
        tensor.device.type = CUDA if device.type == "cuda" else CPU
        tensor.device.id = device.index or 0
        tensor.ndim = value.rank
        tensor.dtype = DTYPES[value.dtype]
        tensor.shape = integers(*value.stored_shape)
        tensor.strides = integers(*value.in_stored_order(port.strides))
    return tensors


class _Tensors:
    """`positions` has the port of each tensor that `locate` will be given."""

    def __init__(
        self, ports: Sequence[Port], positions: Sequence[int], device: torch.device
    ) -> None:
        self.described = _describe(ports, device)
        self._address_words = np.array(positions, np.intp) * _WORDS_PER_TENSOR

    def locate(self, tensors: Sequence[torch.Tensor]) -> ctypes.Array[DLTensor]:
        located = type(self.described).from_buffer_copy(self.described)
        addresses = np.fromiter(map(torch.Tensor.data_ptr, tensors), np.uint64)
        np.frombuffer(memoryview(located), np.uint64)[self._address_words] = addresses
        return located


class Launch:
    """A region's module, for one value of each symbol in `counts`.

    `trusted` has the nodes whose strides the caller has already checked, and `hidden`
    those that may share a storage.
    """

    def __init__(
        self,
        region: Region,
        module: Module,
        counts: Sequence[int],
        trusted: Collection[Node],
        hidden: Collection[Node],
    ) -> None:
        self._device, self._module = region.graph.device, module
        self._label = f"warpfold: {region.title}"
        inputs = [_specialise(port, counts) for port in region.inputs]
        outputs = [_specialise(port, counts) for port in region.outputs]
        self.reads = [port.node for port in inputs if port.node]
        self._allocate = Allocation(outputs, hidden, self._device)
        positions = self._allocate.positions
        self._writes = [node for i in positions if (node := outputs[i].node)]
        self._inputs = _Tensors(inputs, range(len(self.reads)), self._device)
        self._outputs = _Tensors(outputs, positions, self._device)
        self._unchecked = [
            (position, port.strides, port.value.dtype)
            for position, port in enumerate(inputs)
            if port.node and (port.node not in trusted or not port.strides)
        ]
        size = ctypes.c_size_t()
        runtime().wfModuleGetWorkspaceSize(
            self._module._handle, self._inputs.described, len(inputs), size
        )
        self._workspace_bytes = size.value

    def _conform(self, x: torch.Tensor, strides: Sequence[int]) -> torch.Tensor:
        if x.device != self._device:
            return torch.full((), x.item(), dtype=x.dtype, device=self._device)
        if x.stride() == strides:
            return x
        axes = list(zip(x.shape, x.stride(), strides, strict=True))
        if all(n == 1 or given == wanted for n, given, wanted in axes):
            return x
        # Its strides vary, or an op of PyTorch's did not give what it predicted.
        shape = [min(n, 1) if given == wanted == 0 else n for n, given, wanted in axes]
        return x.new_empty_strided(shape, strides).copy_(
            x.as_strided(shape, x.stride())
        )

    def __call__(self, values: dict[Node, Any]) -> None:
        with torch._C._profiler._RecordFunctionFast(self._label):
            self._launch(values)

    def _launch(self, values: dict[Node, Any]) -> None:
        inputs = list(map(values.__getitem__, self.reads))
        for position, strides, dtype in self._unchecked:
            # PyTorch predicts the types of a few results wrongly.
            inputs[position] = self._conform(inputs[position].to(dtype), strides)
        if self._device.type == "cpu":
            of_regions.check()
            outputs = self._run(inputs, stream=0)
        else:
            with torch.cuda.device(self._device.index):
                if torch.cuda.is_current_stream_capturing():
                    keep_for_replays(self._module)
                else:
                    of_regions.check()
                stream = torch._C._cuda_getCurrentRawStream(self._device.index)
                outputs = self._run(inputs, stream)
        values.update(zip(self._writes, outputs, strict=True))

    def _run(self, inputs: Sequence[torch.Tensor], stream: int) -> list[torch.Tensor]:
        api, allocate = runtime(), ALLOCATORS[self._device.type]
        outputs = self._allocate()
        size, address = self._workspace_bytes, 0
        if size:
            workspace = allocate((size + _WORKSPACE_ALIGNMENT,), (1,), torch.uint8)
            address = (
                workspace.data_ptr() + -workspace.data_ptr() % _WORKSPACE_ALIGNMENT
            )
        context = self._module._get_context(self._device.index or 0, stream, of_regions)
        with context.lock:
            api.wfContextSetWorkspace(context.handle, address, size)
            api.wfContextRun(
                context.handle,
                self._inputs.locate(inputs),
                len(self._inputs.described),
                self._outputs.locate(outputs),
                len(outputs),
                stream,
            )
        return outputs
