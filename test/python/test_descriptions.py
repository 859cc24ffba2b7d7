"""What a module says of itself, and tensors by name, from Python and the tools."""

import os
import pty
import re
import subprocess
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warpfold
from harness import run_tool
from onnx_models import parse
from warpfold._capi import PACKAGE

MODEL = """g (float[N,H] x, int64[2] "a=b") => (y, twice) <int64[1] one = {1}> {
    [pick] y = Gather<axis=1>(x, "a=b")
    [join] twice = Concat<axis=1>(x, x, y) }"""
X, INDICES = np.arange(8, dtype="f").reshape(2, 4), np.array([3, 0])


@pytest.fixture
def module(runner, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shapes = {"N": "1..8", "H": "3..64/4"}
    warpfold.compile(parse(MODEL), target=runner.target, shapes=shapes).save("m.wfm")
    return warpfold.load("m.wfm")


def test_the_signature(module):
    assert module.inputs == (("x", "float32", ("N", "H")), ("a=b", "int64", (2,)))
    assert module.symbols == {"N": range(1, 9), "H": range(4, 65, 4)}
    y, twice = module.outputs
    assert y == warpfold.TensorInfo("y", "float32", ("N", 2))
    assert eval(twice.shape[1].replace("/", "//"), {"H": 12}) == 26
    assert "(x: float32[N, H], a=b: int64[2]) -> (y: float32[N, 2]" in repr(module)


def test_a_call_by_name(module):
    named = {"a=b": INDICES}
    assert_array_equal(module(**named, x=X)[0], X[:, INDICES])
    assert_array_equal(module(X, **named)[0], X[:, INDICES])
    for inputs, given, message in [
        ((), {"z": X}, "no input is named 'z'"),
        ((), {"x": X}, "'a=b' is missing"),
        ((X,), {"x": X, **named}, "'x' is given twice"),
    ]:
        with pytest.raises(warpfold.Error, match=message):
            module(*inputs, **given)


def test_the_report_and_the_profile(module):
    report = module.report()
    assert run_tool("warpfold-compile", "m.wfm", "--report").stdout == report
    assert "symbol 'H': 4 to 64, a multiple of 4\ninput 'x': f32[N, H]\n" in report
    assert "checks: 'pick': Gather: an index is out of range" in report
    steps = module.profile(X, **{"a=b": INDICES})
    assert "join" in "".join(step.sources for step in steps)
    for step in steps:
        assert step.label in report
        assert step.seconds > 0
        assert step.bytes_moved > 0


def run(*arguments):
    result = run_tool("warpfold-run", "m.wfm", *arguments)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archives(module, save):
    save(
        "named.npz",
        **{"spare": np.array([None]), "a=b": INDICES, "x": np.asfortranarray(X)},
    )
    save("numbered.npz", X, INDICES)
    for name in "named", "numbered":
        run(f"--input={name}.npz", "--output=all.npz")
        with np.load("all.npz") as outputs:
            assert outputs.files == ["y", "twice"]
            assert_array_equal(outputs["twice"], module(X, INDICES)[1], strict=True)
        assert zipfile.ZipFile("all.npz").testzip() is None


def test_files_by_name(module):
    np.save("lr=1.npy", X)
    np.savez("lone.npz", whatever=INDICES)
    run("--input=a=b=lone.npz", "--input=x=lr=1.npy", "--output=y=out.npy")
    assert_array_equal(np.load("out.npy"), X[:, INDICES])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--input=z=x.npy", "no file z=x.npy, and the inputs of m.wfm are 'x', 'a=b'"),
        ("--input=x=x.npy", "no file has the input 'a=b'"),
        ("--input=x=x.npy --input=i.npz", "the input 'x' is given twice"),
        ("--input=x.npy --input=i.npz", "write --input=x.npy as --input=NAME=FILE"),
        ("--input=cut.npz", "cut.npz is a damaged archive"),
        ("--input=flipped.npz", "flipped.npz has an array 'x' that is damaged"),
        ("--input=i.npz --output=y=m.wfm", "would replace the graph itself"),
    ],
)
def test_bad_files(module, tmp_path, arguments, message):
    np.save("x.npy", X)
    np.savez("i.npz", **{"x": X, "a=b": INDICES})
    whole = (tmp_path / "i.npz").read_bytes()
    (tmp_path / "cut.npz").write_bytes(whole[:-30])
    (tmp_path / "flipped.npz").write_bytes(whole.replace(X.tobytes(), (-X).tobytes()))
    result = run_tool("warpfold-run", "m.wfm", *arguments.split())
    assert result.returncode == 1
    assert message in result.stderr


RECORDER = """
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
static int push(const char *name) { return printf("push %s\\n", name); }
static int pop(void) { return puts("pop"); }
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get) {
  NvtxFunctionTable table;
  unsigned size;
  ((const NvtxExportTableCallbacks *)get(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
  *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
  *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
  return 1;
}"""


def test_steps_are_nvtx_ranges(module, ptxas, tmp_path):
    headers, library = ptxas.parents[1] / "include", tmp_path / "recorder.so"
    command = ["cc", "-xc", "-", "-shared", "-fPIC", f"-I{headers}", "-o", library]
    subprocess.run(command, input=RECORDER, text=True, check=True)
    np.savez("i.npz", X, INDICES)
    settings = {"NVTX_INJECTION64_PATH": str(library)}
    lines = run_tool("warpfold-run", "m.wfm", "--input=i.npz", **settings).stdout
    # A step that runs aside may come later than in the profile.
    ranges = re.findall(r"^push (wf_.*)\npop$", lines, re.MULTILINE)
    steps = module.profile(X, INDICES)
    assert sorted(ranges) == sorted(f"{s.label}: {s.sources}" for s in steps)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_compilation_shows_progress_on_a_terminal(ptxas, tmp_path, is_terminal):
    (slow := tmp_path / "bin/ptxas").parent.mkdir()
    slow.write_text(f'#!/bin/sh\n[ -z "$2" ] || sleep 1.2\nexec {ptxas} "$@"')
    slow.chmod(0o755)
    model = parse("g (float[4] x) => (y) { y = Neg(x) }").SerializeToString()
    reader, writer = pty.openpty() if is_terminal else os.pipe()
    command = [
        PACKAGE / "bin/warpfold-compile",
        "-",
        "--target=sm_80",
        "-o",
        tmp_path / "m",
    ]
    settings = os.environ | {"CUDA_HOME": str(tmp_path), "TERM": "xterm"}
    subprocess.run(command, input=model, stderr=writer, env=settings, check=True)
    os.write(writer, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(reader, 4096)
    os.close(reader)
    os.close(writer)
    assert (b"step 5 of 5, assembling the module" in shown) == is_terminal
    assert shown.endswith(b"\r\x1b[Kend") if is_terminal else shown == b"end"
