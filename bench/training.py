"""Trains the models of the suite `train`, and checks each whole run."""

import argparse
import copy
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import nn

from warpfold._torch.backend import compile_graph
from warpfold._torch.inspection import list_untraced

from .fallbacks import noting_fallbacks
from .pool import Outcome, Pool, Tell, add_options, check_options
from .suites.models import Model, Step, select_models
from .timing import release_memory

# How far a loss may be from eager's, as a share of the first loss.
_TOLERANCE = 0.05
# More steps than this at once, at their full batches, may not fit in 80 GB.
_JOBS = 8


@dataclass
class Result(Outcome):
    name: str


@dataclass
class Run:
    losses: torch.Tensor
    weights: list[torch.Tensor]


def judge(first: Run, second: Run, eager: Run | None) -> tuple[list[str], list[str]]:
    """Returns what is wrong, and what is right."""
    repeats = all(map(torch.equal, first.weights, second.weights))
    start, end = first.losses[0], first.losses[-1]
    facts = {
        f"weights of two runs {'are identical' if repeats else 'differ'}": repeats,
        # Otherwise a model that learns nothing would be close enough to eager.
        f"loss {start:.4g} to {end:.4g}": bool(end < start * (1 - _TOLERANCE)),
    }
    if eager:
        gap = float((first.losses - eager.losses).abs().max() / eager.losses[0])
        facts[f"largest gap to eager {gap:.2%} of the first"] = gap < _TOLERANCE
    wrong = [fact for fact, holds in facts.items() if not holds]
    return wrong, [fact for fact in facts if fact not in wrong]


class Check:
    """With dropout, eager draws other numbers and so is not compared."""

    def __init__(self, model: Model, device: str, steps: int) -> None:
        self._model, self._device, self._steps = model, device, steps
        self.result = Result(model.name + " with dropout" * model.has_dropout)

    def _make_step(
        self, network: nn.Module, forward: Callable[..., torch.Tensor]
    ) -> Step:
        x = self._model.make_input(self._device)
        return Step(self._model.setting, network, forward, x)

    def _draws_numbers(self, network: nn.Module) -> bool:
        library = torch.random if self._device == "cpu" else torch.cuda
        before = library.get_rng_state()
        with torch.no_grad():
            network(self._model.make_input(self._device)[:2])
        return not torch.equal(before, library.get_rng_state())

    def _train(self, network: nn.Module, forward: Callable[..., torch.Tensor]) -> Run:
        """Fits one batch, and then gives the network its old weights back."""
        initial, losses = copy.deepcopy(network.state_dict()), []
        step = self._make_step(network, forward)
        optimiser = torch.optim.SGD(network.parameters(), 1e-3, momentum=0.9)
        torch.manual_seed(0)
        for _ in range(self._steps):
            step()
            losses.append(step.get_loss())
            optimiser.step()
        weights = [x.to("cpu", copy=True) for x in network.state_dict().values()]
        step.clear()
        network.load_state_dict(initial)
        release_memory()
        return Run(torch.stack(losses).cpu(), weights)

    def prepare(self, tell: Tell) -> None:
        network, has_dropout = self._model.build(self._device), self._model.has_dropout
        if has_dropout and not self._draws_numbers(network):
            release_memory()
            tell(status="ok", note="it has none")
            return
        compiled = torch.compile(network, backend=compile_graph, dynamic=False)
        with noting_fallbacks(lists_untraced=False) as fallbacks:
            runs = [self._train(network, compiled) for _ in range(2)]
        eager = None if has_dropout else self._train(network, network)
        wrong, right = judge(runs[0], runs[1], eager)
        if fallbacks:
            wrong.append(f"PyTorch runs {', '.join(fallbacks)}")
        else:
            right.append("no fallback within its graphs")
        if untraced := list_untraced():
            right.append(f"graph breaks and skipped functions: {len(untraced)}")
        note = "; ".join([*(f"WRONG: {fact}" for fact in wrong), *right])
        tell(status="wrong" if wrong else "ok", note=note)


def run(models: Sequence[Model], args: argparse.Namespace) -> bool:
    started = time.monotonic()

    def report(result: Result) -> None:
        seconds = time.monotonic() - started
        line = f"{seconds:5.1f} s  {result.name}: {result.status}: {result.note}"
        print(line, flush=True)

    checks = [
        Check(replace(model, has_dropout=has_dropout), args.device, args.steps)
        for has_dropout in (False, True)
        for model in models
    ]
    with Pool(report) as pool:
        pool.compile([[check] for check in checks], args.jobs, args.deadline)
    return all(check.result.status == "ok" for check in checks)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench.training", description=__doc__)
    parser.add_argument("--model", nargs="+", default=["*"], metavar="PATTERN")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--batch", type=int, help="the largest, to save memory")
    add_options(parser)
    parser.set_defaults(jobs=min(parser.get_default("jobs"), _JOBS))
    return parser


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    if args.steps < 2 or (args.batch is not None and args.batch < 2):
        parser.error("--steps and --batch must be at least 2")
    try:
        models = select_models(["train"], args.model, args.shrink)
    except LookupError as error:
        parser.error(str(error))
    check_options(parser, args)
    if args.batch:
        models = [model.limit_batch(args.batch) for model in models]
    return int(not run(models, args))


if __name__ == "__main__":
    sys.exit(main())
