"""The package's calls, good and bad."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import warpfold
from harness import run_tool

TRANSPOSE = """
func.func @main(%x: tensor<4x6xf32> {wf.name = "image"}) -> tensor<6x4xf32> {
  %y = wf.transpose %x [1, 0] : (tensor<4x6xf32>) -> tensor<6x4xf32>
  return %y : tensor<6x4xf32>
}
"""
SQUARE = TRANSPOSE.replace("4x6", "40x40").replace("6x4", "40x40")
TWO_RESULTS = """
!rows = tensor<?x3xf32, #wf.extents<s0 * 2, 3>>
!flags = tensor<?x3xi1, #wf.extents<s0 * 2, 3>>
func.func @main(%x: !rows, %y: !rows) -> (!rows, !flags) attributes
    {wf.symbols = [#wf.symbol<"rows", min = 2, max = 64, multiple_of = 2>]} {
  %sum = wf.map %x, %y : (!rows, !rows) -> !rows {
  ^bb0(%a: f32, %b: f32):
    %r = arith.addf %a, %b : f32
    wf.yield %r : f32
  }
  %flags = wf.cast %x : (!rows) -> !flags
  return %sum, %flags : !rows, !flags
}
"""
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def refuses(text):
    return pytest.raises(warpfold.Error, match=re.escape(text))


@pytest.fixture
def module(runner):
    return runner.compile(TRANSPOSE)


class Foreign:
    """A tensor of a library that Warpfold knows only through DLPack."""

    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__
        self.__dlpack_device__ = tensor.__dlpack_device__


def test_results_are_of_the_callers_kind(runner, module):
    x = numbers(4, 6)
    np.testing.assert_array_equal(module(x), x.T, strict=True)
    tensor = torch.tensor(x, device=runner.device)
    assert module(tensor).equal(tensor.T)
    assert torch.from_dlpack(module(Foreign(tensor))).equal(tensor.T)


def test_numpy_layouts(module):
    x = numbers(4, 6)
    for view in (
        np.asfortranarray(x),
        x[::-1, ::-1],
        numbers(8, 13)[::2, 1::2],
        np.broadcast_to(x[0], x.shape),
        x.astype(">f4"),
        np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(4, 6),
    ):
        np.testing.assert_array_equal(module(view), view.T)


def test_numpy_bfloat16(runner):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    x = numbers(4, 6).astype(ml_dtypes.bfloat16)
    y = runner.compile(TRANSPOSE.replace("f32", "bf16"))(x)
    assert y.dtype == x.dtype
    assert y.tobytes() == x.T.tobytes()


def test_out_may_be_a_strided_view(runner, module):
    x = torch.tensor(numbers(8, 6), device=runner.device)[::2]
    whole = torch.zeros(6, 8, device=runner.device)
    out = whole[:, 1::2]
    assert module(x, out=out) is out
    assert out.equal(x.T)
    assert not whole[:, ::2].any()


def test_out_may_be_the_input(runner):
    x = torch.tensor(numbers(40, 40), device=runner.device)
    expected = x.T.clone()
    assert runner.compile(SQUARE)(x, out=x).equal(expected)


def test_several_results_follow_the_symbols(runner):
    for rows in 2, 64, 10:
        x = numbers(rows, 3)
        total, flags = runner.compile(TWO_RESULTS)(x, 2 * x)
        np.testing.assert_array_equal(total, 3 * x, strict=True)
        np.testing.assert_array_equal(flags, x != 0, strict=True)


def test_save_load_and_pickle(runner, module, tmp_path):
    source, saved = tmp_path / "a graph é.mlir", tmp_path / "a module é.wfm"
    source.write_text(TRANSPOSE)
    module.save(saved)
    for copy in (
        warpfold.load(saved),
        warpfold.compile(source, target=runner.target),
        warpfold.compile(str(source), target=runner.target),
        pickle.loads(pickle.dumps(module)),
    ):
        assert copy.target == runner.target
        np.testing.assert_array_equal(copy(numbers(4, 6)), numbers(4, 6).T)


def test_the_default_target_is_a_gpu_if_there_is_one():
    is_host = warpfold.compile(TRANSPOSE).target == "host"
    assert is_host != torch.cuda.is_available()


def test_threads_compile_and_share_modules(runner):
    shared = runner.compile(SQUARE)

    def work(offset):
        x = numbers(40, 40) + offset
        own = warpfold.compile(SQUARE, target=runner.target)
        return all((own(shared(x)) == x).all() for _ in range(10))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))


@needs_gpu
def test_a_call_joins_the_current_stream_and_its_capture():
    module, x = warpfold.compile(SQUARE), torch.zeros(40, 40, device="cuda")
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        assert module(x + 1).eq(1).all()
    with torch.cuda.graph(graph, stream=stream):
        y = module(x)
    x.normal_()
    graph.replay()
    assert y.equal(x.T)


@needs_gpu
def test_a_host_module_refuses_gpu_tensors():
    with refuses("is on CUDA device 0"):
        warpfold.compile(TRANSPOSE, target="host")(torch.zeros(4, 6, device="cuda"))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "the module has 1 input, but the call has 0"),
        ([numbers(4, 6)] * 2, "the module has 1 input, but the call has 2"),
        ([numbers(6, 4)], "has shape [6, 4], expected [4, 6]"),
        ([numbers(24)], "has rank 1, expected 2"),
        ([np.zeros((4, 6))], "has element type f64, expected f32"),
        ([np.zeros((4, 6), object)], "its element type is object"),
        ([[1.0, 2.0]], "expected a NumPy array or a DLPack tensor, got list"),
        ([torch.zeros(4, 6, requires_grad=True)], "input 0 cannot be used"),
    ],
)
def test_bad_inputs_write_nothing(module, inputs, message):
    out = np.zeros((6, 4), np.float32)
    with refuses(message):
        module(*inputs, out=out)
    assert not out.any()
    np.testing.assert_array_equal(module(numbers(4, 6)), numbers(4, 6).T)


def test_bad_outputs(module):
    for out, message in [
        (numbers(4, 6), "has shape [4, 6], expected [6, 4]"),
        (np.zeros((6, 4), np.int32), "has element type i32, expected f32"),
        ([numbers(6, 4)] * 2, "the module has 1 output, but the call has 2"),
        (np.broadcast_to(numbers(4), (6, 4)), "it is read-only"),
        (torch.zeros(4).expand(6, 4), "make its elements overlap"),
    ]:
        with refuses(message):
            module(numbers(4, 6), out=out)


def test_bad_symbols(runner):
    for rows, message in [
        ((0, 0), "rows = 0 on axis 0, expected 2..64"),
        ((66, 66), "rows = 66 on axis 0, expected 2..64"),
        ((5, 5), "expected a multiple of 2"),
        ((4, 6), "rows = 6 on axis 0, expected 4"),
    ]:
        with refuses(message):
            runner.compile(TWO_RESULTS)(*(numbers(n, 3) for n in rows))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (TRANSPOSE.replace("wf.transpose", "wf.transpos"), "<source>:3:8: error:"),
        (TRANSPOSE.replace("[1, 0]", "[1, 1]"), "<source>:3:8: error:"),
        (TRANSPOSE.replace("f32", "f80"), "f80"),
        (TRANSPOSE[:-30], "error:"),
        ("\n", "expected one func.func, but found 0"),
        ("no such file.mlir", "cannot read no such file.mlir"),
    ],
    ids=["op", "permutation", "type", "cut_short", "empty", "missing"],
)
def test_bad_sources(source, message):
    with refuses(message):
        warpfold.compile(source)


def test_bad_target():
    with refuses("unknown target 'sm_70'"):
        warpfold.compile(TRANSPOSE, target="sm_70")


def test_bad_module_files(module, tmp_path):
    path = tmp_path / "module.wfm"
    with refuses(f"cannot read {path}"):
        warpfold.load(path)
    with refuses("cannot write"):
        module.save(tmp_path / "no folder" / "module.wfm")
    module.save(path)
    assert list(tmp_path.iterdir()) == [path]
    whole = path.read_bytes()
    for data, message in [
        (TRANSPOSE.encode(), "not a Warpfold module"),
        (whole[:-1], "the module is cut short"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "the module is damaged"),
    ]:
        path.write_bytes(data)
        with refuses(f"{path}: {message}"):
            warpfold.load(path)


def test_the_tools_pass_numpy_files_through_a_module(runner, tmp_path):
    source, module, x, y = (tmp_path / n for n in ("g.mlir", "g.wfm", "x.npy", "y.npy"))
    source.write_text(TRANSPOSE)
    np.save(x, numbers(4, 6))
    run_tool("warpfold-compile", source, "-o", module, f"--target={runner.target}")
    result = run_tool("warpfold-run", module, f"--input={x}", f"--output={y}")
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(np.load(y), numbers(4, 6).T, strict=True)


@pytest.mark.parametrize(
    ("source", "data", "device", "message"),
    [
        (TRANSPOSE.replace("[1, 0]", "[1, 2]"), numbers(4, 6), "host", "g.mlir:3:8"),
        (TRANSPOSE, numbers(4, 5), "host", "'image' has shape [4, 5]"),
        (TRANSPOSE, np.zeros((4, 6)), "host", "'image' has element type f64"),
        (TRANSPOSE, numbers(4, 6), "cuda", "the host target runs without one"),
    ],
    ids=["invalid_ir", "shape", "type", "no_gpu"],
)
def test_the_tools_fail_with_one_message(source, data, device, message, tmp_path):
    graph, x, y = (tmp_path / name for name in ("g.mlir", "x.npy", "y.npy"))
    graph.write_text(source)
    np.save(x, data)
    arguments = [graph, f"--input={x}", f"--output={y}", f"--device={device}"]
    result = run_tool("warpfold-run", *arguments, CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not y.exists()
