"""Writes small ONNX models, and exports PyTorch's."""

import warnings

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper

from warpfold import onnx_backend


def parse(text, opset=22):
    """Takes a graph, and any functions, in ONNX's text syntax."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(f"{header}\n{text}")


def make_node_model(operator, inputs, opset, outputs=1, **attributes):
    """The first input is the graph's, and the rest are initializers or None."""
    x, *rest = inputs
    names = ["" if value is None else f"c{i}" for i, value in enumerate(rest)]
    results = [f"y{i}" for i in range(outputs)]
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        [helper.make_node(operator, ["x", *names], results, **attributes)],
        operator,
        [helper.make_tensor_value_info("x", element, x.shape)],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [
            onnx.numpy_helper.from_array(np.asarray(value), name)
            for name, value in zip(names, rest, strict=True)
            if name
        ],
    )
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def run(runner, model, *inputs, **options):
    return onnx_backend.run_model(model, inputs, runner.device.upper(), **options)


def run_in_onnx_runtime(model, *inputs):
    """Takes a model or its path."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Its rewrites can make a graph that its own kernels refuse.
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    )
    is_proto = isinstance(model, onnx.ModelProto)
    session = onnxruntime.InferenceSession(
        model.SerializeToString() if is_proto else model,
        options,
        providers=["CPUExecutionProvider"],
    )
    names = [value.name for value in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def export(network, x, path, *, dynamo, **options):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (x,),
            path,
            input_names=["x"],
            dynamo=dynamo,
            verbose=False,
            **options,
        )
    return path


def relative_error(actual, expected):
    """Returns the largest difference, as a share of the largest expected value."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    return np.abs(actual - expected).max() / np.abs(expected).max()
