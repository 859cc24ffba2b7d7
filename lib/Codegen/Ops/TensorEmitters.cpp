//===- TensorEmitters.cpp - Elements of ops that have no window -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/Evaluator.h"
#include "Ops/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::wf;

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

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

Values wf::emitElements(Evaluator &evaluator, MapOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  SmallVector<Values> inputs;
  for (Value input : op.getInputs()) {
    Point extents = kernel.getExtents(input.getType());
    inputs.push_back(evaluator.evaluate(
        input, llvm::map_to_vector(points, [&](const Point &point) {
          return getBroadcastPoint(point, extents);
        })));
  }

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

//===----------------------------------------------------------------------===//
// Layout ops
//===----------------------------------------------------------------------===//

Values wf::emitElements(Evaluator &evaluator, TransposeOp op,
                        ArrayRef<Point> points) {
  return evaluator.evaluate(
      op.getInput(), llvm::map_to_vector(points, [&](const Point &point) {
        Point source(point.size());
        for (auto [axis, coordinate] : llvm::zip(op.getPermutation(), point))
          source[axis] = coordinate;
        return source;
      }));
}

Values wf::emitElements(Evaluator &evaluator, ReshapeOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  Point strides = getRowMajorStrides(kernel.getExtents(op.getType()));
  Point extents = kernel.getExtents(op.getInput().getType());
  return evaluator.evaluate(
      op.getInput(), llvm::map_to_vector(points, [&](const Point &point) {
        return delinearize(linearize(point, strides), extents);
      }));
}

//===----------------------------------------------------------------------===//
// Positions as data
//===----------------------------------------------------------------------===//

static Point pick(ArrayRef<Index> all, ArrayRef<int64_t> axes) {
  return llvm::map_to_vector<6>(axes, [&](int64_t axis) { return all[axis]; });
}

Index wf::encodePosition(ArrayRef<Index> point, ArrayRef<int64_t> axes,
                         ArrayRef<Index> extents) {
  return linearize(pick(point, axes), getRowMajorStrides(pick(extents, axes)));
}

std::pair<Point, Value> wf::decodePosition(KernelBuilder &kernel,
                                           Value position, Point point,
                                           ArrayRef<int64_t> axes,
                                           ArrayRef<Index> extents) {
  Point counted = pick(extents, axes);
  Index count = product(counted);
  Type i64 = kernel.getI64Type();
  position = kernel.resize(position, i64);
  Value valid = arith::CmpIOp::create(kernel, arith::CmpIPredicate::ult,
                                      position, kernel.emit(count, i64));
  position =
      arith::SelectOp::create(kernel, valid, position, kernel.integer(i64, 0));
  for (auto [axis, coordinate] : llvm::zip_equal(
           axes,
           delinearize(kernel.wrap(position, 0, count.getMax() - 1), counted)))
    point[axis] = coordinate;
  return {point, valid};
}

Values wf::emitElements(Evaluator &evaluator, UnpoolGradOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  Point extents = kernel.getExtents(op.getInput().getType());
  Values values = evaluator.evaluate(op.getIndices(), points);
  for (auto [value, point] : llvm::zip_equal(values, points)) {
    auto [source, valid] =
        decodePosition(kernel, value, point, op.getIndexAxes(), extents);
    value = evaluator.evaluate(op.getInput(), source).front();
    value = arith::SelectOp::create(
        kernel, valid, value,
        kernel.constant(kernel.getZeroAttr(value.getType())));
  }
  return values;
}

//===----------------------------------------------------------------------===//
// MatmulOp
//===----------------------------------------------------------------------===//

/// A plain loop, for the products that cuBLAS does not take.
Values wf::emitElements(Evaluator &evaluator, MatmulOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  Type element = getElementTypeOrSelf(op);
  Type wide = getAccumulatorType(element);

  auto read = [&](Value operand, size_t keptFromEnd, bool depthIsLast,
                  Index depth) {
    Point extents = kernel.getExtents(operand.getType());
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

  Point lhsExtents = kernel.getExtents(op.getLhs().getType());
  Values sums = kernel.loop(
      lhsExtents[lhsExtents.size() - (op.getTransposeLhs() ? 2 : 1)],
      Values(points.size(),
             kernel.constant(kernel.getZeroAttr(getScalarType(wide)))),
      [&](Index depth, Values partial) {
        Values lhs = read(op.getLhs(), 2, !op.getTransposeLhs(), depth);
        Values rhs = read(op.getRhs(), 1, op.getTransposeRhs(), depth);
        for (auto [sum, a, b] : llvm::zip_equal(partial, lhs, rhs))
          sum = add(kernel, sum, multiply(kernel, a, b));
        return partial;
      });
  for (Value &sum : sums)
    sum = convert(kernel, sum, wide, element);
  return sums;
}
