//===- Estimate.cpp - The time of a contraction ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// An SM's multiplying, loading and finishing overlap, and so do the SMs, the L2
// cache and the memory. The slowest sets the time, and the others add a little.
// The constants are least-squares fits to timings on an H100, of some thirty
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
  double products = sums * units / 128 * (1 + 0.151 * tiles / waves / kNumSms);
  double reads = rows / 64 * (16 + columns / 4);
  if (!tiling.wgmma) {
    double perScheduler = double(tiling.getMultiplyingWarps()) / 4;
    products *= 1.45 * (1 + 0.108 / warpgroups) * std::ceil(perScheduler) /
                perScheduler;
    // Single elements take twice the reads of `ldmatrix`.
    bool isWide = geometry.sumsPixels() && geometry.elementBytes == 4;
    bool hasConflicts = tiling.hasHalo() && geometry.axes.back().stride > 1;
    reads = rows / 4 * double(std::max(tiling.columnWarps, tiling.groups)) *
                (isWide || hasConflicts || tiling.isPacked() ? 2 : 1) +
            columns / 4 * double(tiling.rowWarps) * (isWide ? 2 : 1);
  }
  double writes = (double(image.getCopiedBytes()) + streamed) / 128;
  return overlap(8, {products, 1.08 * reads * units + 0.366 * writes}) + 41.6 +
         4.29 / warpgroups;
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
    return 725 / blocks + 5.82 * rows * double(panel.rowLength) / 128;
  // Rows cost more if they cross lines or sectors, or are cut short.
  penalty += 0.288 * (1 - getFilledShare());
  if (panel.isSwizzled) {
    int64_t spill = panel.getRowBytes() - std::gcd(pitch, kLineBytes);
    penalty += 1.9 * double(std::max(spill, 0L)) / kLineBytes +
               (pitch % kSectorBytes != 0 ? 1.69 : 0);
  }
  return (0.0019 * double(panel.getCopiedBytes()) +
          1.31 * rows * (1 + penalty) + 7.31 * double(panel.boxes)) *
         (tiling.usesTma() ? 1 : 2);
}

/// Returns how long the multiplying warps take to be rid of a tile.
double Estimator::leaveTile() const {
  if (tiling.finishers)
    return 90 + 0.0178 * sumBytes;
  return 90 + 0.143 * sumBytes +
         sums * (0.0325 * epilogue.instructions + 0.0388 * epilogue.bytes);
}

double Estimator::finishTile() const {
  if (!tiling.finishers)
    return 0;
  double work =
      128 + 0.0217 * sumBytes +
      sums * (0.0215 * epilogue.instructions + 0.0608 * epilogue.bytes);
  int64_t rowBytes = tiling.columns * geometry.elementBytes;
  if (rowBytes % (tiling.columns < geometry.columns ? 128 : kSectorBytes) != 0)
    work *= 1 + 0.128;
  return work * std::pow(4 / double(tiling.finishers), 0.252);
}

double Estimator::getCacheMicroseconds() const {
  double imageBytes = double(image.getCopiedBytes()) * getFilledShare() +
                      30.7 * double(image.boxes * image.rows);
  // Blocks that read the same lines at the same time share the cost.
  double imageReaders =
      std::ceil(double(geometry.columns) / double(tiling.getColumnsPerGroup()));
  auto across = double(tiling.getNumColumnTiles());
  double otherReaders =
      geometry.sumsPixels()
          ? std::min(double(tiling.getNumFeatureTiles()), kNumSms / across)
          : std::min(double(tiling.getNumPixelTiles()),
                     kNumSms / across / double(tiling.splits));
  double step = imageBytes * (2.93e-08 + 5.49e-08 / imageReaders) +
                streamed * (2.16e-08 + 1.33e-07 / std::max(otherReaders, 1.0));
  return tiles *
         (steps * step + 1.81e-07 * sumBytes * double(geometry.getNumPhases()));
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
  // Memory is slower at parts of rows.
  double time = 3.05e-07 * bytes * std::min(1.0, bytes / kCacheBytes);
  if (!geometry.sumsPixels() &&
      tiling.columns < geometry.groups * geometry.columns)
    time *= 1 + 0.0152 * 128 / double(tiling.columns * geometry.elementBytes);
  return time;
}

double Estimator::getMicroseconds() const {
  constexpr double kClocksPerMicrosecond = 2100;
  auto phases = double(geometry.getNumPhases());
  double otherCopy =
      copy(other, geometry.otherIsDepthMajor ? geometry.channels
                  : geometry.sumsPixels() ? geometry.groups * geometry.columns
                                          : geometry.columns);
  int64_t pitch = geometry.channels *
                  (tiling.hasPackedRows()
                       ? geometry.axes.back().image.getLargestKnownDivisor()
                       : geometry.groups);
  bool walksTaps = !tiling.hasHalo() && geometry.numTaps > 1;
  double load = copy(image, pitch, walksTaps ? 0.0284 : 0) +
                (tiling.resident ? 0 : otherCopy);
  double product = multiply(), finish = finishTile();

  // A slot is loaded, waited for and multiplied before it is free again.
  double round = (160 + load + 2.04 * product) / double(tiling.stages) / blocks;
  double leaving =
      phases * leaveTile() / (1 + 0.124 * (warpgroups - 1 + 4 * (blocks - 1)));
  double tile =
      overlap(6.75, {steps * product + leaving, steps * load, steps * round,
                     phases * finish / std::pow(blocks, 0.252)});
  double friction = 0.0645 * (blocks - 1) + (tiling.wgmma ? 0 : 0.101) +
                    (tiling.stages < 4 && !tiling.hasHalo() ? 0.0566 : 0);
  double sm = waves * tile * (1 + friction) / kClocksPerMicrosecond;
  double ends = 0.412 * load * blocks + 0.405 * finish +
                (tiling.resident ? 0.783 * steps * otherCopy * blocks : 0);
  double time =
      2.06 + ends / kClocksPerMicrosecond +
      overlap(2.89, {sm, getCacheMicroseconds(), getMemoryMicroseconds()});
  if (tiling.splits > 1)
    time += 0.674 +
            double(tiling.splits) * (0.0117 + 5.24e-08 * 4 * countResults());
  return time;
}

double wf::estimateTime(const Tiling &tiling, const EpilogueWork &epilogue) {
  return Estimator(tiling, epilogue).getMicroseconds();
}
