"""Checks, then times, Warpfold beside a copy of the same bytes and PyTorch."""

import argparse
import dataclasses
import fnmatch
import json
import os
import sys
from pathlib import Path

import torch

from warpfold._compiler import default_target

from . import random_cases, report
from .cases import MEMORY_FAMILIES, Case, load_cases, shrink
from .measure import PEERS
from .runner import run_cases


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add(
        "--family",
        nargs="+",
        help="only these; 'memory' is the single memory-bound ops",
    )
    add("--case", nargs="+", metavar="GLOB", help="only cases with these names")
    add("--random", type=int, metavar="N", help="draw N cases in place of the list")
    add("--seed", type=int, default=0, help="for --random")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="alone: no peers")
    add("--target", help="default: the GPU's")
    add("--shrink", action="store_true", help="small shapes, for --target=host")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="for compiling")
    add("--output", type=Path, default=Path("build/bench"), help="folder for results")
    return parser


def _select(parser: argparse.ArgumentParser, args: argparse.Namespace) -> list[Case]:
    cases = load_cases()
    known = random_cases.FAMILIES if args.random else [case.family for case in cases]
    families: list[str] = []
    for name in args.family or (MEMORY_FAMILIES if args.random else known):
        if name != "memory" and name not in known:
            parser.error(f"no family {name}; there are {', '.join(sorted({*known}))}")
        families += MEMORY_FAMILIES if name == "memory" else [name]
    if args.random:
        cases = random_cases.draw_cases(
            [*dict.fromkeys(families)], args.random, args.seed
        )
    cases = [
        shrink(case) if args.shrink else case
        for case in cases
        if case.family in families
        and any(fnmatch.fnmatch(case.name, glob) for glob in args.case or "*")
    ]
    if not cases:
        parser.error("no case matches")
    return cases


def main() -> int:
    parser = _make_parser()
    args = parser.parse_args()
    cases = _select(parser, args)
    if args.target != "host" and not torch.cuda.is_available():
        parser.error("there is no GPU; for a trial run, use --target=host --shrink")
    target = args.target or default_target()
    machine = "CPU" if target == "host" else torch.cuda.get_device_name()
    title = f"{machine}, {target}, PyTorch {torch.__version__}"

    args.output.mkdir(parents=True, exist_ok=True)
    (args.output / "cases.jsonl").write_text(
        "".join(json.dumps(dataclasses.asdict(case)) + "\n" for case in cases)
    )
    print(f"{title}; times in microseconds\n{report.HEADING}", flush=True)
    results = []
    with (args.output / "results.tsv").open("w") as table:
        print(*report.COLUMNS, sep="\t", file=table)
        for result in run_cases(cases, target, args.peers, max(args.jobs, 1)):
            results.append(result)
            print(*report.format_row(result), sep="\t", file=table, flush=True)
            print(report.format_line(result), flush=True)

    summary = report.format_summary(results)
    print(f"\n{summary}", flush=True)
    (args.output / "summary.md").write_text(f"{title}\n\n{summary}\n")
    report.draw_chart(results, title, args.output / "chart.png")
    return int(any(result.status in ("wrong", "failed") for result in results))


if __name__ == "__main__":
    sys.exit(main())
