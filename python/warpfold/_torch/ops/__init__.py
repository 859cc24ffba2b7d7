"""The lowerings of PyTorch's ops. Importing a file registers its own."""

from . import (
    attention,
    conversions,
    elementwise,
    fills,
    indexing,
    movement,
    normalisation,
    pooling,
    products,
    reductions,
    resampling,
)

__all__ = [
    "attention",
    "conversions",
    "elementwise",
    "fills",
    "indexing",
    "movement",
    "normalisation",
    "pooling",
    "products",
    "reductions",
    "resampling",
]
