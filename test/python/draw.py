"""Random shapes, layouts, windows and samplings."""

import math

import torch

import oracles
from dialect import Padding, Sampling, Window, channels_last
from harness import FLOATS, SIGNED

# Most cases are small. The rest span several blocks and tiles.
_ELEMENT_LIMITS = (500, 5_000, 30_000, 30_000, 120_000)
_MAX_TAPS = 600_000
_COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)


def float_type(rng):
    return rng.choice([*FLOATS, torch.float32, torch.float16])


def extent(rng, limit):
    """Favours extents that fill vectors and tiles, and those that just miss."""
    aligned = rng.choice([4, 8, 16, 32, 64]) * rng.randint(1, 4)
    choices = [aligned, aligned, aligned + rng.choice([-1, 1, 2]), rng.randint(1, 7)]
    n = rng.choice([*choices, rng.randint(1, limit), rng.randint(1, limit)])
    return n if n <= limit else rng.randint(1, limit)


def order(rng, rank):
    """NCHW, NHWC, CHWN or now and then any other."""
    if rank < 2:
        return tuple(range(rank))
    usual = [tuple(range(rank)), channels_last(rank)]
    return rng.choice([*usual * 4, (*range(1, rank), 0), permutation(rng, rank)])


def permutation(rng, rank):
    return tuple(rng.sample(range(rank), rank))


def _image_shape(rng, limit, count):
    while True:
        count_ = count or rng.choice([1, 2, 2, 2, 3])
        longest = {1: 1500, 2: 260, 3: 40}[count_]
        channels = rng.choice([1, 2, 3, 3, 4, 5, 8, 12, 16, 24, 32, 33, 64, 130])
        spatial = [extent(rng, longest) for _ in range(count_)]
        shape = (rng.choice([1, 1, 2, 3, 4, 8]), channels, *spatial)
        if limit / 10 <= math.prod(shape) <= limit:
            return shape


def image(case, draw_attribute, count=None):
    """Returns an NC... shape and an attribute for it, at a bounded cost.

    `draw_attribute(rng, shape)` returns the attribute and the number of taps
    that it takes, or None to ask for another shape.
    """
    rng = case.rng
    limit = rng.choice(_ELEMENT_LIMITS)
    while True:
        shape = _image_shape(rng, limit, count)
        drawn = draw_attribute(rng, shape)
        if drawn and drawn[1] <= _MAX_TAPS:
            return shape if case.batch is None else (case.batch, *shape[1:]), drawn[0]


def _axes(rng, rank):
    spatial = list(range(2, rank))
    if rng.random() < 0.75:
        return spatial
    some = rng.sample(range(1, rank), rng.randint(1, min(rank - 1, 3)))
    return rng.choice([[1], [1, *spatial], some])


def _axis_window(rng):
    """Returns a size, a stride, a dilation and two pads."""
    size = rng.choice([1, 2, 2, 3, 3, 3, 4, 5, 7, rng.randint(6, 24)])
    stride = rng.choice([1, 1, 2, 2, 3, size, size, size + rng.randint(1, 3)])
    dilation = rng.choice([1, 1, 1, 1, 2, 3])
    # Pads as wide as the window make windows with no tap.
    uneven = rng.randint(0, size), rng.randint(0, size)
    pads = rng.choice([(0, 0), (0, 0), (size // 2, size // 2), (0, size // 2), uneven])
    return size, stride, dilation, *pads


def window_cost(shape, window):
    outputs = window.result_shape(shape)
    if min(outputs) < 1:
        return None
    taps = window.taps
    if window.adaptive:
        taps = math.prod(-(-shape[a] // outputs[a]) + 1 for a in window.axes)
    return window, math.prod(outputs) * taps


def sliding_window(rng, shape, axes=None):
    axes = axes or _axes(rng, len(shape))
    along = [_axis_window(rng) for _ in axes]
    if rng.random() < 0.5:
        along = along[:1] * len(axes)
    lists = map(list, zip(*along, strict=True))
    return window_cost(shape, Window(axes, *lists, ceil_mode=rng.random() < 0.25))


def pool_window(rng, shape):
    axes = _axes(rng, len(shape))
    lengths = [shape[axis] for axis in axes]
    match rng.randrange(12):
        case 0:
            return window_cost(shape, Window(axes, lengths))
        case 1:
            return window_cost(shape, Window(axes, adaptive=[1] * len(axes)))
        case 2 | 3:
            sizes = [rng.choice([2, 7, rng.randint(1, n + 3)]) for n in lengths]
            return window_cost(shape, Window(axes, adaptive=sizes))
    return sliding_window(rng, shape, axes)


def scale(rng):
    """These are exact in binary, so that a tie is one in every arithmetic."""
    return rng.choice([0.125, 0.25, 0.5, 0.5, 0.625, 1.0, 1.5, 2.0, 2.0, 2.5, 3.0, 4.0])


def resized(rng, lengths):
    if rng.random() < 0.4:
        factor = scale(rng)
        return [max(int(n * factor), 1) for n in lengths]
    return [extent(rng, rng.choice([n, 3 * n])) for n in lengths]


def sampling_cost(shape, sampling):
    outputs = sampling.result_shape(shape)
    if min(outputs) < 1:
        return None
    width = {"nearest": 1, "linear": 2, "cubic": 4}[sampling.mode]
    taps = math.prod(
        width * (max(shape[axis] / outputs[axis], 1) if sampling.antialias else 1)
        for axis in sampling.axes
    )
    return sampling, math.prod(outputs) * max(taps / 2, 2)


def _has_inexact_tie(shape, sampling):
    """Whether `f64` could fairly put a position on either side of a tie or edge."""
    inexact = "half_pixel_symmetric", "align_corners", "tf_crop_and_resize"
    return (
        sampling.scales
        and sampling.coordinates in inexact
        and (sampling.mode == "nearest" or sampling.roi)
        and any(
            (2 * x).denominator == 1
            for entry, axis in enumerate(sampling.axes)
            if shape[axis] * sampling.scales[entry] % 1
            for x in oracles.sample_positions(sampling, entry, shape[axis])
        )
    )


def sampling(rng, shape, mode):
    axes = _axes(rng, len(shape))
    coordinates = rng.choice(["half_pixel", *_COORDINATES])
    fields = {"mode": mode, "coordinates": coordinates}
    if rng.random() < 0.6:
        fields["sizes"] = resized(rng, [shape[axis] for axis in axes])
    else:
        fields["scales"] = [scale(rng) for _ in axes]
    if mode == "nearest":
        roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        fields["rounding"] = rng.choice(roundings)
    else:
        fields["antialias"] = rng.random() < 0.35
        fields["exclude_outside"] = rng.random() < 0.35
    if mode == "cubic":
        fields["cubic_coefficient"] = rng.choice([None, -0.5, -1.0])
    if coordinates == "tf_crop_and_resize":
        starts = [rng.randint(-2, 4) / 8 for _ in axes]
        fields["roi"] = starts + [rng.randint(3, 10) / 8 for _ in axes]
        fields["extrapolation_value"] = rng.choice([None, 7.0])
    drawn = Sampling(axes, **fields)
    cost = sampling_cost(shape, drawn)
    return None if not cost or _has_inexact_tie(shape, drawn) else cost


def shape(case, rank=None, limit=None):
    """Returns a shape of any rank but 0, which starts with the case's batch."""
    rng = case.rng
    limit = limit or rng.choice(_ELEMENT_LIMITS)
    extents = []
    for left in reversed(range(rank or rng.choice([1, 2, 2, 3, 3, 4, 4, 5]))):
        room = limit // math.prod(extents)
        if left:
            extents.append(extent(rng, max(round(room ** rng.uniform(0.1, 0.8)), 1)))
        else:
            extents.append(rng.choice([extent(rng, room), rng.randint(1, room)]))
    rng.shuffle(extents)
    if case.batch is None:
        return tuple(extents)
    return (case.batch, *(extents[1:] or extents))


def free_axes(case, rank):
    """The axes that an op may change: all but the batch, if the case sets one."""
    return range(case.batch is not None, rank)


def some_axes(case, rank):
    axes = free_axes(case, rank)
    return case.rng.sample(axes, case.rng.randint(1, len(axes)))


def strided_slice(case, shape):
    """Returns the starts, the steps and the shape of a slice."""
    rng = case.rng
    starts, steps, extents = [0] * len(shape), [1] * len(shape), list(shape)
    for axis in some_axes(case, len(shape)):
        n, step = shape[axis], rng.choice([1, 1, 1, 2, 3, -1, -1, -2, 5])
        skipped = min(rng.choice([0, 1, 4, 8, rng.randrange(n)]), n - 1)
        most = (n - 1 - skipped) // abs(step) + 1
        starts[axis], steps[axis] = skipped if step > 0 else n - 1 - skipped, step
        extents[axis] = rng.choice([most, most, extent(rng, most)])
    return starts, steps, extents


def padding(case, shape):
    rng, rank = case.rng, len(shape)
    mode = rng.choice(["constant", "constant", "reflect", "edge", "wrap"])
    begin, end, interior = [0] * rank, [0] * rank, [0] * rank
    for axis in some_axes(case, rank)[:2]:
        # The widest goes round a short axis several times.
        widths = [0, 1, 1, 2, 3, 8, min(3 * shape[axis] + 1, 20)]
        begin[axis], end[axis] = rng.choices(widths, k=2)
        interior[axis] = rng.randint(0, 2)
    is_spread = mode == "constant" and rng.random() < 0.3
    return Padding(mode, begin, end, interior if is_spread else None)


def indices(case, shape, n):
    """Returns indices into n elements: now and then negative, or out of range."""
    dtype = case.rng.choice([torch.int64, torch.int64, torch.int32, *SIGNED])
    low, high = case.rng.choice([(0, n), (-n, n), (0, min(n, 3)), (-n - 2, n + 2)])
    shape = tuple(map(int, shape))
    data = torch.randint(low, high, shape, generator=case.generator)
    if case.rng.random() < 0.3:
        dice = torch.randint(8, shape, generator=case.generator)
        # Only the high half tells the second kind from a right index.
        data = data.where(dice != 0, case.random(shape, dtype)) + (dice == 1) * 2**32
    return data.to(dtype)
