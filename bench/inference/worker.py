"""One process's job: a model, compiled by one route and then timed."""

import contextlib
import ctypes
import os
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.compile_fx import compile_fx
from torch._inductor.runtime.benchmarking import benchmarker

import warpfold
from warpfold._capi import runtime
from warpfold._tensors import Arguments

from ..measure import summarise
from ..timing import microseconds
from .export import export
from .gpu_lock import GpuLock
from .suite import Model, measure_error

ROUTES = ("warpfold", "onnx", "inductor", "max-autotune", "eager")
REFERENCE = "reference"

Run = Callable[[], torch.Tensor]


@dataclass(frozen=True)
class Job:
    """All jobs share `scratch`. `threads` limits Inductor's compiler."""

    model: Model
    route: str
    device: str
    scratch: Path
    threads: int

    @property
    def folder(self) -> Path:
        return self.scratch / self.model.name / self.route

    @property
    def expected(self) -> Path:
        return self.scratch / self.model.name / "expected.pt"

    def find_modules(self) -> list[Path]:
        return sorted(self.folder.glob("*.wfm"))


class _Worker:
    """Sends its parent dictionaries of a Result's fields, as it learns them."""

    def __init__(self, job: Job, parent: Connection) -> None:
        self.job, self.parent = job, parent
        self.is_gpu = job.device == "cuda"
        self.lock = GpuLock(job.scratch / "gpu.lock")
        self.x = job.model.make_input().to(job.device)
        # What a Warpfold module takes outside PyTorch's allocator, but for its file.
        self.workspace_bytes = 0

    def tell(self, **fields: object) -> None:
        self.parent.send(fields)

    def settle(self) -> None:
        if self.is_gpu:
            torch.cuda.synchronize()
            torch.cuda.empty_cache()

    def write_reference(self) -> None:
        torch.backends.cudnn.allow_tf32 = False
        network = self.job.model.build().to(self.job.device)
        with self.lock.hold(shared=True):
            eager = network(self.x).cpu()
            expected = network.float()(self.x.float()).cpu()
            self.settle()
        torch.save(expected, self.job.expected)
        self.tell(status="ok", error=measure_error(eager, expected))

    def prepare_warpfold(self) -> Run:
        from warpfold._torch.backend import compile_graph

        network = self.job.model.build().to(self.job.device)
        compiled = torch.compile(
            network,
            backend=compile_graph,
            fullgraph=True,
            dynamic=False,
            options={"freeze": True, "strict": True},
        )
        started = time.perf_counter()
        compiled(self.x)
        self.tell(compile_s=time.perf_counter() - started)
        return lambda: compiled(self.x)

    def prepare_onnx(self) -> Run:
        source = self.job.folder / "model.onnx"
        export(self.job.model, source)
        started = time.perf_counter()
        module = warpfold.compile(source, target=None if self.is_gpu else "host")
        module.save(source.with_suffix(".wfm"))
        self.tell(compile_s=time.perf_counter() - started)
        x = self.x.movedim(1, -1)
        size, inputs = ctypes.c_size_t(), Arguments([x], "input")
        runtime().wfModuleGetWorkspaceSize(module._handle, inputs.array, 1, size)
        self.workspace_bytes = size.value
        module(x)
        return lambda: module(x).movedim(-1, 1)

    def start_cudnn(self) -> None:
        """Loading it takes seconds, which should not be spent with the lock held."""
        x = self.x.new_zeros(1, 8, 8, 8).to(memory_format=torch.channels_last)
        torch.conv2d(x, x) @ x[0, 0, :1]
        torch.backends.cudnn.benchmark = True

    def tune_cudnn(self, network: torch.nn.Module) -> None:
        with self.lock.hold():
            network(self.x)
            self.settle()

    def prepare_eager(self) -> Run:
        network = self.job.model.build().to(self.job.device)
        self.start_cudnn()
        self.tell(compile_s=0.0)
        self.tune_cudnn(network)
        return lambda: network(self.x)

    def autotune_in_turns(self) -> None:
        benchmark = benchmarker.benchmark_gpu

        def take_turn(candidate: Callable[[], object], **options: Any) -> Any:
            # Its first call may compile it, which others need not wait for.
            candidate()
            with self.lock.hold():
                return benchmark(candidate, **options)

        benchmarker.benchmark_gpu = take_turn  # type: ignore[method-assign]

    def prepare_inductor(self) -> Run:
        config = torch._inductor.config
        config.freezing, config.compile_threads = True, self.job.threads
        config.max_autotune = self.job.route == "max-autotune"
        config.coordinate_descent_tuning = config.max_autotune
        self.autotune_in_turns()
        compiled_at: list[float] = []

        def backend(graph: torch.fx.GraphModule, inputs: Any) -> Callable[..., Any]:
            inner: Any = compile_fx(graph, inputs)

            def run(*arguments: Any) -> Any:
                # In the first run, Triton's kernels and cuDNN are autotuned.
                if not compiled_at:
                    self.tell(compile_s=self.lock.clock() - started)
                    # Coordinate descent mostly compiles, so it takes short turns.
                    if not config.max_autotune:
                        turn.enter_context(self.lock.hold())
                    compiled_at.append(self.lock.clock())
                return inner(*arguments)

            return run

        network = self.job.model.build().to(self.job.device)
        self.start_cudnn()
        if config.max_autotune:
            # Inductor would first call each convolution without the lock.
            self.tune_cudnn(network)
            # Without its pool, it compiles candidates in threads that starve this one.
            AsyncCompile.wait_pool_ready()
        compiled = torch.compile(
            network, backend=backend, fullgraph=True, dynamic=False
        )
        started = self.lock.clock()
        with contextlib.ExitStack() as turn:
            compiled(self.x)
            self.settle()
        self.tell(load_ms=(self.lock.clock() - compiled_at[0]) * 1e3)
        return lambda: compiled(self.x)

    def measure_load(self) -> None:
        started = time.perf_counter()
        modules = [warpfold.load(path) for path in self.job.find_modules()]
        for module in modules:
            module._get_context(0, 0)
        if modules:
            self.tell(load_ms=(time.perf_counter() - started) * 1e3)

    def measure_memory(self, run: Run) -> None:
        torch.cuda.reset_peak_memory_stats()
        run()
        size = torch.cuda.max_memory_allocated() + self.workspace_bytes
        size += sum(path.stat().st_size for path in self.job.find_modules())
        self.tell(peak_mb=size / 1e6)

    def measure(self) -> None:
        run = {
            "warpfold": self.prepare_warpfold,
            "onnx": self.prepare_onnx,
            "eager": self.prepare_eager,
        }.get(self.job.route, self.prepare_inductor)()
        self.settle()
        self.tell(status="ready")
        self.parent.recv()

        self.measure_load()
        if self.is_gpu:
            self.measure_memory(run)
        # What is checked is the result of the replay that was timed last.
        last: dict[str, torch.Tensor] = {}
        took = microseconds(lambda: last.update(y=run()), self.job.device)
        actual = last.pop("y").cpu()
        self.settle()
        self.tell(us=took)
        error = measure_error(actual, torch.load(self.job.expected, mmap=True))
        self.tell(status="ok", error=error)


def work(job: Job, parent: Connection) -> None:
    # The parent ends the whole group, with Inductor's compilers.
    os.setpgid(0, 0)
    job.folder.mkdir(parents=True)
    os.environ["WARPFOLD_CACHE_DIR"] = str(job.folder)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(job.folder / "inductor")
    os.environ["TRITON_CACHE_DIR"] = str(job.folder / "triton")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    try:
        worker = _Worker(job, parent)
        if job.route == REFERENCE:
            worker.write_reference()
        else:
            worker.measure()
            # Leaving would disturb the GPU while another worker is timed.
            parent.recv()
    except EOFError:
        pass
    except Exception as error:
        traceback.print_exc()
        parent.send({"status": "failed", "note": summarise(error)})
