"""Tensors of other libraries, and results for them."""

import ctypes

import numpy as np
import pytest
import torch

import warpfold
from test_api import SQUARE, TRANSPOSE, Foreign, needs_gpu, numbers, refuses
from test_faults import PRODUCT, needs_mock, on_mock, python
from warpfold import _dlpack as dlpack

SIDE = 4096
SLOW_COPY = f"""!t = tensor<{SIDE}x{SIDE}xf32>
func.func @main(%x: !t, %zeros: !t) -> !t {{
  %0 = wf.matmul %zeros, %zeros : (!t, !t) -> !t
  %1 = wf.matmul %0, %zeros : (!t, !t) -> !t
  %2 = wf.matmul %1, %zeros, %x : (!t, !t, !t) -> !t
  return %2 : !t
}}"""
needs_two_gpus = pytest.mark.skipif(
    torch.cuda.device_count() < 2, reason="needs two GPUs"
)


@pytest.fixture(scope="module")
def module():
    return warpfold.compile(TRANSPOSE, target="host")


@pytest.fixture(scope="module")
def slow_copy():
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return warpfold.compile(SLOW_COPY)


def peek(capsule):
    return dlpack._open(capsule, takes_ownership=False)


class Spy:
    """Gives versioned capsules with the fields given, and counts their deletions."""

    def __init__(self, array, **fields):
        self.__dlpack_device__ = array.__dlpack_device__
        self.array, self.fields = array, fields
        self.deletions = 0

    def __dlpack__(self, **options):
        self.capsule = self.array.__dlpack__(**options)
        managed = peek(self.capsule)
        original = dlpack._Deleter(ctypes.cast(managed.deleter, ctypes.c_void_p).value)

        def delete(address):
            self.deletions += 1
            original(address)

        managed.deleter = self.deleter = dlpack._Deleter(delete)
        for name, value in self.fields.items():
            setattr(managed, name, value)
        return self.capsule


def test_a_capsule_is_consumed_and_deleted_once(module):
    x, out = Spy(numbers(4, 6)), Spy(numbers(6, 4))
    module(x, out=out)
    np.testing.assert_array_equal(out.array, x.array.T)
    for spy in x, out:
        assert '"used_dltensor_versioned"' in repr(spy.capsule)
        del spy.capsule
        assert spy.deletions == 1


def test_a_later_major_version_is_deleted_and_refused(module):
    x = Spy(numbers(4, 6), major=2)
    with refuses("it is of DLPack 2"):
        module(x)
    assert x.deletions == 1
    assert np.from_dlpack(module(Spy(numbers(4, 6), minor=99))).shape == (6, 4)


def test_a_producer_from_before_versions(module):
    x = Foreign(array := numbers(4, 6))
    x.__dlpack__ = lambda stream=None: array.__dlpack__()
    np.testing.assert_array_equal(np.from_dlpack(module(x)), array.T)


def test_a_read_only_tensor_is_only_an_input(module):
    x, out = numbers(4, 6), np.zeros((6, 4), np.float32)
    x.flags.writeable = out.flags.writeable = False
    np.testing.assert_array_equal(np.from_dlpack(module(Foreign(x))), x.T)
    with refuses("output 0 cannot be used: it is read-only"):
        module(x, out=Foreign(out))
    assert not out.any()


def test_a_copy_is_no_output(module):
    with refuses("its library gave a copy"):
        module(numbers(4, 6), out=Spy(numbers(6, 4), flags=dlpack.IS_COPIED))


def test_a_result_is_exported_as_asked(runner):
    x = torch.tensor(numbers(4, 6), device=runner.device)
    y = runner.compile(TRANSPOSE)(Foreign(x))
    for version in None, (0, 8):
        assert '"dltensor"' in repr(y.__dlpack__(max_version=version))
    for version in (1, 0), (2, 0):
        assert '"dltensor_versioned"' in repr(y.__dlpack__(max_version=version))
    for copy, flags in [(None, 0), (False, 0), (True, dlpack.IS_COPIED)]:
        capsule = y.__dlpack__(max_version=(1, 0), copy=copy)
        assert (peek(capsule).major, peek(capsule).flags) == (1, flags)
    torch.from_dlpack(y, copy=True).zero_()
    assert torch.from_dlpack(y, copy=False).equal(x.T)
    np.testing.assert_array_equal(np.from_dlpack(y, device="cpu"), numbers(4, 6).T)
    with pytest.raises(BufferError, match="needs a copy"):
        y.__dlpack__(dl_device=(dlpack.CUDA, 99), copy=False)
    for device in (dlpack.CUDA, 99), (4, 0):
        with pytest.raises(BufferError, match="cannot copy"):
            y.__dlpack__(dl_device=device)


def test_a_result_is_an_input_and_outlives_its_object(runner):
    module = runner.compile(SQUARE)
    x = torch.tensor(numbers(40, 40), device=runner.device)
    once = module(Foreign(x))
    torch.from_dlpack(once).add_(1)
    twice = torch.from_dlpack(module(once))
    del once, module
    assert twice.equal(x + 1)


@needs_mock
def test_a_run_on_another_librarys_gpu_tensors_ends_before_they_are_released():
    code = """
import ctypes, numpy as np
from warpfold import _dlpack as dlpack
module = warpfold.compile(%r)
waits = ctypes.c_int64.in_dll(ctypes.CDLL("libcuda.so.1"), "mockStreamWaits")

class OnGpu:
    def __init__(self, array):
        self.tensor = dlpack.Tensor(array.shape, dlpack.DLDataType(2, 32, 1), None)
        np.from_dlpack(self.tensor)[...] = array
    def __dlpack_device__(self):
        return 2, 3
    def __dlpack__(self, *, stream, **options):
        assert stream == 1
        capsule = self.tensor.__dlpack__(dl_device=(2, 3), max_version=(1, 0))
        OnGpu.waits = waits.value
        return capsule

close = dlpack.Borrowed.close
dlpack.Borrowed.__del__ = lambda self: print(waits.value > OnGpu.waits) or close(self)
x = np.arange(64, dtype="f").reshape(8, 8)
y = module(OnGpu(x), OnGpu(x))
assert y.__dlpack_device__() == (2, 3)
assert (np.from_dlpack(y, device="cpu") == x @ x).all()
"""
    done = on_mock(*python(code % PRODUCT))
    assert (done.stderr, done.stdout.split()) == ("", ["True"] * 3)


def get_corners(results, library):
    return [float(library.from_dlpack(y)[-1, -1]) for y in results]


@pytest.mark.parametrize("non_blocking", [False, True])
def test_cupy_may_drop_or_overwrite_an_input(slow_copy, non_blocking):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=non_blocking):
        zeros, x = cupy.zeros((2, SIDE, SIDE), "f")
        results = [slow_copy(zeros + i, zeros) for i in range(4)]
        for i in range(4, 8):
            x.fill(i)
            results.append(slow_copy(x, zeros))
        assert get_corners(results, cupy) == [*range(8)]


def test_jax_may_drop_an_input(slow_copy, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    zeros = jnp.zeros((SIDE, SIDE), "float32")
    results = [slow_copy(zeros + i, zeros) for i in range(8)]
    assert get_corners(results, jnp) == [*range(8)]


@pytest.mark.parametrize("inputs", ["cupy", "torch"])
def test_out_is_ordered_with_cupys_stream(slow_copy, inputs):
    cupy = pytest.importorskip("cupy")
    library, place = (cupy, {}) if inputs == "cupy" else (torch, {"device": "cuda"})
    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        zeros = library.zeros((SIDE, SIDE), dtype=library.float32, **place)
        out, seen = cupy.zeros((SIDE, SIDE), "f"), []
        for i in range(4):
            out[...] = out @ out * 0 - 1
            seen.append(slow_copy(zeros + i, zeros, out=out)[-1, -1].copy())
        assert [*map(float, seen)] == [*range(4)]


def test_a_result_stays_while_its_consumer_reads_it(slow_copy):
    zeros, seen = torch.zeros(SIDE, SIDE, device="cuda"), []
    stream = torch.cuda.Stream()
    for i in range(4):
        y = slow_copy(Foreign(zeros + i), Foreign(zeros))
        with torch.cuda.stream(stream):
            torch.cuda._sleep(10**8)
            seen.append(torch.from_dlpack(y)[-1, -1].clone())
        if i % 2:
            slow_copy(zeros - 1, zeros, out=y)
    stream.synchronize()
    assert [*map(float, seen)] == [*range(4)]


def test_a_torch_tensor_of_another_stream_may_be_dropped(slow_copy):
    zeros, results = torch.zeros(SIDE, SIDE, device="cuda"), []
    stream = torch.cuda.Stream()
    for i in range(8):
        x = zeros + i
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            results.append(slow_copy(x, zeros))
        del x
    stream.synchronize()
    assert get_corners(results, torch) == [*range(8)]


@needs_gpu
def test_a_captured_module_may_be_dropped():
    module, x = warpfold.compile(SQUARE), torch.zeros(40, 40, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = module(x)
    del module
    x.normal_()
    graph.replay()
    assert y.equal(x.T)


@needs_two_gpus
def test_a_tensor_that_is_not_on_the_current_gpu():
    x = torch.tensor(numbers(4, 6), device="cuda:1")
    assert warpfold.compile(TRANSPOSE)(x).equal(x.T)
    assert torch.cuda.current_device() == 0
