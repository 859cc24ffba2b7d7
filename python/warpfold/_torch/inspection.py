"""Plans graphs without compiling them, to see what would run where."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx

from .backend import trace
from .planner import Fallback, Fragment, Plan, Planner
from .program import undisturbed
from .region import Region
from .tracing import keeping_ops_whole


def _plan(fragment: Fragment, inputs: Sequence[Any] | None = None) -> Plan:
    """By default the inputs are those that were traced."""
    if inputs is None:
        inputs = [node.meta.get("val") for node in fragment.inputs]
    with undisturbed():
        return Planner(fragment, inputs, {}, {}).run()


def explain(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> list[Fallback]:
    fallbacks: list[Fallback] = []

    def compiler(fragment: Fragment, _: object) -> Any:
        fallbacks.extend(_plan(fragment).fallbacks)
        fallbacks.extend(of_backward)
        of_backward.clear()
        return make_boxed_func(fragment.module)

    def inspect_backward(module: GraphModule) -> None:
        of_backward.extend(_plan(Fragment.of(module)).fallbacks)

    def backend(module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        compiled = trace(module, inputs, compiler, inspect_backward)
        end: Any = module.compile_subgraph_reason
        if end.graph_break:
            place = next((f"{f.filename}:{f.lineno}" for f in end.user_stack[::-1]), "")
            fallbacks.append(
                Fallback("a graph break", end.reason.splitlines()[0], place)
            )
        return compiled

    of_backward: list[Fallback] = []
    # Each backend takes one of the few places that Dynamo has for a function.
    torch.compiler.reset()
    try:
        torch.compile(model, backend=backend, dynamic=False)(*args, **kwargs)
    finally:
        torch.compiler.reset()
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
