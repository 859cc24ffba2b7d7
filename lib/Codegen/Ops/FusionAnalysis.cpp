//===- FusionAnalysis.cpp - What each part of a fusion reads --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/FusionAnalysis.h"

#include "warpfold/Dialect/Graph.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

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
    room = std::clamp(kMaxReads / nestedTaps / points, 1L, room);
  if (taps <= room && nestedTaps <= kMaxUnrolled / std::max(taps, 1L))
    return taps;
  int64_t most =
      std::clamp(2 * kMaxPerTurn / nestedTaps, 1L, std::min(kMaxPerTurn, room));
  return llvm::divideCeilSigned(taps, llvm::divideCeilSigned(taps, most));
}

SmallVector<Value> wf::getStoredResults(FusionOp fusion) {
  SmallVector<Value> stored;
  for (auto [yielded, result] :
       llvm::zip_equal(fusion.getYielded(), fusion.getResults()))
    if (!isCheck(result))
      stored.push_back(yielded);
  return stored;
}

bool wf::isWorthStaging(const FusionAnalysis &analysis, Value operand) {
  const Projection *projection = analysis.getProjection(operand);
  const Shape &shape = analysis.getShape(operand);
  if (!projection || shape.empty() || llvm::is_contained(shape, 0))
    return false;
  for (auto [map, extent] : llvm::zip_equal(*projection, shape))
    if (!map.source && extent == 1)
      return false;
  return shape.size() + 1 >= analysis.getResultShape().size();
}

static Projection getIdentity(int64_t rank) {
  return llvm::map_to_vector<6>(llvm::seq<unsigned>(rank),
                                [](unsigned axis) { return AxisReach{axis}; });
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
    composed.push_back(reach.followsBox() ? reach
                                          : AxisReach{.source = reach.source,
                                                      .isWhole = true});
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
    if (failed(analysis.createBands(&op, symbols)))
      return failure();
  }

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
    for (OpOperand &operand : op.getOpOperands()) {
      std::optional<Projection> inner = analysis.relate(operand);
      if (inner)
        analysis.relations[&operand] = *inner;
      analysis.project(operand.get(),
                       inner && outer ? std::optional(compose(*inner, *outer))
                                      : std::nullopt);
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
      reach = {.source = reach.source ? reach.source : other.source,
               .isWhole = true};
}

static std::unique_ptr<Band> createBand(BandOp op, BandSource source) {
  auto lanes = int64_t(op.getLanes());
  AffineExpr &outputs = source.transposed ? source.image : source.pooled;
  outputs = simplifyExtent(outputs.floorDiv(lanes));
  std::unique_ptr<Band> band;
  auto sampling = dyn_cast<SamplingAttr>(op.getTaps());
  if (!sampling)
    band = createWindowBand(source,
                            cast<WindowAttr>(op.getTaps()).getAxisWindows()[0],
                            op.getKind());
  else if (source.isStatic())
    band = createSamplingBand(op.getLoc(), source, sampling);
  else
    band = createSymbolicSamplingBand(source, sampling);
  if (band && lanes > 1)
    return createLanedBand(std::move(band), lanes);
  return band;
}

LogicalResult FusionAnalysis::createBands(Operation *op,
                                          ArrayRef<SymbolAttr> symbols) {
  auto getSource = [&](int64_t axis, bool transposed) {
    Type image = (transposed ? op->getResult(0) : op->getOperand(0)).getType();
    Type pooled = (transposed ? op->getOperand(0) : op->getResult(0)).getType();
    int64_t pooledAxis = axis;
    if (isa<DepthwiseFilterGradOp>(op))
      pooled = op->getOperand(1).getType();
    TypeSwitch<Operation *>(op).Case<Col2imOp, Im2colOp>([&](auto columns) {
      pooledAxis = skipTapAxis(axis, columns.getTapAxis());
    });
    return BandSource{getExtent(image, axis), getExtent(pooled, pooledAxis),
                      llvm::to_vector(symbols), transposed,
                      getAccumulatorType(getElementTypeOrSelf(image))};
  };
  auto addWindow = [&](WindowAttr window, bool transposed) {
    for (const AxisWindow &along : window.getAxisWindows())
      bands[op].push_back(
          {along.axis, createWindowBand(getSource(along.axis, transposed),
                                        along, BandKind::Sum)});
    return success();
  };
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](BandOp band) {
        int64_t axis = band.getAxis();
        bands[op].push_back(
            {axis, createBand(band, getSource(axis, band.getTransposed()))});
        return success(bands[op].back().band != nullptr);
      })
      .Case([&](Im2colOp columns) {
        return addWindow(columns.getWindow(), false);
      })
      .Case<Col2imOp, PoolGradOp>([&](auto gradient) -> LogicalResult {
        if (isa<PoolGradOp>(op) && !cast<PoolGradOp>(op).getIndices())
          return op->emitOpError(
              "must go through wf-expand-ops and wf-decompose first");
        return addWindow(gradient.getWindow(), true);
      })
      .Case([&](DepthwiseOp filter) {
        depthwise = op;
        return addWindow(filter.getWindow(), filter.getTransposed());
      })
      .Case([&](DepthwiseFilterGradOp gradient) {
        depthwise = op;
        return addWindow(gradient.getWindow(), false);
      })
      .Case([&](PadGradOp gradient) {
        for (auto [axis, begin, end] :
             llvm::enumerate(gradient.getBegin(), gradient.getEnd()))
          if (begin != 0 || end != 0)
            bands[op].push_back(
                {int64_t(axis),
                 createPaddingBand(getSource(int64_t(axis), true),
                                   gradient.getMode(), begin, end)});
        return success();
      })
      .Case<BroadcastOp, CastOp, ConcatOp, ConstantOp, GatherElementsOp,
            GatherOp, InvertIndicesOp, IotaOp, MapOp, MatmulOp, PadOp,
            ReshapeOp, ScatterElementsOp, ScatterOp, SliceOp, TransposeOp,
            UnpoolGradOp>([](auto) { return success(); })
      .Default([](Operation *other) -> LogicalResult {
        if (isContraction(other))
          return success();
        return other->emitOpError("cannot be in a kernel until it is lowered");
      });
}

const Shape &FusionAnalysis::getResultShape() const {
  return getShape(getFusion().getYielded().front());
}

ArrayRef<AxisBand> FusionAnalysis::getBands(Operation *op) const {
  auto entry = bands.find(op);
  return entry == bands.end() ? ArrayRef<AxisBand>() : entry->second;
}

/// Pairs off the axes of two shapes that differ only by axes of extent 1.
static Projection skipUnitAxes(ArrayRef<AffineExpr> from,
                               ArrayRef<AffineExpr> to) {
  Projection projection(from.size());
  unsigned source = 0;
  for (auto [reach, extent] : llvm::zip_equal(projection, from)) {
    if (extent == 1)
      continue;
    while (to[source] == 1)
      ++source;
    reach.source = source++;
  }
  return projection;
}

std::optional<Projection> FusionAnalysis::relate(OpOperand &operand) const {
  Operation *op = operand.getOwner();
  Extents from = getExtents(operand.get().getType());
  Extents to = getExtents(op->getResult(0).getType());
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    return keepsAxes(reshape) ? std::optional(skipUnitAxes(from, to))
                              : std::nullopt;
  bool isGathered = isa<GatherOp, GatherElementsOp, UnpoolGradOp>(op) &&
                    operand.getOperandNumber() == 0;
  if (isGathered || isa<ConvOpInterface, DepthwiseFilterGradOp, InvertIndicesOp,
                        MatmulOp, ScatterOp, ScatterElementsOp>(op))
    return std::nullopt;

  Projection projection = getIdentity(std::ssize(from) - isa<Col2imOp>(op));
  for (const AxisBand &along : getBands(op))
    projection[along.axis].band = along.band.get();
  auto shiftSources = [&](size_t distance) {
    for (auto [axis, reach] : llvm::enumerate(projection))
      reach.source = axis + distance;
  };
  TypeSwitch<Operation *>(op)
      .Case<BroadcastOp, MapOp>([&](auto) {
        size_t missing = to.size() - from.size();
        shiftSources(missing);
        for (auto [axis, reach] : llvm::enumerate(projection))
          if (from[axis] != to[axis + missing])
            reach = {};
      })
      .Case([&](DepthwiseOp filter) {
        if (&operand == &filter.getFilterMutable())
          for (auto [axis, reach] : llvm::enumerate(projection))
            if (reach.band || from[axis] != to[axis])
              reach = {};
      })
      .Case([&](GatherOp gather) { shiftSources(gather.getAxis()); })
      .Case([&](TransposeOp transpose) {
        for (auto [source, axis] : llvm::enumerate(transpose.getPermutation()))
          projection[axis].source = source;
      })
      .Case([&](SliceOp slice) {
        // A start that counts from a symbolic end may lie anywhere.
        for (auto [reach, start, step] :
             llvm::zip_equal(projection, slice.getStarts(), slice.getSteps()))
          reach = {reach.source, nullptr, step, start, /*isWhole=*/start < 0};
      })
      .Case([&](PadOp pad) {
        for (auto [axis, reach] : llvm::enumerate(projection)) {
          reach.offset = -pad.getBegin()[axis];
          reach.isWhole =
              from[axis] != to[axis] &&
              (pad.getMode() != PadMode::Constant ||
               (pad.getInterior() && pad.getInteriorAttr()[axis] != 0));
        }
      })
      .Case([&](ConcatOp concat) {
        size_t axis = concat.getAxis();
        for (Value before :
             concat.getInputs().take_front(operand.getOperandNumber())) {
          projection[axis].offset -= getShape(before)[axis];
          projection[axis].isWhole |=
              cast<ShapedType>(before.getType()).isDynamicDim(axis);
        }
      })
      .Case([&](Im2colOp columns) {
        for (auto [axis, reach] : llvm::enumerate(projection))
          reach.source = skipTapAxis(int64_t(axis), columns.getTapAxis());
      })
      .Case([&](Col2imOp image) {
        projection.insert(projection.begin() + image.getTapAxis(), AxisReach());
      });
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
    for (Value operand : op.getOperands())
      taps = std::max(taps, lookUp(operand));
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
