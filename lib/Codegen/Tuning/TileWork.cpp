//===- TileWork.cpp - What one thread does for one tile -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tuning/TileWork.h"

#include "Kernel/Buffer.h"
#include "Ops/Depthwise.h"

#include "warpfold/Dialect/Graph.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace mlir::wf;
using llvm::divideCeilSigned;

int64_t wf::getElementBytes(Value tensor) {
  return getElementBytes(getElementTypeOrSelf(tensor));
}

namespace {

/// Where along one axis the points lie that a thread asks for.
struct Sweep {
  int64_t count = 1;
  /// From the first point to just past the last.
  int64_t length = 1;
  /// What the places of two threads differ by a multiple of. Zero if the
  /// coordinates are constants.
  int64_t step = 0;
  /// Whether the points reach into those of a neighbour.
  bool overhangs = false;
  /// The axis of the phase that moves the points, and by how much.
  std::optional<unsigned> source = std::nullopt;
  double ratio = 1;
};

/// The points of a tensor that a thread asks for.
struct Request {
  SmallVector<Sweep, 6> sweeps;
  /// How many such sets of points the code holds.
  double copies = 1;
  /// How many times loops run that code.
  double turns = 1;

  double countPoints() const {
    double points = copies;
    for (const Sweep &sweep : sweeps)
      points *= double(sweep.count);
    return points;
  }
};

/// How a request becomes memory instructions.
struct Access {
  double count;
  int64_t bytes;
  /// The byte address of each lane of the first warp.
  SmallVector<int64_t, kWarpSize> addresses;
};

class TileWalk {
public:
  TileWalk(const FusionAnalysis &analysis, const Phase &phase,
           const SharedBoxes &shared)
      : analysis(analysis), phase(phase), shared(shared) {}

  TileWork run();

private:
  Request dealTiles();
  Request dealVectors();
  void visit(Value tensor, const Request &request);
  void visitDepthwise(DepthwiseOp op, const Request &request);
  void visitFilterGrad(DepthwiseFilterGradOp op, const Request &request);
  void spendOnImage(Value image, const Request &request, double products);
  Request follow(OpOperand &operand, const Request &request);
  void crossBands(Operation *op, Request &request);
  Sweep cross(const Band &band, Sweep outputs, int64_t taps, Request &request);
  int64_t countNestedTaps(Value tensor) const;
  const Shape *findShared(Value tensor) const;

  Access getAccess(Value tensor, const Request &request,
                   ArrayRef<int64_t> layout, bool isStore) const;
  void load(Value tensor, const Request &request);
  void store(Value tensor, const Request &request);
  void spend(double &counter, double instructions, const Request &request) {
    counter += instructions * request.turns;
    work.codeSize += instructions;
  }

  const FusionAnalysis &analysis;
  const Phase &phase;
  const SharedBoxes &shared;
  TileWork work;
  /// Where in the box each lane of the first warp starts.
  SmallVector<Shape, kWarpSize> lanes;
  /// Requests of the same size are taken to be the same.
  llvm::SmallDenseSet<std::pair<const void *, int64_t>, 16> visited;
  /// Loads that wait for a table add a trip to memory.
  bool readsTables = false;
  /// Whether a tile may reach past the results.
  bool overhangs = false;
  std::optional<March> march;
};

} // namespace

//===----------------------------------------------------------------------===//
// Dealing out threads
//===----------------------------------------------------------------------===//

/// Returns the corners of the first tiles of `box`, in row-major order.
static SmallVector<Shape, kWarpSize> getFirstCorners(ArrayRef<int64_t> box,
                                                     ArrayRef<int64_t> tile,
                                                     int64_t count,
                                                     int64_t spacing = 1) {
  SmallVector<Shape, kWarpSize> corners;
  Shape corner(box.size());
  while (std::ssize(corners) < std::min(count, kWarpSize)) {
    corners.push_back(corner);
    corner.back() += tile.back() * spacing;
    for (size_t axis = box.size() - 1; axis > 0; --axis) {
      int64_t padded = divideCeilSigned(box[axis], tile[axis]) * tile[axis];
      if (corner[axis] < padded)
        break;
      corner[axis - 1] += corner[axis] / padded * tile[axis - 1];
      corner[axis] %= padded;
    }
  }
  return corners;
}

Request TileWalk::dealTiles() {
  const Shape &shape = analysis.getShape(phase.tensors.front());
  Request request;
  int64_t tiles = 1;
  for (auto [axis, tile, box, extent] :
       llvm::enumerate(phase.tile, phase.box, shape)) {
    tiles *= divideCeilSigned(box, tile);
    request.sweeps.push_back(
        {tile, tile, tile >= extent ? 0 : tile, false, axis});
    if (tile < box)
      spend(work.indexing,
            llvm::isPowerOf2_64(divideCeilSigned(box, tile)) ? 3 : 5, request);
    AffineExpr last =
        phase.isLoop ? getLastCorner(analysis, int64_t(axis), tile) : nullptr;
    if (extent % tile == 0 || (last && last == extent - tile))
      continue;
    spend(work.indexing, 3 * double(tile), request);
    overhangs = true;
  }
  work.tiles = double(tiles);
  lanes = getFirstCorners(phase.box, phase.tile, tiles);

  if (Operation *depthwise = analysis.getDepthwise()) {
    if (isa<DepthwiseOp>(depthwise) && !phase.step.empty()) {
      march = March::get(analysis, phase.tile, phase.step);
      Sweep &sweep = request.sweeps[march->axis];
      sweep.count = sweep.length = sweep.step = march->outputs;
      request.turns = double(march->slices);
    }
    return request;
  }
  ArrayRef<int64_t> inner =
      ArrayRef(phase.tile).drop_while([](int64_t n) { return n == 1; });
  if (countNestedTaps(phase.tensors.front()) > 1 && inner.size() > 1 &&
      (inner.size() > 2 || inner.back() != shape.back()))
    work.slices = double(inner.front());
  return request;
}

Request TileWalk::dealVectors() {
  const Shape &shape = analysis.getShape(phase.tensors.front());
  int64_t width = kVectorBytes;
  for (Value tensor : phase.tensors)
    width = std::min(width, kVectorBytes / getElementBytes(tensor));
  int64_t vectors = divideCeilSigned(llvm::product_of(phase.box), width);
  work.tiles = double(vectors);
  lanes = getFirstCorners(phase.box, Shape(shape.size(), 1), vectors, width);

  Request request;
  for (auto [axis, extent] : llvm::enumerate(shape))
    request.sweeps.push_back({1, 1, extent == 1 ? 0 : 1, false, axis});
  auto moving =
      double(llvm::count_if(phase.box, [](int64_t n) { return n > 1; }));
  bool aligned = shape.back() % width == 0;
  if (aligned || phase.box.back() < shape.back()) {
    request.sweeps.back() = {width, width, aligned ? width : 1, false,
                             shape.size() - 1};
    spend(work.indexing, 4 * moving + (aligned ? 0 : 10), request);
  } else {
    // A vector may wrap to the next row, so each element is placed on its own.
    request.copies = double(width);
    size_t wrapping = shape.size() - getRunAxis(shape, phase.box);
    spend(work.indexing, 4 * (moving + double(wrapping * width)), request);
  }
  return request;
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

const Shape *TileWalk::findShared(Value tensor) const {
  for (const auto &[staged, box] : shared)
    if (staged == tensor && !llvm::is_contained(phase.tensors, tensor))
      return &box;
  return nullptr;
}

int64_t TileWalk::countNestedTaps(Value tensor) const {
  return analysis.countTaps(
      tensor, [&](Value each) { return findShared(each) != nullptr; });
}

/// Returns the inputs that `taps` taps of each of `outputs` read.
Sweep TileWalk::cross(const Band &band, Sweep outputs, int64_t taps,
                      Request &request) {
  auto spendOnRows = [&](double perTap, double loads) {
    spend(work.indexing, double(outputs.count * taps) * perTap, request);
    if (!band.isTabulated())
      return;
    readsTables = true;
    loads *= double(outputs.count * (taps + 1));
    spend(work.accesses, loads, request);
    int64_t apart =
        lanes.size() > 1 && outputs.source ? lanes[1][*outputs.source] : 0;
    work.lines += loads * request.turns * double(std::clamp(apart, 1L, 8L));
    work.loadedRegisters += double(outputs.count * taps);
  };

  Sweep inputs = outputs;
  int64_t period = band.getPeriod();
  if (int64_t count = band.getNumLanes(); count > 1) {
    inputs.step = std::gcd(outputs.step, count);
    if (band.getNumOutputs() > count)
      inputs.step =
          std::gcd(inputs.step, period == count ? band.getAdvance() : 1);
    request.copies *= double(taps);
    spendOnRows(3 / double(std::gcd(inputs.step, outputs.count)), 1);
    return inputs;
  }

  inputs.ratio *= double(band.getNumInputs()) / double(band.getNumOutputs());
  bool isLooped = taps < band.getNumTaps();
  if (outputs.step != 0 && (period == 0 || outputs.step % period != 0)) {
    inputs.count = inputs.length = outputs.count * taps;
    inputs.step = 1;
    spendOnRows(
        4 + 5 / double(taps),
        1 / double(std::gcd(std::gcd(outputs.step, 4), band.getNumOutputs())));
    return inputs;
  }

  if (period != 0) {
    inputs.ratio = outputs.ratio * double(band.getAdvance()) / double(period);
    inputs.step = outputs.step / period * band.getAdvance();
  }
  inputs.length =
      std::clamp(band.getSpan(outputs.length) - band.getNumTaps() + taps, 1L,
                 band.getNumInputs());
  inputs.count = std::min(inputs.length, outputs.count * taps);
  inputs.overhangs = outputs.step != 0 && inputs.length > inputs.step;
  if (isLooped) {
    inputs.step = std::gcd(inputs.step, taps);
    spendOnRows(2, 1);
  } else if (outputs.step != 0) {
    if (band.loadsAllWeights())
      spendOnRows(1, 1 / double(std::gcd(std::gcd(outputs.step, 4),
                                         band.getNumOutputs())));
    int64_t halo = std::clamp(inputs.length - inputs.step, 0L, inputs.count);
    spend(work.indexing, double(4 * halo), request);
  }
  return inputs;
}

/// Returns the instructions that `op` spends on one tap of one point.
static double getTapCost(Operation *op, double points) {
  auto band = dyn_cast<BandOp>(op);
  if (!band)
    return isa<PoolGradOp>(op) ? 4 : 2;
  if (band.getIndices())
    return band.getFirstNan() && getElementBytes(band.getResult()) == 2 &&
                   points > 1
               ? 4
               : 7;
  if (band.findsExtreme() && getElementBytes(band.getResult()) == 2)
    return 0.5;
  return 1;
}

/// Turns a request for the result of `op` into one for its operands.
void TileWalk::crossBands(Operation *op, Request &request) {
  auto columns = dyn_cast<Im2colOp>(op);
  int64_t nested = countNestedTaps(op->getOperand(0));
  int64_t tapsInTile = columns ? request.sweeps[columns.getTapAxis()].count : 0;
  double points = request.countPoints();
  double masks = 0;
  double tapsOfPoint = 1;
  for (const AxisBand &along : llvm::reverse(analysis.getBands(op))) {
    const Band &band = *along.band;
    int64_t taps = band.getNumTaps();
    Sweep &sweep =
        request.sweeps[columns ? skipTapAxis(along.axis, columns.getTapAxis())
                               : along.axis];
    Sweep outputs = sweep;
    if (columns) {
      bool whole = tapsInTile % taps == 0;
      if (whole)
        tapsInTile /= taps;
      else
        spend(work.indexing, 6 * double(tapsInTile * outputs.count), request);
      sweep = cross(band, outputs, whole ? taps : 1, request);
      masks = 0.5;
      continue;
    }

    int64_t perTurn = getTapsPerTurn(
        band, nested, int64_t(std::clamp(points / work.slices, 1.0, 1e6)));
    nested *= taps;
    request.turns *= double(divideCeilSigned(taps, perTurn));
    sweep = cross(band, outputs, perTurn, request);
    if (band.dividesInputs()) {
      spend(work.indexing, double(sweep.count) * 8, request);
      masks += 1;
    }
    auto effective = double(perTurn);
    if (isa<Col2imOp>(op)) {
      // Each tap has its own plane of columns, so neighbours share nothing.
      int64_t own = std::max(sweep.count - perTurn + 1, 1L);
      request.copies *= double(outputs.count * perTurn) / double(own);
      sweep.count = sweep.length = own;
    } else if (auto pool = dyn_cast<BandOp>(op); pool && !pool.getIndices() &&
                                                 !band.isTabulated() &&
                                                 band.getAdvance() == 1) {
      effective = std::min(effective, 2 + effective / double(outputs.count));
    }
    tapsOfPoint *= effective;
    if (sweep.overhangs)
      masks += double(sweep.length - sweep.step) / double(outputs.count);
    else if (sweep.step == 1 && band.getPeriod() != 1 && taps > 1)
      masks += effective;
  }
  if (columns)
    request.copies *= double(tapsInTile);
  if (columns || (tapsOfPoint == 1 && isa<BandOp>(op)))
    tapsOfPoint = 0;
  spend(work.arithmetic,
        points * (tapsOfPoint + masks) * (columns ? 2 : getTapCost(op, points)),
        request);
  if (request.turns > 1)
    spend(work.indexing, 4, request);
}

static double getPointCost(Operation *op) {
  if (auto map = dyn_cast<MapOp>(op))
    return countInstructions(map);
  if (isa<CastOp>(op)) {
    if (getElementTypeOrSelf(op->getResult(0)).isInteger())
      return 5;
    return getElementBytes(op->getResult(0)) == 2 ? 0.5 : 1;
  }
  if (isa<GatherOp, GatherElementsOp, IotaOp, PadOp, UnpoolGradOp>(op))
    return 2;
  // Small elements are shuffled within registers.
  int64_t bytes = getElementBytes(op->getResult(0));
  return isa<TransposeOp>(op) && bytes < 4 ? 1 / double(bytes) : 0;
}

/// Turns a request for a result, already taken across any bands, into one for
/// `operand`.
Request TileWalk::follow(OpOperand &operand, const Request &request) {
  Request result = {{}, request.copies, request.turns};
  const Projection *projection = analysis.getProjection(operand);
  if (!projection) {
    // Only that the last axis goes on as it was is a fair guess.
    const Shape &shape = analysis.getShape(operand.get());
    result.sweeps.resize(shape.size(), Sweep{.step = 1});
    if (!shape.empty() && !request.sweeps.empty() &&
        shape.back() % request.sweeps.back().count == 0)
      result.sweeps.back() = request.sweeps.back();
    result.copies *= request.countPoints() / result.countPoints();
    spend(work.indexing, 6 * result.copies, request);
    return result;
  }

  for (const AxisReach &reach : *projection) {
    Sweep &sweep = result.sweeps.emplace_back(
        reach.source ? request.sweeps[*reach.source] : Sweep());
    int64_t step = std::abs(reach.step);
    sweep.length = (sweep.length - 1) * step + 1;
    sweep.step *= step;
    sweep.ratio *= double(step);
    sweep.overhangs |= sweep.step != 0 && reach.offset % sweep.step != 0;
    if (reach.isWhole && sweep.step != 0) {
      sweep.step = 1;
      spend(work.indexing, 4 * double(sweep.count), request);
    }
  }
  if (auto concat = dyn_cast<ConcatOp>(operand.getOwner())) {
    // A tile that may straddle two parts branches for each of its points.
    size_t axis = concat.getAxis();
    Sweep &sweep = result.sweeps[axis];
    int64_t extent = analysis.getShape(operand.get())[axis];
    if (sweep.step != 0 && extent % sweep.step != 0) {
      result.copies *= double(sweep.count);
      sweep = {1, 1, 1, false, sweep.source, sweep.ratio};
    }
    spend(work.indexing, 3 * result.copies, request);
  }
  return result;
}

void TileWalk::visit(Value tensor, const Request &request) {
  Operation *op = tensor.getDefiningOp();
  bool isLoaded = !op || findShared(tensor);
  auto size = int64_t(std::min(request.countPoints() * request.turns, 1e15));
  if (!visited.insert({isLoaded ? tensor.getAsOpaquePointer() : op, size})
           .second)
    return;
  if (isLoaded)
    return load(tensor, request);

  if (auto depthwise = dyn_cast<DepthwiseOp>(op))
    return visitDepthwise(depthwise, request);
  if (auto gradient = dyn_cast<DepthwiseFilterGradOp>(op))
    return visitFilterGrad(gradient, request);

  Request inner = request;
  if (analysis.getBands(op).empty()) {
    spend(work.arithmetic, request.countPoints() * getPointCost(op), request);
  } else {
    crossBands(op, inner);
    // A slice keeps what it shares with the next, about a window's worth.
    double share =
        double(analysis.getBands(op).front().band->getNumTaps()) / work.slices;
    work.liveRegisters =
        std::max(work.liveRegisters,
                 (request.countPoints() / work.slices +
                  inner.countPoints() * std::min(share, 1.0) / 2) *
                     double(getElementBytes(tensor) * op->getNumResults()) / 4);
  }
  for (OpOperand &operand : op->getOpOperands())
    visit(operand.get(), follow(operand, inner));
}

//===----------------------------------------------------------------------===//
// Depthwise ops
//===----------------------------------------------------------------------===//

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
    Shape corner(delinearize(lane[partAxis], computeSuffixProduct(grid)));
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

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// Groups the points into vectors, as `Buffer` would in a row-major `layout`.
Access TileWalk::getAccess(Value tensor, const Request &request,
                           ArrayRef<int64_t> layout, bool isStore) const {
  int64_t bytes = getElementBytes(tensor);
  // Rows in shared memory are as far from alignment as in the tensor.
  bool keepsAlignment =
      isa<BlockArgument>(tensor) ||
      llvm::is_contained(analysis.getFusion().getYielded(), tensor);
  ArrayRef<int64_t> aligned =
      keepsAlignment ? analysis.getShape(tensor) : layout;

  int64_t width = kVectorBytes / bytes;
  Sweep run;
  bool extendsRun = true;
  int64_t stride = 1;
  for (auto [sweep, extent] :
       llvm::reverse(llvm::zip(request.sweeps, aligned))) {
    if (sweep.step != 0)
      width = std::gcd(width, std::gcd(sweep.step, extent) * stride);
    if (extendsRun) {
      run = {run.count * sweep.count, stride * sweep.length, 0,
             sweep.overhangs};
      extendsRun = sweep.step == 0 && sweep.count == extent;
    }
    stride *= extent;
  }
  width =
      std::min<int64_t>(width, isStore ? llvm::bit_floor(uint64_t(run.length))
                                       : llvm::bit_ceil(uint64_t(run.length)));
  int64_t vectors =
      std::min(run.count, divideCeilSigned(run.length, width) +
                              int64_t(run.overhangs && width > 1 &&
                                      run.length % width != 1));

  Access access = {request.countPoints() / double(run.count) * double(vectors),
                   width * bytes,
                   {}};
  SmallVector<int64_t> strides = computeSuffixProduct(layout);
  for (const Shape &lane : lanes) {
    int64_t address = 0;
    for (auto [sweep, distance] : llvm::zip(request.sweeps, strides))
      if (sweep.source)
        address +=
            int64_t(double(lane[*sweep.source]) * sweep.ratio) * distance;
    access.addresses.push_back(address * bytes);
  }
  return access;
}

/// Returns how many pieces of `granule` bytes a warp touches. It may start
/// anywhere that its vectors can.
static double countPieces(const Access &access, int64_t granule) {
  SmallVector<int64_t, kWarpSize> addresses(access.addresses);
  llvm::sort(addresses);
  double pieces = 1;
  if (access.bytes == kVectorBytes) {
    for (auto [previous, next] :
         llvm::zip(addresses, llvm::drop_begin(addresses)))
      pieces += double(previous / granule != next / granule);
    return pieces;
  }
  for (auto [previous, next] :
       llvm::zip(addresses, llvm::drop_begin(addresses)))
    pieces += std::min(double(next - previous) / double(granule), 1.0);
  return pieces;
}

/// Returns how many turns the banks of shared memory take to serve a warp.
static double countWavefronts(const Access &access) {
  constexpr int64_t kRowBytes = 128;
  int64_t unit = std::max<int64_t>(access.bytes, 4);
  size_t together = kRowBytes / unit;
  int64_t wavefronts = 0;
  for (ArrayRef<int64_t> rest = access.addresses; !rest.empty();) {
    SmallVector<int64_t, kWarpSize> words;
    for (int64_t address : rest.take_front(together))
      words.push_back(address / unit);
    rest = rest.drop_front(words.size());
    llvm::sort(words);
    words.erase(llvm::unique(words), words.end());
    std::array<int64_t, kWarpSize> banks{};
    for (int64_t word : words)
      ++banks[word % together];
    wavefronts += *llvm::max_element(banks);
  }
  return double(wavefronts);
}

void TileWalk::load(Value tensor, const Request &request) {
  const Shape *box = findShared(tensor);
  Access access =
      getAccess(tensor, request, box ? *box : analysis.getShape(tensor), false);
  double count = access.count * request.turns;
  spend(work.accesses, access.count, request);
  if (access.bytes < 4)
    spend(work.arithmetic, access.count / 2, request);
  if (box) {
    double wavefronts = countWavefronts(access);
    // Columns that vectors are gathered along are skewed across the banks.
    bool isColumn =
        isa<BlockArgument>(tensor) &&
        llvm::any_of(ArrayRef(request.sweeps).drop_back(),
                     [&](const Sweep &sweep) {
                       return sweep.source == phase.box.size() - 1 &&
                              sweep.ratio == 1 && sweep.count > 1;
                     });
    if (phase.tile.empty() && isColumn)
      wavefronts = std::min(wavefronts, double(access.bytes + 4) / 4);
    work.wavefronts += count * wavefronts;
    spend(work.indexing, access.count / 4, request);
    work.sharedRegisters +=
        access.count * double(divideCeilSigned(access.bytes, 4));
    return;
  }
  spend(work.indexing, access.count, request);
  work.lines +=
      count * std::max(countPieces(access, 128), double(access.bytes) / 4);
  work.loadedSectors += count * countPieces(access, kSectorBytes);
  work.loadedRegisters +=
      access.count * double(divideCeilSigned(access.bytes, 4));
  work.waits = std::max(work.waits, request.turns);
  work.loads += count;
}

void TileWalk::store(Value tensor, const Request &request) {
  Shape layout = phase.storesToShared ? phase.box : analysis.getShape(tensor);
  if (!llvm::is_contained(analysis.getFusion().getYielded(), tensor))
    layout.back() = padRowOfPass(layout.back());
  Access access = getAccess(tensor, request, layout, true);
  if (phase.tile.empty()) {
    work.accesses += 1;
    work.lines += 4;
    work.storedSectors += 16;
    return;
  }
  spend(work.accesses, access.count, request);
  spend(work.indexing, access.count / 2, request);
  if (phase.storesToShared) {
    work.wavefronts += access.count * countWavefronts(access);
    return;
  }
  double sectors = countPieces(access, kSectorBytes);
  double filled = double(access.bytes * std::ssize(lanes)) / kSectorBytes;
  double count = access.count * request.turns;
  work.lines += count * countPieces(access, 128);
  work.storedSectors += count * sectors;
  work.partialSectors +=
      count * std::clamp(2 * (sectors - filled), 0.0, sectors);
}

TileWork TileWalk::run() {
  Request request = phase.tile.empty() ? dealVectors() : dealTiles();
  spend(work.indexing, 6, request);
  for (Value tensor : phase.tensors) {
    visit(tensor, request);
    store(tensor, request);
  }
  work.waits += readsTables ? 0.5 : 0;
  return work;
}

TileWork wf::estimateTileWork(const FusionAnalysis &analysis,
                              const Phase &phase, const SharedBoxes &shared) {
  return TileWalk(analysis, phase, shared).run();
}
