"""The benchmark's cases: PyTorch expressions, their inputs and their dialect form."""

import dataclasses
import json
import math
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch._subclasses import FakeTensorMode

from warpfold._torch import dialect
from warpfold._torch.inspection import find_regions
from warpfold._torch.ops.pooling import sliding_window
from warpfold._torch.region import Region

MEMORY_FAMILIES = (
    "transpose",
    "pool",
    "pool_grad",
    "resample",
    "resample_grad",
    "im2col",
)
GRAPH_FAMILIES = ("math", "fused")
CONV_FAMILIES = ("depthwise", "conv", "conv_grad")

Integers = int | Sequence[int]

DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "i1": torch.bool,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "u8": torch.uint8,
    "u16": torch.uint16,
}


@dataclass(frozen=True)
class Case:
    """One line of cases.jsonl.

    An input has a logical `shape`, a `dtype` and `channels_last`, or else a
    `torch` expression over the earlier inputs.
    """

    name: str
    family: str
    inputs: dict[str, dict[str, Any]]
    torch: str
    gflop: float | None = None

    def function(self, **namespaces: object) -> Callable[..., Any]:
        """Returns the expression as a function of the inputs."""
        return _define(self.torch, list(self.inputs), **namespaces)


def _define(
    expression: str, names: Sequence[str], **namespaces: object
) -> Callable[..., Any]:
    scope = {"torch": torch, "F": torch.nn.functional, "aten": torch.ops.aten}
    function: Callable[..., Any] = eval(
        f"lambda {', '.join(names)}: {expression}", scope | namespaces
    )
    return function


def load_cases() -> list[Case]:
    lines = Path(__file__).with_name("cases.jsonl").read_text().splitlines()
    return [Case(**json.loads(line)) for line in lines if line.strip()]


def _order(spec: dict[str, Any]) -> tuple[int, ...]:
    rank = len(spec["shape"])
    return dialect.channels_last(rank) if spec["channels_last"] else (*range(rank),)


def make_inputs(case: Case, device: str) -> list[torch.Tensor]:
    """Returns random inputs, with logical shapes as PyTorch takes them."""
    inputs: dict[str, torch.Tensor] = {}
    for name, spec in case.inputs.items():
        if "torch" in spec:
            inputs[name] = _define(spec["torch"], list(inputs))(**inputs)
            continue
        tensor = torch.empty_permuted(
            spec["shape"], _order(spec), dtype=DTYPES[spec["dtype"]], device=device
        )
        inputs[name] = (
            tensor.normal_() if tensor.is_floating_point() else tensor.random_()
        )
    return list(inputs.values())


def stored_order(tensor: torch.Tensor) -> list[int]:
    """Returns the axes longer than 1, from the slowest in memory."""
    axes = [axis for axis in range(tensor.ndim) if tensor.shape[axis] > 1]
    return sorted(axes, key=tensor.stride, reverse=True)


def lower_case(case: Case, device: str = "cuda") -> Region:
    """Returns what the backend compiles for a case. The device need not exist."""
    with FakeTensorMode():
        inputs = make_inputs(case, device.replace("cuda", "cuda:0"))
    (region,) = find_regions(case.function(), inputs)
    return region


def count_bytes(case: Case) -> int:
    """Returns the least that a case moves: what it reads, and its result, once."""
    region = lower_case(case)
    return sum(port.value.bytes for port in (*region.inputs, *region.outputs))


def find_window(
    shape: Sequence[int],
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: Integers = 0,
    dilation: Integers = 1,
    ceil_mode: bool = False,
) -> dialect.Window:
    """Returns the window of one of PyTorch's pools on an NC... tensor."""
    size, strides, pads, dilations = (
        [given] if isinstance(given, int) else given
        for given in (kernel_size, stride or kernel_size, padding, dilation)
    )
    rank = len(shape)
    return sliding_window(rank, rank - 2, size, strides, pads, dilations, ceil_mode)


def _shrink_batch(case: Case) -> Case:
    batch, *sample = next(iter(case.inputs.values()))["shape"]
    small = min(batch, max(100_000 // math.prod(sample), 1))
    inputs = dict(case.inputs)
    for name, spec in case.inputs.items():
        if len(spec["shape"]) == 1 + len(sample) and spec["shape"][0] == batch:
            inputs[name] = spec | {"shape": [small, *spec["shape"][1:]]}
    return dataclasses.replace(case, inputs=inputs)


def _shrink_gradient(case: Case) -> Case:
    dy, x, weight = case.inputs.values()
    small = [1, x["shape"][1], *(min(extent, 9) for extent in x["shape"][2:])]

    def find_windows(*args: Any) -> list[dialect.Window]:
        return [find_window(small, weight["shape"][2:], *args[4:7])] * 2

    aten = types.SimpleNamespace(convolution_backward=find_windows)
    plane = case.function(aten=aten)(dy, x, weight).result_shape(small)[2:]
    specs = dy | {"shape": [1, dy["shape"][1], *plane]}, x | {"shape": small}, weight
    return dataclasses.replace(case, inputs=dict(zip(case.inputs, specs, strict=True)))


def shrink(case: Case) -> Case:
    """Returns a case of the same kind that is small enough for the host target."""
    if case.family in GRAPH_FAMILIES:
        return _shrink_batch(case)
    if case.family == "conv_grad":
        return _shrink_gradient(case)
    inputs, expression = dict(case.inputs), case.torch
    for position, (name, spec) in enumerate(case.inputs.items()):
        if "torch" in spec or (case.family in CONV_FAMILIES and position > 0):
            continue
        shape = spec["shape"]
        if ".permute" in expression:
            small = [min(extent, 70 // len(shape)) for extent in shape]
        elif "F.fold" in expression:
            small = [1, *shape[1:]]
        elif case.family in (*CONV_FAMILIES, "transpose"):
            small = [1, shape[1], *(min(extent, 9) for extent in shape[2:])]
        else:
            small = [1, *(min(extent, 2) for extent in shape[1:2]), *shape[2:]]
        inputs[name] = spec | {"shape": small}
        if case.family == "resample_grad":
            # The last list in the expression is the shape of the result.
            head, _, tail = expression.rpartition(f"[{shape[0]}, {shape[1]},")
            expression = f"{head}[{small[0]}, {small[1]},{tail}"
    return dataclasses.replace(case, inputs=inputs, torch=expression)
