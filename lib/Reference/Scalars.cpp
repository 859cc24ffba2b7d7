//===- Scalars.cpp - The ops in the body of a map -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Array.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::wf::reference;
namespace ints = llvm::APIntOps;

using Operands = ArrayRef<APInt>;
using Switch = TypeSwitch<Operation *, ScalarFunction>;

/// Returns a case of a `Switch` that gives `function`.
template <typename Function>
static auto gives(Function function) {
  return [=](Operation *) { return ScalarFunction(function); };
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

static APInt divide(Operands x, bool isSigned, APInt::Rounding rounding) {
  if (x[1].isZero())
    return x[1];
  return isSigned ? ints::RoundingSDiv(x[0], x[1], rounding)
                  : ints::RoundingUDiv(x[0], x[1], rounding);
}

/// A negative power is a quotient, so it is 0 unless the base is 1 or -1.
static APInt raise(Operands x) {
  APInt base = x[0];
  if (x[1].isNegative() && !base.abs().isOne())
    return APInt::getZero(base.getBitWidth());
  APInt power(base.getBitWidth(), 1);
  for (unsigned bit = 0; bit < x[1].getBitWidth(); ++bit, base *= base)
    if (x[1][bit])
      power *= base;
  return power;
}

static ScalarFunction getIntegerFunction(OpResult result) {
  unsigned width = result.getType().getIntOrFloatBitWidth();
  bool isFirst = result.getResultNumber() == 0;
  auto quotient = [](bool isSigned, APInt::Rounding rounding) {
    return gives([=](Operands x) { return divide(x, isSigned, rounding); });
  };
  auto count = [=](unsigned (APInt::*counter)() const) {
    return gives([=](Operands x) { return APInt(width, (x[0].*counter)()); });
  };
  auto binary = [](auto function) {
    return gives([=](Operands x) -> APInt { return function(x[0], x[1]); });
  };
  return Switch(result.getOwner())
      .Case<arith::AddIOp>(binary(std::plus()))
      .Case<arith::SubIOp>(binary(std::minus()))
      .Case<arith::MulIOp>(binary(std::multiplies()))
      .Case<arith::AndIOp>(binary(std::bit_and()))
      .Case<arith::OrIOp>(binary(std::bit_or()))
      .Case<arith::XOrIOp>(binary(std::bit_xor()))
      .Case<arith::MaxSIOp>(binary(ints::smax))
      .Case<arith::MaxUIOp>(binary(ints::umax))
      .Case<arith::MinSIOp>(binary(ints::smin))
      .Case<arith::MinUIOp>(binary(ints::umin))
      .Case<arith::DivSIOp>(quotient(true, APInt::Rounding::TOWARD_ZERO))
      .Case<arith::FloorDivSIOp>(quotient(true, APInt::Rounding::DOWN))
      .Case<arith::CeilDivSIOp>(quotient(true, APInt::Rounding::UP))
      .Case<arith::DivUIOp>(quotient(false, APInt::Rounding::DOWN))
      .Case<arith::CeilDivUIOp>(quotient(false, APInt::Rounding::UP))
      .Case<arith::RemSIOp>(gives(
          [](Operands x) { return x[1].isZero() ? x[0] : x[0].srem(x[1]); }))
      .Case<arith::RemUIOp>(gives(
          [](Operands x) { return x[1].isZero() ? x[0] : x[0].urem(x[1]); }))
      .Case<arith::ShLIOp>(gives([](Operands x) { return x[0].shl(x[1]); }))
      .Case<arith::ShRSIOp>(gives([](Operands x) { return x[0].ashr(x[1]); }))
      .Case<arith::ShRUIOp>(gives([](Operands x) { return x[0].lshr(x[1]); }))
      .Case<arith::AddUIExtendedOp>(gives([=](Operands x) {
        APInt sum = x[0] + x[1];
        return isFirst ? sum : APInt(1, sum.ult(x[0]));
      }))
      .Case<arith::MulSIExtendedOp>(gives([=](Operands x) {
        return isFirst ? x[0] * x[1] : ints::mulhs(x[0], x[1]);
      }))
      .Case<arith::MulUIExtendedOp>(gives([=](Operands x) {
        return isFirst ? x[0] * x[1] : ints::mulhu(x[0], x[1]);
      }))
      .Case<math::AbsIOp>(gives([](Operands x) { return x[0].abs(); }))
      .Case<math::CountLeadingZerosOp>(count(&APInt::countl_zero))
      .Case<math::CountTrailingZerosOp>(count(&APInt::countr_zero))
      .Case<math::CtPopOp>(count(&APInt::popcount))
      .Case<math::IPowIOp>(gives(raise))
      .Case([](arith::CmpIOp op) {
        return [predicate = op.getPredicate()](Operands x) {
          return APInt(1, arith::applyCmpPredicate(predicate, x[0], x[1]));
        };
      })
      .Case<arith::ExtSIOp>(gives([=](Operands x) { return x[0].sext(width); }))
      .Case<arith::ExtUIOp, arith::TruncIOp, arith::BitcastOp>(
          gives([=](Operands x) { return x[0].zextOrTrunc(width); }))
      .Case<arith::SelectOp>(
          gives([](Operands x) { return x[0].isOne() ? x[1] : x[2]; }))
      .Default(ScalarFunction());
}

//===----------------------------------------------------------------------===//
// Floats
//===----------------------------------------------------------------------===//

/// Defines the ops that give a float of their first operand's type. They
/// compute in `double`, and then round.
static ScalarFunction getRealFunction(OpResult result) {
  Type type = result.getType();
  auto unary = [=](double (*function)(double)) {
    return gives([=](Operands x) {
      return fromReal(function(toReal(x[0], type)), type);
    });
  };
  auto binary = [=](double (*function)(double, double)) {
    return gives([=](Operands x) {
      return fromReal(function(toReal(x[0], type), toReal(x[1], type)), type);
    });
  };
  auto choice = [=](APFloat (*choose)(const APFloat &, const APFloat &)) {
    return gives([=](Operands x) {
      APFloat lhs(toReal(x[0], type));
      APFloat rhs(toReal(x[1], type));
      return fromReal(choose(lhs, rhs).convertToDouble(), type);
    });
  };
  using Unary = double (*)(double);
  return Switch(result.getOwner())
      .Case<arith::AddFOp>(binary([](double a, double b) { return a + b; }))
      .Case<arith::SubFOp>(binary([](double a, double b) { return a - b; }))
      .Case<arith::MulFOp>(binary([](double a, double b) { return a * b; }))
      .Case<arith::DivFOp>(binary([](double a, double b) { return a / b; }))
      .Case<arith::RemFOp>(binary(std::fmod))
      .Case<arith::NegFOp>(unary([](double a) { return -a; }))
      .Case<arith::MaximumFOp>(choice(llvm::maximum))
      .Case<arith::MinimumFOp>(choice(llvm::minimum))
      .Case<arith::MaxNumFOp>(choice(llvm::maximumnum))
      .Case<arith::MinNumFOp>(choice(llvm::minimumnum))
      .Case<math::AbsFOp>(unary(std::fabs))
      .Case<math::AcosOp>(unary(std::acos))
      .Case<math::AcoshOp>(unary(std::acosh))
      .Case<math::AsinOp>(unary(std::asin))
      .Case<math::AsinhOp>(unary(std::asinh))
      .Case<math::AtanOp>(unary(std::atan))
      .Case<math::Atan2Op>(binary(std::atan2))
      .Case<math::AtanhOp>(unary(std::atanh))
      .Case<math::CbrtOp>(unary(std::cbrt))
      .Case<math::CeilOp>(unary(std::ceil))
      .Case<math::CopySignOp>(binary(std::copysign))
      .Case<math::CosOp>(unary(std::cos))
      .Case<math::CoshOp>(unary(std::cosh))
      .Case<math::ErfOp>(unary(std::erf))
      .Case<math::ErfcOp>(unary(std::erfc))
      .Case<math::ExpOp>(unary(std::exp))
      .Case<math::Exp2Op>(unary(std::exp2))
      .Case<math::ExpM1Op>(unary(std::expm1))
      .Case<math::FloorOp>(unary(std::floor))
      .Case<math::LogOp>(unary(std::log))
      .Case<math::Log10Op>(unary(std::log10))
      .Case<math::Log1pOp>(unary(std::log1p))
      .Case<math::Log2Op>(unary(std::log2))
      .Case<math::PowFOp>(binary(std::pow))
      .Case<math::RoundOp>(unary(std::round))
      .Case<math::RoundEvenOp>(unary(std::nearbyint))
      .Case<math::RsqrtOp>(unary([](double a) { return 1 / std::sqrt(a); }))
      .Case<math::SinOp>(unary(std::sin))
      .Case<math::SincosOp>(unary(
          result.getResultNumber() == 0 ? Unary{std::sin} : Unary{std::cos}))
      .Case<math::SinhOp>(unary(std::sinh))
      .Case<math::SqrtOp>(unary(std::sqrt))
      .Case<math::TanOp>(unary(std::tan))
      .Case<math::TanhOp>(unary(std::tanh))
      .Case<math::TruncOp>(unary(std::trunc))
      .Case<math::FPowIOp>(gives([=](Operands x) {
        auto exponent = static_cast<double>(x[1].getSExtValue());
        return fromReal(std::pow(toReal(x[0], type), exponent), type);
      }))
      .Default(ScalarFunction());
}

static APFloat decode(const APInt &bits, Type type) {
  return {cast<FloatType>(type).getFloatSemantics(), bits};
}

static llvm::RoundingMode getRoundingMode(arith::TruncFOp op) {
  switch (op.getRoundingmode().value_or(arith::RoundingMode::to_nearest_even)) {
  case arith::RoundingMode::to_nearest_even:
    return APFloat::rmNearestTiesToEven;
  case arith::RoundingMode::to_nearest_away:
    return APFloat::rmNearestTiesToAway;
  case arith::RoundingMode::downward:
    return APFloat::rmTowardNegative;
  case arith::RoundingMode::upward:
    return APFloat::rmTowardPositive;
  case arith::RoundingMode::toward_zero:
    return APFloat::rmTowardZero;
  }
  llvm_unreachable("unknown rounding mode");
}

/// Defines the ops for which a detour through `double` could matter.
static ScalarFunction getExactFunction(OpResult result) {
  Operation *op = result.getOwner();
  Type from = op->getOperand(0).getType();
  Type to = result.getType();
  auto test = [=](llvm::FPClassTest classes) {
    return gives([=](Operands x) {
      return APInt(1, (decode(x[0], from).classify() & classes) != 0);
    });
  };
  auto resize = [=](llvm::RoundingMode rounding) -> ScalarFunction {
    return [=](Operands x) {
      APFloat value = decode(x[0], from);
      bool losesInfo = false;
      value.convert(cast<FloatType>(to).getFloatSemantics(), rounding,
                    &losesInfo);
      return value.bitcastToAPInt();
    };
  };
  return Switch(op)
      .Case([=](arith::CmpFOp compare) {
        return [=, predicate = compare.getPredicate()](Operands x) {
          return APInt(1,
                       arith::applyCmpPredicate(predicate, decode(x[0], from),
                                                decode(x[1], from)));
        };
      })
      .Case<math::IsFiniteOp>(test(llvm::fcFinite))
      .Case<math::IsInfOp>(test(llvm::fcInf))
      .Case<math::IsNaNOp>(test(llvm::fcNan))
      .Case<math::IsNormalOp>(test(llvm::fcNormal))
      .Case<math::FmaOp>(gives([=](Operands x) {
        APFloat value = decode(x[0], to);
        value.fusedMultiplyAdd(decode(x[1], to), decode(x[2], to),
                               APFloat::rmNearestTiesToEven);
        return value.bitcastToAPInt();
      }))
      .Case<math::ClampFOp>(gives([=](Operands x) {
        APFloat capped = llvm::minimum(decode(x[0], to), decode(x[2], to));
        return llvm::maximum(capped, decode(x[1], to)).bitcastToAPInt();
      }))
      .Case([=](arith::ExtFOp) { return resize(APFloat::rmNearestTiesToEven); })
      .Case([=](arith::TruncFOp narrow) {
        return resize(getRoundingMode(narrow));
      })
      .Case<arith::SIToFPOp, arith::UIToFPOp>(gives([=](Operands x) {
        APFloat value(cast<FloatType>(to).getFloatSemantics());
        value.convertFromAPInt(x[0], isa<arith::SIToFPOp>(op),
                               APFloat::rmNearestTiesToEven);
        return value.bitcastToAPInt();
      }))
      .Case<arith::FPToSIOp, arith::FPToUIOp>(gives([=](Operands x) {
        return saturate(toReal(x[0], from), to.getIntOrFloatBitWidth(),
                        isa<arith::FPToUIOp>(op));
      }))
      .Default(ScalarFunction());
}

ScalarFunction wf::reference::getScalarFunction(OpResult result) {
  if (auto constant = result.getDefiningOp<arith::ConstantOp>()) {
    auto real = dyn_cast<FloatAttr>(constant.getValue());
    APInt bits = real ? real.getValue().bitcastToAPInt()
                      : cast<IntegerAttr>(constant.getValue()).getValue();
    return [=](Operands) { return bits; };
  }
  for (auto get : {getIntegerFunction, getRealFunction, getExactFunction})
    if (ScalarFunction function = get(result))
      return function;
  return nullptr;
}
