//===- IndexingEmitters.cpp - Ops whose positions are data ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/Evaluator.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::wf;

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

std::pair<Index, Value> wf::decodeIndex(KernelBuilder &kernel, Value index,
                                        Index extent) {
  Type type = kernel.getIntegerType(
      index.getType().isInteger(64) || extent.getMax() > INT32_MAX ? 64 : 32);
  index = kernel.resize(index, type);
  Value isNegative = arith::CmpIOp::create(kernel, arith::CmpIPredicate::slt,
                                           index, kernel.integer(type, 0));
  Value fromEnd =
      arith::AddIOp::create(kernel, index, kernel.emit(extent, type));
  auto [point, valid] = decodePosition(
      kernel, arith::SelectOp::create(kernel, isNegative, fromEnd, index), {0},
      {0}, {extent});
  return {point.front(), valid};
}

/// Reads the first operand of `op` at `sources`, and gives zero where `valid`
/// fails.
static Values gather(Evaluator &evaluator, Operation *op,
                     ArrayRef<Point> sources, ArrayRef<Value> valid) {
  KernelBuilder &kernel = evaluator.getKernel();
  Values values = evaluator.evaluate(op->getOperand(0), sources);
  for (auto [value, counts] : llvm::zip_equal(values, valid))
    value = arith::SelectOp::create(
        kernel, counts, value,
        kernel.constant(kernel.getZeroAttr(value.getType())));
  return values;
}

Values wf::emitElements(Evaluator &evaluator, UnpoolGradOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  Point extents = kernel.getExtents(op.getInput().getType());
  SmallVector<Point> sources(points);
  Values indices = evaluator.evaluate(op.getIndices(), points);
  for (auto [source, index] : llvm::zip_equal(sources, indices))
    std::tie(source, index) =
        decodePosition(kernel, index, source, op.getIndexAxes(), extents);
  return gather(evaluator, op, sources, indices);
}

Values wf::emitElements(Evaluator &evaluator, GatherElementsOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  Index extent = kernel.getExtents(op.getInput().getType())[op.getAxis()];
  SmallVector<Point> sources(points);
  Values indices = evaluator.evaluate(op.getIndices(), points);
  for (auto [source, index] : llvm::zip_equal(sources, indices))
    std::tie(source[op.getAxis()], index) = decodeIndex(kernel, index, extent);
  return gather(evaluator, op, sources, indices);
}

Values wf::emitElements(Evaluator &evaluator, GatherOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  size_t axis = op.getAxis();
  Index extent = kernel.getExtents(op.getInput().getType())[axis];
  size_t rank = op.getIndices().getType().getRank();
  Values indices = evaluator.evaluate(
      op.getIndices(), llvm::map_to_vector(points, [&](ArrayRef<Index> point) {
        return Point(point.slice(axis, rank));
      }));
  // Points of one slice must get one coordinate, to be loaded as a vector.
  DenseMap<Value, std::pair<Index, Value>> decoded;
  SmallVector<Point> sources(points);
  for (auto [source, index] : llvm::zip_equal(sources, indices)) {
    auto [entry, isNew] = decoded.try_emplace(index);
    if (isNew)
      entry->second = decodeIndex(kernel, index, extent);
    source.insert(
        source.erase(source.begin() + axis, source.begin() + axis + rank),
        entry->second.first);
    index = entry->second.second;
  }
  return gather(evaluator, op, sources, indices);
}
