//===- TileWork.h - What one thread does for one tile ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_TUNING_TILEWORK_H
#define WARPFOLD_LIB_CODEGEN_TUNING_TILEWORK_H

#include "Tuning/Plan.h"

namespace mlir::wf {

inline constexpr int64_t kWarpSize = 32;

/// One deal of a block's threads: each takes tiles of some tensors in turn.
struct Phase {
  ValueRange tensors;
  /// The part of them that the block computes.
  Shape box;
  /// Empty if threads take vectors of the flattened box.
  Shape tile;
  bool storesToShared = false;
  /// Whether this is a `#wf.loop`, and its step.
  bool isLoop = false;
  ArrayRef<int64_t> step = {};
};

/// The extents of the tensors that rest in shared memory.
using SharedBoxes = SmallVector<std::pair<Value, Shape>, 4>;

/// What a warp does for a tile on each of its threads.
struct TileWork {
  /// How many tiles the box has.
  double tiles = 0;
  /// Instructions that compute values, and that compute indices.
  double arithmetic = 0, indexing = 0;
  /// Memory instructions.
  double accesses = 0;
  /// How many instructions the code has, with each loop counted once.
  double codeSize = 0;
  /// Cycles of the L1 cache on global and on shared memory.
  double lines = 0, wavefronts = 0;
  /// Sectors that global accesses ask for, and those that stores only part
  /// fill.
  double loadedSectors = 0, storedSectors = 0, partialSectors = 0;
  /// How many times in a row a thread waits for global memory, and how many
  /// loads it makes there.
  double waits = 0, loads = 0;
  /// How many slices the tile is marched in.
  double slices = 1;
  /// Registers for all that the tile loads from global and from shared memory,
  /// and for the values of one slice.
  double loadedRegisters = 0, sharedRegisters = 0, liveRegisters = 0;
  /// Registers for the sums and the weights of a depthwise op.
  double heldRegisters = 0;
};

/// Follows a tile back through the ops, as the emitters would, but only counts.
TileWork estimateTileWork(const FusionAnalysis &analysis, const Phase &phase,
                          const SharedBoxes &shared);

/// Returns the bytes of one element of `tensor`.
int64_t getElementBytes(Value tensor);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_TUNING_TILEWORK_H
