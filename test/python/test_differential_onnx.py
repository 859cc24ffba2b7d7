"""Random ONNX graphs on hard data, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import warpfold
from onnx_models import run, run_in_onnx_runtime
from random_onnx import RandomModel


def find_spread(model, x, expected, rng, rounding):
    """Says how far ONNX Runtime's own result moves when its input is rounded anew."""
    noises = (1 + rounding * rng.standard_normal(x.shape) for _ in range(6))
    results = (run_in_onnx_runtime(model, (x * n).astype("f"))[0] for n in noises)
    return max(np.nan_to_num(np.abs(y - expected), nan=np.inf).max() for y in results)


@pytest.mark.seeds(50)
def test_random_model(runner, seed):
    rng = np.random.default_rng(seed)
    drawn = RandomModel(rng)
    model, x = drawn.finish(), drawn.x
    precision = drawn.choose("f32", "f32", "f16", "bf16")
    print(
        onnx.printer.to_text(model.graph)[:200], *map(onnx.printer.to_text, drawn.nodes)
    )

    expected = run_in_onnx_runtime(model, x)[0]
    try:
        actual, *facts = run(runner, model, x, precision=precision)
    except warpfold.Error as error:
        if precision != "f16" or "overflows f16" not in str(error):
            raise
        # Only data that is itself large may overflow.
        assert np.abs(x).max() > 200
        return

    assert actual.shape == expected.shape
    assert np.isfinite(actual).all()
    assert all(fact.all() for fact in facts)
    rounding = {"f32": 2**-22, "f16": 2**-10, "bf16": 2**-7}[precision]
    allowed = 10 * find_spread(model, x, expected, rng, rounding)
    allowed += max(40 * rounding, 5e-5) * max(np.abs(expected).max(), 1)
    assert np.abs(actual - expected)[np.isfinite(expected)].max(initial=0) <= allowed
