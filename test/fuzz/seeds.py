"""Writes the inputs that a fuzzer starts from."""

import argparse
import io
import itertools
import random
import warnings
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
DIMENSIONS = "batch", "height", "width"

MODELS = [
    """g (float[1,2,4,4] x) => (y, i) <float[1,2,1,1] w = {1.0, 2.0},
        int64[2] s = {1, -1}, int64[4] z = {1, 1, 6, 6}, int64[1] k = {1}> {
      a = Conv<pads=[1,1,1,1], strides=[1,2]>(x, w)
      b = Resize<mode="linear">(a, , , z)
      c, i = MaxPool<kernel_shape=[2,2]>(b)
      d = Reshape(c, s)
      e = ReduceMean(d, k)
      y = Concat<axis=1>(d, e)
    }""",
    """g (float[2,6] x) => (y, z) <int64[1] one = {1}, int64[1] two = {2},
        int64[4] pads = {0, 1, 0, 2}> {
      s = Shape(x)
      n = Slice(s, one, two)
      h = Div(n, two)
      t = Concat<axis=0>(two, two, h)
      r = Reshape(x, t)
      u = Transpose<perm=[2,0,1]>(r)
      y = Softmax(u)
      p = Pad<mode="reflect">(x, pads)
      a, b, c = Split<axis=1, num_outputs=3>(p)
      z = Gemm<transB=1>(a, b)
    }""",
    """g (float[2] x) => (float[2] y) { y = local.Twice<slope=0.5>(x) }
    <domain: "local", opset_import: ["local" : 1]>
    Twice<slope>(a) => (c) {
      b = local.Leak<slope: float = @slope>(a)
      c = local.Leak(b)
    }
    <domain: "local", opset_import: ["" : 13]>
    Leak<slope: float = 0.125>(a, limit) => (c) {
      b = LeakyRelu<alpha: float = @slope>(a)
      c = Clip(b, limit)
    }""",
    """g (float[2,3] x) => (y) <float[2,3] w = ["location": "weights.bin",
        "offset": "8", "length": "24"]> {
      a = Mul(x, w)
      y = Add(a, sparse)
    }""",
]


def make_npy(_):
    arrays = [np.arange(6).reshape(2, 3), np.array(7), np.zeros((2, 0)), np.ones(3)]
    types = ["<f2", ">f4", "<f8", "?", "i1", ">u2", "<i8", "c8", [("a", "f4")]]
    for i, (array, dtype) in enumerate(itertools.product(arrays, types)):
        file = io.BytesIO()
        array = array.astype(dtype, order="CF"[i % 2])
        np.lib.format.write_array(file, array, version=(1 + i % 3, 0))
        yield file.getvalue()


def make_wfm(many):
    from warpfold._compiler import emit

    yield emit(ROOT / "test/Tools/Inputs/transpose.mlir", target="host")
    # Between them they have symbols, constants, tensor maps and a gemm.
    yield emit(ROOT / "examples/resnet_stem.mlir", target="sm_90a")
    yield emit(parse(MODELS[1]).SerializeToString(), target="sm_80")
    yield (ROOT / "test/frozen/0.1.0/network.sm_80.wfm").read_bytes()
    if many:
        for path in sorted(ROOT.glob("examples/*.mlir")):
            yield emit(path, target="sm_80")


def parse(text):
    import onnx

    header = '<ir_version: 10, opset_import: ["" : 22, "local" : 1]>'
    return onnx.parser.parse_model(f"{header}\n{text}")


def make_node_tests():
    """ONNX's own tests, with the operands that may have to be static made so."""
    from onnx import numpy_helper
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    table = (ROOT / "docs/onnx-operators.md").read_text()
    for case in cases:
        graph = case.model.graph
        if any(f"| {node.op_type} |" not in table for node in graph.node):
            continue
        for value, data in zip(graph.input, case.data_sets[0][0], strict=False):
            is_array = isinstance(data, np.ndarray | np.generic)
            if is_array and data.size <= 16 and value.name not in ("x", "X", "data"):
                graph.initializer.append(numpy_helper.from_array(data, value.name))
        if case.model.ByteSize() < 2000:
            yield case.model


def make_symbolic(model):
    """Names the first axis and the last two of the first input."""
    for value in model.graph.input[:1]:
        axes = value.type.tensor_type.shape.dim
        for axis, name in zip([*axes[:1], *axes[1:][-2:]], DIMENSIONS, strict=False):
            axis.dim_param = name
    for value in model.graph.output:
        value.ClearField("type")
    return model


def make_onnx(many):
    from onnx import TensorProto, helper

    models = [*map(parse, MODELS)]
    values = helper.make_tensor("sparse", TensorProto.FLOAT, [2], [-5, 7])
    places = helper.make_tensor("", TensorProto.INT64, [2, 2], [0, 1, 1, 2])
    sparse = helper.make_sparse_tensor(values, places, [2, 3])
    models[-1].graph.sparse_initializer.append(sparse)
    for model in itertools.chain(models, make_node_tests() if many else []):
        yield model.SerializeToString()
        yield make_symbolic(model).SerializeToString()


def make_pipeline(many):
    for seed in range(100 if many else 20):
        yield random.Random(seed).randbytes(256)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer", choices=["npy", "wfm", "onnx", "pipeline"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--many", action="store_true", help="for a long run")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for i, seed in enumerate(globals()[f"make_{arguments.fuzzer}"](arguments.many)):
        (arguments.folder / f"seed-{i}").write_bytes(seed)
