"""Writes a kernel with one row of results for each case, or checks those rows."""

import math
import sys
from pathlib import Path

import numpy as np

COLUMNS = 32
FLOATS = {"f16": 2**-10, "bf16": 2**-7, "f32": 2**-22, "f64": 2**-50}
UNARY = {
    "math.atan": np.arctan,
    "math.cbrt": np.cbrt,
    "math.cos": np.cos,
    "math.erf": np.vectorize(math.erf),
    "math.exp": np.exp,
    "math.floor": np.floor,
    "math.log1p": np.log1p,
    "math.roundeven": np.rint,
    "math.rsqrt": lambda x: x**-0.5,
    "math.sqrt": np.sqrt,
    "math.tanh": np.tanh,
}
BINARY = {
    "arith.divf": np.divide,
    "arith.maximumf": np.maximum,
    "arith.remf": np.fmod,
    "math.powf": np.power,
}

# Sixteenths under 4 are exact in every type, and so are the small integers.
rng = np.random.default_rng(0)
x, y = rng.integers(1, 64, (2, COLUMNS)) / 16
n = rng.integers(-3, 4, COLUMNS)
m = rng.integers(-3, 4, COLUMNS)
# Just past a tie of the narrower type: rounding twice would go the wrong way.
ties = {"f16": 1 + 2**-11 + 2**-40, "bf16": 1 + 2**-8 + 2**-40}
inputs = np.stack([x, y, n, m, *(np.full(COLUMNS, tie) for tie in ties.values())])


def cases():
    """Yields the ops that define %r, its type, its values and its tolerance."""
    for t, error in FLOATS.items():
        for op, function in UNARY.items():
            yield f"%r = {op} %x_{t} : {t}", t, function(x), error
        for op, function in BINARY.items():
            yield f"%r = {op} %x_{t}, %y_{t} : {t}", t, function(x, y), error
        for i in ("i8", "i32", "i64"):
            yield f"%r = math.fpowi %x_{t}, %n_{i} : {t}, {i}", t, x**n, error
    for i in ("i8", "i32", "i64"):
        powers = [
            int(float(a) ** b) if a or b >= 0 else 0 for a, b in zip(m, n, strict=True)
        ]
        yield f"%r = math.ipowi %m_{i}, %n_{i} : {i}", i, powers, 0
    yield "%r = arith.truncf %in4 : f64 to f16", "f16", 1 + 2**-10, 0
    yield "%r = arith.truncf %in5 : f64 to bf16", "bf16", 1 + 2**-7, 0


def convert(result, value, source, target):
    if source == target:
        return f"{result} = arith.bitcast {value} : f64 to f64"
    if source == "f64":
        op = "truncf" if target in FLOATS else "fptosi"
    else:
        op = "extf" if source in FLOATS else "sitofp"
    return f"{result} = arith.{op} {value} : {source} to {target}"


def write():
    rows = list(cases())
    a, b = f"{len(inputs)}x{COLUMNS}xf64", f"{len(rows)}x{COLUMNS}xf64"
    body = [f"%c{k} = arith.constant {k} : index" for k in range(len(rows))]
    for k in range(len(inputs)):
        body.append(f"%in{k} = memref.load %a[%c{k}, %column] : memref<{a}>")
    for k, name in enumerate("xynm"):
        for t in FLOATS if name in "xy" else ("i8", "i32", "i64"):
            body.append(convert(f"%{name}_{t}", f"%in{k}", "f64", t))
    for k, (op, t, _, _) in enumerate(rows):
        body += [
            op.replace("%r", f"%r{k}"),
            convert(f"%out{k}", f"%r{k}", t, "f64"),
            f"memref.store %out{k}, %b[%c{k}, %column] : memref<{b}>",
        ]
    text = "\n".join(body)
    buffers = f"%a: memref<{a}>, %b: memref<{b}>"
    Path("graph.mlir").write_text(f"""
module attributes {{gpu.container_module}} {{
  gpu.module @kernels {{
    gpu.func @scalars({buffers}) kernel {{
      %column = gpu.thread_id x
      {text}
      gpu.return
    }}
  }}
  func.func @main({buffers})
      attributes {{wf.signature = (tensor<{a}>) -> tensor<{b}>}} {{
    %one = arith.constant 1 : index
    %threads = arith.constant {COLUMNS} : index
    gpu.launch_func @kernels::@scalars blocks in (%one, %one, %one)
        threads in (%threads, %one, %one) args({buffers})
    return
  }}
}}""")
    np.save("x.npy", inputs)


def compare():
    for row, (op, _, expected, error) in zip(np.load("y.npy"), cases(), strict=True):
        np.testing.assert_allclose(row, expected, rtol=error, err_msg=op)


{"write": write, "compare": compare}[sys.argv[1]]()
