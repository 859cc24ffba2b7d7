//===- CostModel.h - Estimates the time of a schedule ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_TUNING_COSTMODEL_H
#define WARPFOLD_LIB_CODEGEN_TUNING_COSTMODEL_H

#include "Tuning/Machine.h"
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

/// Bounds the points that one thread computes at once, and so the code.
inline constexpr int64_t kMaxTilePoints = 512;

/// What a kernel asks of the GPU.
struct Work {
  double blocks = 0;
  double threads = 0;
  double sharedBytes = 0;
  double codeSize = 0;
  /// Per thread, as in `TileWork`.
  double loadedRegisters = 0, sharedRegisters = 0, liveRegisters = 0;
  double heldRegisters = 0;

  /// What one block does in sequence.
  double waits = 0, loads = 0, slices = 0, barriers = 0, chain = 0;

  // The rest is summed over the grid.
  double readBytes = 0, writtenBytes = 0;
  /// Bytes that are read again too late for the L2 cache to have them.
  double rereadBytes = 0;
  /// Contiguous pieces of memory, as one block and as one wave of blocks sees
  /// them.
  double readRuns = 0, writtenRuns = 0, readStreams = 0, writtenStreams = 0;
  /// Written runs that share a burst of memory with another.
  double splitBursts = 0;
  /// How many pages of memory one wave of blocks writes.
  double writtenPages = 0;
  /// Sectors that are loaded again because the L1 cache cannot keep them.
  double evictedSectors = 0;
  double loadedSectors = 0, storedSectors = 0, partialSectors = 0;
  double arithmetic = 0, indexing = 0, accesses = 0;
  double lines = 0, wavefronts = 0;
};

raw_ostream &operator<<(raw_ostream &os, const Work &work);

Work estimateWork(const FusionAnalysis &analysis, const Plan &plan);

/// Returns the microseconds that `work` is expected to take.
double estimateTime(const Work &work, const Machine &machine);

/// Returns the `resident` of a schedule: as many blocks as leave a depthwise op
/// the registers that it needs. Left to itself, `ptxas` may spill its sums, or
/// take twice the registers. Other kernels get 0.
int64_t chooseResidentBlocks(const Work &work, int64_t threads);

/// Returns the microseconds of a kernel that only moves `bytes`.
double estimateCopyTime(double bytes, const Machine &machine);

/// Returns the bytes of `tensors` at their largest.
double countBytes(const FusionAnalysis &analysis, ValueRange tensors);

/// A box of a row-major tensor, as memory sees it.
struct Footprint {
  double bytes;
  double runs;
  /// What the start and the end of each run are multiples of, in bytes.
  int64_t alignment;

  /// Returns how many runs do not start and end at multiples of `bytes`.
  double countRagged(int64_t bytes) const {
    return alignment % bytes == 0
               ? 0
               : runs * (1 - double(alignment) / double(bytes));
  }
};

Footprint measureFootprint(const FusionAnalysis &analysis, Value tensor,
                           ArrayRef<int64_t> box);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_TUNING_COSTMODEL_H
