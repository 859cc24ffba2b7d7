"""Measures how far results are from a wider reference."""

from collections.abc import Mapping

import torch

Tensors = Mapping[str, torch.Tensor]


def measure_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """Returns the root mean square of the difference, over that of `expected`."""
    if actual.shape != expected.shape:
        shapes = f"{tuple(actual.shape)}, not {tuple(expected.shape)}"
        raise ValueError(f"the result has the shape {shapes}")
    # A gradient's squares may be too small for f32.
    norms = [
        torch.linalg.vector_norm(x, dtype=torch.float64)
        for x in (actual - expected, expected)
    ]
    return float(norms[0] / norms[1])


def measure_errors(actual: Tensors, expected: Tensors) -> dict[str, float]:
    return {
        name: measure_error(actual[name], tensor.to(actual[name].device))
        for name, tensor in expected.items()
    }


def judge(errors: Mapping[str, float], limits: Mapping[str, float]) -> dict[str, str]:
    """Returns a result's final status, with a note if it is wrong. NaN always is."""
    for name, error in errors.items():
        if not error <= limits[name]:
            note = f"its {name}'s error is {error:.1e}, over {limits[name]:.1e}"
            return {"status": "wrong", "note": note}
    return {"status": "ok"}


def format_errors(errors: Mapping[str, float]) -> str:
    return " ".join(f"{error:.1e}" for error in errors.values())
