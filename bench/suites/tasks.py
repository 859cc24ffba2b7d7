"""What one process does: a model's reference, or its compilation by one route."""

import ctypes
import functools
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import torch

import warpfold
from warpfold._capi import runtime
from warpfold._tensors import Arguments
from warpfold._torch.backend import compile_graph

from ..accuracy import judge, measure_errors
from ..fallbacks import noting_fallbacks
from ..measure import summarise
from ..pool import Outcome, Tell
from ..timing import capture, count_calls, release_memory, time_calls, time_replays
from .export import export
from .gpu_lock import GpuLock
from .models import Model, Step

OURS = "warpfold", "onnx"
ROUTES = *OURS, "inductor", "max-autotune", "eager"
REFERENCE = "reference"

_ERROR_OVER_EAGER = 2


@dataclass
class Result(Outcome):
    suite: str
    model: str
    route: str
    graph_us: float | None = None
    call_us: float | None = None
    compile_s: float | None = None
    load_ms: float | None = None
    peak_mb: float | None = None


class _ModelTask:
    """All tasks share `scratch`."""

    def __init__(self, model: Model, route: str, device: str, scratch: Path) -> None:
        self.model, self.device, self.scratch = model, device, scratch
        self.result = Result(model.suite, model.name, route)
        self.expected = scratch / f"{model.suite}-{model.name}.pt"

    @functools.cached_property
    def lock(self) -> GpuLock:
        return GpuLock(self.scratch / "gpu.lock")

    def start_cudnn(self) -> None:
        """Loading it takes seconds, which should not be spent with the lock held."""
        x = torch.zeros(1, 8, 8, 8, dtype=torch.float16, device=self.device)
        x = x.to(memory_format=torch.channels_last)
        torch.conv2d(x, x) @ x[0, 0, :1]


class ReferenceTask(_ModelTask):
    """Saves what eager PyTorch gives in a wider type, and its error in the suite's."""

    def __init__(self, model: Model, device: str, scratch: Path) -> None:
        super().__init__(model, REFERENCE, device, scratch)

    def _run_wider(self, network: torch.nn.Module, x: torch.Tensor) -> Step:
        setting = self.model.setting
        torch.backends.cudnn.allow_tf32 = False
        torch.nn.Module.to(network, setting.wider)
        step = Step(setting, network, network, x.to(setting.wider))
        step.autocasts = False
        # A model's own casts to f32 are meant to widen.
        with mock.patch.object(torch.Tensor, "float", lambda x: x.to(setting.wider)):
            step()
        return step

    def prepare(self, tell: Tell) -> None:
        setting = self.model.setting
        network, x = self.model.build(self.device), self.model.make_input(self.device)
        self.start_cudnn()
        # The memory would not hold many training steps in f32.
        with self.lock.hold(shared=not setting.trains):
            step = Step(setting, network, network, x)
            step()
            eager = step.get_results()
            expected = self._run_wider(network, x).get_results()
            errors = measure_errors(eager, expected)
            expected = {name: tensor.cpu() for name, tensor in expected.items()}
            del network, x, step, eager
            release_memory()
        torch.save((expected, errors), self.expected)
        tell(status="ok", errors=errors)


class RouteTask(_ModelTask):
    """`threads` limits Inductor's compiler."""

    def __init__(
        self, model: Model, route: str, device: str, scratch: Path, threads: int
    ) -> None:
        super().__init__(model, route, device, scratch)
        self.threads = threads
        # What a Warpfold module takes outside PyTorch's allocator, but for its file.
        self.workspace_bytes = 0

    def _make_step(
        self, network: torch.nn.Module, forward: Callable[..., torch.Tensor]
    ) -> Step:
        x = self.model.make_input(self.device)
        return Step(self.model.setting, network, forward, x)

    def _prepare_warpfold(self, tell: Tell) -> Step:
        network = self.model.build(self.device)
        compiled = torch.compile(
            network,
            backend=compile_graph,
            dynamic=False,
            options={"freeze": self.model.setting.freezes},
        )
        step = self._make_step(network, compiled)
        started = time.perf_counter()
        with noting_fallbacks() as fallbacks:
            step()
        tell(compile_s=time.perf_counter() - started, fallbacks=fallbacks)
        return step

    def _prepare_onnx(self, tell: Tell) -> Step:
        source = self.result.folder / "model.onnx"
        export(self.model, source, self.device)
        started = time.perf_counter()
        module = warpfold.compile(
            source, target="host" if self.device == "cpu" else None
        )
        module.save(source.with_suffix(".wfm"))
        tell(compile_s=time.perf_counter() - started)

        def forward(x: torch.Tensor) -> torch.Tensor:
            is_moved = self.model.setting.is_channels_last
            stored = x.movedim(1, -1) if is_moved else x
            if not self.workspace_bytes:
                size, inputs = ctypes.c_size_t(), Arguments([stored], "input")
                runtime().wfModuleGetWorkspaceSize(
                    module._handle, inputs.array, 1, size
                )
                self.workspace_bytes = size.value
            y: torch.Tensor = module(stored)
            return y.movedim(-1, 1) if is_moved and y.ndim == x.ndim else y

        step = self._make_step(torch.nn.Module(), forward)
        step()
        return step

    def _tune_cudnn(self, network: torch.nn.Module) -> Step:
        step = self._make_step(network, network)
        with self.lock.hold():
            step()
            release_memory()
        return step

    def _build_for_cudnn(self) -> torch.nn.Module:
        network = self.model.build(self.device)
        self.start_cudnn()
        torch.backends.cudnn.benchmark = True
        return network

    def _prepare_eager(self, tell: Tell) -> Step:
        return self._tune_cudnn(self._build_for_cudnn())

    def _prepare_inductor(self, tell: Tell) -> Step:
        # It takes seconds to import.
        from .inductor import Inductor

        network = self._build_for_cudnn()
        tunes = self.result.route == "max-autotune"
        if tunes:
            # Inductor would first call each convolution without the lock.
            self._tune_cudnn(network)
        inductor = Inductor(self.lock, self.model.setting.freezes, tunes, self.threads)
        step = self._make_step(network, torch.compile(network, dynamic=False))
        started = self.lock.clock()
        step()
        seconds, load = self.lock.clock() - started, inductor.load_seconds
        tell(compile_s=seconds - load, load_ms=load * 1e3)
        return step

    def prepare(self, tell: Tell) -> Callable[[], None]:
        step = {
            "warpfold": self._prepare_warpfold,
            "onnx": self._prepare_onnx,
            "eager": self._prepare_eager,
        }.get(self.result.route, self._prepare_inductor)(tell)
        release_memory()
        # Cached state, such as a model's anchors, may cause a second compilation.
        if self.device == "cuda":
            with self.lock.hold(shared=True):
                step()
                release_memory()
        return lambda: self._measure(step, tell)

    def _measure_load(self) -> float:
        started = time.perf_counter()
        modules = [warpfold.load(path) for path in self.result.find_modules()]
        for module in modules:
            module._get_context(0, 0)
        return (time.perf_counter() - started) * 1e3

    def _measure_memory(self, step: Step) -> float:
        torch.cuda.reset_peak_memory_stats()
        step()
        size = torch.cuda.max_memory_allocated() + self.workspace_bytes
        return (size + sum(p.stat().st_size for p in self.result.find_modules())) / 1e6

    def _check(self, step: Step) -> dict[str, object]:
        if not self.expected.exists():
            return {"status": "ok", "note": "it has no reference, so is not checked"}
        expected, eager = torch.load(self.expected, mmap=True)
        errors = measure_errors(step.get_results(), expected)
        if self.result.route not in OURS:
            return {"status": "ok", "errors": errors}
        limits = {name: _ERROR_OVER_EAGER * error for name, error in eager.items()}
        return {**judge(errors, limits), "errors": errors}

    def _measure_graph(self, step: Step, calls: int) -> dict[str, object]:
        try:
            graph = capture(step, calls)
        except Exception as error:
            return {"note": f"it cannot be captured: {summarise(error)}"}
        us = time_replays(graph, calls)
        fields = {"graph_us": us, **self._check(step)}
        step.clear()
        del graph
        release_memory()
        return fields

    def _measure(self, step: Step, tell: Tell) -> None:
        if self.result.route in OURS:
            tell(load_ms=self._measure_load())
        if self.device == "cuda":
            tell(peak_mb=self._measure_memory(step))
        us = time_calls(step, self.device)
        tell(call_us=us)
        fields = self._check(step)
        # This comes last, as a failed capture may leave CUDA unusable.
        if self.device == "cuda":
            replayed = self._measure_graph(step, count_calls(us))
            fields = (
                fields | replayed if fields["status"] == "ok" else replayed | fields
            )
        tell(**fields)
