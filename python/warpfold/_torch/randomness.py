"""Makes a graph's random ops pure functions of seeds, which it draws once a call.

The seeds come from PyTorch's generator, so they follow `torch.manual_seed` and are
fresh in each replay of a CUDA graph. The backward pass computes a mask again from
its seed.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .._builder import Builder
from .._cache import compile_cached
from .._compiler import default_target
from .formula import compute_type
from .graph import DTYPES
from .layouts import find_order
from .nodes import insert, is_backward

aten = torch.ops.aten

Tensor = torch.Tensor


def draw_seeds(count: int, device: torch.device) -> Tensor:
    return torch.randint(-(2**63), 2**63 - 1, [count], device=device)


@torch.library.custom_op("warpfold::random", mutates_args=())
def random(
    seeds: Tensor | None,
    position: int,
    distribution: str,
    shape: Sequence[int],
    order: Sequence[int],
    dtype: torch.dtype,
    device: torch.device,
    bounds: Sequence[int],
) -> Tensor:
    """A `wf.random` from one of the seeds, with these axes from the slowest in memory.

    This body runs only where no region can, and must give the same numbers.
    """
    seed = draw_seeds(1, device)[0] if seeds is None else seeds[position]
    builder, word = Builder(), (DTYPES[torch.int64], ())
    operands = [builder.add_input(word, {}), builder.add_input(word, {})]
    attributes: dict[str, Any] = dict(zip(("low", "high"), bounds, strict=False))
    attributes |= {"distribution": distribution, "type": DTYPES[dtype]}
    attributes["shape"] = [shape[axis] for axis in order]
    builder.add_output(builder.add_op("random", operands, attributes))
    target = default_target(device.index) if device.type == "cuda" else "host"
    y = torch.empty_permuted(shape, [*order], dtype=dtype, device=device)
    compile_cached(builder, target=target)(seed, seed * 0, out=y.permute(*order))
    return y


random.register_fake(
    lambda _, __, ___, shape, order, dtype, device, ____: torch.empty_permuted(
        shape, order, dtype=dtype, device=device
    )
)

_RANDOM = random._opoverload


def _draw(distribution: str, like: Tensor, dtype: torch.dtype, *bounds: int) -> Tensor:
    order = find_order(like)
    y: Tensor = _RANDOM(
        None, 0, distribution, like.shape, order, dtype, like.device, bounds
    )
    return y


def _uniform(y: Tensor, low: float = 0, high: float = 1) -> Tensor:
    if (low, high) == (0, 1):
        return _draw("uniform", y, y.dtype)
    spread = _draw("uniform", y, compute_type(y.dtype)) * (high - low) + low
    # Rounding must not reach the open end.
    return torch.where(spread.to(y.dtype) == high, low, spread.to(y.dtype))


def _normal(y: Tensor, mean: float = 0, deviation: float = 1) -> Tensor:
    return (_draw("normal", y, compute_type(y.dtype)) * deviation + mean).to(y.dtype)


def _exponential(y: Tensor, rate: float = 1) -> Tensor:
    """It is never zero, whose logarithm a Gumbel's noise would take."""
    unit = _draw("uniform", y, compute_type(y.dtype))
    unit = unit.clamp_min(torch.finfo(unit.dtype).eps / 2)
    return ((-unit).log1p() / -rate).to(y.dtype).clamp_min(torch.finfo(y.dtype).tiny)


def _bernoulli(y: Tensor, probability: float) -> Tensor:
    return (_draw("uniform", y, torch.float32) < probability).to(y.dtype)


def _integers(y: Tensor, low: int, high: int) -> Tensor:
    return _draw("uniform", y, torch.int64, low, high).to(y.dtype)


def draw_kept(like: Tensor, share: float) -> Tensor:
    """The mask of a dropout that drops this share."""
    return _draw("uniform", like, torch.float32) >= share


def _dropout(x: Tensor, share: float, is_training: bool | None) -> Any:
    if is_training is False or not (_is_drawable(x) and 0 < share < 1):
        return NotImplemented
    is_kept = draw_kept(x, share)
    return x * is_kept * (1 / (1 - share)), is_kept


def _is_drawable(y: Tensor) -> bool:
    is_plain = y.layout is torch.strided and y.device.type in ("cpu", "cuda")
    return is_plain and y.dtype in DTYPES and not y.is_nested


def _filling(
    allocate: Callable[..., Tensor],
    fill: Callable[..., Tensor | None],
) -> Callable[..., Any]:
    """`allocate` takes the op's arguments, and `fill` its result and then those."""

    def decompose(*args: Any, generator: object = None, **options: Any) -> Any:
        if generator is not None or options.get("pin_memory"):
            return NotImplemented
        y = allocate(*args, **options)
        filled = fill(y, *args) if _is_drawable(y) else None
        return NotImplemented if filled is None else filled

    return decompose


def _sized(*args: Any, **options: Any) -> Tensor:
    return torch.empty(args[-1], **options)


def _sized_integers(*args: Any, **options: Any) -> Tensor:
    return _sized(*args, **options | {"dtype": options.get("dtype") or torch.int64})


def _like(x: Tensor, *_: object, **options: Any) -> Tensor:
    return torch.empty_like(x, **options)


def _try_integers(y: Tensor, *bounds: Any) -> Tensor | None:
    low, high = (0, *bounds)[-2:]
    is_fixed = isinstance(low, int) and isinstance(high, int)
    is_integral = not y.is_floating_point() and y.dtype != torch.bool
    fits = (
        is_integral
        and is_fixed
        and torch.iinfo(y.dtype).min <= low < high <= torch.iinfo(y.dtype).max
    )
    return _integers(y, low, high) if fits else None


def _if(condition: Callable[..., bool], fill: Callable[..., Tensor]) -> Any:
    """PyTorch is left to refuse numbers that are out of range."""
    return lambda y, _, *numbers: fill(y, *numbers) if condition(*numbers) else None


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.native_dropout.default: _dropout,
    aten.rand.default: _filling(_sized, lambda y, _: _uniform(y)),
    aten.rand_like.default: _filling(_like, lambda y, _: _uniform(y)),
    aten.randn.default: _filling(_sized, lambda y, _: _normal(y)),
    aten.randn_like.default: _filling(_like, lambda y, _: _normal(y)),
    aten.randint.default: _filling(
        _sized_integers, lambda y, *args: _try_integers(y, *args[:-1])
    ),
    aten.randint_like.default: _filling(
        _like, lambda y, _, *bounds: _try_integers(y, *bounds)
    ),
    aten.uniform.default: _filling(
        _like, _if(lambda low=0, high=1: 0 <= high - low < math.inf, _uniform)
    ),
    aten.normal_functional.default: _filling(
        _like, _if(lambda _=0, deviation=1: deviation >= 0, _normal)
    ),
    aten.exponential.default: _filling(
        _like, _if(lambda rate=1: rate > 0, _exponential)
    ),
    aten.bernoulli.p: _filling(_like, _if(lambda p: 0 <= p <= 1, _bernoulli)),
}
DECOMPOSITIONS[aten.randint.low] = DECOMPOSITIONS[aten.randint.default]
DECOMPOSITIONS[aten.randint_like.low_dtype] = DECOMPOSITIONS[aten.randint_like.default]


def seed_draws(module: GraphModule) -> None:
    """Gives each random op a seed, of those that its pass draws for its device."""
    module.graph.eliminate_dead_code()
    groups: dict[object, list[Node]] = {}
    for node in module.graph.find_nodes(op="call_function", target=_RANDOM):
        groups.setdefault((is_backward(node), node.args[6]), []).append(node)
    for nodes in groups.values():
        with module.graph.inserting_before(nodes[0]):
            seeds = insert(nodes[0], draw_seeds, len(nodes), nodes[0].args[6])
        for position, node in enumerate(nodes):
            node.args = seeds, position, *node.args[2:]
    module.recompile()
