"""Fits the compiler's cost model: plan, measure on a GPU, fit, and rebuild."""

import argparse
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..cases import GRAPH_FAMILIES, MEMORY_FAMILIES
from ..random_cases import draw_cases
from .fit import Samples, fit
from .measure import measure_jobs
from .model import list_weights
from .plan import plan_case
from .weights import BASE_TARGET, SOURCE, read_weights, replace_weights


def _read(paths: Iterable[Path]) -> list[dict[str, Any]]:
    return [json.loads(line) for p in paths for line in p.read_text().splitlines()]


def _print(jobs: Iterable[dict[str, Any]]) -> None:
    for job in jobs:
        print(json.dumps(job), flush=True)


def _refit(jobs: list[dict[str, Any]], steps: int) -> None:
    targets = {job["fusion"]["target"] for job in jobs}
    if len(targets) != 1:
        sys.exit(f"error: expected the times of one target, not of {sorted(targets)}")
    text, target = SOURCE.read_text(), targets.pop()
    weights = read_weights(text, target)
    if list(weights) != list_weights():
        sys.exit(f"error: the compiler lists other weights than {SOURCE}; rebuild it")
    samples = Samples(jobs)
    print(f"before, the picks lose {samples.measure_loss(weights):.1%} to the best")
    weights = fit(samples, weights, steps)
    print(f"after, the picks lose {samples.measure_loss(weights):.1%} to the best")
    SOURCE.write_text(replace_weights(text, target, weights))


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.tune", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("plan", help="print schedules to time").add_argument
    add("--random", type=int, default=300, metavar="N", help="how many cases")
    add("--family", nargs="+", default=MEMORY_FAMILIES + GRAPH_FAMILIES)
    add("--target", default=BASE_TARGET)
    add("--seed", type=int, default=0)
    add = commands.add_parser("measure", help="print a plan with times").add_argument
    add("files", type=Path, nargs="+")
    add = commands.add_parser("fit", help=f"rewrite {SOURCE.name}").add_argument
    add("files", type=Path, nargs="+")
    add("--steps", type=int, default=300)
    args = parser.parse_args()

    if args.command == "plan":
        cases = draw_cases(args.family, args.random, args.seed)
        _print(job for case in cases for job in plan_case(case, args.target))
    elif args.command == "measure":
        _print(measure_jobs(_read(args.files)))
    else:
        _refit(_read(args.files), args.steps)


if __name__ == "__main__":
    main()
