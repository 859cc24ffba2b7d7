"""Times the planned schedules on a GPU."""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

import warpfold

from ..cases import DTYPES
from ..timing import microseconds
from .fusions import Fusion


def _make_tensor(tensor_type: str) -> torch.Tensor:
    *shape, element = tensor_type.removeprefix("tensor<").removesuffix(">").split("x")
    dtype = DTYPES[element.replace("ui", "u")]
    tensor = torch.empty([*map(int, shape)], dtype=dtype, device="cuda")
    return tensor.normal_() if tensor.is_floating_point() else tensor.random_(0, 2)


def measure_jobs(jobs: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Adds the microseconds of each schedule."""
    with ThreadPoolExecutor() as threads:
        for job in jobs:
            fusion = Fusion(**job["fusion"])
            build = functools.partial(warpfold.compile, target=fusion.target)
            modules = list(threads.map(build, map(fusion.source, job["schedules"])))
            inputs = [*map(_make_tensor, fusion.inputs)]
            outputs = [*map(_make_tensor, fusion.results)]
            yield job | {
                "times": [
                    microseconds(functools.partial(module, *inputs, out=outputs))
                    for module in modules
                ],
            }
