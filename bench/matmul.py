"""Checks and times the matmuls of the suites' models beside cuBLAS."""

import argparse
import fnmatch
import itertools
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F

from .accuracy import Tensors
from .comparison import Function, Inputs, add_options, compare
from .pool import check_options

# A layer's batch axes if it has any, then its rows, inputs and outputs.
LAYERS = {
    "vit_qkv": (12608, 768, 2304),
    "vit_projection": (12608, 768, 768),
    "vit_up": (12608, 768, 3072),
    "vit_down": (12608, 3072, 768),
    "vit_b1_up": (197, 768, 3072),
    "vit_b1_down": (197, 3072, 768),
    "vit_scores": (768, 197, 64, 197),
    "swin_qkv": (200704, 96, 288),
    "swin_down": (200704, 384, 96),
    "swin_deep_up": (12544, 384, 1536),
    "swin_scores": (12288, 49, 32, 49),
    "segformer_up": (131072, 64, 256),
    "segformer_keys": (2048, 320, 320),
    "rt_detr_values": (67200, 256, 256),
    "diffusion_up": (32768, 320, 2560),
    "diffusion_down": (2048, 5120, 1280),
    "diffusion_text": (616, 768, 1280),
    "diffusion_time": (8, 1280, 1280),
    "raft_correlation": (4, 4608, 256, 4608),
    "classifier": (64, 2048, 1000),
}
FORMS = "forward", "input_grad", "weight_grad"
EPILOGUES = "none", "gelu"

_TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
# With no peer to go by, the error may be this many times the type's epsilon.
_EPSILONS = {"f16": 1, "bf16": 1, "f32": 32}
_ERROR_OVER_PEER = 1.5
_SAMPLED_ROWS = 512


def _multiply(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return left @ right


def _activate(
    left: torch.Tensor, right: torch.Tensor, bias: torch.Tensor
) -> torch.Tensor:
    add_product = torch.addmm if left.ndim == 2 else torch.baddbmm
    return F.gelu(add_product(bias, left, right))


@dataclass(frozen=True)
class Matmul:
    """A layer's weights are outputs by inputs, as in `torch.nn.Linear`."""

    layer: str
    extents: tuple[int, ...]
    form: str
    type: str
    epilogue: str

    @property
    def name(self) -> str:
        return f"{self.layer} {'x'.join(map(str, self.extents))}"

    @property
    def group(self) -> str:
        return f"{self.type} {self.form}{' + GELU' * (self.epilogue == 'gelu')}"

    @property
    def operations(self) -> int:
        return 2 * math.prod(self.extents)

    @property
    def function(self) -> Function:
        return _activate if self.epilogue == "gelu" else _multiply

    @property
    def peers(self) -> Mapping[str, Function]:
        return {"eager": self.function}

    def make_inputs(self, device: str) -> Inputs:
        *batch, rows, inputs, outputs = self.extents
        draw = partial(torch.randn, dtype=_TYPES[self.type], device=device)
        if self.form == "forward":
            left, right = draw(*batch, rows, inputs), draw(*batch, outputs, inputs).mT
        elif self.form == "input_grad":
            left, right = draw(*batch, rows, outputs), draw(*batch, outputs, inputs)
        else:
            left, right = draw(*batch, rows, outputs).mT, draw(*batch, rows, inputs)
        # This keeps the sums near one, where GELU bends.
        right *= right.shape[-2] ** -0.5
        bias = [draw(right.shape[-1])] if self.epilogue == "gelu" else []
        return left, right, *bias

    def run(self, function: Function, inputs: Inputs) -> Tensors:
        return {"result": function(*inputs)}

    def _slice(self, x: torch.Tensor) -> torch.Tensor:
        """Takes rows from all over a matrix, down to the last."""
        rows = x.shape[-2]
        step = max(rows // _SAMPLED_ROWS, 1) | 1
        return x[..., (rows - 1) % step :: step, :]

    def sample(self, results: Tensors) -> Tensors:
        return {"result": self._slice(results["result"])}

    def compute_expected(self, inputs: Inputs) -> Tensors:
        left, *rest = inputs
        return self.run(self.function, [x.double() for x in (self._slice(left), *rest)])

    def limit_error(self, peers: float | None) -> float:
        if peers is None:
            return _EPSILONS[self.type] * torch.finfo(_TYPES[self.type]).eps
        return _ERROR_OVER_PEER * peers


def _shrink(extents: tuple[int, ...]) -> tuple[int, ...]:
    limits = (2, 40, 32, 24)[-len(extents) :]
    return tuple(map(min, extents, limits))


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.matmul", description=__doc__)
    add = parser.add_argument
    add("--layer", nargs="+", default=["*"], metavar="PATTERN", help="such as 'vit*'")
    add("--form", nargs="+", choices=FORMS, default=FORMS)
    add("--type", nargs="+", choices=_TYPES, default=["f16", "f32"])
    add("--epilogue", nargs="+", choices=EPILOGUES, default=EPILOGUES)
    add_options(parser, ["eager"])
    args = parser.parse_args()
    for pattern in args.layer:
        if not fnmatch.filter(LAYERS, pattern):
            parser.error(f"no layer matches {pattern!r}; there are {', '.join(LAYERS)}")
    check_options(parser, args)
    kinds = itertools.product(args.type, args.epilogue, args.form)
    problems = [
        Matmul(
            layer, _shrink(extents) if args.shrink else extents, form, type, epilogue
        )
        for type, epilogue, form in kinds
        for layer, extents in LAYERS.items()
        if any(fnmatch.fnmatch(layer, pattern) for pattern in args.layer)
    ]
    return compare(problems, args)


if __name__ == "__main__":
    sys.exit(main())
