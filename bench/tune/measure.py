"""Times the planned schedules on a GPU."""

import functools
import os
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
    with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) - 1, 1)) as threads:
        fusions = [Fusion(**job["fusion"]) for job in jobs]
        # Later jobs compile while earlier ones are timed.
        builds = [
            threads.map(
                functools.partial(warpfold.compile, target=fusion.target),
                map(fusion.source, job["schedules"]),
            )
            for job, fusion in zip(jobs, fusions, strict=True)
        ]
        for job, fusion, modules in zip(jobs, fusions, builds, strict=True):
            inputs = [*map(_make_tensor, fusion.inputs)]
            outputs = [*map(_make_tensor, fusion.results)]
            yield job | {
                "times": [
                    microseconds(functools.partial(module, *inputs, out=outputs))
                    for module in modules
                ],
            }
