//===- LayoutEmitters.cpp - Ops that move elements to known places --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/Evaluator.h"
#include "Ops/Views.h"

using namespace mlir;
using namespace mlir::wf;

static Values emitView(Evaluator &evaluator, Value view,
                       ArrayRef<Point> points) {
  SmallVector<Point> sources(points);
  Value operand = traceView(evaluator.getKernel().getSizes(), view, sources);
  return evaluator.evaluate(operand, sources);
}

template <>
Values wf::emitElements(Evaluator &evaluator, TransposeOp op,
                        ArrayRef<Point> points) {
  return emitView(evaluator, op, points);
}

template <>
Values wf::emitElements(Evaluator &evaluator, ReshapeOp op,
                        ArrayRef<Point> points) {
  // A chain's points are coordinates in tiles. Those of other schedules are
  // often the digits of one position, which only a whole `linearize` gives
  // back.
  if (evaluator.getAnalysis().getChain())
    return emitView(evaluator, op, points);
  KernelBuilder &kernel = evaluator.getKernel();
  Point strides = getRowMajorStrides(kernel.getExtents(op.getType()));
  Point extents = kernel.getExtents(op.getInput());
  return evaluator.evaluate(
      op.getInput(), llvm::map_to_vector(points, [&](const Point &point) {
        return delinearize(linearize(point, strides), extents);
      }));
}

template <>
Values wf::emitElements(Evaluator &evaluator, BroadcastOp op,
                        ArrayRef<Point> points) {
  return emitView(evaluator, op, points);
}

template <>
Values wf::emitElements(Evaluator &evaluator, SliceOp op,
                        ArrayRef<Point> points) {
  return emitView(evaluator, op, points);
}

/// Returns the element that a padded axis copies at `position`.
static Index unpad(PadMode mode, Index position, Index extent) {
  Index last = extent - 1;
  if (mode == PadMode::Edge || extent == 1)
    return minimum(maximum(position, 0), last);
  // A symbolic axis is padded by less than its extent.
  if (mode == PadMode::Wrap)
    return mod(position + (extent.isConstant() ? 0 : extent), extent);
  if (!extent.isConstant() ||
      std::max(-position.getMin(), position.getMax()) <= 2 * last.getOffset())
    position = maximum(position, 0 - position);
  else
    position = mod(position, 2 * last);
  return minimum(position, 2 * last - position);
}

template <>
Values wf::emitElements(Evaluator &evaluator, PadOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  Point shape = kernel.getExtents(op.getInput());
  Point padded = kernel.getExtents(op.getType());
  SmallVector<Point> sources(points);
  SmallVector<Condition> inside(points.size());
  Condition hasInput;
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (extent == padded[axis])
      continue;
    if (getRange(getExtent(op.getInput(), axis), getSymbols(op)).min < 1)
      hasInput = hasInput && Condition::less(0, extent);
    int64_t spacing = 1 + (op.getInterior() ? op.getInteriorAttr()[axis] : 0);
    for (auto [source, valid] : llvm::zip_equal(sources, inside)) {
      Index position = source[axis] - op.getBegin()[axis];
      if (op.getMode() != PadMode::Constant) {
        source[axis] = unpad(op.getMode(), position, extent);
        continue;
      }
      source[axis] = floorDiv(position, spacing);
      valid = valid && Condition::within(source[axis], extent) &&
              Condition::less(mod(position, spacing), 1);
    }
  }
  // An empty input has no element for a load to be moved to.
  Values values = kernel.choose(
      hasInput, [&] { return evaluator.evaluate(op.getInput(), sources); },
      [&] {
        return Values(points.size(), kernel.constant(op.getPaddingScalar()));
      });
  if (op.getMode() == PadMode::Constant)
    for (auto [value, valid] : llvm::zip_equal(values, inside))
      value =
          kernel.select(valid, value, kernel.constant(op.getPaddingScalar()));
  return values;
}

/// Evaluates `points` in whichever of `parts` holds each, by bisection. `start`
/// is where the first part lies.
static Values emitParts(Evaluator &evaluator, ArrayRef<Value> parts,
                        size_t axis, Index start, ArrayRef<Point> points) {
  if (parts.size() == 1) {
    SmallVector<Point> sources(points);
    for (Point &source : sources)
      source[axis] = source[axis] - start;
    return evaluator.evaluate(parts.front(), sources);
  }
  ArrayRef<Value> low = parts.take_front(parts.size() / 2);
  Index middle = start;
  for (Value part : low)
    middle = middle + evaluator.getKernel().getExtents(part)[axis];

  // Points that are sure to fall on one side share a branch, and so their
  // loads.
  Values values(points.size());
  auto isLow = llvm::map_to_vector(points, [&](const Point &point) {
    return Condition::less(point[axis], middle);
  });
  for (size_t first = 0; first < points.size(); ++first) {
    if (values[first])
      continue;
    auto alike =
        llvm::filter_to_vector(llvm::seq(first, points.size()), [&](size_t i) {
          return isLow[i] == isLow[first];
        });
    auto together =
        llvm::map_to_vector(alike, [&](size_t i) { return points[i]; });
    Values chosen = evaluator.getKernel().choose(
        isLow[first],
        [&] { return emitParts(evaluator, low, axis, start, together); },
        [&] {
          return emitParts(evaluator, parts.drop_front(low.size()), axis,
                           middle, together);
        });
    for (auto [i, value] : llvm::zip_equal(alike, chosen))
      values[i] = value;
  }
  return values;
}

template <>
Values wf::emitElements(Evaluator &evaluator, ConcatOp op,
                        ArrayRef<Point> points) {
  // A roll needs no branch, but along the last axis one keeps vectors whole.
  if (Roll::get(op) && int64_t(op.getAxis()) + 1 < getRank(op))
    return emitView(evaluator, op, points);
  SmallVector<Value> parts(op.getInputs());
  if (!isEmpty(op))
    llvm::erase_if(parts, isEmpty);
  return emitParts(evaluator, parts, op.getAxis(), 0, points);
}
