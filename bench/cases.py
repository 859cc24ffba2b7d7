"""The benchmark's cases: PyTorch expressions, their inputs and their dialect form."""

import dataclasses
import json
import math
import subprocess
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torchvision  # noqa: F401
from torch._subclasses import FakeTensorMode

from warpfold._capi import PACKAGE
from warpfold._torch.graph import channels_last
from warpfold._torch.inspection import find_regions
from warpfold._torch.region import Region

MEMORY_FAMILIES = (
    "transpose",
    "pool",
    "pool_grad",
    "resample",
    "resample_grad",
    "im2col",
)
GRAPH_FAMILIES = ("math", "fused", "norm")
WARP_FAMILIES = ("warp", "warp_grad")
CONV_FAMILIES = ("depthwise", "conv", "conv_grad", "chain")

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


def draw_boxes(
    count: int, images: int, side: int, device: torch.device
) -> torch.Tensor:
    """Returns boxes for `roi_align`, whose sides are from 4 to 32 pixels long."""
    centres, reach = torch.rand(2, count, 2, device=device)
    centres, reach = centres * side, 2 + 14 * reach
    corners = torch.cat([centres - reach, centres + reach], 1).clamp(0, side)
    return torch.cat([torch.randint(images, (count, 1), device=device), corners], 1)


def _define(
    expression: str, names: Sequence[str], **namespaces: object
) -> Callable[..., Any]:
    scope: dict[str, object] = {"torch": torch, "aten": torch.ops.aten}
    scope["F"] = torch.nn.functional
    scope["draw_boxes"] = draw_boxes
    function: Callable[..., Any] = eval(
        f"lambda {', '.join(names)}: {expression}", scope | namespaces
    )
    return function


def load_cases() -> list[Case]:
    lines = Path(__file__).with_name("cases.jsonl").read_text().splitlines()
    return [Case(**json.loads(line)) for line in lines if line.strip()]


def _order(spec: dict[str, Any]) -> tuple[int, ...]:
    rank = len(spec["shape"])
    return channels_last(rank) if spec["channels_last"] else (*range(rank),)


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


@dataclass(frozen=True)
class Source:
    """A graph as the builder gives it."""

    bytecode: bytes

    @property
    def text(self) -> str:
        options = "--mlir-print-debuginfo", "--mlir-print-local-scope"
        command = [str(PACKAGE / "bin" / "warpfold-opt"), *options]
        return subprocess.check_output(command, input=self.bytecode).decode()


def _find_regions(case: Case, device: str = "cuda") -> list[Region]:
    with FakeTensorMode():
        inputs = make_inputs(case, device.replace("cuda", "cuda:0"))
    return find_regions(case.function(), inputs)


def lower_case(case: Case, device: str = "cuda") -> Source:
    """Returns what the backend compiles for a case. The device need not exist."""
    (region,) = _find_regions(case, device)
    return Source(region.build({}).get_source())


def count_bytes(case: Case) -> int:
    """Returns the least that a case moves: what it reads, and its result, once.

    That is nothing if it only makes a view.
    """
    ports = (p for each in _find_regions(case) for p in (*each.inputs, *each.outputs))
    return sum(math.prod(p.value.shape) * p.value.dtype.itemsize for p in ports)


def slide(
    plane: Sequence[int],
    size: Integers,
    stride: Integers,
    padding: Integers,
    dilation: Integers = 1,
) -> list[int]:
    """Returns how many places a convolution's window has along each axis."""
    lists = (
        [given] * len(plane) if isinstance(given, int) else given
        for given in (size, stride, padding, dilation)
    )
    return [
        (n + 2 * pad - (taps - 1) * spacing - 1) // step + 1
        for n, taps, step, pad, spacing in zip(plane, *lists, strict=True)
    ]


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

    def find_planes(*args: Any) -> list[list[int]]:
        return [slide(small[2:], weight["shape"][2:], *args[4:7])] * 2

    aten = types.SimpleNamespace(convolution_backward=find_planes)
    plane = case.function(aten=aten)(dy, x, weight)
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
        elif case.family in WARP_FAMILIES:
            small = [min(extent, 2 if i < 2 else 9) for i, extent in enumerate(shape)]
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
