"""How the `torch.compile` backend divides, specialises and runs graphs."""

import copy
import functools
import logging
import subprocess
import sys
import threading
import tomllib
from importlib.metadata import entry_points
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import warpfold
from backend_harness import assert_same, check, compile_strictly, randn
from warpfold._compiler import emit
from warpfold._torch import launch
from warpfold._torch.backend import compile_graph

on_gpu = pytest.mark.parametrize("device", ["cuda"], indirect=True)


@pytest.fixture
def sources(monkeypatch):
    """The `wf` stage of each region that is compiled or found in the cache."""
    texts, original = [], launch.compile_cached

    def record(builder, **options):
        texts.append(emit(builder.get_source(), emit="wf").decode())
        return original(builder, **options)

    monkeypatch.setattr(launch, "compile_cached", record)
    return texts


def _lenient(function, **arguments):
    return torch.compile(function, backend="warpfold", **arguments)


def test_the_checkout_and_the_wheel_have_one_entry_point():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    declared = project["project"]["entry-points"]["torch_dynamo_backends"]["warpfold"]
    assert entry_points(group="torch_dynamo_backends")["warpfold"].value == declared


def test_the_package_does_not_import_pytorch():
    code = "import sys, warpfold; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": {"fast": True}}, "no option 'fast'; there are autotune, freeze"),
        ({"options": {"strict": "no"}}, "must be True or False, not 'no'"),
        ({"mode": "fastest"}, "no mode 'fastest'"),
    ],
)
def test_a_bad_option_is_refused(device, arguments, message):
    with pytest.raises(Exception, match=message):
        _lenient(lambda x: x + 1, **arguments)(randn(device, 2))


@pytest.mark.parametrize("is_deterministic", [False, True])
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_resampling_stays_whole(device, sources, mode, is_deterministic):
    x = randn(device, 1, 2, 4, 4)
    torch.use_deterministic_algorithms(is_deterministic)
    try:
        compile_strictly(lambda x: F.interpolate(x, 7, mode=mode))(x).sum().backward()
    finally:
        torch.use_deterministic_algorithms(False)
    forward, backward = sources
    assert "wf.resample " in forward
    assert "wf.resample_grad " in backward
    assert "wf.gather" not in forward


def test_tracing_leaves_pytorch_as_it_was(device):
    op = torch.ops.aten.upsample_bilinear2d.default
    before = dict(op.py_kernels)
    compile_strictly(lambda x: F.interpolate(x, 3))(randn(device, 1, 1, 2, 2))
    assert op.py_kernels == before


def _with_logcumsumexp(x):
    y = F.max_pool1d(x.sin(), 2)
    return y[:, 1:].logcumsumexp(1).tanh() + y[:, :1], y.t()


def test_a_missing_op_runs_between_regions(device, sources):
    with torch.no_grad():
        check(
            _with_logcumsumexp,
            randn(device, 3, 8),
            compiled=_lenient(_with_logcumsumexp),
        )
    assert len(sources) == 2
    check(
        _with_logcumsumexp, randn(device, 3, 8), compiled=_lenient(_with_logcumsumexp)
    )


def test_an_independent_missing_op_splits_no_region(device, sources):
    def function(x, y):
        return x.sin() + y.logcumsumexp(0)

    x = randn(device, 5, grad=False)
    check(function, x, x, compiled=_lenient(function))
    assert len(sources) == 1


def test_strict_mode_names_the_op_and_its_line(device):
    message = r"aten.logcumsumexp.default at .*test_backend.py:\d+ runs in PyTorch"
    with pytest.raises(warpfold.Error, match=message):
        compile_strictly(_with_logcumsumexp)(randn(device, 3, 8))


def test_explain_lists_both_passes_and_graph_breaks(device, sources):
    def function(x, *, scale):
        y = F.rrelu(F.max_pool1d(x, 2) * scale, training=True).cummax(0).values
        print(end="")
        return torch.complex(y, y)

    found = warpfold.explain(function, randn(device, 3, 8), scale=2)
    reasons = {each.op: each.reason for each in found}
    assert reasons["aten.cummax.default"] == "Warpfold has no such op"
    assert reasons["aten.complex.default"] == "Warpfold has no torch.complex64"
    assert "random" in reasons["aten.rrelu_with_noise_functional.default"]
    assert "a graph break" in reasons
    assert all("test_backend.py:" in each.place for each in found)
    assert not sources

    table, indices = randn(device, 4, 2), torch.tensor([1], device=device)
    found = warpfold.explain(lambda t, i: t.index_fill(0, i, t[0, 0]), table, indices)
    assert found[0].op == "aten._unique.default"
    assert warpfold.explain(nn.ReLU(), table) == []


def test_strict_mode_refuses_a_gradient_whose_shape_depends_on_data(device):
    compiled = torch.compile(
        lambda t, i: t.index_fill(0, i, t[0, 0]),
        backend="warpfold",
        options={"strict": True},
    )
    with pytest.raises(Exception, match=r"aten\._unique\.default.*strict mode"):
        compiled(randn(device, 4, 2), torch.tensor([1], device=device)).sum().backward()


def test_explain_reports_what_dynamo_gives_up_on(device):
    def function(x):
        for _ in range(2):
            print(end="")
            x = x + 1
        return x

    skipped, whole = warpfold.explain(function, randn(device, 2))
    assert skipped.op == "the function function"
    assert "test_backend.py:" in skipped.place
    assert whole.op == "the whole model"


def test_explain_runs_the_model_as_eager_does(device):
    """Group norm's kernel refuses most strides."""

    def function(x):
        return F.group_norm(F.pad(x, (1, 1, 1, 1), "reflect").mT + 1, 2)

    assert warpfold.explain(function, randn(device, 2, 4, 3, 3, last=True)) == []


def test_a_name_is_accepted(device):
    backend = functools.partial(compile_graph, name="encoder")
    check(
        torch.sin, randn(device, 2), compiled=torch.compile(torch.sin, backend=backend)
    )


@pytest.mark.parametrize(
    "mode", ["default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"]
)
def test_the_modes_of_pytorch(device, mode):
    def function(x):
        return x.sin().sum(0)

    check(function, randn(device, 5, 3), compiled=_lenient(function, mode=mode))


def test_the_profiler_and_the_log_show_the_regions(device, caplog):
    caplog.set_level(logging.DEBUG, "warpfold")
    compiled, x = _lenient(_with_logcumsumexp), randn(device, 3, 8, grad=False)
    compiled(x)
    assert "wf.pool max" in caplog.text
    assert "wf_sin_max_pool" in caplog.text
    assert "logcumsumexp.default at" in caplog.text
    with torch.profiler.profile() as profile:
        compiled(x)
    names = [event.name for event in profile.events()]
    regions = [name for name in names if name.startswith("warpfold: ")]
    assert len({*regions}) == 2
    assert all(name.removeprefix("warpfold: ") in caplog.text for name in regions)


def test_shapes_that_depend_on_data(device):
    def function(x):
        y = x.sin()
        return y[y > 0].exp().sum() + y

    compiled = _lenient(function, fullgraph=True)
    for _ in range(2):
        check(function, randn(device, 20, grad=False), compiled=compiled)


def test_control_flow_and_constants(device):
    def function(x):
        y = x * torch.tensor([1.0, 2.0, 3.0], device=x.device)
        return torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,)) + 1

    x = randn(device, 3, grad=False)
    check(function, x, compiled=_lenient(function, fullgraph=True))


def test_views_alias_as_in_eager(device):
    def function(x):
        y = x.exp()
        return x[1], y, y.t()[1:], y.unfold(1, 2, 1).sum(2), y.diagonal() + 1

    x = randn(device, 4, 4, grad=False)
    check(function, x)
    row, y, columns, _, _ = compile_strictly(function)(x)
    assert row.data_ptr() == x[1].data_ptr()
    assert columns.data_ptr() == y[:, 1:].data_ptr()


def test_inputs_are_updated_in_place(device):
    def function(x, y, count):
        old = x.clone()
        x.copy_(y)
        y.copy_(old)
        x[:, 1:3].mul_(2)
        y[0] = 5
        count.add_(1)
        return x + old

    x, y = (randn(device, 3, 4, grad=False) for _ in "xy")
    check(function, x, y.t().contiguous().t(), torch.tensor(0, device=device))


def test_strided_inputs_are_not_copied(device, sources):
    x = randn(device, 6, 10, grad=False)[::2, 1:]
    check(torch.exp, x)
    assert "wf.alignment = 4 : i64, wf.strides = array<i64: 20, 1>" in sources[0]


@pytest.mark.parametrize("dynamic", [None, True])
def test_symbolic_sizes_and_numbers(device, sources, dynamic):
    def function(x, w, scale):
        y = F.batch_norm(F.conv2d(x, w), None, None, training=True).relu()
        y = F.interpolate(F.max_pool2d(y, 2), size=x.shape[2:])
        return y.view(x.shape[0], -1) * scale / x.shape[0]

    compiled, w = compile_strictly(function, dynamic=dynamic), randn(device, 2, 3, 3, 3)
    for batch, side, scale in (2, 6, 0.5), (3, 6, 0.5), (4, 7, 2.5), (3, 6, 0.5):
        x = randn(device, batch, 3, side, side)
        check(function, x, w, scale, compiled=compiled)
    assert len(sources) <= 8


def _make_network(device):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU()).to(device)
    for tensor in model[1].running_mean, model[1].running_var, model[1].weight:
        tensor.detach().uniform_(0.5, 2)
    return model.eval()


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_frozen_weights_are_constants(device, sources, context):
    model, x = _make_network(device), randn(device, 2, 3, 6, 6, grad=False)
    with context():
        assert_same(compile_strictly(model, freeze=True)(x), model(x))
    (signature,) = (line for line in sources[0].splitlines() if "func.func" in line)
    assert "%arg1" not in signature


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@torch.no_grad()
def test_freezing_does_not_round_weights_again(device, dtype):
    """Unlike that of each pixel, the rounding of a weight survives a mean."""
    model = nn.Sequential(nn.Conv2d(16, 32, 1), nn.BatchNorm2d(32)).eval()
    model[1].running_var.uniform_(0.1, 3)
    model, x = model.to(device, dtype), torch.rand(4, 16, 32, 32).to(device, dtype)
    actual = compile_strictly(model, freeze=True)(x).double().mean((0, 2, 3))
    expected = model.double()(x.double()).mean((0, 2, 3))
    assert (actual - expected).norm() < torch.finfo(dtype).eps / 30 * expected.norm()


def test_frozen_weights_are_never_stale(device):
    model, other = _make_network(device), _make_network(device)
    x = randn(device, 2, 3, 6, 6, grad=False)
    compiled = compile_strictly(lambda model, x: model(x), freeze=True)
    with torch.no_grad():
        assert_same(compiled(model, x), model(x))
        assert_same(compiled(other, x), other(x))
        model.load_state_dict(_make_network(device).state_dict())
        assert_same(compiled(model, x), model(x))


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_statistics_move_without_gradients(device, context):
    model, x = _make_network(device).train(), randn(device, 2, 3, 6, 6, grad=False)
    twin = copy.deepcopy(model)
    compiled = compile_strictly(model, freeze=True)
    with context():
        for _ in range(2):
            assert_same(compiled(x), twin(x))
    assert_same(model.state_dict(), twin.state_dict())


def test_threads_share_a_compiled_function(device):
    # With any other `dynamic`, threads race to restore Dynamo's global settings.
    function = compile_strictly(lambda x: F.softmax(x @ x, 0), dynamic=None)
    inputs, results = [randn(device, 30, 30, grad=False) for _ in range(4)], {}
    function(inputs[0])

    def work(position):
        results[position] = [function(inputs[position]) for _ in range(20)]

    threads = [threading.Thread(target=work, args=[i]) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for position, x in enumerate(inputs):
        assert_same(results[position], [F.softmax(x @ x, 0)] * 20)


@on_gpu
def test_tf32_follows_the_switches(device, sources, monkeypatch):
    function = compile_strictly(lambda x, w: F.conv2d(x, w)[0, 0] @ x[0, 0])
    x, w = randn(device, 1, 8, 8, 8, grad=False), randn(device, 8, 8, 1, 1, grad=False)
    for conv, matmul in (False, False), (True, False), (False, True):
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", conv)
        monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", matmul)
        function(x, w)
        marked = "".join(line for line in sources[-1].splitlines() if "tf32" in line)
        assert ("wf.conv" in marked, "wf.matmul" in marked) == (conv, matmul)


@on_gpu
def test_it_runs_on_the_current_stream(device):
    function = compile_strictly(lambda x: F.avg_pool2d(x, 2) + 1)
    x, stream = torch.zeros(1, 1, 64, 64, device=device), torch.cuda.Stream()
    function(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(100_000_000)
        y = function(x.fill_(2))
    stream.synchronize()
    assert (y == 3).all()


@on_gpu
def test_a_training_step_can_be_captured(device):
    model = nn.Sequential(_make_network(device), nn.Flatten(), nn.Linear(64, 2))
    twin = copy.deepcopy(model.to(device).train())
    compiled, x = compile_strictly(model), randn(device, 2, 3, 6, 6, grad=False)

    def step(function):
        loss = function(x).square().sum()
        return torch.autograd.grad(loss, list(function.parameters()))

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        step(compiled)
    step(twin)
    with torch.cuda.graph(graph):
        gradients = step(compiled)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_same(gradients, step(twin), tolerance=1e-3)
    assert_same(model.state_dict(), twin.state_dict())


@on_gpu
def test_autotuning_gives_the_same_results(device):
    def function(x):
        return F.max_pool2d(x, 3, 2)

    x = randn(device, 4, 8, 40, 40, grad=False)
    check(function, x, compiled=compile_strictly(function, autotune=True))
