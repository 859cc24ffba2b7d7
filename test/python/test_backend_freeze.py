"""Frozen weights follow their tensors, and old modules go."""

import copy
import gc
import io
import weakref

import pytest
import torch
from torch import nn

import warpfold
from backend_harness import assert_same, compile_strictly, randn
from warpfold._torch import frozen, program

on_gpu = pytest.mark.parametrize("device", ["cuda"], indirect=True)


@pytest.fixture
def modules(monkeypatch):
    """A weak reference to the module of each region that is compiled."""
    made, original = [], program.compile_region

    def record(*arguments):
        module = original(*arguments)
        made.append(weakref.ref(module))
        return module

    monkeypatch.setattr(program, "compile_region", record)
    return made


def _count_alive(modules):
    gc.collect()
    return sum(module() is not None for module in modules)


def _make_network(device):
    return nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4)).to(device).eval()


def _make_input(device, batch=2):
    return randn(device, batch, 3, 4, 4, grad=False) * 3 + 2


def _freeze(model, **options):
    return torch.no_grad()(compile_strictly(model, freeze=True, **options))


def _step(optimiser, **options):
    def update(model, x):
        model(x).square().sum().backward()
        optimiser(model.parameters(), 0.1, **options).step()

    return update


def _train(model, x, wrap=lambda model: model):
    wrap(model.train())(x)
    model.eval()


def _load(**options):
    return lambda model, x: model.load_state_dict(
        _make_network(x.device).state_dict(), **options
    )


def _replace_data(model, _):
    model[0].weight.data = model[0].weight.data + 1


def _swap_two(model, _):
    model[0].bias.data[:2] = model[0].bias.data[:2].flip(0)


_UPDATES = {
    "fused_adam": _step(torch.optim.AdamW, fused=True),
    "fused_sgd": _step(torch.optim.SGD, fused=True),
    "foreach": _step(torch.optim.Adam, foreach=True),
    "statistics": _train,
    "compiled_statistics": lambda model, x: _train(model, x, compile_strictly),
    "inference_statistics": torch.inference_mode()(_train),
    "load": _load(),
    "assign": _load(assign=True),
    "data": lambda model, _: model[0].weight.data.neg_(),
    "new_data": _replace_data,
    "swap": _swap_two,
}


@pytest.mark.parametrize("name", _UPDATES)
def test_an_update_is_seen(device, name):
    model, x = _make_network(device), _make_input(device)
    serve = _freeze(model)
    for _ in range(2):
        before = serve(x)
        _UPDATES[name](model, x)
        assert_same(serve(x), model(x).detach())
        assert not before.allclose(serve(x))


@torch.inference_mode()
def test_weights_that_were_made_in_inference_mode(device):
    model, x = _make_network(device), _make_input(device)
    serve = compile_strictly(model, freeze=True)
    serve(x)
    model[0].weight.mul_(2)
    assert_same(serve(x), model(x))


@pytest.mark.parametrize("dynamic", [False, True])
def test_every_module_of_a_weight_sees_its_update(device, dynamic):
    model, inputs = _make_network(device), [_make_input(device, n) for n in (2, 5)]
    versions = _freeze(model, dynamic=dynamic), _freeze(lambda x: model(x))
    for _ in range(2):
        for serve in versions:
            for x in inputs:
                assert_same(serve(x), model(x).detach())
        _UPDATES["fused_sgd"](model, inputs[0])


def test_memory_that_numpy_owns_is_not_frozen(device):
    if device != "cpu":
        pytest.skip("NumPy owns no GPU memory")
    model, x = _make_network(device), _make_input(device)
    array = model[0].bias.detach().numpy().copy()
    model[0].bias.data = torch.from_numpy(array)
    serve = _freeze(model)
    serve(x)
    array += 1
    assert_same(serve(x), model(x).detach())


def test_reading_the_weights_compiles_nothing(device, modules):
    model, x = _make_network(device), _make_input(device)
    serve, address = _freeze(model), model[0].weight.data_ptr()
    serve(x)
    torch.save(model.state_dict(), io.BytesIO())
    model.load_state_dict(copy.deepcopy(model.state_dict()))
    assert_same(serve(x), model(x).detach())
    assert len(modules) == 1
    assert model[0].weight.data_ptr() == address


def test_a_call_does_not_read_the_weights(device, monkeypatch):
    model, x = _make_network(device), _make_input(device)
    serve = _freeze(model)
    expected = serve(x)
    monkeypatch.delattr(frozen, "_sum_up")
    assert_same([serve(x), serve(x)], [expected] * 2)


def test_a_frozen_weight_can_be_resized(device):
    model, x = _make_network(device), _make_input(device)
    serve, storage = _freeze(model), model[0].bias.untyped_storage()
    serve(x)
    storage.resize_(0)
    storage.resize_(16)
    nn.init.ones_(model[0].bias)
    assert_same(serve(x), model(x).detach())


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", ["fused_adam", "new_data"])
def test_old_modules_go(device, modules, tmp_path, name, dynamic):
    model, x = _make_network(device), _make_input(device)
    serve = _freeze(model, dynamic=dynamic)
    for _ in range(4):
        serve(x)
        _UPDATES[name](model, x)
    assert (len(modules), _count_alive(modules)) == (4, 1)
    assert len([*tmp_path.rglob("*.wfm")]) == 1


def test_models_that_share_a_graph_keep_their_modules(device, modules):
    models, x = [_make_network(device) for _ in range(3)], _make_input(device)
    serve = _freeze(lambda model, x: model(x))
    for model in models * 2:
        assert_same(serve(model, x), model(x).detach())
    assert len(modules) == 3


def _capture(function, *arguments):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        return graph, function(*arguments)


@on_gpu
def test_a_module_lasts_as_long_as_its_cuda_graph(device, modules):
    model, x = _make_network(device), _make_input(device)
    serve = _freeze(model)
    expected = serve(x)
    torch.save(model.state_dict(), io.BytesIO())
    graph, y = _capture(serve, x)
    graph.replay()
    assert_same(y, expected)
    _UPDATES["fused_sgd"](model, x)
    assert_same(serve(x), model(x).detach())
    with pytest.raises(
        warpfold.Error, match="frozen weights that have changed"
    ) as error:
        graph.replay()
    # Its traceback holds the graph.
    del error
    assert _count_alive(modules) == 2
    del graph
    assert _count_alive(modules) == 1


@on_gpu
def test_a_replay_sees_the_update_of_another(device):
    model, x = _make_network(device), _make_input(device)
    serve = _freeze(model)
    serve(x)
    serving, _ = _capture(serve, x)
    updating, _ = _capture(model[0].weight.detach().add_, 1)
    serving.replay()
    updating.replay()
    with pytest.raises(warpfold.Error, match="frozen weights that have changed"):
        serving.replay()


@on_gpu
def test_an_update_by_a_cuda_graph_is_seen(device):
    model, x = _make_network(device), _make_input(device)
    serve = _freeze(model)
    graph, _ = _capture(model[0].weight.detach().add_, 1)
    for _ in range(3):
        assert_same(serve(x), model(x).detach())
        graph.replay()
