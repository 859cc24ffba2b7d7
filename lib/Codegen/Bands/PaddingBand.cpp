//===- PaddingBand.cpp - The gradient of padding by copies ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bands/Band.h"
#include "Kernel/KernelBuilder.h"

using namespace mlir;
using namespace mlir::wf;

namespace {
/// The taps of an element are the places in the padded axis that copy it.
class PaddingBand : public Band {
public:
  PaddingBand(const BandSource &source, PadMode mode, int64_t begin,
              int64_t end)
      : Band(source), mode(outputs == 1 ? PadMode::Wrap : mode), begin(begin),
        end(end) {
    // The shortest axis repeats most often.
    int64_t least = source.getRange(source.image).min;
    if (this->mode == PadMode::Edge)
      taps = 1 + (least == 1 ? begin + end : std::max(begin, end));
    else
      taps = ceilDiv(begin + least + end, getRepeat(least)).getOffset() *
             (this->mode == PadMode::Reflect ? 2 : 1);
  }

  bool hasDenseRows() const override { return false; }
  Index getStart(KernelBuilder &, Index output) const override {
    return output + begin;
  }

  Tap getTap(KernelBuilder &kernel, Index output, Index start,
             Index tap) const override {
    Index extent = kernel.getExtent(source.image);
    if (mode == PadMode::Edge) {
      Index isFirst = 1 - minimum(output, 1);
      Index isLast = maximum(output - (extent - 2), 0);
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
      counts = Condition::within(output - isMirrored, extent - isMirrored * 2);
    }
    Index repeat = getRepeat(extent);
    // A symbolic divisor takes no negative dividend.
    if (repeat.isSymbolic())
      start = start + repeat;
    Index position = mod(start, repeat) + turn * repeat;
    return {position, counts && Condition::less(position, begin + extent + end),
            tap};
  }

private:
  /// Returns after how many places the padded axis repeats.
  Index getRepeat(Index extent) const {
    return mode == PadMode::Reflect ? 2 * (extent - 1) : maximum(extent, 1);
  }

  PadMode mode;
  int64_t begin, end;
};
} // namespace

std::unique_ptr<Band> wf::createPaddingBand(const BandSource &source,
                                            PadMode mode, int64_t begin,
                                            int64_t end) {
  return std::make_unique<PaddingBand>(source, mode, begin, end);
}
