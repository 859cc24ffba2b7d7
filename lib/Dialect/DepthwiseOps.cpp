//===- DepthwiseOps.cpp - Weighted windows --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Dialect/Shapes.h"
#include "warpfold/Dialect/WfOps.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::wf;

/// Checks that `filter` has the taps of `window`, and broadcasts to `image`
/// along the other axes.
static LogicalResult verifyFilter(Operation *op, RankedTensorType image,
                                  ArrayRef<AffineExpr> filter,
                                  WindowAttr window) {
  if (window.getAdaptive())
    return op->emitOpError("takes no adaptive window");
  if (failed(verifyFilledAxes(op, window.getAxes(), {image})))
    return failure();
  Extents expected = getExtents(image);
  for (auto [extent, given] : llvm::zip(expected, filter))
    extent = given == 1 ? given : extent;
  for (const AxisWindow &along : window.getAxisWindows())
    expected[along.axis] = getAffineConstantExpr(along.size, op->getContext());
  if (ArrayRef(expected) != filter)
    return op->emitOpError("needs a filter that has the window's size, and "
                           "broadcasts to the input along the other axes");
  return success();
}

static LogicalResult verifyPooled(Operation *op, RankedTensorType image,
                                  RankedTensorType pooled, WindowAttr window) {
  FailureOr<RankedTensorType> expected =
      inferWindowedType(op->getLoc(), image, window);
  if (succeeded(expected) && *expected != pooled)
    return op->emitOpError("the pooled side must be ") << *expected;
  return failed(expected)
             ? failure()
             : verifyFilledAxes(op, window.getAxes(), {image, pooled});
}

LogicalResult DepthwiseOp::verify() {
  RankedTensorType input = getInput().getType();
  if (failed(verifyFilter(*this, input, getExtents(getFilter().getType()),
                          getWindow())))
    return failure();
  if (!getTransposed())
    return verifyPooled(*this, input, getType(), getWindow());

  if (failed(
          verifyFilledAxes(*this, getWindow().getAxes(), {input, getType()})))
    return failure();
  Extents expected = getExtents(input), actual = getExtents(getType());
  for (int64_t axis : getWindow().getAxes().asArrayRef())
    expected[axis] = actual[axis];
  if (expected != actual)
    return emitOpError("can change only the axes of its window");
  return success();
}

LogicalResult DepthwiseFilterGradOp::verify() {
  RankedTensorType input = getInput().getType();
  Type wide = getAccumulatorType(input.getElementType());
  if (!getType().hasStaticShape() || getType().getElementType() != wide)
    return emitOpError("needs a static result of ") << wide;
  Extents filter = getExtents(getType());
  if (getPartAxis() >= filter.size() || filter[getPartAxis()] == 0)
    return emitOpError("needs 'part_axis' to name an axis that is not empty");
  filter.erase(filter.begin() + getPartAxis());
  if (failed(verifyFilter(*this, input, filter, getWindow())))
    return failure();
  return verifyPooled(*this, input, getGradient().getType(), getWindow());
}

bool DepthwiseFilterGradOp::sumsAlong(int64_t axis) {
  return llvm::is_contained(getWindow().getAxes().asArrayRef(), axis) ||
         getType().getDimSize(axis + int64_t(axis >= int64_t(getPartAxis()))) ==
             1;
}
