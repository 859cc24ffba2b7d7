"""Small networks of convolutions, whose results are exact in 16 bits."""

import os
from unittest import mock

import torch

import dialect
import oracles
from dialect import Window
from harness import CANDIDATE_VARIABLE
from kernel_lists import list_kernels


def list_fused(source, candidate=1, **options):
    """Returns the ops of each kernel. By default all that can be fused are."""
    with mock.patch.dict(os.environ, {CANDIDATE_VARIABLE: str(candidate)}):
        return list_kernels(source, target="sm_90a", **options)


def count_links(source, candidate=1, **options):
    """Returns each kernel's number of layers."""
    counts = (
        sum(map(ops.count, ("conv", "depthwise", "matmul")))
        for ops in list_fused(source, candidate, **options)
    )
    return [count for count in counts if count]


def make_window(rank, size=1, stride=1, dilation=1, pads=None):
    pads = pads or [size // 2 * dilation] * 2
    lists = ([each] * rank for each in (size, stride, dilation, *pads))
    return Window([*range(2, 2 + rank)], *lists)


class Network:
    """Its numbers are small and whole, so only the graph's own roundings count."""

    def __init__(self, case, shape, dtype=torch.float16, data=None):
        self.case, self.dtype, self.order = (
            case,
            dtype,
            dialect.channels_last(len(shape)),
        )
        self.value, self.expected = self.add_input(shape, data)

    def add_input(self, shape, data=None):
        if data is None:
            data = torch.randint(
                -2, 3, [*map(int, shape)], generator=self.case.generator
            )
        data = data.to(self.dtype)
        return self.case.given(data, self.order, shape=shape), data

    def convolve(self, channels, window, groups=1, data=None):
        """The activation gives zero a value that the padding must not take."""
        shape = channels, self.expected.shape[1] // groups, *window.size
        weight, data = self.add_input(shape, data)
        y = dialect.conv(self.value, weight, window, groups)
        expected = oracles.conv(self.expected, data, window, groups).to(self.dtype)
        bias, data = self.add_input((1, channels, *[1] * len(window.size)))
        self.value, self.expected = (
            (y + bias).clamp(-6, 6),
            (expected + data).clamp(-6, 6),
        )

    def add_links(self, form, hidden, outputs, window):
        for i, link in enumerate(form):
            if link == "d":
                self.convolve(hidden, window, hidden)
            else:
                self.convolve(outputs if i else hidden, make_window(len(window.size)))

    def add_residual(self):
        other, data = self.add_input(self.value.shape)
        self.value, self.expected = self.value + other, self.expected + data

    def expect(self):
        self.case.expect(self.value, self.expected)
