"""Compiled modules with many kernels, and the threads that compile and run them."""

import contextlib
import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import warpfold
from bench.scaling import make_graph
from harness import assert_close
from warpfold._capi import runtime
from warpfold._compiler import emit

BLOCKS, SIDE = 8, 20
CHAIN = make_graph(BLOCKS, SIDE)
# Unfused, this is compiled in several parts.
LONG_CHAIN = make_graph(3 * BLOCKS, SIDE)
PRODUCT = """
!t = tensor<16x16xf32>
func.func @main(%x: !t, %w: !t) -> !t {
  %0 = wf.pool max %x <axes = [0], size = [2], pads_end = [1]> : (!t) -> !t
  %1 = wf.pool max %0 <axes = [0], size = [2], pads_end = [1]> : (!t) -> !t
  %2 = wf.matmul %1, %w : (!t, !t) -> !t
  %3 = wf.pool max %2 <axes = [0], size = [2], pads_end = [1]> : (!t) -> !t
  %4 = wf.pool max %3 <axes = [0], size = [2], pads_end = [1]> : (!t) -> !t
  return %4 : !t
}
"""


def chain(x, blocks):
    x = x.cpu().double()
    for _ in range(blocks):
        x = -torch.avg_pool1d(x, 2, 1, 1, count_include_pad=False)
        x = (torch.max_pool1d(x, 3, 1, 1) + x).T
    return x


def draw_input(case, runner):
    return case.random((SIDE, SIDE), torch.float32).to(runner.device)


def assert_is_chain(y, x, blocks=BLOCKS):
    assert_close(y.cpu(), chain(x, blocks))


def test_strided_tensors_at_new_addresses(runner, case):
    module = runner.compile(CHAIN)
    side = SIDE + BLOCKS // 2
    inputs = [draw_input(case, runner) for _ in range(6)]
    inputs[1::2] = [x.T for x in inputs[1::2]]
    wholes = [torch.zeros(side, 2 * side, device=runner.device) for _ in inputs]
    outputs = [w[:, ::2] if i % 3 else w[:side, :side] for i, w in enumerate(wholes)]
    for x, y in zip(inputs, outputs, strict=True):
        module(x, out=y)
    for x, y, whole in zip(inputs, outputs, wholes, strict=True):
        assert_is_chain(y, x)
        y.zero_()
        assert not whole.any()


def test_new_pointers_around_a_product(runner, case):
    module = warpfold.Module(emit(PRODUCT, target=runner.target, fusion="off"))

    def pool(x):
        return torch.max_pool1d(torch.cat([x, x[-1:], x[-1:]]).T, 3, 1).T

    xs, ws = case.random((2, 40, 16, 16), torch.float32).to(runner.device)
    # The weights stay, then move for a while, then stay again.
    calls = [(x, ws[min(max(i, 4), 16)]) for i, x in enumerate(xs)]
    results = [module(x, w) for x, w in calls]
    for (x, w), y in zip(calls, results, strict=True):
        assert_close(y.cpu(), pool(pool(x.cpu().double()) @ w.cpu().double()))


def test_threads_run_one_module_on_their_own_streams(runner, case):
    module = runner.compile(CHAIN)
    inputs = [[draw_input(case, runner) for _ in range(5)] for _ in range(4)]

    def work(xs):
        with contextlib.ExitStack() as stack:
            if xs[0].is_cuda:
                stream = torch.cuda.Stream()
                stream.wait_stream(torch.cuda.default_stream())
                stack.enter_context(torch.cuda.stream(stream))
            return [y.cpu() for y in [module(x) for x in xs]]

    with ThreadPoolExecutor(len(inputs)) as pool:
        for xs, ys in zip(inputs, pool.map(work, inputs), strict=True):
            for x, y in zip(xs, ys, strict=True):
                assert_is_chain(y, x)


def test_the_callers_workspace(runner, case):
    module = warpfold.Module(emit(CHAIN, target=runner.target, fusion="off"))
    x = draw_input(case, runner)
    context = module._get_context(0, 0).handle
    spaces = torch.zeros(3, 1 << 16, dtype=torch.uint8, device=runner.device)
    for space in spaces:
        start = ctypes.c_void_p(-space.data_ptr() % 256 + space.data_ptr())
        size = ctypes.c_size_t(len(space) - 256)
        assert not runtime().wfContextSetWorkspace(context, start, size)
        for _ in range(2):
            spaces.zero_()
            assert_is_chain(module(x), x)
            assert space.count_nonzero() == spaces.count_nonzero() > 0


def test_a_module_compiled_in_parts(runner, case):
    module = warpfold.Module(emit(LONG_CHAIN, target=runner.target, fusion="off"))
    x = draw_input(case, runner)
    assert_is_chain(module(x), x, 3 * BLOCKS)


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, input=LONG_CHAIN.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


@pytest.mark.parametrize("target", ["host", "sm_90a"])
def test_the_bytes_do_not_depend_on_the_number_of_threads(target):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    code = """
import os, sys
from warpfold._compiler import emit
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
sys.stdout.buffer.write(emit(sys.stdin.read(), target=sys.argv[1], fusion="off"))
"""
    module = emit(LONG_CHAIN, target=target, fusion="off")
    assert run_python(code, target) == module
    assert target == "host" or module.count(b"\n.address_size") > 1


def test_a_process_may_fork_after_compiling():
    code = """
import os, sys
from warpfold._compiler import emit
source, threads = sys.stdin.read(), set(os.listdir("/proc/self/task"))
module = emit(source, fusion="off")
if os.fork() == 0:
    os._exit(emit(source, fusion="off") != module)
assert os.wait()[1] == 0
assert set(os.listdir("/proc/self/task")) <= threads
"""
    run_python(code)


def test_identical_kernels_are_compiled_once():
    ptx = emit(PRODUCT, target="sm_90a", fusion="off", emit="ptx")
    launches = emit(PRODUCT, fusion="off", emit="gpu").count(b"gpu.launch_func")
    assert ptx.count(b".entry") < launches == 4
