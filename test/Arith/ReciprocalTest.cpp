//===- ReciprocalTest.cpp - The choice of multiplier and shift ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Arith/Reciprocal.h"

#include <gtest/gtest.h>

#include <bit>

using namespace mlir::wf;
using llvm::APInt;

/// Applies a reciprocal of up to 16 bits as a machine of that width would.
static uint64_t apply(const Reciprocal &reciprocal, uint64_t n) {
  uint64_t mask = (1U << reciprocal.multiplier.getBitWidth()) - 1;
  n = std::min((n >> reciprocal.preShift) + reciprocal.increment, mask);
  uint64_t product = n * reciprocal.multiplier.getZExtValue();
  return (reciprocal.needsHighWord() ? product : product & mask) >>
         reciprocal.shift;
}

TEST(Reciprocal, IsExactForEvery8BitDivisorAndBound) {
  for (uint64_t d = 3; d < 256; ++d)
    for (uint64_t max = d; max < 256 && !std::has_single_bit(d); ++max) {
      Reciprocal reciprocal = getReciprocal(APInt(8, d), APInt(8, max));
      for (uint64_t n = 0; n <= max; ++n)
        if (apply(reciprocal, n) != n / d)
          FAIL() << n << " / " << d << " up to " << max;
    }
}

// A product that does not overflow is monotonic, so the numerators on both
// sides of each step, and the last, stand for all.
TEST(Reciprocal, IsExactForEvery16BitDivisor) {
  for (uint64_t max : {1000, 32767, 40000, 65534, 65535})
    for (uint64_t d = 3; d <= max; ++d) {
      if (std::has_single_bit(d))
        continue;
      Reciprocal reciprocal = getReciprocal(APInt(16, d), APInt(16, max));
      for (uint64_t step = d; step <= max; step += d)
        for (uint64_t n : {step - 1, step, max})
          if (apply(reciprocal, n) != n / d)
            FAIL() << n << " / " << d << " up to " << max;
    }
}

TEST(Reciprocal, CostsLessForSmallerNumerators) {
  APInt seven(32, 7);
  Reciprocal small = getReciprocal(seven, APInt(32, 1023));
  EXPECT_EQ(small.multiplier, 1171);
  EXPECT_EQ(small.shift, 13U);

  Reciprocal medium = getReciprocal(seven, APInt(32, 1 << 24));
  EXPECT_EQ(medium.shift, 32U);

  Reciprocal large = getReciprocal(seven, APInt(32, INT32_MAX));
  EXPECT_EQ(large.shift, 34U);
  EXPECT_FALSE(large.increment);

  EXPECT_TRUE(getReciprocal(seven, APInt(32, UINT32_MAX)).increment);
}

TEST(Reciprocal, ShiftsOutTwosRatherThanIncrement) {
  Reciprocal reciprocal = getReciprocal(APInt(32, 14), APInt(32, UINT32_MAX));
  EXPECT_EQ(reciprocal.preShift, 1U);
  EXPECT_FALSE(reciprocal.increment);
}

TEST(Reciprocal, LeavesRoomForTheSign) {
  APInt three(16, 3), max(16, 300);
  EXPECT_FALSE(getReciprocal(three, max).needsHighWord());
  EXPECT_TRUE(getSignedReciprocal(three, max).needsHighWord());
}
