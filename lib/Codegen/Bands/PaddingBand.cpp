//===- PaddingBand.cpp - The gradient of padding by copies ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bands/Band.h"

using namespace mlir;
using namespace mlir::wf;

namespace {
/// The taps of an element are the places in the padded axis that copy it.
class PaddingBand : public Band {
public:
  PaddingBand(PadMode mode, int64_t extent, int64_t begin, int64_t end)
      : mode(extent == 1 ? PadMode::Wrap : mode), begin(begin), end(end),
        repeat(this->mode == PadMode::Reflect ? 2 * (extent - 1)
                                              : std::max(extent, 1L)) {
    inputs = begin + extent + end;
    outputs = extent;
    if (this->mode == PadMode::Edge)
      taps = 1 + std::max(begin, end);
    else
      taps = llvm::divideCeilSigned(inputs, repeat) *
             (this->mode == PadMode::Reflect ? 2 : 1);
  }

  bool hasDenseRows() const override { return false; }
  int64_t getSpan(int64_t) const override { return inputs; }
  Index getOrigin(KernelBuilder &, Index, int64_t) const override { return 0; }
  Index getStart(KernelBuilder &, Index output) const override {
    return output + begin;
  }

  Tap getTap(KernelBuilder &, Index output, Index start,
             Index tap) const override {
    if (mode == PadMode::Edge) {
      Index isFirst = 1 - minimum(output, 1);
      Index isLast = maximum(output - (outputs - 2), 0);
      return {start - isFirst * begin + tap,
              Condition::less(tap, 1 + isFirst * begin + isLast * end), tap};
    }
    Condition counts;
    Index turn = tap;
    if (mode == PadMode::Reflect) {
      // Odd taps are mirror images, which the two ends do not have.
      Index isMirrored = mod(tap, 2);
      turn = floorDiv(tap, 2);
      start = start - isMirrored * output * 2;
      counts = Condition::within(output - isMirrored, outputs - isMirrored * 2);
    }
    Index position = mod(start, repeat) + turn * repeat;
    return {position, counts && Condition::less(position, inputs), tap};
  }

private:
  PadMode mode;
  int64_t begin, end;
  /// After how many places the padded axis repeats.
  int64_t repeat;
};
} // namespace

std::unique_ptr<Band> wf::createPaddingBand(PadMode mode, int64_t extent,
                                            int64_t begin, int64_t end) {
  return std::make_unique<PaddingBand>(mode, extent, begin, end);
}
