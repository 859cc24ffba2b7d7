"""Weights are passed by reference, so compiling takes little more than they do."""

import pytest

from bench import memory


@pytest.mark.parametrize(
    ("route", "layers"),
    [("tool", 1), ("tool-external-f16", 4), ("python-external", 4), ("freeze", 4)],
)
def test_the_peak_grows_by_little_over_twice_the_weights(route, layers):
    # The difference leaves out what the compiler takes for any model.
    (few, least), (many, peak) = (memory.measure(route, n, layers) for n in (40, 200))
    assert peak - least <= 2.5 * (many - few)
