//===- Products.cpp - A chain's products, by either instruction -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Chain/Products.h"

#include "Ops/Scalars.h"
#include "TensorCores/Split.h"

using namespace mlir;
using namespace mlir::wf;

/// The registers of a left factor for each unit of depth.
static constexpr int64_t kLhsRegisters = 4;

static std::pair<Index, Index> arrangeLhs(Index matrix) {
  return {mod(matrix, 2) * 8, floorDiv(matrix, 2) * 8};
}

static ArrayRef<Value> getRegisters(const Products::Factors &factors,
                                    int64_t part, int64_t depth) {
  return ArrayRef((*factors.registers)[part])
      .slice((factors.lhsDepth + depth) / kDepthUnit * kLhsRegisters,
             kLhsRegisters);
}

Values Products::loadRows(size_t stream, Index turn, int64_t depth,
                          int64_t shift) const {
  SharedFactor piece = streams.getPiece(stream, turn, 0, /*isDepthMajor=*/true);
  Values registers;
  for (int64_t done = 0; done < depth; done += kDepthUnit)
    registers.append(piece.loadFragments(kernel, warp * kFragmentRows + shift,
                                         done, arrangeLhs));
  return registers;
}

Values Products::multiplyByWarps(Values sums, const Factors &factors) const {
  auto loadLhs = [&](int64_t part, int64_t depth) {
    if (factors.registers)
      return Values(getRegisters(factors, part, depth));
    return factors.lhs(part).loadFragments(
        kernel, warp * kFragmentRows, factors.lhsDepth + depth, arrangeLhs);
  };
  // One load serves two fragments of columns.
  auto loadRhs = [&](int64_t part, int64_t depth, int64_t column) {
    return factors.rhs(part).loadFragments(
        kernel, column, depth, [](Index matrix) {
          return std::pair(floorDiv(matrix, 2) * 8, mod(matrix, 2) * 8);
        });
  };
  for (ArrayRef<PartProduct> terms : listPartProducts(tiling.shape.parts))
    for (int64_t depth = 0; depth < factors.depth; depth += kDepthUnit) {
      Registers lhs(kSplitParts), rhs;
      for (int64_t fragment = 0; fragment < factors.columns / kFragmentColumns;
           ++fragment) {
        if (fragment % 2 == 0)
          rhs.assign(kSplitParts, {});
        auto own = MutableArrayRef(sums).slice(fragment * kFragmentSums,
                                               kFragmentSums);
        for (auto [left, right] : terms) {
          if (lhs[left].empty())
            lhs[left] = loadLhs(left, depth);
          if (rhs[right].empty())
            rhs[right] = loadRhs(right, depth, fragment * kFragmentColumns);
          llvm::copy(tile::ProductOp::create(
                         kernel, ValueRange(own).getTypes(), lhs[left],
                         ArrayRef(rhs[right]).slice(fragment % 2 * 2, 2), own,
                         /*rounds=*/false, /*lhs_format=*/nullptr,
                         /*rhs_format=*/nullptr)
                         .getResults(),
                     own.begin());
        }
      }
    }
  return sums;
}

Value Products::multiplyByWarpgroups(const Values &sums,
                                     const Factors &factors) const {
  Index row = floorDiv(warp, kWarpgroupWarps) * kWarpgroupRows;
  Values lhs, rhs;
  for (ArrayRef<PartProduct> terms : listPartProducts(tiling.shape.parts))
    for (int64_t depth = 0; depth < factors.depth; depth += kDepthUnit)
      for (auto [left, right] : terms) {
        if (factors.registers)
          llvm::append_range(lhs, getRegisters(factors, left, depth));
        else
          lhs.push_back(factors.lhs(left).describe(kernel, row, kWarpgroupRows,
                                                   factors.lhsDepth + depth));
        rhs.push_back(
            factors.rhs(right).describe(kernel, 0, factors.columns, depth));
      }
  Value start = tile::PutSumsOp::create(
      kernel, kernel.getType<tile::SumsType>(sums.size()), sums);
  return tile::StartProductOp::create(
      kernel, start.getType(), start, factors.rhs(0).shared, lhs, rhs,
      uint32_t(factors.columns), /*lhs_format=*/nullptr,
      /*rhs_format=*/nullptr);
}

Sums Products::start(const Values &sums, const Factors &factors) const {
  // The products of parts start from nothing, and are added when they are done.
  bool isFresh = sums.empty() || tiling.shape.parts != 1;
  Values own =
      isFresh ? Values(factors.columns / 2, kernel.real(kernel.getF32Type(), 0))
              : sums;
  Values earlier = isFresh ? sums : Values();
  if (tiling.wgmma)
    return {earlier, multiplyByWarpgroups(own, factors)};
  own = multiplyByWarps(own, factors);
  for (auto [sum, before] : llvm::zip(own, earlier))
    sum = add(kernel, before, sum);
  return {own};
}

Values Products::finish(const Sums &sums, int64_t pending) const {
  if (!sums.pending)
    return sums.values;
  unsigned count = cast<tile::SumsType>(sums.pending.getType()).getCount();
  Values values = tile::TakeSumsOp::create(
                      kernel, SmallVector<Type>(count, kernel.getF32Type()),
                      sums.pending, uint32_t(pending))
                      .getResults();
  for (auto [sum, before] : llvm::zip(values, sums.values))
    sum = add(kernel, before, sum);
  return values;
}

void Products::awaitChunk(size_t first, Value count, int64_t chunk) const {
  auto [lhs, rhs] = tiling.firsts[first];
  if (!tiling.held)
    streams.getRing(lhs).await(streams.getTurn(lhs, count, chunk));
  streams.getRing(rhs).await(streams.getTurn(rhs, count, chunk));
}

void Products::releaseChunk(size_t first, Value count, int64_t chunk) const {
  auto [lhs, rhs] = tiling.firsts[first];
  if (!tiling.held)
    streams.getRing(lhs).release(streams.getTurn(lhs, count, chunk));
  if (!tiling.streams[rhs].isShared)
    streams.getRing(rhs).release(streams.getTurn(rhs, count, chunk));
}

Sums Products::startFirst(size_t first, Value held, Value count,
                          const Registers &head) const {
  auto [lhs, rhs] = tiling.firsts[first];
  Sums sums;
  for (int64_t chunk = 0; chunk < tiling.streams[rhs].chunks; ++chunk) {
    Values earlier = finish(sums, /*pending=*/0);
    if (chunk != 0)
      releaseChunk(first, count, chunk - 1);
    Index left = tiling.held ? streams.getTurn(lhs, held)
                             : streams.getTurn(lhs, count, chunk);
    Index right = streams.getTurn(rhs, count, chunk);
    if (chunk != 0)
      awaitChunk(first, count, chunk);
    int64_t done = chunk * tiling.depth;
    sums = start(
        earlier,
        {tiling.streams[lhs].isInHead() ? &head : nullptr,
         [&](int64_t part) {
           return streams.getPiece(lhs, left, part, /*isDepthMajor=*/true);
         },
         [&](int64_t part) {
           return streams.getPiece(rhs, right, part, /*isDepthMajor=*/true);
         },
         tiling.held ? done : 0,
         std::min(tiling.depth, tiling.shape.depths[first] - done),
         tiling.span});
  }
  return sums;
}

Values Products::finishFirst(size_t first, const Sums &sums, Value count,
                             int64_t pending) const {
  Values values = finish(sums, pending);
  releaseChunk(first, count,
               tiling.streams[tiling.firsts[first].second].chunks - 1);
  return values;
}

Sums Products::startSecond(size_t second, const Values &sums,
                           const Registers &lhs, Value count) const {
  size_t rhs = tiling.seconds[second];
  Index turn = streams.getTurn(rhs, count);
  if (!tiling.streams[rhs].isShared)
    streams.getRing(rhs).await(turn);
  return start(sums, {&lhs, nullptr,
                      [&](int64_t part) {
                        return streams.getPiece(
                            rhs, turn, part,
                            /*isDepthMajor=*/tiling.streams[rhs].kind ==
                                Stream::Kind::TransposedColumns);
                      },
                      0, tiling.span, tiling.getColumns(second)});
}

Values Products::finishSecond(size_t second, const Sums &sums,
                              Value count) const {
  Values values = finish(sums, /*pending=*/0);
  size_t rhs = tiling.seconds[second];
  streams.getRing(rhs).release(streams.getTurn(rhs, count));
  return values;
}
