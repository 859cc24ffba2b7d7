//===- IndexingEmitters.cpp - Ops whose positions are data ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/Evaluator.h"
#include "Ops/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::wf;

static Point pick(ArrayRef<Index> all, ArrayRef<int64_t> axes) {
  return llvm::map_to_vector<6>(axes, [&](int64_t axis) { return all[axis]; });
}

Index wf::encodePosition(ArrayRef<Index> point, ArrayRef<int64_t> axes,
                         ArrayRef<Index> extents) {
  return linearize(pick(point, axes), getRowMajorStrides(pick(extents, axes)));
}

/// The inverse, for a position that is data. The other coordinates come from
/// `point`. Also returns whether the position is in range.
static std::pair<Point, Value> decodePosition(KernelBuilder &kernel,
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

/// Reads an index of a gather or scatter, which may count from the end. Returns
/// some coordinate in range, and whether the index was.
static std::pair<Index, Value> decodeIndex(KernelBuilder &kernel, Value index,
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
    value = arith::SelectOp::create(kernel, counts, value,
                                    kernel.zero(value.getType()));
  return values;
}

template <>
Values wf::emitElements(Evaluator &evaluator, UnpoolGradOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  Point extents = kernel.getExtents(op.getInput());
  SmallVector<Point> sources(points);
  Values indices = evaluator.evaluate(op.getIndices(), points);
  for (auto [source, index] : llvm::zip_equal(sources, indices))
    std::tie(source, index) =
        decodePosition(kernel, index, source, op.getIndexAxes(), extents);
  return gather(evaluator, op, sources, indices);
}

template <>
Values wf::emitElements(Evaluator &evaluator, GatherElementsOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  Index extent = kernel.getExtents(op.getInput())[op.getAxis()];
  SmallVector<Point> sources(points);
  Values indices = evaluator.evaluate(op.getIndices(), points);
  for (auto [source, index] : llvm::zip_equal(sources, indices))
    std::tie(source[op.getAxis()], index) = decodeIndex(kernel, index, extent);
  return gather(evaluator, op, sources, indices);
}

template <>
Values wf::emitElements(Evaluator &evaluator, GatherOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  size_t axis = op.getAxis();
  Index extent = kernel.getExtents(op.getInput())[axis];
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

template <>
Values wf::emitElements(Evaluator &evaluator, InvertIndicesOp op,
                        ArrayRef<Point> points) {
  return Values(points.size(), evaluator.getKernel().integer(
                                   op.getType().getElementType(), -1));
}

/// An integer maximum is the same in any order.
template <>
void wf::emitUpdates(Evaluator &evaluator, InvertIndicesOp op, Buffer &output) {
  KernelBuilder &kernel = evaluator.getKernel();
  Point extents = kernel.getExtents(op.getIndices());
  kernel.spreadOverThreads(product(extents), [&](Index id) {
    Point source = delinearize(id, extents);
    auto [target, valid] = decodePosition(
        kernel, evaluator.evaluate(op.getIndices(), source).front(), source,
        op.getIndexAxes(), output.getLayout().extents);
    Value position =
        kernel.emit(encodePosition(source, op.getIndexAxes(), extents),
                    output.getElementType());
    Value address = kernel.emitAddress(output.skew(output.getAddress(target)));
    kernel.when(valid, [&] {
      memref::AtomicRMWOp::create(kernel, arith::AtomicRMWKind::maxs, position,
                                  output.getMemref(), address);
    });
  });
}

/// Each line of the result along the axis is shared among some threads. All of
/// them go through its indices in order, and each applies those that name its
/// own elements.
template <typename Op>
static void applyInOrder(Evaluator &evaluator, Op op, Buffer &output) {
  constexpr int64_t kEnoughThreads = 1 << 17;
  constexpr int64_t kUpdatesPerThread = 4;
  KernelBuilder &kernel = evaluator.getKernel();
  size_t axis = op.getAxis();
  Point steps = kernel.getExtents(op.getIndices());
  if (isa<ScatterElementsOp>(op))
    steps = {steps[axis]};
  Point grid = output.getLayout().extents;
  int64_t extent = std::exchange(grid[axis], 1).getOffset();
  int64_t sharers =
      std::clamp(std::min(kEnoughThreads / product(grid).getMax(),
                          product(steps).getMax() / kUpdatesPerThread),
                 1L, extent);
  sharers = int64_t(llvm::bit_floor(uint64_t(sharers)));
  grid[axis] = sharers;

  kernel.spreadOverThreads(product(grid), [&](Index id) {
    Point line = delinearize(id, grid);
    kernel.loop(product(steps), {}, [&](Index step, const Values &) {
      Point which = delinearize(step, steps);
      Point source = line;
      source.insert(source.erase(source.begin() + axis), which.begin(),
                    which.end());
      Value index =
          evaluator
              .evaluate(op.getIndices(), isa<ScatterOp>(op) ? which : source)
              .front();
      auto [place, valid] = decodeIndex(kernel, index, extent);
      Value isOwn =
          kernel.emit(Condition::within(mod(place, sharers) - line[axis], 1));
      kernel.when(arith::AndIOp::create(kernel, valid, isOwn), [&] {
        Point target = line;
        target[axis] = place;
        Value update = evaluator.evaluate(op.getUpdates(), source).front();
        if (op.getKind() == ScatterKind::Add)
          update = add(kernel, output.load(target), update);
        output.storeAt(output.getAddress(target), update);
      });
      return Values();
    });
  });
}

template <>
Values wf::emitElements(Evaluator &evaluator, ScatterOp op,
                        ArrayRef<Point> points) {
  return evaluator.evaluate(op.getBase(), points);
}

template <>
void wf::emitUpdates(Evaluator &evaluator, ScatterOp op, Buffer &output) {
  applyInOrder(evaluator, op, output);
}

template <>
Values wf::emitElements(Evaluator &evaluator, ScatterElementsOp op,
                        ArrayRef<Point> points) {
  return evaluator.evaluate(op.getBase(), points);
}

template <>
void wf::emitUpdates(Evaluator &evaluator, ScatterElementsOp op,
                     Buffer &output) {
  applyInOrder(evaluator, op, output);
}
