"""Divides a graph, for given inputs, into regions and the PyTorch calls between them.

A view is never stored. A region that needs one lowers it again from its base, and
anything else gets PyTorch's own view of the stored base.
"""

import math
import operator
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from typing import Any, cast

import torch
from torch._ops import OpOverload
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves, tree_map_only

from .._error import Error
from . import ops  # noqa: F401
from .examples import predict
from .formula import shared
from .graph import Value
from .lowering import Lowerer, UnsupportedError, check_operands, require
from .nodes import is_view, list_bases
from .placement import move_to_gpu
from .randomness import draw_seeds
from .region import ALIGNMENT, Port, Region
from .stages import Stages
from .strides import Layout, fills_its_storage, is_strided, restorer
from .symbols import Symbols

aten = torch.ops.aten

_COPY = aten.copy_.default


@dataclass(frozen=True)
class Fallback:
    """An op that runs in PyTorch. `place` is the line of Python that led to it."""

    op: str
    reason: str
    place: str

    def __str__(self) -> str:
        place = f" at {self.place}" if self.place else ""
        return f"{self.op}{place} runs in PyTorch: {self.reason}"

    def refuse(self) -> Error:
        return Error(f"{self}, which strict mode does not allow")


@dataclass(frozen=True)
class Fragment:
    """A graph, or its end. `spare` results may have any memory order and offset.

    If it `consumes` its inputs, each is freed once the last step that reads it ends.
    """

    module: GraphModule
    inputs: Sequence[Node]
    nodes: Sequence[Node]
    results: Any
    spare: Collection[Node] = ()
    consumes: bool = False

    @staticmethod
    def of(
        module: GraphModule, spare: Collection[Node] = (), consumes: bool = False
    ) -> "Fragment":
        for node in module.graph.find_nodes(op="call_function", target=_COPY):
            node.replace_all_uses_with(node.all_input_nodes[0])
        move_to_gpu(module.graph)
        *nodes, output = module.graph.nodes
        inputs = [node for node in nodes if node.op == "placeholder"]
        rest = [node for node in nodes if node.op != "placeholder"]
        return Fragment(module, inputs, rest, output.args[0], spare, consumes)


@dataclass
class Updates:
    """Copies into the graph's inputs, as pairs of a destination and a source."""

    pairs: list[tuple[Node, Node]]


@dataclass
class View:
    """A chain of views as one. `example` lies in its storage as `node` will."""

    node: Node
    base: Node
    example: torch.Tensor
    base_offset: int


@dataclass
class Plan:
    """A node among `steps` is called in PyTorch. `known` needs no step.

    A number in `known` may be symbolic. `rest` is what cannot be planned until
    the steps have run. `frozen` has the inputs that became constants, and `reordered`
    the tensors that are stored in the order in which they were computed.
    """

    steps: list[Region | Updates | View | Node] = field(default_factory=list)
    known: dict[Node, Any] = field(default_factory=dict)
    fallbacks: list[Fallback] = field(default_factory=list)
    rest: Fragment | None = None
    frozen: set[Node] = field(default_factory=set)
    reordered: set[Node] = field(default_factory=set)


def _find_needing_gaps(nodes: Sequence[Node]) -> Iterator[Node]:
    """A scatter keeps the gaps of its first operand, but a region leaves none."""
    for node in nodes:
        is_addressed = "as_strided" in str(node.target)
        while is_addressed and node.all_input_nodes:
            node = node.all_input_nodes[0]
            traced: Any = node.meta.get("val")
            if is_addressed := is_strided(traced) and not fills_its_storage(traced):
                yield node


def find_addressed(nodes: Iterable[Node]) -> Iterator[Node]:
    """Gives the tensors whose place in their storage `as_strided` may count on."""
    for node in nodes:
        if "as_strided" in str(node.target) or "storage_offset" in str(node.target):
            while node.all_input_nodes:
                node = node.all_input_nodes[0]
                yield node


def _has_effects(node: Node) -> bool:
    return not isinstance(node.target, OpOverload) or node.target._schema.is_mutable


def find_place(meta: Mapping[str, Any]) -> str:
    frames = re.findall(r'File "(.*)", line (\d+)', meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(torch.__path__[0])]
    return ":".join((own or frames or [[]])[-1])


def find_tensors(tree: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def list_nodes(tree: Any) -> list[Node]:
    nodes: list[Node] = []
    map_arg(tree, nodes.append)
    return nodes


class Planner:
    """`frozen` has the inputs to compile in as constants.

    Without `symbols`, the plan serves only the sizes of these arguments.
    """

    def __init__(
        self,
        fragment: Fragment,
        arguments: Sequence[Any],
        alignments: Mapping[Node, int],
        frozen: Collection[Node],
        symbols: Symbols | None = None,
    ) -> None:
        self._fragment, self._alignments, self._frozen = fragment, alignments, frozen
        self._plan, self._symbols = Plan(), symbols or Symbols()
        self._steps = self._plan.steps
        self._mode = FakeTensorMode(allow_fallback_kernels=False)
        # Regions read these as they lie in memory. All else is as it was traced.
        self._given = {
            node: self._make_example(argument)
            for node, argument in zip(fragment.inputs, arguments, strict=True)
        }
        self._examples: dict[Node, Any] = {}
        for node, example in self._given.items():
            self._symbols.match(example, node.meta.get("val"))
            self._note_example(node, example)
        self._results = set(list_nodes(fragment.results))
        self._waiting = set(fragment.nodes)
        self._needing_gaps = set(_find_needing_gaps(fragment.nodes))
        # What PyTorch has, once the steps so far have run.
        self._stored = set(fragment.inputs)
        # Those of them that lie in their storage exactly as their examples do.
        self._placed: set[Node] = set()
        # What the open region computes, in order, and all the values that it has.
        self._computed: list[Node] = []
        self._values: dict[Node, Any] = {}
        tensors = find_tensors([arguments, [n.meta.get("val") for n in fragment.nodes]])
        gpus = (tensor.device for tensor in tensors if tensor.is_cuda)
        self._device = next(gpus, torch.device("cpu"))
        self._region = Region(self._device, self._symbols.space)

    def _make_example(self, argument: Any) -> Any:
        def imitate(x: torch.Tensor) -> torch.Tensor:
            if x.layout != torch.strided or x.is_neg() or x.is_conj():
                return self._mode.from_tensor(x.detach(), static_shapes=True)
            meta = torch.empty_strided(
                x.shape, x.stride(), dtype=x.dtype, device="meta"
            )
            return self._mode.fake_tensor_converter.from_meta_and_device(
                self._mode, meta, x.device
            )

        return tree_map_only(torch.Tensor, imitate, argument)

    def _note_example(self, node: Node, example: Any) -> None:
        traced = node.meta.get("val")
        if not is_view(node):
            example = restorer(traced, Layout.imitate)(example)
        self._examples[node] = example
        self._symbols.match(example, traced)

    def run(self) -> Plan:
        self._visit_all()
        space = self._symbols.space
        if not space.pinned:
            space.settle()
        return self._plan

    def make_module(
        self, inputs: Mapping[Node, str], outputs: Sequence[tuple[Node, str]]
    ) -> Region:
        """Makes one region of the whole graph, with these named row-major tensors.

        Raises `Error` if any op would run in PyTorch.
        """
        region, space = self._region, self._symbols.space
        for node, name in inputs.items():
            shape = self._symbols.get_shape(self._given[node])
            like = region.graph.value(shape, self._given[node].dtype)
            self._values[node] = region.graph.add("input", [], like)
            region.inputs.append(Port(node, (), self._values[node], name))

        def require_whole(node: Node, is_lowered: bool) -> None:
            if not is_lowered or self._steps or self._region is not region:
                reason = "Warpfold cannot compute it"
                lost = Fallback(str(node.target), reason, find_place(node.meta))
                op, reason, place = astuple([*self._plan.fallbacks, lost][0])
                raise Error(f"{op}{place and ' at '}{place} is not supported: {reason}")

        for node in self._fragment.nodes:
            space.place = node.name
            require_whole(node, self._visit(node))
        for node, name in outputs:
            require_whole(node, self._enter(node))
            value = self._values[node].reordered(range(self._values[node].rank))
            region.outputs.append(Port(node, (), value, name))
        region.close()
        # PyTorch's switches are for its own kernels, and for the backend's.
        for op in region.graph.ops:
            op.attributes.pop("allow_tf32", None)
        return region

    def _visit_all(self) -> None:
        nodes = self._fragment.nodes
        stages = Stages(self._given if self._fragment.consumes else {}, self._results)
        for position, node in enumerate(nodes):
            self._symbols.space.place = node.name
            if stages.must_end_before(node):
                self._close_region(keeps_orders=not self._symbols)
                stages.start(node, filter(self._is_live, self._stored))
            is_predictable = self._visit(node)
            self._waiting.remove(node)
            if not is_predictable:
                self._defer(nodes[position + 1 :])
                return
        self._close_region()
        for node in list_nodes(self._fragment.results):
            self._store(node)

    def _is_live(self, node: Node) -> bool:
        return node in self._results or self._is_read_later(node)

    def _defer(self, nodes: Sequence[Node]) -> None:
        whole = self._fragment
        used = list_nodes([[node.all_input_nodes for node in nodes], whole.results])
        used += [n for n in whole.inputs if isinstance(n.meta.get("val"), torch.SymInt)]
        inputs = [node for node in dict.fromkeys(used) if node not in self._waiting]
        self._close_region()
        for node in inputs:
            self._store(node)
        self._plan.rest = Fragment(whole.module, inputs, nodes, whole.results)

    def _get_arguments(self, node: Node) -> Any:
        return map_arg((node.args, node.kwargs), self._examples.__getitem__)

    def _get_symbolic_arguments(self, node: Node) -> Any:
        """The tensors are examples, but numbers that vary are as they were traced."""

        def get(operand: Node) -> Any:
            example, traced = self._examples[operand], operand.meta.get("val")
            return self._symbols.generalise(example, traced)

        return map_arg((node.args, node.kwargs), get)

    def _visit(self, node: Node) -> bool:
        """Returns False if the node's result is known only once it has run."""
        if node.op == "get_attr":
            assert isinstance(node.target, str)
            self._know(node, operator.attrgetter(node.target)(self._fragment.module))
            return True
        args, kwargs = self._get_arguments(node)
        if node.target is _COPY:
            self._update(node)
            return True
        try:
            with self._mode:
                example = predict(node.target, args, kwargs)
        except Exception:
            # If the call itself is at fault, PyTorch says so when it runs.
            self._fall_back(
                node, "PyTorch cannot predict its result without running it"
            )
            return False
        self._note_example(node, example)
        if not find_tensors(example) and (
            not find_tensors([args, kwargs]) or _reads_only_sizes(node)
        ):
            if example is None and not _reads_only_sizes(node):
                self._call(node)
            else:
                self._know(node, example)
                if self._symbols and example is not None:
                    self._plan.known[node] = self._symbols.generalise(
                        example, node.meta["val"]
                    )
        elif is_view(node):
            pass
        elif node.target is draw_seeds:
            self._call(node)
        elif node.target is not operator.getitem:
            self._compute(node)
        elif node.args[0] in self._stored:
            self._call(node)
        return True

    def _know(self, node: Node, value: Any) -> None:
        self._plan.known[node] = value
        self._examples[node] = self._make_example(value)
        self._symbols.match(self._examples[node], value)
        self._stored.add(node)

    def _update(self, node: Node) -> None:
        destination, source = list[Any](node.args[:2])
        self._close_region()
        self._store(destination)
        self._store(source)
        steps = self._steps
        if not steps or not isinstance(steps[-1], Updates):
            steps.append(Updates([]))
        assert isinstance(steps[-1], Updates)
        steps[-1].pairs.append((destination, source))

    def _record(self, node: Node, value: Any) -> None:
        is_shared = isinstance(value, Value) and len(node.users) > 1
        self._values[node] = shared(value) if is_shared else value

    def _compute(self, node: Node) -> None:
        try:
            value = self._lower(node)
        except UnsupportedError as error:
            self._fall_back(node, str(error))
            return
        if isinstance(value, Value):
            self._record(node, value)
            self._computed.append(node)
            return
        for user in node.users:
            position: Any = user.args[1]
            self._examples[user] = self._examples[node][position]
            if value[position]:
                self._record(user, value[position])
                self._computed.append(user)

    def _lower(self, node: Node) -> Any:
        args, kwargs = self._get_symbolic_arguments(node)
        example = self._examples[node]
        check_operands((args, kwargs, example), self._device)
        require(node not in self._needing_gaps, "`as_strided` counts on its gaps")
        operands = [n for n in node.all_input_nodes if find_tensors(self._examples[n])]
        while not all(self._enter(operand) for operand in operands):
            self._close_region()
        pairs = [(self._examples[n], self._values[n]) for n in operands]
        used: list[Any] = [
            u.args[1] for u in node.users if u.target is operator.getitem
        ]
        self._region.graph.location = node.name
        with self._mode:
            return Lowerer(self._region.graph, pairs, self._symbols).lower(
                node.target, args, kwargs, example, used
            )

    def _enter(self, node: Node) -> bool:
        """Gives a node a value in the open region, unless that must close first."""
        chain = [node]
        while base := self._find_needed_base(chain[-1]):
            chain.append(base)
        return all(map(self._enter_after_base, reversed(chain)))

    def _find_needed_base(self, node: Node) -> Node | None:
        """Returns what must have a value before this view can be lowered."""
        if node in self._values or node in self._stored:
            return None
        view: Any = node.args[0] if node.target is operator.getitem else node
        try:
            check_operands(self._get_arguments(view), self._device)
        except UnsupportedError:
            return None
        return cast(Node, view.args[0])

    def _enter_after_base(self, node: Node) -> bool:
        if node in self._values:
            return True
        if node not in self._stored:
            try:
                self._record(node, self._lower_view(node))
                return True
            except UnsupportedError:
                if self._awaits_region(node):
                    return False
                self._store(node)
        example = self._given.get(node, self._examples[node])
        if node in self._frozen:
            self._values[node] = self._region.add_constant(node, example)
            self._plan.frozen.add(node)
        else:
            self._values[node] = self._add_input(node, example)
        return True

    def _add_input(self, node: Node, example: torch.Tensor) -> Value:
        traced, offset = node.meta.get("val"), example.storage_offset()
        if traced is not None and self._symbols.varies(traced.storage_offset()):
            offset = 1
        of_base = self._alignments.get(list_bases(node)[-1], ALIGNMENT)
        guess = math.gcd(offset * example.itemsize, of_base)
        return self._region.add_input(
            node,
            example,
            self._symbols.get_shape(example),
            self._alignments.get(node, guess),
            self._symbols.has_varying_layout(traced),
        )

    def _lower_view(self, node: Node) -> Any:
        base: Any = node.args[0]
        args, kwargs = self._get_symbolic_arguments(node)
        check_operands((args, kwargs, self._examples[node]), self._device)
        if node.target is operator.getitem:
            if base not in self._values:
                self._values[base] = self._lower_view(base)
            return self._values[base][node.args[1]]
        lowerer = Lowerer(
            self._region.graph,
            [(self._examples[base], self._values[base])],
            self._symbols,
        )
        with self._mode:
            return lowerer.lower(node.target, args, kwargs, self._examples[node])

    def _awaits_region(self, node: Node) -> bool:
        return self._stored.isdisjoint(list_bases(node))

    def _fall_back(self, node: Node, reason: str) -> None:
        tensors = find_tensors(self._get_arguments(node))
        if node.target is aten.scalar_tensor.default:
            tensors = find_tensors(self._examples.get(node))
        # PyTorch does arithmetic on a Python number that changes with such tensors.
        are_numbers = all(x.ndim == 0 and x.device != self._device for x in tensors)
        if not (tensors and are_numbers):
            name = (
                str(node.target) if isinstance(node.target, OpOverload) else node.name
            )
            self._plan.fallbacks.append(Fallback(name, reason, find_place(node.meta)))
        if _has_effects(node) or any(map(self._awaits_region, node.all_input_nodes)):
            self._close_region()
        self._call(node)

    def _call(self, node: Node) -> None:
        """Adds a step, which runs before the open region."""
        for operand in node.all_input_nodes:
            self._store(operand)
        self._steps.append(node)
        self._stored.add(node)

    def _store(self, node: Node) -> None:
        views = []
        while node not in self._stored:
            assert is_view(node)
            views.append(node)
            node = node.all_input_nodes[0]
        is_placed = views and node in self._placed and all(map(self._only_moves, views))
        if is_placed and is_strided(example := self._examples[views[0]]):
            offset = self._examples[node].storage_offset()
            self._steps.append(View(views[0], node, example, offset))
            self._stored.add(views[0])
            self._placed.add(views[0])
            return
        for view in reversed(views):
            self._call(view)

    def _only_moves(self, view: Node) -> bool:
        """Whether `as_strided` gives the same, for autograd too."""
        base = find_tensors(self._examples[view.all_input_nodes[0]])[0]
        return view.target is not aten.detach.default and all(
            x.dtype == base.dtype and not x.is_neg() and not x.is_conj()
            for x in find_tensors(self._examples[view])
        )

    def _is_read_later(self, node: Node) -> bool:
        """Whether anything needs the node, other than as a result itself."""
        users = list(node.users)
        while users:
            user = users.pop()
            if user in self._waiting or (is_view(user) and user in self._results):
                return True
            if is_view(user):
                users += user.users
        return False

    def _add_output(self, node: Node, keeps_order: bool) -> None:
        example = self._examples[node]
        self._region.add_output(
            node, self._values[node], None if keeps_order else example
        )
        self._stored.add(node)
        strides = self._region.outputs[-1].strides
        if self._symbols:
            return
        if strides == example.stride() and not example.storage_offset():
            self._placed.add(node)
        elif keeps_order:
            self._given[node] = example.new_empty_strided(example.shape, strides)
            self._plan.reordered.add(node)

    def _close_region(self, keeps_orders: bool = False) -> None:
        """`keeps_orders` saves transposes if a region will read the results."""
        for node in self._computed:
            is_read, is_result = self._is_read_later(node), node in self._results
            if is_read or is_result:
                is_spare = node in self._fragment.spare and not is_read
                self._add_output(node, is_spare or (keeps_orders and not is_result))
        if self._region.close():
            self._steps.append(self._region)
        self._region = Region(self._device, self._symbols.space)
        self._computed, self._values = [], {}


def _reads_only_sizes(node: Node) -> bool:
    return node.target in (
        aten.sym_size.int,
        aten.sym_stride.int,
        aten.sym_numel.default,
        aten.sym_storage_offset.default,
        aten._assert_tensor_metadata.default,
    )
