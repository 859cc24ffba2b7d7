"""How many kernels a graph takes, and how much memory. Most need no GPU."""

import re

import pytest
import torch

import dialect
import translate
from bench import cases
from dialect import Graph
from tensor import Tensor
from warpfold._compiler import emit

F = translate.F
F16 = torch.float16


def _lower(*results, stage="gpu"):
    source = results[0].graph.text(*results)
    return emit(source, target="sm_90a", emit=stage).decode()


def _count_kernels(*results):
    return _lower(*results).count("gpu.launch_func")


def _input(shape, order=None, dtype=F16):
    return Graph(Tensor).input(shape, dtype, order)


def _cut(x, axis, start, count):
    starts, shape = [0] * x.rank, list(x.shape)
    starts[axis], shape[axis] = start, count
    return dialect.strided_slice(x, starts, [1] * x.rank, shape)


@pytest.mark.parametrize(
    "benchmark",
    [pytest.param(c, id=c.name) for c in cases.load_cases() if c.family == "fused"],
)
def test_a_fused_benchmark_is_one_kernel(benchmark):
    source = cases.lower_case(benchmark).bytecode
    assert emit(source, target="sm_90a", emit="gpu").count(b"gpu.launch_func") == 1


_INDEX_ONLY = {
    "transpose": lambda x: x.permute(0, 1, 3, 2).contiguous(),
    "reshape": lambda x: x.reshape(x.shape[0] * 2, x.shape[1] // 2, *x.shape[2:]),
    "slice": lambda x: _cut(x, 2, 1, x.shape[2] - 2),
    "pad": lambda x: F.pad(x, [1, 1, 2, 2], "reflect"),
    "concat": lambda x: dialect.concat([x, x.graph.input(x.shape, x.dtype)], 1),
    "broadcast": lambda x: dialect.broadcast(x, [2, *x.shape[1:]]),
}
_OPS = {
    "map": lambda x: x.tanh(),
    "pool": lambda x: F.max_pool2d(x, 2),
    "resample": lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
    "reduce": lambda x: dialect.reduce("max", x, [3]),
}


@pytest.mark.parametrize("is_first", [True, False], ids=["before", "after"])
@pytest.mark.parametrize("op", _OPS)
@pytest.mark.parametrize("index_only", _INDEX_ONLY)
def test_an_index_only_op_costs_no_kernel(index_only, op, is_first):
    x = _input((1, 256, 64, 64))
    if is_first:
        x = _OPS[op](_INDEX_ONLY[index_only](x))
    else:
        x = _INDEX_ONLY[index_only](_OPS[op](x))
    assert _count_kernels(x) == 1


def _affine(x, count):
    return [x.graph.input([count], x.dtype) for _ in range(2)]


_NORMALISATIONS = {
    "softmax": ((4096, 1000), lambda x: F.softmax(x, -1)),
    "log_softmax": ((4096, 4096), lambda x: F.log_softmax(x, -1)),
    "channel_softmax": ((16, 21, 128, 128), lambda x: F.softmax(x, 1)),
    "layer": ((8, 512, 768), lambda x: F.layer_norm(x, [768], *_affine(x, 768))),
    "group": ((64, 256, 32, 32), lambda x: F.group_norm(x, 32, *_affine(x, 256))),
    "instance": ((32, 64, 56, 56), F.instance_norm),
}


@pytest.mark.parametrize("dtype", [F16, torch.float32], ids=str)
@pytest.mark.parametrize("name", _NORMALISATIONS)
def test_a_normalisation_is_one_kernel(name, dtype):
    shape, normalise = _NORMALISATIONS[name]
    assert _count_kernels(normalise(_input(shape, dtype=dtype))) == 1


def _product(graph):
    return dialect.matmul(graph.input((64, 32), F16), graph.input((32, 16), F16))


@pytest.mark.parametrize("axis", [0, 1])
def test_products_write_into_nested_concats(axis):
    graph = Graph(Tensor)
    inner = dialect.concat([_product(graph), _product(graph)], axis)
    lowered = _lower(dialect.concat([inner, _product(graph)], axis))
    assert lowered.count("wf.gemm") == 3
    assert "gpu.launch_func" not in lowered
    assert "memref.alloc" not in lowered


def test_a_dense_block_grows_in_place():
    x = _input((2, 16, 16, 16), dialect.channels_last(4))
    for _ in range(4):
        weight = x.graph.input((16, x.shape[1], 3, 3), F16, x.order)
        x = dialect.concat([x, F.conv2d(x, weight, padding=1)], 1)
    # One copy of the argument, and the columns of each convolution.
    assert _count_kernels(x) == 5


def test_a_concat_of_many_parts_takes_few_kernels():
    graph = Graph(Tensor)
    parts = [-graph.input((8, 8), torch.float32) for _ in range(100)]
    assert _count_kernels(dialect.concat(parts, 1)) <= 10


def test_rolls_do_not_multiply_the_code():
    def measure(count):
        x = _input((8, 64))
        for _ in range(count):
            x = dialect.concat([_cut(x, 1, 8, 56), _cut(x, 1, 0, 8)], 1)
        return len(_lower(x))

    assert measure(12) < 8 * measure(3)


def test_a_shared_chain_is_not_repeated_for_each_reader():
    x, sums = _input((8, 64), dtype=torch.float32), []
    for _ in range(40):
        x = x.square() - x
        sums.append(dialect.reduce("sum", x, [1]))
    assert _lower(*sums, stage="wf").count("arith.mulf") < 10 * 40


def test_identical_kernels_are_compiled_once():
    x = _input((64, 64))
    for _ in range(5):
        x = -dialect.matmul(x, x)
    assert _count_kernels(x) == 5
    assert _lower(x, stage="ptx").count(".entry") == 1


def _get_unet_weights(rank, width, depth):
    """Returns the shapes that `_run_unet` takes, for an image of one channel."""
    widths = [width << level for level in range(depth + 1)]
    pairs = [*zip([1, *widths], widths, strict=False)]
    pairs += [(3 * narrow, narrow) for narrow in reversed(widths[:-1])]
    shapes = []
    for inputs, outputs in pairs:
        for channels in inputs, outputs:
            shapes += [(outputs, channels, *[3] * rank), (outputs,)]
    return shapes


def _run_unet(F, x, *weights):
    rank, weights, skips = len(x.shape) - 2, list(weights), []
    cat = torch.cat if isinstance(x, torch.Tensor) else dialect.concat

    def block(x):
        for _ in range(2):
            convolve = getattr(F, f"conv{rank}d")
            x = F.relu(convolve(x, weights.pop(0), weights.pop(0), padding=1))
        return x

    for _ in range(len(weights) // 8):
        skips.append(block(x))
        x = getattr(F, f"max_pool{rank}d")(skips[-1], 2)
    x = block(x)
    for skip in reversed(skips):
        mode = "bilinear" if rank == 2 else "trilinear"
        x = block(cat([F.interpolate(x, scale_factor=2, mode=mode), skip], 1))
    return x


@pytest.mark.parametrize("shape", [(8, 1, 256, 256), (1, 1, 96, 96, 96)], ids=str)
def test_the_workspace_of_a_unet_is_near_its_live_bytes(shape):
    x = _input(shape)
    weights = _get_unet_weights(len(shape) - 2, width=32, depth=3)
    y = _run_unet(F, x, *(x.graph.input(each, F16) for each in weights))
    report = emit(x.graph.text(y), target="sm_90a", report="text").decode()
    found = re.search(r"workspace: (\d+) bytes.* (\d+) live bytes", report)
    workspace, live = map(int, found.groups())
    assert live <= workspace <= 1.2 * live


@pytest.mark.parametrize("shape", [(2, 1, 8, 12), (1, 1, 4, 4, 8)], ids=str)
def test_a_unet_agrees_with_pytorch(runner, case, shape):
    shapes = _get_unet_weights(len(shape) - 2, width=4, depth=2)
    weights = [case.given(case.random(each, torch.float32) / 6) for each in shapes]
    case.expect_pytorch(_run_unet, case.input(shape, torch.float32)[0], *weights)
    runner.check(case)


def _constant(x, *shape):
    generator = torch.Generator().manual_seed(sum(shape))
    return x.graph.constant((torch.rand(shape, generator=generator) + 1).to(x.dtype))


def test_a_chain_of_convolutions_runs_channels_last():
    x = _input((16, 32, 56, 60))
    for _ in range(4):
        x = F.relu(F.conv2d(x, _constant(x, 32, 32, 3, 3), padding=1))
    prepared = _lower(x, stage="wf")
    assert prepared.count("= wf.transpose") == 2
    assert len(re.findall(r"wf.conv .* -> tensor<16x56x60x32xf16>", prepared)) == 4
    assert prepared.count("= wf.fusion") == 5


def test_batch_norm_folds_into_the_weights():
    x = _input((4, 8, 20, 20), dtype=torch.float32)
    y = F.conv2d(x, _constant(x, 16, 8, 3, 3))
    mean, variance, scale, shift = (_constant(x, 16, 1, 1) + i for i in range(4))
    y = F.relu((y - mean) / (variance + 1e-5).sqrt() * scale + shift)
    scalars = re.findall(r"(?:arith|math)\.(\w+) %", _lower(y, stage="wf"))
    assert sorted(scalars) == ["addf", "maximumf"]


def test_a_convolution_stores_no_widened_copy():
    x = _input((4, 16, 20, 20))
    y = F.conv2d(x, _constant(x, 32, 16, 3, 3)).to(torch.float32)
    pooled = F.avg_pool2d(y, 2), F.max_pool2d(y, 3)
    prepared = emit(x.graph.text(*pooled), emit="wf").decode()
    assert not re.search(r"wf.yield .*x18x18x32xf32>", prepared)
    assert re.search(r"wf.yield .* : tensor<4x18x18x32xf16>", prepared)
