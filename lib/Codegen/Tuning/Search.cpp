//===- Search.cpp - Lists the schedules worth considering -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Boxes are grown to use memory well, and tiles are improved one axis at a
// time. Nothing here knows an op by name, or what is fast: the cost model
// decides.

#include "Tuning/Search.h"

#include "Kernel/Buffer.h"

#include <numeric>

using namespace mlir;
using namespace mlir::wf;
using llvm::divideCeilSigned;

/// Leaves room for what the estimate of shared memory misses.
static constexpr double kSharedBudget = 76 * 1024;
/// Longer code takes too long to compile.
static constexpr double kCodeBudget = 1400;
static constexpr double kUnfit = std::numeric_limits<double>::infinity();

namespace {
class Search {
public:
  explicit Search(const FusionAnalysis &analysis);

  std::vector<Candidate> run();

private:
  using Options = SmallVector<int64_t, 12>;

  double estimate(const Plan &plan) const;
  int64_t getPeriod(Value tensor, unsigned axis) const;
  Options getTileOptions(Value tensor, unsigned axis, int64_t box) const;
  Shape getFirstTile(Value tensor, ArrayRef<int64_t> box) const;
  double improve(Plan &plan) const;

  void addLoops();
  int64_t getLargerExtent(unsigned axis, int64_t extent) const;
  double countTraffic(const Shape &box, double runBytes) const;
  Shape grow(const Shape &box, double runBytes,
             function_ref<int64_t(unsigned)> getLarger) const;
  void growBoxes(double runBytes, SmallVectorImpl<Shape> &boxes) const;
  Shape findGroup(const Shape &box) const;
  void addStaged(const Shape &box);
  void add(Plan plan);

  const FusionAnalysis &analysis;
  mutable FusionOp fusion;
  const Shape &shape;
  SmallVector<BandOp> bands;
  /// The most elements in a vector of any operand or result.
  int64_t width = 1;
  std::vector<Candidate> candidates;
};
} // namespace

Search::Search(const FusionAnalysis &analysis)
    : analysis(analysis), fusion(analysis.getFusion()),
      shape(analysis.getResultShape()), bands(fusion.getOps<BandOp>()) {
  for (ValueRange tensors :
       {ValueRange(fusion.getInputs()), ValueRange(fusion.getResults())})
    for (Value tensor : tensors)
      width = std::max(width, kVectorBytes / getElementBytes(tensor));
}

double Search::estimate(const Plan &plan) const {
  Work work = estimateWork(analysis, plan);
  if (work.sharedBytes > kSharedBudget)
    return kUnfit;
  // A slope and not a wall, so that a search can find its way down.
  return estimateTime(work) * std::max(work.codeSize / kCodeBudget, 1.0);
}

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

/// Returns after how many points along `axis` the way to compute `tensor`
/// repeats.
int64_t Search::getPeriod(Value tensor, unsigned axis) const {
  constexpr int64_t kMaxPeriod = 16;
  Operation *op = tensor.getDefiningOp();
  if (!op || op->getNumOperands() == 0)
    return 1;
  if (auto columns = dyn_cast<Im2colOp>(op);
      columns && axis == columns.getTapAxis() && !analysis.getBands(op).empty())
    return std::min(analysis.getBands(op).back().band->getNumTaps(),
                    kMaxPeriod);
  for (auto [inner, map] :
       llvm::enumerate(analysis.getProjection(op->getOpOperand(0))
                           .value_or(Projection()))) {
    if (map.source != axis)
      continue;
    if (!map.band)
      return getPeriod(op->getOperand(0), inner);
    int64_t period = map.band->getPeriod();
    return period > 0 && period <= kMaxPeriod && map.band->getNumLanes() == 1
               ? period
               : 1;
  }
  return 1;
}

Search::Options Search::getTileOptions(Value tensor, unsigned axis,
                                       int64_t box) const {
  constexpr int64_t kMaxExtent = 40;
  int64_t extent = analysis.getShape(tensor)[axis];
  int64_t period = getPeriod(tensor, axis);
  Options options = {1, 2, 4, 8, 16, box};
  for (int64_t size = period; size <= kMaxExtent; size *= 2)
    options.push_back(size);
  for (int64_t parts : {2, 3, 4, 5, 7, 8})
    options.push_back(divideCeilSigned(divideCeilSigned(box, parts), period) *
                      period);

  // A pass rounds out along a band; any other tile must not overstep its box.
  bool mayOverstep =
      box == extent || (*analysis.getProjection(tensor))[axis].band;
  llvm::erase_if(options, [&](int64_t size) {
    return size > std::min(box, kMaxExtent) ||
           (!mayOverstep && box % size != 0);
  });
  llvm::sort(options);
  options.erase(llvm::unique(options), options.end());
  return options;
}

/// Returns a period along each axis, and a vector along the last.
Shape Search::getFirstTile(Value tensor, ArrayRef<int64_t> box) const {
  Shape tile;
  for (auto [axis, extent] : llvm::enumerate(box)) {
    int64_t wanted = getPeriod(tensor, axis);
    if (axis + 1 == box.size())
      wanted =
          std::lcm(wanted, std::gcd(analysis.getShape(tensor).back(),
                                    kVectorBytes / getElementBytes(tensor)));
    bool fits =
        llvm::is_contained(getTileOptions(tensor, axis, extent), wanted) &&
        llvm::product_of(tile) * wanted <= kMaxTilePoints / 4;
    tile.push_back(fits ? wanted : 1);
  }
  return tile;
}

/// Changes one number of `plan` at a time, while that helps. Returns its time.
double Search::improve(Plan &plan) const {
  double best = estimate(plan);
  bool changed = false;
  auto tryEach = [&](int64_t &number, ArrayRef<int64_t> options,
                     const Shape &tile) {
    for (int64_t option : options) {
      int64_t kept = std::exchange(number, option);
      double time = option == kept || llvm::product_of(tile) > kMaxTilePoints
                        ? kUnfit
                        : estimate(plan);
      if (time < best) {
        best = time;
        changed = true;
      } else {
        number = kept;
      }
    }
  };
  auto improveTile = [&](Value tensor, Shape &tile) {
    if (tile.empty())
      return;
    Shape box =
        plan.box.empty() ? shape : analysis.getFootprint(tensor, plan.box);
    for (unsigned axis = tile.size(); axis-- > 0;)
      tryEach(tile[axis], getTileOptions(tensor, axis, box[axis]), tile);
  };

  for (int round = 0; round < 2 && best != kUnfit; ++round) {
    changed = false;
    improveTile(fusion.getYielded().front(), plan.tile);
    for (auto [op, tile] : llvm::zip(bands, plan.passes))
      improveTile(BandOp(op).getResult(), tile);
    tryEach(plan.threads, {64, 128, 256, 512}, {});
    if (!changed)
      break;
  }
  return best;
}

void Search::add(Plan plan) {
  double time = improve(plan);
  if (time != kUnfit && llvm::none_of(candidates, [&](const Candidate &known) {
        return known.plan == plan;
      }))
    candidates.push_back({std::move(plan), time});
}

void Search::addLoops() {
  add({});
  // A change of one axis may pay only with another, so start from several
  // tiles.
  Value result = fusion.getYielded().front();
  Shape first = getFirstTile(result, shape);
  add({.tile = first});
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    for (int64_t size : getTileOptions(result, axis, extent)) {
      Plan plan = {.tile = first};
      plan.tile[axis] = size;
      if (size == first[axis] || llvm::product_of(plan.tile) > kMaxTilePoints)
        continue;
      candidates.push_back({plan, estimate(plan)});
      if (size == extent || size == 4 * first[axis] || 4 * size == first[axis])
        add(plan);
    }
  }
}

//===----------------------------------------------------------------------===//
// Boxes
//===----------------------------------------------------------------------===//

/// Returns about twice `extent`, such that the last box is not mostly empty.
int64_t Search::getLargerExtent(unsigned axis, int64_t extent) const {
  int64_t whole = shape[axis];
  int64_t period = getPeriod(fusion.getYielded().front(), axis);
  int64_t larger = std::max(2 * extent, period);
  if (2 * whole <= 3 * larger)
    return whole;
  // Vectors need whole sectors along the axes that are last in memory.
  bool isLast =
      axis + 1 == shape.size() ||
      llvm::any_of(fusion.getBody()->getArguments(), [&](Value input) {
        const Projection &projection = *analysis.getProjection(input);
        return !projection.empty() && projection.back().source == axis;
      });
  int64_t granule = std::lcm(
      period,
      std::clamp<int64_t>(llvm::bit_floor(uint64_t(larger / (isLast ? 1 : 2))),
                          1, isLast ? 2 * width : 4));
  int64_t even =
      divideCeilSigned(whole, std::max(1L, (whole + larger / 2) / larger));
  return std::min(whole,
                  std::max<int64_t>(llvm::alignTo(even, granule), extent + 1));
}

/// Returns the bytes that `box` moves, counting `runBytes` more for each run.
double Search::countTraffic(const Shape &box, double runBytes) const {
  double bytes = 0;
  for (ValueRange tensors : {ValueRange(fusion.getBody()->getArguments()),
                             ValueRange(fusion.getYielded())})
    for (Value tensor : tensors) {
      Footprint footprint = measureFootprint(analysis, tensor, box);
      bytes += footprint.bytes + footprint.runs * runBytes;
    }
  return bytes;
}

/// Enlarges `box` along the axis that saves the most traffic for each result.
Shape Search::grow(const Shape &box, double runBytes,
                   function_ref<int64_t(unsigned)> getLarger) const {
  Shape best;
  double least = kUnfit;
  for (unsigned axis = shape.size(); axis-- > 0;) {
    if (box[axis] >= shape[axis])
      continue;
    Shape larger = box;
    larger[axis] = getLarger(axis);
    double cost =
        countTraffic(larger, runBytes) / double(llvm::product_of(larger));
    if (cost < least * 0.9999)
      std::tie(best, least) = std::pair(larger, cost);
  }
  return best;
}

void Search::growBoxes(double runBytes, SmallVectorImpl<Shape> &boxes) const {
  constexpr size_t kBoxesKept = 6;
  SmallVector<Shape> grown = {Shape(shape.size(), 1)};
  while (grown.back() != shape) {
    Shape box = grow(grown.back(), runBytes, [&](unsigned axis) {
      return getLargerExtent(axis, grown.back()[axis]);
    });
    if (countTraffic(box, 0) > 2 * kSharedBudget)
      break;
    grown.push_back(box);
  }
  for (const Shape &box : ArrayRef(grown).take_back(kBoxesKept))
    if (!llvm::is_contained(boxes, box))
      boxes.push_back(box);
}

/// Returns how to lay out consecutive boxes so that together they have long
/// runs.
Shape Search::findGroup(const Shape &box) const {
  constexpr double kGroupBytes = 2 << 20;
  constexpr double kRunBytes = 1024;
  Shape all = box;
  while (all != shape && countTraffic(all, 0) < kGroupBytes)
    all = grow(all, kRunBytes, [&](unsigned axis) {
      return std::min(2 * all[axis], shape[axis]);
    });
  for (auto [extent, part, whole] : llvm::zip_equal(all, box, shape))
    extent = divideCeilSigned(divideCeilSigned(whole, part),
                              divideCeilSigned(whole, extent));
  return all;
}

void Search::addStaged(const Shape &box) {
  Value result = fusion.getYielded().front();
  bool alignedRows =
      shape.back() % (kVectorBytes / getElementBytes(result)) == 0;
  bool hasBands = llvm::any_of(*fusion.getBody(), [&](Operation &op) {
    return !analysis.getBands(&op).empty();
  });

  // The last band is never a pass, and the first ones are the first to be.
  size_t splits = std::max<size_t>(bands.size(), 1) - 1;
  SmallVector<unsigned> choices = {0};
  for (size_t i = 0; i < std::min<size_t>(splits, 3); ++i)
    choices.push_back(1U << i);
  if (splits > 1)
    choices.push_back(~0U);

  Plan base = {.box = box, .group = findGroup(box)};
  auto countStreams = [&](const Plan &plan) {
    Work work = estimateWork(analysis, plan);
    return work.readStreams + work.writtenStreams + work.rereadBytes / 64;
  };
  if (countStreams(base) > 0.7 * countStreams({.box = box}))
    base.group.clear();

  for (unsigned staged : choices) {
    Plan plan = base;
    for (auto [i, op] : llvm::enumerate(ArrayRef(bands).take_front(splits))) {
      Value tensor = BandOp(op).getResult();
      plan.passes.push_back(
          staged >> i & 1
              ? getFirstTile(tensor, analysis.getFootprint(tensor, box))
              : Shape());
    }
    for (bool inputs : {false, true}) {
      plan.inputs = inputs;
      plan.tile = getFirstTile(result, box);
      plan.outputs = true;
      candidates.push_back({plan, estimate(plan)});
      plan.outputs = false;
      if (!inputs && staged == 0)
        continue;
      candidates.push_back({plan, estimate(plan)});
      if (alignedRows && hasBands)
        continue;
      plan.tile.clear();
      candidates.push_back({plan, estimate(plan)});
      for (int64_t bytes : {32, 64}) {
        plan.shift = bytes;
        if (measureFootprint(analysis, result, box).alignment < bytes &&
            canShift(analysis, box, bytes))
          candidates.push_back({plan, estimate(plan)});
      }
      plan.shift = 0;
    }
  }
}

static void sortByTime(std::vector<Candidate> &candidates) {
  llvm::erase_if(candidates,
                 [](const Candidate &each) { return each.time == kUnfit; });
  llvm::sort(candidates, [](const Candidate &lhs, const Candidate &rhs) {
    return lhs.time < rhs.time;
  });
}

std::vector<Candidate> Search::run() {
  SmallVector<Shape> boxes;
  for (double runBytes : {24, 400})
    growBoxes(runBytes, boxes);
  for (const Shape &box : boxes)
    addStaged(box);
  for (Candidate &candidate : candidates)
    candidate.time = improve(candidate.plan);
  addLoops();
  sortByTime(candidates);
  return std::move(candidates);
}

std::vector<Candidate> wf::rankPlans(const FusionAnalysis &analysis) {
  if (!isRegular(analysis))
    return {{Plan(), 0}};
  return Search(analysis).run();
}
