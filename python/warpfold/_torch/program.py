"""Runs a graph, planning and compiling it for each kind of input that it meets."""

import collections
import dataclasses
import logging
import math
import operator
import threading
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_map

from .._error import Error
from .._fork import repair_in_child
from .allocation import reinterpret
from .examples import relax, undisturbed
from .frozen import Snapshot, can_freeze, identify
from .launch import Launch, compile_region
from .layouts import get_address
from .nodes import is_view
from .ops.products import get_tf32_switches
from .options import Options
from .planner import Fragment, Plan, Planner, Updates, View, list_nodes
from .region import ALIGNMENT, Region
from .signature import Signature, Summariser
from .sizes import substitute
from .strides import Layout, restorer
from .symbols import Symbols, summarise
from .visibility import Visibility

Values = dict[Node, Any]

_MAX_PROGRAMS = 64

# A plan has no symbols for strides.
_STRIDE_READERS = (
    torch.ops.aten.sym_stride.int,
    torch.ops.aten.sym_storage_offset.default,
)

_log = logging.getLogger("warpfold")


class _Call:
    """An op of PyTorch's, whose operands and results get their traced strides."""

    def __init__(self, node: Node, loose: Collection[Node]) -> None:
        """`loose` tensors may have any strides, as saved ones do."""
        self._node, self._function = node, relax(node.target)
        self.reads = node.all_input_nodes
        self._restorers = {
            operand: restorer(operand.meta.get("val"), Layout.impose)
            for operand in self.reads
            if operand in loose
        }
        is_new = not is_view(node) and node.target is not operator.getitem
        self._restore = restorer(is_new and node.meta.get("val"), Layout.impose)

    def __call__(self, values: Values) -> None:
        def get(node: Node) -> Any:
            restore = self._restorers.get(node)
            return restore(values[node]) if restore else values[node]

        args, kwargs = map_arg((self._node.args, self._node.kwargs), get)
        # The trace has autocast's casts, and `backward` may be called under another.
        with torch._C._DisableAutocast():
            values[self._node] = self._restore(self._function(*args, **kwargs))


class _View:
    def __init__(self, view: View, is_untracked: bool) -> None:
        self._node, self.reads, x = view.node, [view.base], view.example
        offset = x.storage_offset() - (view.base_offset if is_untracked else 0)
        self._place = tuple(x.shape), x.stride(), offset
        self._make = reinterpret if is_untracked else torch.Tensor.as_strided

    def __call__(self, values: Values) -> None:
        values[self._node] = self._make(values[self.reads[0]], *self._place)


class _Copies:
    """PyTorch copies a list of tensors with one kernel, if they have one type."""

    def __init__(self, updates: Updates) -> None:
        self.reads = [node for pair in updates.pairs for node in pair]
        groups = collections.defaultdict(list)
        for pair in updates.pairs:
            groups[pair[0].meta["val"].dtype].append(pair)
        self._groups = [[*zip(*pairs, strict=True)] for pairs in groups.values()]

    def __call__(self, values: Values) -> None:
        get = values.__getitem__
        with torch.no_grad():
            for destinations, sources in self._groups:
                torch._foreach_copy_([*map(get, destinations)], [*map(get, sources)])


class _CompiledPlan:
    """The modules of a plan, which serve every call that its `symbols` admit."""

    def __init__(
        self,
        fragment: Fragment,
        plan: Plan,
        symbols: Symbols,
        options: Options,
        weights: Mapping[int, torch.Tensor],
    ) -> None:
        self.fragment, self.plan, self.symbols = fragment, plan, symbols
        self.snapshot = Snapshot(weights)
        self.rest = plan.rest and CompiledGraph(plan.rest, options)
        constants = {fragment.inputs[i]: weight for i, weight in weights.items()}
        self.modules = {
            step: compile_region(step, constants, options)
            for step in plan.steps
            if isinstance(step, Region)
        }
        self.visibility = Visibility(fragment, plan)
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
        self.snapshot = compiled.snapshot
        self.tf32_switches = get_tf32_switches()
        self.signature: Signature | None = None
        self._results = plan.rest.inputs if plan.rest else fragment.results
        self._steps: list[tuple[Callable[[Values], None], set[Node]]] = []
        needed = set(list_nodes(self._results))
        loose, visibility = {*fragment.inputs, *plan.reordered}, compiled.visibility
        for step in reversed(plan.steps):
            action: Launch | _Copies | _View | _Call
            if isinstance(step, Region):
                module, trusted = compiled.modules[step], compiled.trusted
                action = Launch(step, module, counts, trusted, visibility.hidden)
            elif isinstance(step, Updates):
                action = _Copies(step)
            elif isinstance(step, View):
                action = _View(step, step.node in visibility.untracked)
            else:
                action = _Call(step, loose)
            self._steps.append((action, set(action.reads) - needed))
            needed.update(action.reads)
        self._steps.reverse()
        self._known: dict[Any, Any] = {
            node: tree_map(lambda n: substitute(n, values), value)
            for node, value in plan.known.items()
            if node in needed
        }
        # A result that is no node is a constant, and is known by its position.
        self._keys: list[Any] = list(self._results)
        for position, result in enumerate(self._results):
            if not isinstance(result, Node):
                self._keys[position], self._known[position] = position, result

    def __call__(self, arguments: list[Any]) -> Any:
        values = dict(zip(self._fragment.inputs, arguments, strict=True))
        values.update(self._known)
        arguments.clear()
        for step, finished in self._steps:
            step(values)
            for node in finished:
                del values[node]
        if self._rest:
            return self._rest([values.pop(node) for node in self._results])
        return [*map(values.__getitem__, self._keys)]

    def recognises(self, arguments: Sequence[Any]) -> bool:
        return (
            self.signature is not None
            and self.signature.matches(arguments)
            and self.tf32_switches == get_tf32_switches()
        )


class CompiledGraph:
    """A graph as AOTAutograd calls it. `weights` are the inputs to freeze."""

    def __init__(
        self, fragment: Fragment, options: Options, weights: Collection[int] = ()
    ) -> None:
        self._fragment, self._options, self._weights = fragment, options, weights
        self._summarisers: list[Summariser] = [
            identify if position in weights else summarise
            for position in range(len(fragment.inputs))
        ]
        self._programs: dict[Hashable, _Program] = {}
        self._symbolic_plans: list[tuple[Hashable, _CompiledPlan]] = []
        # The symbols that the compiler has refused.
        self._fixed: set[Any] = set()
        self._lock = threading.Lock()
        repair_in_child(self, lambda graph: setattr(graph, "_lock", threading.Lock()))
        # Tells AOTAutograd to pass one list, which the call empties.
        self._boxed_call = True

    def __call__(self, arguments: list[Any]) -> Any:
        with self._lock:
            # The last is the most recently used.
            program = next(reversed(self._programs.values()), None)
            if not (
                program
                and program.recognises(arguments)
                and program.snapshot.serves(arguments)
            ):
                program = self._look_up(arguments)
        return program(arguments)

    def _look_up(self, arguments: Sequence[Any]) -> _Program:
        key = *map(operator.call, self._summarisers, arguments), get_tf32_switches()
        program = self._programs.get(key)
        if not program or not program.snapshot.serves(arguments):
            program = self._prepare(arguments)
        if not program.recognises(arguments):
            program.signature = Signature(self._summarisers, arguments)
        self._programs.pop(key, None)
        self._programs[key] = program
        if len(self._programs) > _MAX_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return program

    def _drop_stale(self) -> None:
        """Lets go of the modules whose frozen weights have changed or are gone."""
        programs, plans = self._programs.items(), self._symbolic_plans
        snapshots = {p.snapshot for _, p in programs} | {p.snapshot for _, p in plans}
        if stale := {each for each in snapshots if not each.check()}:
            # In place, since AOTAutograd's wrappers hold copies of these attributes.
            for key in [key for key, p in programs if p.snapshot in stale]:
                del self._programs[key]
            plans[:] = [(key, p) for key, p in plans if p.snapshot not in stale]
            # Weights that change would fill the disk with modules of no further use.
            self._options = dataclasses.replace(self._options, saves_modules=False)

    def _get_setting(self, arguments: Sequence[Any]) -> Hashable:
        return *(identify(arguments[i]) for i in self._weights), get_tf32_switches()

    def _reuse_symbolic_plan(self, arguments: Sequence[Any]) -> _Program | None:
        setting = self._get_setting(arguments)
        for own, compiled in self._symbolic_plans:
            is_current = own == setting and compiled.snapshot.serves(arguments)
            if is_current and (sizes := compiled.symbols.admit(arguments)):
                return _Program(compiled, *sizes)
        return None

    def _prepare(self, arguments: Sequence[Any]) -> _Program:
        if program := self._reuse_symbolic_plan(arguments):
            return program
        self._drop_stale()
        compiled = self._compile_for_range(arguments) or self._compile(
            self._plan(arguments), Symbols(), arguments
        )
        if not compiled.symbols:
            return _Program(compiled, {}, ())
        self._symbolic_plans.insert(0, (self._get_setting(arguments), compiled))
        del self._symbolic_plans[_MAX_PROGRAMS:]
        return _Program(
            compiled, compiled.symbols.values, compiled.symbols.space.counts
        )

    def _plan(self, arguments: Sequence[Any], symbols: Symbols | None = None) -> Plan:
        inputs = self._fragment.inputs
        alignments = {
            node: math.gcd(get_address(x), ALIGNMENT)
            for node, x in zip(inputs, arguments, strict=True)
            if isinstance(x, torch.Tensor) and x.layout is torch.strided
        }
        with undisturbed():
            frozen = {inputs[i] for i in self._weights if can_freeze(arguments[i])}
            return Planner(self._fragment, arguments, alignments, frozen, symbols).run()

    def _compile(
        self, plan: Plan, symbols: Symbols, arguments: Sequence[Any]
    ) -> _CompiledPlan:
        if self._options.strict and plan.fallbacks:
            raise plan.fallbacks[0].refuse()
        for fallback in plan.fallbacks:
            _log.debug(fallback)
        inputs = self._fragment.inputs
        frozen = {i: arguments[i] for i in self._weights if inputs[i] in plan.frozen}
        return _CompiledPlan(self._fragment, plan, symbols, self._options, frozen)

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
                    return self._compile(plan, symbols, arguments)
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
