//===- FusionAnalysis.cpp - What each part of a fusion reads --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/Evaluator.h"

using namespace mlir;
using namespace mlir::wf;

int64_t wf::getTapsPerTurn(const Band &band, int64_t nestedTaps,
                           int64_t points) {
  constexpr int64_t kMaxUnrolled = 64;
  constexpr int64_t kMaxAlongAxis = 32;
  constexpr int64_t kMaxPerTurn = 8;
  constexpr int64_t kMaxReads = 256;
  int64_t taps = band.getNumTaps();
  // Unrolling lets neighbours share taps, but a lone row has no neighbours.
  int64_t room = kMaxAlongAxis;
  if (band.getNumOutputs() == band.getNumLanes())
    room = std::clamp(kMaxReads / nestedTaps / points, 1L,
                      band.getNumLanes() == 1 ? kMaxHeldRow : room);
  if (taps <= room && nestedTaps <= kMaxUnrolled / std::max(taps, 1L))
    return taps;
  int64_t most =
      std::clamp(2 * kMaxPerTurn / nestedTaps, 1L, std::min(kMaxPerTurn, room));
  return llvm::divideCeilSigned(taps, llvm::divideCeilSigned(taps, most));
}

PoolGradOp wf::findScatteredPool(const FusionAnalysis &analysis) {
  auto windows = llvm::filter_to_vector(
      llvm::make_pointer_range(*analysis.getFusion().getBody()),
      [&](Operation *op) { return !analysis.getBands(op).empty(); });
  if (windows.size() != 1 || !isWideMaxPoolGradient(windows.front()))
    return {};
  auto op = cast<PoolGradOp>(windows.front());
  bool hasBoxes = analysis.getProjection(op.getResult()) &&
                  analysis.getProjection(op.getGradient());
  return hasBoxes ? op : nullptr;
}

SliceOp wf::findRowSummary(OpResult result) {
  auto fusion = cast<FusionOp>(result.getOwner());
  auto copies = fusion.getYielded()[result.getResultNumber()]
                    .getDefiningOp<BroadcastOp>();
  auto slice =
      result.hasOneUse() ? dyn_cast<SliceOp>(*result.user_begin()) : nullptr;
  if (!slice || !copies || result.getResultNumber() == 0 ||
      getRank(result) == 0 ||
      !llvm::all_of(fusion.getBody()->without_terminator(), [](Operation &op) {
        return isElementwise(&op) ||
               isa<BandOp, BroadcastOp, ConstantOp, MomentsOp, ReshapeOp>(op);
      }))
    return {};
  Extents column = getExtents(result);
  column.back() = getAffineConstantExpr(1, result.getContext());
  return getExtents(slice) == column &&
                 getExtents(copies.getInput()) == column &&
                 llvm::all_of(slice.getSteps(),
                              [](int64_t step) { return step == 1; })
             ? slice
             : nullptr;
}

SmallVector<Value> wf::getStoredResults(FusionOp fusion) {
  SmallVector<Value> stored;
  for (auto [yielded, result] :
       llvm::zip_equal(fusion.getYielded(), fusion.getResults()))
    if (!isCheck(result) && !findRowSummary(result))
      stored.push_back(yielded);
  return stored;
}

bool wf::isWorthStaging(const FusionAnalysis &analysis, Value operand) {
  const Projection *projection = analysis.getProjection(operand);
  const Shape &shape = analysis.getShape(operand);
  if (!projection || shape.empty() || llvm::is_contained(shape, 0))
    return false;
  // Threads that each have a row of a broadcast matrix would not share lines.
  bool isMatrix = shape.size() > 1 && shape.back() > 1 && shape.end()[-2] > 1;
  for (auto [map, extent] : llvm::zip_equal(*projection, shape))
    if (!map.source && extent == 1 && !isMatrix)
      return false;
  return shape.size() + 1 >= analysis.getResultShape().size();
}

static Projection getIdentity(int64_t rank) {
  return llvm::map_to_vector<6>(llvm::seq<unsigned>(rank), [](unsigned axis) {
    return AxisReach{{}, axis};
  });
}

bool wf::keepsPlace(const FusionAnalysis &analysis, Value tensor) {
  const Projection *projection = analysis.getProjection(tensor);
  const Shape &shape = analysis.getResultShape();
  return projection && analysis.getShape(tensor) == shape &&
         *projection == getIdentity(std::ssize(shape));
}

/// Chains the projection of an operand to that of its op's result.
static Projection compose(const Projection &operand, const Projection &result) {
  Projection composed;
  for (AxisReach inner : operand) {
    AxisReach reach = inner.source ? result[*inner.source] : AxisReach();
    // Bands are placed by the number of the box, so nothing may come before
    // one.
    reach.isWhole |=
        inner.isWhole ||
        (inner.band && (reach.band || reach.step != 1 || reach.offset != 0));
    reach.band = inner.band ? inner.band : reach.band;
    reach.step *= inner.step;
    reach.offset = reach.offset * inner.step + inner.offset;
    composed.push_back(reach.followsBox()
                           ? reach
                           : AxisReach{{.isWhole = true}, reach.source});
  }
  return composed;
}

FailureOr<FusionAnalysis> FusionAnalysis::create(FusionOp fusion,
                                                 ArrayRef<SymbolAttr> symbols) {
  FusionAnalysis analysis(fusion);
  auto addShapes = [&](ValueRange tensors) {
    for (Value tensor : tensors)
      analysis.shapes[tensor] = Shape(getMaxShape(tensor.getType(), symbols));
  };
  Block *body = fusion.getBody();
  addShapes(body->getArguments());
  for (Operation &op : body->without_terminator()) {
    addShapes(op.getResults());
    if (usesTensorCores(&op) ||
        (analysis.chain && analysis.chain->isCore(&op)) ||
        (isa<PoolOp, ReductionOpInterface>(op) && hasOwnTiles(fusion)))
      continue;
    auto emitter = dyn_cast<KernelOpInterface>(op);
    if (!emitter)
      return op.emitOpError("cannot be in a kernel until it is lowered");
    FailureOr<Bands> bands = emitter.createBands(symbols);
    if (failed(bands))
      return failure();
    analysis.bands[&op] = std::move(*bands);
    if (isa<DepthwiseFilterGradOp, DepthwiseOp>(op))
      analysis.depthwise = &op;
  }

  // Its results have no boxes in common.
  if (analysis.chain)
    return analysis;
  for (Value result : fusion.getYielded())
    analysis.project(result,
                     getIdentity(std::ssize(analysis.getShape(result))));
  for (Operation &op : llvm::reverse(body->without_terminator())) {
    // The results of one op are computed together.
    const auto used = llvm::find_if(op.getResults(), [&](Value result) {
      return analysis.projections.contains(result);
    });
    if (used == op.result_end())
      continue;
    for (Value result : op.getResults())
      if (analysis.projections.contains(result))
        analysis.project(*used, analysis.projections[result]);
    std::optional<Projection> outer = analysis.projections[*used];
    for (Value result : op.getResults())
      analysis.projections[result] = outer;
    // A band carries its axes, but counts on their positions.
    std::optional<OpAxes> axes =
        isa<BandOp>(op) ? OpAxes(&op) : describeAxes(&op);
    for (OpOperand &operand : op.getOpOperands()) {
      std::optional<Projection> composed;
      if (axes && !isGathered(operand) && !storesAtComputedPlaces(&op)) {
        Projection &inner = analysis.relations[&operand];
        inner = analysis.relate(operand, *axes);
        if (outer)
          composed = compose(inner, *outer);
      }
      analysis.project(operand.get(), composed);
    }
  }
  return analysis;
}

void FusionAnalysis::project(Value tensor,
                             std::optional<Projection> projection) {
  auto [entry, isNew] = projections.try_emplace(tensor, projection);
  std::optional<Projection> &known = entry->second;
  if (isNew || !known)
    return;
  if (!projection)
    return known.reset();
  for (auto [reach, other] : llvm::zip_equal(*known, *projection))
    if (reach != other)
      reach = {{.isWhole = true}, reach.source ? reach.source : other.source};
}

Bands wf::createWindowBands(WindowAttr window, Value image, Value pooled,
                            ArrayRef<SymbolAttr> symbols, bool transposed,
                            uint64_t tapAxis) {
  Bands bands;
  for (const AxisWindow &along : window.getAxisWindows()) {
    BandSource source(image, along.axis, pooled,
                      skipTapAxis(along.axis, tapAxis), symbols, transposed);
    bands.push_back(
        {along.axis, createWindowBand(source, along, BandKind::Sum)});
  }
  return bands;
}

const Shape &FusionAnalysis::getResultShape() const {
  return getShape(getFusion().getYielded().front());
}

ArrayRef<AxisBand> FusionAnalysis::getBands(Operation *op) const {
  auto entry = bands.find(op);
  return entry == bands.end() ? ArrayRef<AxisBand>() : entry->second;
}

/// An axis of an operand follows the axis of the result that has its label.
Projection FusionAnalysis::relate(OpOperand &operand,
                                  const OpAxes &axes) const {
  Operation *op = operand.getOwner();
  unsigned number = operand.getOperandNumber();
  Extents to = getExtents(op->getResult(0));
  ArrayRef<int64_t> sources = axes.tensors[op->getNumOperands()];
  Projection projection;
  for (auto [label, extent] :
       llvm::zip_equal(axes.tensors[number], getExtents(operand.get()))) {
    AxisReach &reach = projection.emplace_back();
    size_t source = llvm::find(sources, label) - sources.begin();
    if (source == sources.size())
      continue;
    for (const AxisBand &along : getBands(op))
      if (along.axis == label)
        reach.band = along.band.get();
    // The indices of a gather are read in place, whatever it does to its axis.
    bool isActed = axes.roles[label] == AxisRole::Acted &&
                   !fusesAs<FusionKind::Gather>(op);
    if (reach.band)
      reach.source = source;
    else if (isActed || !axes.broadcasts || extent == to[source])
      reach = {
          axes.shifts.lookup_or({number, label}, AxisShift{.isWhole = isActed}),
          source};
  }
  return projection;
}

const Projection *FusionAnalysis::getProjection(OpOperand &operand) const {
  auto entry = relations.find(&operand);
  return entry == relations.end() ? nullptr : &entry->second;
}

const Projection *FusionAnalysis::getProjection(Value tensor) const {
  auto entry = projections.find(tensor);
  if (entry == projections.end())
    return nullptr;
  const std::optional<Projection> &projection = entry->second;
  return projection ? &*projection : nullptr;
}

Shape FusionAnalysis::getFootprint(Value tensor, ArrayRef<int64_t> box) const {
  Shape footprint = getShape(tensor);
  const Projection *projection = getProjection(tensor);
  if (!projection)
    return footprint;
  for (auto [extent, reach] : llvm::zip_equal(footprint, *projection)) {
    if (!reach.followsBox())
      continue;
    int64_t count = box[*reach.source];
    count = reach.band ? reach.band->getSpan(count) : count;
    extent = std::min(extent, (count - 1) * std::abs(reach.step) + 1);
  }
  return footprint;
}

int64_t FusionAnalysis::countTaps(Value tensor,
                                  function_ref<bool(Value)> isStored) const {
  constexpr int64_t kCountless = 1 << 20;
  llvm::SmallDenseMap<Operation *, int64_t, 16> counts;
  auto lookUp = [&](Value value) {
    return isStored(value) ? 1 : counts.lookup_or(value.getDefiningOp(), 1);
  };
  if (!tensor.getDefiningOp() || isStored(tensor))
    return 1;
  for (Operation &op : *getFusion().getBody()) {
    int64_t taps = 1;
    for (Value operand : op.getOperands()) {
      // The elements of a short row share what it was reduced to.
      bool isShared = isElementwise(&op) && lookUp(operand) <= kMaxHeldRow &&
                      getShape(operand) != getShape(op.getResult(0));
      taps = std::max(taps, isShared ? 1 : lookUp(operand));
    }
    for (const AxisBand &along : getBands(&op))
      taps =
          std::min(taps * std::clamp(along.band->getNumTaps(), 1L, kCountless),
                   kCountless);
    counts[&op] = taps;
    if (&op == tensor.getDefiningOp())
      break;
  }
  return lookUp(tensor);
}
