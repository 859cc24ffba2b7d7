//===- Ranking.h - Choosing a patch ---------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_PATCH_RANKING_H
#define WARPFOLD_LIB_CODEGEN_PATCH_RANKING_H

#include "Patch/PatchTiling.h"
#include "Tuning/Machine.h"

namespace mlir::wf {

/// Returns the microseconds that the kernel is expected to take.
double estimateTime(const PatchTiling &tiling, const Machine &machine);

/// Returns schedules with their expected times, the fastest first. It keeps
/// only the best of each tile and chunk, unless it `isExhaustive`.
std::vector<std::pair<PatchAttr, double>>
rankPatches(const FusionAnalysis &analysis, bool isExhaustive);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_PATCH_RANKING_H
