//===- Views.cpp - Coordinates on both sides of a view --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/Views.h"

#include "Ops/Evaluator.h"
#include "warpfold/Dialect/Chain.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::wf;

SmallVector<Point> wf::reshapePoints(const SymbolicExtents &sizes,
                                     ArrayRef<Point> points, Type from,
                                     Type to) {
  auto countOuter = [](Type type, size_t axes) {
    return multiplyExtents(type.getContext(),
                           ArrayRef(getExtents(type)).take_front(axes));
  };
  Point source = sizes.get(from), target = sizes.get(to);
  SmallVector<Point> results(points.size());
  // Each turn takes the fewest further axes of both that hold the same
  // elements.
  for (size_t first = 0, done = 0, end = 1; end <= source.size(); ++end) {
    size_t reached = end == source.size() ? target.size() : done;
    while (reached <= target.size() &&
           countOuter(to, reached) != countOuter(from, end))
      ++reached;
    if (reached > target.size() && end != source.size())
      continue;
    reached = std::min(reached, target.size());
    Point strides =
        getRowMajorStrides(ArrayRef(source).slice(first, end - first));
    for (auto [result, point] : llvm::zip_equal(results, points))
      if (reached != done)
        result.append(delinearize(
            linearize(ArrayRef(point).slice(first, end - first), strides),
            ArrayRef(target).slice(done, reached - done)));
    std::tie(first, done) = std::pair(end, reached);
  }
  for (Point &result : results)
    result.resize(target.size());
  return results;
}

Value wf::traceView(const SymbolicExtents &sizes, Value view,
                    SmallVector<Point> &points) {
  Operation *op = view.getDefiningOp();
  if (std::optional<Roll> roll = Roll::get(op)) {
    for (Point &point : points)
      point[roll->axis] = mod(point[roll->axis] + roll->shift, roll->extent);
    return roll->input;
  }
  if (auto transpose = dyn_cast_if_present<TransposeOp>(op)) {
    for (Point &point : points)
      point = Point(applyPermutation(
          ArrayRef(point),
          invertPermutationVector(transpose.getPermutation())));
  } else if (auto slice = dyn_cast_if_present<SliceOp>(op)) {
    for (auto [axis, step] : llvm::enumerate(slice.getSteps())) {
      Index first = sizes.get(slice.getFirst(int64_t(axis)));
      for (Point &point : points)
        point[axis] = point[axis] * step + first;
    }
  } else if (isa_and_present<BroadcastOp>(op)) {
    Point extents = sizes.get(op->getOperand(0).getType());
    for (Point &point : points)
      point = getBroadcastPoint(point, extents);
  } else if (isa_and_present<ReshapeOp>(op)) {
    points = reshapePoints(sizes, points, view.getType(),
                           op->getOperand(0).getType());
  } else {
    return {};
  }
  return op->getOperand(0);
}

void wf::followView(const SymbolicExtents &sizes, Value view,
                    SmallVector<Point> &points) {
  Operation *op = view.getDefiningOp();
  if (std::optional<Roll> roll = Roll::get(op))
    for (Point &point : points)
      point[roll->axis] =
          mod(point[roll->axis] + (roll->extent - roll->shift), roll->extent);
  else if (auto transpose = dyn_cast<TransposeOp>(op))
    for (Point &point : points)
      point =
          Point(applyPermutation(ArrayRef(point), transpose.getPermutation()));
  else
    points = reshapePoints(sizes, points, op->getOperand(0).getType(),
                           view.getType());
}
