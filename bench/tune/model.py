"""The formulas of lib/Codegen/Tuning/Machine.cpp, in a form that has gradients."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

_MULTIPROCESSORS = 132
_CYCLES_PER_MICROSECOND = 1755
_BYTES_PER_MICROSECOND = 3.0e6
_LAUNCH_MICROSECONDS = 2

# The compiler's search goes wherever the model is too hopeful, so the fit may not
# make free what the samples merely happen to avoid.
BOUNDS = {
    "ReadByte": (0.8, 1),
    "WrittenByte": (0.78, 1),
    "WrittenStream": (0, 200),
    "PartialBurst": (0.3, 32),
    "Arithmetic": (0.05, 1),
    "Indexing": (0.05, 1),
    "Access": (0.05, 1),
    "Line": (0.5, 4),
    "Wavefront": (0.2, 4),
    "SectorLimit": (1, 4),
    "IssueLimit": (0.27, 1),
    "LookupLimit": (0.9, 4),
    "CodeLoss": (0, 6e-5),
}


def _blend(times: Sequence[Tensor], sharpness: Tensor | float) -> Tensor:
    logarithms = torch.stack([*times]).clamp(min=1e-9).log()
    return (torch.logsumexp(logarithms * sharpness, 0) / sharpness).exp()


def estimate(
    work: Mapping[str, Tensor], weights: Mapping[str, Tensor]
) -> tuple[Tensor, Tensor]:
    """Returns microseconds and registers."""

    def weigh(**counts: str) -> Tensor:
        return torch.stack([weights[w] * work[c] for w, c in counts.items()]).sum(0)

    def total(*names: str) -> Tensor:
        return torch.stack([work[name] for name in names]).sum(0)

    blocks, threads = work["blocks"], work["threads"]
    registers = (
        weights["BaseRegisters"]
        + weights["LiveRegister"] * work["liveRegisters"]
        + weights["LoadedRegister"] * work["loadedRegisters"].clamp(max=160)
        + weights["SharedRegister"] * work["sharedRegisters"].clamp(max=300)
        + weights["CodeRegister"] * work["codeSize"].clamp(max=1500)
    )
    spills = (registers / (65536 / threads).clamp(max=255)).clamp(min=1)
    busy = blocks / (blocks / _MULTIPROCESSORS).ceil()
    warps = (threads / 32).ceil()
    limits = [
        (64 / warps).floor(),
        2048 / registers.clamp(min=32) / warps,
        (228 * 1024 / (work["sharedBytes"] + 1024)).floor(),
    ]
    resident = torch.stack(limits).amin(0).clamp(1, 32)
    waves = (blocks / _MULTIPROCESSORS / resident).clamp(min=1)
    instructions = total("arithmetic", "indexing", "accesses")

    memory = weigh(
        ReadByte="readBytes",
        RereadByte="rereadBytes",
        WrittenByte="writtenBytes",
        ReadRun="readRuns",
        WrittenRun="writtenRuns",
        ReadStream="readStreams",
        WrittenStream="writtenStreams",
        SplitBurst="splitBursts",
        PartialBurst="partialSectors",
    ) * (1 + weights["PageLoss"] * work["writtenPages"].clamp(max=300))
    cache = weigh(
        LoadedSector="loadedSectors",
        EvictedSector="evictedSectors",
        StoredSector="storedSectors",
        PartialSector="partialSectors",
    )
    issue = weigh(Arithmetic="arithmetic", Indexing="indexing", Access="accesses")
    latency = weigh(
        Wait="waits", Load="loads", Slice="slices", Barrier="barriers", Chain="chain"
    )
    overlapped = [
        memory / _BYTES_PER_MICROSECOND * _CYCLES_PER_MICROSECOND,
        cache / busy,
        issue * spills**2 / busy,
        weigh(Line="lines", Wavefront="wavefronts") / busy,
        latency * waves,
    ]
    sectors = total("loadedSectors", "evictedSectors", "storedSectors")
    limits = [
        _blend(overlapped, weights["Overlap"]),
        weights["BlockLimit"] * blocks,
        weights["SectorLimit"] * sectors / busy,
        weights["IssueLimit"] * instructions / busy,
        weights["LookupLimit"] * total("lines", "wavefronts") / busy,
    ]
    idleness = (blocks * warps * work["chain"] / instructions).clamp(max=4)
    loss = (
        weights["TailLoss"] * (waves - 1) / waves**2
        + weights["WideBlockLoss"] * threads / 512
        + weights["IdleWarpLoss"] * idleness
        + weights["CodeLoss"] * work["codeSize"]
    )
    cycles = _blend(limits, 8) * (1 + loss)
    return _LAUNCH_MICROSECONDS + cycles / _CYCLES_PER_MICROSECOND, registers
