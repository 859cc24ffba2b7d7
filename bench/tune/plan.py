"""Picks the schedules to time: the model's favourites, their neighbours and others."""

import dataclasses
import re
from collections.abc import Iterator
from random import Random
from typing import Any

from ..cases import Case, lower_case
from .fusions import find_fusions

_FAVOURITES, _OTHERS, _NEIGHBOURS = 11, 4, 7
# Shorter kernels show mostly the cost of a launch, which only a chain can save.
_SHORTEST_MICROSECONDS = 20


def _mutate(schedule: str, rng: Random) -> str:
    """Doubles or halves one number."""
    number = rng.choice(list(re.finditer(r"(?<![i\d])\d+", schedule)))
    changed = max(1, int(int(number[0]) * rng.choice((2, 0.5, 0.5, 0.25))))
    return f"{schedule[: number.start()]}{changed}{schedule[number.end() :]}"


def plan_case(case: Case, target: str) -> Iterator[dict[str, Any]]:
    rng = Random(case.name)
    for fusion in find_fusions(lower_case(case).text, target):
        ranking = fusion.explain()
        if not ranking or (
            ranking[0].time < _SHORTEST_MICROSECONDS and case.family != "chain"
        ):
            continue
        limit = 3 * ranking[0].time
        favourites = [estimate.schedule for estimate in ranking[:_FAVOURITES]]
        others = [e.schedule for e in ranking[_FAVOURITES:] if e.time < limit]
        mutants = [_mutate(rng.choice(favourites), rng) for _ in range(2 * _NEIGHBOURS)]
        neighbours = [e.schedule for e in fusion.explain(mutants) if e.time < limit]
        schedules = [
            *favourites,
            *rng.sample(others, min(_OTHERS, len(others))),
            *neighbours[:_NEIGHBOURS],
        ]
        yield {
            "name": case.name,
            "family": case.family,
            "fusion": dataclasses.asdict(fusion),
            "schedules": list(dict.fromkeys(schedules)),
        }
