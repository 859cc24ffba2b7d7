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

// A depthwise kernel has few warps and long, dense code, and so its own
// weights. First, bytes of device memory's time, and shares of it.
constexpr double kDepthwiseByte = 0.75;
constexpr double kDepthwiseCachedByte = 0.172;
constexpr double kDepthwiseRun = 2.37;
constexpr double kDepthwiseSplitBurst = 68.7;
constexpr double kDepthwiseMarchLoss = 0.308;
constexpr double kDepthwiseTileLoss = 3.13e-05;

// Cycles of one multiprocessor.
constexpr double kDepthwiseLoadedSector = 0.206;
constexpr double kDepthwiseEvictedSector = 0.263;
constexpr double kDepthwiseStoredSector = 1.73;
constexpr double kDepthwisePartialSector = 0.337;
constexpr double kDepthwiseArithmetic = 0.184;
constexpr double kDepthwiseIndexing = 0.397;
constexpr double kDepthwiseAccess = 0.2;
constexpr double kDepthwiseLine = 0.561;
constexpr double kDepthwiseWavefront = 0.5;

// The instructions that the cache holds, and the share that each further one
// adds to their time.
constexpr double kDepthwiseCachedCode = 2.31e+03;
constexpr double kDepthwiseCodeLoss = 0.000154;

// Cycles of one block's lifetime.
constexpr double kDepthwiseWait = 150;
constexpr double kDepthwiseLoad = 16;
constexpr double kDepthwiseSlice = 55.3;
constexpr double kDepthwiseBarrier = 271;
constexpr double kDepthwiseChain = 0.691;

// Shares of the whole time.
constexpr double kDepthwiseTailLoss = 0.369;
constexpr double kDepthwiseWideBlockLoss = 0.0383;

// How much the slowest resource hides the others with 16 warps, and how that
// grows with their number.
constexpr double kDepthwiseOverlap = 2.2;
constexpr double kDepthwiseOverlapGrowth = 0.204;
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

int64_t wf::chooseResidentBlocks(const Work &work, int64_t threads) {
  // For addresses, masks and the epilogue.
  constexpr double kOtherRegisters = 23, kFewestRegisters = 64;
  if (work.heldRegisters == 0)
    return 0;
  // Each of four schedulers deals 512 registers a lane, eight at a time.
  double registers =
      std::clamp(work.heldRegisters + kOtherRegisters, kFewestRegisters, 256.0);
  double warps = 4 * std::floor(64 / std::ceil(registers / 8));
  return std::clamp(int64_t(warps) / llvm::divideCeilSigned(threads, kWarpSize),
                    1L, kMaxResidentBlocks);
}

static double countDepthwiseMemoryCycles(const Work &work) {
  // Below this all is found in the L2 cache, and at twice as much nothing.
  constexpr double kCacheBytes = 25e6;
  double all = work.readBytes + work.writtenBytes;
  double perByte = std::lerp(kDepthwiseByte, kDepthwiseCachedByte,
                             std::clamp(2 - all / kCacheBytes, 0.0, 1.0));
  double bytes = perByte * (all + work.rereadBytes) +
                 kDepthwiseRun * (work.readRuns + work.writtenRuns) +
                 kDepthwiseSplitBurst * work.splitBursts;
  return bytes / kBytesPerMicrosecond * kCyclesPerMicrosecond *
         (1 + kDepthwiseMarchLoss * work.slices / (work.slices + 4) +
          kDepthwiseTileLoss * work.codeSize);
}

static double estimateDepthwiseTime(const Work &work) {
  constexpr double kMostHeldRegisters = 250;
  double blocks = std::ceil(work.blocks / kMultiprocessors);
  double busy = work.blocks / blocks;
  double resident = std::min(
      {blocks, double(chooseResidentBlocks(work, int64_t(work.threads))),
       countResidentBlocks(work, /*registers=*/0)});
  double waves = blocks / resident;
  double warps = std::max(resident * std::ceil(work.threads / kWarpSize), 4.0);

  double cache = kDepthwiseLoadedSector * work.loadedSectors +
                 kDepthwiseEvictedSector * work.evictedSectors +
                 kDepthwiseStoredSector * work.storedSectors +
                 kDepthwisePartialSector * work.partialSectors;
  double issue =
      (kDepthwiseArithmetic * work.arithmetic +
       kDepthwiseIndexing * work.indexing + kDepthwiseAccess * work.accesses) *
      (1 + kDepthwiseCodeLoss *
               std::max(work.codeSize - kDepthwiseCachedCode, 0.0));
  double lookups =
      kDepthwiseLine * work.lines + kDepthwiseWavefront * work.wavefronts;
  double latency = kDepthwiseWait * work.waits + kDepthwiseLoad * work.loads +
                   kDepthwiseSlice * work.slices +
                   kDepthwiseBarrier * work.barriers +
                   kDepthwiseChain * work.chain;
  double cycles =
      blend({countDepthwiseMemoryCycles(work), cache / busy, issue / busy,
             lookups / busy, latency * std::ceil(waves)},
            kDepthwiseOverlap * std::pow(warps / 16, kDepthwiseOverlapGrowth));

  double spills = std::max(work.heldRegisters / kMostHeldRegisters *
                               std::max(work.threads / 256, 1.0),
                           1.0);
  double tail = kDepthwiseTailLoss * (waves - 1) / (waves * waves) +
                kDepthwiseWideBlockLoss * work.threads / 512;
  return kLaunchMicroseconds +
         cycles / kCyclesPerMicrosecond * std::pow(spills, 4) * (1 + tail);
}

double wf::estimateTime(const Work &work) {
  if (work.heldRegisters > 0)
    return estimateDepthwiseTime(work);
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
