//===- CostModel.cpp - Counts the work of a schedule ----------------------===//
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

/// The unit in which device memory is read and written.
static constexpr int64_t kBurstBytes = 64;

double wf::countBytes(const FusionAnalysis &analysis, ValueRange tensors) {
  double bytes = 0;
  for (Value tensor : tensors)
    bytes += double(llvm::product_of(analysis.getShape(tensor)) *
                    getElementBytes(tensor));
  return bytes;
}

Footprint wf::measureFootprint(const FusionAnalysis &analysis, Value tensor,
                               ArrayRef<int64_t> box) {
  const Shape &shape = analysis.getShape(tensor);
  Shape extents = analysis.getFootprint(tensor, box);
  int64_t bytes = getElementBytes(tensor);
  if (shape.empty())
    return {double(bytes), 1, bytes};
  size_t axis = getRunAxis(shape, extents);
  int64_t stride =
      llvm::product_of(ArrayRef(shape).drop_front(axis + 1)) * bytes;
  return {
      double(llvm::product_of(extents) * bytes),
      double(llvm::product_of(ArrayRef(extents).take_front(axis))),
      std::gcd(std::gcd(extents[axis], axis == 0 ? 0 : shape[axis]) * stride,
               kBurstBytes)};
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
  void addScatter(PoolGradOp op);
  void addTraffic(ArrayRef<int64_t> box);
  Shape getPaddedFootprint(Value tensor) const;

  const FusionAnalysis &analysis;
  const Plan &plan;
  mutable FusionOp fusion;
  const Shape &shape;
  SharedBoxes shared;
  Work work;
  /// How many full blocks the results amount to.
  double fullBlocks = 0;
  /// How many phases read global memory.
  int loadingPhases = 0;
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
  loadingPhases += int(tile.loadedSectors > 0);
  work.waits += turns * tile.waits;
  work.loads += turns * tile.loads;
  work.slices += tile.loadedSectors > 0 ? turns * (tile.slices - 1) : 0;
  work.chain += turns * (tile.arithmetic + tile.indexing + tile.accesses);
  work.codeSize += tile.codeSize;
  work.loadedRegisters = std::max(work.loadedRegisters, tile.loadedRegisters);
  work.sharedRegisters = std::max(work.sharedRegisters, tile.sharedRegisters);
  work.liveRegisters = std::max(work.liveRegisters, tile.liveRegisters);
  work.heldRegisters = std::max(work.heldRegisters, tile.heldRegisters);
}

/// Counts a move of vectors between global and shared memory.
void WorkCounter::addCopy(const Footprint &footprint, bool isStore) {
  double ends = footprint.countRagged(kVectorBytes);
  double vectors = footprint.bytes / kVectorBytes + ends * (isStore ? 2 : 1);
  double indexing = 8 + (footprint.runs > 1 ? 8 : 0) + (ends == 0 ? 0 : 12);
  double warps = std::ceil(vectors / kWarpSize) * fullBlocks;
  work.indexing += warps * indexing;
  work.accesses += warps * (isStore ? 2 : 1);
  work.lines += 4 * warps;
  work.wavefronts += 4 * warps;
  work.chain += std::ceil(vectors / double(plan.threads)) * indexing;
  work.barriers += 1;
  work.sharedBytes += footprint.bytes + 2 * kVectorBytes * footprint.runs;
  (isStore ? work.storedSectors : work.loadedSectors) +=
      fullBlocks *
      (footprint.bytes / kSectorBytes + footprint.countRagged(kSectorBytes));
}

/// Returns roughly the box that `count` consecutive tiles cover.
static Shape spread(Shape tile, ArrayRef<int64_t> shape, int64_t count) {
  for (auto [extent, whole] : llvm::reverse(llvm::zip(tile, shape))) {
    int64_t tiles = std::min(count, divideCeilSigned(whole, extent));
    extent = std::min(extent * tiles, whole);
    count = divideCeilSigned(count, tiles);
  }
  return tile;
}

/// As `measureFootprint`, but lanes read only their share of the rows they
/// span.
static Footprint measureReads(const FusionAnalysis &analysis, Value tensor,
                              ArrayRef<int64_t> box) {
  Footprint footprint = measureFootprint(analysis, tensor, box);
  for (const AxisReach &reach : *analysis.getProjection(tensor)) {
    if (!reach.band || !reach.source || reach.band->getNumLanes() == 1)
      continue;
    double share =
        double(box[*reach.source]) / double(reach.band->getNumOutputs());
    footprint.bytes *= share;
    footprint.runs = std::max(footprint.runs * share, 1.0);
  }
  return footprint;
}

static double countPages(const FusionAnalysis &analysis, Value tensor,
                         ArrayRef<int64_t> box) {
  constexpr double kPageBytes = 2 << 20;
  Shape extents = analysis.getFootprint(tensor, box);
  auto stride = double(getElementBytes(tensor));
  double pages = 1;
  for (auto [extent, whole] :
       llvm::reverse(llvm::zip(extents, analysis.getShape(tensor)))) {
    pages += double(extent - 1) * std::min(stride / kPageBytes, pages);
    stride *= double(whole);
  }
  return pages;
}

/// Counts what leaves the SMs, when each block computes `box`.
void WorkCounter::addTraffic(ArrayRef<int64_t> box) {
  const DeviceDescription &device = getDevice(fusion);
  auto waveBytes = double(getWaveBytes(device));
  auto countParts = [&](ArrayRef<int64_t> part) {
    return double(llvm::product_of(shape)) / double(llvm::product_of(part));
  };
  work.readBytes = countBytes(analysis, fusion.getBody()->getArguments());
  work.writtenBytes = countBytes(analysis, getStoredResults(fusion));
  Shape wave(box);
  for (auto [extent, count, whole] : llvm::zip(wave, plan.group, shape))
    extent = std::min(extent * count, whole);
  wave = spread(wave, shape,
                1 + int64_t(waveBytes * countParts(wave) /
                            (work.readBytes + work.writtenBytes)));
  // The waves that follow each other along one axis.
  Shape series = wave;
  size_t along = getRunAxis(shape, wave);
  series[along] = shape[along];
  double boxes = countParts(box);
  double waves = countParts(wave);

  double cachedSectors = 1;
  for (Value input : fusion.getBody()->getArguments()) {
    double bytes = countBytes(analysis, input);
    if (!analysis.getProjection(input)) {
      cachedSectors += bytes / kSectorBytes;
      continue;
    }
    Footprint own = measureReads(analysis, input, box);
    Footprint all = measureReads(analysis, input, wave);
    cachedSectors +=
        boxes * (own.bytes / kSectorBytes + own.countRagged(kSectorBytes));
    work.readRuns += boxes * own.runs;
    work.readStreams += waves * all.runs;
    if (bytes <= waveBytes)
      continue;
    // The next wave comes soon enough, so only what it does not continue is
    // lost.
    Footprint strip = measureReads(analysis, input, series);
    size_t runAxis = getRunAxis(analysis.getShape(input),
                                analysis.getFootprint(input, series));
    std::optional<unsigned> source =
        (*analysis.getProjection(input))[runAxis].source;
    bool isCut = source && series[*source] < shape[*source];
    double ragged = isCut ? strip.countRagged(kBurstBytes) * kBurstBytes : 0;
    work.rereadBytes +=
        std::max(countParts(series) * (strip.bytes + ragged) - bytes, 0.0);
    if (own.bytes * std::min(boxes, double(4 * device.multiprocessors)) >
        2 * waveBytes)
      work.rereadBytes += bytes * std::max(loadingPhases - 1, 0);
  }
  constexpr double kCacheBytesPerThread = 96;
  double cachedBytes = cachedSectors / boxes * kSectorBytes;
  work.evictedSectors =
      std::max(work.loadedSectors - cachedSectors, 0.0) *
      std::max(1 - kCacheBytesPerThread * work.threads / cachedBytes, 0.0);
  work.loadedSectors = std::min(work.loadedSectors, cachedSectors);

  for (Value result : getStoredResults(fusion)) {
    Footprint own = measureFootprint(analysis, result, box);
    own.alignment = std::max(own.alignment, plan.shift);
    work.writtenRuns += boxes * own.runs;
    work.writtenStreams +=
        waves * measureFootprint(analysis, result, wave).runs;
    work.writtenPages += countPages(analysis, result, wave);
    work.splitBursts += boxes * own.countRagged(kBurstBytes);
    if (plan.box.empty() || !(plan.outputs || plan.tile.empty()))
      continue;
    // Loose ends are stored an element at a time.
    double loose = own.countRagged(kVectorBytes);
    work.partialSectors += boxes * (2 * own.countRagged(kSectorBytes) + loose);
    work.storedSectors += boxes * 2 * loose;
    work.indexing +=
        40 * std::ceil(loose / double(getElementBytes(result))) * boxes;
  }
}

Work WorkCounter::countLoop() {
  work.threads = double(plan.threads);
  addPhase({fusion.getYielded(), shape, plan.tile, /*storesToShared=*/false,
            /*isLoop=*/true, plan.step},
           1);

  if (plan.tile.empty())
    addTraffic(spread(Shape(shape.size(), 1), shape,
                      plan.threads * kVectorBytes /
                          getElementBytes(fusion.getResult(0))));
  else
    addTraffic(spread(plan.tile, shape, plan.threads));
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
      if (!tile.empty())
        for (auto [other, size] :
             llvm::zip(*analysis.getProjection(op.getResult()), tile))
          if (other.band == map.band)
            multiple = std::lcm(multiple, size);
    extent = std::min<int64_t>(llvm::alignTo(extent + multiple - 1, multiple),
                               whole);
  }
  return extents;
}

/// Counts what `scatterPool` does.
void WorkCounter::addScatter(PoolGradOp op) {
  constexpr double kStepInstructions = 28, kStepWavefronts = 5;
  Shape cells = analysis.getFootprint(op.getGradient(), plan.box);
  Shape cell(cells.size(), 1);
  for (const AxisWindow &along : op.getWindow().getAxisWindows()) {
    cell[along.axis] = std::min(along.getOverlap(), cells[along.axis]);
    cells[along.axis] = divideCeilSigned(cells[along.axis], cell[along.axis]);
  }
  auto steps = double(llvm::product_of(cell) *
                      divideCeilSigned(llvm::product_of(cells), plan.threads));
  double warps =
      fullBlocks * steps * double(divideCeilSigned(plan.threads, kWarpSize));
  work.indexing += warps * kStepInstructions;
  work.accesses += 4 * warps;
  work.wavefronts += warps * kStepWavefronts;
  for (Value operand : op->getOperands()) {
    auto run = double(std::min(cells.back(), kWarpSize));
    double bytes = run * double(cell.back() * getElementBytes(operand));
    work.lines += warps * kWarpSize / run * std::min(run, 1 + bytes / 128);
    work.loadedSectors += warps * kWarpSize / run *
                          std::ceil(bytes / kSectorBytes) / double(cell.back());
  }
  work.waits += steps / double(*llvm::max_element(cell));
  work.chain += steps * kStepInstructions;
  Shape &box =
      shared.emplace_back(op, analysis.getFootprint(op, plan.box)).second;
  work.sharedBytes += double(llvm::product_of(box) *
                             std::max(getElementBytes(op.getResult()), 4L));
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
    // A shifted run starts in the box before.
    Footprint stored =
        measureFootprint(analysis, fusion.getYielded().front(), plan.box);
    double reach = 1 + double(plan.shift) * stored.runs / stored.bytes;
    addCopy(
        {footprint.bytes * reach, footprint.runs * reach, footprint.alignment},
        /*isStore=*/false);

    work.waits = 1;
  }
  if (plan.scatters)
    addScatter(findScatteredPool(analysis));
  for (auto [op, tile] : llvm::zip(fusion.getOps<BandOp>(), plan.passes)) {
    if (tile.empty())
      continue;
    Shape box = getPaddedFootprint(op.getResult());
    addPhase({op.getResults(), box, tile, /*storesToShared=*/true}, fullBlocks);
    box.back() = padRowOfPass(box.back());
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
    for (Value result : getStoredResults(fusion))
      addCopy(measureFootprint(analysis, result, plan.box), /*isStore=*/true);
  addTraffic(plan.box);
  return work;
}

Work wf::estimateWork(const FusionAnalysis &analysis, const Plan &plan) {
  WorkCounter counter(analysis, plan);
  return plan.box.empty() ? counter.countLoop() : counter.countStaged();
}

raw_ostream &wf::operator<<(raw_ostream &os, const Work &work) {
#define FIELD(name) std::pair(#name, work.name)
  for (auto [name, value] :
       {FIELD(blocks),         FIELD(threads),         FIELD(sharedBytes),
        FIELD(codeSize),       FIELD(loadedRegisters), FIELD(sharedRegisters),
        FIELD(liveRegisters),  FIELD(evictedSectors),  FIELD(waits),
        FIELD(loads),          FIELD(slices),          FIELD(barriers),
        FIELD(chain),          FIELD(readBytes),       FIELD(writtenBytes),
        FIELD(rereadBytes),    FIELD(readStreams),     FIELD(writtenStreams),
        FIELD(splitBursts),    FIELD(writtenPages),    FIELD(readRuns),
        FIELD(writtenRuns),    FIELD(loadedSectors),   FIELD(storedSectors),
        FIELD(partialSectors), FIELD(arithmetic),      FIELD(indexing),
        FIELD(accesses),       FIELD(lines),           FIELD(wavefronts),
        FIELD(heldRegisters)})
    os << ' ' << name << '=' << llvm::format("%.5g", value);
#undef FIELD
  return os;
}
