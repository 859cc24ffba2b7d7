"""Copies of a value agree, statistics do not cancel, and bad indices are errors."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import warpfold
from backend_harness import compile_strictly
from hard_data import KINDS, draw_hard

PRODUCERS = {
    "bilinear": lambda x: F.interpolate(x, scale_factor=4, mode="bilinear"),
    "bicubic": lambda x: F.interpolate(x, size=(23, 31), mode="bicubic"),
    "antialias": lambda x: F.interpolate(x, (5, 7), mode="bilinear", antialias=True),
    "sliding": lambda x: F.avg_pool2d(x, 7, 1, 3, count_include_pad=False),
    "adaptive": lambda x: F.adaptive_avg_pool2d(x, (5, 7)),
    "norm": lambda x: F.layer_norm(x, x.shape[-1:], x[0, 0, 0], x[0, 0, 1]),
    "softmax": lambda x: x.softmax(1),
    "mean": lambda x: x.mean(3, keepdim=True).expand_as(x),
    "variance": lambda x: x.var(3, keepdim=True).expand_as(x),
}


@pytest.mark.seeds(3)
@pytest.mark.parametrize("name", PRODUCERS)
def test_copies_of_a_value_have_the_same_bits(device, monkeypatch, name, seed):
    def facts(x):
        p = PRODUCERS[name](x)
        peaks = F.max_pool2d(p, 3, 1, 1)
        return [
            p.argmax(1) < p.shape[1],
            (p - p.amin((2, 3), keepdim=True)).amin((2, 3)) == 0,
            (p == p.amax(1, keepdim=True)).any(1),
            (p <= peaks) & (p == peaks).any((2, 3), keepdim=True),
        ][seed % 4 :: 2]

    monkeypatch.setenv("WARPFOLD_SCHEDULE_CANDIDATE", str(seed * 7))
    x = torch.randn(2, 70, 11, 13, device=device)
    x = x.contiguous(memory_format=torch.channels_last) if seed % 2 else x
    for holds in compile_strictly(facts, dynamic=seed % 3 == 2)(x):
        assert holds.all()


STATISTICS = {
    "layer": lambda x: F.layer_norm(x, x.shape[-1:]),
    "instance": F.instance_norm,
    "group": lambda x: F.group_norm(x, 2),
    "batch": lambda x: F.batch_norm(x, None, None, training=True),
    "variance": lambda x: x.var((0, 2, 3)),
    "whole": lambda x: torch.stack(torch.std_mean(x, correction=0)),
}


@pytest.mark.seeds(len(KINDS))
@pytest.mark.parametrize("name", STATISTICS)
def test_statistics_on_hard_data(device, name, seed):
    rng, function = np.random.default_rng([seed, len(name)]), STATISTICS[name]
    shape = rng.integers(1, 3), 4, rng.choice([3, 64, 150]), rng.choice([7, 96, 331])
    x = torch.from_numpy(draw_hard(rng, shape, KINDS[seed % len(KINDS)])).to(device)
    x = x.contiguous(memory_format=torch.channels_last) if rng.integers(2) else x
    actual = compile_strictly(function, dynamic=rng.random() < 0.3)(x)

    # What the answer moves by when the mean is rounded once is no one's fault.
    expected = function(x.double())
    eager = (function(x) - expected).abs().max()
    noise = 1 + 2**-24 * torch.randn_like(x, dtype=torch.float64) * (x != x.roll(1, 3))
    inherent = (function(x * noise) - expected).abs().max()
    allowed = 4 * max(eager, inherent) + 2e-6 * expected.abs().max()
    assert (actual - expected).abs().max() <= allowed


def test_the_mean_of_a_white_row_is_that_of_eager(device):
    x = torch.full((3, 7), 255.0, device=device)
    assert torch.equal(compile_strictly(lambda x: x.mean(1))(x), x.mean(1))


def test_a_variance_is_as_accurate_as_eager(device):
    x = torch.randn(8, 50, 12, 7, device=device) + 9000
    truth = x.double().var((2, 3))
    actual = compile_strictly(lambda x: x.var((2, 3)))(x)
    assert (actual - truth).abs().max() <= 2 * (x.var((2, 3)) - truth).abs().max()


@pytest.mark.parametrize(
    "norm",
    [
        lambda x, w: F.layer_norm(x, [32], w),
        lambda x, w: F.group_norm(x, 4, w),
        lambda x, w: F.batch_norm(x, None, None, w, training=True),
    ],
)
def test_a_saved_mean_is_as_wide_as_the_weights(device, norm):
    x = (torch.randn(4, 32, 32, device=device) + 50).bfloat16()
    w, dy = torch.ones(32, device=device, requires_grad=True), torch.randn_like(x)
    with torch.autocast(device, torch.bfloat16):
        y = compile_strictly(norm)(x, w)
    (actual,) = torch.autograd.grad(y, w, dy.to(y))
    (truth,) = torch.autograd.grad(norm(x.double(), w.double()), w, dy.double())
    torch.testing.assert_close(actual, truth, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["layer", "instance", "group", "batch", "variance"])
def test_constant_data_has_no_spread(device, name):
    x = torch.full((3, 4, 37, 96), 30000.7, device=device)
    assert not compile_strictly(STATISTICS[name])(x).any()


LOOKUPS = {
    "embedding": lambda x, i: F.embedding(i, x),
    "index": lambda x, i: x[i].long(),
    "index_select": lambda x, i: x.index_select(1, i),
    "gather": lambda x, i: x.gather(0, i[None]),
    "scatter": lambda x, i: x.scatter(0, i[None], x),
    "scatter_add": lambda x, i: x.scatter_add(0, i[None], x),
    "nll_loss": lambda x, i: F.cross_entropy(x, i),
    "nll_loss2d": lambda x, i: F.cross_entropy(x[None, ..., None], i[None, :, None]),
    "max_unpool": lambda x, i: F.max_unpool2d(x[None, :1], i[None, None], 1),
    "one_hot": lambda x, i: F.one_hot(i, 4),
    "take": lambda x, i: x[0].take(i),
}


def finish(device):
    if device == "cuda":
        torch.cuda.synchronize()
        warpfold.check()


@pytest.mark.parametrize("bad", [4, -5, 2**32])
@pytest.mark.parametrize("name", LOOKUPS)
def test_an_index_out_of_range(device, name, bad):
    function = compile_strictly(LOOKUPS[name])
    x, good = (
        torch.randn(4, 4, device=device),
        torch.tensor([3, 0, 1, 2], device=device),
    )
    with pytest.raises(warpfold.Error, match="range"):  # noqa: PT012
        function(x, good.where(good != 1, bad))
        finish(device)
    torch.testing.assert_close(function(x, good), LOOKUPS[name](x, good))
    finish(device)


def test_an_ignored_class_is_no_error(device):
    def loss(x, i):
        return F.cross_entropy(x, i, ignore_index=255)

    x, i = torch.randn(3, 4, device=device), torch.tensor([3, 255, 1], device=device)
    torch.testing.assert_close(compile_strictly(loss)(x, i), loss(x, i))
    finish(device)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_a_replayed_graph_reports_a_bad_index(device):
    function = compile_strictly(LOOKUPS["embedding"])
    x, i = torch.randn(4, 4, device=device), torch.zeros(9, device=device).long()
    function(x, i)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        function(x, i)
    for index in 0, 4, 0:
        i.fill_(index)
        graph.replay()
    with pytest.raises(warpfold.Error, match=r"embedding: .* out of range"):
        finish(device)
    graph.replay()
    finish(device)


DIVISIONS = {
    "floor": torch.floor_divide,
    "trunc": lambda a, b: a.div(b, rounding_mode="trunc"),
    "remainder": torch.remainder,
    "fmod": torch.fmod,
}


@pytest.mark.parametrize("name", DIVISIONS)
def test_an_integer_divided_by_zero(device, name):
    """Only PyTorch's CPU kernels raise."""
    divide, a = DIVISIONS[name], torch.arange(1, 6, device=device)
    function = compile_strictly(lambda a, b: divide(a, b).where(b != 0, 0))
    assert function(a * 3, a).equal(divide(a * 3, a))
    if device == "cuda":
        assert function(a, a - 1)[0] == 0
        return finish(device)
    with pytest.raises(warpfold.Error, match="divided by zero"):
        function(a, a - 1)


@pytest.mark.parametrize("is_planar", [False, True])
@pytest.mark.parametrize("scales", [(1.05, 1.05), (1.05, 1.7), (2.05, 2.05)], ids=str)
@pytest.mark.parametrize(
    ("mode", "rank"),
    [
        *((mode, rank) for mode in ("nearest", "nearest-exact") for rank in (1, 2, 3)),
        ("linear", 1),
        ("bilinear", 2),
        ("bicubic", 2),
        ("trilinear", 3),
        ("bilinear antialias", 2),
        ("bicubic antialias", 2),
    ],
)
def test_a_scale_that_the_size_hides(device, mode, rank, scales, is_planar):
    """PyTorch's kernels for each device have shortcuts of their own."""

    def resize(x):
        factors, (name, *antialias) = [*scales, scales[0]][:rank], mode.split()
        return F.interpolate(x, None, factors, name, antialias=bool(antialias))

    x = torch.randn(2, *[13] * rank, 8, device=device).movedim(-1, 1)
    x = x.contiguous() if is_planar else x
    torch.testing.assert_close(
        compile_strictly(resize)(x), resize(x), atol=1e-4, rtol=0
    )
