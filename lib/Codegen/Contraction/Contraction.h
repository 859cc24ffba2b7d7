//===- Contraction.h - The contraction schedule ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CONTRACTION_CONTRACTION_H
#define WARPFOLD_LIB_CODEGEN_CONTRACTION_CONTRACTION_H

#include "Contraction/Geometry.h"
#include "Schedules/Schedules.h"

namespace mlir::wf {

struct ContractionCandidate {
  ContractionAttr schedule;
  /// In microseconds.
  double time;
};

/// Returns unlike schedules for the product of a fusion, with the fastest
/// at the largest of `symbols` first. `isExhaustive` keeps all that are valid.
std::vector<ContractionCandidate>
rankContractions(const FusionAnalysis &analysis, ArrayRef<SymbolAttr> symbols,
                 bool isExhaustive = false);

/// Returns a schedule that changes with the number of pixels, so that it suits
/// the whole range of the symbols.
ContractionAttr chooseVariants(const FusionAnalysis &analysis);

/// One schedule of such a chain, and the numbers of pixels that it serves.
struct Variant {
  ContractionAttr schedule;
  int64_t leastPixels, mostPixels;

  /// Returns 1 if it serves a run with `pixels`, and otherwise 0.
  Index serves(Index pixels) const;
};

/// Returns the chain from the largest down, or nothing if it is out of order.
SmallVector<Variant> listVariants(ContractionAttr schedule);

/// Says why tensor cores cannot run `fusion`.
StringRef findContractionFault(FusionOp fusion);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CONTRACTION_CONTRACTION_H
