//===- LanedBand.cpp - Rows that several threads share --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bands/Band.h"

using namespace mlir;
using namespace mlir::wf;

namespace {
class LanedBand : public Band {
public:
  LanedBand(std::unique_ptr<Band> band, int64_t lanes)
      : Band(band->getSource()), rows(std::move(band)), lanes(lanes) {
    outputs *= lanes;
    taps = llvm::divideCeilSigned(rows->getNumTaps(), lanes);
    period = rows->getPeriod() * lanes;
    advance = rows->getAdvance();
  }

  int64_t getNumLanes() const override { return lanes; }
  Index countTaps(KernelBuilder &kernel) const override {
    return ceilDiv(rows->countTaps(kernel), lanes);
  }
  bool isTabulated() const override { return rows->isTabulated(); }
  bool hasDenseRows() const override { return false; }

  Index getStart(KernelBuilder &kernel, Index output) const override {
    return rows->getStart(kernel, floorDiv(output, lanes));
  }

  Tap getTap(KernelBuilder &kernel, Index output, Index start,
             Index tap) const override {
    Index number = tap * lanes + mod(output, lanes);
    Condition exists = Condition::less(number, rows->getNumTaps());
    if (exists.never())
      return {0, exists};
    Tap result = rows->getTap(kernel, floorDiv(output, lanes), start, number);
    result.valid = result.valid && exists;
    return result;
  }

  Value getScale(KernelBuilder &kernel, Index output) const override {
    return rows->getScale(kernel, floorDiv(output, lanes));
  }

private:
  std::unique_ptr<Band> rows;
  int64_t lanes;
};
} // namespace

std::unique_ptr<Band> wf::createLanedBand(std::unique_ptr<Band> band,
                                          int64_t lanes) {
  return std::make_unique<LanedBand>(std::move(band), lanes);
}
