"""Times one module for a range of shapes against modules for each exact shape."""

import argparse
import copy
import math
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx
import torch

import warpfold
from warpfold._capi import PACKAGE
from warpfold._compiler import default_target

from .accuracy import measure_error
from .models import UNet, resnet
from .networks import NETWORKS, Network
from .suites.export import trace
from .suites.models import Model
from .timing import microseconds

_DIVISION = re.compile(r"\b(?:div|rem)\.[su](?:16|32|64)\b")

# A batch, a height and a width.
Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Case:
    """Drawn shapes have sides that `multiple` divides, and at most `pixels`."""

    name: str
    model: Model
    multiple: int
    batches: tuple[int, int] = 1, 64
    sides: tuple[int, int] = 32, 2048
    pixels: int = 1 << 22

    @property
    def bounds(self) -> str:
        """The importer is left to find the multiples."""
        batches, sides = (f"{low}..{high}" for low, high in (self.batches, self.sides))
        return f"N={batches},H={sides},W={sides}"

    def draw_shapes(self, count: int, seed: int) -> list[Shape]:
        """Each extent is uniform on a logarithmic scale."""
        rng = random.Random(f"{self.name} {seed}")
        shapes: list[Shape] = []

        def draw(low: int, high: int, step: int = 1) -> int:
            return round(low * math.pow(high / low, rng.random()) / step) * step

        while len(shapes) < count:
            height, width = (draw(*self.sides, self.multiple) for _ in "hw")
            shape = draw(*self.batches), height, width
            if math.prod(shape) <= self.pixels:
                shapes.append(shape)
        return shapes


def list_cases(is_smoke: bool) -> list[Case]:
    if not is_smoke:
        return [
            Case("unet", Model("", NETWORKS["unet2d"], 1), 16),
            Case("resnet50", Model("", NETWORKS["resnet50"], 1), 1),
        ]
    small = partial(Case, batches=(1, 3), sides=(8, 40))
    return [
        small(
            "unet", Model("", Network(partial(UNet, 2, 3, [8, 16]), (3, 32, 32)), 1), 2
        ),
        small(
            "resnet",
            Model("", Network(partial(resnet, [1], 8, 100), (3, 32, 32)), 1),
            1,
        ),
    ]


def _compile(model: Path, name: str, axes: str, *options: str) -> Path:
    output = model.with_name(f"{model.stem}-{name}")
    tool = PACKAGE / "bin" / "warpfold-compile"
    subprocess.run(
        [tool, model, f"--shape=x:{axes},3", "-o", output, *options], check=True
    )
    return output


class _Trial:
    """Starts every compilation of a case at once."""

    def __init__(
        self,
        case: Case,
        args: argparse.Namespace,
        folder: Path,
        pool: ThreadPoolExecutor,
    ) -> None:
        self._case, model = case, folder / f"{case.name}.onnx"
        onnx.save(trace(case.model, case.model.shrink().make_input()), model)

        def start(name: str, axes: str, *options: str) -> Future[Path]:
            return pool.submit(_compile, model, name, axes, *options)

        target = "host" if args.smoke else default_target()
        ptx_target = "sm_90a" if target == "host" else target
        self._symbolic = start("symbolic.wfm", case.bounds, f"--target={target}")
        self._ptx = start(
            "symbolic.ptx", case.bounds, f"--target={ptx_target}", "--emit=ptx"
        )
        self._exact: list[tuple[Shape, Future[Path]]] = [
            (shape, start(f"{i}.wfm", ",".join(map(str, shape)), f"--target={target}"))
            for i, shape in enumerate(case.draw_shapes(args.shapes, args.seed))
        ]

    @torch.no_grad()
    def run(self, device: str) -> bool:
        """Prints the table, and returns whether everything is right."""
        narrow = self._case.model.build().to(device)
        wide = copy.deepcopy(narrow).float()
        symbolic = warpfold.load(self._symbolic.result())
        print(f"\n{self._case.name}, {self._case.bounds}")
        print("   N     H     W   exact us  symbolic us  speed   errors of both, eager")
        ratios, wrong = [], 0
        for shape, path in self._exact:
            x = torch.randn(*shape, 3, dtype=torch.float16, device=device)
            modules = symbolic, warpfold.load(path.result())
            expected = wide(x.movedim(-1, 1).float())
            results = [
                *(m(x).movedim(-1, 1) for m in modules),
                narrow(x.movedim(-1, 1)),
            ]
            *errors, allowed = (
                measure_error(y, expected) if y.shape == expected.shape else math.inf
                for y in results
            )
            is_right = all(error <= 2 * allowed for error in errors)
            wrong += not is_right
            ours, exact = (microseconds(partial(m, x), device) for m in modules)
            ratios.append(exact / ours)
            print(
                *(f"{n:4} " for n in shape),
                f"{exact:9.1f} {ours:12.1f} {ratios[-1]:6.0%}",
                *(f"{error:8.1e} " for error in (*errors, allowed)),
                "" if is_right else "WRONG",
                flush=True,
            )
        divisions = len(_DIVISION.findall(self._ptx.result().read_text()))
        print(
            f"{self._case.name}: {statistics.geometric_mean(ratios):.1%} of the speed "
            "of exact modules (geometric mean; "
            f"arithmetic {statistics.mean(ratios):.1%}, least {min(ratios):.1%}), "
            f"{wrong} wrong, "
            f"{divisions} integer divisions in the PTX",
            flush=True,
        )
        return not wrong and not divisions


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bench.shapes", description=__doc__)
    add = parser.add_argument
    add("--model", choices=["unet", "resnet"], help="only this one")
    add("--shapes", type=int, help="how many to draw; 20, or 2 with --smoke")
    add("--seed", type=int, default=0)
    add(
        "--jobs",
        type=int,
        default=len(os.sched_getaffinity(0)),
        help="compilers at once",
    )
    add("--smoke", action="store_true", help="tiny models on the host target")
    args = parser.parse_args(argv)
    if args.shapes is None:
        args.shapes = 2 if args.smoke else 20
    if min(args.shapes, args.jobs) < 1:
        parser.error("--shapes and --jobs must be at least 1")
    if not args.smoke and not torch.cuda.is_available():
        parser.error("there is no GPU; --smoke runs without one")

    torch.backends.cudnn.allow_tf32 = False
    cases = [c for c in list_cases(args.smoke) if c.name.startswith(args.model or "")]
    with tempfile.TemporaryDirectory() as folder:
        # Nothing is timed until the compilers have left the processor alone.
        with ThreadPoolExecutor(args.jobs) as pool:
            trials = [_Trial(case, args, Path(folder), pool) for case in cases]
        outcomes = [trial.run("cpu" if args.smoke else "cuda") for trial in trials]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
