//===- Decompose.cpp - Windowed ops as products of bands ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Geometry.h"
#include "warpfold/Codegen/Passes.h"

#include "Bands/Sampler.h"
#include "warpfold/Dialect/Chain.h"
#include "warpfold/Dialect/Graph.h"
#include "warpfold/Dialect/MapBuilder.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::wf {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "warpfold/Codegen/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

/// Says whether an element of `op` may be computed more than once, where anyone
/// could compare the copies. Those that only a sum reads are never seen.
static bool mayBeCopied(Operation *op) {
  while (!op->use_empty() && llvm::all_equal(op->getUsers())) {
    Operation *user = *op->user_begin();
    if (isa<YieldOp, func::ReturnOp>(user))
      return false;
    auto pool = dyn_cast<PoolOp>(user);
    auto reduce = dyn_cast<ReduceOp>(user);
    bool sums = (pool && pool.getKind() == PoolKind::Average) ||
                (reduce && reduce.getKind() == ReduceKind::Sum);
    bool readsOnce = isElementwise(user)
                         ? getExtents(user->getResultTypes()[0]) ==
                               getExtents(op->getResultTypes()[0])
                         : user->hasTrait<ReadsOnce>() && op->hasOneUse();
    if (!sums && !readsOnce)
      break;
    op = user;
  }
  return true;
}

namespace {

/// A band that is yet to be made.
struct AxisStep {
  int64_t axis;
  Attribute taps;
  AffineExpr outputs;
};

using Results = SmallVector<Value, 2>;

/// Builds what replaces one op.
class Decomposer : public MapBuilder {
public:
  explicit Decomposer(Operation *op)
      : MapBuilder(op), symbols(getSymbols(op)), isCopied(mayBeCopied(op)) {}

  /// These return nothing for an op that stays.
  Results decompose(PoolOp op);
  Results decompose(PoolGradOp op);
  Results decompose(ResampleOp op);
  Results decompose(ResampleGradOp op);
  Results decompose(ReduceOp op);
  Results decompose(MomentsOp op);

private:
  int64_t getTypical(AffineExpr extent) const {
    return getRange(extent, getTypicalSymbols(symbols)).max;
  }

  SmallVector<AxisStep> getSteps(ArrayRef<AxisWindow> windows, Type result);
  int64_t countLanes(Value input, const AxisStep &step, bool transposed) const;
  /// These take and give a tensor, and then its companions.
  Results applyBand(ValueRange inputs, const AxisStep &step, BandKind kind,
                    bool transposed, bool isLastOfAxis = true);
  Results applyBands(Results tensors, SmallVector<AxisStep> steps,
                     BandKind kind, bool transposed);
  Value applyBands(Value input, SmallVector<AxisStep> steps, BandKind kind,
                   bool transposed) {
    return applyBands(Results{input}, std::move(steps), kind, transposed)[0];
  }
  template <typename Op>
  Value average(Op op, Value input, bool transposed);
  Results findExtremes(Value input, ArrayRef<AxisWindow> windows,
                       std::optional<ArrayRef<int64_t>> indexAxes,
                       Type indexType, BandKind kind, bool firstNan);
  Value extrapolate(Value resampled, ResampleOp op);

  SmallVector<SymbolAttr> symbols;
  bool isCopied;
};

} // namespace

//===----------------------------------------------------------------------===//
// Bands
//===----------------------------------------------------------------------===//

static Type withExtent(Value tensor, int64_t axis, AffineExpr extent,
                       Type element) {
  Extents extents = getExtents(tensor);
  extents[axis] = extent;
  return getTensorType(extents, element);
}

SmallVector<AxisStep> Decomposer::getSteps(ArrayRef<AxisWindow> windows,
                                           Type result) {
  return llvm::map_to_vector(windows, [&](AxisWindow along) {
    return AxisStep{along.axis, WindowAttr::get(getContext(), along),
                    getExtent(result, along.axis)};
  });
}

static SmallVector<AxisStep> getSamplingSteps(SamplingAttr sampling,
                                              RankedTensorType result) {
  SmallVector<AxisStep> steps;
  for (auto [i, axis] : llvm::enumerate(sampling.getAxes().asArrayRef()))
    steps.push_back({axis, sampling.select(i, axis), getExtent(result, axis)});
  return steps;
}

/// Returns how many partial results each output should have.
int64_t Decomposer::countLanes(Value input, const AxisStep &step,
                               bool transposed) const {
  constexpr int64_t kLongestWhole = 64;
  constexpr int64_t kTapsPerLane = 32;
  constexpr int64_t kFewestTapsPerLane = 8;
  constexpr int64_t kShortestRun = 32;
  // Enough to keep the GPU busy, and to read long runs.
  constexpr int64_t kEnoughResults = 1 << 19;
  constexpr int64_t kEnoughInRun = 256;

  SmallVector<int64_t> shape = getTypicalShape(input.getType(), symbols);
  int64_t outputs = getTypical(step.outputs);
  int64_t taps = shape[step.axis] / std::max<int64_t>(outputs, 1);
  if (auto window = dyn_cast<WindowAttr>(step.taps)) {
    if (window.getSize())
      taps = std::min(taps, window.getSize()[0]);
  } else if (!transposed && !cast<SamplingAttr>(step.taps).getAntialias()) {
    taps = 1;
  }
  shape[step.axis] = outputs;
  if (taps <= kLongestWhole || llvm::is_contained(shape, 0))
    return 1;
  int64_t inner = llvm::product_of(ArrayRef(shape).drop_front(step.axis + 1));
  int64_t enough =
      std::max(kEnoughResults / llvm::product_of(shape), kEnoughInRun / inner);
  // Short rows give up long lanes before they give up whole sectors.
  int64_t most =
      std::max(llvm::divideCeilSigned(taps, kTapsPerLane),
               std::min(taps / kFewestTapsPerLane, kShortestRun / inner));
  return int64_t(llvm::PowerOf2Ceil(std::clamp(enough, 1L, most)));
}

Results Decomposer::applyBand(ValueRange inputs, const AxisStep &step,
                              BandKind kind, bool transposed,
                              bool isLastOfAxis) {
  Value input = inputs.front();
  int64_t lanes = countLanes(input, step, transposed);
  Type element = getElementTypeOrSelf(input);
  Type type = withExtent(input, step.axis, step.outputs * lanes, element);
  SmallVector<Type> companions;
  if (kind == BandKind::Moments) {
    bool areCountsUnequal =
        (inputs.size() > 2 && (lanes > 1 || !isLastOfAxis)) ||
        !getExtent(input, step.axis).isMultipleOf(lanes);
    companions.assign(areCountsUnequal ? 2 : 1, type);
  }
  bool rounds =
      !element.isInteger() && kind != BandKind::Max && kind != BandKind::Min;
  Results results =
      BandOp::create(*this, type, companions, input, inputs.drop_front(), kind,
                     step.taps, transposed, /*index_strides=*/nullptr,
                     /*tap_indices=*/false, /*first_nan=*/false, lanes,
                     /*ordered=*/rounds && isCopied)
          ->getResults();
  if (lanes == 1)
    return results;
  auto join = [&](int64_t size, AffineExpr outputs) {
    auto window =
        WindowAttr::get(getContext(), AxisWindow{step.axis, size, size});
    bool isMean = kind == BandKind::Mean || kind == BandKind::PaddedMean;
    results = applyBand(results, {step.axis, window, outputs},
                        isMean ? BandKind::Sum : kind, /*transposed=*/false,
                        isLastOfAxis && outputs == step.outputs);
  };
  // Of very many lanes, each block can join the neighbours that it has itself.
  constexpr int64_t kManyLanes = 1 << 14;
  constexpr int64_t kNeighbours = 64;
  if (lanes >= kManyLanes) {
    lanes /= kNeighbours;
    join(kNeighbours, step.outputs * lanes);
  }
  join(lanes, step.outputs);
  return results;
}

/// A band along an outer axis works on whole vectors, so it gets the larger
/// share of the work: it goes first if it shrinks, and otherwise last.
Results Decomposer::applyBands(Results tensors, SmallVector<AxisStep> steps,
                               BandKind kind, bool transposed) {
  Value input = tensors.front();
  auto getRank = [&](const AxisStep &step) {
    bool shrinks = 2 * getTypical(getExtent(input, step.axis)) >=
                   3 * getTypical(step.outputs);
    return std::pair(!shrinks, shrinks ? step.axis : -step.axis);
  };
  llvm::sort(steps, [&](const AxisStep &lhs, const AxisStep &rhs) {
    return getRank(lhs) < getRank(rhs);
  });
  for (const AxisStep &step : steps)
    tensors = applyBand(tensors, step, kind, transposed);
  return tensors;
}

//===----------------------------------------------------------------------===//
// Pooling
//===----------------------------------------------------------------------===//

template <typename Op>
Value Decomposer::average(Op op, Value input, bool transposed) {
  RankedTensorType type = op.getResult().getType();
  IntegerAttr divisor = op.getDivisorAttr();
  BandKind kind =
      op.getCountIncludePad() ? BandKind::PaddedMean : BandKind::Mean;
  Value result =
      applyBands(widen(input), getSteps(op.getWindow().getAxisWindows(), type),
                 divisor ? BandKind::Sum : kind, transposed);
  if (divisor && divisor.getInt() != 1)
    result = map(result, [&](ValueRange x) {
      return arith::MulFOp::create(*this, x[0],
                                   real(x[0], 1 / double(divisor.getInt())));
    });
  return castTo(result, type.getElementType());
}

/// The last axis of the window goes first, so that ties fall in tap order.
Results Decomposer::findExtremes(Value input, ArrayRef<AxisWindow> windows,
                                 std::optional<ArrayRef<int64_t>> indexAxes,
                                 Type indexType, BandKind kind, bool firstNan) {
  auto image = cast<RankedTensorType>(input.getType());
  auto axes = llvm::map_to_vector(windows, std::mem_fn(&AxisWindow::axis));
  SmallVector<int64_t> strides(image.getRank());
  SmallVector<int64_t> counts = getMaxShape(image, symbols);
  if (!indexAxes)
    for (const AxisWindow &along : windows)
      counts[along.axis] = along.size;
  int64_t positions = 1;
  for (int64_t axis : llvm::reverse(indexAxes.value_or(axes)))
    strides[axis] = std::exchange(positions, positions * counts[axis]);

  SmallVector<Value, 1> indices;
  for (const AxisWindow &along : llvm::reverse(windows)) {
    // The last band also counts the index axes that have no window.
    bool isLast = &along == windows.begin();
    SmallVector<int64_t> own(strides.size());
    if (isLast)
      own = strides;
    else
      std::swap(own[along.axis], strides[along.axis]);
    AffineExpr outputs = along.getOutputExtent(getExtent(image, along.axis));
    Type wide = getIntegerType(positions > INT32_MAX ? 64 : 32);
    auto band = BandOp::create(
        *this, withExtent(input, along.axis, outputs, image.getElementType()),
        withExtent(input, along.axis, outputs, isLast ? indexType : wide),
        input, indices, kind, WindowAttr::get(getContext(), along),
        /*transposed=*/false, getDenseI64ArrayAttr(own),
        /*tap_indices=*/!indexAxes, firstNan);
    input = band.getResult();
    indices = {band.getIndices()};
  }
  if (!indices.empty())
    return {input, indices.front()};

  // With no axes there is still an index to give, so borrow an axis for it.
  Extents extents = getExtents(image);
  extents.push_back(getAffineConstantExpr(1));
  Results results = findExtremes(
      ReshapeOp::create(*this, getTensorType(extents, image.getElementType()),
                        input),
      AxisWindow{image.getRank()}, indexAxes, indexType, kind, firstNan);
  for (Value &result : results)
    result = ReshapeOp::create(
        *this, getTensorType(getExtents(image), getElementTypeOrSelf(result)),
        result);
  return results;
}

Results Decomposer::decompose(PoolOp op) {
  RankedTensorType type = op.getResult().getType();
  if (op.getKind() == PoolKind::Average)
    return {average(op, op.getInput(), /*transposed=*/false)};
  if (op.getKind() == PoolKind::Lp)
    return {};
  SmallVector<AxisWindow> windows = op.getWindow().getAxisWindows();
  Value indices = op.getIndices();
  if (indices && !indices.use_empty())
    return findExtremes(op.getInput(), windows, op.getIndexAxes(),
                        getElementTypeOrSelf(indices), BandKind::Max,
                        /*firstNan=*/false);
  return {applyBands(op.getInput(), getSteps(windows, type), BandKind::Max,
                     /*transposed=*/false)};
}

Results Decomposer::decompose(PoolGradOp op) {
  if (op.getKind() != PoolKind::Average)
    return {};
  return {average(op, op.getGradient(), /*transposed=*/true)};
}

/// A reduction is a pool whose windows cover their axes.
static SmallVector<AxisWindow> getWholeWindows(ReductionOpInterface op) {
  return llvm::map_to_vector(op.getAxes(), [&](int64_t axis) {
    int64_t extent = getShape(op->getOperand(0))[axis];
    if (ShapedType::isDynamic(extent))
      return AxisWindow{.axis = axis, .adaptive = 1};
    // An empty axis is all padding.
    return AxisWindow{
        .axis = axis, .size = std::max(extent, 1L), .padEnd = extent == 0};
  });
}

Results Decomposer::decompose(MomentsOp op) {
  Value input = widen(op.getInput());
  if (!op.getAxes().empty())
    return applyBands(Results{input},
                      getSteps(getWholeWindows(op), op.getMean().getType()),
                      BandKind::Moments, /*transposed=*/false);
  return {input, map(input, [&](ValueRange x) {
            return arith::SubFOp::create(*this, x[0], x[0]);
          })};
}

Results Decomposer::decompose(ReduceOp op) {
  using enum ReduceKind;
  Value input = op.getInput();
  Type element = op.getType().getElementType();
  SmallVector<AxisWindow> windows = getWholeWindows(op);
  bool isMin = op.getKind() == Min || op.getKind() == ArgMin;
  BandKind kind = isMin ? BandKind::Min : BandKind::Max;
  if (op.givesPositions())
    return {findExtremes(input, windows, op.getAxes(), element, kind,
                         /*firstNan=*/true)
                .back()};
  if (op.getKind() == Sum || op.getKind() == Product) {
    kind = op.getKind() == Sum ? BandKind::Sum : BandKind::Product;
    input = widen(input);
  }
  return {castTo(applyBands(input, getSteps(windows, op.getType()), kind,
                            /*transposed=*/false),
                 element)};
}

//===----------------------------------------------------------------------===//
// Resampling
//===----------------------------------------------------------------------===//

Value Decomposer::extrapolate(Value resampled, ResampleOp op) {
  auto constant = [&]<typename T>(ArrayRef<int64_t> shape, Type element,
                                  ArrayRef<T> values) -> Value {
    return ConstantOp::create(
        *this,
        DenseElementsAttr::get(RankedTensorType::get(shape, element), values));
  };
  for (const AxisStep &step :
       getSamplingSteps(op.getSampling(), op.getType())) {
    int64_t outputs = op.getType().getDimSize(step.axis);
    Sampler sampler(cast<SamplingAttr>(step.taps),
                    op.getInput().getType().getDimSize(step.axis), outputs);
    auto outside = llvm::map_to_vector(llvm::seq(outputs), [&](int64_t at) {
      return sampler.isExtrapolated(at);
    });
    if (!llvm::is_contained(outside, true))
      continue;
    SmallVector<int64_t> shape(op.getType().getRank() - step.axis, 1);
    shape.front() = outputs;
    double value = op.getSampling().getExtrapolationValueOrDefault();
    Value filler = castTo(constant({}, getF64Type(), ArrayRef(value)),
                          getElementTypeOrSelf(resampled));
    Value mask = constant(shape, getI1Type(), ArrayRef(outside));
    resampled = map({resampled, filler, mask}, [&](ValueRange x) {
      return arith::SelectOp::create(*this, x[2], x[1], x[0]);
    });
  }
  return resampled;
}

Results Decomposer::decompose(ResampleOp op) {
  SamplingAttr sampling = op.getSampling();
  Type element = op.getType().getElementType();
  bool weighs = sampling.getMode() != SamplingMode::Nearest;
  bool rounds = weighs && element.isInteger();
  Value result = op.getInput();
  if (weighs)
    result = rounds ? castTo(result, getF32Type()) : widen(result);
  result = applyBands(result, getSamplingSteps(sampling, op.getType()),
                      BandKind::Sum, /*transposed=*/false);
  if (sampling.getRoi())
    result = extrapolate(result, op);
  if (rounds)
    result = map(result, [&](ValueRange x) {
      return math::RoundEvenOp::create(*this, x[0]);
    });
  return {castTo(result, element)};
}

Results Decomposer::decompose(ResampleGradOp op) {
  Value result = applyBands(widen(op.getGradient()),
                            getSamplingSteps(op.getSampling(), op.getType()),
                            BandKind::Sum, /*transposed=*/true);
  return {castTo(result, op.getType().getElementType())};
}

namespace {
struct DecomposePass : wf::impl::DecomposePassBase<DecomposePass> {
  void runOnOperation() override {
    if (failed(verifyGraph(getOperation())))
      return signalPassFailure();
    getOperation().walk([](Operation *op) {
      // Tensor-core kernels reduce their tiles by themselves.
      if (auto fusion = dyn_cast<FusionOp>(op->getParentOp());
          (fusion && isa<ReductionOpInterface>(op) && hasOwnTiles(fusion)) ||
          isEpiloguePool(op))
        return;
      Results results = TypeSwitch<Operation *, Results>(op)
                            .Case<MomentsOp, PoolOp, PoolGradOp, ReduceOp,
                                  ResampleOp, ResampleGradOp>([](auto typed) {
                              return Decomposer(typed).decompose(typed);
                            })
                            .Default(Results());
      for (auto [old, replacement] : llvm::zip(op->getResults(), results))
        old.replaceAllUsesWith(replacement);
      if (!results.empty())
        op->erase();
    });
  }
};
} // namespace
