"""Plans graphs without compiling them, to see what would run where."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo import utils as dynamo_utils
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._subclasses import DynamicOutputShapeException
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx

from .backend import describe_untraced, trace
from .examples import undisturbed
from .mutation import UntraceableError
from .planner import Fallback, Fragment, Plan, Planner
from .region import Region
from .tracing import keeping_ops_whole


def _plan(fragment: Fragment, inputs: Sequence[Any] | None = None) -> Plan:
    """By default the inputs are those that were traced."""
    if inputs is None:
        inputs = [node.meta.get("val") for node in fragment.inputs]
    with undisturbed():
        return Planner(fragment, inputs, {}, {}).run()


def _list_fallbacks(module: GraphModule, inputs: Sequence[Any]) -> list[Fallback]:
    forward: list[Fallback] = []
    backward: list[Fallback] = []

    def compiler(fragment: Fragment, _: object) -> Any:
        forward.extend(_plan(fragment).fallbacks)
        return make_boxed_func(fragment.module)

    def inspect_backward(module: GraphModule) -> None:
        backward.extend(_plan(Fragment.of(module)).fallbacks)

    try:
        trace(module, inputs, compiler, inspect_backward)
    except UntraceableError as error:
        return [error.fallback]
    return forward + backward


def _list_graph_breaks() -> Iterator[Fallback]:
    for end in dynamo_utils.graph_break_reasons:
        place = next((f"{f.filename}:{f.lineno}" for f in end.user_stack[::-1]), "")
        yield Fallback("a graph break", end.reason.splitlines()[0], place)


def _list_skipped_functions() -> Iterator[Fallback]:
    """Dynamo gives up on a function if it cannot resume after a graph break."""
    for attempt in dynamo_utils.get_compilation_metrics():
        if attempt.fail_reason:
            file = attempt.fail_user_frame_filename or attempt.co_filename
            line = attempt.fail_user_frame_lineno or attempt.co_firstlineno
            reason = attempt.fail_reason.splitlines()[0]
            yield Fallback(f"the function {attempt.co_name}", reason, f"{file}:{line}")


def list_untraced() -> list[Fallback]:
    """Returns what Dynamo has left to PyTorch since it was last reset."""
    return [*_list_graph_breaks(), *_list_skipped_functions()]


def explain(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> list[Fallback]:
    fallbacks: list[Fallback] = []
    graphs: list[GraphModule] = []

    def backend(module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        graphs.append(module)
        try:
            fallbacks.extend(_list_fallbacks(module, inputs))
        except DynamicOutputShapeException as error:
            fallbacks.append(describe_untraced(error))
            raise
        return module.forward

    # Each backend takes one of the few places that Dynamo has for a function.
    torch.compiler.reset()
    try:
        # PyTorch's own record holds only the last few attempts.
        with mock.patch.object(dynamo_utils, "_compilation_metrics", deque()):
            torch.compile(model, backend=backend, dynamic=False)(*args, **kwargs)
            fallbacks += list_untraced()
    finally:
        torch.compiler.reset()
    if not graphs:
        fallbacks.append(Fallback("the whole model", "Dynamo captured no graph", ""))
    return fallbacks


def find_regions(
    function: Callable[..., Any], inputs: Sequence[torch.Tensor]
) -> list[Region]:
    """For a function that mutates nothing. The inputs may be fake tensors."""
    with keeping_ops_whole(), enable_python_dispatcher():
        module = make_fx(lambda *xs: [function(*xs)], tracing_mode="fake")(*inputs)
    module.graph.eliminate_dead_code()
    steps = _plan(Fragment.of(module), inputs).steps
    return [step for step in steps if isinstance(step, Region)]
