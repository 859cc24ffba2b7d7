//===- WarpProduct.cpp - A warp's product of padded rows ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Patch/WarpProduct.h"

#include "Patch/PatchTiling.h"

#include "warpfold/Tile/TileOps.h"

#include <numeric>

using namespace mlir;
using namespace mlir::wf;

/// Returns how many fragments of columns give a thread one run of channels.
static int64_t getGroup(int64_t columns) {
  return std::gcd(columns / kFragmentColumns, kPatchVector / 2);
}

WarpProduct::WarpProduct(KernelBuilder &kernel, const Buffer &image,
                         const Buffer &filter, int64_t depth, int64_t columns,
                         Index firstColumn)
    : kernel(kernel), image(image), filter(filter), depth(depth),
      columns(columns), firstColumn(firstColumn),
      lane(mod(kernel.getThreadId(), kWarpThreads)) {}

Index WarpProduct::getChannel(Index row, int64_t columns) {
  int64_t group = getGroup(columns);
  Point digits = delinearize(row, {columns, group, 4, 2});
  return ((digits[0] * 4 + digits[2]) * group + digits[1]) * 2 + digits[3];
}

Values WarpProduct::getZeros() const {
  return Values(columns / 2, kernel.zero(kernel.getF32Type()));
}

Values WarpProduct::load(const Buffer &buffer, Index row, Index depth) const {
  auto type = VectorType::get(2, buffer.getElementType());
  return tile::FragmentOp::create(
             kernel, SmallVector<Type>(4, type), buffer.getMemref(),
             kernel.emitAddress(buffer.getAddress({row, depth})),
             /*transposed=*/false)
      .getResults();
}

Values WarpProduct::loadFilter(int64_t column, int64_t step) const {
  if (auto found = held.find({column, step}); found != held.end())
    return found->second;
  return load(filter,
              firstColumn + column + floorDiv(lane, 16) * 8 + mod(lane, 8),
              step + mod(floorDiv(lane, 8), 2) * kPatchVector);
}

void WarpProduct::holdFilter() {
  for (int64_t step = 0; step < depth; step += kPatchDepth)
    for (int64_t column = 0; column < columns; column += 2 * kFragmentColumns) {
      Values pair = loadFilter(column, step);
      held[{column, step}] = pair;
    }
}

Values WarpProduct::multiply(Values sums, ArrayRef<Index> rows) const {
  for (int64_t step = 0; step < depth; step += kPatchDepth) {
    auto fragments = llvm::map_to_vector(rows, [&](Index row) {
      return load(image, row + mod(lane, 16),
                  step + floorDiv(lane, 16) * kPatchVector);
    });
    Values pair;
    for (int64_t column = 0; column < columns; column += kFragmentColumns) {
      int64_t half = column / kFragmentColumns % 2;
      if (half == 0)
        pair = loadFilter(column, step);
      for (auto [i, fragment] : llvm::enumerate(fragments)) {
        auto own = MutableArrayRef(sums).slice((i * columns + column) / 2,
                                               kFragmentSums);
        llvm::copy(tile::ProductOp::create(
                       kernel, ValueRange(own).getTypes(), fragment,
                       ArrayRef(pair).slice(half * 2, 2), own, /*rounds=*/false,
                       /*lhs_format=*/nullptr, /*rhs_format=*/nullptr)
                       .getResults(),
                   own.begin());
      }
    }
  }
  return sums;
}

SmallVector<Index> WarpProduct::listChannels() const {
  int64_t run = 2 * getGroup(columns);
  return llvm::map_to_vector(llvm::seq(columns / 4), [&](int64_t i) {
    return firstColumn + (i / run * 4 + mod(lane, 4)) * run + i % run;
  });
}

void WarpProduct::forEachRow(
    ArrayRef<Value> sums, Index row,
    function_ref<void(Index, ArrayRef<Value>)> visit) const {
  for (int64_t half : {0, 1})
    visit(row + floorDiv(lane, 4) + half * 8,
          llvm::map_to_vector(llvm::seq(columns / 4), [&](int64_t i) {
            return sums[i / 2 * kFragmentSums + half * 2 + i % 2];
          }));
}
