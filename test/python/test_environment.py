"""The process around Warpfold: its toolkits, GPUs, signals, forks and captures."""

import shutil

import numpy as np
import pytest
import torch

import warpfold
from test_api import needs_gpu
from test_faults import (
    COMPILE,
    GRAPH,
    MOCK,
    PRODUCT,
    assert_fails,
    make_ptxas,
    needs_mock,
    on_mock,
    python,
    run,
    without_toolkit,
)
from warpfold._cache import _make_key
from warpfold._capi import PACKAGE

TANGENT = """!t = tensor<64xf32>
func.func @main(%x: !t) -> !t {
  %y = wf.map %x : (!t) -> !t {
  ^bb0(%a: f32):
    %r = math.tan %a : f32
    wf.yield %r : f32
  }
  return %y : !t
}"""

CONVOLUTION = """!x = tensor<1x32x8x8xf32>
!w = tensor<32x32x3x3xf32>
!y = tensor<1x32x6x6xf32>
func.func @main(%x: !x, %w: !w) -> !y {
  %y = wf.conv %x, %w <axes = [2, 3], size = [3, 3]>
    {layout = "nchw", filter_layout = "oihw"ATTRIBUTE} : (!x, !w) -> !y
  return %y : !y
}"""


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "product.mlir").write_text(PRODUCT)
    (tmp_path / "pool.mlir").write_text(GRAPH)
    (tmp_path / "tan.mlir").write_text(TANGENT)


def assert_succeeds(done):
    assert done.returncode == 0, done.stderr


@pytest.fixture
def site(tmp_path):
    """A copy of the package, beside which NVIDIA's wheels can be put."""
    package = tmp_path / "site/warpfold"
    shutil.copytree(PACKAGE, package, ignore=shutil.ignore_patterns("bin", "lib"))
    (package / "lib").mkdir()
    for library in (PACKAGE / "lib").glob("libwarpfold-*.so.1"):
        (package / "lib" / library.name).symlink_to(library)
    (tmp_path / "site/nvidia").mkdir()
    return package.parent


def test_the_wheels_tools_come_before_cuda_home(site, ptxas, tmp_path):
    old = make_ptxas(tmp_path, "echo too old; exit 1")
    (libdevice := tmp_path / "cuda/nvvm/libdevice").mkdir(parents=True)
    (libdevice / "libdevice.10.bc").write_text("too old")
    command = python("warpfold.compile('tan.mlir', target='sm_90a')")
    assert "cannot read" in run(*command, PYTHONPATH=str(site), **old).stderr
    (site / "nvidia/cu13").symlink_to(ptxas.parents[1])
    assert_succeeds(run(*command, PYTHONPATH=str(site), **old))


@needs_mock
def test_a_driver_for_cuda_12_gets_cublas_12(site):
    code = """import numpy as np
x = np.ones((8, 8), "f")
assert (warpfold.compile("product.mlir")(x, x) == 8).all()"""
    command = without_toolkit(*python(code))
    settings = {"MOCK_CUDA_VERSION": "12080", "PYTHONPATH": str(site)}
    if "libcublas.so.12" not in run("ldconfig", "-p").stdout:
        assert_fails(on_mock(*command, **settings), "install nvidia-cublas-cu12")
    (folder := site / "nvidia/cublas/lib").mkdir(parents=True)
    (folder / "libcublas.so.12").symlink_to(MOCK / "driver/libcuda.so.1")
    assert_succeeds(on_mock(*command, **settings))


def test_the_caches_key_follows_the_toolchain(tmp_path, monkeypatch):
    def make_key(target="sm_80", **options):
        return _make_key(b"", {"target": target, **options})

    monkeypatch.setenv("CUDA_HOME", make_ptxas(tmp_path, "echo V13.0")["CUDA_HOME"])
    keys, host_key = [make_key()], make_key("host")
    assert make_key(**{"autotune-device": "1"}) == keys[0]
    (tmp_path / "cuda/bin/ptxas").write_text("#!/bin/sh\necho V13.1")
    keys.append(make_key())
    (libdevice := tmp_path / "cuda/nvvm/libdevice").mkdir(parents=True)
    (libdevice / "libdevice.10.bc").write_text("another")
    keys.append(make_key())
    assert make_key("host") == host_key
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    assert len({*keys, make_key()}) == 4


@pytest.mark.parametrize("attribute", ["", ", allow_tf32"])
def test_tf32_may_be_overridden(runner, attribute, monkeypatch):
    source = CONVOLUTION.replace("ATTRIBUTE", attribute)
    x = np.full((1, 32, 8, 8), 1 + 2**-12, np.float32)
    w = np.ones((32, 32, 3, 3), np.float32)

    def convolve():
        module = warpfold.compile(
            source, target=runner.target, allow_tf32=not attribute
        )
        return module(x, w).max()

    assert convolve() == 288
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    assert convolve() == 288 * x.max()


@needs_gpu
def test_the_backend_obeys_the_override_of_tf32(tmp_path):
    code = """import torch
convolve = torch.compile(torch.nn.functional.conv2d, backend="warpfold")
x = torch.full((1, 32, 8, 8), 1 + 2**-12, device="cuda")
print(convolve(x, torch.ones(32, 32, 3, 3, device="cuda")).max().item() > 288)"""
    for value, is_exact in ("1", False), ("0", True):
        settings = {"NVIDIA_TF32_OVERRIDE": value, "WARPFOLD_CACHE_DIR": str(tmp_path)}
        assert run(*python(code), **settings).stdout == f"{is_exact}\n"


def test_an_ignored_sigchld(ptxas, tmp_path):
    command = python("""import signal, warpfold._cache as cache
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
cache.compile_cached(open("product.mlir", "rb").read(), target="sm_80")
warpfold.compile("tan.mlir", target="sm_80").save("tan.wfm")""")
    assert_succeeds(run(*command, WARPFOLD_CACHE_MB="0"))
    assert b"\x7fELF" in (tmp_path / "tan.wfm").read_bytes()
    # It dies when it has written most of a cubin.
    cuda = make_ptxas(tmp_path, f'{ptxas} "$@"; [ -z "$5" ] || truncate -s -8 "$5"')
    assert_fails(run(*command, WARPFOLD_CACHE_MB="0", **cuda), "ptxas failed")


def test_a_fork_during_runs_and_compilations():
    code = """import os, signal, threading, numpy as np
module = warpfold.compile("tan.mlir", target="host")
x, done = np.zeros(64, "f"), threading.Event()

def repeat(action):
    while not done.is_set():
        action()

for action in lambda: module(x), lambda: warpfold.Module(module._data)(x):
    threading.Thread(target=repeat, args=[action], daemon=True).start()
for i in range(20):
    with module._get_context(0, 0).lock if i == 0 else memoryview(b""):
        if os.fork() == 0:
            # Turns a deadlock into a failure.
            signal.alarm(60)
            module.seed(1)
            os._exit(int(module(x).any() or warpfold.Module(module._data)(x).any()))
    assert os.wait()[1] == 0
done.set()"""
    assert_succeeds(run(*python(code)))


@needs_mock
def test_compiling_starts_no_gpu_but_the_one_that_it_tunes_on():
    code = """import ctypes, torch
from warpfold._torch.launch import get_compiler_options
from warpfold._torch.options import parse_options
driver = ctypes.CDLL("libcuda.so.1")

def list_started():
    active = ctypes.c_int()
    get_state = driver.cuDevicePrimaryCtxGetState
    return [i for i in range(4) if get_state(i, None, ctypes.byref(active)) or active]

def tune(action):
    # The mock cannot run the kernels.
    try:
        action()
    except warpfold.Error as error:
        assert "cannot time" in str(error), error

assert warpfold.compile("tan.mlir").target == "sm_90a"
assert list_started() == []
tuned = parse_options({"autotune": True})
options = get_compiler_options(torch.device("cuda:1"), tuned)
tune(lambda: warpfold._compiler.emit("pool.mlir", **options))
assert list_started() == [1]
driver.cuCtxSetCurrent(ctypes.c_void_p(1 + 2))
tune(lambda: warpfold.compile("pool.mlir", autotune=True))
assert list_started() == [1, 2]"""
    assert_succeeds(on_mock(*python(code)))


def test_a_host_module_by_default_is_announced():
    command = COMPILE, "product.mlir", "-o", "product.wfm"
    done = run(*command, CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 0
    assert "this module is for the target host" in done.stderr
    assert run(*command, "--target=host", CUDA_VISIBLE_DEVICES="").stderr == ""


def run_product():
    module, x = warpfold.compile(PRODUCT), torch.ones(8, 8, device="cuda")
    assert module(x, x).eq(8).all()
    return module


@needs_gpu
def test_dropping_a_module_leaves_a_capture_whole():
    module, x = run_product(), torch.ones(4, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = x + 1
        del module
        y = y + 1
    graph.replay()
    assert y.eq(3).all()


@needs_gpu
def test_a_context_that_calls_cublas_takes_32_mib():
    """Other users of the GPU would disturb a mean."""
    modules, sizes = [run_product()], []
    for _ in range(9):
        before, _ = torch.cuda.mem_get_info()
        modules.append(run_product())
        sizes.append((before - torch.cuda.mem_get_info()[0]) / 2**20)
    print("MiB for each context:", sizes)
    assert 32 <= np.median(sizes) <= 34
