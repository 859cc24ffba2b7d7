//===- TensorEmitters.cpp - Elements of ops that have no window -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/Evaluator.h"
#include "Ops/Scalars.h"

using namespace mlir;
using namespace mlir::wf;

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

template <>
Values wf::emitElements(Evaluator &evaluator, ConstantOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  if (!splat)
    return kernel.getTable(op.getValue()).load(points);
  splat = cast<SplatElementsAttr>(
      splat.bitcast(getScalarType(splat.getElementType())));
  return Values(points.size(), kernel.constant(cast<TypedAttr>(
                                   splat.getSplatValue<Attribute>())));
}

template <>
Values wf::emitElements(Evaluator &evaluator, CastOp op,
                        ArrayRef<Point> points) {
  Values values = evaluator.evaluate(op.getInput(), points);
  for (Value &value : values)
    value =
        convert(evaluator.getKernel(), value,
                getElementTypeOrSelf(op.getInput()), getElementTypeOrSelf(op));
  return values;
}

Point wf::getBroadcastPoint(ArrayRef<Index> point, ArrayRef<Index> extents) {
  Point source(point.take_back(extents.size()));
  for (auto [coordinate, extent] : llvm::zip_equal(source, extents))
    if (extent == 1)
      coordinate = 0;
  return source;
}

template <>
Values wf::emitElements(Evaluator &evaluator, MapOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  SmallVector<Values> inputs;
  for (Value input : op.getInputs())
    inputs.push_back(evaluator.evaluateBroadcast(input, points));

  Block *body = op.getBody();
  DenseMap<Value, Value> scalars;
  auto lookUp = [&](Value value) { return scalars[value]; };
  return llvm::map_to_vector(llvm::seq(points.size()), [&](size_t i) {
    for (auto [argument, input] : llvm::zip_equal(body->getArguments(), inputs))
      scalars[argument] = input[i];
    for (Operation &scalar : body->without_terminator()) {
      auto results = emitTotal(
          kernel, &scalar, llvm::map_to_vector(scalar.getOperands(), lookUp));
      for (auto [result, value] : llvm::zip_equal(scalar.getResults(), results))
        scalars[result] = value;
    }
    return lookUp(body->back().getOperand(0));
  });
}

template <>
Values wf::emitElements(Evaluator &evaluator, IotaOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  return llvm::map_to_vector(points, [&](const Point &point) {
    Index position = point[op.getAxis()];
    Type type = kernel.getIntegerType(position.getMax() > INT32_MAX ? 64 : 32);
    return convert(kernel, kernel.emit(position, type), type,
                   getElementTypeOrSelf(op));
  });
}

//===----------------------------------------------------------------------===//
// MatmulOp
//===----------------------------------------------------------------------===//

/// A plain loop, for the products that cuBLAS does not take.
template <>
Values wf::emitElements(Evaluator &evaluator, MatmulOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  Type element = getElementTypeOrSelf(op);
  Type wide = getAccumulatorType(element);

  auto read = [&](Value operand, size_t keptFromEnd, bool depthIsLast,
                  Index depth) {
    Point extents = kernel.getExtents(operand);
    Values values = evaluator.evaluate(
        operand, llvm::map_to_vector(points, [&](ArrayRef<Index> point) {
          Point source = getBroadcastPoint(point.drop_back(2),
                                           ArrayRef(extents).drop_back(2));
          Index kept = point[point.size() - keptFromEnd];
          source.append(
              {depthIsLast ? kept : depth, depthIsLast ? depth : kept});
          return source;
        }));
    for (Value &value : values)
      value = convert(kernel, value, element, wide);
    return values;
  };

  Point lhsExtents = kernel.getExtents(op.getLhs());
  Values sums = kernel.loop(
      lhsExtents[lhsExtents.size() - (op.getTransposeLhs() ? 2 : 1)],
      Values(points.size(), kernel.zero(getScalarType(wide))),
      [&](Index depth, Values partial) {
        Values lhs = read(op.getLhs(), 2, !op.getTransposeLhs(), depth);
        Values rhs = read(op.getRhs(), 1, op.getTransposeRhs(), depth);
        for (auto [sum, a, b] : llvm::zip_equal(partial, lhs, rhs))
          sum = multiplyAdd(kernel, a, b, sum);
        return partial;
      });
  auto scale = [&](Value value, const APFloat &factor) {
    if (factor.isExactlyValue(1))
      return value;
    return multiply(kernel, value, kernel.real(wide, factor.convertToDouble()));
  };
  for (Value &sum : sums)
    sum = scale(sum, op.getAlpha());
  if (op.getAddend() && !op.getBeta().isZero())
    for (auto [sum, addend] : llvm::zip_equal(
             sums, evaluator.evaluateBroadcast(op.getAddend(), points)))
      sum = add(kernel, sum,
                scale(convert(kernel, addend, element, wide), op.getBeta()));
  for (Value &sum : sums)
    sum = convert(kernel, sum, wide, element);
  return sums;
}
