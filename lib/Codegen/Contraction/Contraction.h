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

/// Returns unlike schedules for the convolution of a fusion, the fastest first.
/// `isHopper` allows those of sm_90a. `isExhaustive` keeps all that are valid.
std::vector<ContractionCandidate>
rankContractions(const FusionAnalysis &analysis, bool isHopper,
                 bool isExhaustive = false);

/// Says why tensor cores cannot run `fusion`, or follow any schedule it has.
StringRef findContractionFault(FusionOp fusion);

/// Returns the type of the sums of the splits, or null if there is only one.
RankedTensorType getScratchType(const FusionAnalysis &analysis,
                                ContractionAttr schedule);

void emitSchedule(const PlacedFusion &placed, ContractionAttr schedule);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CONTRACTION_CONTRACTION_H
