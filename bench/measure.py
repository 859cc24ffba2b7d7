"""Checks and times one case."""

import contextlib
import dataclasses
import functools
import re
import time
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from warpfold._torch.backend import compile_with
from warpfold._torch.options import Options

from .cases import CONV_FAMILIES, Case, count_bytes, make_inputs, stored_order
from .timing import floor_microseconds, microseconds

PEERS = ("eager", "inductor", "cudnn_fused", "cudnn_bare")

# Of each element plus the result's root mean square. That of f32 allows for
# sampling positions, which are f32 themselves and reach the thousands.
_TOLERANCES = {
    torch.float16: 2e-3,
    torch.bfloat16: 1.6e-2,
    torch.float32: 1e-3,
    torch.float64: 1e-10,
}
# Operands may be cut to 10 bits of fraction.
_TF32_TOLERANCE = 5e-3


@dataclass
class Result:
    """`status` is ok, wrong or failed. Times are in microseconds."""

    case: Case
    status: str = "ok"
    note: str = ""
    bytes: int = 0
    floor: float | None = None
    warpfold: float | None = None
    peers: dict[str, float] = field(default_factory=dict)

    @property
    def best_peer(self) -> float | None:
        return min(self.peers.values(), default=None)


def summarise(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0][:300]


def compute_expected(case: Case, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
    """Returns eager PyTorch's result, computed in at least f32."""
    halves = (torch.float16, torch.bfloat16)
    # Which way a number rounds depends on the roundings before it.
    widens = ".round()" not in case.torch
    widened = [x.float() if widens and x.dtype in halves else x for x in inputs]
    if case.family in CONV_FAMILIES:
        # cuDNN may choose Winograd's algorithm, which loses many of f32's digits.
        widened = [x.double() for x in inputs]
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
        expected: torch.Tensor = case.function()(*widened)
        if "avg_pool2d_backward" in case.torch:
            # PyTorch 2.11's channels-last CUDA kernel ignores the padding:
            # https://github.com/pytorch/pytorch/issues/188344
            expected.copy_(case.function()(*(x.contiguous() for x in widened)))
    return expected


def count_wrong(case: Case, actual: torch.Tensor, expected: torch.Tensor) -> int:
    """Compares logical tensors. NaN is always wrong."""
    if actual.shape != expected.shape:
        return expected.numel()
    if case.family == "transpose" or not actual.is_floating_point():
        return int((actual != expected).sum())
    expected = expected.to(torch.promote_types(expected.dtype, torch.float32))
    scale = expected.abs() + expected.square().mean().sqrt()
    is_tf32 = case.family in CONV_FAMILIES and actual.dtype == torch.float32
    tolerance = _TF32_TOLERANCE if is_tf32 else _TOLERANCES[actual.dtype]
    # Each layer of a chain rounds its result.
    tolerance *= case.torch.count("conv2d") if case.family == "chain" else 1
    is_close = (actual - expected).abs() <= tolerance * scale
    return int((~is_close).sum())


def count_wrong_positions(
    case: Case, inputs: Sequence[torch.Tensor], actual: torch.Tensor
) -> int | None:
    """For an argmin or argmax of computed scores, which rounding may reorder.

    Any position whose score is close to the best is right. Other cases give None.
    """
    match = re.fullmatch(r"(.+\))\.arg(min|max)\((-?\d)\)", case.torch)
    if not match:
        return None
    scores = compute_expected(dataclasses.replace(case, torch=match[1]), inputs)
    axis = int(match[3])
    best = scores.amax(axis) if match[2] == "max" else scores.amin(axis)
    inside = actual.clamp(0, scores.shape[axis] - 1)
    chosen = scores.gather(axis, inside.unsqueeze(axis)).squeeze(axis)
    chosen[inside != actual] = torch.nan
    return count_wrong(case, chosen.to(inputs[0].dtype), best)


def find_mistake(
    case: Case, inputs: Sequence[torch.Tensor], actual: torch.Tensor
) -> str | None:
    expected = compute_expected(case, inputs)
    wrong = count_wrong_positions(case, inputs, actual)
    if wrong is None:
        wrong = count_wrong(case, actual, expected)
    if wrong:
        return f"{wrong} of {expected.numel()} elements differ from PyTorch's"
    return None


def has_eager_order(
    case: Case, inputs: Sequence[torch.Tensor], actual: torch.Tensor
) -> bool:
    try:
        expected = case.function()(*inputs)
    except NotImplementedError:
        # Some of PyTorch's CPU kernels lack 16-bit floats.
        expected = compute_expected(case, inputs)
    return stored_order(actual) == stored_order(expected)


def compile_with_inductor(case: Case) -> Callable[..., Any]:
    torch.compiler.reset()
    # A choice of launch sizes must not outlive warm-up, when workers share the GPU.
    options: dict[str, Any] = {"autotune_local_cache": False}
    return torch.compile(case.function(), dynamic=False, options=options)


def warm_inductor(case: Case, device: str) -> None:
    """Fills Inductor's cache on disk, for another process to find."""
    compile_with_inductor(case)(*make_inputs(case, device))
    torch.cuda.empty_cache()


def _cudnn_peers(case: Case) -> dict[str, Callable[..., Any]]:
    """A gradient has none, as eager PyTorch is then cuDNN alone."""
    match = re.search(r"F\.(conv(_transpose)?\dd)\(", case.torch)
    if not match or case.family == "chain":
        return {}

    def bare(x: torch.Tensor, weight: torch.Tensor, _: object, *rest: int) -> object:
        return getattr(torch, match[1])(x, weight, None, *rest)

    def fused(x: torch.Tensor, weight: torch.Tensor, bias: Any, *rest: int) -> object:
        stride, padding, dilation = ([entry] * (x.ndim - 2) for entry in rest[:3])
        return torch.cudnn_convolution_relu(
            x, weight, bias, stride, padding, dilation, rest[3]
        )

    peers: dict[str, Callable[..., object]] = {"cudnn_bare": bare}
    if match[1] in ("conv2d", "conv3d"):
        peers["cudnn_fused"] = fused
    return {
        name: case.function(
            F=types.SimpleNamespace(relu=lambda x: x, **{match[1]: peer})
        )
        for name, peer in peers.items()
    }


def time_peers(
    case: Case, inputs: Sequence[torch.Tensor], device: str, peers: Sequence[str]
) -> dict[str, float]:
    """Leaves out a peer that cannot run the case."""
    torch.backends.cudnn.benchmark = True
    functions = {}
    if "eager" in peers:
        functions["eager"] = case.function()
    if "inductor" in peers:
        functions["inductor"] = compile_with_inductor(case)
    functions |= {name: f for name, f in _cudnn_peers(case).items() if name in peers}
    times = {}
    for name, function in functions.items():
        with contextlib.suppress(RuntimeError):
            function(*inputs)
            times[name] = microseconds(functools.partial(function, *inputs), device)
    return times


def _settle(device: str) -> None:
    """Kernels can be slower for a moment after gigabytes have been freed."""
    if device == "cuda":
        torch.cuda.empty_cache()
        time.sleep(0.1)


def measure_case(
    case: Case, options: Options, device: str, peers: Sequence[str] = ()
) -> Result:
    """Times Warpfold only if its result is right."""
    torch.manual_seed(0)
    torch.compiler.reset()
    result = Result(case, bytes=count_bytes(case))
    inputs = make_inputs(case, device)
    backend = functools.partial(compile_with, options)
    function = torch.compile(
        case.function(), backend=backend, fullgraph=True, dynamic=False
    )
    # PyTorch's allocator gives the second result the memory of the first.
    function(*inputs).untyped_storage().fill_(0xFF)
    actual = function(*inputs)
    if mistake := find_mistake(case, inputs, actual):
        result.status, result.note = "wrong", mistake
        return result

    _settle(device)
    result.warpfold = microseconds(functools.partial(function, *inputs), device)
    result.floor = floor_microseconds(result.bytes, device)
    result.peers = time_peers(case, inputs, device, peers)
    notes = [
        f"{peer} failed"
        for peer in ("eager", "inductor")
        if peer in peers and peer not in result.peers
    ]
    if not has_eager_order(case, inputs, actual):
        notes.append("PyTorch's result has another memory order")
    result.note = "; ".join(notes)
    return result
