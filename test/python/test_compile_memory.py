"""Weights are passed by reference, so compiling takes little more than they do."""

import pytest

from bench import memory


@pytest.mark.parametrize(
    ("route", "layers", "multiple"),
    [
        # A weight is in memory twice while it is rewritten.
        ("tool", 1, 2.5),
        ("tool-external-f16", 4, 1.6),
        ("python-external", 4, 1.6),
        ("freeze", 4, 2.5),
    ],
)
def test_the_peak_grows_by_little_more_than_the_weights(route, layers, multiple):
    # The difference leaves out what the compiler takes for any model.
    (few, least), (many, peak) = (memory.measure(route, n, layers) for n in (40, 200))
    assert peak - least <= multiple * (many - few)
