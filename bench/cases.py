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

from . import dialect, translate
from .dialect import Graph, Value
from .tensor import Tensor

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

DTYPES = {name.replace("ui", "u"): dtype for dtype, name in dialect.TYPE_NAMES.items()}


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


@dataclass(frozen=True)
class Translation:
    """A case in the dialect. `inputs` has those that it reads, by their position."""

    text: str
    inputs: dict[int, Value]
    result: Value

    @property
    def bytes(self) -> int:
        """The least that the case moves: each input and the result once."""
        return sum(value.bytes for value in (*self.inputs.values(), self.result))

    def arguments(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Returns what the module takes for the result of `make_inputs`."""
        return [value.to_stored(inputs[i]) for i, value in self.inputs.items()]

    def make_output(self, device: str) -> torch.Tensor:
        """Returns the module's output, filled with NaN or with noise."""
        shape, dtype = self.result.stored_shape, self.result.dtype
        output = torch.empty(shape, dtype=dtype, device=device)
        return output.fill_(torch.nan) if dtype.is_floating_point else output.random_()


# PyTorch returns these row-major, whatever the order of their operands.
_ROW_MAJOR_OPS = (
    "avg_pool3d",
    "upsample_bicubic2d_backward",
    "upsample_nearest3d_backward",
)


def translate_case(case: Case) -> Translation:
    """Raises `translate.UnsupportedError` for a case with no translator."""
    if case.family not in MEMORY_FAMILIES + GRAPH_FAMILIES + CONV_FAMILIES:
        raise translate.UnsupportedError(f"no translator for the family {case.family}")
    namespaces = {
        "F": translate.F,
        "aten": translate.aten,
        "torch": translate.top_level,
    }
    graph = Graph(Tensor)
    # PyTorch allows it in convolutions by default.
    graph.allow_tf32 = case.family in CONV_FAMILIES
    values: dict[str, Value] = {}
    for name, spec in case.inputs.items():
        if "torch" in spec:
            scratch = Graph(Tensor)
            earlier = [value.like(graph=scratch) for value in values.values()]
            like = _define(spec["torch"], list(values), **namespaces)(*earlier)
            values[name] = graph.input(like.shape, like.dtype, like.order)
        else:
            dtype = DTYPES[spec["dtype"]]
            values[name] = graph.input(spec["shape"], dtype, _order(spec))
    result = case.function(**namespaces)(**values)
    if any(op in case.torch for op in _ROW_MAJOR_OPS):
        result = result.contiguous()
    graph.drop_unused(result)
    inputs = {i: v for i, v in enumerate(values.values()) if v in graph.inputs}
    return Translation(graph.text(result), inputs, result)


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
        return [translate.window(small, weight["shape"][2:], *args[4:7])] * 2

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
