//===- DepthwisePlans.h - Loops for depthwise ops -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_TUNING_DEPTHWISEPLANS_H
#define WARPFOLD_LIB_CODEGEN_TUNING_DEPTHWISEPLANS_H

#include "Tuning/Plan.h"

#include <vector>

namespace mlir::wf {

/// Returns the loop schedules that are worth an estimate, for a fusion whose
/// results lie as those of its depthwise op do. Otherwise returns none.
std::vector<Plan> listDepthwisePlans(const FusionAnalysis &analysis);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_TUNING_DEPTHWISEPLANS_H
