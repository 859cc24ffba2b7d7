"""Failed checks and seeds, as Python passes them on from the mock driver."""

import ctypes.util
import json
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from test_faults import needs_mock, on_mock, python

pytestmark = needs_mock

SCHEMA = Path(__file__).parents[2] / "runtime/Module.fbs"
PRELUDE = """import numpy as np, pytest
from warpfold._context import of_regions
from warpfold._dlpack import DLDataType, Tensor
from warpfold._tensors import Arguments

def load():
    return warpfold.load(PATH)

def enqueue_failure(module, *watchlist):
    x, y = (Tensor([n], DLDataType(1, 8, 1), 0) for n in (4, 16))
    x._bits[:] = 1
    x, y = Arguments([x], "input"), Arguments([y], "output")
    context = module._get_context(0, 0, *watchlist)
    warpfold._capi.runtime().wfContextRun(context.handle, x.array, 1, y.array, 1, 0)

def fails_once(action, message=r"bad index \\(in an earlier run"):
    with pytest.raises(warpfold.Error, match=message):
        action()
    warpfold.check()
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its module copies its input to a flag, and its state to its output."""
    if not shutil.which("flatc") or not ctypes.util.find_library("xxhash"):
        pytest.skip("needs flatc and libxxhash")
    # Each number up to 16 is its own expression.
    exprs = [{"op": "Constant", "lhs": 0, "rhs": 0, "value": n} for n in range(17)]
    one = {"x": 1, "y": 1, "z": 1}

    def tensor(size):
        layout = {"extents": [size], "strides": [1], "alignment": 1}
        return [{"name": "t", "type": "U8", **layout}]

    def copy(source, to, size):
        def argument(kind, storage="Input", scalar=0):
            buffer = {"storage": storage, "index": 0, "offset": 0, "size": size}
            return {"kind": kind, "buffer": buffer, "scalar": scalar}

        buffers = [argument("Buffer", source), argument("Buffer", to)]
        arguments = [*buffers, argument("I64", scalar=size), argument("I32")]
        action = {"grid": one, "arguments": arguments}
        return {"action_type": "Launch", "action": action}

    contents = {
        "target": 1,  # sm_80
        "symbols": [],
        "exprs": exprs,
        "inputs": tensor(4),
        "outputs": tensor(16),
        "images": [{"ptx": ".target sm_80"}],
        "kernels": [{"entry": "add", "label": "add", "block": one}],
        "steps": [copy("Input", "Flags", 4), copy("State", "Output", 16)],
        "checks": ["bad index"],
    }
    path = tmp_path_factory.mktemp("module") / "module.json"
    path.write_text(json.dumps(contents))
    flatc = "flatc", "--binary", "--size-prefixed", SCHEMA, path
    subprocess.run(flatc, cwd=path.parent, check=True)
    payload = path.with_suffix(".bin").read_bytes()
    payload += bytes(-(32 + len(payload)) % 256)
    hash_bytes = ctypes.CDLL(ctypes.util.find_library("xxhash")).XXH3_64bits
    hash_bytes.restype = ctypes.c_uint64
    checksum = hash_bytes(payload, ctypes.c_size_t(len(payload)))
    path = path.with_suffix(".wfm")
    header = struct.pack("<8s3Q", b"WARPFOLD", 2, len(payload), checksum)
    path.write_bytes(header + payload)

    def run(code):
        done = on_mock(*python(f"PATH = {str(path)!r}\n{PRELUDE}{code}"))
        assert done.returncode == 0, done.stderr
        return done.stderr

    return run


def test_each_way_to_hear_of_a_failure(run):
    assert not run("""
module, good, bad = load(), np.zeros(4, "u1"), np.ones(4, "u1")
fails_once(lambda: module(bad), "bad index$")
for action in module.check, warpfold.check, lambda: module(good):
    enqueue_failure(module)
    of_regions.check()
    fails_once(action)
module(good)""")


def test_a_failure_outlives_its_module(run):
    assert not run("""
enqueue_failure(load())
fails_once(warpfold.check)
enqueue_failure(load(), of_regions)
fails_once(of_regions.check)""")
    assert "bad index" in run("enqueue_failure(load())")


def test_a_compiled_function_reports_the_failure_of_any_region(run):
    run("""
import os, torch
os.environ["WARPFOLD_CACHE_MB"] = "0"
double = torch.compile(lambda x: x * 2, backend="warpfold")
double(torch.ones(4))
enqueue_failure(module := load(), of_regions)
fails_once(lambda: double(torch.ones(4)))""")


def test_a_seed_holds_for_old_and_new_contexts(run):
    assert not run("""
def draw(module):
    return module(np.zeros(4, "u1")).view("u8").tolist()

old, new = load(), load()
assert draw(old)[0] != draw(load())[0]
for module in old, new:
    module.seed(-1)
    assert [draw(module), draw(module)] == [[2**64 - 1, 0], [2**64 - 1, 1]]""")
