//===- Projection.cpp - Attention that projects its own tokens ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Chain/Projection.h"

#include "Ops/Scalars.h"
#include "Ops/Views.h"
#include "TensorCores/Split.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::wf;

Point wf::traceToProjection(const SymbolicExtents &sizes, const Chain &chain,
                            Value factor, const Point &point) {
  SmallVector<Point> points = {point};
  while (factor != chain.projected)
    factor = traceView(sizes, factor, points);
  return points.front();
}

int64_t wf::countHeads(const Chain &chain) {
  std::array attended = chain.getAttended();
  int64_t widths = 0;
  for (Value factor : attended)
    widths += getShape(factor).back();
  int64_t heads = getShape(chain.projected).back() / widths;
  if (heads < 1 || getExtent(attended[0], 1) != getExtent(attended[1], 1))
    return 0;

  // These indices are only compared, so any value can stand for their unknowns.
  IndexContext context;
  SmallVector<SymbolAttr> symbols = getSymbols(chain.projection);
  SymbolicExtents sizes(context, symbols,
                        SmallVector<Value>(symbols.size(), chain.projected));
  auto anyBelow = [&](Index extent) {
    return extent == 1 ? 0 : context.getOpaqueBelow(chain.projected, extent);
  };
  Point extents = sizes.get(attended[0].getType());
  Index matrix = anyBelow(extents[0]), row = anyBelow(extents[1]);
  Index token =
      traceToProjection(sizes, chain, attended[0], {matrix, row, 0})[0];
  for (Value factor : attended) {
    Index column = anyBelow(getShape(factor).back());
    Index first =
        traceToProjection(sizes, chain, factor, {mod(matrix, heads), 0, 0})[1];
    if (traceToProjection(sizes, chain, factor, {matrix, row, column}) !=
        Point{token, first + column})
      return 0;
  }
  return heads;
}

Registers wf::project(const FusionKernel &emitter, const ChainTiling &tiling,
                      const Streams &streams, Index warp, const ChainTile &tile,
                      Value count) {
  const Chain &chain = tiling.shape.chain;
  KernelBuilder &kernel = emitter.evaluator.getKernel();
  Products products(kernel, tiling, streams, warp);
  size_t tokens = tiling.firsts.front().first;
  int64_t depth = tiling.streams[tokens].width;
  Index turn = streams.getHeadTurn(tokens, tile);
  streams.getRing(tokens).await(turn);
  Registers lhs = {products.loadRows(tokens, turn, depth)};
  streams.getRing(tokens).release(turn);

  std::array attended = chain.getAttended();
  SmallVector<Sums, 3> started;
  for (size_t i = 0; i < attended.size(); ++i)
    streams.getRing(tokens + 1 + i).await(0);
  for (auto [i, factor] : llvm::enumerate(attended)) {
    auto piece = [&](int64_t) {
      return streams.getPiece(
          tokens + 1 + i, 0, 0,
          /*isDepthMajor=*/MatmulOp(chain.projection).getTransposeRhs());
    };
    started.push_back(
        products.start({}, {chain.projection, &lhs, nullptr, piece, 0, depth,
                            getShape(factor).back()}));
  }
  auto sums = llvm::map_to_vector(started, [&](const Sums &each) {
    return products.finish(each, /*pending=*/0);
  });

  Index lane = mod(kernel.getThreadId(), kWarpThreads);
  auto locate = [&](int64_t element) {
    return std::pair(warp * kFragmentRows + floorDiv(lane, 4) +
                         element / 2 % 2 * 8,
                     element / kFragmentSums * kFragmentColumns +
                         mod(lane, 4) * 2 + element % 2);
  };
  auto applyMaps = [&](size_t i) {
    Values values = roundInPairs(kernel, sums[i], chain.elementType);
    // Both rows may be confined to the same, so they must not share an
    // evaluator.
    for (int64_t half : {0, 1}) {
      Evaluator evaluator = emitter.evaluator;
      auto own = llvm::filter_to_vector(
          llvm::seq(std::ssize(values)),
          [&](int64_t element) { return element / 2 % 2 == half; });
      Point start = traceToProjection(
          kernel.getSizes(), chain, attended[i],
          {tile.matrix, confine(locate(own.front()).first, streams.rows), 0});
      auto points = llvm::map_to_vector(own, [&](int64_t element) {
        Point point = {start[0], start[1] + locate(element).second};
        evaluator.provide(chain.projection->getResult(0), point,
                          values[element]);
        return point;
      });
      for (auto [element, value] :
           llvm::zip_equal(own, evaluator.evaluate(chain.projected, points)))
        values[element] = value;
    }
    return packParts(kernel, values);
  };
  for (auto [i, stream] : {std::pair(1, tiling.firsts.front().second),
                           {2, tiling.seconds.front()}}) {
    Values pairs = applyMaps(i).front();
    Index slot = streams.getTurn(stream, count);
    SharedFactor piece =
        streams.getPiece(stream, slot, 0, /*isDepthMajor=*/true);
    streams.getRing(stream).acquire(slot);
    for (auto [number, pair] : llvm::enumerate(pairs)) {
      auto [row, column] = locate(2 * int64_t(number));
      // What lies past the last token is multiplied by zero, and must be
      // finite.
      Value kept = kernel.select(Condition::less(row, streams.rows), pair,
                                 kernel.zero(pair.getType()));
      Value address = kernel.emitAddress(
          piece.panel.swizzle(kernel, piece.base + piece.locate(row, column)));
      kernel.when(Condition::less(row, tiling.span), [&] {
        vector::StoreOp::create(kernel, kept, piece.shared, address)
            .setAlignment(2 * piece.panel.elementBytes);
      });
    }
    streams.getRing(stream).commit(slot);
  }
  return applyMaps(0);
}
