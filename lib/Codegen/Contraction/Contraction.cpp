//===- Contraction.cpp - The contraction schedule -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Contraction.h"

#include "Contraction/Estimate.h"
#include "Contraction/Pipelines.h"
#include "Ops/Scalars.h"

#include <numeric>

using namespace mlir;
using namespace mlir::wf;

RankedTensorType wf::getScratchType(const FusionAnalysis &analysis,
                                    ContractionAttr schedule) {
  if (schedule.getSplits() == 1)
    return nullptr;
  Builder builder(schedule.getContext());
  Extents extents =
      getExtents(findContraction(analysis.getFusion())->getResult(0).getType());
  extents.insert(extents.begin(),
                 builder.getAffineConstantExpr(schedule.getSplits()));
  return getTensorType(extents, builder.getF32Type());
}

static Type getPartialsType(const PlacedFusion &placed) {
  return getScratchType(
      placed.analysis,
      cast<ContractionAttr>(placed.analysis.getFusion().getScheduleAttr()));
}

/// Longer kernels gain nothing, and lose by how their blocks are then placed.
static constexpr double kMaxEarlyMicroseconds = 35;

ContractionKernel::ContractionKernel(const PlacedFusion &placed,
                                     const Tiling &tiling)
    : tiling(tiling),
      startsEarly(tiling.specialized &&
                  estimateTime(tiling, EpilogueWork(placed.analysis)) <
                      kMaxEarlyMicroseconds),
      emitter(placed, tiling.getWarps() * kWarpThreads), kernel(emitter.kernel),
      tiles(kernel, tiling, placed.isBackwards) {
  // Or ptxas would put each load of an epilogue beside its masked store, where
  // their latencies add up.
  kernel.keepLoadsInPlace();
  auto getOperand = [&](unsigned number) -> Buffer & {
    return *emitter.inputs[cast<BlockArgument>(
                               tiling.geometry.op->getOperand(number))
                               .getArgNumber()];
  };
  image = createImageFactor(tiles, getOperand(0));
  other = createOtherFactor(tiles, getOperand(1));
  shared = kernel.viewShared(tiling.geometry.elementType, 0,
                             tiling.getSharedLayout().barriers);
  if (tiling.splits == 1)
    epilogue = std::make_unique<Epilogue>(emitter);
  else
    partials = &kernel.addOutput(placed.scratch, getPartialsType(placed));
}

Slots ContractionKernel::getSlots(Index slot, Index step) const {
  int64_t bytes = tiling.geometry.elementBytes;
  return {slot * (image->panel.getSharedBytes() / bytes),
          tiling.getSharedLayout().other / bytes +
              (tiling.resident ? step : slot) *
                  (other->panel.getSharedBytes() / bytes)};
}

void ContractionKernel::finishInPlace(const Tile &tile,
                                      const Multiplier &multiplier,
                                      ArrayRef<Value> sums) {
  forEachAccumulated(
      tiles, tile, multiplier, sums, [&](ArrayRef<ContractedElement> elements) {
        if (epilogue)
          return epilogue->finish(elements);
        SmallVector<ContractedElement> parts(elements);
        for (ContractedElement &part : parts)
          part.place.point.insert(part.place.point.begin(), tile.split);
        storeElements(kernel, *partials, parts);
      });
}

/// Emits the kernel that adds the splits in order, and runs the epilogue.
static void emitSumOfSplits(const PlacedFusion &placed, const Tiling &tiling) {
  constexpr int64_t kThreads = 128, kLoadsInFlight = 24;
  constexpr int64_t kEnoughThreads = 1 << 15;
  FusionKernel emitter(placed, kThreads);
  KernelBuilder &kernel = emitter.kernel;
  if (tiling.specialized)
    awaitEarlierKernels(kernel);
  int64_t splits = tiling.splits;
  Buffer &partials = kernel.addInput(placed.scratch, getPartialsType(placed));
  Epilogue epilogue(emitter);
  Point extents(llvm::drop_begin(partials.getLayout().extents));
  Index total = product(extents);
  int64_t width = std::gcd(extents.back().getDivisor(), int64_t{4});
  while (width > 1 && total.getMax() / width < kEnoughThreads)
    width /= 2;

  int64_t batches = llvm::divideCeilSigned(splits, kLoadsInFlight);
  int64_t perBatch = splits / batches;
  kernel.spreadOverThreads(floorDiv(total, width), [&](Index id) {
    auto addSplits = [&](Index first, int64_t count, Values sums) {
      SmallVector<Index> addresses;
      for (int64_t i = 0; i < count * width; ++i)
        addresses.push_back((first + i / width) * total + id * width +
                            i % width);
      for (auto [i, part] : llvm::enumerate(partials.loadAt(addresses)))
        sums[i % width] = add(kernel, sums[i % width], part);
      return sums;
    };
    Values sums = kernel.loop(
        batches, Values(width, kernel.real(kernel.getF32Type(), 0)),
        [&](Index batch, Values carried) {
          return addSplits(batch * perBatch, perBatch, std::move(carried));
        });
    sums = addSplits(batches * perBatch, splits % batches, sums);
    SmallVector<ContractedElement> elements;
    for (auto [i, sum] : llvm::enumerate(sums))
      elements.push_back(
          {{delinearize(id * width + int64_t(i), extents), {}}, sum});
    epilogue.finish(elements);
  });
  SmallVector<Type> read = {getPartialsType(placed)};
  for (Value input : emitter.fusion.getBody()->getArguments())
    if (!llvm::is_contained(tiling.geometry.op->getOperands(), input))
      read.push_back(input.getType());
  emitter.launch("sum of splits", read, emitter.fusion.getResultTypes());
}

void wf::emitSchedule(const PlacedFusion &placed, ContractionAttr schedule) {
  Geometry geometry(findContraction(placed.analysis.getFusion()));
  Tiling tiling(geometry,
                ContractionPlan::get(schedule).value_or(ContractionPlan()));
  ContractionKernel parts(placed, tiling);
  if (tiling.specialized)
    emitSpecializedPipeline(parts);
  else
    emitMultistagePipeline(parts);

  if (tiling.splits == 1)
    return parts.emitter.launch(ContractionAttr::getMnemonic(),
                                parts.emitter.fusion.getResultTypes());
  parts.emitter.launch(ContractionAttr::getMnemonic(), getPartialsType(placed));
  emitSumOfSplits(placed, tiling);
}

StringRef wf::findContractionFault(FusionOp fusion) {
  auto convolutions = llvm::to_vector(fusion.getOps<ConvOpInterface>());
  if (convolutions.size() != 1 || !isContraction(convolutions.front()) ||
      !llvm::all_of(convolutions.front()->getOperands(),
                    llvm::IsaPred<BlockArgument>))
    return "tensor cores need one convolution of the fusion's inputs";
  if (!findResultOrder(fusion))
    return "only elementwise ops and transposes may follow a convolution";
  if (!fusion.getScheduleAttr())
    return {};
  auto schedule = dyn_cast<ContractionAttr>(fusion.getScheduleAttr());
  std::optional<ContractionPlan> plan =
      schedule ? ContractionPlan::get(schedule) : std::nullopt;
  if (!plan)
    return "a convolution needs a whole #wf.contraction";
  return Tiling::findFault(Geometry(convolutions.front()), *plan);
}
