"""Draws PyTorch programs as source text, with hard data in odd layouts.

Two right answers may round differently, so an op whose value or gradient jumps gets
either an exact operand, or a use in which the jump cannot show.
"""

import contextlib
import re
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F

import custom_ops
from hard_data import draw_hard

_MAX_ELEMENTS = 200_000
# The squares of larger numbers overflow f32, which eager hides on the CPU.
_MAX_MAGNITUDE = 1e15

# In a step, X is a variable, Y one that broadcasts to it, and E one that is exact.
# D is an axis, <a|b> a choice, and W(...) and I(...) are new weights and indices.
# The operand of `summed` has its rounding errors added up, and so they may cancel.
_MOVES = """
    X.transpose(D, D)
    X.movedim(1, -1)
    X.movedim(-1, 1)
    X.flatten(2).transpose(1, 2)
    X.reshape(X.shape[0], -1, X.shape[-1])
    X.unsqueeze(D)
    X[<..., 1:|..., ::2|:, 1:|:, :-1|..., 0|:, :1>]
    X.chunk(2, D)[<0|1>]
    X.unfold(-1, 2, <1|2|3>)
    X.diagonal(0, -1, -2)
    X.detach()
    X.contiguous()
    X.contiguous(memory_format=torch.channels_last)
    X.clone()
    X.flip(D)
    X.roll(<1|-2>, D)
    X.<tril|triu>()
    X.expand(2, *X.shape)
    X.repeat_interleave(2, D)
    torch.cat([X, Y], D)
    F.pad(X, (1, 2, 1, 0), <'constant'|'reflect'|'replicate'|'circular'>)
    F.channel_shuffle(X, 2)
    F.pixel_<shuffle|unshuffle>(X, 2)
    F.interpolate(X, scale_factor=2, mode=<'nearest'|'nearest-exact'>)
    X[:, I(X.shape[1], 3)]
    X[:, I(X.shape[1], 3), I(X.shape[2], 3)]
    X.index_select(-1, I(X.shape[-1], 4))
    X.gather(1, I(X.shape[1], *X.shape))
    X.masked_fill(I(2, *X.shape[1:]) > 0, 0.5)
    torch.where(I(2, *X.shape) > 0, X, Y)
"""
_JUMPS = """
    E.<relu|abs|floor|sign>()
    E.clamp(-0.5, 1)
    E.<amax|amin>(D, keepdim=True)
    E.max(D).values
    E.<argmax|argmin>(D).to(E.dtype)
    E.sort(dim=D, stable=True).values
    E.masked_fill(E <==|!=> E.roll(1, D), 2)
    E.detach().<remainder|fmod>(<0.75|-2>)
    F.max_pool2d(E, <2|3>, <1|2>, 1)
    F.max_pool1d(E, 2)
    F.adaptive_max_pool2d(E, 2)
"""
# On a GPU, eager's gradient of a channels-last average pool ignores the padding.
_ARITHMETIC = """
    summed(X) <+|-> summed(Y)
    X * Y
    X / (Y.square() + 1)
    summed(X * 0.3) + 1.7
    X.<tanh|sigmoid>()
    F.<gelu|silu|softplus|elu>(summed(X))
    X.relu().square()
    X.to(<low|high>, copy=True)
    summed(X).<sum|mean>(D, keepdim=<True|False>)
    summed(X).cumsum(D)
    X.detach().<amax|amin>(D, keepdim=True)
    F.max_pool2d(X.detach(), 2)
    F.avg_pool2d(summed(X)<, 2, 1|, 3, 2|.contiguous(), 2, 2, 1|.contiguous(), 3, 1, 1>)
    F.adaptive_avg_pool2d(summed(X), <1|2|3>)
    summed(X).index_add(1, I(X.shape[1], X.shape[1]), summed(X))
    summed(X).scatter_add(1, I(X.shape[1], *X.shape), summed(X))
"""
# On the CPU, eager crashes if only a channels-last group norm's weights need gradients.
_STATISTICS = """
    X.<softmax|log_softmax|logsumexp>(D)
    X.var(D, keepdim=True)
    torch.var_mean(X, (-1, -2), correction=0)[<0|1>]
    F.layer_norm(X, X.shape[-1:], W(X.shape[-1]), W(X.shape[-1]))
    F.layer_norm(X, X.shape[-2:])
    F.rms_norm(X, X.shape[-1:])
    F.group_norm(X.contiguous(), <1|2>, W(X.shape[1]), W(X.shape[1]))
    F.group_norm(X, <1|2>, W(X.shape[1]).detach(), W(X.shape[1]).detach())
    F.instance_norm(X)
    F.batch_norm(X, None, None, W(X.shape[1]), W(X.shape[1]), True)
    F.batch_norm(X, None, None, W(X.shape[1]), W(X.shape[1]), True).relu().square()
    F.batch_norm(summed(X), W(X.shape[1]).detach(), W(X.shape[1]).detach().exp())
    F.cross_entropy(X, I(X.shape[1], X.shape[0], *X.shape[2:]), reduction='none')
"""
_PRODUCTS = """
    F.conv2d(summed(X), W(4, X.shape[1], 3, 3), W(4), <1|2>, 1)
    F.conv2d(summed(X), W(X.shape[1], 1, 3, 3), None, 1, 1, 1, X.shape[1])
    F.conv1d(summed(X), W(4, X.shape[1], 2))
    F.conv_transpose2d(summed(X), W(X.shape[1], 2, 2, 2), None, 2)
    F.conv2d(summed(X), torch._weight_norm(W(4, X.shape[1], 2, 2), W(4, 1, 1, 1)))
    F.linear(summed(X), W(6, X.shape[-1]), W(6))
    summed(X) @ summed(X).mT
    F.scaled_dot_product_attention(summed(X).tanh(), X.tanh(), summed(X))
"""
_RESAMPLINGS = """
    F.interpolate(summed(X), scale_factor=<2|3|1.5>, mode=<'bilinear'|'bicubic'>)
    F.interpolate(summed(X), (7, 9), mode='bilinear', align_corners=True)
    F.interpolate(summed(X), scale_factor=<2|4>, mode='linear')
"""
_CUSTOM = """
    scale_memory(X.contiguous())
    scale_copy_in_place(X.detach())
    scale_memory(X.transpose(1, -1).contiguous())
    scale_memory(X.movedim(1, -1).contiguous())
    square_memory(X.contiguous())
    scale_memory(X if X.is_contiguous() else X.contiguous())
"""
_UPDATES = """
    X.<add_|sub_|mul_>(Y.clone())
    X.<tanh_|tril_>()
    X.cumsum_(D)
    X.masked_fill_(I(2, *X.shape[1:]) > 0, -1)
    X[<..., 1:|..., ::2|:, 0>].<mul_(2)|zero_()|add_(0.3)|copy_(2)>
    X.transpose(D, D).copy_(Y.clone())
    X.diagonal(0, -1, -2).mul_(3)
    X.unfold(-1, <1|2>, <2|3>).mul_(10)
    X.neg_()
"""
# These are true however X rounds, so long as each use of it has the same bits.
_TRUTHS = """
    (X == X.<amax|amin>(1, keepdim=True)).any(1)
    (X == X.<amax|amin>(-1, keepdim=True)).any(-1)
    (X - X.amin()).ge(0)
    X.<argmax|argmin>(1).lt(X.shape[1])
    X.gather(1, X.argmax(1, keepdim=True)) == X.amax(1, keepdim=True)
    X.log_softmax(D).le(0)
"""
_FAMILIES = {
    _MOVES: 6,
    _JUMPS: 2,
    _ARITHMETIC: 4,
    _STATISTICS: 4,
    _PRODUCTS: 3,
    _RESAMPLINGS: 2,
    _CUSTOM: 2,
    _UPDATES: 3,
    _TRUTHS: 2,
}


@dataclass(frozen=True)
class Program:
    """`low` is a 16-bit type. `rounded` marks each value that rounding may change."""

    device: str
    low: torch.dtype
    uses_autocast: bool
    inputs: dict[str, torch.Tensor]
    lines: tuple[str, ...] = ()
    results: tuple[str, ...] = ()

    def write(self, with_marks=False):
        body = [*self.lines, f"return [{', '.join(self.results)}]"]
        text = "\n    ".join([f"def program({', '.join(self.inputs)}):", *body])
        return text if with_marks else re.sub(r"\b(summed|rounded)\b", "", text)

    def define(self, **names):
        """Any `names` replace the marks or the types."""
        scope = {"torch": torch, "F": F, "device": self.device, **vars(custom_ops)}
        scope |= {"low": self.low, "high": torch.float32, "__name__": __name__} | names
        exec(self.write(with_marks="summed" in names), scope)
        return scope["program"]

    def run(self, function, dtype=None):
        """Returns the results, the inputs afterwards, and the gradients."""
        inputs = [_copy(x, dtype) for x in self.inputs.values()]
        with torch.autocast(self.device, self.low, self.uses_autocast):
            results = function(*inputs)
        ends = [y for y in results if y.requires_grad]
        leaves = [x for x in inputs if x.requires_grad]
        gradients = []
        if ends:
            seeds = [_make_seed(y, position) for position, y in enumerate(ends)]
            gradients = torch.autograd.grad(ends, leaves, seeds, materialize_grads=True)
        return results, inputs, gradients

    def run_in_f64(self, **marks):
        wide = torch.float64
        return self.run(self.define(low=wide, high=wide, **marks), wide)

    def __str__(self):
        inputs = (
            f"# {name}: {x.dtype}, {[*x.shape]}, strides {x.stride()}"
            + ", with a gradient" * x.requires_grad
            for name, x in self.inputs.items()
        )
        setting = f"# low is {self.low}" + ", under autocast" * self.uses_autocast
        return "\n".join([setting, *inputs, self.write()])


def _copy(x, dtype):
    """Keeps the strides and the offset."""
    whole = x.detach().as_strided([x.untyped_storage().nbytes() // x.itemsize], [1], 0)
    whole = whole.to(dtype if x.is_floating_point() else None, copy=True)
    layout = x.storage_offset(), x.shape, x.stride()
    twin = whole.new_empty(0).set_(whole.untyped_storage(), *layout)
    return twin.requires_grad_(x.requires_grad)


def _make_seed(y, position):
    """Every type holds these numbers exactly."""
    generator = torch.Generator().manual_seed(position)
    return (torch.randint(-64, 65, y.shape, generator=generator) / 32).to(y)


class _Drawer:
    def __init__(self, rng, device):
        self._rng, self._device = rng, device
        low = self._choose([torch.bfloat16, torch.bfloat16, torch.float16])
        precision = self._choose(["high", "high", "autocast", "autocast", "low"])
        self._dtype = low if precision == "low" else torch.float32
        self._trains = rng.random() < 0.6
        extents = [1, 2, 3], [2, 3, 4, 8], [4, 5, 6, 12], [4, 6, 7, 16]
        shape = [self._choose(each) for each in extents][: self._choose([3, 4, 4, 4])]
        # The compiler shares a long axis among threads, and may then compute twice.
        if rng.random() < 0.4:
            shape[self._choose([1, 1, -1])] = self._choose([96, 150, 300])
        inputs = {f"x{i}": self._lay_out(draw_hard(rng, shape)) for i in range(2)}
        self.program = Program(device, low, precision == "autocast", inputs)
        self._values, self._exact, self._unused = dict(inputs), set(inputs), []
        self._latest_family = None

    def _choose(self, options):
        return options[self._rng.integers(len(options))]

    def _lay_out(self, data):
        limit = torch.finfo(self._dtype).max
        x = torch.from_numpy(data).clamp(-limit, limit).to(self._device, self._dtype)
        axes = range(x.ndim)
        last, shuffled = [0, *axes[2:], 1][: x.ndim], self._rng.permutation(x.ndim)
        order = self._choose([axes, axes, last, last, shuffled.tolist()])
        gap = self._choose([0, 0, 0, 1])
        shape = *x.shape[:-1], x.shape[-1] + gap
        whole = torch.empty_permuted(shape, [*order], dtype=x.dtype, device=x.device)
        x = whole.zero_()[..., gap:].copy_(x).detach()
        return x.requires_grad_(self._trains and self._rng.random() < 0.8)

    def _choose_variable(self, names):
        """Prefers the latest, to make chains."""
        names = [name for name in self._values if name in names]
        return names[-1] if self._rng.random() < 0.5 else self._choose(names)

    def _fill_in(self, template, inputs):
        def add_input(match):
            sizes = eval(f"[{match[2]}]", dict(self._values))
            name = f"{match[1].lower()}{len(inputs)}"
            if match[1] == "W":
                inputs[name] = self._lay_out(draw_hard(self._rng, sizes, "normal"))
            else:
                indices = self._rng.integers(sizes[0], size=sizes[1:])
                inputs[name] = torch.from_numpy(indices).to(self._device)
            return name

        text = re.sub("<(.*?)>", lambda m: self._choose(m[1].split("|")), template)
        for letter, names in (
            ("X", self._values),
            ("Y", self._values),
            ("E", self._exact),
        ):
            if re.search(rf"\b{letter}\b", text):
                text = re.sub(rf"\b{letter}\b", self._choose_variable(names), text)
        text = re.sub(r"\bD\b", lambda _: self._choose(["0", "1", "-2", "-1"]), text)
        return re.sub(r"\b([WI])\((.*?)\)", add_input, text)

    def add_step(self):
        """Adds nothing if eager PyTorch refuses the step, or it overflows."""
        weights = np.array([*_FAMILIES.values()])
        family = [*_FAMILIES][self._rng.choice(len(weights), p=weights / weights.sum())]
        if self._latest_family is _RESAMPLINGS and self._rng.random() < 0.7:
            family = _TRUTHS
        template = self._choose(family.strip().splitlines()).strip()
        name, inputs = f"v{len(self.program.lines)}", dict(self.program.inputs)
        with contextlib.suppress(RuntimeError, IndexError, ValueError, AssertionError):
            text = self._fill_in(template, inputs)
            operands = set(re.findall(r"\b[vx]\d+\b", text))
            line = (
                f"{name} = {text if family in (_MOVES, _JUMPS) else f'rounded({text})'}"
            )
            if family is _UPDATES:
                name = re.search(r"[vx]\d+", text)[0]
                line = f"{text}; rounded({name})"
            elif self.program.uses_autocast and self._rng.random() < 0.15:
                line = f"with torch.autocast(device, enabled=False): {line}"
            names = (*dict.fromkeys([*self._values, name]),)
            lines = *self.program.lines, line
            program = replace(self.program, inputs=inputs, lines=lines, results=names)
            values = dict(zip(names, _try(program), strict=True))
            self._accept(program, values, family, name, operands)

    def _accept(self, program, values, family, name, operands):
        self.program, self._latest_family = program, family
        self._unused = [each for each in self._unused if each not in operands] + [name]
        if family is _TRUTHS:
            return
        self._values = values
        if family is _UPDATES:
            memory = values[name].untyped_storage()
            self._exact -= {n for n in values if values[n].untyped_storage() is memory}
        elif family in (_MOVES, _JUMPS) and operands <= self._exact:
            self._exact.add(name)

    def finish(self):
        extra = self._choose([*self._values])
        program = replace(
            self.program, results=(*dict.fromkeys([*self._unused, extra]),)
        )
        try:
            _try(program)
        except (RuntimeError, ValueError):
            # With fewer results, a gradient may have strides that eager refuses.
            return self.program
        return program


def _try(program):
    results, _, gradients = program.run(program.define())
    if not all(0 < y.numel() <= _MAX_ELEMENTS and y.ndim <= 5 for y in results):
        raise ValueError("too large")
    if not all(
        (y.double().abs() < _MAX_MAGNITUDE).all() for y in (*results, *gradients)
    ):
        raise ValueError("too great")
    # With no casts, autograd saves other tensors, which may have been overwritten.
    program.run_in_f64()
    return results


def draw_program(rng, device):
    drawer, length = _Drawer(rng, device), rng.integers(3, 11)
    while len(drawer.program.lines) < length:
        drawer.add_step()
    return drawer.finish()
