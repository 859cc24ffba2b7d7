//===- Windows.cpp - Which inputs a window covers -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops.h"

using namespace mlir;
using namespace mlir::wf;
using namespace mlir::wf::reference;

namespace {
/// One window along one axis: tap `t` of `size` is at `start + t * step`.
struct Span {
  int64_t start;
  int64_t step;
  int64_t size;

  int64_t countBefore(int64_t position) const {
    return std::clamp<int64_t>(llvm::divideCeilSigned(position - start, step),
                               0, size);
  }
};
} // namespace

static Span getSpan(const AxisWindow &window, int64_t inputs, int64_t output) {
  if (!window.adaptive)
    return {output * window.stride - window.padBegin, window.dilation,
            window.size};
  int64_t begin = output * inputs / *window.adaptive;
  int64_t end = llvm::divideCeilSigned((output + 1) * inputs, *window.adaptive);
  return {begin, 1, end - begin};
}

void Windows::forEachTap(const Point &output,
                         function_ref<void(const Tap &)> visit) const {
  SmallVector<Span, 4> spans;
  Point skipped;
  Point inside;
  for (const AxisWindow &window : axes) {
    int64_t inputs = imageShape[window.axis];
    spans.push_back(getSpan(window, inputs, output[window.axis]));
    skipped.push_back(spans.back().countBefore(0));
    inside.push_back(spans.back().countBefore(inputs) - skipped.back());
  }
  Tap tap = {output, 0};
  forEachPoint(inside, [&](const Point &offsets) {
    tap.number = 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      int64_t along = skipped[i] + offsets[i];
      tap.input[axes[i].axis] = spans[i].start + along * spans[i].step;
      tap.number = tap.number * spans[i].size + along;
    }
    visit(tap);
  });
}

int64_t Windows::countTaps(const Point &output, bool padded) const {
  int64_t count = 1;
  for (const AxisWindow &window : axes) {
    int64_t inputs = imageShape[window.axis];
    Span span = getSpan(window, inputs, output[window.axis]);
    count *= padded ? span.countBefore(inputs + window.padEnd)
                    : span.countBefore(inputs) - span.countBefore(0);
  }
  return count;
}
