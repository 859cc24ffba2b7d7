"""Division by a number that only the launch knows, against Python's."""

import random

import numpy as np
import pytest

import warpfold
from harness import run_tool

# The divisor is the symbol, which an empty input sets.
SOURCE = """
!n = memref<64x{word}>
module attributes {{gpu.container_module}} {{
  gpu.module @kernels {{
    gpu.func @divide(%n: !n, %q: !n, %r: !n, %d: {word}) kernel {{
      %i = gpu.thread_id x
      %x = memref.load %n[%i] : !n
      %quotient = arith.divui %x, %d : {word}
      %remainder = arith.remui %x, %d : {word}
      memref.store %quotient, %q[%i] : !n
      memref.store %remainder, %r[%i] : !n
      gpu.return
    }}
  }}
  func.func @main(%n: !n, %empty: memref<0xi8>, %q: !n, %r: !n, %s: index) attributes {{
      wf.signature = (tensor<64x{word}>, tensor<?x0xi8, #wf.extents<s0, 0>>)
          -> (tensor<64x{word}>, tensor<64x{word}>),
      wf.symbols = [#wf.symbol<"d", min = 1, max = {most}>]}} {{
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    %d = arith.index_cast %s : index to {word}
    gpu.launch_func @kernels::@divide blocks in (%c1, %c1, %c1)
        threads in (%c64, %c1, %c1) args(%n : !n, %q : !n, %r : !n, %d : {word})
    return
  }}
}}
"""


@pytest.mark.parametrize(("bits", "most"), [(32, 2**32 - 1), (64, 2**40)])
def test_every_quotient_is_exact(bits, most, tmp_path):
    source = tmp_path / "divide.mlir"
    source.write_text(SOURCE.format(word=f"i{bits}", most=most))
    reduced = run_tool("warpfold-opt", source, "--wf-reduce-division").stdout
    assert "mului_extended" in reduced
    module = warpfold.compile(reduced, target="host")

    rng, top = random.Random(bits), 2**bits - 1
    powers = [2**k + near for k in range(most.bit_length()) for near in (-1, 0, 1)]
    drawn = [rng.getrandbits(rng.randint(1, most.bit_length())) for _ in range(300)]
    for d in [most, *(d for d in powers + drawn if 1 <= d <= most)]:
        multiples = [
            d,
            top // d * d,
            *(rng.randint(1, top // d) * d for _ in range(29)),
        ]
        numerators = [0, top, *multiples, *(n - 1 for n in multiples)]
        n = np.array(numerators, f"u{bits // 8}")
        q, r = module(n.view(f"i{bits // 8}"), np.empty((d, 0), np.int8))
        assert q.view(n.dtype).tolist() == [x // d for x in numerators], d
        assert r.view(n.dtype).tolist() == [x % d for x in numerators], d
