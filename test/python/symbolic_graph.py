"""Graphs whose extents are expressions, each run at several shapes."""

import random
from dataclasses import dataclass

import torch

from dialect import TYPE_NAMES
from harness import Case, assert_close, interpret

_GUARD = 64


@dataclass(frozen=True)
class Extent:
    text: str

    def __str__(self):
        return self.text

    def _join(self, operator, other):
        return Extent(f"({self} {operator} {other})")

    def __add__(self, other):
        return self._join("+", other)

    def __sub__(self, other):
        return self._join("-", other)

    def __mul__(self, other):
        return self._join("*", other)

    def __floordiv__(self, other):
        return self._join("floordiv", other)

    __radd__ = __add__
    __rmul__ = __mul__


def evaluate(extent, counts):
    return eval(str(extent).replace("floordiv", "//"), {}, counts)


def slide(window, shape):
    """`Window.result_shape`, in a form with no comparison."""
    result = list(shape)
    for entry, axis in enumerate(window.axes):
        if window.ceil_mode and isinstance(shape[axis], Extent):
            size, stride, dilation, begin, end = window.along(entry)
            beyond = end - (size - 1) * dilation - 1
            lead = min(max(0, beyond), beyond + stride)
            result[axis] = (shape[axis] + (begin + lead + stride - 1)) // stride
        else:
            result[axis] = window.extent(entry, shape[axis])
    return result


@dataclass(frozen=True)
class Operand:
    name: str
    shape: list
    dtype: torch.dtype

    @property
    def type(self):
        sizes = "".join("?x" if isinstance(n, Extent) else f"{n}x" for n in self.shape)
        listed = ", ".join(map(str, self.shape))
        encoding = f", #wf.extents<{listed}>" if "?" in sizes else ""
        return f"tensor<{sizes}{TYPE_NAMES[self.dtype]}{encoding}>"

    def positions(self, axes):
        """Attributes of `dialect` ask this. Here axes are as they are stored."""
        return list(axes)


class SymbolicGraph:
    def __init__(self, key, zoom=1):
        """`zoom` makes the shapes that are run so many times longer."""
        self.zoom = zoom
        self.case = Case(key)
        self.rng = self.case.rng
        self._draws = random.Random(f"shapes {key}")
        self._symbols = []
        self._inputs = []
        self._lines = []
        self._results = []

    def symbol(self, least=1, usual=24, most=None, multiple=None):
        """Runs use the least value and others up to about `usual` above it."""
        multiple = multiple or self.rng.choice([1, 1, 1, 1, 2, 8])
        first = -(-least // multiple)
        last = first + max(usual * self.zoom // multiple, 1)
        most = most or self.rng.choice([last * multiple, 3 * last * multiple, 2000])
        self._symbols.append((first, last, max(most // multiple, last), multiple))
        extent = Extent(f"s{len(self._symbols) - 1}")
        return extent if multiple == 1 else extent * multiple

    def input(self, shape, dtype, kind="plain", scale=1):
        value = Operand(f"%x{len(self._inputs)}", list(shape), dtype)
        self._inputs.append((value, kind, scale))
        return value

    def add(self, op, operands, shape, dtype=None, region="", second=None):
        """`second` is the element type of a second result, which is returned."""
        name = f"%v{len(self._lines)}"
        value = Operand(name, list(shape), dtype or operands[0].dtype)
        names, types = name, value.type
        if second:
            value = Operand(f"{name}i", value.shape, second)
            names, types = f"{names}, {value.name}", f"({types}, {value.type})"
        if operands:
            types = f"({', '.join(x.type for x in operands)}) -> {types}"
        self._lines.append(f"  {names} = wf.{op} : {types}{region}\n")
        return value

    def expect(self, value, oracle=None, error=0.0):
        """`oracle` takes the data of all inputs. The default is the interpreter."""
        self._results.append((value, oracle, error))

    @property
    def source(self):
        symbols = ", ".join(
            f'#wf.symbol<"n{i}", min = {first * m}, max = {most * m}, '
            f"multiple_of = {m}>"
            for i, (first, _, most, m) in enumerate(self._symbols)
        )
        arguments = [f"{x.name}: {x.type}" for x, *_ in self._inputs]
        # An empty argument gives each symbol its value.
        arguments += [
            f"%s{i}: tensor<?x0xi8, #wf.extents<s{i} * {m}, 0>>"
            for i, (*_, m) in enumerate(self._symbols)
        ]
        results = [value for value, *_ in self._results]
        types = ", ".join(value.type for value in results)
        return (
            f"func.func @main({', '.join(arguments)}) -> ({types})\n"
            f"    attributes {{wf.symbols = [{symbols}]}} {{\n{''.join(self._lines)}"
            f"  return {', '.join(value.name for value in results)} : {types}\n}}\n"
        )

    def _run(self, runner, inputs, shapes):
        if runner.name == "interpreter":
            runner.announce(self.source)
            return interpret(self.source, inputs)
        buffers, outputs = [], []
        for (value, *_), shape in zip(self._results, shapes, strict=True):
            size = shape.numel() * value.dtype.itemsize
            buffer = torch.full([size + 2 * _GUARD], 0xFF, dtype=torch.uint8)
            buffers.append(buffer.to(runner.device))
            outputs.append(buffers[-1][_GUARD:-_GUARD].view(value.dtype).view(shape))
        runner.compile(self.source)(*[x.to(runner.device) for x in inputs], out=outputs)
        for buffer in buffers:
            guards = torch.cat([buffer[:_GUARD], buffer[-_GUARD:]])
            assert (guards == 0xFF).all(), "a kernel wrote outside its result"
        return [y.cpu() for y in outputs]

    def check(self, runner, runs=4):
        for run in range(runs):
            counts = {
                f"s{i}": [self._draws.randint(first, last), first, last][run % 3]
                for i, (first, last, *_) in enumerate(self._symbols)
            }
            self.counts = counts
            data = []
            for x, kind, scale in self._inputs:
                drawn = self.case.random(self.concrete(x.shape), x.dtype, kind)
                data.append(drawn if scale == 1 else drawn * scale)
            setters = [
                torch.empty(count * m, 0, dtype=torch.int8)
                for count, (*_, m) in zip(counts.values(), self._symbols, strict=True)
            ]
            if all(oracle for _, oracle, _ in self._results):
                expected = [oracle(*data) for _, oracle, _ in self._results]
            else:
                expected = interpret(self.source, data + setters)
            outputs = self._run(runner, data + setters, [y.shape for y in expected])
            for y, right, (value, _, error) in zip(
                outputs, expected, self._results, strict=True
            ):
                assert_close(y, right, f"{value.name} at {counts}", error)

    def least(self, extent):
        firsts = {f"s{i}": first for i, (first, *_) in enumerate(self._symbols)}
        return evaluate(extent, firsts)

    def concrete(self, shape):
        """Returns `shape` in the run that is being checked."""
        return [evaluate(extent, self.counts) for extent in shape]
