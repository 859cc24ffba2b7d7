//===- ReduceDivision.cpp - Strength reduction of division ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Arith/Passes.h"

#include "Division.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::wf {
#define GEN_PASS_DEF_REDUCEDIVISIONPASS
#include "warpfold/Arith/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

/// The width of a GPU's integer unit.
static constexpr unsigned kWordBits = 32;

namespace {
struct Division {
  Operation *op;
  DivisionKind kind;
  Interval numerator;
  Interval divisor;
};
} // namespace

static std::optional<DivisionKind> getDivisionKind(Operation *op) {
  using enum QuotientRounding;
  return TypeSwitch<Operation *, std::optional<DivisionKind>>(op)
      .Case([](arith::DivUIOp) { return DivisionKind{false, Down, false}; })
      .Case([](arith::RemUIOp) { return DivisionKind{false, Down, true}; })
      .Case([](arith::CeilDivUIOp) { return DivisionKind{false, Up, false}; })
      .Case(
          [](arith::DivSIOp) { return DivisionKind{true, TowardZero, false}; })
      .Case([](arith::RemSIOp) { return DivisionKind{true, TowardZero, true}; })
      .Case([](arith::FloorDivSIOp) { return DivisionKind{true, Down, false}; })
      .Case([](arith::CeilDivSIOp) { return DivisionKind{true, Up, false}; })
      .Default(std::nullopt);
}

static unsigned getWidth(Type type) {
  return ConstantIntRanges::getStorageBitwidth(type);
}

static APInt makeExact(const APInt &value, bool isSigned) {
  unsigned width = getExactWidth(value.getBitWidth());
  return isSigned ? value.sext(width) : value.zext(width);
}

static Interval getInterval(const OperandRanges &ranges, Value value,
                            bool isSigned) {
  ConstantIntRanges range = ranges.lookup(value);
  APInt min = makeExact(isSigned ? range.smin() : range.umin(), isSigned);
  APInt max = makeExact(isSigned ? range.smax() : range.umax(), isSigned);
  // Only poison has an empty range.
  return {min, llvm::APIntOps::smax(min, max)};
}

static Type withWidth(Type type, unsigned width) {
  Type element = IntegerType::get(type.getContext(), width);
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(element) : element;
}

static Value convert(ImplicitLocOpBuilder &builder, Value value, Type type,
                     bool isSigned) {
  if (value.getType() == type)
    return value;
  if (getElementTypeOrSelf(value).isIndex() ||
      getElementTypeOrSelf(type).isIndex()) {
    if (isSigned)
      return arith::IndexCastOp::create(builder, type, value);
    return arith::IndexCastUIOp::create(builder, type, value);
  }
  if (getWidth(type) < getWidth(value.getType()))
    return arith::TruncIOp::create(builder, type, value);
  if (isSigned)
    return arith::ExtSIOp::create(builder, type, value);
  return arith::ExtUIOp::create(builder, type, value);
}

static bool needsSign(const Interval &numerator, const Interval &divisor) {
  return numerator.min.isNegative() || divisor.min.isNegative();
}

/// Whether the operands and the quotient all fit in a word.
static bool fitsWord(const Interval &numerator, const Interval &divisor) {
  if (!needsSign(numerator, divisor))
    return numerator.fitsUnsigned(kWordBits) && divisor.fitsUnsigned(kWordBits);
  bool mayOverflow = numerator.min.sle(INT32_MIN) && divisor.min.sle(-1) &&
                     divisor.max.sge(-1);
  return numerator.fitsSigned(kWordBits) && divisor.fitsSigned(kWordBits) &&
         !mayOverflow;
}

static Value reduceByConstant(ImplicitLocOpBuilder &builder,
                              const Division &division, const APInt &divisor) {
  const Interval &range = division.numerator;
  Value numerator = division.op->getOperand(0);
  Type type = numerator.getType();

  // Only a multiplication is worth a change of type.
  Type workType = type;
  if (!divisor.isZero() && !divisor.abs().isPowerOf2() &&
      !decideQuotient(range, {divisor, divisor}, division.kind.rounding))
    workType = withWidth(type, fitsWord(range, {divisor, divisor})
                                   ? kWordBits
                                   : std::max(getWidth(type), 2 * kWordBits));
  bool isSigned = needsSign(range, {divisor, divisor});
  Value result = divideByConstant(
      builder, division.kind, convert(builder, numerator, workType, isSigned),
      range, divisor);
  return convert(builder, result, type, isSigned);
}

/// Divides by each distinct constant, and keeps the lanes that asked for it.
static Value reduceByLanes(ImplicitLocOpBuilder &builder,
                           const Division &division,
                           DenseIntElementsAttr lanes) {
  Value result;
  for (const APInt &divisor : SetVector<APInt>(lanes.begin(), lanes.end())) {
    Value part = reduceByConstant(builder, division,
                                  makeExact(divisor, division.kind.isSigned));
    if (result) {
      DenseElementsAttr mask =
          lanes.mapValues(builder.getI1Type(), [&](const APInt &lane) {
            return APInt(1, lane == divisor);
          });
      part = arith::SelectOp::create(
          builder, arith::ConstantOp::create(builder, mask), part, result);
    }
    result = part;
  }
  return result;
}

/// Returns null if the ranges neither decide nor narrow the division.
static Value reduceByVariable(ImplicitLocOpBuilder &builder,
                              const Division &division) {
  const auto &[op, kind, numerator, divisor] = division;
  Value lhs = op->getOperand(0);
  Value rhs = op->getOperand(1);
  Type type = lhs.getType();

  if (std::optional<APInt> decided =
          decideQuotient(numerator, divisor, kind.rounding)) {
    if (kind.isRemainder && decided->isZero())
      return lhs;
    Value quotient = createIntegerConstant(builder, type, *decided);
    if (!kind.isRemainder)
      return quotient;
    return arith::SubIOp::create(
        builder, lhs, builder.createOrFold<arith::MulIOp>(rhs, quotient));
  }

  if (getWidth(type) <= kWordBits || !fitsWord(numerator, divisor))
    return {};
  bool isSigned = needsSign(numerator, divisor);
  Type word = withWidth(type, kWordBits);
  lhs = convert(builder, lhs, word, isSigned);
  rhs = convert(builder, rhs, word, isSigned);
  Value result;
  if (isSigned)
    result = builder
                 .create(op->getLoc(), op->getName().getIdentifier(),
                         {lhs, rhs}, word)
                 ->getResult(0);
  else if (kind.isRemainder)
    result = arith::RemUIOp::create(builder, lhs, rhs);
  else if (kind.rounding == QuotientRounding::Up)
    result = arith::CeilDivUIOp::create(builder, lhs, rhs);
  else
    result = arith::DivUIOp::create(builder, lhs, rhs);
  return convert(builder, result, type, isSigned);
}

static void reduce(const Division &division) {
  Operation *op = division.op;
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  Value result;
  if (division.divisor.min == division.divisor.max)
    result = reduceByConstant(builder, division, division.divisor.min);
  else if (DenseIntElementsAttr lanes;
           matchPattern(op->getOperand(1), m_Constant(&lanes)))
    result = reduceByLanes(builder, division, lanes);
  else
    result = reduceByVariable(builder, division);
  if (!result)
    return;
  op->getResult(0).replaceAllUsesWith(result);
  op->erase();
}

static bool isDivision(Operation *op) {
  if (!getDivisionKind(op))
    return false;
  // A tensor of unknown shape can have no constant beside it.
  Type type = op->getResult(0).getType();
  auto tensor = dyn_cast<TensorType>(type);
  return getWidth(type) != 0 && (!tensor || tensor.hasStaticShape());
}

static LogicalResult reduceAll(Operation *scope, ArrayRef<Operation *> ops) {
  OperandRanges ranges;
  if (failed(ranges.analyze(scope, ops)))
    return failure();
  // Read every range before any operand is replaced.
  auto divisions = llvm::map_to_vector<0>(ops, [&](Operation *op) {
    DivisionKind kind = *getDivisionKind(op);
    return Division{op, kind,
                    getInterval(ranges, op->getOperand(0), kind.isSigned),
                    getInterval(ranges, op->getOperand(1), kind.isSigned)};
  });
  llvm::for_each(divisions, reduce);
  return success();
}

static Operation *getScope(Operation *op) {
  return op->getParentWithTrait<OpTrait::IsIsolatedFromAbove>();
}

namespace {
struct ReduceDivisionPass
    : wf::impl::ReduceDivisionPassBase<ReduceDivisionPass> {
  void runOnOperation() override {
    llvm::MapVector<Operation *, SmallVector<Operation *>> scopes;
    DenseSet<Operation *> launchers;
    getOperation()->walk([&](Operation *op) {
      if (isDivision(op))
        scopes[getScope(op)].push_back(op);
      else if (isa<gpu::LaunchFuncOp>(op))
        launchers.insert(getScope(op));
    });
    scopes.remove_if(
        [&](const auto &entry) { return launchers.contains(entry.first); });
    if (scopes.empty())
      return markAllAnalysesPreserved();
    for (auto &[scope, ops] : scopes)
      if (failed(reduceAll(scope, ops)))
        return signalPassFailure();
    reduceArgumentDivisions(getOperation());
  }
};
} // namespace
