//===- Moments.h - Means and variances in one pass ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_OPS_MOMENTS_H
#define WARPFOLD_LIB_CODEGEN_OPS_MOMENTS_H

#include "Ops/Evaluator.h"

namespace mlir::wf {

/// Does what `emitElements` does, for a band of the kind `moments`.
Values emitMoments(Evaluator &evaluator, BandOp op, ArrayRef<Point> points);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_OPS_MOMENTS_H
