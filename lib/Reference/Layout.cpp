//===- Layout.cpp - Ops that move elements to known places ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Array.h"
#include "Ops.h"

using namespace mlir;
using namespace mlir::wf;
using namespace mlir::wf::reference;

HostTensor reference::compute(TransposeOp op, const Frame &frame) {
  auto input = load<int64_t>(frame[op.getInput()]);
  Array<int64_t> result(frame.result.getShape());
  ArrayRef<int64_t> permutation = op.getPermutation();
  forEachPoint(input.shape, [&](const Point &point) {
    result[pick(point, permutation)] = input[point];
  });
  return store(result, frame.result.getElementType());
}

HostTensor reference::compute(ReshapeOp op, const Frame &frame) {
  return {frame.result, frame[op.getInput()].bytes};
}

HostTensor reference::compute(BroadcastOp op, const Frame &frame) {
  auto input = load<int64_t>(frame[op.getInput()]);
  Array<int64_t> result(frame.result.getShape());
  forEachPoint(result.shape, [&](const Point &point) {
    result[point] = input[unbroadcast(point, input.shape)];
  });
  return store(result, frame.result.getElementType());
}

HostTensor reference::compute(SliceOp op, const Frame &frame) {
  auto input = load<int64_t>(frame[op.getInput()]);
  Array<int64_t> result(frame.result.getShape());
  Point starts(op.getStarts());
  for (auto [start, extent] : llvm::zip_equal(starts, input.shape))
    start += start < 0 ? extent : 0;
  ArrayRef<int64_t> steps = op.getSteps();
  forEachPoint(result.shape, [&](const Point &point) {
    Point source;
    for (auto [output, start, step] : llvm::zip_equal(point, starts, steps))
      source.push_back(start + output * step);
    result[point] = input[source];
  });
  return store(result, frame.result.getElementType());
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

/// Visits each point of `padded` that copies a point of `unpadded`, with that
/// point.
template <typename Pad>
static void
forEachCopy(Pad op, ArrayRef<int64_t> padded, ArrayRef<int64_t> unpadded,
            function_ref<void(const Point &, const Point &)> visit) {
  PadMode mode = op.getMode();
  ArrayRef<int64_t> begin = op.getBegin();
  std::optional<ArrayRef<int64_t>> interior = op.getInterior();
  forEachPoint(padded, [&](const Point &point) {
    Point source;
    for (auto [axis, extent] : llvm::enumerate(unpadded)) {
      std::optional<int64_t> input =
          unpad(mode, point[axis] - begin[axis], extent,
                interior ? (*interior)[axis] + 1 : 1);
      if (!input)
        return;
      source.push_back(*input);
    }
    visit(point, source);
  });
}

HostTensor reference::compute(PadOp op, const Frame &frame) {
  TypedAttr scalar = op.getPaddingScalar();
  APInt padding = isa<FloatAttr>(scalar)
                      ? cast<FloatAttr>(scalar).getValue().bitcastToAPInt()
                      : cast<IntegerAttr>(scalar).getValue();
  auto input = load<int64_t>(frame[op.getInput()]);
  Array<int64_t> result(frame.result.getShape(), padding.getSExtValue());
  forEachCopy(op, result.shape, input.shape,
              [&](const Point &point, const Point &source) {
                result[point] = input[source];
              });
  return store(result, frame.result.getElementType());
}

HostTensor reference::compute(PadGradOp op, const Frame &frame) {
  auto gradient = load<double>(frame[op.getGradient()]);
  Array<double> result(frame.result.getShape());
  forEachCopy(op, gradient.shape, result.shape,
              [&](const Point &point, const Point &source) {
                result[source] += gradient[point];
              });
  return store(result, frame.result.getElementType());
}

HostTensor reference::compute(ConcatOp op, const Frame &frame) {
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
