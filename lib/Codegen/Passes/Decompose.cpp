//===- Decompose.cpp - Windowed ops as products of bands ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Codegen/Passes.h"

#include "Bands/Sampler.h"
#include "Passes/Graphs.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::wf {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "warpfold/Codegen/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

namespace {

/// A band that is yet to be made.
struct Step {
  int64_t axis;
  Attribute taps;
  int64_t outputs;
};

using Results = SmallVector<Value, 2>;

/// Builds what replaces one op.
class Decomposer : public ImplicitLocOpBuilder {
public:
  explicit Decomposer(Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op), symbols(getSymbols(op)) {}

  /// These return nothing for an op that stays.
  Results decompose(PoolOp op);
  Results decompose(PoolGradOp op);
  Results decompose(ResampleOp op);
  Results decompose(ResampleGradOp op);
  Results decompose(UnpoolOp op);

private:
  Value castTo(Value tensor, Type element) {
    if (getElementTypeOrSelf(tensor) == element)
      return tensor;
    return CastOp::create(*this, tensor, element);
  }
  Value widen(Value tensor) {
    return castTo(tensor, getAccumulatorType(getElementTypeOrSelf(tensor)));
  }

  /// The result has the element type of the first input.
  Value map(ValueRange inputs, function_ref<Value(ValueRange)> body);
  Value real(Value like, double value);
  Value power(Value base, double exponent);
  Value zeroWhereZero(Value tested, Value otherwise);

  SmallVector<Step> getSteps(WindowAttr window, RankedTensorType result);
  Value applyBand(Value input, const Step &step, BandKind kind,
                  bool transposed);
  Value applyBands(Value input, SmallVector<Step> steps, BandKind kind,
                   bool transposed);
  template <typename Op>
  Value average(Op op, Value input, bool transposed);
  Value sumPowers(Value input, WindowAttr window, double p,
                  RankedTensorType pooled);
  Results findMaxima(Value input, WindowAttr window,
                     std::optional<ArrayRef<int64_t>> indexAxes,
                     Type indexType);
  Value extrapolate(Value resampled, ResampleOp op);
  Type getPositionType(Type tensor, ArrayRef<int64_t> axes);

  SmallVector<SymbolAttr> symbols;
};

} // namespace

//===----------------------------------------------------------------------===//
// Scalar functions
//===----------------------------------------------------------------------===//

Value Decomposer::map(ValueRange inputs, function_ref<Value(ValueRange)> body) {
  // The body is built by this very builder.
  return MapOp::create(
      *this, inputs, getElementTypeOrSelf(inputs.front()),
      [&](OpBuilder &, Location, ValueRange scalars) { return body(scalars); });
}

Value Decomposer::real(Value like, double value) {
  return arith::ConstantOp::create(*this, getFloatAttr(like.getType(), value));
}

/// `base` is not negative.
Value Decomposer::power(Value base, double exponent) {
  if (exponent == 1)
    return base;
  if (exponent == 2)
    return arith::MulFOp::create(*this, base, base);
  if (exponent == 0.5)
    return math::SqrtOp::create(*this, base);
  return math::PowFOp::create(*this, base, real(base, exponent));
}

Value Decomposer::zeroWhereZero(Value tested, Value otherwise) {
  Value zero = real(tested, 0);
  Value isZero =
      arith::CmpFOp::create(*this, arith::CmpFPredicate::OEQ, tested, zero);
  return arith::SelectOp::create(*this, isZero, zero, otherwise);
}

//===----------------------------------------------------------------------===//
// Bands
//===----------------------------------------------------------------------===//

static int64_t getExtent(Value tensor, int64_t axis) {
  return cast<RankedTensorType>(tensor.getType()).getDimSize(axis);
}

static Type withExtent(Value tensor, int64_t axis, int64_t extent,
                       Type element) {
  Extents extents = getExtents(tensor.getType());
  extents[axis] = getAffineConstantExpr(extent, tensor.getContext());
  return getTensorType(extents, element);
}

SmallVector<Step> Decomposer::getSteps(WindowAttr window,
                                       RankedTensorType result) {
  return llvm::map_to_vector(window.getAxisWindows(), [&](AxisWindow along) {
    return Step{along.axis, WindowAttr::get(getContext(), along),
                result.getDimSize(along.axis)};
  });
}

static SmallVector<Step> getSamplingSteps(SamplingAttr sampling,
                                          RankedTensorType result) {
  SmallVector<Step> steps;
  for (auto [i, axis] : llvm::enumerate(sampling.getAxes().asArrayRef()))
    steps.push_back({axis, sampling.select(i, axis), result.getDimSize(axis)});
  return steps;
}

/// Returns how many partial results each output should have.
static int64_t countLanes(const Step &step, int64_t inputs, bool transposed) {
  constexpr int64_t kLongestWhole = 64;
  constexpr int64_t kTapsPerLane = 32;
  int64_t taps = inputs / std::max<int64_t>(step.outputs, 1);
  if (auto window = dyn_cast<WindowAttr>(step.taps)) {
    if (window.getSize())
      taps = std::min(taps, window.getSize()[0]);
  } else if (!transposed && !cast<SamplingAttr>(step.taps).getAntialias()) {
    taps = 1;
  }
  if (taps <= kLongestWhole)
    return 1;
  return int64_t(
      llvm::PowerOf2Ceil(llvm::divideCeilSigned(taps, kTapsPerLane)));
}

Value Decomposer::applyBand(Value input, const Step &step, BandKind kind,
                            bool transposed) {
  int64_t lanes = countLanes(step, getExtent(input, step.axis), transposed);
  Type type = withExtent(input, step.axis, step.outputs * lanes,
                         getElementTypeOrSelf(input));
  Value result = BandOp::create(*this, type, /*indices=*/Type(), input,
                                /*input_indices=*/Value(), kind, step.taps,
                                transposed, /*index_strides=*/nullptr,
                                /*tap_indices=*/false, lanes)
                     .getResult();
  if (lanes == 1)
    return result;
  auto join =
      WindowAttr::get(getContext(), AxisWindow{step.axis, lanes, lanes});
  return applyBand(result, {step.axis, join, step.outputs},
                   kind == BandKind::Max ? kind : BandKind::Sum, false);
}

/// A band along an outer axis works on whole vectors, so it gets the larger
/// share of the work: it goes first if it shrinks, and otherwise last.
Value Decomposer::applyBands(Value input, SmallVector<Step> steps,
                             BandKind kind, bool transposed) {
  auto getRank = [&](const Step &step) {
    bool shrinks = 2 * getExtent(input, step.axis) >= 3 * step.outputs;
    return std::pair(!shrinks, shrinks ? step.axis : -step.axis);
  };
  llvm::sort(steps, [&](const Step &lhs, const Step &rhs) {
    return getRank(lhs) < getRank(rhs);
  });
  for (const Step &step : steps)
    input = applyBand(input, step, kind, transposed);
  return input;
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
  Value result = applyBands(widen(input), getSteps(op.getWindow(), type),
                            divisor ? BandKind::Sum : kind, transposed);
  if (divisor)
    result = map(result, [&](ValueRange x) {
      return arith::MulFOp::create(*this, x[0],
                                   real(x[0], 1 / double(divisor.getInt())));
    });
  return castTo(result, type.getElementType());
}

Value Decomposer::sumPowers(Value input, WindowAttr window, double p,
                            RankedTensorType pooled) {
  Value powers = map(widen(input), [&](ValueRange x) {
    return power(math::AbsFOp::create(*this, x[0]), p);
  });
  return applyBands(powers, getSteps(window, pooled), BandKind::Sum, false);
}

Type Decomposer::getPositionType(Type tensor, ArrayRef<int64_t> axes) {
  SmallVector<int64_t> shape = getMaxShape(tensor, symbols);
  int64_t positions = 1;
  for (int64_t axis : axes)
    positions *= shape[axis];
  return getIntegerType(positions > INT32_MAX ? 64 : 32);
}

/// The last axis of the window goes first, so that ties fall in tap order.
Results Decomposer::findMaxima(Value input, WindowAttr window,
                               std::optional<ArrayRef<int64_t>> indexAxes,
                               Type indexType) {
  auto image = cast<RankedTensorType>(input.getType());
  SmallVector<AxisWindow> windows = window.getAxisWindows();
  SmallVector<int64_t> strides(image.getRank());
  SmallVector<int64_t> counts = getMaxShape(image, symbols);
  if (!indexAxes)
    for (const AxisWindow &along : windows)
      counts[along.axis] = along.size;
  int64_t positions = 1;
  for (int64_t axis : llvm::reverse(indexAxes.value_or(window.getAxes())))
    strides[axis] = std::exchange(positions, positions * counts[axis]);

  Value indices;
  for (const AxisWindow &along : llvm::reverse(windows)) {
    // The last band also counts the index axes that have no window.
    bool isLast = &along == windows.begin();
    SmallVector<int64_t> own(strides.size());
    if (isLast)
      own = strides;
    else
      std::swap(own[along.axis], strides[along.axis]);
    int64_t outputs = along.getOutputExtent(image.getDimSize(along.axis));
    Type wide = getIntegerType(positions > INT32_MAX ? 64 : 32);
    auto band = BandOp::create(
        *this, withExtent(input, along.axis, outputs, image.getElementType()),
        withExtent(input, along.axis, outputs, isLast ? indexType : wide),
        input, indices, BandKind::Max, WindowAttr::get(getContext(), along),
        /*transposed=*/false, getDenseI64ArrayAttr(own),
        /*tap_indices=*/!indexAxes);
    input = band.getResult();
    indices = band.getIndices();
  }
  if (indices)
    return {input, indices};

  // With no axes there is still an index to give, so borrow an axis for it.
  Extents extents = getExtents(image);
  extents.push_back(getAffineConstantExpr(1));
  Results results = findMaxima(
      ReshapeOp::create(*this, getTensorType(extents, image.getElementType()),
                        input),
      WindowAttr::get(getContext(), AxisWindow{image.getRank()}), indexAxes,
      indexType);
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
  if (FloatAttr exponent = op.getPAttr()) {
    double p = exponent.getValueAsDouble();
    Value norms = map(sumPowers(op.getInput(), op.getWindow(), p, type),
                      [&](ValueRange x) { return power(x[0], 1 / p); });
    return {castTo(norms, type.getElementType())};
  }
  Value indices = op.getIndices();
  if (indices && !indices.use_empty())
    return findMaxima(op.getInput(), op.getWindow(), op.getIndexAxes(),
                      getElementTypeOrSelf(indices));
  return {applyBands(op.getInput(), getSteps(op.getWindow(), type),
                     BandKind::Max, /*transposed=*/false)};
}

Results Decomposer::decompose(PoolGradOp op) {
  WindowAttr window = op.getWindow();
  if (op.getKind() == PoolKind::Average)
    return {average(op, op.getGradient(), /*transposed=*/true)};

  if (FloatAttr exponent = op.getPAttr()) {
    double p = exponent.getValueAsDouble();
    Value sums =
        sumPowers(op.getInput(), window, p, op.getGradient().getType());
    Value shares = map({sums, widen(op.getGradient())}, [&](ValueRange x) {
      return zeroWhereZero(
          x[0], arith::MulFOp::create(*this, x[1], power(x[0], 1 / p - 1)));
    });
    Value spread = applyBands(shares, getSteps(window, op.getType()),
                              BandKind::Sum, /*transposed=*/true);
    Value result = map({spread, widen(op.getInput())}, [&](ValueRange x) {
      Value slope = math::CopySignOp::create(
          *this, power(math::AbsFOp::create(*this, x[1]), p - 1), x[1]);
      return zeroWhereZero(x[1], arith::MulFOp::create(*this, x[0], slope));
    });
    return {castTo(result, op.getType().getElementType())};
  }

  if (op.getIndices())
    return {};
  // The indices pass through memory, so they are as narrow as they can be.
  Type indexType = getPositionType(op.getType(), window.getAxes());
  if (window.getAdaptive()) {
    op.setIndexAxesAttr(window.getAxes());
  } else {
    int64_t taps = llvm::product_of(window.getSize().asArrayRef());
    indexType = getIntegerType(
        std::max<uint64_t>(llvm::PowerOf2Ceil(llvm::Log2_64(taps) + 2), 8));
  }
  op.getIndicesMutable().assign(
      findMaxima(op.getInput(), window, op.getIndexAxes(), indexType).back());
  op.getInputMutable().clear();
  return {};
}

Results Decomposer::decompose(UnpoolOp op) {
  Type position = getPositionType(op.getInput().getType(), op.getIndexAxes());
  Value sources = InvertIndicesOp::create(
      *this, getTensorType(getExtents(op.getType()), position), op.getIndices(),
      op.getIndexAxesAttr());
  return {UnpoolGradOp::create(*this, op.getType(), op.getInput(), sources,
                               op.getIndexAxesAttr())};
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
  for (const Step &step : getSamplingSteps(op.getSampling(), op.getType())) {
    Sampler sampler(cast<SamplingAttr>(step.taps),
                    getExtent(op.getInput(), step.axis));
    auto outside =
        llvm::map_to_vector(llvm::seq(step.outputs), [&](int64_t at) {
          return sampler.isExtrapolated(at);
        });
    if (!llvm::is_contained(outside, true))
      continue;
    SmallVector<int64_t> shape(op.getType().getRank() - step.axis, 1);
    shape.front() = step.outputs;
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
    for (Operation &op : llvm::make_early_inc_range(getOperation().front())) {
      Results results =
          TypeSwitch<Operation *, Results>(&op)
              .Case<PoolOp, PoolGradOp, ResampleOp, ResampleGradOp, UnpoolOp>(
                  [](auto typed) { return Decomposer(typed).decompose(typed); })
              .Default(Results());
      for (auto [old, replacement] : llvm::zip(op.getResults(), results))
        old.replaceAllUsesWith(replacement);
      if (!results.empty())
        op.erase();
    }
  }
};
} // namespace
