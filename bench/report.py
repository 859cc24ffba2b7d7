"""Writes results as a table and a chart."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from .measure import PEERS, Result

COLUMNS = (
    *("name", "family", "mb", "floor", "warpfold", *PEERS),
    *("percent_of_floor", "speedup", "status", "note"),
)
_LINE = "{:24} {:>6} {:>7} {:>8} {:>8} {:>8} {:>8} {:>8} {:>7} {:>7} {}"
HEADING = _LINE.format(
    *("case", "MB", "floor", "warpfold", "eager", "inductor", "fused", "bare"),
    *("% floor", "speedup", ""),
)


def _number(value: float | None, digits: int = 1) -> str:
    return "" if value is None else f"{value:.{digits}f}"


def _ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator and denominator else None


def _percent(result: Result, time: float | None) -> float | None:
    return _ratio(100 * (result.floor or 0), time)


def _speedup(result: Result) -> float | None:
    return _ratio(result.best_peer, result.warpfold)


def format_row(result: Result) -> list[str]:
    """Returns the `COLUMNS`. The speedup is over the best peer."""
    times = result.floor, result.warpfold, *map(result.peers.get, PEERS)
    return [
        result.case.name,
        result.case.family,
        _number(result.bytes / 1e6 or None),
        *map(_number, times),
        _number(_percent(result, result.warpfold)),
        _number(_speedup(result), 2),
        result.status,
        result.note,
    ]


def format_line(result: Result) -> str:
    """Returns a line to print under `HEADING`."""
    name, _, mb, *times, percent, speedup, status, note = format_row(result)
    if status != "ok":
        return f"{name:24} {status}: {note}"
    return _LINE.format(name, mb, *times, percent, speedup, note).rstrip()


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value]
    return statistics.geometric_mean(known) if known else None


def format_summary(results: Sequence[Result]) -> str:
    """Returns a Markdown table of geometric means by family."""
    lines = [
        "| family | right | % of floor | worst | best peer's % | speedup | worst |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for family in dict.fromkeys(result.case.family for result in results):
        members = [result for result in results if result.case.family == family]
        timed = [result for result in members if result.warpfold]
        percents = [_percent(result, result.warpfold) for result in timed]
        speedups = [_speedup(result) for result in timed]
        cells = (
            family,
            f"{len(timed)}/{len(members)}",
            _number(_mean(percents)),
            _number(min(filter(None, percents), default=None)),
            _number(_mean([_percent(result, result.best_peer) for result in timed])),
            _number(_mean(speedups), 2),
            _number(min(filter(None, speedups), default=None), 2),
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def draw_chart(results: Sequence[Result], title: str, path: Path) -> None:
    """Draws each case's percent of the floor, beside its best peer's, and speedup."""
    timed = [result for result in results if result.warpfold]
    figure = Figure((9, 1.3 + 0.2 * len(timed)), layout="constrained")
    axes, ratios = figure.subplots(1, 2, sharey=True)
    for label, colour, offset, times in (
        ("Warpfold", "#1f6fb2", -0.2, [result.warpfold for result in timed]),
        ("best peer", "#b0b0b0", 0.2, [result.best_peer for result in timed]),
    ):
        widths = [_percent(r, time) or 0 for r, time in zip(timed, times, strict=True)]
        rows = [row + offset for row in range(len(timed))]
        axes.barh(rows, widths, 0.4, label=label, color=colour)
    axes.axvline(100, color="black", linewidth=0.8)
    axes.set_yticks(range(len(timed)), [result.case.name for result in timed])
    axes.set_ylim(len(timed), -1)
    axes.set_xlabel("percent of the floor, a copy of the same bytes")

    speedups = [_speedup(result) or 1 for result in timed]
    bars = ratios.barh(range(len(timed)), [s - 1 for s in speedups], 0.6, left=1)
    labels = [_number(_speedup(result), 2) for result in timed]
    ratios.bar_label(bars, labels, padding=3, fontsize=8)
    ratios.axvline(1, color="black", linewidth=0.8)
    ratios.set_xscale("log", base=2)
    ratios.set_xlim(min([1, *speedups]) / 2, max([1, *speedups]) * 2)
    ratios.xaxis.set_major_formatter("{x:g}")
    ratios.set_xlabel("speedup over the best peer")
    figure.suptitle(title)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=120)
