//===- WarpProduct.h - A warp's product of padded rows --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_PATCH_WARPPRODUCT_H
#define WARPFOLD_LIB_CODEGEN_PATCH_WARPPRODUCT_H

#include "Kernel/KernelBuilder.h"

namespace mlir::wf {

/// Multiplies factors of 16 bits whose rows lie in shared memory, and run along
/// the sum. The filter's rows lie in such an order that each thread gets up to
/// eight neighbouring channels.
class WarpProduct {
public:
  /// The warp has `columns` of the filter's rows, from `firstColumn` on.
  WarpProduct(KernelBuilder &kernel, const Buffer &image, const Buffer &filter,
              int64_t depth, int64_t columns, Index firstColumn = 0);

  /// Returns the channel that a row of the filter must hold.
  static Index getChannel(Index row, int64_t columns);

  /// Returns the sums of one fragment of rows, at their start.
  Values getZeros() const;
  /// Loads the filter now, for all later products.
  void holdFilter();
  /// Adds the products of the fragments that start at `rows`.
  Values multiply(Values sums, ArrayRef<Index> rows) const;

  /// Returns this thread's channels, in the order in which `forEachRow` gives
  /// their sums.
  SmallVector<Index> listChannels() const;
  /// Visits this thread's two rows of the fragment that starts at `row`.
  void forEachRow(ArrayRef<Value> sums, Index row,
                  function_ref<void(Index, ArrayRef<Value>)> visit) const;

private:
  Values load(const Buffer &buffer, Index row, Index depth) const;
  Values loadFilter(int64_t column, int64_t step) const;

  KernelBuilder &kernel;
  const Buffer &image, &filter;
  int64_t depth, columns;
  Index firstColumn, lane;
  DenseMap<std::pair<int64_t, int64_t>, Values> held;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_PATCH_WARPPRODUCT_H
