"""Checks and times attention beside PyTorch's three fused kernels."""

import argparse
import fnmatch
import math
import random
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from .accuracy import Tensors
from .comparison import Function, Inputs, add_options, compare
from .pool import check_options

_BACKENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
}
_TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
# With no peer to go by, the error may be this many times the type's epsilon.
_EPSILONS = {"f16": 2, "bf16": 2, "f32": 32}
_ERROR_OVER_PEERS = 2


def _attend(*inputs: torch.Tensor) -> torch.Tensor:
    return F.scaled_dot_product_attention(*inputs)  # type: ignore[arg-type]


def _attend_with(backend: SDPBackend, *inputs: torch.Tensor) -> torch.Tensor:
    with sdpa_kernel(backend):
        return _attend(*inputs)


@dataclass(frozen=True)
class Attention:
    """The inputs are the result's gradient, Q, K, V and any bias."""

    batch: int
    heads: int
    queries: int
    keys: int
    width: int
    has_bias: bool = False
    has_backward: bool = False
    type: str = "f16"

    @property
    def name(self) -> str:
        extents = self.batch, self.heads, self.queries, self.keys, self.width
        return "x".join(map(str, extents)) + "+bias" * self.has_bias

    @property
    def group(self) -> str:
        return "forward and backward" if self.has_backward else "forward"

    @property
    def operations(self) -> int:
        products = 7 if self.has_backward else 2
        scores = self.batch * self.heads * self.queries * self.keys
        return 2 * products * scores * self.width

    @property
    def function(self) -> Function:
        return _attend

    @property
    def peers(self) -> Mapping[str, Function]:
        return {name: partial(_attend_with, each) for name, each in _BACKENDS.items()}

    def shrink(self) -> "Attention":
        return replace(
            self,
            batch=min(self.batch, 2),
            heads=min(self.heads, 2),
            queries=min(self.queries, 24),
            keys=min(self.keys, 20),
        )

    def make_inputs(self, device: str) -> Inputs:
        draw = partial(torch.randn, dtype=_TYPES[self.type], device=device)
        gradient, *operands = (
            draw(self.batch, length, self.heads, self.width).transpose(1, 2)
            for length in (self.queries, self.queries, self.keys, self.keys)
        )
        if self.has_bias:
            operands.append(draw(1, self.heads, self.queries, self.keys))
        return gradient, *(x.requires_grad_(self.has_backward) for x in operands)

    def run(self, function: Function, inputs: Inputs) -> Tensors:
        gradient, *operands = inputs
        y = function(*operands)
        results = [y.detach()]
        if self.has_backward:
            results += torch.autograd.grad(y, operands, gradient)
        names = "result", "dQ", "dK", "dV", "bias gradient"
        return dict(zip(names, results, strict=False))

    def _slice(self, x: torch.Tensor) -> torch.Tensor:
        """Takes the last head. A bias's gradient sums over the whole batch."""
        return x[:, -1:] if self.has_bias else x[:: max(self.batch - 1, 1), -1:]

    def sample(self, results: Tensors) -> Tensors:
        return {name: self._slice(tensor) for name, tensor in results.items()}

    def compute_expected(self, inputs: Inputs) -> Tensors:
        wide = [
            self._slice(x.detach()).double().requires_grad_(x.requires_grad)
            for x in inputs
        ]
        return self.run(partial(_attend_with, SDPBackend.MATH), wide)

    def limit_error(self, peers: float | None) -> float:
        if peers is None:
            return _EPSILONS[self.type] * torch.finfo(_TYPES[self.type]).eps
        return _ERROR_OVER_PEERS * peers


SHAPES = (
    Attention(64, 12, 197, 197, 64),
    Attention(8, 6, 1370, 1370, 64),
    Attention(4096, 3, 49, 49, 32, has_bias=True),
    Attention(8, 1, 16384, 256, 64),
    Attention(8, 8, 4096, 4096, 40),
    Attention(8, 8, 4096, 77, 40),
    Attention(4, 16, 4096, 4096, 128),
    Attention(4, 1, 4096, 4096, 512),
)


def draw_shapes(count: int, seed: int) -> list[Attention]:
    """A third attend to another sequence. Q has about 2^22 to 2^25 elements."""
    source = random.Random(seed)

    def draw(least: int, most: int) -> int:
        return round(2 ** source.uniform(math.log2(least), math.log2(most)))

    shapes = []
    for _ in range(count):
        width = source.choice([16, 32, 40, 48, 64, 64, 72, 80, 96, 128, 160, 256, 512])
        heads, queries = draw(1, min(16, 2048 // width)), draw(36, 6000)
        keys = draw(16, 2048) if source.random() < 1 / 3 else queries
        batch = math.ceil(draw(1 << 22, 1 << 25) / (heads * queries * width))
        has_bias = max(queries, keys) <= 256 and source.random() < 0.5
        shapes.append(Attention(batch, heads, queries, keys, width, has_bias))
    return shapes


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.attention", description=__doc__)
    add, passes = parser.add_argument, ("forward", "backward")
    add("--shape", nargs="+", default=["*"], metavar="PATTERN", help="such as '8x8x*'")
    add("--pass", nargs="+", choices=passes, default=passes, dest="passes")
    add("--type", choices=_TYPES, default="f16")
    add("--random", type=int, metavar="N", help="draws N shapes in place of the list")
    add("--seed", type=int, default=0, help="for --random")
    add_options(parser, list(_BACKENDS))
    args = parser.parse_args()
    known = SHAPES if args.random is None else draw_shapes(args.random, args.seed)
    shapes = [
        shape.shrink() if args.shrink else shape
        for shape in known
        if any(fnmatch.fnmatch(shape.name, pattern) for pattern in args.shape)
    ]
    if not shapes:
        parser.error(f"no shape matches; there are {', '.join(s.name for s in known)}")
    check_options(parser, args)
    problems = [
        replace(shape, has_backward=name == "backward", type=args.type)
        for name in args.passes
        for shape in shapes
    ]
    return compare(problems, args)


if __name__ == "__main__":
    sys.exit(main())
