//===- Split.h - True f32 from products of bf16 ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Each factor is cut into three parts of 8 bits, and the six largest of their
// nine products are summed. What is left out is below the last bit of an `f32`.
//
// Tensor cores truncate their sums. So the small products come first, while the
// sum is small too, and after a short depth the sum must move to an ordinary
// addition.

#ifndef WARPFOLD_LIB_CODEGEN_TENSORCORES_SPLIT_H
#define WARPFOLD_LIB_CODEGEN_TENSORCORES_SPLIT_H

#include "Kernel/IndexBuilder.h"

#include <array>

namespace mlir::wf {

inline constexpr int64_t kSplitParts = 3, kSplitProducts = 6;

/// Returns three `bf16`, from the highest, whose sum is exactly the `f32`
/// given.
std::array<Value, kSplitParts> splitFloat(IndexBuilder &builder, Value number);

/// Packs `elements`, which lie as sums do, into the registers of a left factor
/// for each part. Elements that are not `f32` are their own only part.
SmallVector<SmallVector<Value>, kSplitParts>
packParts(IndexBuilder &builder, ArrayRef<Value> elements);

/// The product of one part of each factor.
struct PartProduct {
  int64_t lhs, rhs;
};

/// Returns the products to add for factors with this many parts. Each list
/// should take the whole depth before the next begins.
ArrayRef<ArrayRef<PartProduct>> listPartProducts(int64_t parts);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_TENSORCORES_SPLIT_H
