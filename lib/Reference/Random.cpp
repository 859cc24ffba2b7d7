//===- Random.cpp - Random fills ------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace mlir::wf;
using namespace mlir::wf::reference;

using Words = std::array<uint32_t, 4>;

/// Philox4x32-10, from Salmon et al., "Parallel Random Numbers: As Easy as 1,
/// 2, 3".
static constexpr Words philox(Words counter, uint32_t key0, uint32_t key1) {
  for (int round = 0; round < 10; ++round) {
    uint64_t first = uint64_t{0xD2511F53} * counter[0];
    uint64_t second = uint64_t{0xCD9E8D57} * counter[2];
    counter = {llvm::Hi_32(second) ^ counter[1] ^ key0, llvm::Lo_32(second),
               llvm::Hi_32(first) ^ counter[3] ^ key1, llvm::Lo_32(first)};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return counter;
}

// Random123's known answers. No op reaches the counters of the last two.
static_assert(philox({0, 0, 0, 0}, 0, 0) ==
              Words{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8});
static_assert(philox({~0U, ~0U, ~0U, ~0U}, ~0U, ~0U) ==
              Words{0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD});
static_assert(philox({0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344},
                     0xA4093822, 0x299F31D0) ==
              Words{0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1});

/// A draw of 32 bits is in the high half of the result.
static uint64_t draw(uint64_t seed, uint64_t number, Type element) {
  bool isWide = element.isInteger() || element.isF64();
  uint64_t counter = number / (isWide ? 2 : 4);
  Words words = philox({llvm::Lo_32(counter), llvm::Hi_32(counter), 0, 0},
                       llvm::Lo_32(seed), llvm::Hi_32(seed));
  if (isWide)
    return llvm::Make_64(words[number % 2 * 2 + 1], words[number % 2 * 2]);
  return llvm::Make_64(words[number % 4], 0);
}

static double drawUniform(uint64_t seed, uint64_t number, Type element) {
  auto precision =
      static_cast<int>(cast<FloatType>(element).getFPMantissaWidth());
  uint64_t top = draw(seed, number, element) >> (64 - precision);
  return std::ldexp(static_cast<double>(top), -precision);
}

static double drawNormal(uint64_t seed, uint64_t number, Type element) {
  uint64_t even = number - number % 2;
  double u = drawUniform(seed, even, getAccumulatorType(element));
  double v = drawUniform(seed, even + 1, getAccumulatorType(element));
  double angle = 2 * std::numbers::pi * v;
  return std::sqrt(-2 * std::log(1 - u)) *
         (number == even ? std::cos(angle) : std::sin(angle));
}

template <>
Results reference::compute(RandomOp op, const Frame &frame) {
  uint64_t seed = getElement(frame[op.getSeed()], 0).getZExtValue();
  uint64_t number = getElement(frame[op.getOffset()], 0).getZExtValue();
  Type element = frame.result.getElementType();
  bool isNormal = op.getDistribution() == Distribution::Normal;
  if (frame.givesFloats())
    return frame.tabulate([&](const Point &) {
      return (isNormal ? drawNormal : drawUniform)(seed, number++, element);
    });

  APInt low = op.getLowAttr().getValue();
  APInt range = op.getHighAttr().getValue() - low;
  return frame.tabulate([&](const Point &) {
    APInt bits(64, draw(seed, number++, element));
    return (low + llvm::APIntOps::mulhu(bits, range)).getZExtValue();
  });
}
