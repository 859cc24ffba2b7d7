//===- Multiplier.h - Tensor-core instructions ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CONTRACTION_MULTIPLIER_H
#define WARPFOLD_LIB_CODEGEN_CONTRACTION_MULTIPLIER_H

#include "Contraction/FragmentLoader.h"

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

  /// Adds a step's product. `rounds` is for TF32 that no copy has rounded.
  Values multiply(Values sums, Slots slots, Index pixelTile, bool rounds) const;

  /// Only starts adding it, with `wgmma` and to a `!tile.sums`, for a part of
  /// the depth.
  Value start(Value sums, Slots slots, Index begin, int64_t length) const;

  /// The same for a whole step. It runs `whenAlone` once the products of
  /// earlier steps are done.
  Value startStep(Value sums, Slots slots,
                  function_ref<void()> whenAlone) const;

private:
  Value startPacked(Value sums, Slots slots,
                    function_ref<void()> whenAlone) const;
  Value startRegisters(Value sums, ValueRange lhs, ValueRange rhs,
                       function_ref<void()> whenAlone) const;
  Value slide(Value sums, Slots slots, function_ref<void()> whenAlone) const;
  void multiplyByWarps(Values &sums, const FragmentLoader &lhs, Slots slots,
                       int64_t begin, int64_t end, bool rounds) const;
  void multiplyAndPromote(Values &sums, const FragmentLoader &lhs, Slots slots,
                          int64_t run) const;
  void multiplyPartsByWarps(Values &sums, const FragmentLoader &lhs,
                            Slots slots, int64_t begin, int64_t end) const;
  void multiplyPartsByWarpgroups(Values &sums, const FragmentLoader &lhs,
                                 Slots slots, int64_t begin, int64_t end) const;
  void multiplyByThreads(Values &sums, const FragmentLoader &lhs,
                         Slots slots) const;

  /// Returns the group of a fragment of columns, counted from the tile's first.
  Index getGroup(int64_t column) const {
    return floorDiv(getColumn(column), tiling.getColumnsPerGroup());
  }
  Index getRow(int64_t fragment) const;
  /// Returns the distance between the two rows of a thread in one fragment.
  int64_t getRowGap() const { return tiling.slides ? 8 * rowFragments : 8; }
  Index getColumn(int64_t fragment) const;

  KernelBuilder &kernel;
  const Tiling &tiling;
  const Factor &image, &other;
  Index warp, lane;
  int64_t rowFragments, columnFragments;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CONTRACTION_MULTIPLIER_H
