"""Lets a forked child drop what the threads of its parent were using."""

import os
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_repairs: weakref.WeakKeyDictionary[Any, Callable[[Any], None]]
_repairs = weakref.WeakKeyDictionary()


def repair_in_child(owner: T, repair: Callable[[T], None]) -> None:
    """Calls `repair(owner)` after each fork, for as long as the owner lives."""
    _repairs[owner] = repair


def _repair_all() -> None:
    for owner, repair in list(_repairs.items()):
        repair(owner)


os.register_at_fork(after_in_child=_repair_all)
