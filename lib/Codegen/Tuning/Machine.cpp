//===- Machine.cpp - Turns counted work into time -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The weights are fitted to the times of many schedules on an H100, by
// bench/tune, which mirrors these formulas. They serve to rank schedules, and
// are not each a property of the hardware.

#include "Tuning/CostModel.h"

#include <cmath>

using namespace mlir;
using namespace mlir::wf;

static constexpr double kCyclesPerMicrosecond = 1755;
static constexpr double kBytesPerMicrosecond = 3.0e6;
static constexpr double kLaunchMicroseconds = 2;

namespace {
// Registers of a thread: at least, and for each unit of what it holds.
constexpr double kBaseRegisters = 22;
constexpr double kLiveRegister = 0.0697;
constexpr double kLoadedRegister = 0.12;
constexpr double kSharedRegister = 0.156;
constexpr double kCodeRegister = 0.0224;

// Bytes of device memory's time.
constexpr double kReadByte = 0.88;
constexpr double kRereadByte = 1.09;
constexpr double kWrittenByte = 0.78;
constexpr double kReadRun = 13.4;
constexpr double kWrittenRun = 4.4;
constexpr double kReadStream = 0.645;
constexpr double kWrittenStream = 200;
constexpr double kSplitBurst = 12.6;
constexpr double kPartialBurst = 0.7;

// Cycles of one multiprocessor.
constexpr double kLoadedSector = 0.331;
constexpr double kEvictedSector = 0.932;
constexpr double kStoredSector = 1.36;
constexpr double kPartialSector = 0.784;
constexpr double kArithmetic = 0.115;
constexpr double kIndexing = 0.05;
constexpr double kAccess = 0.05;
constexpr double kLine = 0.5;
constexpr double kWavefront = 0.2;

// Cycles of one block's lifetime.
constexpr double kWait = 444;
constexpr double kLoad = 62;
constexpr double kSlice = 235;
constexpr double kBarrier = 246;
constexpr double kChain = 2.51;

// The fewest cycles that each can take, however well it overlaps.
constexpr double kBlockLimit = 1.06;
constexpr double kSectorLimit = 1;
constexpr double kIssueLimit = 0.287;
constexpr double kLookupLimit = 1.14;

// Shares of the whole time.
constexpr double kPageLoss = 0.000348;
constexpr double kTailLoss = 0.465;
constexpr double kWideBlockLoss = 0.0417;
constexpr double kIdleWarpLoss = 0.0122;
constexpr double kCodeLoss = 6e-05;

// How much the slowest resource hides the others.
constexpr double kOverlap = 1.92;
} // namespace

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
  double bytes =
      kReadByte * work.readBytes + kRereadByte * work.rereadBytes +
      kWrittenByte * work.writtenBytes + kReadRun * work.readRuns +
      kWrittenRun * work.writtenRuns + kReadStream * work.readStreams +
      kWrittenStream * work.writtenStreams + kSplitBurst * work.splitBursts +
      kPartialBurst * work.partialSectors;
  return bytes / kBytesPerMicrosecond * kCyclesPerMicrosecond *
         (1 + kPageLoss * std::min(work.writtenPages, 300.0));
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
  double registers = kBaseRegisters + kLiveRegister * work.liveRegisters +
                     kSharedRegister * std::min(work.sharedRegisters, 300.0) +
                     kCodeRegister * std::min(work.codeSize, 1500.0) +
                     kLoadedRegister * std::min(work.loadedRegisters, 160.0);
  double spills =
      std::max(registers / std::min(65536 / work.threads, 255.0), 1.0);
  double busy = work.blocks / std::ceil(work.blocks / kMultiprocessors);
  double resident = countResidentBlocks(work, registers);
  double waves = std::max(work.blocks / kMultiprocessors / resident, 1.0);
  double instructions = work.arithmetic + work.indexing + work.accesses;

  // The cycles that each resource would take alone.
  double cache = (kLoadedSector * work.loadedSectors +
                  kEvictedSector * work.evictedSectors +
                  kStoredSector * work.storedSectors +
                  kPartialSector * work.partialSectors) /
                 busy;
  double issue = (kArithmetic * work.arithmetic + kIndexing * work.indexing +
                  kAccess * work.accesses) *
                 spills * spills / busy;
  double lookups = (kLine * work.lines + kWavefront * work.wavefronts) / busy;
  double latency =
      waves * (kWait * work.waits + kLoad * work.loads + kSlice * work.slices +
               kBarrier * work.barriers + kChain * work.chain);

  // They overlap, but not perfectly, and some limits cannot be passed at all.
  double cycles = blend(
      {countMemoryCycles(work), cache, issue, lookups, latency}, kOverlap);
  cycles = blend(
      {cycles, kBlockLimit * work.blocks,
       kSectorLimit *
           (work.loadedSectors + work.evictedSectors + work.storedSectors) /
           busy,
       kIssueLimit * instructions / busy,
       kLookupLimit * (work.lines + work.wavefronts) / busy},
      8);

  // Few, large or long blocks leave the GPU idle at the end, as do
  // warps that have no tile.
  double slots = work.blocks * std::ceil(work.threads / kWarpSize) * work.chain;
  double tail = kTailLoss * (waves - 1) / (waves * waves) +
                kWideBlockLoss * work.threads / 512 +
                kIdleWarpLoss * std::min(slots / instructions, 4.0) +
                kCodeLoss * work.codeSize;
  return kLaunchMicroseconds + cycles / kCyclesPerMicrosecond * (1 + tail);
}
