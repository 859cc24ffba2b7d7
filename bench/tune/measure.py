"""Times the planned schedules on a GPU."""

import functools
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

import warpfold

from ..cases import DTYPES
from ..timing import floor_microseconds, microseconds
from .fusions import Fusion


def _make_tensor(tensor_type: str) -> torch.Tensor:
    *shape, element = tensor_type.removeprefix("tensor<").removesuffix(">").split("x")
    dtype = DTYPES[element.replace("ui", "u")]
    tensor = torch.empty([*map(int, shape)], dtype=dtype, device="cuda")
    return tensor.normal_() if tensor.is_floating_point() else tensor.random_(0, 2)


def _compile(source: str) -> tuple[warpfold.Module, int]:
    """Returns the module, and its kernel's registers from the cubin's notes."""
    module = warpfold.compile(source)
    note = re.search(rb"\x04\x2f\x08\x00....(.)\x00\x00\x00", module._data, re.S)
    return module, note[1][0] if note else 0


def measure_jobs(jobs: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Adds `floor`, and for each schedule its microseconds and registers."""
    with ThreadPoolExecutor() as threads:
        for job in jobs:
            fusion = Fusion(**job["fusion"])
            modules = list(threads.map(_compile, map(fusion.source, job["schedules"])))
            inputs = [*map(_make_tensor, fusion.inputs)]
            outputs = [*map(_make_tensor, fusion.results)]
            yield job | {
                "floor": floor_microseconds(sum(x.nbytes for x in inputs + outputs)),
                "times": [
                    microseconds(functools.partial(module, *inputs, out=outputs))
                    for module, _ in modules
                ],
                "registers": [registers for _, registers in modules],
            }
