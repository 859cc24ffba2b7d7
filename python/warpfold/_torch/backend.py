"""The function that `torch.compile` calls with each graph that it captures."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch.fx import GraphModule

from .._error import Error
from .options import Options, parse_options
from .planner import Fragment
from .program import CompiledGraph
from .tracing import drop_parity_guards, keeping_ops_whole
from .training import partition

aten = torch.ops.aten

Compiler = Callable[[Fragment, Sequence[int]], Any]

drop_parity_guards()


def _find_weights() -> list[int]:
    """Returns the parameters and buffers that the graph does not update."""
    facts = TracingContext.get().fw_metadata
    assert facts
    inputs = facts.input_info
    return [i for i in facts.static_input_indices if not inputs[i].mutates_data]


def _depends_on_strides(module: GraphModule) -> bool:
    return any("as_strided" in str(node.target) for node in module.graph.nodes)


def trace(
    module: GraphModule,
    inputs: Sequence[Any],
    compiler: Compiler,
    inspect_backward: Callable[[GraphModule], None] = lambda _: None,
) -> Callable[..., Any]:
    """Calls `compiler` with each graph of ATen ops, and the weights it could freeze."""
    saved: set[torch.fx.Node] = set()

    def split(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
        forward, backward = partition(joint, *args, **kwargs)
        if not _depends_on_strides(backward):
            results: Any = forward.graph.output_node().args[0]
            count = kwargs["num_fwd_outputs"]
            saved.update(set(results[count:]) - set(results[:count]))
        inspect_backward(backward)
        return forward, backward

    backend = aot_autograd(
        fw_compiler=lambda graph, _: compiler(Fragment.of(graph, saved), ()),
        bw_compiler=lambda graph, _: compiler(Fragment.of(graph), ()),
        inference_compiler=lambda graph, _: compiler(
            Fragment.of(graph), _find_weights()
        ),
        partition_fn=split,
        # It updates its statistics, though its schema does not say so.
        decompositions=get_decompositions([aten.cudnn_batch_norm]),
        keep_inference_input_mutations=True,
    )
    with keeping_ops_whole():
        return backend(module, inputs)


def compile_with(
    options: Options, module: GraphModule, inputs: Sequence[Any]
) -> Callable[..., Any]:
    def compiler(fragment: Fragment, weights: Sequence[int]) -> CompiledGraph:
        return CompiledGraph(fragment, options, weights if options.freeze else ())

    return trace(module, inputs, compiler)


def compile_graph(
    module: GraphModule,
    inputs: Sequence[Any],
    *,
    options: Mapping[str, object] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """The entry point of `backend="warpfold"`."""
    if mode is not None:
        raise Error(f"Warpfold has no mode {mode!r}; it takes only options")
    return compile_with(parse_options(options or {}), module, inputs)
