//===- Filter.h - Where a symbolic axis is sampled ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_BANDS_FILTER_H
#define WARPFOLD_LIB_CODEGEN_BANDS_FILTER_H

#include "Bands/Band.h"

namespace mlir::wf {

/// A `#wf.sampling` of a symbolic axis, as if the image had no edges. Each
/// sample weighs some consecutive elements.
class Filter {
public:
  virtual ~Filter() = default;

  struct Sample {
    Index first;
    /// Returns the weight of element `first + tap`, or null for a lone tap.
    std::function<Value(Index tap)> getWeight;
  };

  virtual Sample getSample(KernelBuilder &kernel, Index number) const = 0;
  virtual Index countTaps(KernelBuilder &kernel) const { return taps; }

  /// Return some consecutive samples, among which are all that read `element`.
  virtual Index getFirstReader(KernelBuilder &kernel, Index element) const = 0;
  virtual Index countReaders(KernelBuilder &kernel) const { return readers; }

  /// The most that `countTaps` and `countReaders` give.
  int64_t taps = 1, readers = 1;
  /// Sample `s` starts at `(s * advance + lead) / period`, unless the period is
  /// zero.
  int64_t period = 0, advance = 0, lead = 0;
  bool sumsToOne = true, hasZeros = true;
};

/// Has constant weights. Returns null unless they repeat at every extent.
std::unique_ptr<Filter> createPeriodicFilter(const BandSource &source,
                                             SamplingAttr sampling);

/// Has the kernel work out positions and weights.
std::unique_ptr<Filter> createComputedFilter(const BandSource &source,
                                             SamplingAttr sampling);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_BANDS_FILTER_H
