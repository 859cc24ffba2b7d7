//===- Search.h - Lists the schedules worth considering -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_TUNING_SEARCH_H
#define WARPFOLD_LIB_CODEGEN_TUNING_SEARCH_H

#include "Tuning/CostModel.h"

#include <vector>

namespace mlir::wf {

struct Candidate {
  Plan plan;
  /// Estimated, in microseconds.
  double time;
};

/// Returns at least one plan for the fusion, fastest first.
std::vector<Candidate> rankPlans(const FusionAnalysis &analysis);

/// Does the same for symbolic shapes, with the times of the `typical` one.
std::vector<Candidate> rankPlansOverRange(const FusionAnalysis &largest,
                                          const FusionAnalysis &typical);

/// Returns the loop schedules that are worth an estimate, for a fusion whose
/// results lie as those of its depthwise op do. Otherwise returns none.
std::vector<Plan> listDepthwisePlans(const FusionAnalysis &analysis);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_TUNING_SEARCH_H
