"""Fits the weights so that the schedule which the model picks loses least."""

import math
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from . import model
from .fusions import Fusion

SOURCE = Path(__file__).parents[2] / "lib/Codegen/Tuning/Machine.cpp"
_WEIGHT = re.compile(r"^(constexpr double k(\w+) = )(\S+);", re.M)


def _load_rows(job: dict[str, Any]) -> list[dict[str, float]]:
    measured = zip(job["times"], job["registers"], strict=True)
    known = dict(zip(job["schedules"], measured, strict=True))
    return [
        e.work
        | dict(zip(("time", "registers"), known[e.schedule], strict=True))
        | {"expected": e.time, "floor": job["floor"], "present": 1}
        for e in Fusion(**job["fusion"]).explain(job["schedules"])
        if e.schedule in known
    ]


def load_samples(jobs: Sequence[dict[str, Any]]) -> dict[str, Tensor]:
    """Returns a matrix for each count and measurement, with a row for each fusion.

    The counts are those of today's compiler, so old measurements stay useful.
    """
    with ThreadPoolExecutor() as threads:
        groups = [rows for rows in threads.map(_load_rows, jobs) if rows]
    width = max(map(len, groups))
    padded = [
        rows + [rows[0] | {"present": 0}] * (width - len(rows)) for rows in groups
    ]
    return {
        name: torch.tensor([[row[name] for row in rows] for rows in padded]).double()
        for name in groups[0][0]
    }


def read_weights() -> dict[str, Tensor]:
    return {
        name: torch.tensor(float(value), dtype=torch.float64)
        for _, name, value in _WEIGHT.findall(SOURCE.read_text())
    }


def write_weights(weights: dict[str, Tensor]) -> None:
    SOURCE.write_text(
        _WEIGHT.sub(lambda m: f"{m[1]}{weights[m[2]].item():.3g};", SOURCE.read_text())
    )


def mirrors_compiler(samples: dict[str, Tensor], weights: dict[str, Tensor]) -> bool:
    """Says whether model.py and the source file give what the built compiler does."""
    times, _ = model.estimate(samples, weights)
    is_close = torch.isclose(times, samples["expected"], rtol=0.01, atol=0.1)
    # The counts are printed with five digits, which can tip a rounding.
    return bool(is_close.double().mean() > 0.99)


def summarise(samples: dict[str, Tensor], weights: dict[str, Tensor]) -> str:
    picks = model.estimate(samples, weights)[0].argmin(1, keepdim=True)
    shares = (samples["floor"] / samples["time"]).log()
    picked, best = shares.gather(1, picks).mean().exp(), shares.amax(1).mean().exp()
    return f"the picks reach {picked:.1%} of the floor, and the best {best:.1%}"


def _compute_loss(samples: dict[str, Tensor], weights: dict[str, Tensor]) -> Tensor:
    times, registers = model.estimate(samples, weights)
    present, measured = samples["present"], samples["time"].log()
    regret = (measured - measured.amin(1, keepdim=True)).clamp(max=1.5)
    scores = -times.log().masked_fill(present == 0, math.inf)
    expected_regret = [
        ((scores / temperature).softmax(1) * regret).sum(1).mean()
        for temperature in (0.012, 0.04)
    ]

    # Times must be about right too, as they decide whether to split a fusion.
    interest = present / (1 + 3 * regret)
    error = times.log() - measured
    bias = (error * interest).sum(1, keepdim=True) / interest.sum(1, keepdim=True)
    spread = (
        ((error - 0.7 * bias) ** 2 + 4e-4).sqrt() * interest
    ).sum() / interest.sum()
    optimism = ((bias - error - 0.1).clamp(0, 1) * present).sum() / present.sum()
    register_error = (registers / samples["registers"].clamp(min=1)).log().abs().mean()
    return (
        expected_regret[0]
        + 0.5 * (expected_regret[1] + spread)
        + 0.6 * optimism
        + 0.08 * register_error
    )


def fit(
    samples: dict[str, Tensor], weights: dict[str, Tensor], steps: int
) -> dict[str, Tensor]:
    logarithms = {name: w.log().requires_grad_() for name, w in weights.items()}
    optimiser = torch.optim.Adam(logarithms.values(), lr=0.04)
    decay = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.05, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        _compute_loss(samples, {n: w.exp() for n, w in logarithms.items()}).backward()
        optimiser.step()
        decay.step()
        for name, (low, high) in model.BOUNDS.items():
            logarithms[name].data.clamp_(math.log(low or 1e-9), math.log(high))
    return {name: w.detach().exp() for name, w in logarithms.items()}
