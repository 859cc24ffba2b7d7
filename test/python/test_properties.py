"""Every op and gradient, over random shapes, layouts, types and schedules."""

import functools
import math

import numpy as np
import pytest
import torch

import dialect
import draw
from families import FAMILIES, average_attributes
from harness import Case, as_bytes, run_tool
from warpfold._compiler import emit

each_family = pytest.mark.parametrize("family", FAMILIES)


@pytest.mark.seeds(18)
@each_family
def test_family(any_runner, case, family):
    FAMILIES[family](case)
    any_runner.check(case)


@pytest.mark.seeds(2)
@each_family
def test_family_reaches_ptx(case, family):
    """The GPU back end has faults of its own, and these need no GPU to show."""
    FAMILIES[family](case)
    ptx = emit(case.source, target="sm_80", emit="ptx")
    if b".entry" not in ptx and any(value.bytes for value in case.results):
        assert b"wf.gemm" in emit(case.source, target="sm_80", emit="gpu")


def test_gradient_of_a_crop_that_misses_the_image(any_runner, case):
    sampling = dialect.Sampling(
        [1], [2], mode="linear", coordinates="tf_crop_and_resize", roi=[-0.25, 1.25]
    )
    dy, _ = case.input((3, 2, 5), torch.float16)
    case.expect(dialect.resample_grad(dy, sampling, (3, 24, 5)), torch.zeros(3, 24, 5))
    any_runner.check(case)


@pytest.mark.seeds(2)
@each_family
def test_symbolic_batch(runner, key, family):
    bounds = Case(key).rng.choice(
        [{"min": 0, "max": 9}, {"min": 1, "max": 999}, {"min": 2, "max": 8}]
    )
    step = 2 if bounds["min"] == 2 else 1
    sources = set()
    for extent in 3 * step, bounds["min"], 2:
        if extent == 0 and family.startswith("pytorch"):
            continue
        case = Case(key, batch=dialect.Symbol(extent, **bounds, multiple_of=step))
        FAMILIES[family](case)
        sources.add(case.source)
        runner.check(case)
    assert len(sources) == 1


@pytest.mark.seeds(1)
@pytest.mark.parametrize("family", [f for f in FAMILIES if "pytorch" not in f])
def test_empty_batch(any_runner, key, family):
    case = Case(key, batch=0)
    FAMILIES[family](case)
    any_runner.check(case)


@pytest.mark.seeds(2)
@each_family
def test_declared_alignment(runner, key, family):
    alignment = Case(key).rng.choice([1, 1, 4, 8])
    case = Case(key, alignment=alignment)
    FAMILIES[family](case)
    runner.check(case, offset=alignment)


@pytest.mark.seeds(1)
@each_family
def test_same_bits_on_every_run_and_on_a_misaligned_view(runner, case, family):
    FAMILIES[family](case)
    first = runner.run(case)
    case.verify(first)
    for offset in [0] * 19 + [1]:
        for again, output in zip(runner.run(case, offset), first, strict=True):
            assert as_bytes(again).equal(as_bytes(output))


@pytest.mark.seeds(1)
@each_family
def test_the_tool_finds_agreement_with_the_reference(runner, case, family, tmp_path):
    FAMILIES[family](case)
    path = tmp_path / "graph.mlir"
    path.write_text(case.source)
    environment = runner.announce(case.source)
    arguments = [path, "--check", f"--device={runner.name}"]
    for index, x in enumerate(case.stored_inputs):
        is_bf16 = x.dtype == torch.bfloat16
        array = x.view(torch.int16).numpy().view("V2") if is_bf16 else x.numpy()
        np.save(tmp_path / f"{index}.npy", array)
        arguments.append(f"--input={tmp_path}/{index}.npy")
    if family in ("linear", "cubic") and not case.results[0].dtype.is_floating_point:
        # A sum near a half may round either way.
        arguments.append("--tolerance=0.05")
    result = run_tool("warpfold-run", *arguments, **environment)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("matches the reference") == len(case.results)


def _indexing(case, name):
    shape = draw.shape(case, limit=4000)
    axis, count = case.rng.randrange(len(shape)), draw.extent(case.rng, 20)
    each = (*shape[:axis], count, *shape[axis + 1 :])
    index_shape = (2, count) if name == "gather" else each
    indices = case.given(draw.indices(case, index_shape, shape[axis]))
    zeros = dialect.broadcast(case.graph.scalar(0, torch.float64), shape)
    gather = getattr(dialect, name)
    scatter = getattr(dialect, name.replace("gather", "scatter"))
    return (
        shape,
        lambda x: gather(x, indices, axis),
        lambda y: scatter("add", zeros, indices, y, axis),
    )


def _linear_op(case, name):
    """Returns the shape of x, and functions that apply A and its transpose."""
    if name == "average":
        shape, window = draw.image(case, draw.pool_window)
        attributes = average_attributes(case.rng)
        return (
            shape,
            lambda x: dialect.pool(name, x, window, **attributes),
            lambda y: dialect.pool_grad(name, y, window, shape, **attributes),
        )
    if name == "pad":
        shape = draw.shape(case, limit=8000)
        padding = draw.padding(case, shape)
        return (
            shape,
            lambda x: dialect.pad(x, padding),
            lambda y: dialect.pad_grad(y, padding, shape),
        )
    if name.startswith("gather"):
        return _indexing(case, name)
    if name == "columns":
        shape, window = draw.image(case, draw.sliding_window)
        return (
            shape,
            lambda x: dialect.im2col(x, window, case.rng.randint(0, x.rank)),
            lambda y: dialect.col2im(y, window, shape),
        )

    def draw_sampling(rng, shape):
        drawn = draw.sampling(rng, shape, name)
        return drawn and not drawn[0].extrapolation_value and drawn

    shape, sampling = draw.image(case, draw_sampling)
    return (
        shape,
        functools.partial(dialect.resample, sampling=sampling),
        functools.partial(dialect.resample_grad, sampling=sampling, shape=shape),
    )


@pytest.mark.seeds(5)
@pytest.mark.parametrize(
    "name",
    [
        "average",
        "columns",
        "nearest",
        "linear",
        "cubic",
        "pad",
        "gather",
        "gather_elements",
    ],
)
def test_adjoint_identity(any_runner, case, name):
    shape, forward, backward = _linear_op(case, name)
    x, _ = case.input(shape, torch.float64, draw.order(case.rng, len(shape)))
    ax = forward(x)
    y, _ = case.input(ax.shape, ax.dtype, ax.order)
    case.results += [ax, backward(y).in_order(x.order)]

    *_, x, y = case.stored_inputs
    ax, aty = any_runner.run(case)
    left, right = (ax * y).sum().item(), (x * aty).sum().item()
    assert math.isclose(left, right, abs_tol=1e-12 * (ax * y).abs().sum().item())
