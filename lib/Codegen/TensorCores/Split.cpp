//===- Split.cpp - True f32 from products of bf16 -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorCores/Split.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;
using namespace mlir::wf;

// The first part is truncated, so that it cannot overflow and the second has
// its sign. The second is rounded, so that the products which are left out have
// no bias.
//
// An infinity or NaN goes to the last part, which meets only the other factor's
// first, and so no zero that the factor itself is not. Its earlier parts keep
// one bit of the exponent, for when the other is infinite too.
static constexpr uint32_t kHalfUnit = 0x8000;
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
    if (&part == &parts[1])
      bits = arith::AddIOp::create(b, bits, b.integer(i32, kHalfUnit));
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

SmallVector<SmallVector<Value>, kSplitParts>
wf::packParts(IndexBuilder &builder, ArrayRef<Value> elements) {
  auto pack = [&](Value low, Value high) -> Value {
    return vector::FromElementsOp::create(
        builder, VectorType::get(2, low.getType()), ValueRange{low, high});
  };
  bool splits = elements.front().getType().isF32();
  SmallVector<SmallVector<Value>, kSplitParts> parts(splits ? kSplitParts : 1);
  for (size_t i = 0; i < elements.size(); i += 2) {
    // A register takes one row's pairs of bytes from two fragments.
    if (Type type = elements[i].getType(); type.isInteger()) {
      if (i % 8 < 4)
        parts.front().push_back(vector::FromElementsOp::create(
            builder, VectorType::get(4, type),
            ValueRange{elements[i], elements[i + 1], elements[i + 4],
                       elements[i + 5]}));
      continue;
    }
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
  // A last part may have the other sign. If its product overflows, one before
  // it has already made the sum the right infinity.
  static constexpr PartProduct kSmall[] = {
      {1, 0}, {0, 1}, {1, 1}, {2, 0}, {0, 2}};
  static constexpr PartProduct kLargest[] = {{0, 0}};
  static constexpr ArrayRef<PartProduct> kLists[] = {kSmall, kLargest};
  return ArrayRef(kLists).take_back(parts == 1 ? 1 : 2);
}
