//===- Split.cpp - True f32 from products of bf16 -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorCores/Split.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace mlir::wf;

// Parts are truncated, so they have one sign, and all the products of two
// numbers overflow in one direction. An infinity or NaN goes to the last part,
// which meets only the other factor's first, and so no zero that the factor
// itself is not. Its first parts keep one bit of the exponent, for when the
// other is infinite too.
static constexpr uint32_t kFiniteMask = 0xFFFF0000, kOtherMask = 0x80800000;

std::array<Value, kSplitParts> wf::splitFloat(IndexBuilder &b, Value number) {
  Type i32 = b.getI32Type(), f32 = b.getF32Type();
  Value isFinite = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT,
                                         math::AbsFOp::create(b, number),
                                         b.real(f32, INFINITY));
  Value mask =
      arith::SelectOp::create(b, isFinite, b.integer(i32, int32_t(kFiniteMask)),
                              b.integer(i32, int32_t(kOtherMask)));
  std::array<Value, kSplitParts> parts;
  for (Value &part : parts) {
    Value bits = arith::BitcastOp::create(b, i32, number);
    if (&part != &parts.back()) {
      bits = arith::AndIOp::create(b, bits, mask);
      number = arith::SubFOp::create(b, number,
                                     arith::BitcastOp::create(b, f32, bits));
    }
    Value high = arith::ShRUIOp::create(b, bits, b.integer(i32, 16));
    part = arith::BitcastOp::create(
        b, b.getBF16Type(), arith::TruncIOp::create(b, b.getI16Type(), high));
  }
  return parts;
}

std::array<uint16_t, kSplitParts> wf::splitFloat(float number) {
  uint32_t mask = std::isfinite(number) ? kFiniteMask : kOtherMask;
  std::array<uint16_t, kSplitParts> parts = {};
  for (uint16_t &part : parts) {
    auto bits = std::bit_cast<uint32_t>(number);
    if (&part != &parts.back())
      bits &= mask;
    number -= std::bit_cast<float>(bits);
    part = bits >> 16;
  }
  return parts;
}

SmallVector<SmallVector<Value>, kSplitParts>
wf::packParts(IndexBuilder &builder, ArrayRef<Value> elements) {
  auto pack = [&](Value low, Value high) -> Value {
    return vector::FromElementsOp::create(
        builder, VectorType::get(2, low.getType()), ValueRange{low, high});
  };
  bool splits = elements.front().getType().isF32();
  SmallVector<SmallVector<Value>, kSplitParts> parts(splits ? kSplitParts : 1);
  for (size_t i = 0; i < elements.size(); i += 2) {
    if (!splits) {
      parts.front().push_back(pack(elements[i], elements[i + 1]));
      continue;
    }
    auto lows = splitFloat(builder, elements[i]);
    auto highs = splitFloat(builder, elements[i + 1]);
    for (auto [part, low, high] : llvm::zip_equal(parts, lows, highs))
      part.push_back(pack(low, high));
  }
  return parts;
}

ArrayRef<ArrayRef<PartProduct>> wf::listPartProducts(int64_t parts) {
  static constexpr PartProduct kSmall[] = {
      {2, 0}, {0, 2}, {1, 1}, {1, 0}, {0, 1}};
  static constexpr PartProduct kLargest[] = {{0, 0}};
  static constexpr ArrayRef<PartProduct> kLists[] = {kSmall, kLargest};
  return ArrayRef(kLists).take_back(parts == 1 ? 1 : 2);
}
