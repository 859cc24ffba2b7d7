"""Data that shows faults which draws from a standard normal distribution hide."""

import numpy as np


def normal(rng, shape):
    return rng.standard_normal(shape)


def outliers(rng, shape):
    """A quiet field with a few peaks. One is where a sum may take its pivot."""
    data = rng.standard_normal(shape) * 0.01
    flat = data.reshape(-1)
    middle = np.ravel_multi_index([extent // 2 for extent in shape], shape)
    places = [rng.choice([0, middle]), *rng.integers(flat.size, size=rng.integers(3))]
    flat[places] = rng.choice([-1, 1], len(places)) * 10 ** rng.uniform(
        1, 3, len(places)
    )
    return data


def constant_rows(rng, shape):
    """Most rows, or planes, hold one number each, so their variance is zero."""
    span = rng.integers(1, 3)
    outer = (*shape[:-span], *[1] * len(shape[-span:]))
    levels = rng.standard_normal(outer) * 10 ** rng.uniform(0, 4.5)
    return levels + rng.standard_normal(shape) * (rng.random(outer) < 0.25)


def large_mean(rng, shape):
    return rng.choice([-1, 1]) * 10 ** rng.uniform(2, 4) + rng.standard_normal(shape)


def nearly_constant(rng, shape):
    """A white image with a few darker pixels."""
    return 255.0 - (rng.random(shape) < 0.02)


def ties(rng, shape):
    """A few distinct values, which are not round in binary, and zero."""
    return rng.choice([0, *rng.standard_normal(rng.integers(1, 4))], shape)


def masked(rng, shape):
    """Scores with an additive mask, which covers some rows wholly."""
    hidden = (rng.random(shape) < 0.4) | (rng.random((*shape[:-1], 1)) < 0.25)
    return rng.standard_normal(shape) - hidden * rng.choice([1e4, 1e9])


_DRAWERS = {
    drawer.__name__: drawer
    for drawer in (
        normal,
        outliers,
        constant_rows,
        large_mean,
        nearly_constant,
        ties,
        masked,
    )
}
KINDS = tuple(_DRAWERS)


def draw_hard(rng, shape, kind=None):
    """Finite float32 data of one of `KINDS`, which `rng` chooses unless it is given."""
    drawer = _DRAWERS[kind or rng.choice(KINDS)]
    if 0 in shape:
        return np.zeros(shape, np.float32)
    return drawer(rng, tuple(shape) or (1,)).astype(np.float32).reshape(shape)
