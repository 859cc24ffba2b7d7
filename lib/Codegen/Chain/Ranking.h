//===- Ranking.h - Chooses the schedule of a chain ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CHAIN_RANKING_H
#define WARPFOLD_LIB_CODEGEN_CHAIN_RANKING_H

#include "Chain/ChainTiling.h"
#include "Ops/FusionAnalysis.h"
#include "Tuning/Machine.h"

namespace mlir::wf {

/// Returns the microseconds that a chain's kernel is expected to take.
double estimateTime(const ChainTiling &tiling, const Machine &machine);

/// Returns schedules with their expected times, the fastest first. It keeps
/// only the best few of each kind, unless it `isExhaustive`.
std::vector<std::pair<ChainAttr, double>>
rankChains(const FusionAnalysis &analysis, bool isExhaustive);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CHAIN_RANKING_H
