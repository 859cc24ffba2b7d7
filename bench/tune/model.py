"""The formulas of lib/Codegen/Tuning/Machine.cpp, in a form that has gradients."""

import functools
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
    "DepthwiseByte": (0.75, 1),
    "DepthwiseAccess": (0.2, 1),
    "DepthwiseLine": (0.4, 4),
    "DepthwiseWavefront": (0.5, 4),
    "DepthwiseWait": (150, 2000),
}


def _blend(times: Sequence[Tensor], sharpness: Tensor | float) -> Tensor:
    logarithms = torch.stack([*times]).clamp(min=1e-9).log()
    return (torch.logsumexp(logarithms * sharpness, 0) / sharpness).exp()


def _weigh(
    work: Mapping[str, Tensor], weights: Mapping[str, Tensor], /, **counts: str
) -> Tensor:
    return torch.stack([weights[w] * work[c] for w, c in counts.items()]).sum(0)


def _estimate_depthwise(
    work: Mapping[str, Tensor], weights: Mapping[str, Tensor]
) -> Tensor:
    weights = {
        name.removeprefix("Depthwise"): weight
        for name, weight in weights.items()
        if name.startswith("Depthwise")
    }
    weigh = functools.partial(_weigh, work, weights)
    threads, held = work["threads"], work["heldRegisters"]
    blocks = (work["blocks"] / _MULTIPROCESSORS).ceil()
    busy = work["blocks"] / blocks
    warps = (threads / 32).ceil()
    registers = ((held + 23).clamp(64, 256) / 8).ceil()
    limits = [
        blocks,
        (4 * (64 / registers).floor() / warps).floor(),
        (228 * 1024 / (work["sharedBytes"] + 1024)).floor(),
    ]
    resident = torch.stack(limits).amin(0).clamp(1, 16)
    waves = blocks / resident

    size = work["readBytes"] + work["writtenBytes"]
    per_byte = weights["Byte"].lerp(
        weights["CachedByte"], (2 - size / 25e6).clamp(0, 1)
    )
    memory = (
        per_byte * (size + work["rereadBytes"])
        + weigh(Run="readRuns", SplitBurst="splitBursts")
        + weigh(Run="writtenRuns")
    ) * (
        1
        + weights["MarchLoss"] * work["slices"] / (work["slices"] + 4)
        + weights["TileLoss"] * work["codeSize"]
    )
    cache = weigh(
        LoadedSector="loadedSectors",
        EvictedSector="evictedSectors",
        StoredSector="storedSectors",
        PartialSector="partialSectors",
    )
    issue = weigh(Arithmetic="arithmetic", Indexing="indexing", Access="accesses")
    uncached = (work["codeSize"] - weights["CachedCode"]).clamp(min=0)
    latency = weigh(
        Wait="waits", Load="loads", Slice="slices", Barrier="barriers", Chain="chain"
    )
    overlapped = [
        memory / _BYTES_PER_MICROSECOND * _CYCLES_PER_MICROSECOND,
        cache / busy,
        issue * (1 + weights["CodeLoss"] * uncached) / busy,
        weigh(Line="lines", Wavefront="wavefronts") / busy,
        latency * waves.ceil(),
    ]
    growth = ((resident * warps).clamp(min=4) / 16) ** weights["OverlapGrowth"]
    spills = (held / 250 * (threads / 256).clamp(min=1)).clamp(min=1)
    loss = (
        weights["TailLoss"] * (waves - 1) / waves**2
        + weights["WideBlockLoss"] * threads / 512
    )
    cycles = _blend(overlapped, weights["Overlap"] * growth) * spills**4 * (1 + loss)
    return _LAUNCH_MICROSECONDS + cycles / _CYCLES_PER_MICROSECOND


def estimate(
    work: Mapping[str, Tensor], weights: Mapping[str, Tensor]
) -> tuple[Tensor, Tensor]:
    """Returns microseconds and registers, which a depthwise schedule sets itself."""
    times, registers = _estimate_others(work, weights)
    is_depthwise = work["heldRegisters"] > 0
    return (
        _estimate_depthwise(work, weights).where(is_depthwise, times),
        registers.detach().where(is_depthwise, registers),
    )


def _estimate_others(
    work: Mapping[str, Tensor], weights: Mapping[str, Tensor]
) -> tuple[Tensor, Tensor]:
    weigh = functools.partial(_weigh, work, weights)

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
