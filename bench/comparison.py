"""Checks and times single ops beside PyTorch's own kernels for them."""

import argparse
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch

from warpfold._torch.backend import compile_graph

from . import pool
from .accuracy import Tensors, format_errors, judge, measure_errors
from .fallbacks import noting_fallbacks
from .tables import format_cell, format_means, format_row, format_table
from .timing import microseconds, release_memory

Function = Callable[..., torch.Tensor]
Inputs = Sequence[torch.Tensor]


class Problem(Protocol):
    """An op at one shape. Means are taken over each `group`."""

    @property
    def name(self) -> str: ...

    @property
    def group(self) -> str: ...

    @property
    def operations(self) -> int: ...

    @property
    def function(self) -> Function: ...

    @property
    def peers(self) -> Mapping[str, Function]: ...

    def make_inputs(self, device: str) -> Inputs: ...

    def run(self, function: Function, inputs: Inputs) -> Tensors:
        """This is what is timed."""

    def sample(self, results: Tensors) -> Tensors:
        """Returns the parts of the results that are checked."""

    def compute_expected(self, inputs: Inputs) -> Tensors:
        """Returns those parts in f64."""

    def limit_error(self, peers: float | None) -> float:
        """Returns the most error that is right, given the largest of any peer."""


@dataclass
class Result(pool.Outcome):
    """Times are in microseconds."""

    problem: Problem
    us: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    peer_errors: dict[str, float] = field(default_factory=dict)

    @property
    def speedup(self) -> float | None:
        if self.status != "ok" or not self.us or not self.peers:
            return None
        return min(self.peers.values()) / self.us


class _Task:
    def __init__(self, problem: Problem, args: argparse.Namespace) -> None:
        self.problem, self.args, self.result = problem, args, Result(problem)

    def _make_inputs(self) -> Inputs:
        torch.manual_seed(0)
        return self.problem.make_inputs(self.args.device)

    def _find_peers(
        self, check: Callable[[Function], dict[str, float]]
    ) -> dict[str, dict[str, float]]:
        """Returns the errors of those that take this problem."""
        errors = {}
        for name in self.args.peers:
            try:
                with warnings.catch_warnings(action="ignore"):
                    errors[name] = check(self.problem.peers[name])
            except torch.OutOfMemoryError:
                raise
            except RuntimeError:
                continue
        return errors

    def _prepare(self, tell: pool.Tell) -> Callable[[], None]:
        problem, inputs = self.problem, self._make_inputs()
        expected = problem.compute_expected(inputs)

        def check(function: Function) -> dict[str, float]:
            results = problem.run(function, inputs)
            return measure_errors(problem.sample(results), expected)

        peers = self._find_peers(check)
        worst = {
            name: max(errors[name] for errors in peers.values())
            for name in (expected if peers else ())
        }
        release_memory()
        compiled = torch.compile(
            problem.function,
            backend=compile_graph,
            fullgraph=True,
            dynamic=False,
            options={"strict": not self.args.allow_fallbacks},
        )
        with noting_fallbacks() as fallbacks:
            errors = check(compiled)
        tell(errors=errors, peer_errors=worst, fallbacks=fallbacks)
        limits = {name: problem.limit_error(worst.get(name)) for name in expected}
        verdict = judge(errors, limits)

        def measure() -> None:
            us, *times = self._time([compiled, *(problem.peers[n] for n in peers)])
            release_memory()
            tell(us=us, peers=dict(zip(peers, times, strict=True)), **verdict)

        return measure

    def prepare(self, tell: pool.Tell) -> Callable[[], None]:
        # The problems of one process share their functions.
        config: Any = torch._dynamo.config
        config.recompile_limit = config.accumulated_recompile_limit = 1 << 20
        measure = self._prepare(tell)
        release_memory()
        return measure

    def _time(self, functions: Sequence[Function]) -> list[float]:
        inputs = self._make_inputs()
        calls = (functools.partial(self.problem.run, f, inputs) for f in functions)
        return [microseconds(call, self.args.device) for call in calls]


def add_options(parser: argparse.ArgumentParser, peers: Sequence[str]) -> None:
    add = parser.add_argument
    add("--peers", nargs="*", choices=peers, default=peers, help="alone: no peers")
    add("--allow-fallbacks", action="store_true", help="leaves strict mode off")
    add("--kernels", action="store_true", help="also profiles the modules")
    pool.add_options(parser)


def _format_result(result: Result, peers: Sequence[str]) -> str:
    rate = result.us and result.problem.operations / result.us / 1e6
    notes = [f"{result.status}: {result.note}"] if result.note else []
    notes += (f"PyTorch runs {name}" for name in result.fallbacks)
    return format_row(
        [
            f"{result.problem.name}, {result.problem.group}",
            format_cell(result.us, ".1f"),
            format_cell(rate, ".0f"),
            *(format_cell(result.peers.get(name), ".1f") for name in peers),
            format_cell(result.speedup, ".2f"),
            format_errors(result.errors),
            format_errors(result.peer_errors),
            "; ".join(notes),
        ]
    )


def compare(problems: Sequence[Problem], args: argparse.Namespace) -> int:
    """Prints each result as it comes, and returns the exit status."""

    def show(result: Result) -> None:
        if result.is_final:
            print(_format_result(result, args.peers), flush=True)

    times = "warpfold, µs", "TFLOP/s", *args.peers, "speed-up"
    print(
        format_table(["case", *times, "error", "peers' error", "note"], []), flush=True
    )
    tasks = [_Task(problem, args) for problem in problems]
    results = [task.result for task in tasks]
    count = min(args.jobs, len(tasks))
    with pool.Pool(show) as workers:
        workers.compile([tasks[i::count] for i in range(count)], count, args.deadline)
        for result in results:
            workers.give_turn(result)
        groups = [
            (group, [r.speedup for r in results if r.problem.group == group])
            for group in dict.fromkeys(problem.group for problem in problems)
        ]
        print(f"\n{format_means('Speed-up over the best peer', groups)}", flush=True)
        for result in results if args.kernels else ():
            name = f"{result.problem.name}, {result.problem.group}"
            print(f"\n{name}\n{pool.profile_modules(result)}", end="", flush=True)
    return int(any(result.status != "ok" for result in results))
