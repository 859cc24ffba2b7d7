"""Gives tensors the strides that they were traced with.

A trace holds no `contiguous()` that did nothing, and no copy for a `reshape` that
needed none, so it is right only for those strides.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import layouts
from .graph import Shape


def is_strided(x: object) -> bool:
    return isinstance(x, torch.Tensor) and x.layout is torch.strided and not x.is_nested


def have_same_steps(shape: Sequence[int], a: Sequence[int], b: Sequence[int]) -> bool:
    """Whether two lists of strides put each element in the same place."""
    axes = zip(shape, a, b, strict=True)
    return 0 in shape or all(n == 1 or first == second for n, first, second in axes)


class Layout:
    """The strides of a traced tensor, for any values of its symbolic sizes."""

    def __init__(self, traced: torch.Tensor) -> None:
        shape, self._strides = map(layouts.get_hints, (traced.shape, traced.stride()))
        self._order = layouts.find_order(traced)
        self._shape = shape
        self.is_dense = layouts.is_dense(shape, self._strides, self._order)

    def get_strides(self, shape: Sequence[Any]) -> Shape:
        """They leave no gaps, even if the traced tensor has some."""
        is_static = all(isinstance(n, int) for n in shape)
        if self.is_dense and is_static and tuple(shape) == self._shape:
            return self._strides
        return layouts.dense_strides(shape, self._order)

    def differs_from(self, example: torch.Tensor) -> bool:
        shape, strides = map(layouts.get_hints, (example.shape, example.stride()))
        return shape == self._shape and 0 not in shape and strides != self._strides

    def imitate(self, example: torch.Tensor) -> torch.Tensor:
        """Returns a fake tensor like `example`, but laid out like this."""
        shape = example.shape
        strides = self.get_strides(shape)
        if layouts.get_hints(example.stride()) == layouts.get_hints(strides):
            return example
        return example.new_empty_strided(shape, strides)

    def impose(self, x: torch.Tensor) -> torch.Tensor:
        """Copies `x` only if its elements are elsewhere."""
        shape, given = x.shape, x.stride()
        wanted = self.get_strides(shape)
        if given == wanted or have_same_steps(shape, given, wanted):
            return x
        return x.new_empty_strided(shape, wanted).copy_(x)


def find_layout(traced: object) -> Layout | None:
    """Only a dense tensor has one. Any other gets its strides from its source."""
    if not is_strided(traced):
        return None
    assert isinstance(traced, torch.Tensor)
    layout = Layout(traced)
    return layout if layout.is_dense else None


def fills_its_storage(traced: torch.Tensor) -> bool:
    size, stored = layouts.get_hints(
        [traced.numel(), traced.untyped_storage().nbytes()]
    )
    return bool(find_layout(traced)) and size * traced.itemsize == stored


def restorer(
    traced: Any, method: Callable[[Layout, torch.Tensor], torch.Tensor]
) -> Callable[[Any], Any]:
    """Returns what applies `method` to a tensor, or to each of an op's results."""
    if isinstance(traced, list | tuple):
        parts = [restorer(each, method) for each in traced]
        return lambda xs: [part(x) for part, x in zip(parts, xs, strict=True)]
    if not (layout := find_layout(traced)):
        return lambda x: x
    rank = traced.ndim
    return lambda x: method(layout, x) if is_strided(x) and x.ndim == rank else x
