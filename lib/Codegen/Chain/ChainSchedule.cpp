//===- ChainSchedule.cpp - Products that feed products on chip ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Chain/Ranking.h"
#include "Chain/Walker.h"
#include "TensorCores/Split.h"

using namespace mlir;
using namespace mlir::wf;

static void setFlops(KernelBuilder &kernel, const Chain &chain) {
  AffineExpr count = kernel.getAffineConstantExpr(0);
  for (MatmulOp op : llvm::concat<const MatmulOp>(chain.firsts, chain.seconds))
    count = count + op.getProductShape().countProducts() * 2;
  if (chain.elementType.isF32())
    kernel.setFlops(count * kSplitProducts, kernel.getBF16Type());
  else
    kernel.setFlops(count, chain.elementType);
}

LogicalResult wf::emitSchedule(const PlacedFusion &placed, ChainAttr schedule) {
  const Chain &chain = *placed.analysis.getChain();
  ChainShape shape(chain, placed.program.getSymbols());
  ChainTiling tiling(shape, ChainPlan::get(schedule));
  FusionKernel emitter(placed, tiling.getWarps() * kWarpThreads);
  KernelBuilder &kernel = emitter.kernel;
  kernel.setBlocksPerSm(tiling.resident);
  setFlops(kernel, chain);
  SmallVector<Buffer *> outputs = emitter.addOutputs();
  Streams streams(emitter, tiling);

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
    streams.forEachTile(first, [&](const ChainTile &tile,
                                   const Values &counts) {
      auto [tiles, steps, lap] =
          Walker(emitter, tiling, streams, outputs, turns ? &*turns : nullptr,
                 warp, tile, {counts[0], counts[1], counts[2]})
              .walk();
      return Values{tiles, steps, lap};
    });
  };
  auto [loading, multiplying] = tiling.getTradedRegisters(streams.hasBoxes());
  emitRoles(kernel,
            {{tiling.getMultiplyingWarps(), multiplying, multiply},
             {kWarpgroupWarps, loading,
              [&](Index warp, Team team) { streams.load(warp, team); }}},
            tiling.getLaunchRegisters());
  emitter.launch();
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
