"""Writes the results as tables and a chart."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..accuracy import format_errors
from ..tables import format_cell, format_means, format_table
from .models import SUITES
from .tasks import REFERENCE, ROUTES, Result

_BARS = {
    "warpfold": ("Warpfold, torch.compile", "#1f6fb2"),
    "onnx": ("Warpfold, ONNX", "#7db4e0"),
    "max-autotune": ("Inductor, max-autotune", "#808080"),
    "eager": ("PyTorch eager", "#c4c4c4"),
}

# A suite and a model.
Key = tuple[str, str]


def _describe_mode(result: Result) -> str:
    names = ", ".join(result.fallbacks)
    return f"not strict, as PyTorch runs {names}" if names else "strict"


def format_progress(result: Result) -> str:
    """Returns a line for a result that is ready or final."""
    parts = []
    if result.status == "ready":
        parts.append(f"compiled in {result.compile_s or 0:.1f} s")
        if result.route == "warpfold":
            parts.append(_describe_mode(result))
    else:
        times = {"graph": result.graph_us, "call": result.call_us}
        parts += (f"{name} {us:.0f} us" for name, us in times.items() if us)
        if result.errors:
            parts.append(f"error {format_errors(result.errors)}")
        parts += filter(None, [result.status, result.note])
    return f"{result.suite}, {result.model}, {result.route}: {', '.join(parts)}"


class Report:
    def __init__(self, results: Sequence[Result]) -> None:
        self._results = {((r.suite, r.model), r.route): r for r in results}
        self._keys = list(dict.fromkeys(key for key, _ in self._results))
        self._routes = [x for x in ROUTES if any(r.route == x for r in results)]
        is_tuned = "max-autotune" in self._routes and "inductor" not in self._routes
        self._baseline = "max-autotune" if is_tuned else "inductor"
        self._baseline_name = "Inductor's max-autotune" if is_tuned else "Inductor"
        self._rivals = [route for route in self._routes if route != self._baseline]

    def _get_speedup(self, key: Key, route: str) -> float | None:
        """Both sides are judged by their calls, if either has no graph."""
        base, result = (self._results.get((key, r)) for r in (self._baseline, route))
        if not (base and result and base.status == result.status == "ok"):
            return None
        if SUITES[key[0]][0].judged_by == "graph" and base.graph_us and result.graph_us:
            return base.graph_us / result.graph_us
        return (
            base.call_us / result.call_us if base.call_us and result.call_us else None
        )

    def _format_cells(
        self, title: str, routes: Sequence[str], describe: Callable[[Result], str]
    ) -> str:
        heading = [title, *("eager's own" if r == REFERENCE else r for r in routes)]
        rows = []
        for key in self._keys:
            results = [self._results.get((key, route)) for route in routes]
            cells = [describe(result) if result else "" for result in results]
            if any(cells):
                rows.append([", ".join(key), *cells])
        return format_table(heading, rows) if rows else ""

    def _format_field(self, title: str, field: str, style: str = ".0f") -> str:
        return self._format_cells(
            title, self._routes, lambda r: format_cell(vars(r)[field], style)
        )

    def _format_speedups(self) -> list[str]:
        def format_speedup(r: Result) -> str:
            return format_cell(self._get_speedup((r.suite, r.model), r.route), ".2f")

        title = f"Speed-up over {self._baseline_name}"
        groups = [
            (
                f"{suite}, {route}",
                [
                    self._get_speedup(key, route)
                    for key in self._keys
                    if key[0] == suite
                ],
            )
            for suite in SUITES
            for route in self._rivals
        ]
        each = self._format_cells(title, self._rivals, format_speedup)
        return [each, format_means(title, groups)]

    def _list_notes(self) -> list[str]:
        notes = []
        for r in self._results.values():
            name = f"- {r.suite}, {r.model}, {r.route}"
            if r.route == "warpfold" and r.compile_s is not None:
                notes.append(f"{name}: {_describe_mode(r)}")
            if r.note:
                notes.append(f"{name}: {r.status}: {r.note}")
        return notes

    def format(self) -> str:
        """Returns Markdown. A wrong result has no speed-up."""
        checked = [*self._routes, REFERENCE]
        parts = [
            self._format_cells("Error", checked, lambda r: format_errors(r.errors)),
            self._format_field("Compile, s", "compile_s", ".1f"),
            self._format_field("Load, ms", "load_ms"),
            self._format_field("Peak memory, MB", "peak_mb"),
            self._format_field("Call, µs", "call_us"),
            self._format_field("Graph, µs", "graph_us"),
            *self._format_speedups(),
            "\n".join(self._list_notes()),
        ]
        return "\n\n".join(filter(None, parts)) + "\n"

    def draw(self, title: str, path: Path) -> None:
        """Draws nothing unless the baseline and another route were timed."""
        if self._baseline not in self._routes or not self._rivals:
            return
        # It takes seconds to import.
        from matplotlib.figure import Figure

        labels = [", ".join(key) for key in self._keys]
        height = 0.8 / len(self._rivals)
        inches = 1.4 + len(labels) * (0.1 + 0.15 * len(self._rivals))
        figure = Figure((8, inches), layout="constrained")
        axes = figure.subplots()
        for place, route in enumerate(self._rivals):
            speedups = [self._get_speedup(key, route) for key in self._keys]
            rows = [row - 0.4 + (place + 0.5) * height for row in range(len(labels))]
            label, colour = _BARS[route]
            widths = [speedup or 0 for speedup in speedups]
            bars = axes.barh(rows, widths, height, label=label, color=colour)
            texts = [format_cell(speedup, ".2f") or "no result" for speedup in speedups]
            axes.bar_label(bars, texts, padding=3, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.8, label=self._baseline_name)
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(labels) - 0.5, -0.5)
        axes.margins(x=0.08)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_xlabel(f"speed-up over {self._baseline_name}")
        axes.set_title(title)
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
        figure.savefig(path, dpi=120)
