//===- Extents.h - Arithmetic on symbolic extents -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_DIALECT_EXTENTS_H
#define WARPFOLD_DIALECT_EXTENTS_H

// An extent is an affine expression of a graph's symbols. Types hold extents in
// a normal form, so that those which are plainly equal compare equal.

#include "warpfold/Dialect/WfAttrs.h"

namespace mlir::wf {

/// Returns the normal form, or null if `extent` divides by anything but a
/// positive constant. Constants saturate, so that a limit check sees them.
AffineExpr simplifyExtent(AffineExpr extent);

AffineExpr multiplyExtents(MLIRContext *context, ArrayRef<AffineExpr> extents);

/// Returns null unless `divisor` is among the factors of `dividend`.
AffineExpr divideExtents(AffineExpr dividend, AffineExpr divisor);

/// Returns the dimension that a symbol names: `sN` times its multiple.
AffineExpr getDimension(ArrayRef<SymbolAttr> symbols, unsigned position);

/// Both ends are included.
struct ExtentRange {
  int64_t min, max;
};

/// Returns bounds on `extent`. They are exact if it never falls as a symbol
/// grows, or if it is nearly linear in a single symbol.
ExtentRange getRange(AffineExpr extent, ArrayRef<SymbolAttr> symbols);

inline constexpr double kTypicalShare = 2.0 / 3;

/// Lowers each symbol's upper bound to a size that stands for the real ones.
/// On a logarithmic scale, it lies `share` of the way up from the lower bound.
SmallVector<SymbolAttr> getTypicalSymbols(ArrayRef<SymbolAttr> symbols,
                                          double share = kTypicalShare);

} // namespace mlir::wf

#endif // WARPFOLD_DIALECT_EXTENTS_H
