"""Notes what a compiled function leaves to PyTorch, without tracing it again."""

import contextlib
import logging
from collections import Counter
from collections.abc import Iterator

from warpfold._torch.inspection import list_untraced
from warpfold._torch.planner import Fallback


class _Listener(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.ops: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(record.msg, Fallback):
            self.ops.append(record.msg.op)


@contextlib.contextmanager
def noting_fallbacks(lists_untraced: bool = True) -> Iterator[list[str]]:
    """On leaving, the list names what strict mode and `fullgraph` would refuse.

    Without `lists_untraced`, it has only the first.
    """
    logger, listener = logging.getLogger("warpfold"), _Listener()
    level, earlier = logger.level, len(list_untraced())
    names: list[str] = []
    logger.setLevel(logging.DEBUG)
    logger.addHandler(listener)
    # That log compiles each region twice.
    logging.getLogger("warpfold.regions").setLevel(logging.INFO)
    try:
        yield names
    finally:
        logger.removeHandler(listener)
        logger.setLevel(level)
        logging.getLogger("warpfold.regions").setLevel(logging.NOTSET)
    untraced = [fallback.op for fallback in list_untraced()[earlier:]]
    counts = Counter([*listener.ops, *(untraced if lists_untraced else ())])
    names += (f"{op} ({count})" for op, count in counts.items())
