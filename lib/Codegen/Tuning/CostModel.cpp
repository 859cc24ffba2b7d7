//===- CostModel.cpp - Estimates the time of a schedule -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tuning/CostModel.h"

#include "Kernel/Buffer.h"

#include "llvm/Support/Format.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::wf;
using llvm::divideCeilSigned;

Footprint wf::measureFootprint(const FusionAnalysis &analysis, Value tensor,
                               ArrayRef<int64_t> box) {
  const Shape &shape = analysis.getShape(tensor);
  Shape extents = analysis.getFootprint(tensor, box);
  int64_t bytes = getElementBytes(tensor);
  if (shape.empty())
    return {double(bytes), 1, false};
  size_t axis = getRunAxis(shape, extents);
  int64_t stride =
      llvm::product_of(ArrayRef(shape).drop_front(axis + 1)) * bytes;
  return {double(llvm::product_of(extents) * bytes),
          double(llvm::product_of(ArrayRef(extents).take_front(axis))),
          std::gcd(extents[axis], axis == 0 ? 0 : shape[axis]) * stride %
                  kSectorBytes ==
              0};
}

namespace {
class WorkCounter {
public:
  WorkCounter(const FusionAnalysis &analysis, const Plan &plan)
      : analysis(analysis), plan(plan), fusion(analysis.getFusion()),
        shape(analysis.getResultShape()) {}

  Work countLoop();
  Work countStaged();

private:
  void addPhase(const Phase &phase, double repeats);
  void addCopy(const Footprint &footprint, bool isStore);
  void addTraffic(ArrayRef<int64_t> box, double boxes);
  Shape getPaddedFootprint(Value tensor) const;

  const FusionAnalysis &analysis;
  const Plan &plan;
  mutable FusionOp fusion;
  const Shape &shape;
  SharedBoxes shared;
  Work work;
  /// How many full blocks the results amount to.
  double fullBlocks = 0;
};
} // namespace

/// Counts a phase that each of `repeats` boxes goes through.
void WorkCounter::addPhase(const Phase &phase, double repeats) {
  TileWork tile = estimateTileWork(analysis, phase, shared);
  double warps = std::ceil(tile.tiles / kWarpSize) * repeats;
  work.arithmetic += warps * tile.arithmetic;
  work.indexing += warps * tile.indexing;
  work.accesses += warps * tile.accesses;
  work.lines += warps * tile.lines;
  work.wavefronts += warps * tile.wavefronts;
  work.loadedSectors += warps * tile.loadedSectors;
  work.storedSectors += warps * tile.storedSectors;
  work.partialSectors += warps * tile.partialSectors;

  double turns = std::ceil(tile.tiles / double(plan.threads));
  if (plan.box.empty()) {
    work.blocks = std::exchange(turns, 1);
    work.threads = std::min(work.threads, tile.tiles);
  }
  work.waits += turns * tile.waits;
  work.slices += tile.loadedSectors > 0 ? turns * (tile.slices - 1) : 0;
  work.chain += turns * (tile.arithmetic + tile.indexing + tile.accesses);
  work.codeSize += tile.codeSize;
  work.loadedRegisters = std::max(work.loadedRegisters, tile.loadedRegisters);
  work.liveRegisters = std::max(work.liveRegisters, tile.liveRegisters);
}

/// Counts a move of vectors between global and shared memory.
void WorkCounter::addCopy(const Footprint &footprint, bool isStore) {
  double ends = footprint.aligned ? 0 : footprint.runs;
  double vectors = footprint.bytes / kVectorBytes + ends * (isStore ? 2 : 1);
  double indexing =
      8 + (footprint.runs > 1 ? 8 : 0) + (footprint.aligned ? 0 : 12);
  double warps = std::ceil(vectors / kWarpSize) * fullBlocks;
  work.indexing += warps * indexing;
  work.accesses += warps * (isStore ? 2 : 1);
  work.lines += 4 * warps;
  work.wavefronts += 4 * warps;
  work.chain += std::ceil(vectors / double(plan.threads)) * indexing;
  work.barriers += 1;
  work.sharedBytes += footprint.bytes + 2 * kVectorBytes * footprint.runs;
  (isStore ? work.storedSectors : work.loadedSectors) +=
      fullBlocks * (footprint.bytes / kSectorBytes + ends);
}

/// Counts what leaves the SMs, when each of `boxes` blocks computes `box`.
void WorkCounter::addTraffic(ArrayRef<int64_t> box, double boxes) {
  size_t nextAlong = getRunAxis(shape, box);
  double cachedSectors = 0;
  for (Value input : fusion.getBody()->getArguments()) {
    Footprint footprint = measureFootprint(analysis, input, box);
    const Shape &extents = analysis.getShape(input);
    work.readBytes +=
        double(llvm::product_of(extents) * getElementBytes(input));
    cachedSectors += boxes * (footprint.bytes / kSectorBytes +
                              (footprint.aligned ? 0 : footprint.runs));
    if (extents.empty())
      continue;
    size_t axis = getRunAxis(extents, analysis.getFootprint(input, box));
    if ((*analysis.getProjection(input))[axis].source != nextAlong)
      work.readRuns += boxes * footprint.runs;
  }
  work.loadedSectors = std::min(work.loadedSectors, cachedSectors);

  for (Value result : fusion.getYielded()) {
    Footprint footprint = measureFootprint(analysis, result, box);
    work.writtenBytes +=
        double(llvm::product_of(shape) * getElementBytes(result));
    work.writtenRuns += boxes * footprint.runs;
    bool storesVectors =
        !plan.box.empty() && (plan.outputs || plan.tile.empty());
    if (!storesVectors || footprint.aligned || plan.shift)
      continue;
    // Loose ends are stored an element at a time.
    double ends = 2 * boxes * footprint.runs;
    work.partialSectors += 1.5 * ends;
    work.storedSectors += ends;
    work.indexing +=
        40 * std::ceil(footprint.runs / double(getElementBytes(result))) *
        boxes;
  }
}

Work WorkCounter::countLoop() {
  work.threads = double(plan.threads);
  addPhase({fusion.getYielded(), shape, plan.tile}, 1);

  // A block's tiles follow each other in row-major order: roughly a box.
  Shape box = plan.tile;
  int64_t left = plan.threads;
  if (box.empty()) {
    box.assign(shape.size(), 1);
    left *= kVectorBytes / getElementBytes(fusion.getResult(0));
  }
  for (auto [extent, whole] : llvm::reverse(llvm::zip(box, shape))) {
    int64_t tiles = std::min(left, divideCeilSigned(whole, extent));
    extent = std::min(extent * tiles, whole);
    left = divideCeilSigned(left, tiles);
  }
  addTraffic(box,
             double(llvm::product_of(shape)) / double(llvm::product_of(box)));
  return work;
}

/// Passes round what they compute out to whole tiles, along bands.
Shape WorkCounter::getPaddedFootprint(Value tensor) const {
  Shape extents = analysis.getFootprint(tensor, plan.box);
  for (auto [extent, map, whole] :
       llvm::zip(extents, *analysis.getProjection(tensor),
                 analysis.getShape(tensor))) {
    if (!map.band)
      continue;
    int64_t multiple = 1;
    for (auto [op, tile] : llvm::zip(fusion.getOps<BandOp>(), plan.passes))
      for (auto [other, size] :
           llvm::zip(*analysis.getProjection(op.getResult()), tile))
        if (other.band == map.band)
          multiple = std::lcm(multiple, size);
    extent = std::min<int64_t>(llvm::alignTo(extent + multiple - 1, multiple),
                               whole);
  }
  return extents;
}

Work WorkCounter::countStaged() {
  work.threads = double(plan.threads);
  work.blocks = 1;
  for (auto [extent, part] : llvm::zip_equal(shape, plan.box))
    work.blocks *= double(divideCeilSigned(extent, part));
  double exact =
      double(llvm::product_of(shape)) / double(llvm::product_of(plan.box));
  // A partial box skips some of its work, but by no means all.
  fullBlocks = (exact + work.blocks) / 2;

  for (Value input : fusion.getBody()->getArguments()) {
    if (!plan.inputs || !isWorthStaging(analysis, input))
      continue;
    Footprint footprint = measureFootprint(analysis, input, plan.box);
    Shape &extents =
        shared.emplace_back(input, getPaddedFootprint(input)).second;
    footprint.bytes =
        double(llvm::product_of(extents) * getElementBytes(input));
    addCopy(footprint, /*isStore=*/false);
    if (plan.shift)
      work.sharedBytes *= 1 + kSectorBytes / (footprint.bytes / footprint.runs);
    work.waits = 1;
  }
  for (auto [op, tile] : llvm::zip(fusion.getOps<BandOp>(), plan.passes)) {
    if (tile.empty())
      continue;
    Shape box = getPaddedFootprint(op.getResult());
    addPhase({op.getResults(), box, tile, /*storesToShared=*/true}, fullBlocks);
    work.barriers += 1;
    for (Value result : op.getResults()) {
      shared.emplace_back(result, box);
      work.sharedBytes +=
          double(llvm::product_of(box) * getElementBytes(result));
    }
  }
  addPhase({fusion.getYielded(), plan.box, plan.tile, plan.outputs},
           fullBlocks);
  if (plan.outputs)
    for (Value result : fusion.getYielded())
      addCopy(measureFootprint(analysis, result, plan.box), /*isStore=*/true);
  addTraffic(plan.box, exact);
  return work;
}

Work wf::estimateWork(const FusionAnalysis &analysis, const Plan &plan) {
  WorkCounter counter(analysis, plan);
  return plan.box.empty() ? counter.countLoop() : counter.countStaged();
}

raw_ostream &wf::operator<<(raw_ostream &os, const Work &work) {
#define FIELD(name) std::pair(#name, work.name)
  for (auto [name, value] :
       {FIELD(blocks),        FIELD(threads),         FIELD(sharedBytes),
        FIELD(codeSize),      FIELD(loadedRegisters), FIELD(liveRegisters),
        FIELD(waits),         FIELD(slices),          FIELD(barriers),
        FIELD(chain),         FIELD(readBytes),       FIELD(writtenBytes),
        FIELD(readRuns),      FIELD(writtenRuns),     FIELD(loadedSectors),
        FIELD(storedSectors), FIELD(partialSectors),  FIELD(arithmetic),
        FIELD(indexing),      FIELD(accesses),        FIELD(lines),
        FIELD(wavefronts)})
    os << ' ' << name << '=' << llvm::format("%.5g", value);
#undef FIELD
  return os;
}

//===----------------------------------------------------------------------===//
// The machine
//===----------------------------------------------------------------------===//

static constexpr double kMultiprocessors = 132;
static constexpr double kCyclesPerMicrosecond = 1755;
static constexpr double kBytesPerMicrosecond = 3.0e6;
static constexpr double kLaunchMicroseconds = 2;

double wf::estimateCopyTime(double bytes) {
  return kLaunchMicroseconds + bytes / kBytesPerMicrosecond;
}

/// Returns how many blocks fit on one multiprocessor.
static double countResidentBlocks(const Work &work, double registers) {
  double warps = std::ceil(work.threads / kWarpSize);
  return std::max(
      1.0, std::floor(std::min({32.0, 64 / warps, 2048 / registers / warps,
                                228 * 1024 / (work.sharedBytes + 1024)})));
}

double wf::estimateTime(const Work &work) {
  double registers =
      24 + work.liveRegisters + 0.5 * std::min(work.loadedRegisters, 160.0);
  double spills =
      std::max(registers / std::min(255.0, 65536 / work.threads), 1.0);
  double busy = std::min(work.blocks, kMultiprocessors);

  // The cycles that each resource would take alone.
  double memory = (work.readBytes + work.writtenBytes +
                   6 * (work.readRuns + work.writtenRuns)) /
                  kBytesPerMicrosecond * kCyclesPerMicrosecond;
  double cache =
      (work.loadedSectors + work.storedSectors + work.partialSectors) * 1.1 /
      busy;
  double issue = (work.arithmetic + work.indexing + work.accesses) * spills *
                 spills / 3 / busy;
  double lookups = (work.lines + work.wavefronts) * 1.1 / busy;
  double waves = std::max(work.blocks / kMultiprocessors /
                              countResidentBlocks(work, registers),
                          1.0);
  double latency = waves * (300 + 900 * work.waits + 300 * work.slices +
                            100 * work.barriers + 3 * work.chain);

  // They overlap, but not perfectly.
  double sum = 0;
  for (double cycles : {memory, cache, issue, lookups, latency})
    sum += cycles * cycles * cycles * cycles;
  // Of two that are as fast, the shorter compiles sooner.
  return (kLaunchMicroseconds +
          std::sqrt(std::sqrt(sum)) / kCyclesPerMicrosecond) *
         (1 + work.codeSize / 50000);
}
