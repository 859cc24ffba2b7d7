//===- Reciprocal.h - Division by multiplication --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_ARITH_RECIPROCAL_H
#define WARPFOLD_ARITH_RECIPROCAL_H

#include "llvm/ADT/APInt.h"

namespace mlir::wf {

/// Computes `n / d` as `((n >> preShift) + increment) * multiplier >> shift`.
/// The increment saturates.
struct Reciprocal {
  llvm::APInt multiplier;
  unsigned shift = 0;
  unsigned preShift = 0;
  bool increment = false;

  /// Whether the quotient is in the high word of a double-width product.
  /// Otherwise the product fits one word.
  bool needsHighWord() const { return shift >= multiplier.getBitWidth(); }
};

/// Returns the cheapest reciprocal that is exact for every unsigned numerator
/// up to `max`. `divisor` is at most `max`, and neither 0 nor a power of two.
Reciprocal getReciprocal(const llvm::APInt &divisor, const llvm::APInt &max);

/// As above for magnitudes up to `max`, with a product that is signed. It needs
/// no pre-shift or increment, and gives 1 too little for a negative numerator.
Reciprocal getSignedReciprocal(const llvm::APInt &divisor,
                               const llvm::APInt &max);

} // namespace mlir::wf

#endif // WARPFOLD_ARITH_RECIPROCAL_H
