"""Fits the compiler's cost model: plan, measure on a GPU, fit, and rebuild."""

import argparse
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..cases import GRAPH_FAMILIES, MEMORY_FAMILIES
from ..random_cases import draw_cases
from . import fit
from .measure import measure_jobs
from .plan import plan_case


def _read(paths: Iterable[Path]) -> list[dict[str, Any]]:
    return [json.loads(line) for p in paths for line in p.read_text().splitlines()]


def _print(jobs: Iterable[dict[str, Any]]) -> None:
    for job in jobs:
        print(json.dumps(job), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.tune", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("plan", help="print schedules to time").add_argument
    add("--random", type=int, default=300, metavar="N", help="how many cases")
    add("--family", nargs="+", default=MEMORY_FAMILIES + GRAPH_FAMILIES)
    add("--seed", type=int, default=0)
    add = commands.add_parser("measure", help="print a plan with times").add_argument
    add("files", type=Path, nargs="+")
    add = commands.add_parser("fit", help=f"rewrite {fit.SOURCE.name}").add_argument
    add("files", type=Path, nargs="+")
    add("--steps", type=int, default=500)
    args = parser.parse_args()

    if args.command == "plan":
        cases = draw_cases(args.family, args.random, args.seed)
        _print(job for case in cases for job in plan_case(case))
    elif args.command == "measure":
        _print(measure_jobs(_read(args.files)))
    else:
        samples, weights = fit.load_samples(_read(args.files)), fit.read_weights()
        if not fit.mirrors_compiler(samples, weights):
            sys.exit("error: model.py differs from the compiler; rebuild, or update it")
        print(f"before, {fit.summarise(samples, weights)}")
        weights = fit.fit(samples, weights, args.steps)
        print(f"after, {fit.summarise(samples, weights)}")
        fit.write_weights(weights)


if __name__ == "__main__":
    main()
