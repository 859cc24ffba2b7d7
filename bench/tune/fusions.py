"""Takes graphs apart into fusions, and asks warpfold-opt about their schedules."""

import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from warpfold._capi import PACKAGE

_FUSION = re.compile(
    r"^    %\S+ = wf.fusion [^\n]*? : \((.*?)\) -> (.*?) \{\n(.*?)^    \}", re.S | re.M
)
_REMARK = re.compile(r"remark: (#wf.*?) takes (\S+) us")


def _run_opt(text: str, *options: str) -> subprocess.CompletedProcess[str]:
    command = [str(PACKAGE / "bin" / "warpfold-opt"), "--mlir-disable-threading"]
    return subprocess.run(
        [*command, *options], input=text, text=True, capture_output=True, check=False
    )


@dataclass(frozen=True)
class Estimate:
    """What the compiler expects of a schedule. The time is in microseconds."""

    schedule: str
    time: float


@dataclass(frozen=True)
class Fusion:
    inputs: list[str]
    results: list[str]
    body: str
    target: str

    def source(self, schedule: str | None = None) -> str:
        """Returns a graph of this fusion alone."""
        names = [f"%in{i}" for i in range(len(self.inputs))]
        arguments = map("{}: {}".format, names, self.inputs)
        values = ", ".join(f"%out{i}" for i in range(len(self.results)))
        results = ", ".join(self.results)
        attributes = f"{{schedule = {schedule}}}" if schedule else ""
        return (
            f'module attributes {{wf.device = #wf.device<"{self.target}">}} {{\n'
            f"func.func @main({', '.join(arguments)}) -> ({results}) {{\n"
            f"{values} = wf.fusion {', '.join(names)} {attributes}"
            f" : ({', '.join(self.inputs)}) -> ({results}) {{\n{self.body}}}\n"
            f"return {values} : {results}\n}}\n}}\n"
        )

    def explain(self, schedules: Sequence[str] | None = None) -> list[Estimate]:
        """Returns those of `schedules` that are valid, or else the whole ranking."""
        sources = map(self.source, schedules) if schedules else [self.source()]
        done = _run_opt(
            "// -----\n".join(sources),
            "--split-input-file",
            "--mlir-print-op-on-diagnostic=false",
            "--wf-choose-schedules=explain",
        )
        estimates = [
            Estimate(schedule, float(time))
            for schedule, time in _REMARK.findall(done.stderr)
        ]
        if schedules or not estimates:
            return estimates
        # The rankings of any halves that the compiler tried follow.
        valid = {e.schedule for e in self.explain([e.schedule for e in estimates])}
        return [e for e in estimates if e.schedule in valid]


def find_fusions(graph: str, target: str) -> list[Fusion]:
    """Returns the kernels that the compiler makes of a graph of static shapes."""
    done = _run_opt(
        graph,
        f"--wf-set-device=target={target}",
        "--wf-tensor-pipeline",
        "--wf-chain-convolutions=always",
        "--wf-decompose",
        "--wf-choose-schedules",
        "--mlir-print-local-scope",
    )
    done.check_returncode()
    tensor = re.compile(r"tensor<[^>]*>")
    return [
        Fusion(tensor.findall(inputs), tensor.findall(results), body, target)
        for inputs, results, body in _FUSION.findall(done.stdout)
    ]
