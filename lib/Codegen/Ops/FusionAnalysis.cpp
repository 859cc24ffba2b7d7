//===- FusionAnalysis.cpp - What each part of a fusion reads --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/FusionAnalysis.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::wf;

int64_t wf::getTapsPerTurn(int64_t taps, int64_t nestedTaps) {
  constexpr int64_t kMaxUnrolled = 64;
  constexpr int64_t kMaxAlongAxis = 32;
  constexpr int64_t kMaxPerTurn = 8;
  if (taps <= kMaxAlongAxis && nestedTaps <= kMaxUnrolled / std::max(taps, 1L))
    return taps;
  int64_t most = std::clamp(2 * kMaxPerTurn / nestedTaps, 1L, kMaxPerTurn);
  return llvm::divideCeilSigned(taps, llvm::divideCeilSigned(taps, most));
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
                                [](unsigned axis) { return AxisMap{axis}; });
}

/// Chains the projection of an operand to that of its op's result.
static Projection compose(const Projection &operand, const Projection &result) {
  Projection composed;
  for (AxisMap inner : operand) {
    AxisMap outer = inner.source ? result[*inner.source] : AxisMap();
    if (!outer.source || (inner.band && outer.band))
      composed.emplace_back();
    else
      composed.push_back({outer.source, inner.band ? inner.band : outer.band});
  }
  return composed;
}

FailureOr<FusionAnalysis> FusionAnalysis::create(FusionOp fusion) {
  FusionAnalysis analysis(fusion);
  SmallVector<SymbolAttr> symbols = getSymbols(fusion);
  auto addShapes = [&](ValueRange tensors) {
    for (Value tensor : tensors)
      analysis.shapes[tensor] = Shape(getMaxShape(tensor.getType(), symbols));
  };
  Block *body = fusion.getBody();
  addShapes(body->getArguments());
  for (Operation &op : body->without_terminator()) {
    addShapes(op.getResults());
    if (failed(analysis.createBands(&op)))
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
    std::optional<Projection> outer = analysis.projections[*used];
    for (Value result : op.getResults())
      analysis.project(result, outer);
    for (OpOperand &operand : op.getOpOperands()) {
      std::optional<Projection> inner = analysis.getProjection(operand);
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
  if (!isNew && entry->second != projection)
    entry->second.reset();
}

static std::unique_ptr<Band> createBand(BandOp op, BandSource source) {
  auto lanes = int64_t(op.getLanes());
  if (source.transposed)
    source.imageExtent /= lanes;
  std::unique_ptr<Band> band;
  if (auto window = dyn_cast<WindowAttr>(op.getTaps()))
    band = createWindowBand(source, window.getAxisWindows()[0], op.getKind());
  else
    band = createSamplingBand(op.getLoc(), source,
                              cast<SamplingAttr>(op.getTaps()));
  if (band && lanes > 1)
    return createLanedBand(std::move(band), lanes);
  return band;
}

LogicalResult FusionAnalysis::createBands(Operation *op) {
  auto getSource = [&](int64_t axis, bool transposed) {
    Value image = transposed ? op->getResult(0) : op->getOperand(0);
    return BandSource{getShape(image)[axis], transposed,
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
          return op->emitOpError("must go through wf-decompose first");
        return addWindow(gradient.getWindow(), true);
      })
      .Case<CastOp, ConstantOp, InvertIndicesOp, MapOp, MatmulOp, ReshapeOp,
            TransposeOp, UnpoolGradOp>([](auto) { return success(); })
      .Default([](Operation *other) {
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

std::optional<Projection>
FusionAnalysis::getProjection(OpOperand &operand) const {
  Operation *op = operand.getOwner();
  if (isa<InvertIndicesOp, MatmulOp, ReshapeOp, UnpoolGradOp>(op))
    return std::nullopt;

  const Shape &shape = getShape(operand.get());
  const Shape &result = getShape(op->getResult(0));
  Projection projection = getIdentity(std::ssize(shape) - isa<Col2imOp>(op));
  for (const AxisBand &along : getBands(op))
    projection[along.axis].band = along.band.get();
  TypeSwitch<Operation *>(op)
      .Case([&](MapOp) {
        for (auto [axis, map] : llvm::enumerate(projection)) {
          unsigned source = axis + result.size() - shape.size();
          map = shape[axis] == result[source] ? AxisMap{source} : AxisMap();
        }
      })
      .Case([&](TransposeOp transpose) {
        for (auto [source, axis] : llvm::enumerate(transpose.getPermutation()))
          projection[axis].source = source;
      })
      .Case([&](Im2colOp columns) {
        for (auto [axis, map] : llvm::enumerate(projection))
          map.source = skipTapAxis(int64_t(axis), columns.getTapAxis());
      })
      .Case([&](Col2imOp image) {
        projection.insert(projection.begin() + image.getTapAxis(), AxisMap());
      });
  return projection;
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
  for (auto [extent, map] : llvm::zip_equal(footprint, *projection))
    if (map.source)
      extent = std::min(extent, map.band ? map.band->getSpan(box[*map.source])
                                         : box[*map.source]);
  return footprint;
}
