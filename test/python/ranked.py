"""Runs tensor-core kernels with several schedules, on each kind of device."""

import random

import pytest

import layers
from harness import Runner

GPU_RUNNERS = ["cuda-sm_80", "cuda-sm_90a"]
on_a_gpu = pytest.mark.parametrize("ranked_runner", GPU_RUNNERS, indirect=True)


class RankedRunner:
    """Runs each case with the best schedule, and with some further down."""

    def __init__(self, name, key):
        self.device, _, target = name.partition("-")
        rng = random.Random(f"schedules {key}")
        places = [0, rng.randint(1, 3), rng.randint(4, 9), rng.randint(10, 200)]
        self.size = layers.MEDIUM
        if self.device == "host":
            self.device, self.size = "cpu", layers.SMALL
            places = [0, rng.choice(places[1:])]
        name = name.partition("-")[0]
        self.runners = [Runner(name, place, target=target) for place in places]

    def check(self, case):
        for runner in self.runners:
            runner.check(case)
