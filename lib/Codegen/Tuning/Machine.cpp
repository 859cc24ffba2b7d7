//===- Machine.cpp - Turns counted work into time -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The weights are fitted to the times of many schedules of random fusions on an
// H100; docs/performance.md says how. They serve to rank schedules, and are not
// each a property of the hardware.

#include "Tuning/CostModel.h"

#include <cmath>

using namespace mlir;
using namespace mlir::wf;

static constexpr double kCyclesPerMicrosecond = 1755;
static constexpr double kBytesPerMicrosecond = 3.0e6;
static constexpr double kLaunchMicroseconds = 1.93;

double wf::estimateCopyTime(double bytes) {
  return kLaunchMicroseconds + bytes / kBytesPerMicrosecond;
}

/// Returns how many times the grid fills the GPU.
static double countWaves(const Work &work, double registers) {
  double warps = std::ceil(work.threads / kWarpSize);
  double resident = std::min(
      {32.0, std::floor(64 / warps), 2048 / std::max(registers, 32.0) / warps,
       std::floor(228 * 1024 / (work.sharedBytes + 1024))});
  return std::max(work.blocks / kMultiprocessors / std::max(resident, 1.0),
                  1.0);
}

static double countMemoryCycles(const Work &work) {
  double bytes = 0.897 * work.readBytes + 0.973 * work.rereadBytes +
                 0.885 * work.writtenBytes + 6.91 * work.readRuns +
                 4.53 * work.writtenRuns + 0.754 * work.readStreams +
                 102 * work.writtenStreams + 30.4 * work.splitBursts +
                 0.5 * work.partialSectors;
  return bytes / kBytesPerMicrosecond * kCyclesPerMicrosecond *
         (1 + 0.000506 * std::min(work.writtenPages, 300.0));
}

double wf::estimateTime(const Work &work) {
  double registers = 27.7 + 0.186 * work.liveRegisters +
                     0.0532 * std::min(work.loadedRegisters, 160.0);
  double spills =
      std::max(registers / std::min(65536 / work.threads, 255.0), 1.0);
  double busy = std::min(work.blocks, kMultiprocessors);
  double waves = countWaves(work, registers);

  // The cycles that each resource would take alone.
  double cache = (0.15 * work.loadedSectors + 1.23 * work.storedSectors +
                  0.505 * work.partialSectors) /
                 busy;
  double issue =
      (0.288 * work.arithmetic + 0.12 * work.indexing + 0.15 * work.accesses) *
      spills * spills / busy;
  double lookups = (1.02 * work.lines + 0.6 * work.wavefronts) / busy;
  double latency = waves * (1160 * work.waits + 575 * work.slices +
                            254 * work.barriers + 1.5 * work.chain);

  // They overlap, but not perfectly.
  constexpr double kOverlap = 2.63;
  double sum = 0;
  for (double cycles :
       {countMemoryCycles(work), cache, issue, lookups, latency})
    sum += std::pow(cycles, kOverlap);

  // Few, large or long blocks leave the GPU idle at the end.
  double tail =
      0.604 / (waves + 1) + 0.0147 * work.threads / 512 + 6e-05 * work.codeSize;
  return kLaunchMicroseconds +
         std::pow(sum, 1 / kOverlap) / kCyclesPerMicrosecond * (1 + tail);
}
