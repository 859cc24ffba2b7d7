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
static constexpr double kLaunchMicroseconds = 1.9;

double wf::estimateCopyTime(double bytes) {
  return kLaunchMicroseconds + bytes / kBytesPerMicrosecond;
}

/// Returns how many blocks fit on one multiprocessor.
static double countResidentBlocks(const Work &work, double registers) {
  double warps = std::ceil(work.threads / kWarpSize);
  return std::max(
      std::min({32.0, std::floor(64 / warps),
                2048 / std::max(registers, 32.0) / warps,
                std::floor(228 * 1024 / (work.sharedBytes + 1024))}),
      1.0);
}

static double countMemoryCycles(const Work &work) {
  double bytes = 0.861 * work.readBytes + 1.15 * work.rereadBytes +
                 0.78 * work.writtenBytes + 13.2 * work.readRuns +
                 3.3 * work.writtenRuns + 5.46 * work.readStreams +
                 200 * work.writtenStreams + 6.76 * work.splitBursts +
                 0.619 * work.partialSectors;
  return bytes / kBytesPerMicrosecond * kCyclesPerMicrosecond *
         (1 + 0.000879 * std::min(work.writtenPages, 300.0));
}

/// Returns about the largest of `times`, the more exactly the higher
/// `sharpness` is.
static double blend(std::initializer_list<double> times, double sharpness) {
  double sum = 0;
  for (double time : times)
    sum += std::pow(time, sharpness);
  return std::pow(sum, 1 / sharpness);
}

double wf::estimateTime(const Work &work) {
  double registers = 22.4 + 0.0576 * work.liveRegisters +
                     0.154 * std::min(work.sharedRegisters, 300.0) +
                     0.0238 * std::min(work.codeSize, 1500.0) +
                     0.105 * std::min(work.loadedRegisters, 160.0);
  double spills =
      std::max(registers / std::min(65536 / work.threads, 255.0), 1.0);
  double busy = work.blocks / std::ceil(work.blocks / kMultiprocessors);
  double resident = countResidentBlocks(work, registers);
  double waves = std::max(work.blocks / kMultiprocessors / resident, 1.0);
  double instructions = work.arithmetic + work.indexing + work.accesses;

  // The cycles that each resource would take alone.
  double cache = (0.381 * work.loadedSectors + 0.898 * work.evictedSectors +
                  1.27 * work.storedSectors + 1.04 * work.partialSectors) /
                 busy;
  double issue =
      (0.134 * work.arithmetic + 0.05 * work.indexing + 0.05 * work.accesses) *
      spills * spills / busy;
  double lookups = (0.5 * work.lines + 0.2 * work.wavefronts) / busy;
  double latency =
      waves * (461 * work.waits + 55.9 * work.loads + 231 * work.slices +
               252 * work.barriers + 2.36 * work.chain);

  // They overlap, but not perfectly, and some limits cannot be passed at all.
  double cycles =
      blend({countMemoryCycles(work), cache, issue, lookups, latency}, 1.94);
  cycles = blend(
      {cycles, 1.03 * work.blocks,
       1 * (work.loadedSectors + work.evictedSectors + work.storedSectors) /
           busy,
       0.27 * instructions / busy,
       1.09 * (work.lines + work.wavefronts) / busy},
      8);

  // Few, large or long blocks leave the GPU idle at the end and at barriers, as
  // do warps that have no tile.
  double slots = work.blocks * std::ceil(work.threads / kWarpSize) * work.chain;
  double tail =
      0.00184 * 8 /
          (std::floor(resident) * std::ceil(work.threads / kWarpSize)) +
      0.508 * (waves - 1) / (waves * waves) + 0.0355 * work.threads / 512 +
      0.00244 * std::min(work.barriers, 2.0) / std::floor(resident) +
      0.0237 * std::min(slots / instructions, 4.0) + 6e-05 * work.codeSize;
  return kLaunchMicroseconds + cycles / kCyclesPerMicrosecond * (1 + tail);
}
