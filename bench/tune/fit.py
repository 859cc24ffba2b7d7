"""Fits the weights so that the schedule which the model picks loses least."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .fusions import Fusion
from .model import Model

# The compiler's search goes wherever the model is too hopeful, so the fit may not
# make free what the samples merely happen to avoid.
_BOUNDS = {
    "readByte": (0.8, 1),
    "writtenByte": (0.78, 1),
    "writtenStream": (1e-9, 200),
    "partialBurst": (0.3, 32),
    "arithmetic": (0.05, 1),
    "indexing": (0.05, 1),
    "access": (0.05, 1),
    "line": (0.5, 4),
    "wavefront": (0.2, 4),
    "sectorLimit": (1, 4),
    "issueLimit": (0.27, 1),
    "lookupLimit": (0.9, 4),
    "codeLoss": (1e-9, 6e-5),
    "depthwiseByte": (0.75, 1),
    "depthwiseAccess": (0.2, 1),
    "depthwiseLine": (0.4, 4),
    "depthwiseWavefront": (0.5, 4),
    "depthwiseWait": (150, 2000),
    "patchByte": (0.95, 1.3),
    "patchCachedByte": (0.015, 0.05),
    "patchTap": (0.9, 1.1),
    "patchIssue": (0.25, 1),
}


class Samples:
    """Measured schedules, as matrices with a row for each fusion.

    What they are expected to take follows from today's compiler, so old
    measurements stay useful.
    """

    def __init__(self, jobs: Sequence[dict[str, Any]]) -> None:
        self.model = Model()
        rows = [row for job in jobs if (row := self._add(job))]
        if not rows:
            raise ValueError("the compiler accepts none of the measured schedules")
        width = max(map(len, rows))
        padded = torch.tensor(
            [row + row[:1] * (width - len(row)) for row in rows], dtype=torch.float64
        )
        self.positions, self.measured = padded[..., 0].long(), padded[..., 1].log()
        self.present = torch.arange(width) < torch.tensor([[len(r)] for r in rows])
        self.regret = self.measured - self.measured.amin(1, keepdim=True)

    def _add(self, job: dict[str, Any]) -> list[tuple[int, float]]:
        sources = map(Fusion(**job["fusion"]).source, job["schedules"])
        pairs = zip(map(self.model.add, sources), job["times"], strict=True)
        return [(position, time) for position, time in pairs if position is not None]

    def estimate(self, weights: Tensor) -> Tensor:
        """Returns the logarithms of the times, for each row of weights."""
        return self.model.estimate(weights).log()[:, self.positions]

    def measure_loss(self, weights: dict[str, float]) -> float:
        """Returns the share by which the picks are slower than the best."""
        (expected,) = self.estimate(torch.tensor([[*weights.values()]]))
        picks = expected.argmin(1, keepdim=True)
        return self.regret.gather(1, picks).mean().expm1().item()


def _compute_loss(samples: Samples, expected: Tensor) -> Tensor:
    present, regret = samples.present, samples.regret.clamp(max=1.5)
    scores = -expected.masked_fill(~present, math.inf)
    expected_regret = [
        ((scores / temperature).softmax(1) * regret).sum(1).mean()
        for temperature in (0.012, 0.04)
    ]

    # Times must be about right too, as they decide whether to split a fusion.
    interest = present / (1 + 3 * regret)
    error = expected - samples.measured
    bias = (error * interest).sum(1, keepdim=True) / interest.sum(1, keepdim=True)
    spread = (
        ((error - 0.7 * bias) ** 2 + 4e-4).sqrt() * interest
    ).sum() / interest.sum()
    optimism = ((bias - error - 0.1).clamp(0, 1) * present).sum() / present.sum()
    return expected_regret[0] + 0.5 * (expected_regret[1] + spread) + 0.6 * optimism


def fit(samples: Samples, weights: dict[str, float], steps: int) -> dict[str, float]:
    """Takes the model's slopes by finite differences, and the loss's by autograd."""
    nudge = 1e-4
    logarithms = torch.tensor([*weights.values()], dtype=torch.float64).log()
    bounds = [_BOUNDS.get(name, (0, math.inf)) for name in weights]
    low, high = torch.tensor(bounds, dtype=torch.float64).log().unbind(1)
    nudges = torch.cat([torch.zeros(1, len(weights)), nudge * torch.eye(len(weights))])
    optimiser = torch.optim.Adam([logarithms], lr=0.04)
    decay = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.05, steps)
    for _ in range(steps):
        times = samples.estimate((logarithms + nudges).exp())
        expected = times[0].clone().requires_grad_()
        (slopes,) = torch.autograd.grad(_compute_loss(samples, expected), expected)
        logarithms.grad = ((times[1:] - times[0]) / nudge * slopes).sum((1, 2))
        optimiser.step()
        decay.step()
        logarithms.clamp_(low, high)
    return dict(zip(weights, logarithms.exp().tolist(), strict=True))
