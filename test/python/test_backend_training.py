"""Training through `torch.compile`: whole steps, what they save, and two processes."""

import copy
import itertools
import re

import pytest
import torch
import torch.distributed as distributed
import torch.nn.functional as F
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint

from backend_harness import assert_same, check, compile_strictly, randn
from bench import models
from warpfold._torch import allocation, launch, stages
from warpfold._torch.instance_norm import instance_norm, normalise_again
from warpfold._torch.training import (
    max_pool_backward_from_taps,
    max_pool_with_taps,
)

_CLASSES, _IGNORED = 4, -1
_SMALL = {
    "unet2d": (lambda: models.UNet(2, 3, [4, 8]), (2, 3, 8, 8)),
    "unet3d": (lambda: models.UNet(3, 1, [4, 8]), (2, 1, 4, 4, 4)),
    "resnet": (lambda: models.resnet([1, 1], 4, _CLASSES), (4, 3, 32, 32)),
}


def _compute_loss(model, x, target):
    return F.cross_entropy(model(x), target, ignore_index=_IGNORED)


def _train(name, device, compute_loss, autocast):
    make, shape = _SMALL[name]
    torch.manual_seed(0)
    layout = torch.channels_last_3d if len(shape) == 5 else torch.channels_last
    model = make().to(device, memory_format=layout)
    x = torch.randn(shape, device=device).to(memory_format=layout)
    values = x[:, 0] if isinstance(model, models.UNet) else x[:, 0, 0, 0]
    target = (values.sigmoid() * _CLASSES).long().contiguous()
    target.view(-1)[::7] = _IGNORED
    optimiser, losses = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9), []
    for _ in range(4):
        optimiser.zero_grad()
        with torch.autocast(device, torch.bfloat16, autocast):
            loss = compute_loss(model, x, target)
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
    return losses, model.state_dict()


@pytest.mark.parametrize("name", _SMALL)
def test_training_follows_eager_and_repeats_exactly(device, name):
    loss = compile_strictly(_compute_loss)
    first, second = (_train(name, device, loss, False) for _ in range(2))
    assert_same(first, _train(name, device, _compute_loss, False), tolerance=1e-3)
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_training_with_autocast(device):
    losses, _ = _train("unet2d", device, compile_strictly(_compute_loss), True)
    expected, _ = _train("unet2d", device, _compute_loss, True)
    assert_same(losses, expected, tolerance=2e-2)


def test_steps_aside_give_the_same_bits_in_graphs(device):
    """A first call runs its steps in order, and the graphs have branches."""
    if device == "cpu":
        pytest.skip("only a GPU has graphs")
    torch.manual_seed(0)
    model = models.resnet([2, 2], 32).to(device, memory_format=torch.channels_last)
    x, compiled = randn(device, 16, 3, 96, 96, last=True), compile_strictly(model)

    def step():
        with torch.autocast(device, torch.bfloat16, cache_enabled=False):
            loss = compiled(x).float().square().mean()
        return torch.autograd.grad(loss, [x, *model.parameters()])

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        first, *later = (step() for _ in range(4))
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            later.append(step())
        graph.replay()
    stream.synchronize()
    for gradients in later:
        assert all(map(torch.equal, gradients, first))


def test_little_is_saved(device):
    def function(x, weight, bias):
        y = F.batch_norm(x, None, None, weight, bias, training=True).relu()
        return F.avg_pool2d(F.max_pool2d(y, 2), 2)

    inputs, saved = [randn(device, 2, 3, 8, 8), randn(device, 3), randn(device, 3)], []
    check(function, *inputs)
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        compile_strictly(function)(*inputs)
    images = [(x.shape[2], x.dtype) for x in saved if x.ndim == 4]
    assert images == [(8, torch.float32), (4, torch.int8)]


def _norm(x, weight):
    return F.batch_norm(x, None, None, weight, weight * 2, training=True)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, w: F.silu(_norm(x, w)) * w.view(-1, 1, 1), [torch.float32]),
        (lambda x, w: F.hardswish(_norm(x, w)).sum(), [torch.float32]),
        (lambda x, w: F.relu6(_norm(x.bfloat16(), w)).sum(), [torch.bfloat16]),
        (lambda x, w: F.silu(F.instance_norm(x, weight=w)).sum(), [torch.float32]),
        (lambda x, w: F.layer_norm((x.half() * 2).float(), [8]), [torch.float16]),
        # Its input may change before the backward pass, so it keeps its result.
        (lambda x, w: (x + 1).sigmoid().sum(), [torch.float32]),
    ],
)
def test_what_follows_cheaply_from_a_saved_tensor_is_not_saved(
    device, function, expected
):
    inputs, saved = [randn(device, 2, 3, 8, 8), randn(device, 3)], []
    check(function, *inputs, tolerance=3e-2 if expected[0].itemsize == 2 else None)
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        compile_strictly(function)(*inputs)
    assert [x.dtype for x in saved if x.shape == inputs[0].shape] == expected


def _read_twice(x, w):
    y = x.sin()
    return y.bfloat16() @ w.bfloat16() + y.bfloat16() @ (w * 2).bfloat16()


def _read_in_bf16(x, w):
    return x.mul(2).relu().bfloat16() @ w.bfloat16()


def _skip(x, w):
    y = F.conv2d(x, w[:3, :3, None, None]).sin()
    down = F.conv2d(y, w[:2, :3, None, None])
    return F.conv2d(torch.cat([down, y], -3), w[:, :5, None, None])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (_read_twice, [torch.float32, torch.bfloat16]),
        (_read_in_bf16, [torch.bool, torch.bfloat16]),
        (lambda x, w: (x + 1).relu().half() @ w.half(), [torch.float32, torch.float16]),
        (_skip, [torch.float32] * 2),
    ],
)
def test_the_same_elements_are_saved_once(device, function, expected):
    inputs, saved = [randn(device, 2, 3, 8, 8), randn(device, 8, 8)], []
    check(function, *inputs, tolerance=None if function is _skip else 3e-2)
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        compile_strictly(function)(*inputs)
    images = {x.data_ptr(): x.dtype for x in saved if x.numel() == inputs[0].numel()}
    assert [*images.values()] == expected


def test_a_relu_passes_the_gradient_of_what_bf16_rounds_to_zero(device):
    numbers = [2.0**-149, 2.0**-136, 2.0**-126, 1, 0, -0.0, -(2.0**-149), -1]
    x = torch.tensor([numbers], device=device, requires_grad=True)
    w = torch.ones(8, 8, device=device, requires_grad=True)
    compile_strictly(_read_in_bf16)(x, w).sum().backward()
    assert x.grad.tolist() == [[16] * 4 + [0] * 4]


def test_equal_casts_that_are_results_stay_apart(device):
    first, second = check(lambda x: (x.half(), x.half().t()), randn(device, 3, 4))
    assert first.data_ptr() != second.data_ptr()


def test_a_gradient_crosses_between_regions_before_it_is_widened(device, monkeypatch):
    def function(x, w):
        parts = [(x @ (w * n)).float().sin() for n in (1, 2, 3)]
        return torch.cat(parts).bfloat16() @ w

    def watch(self, *arguments):
        outputs.extend(run(self, *arguments))
        return outputs[-len(self._writes) :]

    monkeypatch.setattr(stages, "_LEAST_GIVEN_BYTES", 0)
    inputs = [randn(device, n, 8, dtype=torch.bfloat16) for n in (16, 8)]
    compiled, run, outputs = compile_strictly(function), launch.Launch._run, []
    check(function, *inputs, compiled=compiled)
    y = compiled(*inputs)
    monkeypatch.setattr(
        launch.Launch, "_run", lambda *args, **named: watch(*args, *named.values())
    )
    y.sum().backward()
    assert [x.dtype for x in outputs if x.shape == y.shape] == [torch.bfloat16]


@pytest.mark.parametrize("writes_within", [False, True])
def test_a_tensor_that_autograd_does_not_save_may_change(device, writes_within):
    def function(x, shift):
        y = (x * shift.exp()).sin() * (shift + 1).sigmoid()
        if writes_within:
            shift += 1
        return y

    gradients = []
    for version in compile_strictly(function), function:
        x, shift = (torch.arange(6.0, device=device) / n for n in (3, 7))
        y = version(x.requires_grad_(), shift)
        shift.zero_()
        gradients.append(torch.autograd.grad(y.sum(), x))
    assert_same(*gradients)


def test_the_backward_pass_frees_saved_tensors_as_it_goes(device, monkeypatch):
    def function(x, weight):
        for _ in range(8):
            x = F.conv2d(x, weight, padding=1).tanh()
        return x.sum()

    monkeypatch.setattr(stages, "_LEAST_GIVEN_BYTES", 0)
    monkeypatch.setattr(allocation, "_MAX_PART_BYTES", 0)
    inputs = randn(device, 2, 2, 8, 8), randn(device, 2, 2, 3, 3) / 4
    compiled, saved, alive = compile_strictly(function), [], []
    check(function, *inputs, compiled=compiled)
    run = launch.Launch._run

    def watch(self, *arguments):
        alive.append(sum(not each.expired() for each in saved))
        outputs = run(self, *arguments)
        if not saved:
            saved.extend(StorageWeakRef(y.untyped_storage()) for y in outputs if y.ndim)
        return outputs

    monkeypatch.setattr(
        launch.Launch, "_run", lambda *args, **named: watch(*args, *named.values())
    )
    compiled(*inputs).backward()
    assert alive[1] == 8
    assert len(alive[1:]) >= 3
    assert all(more > fewer for more, fewer in itertools.pairwise(alive[1:]))


def test_only_what_the_user_cannot_see_shares_a_storage(device):
    def function(x, w):
        y = (x @ w.t()).tanh()
        return y, (y @ w).tanh().t() @ y, y.sum(0)

    inputs, saved = [randn(device, 5, 4), randn(device, 4, 4)], []
    check(function, *inputs)
    model = nn.Sequential(*(nn.Linear(4, 4) for _ in range(4))).to(device)
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: saved.append(x) or x, lambda x: x
    ):
        results = compile_strictly(lambda x, w: function(model(x), w))(*inputs)
    sum(y.sum() for y in results).backward()
    seen = [*results, *(x.grad for x in (*inputs, *model.parameters()))]
    assert all(x.untyped_storage().nbytes() == x.nbytes for x in seen)
    assert len({x.data_ptr() for x in seen}) == len(seen)
    assert sum(x.storage_offset() > 0 for x in saved) >= 4


def test_a_saved_view_of_a_saved_view(device):
    def function(x):
        rest = (x * 2)[1:]
        return rest.sin().sum() + rest[2:].cos().sum()

    check(function, randn(device, 6, 3))


def test_a_write_to_a_result_is_noticed_through_its_saved_view(device):
    def function(x, w):
        y = x * 2
        return y, y.t() @ w

    y, z = compile_strictly(function)(randn(device, 3, 4), randn(device, 3, 2))
    y.detach().zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        z.sum().backward()


class _Addressing(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x.sin(), x.cos())
        return x * 2

    @staticmethod
    def backward(ctx, dy):
        first, second = (x.as_strided((3,), (2,), 1) for x in ctx.saved_tensors)
        return dy * first.cummax(0).values.sum() * second.cummax(0).values.sum()


def test_as_strided_finds_a_saved_tensor_at_the_start_of_its_storage(device):
    def function(x):
        return _Addressing.apply(x)

    check(function, randn(device, 8), compiled=compile_strictly(function, strict=False))


@pytest.mark.parametrize("reader", ["region", "view", "pytorch"])
def test_a_gradient_keeps_its_order_between_regions(device, reader, monkeypatch):
    def function(x, weight):
        for _ in range(8):
            x = F.conv2d(x, weight, padding=1).tanh()
            if reader == "view":
                x = x.flatten(2)[..., 1:].cos().sum(-1)[..., None, None] / 64 + x
            elif reader == "pytorch":
                x = x.logcumsumexp(-1) / 4
        return x

    monkeypatch.setattr(stages, "_LEAST_GIVEN_BYTES", 0)
    x = randn(device, 2, 16, 8, 8, dtype=torch.float16)
    weight = randn(device, 16, 16, 3, 3, dtype=torch.float16) / 24
    compiled = compile_strictly(function, strict=reader != "pytorch")
    check(function, x, weight, compiled=compiled, tolerance=2e-2)


def test_the_rewritten_ops_also_run_in_pytorch():
    x, weight, bias = randn("cpu", 2, 3, 9, 8), randn("cpu", 3), randn("cpu", 3)
    geometry = [3, 2], [2, 1], [1, 1], [1, 2], True
    y, taps = max_pool_with_taps(x, 2, *geometry)
    dy = torch.randn_like(y)
    expected = torch.autograd.grad(F.max_pool2d(x, *geometry), x, dy)
    assert_same([max_pool_backward_from_taps(dy, x, taps, 2, *geometry)], expected)

    y, *moments = torch.native_batch_norm(x, weight, bias, None, None, True, 0.1, 1e-5)
    assert_same(normalise_again(x, weight, bias, *moments), y)

    check(
        lambda x, weight, bias: F.instance_norm(x, weight=weight, bias=bias),
        *(x, weight, bias),
        compiled=lambda *inputs: instance_norm(*inputs, 1e-5)[0],
    )


@pytest.mark.parametrize("shape", [(3, 4, 9), (1, 4, 5, 6), (2, 4, 3, 4, 5)])
@pytest.mark.parametrize("form", ["bare", "affine", "tracked", "symbolic", "func"])
def test_instance_norm(device, shape, form):
    def function(x, weight, bias, mean, variance):
        running = (mean, variance) if form == "tracked" else (None, None)
        affine = (None, None) if form == "bare" else (weight, bias)
        if form == "func":
            return torch.func.grad(lambda x: F.instance_norm(x).sin().sum())(x.detach())
        return F.instance_norm(x, *running, *affine)

    x = (randn(device, *shape, last=True, grad=False) + 20).requires_grad_()
    vectors = [randn(device, 4, grad=i < 2) for i in range(4)]
    compiled = compile_strictly(function, dynamic=form == "symbolic")
    check(function, x, *vectors, compiled=compiled, tolerance=1e-4)


@pytest.mark.parametrize("norm", ["batch", "instance", "frozen"])
def test_the_gradient_of_a_bias_before_a_norm(device, norm):
    def function(x, filters, bias, weight):
        x = F.conv2d(x, filters, bias)
        if norm == "instance":
            return F.instance_norm(x, weight=weight)
        running = x.new_zeros(4), x.new_ones(4)
        return F.batch_norm(x, *running, weight, training=norm == "batch")

    shapes = (2, 3, 6, 5), (4, 3, 3, 3), [4], [4]
    inputs = [randn(device, *shape, dtype=torch.float64) for shape in shapes]
    compiled = compile_strictly(function)
    check(function, *inputs, compiled=compiled)
    y = compiled(*inputs)
    dy = torch.randn_like(y)
    dy[1, 2, 0, 0] = torch.inf
    (gradient,) = torch.autograd.grad(y, inputs[2], dy)
    assert gradient.isfinite().tolist() == [True, True, False, True]
    assert (gradient[0] == 0) == (norm != "frozen")


@pytest.mark.sanitizer
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("width", [5, 96, 1100])
def test_a_layer_norm_gives_its_moments_from_one_kernel(device, width, dynamic, caplog):
    def function(x, weight, bias):
        return torch.native_layer_norm(x, [width], weight, bias, 1e-5)

    x = randn(device, 3, 23, width, grad=False)
    x[0], x[1, 0] = x[0] + 50, 7
    torch._dynamo.mark_dynamic(x, 1) if dynamic else None
    inputs = x, *(randn(device, width, grad=False) for _ in range(2))
    with caplog.at_level("DEBUG", "warpfold.regions"):
        actual = compile_strictly(function)(*inputs)
    expected = function(*(each.double() for each in inputs))
    assert_same(actual, [each.float() for each in expected], tolerance=1e-4)
    assert caplog.text.count("= wf.fusion") == 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("name", ["gelu", "tanh", "silu"])
def test_the_slope_of_an_activation(device, name, dtype):
    def differentiate(wrap, x):
        form = {"approximate": "tanh"} if name == "tanh" else {}
        function = F.silu if name == "silu" else F.gelu
        y = wrap(lambda x: function(x, **form))(x.requires_grad_())
        return torch.autograd.grad(y, x, torch.ones_like(y))[0].double()

    x = torch.cat([torch.linspace(-12, 12, 2001), torch.tensor([-6e4, 6e4, 1e-7])])
    x = x.to(device, dtype)
    expected = differentiate(lambda function: function, x.double())
    rounding = torch.finfo(dtype).eps
    torch.testing.assert_close(
        differentiate(compile_strictly, x),
        expected,
        rtol=rounding,
        atol=max(rounding / 32, 2e-6),
    )


def test_an_instance_norm_saves_its_input_as_a_convolution_gave_it(device):
    model = nn.Sequential(
        nn.Conv3d(16, 16, 3), nn.InstanceNorm3d(16, affine=True), nn.Conv3d(16, 16, 1)
    ).to(device, torch.bfloat16)
    x, saved = randn(device, 2, 16, 6, 6, 6, dtype=torch.bfloat16, last=True), []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        compile_strictly(model)(x)
    assert {x.stride(1) for x in saved if x.shape[2:] == (4, 4, 4)} == {1}


def test_a_view_of_a_detached_result_needs_no_gradient(device):
    def function(x):
        y = x * 2
        return y.detach().chunk(2)[0], y.detach(), y

    results = check(function, randn(device, 4, 4))
    assert [y.requires_grad for y in results] == [False, False, True]


def test_activation_checkpointing(device):
    def block(x, w):
        y = F.batch_norm(F.conv2d(x, w), None, None, training=True).relu()
        return F.interpolate(F.max_pool2d(y, 2), scale_factor=2, mode="bilinear")

    x, w = randn(device, 2, 3, 6, 6), randn(device, 2, 3, 3, 3)
    check(lambda x, w: checkpoint(block, x, w, use_reentrant=False).sin(), x, w)


class _Block(nn.Sequential):
    """Under a wrapper, Dynamo would leave PyTorch's own modules alone."""

    def forward(self, x):
        return super().forward(x)


def _make_problem(distribute):
    torch.manual_seed(0)
    norm = nn.BatchNorm2d(8) if distribute is _synchronise else nn.Identity()
    model = _Block(
        _Block(nn.Conv2d(2, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), norm),
        _Block(nn.Conv2d(8, 8, 3, padding=1), nn.Upsample(6, mode="bilinear")),
        _Block(nn.Conv2d(8, 3, 1)),
    )
    return model, torch.randn(4, 2, 6, 6), torch.randint(3, (4, 6, 6))


def _descend(function, x, target):
    optimiser = torch.optim.SGD(function.parameters(), lr=0.1)
    for _ in range(3):
        optimiser.zero_grad()
        F.cross_entropy(function(x), target).backward()
        optimiser.step()


def _replicate(model):
    # Small buckets make Dynamo split the graph, so that sums overlap the gradients.
    distributed._DEFAULT_FIRST_BUCKET_BYTES = 64
    shared = DistributedDataParallel(model, bucket_cap_mb=1e-4)
    return torch.compile(shared, backend="warpfold", options={"strict": True})


def _synchronise(model):
    """The norm's exchange runs in PyTorch."""
    shared = DistributedDataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(model))
    model[0] = shared.module[0]
    return torch.compile(shared, backend="warpfold")


def _shard(model):
    mesh = distributed.init_device_mesh(model[0][0].weight.device.type, (2,))
    for block in *model, model:
        fully_shard(block, mesh=mesh)
    return torch.compile(model, backend="warpfold", options={"strict": True})


def _run_rank(rank, folder, device, distribute):
    torch.backends.cudnn.allow_tf32 = False
    meeting = f"file://{folder}/meeting"
    distributed.init_process_group("gloo", meeting, world_size=2, rank=rank)
    model, x, target = (each.to(device) for each in _make_problem(distribute))
    with torch.profiler.profile() as profile:
        _descend(distribute(model), x[rank::2].contiguous(), target[rank::2])
    names = [event.name for event in profile.events()]
    backward = [name for name in names if re.match("warpfold: .*backward", name)]
    # Each of the three passes must release some gradients before its end.
    assert len(backward) > (2 if distribute is _synchronise else 3)
    # Gloo cannot gather a DTensor that is on a GPU.
    weights = tree_map_only(DTensor, DTensor.to_local, model.state_dict())
    torch.save(weights, folder / f"{rank}.pt")
    distributed.destroy_process_group()


@pytest.mark.parametrize("distribute", [_replicate, _shard, _synchronise])
def test_two_processes_match_one_with_the_doubled_batch(
    device, distribute, tmp_path, monkeypatch
):
    if distribute is _synchronise and device == "cpu":
        pytest.skip("PyTorch's SyncBatchNorm needs a GPU")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(_run_rank, (tmp_path, device, distribute), nprocs=2)
    model, x, target = (each.to(device) for each in _make_problem(distribute))
    untrained = copy.deepcopy(model)
    _descend(model, x, target)
    assert not model[0][0].weight.allclose(untrained[0][0].weight)
    for rank in 0, 1:
        expected = model.state_dict()
        if distribute is _shard:
            expected = {name: x.chunk(2)[rank] for name, x in expected.items()}
        assert_same(dict(torch.load(tmp_path / f"{rank}.pt")), dict(expected))
