//===- BandEmitter.cpp - Elements of wf.band ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/Scalars.h"
#include "Ops/Taps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::wf;

namespace {
class BandEmitter {
public:
  BandEmitter(Evaluator &evaluator, BandOp op, ArrayRef<Point> points)
      : evaluator(evaluator), kernel(evaluator.getKernel()), op(op),
        band(*evaluator.getAnalysis().getBands(op).front().band),
        points(points), element(getElementTypeOrSelf(op.getResult())) {}

  Values emitSum();
  Values emitProduct();
  Values emitExtreme();
  Values emitExtremeWithIndex();

private:
  using Combine = function_ref<Value(Value, Value)>;

  Value reduce(ArrayRef<Read> reads, ArrayRef<Value> values, Value identity,
               Value carried, Combine combine);
  Value addWeighted(const Read &read, Value value, Value sum, Value zero);
  Values emitPairedExtremeWithIndex();
  SmallVector<BandOp, 2> listTwins() const;
  Value pick(Value lhs, Value rhs);
  bool isMin() const { return op.getKind() == BandKind::Min; }
  bool isUnsigned() const {
    return element.isUnsignedInteger() || element.isInteger(1);
  }
  TypedAttr getWorst() const;
  bool arePairs() const;
  bool mayReadEmptyWindows() const;

  Evaluator &evaluator;
  KernelBuilder &kernel;
  mutable BandOp op;
  const Band &band;
  ArrayRef<Point> points;
  Type element;
};
} // namespace

/// Combines unweighted taps. Overlapping windows are split where a multiple of
/// the window's size falls and folded outwards from there. Neighbours then have
/// their partial results in common, and an output costs three operations
/// whatever the size (van Herk's method).
Value BandEmitter::reduce(ArrayRef<Read> reads, ArrayRef<Value> values,
                          Value identity, Value carried, Combine combine) {
  constexpr int64_t kMinSharedTaps = 4;
  auto getPosition = [&](size_t i) { return reads[i].taps[0].position; };
  size_t pivot = 0;
  if (!op.getOrdered() && band.getNumTaps() >= kMinSharedTaps &&
      reads.size() > 1 && band.getAdvance() < band.getNumTaps()) {
    int64_t gap = std::max(1L, (getPosition(1) - getPosition(0)).getOffset());
    while (pivot < reads.size() &&
           mod(getPosition(pivot).getOffset(), gap * band.getNumTaps())
                   .getOffset() >= gap)
      ++pivot;
  }

  auto join = [&](Value lhs, Value rhs) {
    return lhs == identity ? rhs : rhs == identity ? lhs : combine(lhs, rhs);
  };
  auto fold = [&](Value result, auto order) {
    for (size_t i : order)
      result = join(result, kernel.select(reads[i].valid, values[i], identity));
    return result;
  };
  auto rest = llvm::seq(pivot, reads.size());
  if (op.getOrdered())
    return fold(carried, rest);
  Value before = fold(identity, llvm::reverse(llvm::seq(pivot)));
  return join(carried, join(before, fold(identity, rest)));
}

Value BandEmitter::addWeighted(const Read &read, Value value, Value sum,
                               Value zero) {
  const Tap &tap = read.taps.front();
  Value term = kernel.select(read.valid, value, zero);
  Value next;
  if (tap.weight)
    next = sum == zero ? multiply(kernel, tap.weight, term)
                       : multiplyAdd(kernel, tap.weight, term, sum);
  else
    next = sum == zero ? term : add(kernel, sum, term);
  if (!tap.weightMayBeZero)
    return next;
  Value counts = arith::CmpFOp::create(kernel, arith::CmpFPredicate::UNE,
                                       tap.weight, zero);
  return arith::SelectOp::create(kernel, counts, next, sum);
}

/// Returns `op`, and the other results of its fusion that sum the same taps.
/// One loop for all of them reads once what their inputs have in common.
SmallVector<BandOp, 2> BandEmitter::listTwins() const {
  auto isResult = [](BandOp each) {
    return !each->use_empty() &&
           llvm::all_of(each->getUsers(), llvm::IsaPred<YieldOp>);
  };
  SmallVector<BandOp, 2> twins = {op};
  if (isResult(op) && isa<WindowAttr>(op.getTaps()) && !band.dividesInputs())
    for (BandOp other : op->getBlock()->getOps<BandOp>())
      if (other != op && isResult(other) &&
          other.getProperties() == op.getProperties() &&
          other.getInput().getType() == op.getInput().getType() &&
          other.getResultTypes() == op.getResultTypes())
        twins.push_back(other);
  return twins;
}

Values BandEmitter::emitSum() {
  Value zero = kernel.zero(getScalarType(element));
  SmallVector<BandOp, 2> twins = listTwins();
  Values sums = foldTaps(
      evaluator, op, points, Values(twins.size() * points.size(), zero),
      [&](Reads &reads, Values partial) {
        SmallVector<Values> inputs;
        for (BandOp twin : twins)
          inputs.append(reads.evaluate(evaluator, twin.getInput()));
        for (auto [i, sum, values] : llvm::enumerate(partial, inputs)) {
          auto taps = reads[i % points.size()];
          // A weight that belongs to the input is applied once for all its
          // readers.
          if (band.dividesInputs())
            for (auto [read, value] : llvm::zip_equal(taps, values))
              value = multiply(
                  kernel, std::exchange(read.taps[0].weight, nullptr), value);
          if (llvm::none_of(taps, [](Read &r) { return r.taps[0].weight; })) {
            sum = reduce(taps, values, zero, sum,
                         [&](Value a, Value b) { return add(kernel, a, b); });
            continue;
          }
          for (auto [read, value] : llvm::zip_equal(taps, values))
            sum = addWeighted(read, value, sum, zero);
        }
        return partial;
      });

  DenseMap<Index, Value> scales;
  for (auto [i, sum] : llvm::enumerate(sums)) {
    const Point &point = points[i % points.size()];
    auto [entry, isNew] = scales.try_emplace(point[op.getAxis()]);
    if (isNew)
      entry->second = band.getScale(kernel, entry->first);
    if (entry->second)
      sum = multiply(kernel, sum, entry->second);
    if (i >= points.size())
      evaluator.provide(twins[i / points.size()].getResult(), point, sum);
  }
  sums.truncate(points.size());
  return sums;
}

Values BandEmitter::emitProduct() {
  Value one = kernel.constant(kernel.getOneAttr(getScalarType(element)));
  return foldTaps(
      evaluator, op, points, Values(points.size(), one),
      [&](Reads &reads, Values partial) {
        SmallVector<Values> inputs = reads.evaluate(evaluator, op.getInput());
        for (auto [product, taps, values] :
             llvm::zip_equal(partial, reads, inputs))
          product = reduce(taps, values, one, product, [&](Value a, Value b) {
            return multiply(kernel, a, b);
          });
        return partial;
      });
}

/// Returns the value that beats no other.
TypedAttr BandEmitter::getWorst() const {
  if (auto real = dyn_cast<FloatType>(element))
    return FloatAttr::get(
        real, APFloat::getInf(real.getFloatSemantics(), /*Negative=*/!isMin()));
  unsigned width = element.getIntOrFloatBitWidth();
  APInt lowest =
      isUnsigned() ? APInt::getZero(width) : APInt::getSignedMinValue(width);
  return IntegerAttr::get(getScalarType(element), isMin() ? ~lowest : lowest);
}

/// Says whether the points come in pairs of 16-bit floats with the same taps,
/// which one instruction handles.
bool BandEmitter::arePairs() const {
  if (getAccumulatorType(element) == element || points.size() % 2 != 0)
    return false;
  for (size_t i = 0; i < points.size(); i += 2)
    if (points[i][op.getAxis()] != points[i + 1][op.getAxis()])
      return false;
  return true;
}

Value BandEmitter::pick(Value lhs, Value rhs) {
  using enum arith::AtomicRMWKind;
  arith::AtomicRMWKind kind = isMin() ? minimumf : maximumf;
  if (element.isInteger())
    kind = isUnsigned() ? (isMin() ? minu : maxu) : (isMin() ? mins : maxs);
  return arith::getReductionOp(kind, kernel, kernel.getLoc(), lhs, rhs);
}

Values BandEmitter::emitExtreme() {
  size_t lanes = arePairs() ? 2 : 1;
  auto pair = VectorType::get(2, getScalarType(element));
  Value worst = kernel.constant(
      lanes == 1 ? getWorst() : DenseElementsAttr::get(pair, getWorst()));

  Values extremes = foldTaps(
      evaluator, op, points, Values(points.size() / lanes, worst),
      [&](Reads &reads, Values partial) {
        SmallVector<Values> inputs = reads.evaluate(evaluator, op.getInput());
        for (auto [i, best] : llvm::enumerate(partial)) {
          Values &values = inputs[i * lanes];
          if (lanes == 2)
            for (auto [low, high] : llvm::zip_equal(values, inputs[2 * i + 1]))
              low = vector::FromElementsOp::create(kernel, pair,
                                                   ValueRange{low, high});
          best = reduce(reads[i * lanes], values, worst, best,
                        [&](Value a, Value b) { return pick(a, b); });
        }
        return partial;
      });
  return unpack(kernel, extremes);
}

bool BandEmitter::mayReadEmptyWindows() const {
  for (Value indices = op.getInputIndices(); indices;) {
    auto earlier = indices.getDefiningOp<BandOp>();
    if (!earlier || !evaluator.getAnalysis()
                         .getBands(earlier)
                         .front()
                         .band->coversEveryOutput())
      return true;
    indices = earlier.getInputIndices();
  }
  return false;
}

Values BandEmitter::emitExtremeWithIndex() {
  if (op.getFirstNan() && !op.getInputIndices() && arePairs() &&
      band.getNumOutputs() == 1 &&
      llvm::sum_of(op.getIndexStridesAttr().asArrayRef()) == 1 &&
      band.getNumTaps() <= INT32_MAX)
    return emitPairedExtremeWithIndex();
  Point strides = toPoint(op.getIndexStridesAttr().asArrayRef());
  Index bound = linearize(kernel.getExtents(op.getInput()), strides);
  if (op.getTapIndices())
    bound = strides[op.getAxis()] * band.getNumTaps();
  Value earlier = op.getInputIndices();
  Type type = earlier
                  ? getElementTypeOrSelf(earlier)
                  : kernel.getIntegerType(bound.getMax() > INT32_MAX ? 64 : 32);
  Value none = kernel.integer(type, -1);
  auto compare = [&](arith::CmpIPredicate predicate, Value lhs, Value rhs) {
    return arith::CmpIOp::create(kernel, predicate, lhs, rhs);
  };
  auto beats = [&](Value value, Value best) -> Value {
    using enum arith::CmpFPredicate;
    Value high = isMin() ? best : value;
    Value low = isMin() ? value : best;
    if (element.isInteger())
      return compare(isUnsigned() ? arith::CmpIPredicate::ugt
                                  : arith::CmpIPredicate::sgt,
                     high, low);
    auto test = [&](arith::CmpFPredicate predicate, Value lhs, Value rhs) {
      return arith::CmpFOp::create(kernel, predicate, lhs, rhs);
    };
    Value isBetter = test(op.getFirstNan() ? UGT : OGT, high, low);
    if (op.getFirstNan())
      return arith::AndIOp::create(kernel, isBetter, test(ORD, best, best));
    return arith::OrIOp::create(kernel, isBetter, test(UNO, value, value));
  };

  size_t count = points.size();
  bool skipsEmpty = mayReadEmptyWindows();
  Values initial(count, kernel.constant(getWorst()));
  initial.append(count, none);
  Values results = foldTaps(
      evaluator, op, points, initial, [&](Reads &reads, Values partial) {
        SmallVector<Values> inputs = reads.evaluate(evaluator, op.getInput());
        SmallVector<Values> inner;
        if (earlier)
          inner = reads.evaluate(evaluator, earlier);
        for (size_t i = 0; i < count; ++i) {
          Value &best = partial[i];
          Value &where = partial[count + i];
          bool found = false;
          for (auto [tap, read] : llvm::enumerate(reads[i])) {
            if (op.getTapIndices())
              read.source[op.getAxis()] = read.taps[0].number;
            Value index = kernel.emit(linearize(read.source, strides), type);
            if (earlier)
              index = add(kernel, index, inner[i][tap]);

            // The first valid tap is taken even if it is the worst value.
            Value take = kernel.emit(Condition());
            if (where != none)
              take = beats(inputs[i][tap], best);
            if (where != none && !found)
              take = arith::OrIOp::create(
                  kernel, take, compare(arith::CmpIPredicate::eq, where, none));
            take = kernel.createOrFold<arith::AndIOp>(take,
                                                      kernel.emit(read.valid));
            if (skipsEmpty)
              take = arith::AndIOp::create(
                  kernel, take,
                  compare(arith::CmpIPredicate::ne, inner[i][tap], none));
            found |= read.valid.always() && !skipsEmpty;
            best = kernel.createOrFold<arith::SelectOp>(take, inputs[i][tap],
                                                        best);
            where = kernel.createOrFold<arith::SelectOp>(take, index, where);
          }
        }
        return partial;
      });
  for (Value &where : MutableArrayRef(results).drop_front(count))
    where = kernel.resize(where, getElementTypeOrSelf(op.getIndices()));
  return results;
}

/// The same for a reduction of one axis of pairs of 16-bit floats, which takes
/// half the comparisons.
Values BandEmitter::emitPairedExtremeWithIndex() {
  using enum arith::CmpFPredicate;
  Type type = kernel.getI32Type();
  Point strides = toPoint(op.getIndexStridesAttr().asArrayRef());
  auto pair = VectorType::get(2, element);
  size_t pairs = points.size() / 2;
  // If no tap beats the worst value, the first is the answer.
  Values initial(pairs,
                 kernel.constant(DenseElementsAttr::get(pair, getWorst())));
  initial.append(points.size(), kernel.integer(type, 0));
  Values results = foldTaps(
      evaluator, op, points, initial, [&](Reads &reads, Values partial) {
        SmallVector<Values> inputs = reads.evaluate(evaluator, op.getInput());
        for (size_t i = 0; i < pairs; ++i) {
          Value &best = partial[i];
          for (auto [read, low, high] : llvm::zip_equal(
                   reads[2 * i], inputs[2 * i], inputs[2 * i + 1])) {
            Value value =
                kernel.select(read.valid,
                              vector::FromElementsOp::create(
                                  kernel, pair, ValueRange{low, high}),
                              initial.front());
            auto test = [&](arith::CmpFPredicate predicate, Value lhs,
                            Value rhs) {
              return unpack(
                  kernel, {arith::CmpFOp::create(kernel, predicate, lhs, rhs)});
            };
            Value index = kernel.emit(linearize(read.source, strides), type);
            for (auto [where, isBetter, isNumber] : llvm::zip_equal(
                     MutableArrayRef(partial).slice(pairs + 2 * i, 2),
                     test(isMin() ? ULT : UGT, value, best),
                     test(ORD, best, best)))
              where = arith::SelectOp::create(
                  kernel, arith::AndIOp::create(kernel, isBetter, isNumber),
                  index, where);
            best = pick(best, value);
          }
        }
        return partial;
      });

  Values scalars = unpack(kernel, ArrayRef(results).take_front(pairs));
  for (Value where : ArrayRef(results).drop_front(pairs))
    scalars.push_back(
        kernel.resize(where, getElementTypeOrSelf(op.getIndices())));
  return scalars;
}

template <>
Values wf::emitElements(Evaluator &evaluator, BandOp op,
                        ArrayRef<Point> points) {
  if (op.getKind() == BandKind::Moments)
    return emitMoments(evaluator, op, points);
  BandEmitter emitter(evaluator, op, points);
  if (!op.findsExtreme())
    return op.getKind() == BandKind::Product ? emitter.emitProduct()
                                             : emitter.emitSum();
  return op.getIndices() ? emitter.emitExtremeWithIndex()
                         : emitter.emitExtreme();
}

template <>
FailureOr<Bands> wf::createBands(BandOp op, ArrayRef<SymbolAttr> symbols) {
  int64_t axis = op.getAxis();
  Value image = op.getInput(), pooled = op.getResult();
  if (op.getTransposed())
    std::swap(image, pooled);
  BandSource source(image, axis, pooled, axis, symbols, op.getTransposed());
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
  if (!band)
    return failure();
  Bands bands;
  bands.push_back({axis, lanes > 1 ? createLanedBand(std::move(band), lanes)
                                   : std::move(band)});
  return bands;
}
