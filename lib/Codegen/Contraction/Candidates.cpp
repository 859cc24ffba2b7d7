//===- Candidates.cpp - Choosing a contraction's schedule -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Contraction.h"
#include "Contraction/Estimate.h"

#include "llvm/ADT/SetVector.h"

#include <bit>
#include <set>

using namespace mlir;
using namespace mlir::wf;
using llvm::divideCeilSigned;

using Sizes = llvm::SmallSetVector<int64_t, 8>;

/// Returns the least multiple of `unit` that covers `extent` in as few pieces
/// as `size` does.
static int64_t evenOut(int64_t extent, int64_t size, int64_t unit) {
  return roundUp(divideCeilSigned(extent, divideCeilSigned(extent, size)),
                 unit);
}

namespace {

/// Lists the valid plans, by fixing a few of their fields at a time.
class Enumerator {
public:
  Enumerator(const Geometry &geometry, EpilogueWork epilogue)
      : geometry(geometry), epilogue(epilogue),
        machine(Machine::get(geometry.op)),
        leastDrawingTime(getLeastDrawingTime(geometry.op)) {
    ContractionPlan plan;
    plan.specialized = machine.device.hasWarpgroups();
    chooseChannels(plan);
  }

  /// By their expected time.
  std::multimap<double, ContractionPlan> plans;

private:
  void chooseChannels(ContractionPlan plan);
  void chooseColumns(ContractionPlan plan, bool hasHalo);
  void chooseRows(ContractionPlan plan, bool hasHalo);
  void chooseDepth(ContractionPlan plan, bool hasHalo);
  void chooseWork(ContractionPlan plan);
  void chooseMappers(ContractionPlan plan);
  void chooseStages(ContractionPlan plan);
  Shape findPatch(int64_t pixels, int64_t rowMultiple) const;

  const Geometry &geometry;
  EpilogueWork epilogue;
  Machine machine;
  double leastDrawingTime;
};

} // namespace

void Enumerator::chooseChannels(ContractionPlan plan) {
  constexpr int64_t kMaxHaloFeatures = 2048, kLongStep = 384;
  int64_t widest = kMaxRowBytes / geometry.elementBytes;
  bool mayHalo = !geometry.isMatmul() && geometry.getNumPhases() == 1;
  if (mayHalo && geometry.channels < geometry.getVector()) {
    plan.channels = geometry.channels;
    for (; plan.groups * plan.channels <= widest &&
           geometry.groups % plan.groups == 0;
         plan.groups *= 2)
      chooseColumns(plan, /*hasHalo=*/true);
  }
  int64_t covering = std::bit_ceil(uint64_t(geometry.channels));
  for (plan.channels = geometry.getVector(); plan.channels <= widest;
       plan.channels *= 2) {
    // Shorter rows are worth it only to waste less, or to make finer steps.
    bool hasLongSteps = mayHalo &&
                        geometry.numTaps * plan.channels >= kLongStep &&
                        plan.channels >= geometry.getDepthUnit();
    if (plan.channels < std::min(covering, widest / 2) && !hasLongSteps &&
        roundUp(geometry.channels, plan.channels) ==
            roundUp(geometry.channels, 2 * plan.channels))
      continue;
    plan.groups = 1;
    if (plan.channels <= std::max(covering, geometry.getDepthUnit()))
      chooseColumns(plan, /*hasHalo=*/false);
    if (!mayHalo || plan.channels > std::max(covering, geometry.getVector()) ||
        geometry.numTaps * plan.channels > kMaxHaloFeatures)
      continue;
    for (; plan.groups * plan.channels <= widest &&
           geometry.groups % plan.groups == 0;
         plan.groups *= 2)
      if (plan.groups > 1 || !geometry.isPointwise() || geometry.pool)
        chooseColumns(plan, /*hasHalo=*/true);
  }
}

void Enumerator::chooseColumns(ContractionPlan plan, bool hasHalo) {
  Sizes sizes;
  int64_t unit = geometry.other.isDepthMajor ? kFragmentColumns : 32;
  if (geometry.elementType.isInteger())
    unit = 2 * kFragmentColumns;
  if (plan.groups != 1 || geometry.columns <= 16)
    sizes.insert(plan.groups * roundUp(geometry.columns, kFragmentColumns));
  if (plan.groups == 1 && geometry.columns > 16)
    for (int64_t size : {32, 64, 128, 192, 256})
      sizes.insert(evenOut(geometry.columns, size, unit));
  for (int64_t size : sizes) {
    plan.columns = size;
    plan.wgmma = false;
    // Where wgmma can take the columns, mma.sync is never faster.
    size_t before = plans.size();
    if (plan.specialized) {
      plan.wgmma = true;
      chooseRows(plan, hasHalo);
    }
    plan.wgmma = false;
    if (hasHalo || plans.size() == before)
      chooseRows(plan, hasHalo);
  }
}

void Enumerator::chooseRows(ContractionPlan plan, bool hasHalo) {
  constexpr int64_t kMaxAccumulators = 128;
  // A filter gradient's halo serves all taps, which then are the rows.
  bool isGiven = hasHalo && geometry.sumsPixels();
  for (int64_t rowWarps : {1, 2, 3, 4, 6, 8, 12})
    for (int64_t columnWarps : {1, 2, 4, 8}) {
      int64_t warps = rowWarps * columnWarps;
      if (warps < 4 || warps > (plan.specialized ? 12 : 8) ||
          (warps % 4 != 0 && !isGiven) ||
          (plan.wgmma && (columnWarps != 1 || rowWarps % 4 != 0)))
        continue;
      plan.rowWarps = rowWarps;
      plan.columnWarps = columnWarps;
      for (int64_t fragments = 1; fragments <= (isGiven ? 1 : 4);
           fragments *= 2) {
        plan.rows = fragments * rowWarps * kFragmentRows;
        if (isGiven)
          plan.rows = roundUp(geometry.numTaps * plan.channels, plan.rows);
        if (plan.columns % (columnWarps * kFragmentColumns) == 0 &&
            plan.rows * plan.columns <= kMaxAccumulators * warps * kWarpThreads)
          chooseDepth(plan, hasHalo);
      }
    }
}

/// Returns the patch of this many pixels that loads and computes the least.
Shape Enumerator::findPatch(int64_t pixels, int64_t rowMultiple) const {
  Shape best;
  double least = INFINITY;
  auto consider = [&](ArrayRef<int64_t> patch) {
    double loaded = 1, computed = 1;
    for (auto [axis, extent, pooled] :
         llvm::zip_equal(geometry.axes, patch, geometry.poolSizes)) {
      if (extent % pooled != 0)
        return;
      auto count = double(divideCeilSigned(axis.numPixels, extent));
      int64_t border = axis.maxOffset / axis.stride;
      loaded *= count * double(extent + border);
      computed *= count * double(extent);
      // wgmma cannot leave pixels out of a filter gradient.
      if (rowMultiple > 1 && geometry.sumsPixels() &&
          !axis.pixels.isMultipleOf(extent))
        return;
    }
    // Of equals, the widest comes last, and has the longest runs in memory.
    if (double cost = loaded + 2 * computed; cost <= least) {
      least = cost;
      best.assign(patch);
    }
  };
  size_t rank = geometry.axes.size();
  for (int64_t width = 8; width <= pixels; width += 8) {
    if (pixels % width != 0)
      continue;
    int64_t rest = pixels / width;
    if (rank == 1 && rest == 1)
      consider(width);
    for (int64_t height = rowMultiple; rank > 1 && height <= rest;
         height += rowMultiple)
      if (rank == 2 ? height == rest : rest % height == 0)
        consider(
            ArrayRef<int64_t>{rest / height, height, width}.take_back(rank));
  }
  return best;
}

void Enumerator::chooseDepth(ContractionPlan plan, bool hasHalo) {
  int64_t unit = geometry.getDepthUnit();
  if (hasHalo && !geometry.sumsPixels()) {
    plan.depth = roundUp(geometry.numTaps * plan.channels, unit);
    plan.patch = findPatch(
        plan.rows, plan.wgmma && !Tiling(geometry, plan).isPacked() ? 8 : 1);
    if (!plan.patch.empty())
      chooseWork(plan);
    int64_t fragments = Tiling(geometry, plan).getRowFragments();
    // A lone warpgroup would leave the tensor cores idle while it loads.
    if (!plan.wgmma || fragments == 1 || plan.rowWarps == kWarpgroupWarps)
      return;
    plan.slides = true;
    plan.patch = findPatch(plan.rows, fragments);
    if (!plan.patch.empty())
      chooseWork(plan);
    return;
  }
  for (int64_t units : {1, 2, 3, 4, 5, 6, 8, 9, 16}) {
    plan.depth = units * unit;
    if (geometry.sumsPixels() && (units < 4 || !llvm::isPowerOf2_64(units)))
      continue;
    // A matmul's last step may be part empty, but is not worth much waste.
    if (geometry.isMatmul() && plan.depth > std::max(plan.channels, unit) &&
        roundUp(geometry.channels, plan.depth) >
            roundUp(geometry.channels, plan.channels) + geometry.channels / 16)
      continue;
    if (hasHalo)
      plan.patch = findPatch(plan.depth, plan.wgmma ? 2 : 1);
    if (hasHalo ? !plan.patch.empty()
                : (geometry.sumsPixels() ? plan.rows : plan.depth) %
                          plan.channels ==
                      0)
      chooseWork(plan);
  }
}

void Enumerator::chooseWork(ContractionPlan plan) {
  Tiling whole(geometry, plan);
  int64_t tiles = whole.getNumTiles(), steps = whole.getNumSteps();
  int64_t columnTiles = whole.getNumColumnTiles();
  for (int64_t perSm : {1, 2}) {
    int64_t most = machine.device.multiprocessors * perSm;
    Sizes splits;
    splits.insert(1);
    if (geometry.getNumPhases() == 1 && tiles < 2 * most)
      for (int64_t blocks : {most / 2, most, 2 * most, 3 * most})
        if (blocks <= most || geometry.sumsPixels())
          splits.insert(divideCeilSigned(
              steps,
              divideCeilSigned(steps, std::clamp(blocks / tiles, 1L, steps))));
    for (int64_t count : splits) {
      if (perSm > 1 && tiles * count <= machine.device.multiprocessors)
        continue;
      plan.splits = count;
      for (bool resident : {false, true}) {
        // A filter that is used once has no need to stay.
        if (resident && (count != 1 || columnTiles > most ||
                         (tiles <= most && !whole.isPacked())))
          continue;
        plan.resident = resident;
        // Without specialized warps, only other blocks overlap a block's tiles.
        plan.blocks = plan.specialized ? most : resident ? 2 * most : 4096;
        if (resident)
          plan.blocks -= plan.blocks % columnTiles;
        int64_t warps = plan.rowWarps * plan.columnWarps;
        for (int64_t finishers : {0, 4, 8}) {
          plan.finishers = finishers;
          if (plan.specialized || finishers == 0 || finishers == warps)
            chooseMappers(plan);
        }
      }
    }
  }
}

void Enumerator::chooseMappers(ContractionPlan plan) {
  if (!plan.specialized || !geometry.mapsImage())
    return chooseStages(plan);
  for (int64_t mappers : {3, 7}) {
    plan.mappers = mappers;
    chooseStages(plan);
  }
}

/// Takes as many as fit.
void Enumerator::chooseStages(ContractionPlan plan) {
  plan.stages = 2;
  if (!Tiling::findFault(geometry, plan).empty())
    return;
  Tiling tiling(geometry, plan);
  int64_t useful = tiling.getNumSteps() *
                   divideCeilSigned(tiling.getNumTiles(), plan.blocks);
  for (tiling.stages = std::clamp<int64_t>(useful, 2, plan.specialized ? 8 : 4);
       tiling.getSharedLayout().end > tiling.getSharedLimit();)
    --tiling.stages;
  double time = estimateTime(tiling, epilogue, machine);
  tiling.draws = time >= leastDrawingTime && tiling.canDraw() &&
                 tiling.getNumTiles() > plan.blocks;
  plans.emplace(time, tiling);
}

std::vector<ContractionCandidate>
wf::rankContractions(const FusionAnalysis &analysis,
                     ArrayRef<SymbolAttr> symbols, bool isExhaustive) {
  constexpr size_t kNumRivals = 6;
  FusionOp fusion = analysis.getFusion();
  Geometry geometry(findContraction(fusion), symbols), largest(geometry.op);
  auto plans = Enumerator(geometry, EpilogueWork(analysis)).plans;

  // The best few sizes of tile come first, and then the best of each other way
  // to work.
  std::vector<ContractionCandidate> ranking;
  std::set<Shape> sizes, ways;
  for (auto &[time, plan] : plans) {
    if (!symbols.empty() && !Tiling::findFault(largest, plan).empty())
      continue;
    bool isNewWay =
        ways.insert({!plan.patch.empty(), plan.splits > 1, plan.finishers > 0,
                     plan.resident, plan.wgmma, plan.slides})
            .second;
    bool isRival = sizes.size() < kNumRivals &&
                   sizes.insert({plan.rows, plan.columns, plan.blocks}).second;
    if (isNewWay || isRival || isExhaustive)
      ranking.push_back({plan.getAttribute(fusion.getContext()), time});
  }
  return ranking;
}
