"""Runs a graph, planning and compiling it for each kind of input that it meets."""

import collections
import contextlib
import logging
import math
import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map

from .._error import Error
from .examples import relax
from .launch import Launch, compile_region
from .ops.products import get_tf32_switches
from .options import Options
from .planner import Fragment, Plan, Planner, Updates, list_nodes
from .region import ALIGNMENT, Region
from .sizes import substitute
from .symbols import Symbols, summarise

Values = dict[Node, Any]

_MAX_PROGRAMS = 64

# The strides that a plan gives its tensors are not those that were traced.
_STRIDE_READERS = (
    torch.ops.aten.sym_stride.int,
    torch.ops.aten.sym_storage_offset.default,
)

_log = logging.getLogger("warpfold")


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


class _CompiledPlan:
    """The modules of a plan, which serve every call that its `symbols` admit."""

    def __init__(
        self, fragment: Fragment, plan: Plan, symbols: Symbols, options: Options
    ) -> None:
        self.fragment, self.plan, self.symbols = fragment, plan, symbols
        self.rest = plan.rest and CompiledGraph(plan.rest, options)
        self.modules = {
            step.text: compile_region(step, options)
            for step in plan.steps
            if isinstance(step, Region)
        }
        self.trusted = {
            node
            for node in fragment.inputs
            if not symbols.has_varying_layout(node.meta.get("val"))
        }


class _Program:
    """A plan for one set of sizes. It lets go of each tensor after its last use."""

    def __init__(
        self, compiled: _CompiledPlan, values: Mapping[Any, Any], counts: Sequence[int]
    ) -> None:
        fragment, plan = compiled.fragment, compiled.plan
        self._fragment, self._rest = fragment, compiled.rest
        self._results = plan.rest.inputs if plan.rest else fragment.results
        self._steps: list[tuple[Callable[[Values], None], set[Node]]] = []
        needed = set(list_nodes(self._results))
        for step in reversed(plan.steps):
            action: Launch | _Copies | _Call
            if isinstance(step, Region):
                action = Launch(
                    step, compiled.modules[step.text], counts, compiled.trusted
                )
            else:
                action = _Copies(step) if isinstance(step, Updates) else _Call(step)
            self._steps.append((action, set(action.reads) - needed))
            needed.update(action.reads)
        self._steps.reverse()
        self._known = {
            node: tree_map(lambda n: substitute(n, values), value)
            for node, value in plan.known.items()
            if node in needed
        }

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
        self._symbolic_plans: collections.deque[
            tuple[Hashable, _CompiledPlan, list[Any]]
        ] = collections.deque(maxlen=_MAX_PROGRAMS)
        # The symbols that the compiler has refused.
        self._fixed: set[Any] = set()
        self._lock = threading.Lock()
        # Tells AOTAutograd to pass one list, which the call empties.
        self._boxed_call = True

    def __call__(self, arguments: list[Any]) -> Any:
        setting = (
            *(_identify(arguments[position]) for position in self._weights),
            get_tf32_switches(),
        )
        key = *map(summarise, arguments), setting
        with self._lock:
            entry = self._programs.pop(key, None) or self._prepare(arguments, setting)
            self._programs[key] = entry
            if len(self._programs) > _MAX_PROGRAMS:
                del self._programs[next(iter(self._programs))]
        return entry[0](arguments)

    def _prepare(
        self, arguments: Sequence[Any], setting: Hashable
    ) -> tuple[_Program, list[Any]]:
        for own, compiled, weights in self._symbolic_plans:
            if own == setting and (sizes := compiled.symbols.admit(arguments)):
                return _Program(compiled, *sizes), weights
        compiled = self._compile_for_range(arguments) or self._compile(
            self._plan(arguments), Symbols()
        )
        with undisturbed():
            weights = [arguments[i].detach() for i in self._weights]
        if not compiled.symbols:
            return _Program(compiled, {}, ()), weights
        self._symbolic_plans.appendleft((setting, compiled, weights))
        return _Program(
            compiled, compiled.symbols.values, compiled.symbols.space.counts
        ), weights

    def _plan(self, arguments: Sequence[Any], symbols: Symbols | None = None) -> Plan:
        inputs = self._fragment.inputs
        alignments = {
            node: math.gcd(x.data_ptr(), ALIGNMENT)
            for node, x in zip(inputs, arguments, strict=True)
            if isinstance(x, torch.Tensor) and x.layout is torch.strided
        }
        with undisturbed():
            frozen = {inputs[i]: arguments[i].detach() for i in self._weights}
            return Planner(self._fragment, arguments, alignments, frozen, symbols).run()

    def _compile(self, plan: Plan, symbols: Symbols) -> _CompiledPlan:
        if self._options.strict and plan.fallbacks:
            raise Error(f"{plan.fallbacks[0]}, which strict mode does not allow")
        return _CompiledPlan(self._fragment, plan, symbols, self._options)

    def _compile_for_range(self, arguments: Sequence[Any]) -> _CompiledPlan | None:
        """Keeps as many sizes symbolic as it can. Returns None if that is none."""
        fragment, fixed = self._fragment, set(self._fixed)
        if any(node.target in _STRIDE_READERS for node in fragment.nodes):
            _log.info("compiling for each shape, because the graph reads strides")
            return None
        while symbols := Symbols(fragment.inputs, fragment.nodes, arguments, fixed):
            try:
                plan = self._plan(arguments, symbols)
                if not symbols.pinned:
                    # No op may be left to PyTorch only for its symbols.
                    if (
                        plan.fallbacks
                        and plan.fallbacks != self._plan(arguments).fallbacks
                    ):
                        raise Error("; ".join(map(str, plan.fallbacks)))
                    return self._compile(plan, symbols)
            except Exception as error:
                # A fault that is not due to the symbols shows again without them.
                if not symbols.pinned:
                    _log.info("keeping fewer sizes symbolic, because of %r", error)
                    self._fixed |= symbols.find_least_needed()
                    fixed |= self._fixed
                    continue
            _log.info("compiling for each value of %s", symbols.explain_pinned())
            fixed |= symbols.pinned
        return None
