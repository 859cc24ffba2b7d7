//===- Fusions.h - Changing and comparing fusions -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_PASSES_FUSIONS_H
#define WARPFOLD_LIB_CODEGEN_PASSES_FUSIONS_H

#include "warpfold/Dialect/Extents.h"
#include "warpfold/Dialect/Graph.h"

namespace mlir::wf {

Value reshape(ImplicitLocOpBuilder &builder, Value tensor,
              ArrayRef<AffineExpr> extents);

/// Passes `tensor` to `fusion`, and returns the argument for it.
Value addInput(FusionOp fusion, Value tensor);

/// Returns what `fusion` is passed for `value`, or null if it computes that.
Value getOuter(FusionOp fusion, Value value);

/// Returns a copy of `fusion` with no more than it needs for `results`.
FusionOp prune(FusionOp fusion, ValueRange results);

/// Erases `op`, and whatever only it needed.
void eraseWithInputs(Operation *op);

/// Any further `results` are left unused.
void replaceFusion(FusionOp old, ValueRange results);

/// Says why something stays out of `fusion`.
void addNote(FusionOp fusion, const Twine &note);

/// Networks repeat themselves, so equal fusions are ranked once.
class FusionTimes {
public:
  /// Returns the microseconds of the best schedule, or infinity if it has none.
  /// Any symbols lie `share` of the way up their ranges.
  double get(FusionOp fusion, double share = kTypicalShare);

private:
  DenseMap<llvm::hash_code, double> times;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_PASSES_FUSIONS_H
