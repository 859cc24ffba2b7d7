"""Attention through `torch.compile`, against PyTorch in f64."""

import functools
import math
import random
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import backend_harness
import hard_data
from backend_harness import compile_strictly, long_strides
from ranked import GPU_RUNNERS
from warpfold._compiler import default_target, emit
from warpfold._torch import launch

DTYPES = [torch.float16, torch.bfloat16, torch.float32]
each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
_ROUNDINGS = {torch.float16: 2**-11, torch.bfloat16: 2**-8, torch.float32: 2**-23}


class Rig:
    """Compiles for one target, and keeps the kernels that it made."""

    def __init__(self, device, rng):
        self.device, self.rng, self.sources = device, rng, []
        self.is_gpu = device == "cuda"

    def list_kernels(self):
        text = b"".join(self.sources).decode()
        return re.findall(r"gpu\.func @wf_(\w+)_\d+\(|wf\.gemm", text)

    def draw_length(self):
        most = self.rng.choice([70, 300, 1100] if self.is_gpu else [20, 70, 150])
        return self.rng.randint(1, most)

    def randn(self, dtype, *shape):
        return torch.randn(shape, device=self.device).to(dtype)

    def draw_factor(self, dtype, batch, heads, length, width):
        """Its heads are inside or outside its tokens, and its rows may have gaps."""
        gap = self.rng.choice([0, 0, 0, 8, 1])
        if self.rng.random() < 0.5:
            return self.randn(dtype, batch, heads, length, width + gap)[..., :width]
        whole = self.randn(dtype, batch, length, heads, width + gap)
        return whole[..., :width].transpose(1, 2)

    def check(self, function, *inputs, slack=1, compiled=None, gradients=True):
        """Errors may be a few roundings of the largest element, or twice eager's."""
        dtype = inputs[0].dtype
        actual = _run(compiled or compile_strictly(function), inputs, gradients)
        if self.is_gpu:
            # A fault in our kernels must not be taken for one in PyTorch's.
            torch.cuda.synchronize()
        eager = _run(function, [*map(_align, inputs)], gradients)
        assert long_strides(actual[0]) == long_strides(eager[0])
        wide = [x.double() if x.is_floating_point() else x for x in inputs]
        exact = _run(function, wide, gradients)
        for got, theirs, wanted in zip(actual, eager, exact, strict=True):
            assert (got.dtype, got.shape) == (theirs.dtype, theirs.shape)
            assert got.isfinite().all()
            error, their_error = ((x - wanted).abs().max() for x in (got, theirs))
            allowed = 8 * slack * _ROUNDINGS[dtype] * wanted.abs().max().clamp(min=1)
            assert error <= max(allowed, 2 * their_error.nan_to_num(0))
        return actual


def _align(x):
    """Closes odd gaps between rows, on which one of PyTorch's kernels faults."""
    return x.clone() if any(stride % 8 for stride in x.stride()[:-1]) else x


def _run(function, inputs, gradients=True):
    leaves = [
        x.detach().requires_grad_(gradients and x.is_floating_point()) for x in inputs
    ]
    y = function(*leaves)
    if not gradients:
        return [y]
    seed = torch.randn(y.shape, generator=torch.Generator().manual_seed(1))
    wanted = [x for x in leaves if x.requires_grad]
    return [y, *torch.autograd.grad(y, wanted, seed.bfloat16().to(y))]


@pytest.fixture(params=["host", "host-host_sm_90a", *GPU_RUNNERS])
def rig(request, key, monkeypatch, tmp_path):
    kind, _, target = request.param.partition("-")
    if kind == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if target == "sm_90a" and default_target() != "sm_90a":
        pytest.skip("needs compute capability 9.0")
    rng = random.Random(key)
    rig = Rig("cuda" if kind == "cuda" else "cpu", rng)
    if request.node.get_closest_marker("seeds"):
        place = rng.choice([0, rng.randint(1, 40)])
        monkeypatch.setenv("WARPFOLD_SCHEDULE_CANDIDATE", str(place))
    monkeypatch.setenv("WARPFOLD_CACHE_DIR", str(tmp_path))
    backend_harness.poison_results(monkeypatch)
    compile_cached = launch.compile_cached

    def compile_and_note(builder, **_):
        source = builder.get_source()
        rig.sources.append(emit(source, emit="gpu", target=target or "host"))
        return compile_cached(source, target=target or "host")

    monkeypatch.setattr(launch, "compile_cached", compile_and_note)
    torch.compiler.reset()
    torch.manual_seed(rng.getrandbits(32))
    return rig


def draw_mask(rig, dtype, shape):
    """Returns the inputs and options for a mask that broadcasts to `shape`."""
    rng = rig.rng
    kind = rng.choice(["none", "causal", "boolean", "additive"])
    if kind in ("none", "causal"):
        return [], {"is_causal": kind == "causal"}
    shape = [n if rng.random() < 0.6 else 1 for n in shape[:-1]] + [shape[-1]]
    mask = rig.randn(dtype, *shape[rng.choice([0, 0, 1, 2]) :])
    return [mask > -0.5 if kind == "boolean" else mask], {}


@pytest.mark.sanitizer
@pytest.mark.seeds(4)
@each_dtype
def test_random_attention(rig, dtype):
    rng = rig.rng
    batch, heads, group = rng.randint(1, 2), rng.randint(1, 2), rng.choice([1, 1, 2])
    queries, keys = rig.draw_length(), rig.draw_length() + 1
    depth = rng.choice([16, 32, 40, 64, 80, 128, rng.randint(1, 70)])
    width = rng.choice([depth, depth, depth, 24, rng.randint(1, 100)])
    q = rig.draw_factor(dtype, batch, heads * group, queries, depth)
    k = rig.draw_factor(dtype, batch, heads, keys, depth)
    v = rig.draw_factor(dtype, batch, heads, keys, width)
    masks, options = draw_mask(rig, dtype, (batch, heads * group, queries, keys))
    options |= {"enable_gqa": group > 1, "scale": rng.choice([None, None, 0.1])}
    rig.check(lambda *x: F.scaled_dot_product_attention(*x, **options), q, k, v, *masks)
    kernels = rig.list_kernels()
    assert kernels.count("attention") == 1
    assert kernels.count("matmul_chain") == (2 if queries > 1 else 1)


@each_dtype
def test_unaligned_rows(rig, dtype):
    q, k, v = (rig.randn(dtype, 2, 1, 70, 41)[..., :40] for _ in range(3))
    rig.check(F.scaled_dot_product_attention, q, k, v, rig.randn(dtype, 2, 1, 1, 70))


@pytest.mark.sanitizer
@pytest.mark.parametrize("width", [160, 256, 512])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_wide_heads(rig, dtype, width):
    queries, keys = (300, 333) if rig.is_gpu else (20, 35)
    q, k, v = (rig.randn(dtype, 1, 1, n, width) for n in (queries, keys, keys))
    rig.check(F.scaled_dot_product_attention, q, k, v)
    assert rig.list_kernels().count("matmul_chain") == 2


@each_dtype
@pytest.mark.parametrize("kind", ["boolean", "infinite", "lowest"])
def test_wholly_masked_rows(rig, dtype, kind):
    """The lowest float hides nothing from a row that has it everywhere."""
    q, k, v = (rig.randn(dtype, 1, 2, n, 16) for n in (9, 140, 140))
    visible = torch.rand(9, 140, device=rig.device) < 0.5
    visible[2], visible[3, :135], visible[4, 5:] = False, False, False
    visible[3, -1] = visible[4, 0] = True
    hidden = -math.inf if kind == "infinite" else torch.finfo(dtype).min
    additive = torch.zeros_like(visible, dtype=dtype).masked_fill(~visible, hidden)
    mask = visible if kind == "boolean" else additive
    # An f32 score keeps few of its digits beside 65504.
    slack = 8 if (kind, dtype) == ("lowest", torch.float16) else 1
    y, *_ = rig.check(F.scaled_dot_product_attention, q, k, v, mask, slack=slack)
    assert y[:, :, 2].any() == (kind == "lowest")


@pytest.mark.seeds(2)
@each_dtype
def test_hard_data(rig, dtype):
    rng = np.random.default_rng(rig.rng.getrandbits(32))
    q, k, v = (
        torch.from_numpy(hard_data.draw_hard(rng, (1, 2, n, 32)))
        .clamp(-6e4, 6e4)
        .to(rig.device, dtype)
        for n in (21, 90, 90)
    )
    y = compile_strictly(F.scaled_dot_product_attention)(q, k, v).double()
    q, k, v = q.double(), k.double(), v.double()
    scores = q @ k.mT / math.sqrt(32)
    # Each score may be off by a few roundings of f32, and each probability with it.
    doubt = 2**-21 * (q.abs() @ k.abs().mT).amax(-1, keepdim=True)
    share = (2 * doubt).expm1().clamp(max=2) + 4 * _ROUNDINGS[dtype]
    allowed = share * v.abs().amax(-2, keepdim=True) + 1e-7
    assert ((y - scores.softmax(-1) @ v).abs() <= allowed).all()


@each_dtype
def test_a_nan_stays_in_its_rows(rig, dtype):
    q, k, v = (rig.randn(dtype, 2, 1, n, 16) for n in (20, 70, 70))
    q[0, 0, 3, 1], k[1, 0, 69, 0] = math.nan, math.nan
    y = compile_strictly(F.scaled_dot_product_attention)(q, k, v)
    expected = torch.zeros_like(y, dtype=torch.bool)
    expected[0, 0, 3] = expected[1] = True
    assert torch.equal(y.isnan(), expected)


@each_dtype
def test_symbolic_lengths(rig, dtype):
    def attend(q, k, v):
        q, k, v = (x.unflatten(-1, (-1, 16)).transpose(1, 2) for x in (q, k, v))
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    compiled = compile_strictly(attend, dynamic=True)
    for batch, queries, keys in (2, 33, 130), (3, 70, 5), (2, 4, 64):
        inputs = [rig.randn(dtype, batch, n, 48) for n in (queries, keys, keys)]
        rig.check(attend, *inputs, compiled=compiled)
    assert len(rig.sources) == 2


@each_dtype
def test_packed_heads_need_no_other_kernel(rig, dtype):
    def attend(packed):
        q, k, v = packed.view(2, 50, 3, 4, 16).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)

    rig.check(attend, rig.randn(dtype, 2, 50, 192), gradients=False)
    assert rig.list_kernels() == ["attention"]


@each_dtype
def test_shifted_windows_written_out(rig, dtype):
    def attend(packed, bias, mask):
        windows = packed.roll((-2, -2), (1, 2)).view(2, 2, 5, 3, 5, 96).transpose(2, 3)
        q, k, v = windows.reshape(12, 25, 3, 2, 16).permute(2, 0, 3, 1, 4)
        scores = (q * 0.25) @ k.transpose(-2, -1) + bias
        scores = (scores.view(2, 6, 2, 25, 25) + mask).view(12, 2, 25, 25)
        y = (scores.softmax(-1) @ v).transpose(1, 2).reshape(2, 2, 3, 5, 5, 32)
        return y.transpose(2, 3).reshape(2, 10, 15, 32).roll((2, 2), (1, 2))

    shapes = (2, 10, 15, 96), (2, 25, 25), (6, 1, 25, 25)
    inputs = [rig.randn(dtype, *each) for each in shapes]
    rig.check(attend, *inputs, gradients=False)
    assert rig.list_kernels() == ["attention"]
    rig.check(attend, *inputs, slack=2)
    kernels = rig.list_kernels()
    assert (kernels.count("attention"), kernels.count("matmul_chain")) == (2, 2)


def test_written_out_under_autocast(rig):
    def attend(q, k, v, bias):
        with torch.autocast(rig.device, torch.bfloat16, enabled=q.itemsize == 4):
            scores = q @ k.transpose(-1, -2) / 4
            scores += bias
            probabilities = F.dropout(F.softmax(scores * 0.5, dim=-1), 0.0)
            return torch.matmul(probabilities, v)

    shapes = (3, 2, 20, 16), (3, 1, 30, 16), (3, 1, 30, 8), (30,)
    rig.check(attend, *(rig.randn(torch.float32, *each) for each in shapes))
    assert rig.list_kernels().count("matmul_chain") == 2


def test_written_out_keeps_what_was_overwritten(rig):
    def attend(q, k, v, bias):
        bias = bias * 2
        scores = q @ k.mT + bias
        bias.zero_()
        return scores.softmax(-1) @ v

    rig.check(attend, *(rig.randn(torch.float32, 2, 8, 8) for _ in range(4)))


def test_written_out_gives_nan_for_a_masked_row(rig):
    q, k, v, bias = (rig.randn(torch.float16, 2, 8, 8) for _ in range(4))
    bias[1, 3] = -math.inf
    attend = compile_strictly(lambda q: (q @ k.mT + bias).softmax(-1) @ v)
    for needs_gradient in False, True:
        y = attend(q.requires_grad_(needs_gradient))
        assert torch.equal(y.isnan(), bias.isinf())


@pytest.mark.sanitizer
@pytest.mark.seeds(2)
@pytest.mark.parametrize("keys", [49, 270])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_a_shared_bias_gets_its_gradient_in_the_chain(rig, dtype, keys):
    """There are more tiles than blocks, so each block sums several."""
    batch, queries = (500, 49) if rig.is_gpu else (210 if keys == 49 else 70, 2)
    q, k, v = (rig.randn(dtype, batch, 2, n, 8) for n in (queries, keys, keys))
    rig.check(
        F.scaled_dot_product_attention, q, k, v, rig.randn(dtype, 2, queries, keys)
    )
    assert "matmul_chain_shares" in rig.list_kernels()


@each_dtype
def test_any_maps_on_the_scores(rig, dtype):
    def attend(q, k, v, slopes):
        places = torch.arange(40, device=q.device)
        distances = (places[:, None] - places).abs().to(q.dtype)
        scores = 5 * torch.tanh(q @ k.mT / 5) - slopes * distances
        return scores.masked_fill(distances > 20, -math.inf).softmax(-1) @ v

    q, k, v = (rig.randn(dtype, 1, 2, 40, 24) for _ in range(3))
    rig.check(attend, q, k, v, rig.randn(dtype, 2, 1, 1) / 8, gradients=False)
    assert rig.list_kernels().count("attention") == 1


def _draw_steps(rig, dtype, shape):
    """Returns functions of the scores, and of any further tensor."""
    rng, batch = rig.rng, shape[:-2]
    side = [n if rng.random() < 0.6 else 1 for n in shape[rng.randint(0, 3) :]]
    steps = [
        lambda s, x: s * 0.3,
        lambda s, x: s / -2,
        lambda s, x: s + x,
        lambda s, x: x - s,
        lambda s, x: s.masked_fill(x > 1, -9),
        lambda s, x: torch.tanh(s * x),
        lambda s, x: s.relu() * s.sigmoid(),
        lambda s, x: s.float().to(s.dtype) if s.itemsize == 2 else s,
        lambda s, x: (s.flatten(0, -3) * 0.5).unflatten(0, batch),
        lambda s, x: s - s.amax(-1, keepdim=True),
        lambda s, x: s.flip(-1),
    ]
    return rng.choices(steps, k=rng.randint(0, 3)), rig.randn(dtype, *side)


@pytest.mark.seeds(16)
def test_random_products_of_products(rig):
    """Some of these are chains, and some only look like one."""
    rng, dtype = rig.rng, rig.rng.choice(DTYPES)
    batch = [rng.randint(1, 3), rng.randint(1, 3)]
    rows, span, depth, width = (
        rng.choice([1, 8, 16, 24, rng.randint(2, 40)]) for _ in range(4)
    )

    def draw(*matrix):
        shape = [n if rng.random() < 0.8 else 1 for n in batch] + [*matrix]
        order = rng.sample(range(4), 4) if rng.random() < 0.5 else range(4)
        x = torch.empty_permuted(shape, [*order], dtype=dtype, device=rig.device)
        return x.normal_(0, 0.5)

    q = draw(rows, depth).expand(*batch, -1, -1)
    steps, side = _draw_steps(rig, dtype, [*batch, rows, span])
    normalise = rng.choice(
        [*[lambda s: s.softmax(-1)] * 4, lambda s: s.softmax(-2), abs]
    )
    finish = rng.choice(
        [
            lambda y, s: y,
            lambda y, s: y.transpose(1, 2).flatten(2) * 2,
            lambda y, s: y.mT.contiguous(),
            lambda y, s: y.roll(1, axis).relu(),
            lambda y, s: y + s.amax(-1, keepdim=True),
            lambda y, s: y + s.sum(0)[..., :1],
            lambda y, s: torch.cat([y, s], -1),
        ]
    )
    axis = rng.randrange(4)

    def compute(q, k, v, side):
        scores = q @ k.mT
        for step in steps:
            scores = step(scores, side)
        return finish(normalise(scores) @ v, scores) + 0 * side.sum()

    inputs = q, draw(span, depth), draw(span, width), side
    rig.check(compute, *inputs, slack=4, gradients=rng.random() < 0.4)


def test_probabilities_that_others_need_are_stored(rig):
    def attend(q, k, v):
        probabilities = (q @ k.mT).softmax(-1)
        return torch.cat([probabilities @ v, probabilities], -1)

    rig.check(attend, *(rig.randn(torch.float16, 2, 9, 16) for _ in range(3)), slack=2)
    assert "attention" not in rig.list_kernels()


@each_dtype
def test_pytorchs_own_samples(rig, request, dtype):
    """`--scale=1000` reaches them all. Dropout draws other numbers, so is left out."""
    name = "nn.functional.scaled_dot_product_attention"
    (op,) = (op for op in backend_harness.get_op_infos() if op.name == name)
    samples = list(op.sample_inputs(rig.device, dtype))
    rig.rng.shuffle(samples)
    for sample in samples[: 3 * math.ceil(request.config.option.scale)]:
        options = sample.kwargs | {"dropout_p": 0.0}
        mask = options.pop("attn_mask", None)
        inputs = sample.input, *sample.args, *([] if mask is None else [mask])
        torch.compiler.reset()
        # The rounding of the result reaches a gradient through factors of up to 9.
        attend = functools.partial(F.scaled_dot_product_attention, **options)
        rig.check(attend, *inputs, slack=16)


def test_f64_is_written_out(rig):
    inputs = [rig.randn(torch.float64, 2, 2, 9, 8).requires_grad_() for _ in range(3)]
    backend_harness.check(F.scaled_dot_product_attention, *inputs)


@each_dtype
def test_results_repeat(rig, dtype):
    length = 1000 if rig.is_gpu else 17
    shapes = [(2, 3, length, 32)] * 3 + [(3, length, length)]
    inputs = [rig.randn(dtype, *shape) for shape in shapes]
    compiled = compile_strictly(F.scaled_dot_product_attention)
    first = _run(compiled, inputs)
    for _ in range(20 if rig.is_gpu else 1):
        assert all(map(torch.equal, first, _run(compiled, inputs)))


def test_the_ops_also_run_in_pytorch():
    """They do so if the compiler refuses them."""
    from warpfold._torch.attention import attention

    inputs = [torch.randn(2, n, 8, dtype=torch.float64) for n in (5, 7, 7)]
    inputs.append(torch.randn(5, 7, dtype=torch.float64))
    inputs[3][1] = -math.inf
    actual = _run(lambda *x: attention(*x, False, None, [1, 0, 2], True)[0], inputs)
    torch.testing.assert_close(actual, _run(F.scaled_dot_product_attention, inputs))
