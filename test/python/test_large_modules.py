"""Modules whose files are mapped. test_huge.py has weights past 4 GiB."""

import os
import pickle
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import warpfold
from harness import run_tool
from onnx_models import parse
from test_faults import COMPILE, assert_fails, run

COLUMNS = 1024
# Enough for the file to be mapped.
ROWS = 4096
PICKED = np.array([0, 77, ROWS - 1])


def write_lookup(folder, rows, known):
    """Writes a model that picks rows of a table. Its zeros take no room on a disk."""
    with (folder / "table.bin").open("wb") as file:
        file.truncate(rows * COLUMNS * 4)
        for row, values in known.items():
            os.pwrite(file.fileno(), values.tobytes(), row * COLUMNS * 4)
    model = parse(f"g (int64[{len(known)}] i) => (y) {{ y = Gather(table, i) }}")
    table = model.graph.initializer.add(
        name="table",
        data_type=TensorProto.FLOAT,
        dims=[rows, COLUMNS],
        data_location=TensorProto.EXTERNAL,
    )
    table.external_data.add(key="location", value="table.bin")
    onnx.save(model, folder / "lookup.onnx")
    return folder / "lookup.onnx"


def draw_rows(seed):
    return np.random.default_rng(seed).random((len(PICKED), COLUMNS), np.float32)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The bytes of two modules of one size, with the rows of the seeds 0 and 1."""

    def compile(seed):
        known = dict(zip(PICKED, draw_rows(seed), strict=True))
        model = write_lookup(tmp_path_factory.mktemp("model"), ROWS, known)
        return bytes(warpfold.compile(model, target="host")._data)

    return compile(0), compile(1)


@pytest.fixture
def path(files, tmp_path):
    (path := tmp_path / "lookup.wfm").write_bytes(files[0])
    yield path
    shutil.rmtree(tmp_path)


def assert_picks(module, seed=0):
    np.testing.assert_array_equal(module(PICKED), draw_rows(seed))


def count_mappings(path):
    return Path("/proc/self/maps").read_text().count(str(path))


def test_the_file_is_mapped_while_the_module_lives(path):
    module = warpfold.load(path)
    assert count_mappings(path) == 1
    assert_picks(module)
    assert_picks(pickle.loads(pickle.dumps(module)))
    del module
    assert count_mappings(path) == 0


@pytest.mark.parametrize(
    "change",
    [
        os.remove,
        os.utime,
        lambda path: path.rename(path.with_name("moved")),
        lambda path: path.write_bytes(path.read_bytes()),
    ],
    ids=["remove", "touch", "rename", "rewrite"],
)
def test_a_change_that_leaves_the_contents_is_harmless(path, change):
    module = warpfold.load(path)
    change(path)
    assert_picks(module)


def test_saving_onto_a_loaded_file(path, files):
    module = warpfold.load(path)
    module.save(path)
    assert path.read_bytes() == files[0]
    warpfold.Module(files[1]).save(path)
    assert_picks(module)
    assert_picks(warpfold.load(path), seed=1)


@pytest.mark.parametrize("how", ["another module", "cut", "one byte"])
def test_overwriting_a_loaded_file_is_an_error(path, files, how):
    module, before = warpfold.load(path), path.stat()
    assert_picks(module)
    changed = {
        "another module": files[1],
        "cut": files[0][:100],
        "one byte": files[0][:-1] + bytes([files[0][-1] ^ 1]),
    }
    path.write_bytes(changed[how])
    # As `cp -p` may.
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    copy = path.with_name("copy.wfm")
    for use in lambda: module(PICKED), lambda: module.save(copy), module.__reduce__:
        with pytest.raises(warpfold.Error, match="file was overwritten"):
            use()
    assert not copy.exists()


def test_damaged_constants_are_refused(path, files):
    for data, message in [
        (files[0][:-1], "cut short"),
        (files[0] + b"\0", "data past its end"),
        (files[0][:-9999] + b"\1" + files[0][-9998:], "checksum differs"),
    ]:
        path.write_bytes(data)
        with pytest.raises(warpfold.Error, match=message):
            warpfold.load(path)
    assert count_mappings(path) == 0


def test_a_pipe_is_read(path):
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        assert_picks(warpfold.load(f"/proc/self/fd/{cat.stdout.fileno()}"))


def test_the_runner_takes_a_mapped_file(path):
    np.save(indices := path.with_name("i.npy"), PICKED)
    output = path.with_name("y.npy")
    done = run_tool("warpfold-run", path, f"--input={indices}", f"--output={output}")
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load(output), draw_rows(0))


def test_too_little_memory_for_the_module_is_an_error(tmp_path):
    x, w = "tensor<1x65536xf32>", "tensor<65536x65536xf32>"
    (source := tmp_path / "g.mlir").write_text(f"""func.func @main(%x: {x}) -> {x} {{
      %w = wf.constant dense<1.0> : {w}
      %y = wf.matmul %x, %w : ({x}, {w}) -> {x}
      return %y : {x}
    }}""")
    done = run(
        *(COMPILE, source, "--target=sm_80", "-o", tmp_path / "g.wfm"),
        prepare=lambda: resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30)),
    )
    assert_fails(done, "out of host memory: cannot allocate 171798")
    assert list(tmp_path.iterdir()) == [source]
