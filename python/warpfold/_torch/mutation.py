"""Watches PyTorch replace the ops that work in place, which can go wrong.

To pass a write on from a view to its base, it uses the view's gradient. That of
`unfold` is zero between the windows, and that of `expand` is a sum.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch._ops import OpOverload
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from . import layouts
from .lowering import bind
from .planner import Fallback, find_place
from .strides import fills_its_storage, is_strided

aten = torch.ops.aten

# Takes an op, its arguments in order, and what carries it out.
Interceptor = Callable[[OpOverload, list[Any], Callable[[], Any]], Any]


class UntraceableError(Exception):
    """Why a whole graph has to run in PyTorch."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        place = find_place(torch.fx.traceback.get_current_meta())
        self.fallback = Fallback("a whole graph", reason, place)


@contextlib.contextmanager
def intercepting(interceptor: Interceptor) -> Iterator[None]:
    """Changes PyTorch for every thread, so the caller holds Dynamo's compile lock."""
    original = FunctionalTensorMode.__torch_dispatch__

    def dispatch(
        mode: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        def proceed() -> Any:
            return original(mode, op, types, args, kwargs)

        return interceptor(op, bind(op, args, kwargs or {}), proceed)

    with mock.patch.object(FunctionalTensorMode, "__torch_dispatch__", dispatch):
        yield


def list_written(op: OpOverload, arguments: list[Any]) -> list[torch.Tensor]:
    if torch.Tag.inplace_view in op.tags:
        return []
    pairs = zip(op._schema.arguments, arguments, strict=True)
    return [*filter(is_strided, tree_leaves([x for f, x in pairs if f.is_write]))]


def _may_overlap(x: torch.Tensor) -> bool:
    reach = 0
    for stride, n in sorted(
        zip(layouts.get_hints(x.stride()), layouts.get_hints(x.shape), strict=True)
    ):
        if n > 1 and stride <= reach:
            return True
        reach += (n - 1) * stride
    return False


class WriteChecker:
    """An interceptor that raises `UntraceableError` before a write goes astray."""

    def __init__(self) -> None:
        # For a view that cannot be written through, the op that made it so.
        self._unwritable = WeakIdKeyDictionary()
        self._written_storages = WeakIdKeyDictionary()

    def __call__(
        self, op: OpOverload, arguments: list[Any], proceed: Callable[[], Any]
    ) -> Any:
        # Autograd's own writes are to fresh tensors, and allow for all this.
        if torch._C._current_graph_task_id() != -1:
            return proceed()
        for x in list_written(op, arguments):
            if x in self._unwritable:
                raise UntraceableError(f"it writes through {self._unwritable[x]}")
            self._written_storages[x.untyped_storage()] = True
        result = proceed()
        if op.is_view and is_strided(base := arguments[0]):
            for view in filter(is_strided, tree_leaves(result)):
                if culprit := self._find_culprit(op, base, view):
                    self._unwritable[view] = culprit
        return result

    def _find_culprit(self, op: OpOverload, base: torch.Tensor, view: Any) -> Any:
        if op in (aten.unfold.default, aten.expand.default):
            return op
        if op is aten.as_strided.default:
            is_whole = fills_its_storage(base)
            if not is_whole and base.untyped_storage() in self._written_storages:
                raise UntraceableError(f"{op} reads what was written in place")
            if not is_whole or base._is_view() or _may_overlap(view):
                return op
        return self._unwritable.get(base)
