"""Compiles whole models by several routes, checks them, and times them."""

import argparse
import itertools
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from ..pool import Pool, add_options, check_options, profile_modules
from .export import export
from .models import SUITES, Model, select_models
from .report import Report, format_progress
from .tasks import OURS, ROUTES, ReferenceTask, Result, RouteTask

# The slowest start first.
_START_ORDER = "max-autotune", "inductor", *OURS, "eager"
# Each of Inductor's compilers takes memory.
_MOST_THREADS = 6


def make_parser(name: str, suites: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(name, description=__doc__)
    add = parser.add_argument
    add("--suite", nargs="+", choices=SUITES, default=suites)
    add("--model", nargs="+", default=["*"], metavar="PATTERN")
    add("--route", nargs="+", choices=ROUTES, default=[*OURS, "inductor"])
    add("--kernels", action="store_true", help="also profiles the modules")
    add("--dropout", action="store_true", help="leaves it on in training")
    add("--export", action="store_true", help="only saves the models as ONNX")
    add("--output", type=Path, default=Path("build/suites"))
    add_options(parser)
    return parser


def _list_tasks(
    models: Sequence[Model], args: argparse.Namespace, scratch: Path
) -> list[RouteTask | ReferenceTask]:
    threads = (
        torch.get_num_threads() if args.jobs == 1 else min(args.jobs, _MOST_THREADS)
    )
    routes = [
        RouteTask(model, route, args.device, scratch, threads)
        for route in _START_ORDER
        for model in models
        if route in args.route and not (route == "onnx" and model.setting.trains)
    ]
    timed = [model for model in models if any(task.model is model for task in routes)]
    return [*routes, *(ReferenceTask(model, args.device, scratch) for model in timed)]


def _run_suite(
    models: Sequence[Model], args: argparse.Namespace, note: Callable[[Result], None]
) -> list[Result]:
    with Pool(note) as pool:
        tasks = _list_tasks(models, args, pool.scratch)
        pool.compile([[task] for task in tasks], args.jobs, args.deadline)
        results = [t.result for model in models for t in tasks if t.model is model]
        for result in results:
            pool.give_turn(result)
        if args.kernels:
            with (args.output / "kernels.txt").open("a") as file:
                for r in (result for result in results if result.route in OURS):
                    text = f"{r.suite}, {r.model}, {r.route}\n{profile_modules(r)}"
                    print(text, file=file, flush=True)
    return results


def run(models: Sequence[Model], args: argparse.Namespace) -> list[Result]:
    started = time.monotonic()
    log = args.output / "results.jsonl"
    log.write_text("")
    shown = set()

    def note(result: Result) -> None:
        seconds = round(time.monotonic() - started, 1)
        fields = {"at": seconds, **vars(result)}
        del fields["folder"]
        with log.open("a") as file:
            print(json.dumps(fields), file=file)
        if result.status != "started" and (id(result), result.status) not in shown:
            shown.add((id(result), result.status))
            print(f"{seconds:5.1f} s  {format_progress(result)}", flush=True)

    if args.kernels:
        (args.output / "kernels.txt").write_text("")
    # A waiting process holds about a gigabyte of the GPU, so suites take turns.
    results = [
        result
        for _, suite in itertools.groupby(models, lambda model: model.suite)
        for result in _run_suite(list(suite), args, note)
    ]
    report = Report(results)
    (args.output / "summary.md").write_text(report.format())
    print(f"\n{report.format()}", flush=True)
    card = torch.cuda.get_device_name() if args.device == "cuda" else "the CPU"
    report.draw(f"Whole models on {card}", args.output / "chart.png")
    return results


def main(name: str, suites: Sequence[str]) -> int:
    parser = make_parser(name, suites)
    args = parser.parse_args()
    try:
        chosen = select_models(args.suite, args.model, args.shrink)
    except LookupError as error:
        parser.error(str(error))
    models = [replace(model, has_dropout=args.dropout) for model in chosen]
    needs_onnx = args.export or set(args.route) == {"onnx"}
    if needs_onnx and all(model.setting.trains for model in models):
        parser.error("the suite 'train' has no ONNX route")
    if args.export and not torch.cuda.is_available():
        args.device = "cpu"
    check_options(parser, args)
    args.output.mkdir(parents=True, exist_ok=True)
    if not args.export:
        return int(any(result.status != "ok" for result in run(models, args)))
    for model in models:
        if not model.setting.trains:
            export(model, args.output / f"{model.suite}-{model.name}.onnx", args.device)
    return 0
