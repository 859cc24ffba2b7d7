//===- TileQueue.h - Which block takes which tile -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// In a long kernel, blocks draw their tiles from a counter, so that no tiles
// wait for a multiprocessor that is slow, busy or missing. A tile's sums do not
// depend on who computes them.

#ifndef WARPFOLD_LIB_CODEGEN_CONTRACTION_TILEQUEUE_H
#define WARPFOLD_LIB_CODEGEN_CONTRACTION_TILEQUEUE_H

#include "Contraction/Tiles.h"
#include "TensorCores/Ring.h"

namespace mlir::wf {

class TileQueue {
public:
  /// Without `counters`, tiles go to the blocks in a fixed order.
  TileQueue(const Tiles &tiles, std::optional<Storage> counters);

  /// Says how many threads go through the tiles. Returns the ring by which they
  /// learn of each, if they need one.
  std::optional<Ring> share(int64_t threads);

  /// Runs `body` on each tile of this block. Whole warps must do this, and one
  /// team must `deal` instead, whose first thread draws the tiles.
  Values follow(const Values &initial, Tiles::Body body) const {
    return run(std::nullopt, initial, body);
  }
  Values deal(Team team, const Values &initial, Tiles::Body body) const {
    return run(team, initial, body);
  }

private:
  Values run(std::optional<Team> dealers, const Values &initial,
             Tiles::Body body) const;

  const Tiles &tiles;
  KernelBuilder &kernel;
  const Tiling &tiling;
  Value counters;
  std::optional<Ring> ring;
};

/// Returns counters that are zero between launches. Their first use adds the
/// kernel that clears them, as the workspace keeps nothing between runs.
Storage getTileCounters(Program &program, Location loc);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CONTRACTION_TILEQUEUE_H
