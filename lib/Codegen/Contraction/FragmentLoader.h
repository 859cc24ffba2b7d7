//===- FragmentLoader.h - From a panel to registers -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CONTRACTION_FRAGMENTLOADER_H
#define WARPFOLD_LIB_CODEGEN_CONTRACTION_FRAGMENTLOADER_H

#include "Contraction/Factors.h"
#include "TensorCores/Split.h"

namespace mlir::wf {

/// Loads the registers of one factor, from its panel at `base`. Each holds a
/// matrix of 8 rows or columns of the tile by half an instruction's depth.
struct FragmentLoader {
  /// Loads a left factor of 16 rows.
  Values loadRows(Index row, int64_t depth, Index group) const;
  /// Does so for `f32`, and gives the registers of each of its parts.
  SmallVector<Values, kSplitParts> splitRows(Index row, int64_t depth,
                                             Index group) const;
  /// Loads right factors of 8 columns: two, or without `hasNext` one twice.
  Values loadColumns(Index column, int64_t depth, bool hasNext) const;

  Value loadElement(Index across, Index depth, Index group) const;

  /// Returns how deep the step is, without what pads it to whole instructions.
  int64_t getDepth() const {
    const Tiling &tiling = factor.tiling;
    return factor.geometry.sumsPixels() ? tiling.depth
                                        : tiling.getSlabs() * tiling.channels;
  }

  const Factor &factor;
  Index base;
  /// If given, its pixels that lie outside the gradient read as zero.
  std::optional<Index> maskedTile = std::nullopt;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CONTRACTION_FRAGMENTLOADER_H
