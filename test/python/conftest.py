"""Seeds, and the three ways to run a graph."""

import math
import os
import random
from pathlib import Path

import pytest
import torch

import backend_harness
import warpfold
from harness import Case, Runner
from ranked import GPU_RUNNERS, RankedRunner
from warpfold._compiler import default_target

# Workers would otherwise fight over the cores.
torch.set_num_threads(1)


def pytest_addoption(parser):
    add = parser.addoption
    add("--scale", type=float, default=1, help="multiplies the number of random cases")
    add("--first-seed", type=int, default=0, help="where the seeds start")


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("seeds"):
        options = metafunc.config.option
        count = math.ceil(marker.args[0] * options.scale)
        first = options.first_seed
        metafunc.parametrize("seed", range(first, first + count))


def pytest_collection_modifyitems(items):
    for item in items:
        if item.originalname == "test_family" and item.callspec.params["seed"] < 2:
            item.add_marker(pytest.mark.sanitizer)


@pytest.fixture
def seed():
    return 0


@pytest.fixture(autouse=True)
def _seed_torch():
    """A test's numbers must not depend on the tests that ran before it."""
    torch.manual_seed(0)


@pytest.fixture
def key(request, seed):
    """What a test's random choices follow from. It is the same on each device."""
    params = getattr(getattr(request.node, "callspec", None), "params", {})
    shown = [p for name, p in sorted(params.items()) if not name.endswith("runner")]
    stable = [p for p in shown if isinstance(p, str | int | tuple | torch.dtype)]
    return f"{request.node.originalname} {stable} {seed}"


@pytest.fixture
def case(key):
    return Case(key)


def _make_runner(request, key):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    rng = random.Random(f"schedule {key}")
    is_random = request.node.get_closest_marker("seeds")
    candidate = rng.choice([0, rng.randint(1, 20), rng.randint(1, 200)])
    return Runner(request.param, candidate if is_random else 0)


@pytest.fixture(params=["host", "cuda"])
def runner(request, key):
    """Runs generated kernels. Random tests also draw the schedule."""
    return _make_runner(request, key)


@pytest.fixture(params=["interpreter", "host", "cuda"])
def any_runner(request, key):
    """Runs generated kernels or the reference interpreter, on the same cases."""
    return _make_runner(request, key)


@pytest.fixture(params=["host", "host-host_sm_90a", *GPU_RUNNERS])
def ranked_runner(request, key):
    if request.param in GPU_RUNNERS and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if request.param == "cuda-sm_90a" and default_target() != "sm_90a":
        pytest.skip("needs compute capability 9.0")
    return RankedRunner(request.param, key)


@pytest.fixture
def ptxas():
    roots = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    for root in filter(
        None,
        [*roots, Path(warpfold.__file__).parents[1] / "nvidia/cu13", "/usr/local/cuda"],
    ):
        if (path := Path(root, "bin/ptxas")).exists():
            return path
    pytest.skip("needs ptxas")


@pytest.fixture(params=["cpu", "cuda"])
def device(request, monkeypatch, tmp_path):
    """For the PyTorch backend: a fresh Dynamo, an empty cache and exact f32."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    monkeypatch.setenv("WARPFOLD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    backend_harness.poison_results(monkeypatch)
    torch.compiler.reset()
    return request.param
