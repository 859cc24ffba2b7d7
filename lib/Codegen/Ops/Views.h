//===- Views.h - Coordinates on both sides of a view ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_OPS_VIEWS_H
#define WARPFOLD_LIB_CODEGEN_OPS_VIEWS_H

#include "Kernel/Program.h"

namespace mlir::wf {

/// Returns the same elements in a tensor of another shape. Axes that the
/// reshape leaves alone keep their coordinates, even ones that lie outside the
/// tensor.
SmallVector<Point> reshapePoints(const SymbolicExtents &sizes,
                                 ArrayRef<Point> points, Type from, Type to);

/// If `view` is a reshape, transpose, roll, slice or broadcast, moves `points`
/// to its operand and returns that. Otherwise returns null.
Value traceView(const SymbolicExtents &sizes, Value view,
                SmallVector<Point> &points);

/// Moves `points` the other way, through a reshape, a transpose or a roll.
void followView(const SymbolicExtents &sizes, Value view,
                SmallVector<Point> &points);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_OPS_VIEWS_H
