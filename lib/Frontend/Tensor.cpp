//===- Tensor.cpp - Arithmetic on the builder's values --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Frontend/Tensor.h"

#include <algorithm>
#include <numeric>

using namespace warpfold;
using namespace warpfold::onnx;

static TensorType getTypeOrRefuse(const Graph &graph, Value value) {
  if (value)
    return value.getType();
  size_t count = 0;
  const WfDiagnostic *list = wfGraphGetDiagnostics(graph.unwrap(), &count);
  refuse(list[count - 1].message);
}

Tensor::Tensor(Graph &graph, Value value)
    : TensorType(getTypeOrRefuse(graph, value)), graph(&graph), value(value) {}

int64_t Tensor::getCount() const { return product(shape); }

bool Tensor::isFloat() const {
  uint8_t code = toDLPack(element).code;
  return code == kDLFloat || code == kDLBfloat;
}

int64_t Tensor::wrapAxis(int64_t axis) const {
  if (axis < -getRank() || axis >= getRank())
    refuse("axis ", axis, " is out of range for rank ", getRank());
  return axis < 0 ? axis + getRank() : axis;
}

Shape Tensor::wrapAxes(Shape axes) const {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis)
    if (*axis = wrapAxis(*axis); std::count(axes.begin(), axis, *axis))
      refuse("axis ", *axis, " is listed twice");
  return axes;
}

Tensor onnx::build(const std::string &op, const std::vector<Tensor> &operands,
                   const Attributes &attributes) {
  std::vector<Value> values;
  for (const Tensor &operand : operands)
    values.push_back(operand.value);
  Graph &graph = *operands.front().graph;
  return {graph, graph.addOp(op, values, attributes)};
}

Tensor onnx::fill(Graph &graph, const TensorType &type, const Operand &value) {
  return {graph,
          graph.addOp(
              "fill", {},
              {{"type", type.element}, {"shape", type.shape}, value.number})};
}

Tensor onnx::map(const std::string &op,
                 std::initializer_list<Operand> operands) {
  const Tensor *last = nullptr;
  for (const Operand &operand : operands)
    last = operand.tensor ? operand.tensor : last;
  std::vector<Tensor> tensors;
  for (const Operand &operand : operands)
    tensors.push_back(operand.tensor
                          ? *operand.tensor
                          : fill(*last->graph, {last->element, {}}, operand));
  return build(op, tensors);
}

Tensor onnx::cast(const Tensor &x, ElementType element) {
  return x.element == element ? x : build("cast", {x}, {{"type", element}});
}

Tensor onnx::widen(const Tensor &x) {
  bool isNarrow =
      x.element == ElementType::F16 || x.element == ElementType::BF16;
  return isNarrow ? cast(x, ElementType::F32) : x;
}

Tensor onnx::reshape(const Tensor &x, const Shape &shape) {
  return x.shape == shape ? x : build("reshape", {x}, {{"shape", shape}});
}

Tensor onnx::broadcast(const Tensor &x, const Shape &shape) {
  return x.shape == shape ? x : build("broadcast", {x}, {{"shape", shape}});
}

Tensor onnx::transpose(const Tensor &x, const Shape &permutation) {
  return build("transpose", {x}, {{"permutation", permutation}});
}

Tensor onnx::slice(const Tensor &x, int64_t axis, int64_t start, int64_t count,
                   int64_t step) {
  Shape starts(x.getRank(), 0), steps(x.getRank(), 1), shape = x.shape;
  starts[axis] = count > 0 ? start : 0;
  steps[axis] = count > 1 ? step : 1;
  shape[axis] = count;
  if (shape == x.shape && starts[axis] == 0)
    return x;
  return build("slice", {x},
               {{"starts", starts}, {"steps", steps}, {"shape", shape}});
}

Tensor onnx::reduce(const char *kind, const Tensor &x, const Shape &axes) {
  return build("reduce", {x}, {{"kind", kind}, {"axes", axes}});
}

Tensor onnx::squeeze(const Tensor &x, const Shape &axes) {
  Shape shape;
  for (int64_t axis = 0; axis < x.getRank(); ++axis) {
    if (!std::ranges::count(axes, axis))
      shape.push_back(x.shape[axis]);
    else if (x.shape[axis] != 1)
      refuse("axis ", axis, " of ", x.shape, " does not have extent 1");
  }
  return reshape(x, shape);
}

Tensor onnx::alongChannels(const Tensor &values, const Tensor &images) {
  Shape shape(getSpatialAxes(images, 0).size() + 1, 1);
  shape[0] = images.shape[1];
  if (values.shape != Shape{shape[0]})
    refuse("expected a value for each of ", shape[0], " channels, got ",
           values.shape);
  return reshape(values, shape);
}

Shape onnx::getSpatialAxes(const Tensor &images, int64_t minSpatial) {
  if (images.getRank() < 2 + minSpatial)
    refuse("expected at least ", 2 + minSpatial, " axes, got ", images.shape);
  return range(2, images.getRank());
}

Shape onnx::range(int64_t first, int64_t last) {
  Shape list(last - first);
  std::iota(list.begin(), list.end(), first);
  return list;
}

int64_t onnx::multiply(int64_t a, int64_t b) {
  constexpr int64_t kLimit = int64_t{1} << 56;
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || result > kLimit ||
      result < -kLimit)
    refuse(a, " times ", b, " is too large for an extent");
  return result;
}

int64_t onnx::product(std::span<const int64_t> factors) {
  return std::accumulate(factors.begin(), factors.end(), int64_t{1}, multiply);
}
