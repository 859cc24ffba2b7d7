"""Fits the compiler's cost model to measured times."""
