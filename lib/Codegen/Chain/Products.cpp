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

Values Products::loadLhs(const SharedFactor &piece, int64_t shift,
                         int64_t depth) const {
  return piece.loadFragments(
      kernel, warp * kFragmentRows + shift, depth, [&](Index matrix) {
        return std::pair(mod(matrix, 2) * 8, floorDiv(matrix, 2) * (unit / 2));
      });
}

ArrayRef<Value> Products::getRegisters(const Factors &factors, int64_t part,
                                       int64_t depth) const {
  return ArrayRef((*factors.registers)[part])
      .slice((factors.lhsDepth + depth) / unit * kLhsRegisters, kLhsRegisters);
}

Values Products::loadRows(size_t stream, Index turn, int64_t depth,
                          int64_t shift) const {
  SharedFactor piece = streams.getPiece(stream, turn, 0, /*isDepthMajor=*/true);
  Values registers;
  for (int64_t done = 0; done < depth; done += unit)
    registers.append(loadLhs(piece, shift, done));
  return registers;
}

Values Products::multiplyByWarps(Values sums, const Factors &factors) const {
  auto getLhs = [&](int64_t part, int64_t depth) {
    if (factors.registers)
      return Values(getRegisters(factors, part, depth));
    return loadLhs(factors.lhs(part), 0, factors.lhsDepth + depth);
  };
  // One load serves two fragments of columns.
  auto loadRhs = [&](int64_t part, int64_t depth, int64_t column) {
    return factors.rhs(part).loadFragments(
        kernel, column, depth, [&](Index matrix) {
          return std::pair(floorDiv(matrix, 2) * 8,
                           mod(matrix, 2) * (unit / 2));
        });
  };
  for (ArrayRef<PartProduct> terms : listPartProducts(tiling.shape.parts))
    for (int64_t depth = 0; depth < factors.depth; depth += unit) {
      Registers lhs(kSplitParts), rhs;
      for (int64_t fragment = 0; fragment < factors.columns / kFragmentColumns;
           ++fragment) {
        if (fragment % 2 == 0)
          rhs.assign(kSplitParts, {});
        auto own = MutableArrayRef(sums).slice(fragment * kFragmentSums,
                                               kFragmentSums);
        for (auto [left, right] : terms) {
          if (lhs[left].empty())
            lhs[left] = getLhs(left, depth);
          if (rhs[right].empty())
            rhs[right] = loadRhs(right, depth, fragment * kFragmentColumns);
          llvm::copy(tile::ProductOp::create(
                         kernel, ValueRange(own).getTypes(), lhs[left],
                         ArrayRef(rhs[right]).slice(fragment % 2 * 2, 2), own,
                         /*rounds=*/false, getFormat(factors.product, 0),
                         getFormat(factors.product, 1))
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
    for (int64_t depth = 0; depth < factors.depth; depth += unit)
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
      kernel,
      kernel.getType<tile::SumsType>(sums.size(),
                                     sums.front().getType().isInteger()),
      sums);
  return tile::StartProductOp::create(
      kernel, start.getType(), start, factors.rhs(0).shared, lhs, rhs,
      uint32_t(factors.columns), getFormat(factors.product, 0),
      getFormat(factors.product, 1));
}

Sums Products::start(const Values &sums, const Factors &factors) const {
  // Sums that must be short start from nothing, and are added when they are
  // done.
  bool isFresh = sums.empty() || tiling.shape.getLongestSum();
  Values own = isFresh ? Values(factors.columns / 2,
                                kernel.zero(tiling.shape.chain.getSumType()))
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
  auto type = cast<tile::SumsType>(sums.pending.getType());
  Values values = tile::TakeSumsOp::create(kernel, type.getValueTypes(),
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
        {tiling.shape.chain.firsts[first],
         tiling.streams[lhs].isInHead() ? &head : nullptr,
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

void Products::awaitSecond(size_t second, Value count) const {
  size_t rhs = tiling.seconds[second];
  if (!tiling.streams[rhs].isShared)
    streams.getRing(rhs).await(streams.getTurn(rhs, count));
}

Sums Products::startSecond(size_t second, const Values &sums,
                           const Registers &lhs, Value count) const {
  size_t rhs = tiling.seconds[second];
  Index turn = streams.getTurn(rhs, count);

  return start(sums, {tiling.shape.chain.seconds[second], &lhs, nullptr,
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
