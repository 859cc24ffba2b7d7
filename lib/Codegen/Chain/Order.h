//===- Order.h - How a chain of bytes orders its weights ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Tensor cores deal a row out to four threads: its sums two at a time, but the
// bytes of a left factor four at a time. A chain of bytes reads its weights in
// orders that undo both. Each thread then has 16 columns in a run, which it
// stores and multiplies with no help from the others.
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CHAIN_ORDER_H
#define WARPFOLD_LIB_CODEGEN_CHAIN_ORDER_H

#include "Kernel/Index.h"
#include "warpfold/Dialect/Chain.h"

namespace mlir::wf {

/// The value of each is how many neighbours a thread gets at a time.
enum class Order : uint8_t { Plain = 16, Sums = 2, Factors = 4 };

/// Returns the column that tensor cores have at `position`.
Index findColumn(Order order, Index position);

/// Says whether `fusion` is a chain of bytes with weights that `orderWeights`
/// cannot order. Threads would gather those byte by byte.
bool mustGatherWeights(FusionOp fusion);

/// If `fusion` is a chain of bytes, gives it its constant weights as the copy
/// engine must find them. They come from new ops, which are left to be folded.
/// Returns whether there are any.
bool orderWeights(FusionOp fusion);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CHAIN_ORDER_H
