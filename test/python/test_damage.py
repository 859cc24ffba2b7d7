"""Files that were cut short or had bits flipped on their way."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

import warpfold
from harness import run_tool
from warpfold._compiler import emit

TESTS = Path(__file__).parents[1]
HEADER_BYTES = 32


@pytest.fixture(scope="module")
def module():
    return emit(TESTS / "Tools/Inputs/transpose.mlir", target="host")


def flip(data, bit):
    damaged = bytearray(data)
    damaged[bit // 8] ^= 1 << bit % 8
    return bytes(damaged)


def test_every_damaged_byte_of_a_module_is_refused(module):
    for at in range(len(module)):
        with pytest.raises(warpfold.Error, match=r"cut short|not a Warpfold module"):
            warpfold.Module(module[:at])
        for bit in range(8) if at < HEADER_BYTES else [at % 8]:
            with pytest.raises(warpfold.Error, match="module"):
                warpfold.Module(flip(module, 8 * at + bit))


@pytest.mark.seeds(1)
def test_the_runner_refuses_a_damaged_module(module, seed, tmp_path):
    rng, path, output = random.Random(seed), tmp_path / "m.wfm", tmp_path / "y.npy"
    # Each field of the header, then the payload.
    ends = [*range(0, HEADER_BYTES + 1, 8), len(module)]
    places = [*map(rng.randrange, ends[:-1], ends[1:])]
    cut = [module[:at] for at in [0, *places, -1]]
    for data in cut + [flip(module, 8 * at + rng.randrange(8)) for at in places]:
        path.write_bytes(data)
        result = run_tool("warpfold-run", path, f"--output={output}")
        assert result.returncode == 1
        assert result.stderr.startswith(f"warpfold-run: error: {path}: ")
        assert not output.exists()
    path.write_bytes(module)
    assert run_tool("warpfold-run", path).returncode == 0


@pytest.mark.seeds(1)
def test_no_damaged_model_ends_in_a_signal_or_a_hang(seed, tmp_path):
    count, script = 500, TESTS / "fuzz/damage_onnx.py"
    command = [sys.executable, script, tmp_path, f"--seed={seed}", f"--count={count}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{tmp_path}/damaged.onnx: {result.stderr}"
    outcomes = result.stdout.splitlines()
    refusals = [line for line in outcomes if line != "compiled"]
    assert count / 2 < len(refusals) < len(outcomes) == count
    assert all("damaged.onnx: error: " in line for line in refusals)
