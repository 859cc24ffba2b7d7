//===- Depthwise.h - Tiles of weighted windows ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_OPS_DEPTHWISE_H
#define WARPFOLD_LIB_CODEGEN_OPS_DEPTHWISE_H

#include "Ops/Evaluator.h"

namespace mlir::wf {

/// Returns where the last tile along `axis` starts, if a loop schedule moves it
/// back to overlap its neighbour, or else null. A tile that overhung would
/// store under branches, into which LLVM sinks the sums, so that every input
/// stays live.
AffineExpr getLastCorner(const FusionAnalysis &analysis, int64_t axis,
                         int64_t tile);

/// A loop over the slices of a tile of a `wf.depthwise`. Each turn reads a few
/// new rows, adds them to every slice that is under way, and finishes the
/// oldest. So the weights and each input are loaded only once.
struct March {
  /// Says whether a tile of the fusion's results can be cut into such steps.
  static bool isPossible(const FusionAnalysis &analysis, ArrayRef<int64_t> tile,
                         ArrayRef<int64_t> step);
  static March get(const FusionAnalysis &analysis, ArrayRef<int64_t> tile,
                   ArrayRef<int64_t> step);

  unsigned axis;
  const Band *band;
  int64_t slices;
  /// The rows of one slice, and the rows of the input that one turn reads.
  int64_t outputs, inputs;
  /// Over how many turns the inputs of a slice arrive.
  int64_t depth;
};

/// Runs a march whose first slice is `first`. Whenever the evaluator has learnt
/// a slice of `op`, `finish` gets its points. The first slice may be finished
/// several times, and is right only the last time.
void emitMarch(Evaluator &evaluator, DepthwiseOp op, const March &march,
               ArrayRef<Point> first,
               function_ref<void(ArrayRef<Point>)> finish);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_OPS_DEPTHWISE_H
