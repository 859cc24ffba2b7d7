//===- PatchTiling.cpp - The sizes of a kernel of patches -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Patch/PatchTiling.h"

#include "TensorCores/Roles.h"
#include "Tuning/CostModel.h"

using namespace mlir;
using namespace mlir::wf;
using llvm::divideCeilSigned;

static PatchGeometry::Work measure(const FusionAnalysis &analysis,
                                   const PatchChain &chain,
                                   PatchChain::Stage stage) {
  PatchGeometry::Work work;
  for (Operation *op : chain.listMaps(stage)) {
    auto map = dyn_cast<MapOp>(op);
    work.instructions += map ? map.countInstructions(/*points=*/1) : 1;
    for (Value operand : op->getOperands()) {
      int64_t count = llvm::product_of(analysis.getShape(operand));
      if (chain.getStage(operand) == PatchChain::Stage::None && count > 1)
        ++(count == analysis.getShape(operand).back() ? work.vectors
                                                      : work.tensors);
    }
  }
  return work;
}

PatchGeometry::PatchGeometry(const FusionAnalysis &analysis)
    : chain(PatchChain::get(analysis.getFusion()).value_or(PatchChain())),
      device(getDevice(chain.fusion)),
      pixels(analysis.getShape(chain.getHidden())),
      hidden(pixels.pop_back_val()),
      first(measure(analysis, chain, PatchChain::Stage::First)),
      middle(measure(analysis, chain, PatchChain::Stage::Middle)),
      last(measure(analysis, chain, PatchChain::Stage::Last)),
      bytes(countBytes(analysis, chain.fusion.getBody()->getArguments()) +
            countBytes(analysis, getStoredResults(chain.fusion))) {
  for (int64_t axis = 0; axis < std::ssize(pixels); ++axis)
    windows.push_back({axis});
  if (chain.depthwise) {
    taps = 1;
    for (const AxisWindow &along :
         chain.depthwise.getWindow().getAxisWindows()) {
      windows[along.axis] = along;
      taps *= along.size;
    }
  }
  for (Operation *op : chain.reduction.ops)
    middle.instructions += isa<MomentsOp>(op) ? 7 : 2;
  if (chain.first)
    inputs = getShape(chain.first->getOperand(0)).back();
  if (chain.last)
    outputs = getShape(chain.last).back();
}

PatchTiling PatchTiling::get(const PatchGeometry &geometry,
                             PatchAttr schedule) {
  return {geometry,
          Shape(schedule.getPatch().asArrayRef()),
          Shape(schedule.getTile().asArrayRef()),
          schedule.getChunk(),
          schedule.getSplits(),
          schedule.getResident()};
}

PatchAttr PatchTiling::getAttribute(MLIRContext *context) const {
  return PatchAttr::get(context, DenseI64ArrayAttr::get(context, patch), chunk,
                        DenseI64ArrayAttr::get(context, tile), splits,
                        resident);
}

Shape PatchTiling::getHalo(ArrayRef<int64_t> extents) const {
  Shape halo;
  for (auto [along, extent] : llvm::zip(geometry.windows, extents))
    halo.push_back((extent - 1) * along.stride + along.getSpan());
  return halo;
}

Shape PatchTiling::countTiles() const {
  Shape counts = patch;
  counts.push_back(chunk);
  for (auto [count, extent] : llvm::zip_equal(counts, tile))
    count /= extent;
  return counts;
}

int64_t PatchTiling::getWarps() const {
  return divideCeilSigned(llvm::product_of(countTiles()), kWarpThreads);
}

int64_t PatchTiling::getChunksPerBlock() const {
  return divideCeilSigned(geometry.hidden, chunk * splits);
}

int64_t PatchTiling::getHaloRows() const {
  return roundUp(llvm::product_of(getHalo(patch)), kFragmentRows);
}

int64_t PatchTiling::getPatchRows() const {
  return roundUp(llvm::product_of(patch), kFragmentRows);
}

PatchTiling::LastProduct PatchTiling::getLastProduct() const {
  int64_t warps = getWarps(), fragments = getPatchRows() / kFragmentRows;
  LastProduct best = {};
  auto count = [](const LastProduct &part) {
    // Loads from shared memory take about as long as products.
    return part.fragments * (part.columns + 16) + part.columns;
  };
  for (int64_t across = 1; across <= warps; ++across) {
    int64_t down = std::min(warps / across, fragments);
    LastProduct part = {
        down, across, divideCeilSigned(fragments, down),
        roundUp(divideCeilSigned(geometry.outputs, across), kFragmentColumns)};
    if (across == 1 || count(part) < count(best))
      best = part;
  }
  return best;
}

PatchTiling::SharedRows PatchTiling::getSharedRows() const {
  SharedRows rows = {};
  rows.staged = getHaloRows();
  if (geometry.inputs) {
    rows.image = getHaloRows();
    rows.firstFilter = chunk;
  } else if (getChunksPerBlock() > 1) {
    rows.staged *= 2;
  }
  if (geometry.outputs) {
    LastProduct part = getLastProduct();
    rows.mapped = getPatchRows();
    // Columns are loaded for two fragments at a time.
    rows.lastFilter =
        part.columnWarps * part.columns + part.columns % (2 * kFragmentColumns);
  }
  return rows;
}

int64_t PatchTiling::getPartialSize() const {
  const PixelReduction &reduction = geometry.chain.reduction;
  return !reduction.ops.empty() && reduction.isMoments()
             ? 3
             : std::ssize(reduction.ops);
}

int64_t PatchTiling::getSharedBytes() const {
  SharedRows rows = getSharedRows();
  return 2 * ((rows.image + rows.firstFilter) * getPitch(getDepth()) +
              (rows.staged + rows.mapped + rows.lastFilter) * getPitch(chunk)) +
         4 * getPartialSize() * countPixelTiles() * chunk;
}

int64_t PatchTiling::estimateRegisters() const {
  constexpr int64_t kForAddresses = 40;
  int64_t lanes = tile.back(), elements = llvm::product_of(tile);
  int64_t loaded =
      geometry.middle.vectors * lanes + geometry.middle.tensors * elements / 2;
  int64_t middle = elements + (geometry.taps + getPartialSize()) * lanes,
          first = 0, last = 0, finish = 0;
  if (geometry.inputs)
    first = geometry.taps * lanes / 2 + chunk / 2 +
            geometry.first.vectors * chunk / 4 +
            (holdsFirstFilter() ? getDepth() * chunk / 64 : 8);
  if (geometry.outputs) {
    LastProduct part = getLastProduct();
    last = part.fragments * part.columns / 2;
    finish = geometry.last.vectors * part.columns / 4 +
             geometry.last.tensors * last / 2;
  }
  return kForAddresses + last +
         std::max(loaded + std::max(first, middle), finish);
}

StringRef PatchTiling::findFault() const {
  constexpr int64_t kMaxSize = 256, kMaxElements = 64, kMaxSpan = 1 << 10;
  auto isSmall = [](int64_t size) { return size >= 1 && size <= kMaxSize; };
  if (patch.size() != geometry.pixels.size() ||
      tile.size() != patch.size() + 1 || !llvm::all_of(patch, isSmall) ||
      !llvm::all_of(tile, isSmall) ||
      !llvm::all_of(ArrayRef{chunk, splits, resident}, isSmall) ||
      llvm::any_of(geometry.windows, [](const AxisWindow &along) {
        return std::max(along.stride, along.getSpan()) > kMaxSpan;
      }))
    return "a size is out of range";
  for (auto [extent, part, whole] : llvm::zip(patch, tile, geometry.pixels))
    if (extent % part != 0 || (whole == 1 && extent != 1))
      return "the tiles do not fill the patch";
  if (chunk % kPatchDepth != 0 || kPatchVector % tile.back() != 0 ||
      llvm::product_of(tile) > kMaxElements)
    return "the channels are not whole fragments and small tiles";
  if (getPartialSize() && geometry.chain.reduction.results != 1 &&
      patch.front() != 1)
    return "a patch would have the pixels of two results";
  if (splits != 1 && geometry.outputs)
    return "a product needs all the hidden channels of its pixels";
  const DeviceDescription &device = geometry.device;
  if (getSharedBytes() > device.blockSharedKibibytes << 10 ||
      device.countFittingBlocks(getSharedBytes()) < resident)
    return "it needs too much shared memory";
  if (getWarps() > 32 ||
      estimateRegisters() > countRegisters(getWarps() * resident))
    return "it needs too many registers";
  return {};
}
