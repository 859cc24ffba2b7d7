"""Chains of products of bytes are exact: against PyTorch in f64."""

import copy
import math
import subprocess

import pytest
import torch

import dialect
import oracles
from dialect import Symbol
from exact_networks import count_links, make_window
from harness import CANDIDATE_VARIABLE, Case, Runner, as_bytes
from ranked import on_a_gpu
from warpfold._compiler import emit

INTEGERS = torch.int8, torch.uint8
FLOATS = torch.float8_e4m3fn, torch.float8_e5m2
FAMILIES = {"integers": INTEGERS, "floats": FLOATS}
each_family = pytest.mark.parametrize("family", FAMILIES)
# What comes before the two pointwise layers, and how many layers that makes.
FORMS = {"plain": 2, "head": 3, "shortcut": 3, "both": 4}


class Network:
    """Each tensor has any type of its family. Floats are small and whole."""

    def __init__(self, case, family, shape, constant_weights=True):
        self.case, self.dtypes = case, FAMILIES[family]
        self.constant_weights = constant_weights
        self.order = dialect.channels_last(len(shape))
        self.value, self.expected = self.add_input(shape)

    def draw(self, shape):
        dtype, shape = self.case.rng.choice(self.dtypes), [*map(int, shape)]
        if dtype in INTEGERS:
            return self.case.random(shape, dtype)
        return torch.randint(-2, 3, shape, generator=self.case.generator).to(dtype)

    def add_input(self, shape):
        data = self.draw(shape)
        return self.case.given(data, self.order, shape=shape), data.double()

    def add_constant(self, data):
        stored = self.case.graph.constant(data.permute(self.order))
        return stored.view(data.shape, self.order)

    def convolve(self, channels, window):
        """Leaves sums in f32, about a mean of zero and a few steps wide."""
        shape = channels, self.expected.shape[1], *window.size
        data = self.draw(shape)
        if self.constant_weights:
            weight = self.add_constant(data)
        else:
            weight = self.case.given(data, self.order)
        y = dialect.conv(self.value, weight, window, widens=True)
        sums = oracles.conv(self.expected, data.double(), window, 1)
        axes = [0, *range(2, sums.ndim)]
        mean = sums.mean(axes, keepdim=True).round()
        spread = 4 if data.dtype in FLOATS else 64
        scale = 2.0 ** -math.floor(math.log2(sums.sub(mean).std() / spread + 1))
        centred = y - self.add_constant(mean.to(y.dtype))
        self.value = centred.to(torch.float32) * scale
        self.expected = (sums.float() - mean.float()) * scale

    def add(self, value, expected):
        self.value = self.value + value
        self.expected = self.expected + expected

    def add_residual(self):
        other, data = self.add_input(self.value.shape)
        self.add(dialect.dequantize(other) * 0.25, data.float() * 0.25)

    def quantize(self):
        dtype = self.case.rng.choice(self.dtypes)
        if dtype in INTEGERS:
            low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        else:
            low, high = -7, 7
            self.value = self.value.round().clamp(low, high)
        self.value = dialect.quantize(self.value, dtype)
        self.expected = self.expected.round().clamp(low, high).double()

    def expect(self):
        self.case.expect(self.value, self.expected.to(self.value.dtype))


def add_bottleneck(case, family, form, shape, window, widths, **options):
    """Ends one block of a ResNet, and starts the next."""
    narrow, hidden, outputs = widths
    network = Network(case, family, shape, **options)
    pointwise = make_window(len(shape) - 2)
    if form in ("head", "both"):
        network.convolve(narrow, window)
        network.quantize()
    network.convolve(hidden, pointwise)
    if form in ("shortcut", "both"):
        shortcut = Network(case, family, (shape[0], 48, *shape[2:]), **options)
        shortcut.convolve(hidden, pointwise)
        network.add(shortcut.value, shortcut.expected)
    else:
        network.add_residual()
    network.quantize()
    if case.rng.random() < 0.8:
        network.expect()
    network.convolve(outputs, pointwise)
    if case.rng.random() < 0.7:
        network.quantize()
    network.expect()


@pytest.mark.sanitizer
@pytest.mark.seeds(3)
@pytest.mark.parametrize("form", FORMS)
@each_family
def test_a_bottleneck_is_exact(ranked_runner, case, family, form):
    rng = case.rng
    rank, batch = rng.choice([1, 2, 2, 2, 3]), rng.randint(1, 3)
    inputs = rng.choice([32, 64, 96, 160] + [16, 80] * (form in ("plain", "shortcut")))
    widths = rng.choice([64, 128]), rng.choice([64, 192, 256]), rng.choice([64, 128])
    window = make_window(rank, 3, 1, rng.choice([1, 1, 2]))
    side = (ranked_runner.size.most / batch / max(inputs, *widths)) ** (1 / rank)
    plane = [rng.randint(2, max(math.ceil(side), 3)) for _ in range(rank)]
    add_bottleneck(case, family, form, (batch, inputs, *plane), window, widths)
    assert count_links(case.source) == [FORMS[form]]
    ranked_runner.check(case)


@each_family
def test_weights_that_are_not_constants(ranked_runner, case, family):
    shape, widths = (2, 32, 7, 9), (64, 128, 64)
    window = make_window(2, 3)
    add_bottleneck(case, family, "head", shape, window, widths, constant_weights=False)
    assert count_links(case.source) == [3]
    ranked_runner.runners[1].check(case)


@pytest.mark.parametrize(("constant_weights", "links"), [(True, [2]), (False, [1, 1])])
def test_by_default_only_constant_weights_are_chained(case, constant_weights, links):
    shape, widths = (4, 64, 56, 56), (64, 256, 64)
    add_bottleneck(
        case,
        "integers",
        "plain",
        shape,
        None,
        widths,
        constant_weights=constant_weights,
    )
    assert count_links(case.source, candidate=0) == links


@pytest.mark.parametrize("form", ["head", "shortcut"])
def test_symbolic_shapes(ranked_runner, case, form):
    batch, *plane = (
        Symbol(n, i, min=1, max=4 if i == 0 else 2000) for i, n in enumerate((3, 9, 10))
    )
    shape, widths = (batch, 32, *plane), (64, 192, 64)
    add_bottleneck(case, "integers", form, shape, make_window(2, 3), widths)
    assert count_links(case.source) == [FORMS[form]]
    ranked_runner.runners[1].check(case)


def test_tensors_that_are_not_aligned(runner, key):
    case, window = Case(key, alignment=1), make_window(2, 3)
    add_bottleneck(case, "integers", "head", (2, 32, 7, 9), window, (64, 64, 64))
    case.verify(Runner(runner.name, candidate=1).run(case, offset=4))


def test_other_widths_stay_apart(runner, case):
    add_bottleneck(case, "integers", "plain", (2, 32, 7, 9), None, (64, 96, 64))
    assert count_links(case.source) == [1, 1]
    Runner(runner.name, candidate=1).check(case)


def add_fork(case, channels, window):
    """Returns a network after one layer, and a branch that reads that layer."""
    network = Network(case, "integers", (2, 32, 7, 9))
    network.convolve(128, make_window(2))
    network.quantize()
    branch = copy.copy(network)
    branch.convolve(channels, window)
    branch.expect()
    return network, branch


def test_a_reader_between_the_layers_moves_after_them(runner, case):
    """As the shortcut of a ResNet's next stage does, in ONNX Runtime's order."""
    network, _ = add_fork(case, 16, make_window(2, 3, stride=2))
    network.convolve(64, make_window(2))
    network.expect()
    assert count_links(case.source) == [2, 1]
    Runner(runner.name, candidate=1).check(case)


def test_a_link_that_needs_such_a_reader_stays_apart(runner, case):
    network, branch = add_fork(case, 64, make_window(2, 3))
    network.convolve(64, make_window(2))
    network.add(branch.value, branch.expected)
    network.expect()
    assert max(count_links(case.source)) == 1
    Runner(runner.name, candidate=1).check(case)


@on_a_gpu
@pytest.mark.parametrize("form", FORMS)
@each_family
def test_many_tiles_repeat(ranked_runner, case, family, form):
    shape, widths = (12, 64, 57, 60), (64, 256, 64)
    add_bottleneck(case, family, form, shape, make_window(2, 3), widths)
    for runner in ranked_runner.runners[:2]:
        first, *others = (runner.run(case) for _ in range(5))
        case.verify(first)
        for other in others:
            assert all(map(torch.equal, map(as_bytes, first), map(as_bytes, other)))


@pytest.mark.parametrize("width", [64, 128])
@each_family
def test_no_thread_moves_a_byte_for_another(
    ptxas, case, family, width, monkeypatch, tmp_path
):
    """The copy engine loads the factors, and results need no shuffle."""
    monkeypatch.setenv(CANDIDATE_VARIABLE, "1")
    shape, widths = (4, width, 28, 28), (width, 4 * width, width)
    add_bottleneck(case, family, "both", shape, make_window(2, 3), widths)
    path = tmp_path / "kernels.ptx"
    path.write_bytes(emit(case.source, target="sm_90a", emit="ptx"))
    assert b"cp.async.bulk.tensor" in path.read_bytes()
    assert b"shfl.sync.bfly" not in path.read_bytes()
    command = [ptxas, "-arch=sm_90a", path, "-o", tmp_path / "out"]
    assert b"C75" not in subprocess.check_output(command, stderr=subprocess.STDOUT)
