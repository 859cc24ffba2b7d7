//===- MultistagePipeline.cpp - The contraction pipeline of sm_80 ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Pipelines.h"

using namespace mlir;
using namespace mlir::wf;

void wf::emitMultistagePipeline(ContractionKernel &parts) {
  KernelBuilder &kernel = parts.kernel;
  const Tiling &tiling = parts.tiling;
  Team everyone = {kernel.getThreadId(), tiling.getWarps() * kWarpThreads};
  Multiplier multiplier(*parts.image, *parts.other,
                        floorDiv(everyone.member, kWarpThreads));
  if (std::optional<Ring> tickets = parts.queue.share(everyone.size))
    tile::InitRingsOp::create(kernel, Value(*tickets), ValueRange());

  if (tiling.resident) {
    Tile first = parts.tiles.getFirst();
    kernel.loop(first.numSteps, {}, [&](Index step, const Values &) {
      gatherPanel(*parts.other, first, step, parts.getSlots(0, step).other,
                  everyone);
      return Values();
    });
  }

  int64_t ahead = tiling.stages - 1;
  parts.forEachTile(everyone, {}, [&](const Tile &tile, const Values &) {
    // A group is committed even if it is empty, so that waits can count them.
    auto load = [&](Index step) {
      kernel.when(Condition::less(step, tile.numSteps), [&] {
        Slots slots = parts.getSlots(mod(step, tiling.stages), step);
        parts.gather(*parts.image, tile, step, slots.image, everyone);
        if (!tiling.resident)
          gatherPanel(*parts.other, tile, step, slots.other, everyone);
      });
      tile::CommitCopiesOp::create(kernel);
    };
    kernel.loop(ahead - 1, {}, [&](Index step, const Values &) {
      load(step);
      return Values();
    });
    load(ahead - 1);

    Values sums = kernel.loop(
        tile.numSteps, multiplier.getZeros(), [&](Index step, Values carried) {
          tile::AwaitCopiesOp::create(kernel, uint32_t(ahead - 1));
          kernel.barrier();
          load(step + ahead);
          Slots slots = parts.getSlots(mod(step, tiling.stages), step);
          if (tiling.geometry.mapsImage()) {
            parts.map(tile, step, slots.image, everyone);
            kernel.barrier();
          }
          return multiplier.multiply(std::move(carried), slots,
                                     parts.tiles.getPixelTile(tile, step),
                                     /*rounds=*/true);
        });
    kernel.barrier();

    if (!tiling.finishers) {
      parts.finishInPlace(tile, multiplier, sums);
      return Values();
    }
    SharedSums(parts.tiles).put(multiplier, sums);
    kernel.barrier();
    parts.finishShared(tile, everyone,
                       [](Index, function_ref<void()> drain) { drain(); });
    kernel.barrier();
    return Values();
  });
}
