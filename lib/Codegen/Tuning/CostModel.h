//===- CostModel.h - Estimates the time of a schedule ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_TUNING_COSTMODEL_H
#define WARPFOLD_LIB_CODEGEN_TUNING_COSTMODEL_H

#include "Tuning/TileWork.h"

namespace mlir::wf {

/// Bounds the points that one thread computes at once, and so the code.
inline constexpr int64_t kMaxTilePoints = 512;

/// What a block can have on every GPU from sm_80 on.
inline constexpr int64_t kMaxSharedBytes = 99L * 1024;

/// What a kernel asks of the GPU.
struct Work {
  double blocks = 0;
  double threads = 0;
  double sharedBytes = 0;
  double codeSize = 0;
  /// Per thread, as in `TileWork`.
  double loadedRegisters = 0, liveRegisters = 0;

  /// What one block does in sequence.
  double waits = 0, slices = 0, barriers = 0, chain = 0;

  // The rest is summed over the grid.
  double readBytes = 0, writtenBytes = 0;
  /// Contiguous pieces of memory that the next block does not continue.
  double readRuns = 0, writtenRuns = 0;
  double loadedSectors = 0, storedSectors = 0, partialSectors = 0;
  double arithmetic = 0, indexing = 0, accesses = 0;
  double lines = 0, wavefronts = 0;
};

raw_ostream &operator<<(raw_ostream &os, const Work &work);

Work estimateWork(const FusionAnalysis &analysis, const Plan &plan);

/// Returns the microseconds that an H100 would take.
double estimateTime(const Work &work);

/// Returns the microseconds of a kernel that only moves `bytes`.
double estimateCopyTime(double bytes);

/// A box of a row-major tensor, as memory sees it.
struct Footprint {
  double bytes;
  double runs;
  /// Whether runs start and end on sectors.
  bool aligned;
};

Footprint measureFootprint(const FusionAnalysis &analysis, Value tensor,
                           ArrayRef<int64_t> box);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_TUNING_COSTMODEL_H
