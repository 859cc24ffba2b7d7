"""Trains the models with Warpfold, checks them, and times a step beside peers."""

import argparse
import functools
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

from .models import UNet, resnet
from .timing import microseconds

Loss = Callable[[nn.Module, torch.Tensor, torch.Tensor], torch.Tensor]

_IGNORED = -1
# How far a loss may be from eager's, as a share of the first loss.
_TOLERANCE = 0.05


@dataclass(frozen=True)
class Task:
    make_model: Callable[[], nn.Module]
    shape: tuple[int, ...]
    classes: int


TASKS = {
    "unet2d": Task(lambda: UNet(2, 3, [32, 64, 128, 256, 512]), (8, 3, 512, 512), 4),
    "unet3d": Task(lambda: UNet(3, 1, [32, 64, 128, 256]), (2, 1, 96, 96, 96), 4),
    "resnet50": Task(resnet, (64, 3, 224, 224), 1000),
}


def compute_loss(
    model: nn.Module, x: torch.Tensor, target: torch.Tensor
) -> torch.Tensor:
    return F.cross_entropy(model(x), target, ignore_index=_IGNORED)


class Trainer:
    """Fits a channels-last model to one batch. Every trainer starts alike."""

    def __init__(self, task: Task, device: str, loss: Loss, autocast: bool) -> None:
        torch.manual_seed(0)
        is_3d = len(task.shape) == 5
        layout = torch.channels_last_3d if is_3d else torch.channels_last
        self.model = task.make_model().to(device).to(memory_format=layout)  # type: ignore[call-overload]
        self._x = torch.randn(task.shape, device=device).to(memory_format=layout)
        # A pixel's class follows from its value, and an image's from its first pixel.
        values = self._x[:, 0] if isinstance(self.model, UNet) else self._x[:, 0, 0, 0]
        self._target = (values.sigmoid() * task.classes).long().contiguous()
        self._target.view(-1)[::7] = _IGNORED
        self._optimiser = torch.optim.SGD(self.model.parameters(), 1e-3, momentum=0.9)
        self._autocast = functools.partial(
            torch.autocast, device, torch.bfloat16, autocast, cache_enabled=False
        )
        self._loss = loss

    def step(self) -> torch.Tensor:
        self._optimiser.zero_grad()
        with self._autocast():
            loss = self._loss(self.model, self._x, self._target)
        loss.backward()
        self._optimiser.step()
        return loss.detach()


def _make_loss(backend: str) -> Loss:
    if backend == "eager":
        return compute_loss
    return torch.compile(
        compute_loss,
        backend=backend,
        fullgraph=True,
        dynamic=False,
        options={"strict": True} if backend == "warpfold" else None,
    )


def _train(
    task: Task, loss: Loss, steps: int
) -> tuple[torch.Tensor, list[torch.Tensor]]:
    trainer = Trainer(task, "cuda", loss, autocast=True)
    losses = torch.stack([trainer.step() for _ in range(steps)])
    return losses.float(), list(trainer.model.state_dict().values())


def check(task: Task, steps: int) -> bool:
    """Warpfold must follow eager's loss, and give the same weights twice."""
    loss = _make_loss("warpfold")
    (losses, weights), (_, again) = (_train(task, loss, steps) for _ in range(2))
    expected, _ = _train(task, compute_loss, steps)
    gap = float((losses - expected).abs().max() / expected[0])
    repeats = all(map(torch.equal, weights, again))
    print(
        f"  loss {losses[0]:.4f} to {losses[-1]:.4f};"
        f" eager's {expected[0]:.4f} to {expected[-1]:.4f};"
        f" largest gap {gap:.2%} of the first;"
        f" weights of two runs {'are identical' if repeats else 'DIFFER'}",
        flush=True,
    )
    return repeats and gap < _TOLERANCE


def _print_kernels(trainer: Trainer) -> None:
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) as profile:
        trainer.step()
        torch.cuda.synchronize()
    times, counts = Counter[str](), Counter[str]()
    for event in profile.events() or ():
        times[event.name] += event.device_time
        counts[event.name] += 1
    for name, total in (+times).most_common():
        print(f"    {total:9.1f} us  {counts[name]:4} x  {name[:100]}")


def measure(task: Task, backend: str, kernels: bool) -> None:
    torch.backends.cudnn.benchmark = True
    trainer = Trainer(task, "cuda", _make_loss(backend), autocast=True)
    started = time.perf_counter()
    trainer.step()
    first = time.perf_counter() - started
    torch.cuda.reset_peak_memory_stats()
    trainer.step()
    peak = torch.cuda.max_memory_allocated() / 2**30
    step = microseconds(trainer.step)
    print(
        f"  {backend}: {step:.0f} us a step, {peak:.2f} GiB, first step {first:.1f} s",
        flush=True,
    )
    if kernels:
        _print_kernels(trainer)


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.training", description=__doc__)
    add, backends = parser.add_argument, ("warpfold", "eager", "inductor")
    add("--model", nargs="+", choices=TASKS, default=TASKS)
    add("--steps", type=int, default=50, help="to check; 0 skips the check")
    add("--time", nargs="*", choices=backends, default=backends, help="alone: none")
    add("--kernels", action="store_true", help="lists the kernels of a timed step")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("there is no GPU")
    is_right = True
    for name in args.model:
        print(name, flush=True)
        torch.compiler.reset()
        is_right &= not args.steps or check(TASKS[name], args.steps)
        for backend in args.time:
            measure(TASKS[name], backend, args.kernels)
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
