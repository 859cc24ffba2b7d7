//===- Reciprocal.cpp - Division by multiplication ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Arith/Reciprocal.h"

#include <optional>

using namespace mlir::wf;
using llvm::APInt;

/// Finds the smallest shift at which `2^shift / divisor`, rounded up, fits a
/// word and is exact. With `increment` it is rounded down instead. A product of
/// more than `productBits` bits takes the high word.
static std::optional<Reciprocal> search(const APInt &divisor, const APInt &max,
                                        unsigned productBits, bool increment) {
  unsigned width = divisor.getBitWidth();
  unsigned wide = 2 * width + 1;
  APInt d = divisor.zext(wide);
  APInt n = max.zext(wide);
  // The error grows with the numerator. Rounding up first fails just before a
  // multiple of the divisor, and rounding down at one.
  APInt hardest = increment ? n - n.urem(d) + 1 : n - (n + 1).urem(d);

  for (unsigned shift = divisor.logBase2() + 1;; ++shift) {
    APInt power = APInt::getOneBitSet(wide, shift);
    APInt multiplier = power.udiv(d) + !increment;
    if (!multiplier.isIntN(width))
      return std::nullopt;
    bool exact = increment ? ((power - multiplier * d) * hardest).ule(power)
                           : ((multiplier * d - power) * hardest).ult(power);
    bool fits = (multiplier * (n + increment)).isIntN(productBits);
    if (exact && (fits || shift >= width))
      return Reciprocal{multiplier.trunc(width), shift, 0, increment};
  }
}

Reciprocal mlir::wf::getReciprocal(const APInt &divisor, const APInt &max) {
  unsigned width = divisor.getBitWidth();
  if (auto plain = search(divisor, max, width, /*increment=*/false))
    return *plain;

  // Rounding up fails only if the numerator fills the word, so shifting out the
  // divisor's factors of two is enough.
  if (unsigned twos = divisor.countr_zero()) {
    Reciprocal shifted = getReciprocal(divisor.lshr(twos), max.lshr(twos));
    shifted.preShift = twos;
    return shifted;
  }
  // One of the two roundings is always exact. Saturating is harmless, because
  // rounding up serves every divisor of the largest word.
  return *search(divisor, max, width, /*increment=*/true);
}

Reciprocal mlir::wf::getSignedReciprocal(const APInt &divisor,
                                         const APInt &max) {
  return *search(divisor, max, divisor.getBitWidth() - 1, /*increment=*/false);
}
