//===- DepthwiseWork.cpp - The cost of a tile of a depthwise op -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tuning/TileWalk.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::wf;
using namespace mlir::wf::detail;
using llvm::divideCeilSigned;

/// What a loop holds for the edges of one axis.
static constexpr double kAddressRegisters = 10;

/// Returns the registers of one sum of products of `tensor`.
static double countSumRegisters(Value tensor) {
  return getElementBytes(tensor) == 8 ? 2 : 1;
}

/// Returns the instructions that widen one element of `tensor`.
static double getWideningCost(Value tensor) {
  return getElementBytes(tensor) == 2 ? 1 : 0;
}

/// Returns the share of the taps of `outputs` that lie outside the padding, if
/// that is known at compile time.
static double getShareInside(const Band &band, const Sweep &outputs) {
  auto overhang = double(band.getSpan(outputs.count) - band.getNumInputs());
  if (outputs.step != 0 || overhang <= 0)
    return 1;
  double missing =
      overhang * (overhang + 2) / 4 / double(std::max(band.getAdvance(), 1L));
  return std::max(1 - missing / double(outputs.count * band.getNumTaps()), 0.2);
}

/// Counts the products of one turn, and what prepares the image for them.
void TileWalk::spendOnImage(Value image, const Request &request,
                            double products) {
  double unmasked = 1;
  for (const Sweep &sweep : request.sweeps)
    if (sweep.overhangs)
      unmasked *= double(sweep.step) / double(sweep.length);
  double mask = (1 - unmasked) * double(getElementBytes(image)) / 4;
  spend(work.arithmetic,
        products * countSumRegisters(image) +
            request.countPoints() * (getWideningCost(image) + mask),
        request);
}

void TileWalk::visitDepthwise(DepthwiseOp op, const Request &request) {
  Value filter = op.getFilter();
  Request image = request;
  Request weights = follow(op.getFilterMutable(), request);
  double points = request.countPoints(), products = points;
  int64_t nested = countNestedTaps(op.getInput());
  for (const auto &[axis, band] : llvm::reverse(analysis.getBands(op))) {
    int64_t taps = band->getNumTaps();
    int64_t perTurn =
        march ? taps : getTapsPerTurn(*band, nested, int64_t(points));
    nested *= taps;
    image.turns *= double(divideCeilSigned(taps, perTurn));
    Sweep outputs = request.sweeps[axis];
    image.sweeps[axis] = cross(*band, outputs, perTurn, image);

    // The phases of a transposed window share out its weights.
    int64_t size = analysis.getShape(filter)[axis];
    int64_t period = band->getPeriod();
    if (perTurn == taps && outputs.step % period == 0) {
      weights.sweeps[axis] = {size, size};
      products *=
          double(size) / double(period) * getShareInside(*band, outputs);
    } else {
      int64_t count = perTurn * std::min(period, outputs.count);
      weights.sweeps[axis] = {count, count, 1};
      products *= double(perTurn);
    }
  }

  weights.turns = march ? 1 : image.turns;
  if (march) {
    Sweep &rows = image.sweeps[march->axis];
    rows.count = rows.length = march->inputs;
    rows.overhangs = false;
    points *= double(march->depth);
    // Turns that would read only padding are left out of a whole axis.
    image.turns = double(
        std::min(march->slices + march->depth - 1,
                 divideCeilSigned(march->band->getNumInputs(), march->inputs)));
  }
  spendOnImage(op.getInput(), image, products);
  spend(work.arithmetic, weights.countPoints() * getWideningCost(filter),
        weights);
  spend(work.arithmetic, request.countPoints() * getWideningCost(op) / 2,
        request);
  work.heldRegisters =
      (points + weights.countPoints()) * countSumRegisters(filter);
  // One row of the image is live at a time, besides what is fetched ahead or
  // waits for the branches of an overhanging tile.
  if (march || overhangs)
    work.heldRegisters +=
        image.countPoints() * double(getElementBytes(filter)) / 4;
  if (ArrayRef<AxisBand> bands = analysis.getBands(op); !bands.empty())
    work.heldRegisters += image.countPoints() * countSumRegisters(filter) /
                          double(image.sweeps[bands.front().axis].count);
  if (march)
    work.heldRegisters +=
        kAddressRegisters * double(analysis.getBands(op).size() - 1);
  visit(filter, weights);
  visit(op.getInput(), follow(op.getInputMutable(), image));
  if (march)
    work.slices = std::exchange(work.waits, 1);
}

void TileWalk::visitFilterGrad(DepthwiseFilterGradOp op,
                               const Request &request) {
  uint64_t partAxis = op.getPartAxis();
  const Shape &shape = analysis.getShape(op.getGradient());
  Shape patch(phase.step), grid(shape.size(), 1);
  patch.resize(shape.size(), 1);
  Request gradient;
  for (auto [axis, size, extent] : llvm::enumerate(patch, shape)) {
    Sweep sweep = request.sweeps[skipTapAxis(int64_t(axis), partAxis)];
    if (op.sumsAlong(int64_t(axis))) {
      sweep = {size, size, size >= extent ? 0 : size};
      grid[axis] = divideCeilSigned(extent, size);
    }
    sweep.source = axis;
    gradient.sweeps.push_back(sweep);
  }
  gradient.copies = request.copies * double(request.sweeps[partAxis].count);
  gradient.turns = double(divideCeilSigned(llvm::product_of(grid),
                                           op.getType().getDimSize(partAxis)));

  Request image = gradient;
  double products = gradient.countPoints();
  for (const auto &[axis, band] : analysis.getBands(op)) {
    int64_t taps = request.sweeps[skipTapAxis(axis, partAxis)].count;
    products *= double(taps);
    if (taps == band->getNumTaps())
      products *= getShareInside(*band, gradient.sweeps[axis]);
    image.sweeps[axis] = cross(*band, gradient.sweeps[axis], taps, image);
  }
  spendOnImage(op.getInput(), image, products);
  spend(work.arithmetic,
        gradient.countPoints() * getWideningCost(op.getGradient()), gradient);
  spend(work.indexing, 20, gradient);
  // The rows and columns of a patch that may overhang have their own addresses.
  double ragged = 0;
  for (auto [size, extent] : llvm::zip_equal(patch, shape))
    ragged += extent % size == 0 ? 0 : 1;
  spend(work.indexing, ragged * image.countPoints(), gradient);

  // A row of the patch is live while the image's rows pass over it.
  double live = gradient.countPoints();
  if (ArrayRef<AxisBand> bands = analysis.getBands(op); !bands.empty()) {
    int64_t axis = bands.front().axis;
    live *= std::min(double(request.sweeps[skipTapAxis(axis, partAxis)].count) /
                         double(patch[axis]),
                     1.0);
    // So is about half a row of the image, and half the rows' addresses.
    auto rows = double(image.sweeps[axis].count);
    live += (image.countPoints() / rows + rows) / 2;
  }
  work.heldRegisters = (request.countPoints() + live) * countSumRegisters(op) +
                       ragged * kAddressRegisters;

  // From here on, a lane is placed by its first patch.
  auto corners = llvm::map_to_vector<kWarpSize>(lanes, [&](const Shape &lane) {
    Shape corner(mlir::delinearize(lane[partAxis], computeSuffixProduct(grid)));
    for (auto [axis, place] : llvm::enumerate(corner))
      place = op.sumsAlong(int64_t(axis))
                  ? place * patch[axis]
                  : lane[skipTapAxis(int64_t(axis), partAxis)];
    return corner;
  });
  std::swap(lanes, corners);
  visit(op.getGradient(), gradient);
  visit(op.getInput(), image);
  std::swap(lanes, corners);
}
