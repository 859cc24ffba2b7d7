//===- Partials.h - Reductions of a convolution's pixels ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_SCHEDULES_PARTIALS_H
#define WARPFOLD_LIB_CODEGEN_SCHEDULES_PARTIALS_H

// A kernel that reduces its own results stores a *partial* for each tile, at a
// place that only the tile decides. Short kernels then merge them in pairs, by
// Chan's formula for moments. So no large sums are subtracted, and the bits do
// not depend on which block took a tile.

#include "Schedules/Schedules.h"

namespace mlir::wf {

/// Moments or some sums over the pixels, for each channel of an epilogue's
/// tensors.
struct PixelReduction {
  /// Finds those in the fusion of `product`, whose last axis is the channels.
  static PixelReduction get(Value product);

  /// Says why one kernel cannot compute all the ops.
  StringRef findFault() const;
  /// Returns the microseconds in which `count` partials of each result, of
  /// `bytes` in all, are stored and merged.
  static double estimateMerging(double count, double bytes,
                                const Machine &machine);

  bool isMoments() const { return isa<MomentsOp>(ops.front()); }
  /// Returns the bytes of one partial result.
  int64_t getPartialBytes() const {
    return isMoments() ? 8 : 4 * std::ssize(ops);
  }

  SmallVector<ReductionOpInterface, 2> ops = {};
  /// How many results a channel has, and how many pixels in a row each takes.
  /// They are null if the ops reduce anything else, or differ in that.
  AffineExpr results = {}, pixels = {};
  AffineExpr channels = {};
};

/// What some pixels give for some channels.
struct Partial {
  /// The sums of one reduction after another, or for moments the means.
  Values firsts;
  /// Only for moments: the sums of the squared distances from the means, and
  /// the number of pixels.
  Values squares = {};
  Value count = {};

  /// Returns the partial of no pixels, for `width` channels.
  static Partial getEmpty(KernelBuilder &kernel,
                          const PixelReduction &reduction, int64_t width);

  Values pack() const;
  /// Returns one like this, with the values that another has packed.
  Partial unpack(ArrayRef<Value> values) const;
  /// Adds a pixel's `terms` for each reduction, if that is `inside`.
  void add(KernelBuilder &kernel, ArrayRef<Value> terms,
           const Condition &inside);
  /// Adds the pixels of `other`. For moments, either may have none.
  void merge(KernelBuilder &kernel, const Partial &other);
};

/// Where the partials lie: a tensor for each sum, or for each of `Partial`'s
/// members.
struct PartialStorage {
  /// There are `count` for each result, and so much room only if `isNeeded`.
  PartialStorage(Program &program, const PixelReduction &reduction,
                 AffineExpr count, Index isNeeded);

  AffineExpr count;
  bool isMoments;
  SmallVector<std::pair<Storage, Type>, 3> tensors;
};

class PartialWriter {
public:
  PartialWriter(KernelBuilder &kernel, const PartialStorage &storage);

  /// `row` counts the partials of all results.
  void store(const Partial &partial, Index row, Index channel) const;

private:
  KernelBuilder &kernel;
  SmallVector<Buffer *, 3> buffers;
};

/// Merges neighbours, then neighbouring pairs, and so on.
Partial mergeInPairs(KernelBuilder &kernel, SmallVector<Partial> run);

/// Emits the kernels that merge the partials into the fusion's results.
/// `isNeeded` is given the number of all the pixels.
void emitMerges(const PlacedFusion &placed, const PixelReduction &reduction,
                PartialStorage partials,
                function_ref<Index(Index pixels)> isNeeded);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_SCHEDULES_PARTIALS_H
