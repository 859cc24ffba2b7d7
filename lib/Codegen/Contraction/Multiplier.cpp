//===- Multiplier.cpp - Tensor-core instructions --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Multiplier.h"

#include "warpfold/Tile/TileOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::wf;

Multiplier::Multiplier(const Factor &image, const Factor &other, Index warp)
    : kernel(image.tiles.kernel), tiling(image.tiling), image(image),
      other(other), warp(warp), lane(mod(kernel.getThreadId(), kWarpThreads)),
      rowFragments(tiling.rows / tiling.rowWarps / kFragmentRows),
      columnFragments(tiling.columns / tiling.columnWarps / kFragmentColumns) {}

Values Multiplier::getZeros() const {
  return Values(tiling.getAccumulators(), kernel.real(kernel.getF32Type(), 0));
}

Index Multiplier::getRow(int64_t fragment) const {
  if (tiling.wgmma)
    return (floorDiv(warp, kWarpgroupWarps) * rowFragments + fragment) *
               kWarpgroupRows +
           mod(warp, kWarpgroupWarps) * kFragmentRows;
  return (floorDiv(warp, tiling.columnWarps) * rowFragments + fragment) *
         kFragmentRows;
}

Index Multiplier::getColumn(int64_t fragment) const {
  return (mod(warp, tiling.columnWarps) * columnFragments + fragment) *
         kFragmentColumns;
}

std::pair<Index, Index> Multiplier::locate(int64_t accumulator) const {
  int64_t fragment = accumulator / kFragmentSums;
  return {getRow(fragment / columnFragments) + floorDiv(lane, 4) +
              accumulator / 2 % 2 * 8,
          getColumn(fragment % columnFragments) + mod(lane, 4) * 2 +
              accumulator % 2};
}

//===----------------------------------------------------------------------===//
// mma.sync
//===----------------------------------------------------------------------===//

namespace {

/// Loads the registers of one factor. Each holds a matrix of 8 rows or columns
/// of the tile by 16 bytes of depth.
struct FragmentLoader {
  using Arrangement = SharedFactor::Arrangement;

  Values load(Index across, int64_t depth, Index group,
              Arrangement arrange) const;
  Value loadElements(Index across, Index depth, Index group) const;
  Value mask(Value vector, Index depth) const;

  /// Returns how deep the step is, without what pads it to whole instructions.
  int64_t getDepth() const {
    const Tiling &tiling = factor.tiling;
    return factor.geometry.sumsPixels() ? tiling.depth
                                        : tiling.getSlabs() * tiling.channels;
  }

  KernelBuilder &kernel;
  const Factor &factor;
  Value shared;
  Index base, lane;
  /// If given, its pixels that lie outside the gradient read as zero.
  std::optional<Index> maskedTile = std::nullopt;
};

} // namespace

Value FragmentLoader::mask(Value vector, Index depth) const {
  if (!maskedTile)
    return vector;
  int64_t count = factor.geometry.getVector() / 4;
  Type i32 = kernel.getI32Type();
  Value kept = kernel.integer(i32, 0);
  for (int64_t i = 0; i < count; ++i)
    kept = kernel.select(
        factor.tiles.locatePixel(*maskedTile, depth + mod(lane, 4) * count + i)
            .inside,
        kernel.integer(i32, int64_t(llvm::maxUIntN(32 / count * (i + 1)))),
        kept);
  return LLVM::BitcastOp::create(
      kernel, vector.getType(),
      arith::AndIOp::create(
          kernel, LLVM::BitcastOp::create(kernel, i32, vector), kept));
}

Value FragmentLoader::loadElements(Index across, Index depth,
                                   Index group) const {
  Type element = factor.geometry.elementType;
  int64_t count = factor.geometry.getVector() / 4;
  auto type = VectorType::get(count, element);
  depth = depth + mod(lane, 4) * count;
  auto locate = [&](int64_t i) {
    return base +
           factor.getAddress(across + floorDiv(lane, 4), depth + i, group);
  };
  auto emit = [&](Index address) {
    return kernel.emitAddress(factor.swizzle(address));
  };
  Values elements;
  if (count == 2 && locate(1) == locate(0) + 1 &&
      locate(0).getDivisor() % 2 == 0) {
    auto pair = vector::LoadOp::create(kernel, type, shared, emit(locate(0)));
    pair.setAlignment(sizeof(uint32_t));
    elements = Values(vector::ToElementsOp::create(kernel, pair).getResults());
  } else {
    for (int64_t i = 0; i < count; ++i)
      elements.push_back(
          memref::LoadOp::create(kernel, shared, emit(locate(i))));
  }
  for (auto [i, value] : llvm::enumerate(elements))
    value = kernel.select(Condition::less(depth + int64_t(i), getDepth()),
                          value, kernel.real(element, 0));
  return vector::FromElementsOp::create(kernel, type, elements);
}

Values FragmentLoader::load(Index across, int64_t depth, Index group,
                            Arrangement arrange) const {
  const Geometry &geometry = factor.geometry;
  int64_t count = geometry.getVector() / 4;
  auto type = VectorType::get(count, geometry.elementType);
  Values loaded;
  if (!factor.isPacked && (factor.isDepthMajor || count == 2))
    loaded = factor.at(shared, base, group)
                 .loadFragments(kernel, across, depth, arrange);
  return llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t matrix) {
    auto [sideways, along] = arrange(matrix);
    if (depth + along.getOffset() >= getDepth())
      return kernel.constant(kernel.getZeroAttr(type));
    return mask(loaded.empty()
                    ? loadElements(across + sideways, depth + along, group)
                    : loaded[matrix],
                depth + along);
  });
}

Values Multiplier::multiplyByWarps(Values sums, Value shared, Slots slots,
                                   Index pixelTile, bool rounds) const {
  const Geometry &geometry = tiling.geometry;
  int64_t vector = geometry.getVector(), unit = geometry.getDepthUnit();
  FragmentLoader lhs = {kernel, image, shared, slots.image, lane};
  FragmentLoader rhs = {kernel, other, shared, slots.other, lane};
  if (tiling.sumsOverhang())
    lhs.maskedTile = pixelTile;

  for (int64_t depth = 0; depth < tiling.depth; depth += unit) {
    DenseMap<std::pair<int64_t, Index>, Values> rows;
    Values pair;
    for (int64_t column = 0; column < columnFragments; ++column) {
      int64_t next = column + 1 < columnFragments ? kFragmentColumns : 0;
      if (column % 2 == 0)
        pair = rhs.load(getColumn(column), depth, 0, [&](Index matrix) {
          return std::pair(floorDiv(matrix, 2) * next, mod(matrix, 2) * vector);
        });
      Index group = floorDiv(getColumn(column), tiling.getColumnsPerGroup());
      for (int64_t row = 0; row < rowFragments; ++row) {
        Values &fragment = rows[{row, group}];
        if (fragment.empty())
          fragment = lhs.load(getRow(row), depth, group, [&](Index matrix) {
            return std::pair(mod(matrix, 2) * 8, floorDiv(matrix, 2) * vector);
          });
        auto own = MutableArrayRef(sums).slice(
            (row * columnFragments + column) * kFragmentSums, kFragmentSums);
        llvm::copy(tile::ProductOp::create(
                       kernel, ValueRange(own).getTypes(), fragment,
                       ArrayRef(pair).slice(column % 2 * 2, 2), own, rounds)
                       .getResults(),
                   own.begin());
      }
    }
  }
  return sums;
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

Value Multiplier::multiplyByWarpgroups(Value sums, Value shared,
                                       Slots slots) const {
  int64_t columns = tiling.getInstructionColumns();
  int64_t perRow = tiling.columns / columns;
  Values lhs, rhs;
  for (int64_t depth = 0; depth < tiling.depth;
       depth += tiling.geometry.getDepthUnit())
    for (int64_t part = 0; part < rowFragments * perRow; ++part) {
      Index row =
          getRow(part / perRow) - mod(warp, kWarpgroupWarps) * kFragmentRows;
      lhs.push_back(image.at(shared, slots.image)
                        .describe(kernel, row, kWarpgroupRows, depth));
      rhs.push_back(
          other.at(shared, slots.other)
              .describe(kernel, part % perRow * columns, columns, depth));
    }
  return tile::StartProductOp::create(kernel, sums.getType(), sums, shared, lhs,
                                      rhs, uint32_t(columns));
}
