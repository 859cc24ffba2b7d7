"""Writes Markdown tables."""

import statistics
from collections.abc import Iterable, Sequence


def format_cell(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style)


def format_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def format_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(heading) - 1)]
    return "\n".join(map(format_row, (heading, rule, *rows)))


def format_means(
    title: str, groups: Iterable[tuple[str, Sequence[float | None]]]
) -> str:
    """Summarises groups of speed-ups, in which None is a case that has none."""
    rows = []
    for name, speedups in groups:
        if known := list(filter(None, speedups)):
            mean, count = statistics.geometric_mean(known), len(speedups)
            rows.append(
                [name, f"{len(known)}/{count}", f"{mean:.2f}", f"{min(known):.2f}"]
            )
    return (
        format_table([title, "compared", "geometric mean", "worst"], rows)
        if rows
        else ""
    )
