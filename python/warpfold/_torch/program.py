"""Runs a graph, planning and compiling it for each kind of input that it meets."""

import collections
import contextlib
import math
import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg
from torch.utils._python_dispatch import _disable_current_modes

from .._error import Error
from .examples import relax
from .launch import Launch
from .ops.products import get_tf32_switches
from .options import Options
from .planner import Fragment, Plan, Planner, Updates, list_nodes
from .region import ALIGNMENT, Region

Values = dict[Node, Any]

_MAX_PROGRAMS = 64


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """Planning calls PyTorch's ops, which the caller's modes must not see."""
    with (
        _disable_current_modes(),
        torch._C.DisableTorchFunction(),
        torch._C._DisableAutocast(),
        torch.inference_mode(False),
        torch.no_grad(),
    ):
        yield


class _Call:
    def __init__(self, node: Node) -> None:
        self._node, self._function = node, relax(node.target)
        self.reads = node.all_input_nodes

    def __call__(self, values: Values) -> None:
        args, kwargs = map_arg((self._node.args, self._node.kwargs), values.__getitem__)
        values[self._node] = self._function(*args, **kwargs)


class _Copies:
    """PyTorch copies a list of tensors with one kernel, if they have one type."""

    def __init__(self, updates: Updates) -> None:
        self.reads = [node for pair in updates.pairs for node in pair]
        self._groups = collections.defaultdict(list)
        for pair in updates.pairs:
            self._groups[pair[0].meta["val"].dtype].append(pair)

    def __call__(self, values: Values) -> None:
        with torch.no_grad():
            for pairs in self._groups.values():
                destinations = [values[destination] for destination, _ in pairs]
                torch._foreach_copy_(destinations, [values[each] for _, each in pairs])


class _Program:
    """A compiled plan. It lets go of each tensor after its last use."""

    def __init__(self, fragment: Fragment, plan: Plan, options: Options) -> None:
        self._fragment, self._known = fragment, plan.known
        self._rest = plan.rest and CompiledGraph(plan.rest, options)
        self._results = plan.rest.inputs if plan.rest else fragment.results
        self._steps: list[tuple[Callable[[Values], None], set[Node]]] = []
        needed = set(list_nodes(self._results))
        for step in reversed(plan.steps):
            action: Launch | _Copies | _Call
            if isinstance(step, Region):
                action = Launch(step, options, set(fragment.inputs))
            else:
                action = _Copies(step) if isinstance(step, Updates) else _Call(step)
            self._steps.append((action, set(action.reads) - needed))
            needed.update(action.reads)
        self._steps.reverse()

    def __call__(self, arguments: list[Any]) -> Any:
        values = self._known | dict(zip(self._fragment.inputs, arguments, strict=True))
        arguments.clear()
        for step, finished in self._steps:
            step(values)
            for node in finished:
                del values[node]
        if self._rest:
            return self._rest([values.pop(node) for node in self._results])
        return [
            values[result] if isinstance(result, Node) else result
            for result in self._results
        ]


def _summarise(argument: Any) -> Hashable:
    """Returns all that a plan may assume of an argument."""
    if isinstance(argument, torch.Tensor):
        if argument.layout is not torch.strided:
            return argument.shape
        return argument.shape, argument.stride(), argument.data_ptr() % ALIGNMENT
    if isinstance(argument, list | tuple):
        return tuple(map(_summarise, argument))
    return repr(argument) if isinstance(argument, int | float | complex) else None


def _identify(weight: torch.Tensor) -> Hashable:
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version


class CompiledGraph:
    """A graph as AOTAutograd calls it. `weights` are the inputs to freeze."""

    def __init__(
        self, fragment: Fragment, options: Options, weights: Collection[int] = ()
    ) -> None:
        self._fragment, self._options, self._weights = fragment, options, weights
        # A program comes with its weights, so that no others take their addresses.
        self._programs: dict[Hashable, tuple[_Program, list[Any]]] = {}
        self._lock = threading.Lock()
        # Tells AOTAutograd to pass one list, which the call empties.
        self._boxed_call = True

    def __call__(self, arguments: list[Any]) -> Any:
        key = (
            *map(_summarise, arguments),
            *(_identify(arguments[position]) for position in self._weights),
            get_tf32_switches(),
        )
        with self._lock:
            entry = self._programs.pop(key, None) or self._compile(arguments)
            self._programs[key] = entry
            if len(self._programs) > _MAX_PROGRAMS:
                del self._programs[next(iter(self._programs))]
        return entry[0](arguments)

    def _compile(self, arguments: Sequence[Any]) -> tuple[_Program, list[Any]]:
        inputs = self._fragment.inputs
        alignments = {
            node: math.gcd(x.data_ptr(), ALIGNMENT)
            for node, x in zip(inputs, arguments, strict=True)
            if isinstance(x, torch.Tensor) and x.layout is torch.strided
        }
        with undisturbed():
            frozen = {inputs[i]: arguments[i].detach() for i in self._weights}
            plan = Planner(self._fragment, arguments, alignments, frozen).run()
        if self._options.strict and plan.fallbacks:
            raise Error(f"{plan.fallbacks[0]}, which strict mode does not allow")
        return _Program(self._fragment, plan, self._options), [*frozen.values()]
