//===- Contraction.cpp - The contraction schedule -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Contraction.h"

#include "Contraction/Estimate.h"
#include "Contraction/Pipelines.h"
#include "Ops/Scalars.h"
#include "TensorCores/Split.h"

#include <numeric>

using namespace mlir;
using namespace mlir::wf;

static RankedTensorType getPartialsType(const Tiling &tiling) {
  Builder builder(tiling.geometry.op);
  Extents extents = getExtents(tiling.geometry.op->getResult(0).getType());
  extents.insert(extents.begin(), builder.getAffineConstantExpr(tiling.splits));
  return getTensorType(extents, tiling.geometry.getSumType());
}

/// Returns `results`, with the bound that it has where `variant` serves.
static Index countSums(const Geometry &geometry, const Variant &variant,
                       Index results) {
  if (geometry.sumsPixels() || variant.mostPixels >= geometry.getNumPixels())
    return results;
  return minimum(results,
                 variant.mostPixels * geometry.groups * geometry.columns);
}

/// Returns room for the sums of the splits, in the runs that `variant` serves.
static Storage allocatePartials(Program &program, const Tiling &tiling,
                                const Variant &variant) {
  const Geometry &geometry = tiling.geometry;
  Index results =
      product(program.getExtents(geometry.op->getResult(0).getType()));
  return program.allocate(
      getPartialsType(tiling),
      countSums(geometry, variant, results) * tiling.splits *
          variant.serves(program.getExtent(geometry.countPixels())));
}

static Type getPartType(const Geometry &geometry) {
  Builder builder(geometry.op);
  Value factor = geometry.op->getOperand(1);
  Extents extents = getExtents(factor);
  if (geometry.isSplit())
    return getTensorType(extents, builder.getBF16Type());
  extents.back() = builder.getAffineConstantExpr(geometry.other.pitch);
  return getTensorType(extents, getElementTypeOrSelf(factor));
}

/// Emits the kernel that splits or pads the other factor, and returns its
/// parts.
static SmallVector<Storage> emitParts(const PlacedFusion &placed,
                                      const Geometry &geometry) {
  constexpr int64_t kThreads = 128;
  Type type = getPartType(geometry);
  SmallVector<Storage> parts;
  for (int64_t i = 0; i < (geometry.isSplit() ? kSplitParts : 1); ++i)
    parts.push_back(placed.program.allocate(type));
  FusionKernel emitter(placed, kThreads);
  KernelBuilder &kernel = emitter.kernel;
  auto targets = llvm::map_to_vector(parts, [&](const Storage &part) {
    return &kernel.addOutput(part, type);
  });
  Value factor = geometry.op->getOperand(1);
  emitter.fillByVectors(targets, [&](size_t part, ArrayRef<Point> points) {
    Values elements = emitter.evaluator.evaluate(factor, points);
    for (auto [element, point] : llvm::zip_equal(elements, points))
      element = geometry.isSplit()
                    ? splitFloat(kernel, element)[part]
                    : kernel.select(Condition::less(point.back(),
                                                    getShape(factor).back()),
                                    element, kernel.zero(element.getType()));
    return elements;
  });
  emitter.launch(geometry.isSplit() ? "parts" : "rows", factor.getType(),
                 SmallVector<Type>(parts.size(), type));
  return parts;
}

ContractionKernel::ContractionKernel(
    const PlacedFusion &placed, const Tiling &tiling,
    ArrayRef<Storage> otherParts, const Storage &scratch,
    const std::optional<PartialStorage> &reduced,
    std::optional<Storage> counters, bool startsEarly)
    : tiling(tiling), startsEarly(startsEarly),
      emitter(placed, tiling.getWarps() * kWarpThreads), kernel(emitter.kernel),
      tiles(kernel, tiling, placed.isBackwards),
      // A resident filter ties a block to its columns.
      queue(kernel,
            {tiles.getNumTiles(), tiles.getBlock(), tiling.blocks,
             tiling.getSharedLayout().tickets,
             tiling.resident ? tiling.getNumColumnTiles() : 1},
            counters) {
  // Or ptxas would put each load of an epilogue beside its masked store, where
  // their latencies add up.
  kernel.keepLoadsInPlace();
  auto getOperand = [&](unsigned number) -> Buffer & {
    Value source = Prologue::get(tiling.geometry.op->getOperand(number))
                       .value_or(Prologue())
                       .source;
    return *emitter.inputs[cast<BlockArgument>(source).getArgNumber()];
  };
  if (tiling.geometry.computesImage)
    computed.emplace(
        kernel, Value(), tiling.geometry.elementType,
        Layout::rowMajor(kernel.getExtents(tiling.geometry.op->getOperand(0))),
        kVectorBytes);
  image = createImageFactor(tiles, computed ? *computed : getOperand(0));
  if (tiling.geometry.hasPrologue())
    prologue.emplace(emitter, *image);
  SmallVector<Buffer *> others;
  for (const Storage &part : otherParts)
    others.push_back(&kernel.addInput(part, getPartType(tiling.geometry)));
  if (others.empty())
    others.push_back(&getOperand(1));
  other = createOtherFactor(tiles, others);
  if (tiling.splits == 1)
    epilogue = std::make_unique<Epilogue>(emitter);
  else
    partials = &kernel.addOutput(scratch, getPartialsType(tiling));
  if (reduced)
    reducer.emplace(tiles, *reduced);
}

Slots ContractionKernel::getSlots(Index slot, Index step) const {
  int64_t bytes = other->panel.elementBytes;
  return {slot * (image->panel.getSharedBytes() / image->panel.elementBytes),
          tiling.getSharedLayout().other / bytes +
              (tiling.resident ? step : slot) *
                  (other->panel.getSharedBytes() / bytes)};
}

void ContractionKernel::gather(const Factor &factor, const Tile &tile,
                               Index step, Index base, Team team) const {
  if (prologue && computed && &factor == image.get())
    prologue->computePanel(tile, step, base, team);
  else
    gatherPanel(factor, tile, step, base, team);
}

void ContractionKernel::map(const Tile &tile, Index step, Index base,
                            Team team) const {
  if (prologue)
    prologue->mapPanel(tile, step, base, team);
}

void ContractionKernel::finishInPlace(const Tile &tile,
                                      const Multiplier &multiplier,
                                      ArrayRef<Value> sums) {
  forEachAccumulated(
      tiles, tile, multiplier, sums, [&](ArrayRef<ContractedElement> elements) {
        if (epilogue)
          return void(epilogue->finish(elements));
        SmallVector<ContractedElement> parts(elements);
        for (ContractedElement &part : parts)
          part.place.point.insert(part.place.point.begin(), tile.split);
        storeElements(kernel, *partials, parts);
      });
}

void ContractionKernel::finishShared(
    const Tile &tile, Team team,
    function_ref<void(Index, function_ref<void()>)> take) {
  SharedSums sums(tiles);
  Partial partial = reducer ? reducer->start() : Partial();
  Values packed = kernel.loop(
      tiling.getNumSlices(), partial.pack(), [&](Index slice, Values carried) {
        take(slice, [&] {
          carried = sums.drain(tile, slice, team, *epilogue, reducer,
                               partial.unpack(carried))
                        .pack();
        });
        return carried;
      });
  if (reducer)
    reducer->store(partial.unpack(packed), tile, team);
}

/// Emits the kernel that adds the splits in order, and runs the epilogue.
static void emitSumOfSplits(const PlacedFusion &placed, const Tiling &tiling,
                            const Storage &scratch, const Variant &variant) {
  constexpr int64_t kThreads = 128, kLoadsInFlight = 24;
  constexpr int64_t kEnoughThreads = 1 << 15;
  FusionKernel emitter(placed, kThreads);
  KernelBuilder &kernel = emitter.kernel;
  kernel.setNeeded(
      variant.serves(kernel.getExtent(tiling.geometry.countPixels())));
  if (tiling.specialized && tiling.geometry.device.overlapsLaunches())
    awaitEarlierKernels(kernel);
  int64_t splits = tiling.splits;
  Buffer &partials = kernel.addInput(scratch, getPartialsType(tiling));
  Epilogue epilogue(emitter);
  Point extents(llvm::drop_begin(partials.getLayout().extents));
  Index total = product(extents);
  int64_t width = std::gcd(extents.back().getDivisor(), int64_t{4});
  int64_t most = countSums(tiling.geometry, variant, total).getMax();
  while (width > 1 && most / width < kEnoughThreads)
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
        batches, Values(width, kernel.zero(tiling.geometry.getSumType())),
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
  SmallVector<Type> read = {getPartialsType(tiling)};
  for (Value input : emitter.fusion.getBody()->getArguments())
    if (!isReadByFactor(tiling.geometry.op, input))
      read.push_back(input.getType());
  emitter.launch("splits", read,
                 ValueRange(getStoredResults(emitter.fusion)).getTypes());
}

/// Longer kernels gain nothing, and lose by how their blocks are then placed.
static bool isShort(const FusionAnalysis &analysis, const Tiling &tiling,
                    const Variant &variant) {
  constexpr double kMaxMicroseconds = 35;
  constexpr int kNumSteps = 16;
  // A symbolic kernel is judged by a size in the middle of those it serves.
  ContractionOpInterface op = tiling.geometry.op;
  SmallVector<SymbolAttr> symbols = getSymbols(op);
  std::vector<Geometry> served;
  for (int step = 0; !symbols.empty() && step <= kNumSteps; ++step) {
    Geometry geometry(op, getTypicalSymbols(symbols, double(step) / kNumSteps));
    if (variant.serves(geometry.getNumPixels()) == 1)
      served.push_back(geometry);
  }
  const Geometry &middle =
      served.empty() ? tiling.geometry : served[served.size() / 2];
  return estimateTime(Tiling(middle, tiling), EpilogueWork(analysis),
                      Machine::get(op)) < kMaxMicroseconds;
}

static ContractionPlan getPlan(ContractionAttr schedule) {
  return ContractionPlan::get(schedule).value_or(ContractionPlan());
}

static void emitVariant(const PlacedFusion &placed, const Geometry &geometry,
                        ArrayRef<Storage> otherParts, const Variant &variant) {
  Tiling tiling(geometry, getPlan(variant.schedule));
  Storage scratch;
  if (tiling.splits != 1)
    scratch = allocatePartials(placed.program, tiling, variant);
  bool startsEarly = isShort(placed.analysis, tiling, variant);
  std::optional<Storage> counters;
  if (tiling.draws && tiling.getNumTiles() > tiling.blocks) {
    // Or it would wait for the whole launch of the kernel that clears them.
    startsEarly |= !placed.program.tileCounters;
    counters = getTileCounters(placed.program, geometry.op->getLoc());
  }
  std::optional<PartialStorage> reduced;
  if (!geometry.reduction.ops.empty())
    reduced.emplace(
        placed.program, geometry.reduction, tiling.countPartials(),
        variant.serves(placed.program.getExtent(geometry.countPixels())));
  ContractionKernel parts(
      placed, tiling, otherParts, scratch, reduced, counters,
      startsEarly && tiling.specialized && geometry.device.overlapsLaunches());
  parts.kernel.setNeeded(
      variant.serves(parts.kernel.getExtent(geometry.countPixels())));
  ContractionOpInterface op = geometry.op;
  AffineExpr flops = op.getProductShape().countProducts() * 2;
  if (geometry.arithmetic == Geometry::Arithmetic::Native)
    parts.kernel.setFlops(flops, getScalarType(geometry.elementType));
  else if (geometry.isSplit())
    parts.kernel.setFlops(flops * kSplitProducts, parts.kernel.getBF16Type());
  if (tiling.specialized)
    emitSpecializedPipeline(parts);
  else
    emitMultistagePipeline(parts);
  if (tiling.splits != 1) {
    parts.emitter.launch("", getPartialsType(tiling));
    return emitSumOfSplits(placed, tiling, scratch, variant);
  }
  parts.emitter.launch();
  if (reduced)
    emitMerges(placed, geometry.reduction, *reduced,
               [&](Index pixels) { return variant.serves(pixels); });
}

LogicalResult wf::emitSchedule(const PlacedFusion &placed,
                               ContractionAttr schedule) {
  Geometry geometry(findContraction(placed.analysis.getFusion()));
  SmallVector<Storage> otherParts;
  if (geometry.isSplit() || geometry.padsOther)
    otherParts = emitParts(placed, geometry);
  for (const Variant &variant : listVariants(schedule))
    emitVariant(placed, geometry, otherParts, variant);
  return success();
}

Estimator wf::getEstimator(const FusionAnalysis &analysis,
                           ContractionAttr schedule) {
  return [geometry = Geometry(findContraction(analysis.getFusion())),
          plan = getPlan(schedule),
          epilogue = EpilogueWork(analysis)](const Machine &machine) {
    return estimateTime(Tiling(geometry, plan), epilogue, machine);
  };
}

static StringRef findPrologueFault(const Geometry &geometry, FusionOp fusion) {
  using enum FusionKind;
  if (geometry.computesImage)
    return geometry.elementBytes == 2 &&
                   llvm::all_of(listSourceOps(geometry.op->getOperand(0)),
                                [](Operation *op) {
                                  return fusesAs<Elementwise, Move, View>(op) ||
                                         isa<ConstantOp>(op);
                                })
               ? ""
               : "loaders compute only an image of 16 bits, by maps and moves";
  std::optional<Prologue> prologue = Prologue::get(geometry.op->getOperand(0));
  auto source =
      dyn_cast_if_present<BlockArgument>(prologue ? prologue->source : Value());
  if (!source || getArgumentStrides(fusion.getOperand(source.getArgNumber())))
    return "a prologue maps one dense tensor of the image's type";
  if ((geometry.isMatmul() && !geometry.image.isDepthMajor) ||
      !geometry.extents.channels.isMultipleOf(geometry.getVector()))
    return "a prologue takes whole vectors of channels";
  if (geometry.elementBytes != geometry.resultBytes)
    return "a product that widens takes no prologue";
  if (geometry.elementType.isF32() &&
      geometry.arithmetic == Geometry::Arithmetic::Native)
    return "TF32 is rounded as it is loaded, before a prologue could run";
  return {};
}

static StringRef findReductionFault(const Geometry &geometry, FusionOp fusion) {
  if (StringRef fault = geometry.reduction.findFault(); !fault.empty())
    return fault;
  if (geometry.sumsPixels() || geometry.getNumPhases() != 1 ||
      geometry.matrices != 1 ||
      !geometry.extents.columns.isMultipleOf(kVectorBytes /
                                             geometry.resultBytes) ||
      !llvm::is_sorted(findResultOrder(fusion).value_or(Shape())))
    return "a reduction needs rows of whole vectors, in the order of the "
           "pixels";
  return {};
}

/// For an epilogue that takes the moments of rows, or a pool.
static StringRef findRowFault(const Geometry &geometry, FusionOp fusion) {
  constexpr int64_t kMaxTaps = 8;
  auto columns = dyn_cast<AffineConstantExpr>(geometry.extents.columns);
  if (geometry.sumsPixels() || geometry.getNumPhases() != 1 ||
      geometry.groups != 1 || !columns ||
      columns.getValue() * geometry.resultBytes % kVectorBytes != 0 ||
      !llvm::is_sorted(findResultOrder(fusion).value_or(Shape())) ||
      llvm::count_if(llvm::make_pointer_range(*fusion.getBody()),
                     llvm::IsaPred<PoolOp, ReductionOpInterface>) != 1)
    return "an epilogue has one pool or norm, of rows that are whole vectors";
  if (MomentsOp moments = geometry.rowMoments)
    return getElementTypeOrSelf(moments.getInput()).isF32()
               ? ""
               : "an epilogue's moments are in f32";
  PoolOp pool = geometry.pool;
  Type type = getElementTypeOrSelf(pool.getInput());
  bool tiles = llvm::all_of(
      pool.getWindow().getAxisWindows(), [&](const AxisWindow &along) {
        return along.axis >= 1 && along.axis <= std::ssize(geometry.axes) &&
               !along.adaptive && along.stride == along.size &&
               along.size <= kMaxTaps && along.dilation == 1 &&
               !along.padBegin && !along.padEnd &&
               (!along.ceilMode || getExtent(pool.getInput(), along.axis)
                                       .isMultipleOf(along.size));
      });
  if (!tiles || llvm::product_of(geometry.poolSizes) > kMaxTaps ||
      getExtents(pool.getInput()) != getExtents(geometry.op->getResult(0)) ||
      pool.getIndices() || pool.getDivisor() ||
      pool.getKind() == PoolKind::Lp || !pool.getResult().hasOneUse() ||
      type.isInteger(1))
    return "only a maximum or an average of up to 8 pixels, whose windows lie "
           "side by side, is an epilogue";
  return {};
}

StringRef wf::findContractionFault(FusionOp fusion) {
  auto products = llvm::to_vector(fusion.getOps<ContractionOpInterface>());
  if (products.size() != 1 || !usesTensorCores(products.front()) ||
      !isa<BlockArgument>(products.front()->getOperand(1)))
    return "tensor cores need one product of the fusion's inputs";
  if (!findResultOrder(fusion))
    return "only elementwise ops, transposes and a reduction may follow a "
           "product";
  Geometry geometry(products.front());
  StringRef fault =
      geometry.hasPrologue() ? findPrologueFault(geometry, fusion) : "";
  if (fault.empty() && (geometry.rowMoments || geometry.pool))
    return findRowFault(geometry, fusion);
  return fault.empty() && !geometry.reduction.ops.empty()
             ? findReductionFault(geometry, fusion)
             : fault;
}

StringRef wf::findFault(const FusionAnalysis &analysis,
                        ContractionAttr schedule) {
  if (StringRef fault = findContractionFault(analysis.getFusion());
      !fault.empty())
    return fault;
  SmallVector<Variant> variants = listVariants(schedule);
  StringRef incomplete = "tensor cores need a whole #wf.contraction";
  Geometry geometry(findContraction(analysis.getFusion()));
  for (const Variant &variant : variants) {
    std::optional<ContractionPlan> plan =
        ContractionPlan::get(variant.schedule);
    StringRef fault = plan ? Tiling::findFault(geometry, *plan) : incomplete;
    if (!fault.empty())
      return fault;
  }
  return variants.empty() ? incomplete : "";
}
