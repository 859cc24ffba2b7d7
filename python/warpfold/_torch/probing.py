"""Makes a trace have the strides that eager PyTorch really gives.

PyTorch predicts many ops by a decomposition, whose result may be laid out otherwise
than that of the kernel, which itself depends on the device and the release. So the
kernel is asked: it runs once on made-up data.
"""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch._dispatch.python import no_python_dispatcher
from torch._ops import OpOverload
from torch._subclasses import FakeTensorMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten

from . import layouts
from .examples import undisturbed, widen_statistics
from .lowering import bind, has_lowering
from .mutation import intercepting, list_written
from .planner import find_tensors
from .sizes import Symbolic
from .strides import Layout, find_layout, is_strided

aten = torch.ops.aten

# Zeros are valid here. As offsets, lengths or pivots, they could crash a kernel.
_PLAIN_INTEGERS = {"self", "input", "other", "tensors", "src", "source", "values"}
_PLAIN_INTEGERS |= {"index", "indices", "target"}

# A convolution's prediction itself asks which kernel would run. A product is always
# row-major, and to run one would leave PyTorch with a workspace for cuBLAS.
_PREDICTED_WELL = (
    aten._unsafe_view.default,
    aten.addmm.default,
    aten.baddbmm.default,
    aten.bmm.default,
    aten.mm.default,
    aten.convolution.default,
    aten.convolution_backward.default,
)

# A larger tensor may be one that fits in memory only because it is never stored.
_MAX_BYTES = 1 << 30


def _is_row_major(x: torch.Tensor) -> bool:
    dense = layouts.dense_strides(layouts.get_hints(x.shape), range(x.ndim))
    return layouts.get_hints(x.stride()) == dense


def _can_probe(op: OpOverload, arguments: Sequence[Any]) -> bool:
    """Whether the kernel only computes, and is safe to run on made-up data."""
    return (
        op.namespace == "aten"
        and not (op.is_view or op._schema.is_mutable)
        and all(
            formal.name in _PLAIN_INTEGERS or x.is_floating_point() or x.is_complex()
            for formal, given in zip(op._schema.arguments, arguments, strict=True)
            for x in find_tensors(given)
            if x.dtype != torch.bool
        )
    )


def _is_worth_probing(op: OpOverload, arguments: Sequence[Any], result: Any) -> bool:
    tensors = find_tensors([arguments, result])
    if op in _PREDICTED_WELL or not all(map(is_strided, tensors)):
        return False
    if all(y.ndim < 2 for y in find_tensors(result)):
        return False
    sizes = [math.prod(layouts.get_hints(x.shape)) * x.itemsize for x in tensors]
    if sizes[0] == 0 or max(sizes) > _MAX_BYTES:
        return False
    keeps_row_major = has_lowering(op) or torch.Tag.pointwise in op.tags
    return not (keeps_row_major and all(map(_is_row_major, tensors)))


class _Operand(tuple[Any, ...]):
    """The shape, strides, type and device of a tensor."""

    def make(self) -> torch.Tensor:
        shape, strides, dtype, device = self
        steps = zip(shape, strides, strict=True)
        size = 0 if 0 in shape else 1 + sum((n - 1) * step for n, step in steps)
        fill = torch.ones if dtype.is_floating_point else torch.zeros
        return fill(size, dtype=dtype, device=device).as_strided(shape, strides)


def _describe(x: Any) -> Any:
    if isinstance(x, torch.Tensor):
        sizes = map(layouts.get_hints, (x.shape, x.stride()))
        return _Operand((*sizes, x.dtype, x.device))
    return x.node.hint if isinstance(x, Symbolic) else x


def _probe(op: OpOverload, described: Any) -> list[Layout | None]:
    """Returns the layout of each result, or none if the kernel refuses."""
    leaves = tree_leaves(described)
    gpus = {x[-1] for x in leaves if isinstance(x, _Operand) and x[-1].type == "cuda"}
    with (
        contextlib.suppress(Exception),
        undisturbed(),
        no_python_dispatcher(),
        warnings.catch_warnings(action="ignore"),
        torch.random.fork_rng(gpus),
    ):
        args, kwargs = tree_map(
            lambda x: x.make() if isinstance(x, _Operand) else x, described
        )
        return [find_layout(y) for y in tree_leaves(op(*args, **kwargs))]
    return []


def _lay_out(result: Any, wanted: Sequence[Layout | None]) -> Any:
    leaves, structure = tree_flatten(result)
    if len(leaves) != len(wanted):
        return result
    for position, (y, layout) in enumerate(zip(leaves, wanted, strict=True)):
        if layout and is_strided(y) and layout.differs_from(y):
            leaves[position] = layout.imitate(y)
    return tree_unflatten(leaves, structure)


class _Corrector:
    def __init__(self, mode: FakeTensorMode) -> None:
        self._predict, self._is_predicting = mode.dispatch, False
        self._probed: dict[str, list[Layout | None]] = {}
        # By the name of the op that stands in for one that works in place.
        self._overwritten: dict[str, list[Layout | None]] = {}

    def predict(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """The ops into which a prediction decomposes are not traced."""
        if self._is_predicting or op.namespace == "prim":
            return self._predict(op, types, args, kwargs)
        self._is_predicting = True
        try:
            result = widen_statistics(op, args, self._predict(op, types, args, kwargs))
            return _lay_out(result, self._find_layouts(op, args, kwargs or {}, result))
        finally:
            self._is_predicting = False

    def _find_layouts(
        self, op: Any, args: Any, kwargs: Any, result: Any
    ) -> list[Layout | None]:
        if not isinstance(op, OpOverload):
            return []
        if op._schema.name in self._overwritten and not op._schema.is_mutable:
            return self._overwritten[op._schema.name]
        arguments = bind(op, args, kwargs)
        if not (_can_probe(op, arguments) and _is_worth_probing(op, arguments, result)):
            return []
        described = tree_map(_describe, (args, kwargs))
        key = f"{op}{described}"
        if key not in self._probed:
            self._probed[key] = _probe(op, described)
        return self._probed[key]

    def keep_overwritten_layouts(
        self, op: OpOverload, arguments: list[Any], proceed: Callable[[], Any]
    ) -> Any:
        """What replaces a tensor that is overwritten must be laid out as it was."""
        if not (written := list_written(op, arguments)):
            return proceed()
        stand_in = op._schema.name.removesuffix("_")
        with mock.patch.dict(self._overwritten, {stand_in: [*map(Layout, written)]}):
            return proceed()


@contextlib.contextmanager
def using_real_strides(mode: FakeTensorMode) -> Iterator[None]:
    corrector = _Corrector(mode)
    with (
        mock.patch.object(mode, "dispatch", corrector.predict),
        intercepting(corrector.keep_overwritten_layouts),
    ):
        yield
