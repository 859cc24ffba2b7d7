//===- Multiplier.cpp - Tensor-core instructions --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Multiplier.h"

#include "Ops/Scalars.h"
#include "warpfold/Tile/TileOps.h"

using namespace mlir;
using namespace mlir::wf;

Multiplier::Multiplier(const Factor &image, const Factor &other, Index warp)
    : kernel(image.tiles.kernel), tiling(image.tiling), image(image),
      other(other), warp(warp), lane(mod(kernel.getThreadId(), kWarpThreads)),
      rowFragments(tiling.getRowFragments()),
      columnFragments(tiling.columns / tiling.columnWarps / kFragmentColumns) {}

Values Multiplier::getZeros() const {
  return Values(tiling.getAccumulators(),
                kernel.zero(tiling.geometry.getSumType()));
}

Index Multiplier::getRow(int64_t fragment) const {
  // Each fragment then lies one row of the patch below the one before.
  if (tiling.slides)
    return warp * rowFragments * kFragmentRows + fragment * 8;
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
              accumulator / 2 % 2 * getRowGap(),
          getColumn(fragment % columnFragments) + mod(lane, 4) * 2 +
              accumulator % 2};
}

Values Multiplier::multiply(Values sums, Slots slots, Index pixelTile,
                            bool rounds) const {
  FragmentLoader lhs = {image, slots.image};
  if (tiling.sumsOverhang())
    lhs.maskedTile = pixelTile;
  int64_t run = tiling.geometry.splitUnits * tiling.geometry.getDepthUnit();
  switch (tiling.geometry.arithmetic) {
  case Geometry::Arithmetic::Native:
    if (!tiling.geometry.promotesSums())
      multiplyByWarps(sums, lhs, slots, 0, tiling.depth, rounds);
    else
      multiplyAndPromote(sums, lhs, slots, run);
    break;
  case Geometry::Arithmetic::Split:
    for (int64_t begin = 0; begin < tiling.depth; begin += run) {
      int64_t end = std::min(begin + run, tiling.depth);
      if (tiling.wgmma)
        multiplyPartsByWarpgroups(sums, lhs, slots, begin, end);
      else
        multiplyPartsByWarps(sums, lhs, slots, begin, end);
    }
    break;
  case Geometry::Arithmetic::Scalar:
    multiplyByThreads(sums, lhs, slots);
    break;
  }
  return sums;
}

void Multiplier::multiplyAndPromote(Values &sums, const FragmentLoader &lhs,
                                    Slots slots, int64_t run) const {
  auto promote = [&](Values total, ValueRange partial) {
    for (auto [sum, part] : llvm::zip_equal(total, partial))
      sum = add(kernel, sum, part);
    return total;
  };
  if (!tiling.wgmma) {
    for (int64_t begin = 0; begin < tiling.depth; begin += run) {
      Values partial = getZeros();
      multiplyByWarps(partial, lhs, slots, begin,
                      std::min(begin + run, tiling.depth), /*rounds=*/false);
      sums = promote(sums, partial);
    }
    return;
  }
  auto addRun = [&](const Values &total, Index begin, int64_t length) {
    Value zeros = tile::ZerosOp::create(
        kernel, kernel.getType<tile::SumsType>(total.size()));
    return promote(
        total, tile::TakeSumsOp::create(kernel, ValueRange(total).getTypes(),
                                        start(zeros, slots, begin, length))
                   .getResults());
  };
  // Were the runs unrolled, ptxas would put off their additions and spill.
  sums =
      kernel.loop(tiling.depth / run, sums, [&](Index i, const Values &total) {
        return addRun(total, i * run, run);
      });
  if (int64_t rest = tiling.depth % run)
    sums = addRun(sums, tiling.depth - rest, rest);
}

void Multiplier::multiplyByThreads(Values &sums, const FragmentLoader &lhs,
                                   Slots slots) const {
  FragmentLoader rhs = {other, slots.other};
  sums = kernel.loop(lhs.getDepth(), sums, [&](Index depth, Values carried) {
    DenseMap<std::pair<Index, Index>, Value> rows;
    DenseMap<Index, Value> columns;
    for (auto [i, sum] : llvm::enumerate(carried)) {
      auto [row, column] = locate(int64_t(i));
      Index group = getGroup(int64_t(i) / kFragmentSums % columnFragments);
      Value &left = rows[{row, group}], &right = columns[column];
      if (!left)
        left = lhs.loadElement(row, depth, group);
      if (!right)
        right = rhs.loadElement(column, depth, 0);
      sum = multiplyAdd(kernel, left, right, sum);
    }
    return carried;
  });
}

//===----------------------------------------------------------------------===//
// mma.sync
//===----------------------------------------------------------------------===//

static void addProduct(KernelBuilder &kernel, const Geometry &geometry,
                       MutableArrayRef<Value> sums, ArrayRef<Value> lhs,
                       ArrayRef<Value> pair, int64_t column,
                       bool rounds = false) {
  llvm::copy(tile::ProductOp::create(kernel, ValueRange(sums).getTypes(), lhs,
                                     pair.slice(column % 2 * 2, 2), sums,
                                     rounds, getFormat(geometry.op, 0),
                                     getFormat(geometry.op, 1))
                 .getResults(),
             sums.begin());
}

void Multiplier::multiplyByWarps(Values &sums, const FragmentLoader &lhs,
                                 Slots slots, int64_t begin, int64_t end,
                                 bool rounds) const {
  FragmentLoader rhs = {other, slots.other};
  for (int64_t depth = begin; depth < end;
       depth += tiling.geometry.getDepthUnit()) {
    DenseMap<std::pair<int64_t, Index>, Values> rows;
    Values pair;
    for (int64_t column = 0; column < columnFragments; ++column) {
      if (column % 2 == 0)
        pair = rhs.loadColumns(getColumn(column), depth,
                               column + 1 < columnFragments);
      for (int64_t row = 0; row < rowFragments; ++row) {
        Values &fragment = rows[{row, getGroup(column)}];
        if (fragment.empty())
          fragment = lhs.loadRows(getRow(row), depth, getGroup(column));
        addProduct(kernel, tiling.geometry,
                   MutableArrayRef(sums).slice(
                       (row * columnFragments + column) * kFragmentSums,
                       kFragmentSums),
                   fragment, pair, column, rounds);
      }
    }
  }
}

/// Takes the depth from `begin` to `end`.
void Multiplier::multiplyPartsByWarps(Values &sums, const FragmentLoader &lhs,
                                      Slots slots, int64_t begin,
                                      int64_t end) const {
  int64_t unit = tiling.geometry.getDepthUnit();
  DenseMap<std::tuple<int64_t, Index, int64_t>,
           SmallVector<Values, kSplitParts>>
      rows;
  DenseMap<std::pair<int64_t, int64_t>, Values> pairs;
  for (int64_t column = 0; column < columnFragments; ++column) {
    if (column % 2 == 0)
      pairs.clear();
    for (int64_t row = 0; row < rowFragments; ++row) {
      Values partial(kFragmentSums, kernel.real(kernel.getF32Type(), 0));
      for (ArrayRef<PartProduct> terms : listPartProducts(kSplitParts))
        for (int64_t depth = begin; depth < end; depth += unit)
          for (auto [left, right] : terms) {
            auto &parts = rows[{row, getGroup(column), depth}];
            if (parts.empty())
              parts = lhs.splitRows(getRow(row), depth, getGroup(column));
            Values &pair = pairs[{right, depth}];
            if (pair.empty())
              pair =
                  FragmentLoader{other, slots.other +
                                            right * other.panel.getPartPitch()}
                      .loadColumns(getColumn(column), depth,
                                   column + 1 < columnFragments);
            addProduct(kernel, tiling.geometry, partial, parts[left], pair,
                       column);
          }
      for (auto [sum, part] :
           llvm::zip(llvm::drop_begin(sums, (row * columnFragments + column) *
                                                kFragmentSums),
                     partial))
        sum = add(kernel, sum, part);
    }
  }
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

/// While one warpgroup splits and adds, the tensor cores work for the others.
void Multiplier::multiplyPartsByWarpgroups(Values &sums,
                                           const FragmentLoader &lhs,
                                           Slots slots, int64_t begin,
                                           int64_t end) const {
  int64_t unit = tiling.geometry.getDepthUnit(), count = tiling.columns / 2;
  for (int64_t row = 0; row < rowFragments; ++row) {
    SmallVector<SmallVector<Values, kSplitParts>, 2> parts;
    for (int64_t depth = begin; depth < end; depth += unit)
      parts.push_back(lhs.splitRows(getRow(row), depth, 0));
    Values registers, matrices;
    for (ArrayRef<PartProduct> terms : listPartProducts(kSplitParts))
      for (int64_t depth = begin; depth < end; depth += unit)
        for (auto [left, right] : terms) {
          registers.append(parts[(depth - begin) / unit][left]);
          matrices.push_back(
              other.at(slots.other + right * other.panel.getPartPitch())
                  .describe(kernel, 0, tiling.columns, depth));
        }
    Value partial =
        tile::ZerosOp::create(kernel, kernel.getType<tile::SumsType>(count));
    partial = tile::StartProductOp::create(
        kernel, partial.getType(), partial, other.shared, registers, matrices,
        uint32_t(tiling.columns), /*lhs_format=*/nullptr,
        /*rhs_format=*/nullptr);
    auto taken = tile::TakeSumsOp::create(
        kernel, SmallVector<Type>(count, kernel.getF32Type()), partial);
    for (auto [sum, part] :
         llvm::zip(llvm::drop_begin(sums, row * count), taken.getResults()))
      sum = add(kernel, sum, part);
  }
}

Value Multiplier::start(Value sums, Slots slots, Index begin,
                        int64_t length) const {
  int64_t columns = tiling.getInstructionColumns();
  int64_t perRow = tiling.columns / columns;
  Values lhs, rhs;
  for (int64_t done = 0; done < length; done += tiling.geometry.getDepthUnit())
    for (int64_t part = 0; part < rowFragments * perRow; ++part) {
      Index depth = begin + done;
      Index row =
          getRow(part / perRow) - mod(warp, kWarpgroupWarps) * kFragmentRows;
      lhs.push_back(
          image.at(slots.image).describe(kernel, row, kWarpgroupRows, depth));
      rhs.push_back(
          other.at(slots.other)
              .describe(kernel, part % perRow * columns, columns, depth));
    }
  return tile::StartProductOp::create(
      kernel, sums.getType(), sums, image.shared, lhs, rhs, uint32_t(columns),
      getFormat(tiling.geometry.op, 0), getFormat(tiling.geometry.op, 1));
}

Value Multiplier::startStep(Value sums, Slots slots,
                            function_ref<void()> whenAlone) const {
  if (tiling.slides)
    return slide(sums, slots, whenAlone);
  if (tiling.isPacked())
    return startPacked(sums, slots, whenAlone);

  // A warp can be only a few products ahead of the tensor cores. So a long step
  // would be nearly done by the time that all of it had been started.
  constexpr int64_t kFirstUnits = 6, kLongUnits = 16;
  int64_t unit = tiling.geometry.getDepthUnit();
  int64_t first =
      tiling.depth > kLongUnits * unit ? kFirstUnits * unit : tiling.depth;
  sums = start(sums, slots, 0, first);
  tile::AwaitProductsOp::create(kernel, 1);
  whenAlone();
  return first == tiling.depth
             ? sums
             : start(sums, slots, first, tiling.depth - first);
}

/// No descriptor can walk a packed halo, so its rows go through registers.
Value Multiplier::startPacked(Value sums, Slots slots,
                              function_ref<void()> whenAlone) const {
  const Geometry &geometry = tiling.geometry;
  int64_t unit = geometry.getDepthUnit(), run = Tiling::kPackedUnits * unit;
  for (int64_t begin = 0; begin < tiling.depth; begin += run) {
    Values lhs, rhs;
    for (int64_t depth = begin; depth < std::min(begin + run, tiling.depth);
         depth += unit) {
      for (int64_t row = 0; row < rowFragments; ++row)
        lhs.append(
            FragmentLoader{image, slots.image}.loadRows(getRow(row), depth, 0));
      rhs.append(
          rowFragments,
          other.at(slots.other).describe(kernel, 0, tiling.columns, depth));
    }
    sums = startRegisters(sums, lhs, rhs, begin == 0 ? whenAlone : nullptr);
  }
  return sums;
}

/// Runs any `whenAlone` first, as ptxas lets no branch pass while products read
/// registers. On return, all earlier products have read theirs.
Value Multiplier::startRegisters(Value sums, ValueRange lhs, ValueRange rhs,
                                 function_ref<void()> whenAlone) const {
  if (whenAlone) {
    tile::AwaitProductsOp::create(kernel, 0);
    whenAlone();
  }
  sums = tile::StartProductOp::create(
      kernel, sums.getType(), sums, image.shared, lhs, rhs,
      uint32_t(tiling.columns), getFormat(tiling.geometry.op, 0),
      getFormat(tiling.geometry.op, 1));
  tile::AwaitProductsOp::create(kernel, 1);
  return sums;
}

/// With few columns, `wgmma` would be bound by reading its rows from shared
/// memory again for each tap.
Value Multiplier::slide(Value sums, Slots slots,
                        function_ref<void()> whenAlone) const {
  const Geometry &geometry = tiling.geometry;
  int64_t taps = geometry.axes.end()[-2].numTaps;
  int64_t run = geometry.axes.back().numTaps * tiling.channels;
  for (int64_t outer = 0; outer < tiling.depth; outer += taps * run)
    for (int64_t depth = outer; depth < outer + run;
         depth += geometry.getDepthUnit()) {
      SmallVector<Values> fragments;
      for (int64_t i = 0; i < tiling.getSlidingFragments(); ++i) {
        int64_t row = std::min(i, rowFragments - 1);
        fragments.push_back(
            image.at(slots.image)
                .loadFragments(kernel, getRow(row), depth + (i - row) * run,
                               [&](Index matrix) {
                                 return std::pair(mod(matrix, 2) * getRowGap(),
                                                  floorDiv(matrix, 2) *
                                                      geometry.getVector());
                               }));
      }

      Values lhs, rhs;
      for (int64_t tap = 0; tap < taps; ++tap) {
        Value matrix =
            other.at(slots.other)
                .describe(kernel, 0, tiling.columns, depth + tap * run);
        rhs.append(rowFragments, matrix);
        for (const Values &fragment :
             ArrayRef(fragments).slice(tap, rowFragments))
          lhs.append(fragment);
      }
      sums = startRegisters(sums, lhs, rhs, depth == 0 ? whenAlone : nullptr);
    }
  return sums;
}
