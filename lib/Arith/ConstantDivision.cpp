//===- ConstantDivision.cpp - Emits a division by a constant --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Division.h"

#include "warpfold/Arith/Reciprocal.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::wf;

static APInt divide(const APInt &n, const APInt &d, QuotientRounding rounding) {
  if (rounding == QuotientRounding::TowardZero)
    return n.sdiv(d);
  return llvm::APIntOps::RoundingSDiv(n, d,
                                      rounding == QuotientRounding::Up
                                          ? APInt::Rounding::UP
                                          : APInt::Rounding::DOWN);
}

std::optional<APInt> wf::decideQuotient(const Interval &numerator,
                                        const Interval &divisor,
                                        QuotientRounding rounding) {
  if (divisor.min.isNonPositive() && divisor.max.isNonNegative())
    return std::nullopt;
  // The quotient is monotonic in each operand, so the corners bound it.
  APInt quotient = divide(numerator.min, divisor.min, rounding);
  for (const APInt &n : {numerator.min, numerator.max})
    for (const APInt &d : {divisor.min, divisor.max})
      if (divide(n, d, rounding) != quotient)
        return std::nullopt;
  return quotient;
}

Value wf::createIntegerConstant(ImplicitLocOpBuilder &builder, Type type,
                                const APInt &value) {
  TypedAttr attr = builder.getIntegerAttr(
      getElementTypeOrSelf(type),
      value.sextOrTrunc(ConstantIntRanges::getStorageBitwidth(type)));
  if (auto shaped = dyn_cast<ShapedType>(type))
    attr = SplatElementsAttr::get(shaped, attr);
  return arith::ConstantOp::create(builder, attr);
}

namespace {
/// Divides values of one type by one positive constant.
class Divider {
public:
  Divider(ImplicitLocOpBuilder &builder, Type type, const APInt &divisor)
      : builder(builder), type(type), d(divisor),
        width(ConstantIntRanges::getStorageBitwidth(type)) {}

  Value quotient(Value n, const Interval &range, QuotientRounding rounding);
  Value remainder(Value n, const Interval &range);

private:
  Value unsignedQuotient(Value n, const Interval &range);
  Value floorQuotient(Value n, const Interval &range);
  Value ceilQuotient(Value n, const Interval &range);
  Value truncatedQuotient(Value n, const Interval &range);

  /// Whether a non-negative `range` has exactly two quotients.
  bool hasTwoQuotients(const Interval &range) const {
    return range.max.sdiv(d) == range.min.sdiv(d) + 1;
  }

  template <typename Op, typename... Args>
  Op create(Args... args) {
    return Op::create(builder, args...);
  }
  Value constant(const APInt &value) {
    return createIntegerConstant(builder, type, value);
  }
  Value add(Value n, const APInt &addend) {
    return addend.isZero() ? n : create<arith::AddIOp>(n, constant(addend));
  }
  template <typename Op>
  Value shift(Value n, unsigned bits) {
    return bits == 0 ? n : create<Op>(n, constant(APInt(64, bits)));
  }
  /// Returns -1 if `n` is negative, and otherwise 0.
  Value signMask(Value n) { return shift<arith::ShRSIOp>(n, width - 1); }

  ImplicitLocOpBuilder &builder;
  Type type;
  APInt d;
  unsigned width;
};
} // namespace

Value Divider::quotient(Value n, const Interval &range,
                        QuotientRounding rounding) {
  if (d.isOne())
    return n;
  if (std::optional<APInt> decided = decideQuotient(range, {d, d}, rounding))
    return constant(*decided);
  if (rounding == QuotientRounding::Up)
    return ceilQuotient(n, range);
  if (range.min.isNonNegative())
    return unsignedQuotient(n, range);
  return rounding == QuotientRounding::Down ? floorQuotient(n, range)
                                            : truncatedQuotient(n, range);
}

Value Divider::unsignedQuotient(Value n, const Interval &range) {
  if (d.isPowerOf2())
    return shift<arith::ShRUIOp>(n, d.logBase2());
  if (hasTwoQuotients(range)) {
    APInt upper = range.max.sdiv(d);
    Value reached = create<arith::CmpIOp>(arith::CmpIPredicate::uge, n,
                                          constant(upper * d));
    Value above = constant(upper);
    return create<arith::SelectOp>(reached, above, constant(upper - 1));
  }

  APInt max = range.max.trunc(width);
  Reciprocal reciprocal = getReciprocal(d.trunc(width), max);
  n = shift<arith::ShRUIOp>(n, reciprocal.preShift);
  if (reciprocal.increment) {
    if (max.isAllOnes())
      n = create<arith::MinUIOp>(n, constant(max - 1));
    n = add(n, APInt(64, 1));
  }
  Value multiplier = constant(reciprocal.multiplier);
  if (reciprocal.needsHighWord())
    return shift<arith::ShRUIOp>(
        create<arith::MulUIExtendedOp>(n, multiplier).getHigh(),
        reciprocal.shift - width);
  return shift<arith::ShRUIOp>(
      create<arith::MulIOp>(n, multiplier, arith::IntegerOverflowFlags::nuw),
      reciprocal.shift);
}

Value Divider::floorQuotient(Value n, const Interval &range) {
  if (d.isPowerOf2())
    return shift<arith::ShRSIOp>(n, d.logBase2());

  // Lift the range above zero by a multiple of the divisor, if there is room.
  APInt lowest = divide(range.min, d, QuotientRounding::Down);
  Interval lifted = {range.min - lowest * d, range.max - lowest * d};
  if (lifted.fitsUnsigned(width))
    return add(quotient(add(n, -lowest * d), lifted, QuotientRounding::Down),
               lowest);

  // For a negative n, floor(n / d) is ~(~n / d).
  Value sign = signMask(n);
  Interval folded = {APInt::getZero(d.getBitWidth()),
                     llvm::APIntOps::smax(~range.min, range.max)};
  Value magnitude =
      quotient(create<arith::XOrIOp>(n, sign), folded, QuotientRounding::Down);
  return create<arith::XOrIOp>(magnitude, sign);
}

Value Divider::ceilQuotient(Value n, const Interval &range) {
  Interval raised = {range.min + d - 1, range.max + d - 1};
  if (raised.fitsUnsigned(width) || raised.fitsSigned(width))
    return quotient(add(n, d - 1), raised, QuotientRounding::Down);

  Value floor = quotient(n, range, QuotientRounding::Down);
  Value inexact = create<arith::CmpIOp>(
      arith::CmpIPredicate::ne, n, create<arith::MulIOp>(floor, constant(d)));
  return create<arith::SelectOp>(inexact, add(floor, APInt(64, 1)), floor);
}

Value Divider::truncatedQuotient(Value n, const Interval &range) {
  if (d.isPowerOf2()) {
    Value bias = shift<arith::ShRUIOp>(signMask(n), width - d.logBase2());
    return shift<arith::ShRSIOp>(create<arith::AddIOp>(n, bias), d.logBase2());
  }

  APInt magnitude = llvm::APIntOps::smax(-range.min, range.max);
  Reciprocal reciprocal =
      getSignedReciprocal(d.trunc(width), magnitude.trunc(width));
  Value multiplier = constant(reciprocal.multiplier);
  Value floor;
  if (reciprocal.needsHighWord()) {
    Value high = create<arith::MulSIExtendedOp>(n, multiplier).getHigh();
    // A multiplier that fills the word was read as 2^width too little.
    if (reciprocal.multiplier.isNegative())
      high = create<arith::AddIOp>(high, n);
    floor = shift<arith::ShRSIOp>(high, reciprocal.shift - width);
  } else {
    floor = shift<arith::ShRSIOp>(
        create<arith::MulIOp>(n, multiplier, arith::IntegerOverflowFlags::nsw),
        reciprocal.shift);
  }
  return create<arith::SubIOp>(floor, signMask(n));
}

Value Divider::remainder(Value n, const Interval &range) {
  if (d.isOne())
    return constant(d - 1);
  if (std::optional<APInt> decided =
          decideQuotient(range, {d, d}, QuotientRounding::TowardZero))
    return add(n, -*decided * d);

  bool isUnsigned = range.min.isNonNegative();
  if (isUnsigned && d.isPowerOf2())
    return create<arith::AndIOp>(n, constant(d - 1));
  if (isUnsigned && hasTwoQuotients(range)) {
    // One subtraction too many wraps around, and so is the larger.
    Value once = add(n, -range.min.sdiv(d) * d);
    return create<arith::MinUIOp>(once, add(once, -d));
  }
  auto flags = isUnsigned ? arith::IntegerOverflowFlags::nuw
                          : arith::IntegerOverflowFlags::none;
  Value whole = quotient(n, range, QuotientRounding::TowardZero);
  return create<arith::SubIOp>(
      n, create<arith::MulIOp>(whole, constant(d), flags), flags);
}

Value wf::divideByConstant(ImplicitLocOpBuilder &builder, DivisionKind kind,
                           Value numerator, const Interval &range,
                           const APInt &divisor) {
  Type type = numerator.getType();
  auto zero = [&] { return createIntegerConstant(builder, type, APInt()); };
  if (divisor.isZero())
    return kind.isRemainder ? numerator : zero();
  Divider divider(builder, type, divisor.abs());
  if (kind.isRemainder)
    return divider.remainder(numerator, range);
  if (divisor.isNonNegative())
    return divider.quotient(numerator, range, kind.rounding);

  QuotientRounding mirrored = kind.rounding;
  if (mirrored != QuotientRounding::TowardZero)
    mirrored = mirrored == QuotientRounding::Up ? QuotientRounding::Down
                                                : QuotientRounding::Up;
  Value quotient = divider.quotient(numerator, range, mirrored);
  return arith::SubIOp::create(builder, zero(), quotient);
}
