"""Reads and writes the weights of a target in Weights.def."""

import re
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "lib/Codegen/Tuning/Weights.def"
# Its weights serve every target that has none of its own.
BASE_TARGET = "sm_90a"

_WEIGHT = re.compile(r"^WEIGHT\((\w+), (\S+)\)$", re.M)


def _match_refitted(target: str) -> re.Pattern[str]:
    return re.compile(rf'^REFITTED\("{re.escape(target)}", (\w+), (\S+)\)\n', re.M)


def read_weights(text: str, target: str) -> dict[str, float]:
    found = _WEIGHT.findall(text) + _match_refitted(target).findall(text)
    return {name: float(value) for name, value in found}


def replace_weights(text: str, target: str, weights: dict[str, float]) -> str:
    """Leaves the lines of the weights that have not changed as they are."""
    base = read_weights(text, BASE_TARGET)
    changed = {
        name: f"{value:.4g}"
        for name, value in weights.items()
        if f"{value:.4g}" != f"{base[name]:.4g}"
    }
    if target == BASE_TARGET:
        return _WEIGHT.sub(lambda m: f"WEIGHT({m[1]}, {changed.get(m[1], m[2])})", text)
    lines = (f'REFITTED("{target}", {name}, {v})\n' for name, v in changed.items())
    head, undefine, tail = _match_refitted(target).sub("", text).partition("\n#undef")
    return head + "".join(lines) + undefine + tail
