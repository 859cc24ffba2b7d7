//===- DepthwisePlans.cpp - Loops for depthwise ops -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tuning/Search.h"

#include "Ops/Depthwise.h"

using namespace mlir;
using namespace mlir::wf;
using llvm::divideCeilSigned;

using Options = SmallVector<int64_t, 8>;

static constexpr int64_t kThreads = 128;
/// The most sums that a thread holds, and products that its code has.
static constexpr int64_t kMaxSums = 128, kMaxProducts = 4096;

/// Returns the shapes of at most `limit` points that have one of `options`
/// along each axis. The first option of each axis must be 1.
static SmallVector<Shape> combine(ArrayRef<Options> options, int64_t limit) {
  // Bounds the search in many dimensions, where outer axes then stay whole.
  constexpr size_t kMaxShapes = 200;
  SmallVector<Shape> shapes = {Shape(options.size(), 1)};
  for (size_t axis = options.size(); axis-- > 0 && shapes.size() < kMaxShapes;)
    for (Shape shape : SmallVector<Shape>(shapes))
      for (int64_t option : llvm::drop_begin(options[axis])) {
        shape[axis] = option;
        if (llvm::product_of(shape) <= limit)
          shapes.push_back(shape);
      }
  return shapes;
}

static Options tidy(Options options, int64_t most) {
  options.push_back(1);
  llvm::erase_if(options, [&](int64_t size) { return size > most; });
  llvm::sort(options);
  options.erase(llvm::unique(options), options.end());
  return options;
}

/// Returns the widths of vectors along an axis.
static Options listWidths(Value tensor, int64_t extent) {
  return tidy({2, 4, 8},
              std::gcd(extent, kVectorBytes / getElementBytes(tensor)));
}

/// Returns numbers of neighbouring outputs that waste little of an axis.
static Options listRuns(int64_t extent, int64_t period, bool isLast) {
  constexpr int64_t kLongest = 16, kLongestWhole = 20;
  Options options = {period, 2, 4, 8, extent};
  if (isLast)
    options.push_back(kLongest);
  for (int64_t size : {3, 5, 6, 7, 10, 12, 14})
    if (extent % size == 0 ||
        divideCeilSigned(extent, divideCeilSigned(extent, 8)) == size)
      options.push_back(size);
  llvm::erase_if(options, [&](int64_t size) {
    return size % period != 0 && size != extent;
  });
  return tidy(options, extent <= kLongestWhole ? extent : kLongest);
}

/// Returns the options of the axes outside the window. Those after it make
/// vectors.
static SmallVector<Options> listChannels(const FusionAnalysis &analysis,
                                         Operation *op,
                                         ArrayRef<int64_t> shape) {
  SmallVector<Options> options(shape.size(), {1});
  ArrayRef<AxisBand> bands = analysis.getBands(op);
  for (int64_t axis = bands.empty() ? 0 : bands.back().axis + 1;
       axis < std::ssize(shape); ++axis) {
    options[axis] = listWidths(op->getOperand(0), shape[axis]);
    // A short axis, such as a multiplier, may make a vector with the next.
    if (shape[axis] < 8)
      options[axis] = tidy({2, 4, shape[axis]}, shape[axis]);
  }
  return options;
}

/// Adds marches along the outermost axis of the window, in steps of `step`.
static void addMarches(const FusionAnalysis &analysis, const Shape &step,
                       int64_t axis, std::vector<Plan> &plans) {
  constexpr int64_t kFewestSlices = 3, kMostSlices = 128;
  int64_t extent = analysis.getResultShape()[axis];
  int64_t all = divideCeilSigned(extent, step[axis]);
  int64_t fewest = divideCeilSigned(all, kMostSlices);
  for (int64_t pieces : {1, 2, 4, 8}) {
    int64_t slices = divideCeilSigned(all, pieces * fewest);
    Shape tile = step;
    tile[axis] *= slices;
    if (slices >= kFewestSlices && tile[axis] <= extent &&
        March::isPossible(analysis, tile, step))
      plans.push_back({.threads = kThreads, .tile = tile, .step = step});
  }
}

static std::vector<Plan> listPlans(const FusionAnalysis &analysis,
                                   DepthwiseOp op) {
  constexpr int64_t kLongestStep = 4;
  const Shape &shape = analysis.getResultShape();
  ArrayRef<AxisBand> bands = analysis.getBands(op);
  SmallVector<Options> options = listChannels(analysis, op, shape);
  for (const auto &[axis, band] : bands)
    options[axis] =
        listRuns(shape[axis], band->getPeriod(), axis + 1 == std::ssize(shape));

  std::vector<Plan> plans;
  for (const Shape &tile : combine(options, kMaxSums)) {
    plans.push_back({.threads = kThreads, .tile = tile});
    if (!bands.empty() && tile[bands.front().axis] <= kLongestStep)
      addMarches(analysis, tile, bands.front().axis, plans);
  }
  return plans;
}

static std::vector<Plan> listPlans(const FusionAnalysis &analysis,
                                   DepthwiseFilterGradOp op) {
  const Shape &shape = analysis.getShape(op.getGradient());
  const Shape &filter = analysis.getResultShape();
  SmallVector<Options> widths = listChannels(analysis, op, shape);
  SmallVector<Options> runs(shape.size(), {1});
  for (auto [axis, options] : llvm::enumerate(widths))
    if (op.sumsAlong(int64_t(axis)))
      options = {1};
  widths.insert(widths.begin() + op.getPartAxis(), {1});
  ArrayRef<AxisBand> bands = analysis.getBands(op);
  for (const AxisBand &along : bands)
    runs[along.axis] =
        listRuns(shape[along.axis], 1, along.axis + 1 == std::ssize(shape));

  // A thread takes the taps of the inner axes, and maybe a share of the next.
  SmallVector<Shape> tiles;
  for (Shape tile : combine(widths, kVectorBytes)) {
    size_t before = tiles.size();
    for (const AxisBand &along : llvm::reverse(bands)) {
      int64_t axis = skipTapAxis(along.axis, op.getPartAxis());
      int64_t room = kMaxSums / llvm::product_of(tile);
      if (&along == &bands.front() && &along != &bands.back())
        tiles.push_back(tile);
      tile[axis] =
          divideCeilSigned(filter[axis], divideCeilSigned(filter[axis], room));
      if (tile[axis] < filter[axis])
        break;
    }
    if (tiles.size() == before || tiles.back() != tile)
      tiles.push_back(tile);
  }

  std::vector<Plan> plans;
  for (const Shape &tile : tiles)
    for (const Shape &patch : combine(
             runs, std::min(kMaxProducts / llvm::product_of(tile), kMaxSums)))
      plans.push_back({.threads = kThreads, .tile = tile, .step = patch});
  return plans;
}

std::vector<Plan> wf::listDepthwisePlans(const FusionAnalysis &analysis) {
  Operation *op = analysis.getDepthwise();
  if (!op || !keepsPlace(analysis, op->getResult(0)))
    return {};
  if (auto gradient = dyn_cast<DepthwiseFilterGradOp>(op))
    return listPlans(analysis, gradient);
  return listPlans(analysis, cast<DepthwiseOp>(op));
}
