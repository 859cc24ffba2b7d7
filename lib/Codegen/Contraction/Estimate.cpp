//===- Estimate.cpp - The time of a contraction ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// An SM's multiplying, loading and finishing overlap, and so do the SMs, the L2
// cache and the memory. The slowest sets the time, and the others add a little.
// The constants are least-squares fits to timings on an H100, of some twenty
// schedules for each of 220 layers. Times are in clocks unless they say not.

#include "Contraction/Estimate.h"

#include "mlir/IR/TypeUtilities.h"

#include <cmath>
#include <numeric>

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
  double copy(const Panel &panel, int64_t pitch, double penalty = 0) const;
  double getFilledShare() const;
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
  double products = sums * units / 128 * (1 + 0.119 * tiles / waves / kNumSms);
  double reads = rows / 64 * (16 + columns / 4);
  if (!tiling.wgmma) {
    double perScheduler = double(tiling.getMultiplyingWarps()) / 4;
    products *= 1.34 * (1 + 0.0739 / warpgroups) * std::ceil(perScheduler) /
                perScheduler;
    // Single elements take twice the reads of `ldmatrix`.
    bool isWide = geometry.sumsPixels() && geometry.elementBytes == 4;
    bool hasConflicts = tiling.hasHalo() && geometry.axes.back().stride > 1;
    reads = rows / 4 * double(std::max(tiling.columnWarps, tiling.groups)) *
                (isWide || hasConflicts || tiling.isPacked() ? 2 : 1) +
            columns / 4 * double(tiling.rowWarps) * (isWide ? 2 : 1);
  }
  double writes = (double(image.getCopiedBytes()) + streamed) / 128;
  return overlap(8, {products, 1.07 * reads * units + 0.27 * writes}) + 28.4 +
         5.63 / warpgroups;
}

/// Returns how much of the slabs the channels fill.
double Estimator::getFilledShare() const {
  return double(geometry.channels) /
         double(tiling.getSlabsPerTap() * tiling.channels);
}

/// Returns the time to copy a panel whose rows lie multiples of `pitch`
/// elements apart in memory.
double Estimator::copy(const Panel &panel, int64_t pitch,
                       double penalty) const {
  constexpr int64_t kLineBytes = 128;
  auto rows = double(panel.boxes * panel.rows);
  pitch *= panel.elementBytes;
  if (pitch % kVectorBytes != 0)
    return 704 / blocks + 4.76 * rows * double(panel.rowLength) / 128;
  // Rows cost more if they cross lines or sectors, or are cut short.
  penalty += 0.292 * (1 - getFilledShare());
  if (panel.isSwizzled) {
    int64_t spill = panel.getRowBytes() - std::gcd(pitch, kLineBytes);
    penalty += 2.28 * double(std::max(spill, 0L)) / kLineBytes +
               (pitch % kSectorBytes != 0 ? 1.8 : 0);
  }
  return (0.00266 * double(panel.getCopiedBytes()) +
          1.11 * rows * (1 + penalty) + 9.53 * double(panel.boxes)) *
         (tiling.usesTma() ? 1 : 2);
}

/// Returns how long the multiplying warps take to be rid of a tile.
double Estimator::leaveTile() const {
  if (tiling.finishers)
    return 110 + 0.0129 * sumBytes;
  return 110 + 0.137 * sumBytes +
         sums * (0.0255 * epilogue.instructions + 0.0325 * epilogue.bytes);
}

double Estimator::finishTile() const {
  if (!tiling.finishers)
    return 0;
  double work =
      141 + 0.0251 * sumBytes +
      sums * (0.0198 * epilogue.instructions + 0.0524 * epilogue.bytes);
  int64_t rowBytes = tiling.columns * geometry.elementBytes;
  if (rowBytes % (tiling.columns < geometry.columns ? 128 : kSectorBytes) != 0)
    work *= 1 + 0.149;
  return work * std::pow(4 / double(tiling.finishers), 0.248);
}

double Estimator::getCacheMicroseconds() const {
  double imageBytes = double(image.getCopiedBytes()) * getFilledShare() +
                      28.2 * double(image.boxes * image.rows);
  // Blocks that read the same lines at the same time share the cost.
  double imageReaders =
      std::ceil(double(geometry.columns) / double(tiling.getColumnsPerGroup()));
  auto across = double(tiling.getNumColumnTiles());
  double otherReaders =
      geometry.sumsPixels()
          ? std::min(double(tiling.getNumFeatureTiles()), kNumSms / across)
          : std::min(double(tiling.getNumPixelTiles()),
                     kNumSms / across / double(tiling.splits));
  double step = imageBytes * (3.17e-08 + 5.4e-08 / imageReaders) +
                streamed * (2.07e-08 + 1.21e-07 / std::max(otherReaders, 1.0));
  return tiles *
         (steps * step + 1.64e-07 * sumBytes * double(geometry.getNumPhases()));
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
  return 2.98e-07 * bytes * std::min(1.0, bytes / kCacheBytes);
}

double Estimator::getMicroseconds() const {
  constexpr double kClocksPerMicrosecond = 2060;
  auto phases = double(geometry.getNumPhases());
  double otherCopy =
      copy(other, geometry.otherIsDepthMajor ? geometry.channels
                  : geometry.sumsPixels() ? geometry.groups * geometry.columns
                                          : geometry.columns);
  int64_t pitch = geometry.channels * (tiling.hasPackedRows()
                                           ? geometry.axes.back().imageExtent
                                           : geometry.groups);
  bool walksTaps = !tiling.hasHalo() && geometry.numTaps > 1;
  double load = copy(image, pitch, walksTaps ? 0.0483 : 0) +
                (tiling.resident ? 0 : otherCopy);
  double product = multiply(), finish = finishTile();

  // A slot is loaded, waited for and multiplied before it is free again.
  double round = (239 + load + 2.01 * product) / double(tiling.stages) / blocks;
  double leaving =
      phases * leaveTile() / (1 + 0.116 * (warpgroups - 1 + 4 * (blocks - 1)));
  double tile =
      overlap(5.72, {steps * product + leaving, steps * load, steps * round,
                     phases * finish / std::pow(blocks, 0.248)});
  double sm = waves * tile *
              (1 + 0.0725 * (blocks - 1) + (tiling.wgmma ? 0 : 0.108)) /
              kClocksPerMicrosecond;
  double ends = 0.218 * load * blocks + 0.467 * finish +
                (tiling.resident ? 0.801 * steps * otherCopy * blocks : 0);
  double time =
      2.17 + ends / kClocksPerMicrosecond +
      overlap(2.62, {sm, getCacheMicroseconds(), getMemoryMicroseconds()});
  if (tiling.splits > 1)
    time += 0.706 +
            double(tiling.splits) * (0.0106 + 5.56e-08 * 4 * countResults());
  return time;
}

double wf::estimateTime(const Tiling &tiling, const EpilogueWork &epilogue) {
  return Estimator(tiling, epilogue).getMicroseconds();
}
