"""What each release wrote and offered, from test/frozen."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import warpfold
from surface import list_surface
from warpfold._capi import PACKAGE
from warpfold._compiler import default_target, evaluate
from warpfold._tensors import Arguments

RELEASES = sorted((Path(__file__).parents[1] / "frozen").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def load_values(release, name):
    with np.load(release / f"{name}.npz") as values:
        return [
            [values[key] for key in values if key.startswith(role)]
            for role in ("input", "output")
        ]


def assert_gives_known_values(function, release, name):
    inputs, expected = load_values(release, name)
    results = function(*inputs)
    results = results if isinstance(results, tuple | list) else [results]
    for i, (actual, wanted) in enumerate(zip(results, expected, strict=True)):
        np.testing.assert_allclose(
            actual, wanted, rtol=1e-5, atol=1e-5, err_msg=f"output {i}", strict=True
        )


@pytest.mark.parametrize("file", ["ops.mlir", "network.mlir", "imported.mlirbc"])
def test_a_source(any_runner, release, file):
    source = release / file
    if any_runner.name == "interpreter":
        assert_gives_known_values(lambda *x: evaluate(source, *x), release, source.stem)
    else:
        module = warpfold.compile(source, target=any_runner.target)
        assert_gives_known_values(module, release, source.stem)


def test_the_imported_source_is_bytecode_of_version_4(release):
    assert (release / "imported.mlirbc").read_bytes().startswith(b"ML\xefR\x09")


@pytest.mark.parametrize("target", ["host", "sm_80", "sm_90a"])
def test_a_module_loads(release, target):
    module = warpfold.load(release / f"network.{target}.wfm")
    assert module.target == target
    inputs, (expected,) = load_values(release, "network")
    (output,) = module._infer(Arguments(inputs, "input"))
    assert tuple(output.shape[: output.ndim]) == expected.shape


@pytest.mark.parametrize("target", ["host", "cuda-sm_80", "cuda-sm_90a"])
def test_a_module_runs(release, target):
    target = target.removeprefix("cuda-")
    if target != "host" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if target == "sm_90a" and default_target() != target:
        pytest.skip("needs an H100")
    module = warpfold.load(release / f"network.{target}.wfm")
    for _ in range(3):
        assert_gives_known_values(module, release, "network")


def test_a_tuning_file(release, tmp_path):
    tuning = Path(shutil.copy(release / "network.tuning", tmp_path))
    _, *records = tuning.read_text().splitlines()
    module = warpfold.compile(release / "network.mlir", target="host", tuning=tuning)
    assert_gives_known_values(module, release, "network")

    warpfold.compile(
        release / "imported.mlirbc", target="host", autotune=True, tuning=tuning
    )
    assert set(records) < set(tuning.read_text().splitlines()[1:])


@pytest.mark.skipif(
    not (PACKAGE / "bin/warpfold-opt").exists(), reason="needs a build folder"
)
def test_the_surface_has_only_grown(release):
    def unplace(line):
        """New keywords come before `**kwargs`, and no caller can tell."""
        return re.sub(r" \d+: \*\*", " **", line)

    current = set(map(unplace, list_surface()))
    frozen = (release / "surface.txt").read_text().splitlines()
    assert [line for line in frozen if unplace(line) not in current] == []
