"""Builds a graph beside its expected results, runs it and compares them."""

import functools
import math
import os
import random
import subprocess
from unittest import mock

import torch

import dialect
import translate
import warpfold
from tensor import Tensor
from warpfold._capi import PACKAGE
from warpfold._compiler import default_target, emit, evaluate

CANDIDATE_VARIABLE = "WARPFOLD_SCHEDULE_CANDIDATE"
FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
SIGNED = (torch.int8, torch.int16, torch.int32, torch.int64)
INTEGERS = (*SIGNED, torch.uint8, torch.uint16)
TYPES = (*FLOATS, *INTEGERS, torch.bool)
_GUARD_BYTES = 256


def type_id(value):
    """Names element types in the ids of tests."""
    return dialect.TYPE_NAMES[value] if isinstance(value, torch.dtype) else None


def as_bytes(tensor):
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype, device=tensor.device)
    return flat.copy_(tensor.flatten()).view(torch.uint8)


def widen(tensor):
    """Returns the same values in a type that every PyTorch op takes."""
    return tensor.double() if tensor.is_floating_point() else tensor.long()


def _assert_all(is_right, actual, expected, what):
    if not is_right.all():
        wrong = (~is_right).nonzero()
        samples = "".join(
            f"\n  {list(at)}: {actual[at].item()}, expected {expected[at].item()}"
            for at in map(tuple, [*wrong[:6].tolist(), wrong[-1].tolist()])
        )
        raise AssertionError(
            f"{what}: {len(wrong)} of {actual.numel()} elements are wrong{samples}"
        )


def assert_equal(actual, expected, what="the result"):
    assert actual.shape == expected.shape, f"{what} has shape {actual.shape}"
    expected = widen(expected.to(actual.dtype))
    # A bool must be stored as 0 or 1.
    actual = widen(actual.view(torch.uint8) if actual.dtype == torch.bool else actual)
    is_right = (actual == expected) | (actual.isnan() & expected.isnan())
    _assert_all(is_right, actual, expected, what)


def assert_close(actual, expected, what="the result", error=0.0):
    """Allows one rounding of a sum that was kept in f32, or in f64 for f64.

    `error` allows more, as a share of the largest result.
    """
    assert actual.shape == expected.shape, f"{what} has shape {actual.shape}"
    dtype, actual, expected = actual.dtype, actual.double(), expected.double()
    finite = expected.nan_to_num(0, 0, 0).abs()
    largest = max(finite.max().item() if finite.numel() else 0, 1)
    allowed = largest * (error + (1e-12 if dtype == torch.float64 else 1e-5))
    if dtype.is_floating_point:
        allowed += finite * torch.finfo(dtype).eps / 2
    else:
        allowed += 0.5
        expected = expected.clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    is_right = (actual - expected).abs() <= allowed
    is_right |= actual.isinf() & (actual == expected.to(dtype).double())
    is_right |= actual.isnan() & expected.isnan()
    _assert_all(is_right, actual, expected, what)


class Case:
    """A graph, data for its inputs and a check for each of its results.

    Tensors here are logical, as in `dialect`.
    """

    def __init__(self, key, *, batch=None, alignment=None):
        self.rng = random.Random(key)
        self.generator = torch.Generator().manual_seed(self.rng.getrandbits(63))
        self.graph = dialect.Graph(Tensor)
        self.batch = batch
        self.alignment = alignment
        self.results = []
        # By the name of an argument, how its elements lie in a call.
        self.strides = {}
        self._data = {}
        self._checks = []

    def random(self, shape, dtype, kind="plain"):
        """`kind` may ask for many "ties", or for NaNs and infinities: "special"."""
        shape, generator = tuple(map(int, shape)), self.generator
        if dtype == torch.bool or kind == "ties":
            low = -1 if dtype.is_signed else 0
            return torch.randint(low, 2, shape, generator=generator).to(dtype)
        if not dtype.is_floating_point:
            info = torch.iinfo(dtype)
            high = min(info.max + 1, 2**63 - 1)
            return torch.randint(info.min, high, shape, generator=generator).to(dtype)
        data = torch.randn(shape, dtype=torch.float64, generator=generator)
        if kind == "special":
            dice = torch.randint(60, shape, generator=generator)
            for face, value in enumerate([math.nan, math.inf, *[-math.inf] * 3]):
                data[dice == face] = value
        return data.to(dtype)

    def given(self, data, order=None, *, shape=None, **attributes):
        """Adds an argument that holds `data`. `shape` is its shape with symbols."""
        if self.alignment:
            attributes["alignment"] = max(self.alignment, data.itemsize)
        value = self.graph.input(shape or data.shape, data.dtype, order, **attributes)
        self._data[value.name] = data
        self.strides[value.name] = attributes.get("strides")
        return value

    def input(self, shape, dtype, order=None, kind="plain"):
        """Adds an argument of random data, and returns both."""
        data = self.random(shape, dtype, kind)
        return self.given(data, order, shape=shape), data

    def expect(self, value, expected):
        self.results.append(value)
        self._checks.append(functools.partial(assert_equal, expected=expected))

    def expect_close(self, value, expected, error=0.0):
        self.results.append(value)
        self._checks.append(
            functools.partial(assert_close, expected=expected, error=error)
        )

    def expect_pytorch(self, function, *values, error=0.0, dtype=torch.float64):
        """Expects `function(F, *values)` to be what PyTorch computes in `dtype`."""
        data = [self._data[value.name].to(dtype) for value in values]
        expected = function(torch.nn.functional, *data)
        results = function(translate.F, *values)
        if isinstance(expected, torch.Tensor):
            results, expected = [results], [expected]
        for result, tensor in zip(results, expected, strict=True):
            if tensor.is_floating_point():
                self.expect_close(result, tensor, error)
            else:
                self.expect(result, tensor)

    @property
    def source(self):
        if not self.alignment:
            return self.graph.text(*self.results)
        widest = max(result.dtype.itemsize for result in self.results)
        return self.graph.text(*self.results, alignment=max(self.alignment, widest))

    @property
    def stored_inputs(self):
        return [value.to_stored(self._data[value.name]) for value in self.graph.inputs]

    def verify(self, outputs):
        for index, (value, check) in enumerate(
            zip(self.results, self._checks, strict=True)
        ):
            # Positions in a message are then those of the dialect's tensor.
            expected = value.to_stored(check.keywords["expected"])
            what = f"result {index} ({value.name})"
            check(outputs[index], expected=expected, what=what)


def interpret(source, inputs):
    """A graph with no input gives NumPy arrays, whose bf16 PyTorch does not know."""
    return [
        torch.from_numpy(y.view("int16")).view(torch.bfloat16)
        if str(y.dtype) == "bfloat16"
        else torch.as_tensor(y)
        for y in evaluate(source, *inputs)
    ]


class _Output:
    """A poisoned tensor between guards that no kernel may touch."""

    def __init__(self, value, device, offset):
        self._poison = 0xFF if value.dtype.is_floating_point else 0xA5
        self._start = _GUARD_BYTES + offset
        self._end = self._start + value.bytes
        self._bytes = torch.full(
            [self._end + _GUARD_BYTES], self._poison, dtype=torch.uint8, device=device
        )
        inside = self._bytes[self._start : self._end]
        self.tensor = inside.view(value.dtype).view(tuple(map(int, value.stored_shape)))

    def collect(self):
        guards = torch.cat([self._bytes[: self._start], self._bytes[self._end :]])
        assert (guards == self._poison).all(), "a kernel wrote outside its result"
        return self.tensor.cpu()


class Runner:
    """Runs cases on "host", "cuda" or the "interpreter", with one schedule."""

    def __init__(self, name, candidate=0, fusion="on", target=None, **options):
        self.name = name
        self.candidate = candidate
        self.fusion = fusion
        self.options = options
        self.device = "cuda" if name == "cuda" else "cpu"
        self._modules = {}
        self.target = target or (default_target() if name == "cuda" else "host")

    def announce(self, source):
        """pytest shows this when the test fails."""
        setting = f"{CANDIDATE_VARIABLE}={self.candidate}, fusion {self.fusion}"
        print(f"// {setting}, on {self.name}\n{source}")
        return {CANDIDATE_VARIABLE: str(self.candidate)}

    def compile(self, source):
        if source not in self._modules:
            with mock.patch.dict(os.environ, self.announce(source)):
                code = emit(
                    source, target=self.target, fusion=self.fusion, **self.options
                )
                self._modules[source] = warpfold.Module(code)
        return self._modules[source]

    def place(self, tensor, offset=0, strides=None):
        """Copies a tensor to the device, `offset` bytes into an allocation."""
        if strides:
            reach = 1 + sum(
                s * (n - 1) for s, n in zip(strides, tensor.shape, strict=True)
            )
            gaps = torch.full([reach * tensor.itemsize], 0xFF, dtype=torch.uint8)
            buffer = self.place(gaps.view(tensor.dtype), offset)
            return buffer.as_strided(tensor.shape, strides).copy_(tensor)
        data = as_bytes(tensor)
        buffer = torch.empty(offset + len(data), dtype=torch.uint8, device=self.device)
        return buffer[offset:].copy_(data).view(tensor.dtype).view(tensor.shape)

    def run(self, case, offset=0):
        """Returns the stored results. `offset` misaligns every tensor, in bytes."""
        if self.name == "interpreter":
            self.announce(case.source)
            return interpret(case.source, case.stored_inputs)
        module = self.compile(case.source)
        stored = case.stored_inputs
        inputs = [
            self.place(x, offset and max(offset, x.itemsize), case.strides[value.name])
            for x, value in zip(stored, case.graph.inputs, strict=True)
        ]
        widest = max(value.dtype.itemsize for value in case.results)
        outputs = [
            _Output(value, self.device, offset and max(offset, widest))
            for value in case.results
        ]
        module(*inputs, out=[output.tensor for output in outputs])
        for before, after in zip(stored, inputs, strict=True):
            assert as_bytes(before).equal(as_bytes(after).cpu()), "an input changed"
        return [output.collect() for output in outputs]

    def check(self, case, offset=0):
        case.verify(self.run(case, offset))


def run_tool(name, *arguments, **environment):
    return subprocess.run(
        [PACKAGE / "bin" / name, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        check=False,
    )
