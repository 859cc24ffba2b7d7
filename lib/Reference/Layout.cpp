//===- Layout.cpp - Ops that move elements to known places ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::wf;
using namespace mlir::wf::reference;

template <>
Results reference::compute(TransposeOp op, const Frame &frame) {
  SmallVector<int64_t> inverse = invertPermutationVector(op.getPermutation());
  return frame.copy(op.getInput(),
                    [&](const Point &point) { return pick(point, inverse); });
}

template <>
Results reference::compute(ReshapeOp op, const Frame &frame) {
  return HostTensor{frame.result, frame[op.getInput()].bytes};
}

template <>
Results reference::compute(BroadcastOp op, const Frame &frame) {
  return frame.copy(op.getInput(), [&](const Point &point) {
    return unbroadcast(point, frame.getShape(op.getInput()));
  });
}

template <>
Results reference::compute(SliceOp op, const Frame &frame) {
  return frame.copy(op.getInput(), [&](Point point) {
    for (auto [at, start, step, extent] :
         llvm::zip_equal(point, op.getStarts(), op.getSteps(),
                         frame.getShape(op.getInput())))
      at = (start < 0 ? extent : 0) + start + at * step;
    return point;
  });
}

/// Returns which of `extent` inputs, `spacing` apart, is seen at `distance`
/// from the first.
static std::optional<int64_t> unpad(PadMode mode, int64_t distance,
                                    int64_t extent, int64_t spacing) {
  switch (mode) {
  case PadMode::Constant:
    if (distance < 0 || distance % spacing != 0 || distance / spacing >= extent)
      return std::nullopt;
    return distance / spacing;
  case PadMode::Reflect: {
    int64_t period = std::max<int64_t>(2 * (extent - 1), 1);
    int64_t phase = llvm::mod(distance, period);
    return std::min(phase, period - phase);
  }
  case PadMode::Edge:
    return std::clamp<int64_t>(distance, 0, extent - 1);
  case PadMode::Wrap:
    return llvm::mod(distance, extent);
  }
  llvm_unreachable("unknown mode");
}

/// Returns the point of `unpadded` that a padded `point` copies, if any.
template <typename Pad>
static std::optional<Point> findSource(Pad op, Point point,
                                       ArrayRef<int64_t> unpadded) {
  std::optional<ArrayRef<int64_t>> interior = op.getInterior();
  for (auto [axis, begin, extent] : llvm::enumerate(op.getBegin(), unpadded)) {
    std::optional<int64_t> input =
        unpad(op.getMode(), point[axis] - begin, extent,
              interior ? (*interior)[axis] + 1 : 1);
    if (!input)
      return std::nullopt;
    point[axis] = *input;
  }
  return point;
}

template <>
Results reference::compute(PadOp op, const Frame &frame) {
  TypedAttr scalar = op.getPaddingScalar();
  APInt padding = isa<FloatAttr>(scalar)
                      ? cast<FloatAttr>(scalar).getValue().bitcastToAPInt()
                      : cast<IntegerAttr>(scalar).getValue();
  auto find = [&](const Point &point) {
    return findSource(op, point, frame.getShape(op.getInput()));
  };
  return frame.copy(op.getInput(), find, padding.getSExtValue());
}

template <>
Results reference::compute(PadGradOp op, const Frame &frame) {
  auto gradient = load<double>(frame[op.getGradient()]);
  Array<double> result(frame.result.getShape());
  forEachPoint(gradient.shape, [&](const Point &point) {
    if (std::optional<Point> source = findSource(op, point, result.shape))
      result[*source] += gradient[point];
  });
  return store(result, frame.result.getElementType());
}

template <>
Results reference::compute(ConcatOp op, const Frame &frame) {
  Array<int64_t> result(frame.result.getShape());
  size_t axis = op.getAxis();
  int64_t start = 0;
  for (Value operand : op.getInputs()) {
    auto input = load<int64_t>(frame[operand]);
    forEachPoint(input.shape, [&](const Point &point) {
      Point target = point;
      target[axis] += start;
      result[target] = input[point];
    });
    start += input.shape[axis];
  }
  return store(result, frame.result.getElementType());
}
