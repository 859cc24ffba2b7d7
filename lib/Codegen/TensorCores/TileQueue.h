//===- TileQueue.h - Which block takes which tile -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// In a long kernel, blocks draw their tiles from a counter, so that no tiles
// wait for a multiprocessor that is slow, busy or missing. A tile's sums do not
// depend on who computes them.

#ifndef WARPFOLD_LIB_CODEGEN_TENSORCORES_TILEQUEUE_H
#define WARPFOLD_LIB_CODEGEN_TENSORCORES_TILEQUEUE_H

#include "TensorCores/Panel.h"
#include "TensorCores/Ring.h"
#include "TensorCores/Roles.h"

namespace mlir::wf {

inline constexpr int64_t kMaxTileCounters = 512;

class TileQueue {
public:
  /// How many tiles the warp that draws them may be ahead of the last warp.
  static constexpr int64_t kTicketSlots = 4;
  static constexpr int64_t kSharedBytes = kTicketSlots * (kRingSlotBytes + 4);

  struct Work {
    Index numTiles, block, blocks;
    /// Where its `kSharedBytes` start.
    int64_t offset;
    /// A block takes only tiles whose numbers equal its own modulo this.
    int64_t lanes = 1;
  };
  /// Takes the number of a tile, and passes values on to the next.
  using Body = function_ref<Values(Index, const Values &)>;

  /// Without `counters`, tiles go to the blocks in a fixed order.
  TileQueue(KernelBuilder &kernel, const Work &work,
            std::optional<Storage> counters);

  /// Says how many threads go through the tiles. Returns the ring by which they
  /// learn of each, if they need one.
  std::optional<Ring> share(int64_t threads);

  /// Runs `body` on each tile of this block. Whole warps must do this, but for
  /// one team of `dealers`, whose first thread draws the tiles.
  Values run(std::optional<Team> dealers, const Values &initial,
             Body body) const;

private:
  KernelBuilder &kernel;
  Work work;
  Value counters;
  std::optional<Ring> ring;
};

/// Returns counters that are zero between launches. Their first use adds the
/// kernel that clears them, as the workspace keeps nothing between runs.
Storage getTileCounters(Program &program, Location loc);

/// Returns the microseconds from which a kernel can afford to draw its tiles.
/// The kernels of a graph share the cost of clearing the counters.
double getLeastDrawingTime(Operation *op);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_TENSORCORES_TILEQUEUE_H
