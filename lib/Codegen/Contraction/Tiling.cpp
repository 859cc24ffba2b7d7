//===- Tiling.cpp - The sizes of a contraction's kernel -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Tiling.h"

#include "TensorCores/Roles.h"
#include "TensorCores/Split.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::wf;
using llvm::divideCeilSigned;

/// What a thread needs for a prologue or an epilogue.
static constexpr int64_t kRegistersForMaps = 96;

std::optional<ContractionPlan> ContractionPlan::get(ContractionAttr attribute) {
  ArrayRef<int64_t> tile = attribute.getTile(), warps = attribute.getWarps();
  if (tile.size() != 3 || warps.size() != 2)
    return std::nullopt;
  DenseI64ArrayAttr patch = attribute.getPatch();
  return ContractionPlan{.rows = tile[0],
                         .columns = tile[1],
                         .depth = tile[2],
                         .rowWarps = warps[0],
                         .columnWarps = warps[1],
                         .channels = attribute.getChannels(),
                         .stages = attribute.getStages(),
                         .blocks = attribute.getBlocks(),
                         .patch = patch ? Shape(patch.asArrayRef()) : Shape(),
                         .groups = attribute.getGroups(),
                         .splits = attribute.getSplits(),
                         .finishers = attribute.getFinishers(),
                         .mappers = attribute.getMappers(),
                         .resident = attribute.getResident(),
                         .specialized = attribute.getSpecialized(),
                         .gather = attribute.getGather(),
                         .wgmma = attribute.getWgmma(),
                         .slides = attribute.getSlides(),
                         .draws = attribute.getDraws()};
}

ContractionAttr ContractionPlan::getAttribute(MLIRContext *context,
                                              int64_t leastPixels,
                                              Attribute smaller) const {
  auto list = [&](ArrayRef<int64_t> values) {
    return values.empty() ? nullptr : DenseI64ArrayAttr::get(context, values);
  };
  return ContractionAttr::get(context, list({rows, columns, depth}),
                              list({rowWarps, columnWarps}), channels, stages,
                              blocks, list(patch), groups, splits, resident,
                              finishers, mappers, specialized, gather, wgmma,
                              slides, draws, leastPixels, smaller);
}

Tiling::Tiling(const Geometry &geometry, const ContractionPlan &plan)
    : ContractionPlan(plan), geometry(geometry) {}

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

int64_t Tiling::getSlabs() const {
  return hasHalo() ? geometry.numTaps : getFeatures() / channels;
}

int64_t Tiling::getSlabsPerTap() const {
  return divideCeilSigned(geometry.channels, channels);
}

Shape Tiling::getHalo() const {
  Shape halo;
  for (auto [axis, extent] : llvm::zip(geometry.axes, patch))
    halo.push_back((extent - 1) * axis.stride + axis.maxOffset + 1);
  return halo;
}

int64_t Tiling::getPackedLead() const {
  return llvm::mod(geometry.axes.back().origin * channels,
                   geometry.getVector());
}

Shape Tiling::getPatchDigits() const {
  Shape digits = {patch.back() / 8};
  digits.append(patch);
  digits.back() = 8;
  return digits;
}

bool Tiling::holdsWindows(int64_t count) const {
  if (!hasHalo())
    return false;
  Shape digits = getPatchDigits();
  SmallVector<int64_t> strides = computeStrides(digits);
  for (auto [extent, stride, size] :
       llvm::zip_equal(llvm::drop_begin(digits), llvm::drop_begin(strides),
                       geometry.poolSizes))
    if (size != 1 && (extent % size != 0 || count % (size * stride) != 0))
      return false;
  return true;
}

bool Tiling::sumsOverhang() const {
  return geometry.sumsPixels() &&
         llvm::any_of(llvm::zip(geometry.axes, patch), [](auto pair) {
           return !std::get<0>(pair).pixels.isMultipleOf(std::get<1>(pair));
         });
}

bool Tiling::skipsPadding() const {
  if (geometry.isMatmul())
    return false;
  const SpatialAxis &outer = geometry.axes.front();
  int64_t padded = -outer.origin / outer.stride;
  int64_t perLayer = geometry.getNumPixels() / geometry.batch / outer.numPixels;
  bool isStatic = llvm::all_of(geometry.axes, [](const SpatialAxis &axis) {
    return isa<AffineConstantExpr>(axis.image) &&
           isa<AffineConstantExpr>(axis.pixels);
  });
  return isStatic && !hasHalo() && !geometry.sumsPixels() && !resident &&
         splits == 1 && geometry.getNumPhases() == 1 &&
         4 * padded >= outer.numPixels && padded * perLayer >= 2 * rows &&
         getNumFeatureTiles() % outer.numTaps == 0;
}

bool Tiling::canDraw() const {
  return (specialized || resident) && getNumTiles() <= INT32_MAX / 2 &&
         (!resident || getNumColumnTiles() <= kMaxTileCounters);
}

int64_t Tiling::getNumPixelTiles() const {
  if (geometry.isMatmul())
    return geometry.matrices * divideCeilSigned(geometry.batch, rows);
  if (!hasHalo())
    return divideCeilSigned(geometry.getNumPixels(), getPixels());
  int64_t count = geometry.batch;
  for (auto [axis, extent] : llvm::zip_equal(geometry.axes, patch))
    count *= divideCeilSigned(axis.numPixels, extent);
  return count;
}

int64_t Tiling::getNumFeatureTiles() const {
  return divideCeilSigned(geometry.numTaps * getSlabsPerTap(), getSlabs());
}

int64_t Tiling::getNumColumnTiles() const {
  return geometry.groups / groups *
         divideCeilSigned(geometry.columns, getColumnsPerGroup());
}

int64_t Tiling::getNumTiles() const {
  return splits * getNumColumnTiles() *
         (geometry.sumsPixels() ? getNumFeatureTiles() : getNumPixelTiles());
}

int64_t Tiling::getNumSteps() const {
  return divideCeilSigned(geometry.sumsPixels() ? getNumPixelTiles()
                                                : getNumFeatureTiles(),
                          splits);
}

int64_t Tiling::getThreadsPerPartial() const {
  int64_t vectors = columns * geometry.resultBytes / kVectorBytes;
  return kWarpThreads % vectors == 0 ? kWarpThreads : vectors;
}

AffineExpr Tiling::countPartials() const {
  AffineExpr results = geometry.reduction.results,
             pixels = geometry.reduction.pixels;
  Extents counts = {getAffineConstantExpr(
      finishers * kWarpThreads / getThreadsPerPartial(), pixels.getContext())};
  if (!hasHalo()) {
    if (results != 1 && !pixels.isMultipleOf(rows))
      return {};
    counts.push_back(pixels.ceilDiv(rows));
  } else if (results == 1) {
    counts.push_back(geometry.extents.batch);
  } else if (results != geometry.extents.batch) {
    return {};
  }
  for (auto [axis, extent] : llvm::zip(geometry.axes, patch))
    counts.push_back(axis.pixels.ceilDiv(extent));
  return multiplyExtents(pixels.getContext(), counts);
}

//===----------------------------------------------------------------------===//
// Shared memory
//===----------------------------------------------------------------------===//

bool Tiling::usesTma() const {
  int64_t vector = geometry.getVector();
  // A box would take in the next group, and multiply its infinities by zero.
  bool staysInGroup = geometry.groups == 1 || geometry.channels % channels == 0;
  bool hasAlignedRows =
      hasPackedRows()
          ? (geometry.axes.back().image * channels).isMultipleOf(vector) &&
                getImagePanel().rowLength <= kMaxBoxExtent
          : geometry.image.pitch % vector == 0;
  // The rows of a packed filter are not aligned.
  if (isPacked() && !resident && !geometry.sumsPixels())
    return false;
  return specialized && !gather && !geometry.computesImage &&
         geometry.device.hasWarpgroups() && staysInGroup && hasAlignedRows &&
         ((isPacked() && geometry.other.isDepthMajor) ||
          geometry.other.pitch % vector == 0) &&
         geometry.getNumPixels() <= INT32_MAX &&
         (hasHalo() ? *llvm::max_element(getHalo()) <= kMaxBoxExtent
                    : geometry.fitsIm2colMode());
}

/// Returns the panel of a matrix that is contiguous across the sum.
static Panel getCrossPanel(int64_t across, int64_t depth, int64_t bytes) {
  int64_t width = std::gcd(across, kMaxRowBytes / bytes);
  return {across / width, depth, width, bytes};
}

Panel Tiling::getImagePanel() const {
  int64_t bytes = geometry.elementBytes;
  if (geometry.isMatmul() && !geometry.image.isDepthMajor)
    return getCrossPanel(rows, depth, bytes);
  if (!hasHalo())
    return {getSlabs(), getPixels(), channels, bytes};
  Shape halo = getHalo();
  if (!hasPackedRows())
    return {1, llvm::product_of(halo), channels * groups, bytes};
  int64_t length = roundUp(getPackedLead() + halo.pop_back_val() * channels,
                           geometry.getVector());
  // The copy engine would swizzle rows of such a length.
  if (length * bytes != kVectorBytes && llvm::isPowerOf2_64(length))
    length += geometry.getVector();
  return {1, llvm::product_of(halo), length, bytes, /*isSwizzled=*/false};
}

Panel Tiling::getOtherPanel() const {
  Panel panel = getOtherPart(geometry.isSplit() ? 2 : geometry.elementBytes);
  panel.parts = geometry.isSplit() ? kSplitParts : 1;
  return panel;
}

Panel Tiling::getOtherPart(int64_t bytes) const {
  if (geometry.other.isDepthMajor) {
    // A packed filter is one run of features.
    int64_t run = 2 * geometry.getDepthUnit();
    return isPacked() ? Panel{divideCeilSigned(depth, run), columns, run, bytes}
                      : Panel{getSlabs(), columns, channels, bytes};
  }
  if (geometry.isMatmul() || geometry.sumsPixels())
    return getCrossPanel(columns, depth, bytes);
  Panel slab = getCrossPanel(columns, channels, bytes);
  slab.boxes *= getSlabs();
  return slab;
}

int64_t Tiling::getNumSlots() const {
  return specialized ? stages : std::min(stages, getNumSteps());
}

SharedLayout Tiling::getSharedLayout() const {
  int64_t image = getNumSlots() * getImagePanel().getSharedBytes();
  int64_t other = (resident ? getNumSteps() : getNumSlots()) *
                  getOtherPanel().getSharedBytes();
  int64_t sums = finishers ? rows * getSumsPitch() * geometry.resultBytes : 0;
  // Unless warps are specialized, sums take the place of the idle slots.
  if (resident && !specialized)
    image = std::max(image, roundUp(sums, kPanelAlignment));
  int64_t barriers =
      specialized ? image + other + sums : std::max(image + other, sums);
  // The rings are for the panels, a resident filter, the sums and mapped
  // panels.
  int64_t slots =
      specialized ? stages + 1 + getNumSlices() + (mappers ? stages : 0) : 0;
  int64_t tickets = barriers + slots * kRingSlotBytes;
  return {image, specialized ? image + other : 0, barriers, tickets,
          tickets + (specialized || resident ? TileQueue::kSharedBytes : 0)};
}

int64_t Tiling::getSharedLimit() const {
  // The driver keeps 1 KiB of an SM's shared memory for each block.
  const DeviceDescription &device = geometry.device;
  return std::min(device.sharedKibibytes / getBlocksPerSm() - 1,
                  device.blockSharedKibibytes) *
         1024;
}

//===----------------------------------------------------------------------===//
// Warps and registers
//===----------------------------------------------------------------------===//

int64_t Tiling::getLoadingWarps() const {
  if (mappers)
    return 1 + mappers;
  return usesTma() && !getTradedRegisters() ? 1 : kWarpgroupWarps;
}

int64_t Tiling::getWarps() const {
  return getMultiplyingWarps() +
         (specialized ? finishers + getLoadingWarps() : 0);
}

int64_t Tiling::getNumSlices() const {
  return specialized && getMultiplyingWarps() % kWarpgroupWarps == 0 &&
                 kWarpgroupWarps % columnWarps == 0 &&
                 (!geometry.pool ||
                  holdsWindows(rows / getMultiplyingWarps() * kWarpgroupWarps))
             ? getMultiplyingWarps() / kWarpgroupWarps
             : 1;
}

int64_t Tiling::getBlocksPerSm() const {
  return specialized
             ? std::min<int64_t>(
                   divideCeilSigned(blocks, geometry.device.multiprocessors), 2)
             : 1;
}

int64_t Tiling::countSharingBlocks() const {
  const DeviceDescription &device = geometry.device;
  return std::clamp(device.countFittingBlocks(getSharedLayout().end), 1L,
                    blocks > device.multiprocessors ? 2L : 1L);
}

int64_t Tiling::getAccumulators() const {
  return rows * columns / (getMultiplyingWarps() * kWarpThreads);
}

/// ptxas fits each instruction in the registers that a thread starts with.
int64_t Tiling::getInstructionColumns() const {
  return columns / 2 + 32 > getLaunchRegisters() ? columns / 2 : columns;
}

int64_t Tiling::getNeededRegisters() const {
  int64_t others = finishers ? 32 : 48;
  // Parts need registers, and so do their sums.
  int64_t parts = geometry.splitUnits * kSplitParts * 4;
  if (geometry.isSplit())
    others += wgmma ? parts + columns / 2 - 4 : parts * getRowFragments() + 8;
  // One group of products reads its fragments while the next ones are loaded.
  if (slides)
    others += 2 * 4 * getSlidingFragments();
  if (wgmma && isPacked())
    others += 2 * 4 * kPackedUnits * getRowFragments();
  if (geometry.promotesSums())
    others += getAccumulators();
  return getAccumulators() + others + (wgmma ? 0 : 32) + (isPacked() ? 24 : 0);
}

/// A thread that reduces keeps its columns' parameters and partials.
int64_t Tiling::getFinishingRegisters() const {
  constexpr int64_t kForLoads = 56, kMost = 128;
  if (geometry.reduction.ops.empty())
    return kRegistersForMaps;
  int64_t kept =
      geometry.columnVectors + geometry.reduction.getPartialBytes() / 4;
  return std::clamp(
      roundUp(kForLoads + kept * kVectorBytes / geometry.resultBytes, 8),
      kRegistersForMaps, kMost);
}

/// A vector takes about eight registers, and so does each input of the fusion.
int64_t Tiling::getVectorsInFlight() const {
  int64_t registers = getLaunchRegisters();
  if (!geometry.reduction.ops.empty() || geometry.rowMoments ||
      registers < kRegistersForMaps)
    return kLeastInFlight;
  return std::clamp<int64_t>(registers / 8 -
                                 geometry.op->getParentOp()->getNumOperands(),
                             kLeastInFlight, 8);
}

int64_t Tiling::getRegistersFor(int64_t warps) const {
  return countRegisters(warps * getBlocksPerSm());
}

int64_t Tiling::getLaunchRegisters() const {
  return getRegistersFor(getWarps());
}

std::optional<std::array<int64_t, 3>> Tiling::getTradedRegisters() const {
  constexpr int64_t kForLoading = 40, kMost = 232;
  int64_t multiplying = getMultiplyingWarps();
  if (!usesTma() || multiplying % kWarpgroupWarps != 0 ||
      getNeededRegisters() <=
          getRegistersFor(multiplying + finishers + 1 + mappers))
    return std::nullopt;
  int64_t loaders = std::max(1 + mappers, kWarpgroupWarps);
  int64_t warps = multiplying + finishers + loaders;
  int64_t launch = getRegistersFor(warps);
  int64_t finishing = std::min(launch, getFinishingRegisters());
  int64_t loading = mappers ? std::min(launch, kRegistersForMaps) : kForLoading;
  int64_t rest = warps * launch - loaders * loading - finishers * finishing;
  return {{loading, finishing, std::min(rest / multiplying / 8 * 8, kMost)}};
}

//===----------------------------------------------------------------------===//
// Faults
//===----------------------------------------------------------------------===//

StringRef Tiling::findShapeFault() const {
  if (rows % (rowWarps * kFragmentRows) != 0 ||
      columns % (columnWarps * kFragmentColumns) != 0 ||
      columns % (groups * kFragmentColumns) != 0 ||
      depth % geometry.getDepthUnit() != 0 || columns > kMaxBoxExtent)
    return "the tile is not whole fragments for each warp";
  if (isPacked() && (!hasHalo() || channels != geometry.channels ||
                     geometry.kind == Geometry::Kind::InputGradient))
    return "only a halo of the input can be packed";
  int64_t rowBytes = channels * groups * geometry.elementBytes;
  if (!hasPackedRows() && (!llvm::isPowerOf2_64(rowBytes) ||
                           rowBytes < kVectorBytes || rowBytes > kMaxRowBytes))
    return "these channels make no row of shared memory";
  if (groups != 1 && (!hasHalo() || geometry.groups % groups != 0 ||
                      channels != geometry.channels ||
                      (geometry.other.isDepthMajor
                           ? geometry.columns > getColumnsPerGroup()
                           : geometry.columns != getColumnsPerGroup() ||
                                 !geometry.sumsPixels())))
    return "only whole groups with a halo can share a tile";

  bool hasPhases = geometry.getNumPhases() != 1;
  if (hasPhases && (hasHalo() || resident || splits != 1))
    return "phases take no halo, resident filter or splits";
  if (hasHalo()) {
    if (patch.size() != geometry.axes.size() || patch.back() % 8 != 0 ||
        llvm::product_of(patch) != getPixels() ||
        getFeatures() < getSlabs() * channels ||
        (!geometry.sumsPixels() &&
         depth != roundUp(getSlabs() * channels, geometry.getDepthUnit())))
      return "the tile does not match the patch and its taps";
    return {};
  }
  if (getFeatures() % channels != 0 || getPixels() > kMaxBoxExtent ||
      (geometry.isMatmul() && depth > kMaxBoxExtent))
    return "the tile is not whole boxes";
  if (!geometry.sumsPixels() && !geometry.isMatmul() &&
      llvm::any_of(geometry.phaseStarts, [&](int64_t start) {
        return start * getSlabsPerTap() % getSlabs() != 0;
      }))
    return "the depth does not divide the features";
  return {};
}

bool Tiling::canSlide() const {
  if (!wgmma || patch.size() < 2 || geometry.sumsPixels() ||
      geometry.elementBytes != 2 || channels % geometry.getDepthUnit() != 0)
    return false;
  const SpatialAxis &along = geometry.axes.end()[-2];
  return along.stride == 1 && along.dilation == 1 && along.numTaps > 1 &&
         getRowFragments() > 1 && patch.end()[-2] % getRowFragments() == 0 &&
         getInstructionColumns() == columns;
}

/// A descriptor can only say that groups of 8 rows are evenly spaced.
StringRef Tiling::findWarpgroupFault() const {
  if (!geometry.device.hasWarpgroups())
    return "this device has no wgmma";
  Panel image = getImagePanel(), other = getOtherPanel();
  bool isEven = !hasHalo() || slides || patch.size() == 1 ||
                patch.end()[-2] % (geometry.sumsPixels() ? 2 : 8) == 0;
  if (isPacked() &&
      (geometry.sumsPixels() || geometry.elementBytes > 2 ||
       geometry.promotesSums() || getInstructionColumns() != columns))
    return "wgmma cannot take this packed halo";
  if (hasHalo() && !isPacked() &&
      (geometry.axes.back().stride != 1 || !isEven || sumsOverhang() ||
       (geometry.sumsPixels() && image.getRowBytes() < 64)))
    return "wgmma cannot walk this halo";
  if (geometry.elementType.isInteger() && getInstructionColumns() > 32 &&
      getInstructionColumns() % 16 != 0)
    return "wgmma takes bytes in multiples of 16 columns";
  // It transposes only 16-bit floats, and truncates what TMA has not rounded.
  if (!specialized || rowWarps % kWarpgroupWarps != 0 || columnWarps != 1 ||
      groups != 1 ||
      getInstructionColumns() % (geometry.other.isDepthMajor
                                     ? kFragmentColumns
                                     : other.rowLength) !=
          0 ||
      (image.getRowBytes() < 32 && !isPacked()) || other.getRowBytes() < 32 ||
      geometry.arithmetic == Geometry::Arithmetic::Scalar ||
      (geometry.isSplit() && getInstructionColumns() != columns) ||
      (other.elementBytes != 2 &&
       !(geometry.image.isDepthMajor && geometry.other.isDepthMajor)) ||
      (other.elementBytes == 4 && !usesTma()))
    return "wgmma cannot take these factors";
  return {};
}

StringRef Tiling::findExtensionFault() const {
  bool needsMappers = specialized && geometry.mapsImage();
  // With the warp that loads, they are whole warpgroups.
  if (needsMappers ? (1 + mappers) % kWarpgroupWarps != 0 || !usesTma() ||
                         getLaunchRegisters() < kRegistersForMaps
                   : mappers != 0)
    return "these warps cannot run the prologue";
  if (geometry.mapsImage() && isPacked())
    return "a packed halo takes no prologue";
  if (!geometry.reduction.ops.empty() &&
      (!finishers || getLaunchRegisters() < getFinishingRegisters() ||
       !countPartials()))
    return "these tiles cannot reduce their pixels";
  if (geometry.rowMoments &&
      (!finishers || getLaunchRegisters() < kRegistersForMaps ||
       getNumColumnTiles() != 1 ||
       columns * geometry.resultBytes > kWarpThreads * kVectorBytes))
    return "a warp cannot take whole rows of these tiles";
  if (geometry.pool && (!finishers || !holdsWindows(rows)))
    return "these tiles are not whole windows of the pool";
  return {};
}

StringRef Tiling::findFault(const Geometry &geometry,
                            const ContractionPlan &plan) {
  auto isSmall = [](int64_t size) { return size >= 1 && size <= 4096; };
  if (!llvm::all_of(ArrayRef{plan.rows, plan.columns, plan.depth, plan.rowWarps,
                             plan.columnWarps, plan.channels, plan.stages - 1,
                             plan.blocks, plan.groups, plan.splits,
                             plan.finishers + 1, plan.mappers + 1},
                    isSmall) ||
      !llvm::all_of(plan.patch, isSmall) ||
      plan.patch.size() > geometry.axes.size())
    return "a size is out of range";

  Tiling tiling(geometry, plan);
  if (StringRef fault = tiling.findShapeFault(); !fault.empty())
    return fault;
  if (plan.slides && !tiling.canSlide())
    return "the taps cannot slide over these rows";
  if (StringRef fault = plan.wgmma ? tiling.findWarpgroupFault() : "";
      !fault.empty())
    return fault;
  if (StringRef fault = tiling.findExtensionFault(); !fault.empty())
    return fault;
  if (plan.draws && !tiling.canDraw())
    return "these blocks cannot draw their tiles";
  bool hasOneFilter = !geometry.sumsPixels() &&
                      llvm::all_of(geometry.extents.matrices,
                                   [](AffineExpr n) { return n == 1; }) &&
                      isa<AffineConstantExpr>(geometry.extents.channels) &&
                      isa<AffineConstantExpr>(geometry.extents.columns);
  if (plan.resident && (!hasOneFilter || plan.splits != 1 ||
                        plan.blocks % tiling.getNumColumnTiles() != 0))
    return "a block needs more than one resident filter";
  if (plan.finishers &&
      (geometry.sumsPixels() || plan.splits != 1 ||
       (plan.specialized ? plan.finishers % kWarpgroupWarps != 0
                         : plan.finishers != tiling.getWarps())))
    return "these warps cannot finish the sums";
  if (llvm::any_of(tiling.getHalo(), [](int64_t n) { return n > 1 << 14; }) ||
      tiling.getSharedLayout().end > tiling.getSharedLimit())
    return "it needs too much shared memory";
  auto traded = tiling.getTradedRegisters();
  if (tiling.getWarps() > 32 || tiling.getLaunchRegisters() < 72 ||
      tiling.getNeededRegisters() >
          (traded ? traded->back() : tiling.getLaunchRegisters()))
    return "it needs too many registers";
  return {};
}
