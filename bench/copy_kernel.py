"""The floor's kernel. It is in Triton, so that it owes nothing to Warpfold."""

import torch
import triton
import triton.language as tl

# Elements and warps of a block: one or two 16-byte accesses for each thread.
SHAPES = ((512, 4), (1024, 8), (1024, 4))


@triton.jit  # type: ignore[untyped-decorator]
def _kernel(
    target: tl.tensor, source: tl.tensor, length: tl.tensor, block: tl.constexpr
) -> None:
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    inside = offsets < length
    tl.store(target + offsets, tl.load(source + offsets, mask=inside), mask=inside)


def copy(target: torch.Tensor, source: torch.Tensor, block: int, warps: int) -> None:
    length = source.numel()
    grid = (triton.cdiv(length, block),)
    _kernel[grid](target, source, length, block, num_warps=warps)
