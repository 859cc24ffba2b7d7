"""Tells quickly that a call's arguments are like those of an earlier one."""

import itertools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch._C._dynamo.guards import TensorGuards

from .region import ALIGNMENT
from .strides import is_strided
from .symbols import summarise

Summariser = Callable[[Any], Hashable]


def _is_ordinary(summariser: Summariser, x: Any) -> bool:
    return summariser is summarise and is_strided(x) and not x.data_ptr() % ALIGNMENT


class Signature:
    """Arguments that it `matches` have the same summaries. The converse may fail.

    PyTorch compares the ordinary tensors, in one call.
    """

    def __init__(
        self, summarisers: Sequence[Summariser], arguments: Sequence[Any]
    ) -> None:
        self._are_ordinary = list(map(_is_ordinary, summarisers, arguments))
        self._are_other = list(map(operator.not_, self._are_ordinary))
        self._summarisers = list(itertools.compress(summarisers, self._are_other))
        self._summaries = self._summarise_others(arguments)
        self._guards = TensorGuards(
            *itertools.compress(arguments, self._are_ordinary),
            dynamic_dims_sizes=None,
            dynamic_dims_strides=None,
        )

    def _summarise_others(self, arguments: Sequence[Any]) -> list[Hashable]:
        others = itertools.compress(arguments, self._are_other)
        return list(map(operator.call, self._summarisers, others))

    def matches(self, arguments: Sequence[Any]) -> bool:
        tensors = tuple(itertools.compress(arguments, self._are_ordinary))
        return (
            self._guards.check(*tensors)
            and math.gcd(ALIGNMENT, *map(torch.Tensor.data_ptr, tensors)) == ALIGNMENT
            and self._summarise_others(arguments) == self._summaries
        )
