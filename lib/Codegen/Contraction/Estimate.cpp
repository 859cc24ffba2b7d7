//===- Estimate.cpp - The time of a contraction ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// An SM's multiplying, loading and finishing overlap, and so do the SMs, the L2
// cache and the memory. The slowest sets the time, and the others add a little.
// The constants are least-squares fits to timings on an H100, of some twenty
// schedules for each of 140 layers. Times are in clocks unless they say not.

#include "Contraction/Estimate.h"

#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace mlir::wf;

EpilogueWork::EpilogueWork(const FusionAnalysis &analysis) {
  FusionOp fusion = analysis.getFusion();
  for (MapOp op : fusion.getOps<MapOp>())
    instructions += countInstructions(op);
  Operation *convolution = findContraction(fusion);
  int64_t elements = llvm::product_of(analysis.getResultShape());
  for (ValueRange tensors : {ValueRange(fusion.getBody()->getArguments()),
                             ValueRange(fusion.getYielded().drop_front())})
    for (Value tensor : tensors)
      if (llvm::product_of(analysis.getShape(tensor)) == elements &&
          !llvm::is_contained(convolution->getOperands(), tensor))
        bytes += double(getElementBytes(getElementTypeOrSelf(tensor)));
}

/// A maximum that the lesser times raise, the more so the lower `sharpness` is.
static double overlap(double sharpness, std::initializer_list<double> times) {
  double sum = 0;
  for (double time : times)
    sum += std::pow(time, sharpness);
  return std::pow(sum, 1 / sharpness);
}

namespace {

class Estimator {
public:
  Estimator(const Tiling &tiling, const EpilogueWork &epilogue);

  double getMicroseconds() const;

private:
  double multiply() const;
  double copy(const Panel &panel, bool isAligned) const;
  double leaveTile() const;
  double finishTile() const;
  double getCacheMicroseconds() const;
  double getMemoryMicroseconds() const;
  double countResults() const;

  const Tiling &tiling;
  const Geometry &geometry;
  const EpilogueWork &epilogue;
  Panel image, other;
  /// The bytes of the other factor that each step copies.
  double streamed;
  /// The tiles in all and on the busiest SM, and the steps of each.
  double tiles, waves, steps;
  /// The blocks and the multiplying warpgroups that share an SM.
  double blocks, warpgroups;
  /// The elements of a tile, and the bytes that they leave as.
  double sums, sumBytes;
};

} // namespace

Estimator::Estimator(const Tiling &tiling, const EpilogueWork &epilogue)
    : tiling(tiling), geometry(tiling.geometry), epilogue(epilogue),
      image(tiling.getImagePanel()), other(tiling.getOtherPanel()),
      streamed(tiling.resident ? 0 : double(other.getCopiedBytes())),
      tiles(double(tiling.getNumTiles())), waves(std::ceil(tiles / kNumSms)),
      steps(double(tiling.getNumSteps())),
      blocks(std::min(tiling.blocks > kNumSms ? 2.0 : 1.0, waves)),
      warpgroups(blocks * double(tiling.getMultiplyingWarps()) /
                 kWarpgroupWarps),
      sums(double(tiling.rows * tiling.columns)),
      sumBytes(sums * double(tiling.splits > 1 ? 4 : geometry.elementBytes)) {}

/// Returns the time of one step's products.
double Estimator::multiply() const {
  auto rows = double(tiling.rows), columns = double(tiling.columns);
  double units = double(tiling.depth) / double(geometry.getDepthUnit());
  // A chip whose SMs are all busy lowers its clock.
  double products = sums * units / 128 * (1 + 0.159 * tiles / waves / kNumSms);
  double reads = rows / 64 * (16 + columns / 4);
  if (!tiling.wgmma) {
    double perScheduler = double(tiling.getMultiplyingWarps()) / 4;
    products *= 1.71 * (1 + 0.133 / warpgroups) * std::ceil(perScheduler) /
                perScheduler;
    // Single elements take twice the reads of `ldmatrix`.
    bool isWide = geometry.sumsPixels() && geometry.elementBytes == 4;
    reads = rows / 4 * double(std::max(tiling.columnWarps, tiling.groups)) *
                (isWide || tiling.isPacked() ? 2 : 1) +
            columns / 4 * double(tiling.rowWarps) * (isWide ? 2 : 1);
  }
  double writes = (double(image.getCopiedBytes()) + streamed) / 128;
  return overlap(8, {products, 1.13 * reads * units + 0.1 * writes}) + 59.9 +
         5.09 / warpgroups;
}

double Estimator::copy(const Panel &panel, bool isAligned) const {
  auto rows = double(panel.boxes * panel.rows);
  if (!isAligned)
    return 900 / blocks + 20 * rows * double(panel.rowLength) / 128;
  return (0.000529 * double(panel.getCopiedBytes()) + 1.04 * rows +
          5.05 * double(panel.boxes)) *
         (tiling.usesTma() ? 1 : 2);
}

/// Returns how long the multiplying warps take to be rid of a tile.
double Estimator::leaveTile() const {
  if (tiling.finishers)
    return 107 + 0.0148 * sumBytes;
  return 107 + 0.145 * sumBytes +
         sums * (0.0424 * epilogue.instructions + 0.0466 * epilogue.bytes);
}

double Estimator::finishTile() const {
  if (!tiling.finishers)
    return 0;
  double work =
      230 + 0.024 * sumBytes +
      sums * (0.0134 * epilogue.instructions + 0.0353 * epilogue.bytes);
  return work * std::pow(4 / double(tiling.finishers), 0.261);
}

double Estimator::getCacheMicroseconds() const {
  double filled = double(geometry.channels) /
                  double(tiling.getSlabsPerTap() * tiling.channels);
  double imageBytes = double(image.getCopiedBytes()) * filled +
                      31.7 * double(image.boxes * image.rows);
  return tiles * (steps * (6.04e-08 * imageBytes + 3.15e-08 * streamed) +
                  1.96e-07 * sumBytes * double(geometry.getNumPhases()));
}

double Estimator::countResults() const {
  return double(geometry.groups * geometry.columns) *
         double(geometry.sumsPixels()
                    ? geometry.numTaps * geometry.channels
                    : geometry.getNumPixels() * geometry.getNumPhases());
}

double Estimator::getMemoryMicroseconds() const {
  constexpr double kCacheBytes = 5e7;
  auto pixels = double(geometry.batch);
  for (const SpatialAxis &axis : geometry.axes)
    pixels *= double(axis.imageExtent);
  double shared =
      double(geometry.sumsPixels() ? geometry.getNumPixels()
                                   : geometry.numTaps * geometry.channels);
  double read = double(geometry.groups) * (pixels * double(geometry.channels) +
                                           shared * double(geometry.columns));
  double bytes = (read + countResults()) * double(geometry.elementBytes) +
                 countResults() * epilogue.bytes;
  return 3.1e-07 * bytes * std::min(1.0, bytes / kCacheBytes);
}

double Estimator::getMicroseconds() const {
  constexpr double kClocksPerMicrosecond = 2200, kSharpness = 2.99;
  auto phases = double(geometry.getNumPhases());
  int64_t row = geometry.channels *
                (tiling.isPacked() ? geometry.axes.back().imageExtent : 1);
  double otherCopy =
      copy(other, geometry.sumsPixels() ||
                      geometry.channels % geometry.getVector() == 0);
  double load = copy(image, row % geometry.getVector() == 0) +
                (tiling.resident ? 0 : otherCopy);
  double product = multiply(), finish = finishTile();

  // A slot is loaded, waited for and multiplied before it is free again.
  double round = (177 + load + 1.62 * product) / double(tiling.stages) / blocks;
  double leaving =
      phases * leaveTile() / (1 + 0.102 * (warpgroups - 1 + 4 * (blocks - 1)));
  double tile = overlap(kSharpness,
                        {steps * product + leaving, steps * load, steps * round,
                         phases * finish / std::pow(blocks, 0.261)});
  double sm = waves * tile * (1 + 0.046 * (blocks - 1)) / kClocksPerMicrosecond;
  double ends = 0.979 * load * blocks + 0.539 * finish +
                (tiling.resident ? 0.893 * steps * otherCopy * blocks : 0);
  double time = 2.1 + ends / kClocksPerMicrosecond +
                overlap(kSharpness,
                        {sm, getCacheMicroseconds(), getMemoryMicroseconds()});
  if (tiling.splits > 1)
    time += 0.598 +
            double(tiling.splits) * (0.0145 + 8.14e-08 * 4 * countResults());
  return time;
}

double wf::estimateTime(const Tiling &tiling, const EpilogueWork &epilogue) {
  return Estimator(tiling, epilogue).getMicroseconds();
}
