//===- Multiplier.h - Tensor-core instructions ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CONTRACTION_MULTIPLIER_H
#define WARPFOLD_LIB_CODEGEN_CONTRACTION_MULTIPLIER_H

#include "Contraction/Factors.h"

namespace mlir::wf {

/// Where a step's panels start in shared memory, in elements.
struct Slots {
  Index image, other;
};

/// Multiplies panels into one thread's accumulators. These come in fragments of
/// four, by rows of fragments, as both instructions lay them out.
class Multiplier {
public:
  /// `warp` counts among those that multiply.
  Multiplier(const Factor &image, const Factor &other, Index warp);

  Values getZeros() const;

  /// Returns the row and the column of the tile that an accumulator is for.
  std::pair<Index, Index> locate(int64_t accumulator) const;

  /// Adds a step's product with `mma.sync`. `rounds` is for `f32` that no copy
  /// has rounded to TF32.
  Values multiplyByWarps(Values sums, Value shared, Slots slots,
                         Index pixelTile, bool rounds) const;

  /// Starts adding it with `wgmma`, to a `!tile.sums`.
  Value multiplyByWarpgroups(Value sums, Value shared, Slots slots) const;

private:
  Index getRow(int64_t fragment) const;
  Index getColumn(int64_t fragment) const;

  KernelBuilder &kernel;
  const Tiling &tiling;
  const Factor &image, &other;
  Index warp, lane;
  int64_t rowFragments, columnFragments;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CONTRACTION_MULTIPLIER_H
