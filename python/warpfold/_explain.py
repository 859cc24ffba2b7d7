"""`warpfold.explain`, which imports PyTorch only when it is called."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._torch.planner import Fallback


def explain(
    model: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> "list[Fallback]":
    """Lists what `torch.compile(model, backend="warpfold")` leaves to PyTorch.

    Each entry has an `op`, a `reason` and a `place`. This calls the model once, in
    PyTorch, and drops all that `torch.compile` has traced so far.
    """
    from ._torch import inspection

    return inspection.explain(model, *args, **kwargs)
