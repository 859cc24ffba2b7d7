"""The function that `torch.compile` calls with each graph that it captures."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config as functorch_config
from torch._guards import TracingContext
from torch._subclasses import DynamicOutputShapeException
from torch.fx import GraphModule

from .mutation import UntraceableError, WriteChecker, intercepting
from .options import Options, parse_options
from .planner import Fallback, Fragment, find_addressed
from .probing import using_real_strides
from .program import CompiledGraph
from .queries import honour_answers, note_queries
from .randomness import DECOMPOSITIONS, seed_draws
from .tracing import drop_parity_guards, keeping_ops_whole
from .training import partition
from .written_attention import gather_attention

aten = torch.ops.aten

Compiler = Callable[[Fragment, Sequence[int]], Any]

drop_parity_guards()
note_queries()


def _find_weights() -> list[int]:
    """Returns the parameters and buffers that the graph does not update."""
    facts = TracingContext.get().fw_metadata
    assert facts
    inputs = facts.input_info
    return [i for i in facts.static_input_indices if not inputs[i].mutates_data]


def trace(
    module: GraphModule,
    inputs: Sequence[Any],
    compiler: Compiler,
    inspect_backward: Callable[[GraphModule], None] = lambda _: None,
) -> Callable[..., Any]:
    """Calls `compiler` with each graph of ATen ops, and the weights it could freeze.

    Raises `UntraceableError` if those graphs would be wrong.
    """
    saved: set[torch.fx.Node] = set()

    def split(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
        forward, backward = partition(joint, *args, **kwargs)
        results: Any = forward.graph.output_node().args[0]
        count = kwargs["num_fwd_outputs"]
        addressed = {node.name for node in find_addressed(backward.graph.nodes)}
        unseen = set(results[count:]) - set(results[:count])
        saved.update(node for node in unseen if node.name not in addressed)
        inspect_backward(backward)
        return forward, backward

    def compile_inference(graph: GraphModule, _: object) -> Any:
        seed_draws(graph)
        return compiler(Fragment.of(graph), _find_weights())

    backend = aot_autograd(
        fw_compiler=lambda graph, _: compiler(Fragment.of(graph, saved), ()),
        bw_compiler=lambda graph, _: compiler(Fragment.of(graph, consumes=True), ()),
        inference_compiler=compile_inference,
        partition_fn=split,
        # The norm updates its statistics, though its schema does not say so.
        decompositions=get_decompositions([aten.cudnn_batch_norm]) | DECOMPOSITIONS,
        keep_inference_input_mutations=True,
    )
    gather_attention(module)
    honour_answers(module)
    mode = TracingContext.get().fake_mode
    assert mode
    with (
        keeping_ops_whole(),
        using_real_strides(mode),
        intercepting(WriteChecker()),
        # Each gradient has the types of its forward op, as when `backward` is called
        # outside autocast, which is how PyTorch asks for it to be called.
        functorch_config.patch(backward_pass_autocast="off"),
    ):
        return backend(module, inputs)


def describe_untraced(error: DynamicOutputShapeException) -> Fallback:
    """Dynamo takes this error from a backend, and gives up on the function."""
    reason = "PyTorch cannot trace a gradient whose shape depends on data"
    return Fallback(str(error.func), reason, "")


def compile_with(
    options: Options, module: GraphModule, inputs: Sequence[Any]
) -> Callable[..., Any]:
    def compiler(fragment: Fragment, weights: Sequence[int]) -> CompiledGraph:
        return CompiledGraph(fragment, options, weights if options.freeze else ())

    try:
        return trace(module, inputs, compiler)
    except UntraceableError as error:
        if options.strict:
            raise error.fallback.refuse() from None
        logging.getLogger("warpfold").debug(error.fallback)
        return module.forward
    except DynamicOutputShapeException as error:
        if options.strict:
            raise describe_untraced(error).refuse() from None
        raise


def compile_graph(
    module: GraphModule,
    inputs: Sequence[Any],
    *,
    options: Mapping[str, object] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """The entry point of `backend="warpfold"`. `name` is only a label of PyTorch's."""
    return compile_with(parse_options(options or {}, mode), module, inputs)
