//===- Ranking.cpp - Choosing a patch -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Patch/Ranking.h"

#include "TensorCores/Roles.h"

#include <cmath>
#include <set>

using namespace mlir;
using namespace mlir::wf;
using llvm::divideCeilSigned;

/// Returns the cycles in which shared memory gives each thread of a warp the
/// first vector of its tile's halo.
static double countWavefronts(const PatchTiling &tiling) {
  constexpr int64_t kBanks = 32;
  Shape counts = tiling.countTiles(), halo = tiling.getHalo(tiling.patch);
  int64_t words = divideCeilSigned(tiling.tile.back(), 2);
  std::array<int64_t, kBanks> uses = {};
  int64_t lanes = std::min(kWarpThreads / words, llvm::product_of(counts));
  for (int64_t lane = 0; lane < lanes; ++lane) {
    int64_t address = lane % counts.back() * tiling.tile.back();
    int64_t rest = lane / counts.back(),
            stride = PatchTiling::getPitch(tiling.chunk);
    for (size_t axis = halo.size(); axis--;) {
      address += rest % counts[axis] * tiling.tile[axis] *
                 tiling.geometry.windows[axis].stride * stride;
      rest /= counts[axis];
      stride *= halo[axis];
    }
    ++uses[address / 2 % kBanks];
  }
  return double(*llvm::max_element(uses) * words);
}

namespace {
/// What a part of a block's work takes.
struct Effort {
  /// Adds `count` pieces of work, which `warps` share.
  void add(double count, double warps, double instructions, double cycles) {
    issued += count * instructions;
    shared += count * cycles;
    longest += std::ceil(count / warps) * instructions;
  }

  /// Instructions of all warps and of the busiest, and cycles of shared memory.
  double issued = 0, longest = 0, shared = 0;
};
} // namespace

double wf::estimateTime(const PatchTiling &tiling, const Machine &machine) {
  const PatchGeometry &geometry = tiling.geometry;
  const CostWeights &w = machine.weights;
  auto warps = double(tiling.getWarps()), chunk = double(tiling.chunk);
  auto depth = double(tiling.getDepth()), halo = double(tiling.getHaloRows());
  auto copy = [&](Effort &effort, double elements, double instructions) {
    effort.add(elements / (kWarpThreads * kPatchVector), warps, instructions,
               4);
  };
  auto map = [&](const PatchGeometry::Work &work) {
    return w.patchElement + w.patchInstruction * work.instructions +
           w.patchTensor * double(work.tensors);
  };

  Effort once, each;
  each.add(warps, warps, w.patchChunk, 0);
  once.add(warps, warps, w.patchStart, 0);
  if (geometry.inputs) {
    copy(once, halo * depth, w.patchImageCopy);
    copy(each, chunk * depth, w.patchFilterCopy);
    double steps = depth / kPatchDepth, filter = steps * chunk / 16;
    double loads = steps + (tiling.holdsFirstFilter() ? 0 : filter);
    each.add(warps, warps, chunk / 8 * double(geometry.first.vectors),
             tiling.holdsFirstFilter() ? 4 * filter : 0);
    each.add(halo / kFragmentRows, warps,
             w.patchFragment + w.patchLoad * loads +
                 w.patchProduct * 2 * filter + chunk / 2 * map(geometry.first),
             4 * loads + chunk / 2);
  } else {
    copy(each, halo * chunk, w.patchImageCopy);
  }

  auto lanes = double(tiling.tile.back()), taps = double(geometry.taps);
  auto elements = double(llvm::product_of(tiling.tile));
  double pixels = elements / lanes;
  double reads = std::min(double(llvm::product_of(tiling.getHalo(tiling.tile))),
                          pixels * std::max(taps, 1.0));
  each.add(warps, warps,
           elements * (w.patchTap * taps + map(geometry.middle)) +
               reads * (w.patchLoad + (taps ? w.patchWiden * lanes : 0)) +
               taps * (w.patchWeight + w.patchWiden * lanes) +
               pixels * (geometry.outputs ? w.patchLoad : w.patchStore),
           (reads + pixels) * countWavefronts(tiling));

  if (geometry.outputs) {
    PatchTiling::LastProduct part = tiling.getLastProduct();
    auto busy = double(part.rowWarps * part.columnWarps);
    auto rows = double(part.fragments), columns = double(part.columns);
    double loads = chunk / kPatchDepth * (rows + std::ceil(columns / 16));
    copy(each, chunk * double(geometry.outputs), w.patchFilterCopy);
    each.add(busy, warps,
             w.patchLoad * loads +
                 w.patchProduct * chunk / kPatchDepth * rows * columns / 8,
             4 * loads);
    once.add(busy, warps,
             rows * (w.patchFragment +
                     columns / 2 * (w.patchResult + map(geometry.last))),
             0);
  }

  auto partial = double(tiling.getPartialSize());
  each.add(std::ceil(chunk / kWarpThreads), warps,
           w.patchPartial * partial * double(tiling.countPixelTiles()), 0);

  auto blocks = double(tiling.splits);
  for (auto [extent, size] : llvm::zip_equal(geometry.pixels, tiling.patch))
    blocks *= double(divideCeilSigned(extent, size));
  double sms = machine.getMultiprocessors(), perSm = std::ceil(blocks / sms);
  auto chunks = double(tiling.getChunksPerBlock());
  double waits = w.patchBlockWait +
                 chunks * (w.patchChunkWait +
                           w.patchTensorWait * double(geometry.middle.tensors));
  double alone =
      waits + w.patchLatency * (once.longest + chunks * each.longest);
  double waves = std::max(perSm / double(tiling.resident), 1.0);
  waves += w.patchLastWave * (std::ceil(waves) - waves);
  double sm =
      blend({w.patchIssue * perSm * (once.issued + chunks * each.issued),
             w.patchShared * perSm * (once.shared + chunks * each.shared),
             waves * alone},
            w.patchOverlap);

  // Memory is slower at parts of rows.
  double memory = machine.toCycles(w.patchByte * geometry.bytes) *
                  std::min(1.0, geometry.bytes / machine.getCacheBytes());
  if (!geometry.inputs || !geometry.outputs || !geometry.taps)
    memory *=
        1 + w.patchShortRowLoss * 64 / chunk * (tiling.chunk < geometry.hidden);
  double cache = w.patchCachedByte * perSm * 2 *
                 (halo * (geometry.inputs ? depth : chunks * chunk) +
                  chunks * chunk * double(geometry.inputs + geometry.outputs));
  double merging = 0;
  if (partial != 0) {
    double results = geometry.chain.reduction.results == 1
                         ? 1
                         : double(geometry.pixels.front());
    merging = PixelReduction::estimateMerging(
        blocks / double(tiling.splits) / results,
        4 * partial * blocks * chunks * chunk, machine);
  }
  return w.patchLaunch + merging +
         machine.toMicroseconds(blend({sm, memory, cache}, w.patchChipOverlap));
}

namespace {
/// Lists the valid tilings, by fixing one axis at a time from the last.
class Enumerator {
public:
  Enumerator(const PatchGeometry &geometry, const Machine &machine)
      : tiling{geometry, Shape(geometry.pixels.size()),
               Shape(geometry.pixels.size() + 1)},
        machine(machine) {
    for (int64_t chunk : {16, 32, 48, 64, 96})
      for (int64_t lanes : {2, 4, 8}) {
        // Without a window, whole vectors are best.
        if (chunk >= geometry.hidden + kPatchDepth ||
            (geometry.taps == 0 && lanes != kPatchVector))
          continue;
        tiling.chunk = chunk;
        tiling.tile.back() = lanes;
        chooseAxis(std::ssize(tiling.patch) - 1, chunk / lanes, lanes);
      }
  }

  std::multimap<double, PatchTiling, std::less<>> tilings;

private:
  void chooseAxis(int64_t axis, int64_t threads, int64_t elements);
  void chooseBlocks();

  PatchTiling tiling;
  const Machine &machine;
};
} // namespace

void Enumerator::chooseAxis(int64_t axis, int64_t threads, int64_t elements) {
  constexpr int64_t kMinThreads = 64, kMaxThreads = 512, kMaxElements = 56;
  if (axis < 0)
    return threads >= kMinThreads || tilings.empty() ? chooseBlocks() : void();
  const PatchGeometry &geometry = tiling.geometry;
  int64_t extent = geometry.pixels[axis];
  // Images share a patch only if it has all the rows of each.
  bool maySpan = axis != 0 || tiling.patch.size() < 3 ||
                 tiling.patch[1] >= geometry.pixels[1];
  bool isOuter = axis + 2 < std::ssize(tiling.patch);
  for (int64_t size : {7, 4, 2, 1}) {
    if (size > (isOuter ? 1 : extent) || size * elements > kMaxElements ||
        (size == 7 && extent % size != 0))
      continue;
    int64_t tiles = divideCeilSigned(extent, size), previous = 0;
    // Of equals, the first has the longest runs in memory.
    for (int64_t most : {16, 8, 6, 4, 3, 2, 1}) {
      // Of the counts that give as many patches, the least wastes least.
      int64_t count = divideCeilSigned(tiles, divideCeilSigned(tiles, most));
      if (count == std::exchange(previous, count) ||
          threads * count > kMaxThreads || (count > 1 && !maySpan))
        continue;
      tiling.tile[axis] = size;
      tiling.patch[axis] = size * count;
      chooseAxis(axis - 1, threads * count, elements * size);
    }
  }
}

void Enumerator::chooseBlocks() {
  constexpr int64_t kMaxWarps = 48, kMaxBlocks = 8;
  // Only the best few hundred are of any interest.
  constexpr double kMaxLoss = 1.6;
  const PatchGeometry &geometry = tiling.geometry;
  tiling.splits = tiling.resident = 1;
  if (!tiling.findFault().empty())
    return;
  int64_t warps = tiling.getWarps(), registers = tiling.estimateRegisters();
  int64_t most =
      std::min({kMaxWarps / warps, kMaxBlocks,
                geometry.device.countFittingBlocks(tiling.getSharedBytes())});
  while (tiling.resident < most &&
         registers <= countRegisters(warps * (tiling.resident + 1)))
    ++tiling.resident;
  int64_t chunks = tiling.getChunksPerBlock();
  for (; tiling.splits <= (geometry.outputs ? 1 : chunks); ++tiling.splits) {
    if (chunks % tiling.splits != 0 || !tiling.findFault().empty())
      continue;
    double time = estimateTime(tiling, machine);
    if (tilings.empty() || time < kMaxLoss * tilings.begin()->first)
      tilings.emplace(time, tiling);
  }
}

std::vector<std::pair<PatchAttr, double>>
wf::rankPatches(const FusionAnalysis &analysis, bool isExhaustive) {
  constexpr size_t kNumRivals = 12, kMost = 400;
  PatchGeometry geometry(analysis);
  FusionOp fusion = analysis.getFusion();
  std::vector<std::pair<PatchAttr, double>> ranking;
  std::set<std::pair<Shape, int64_t>> kinds;
  for (auto &[time, tiling] :
       Enumerator(geometry, Machine::get(fusion)).tilings)
    if (ranking.size() < (isExhaustive ? kMost : kNumRivals) &&
        (isExhaustive || kinds.emplace(tiling.tile, tiling.chunk).second))
      ranking.emplace_back(tiling.getAttribute(fusion.getContext()), time);
  return ranking;
}
