"""Full disks, interrupts and missing parts of CUDA, as the tools and Python meet them.

test/runtime/FaultTest.cpp fails each call to the driver.
"""

import fcntl
import os
import resource
import select
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import dialect
import warpfold
from warpfold._capi import PACKAGE
from warpfold._compiler import emit

MOCK = (PACKAGE / "lib").resolve().parent / "mock-cuda"
COMPILE, RUN = (PACKAGE / "bin" / f"warpfold-{name}" for name in ("compile", "run"))
# Its module, its results and a padded tuning file each take over 64 KiB.
GRAPH = f"""
!t = tensor<200x100xf32>
func.func @main(%x: !t) -> (!t, !t) {{
  %0 = wf.pool max %x <axes = [0], size = [2], pads_end = [1]> : (!t) -> !t
  return %0, %0 : !t, !t
}}
// {"padding " * 9000}
"""
PRODUCT = """
!t = tensor<8x8xf32>
func.func @main(%x: !t, %w: !t) -> !t {
  %0 = wf.matmul %x, %w : (!t, !t) -> !t
  return %0 : !t
}
"""
OLD = b"warpfold-tuning 1\n"

needs_mock = pytest.mark.skipif(not MOCK.exists(), reason="needs a build folder")
each_signal = pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda s: s.name
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, which takes temporary files too. It must end as it began."""
    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TMPDIR", str(folder))
    files = {"graph.mlir": GRAPH.encode(), "product.mlir": PRODUCT.encode(), "old": OLD}
    for name, data in files.items():
        Path(name).write_bytes(data)
    yield folder
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == files


def python(code):
    return sys.executable, "-c", f"import warpfold\n{code}"


def run(*command, prepare=None, stdout=subprocess.PIPE, **environment):
    return subprocess.run(
        command,
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
        preexec_fn=prepare,
    )


def assert_fails(done, message):
    assert done.returncode == 1, done.stderr
    assert message in done.stderr.splitlines()[-1]


def start(*command, **environment):
    return subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
        # A shell ignores it in jobs in the background.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def after_mounting(script, *command):
    """Returns a command that runs `script` first, with mounts of its own."""
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
    if run("sh", "-c", '"$@" mount -t tmpfs none /tmp', "-", *unshare).returncode:
        pytest.skip("needs a mount namespace")
    return *unshare, "sh", "-ec", f'{script}; "$@"', "-", *command


def make_ptxas(tmp_path, script):
    ptxas = tmp_path / "cuda/bin/ptxas"
    ptxas.parent.mkdir(parents=True)
    ptxas.write_text(f"#!/bin/sh\n{script}\n")
    ptxas.chmod(0o755)
    return {"CUDA_HOME": str(tmp_path / "cuda")}


HOST = "warpfold.compile('graph.mlir', target='host'"
WRITERS = {
    "module": (COMPILE, "graph.mlir", "--target=host", "-o", "old"),
    "arrays": (RUN, "graph.mlir", "--device=host", "--output=new", "--output=old"),
    "save": python(f"{HOST}).save('old')"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_limit_on_the_size_of_files(writer):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16))

    assert_fails(run(*WRITERS[writer], prepare=limit), "File too large")


FULL_WRITERS = WRITERS | {
    "gpu": (COMPILE, "graph.mlir", "--target=sm_80", "-o", "old"),
    "trace": (RUN, "graph.mlir", "--device=host", "--trace=old"),
    "tuning": (RUN, "product.mlir", "--device=host", "--autotune", "--tuning=old"),
    "cache": python(
        "import os, warnings, warpfold._cache as cache\n"
        "warnings.simplefilter('error')\n"
        "os.environ['WARPFOLD_CACHE_DIR'] = '.'\n"
        "cache.compile_cached(open('graph.mlir', 'rb').read(), target='host')"
    ),
}


@pytest.mark.parametrize("writer", FULL_WRITERS)
def test_a_full_disk(folder, writer):
    # This is the disk of the temporary files too.
    script = f"""mount -t tmpfs -o size=256k none '{folder}'; cp * '{folder}'
        cd '{folder}'; cat /dev/zero >filler 2>/dev/null || true
        trap 'ls -A; cat old' EXIT"""
    done = run(*after_mounting(script, *FULL_WRITERS[writer]))
    assert_fails(done, "No space left on device")
    assert done.stdout == f"filler\ngraph.mlir\nold\nproduct.mlir\n{OLD.decode()}"


@pytest.mark.parametrize("tool", [(COMPILE, "--emit=wf"), (RUN, "--device=host")])
def test_a_full_standard_output(tool):
    with Path("/dev/full").open("w") as full:
        done = run(*tool, "graph.mlir", stdout=full)
    assert_fails(done, "No space left on device")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize("writer", ["module", "save"])
def test_a_replaced_file_keeps_its_permissions(writer):
    old = Path("old")
    old.chmod(0o640)
    assert run(*WRITERS[writer]).returncode == 0
    assert old.stat().st_mode & 0o777 == 0o640
    assert warpfold.load(old).target == "host"
    old.write_bytes(OLD)


@each_signal
def test_a_signal_while_writing(tmp_path, folder, number):
    if number == signal.SIGKILL:
        try:
            os.close(os.open(folder, os.O_WRONLY | os.O_TMPFILE))
        except OSError:
            pytest.skip("needs files with no name")
    os.mkfifo(pipe := tmp_path / "pipe")
    outputs = "--output=old", f"--output={pipe}"
    # The first output waits as a draft, as the second is too large for the pipe.
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with start(RUN, "graph.mlir", "--device=host", *outputs) as tool:
        ready, _, _ = select.select([reader, tool.stderr], [], [])
        assert ready == [reader], tool.stderr.read()
        tool.send_signal(number)
        assert tool.wait() == -number
    os.close(reader)


@each_signal
@pytest.mark.parametrize(
    "command",
    [
        (COMPILE, "graph.mlir", "--target=sm_80", "-o", "old"),
        python("warpfold.compile('graph.mlir', target='sm_80').save('old')"),
    ],
    ids=["tool", "python"],
)
def test_a_signal_during_ptxas(tmp_path, command, number):
    # As from a terminal, it reaches both processes.
    cuda = make_ptxas(tmp_path, f"kill -{number.value} $PPID $$")
    with start(*command, **cuda) as process:
        message = process.stderr.read()
    assert process.returncode == -number
    if command[0] == sys.executable and number == signal.SIGINT:
        assert message.splitlines()[-1] == "KeyboardInterrupt"


@each_signal
def test_a_signal_during_autotuning(tmp_path, number):
    """Locking the tuning file's folder holds the first result back."""
    graph = dialect.Graph()
    squares = [graph.input((side, side), torch.float64) for side in range(2, 8)]
    source = graph.text(*(dialect.matmul(x, x) for x in squares))
    (records := tmp_path / "records").mkdir()
    (tuning := records / "graph.tuning").write_bytes(OLD)
    code = f"""import os, threading
def report_hang_up(pipe=os.pipe):
    reader, writer = pipe()
    copy = os.dup(reader)
    report = lambda: os.read(copy, 1) or os.write(2, b"hung up\\n")
    threading.Thread(target=report).start()
    return reader, writer
os.pipe = report_hang_up
warpfold.compile({source!r}, target="host", autotune=True, tuning={str(tuning)!r})"""
    lock = os.open(records, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    with start(*python(code)) as process:
        assert any(line.startswith("[1/6]") for line in process.stderr)
        process.send_signal(number)
        # Either Python has passed the interrupt on, or the process has ended.
        assert process.stderr.readline() in ("hung up\n", "")
        os.close(lock)
        assert "[2/6]" not in process.stderr.read()
    assert process.returncode == -number
    assert list(records.iterdir()) == [tuning]
    assert len(tuning.read_text().splitlines()) == (2 if number == signal.SIGINT else 1)


def test_compiling_leaves_the_signal_handlers_alone():
    code = f"""import threading
def get_handled():
    with open("/proc/self/status") as status:
        return [int(line[7:], 16) & 0x7FFFFFFF for line in status if "SigCgt" in line]
before = get_handled()
worker = threading.Thread(target=lambda: {HOST}))
worker.start()
while worker.is_alive():
    assert get_handled() == before
"""
    done = run(*python(code))
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 'fatal: too old' >&2; exit 2", "ptxas failed: fatal: too old"),
        ("kill -KILL $$", "ptxas failed: Killed"),
        (None, "ptxas: Permission denied"),
    ],
)
def test_a_broken_ptxas(tmp_path, script, message):
    cuda = make_ptxas(tmp_path, script)
    if not script:
        (tmp_path / "cuda/bin/ptxas").chmod(0o644)
    done = run(COMPILE, "graph.mlir", "--target=sm_80", "-o", "old", **cuda)
    assert_fails(done, message)


def on_mock(*command, **settings):
    environment = {"LD_LIBRARY_PATH": str(MOCK / "driver"), "CUDA_HOME": str(MOCK)}
    return run(*command, **environment | settings)


def without_toolkit(*command):
    script = "unset CUDA_PATH; [ ! -d $0 ] || mount -t tmpfs none $0"
    return after_mounting(script.replace("$0", "/usr/local/cuda/"), *command)


@needs_mock
def test_with_no_ptxas_a_module_has_only_ptx(tmp_path):
    module = tmp_path / "graph.wfm"
    assert on_mock(*without_toolkit(COMPILE, "graph.mlir", "-o", module)).stderr == ""
    assert b".target sm_90a" in module.read_bytes()
    assert b"\x7fELF" not in module.read_bytes()


@needs_mock
def test_a_missing_or_broken_cublas(tmp_path):
    command = RUN, "product.mlir", "--check"
    assert "matches the reference" in on_mock(*command).stdout
    command = without_toolkit(*command)
    done = on_mock(*command, CUDA_HOME=str(tmp_path))
    if (
        "needs cuBLAS" not in done.stderr
        and "libcublas" in run("ldconfig", "-p").stdout
    ):
        pytest.skip("cuBLAS is on the loader's path")
    assert_fails(done, f"needs cuBLAS 12 or 13, which is not in {tmp_path}")
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libcublas.so.13").write_text("cut")
    done = on_mock(*command, CUDA_HOME=str(tmp_path))
    assert_fails(done, "libcublas.so.13 does not load")


UNUSABLE = [
    (
        {"MOCK_CUDA_VERSION": "12020"},
        "the NVIDIA driver is too old: it supports CUDA 12.2",
    ),
    ({"MOCK_CUDA_INIT_STATUS": "803"}, "the NVIDIA driver does not start"),
    ({"MOCK_CUDA_CAPABILITY": "75"}, "(compute capability 7.5) is too old"),
]


@needs_mock
@pytest.mark.parametrize(("settings", "message"), UNUSABLE)
def test_a_gpu_that_cannot_be_used(settings, message):
    command = RUN, "product.mlir", "--check"
    assert_fails(on_mock(*command, "--device=cuda", **settings), message)
    done = on_mock(*command, **settings)
    assert "matches the reference" in done.stdout
    assert "warning: using the target host, because" in done.stderr
    assert message in done.stderr
    done = on_mock(
        *python("print(warpfold.compile('product.mlir').target)"), **settings
    )
    assert done.stdout == "host\n"
    assert message in done.stderr


@needs_mock
def test_no_gpu_is_no_cause_for_a_warning():
    done = on_mock(RUN, "product.mlir", MOCK_CUDA_INIT_STATUS="100")
    assert (done.returncode, done.stderr) == (0, "")


@needs_mock
@pytest.mark.parametrize("options", [["--output=old"], ["--bench"]])
def test_too_little_device_memory(options):
    done = on_mock(RUN, "product.mlir", *options, MOCK_CUDA_MEMORY=str((32 << 20) + 1))
    assert_fails(done, "CUDA device 0 is out of memory: cannot allocate 256 bytes for")


def test_a_newer_format_is_refused(tmp_path):
    data = bytearray(emit(PRODUCT))
    data[8:16] = np.uint64(1000).tobytes()
    (module := tmp_path / "new.wfm").write_bytes(data)
    assert_fails(
        run(RUN, module, "--output=old"), "has format version 1000, newer than"
    )
    with pytest.raises(warpfold.Error, match="upgrade Warpfold"):
        warpfold.load(module)


def test_ptx_for_sm_90a_without_its_own_instructions_suits_later_gpus(ptxas, tmp_path):
    """The runtime renames the target so, and leaves the rest to the driver."""
    ptx = emit(GRAPH, target="sm_90a", emit="ptx")
    assert ptx.count(b"\n.target sm_90a") == 1
    (path := tmp_path / "kernels.ptx").write_bytes(ptx.replace(b"sm_90a", b"sm_90"))
    assert run(ptxas, "-arch=sm_100", path, "-o", tmp_path / "cubin").returncode == 0
