//===- TileReducer.cpp - Reducing the pixels of a tile --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/TileReducer.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace mlir::wf;

Partial TileReducer::start() const {
  return Partial::getEmpty(tiles.kernel, tiles.geometry.reduction,
                           kVectorBytes / tiles.geometry.resultBytes);
}

void TileReducer::store(Partial partial, const Tile &tile, Team team) const {
  KernelBuilder &kernel = tiles.kernel;
  int64_t width = kVectorBytes / tiles.geometry.resultBytes;
  int64_t vectors = tiles.tiling.columns / width;
  int64_t threads = tiles.tiling.getThreadsPerPartial();
  for (int64_t distance = threads / 2; distance >= vectors; distance /= 2)
    partial.merge(
        kernel,
        partial.unpack(llvm::map_to_vector(partial.pack(), [&](Value value) {
          return gpu::ShuffleOp::create(kernel, value, int32_t(distance),
                                        int32_t(kWarpThreads),
                                        gpu::ShuffleMode::XOR)
              .getShuffleResult();
        })));
  int64_t count = team.size / threads;
  Place place = tiles.locateResult(tile, 0, mod(team.member, vectors) * width);
  kernel.when(place.inside && Condition::less(team.member, count * threads) &&
                  Condition::less(mod(team.member, threads), vectors),
              [&] {
                writer.store(partial,
                             tile.rows * count + floorDiv(team.member, threads),
                             place.point.back());
              });
}
