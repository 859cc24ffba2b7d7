//===- ChainSchedule.cpp - Products that feed products on chip ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Chain/Ranking.h"
#include "Chain/Walker.h"
#include "Ops/Scalars.h"
#include "TensorCores/Split.h"

using namespace mlir;
using namespace mlir::wf;

static void setFlops(KernelBuilder &kernel, const Chain &chain) {
  AffineExpr count = kernel.getAffineConstantExpr(0);
  for (auto op :
       chain.firsts.front()->getBlock()->getOps<ContractionOpInterface>())
    count = count + op.getProductShape().countProducts() * 2;
  if (chain.elementType.isF32())
    kernel.setFlops(count * kSplitProducts, kernel.getBF16Type());
  else
    kernel.setFlops(count, chain.elementType);
}

/// Emits the kernel that adds the shares of a total in order.
static void emitSumOfShares(const PlacedFusion &placed,
                            const ChainTiling &tiling, size_t result,
                            const Storage &scratch) {
  constexpr int64_t kThreads = 128, kLoadsInFlight = 16;
  FusionKernel emitter(placed, kThreads);
  KernelBuilder &kernel = emitter.kernel;
  Operation *total = tiling.shape.chain.total;
  Point parts = kernel.getExtents(total->getOperand(0));
  Index shares = Streams::countShares(tiling, parts),
        size = product(ArrayRef(parts).drop_front());
  Buffer &input = kernel.addInput(scratch, total->getOperand(0).getType());
  Value stored = tiling.shape.chain.results[result].value;
  Buffer &output = emitter.addOutput(result, stored.getType());
  Value zero = kernel.real(kernel.getF32Type(), 0);
  kernel.spreadOverThreads(size, [&](Index id) {
    auto addShares = [&](Index batch, Values sum) {
      for (int64_t i = 0; i < kLoadsInFlight; ++i) {
        Index share = batch * kLoadsInFlight + i;
        Value part =
            input.loadAt(minimum(share, shares - 1) * size + id).front();
        sum[0] = add(kernel, sum[0],
                     kernel.select(Condition::less(share, shares), part, zero));
      }
      return sum;
    };
    Point extents = kernel.getExtents(stored);
    Point point = getBroadcastPoint(delinearize(id, extents), extents);
    emitter.evaluator.provide(
        total->getResult(0), point,
        kernel.loop(ceilDiv(shares, kLoadsInFlight), {zero}, addShares)
            .front());
    output.storeAt(id, emitter.evaluator.evaluate(stored, point));
  });
  emitter.launch("shares", total->getResultTypes(), stored.getType());
}

/// Copies the shape's vectors to `copies`, from which the maps read them after
/// the next barrier.
static void holdVectors(FusionKernel &emitter, const ChainTiling &tiling,
                        std::deque<Buffer> &copies) {
  KernelBuilder &kernel = emitter.kernel;
  for (auto [input, offset] :
       llvm::zip_equal(tiling.shape.vectors, tiling.vectors)) {
    auto type = cast<ShapedType>(input.getType());
    Type element = type.getElementType();
    Buffer &copy = copies.emplace_back(
        kernel, kernel.viewShared(element, offset, countBytes(type)), element,
        Layout::rowMajor(kernel.getExtents(type)), kVectorBytes);
    Shape run(type.getRank(), 1);
    run.back() = copy.getVectorWidth();
    kernel.distribute(type.getNumElements() / run.back(), [&](Index item) {
      Point first(type.getRank());
      first.back() = item * run.back();
      emitter.computeTile(input, &copy, first, run);
    });
    emitter.evaluator.bind(input, copy);
  }
}

LogicalResult wf::emitSchedule(const PlacedFusion &placed, ChainAttr schedule) {
  const Chain &chain = *placed.analysis.getChain();
  ChainShape shape(chain, placed.program.getSymbols());
  ChainTiling tiling(shape, ChainPlan::get(schedule));
  Storage scratch;
  if (chain.total) {
    Point parts =
        placed.program.getExtents(chain.total->getOperand(0).getType());
    parts.front() = Streams::countShares(tiling, parts);
    scratch = placed.program.allocate(chain.total->getOperand(0).getType(),
                                      product(parts));
  }
  std::optional<Storage> counters;
  if (tiling.draws && tiling.getNumTiles() > tiling.blocks)
    counters = getTileCounters(placed.program, chain.firsts.front()->getLoc());
  FusionKernel emitter(placed, tiling.getWarps() * kWarpThreads);
  KernelBuilder &kernel = emitter.kernel;
  kernel.setBlocksPerSm(tiling.resident);
  setFlops(kernel, chain);
  SmallVector<Buffer *> outputs;
  for (auto [i, result] : llvm::enumerate(chain.results))
    outputs.push_back(
        result.source == Chain::Source::Total
            ? &kernel.addOutput(scratch, chain.total->getOperand(0).getType())
            : &emitter.addOutput(i, emitter.fusion.getResult(i).getType()));
  Streams streams(emitter, tiling, placed.isBackwards, counters);

  std::deque<Buffer> vectors;
  holdVectors(emitter, tiling, vectors);

  // A warpgroup waits at its own slot, which the one before it fills.
  std::optional<Ring> turns;
  int64_t warpgroups = tiling.rows / kWarpgroupRows;
  if (tiling.alternates)
    turns.emplace(kernel, tiling.turns, warpgroups, kWarpgroupWarps,
                  /*consumers=*/0);
  streams.initialize(turns ? Values{*turns} : Values());

  auto multiply = [&](Index warp, Team team) {
    if (turns)
      kernel.when(Condition::less(warp, kWarpgroupWarps) &&
                      Condition::less(mod(team.member, kWarpThreads), 1),
                  [&] { turns->commit(0); });
    Values first = {streams.getFirstCount(tiling.held),
                    streams.getFirstCount(tiling.stages),
                    kernel.integer(kernel.getI32Type(), 0)};
    if (tiling.holdsTotal())
      first.append(tiling.span / 2, kernel.real(kernel.getF32Type(), 0));
    streams.forEachTile(/*dealers=*/{}, first,
                        [&](const ChainTile &tile, const Values &counts) {
                          auto [tiles, steps, lap, total] =
                              Walker(emitter, tiling, streams, outputs,
                                     turns ? &*turns : nullptr, warp, tile,
                                     {counts[0], counts[1], counts[2],
                                      Values(llvm::drop_begin(counts, 3))})
                                  .walk();
                          total.insert(total.begin(), {tiles, steps, lap});
                          return total;
                        });
  };
  auto [loading, multiplying] = tiling.getTradedRegisters(streams.hasBoxes());
  emitRoles(kernel,
            {{tiling.getMultiplyingWarps(), multiplying, multiply},
             {kWarpgroupWarps, loading,
              [&](Index warp, Team team) { streams.load(warp, team); }}},
            tiling.getLaunchRegisters());
  emitter.launch();
  for (auto [i, result] : llvm::enumerate(chain.results))
    if (result.source == Chain::Source::Total)
      emitSumOfShares(placed, tiling, i, scratch);
  return success();
}

Estimator wf::getEstimator(const FusionAnalysis &analysis, ChainAttr schedule) {
  return [chain = *analysis.getChain(),
          plan = ChainPlan::get(schedule)](const Machine &machine) {
    ChainShape shape(chain,
                     getTypicalSymbols(getSymbols(chain.firsts.front())));
    return estimateTime(ChainTiling(shape, plan), machine);
  };
}

StringRef wf::findFault(const FusionAnalysis &analysis, ChainAttr schedule) {
  if (!analysis.getChain())
    return "its ops are not a chain of products";
  return ChainTiling::findFault(
      ChainShape(*analysis.getChain(), getSymbols(analysis.getFusion())),
      ChainPlan::get(schedule));
}
