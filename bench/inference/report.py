"""Writes the results as tables and a chart."""

import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from .pool import Result
from .worker import REFERENCE, ROUTES

_BARS = {
    "warpfold": ("Warpfold, torch.compile", "#1f6fb2"),
    "onnx": ("Warpfold, ONNX", "#7db4e0"),
    "max-autotune": ("Inductor, max-autotune", "#808080"),
    "eager": ("PyTorch eager", "#c4c4c4"),
}


def _cell(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style)


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(heading) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, rule, *rows))


class Report:
    def __init__(self, results: Sequence[Result]) -> None:
        self._results = {(r.model, r.route): r for r in results}
        self._held_out = {r.model: r.held_out for r in results}
        self._routes = [x for x in ROUTES if any(r.route == x for r in results)]
        is_tuned = "max-autotune" in self._routes and "inductor" not in self._routes
        self._baseline = "max-autotune" if is_tuned else "inductor"
        self._baseline_name = "Inductor's max-autotune" if is_tuned else "Inductor"
        self._rivals = [route for route in self._routes if route != self._baseline]

    def _get_speedup(self, model: str, route: str) -> float | None:
        base, result = (self._results.get((model, r)) for r in (self._baseline, route))
        if not (base and result and base.status == result.status == "ok"):
            return None
        return base.us / result.us if base.us and result.us else None

    def _get_speedups(self, route: str, held_out: bool) -> list[float]:
        models = [m for m, flag in self._held_out.items() if flag == held_out]
        return list(filter(None, (self._get_speedup(m, route) for m in models)))

    def _format_means(self) -> str:
        rows = []
        for held_out in sorted(set(self._held_out.values())):
            total = list(self._held_out.values()).count(held_out)
            for route in self._rivals:
                if speedups := self._get_speedups(route, held_out):
                    mean, worst = statistics.geometric_mean(speedups), min(speedups)
                    name = f"{route}, held-out models" if held_out else route
                    count = f"{len(speedups)}/{total}"
                    rows.append([name, count, f"{mean:.2f}", f"{worst:.2f}"])
        title = f"Speed-up over {self._baseline_name}"
        return _table([title, "models", "geometric mean", "worst"], rows)

    def _format_field(
        self, title: str, field: str, style: str, routes: Sequence[str]
    ) -> str:
        heading = [title, *("eager f16" if r == REFERENCE else r for r in routes)]
        rivals = self._rivals if field == "us" else []
        rows = [
            [
                model,
                *(_cell(vars(self._results[model, r])[field], style) for r in routes),
                *(_cell(self._get_speedup(model, r), ".2f") for r in rivals),
            ]
            for model in self._held_out
        ]
        return _table([*heading, *(f"{route}'s speed-up" for route in rivals)], rows)

    def format(self) -> str:
        """Returns Markdown. A wrong result has no speed-up."""
        routes = self._routes
        faults = [
            f"- {r.model}, {r.route}: {r.status}: {r.note}"
            for r in self._results.values()
            if r.status != "ok"
        ]
        parts = [
            self._format_field("Error", "error", ".1e", [*routes, REFERENCE]),
            self._format_field("Compile, s", "compile_s", ".1f", routes),
            self._format_field("Load, ms", "load_ms", ".0f", routes),
            self._format_field("Peak memory, MB", "peak_mb", ".0f", routes),
            self._format_field("Time, µs", "us", ".0f", routes),
            self._format_means(),
            "\n".join(faults),
        ]
        return "\n\n".join(filter(None, parts)) + "\n"

    def draw(self, title: str, path: Path) -> None:
        labels = [f"{m} *" if flag else m for m, flag in self._held_out.items()]
        height = 0.8 / max(len(self._rivals), 1)
        inches = 1.4 + len(labels) * (0.1 + 0.15 * len(self._rivals))
        figure = Figure((8, inches), layout="constrained")
        axes = figure.subplots()
        for place, route in enumerate(self._rivals):
            speedups = [self._get_speedup(model, route) for model in self._held_out]
            rows = [row - 0.4 + (place + 0.5) * height for row in range(len(labels))]
            label, colour = _BARS[route]
            widths = [speedup or 0 for speedup in speedups]
            bars = axes.barh(rows, widths, height, label=label, color=colour)
            texts = [_cell(speedup, ".2f") or "no result" for speedup in speedups]
            axes.bar_label(bars, texts, padding=3, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.8, label=self._baseline_name)
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(labels) - 0.5, -0.5)
        axes.margins(x=0.08)
        axes.spines[["top", "right"]].set_visible(False)
        note = "   (* not tuned on)" if any(self._held_out.values()) else ""
        axes.set_xlabel(f"speed-up over {self._baseline_name}{note}")
        axes.set_title(title)
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
        figure.savefig(path, dpi=120)
