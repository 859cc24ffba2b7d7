"""Random ONNX graphs, whose values have several users and hard attributes."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from hard_data import draw_hard

_SCALES = (2, 3, 8, 0.5, 1.5, 0.7, 1.3, 2.3, 2 / 3, 1 / 3, 0.6, 1.1)


class RandomModel:
    """Every value is a batch of images. `facts` are outputs that must be all true."""

    def __init__(self, rng):
        self.rng = rng
        self.nodes, self.weights, self.facts = [], [], []
        shape = (
            *rng.integers(1, 3, 1),
            self.choose(2, 4, 8, 70),
            *rng.integers(3, 20, 2),
        )
        self.x = draw_hard(rng, shape)
        self.shapes = {"x": shape}
        for _ in range(rng.integers(2, 7)):
            x = self.choose(*list(self.shapes)[-2:])
            y, shape = self.choose(*_STEPS)(self, x, self.shapes[x])
            self.shapes[y] = shape
            if rng.random() < 0.4:
                self.choose(*_FACTS)(self, y)

    def choose(self, *options):
        return options[self.rng.integers(len(options))]

    def constant(self, value, dtype=np.float32):
        name = f"c{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def normal(self, *shape, scale=1):
        return self.constant(self.rng.standard_normal(shape) * scale)

    def add(self, operator, *inputs, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def reduce(self, operator, x, axes):
        return self.add(operator, x, self.constant(axes, np.int64))

    def finish(self):
        outputs = [list(self.shapes)[-1], *self.facts]
        graph = helper.make_graph(
            self.nodes,
            "random",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, self.x.shape)],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            self.weights,
        )
        opsets = [helper.make_opsetid("", 19)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def convolve(m, x, shape):
    n, channels, *plane = shape
    outputs, size = m.choose(2, 4, 8), m.choose(1, 3)
    weights = m.normal(outputs, channels, size, size, scale=1 / size / channels**0.5)
    y = m.add("Conv", x, weights, m.normal(outputs), pads=[size // 2] * 4)
    return y, (n, outputs, *plane)


def multiply(m, x, shape):
    columns = m.choose(3, 8, 17)
    weights = m.normal(shape[-1], columns, scale=shape[-1] ** -0.5)
    return m.add("MatMul", x, weights), (*shape[:-1], columns)


def resize(m, x, shape):
    scales = np.float32([1, 1, m.choose(*_SCALES), m.choose(*_SCALES)])
    resized = tuple(int(n) for n in scales * np.float32(shape))
    # ONNX Runtime copies a tensor that keeps its shape, and so may a long axis.
    if min(resized[2:]) < 2 or max(resized[2:]) > 80 or resized[2:] == shape[2:]:
        return activate(m, x, shape)
    mode = m.choose("nearest", "linear", "cubic")
    y = m.add(
        "Resize",
        x,
        "",
        m.constant(scales),
        mode=mode,
        coordinate_transformation_mode=m.choose("half_pixel", "asymmetric"),
        nearest_mode=m.choose("floor", "ceil"),
    )
    # ONNX Runtime's kernel multiplies in f32, but its shape inference may use f64.
    if resized != tuple(int(n) for n in scales * np.float64(shape)):
        y = m.add("Reshape", y, m.constant(resized, np.int64))
    return y, resized


def pool(m, x, shape):
    size = m.choose(3, 5, 7)
    window = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4}
    return m.add(m.choose("AveragePool", "MaxPool"), x, **window), shape


def activate(m, x, shape):
    operator = m.choose("Relu", "Sigmoid", "Tanh", "HardSwish", "Softplus", "Abs")
    return m.add(operator, x), shape


def combine(m, x, shape):
    peers = [name for name, other in m.shapes.items() if other == shape]
    other = m.choose(*peers, m.normal(shape[1], 1, 1))
    return m.add(m.choose("Add", "Sub", "Mul", "Max"), x, other), shape


def softmax(m, x, shape):
    if m.rng.random() < 0.5:
        hidden = m.rng.random((shape[2], 1)) < 0.3
        hidden = hidden | (m.rng.random(shape[2:]) < 0.3)
        low = m.choose(-1e4, np.finfo(np.float32).min)
        x = m.add("Add", x, m.constant(hidden * low))
        return m.add("Softmax", x), shape
    return m.add(m.choose("Softmax", "LogSoftmax"), x, axis=m.choose(1, 2, 3)), shape


def normalise(m, x, shape):
    if m.rng.random() < 0.5:
        affine = m.normal(shape[1]), m.normal(shape[1])
        return m.add("InstanceNormalization", x, *affine), shape
    return m.add("LayerNormalization", x, m.normal(shape[-1])), shape


def centre(m, x, shape):
    operator = m.choose("ReduceMean", "ReduceMax", "ReduceMin")
    return m.add("Sub", x, m.reduce(operator, x, m.choose([1], [2, 3], [3]))), shape


def transpose(m, x, shape):
    order = m.choose([0, 1, 3, 2], [0, 2, 3, 1], [0, 3, 1, 2])
    return m.add("Transpose", x, perm=order), tuple(shape[axis] for axis in order)


def gather(m, x, shape):
    indices = m.constant(m.rng.integers(-shape[2], shape[2], 5), np.int64)
    return m.add("Gather", x, indices, axis=2), (*shape[:2], 5, shape[3])


def argmax_finds_the_maximum(m, x):
    axis = m.choose(1, 2, 3)
    found = m.add("GatherElements", x, m.add("ArgMax", x, axis=axis), axis=axis)
    m.facts.append(m.add("Equal", found, m.reduce("ReduceMax", x, [axis])))


def nothing_is_below_the_minimum(m, x):
    least = m.reduce("ReduceMin", x, m.choose([1], [2, 3], [1, 2, 3]))
    m.facts.append(m.add("GreaterOrEqual", x, least))


def nothing_is_above_its_window(m, x):
    peaks = m.add("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
    m.facts.append(m.add("LessOrEqual", x, peaks))


_STEPS = (
    convolve,
    multiply,
    resize,
    resize,
    pool,
    activate,
    combine,
    softmax,
    normalise,
    centre,
    transpose,
    gather,
)
_FACTS = (
    argmax_finds_the_maximum,
    nothing_is_below_the_minimum,
    nothing_is_above_its_window,
)
