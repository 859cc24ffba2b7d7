//===- Estimate.cpp - The time of a contraction ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// An SM's multiplying, loading and finishing overlap, and so do the SMs, the L2
// cache and the memory. The slowest sets the time, and the others add a little.
// Times are in cycles unless they say not.

#include "Contraction/Estimate.h"

#include "Contraction/Prologue.h"

#include "TensorCores/Split.h"

#include "mlir/IR/TypeUtilities.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::wf;

EpilogueWork::EpilogueWork(const FusionAnalysis &analysis) {
  FusionOp fusion = analysis.getFusion();
  Operation *product = findContraction(fusion);
  Prologue prologue =
      Prologue::get(product->getOperand(0)).value_or(Prologue());
  for (MapOp op : fusion.getOps<MapOp>())
    (prologue.ops.contains(op)     ? mapping
     : isReadByFactor(product, op) ? sharedMapping
                                   : instructions) +=
        op.countInstructions(/*points=*/1);
  // What has one element for each channel is loaded only once.
  for (Value input : fusion.getBody()->getArguments())
    if (!prologue.ops.empty() && input != prologue.source &&
        input != product->getOperand(1) && isReadByFactor(product, input) &&
        llvm::product_of(analysis.getShape(input)) >
            analysis.getShape(prologue.source).back())
      sharedMapping += 2;
  for (Operation *op : fusion.getOps<ReductionOpInterface>())
    instructions += isa<MomentsOp>(op) ? 7 : 2;
  instructions += double(llvm::range_size(fusion.getOps<PoolOp>()));

  int64_t elements = llvm::product_of(analysis.getShape(product->getResult(0)));
  for (ValueRange tensors : {ValueRange(fusion.getBody()->getArguments()),
                             ValueRange(fusion.getYielded().drop_front())})
    for (Value tensor : tensors)
      if (llvm::product_of(analysis.getShape(tensor)) == elements &&
          !isReadByFactor(product, tensor))
        bytes += double(getElementBytes(getElementTypeOrSelf(tensor)));
}

namespace {

class TimeModel {
public:
  TimeModel(const Tiling &tiling, const EpilogueWork &epilogue,
            const Machine &machine);

  double getMicroseconds() const;

private:
  double multiply() const;
  double map() const;
  double compute() const;
  double getMergingMicroseconds() const;
  double copy(const Panel &panel, int64_t pitch, double penalty = 0) const;
  double getFilledShare() const;
  double countInstructions() const {
    return epilogue.instructions *
           (geometry.elementType.isInteger() ? w.requantizingInstruction : 1);
  }
  double leaveTile() const;
  double finishTile() const;
  double getCacheCycles() const;
  double getMemoryCycles() const;
  double countResults() const;

  const Tiling &tiling;
  const Geometry &geometry;
  const EpilogueWork &epilogue;
  const Machine &machine;
  const CostWeights &w;
  double sms;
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

TimeModel::TimeModel(const Tiling &tiling, const EpilogueWork &epilogue,
                     const Machine &machine)
    : tiling(tiling), geometry(tiling.geometry), epilogue(epilogue),
      machine(machine), w(machine.weights), sms(machine.getMultiprocessors()),
      image(tiling.getImagePanel()), other(tiling.getOtherPanel()),
      streamed(tiling.resident ? 0 : double(other.getCopiedBytes())),
      tiles(double(tiling.getNumTiles())),
      waves(std::ceil(tiles * double(tiling.getBlocksPerSm()) /
                      std::min(double(tiling.blocks),
                               sms * double(tiling.getBlocksPerSm())))),
      steps(double(tiling.getNumSteps())),
      blocks(std::min(double(tiling.countSharingBlocks()), waves)),
      warpgroups(blocks * double(tiling.getMultiplyingWarps()) /
                 kWarpgroupWarps),
      sums(double(tiling.rows * tiling.columns)),
      sumBytes(sums * double(tiling.splits > 1 ? 4 : geometry.resultBytes)) {}

/// Returns the time of one step's products.
double TimeModel::multiply() const {
  auto rows = double(tiling.rows), columns = double(tiling.columns);
  double units = double(tiling.depth) / double(geometry.getDepthUnit());
  // An instruction is 16 deep in 16 bits, and takes as long in other types.
  double products = w.productCycle * sums * units * 32 /
                    double(machine.device.flopsPerCycle) *
                    (1 + w.productBusyLoss * tiles / waves / sms);
  double reads =
      rows / 64 * (16 + columns / 4 + (columns < 64 ? w.narrowRead : 0));
  double alone = 0;
  if (tiling.slides) {
    double share =
        double(tiling.getSlidingFragments()) /
        double(tiling.getRowFragments() * geometry.axes.end()[-2].numTaps);
    reads = rows / 64 * (w.slideRead * 16 * share + columns / 4);
    alone = w.slideLoss * (products + reads * units) / warpgroups;
  }
  if (tiling.wgmma && tiling.isPacked())
    reads = rows / 2 + rows / 64 * columns / 4;

  if (!tiling.wgmma) {
    double perScheduler = double(tiling.getMultiplyingWarps()) / 4;
    products *= w.warpProductCost * (1 + w.warpProductLoneLoss / warpgroups) *
                std::ceil(perScheduler) / perScheduler;
    // Single elements take twice the reads of `ldmatrix`.
    bool isWide = !geometry.image.isDepthMajor && geometry.elementBytes == 4;
    bool hasConflicts = tiling.hasHalo() && geometry.axes.back().stride > 1;
    reads = rows / 4 * double(std::max(tiling.columnWarps, tiling.groups)) *
                (isWide || hasConflicts || tiling.isPacked() ? 2 : 1) +
            columns / 4 * double(tiling.rowWarps) * (isWide ? 2 : 1);
  }
  if (geometry.isSplit()) {
    // A warpgroup splits its rows, waits for their products, and adds those.
    double fragments = rows / kWarpgroupRows * double(tiling.columnWarps);
    double runs = std::ceil(units / double(geometry.splitUnits));
    double work = fragments * units * w.splitFragment + runs * sums / 128;
    products = blend({products * kSplitProducts, work}, w.splitOverlap);
    alone = (products + work +
             (tiling.wgmma ? fragments * runs * w.splitWait : 0)) /
            warpgroups;
    reads = tiling.wgmma
                ? rows / 64 * (64 + kSplitProducts * columns / 4)
                : rows * double(std::max(tiling.columnWarps, tiling.groups)) +
                      kSplitParts * columns / 4 * double(tiling.rowWarps);
  } else if (geometry.promotesSums()) {
    // A warpgroup waits for each run of products, and adds it.
    double runs = std::ceil(units / double(geometry.splitUnits));
    alone =
        (products + runs * (sums / 128 + warpgroups / blocks * w.promoteWait)) /
        warpgroups;
  } else if (geometry.arithmetic == Geometry::Arithmetic::Scalar) {
    // Each scheduler does one multiply-add a cycle, and shared memory one load.
    products = sums * double(tiling.depth) / 128;
    reads = 2 * (rows * double(std::max(tiling.columnWarps, tiling.groups)) +
                 2 * columns * double(tiling.rowWarps));
  }
  int64_t passes = geometry.mapsImage() ? 3 : 1;
  double writes = (double(passes * image.getCopiedBytes()) + streamed) / 128;
  return blend({products, alone,
                w.productRead * reads * units + w.productWrite * writes},
               8) +
         w.productStep + w.productLoneStep / warpgroups;
}

/// Returns the time of one step's prologue.
double TimeModel::map() const {
  if (!geometry.mapsImage())
    return 0;
  int64_t warps = tiling.specialized ? tiling.mappers : tiling.getWarps();
  int64_t down = warps * kWarpThreads * kVectorBytes / image.getRowBytes();
  double instructions =
      w.mapVector +
      double(image.getVector()) *
          (epilogue.mapping + (tiling.hasHalo() ? 0 : epilogue.sharedMapping));
  double turns = std::ceil(double(image.rows) / double(down));
  return double(image.boxes) *
         (w.mapBox + turns * instructions *
                         (w.mapLatency +
                          w.mapIssue * blocks * std::ceil(double(warps) / 4)));
}

/// Returns the time in which the loaders compute one step of the image.
double TimeModel::compute() const {
  double elements =
      double(image.getCopiedBytes()) / double(image.elementBytes) / 128;
  return (w.computedPanel * std::ceil(elements / kComputedInFlight) +
          elements * w.computedElement *
              (1 + (epilogue.mapping + epilogue.sharedMapping) / 8)) /
         blocks;
}

/// Returns how much of the slabs the channels fill.
double TimeModel::getFilledShare() const {
  return double(geometry.channels) /
         double(tiling.getSlabsPerTap() * tiling.channels);
}

/// Returns the time to copy a panel whose rows lie multiples of `pitch`
/// elements apart in memory.
double TimeModel::copy(const Panel &panel, int64_t pitch,
                       double penalty) const {
  constexpr int64_t kLineBytes = 128;
  auto rows = double(panel.boxes * panel.rows);
  pitch *= panel.elementBytes;
  if (pitch % kVectorBytes != 0)
    return w.unalignedPanel * double(panel.boxes) / blocks +
           w.unalignedElements * rows * double(panel.rowLength) / 128;
  // Rows cost more if they cross lines or sectors, or are cut short.
  penalty += w.shortRowLoss * (1 - getFilledShare());
  if (panel.isSwizzled) {
    int64_t spill = panel.getRowBytes() - std::gcd(pitch, kLineBytes);
    penalty += w.splitLineLoss * double(std::max(spill, 0L)) / kLineBytes +
               (pitch % kSectorBytes != 0 ? w.splitSectorLoss : 0);
  }
  return (w.panelByte * double(panel.getCopiedBytes()) +
          w.panelRow * rows * (1 + penalty) +
          w.panelBox * double(panel.boxes)) *
         (tiling.usesTma() ? 1 : w.gatherCost);
}

/// Returns how long the multiplying warps take to be rid of a tile.
double TimeModel::leaveTile() const {
  if (tiling.finishers)
    return w.leaveTile + w.leaveHandedByte * sumBytes;
  return w.leaveTile + w.leaveByte * sumBytes +
         sums * (w.leaveInstruction * countInstructions() +
                 w.leaveOtherByte * epilogue.bytes);
}

double TimeModel::finishTile() const {
  if (!tiling.finishers)
    return 0;
  double work = w.finishTile + w.finishByte * sumBytes +
                sums * (w.finishInstruction * countInstructions() +
                        w.finishOtherByte * epilogue.bytes);
  int64_t rowBytes = tiling.columns * geometry.resultBytes;
  if (rowBytes % (tiling.columns < geometry.columns ? 128 : kSectorBytes) != 0)
    work *= 1 + w.finishRaggedLoss;
  work *= std::pow(4 / double(tiling.finishers), w.finishScaling);
  // Beside the sums of bytes, a residual comes in short loads.
  if (epilogue.bytes > 0 && geometry.elementBytes == 1)
    work += w.finishWait * sumBytes /
            double(kVectorBytes * tiling.finishers * kWarpThreads *
                   tiling.getVectorsInFlight());
  if (tiling.isPacked() && tiling.wgmma)
    work += w.packedFinisher * double(tiling.finishers);
  if (geometry.reduction.ops.empty())
    return work;
  return work + double(geometry.reduction.ops.size()) * w.reduceShuffle *
                    (1 + std::log2(double(tiling.getThreadsPerPartial() *
                                          kVectorBytes) /
                                   double(rowBytes)));
}

double TimeModel::getCacheCycles() const {
  double imageBytes = double(image.getCopiedBytes()) * getFilledShare() +
                      w.cachedImageRow * double(image.boxes * image.rows);
  // Blocks that read the same lines at the same time share the cost.
  double imageReaders =
      std::ceil(double(geometry.columns) / double(tiling.getColumnsPerGroup()));
  auto across = double(tiling.getNumColumnTiles());
  double otherReaders =
      geometry.sumsPixels()
          ? std::min(double(tiling.getNumFeatureTiles()), sms / across)
          : std::min(double(tiling.getNumPixelTiles()) /
                         double(geometry.matrices),
                     sms / across / double(tiling.splits));
  double step =
      imageBytes * (w.cachedImageByte + w.unsharedImageByte / imageReaders) +
      streamed * (w.cachedOtherByte +
                  w.unsharedOtherByte / std::max(otherReaders, 1.0));
  return tiles / sms *
         (steps * step +
          w.cachedSumByte * sumBytes * double(geometry.getNumPhases()));
}

double TimeModel::countResults() const {
  return double(geometry.groups * geometry.columns) *
         double(geometry.sumsPixels()
                    ? geometry.numTaps * geometry.channels
                    : geometry.getNumPixels() * geometry.getNumPhases());
}

double TimeModel::getMemoryCycles() const {
  auto pixels = double(geometry.batch);
  for (const SpatialAxis &axis : geometry.axes)
    pixels *= double(axis.imageExtent);
  double shared =
      double(geometry.sumsPixels() ? geometry.getNumPixels()
                                   : geometry.numTaps * geometry.channels);
  double read =
      double(geometry.groups * geometry.matrices) *
      (pixels * double(geometry.channels) + shared * double(geometry.columns));
  double bytes = (read + countResults()) * double(geometry.elementBytes) +
                 countResults() * epilogue.bytes;
  // Memory is slower at parts of rows.
  double time = machine.toCycles(w.productByte * bytes) *
                std::min(1.0, bytes / machine.getCacheBytes());
  if (!geometry.sumsPixels() &&
      tiling.columns < geometry.groups * geometry.columns)
    time *= 1 + w.partialRowLoss * 128 /
                    double(tiling.columns * geometry.elementBytes);
  return time;
}

/// Includes the storing of the partials.
double TimeModel::getMergingMicroseconds() const {
  if (geometry.reduction.ops.empty())
    return 0;
  double perTile = double(tiling.finishers * kWarpThreads) /
                   double(tiling.getThreadsPerPartial());
  double bytes = tiles * perTile *
                 double(tiling.columns * geometry.reduction.getPartialBytes());
  double partials =
      double(tiling.getNumPixelTiles()) * perTile /
      (geometry.reduction.results == 1 ? 1 : double(geometry.batch));
  return PixelReduction::estimateMerging(partials, bytes, machine);
}

double TimeModel::getMicroseconds() const {
  auto phases = double(geometry.getNumPhases());
  double otherCopy =
      copy(other, geometry.other.pitch *
                      (geometry.sumsPixels() ? geometry.groups : 1));
  int64_t pitch = geometry.image.pitch;
  if (tiling.hasPackedRows())
    pitch *= geometry.axes.back().image.getLargestKnownDivisor();
  bool walksTaps = !tiling.hasHalo() && geometry.numTaps > 1;
  double load = (geometry.computesImage
                     ? compute()
                     : copy(image, pitch, walksTaps ? w.tapRowLoss : 0)) +
                (tiling.resident ? 0 : otherCopy);
  double product = multiply(), finish = finishTile(), mapping = map();
  product += (tiling.specialized ? w.mapProductLoss * mapping
                                 : std::exchange(mapping, 0)) /
             blocks;

  // A slot is loaded, waited for and multiplied before it is free again. Parts
  // of rows that end within sectors take longer to arrive.
  bool splitsSectors = !tiling.isPacked() &&
                       pitch * geometry.elementBytes % kSectorBytes != 0 &&
                       geometry.channels * geometry.elementBytes > kMaxRowBytes;
  double round = (w.slotRound + (splitsSectors ? w.slotSplitSector : 0) + load +
                  mapping + w.slotProduct * product) /
                 double(tiling.stages) / blocks;
  double leaving = phases * leaveTile() /
                   (1 + w.leaveHiding * (warpgroups - 1 + 4 * (blocks - 1)));
  double tile = blend({steps * product + leaving, steps * load, steps * round,
                       steps * mapping / blocks,
                       phases * finish / std::pow(blocks, w.finishScaling)},
                      w.tileOverlap);
  bool hasNarrowTiles =
      tiling.columns <= 64 && tiling.columns < geometry.columns;
  auto imageBytes = double(geometry.getNumPixels() * geometry.channels *
                           geometry.elementBytes);
  bool rereadsImage =
      walksTaps && hasNarrowTiles && imageBytes > machine.getCacheBytes();
  double friction =
      w.secondBlockLoss * (blocks - 1) +
      (tiling.wgmma ? 0 : w.warpProductLoss) +
      (tiling.stages < 4 && !tiling.hasHalo() ? w.fewStagesLoss : 0) +
      (tiling.slides && !geometry.reduction.ops.empty() ? w.reduceSlideLoss
                                                        : 0) +
      (rereadsImage ? w.narrowTapsLoss : 0);
  double sm = waves * tile * (1 + friction);
  double ends =
      w.firstLoad * load * blocks + w.lastFinish * finish +
      (tiling.resident ? w.residentLoad * steps * otherCopy * blocks : 0);
  double chip = blend({sm, getCacheCycles(), getMemoryCycles()}, w.chipOverlap);
  double time = w.productLaunch + machine.toMicroseconds(ends + chip);
  if (tiling.splits > 1) {
    double reading = machine.toCycles(w.splitByte * 4 * countResults());
    time += w.splitLaunch + double(tiling.splits) *
                                (w.splitPart + machine.toMicroseconds(reading));
  }
  return time + getMergingMicroseconds();
}

double wf::estimateTime(const Tiling &tiling, const EpilogueWork &epilogue,
                        const Machine &machine) {
  return TimeModel(tiling, epilogue, machine).getMicroseconds();
}
