"""Dropout and random fills under `torch.compile`."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from backend_harness import assert_same, check, compile_strictly, long_strides, randn
from test_backend import on_gpu, sources  # noqa: F401
from warpfold._torch import randomness
from warpfold._torch.attention import attention

_DRAWS = {
    "rand": lambda x: torch.rand(x.shape, device=x.device),
    "rand_like": torch.rand_like,
    "rand_like_bf16": lambda x: torch.rand_like(x, dtype=torch.bfloat16),
    "randn": lambda x: torch.randn(x.shape, device=x.device, dtype=torch.float64),
    "randn_like": lambda x: torch.randn_like(x.half()),
    "randint": lambda x: torch.randint(-3, 9, x.shape, device=x.device),
    "randint_like": lambda x: torch.randint_like(x.int(), 5),
    "uniform": lambda x: torch.empty_like(x).uniform_(-2, 5),
    "normal": lambda x: torch.empty_like(x).normal_(3, 2),
    "exponential": lambda x: torch.empty_like(x).exponential_(4),
    "bernoulli": lambda x: torch.empty_like(x).bernoulli_(0.3),
    "dropout": lambda x: F.dropout(x, 0.2),
    "dropout1d": lambda x: F.dropout1d(x.flatten(0, 2)[:, None], 0.7),
    "alpha_dropout": lambda x: F.alpha_dropout(x, 0.4, training=True),
}


@pytest.mark.parametrize("name", _DRAWS)
def test_a_draw_has_the_distribution_and_the_layout_of_eager(device, name):
    x = torch.ones_like(randn(device, 20, 25, 40, 2, last=True, grad=False))
    actual, expected = compile_strictly(_DRAWS[name])(x), _DRAWS[name](x)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert long_strides(actual) == long_strides(expected)
    # This is the statistic of Kolmogorov and Smirnov.
    ours, theirs = (y.double().flatten().sort().values for y in (actual, expected))
    below = (torch.searchsorted(y, theirs + 1e-6) / y.numel() for y in (ours, theirs))
    assert torch.sub(*below).abs().max() < 0.025


def test_draws_follow_the_seed_and_advance_the_generator(device):
    compiled = compile_strictly(lambda x: (torch.rand_like(x), torch.rand_like(x)))
    x = randn(device, 4000, grad=False)

    def run(seed):
        torch.manual_seed(seed)
        return torch.stack([*compiled(x), *compiled(x), torch.rand_like(x)])

    first = run(1)
    assert torch.equal(run(1), first)
    correlations = torch.cat([first, run(2)[:4]]).corrcoef().fill_diagonal_(0)
    assert correlations.abs().max() < 0.08
    torch.manual_seed(1)
    assert not torch.equal(torch.rand_like(x), first[-1])


def _drop(x):
    depth = x.new_empty(x.shape[0], 1, 1, 1).bernoulli_(0.8).div_(0.8)
    return F.dropout(x, 0.3) * depth * torch.randn_like(x)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_the_backward_pass_computes_the_masks_again(
    device,
    dynamic,
    is_checkpointed,
    sources,  # noqa: F811
):
    def function(x):
        return (
            checkpoint(_drop, x, use_reentrant=False) if is_checkpointed else _drop(x)
        )

    compiled, saved = compile_strictly(function, dynamic=dynamic), []
    for side in (5, 9) if dynamic else (5,):
        x = randn(device, 6, 3, side, 4, last=True)
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: saved.append(x) or x, lambda x: x
        ):
            y = compiled(x)
        (dx,) = torch.autograd.grad(y.sum(), x)
        assert_same(dx * x, y)
        assert 0.2 < (y == 0).float().mean() < 0.9
    assert max(x.numel() for x in saved) <= 6
    assert len(sources) == 2


def _attend(q, k, v, mask, share):
    options = {"is_causal": True} if mask is None else {"attn_mask": mask}
    return F.scaled_dot_product_attention(
        q, k, v, dropout_p=share, enable_gqa=True, **options
    )


@pytest.mark.parametrize(
    ("dtype", "has_bias", "dynamic"),
    [
        (torch.float32, True, False),
        (torch.bfloat16, False, False),
        (torch.float16, True, True),
    ],
)
def test_attention_with_dropout(device, dtype, has_bias, dynamic):
    """Values that are the identity show the mask, which the same seed draws again."""
    length, share, saved = 24, 0.25, []
    shapes = (6, 20, 16), (3, length, 16), (3, length, length)
    q, k, v = (randn(device, 2, *shape, dtype=dtype) for shape in shapes)
    bias = randn(device, 20, length, dtype=dtype) if has_bias else None
    inputs = [x for x in (q, k, v, bias) if x is not None]
    compiled = compile_strictly(lambda *x: _attend(*x, 0.25), dynamic=dynamic)
    identity = torch.eye(length).to(v).expand_as(v).clone().requires_grad_()

    torch.manual_seed(3)
    kept, next_kept = (compiled(q, k, identity, bias) != 0 for _ in range(2))
    torch.manual_seed(3)
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: saved.append(x) or x, lambda x: x
    ):
        y = compiled(q, k, v, bias)

    wide = [x if x is None else x.double() for x in (q, k, identity, bias)]
    p = _attend(*wide, 0)
    expected = (p * kept / (1 - share) @ v.double().repeat_interleave(2, 1)).to(y)
    dy = torch.randn_like(y)
    assert_same(y, expected, strides=False)
    gradients = (torch.autograd.grad(each, inputs, dy) for each in (y, expected))
    assert_same(*gradients, strides=False)
    assert long_strides(y) == long_strides(_attend(q, k, v, bias, share))
    assert abs(kept[p > 0].float().mean() - (1 - share)) < 0.03
    assert not torch.equal(kept, next_kept)
    assert not torch.equal(kept[0, 0], kept[0, 1])
    # Of the scores' size there is only the result.
    assert sum(x.numel() == kept.numel() for x in saved) == 1


def test_attention_that_drops_everything(device):
    q = randn(device, 1, 2, 5, 8)
    y = compile_strictly(lambda q: _attend(q, q, q, None, 1.0))(q)
    assert not y.any()
    assert not torch.autograd.grad(y.sum(), q)[0].any()


def test_attention_with_dropout_also_runs_in_pytorch():
    q, k, v = (randn("cpu", 2, n, 8, dtype=torch.float64) for n in (5, 7, 7))
    kept = torch.rand(2, 5, 7) < 0.5
    check(
        lambda q, k, v: (q @ k.mT).softmax(-1) * kept * 2 @ v,
        *(q, k, v),
        compiled=lambda *x: attention(*x, None, False, 1, [0, 1, 2], True, kept, 2)[0],
    )


def test_a_draw_outside_a_region_gives_the_same_numbers(device):
    x = randn(device, 2, 3, 4, 5, last=True, grad=False)
    torch.manual_seed(0)
    inside = compile_strictly(lambda x: torch.rand_like(x))(x)
    torch.manual_seed(0)
    seeds, order = randomness.draw_seeds(1, x.device), (0, 2, 3, 1)
    outside = randomness.random(
        seeds, 0, "uniform", x.shape, order, x.dtype, x.device, ()
    )
    assert torch.equal(inside, outside)


def test_what_pytorch_refuses_is_still_refused(device):
    compiled = torch.compile(lambda x: x.clone().bernoulli_(1.5), backend="warpfold")
    with pytest.raises(RuntimeError, match="expects p to be in"):
        compiled(randn(device, 3, grad=False))


def test_training_with_dropout_repeats_exactly(device):
    def train():
        torch.manual_seed(0)
        layers = nn.Conv2d(2, 4, 3), nn.Dropout2d(), nn.GELU(), nn.Dropout(0.2)
        model = nn.Sequential(*layers, nn.Conv2d(4, 1, 1)).to(device)
        compiled, x = compile_strictly(model), randn(device, 4, 2, 6, 6, grad=False)
        optimiser, losses = torch.optim.SGD(model.parameters(), 0.01), []
        for _ in range(3):
            losses.append(compiled(x).square().mean())
            losses[-1].backward()
            optimiser.step()
        return losses, model.state_dict()

    first, second = train(), train()
    assert all(map(math.isfinite, map(torch.Tensor.item, first[0])))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@on_gpu
def test_each_replay_of_a_graph_draws_afresh(device):
    compiled, x = (
        compile_strictly(lambda x: F.dropout(x)),
        randn(device, 99, grad=False),
    )
    compiled(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = compiled(x)
    graph.replay()
    first = y.clone()
    graph.replay()
    assert not torch.equal(first, y)
