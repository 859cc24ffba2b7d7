"""Fills a release's folder in test/frozen, which holds its .mlir files, with the rest.

The known values are the reference interpreter's.
"""

import math
import re
import sys
from pathlib import Path

import numpy as np
import onnx

import warpfold
from surface import list_dialect_words, list_surface
from warpfold._capi import compiler
from warpfold._compiler import evaluate

MODEL = """<ir_version: 10, opset_import: ["" : 22]>
g (float[2,4,6] x) => (float[2,1,2] y) <float[1,4,2] w = {1, 2, 3, 4, 5, 6, 7, 8}> {
  sums = Conv(x, w)
  pooled = MaxPool<kernel_shape = [2], strides = [2]>(sums)
  y = Relu(pooled)
}"""


def make_input(shape, dtype=np.float32):
    """Quarters, which keep products exact, in a cycle that compresses well."""
    quarters = np.arange(math.prod(shape)) ** 2 % 101 % 17 - 8
    return (quarters / 4).astype(dtype).reshape(shape)


INPUTS = {
    "imported.mlirbc": [make_input((2, 4, 6))],
    "network.mlir": [
        make_input(s, np.float16) for s in [(2, 6, 8, 32), (32, 3, 3, 32)]
    ],
    "ops.mlir": [
        *map(make_input, [(2, 4, 6), (2, 4)]),
        np.int64(7),
        make_input((3, 10)),
    ],
}


def main():
    (folder,) = map(Path, sys.argv[1:])
    used = set(re.findall(r"[\w.]+", (folder / "ops.mlir").read_text()))
    if missing := sorted(list_dialect_words() - used):
        sys.exit(f"error: {folder / 'ops.mlir'} does not use {', '.join(missing)}")

    model = onnx.parser.parse_model(MODEL).SerializeToString()
    bytecode = compiler().wfImportOnnx(model, len(model), None, None, 0).take()
    (folder / "imported.mlirbc").write_bytes(bytecode)
    for name, inputs in INPUTS.items():
        values = {f"input{i}": x for i, x in enumerate(inputs)}
        outputs = evaluate(folder / name, *inputs)
        values |= {f"output{i}": y for i, y in enumerate(outputs)}
        np.savez_compressed((folder / name).with_suffix(".npz"), **values)

    # As text, so that the modules name no folder.
    network, tuning = (folder / "network.mlir").read_text(), folder / "network.tuning"
    for target in ("host", "sm_80", "sm_90a"):
        warpfold.compile(network, target=target).save(folder / f"network.{target}.wfm")
    tuning.unlink(missing_ok=True)
    warpfold.compile(network, target="host", autotune=True, tuning=tuning)
    (folder / "surface.txt").write_text("".join(f"{line}\n" for line in list_surface()))


if __name__ == "__main__":
    main()
