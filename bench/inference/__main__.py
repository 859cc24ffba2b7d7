"""Compiles whole models by several routes, checks them, and times them."""

import argparse
import fnmatch
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import torch

from warpfold._capi import PACKAGE

from .export import export
from .pool import Pool, Result
from .report import Report
from .suite import MODELS, Model
from .worker import REFERENCE, ROUTES, Job

_OURS = "warpfold", "onnx"
# The slowest start first.
_START_ORDER = "max-autotune", "inductor", REFERENCE, *_OURS, "eager"
_ERROR_OVER_EAGER = 2


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench.inference", description=__doc__)
    add = parser.add_argument
    add("--model", nargs="+", default=["*"], metavar="PATTERN")
    add("--route", nargs="+", choices=ROUTES, default=[*_OURS, "inductor"])
    add("--jobs", type=int, default=os.cpu_count(), help="that compile at once")
    add("--deadline", type=float, default=math.inf, help="for compiling, in seconds")
    add("--kernels", choices=_OURS, help="profiles that route's modules")
    add("--device", choices=("cuda", "cpu"), default="cuda")
    add("--shrink", action="store_true", help="takes small inputs")
    add("--export", action="store_true", help="only saves the models as ONNX")
    add("--output", type=Path, default=Path("build/inference"))
    return parser


def _judge(results: Sequence[Result]) -> None:
    eager = {r.model: r.error for r in results if r.route == REFERENCE}
    for result in results:
        limit = _ERROR_OVER_EAGER * (eager[result.model] or 0)
        is_ours = result.route in _OURS
        if is_ours and result.error is not None and not result.error <= limit:
            result.status = "wrong"
            result.note = f"its error is over {_ERROR_OVER_EAGER} times eager's"


def _profile(jobs: Sequence[Job], path: Path) -> None:
    with path.open("w") as file:
        for job in jobs:
            for module in job.find_modules():
                print(f"\n{job.model.name}", file=file, flush=True)
                command = PACKAGE / "bin" / "warpfold-run", module, "--bench"
                subprocess.run(command, stdout=file, stderr=file, check=False)


def _save(results: Sequence[Result], args: argparse.Namespace) -> None:
    report = Report(results)
    (args.output / "summary.md").write_text(report.format())
    print(report.format(), flush=True)
    card = torch.cuda.get_device_name() if args.device == "cuda" else "the CPU"
    report.draw(f"f16 inference on {card}", args.output / "chart.png")


def run(models: Sequence[Model], args: argparse.Namespace) -> list[Result]:
    started = time.monotonic()
    log = args.output / "results.jsonl"
    log.write_text("")

    def report(result: Result) -> None:
        seconds = round(time.monotonic() - started, 1)
        with log.open("a") as file:
            print(json.dumps({"at": seconds, **vars(result)}), file=file)
        if result.status in ("ok", "failed") and result.route != REFERENCE:
            outcome = result.note or f"{result.us:.0f} us, error {result.error:.1e}"
            print(f"{result.model}, {result.route}: {outcome}", flush=True)

    # Each job has compilers of its own, and each of those takes memory.
    threads = os.cpu_count() or 1
    threads = threads if args.jobs == 1 else min(threads, 6)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        jobs = [
            Job(model, route, args.device, Path(scratch), threads)
            for route in _START_ORDER
            if route in (*args.route, REFERENCE)
            for model in models
        ]
        pool, names = Pool(report), [model.name for model in models]
        with pool.compile(jobs, args.jobs, args.deadline) as results:
            results.sort(key=lambda result: names.index(result.model))
            pool.time(results)
            _judge(results)
            _save(results, args)
            if args.kernels:
                profiled = [job for job in jobs if job.route == args.kernels]
                _profile(profiled, args.output / "kernels.txt")
    return results


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    names = [model.name for model in MODELS]
    for pattern in args.model:
        if not fnmatch.filter(names, pattern):
            parser.error(f"no model matches {pattern!r}; there are {', '.join(names)}")
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")
    if args.kernels and args.kernels not in args.route:
        parser.error("--kernels must name one of the routes")
    if not args.export and args.device == "cuda" and not torch.cuda.is_available():
        parser.error("there is no GPU; try --device cpu --shrink")
    models = [
        model.shrink() if args.shrink else model
        for model in MODELS
        if any(fnmatch.fnmatch(model.name, pattern) for pattern in args.model)
    ]
    args.output.mkdir(parents=True, exist_ok=True)
    if args.export:
        for model in models:
            export(model, args.output / f"{model.name}.onnx")
        return 0
    return int(any(result.status != "ok" for result in run(models, args)))


if __name__ == "__main__":
    sys.exit(main())
