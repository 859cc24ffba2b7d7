//===- RowForm.h - Rewrites a fusion to work on whole rows ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_PASSES_ROWFORM_H
#define WARPFOLD_LIB_CODEGEN_PASSES_ROWFORM_H

#include "warpfold/Dialect/MapBuilder.h"

namespace mlir::wf {

/// Computes tensors of a fusion again, with the same `outer` axes before the
/// last. Elementwise ops and the moments of rows take that shape, so that no
/// reshape is left between them.
class RowForm : public MapBuilder {
public:
  /// The new ops come before `op`.
  RowForm(Operation *op, ArrayRef<AffineExpr> outer)
      : MapBuilder(op), outer(outer) {}

  /// Returns `tensor` as rows of `width` elements, of which it must consist.
  Value get(Value tensor, int64_t width);
  /// Gives `rows` for `tensor` from now on.
  void set(Value tensor, Value rows) { copies[tensor] = rows; }

  /// Returns the length of the rows of `tensor`, or 0 if that is not constant.
  int64_t findWidth(Value tensor) const;
  /// Returns each of `tensors` in its own shape, but computed by rows if it can
  /// be.
  SmallVector<Value> recompute(ValueRange tensors);

private:
  Value copy(Value tensor, int64_t width);

  Extents outer;
  DenseMap<Value, Value> copies;
};

/// Adds ops that make a `Chain` of a fusion's convolutions, and returns its
/// results. The last convolution is the second product. Those whose results
/// reach its image are first products, and one before those is the head.
SmallVector<Value> chainLayers(FusionOp fusion);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_PASSES_ROWFORM_H
