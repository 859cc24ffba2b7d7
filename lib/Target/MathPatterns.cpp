//===- MathPatterns.cpp - Math that upstream lowers otherwise -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/FloatingPointMode.h"

using namespace mlir;

template <typename... Ops>
static bool hasRoot(const RewritePattern &pattern) {
  std::optional<OperationName> root = pattern.getRootKind();
  return root && ((root->getTypeID() == TypeID::get<Ops>()) || ...);
}

/// Removes the library calls for ops that LLVM computes exactly by itself.
static void eraseNeedlessCalls(RewritePatternSet &patterns) {
  llvm::erase_if(patterns.getNativePatterns(), [](const auto &pattern) {
    return hasRoot<arith::MaxNumFOp, arith::MinNumFOp, math::AbsFOp,
                   math::AbsIOp, math::CeilOp, math::CopySignOp, math::FloorOp,
                   math::FmaOp, math::IsFiniteOp, math::IsInfOp, math::IsNaNOp,
                   math::RoundEvenOp, math::RoundOp, math::RsqrtOp,
                   math::SqrtOp, math::TruncOp>(*pattern);
  });
}

template <typename Op, llvm::FPClassTest classes>
static LogicalResult lowerClassTest(Op op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<LLVM::IsFPClass>(op, op.getType(),
                                               op.getOperand(), classes);
  return success();
}

/// Upstream's expansion in MLIR 22 swaps the bounds.
static LogicalResult expandClamp(math::ClampFOp op, PatternRewriter &rewriter) {
  Value capped = arith::MinimumFOp::create(rewriter, op.getLoc(), op.getValue(),
                                           op.getMax());
  rewriter.replaceOpWithNewOp<arith::MaximumFOp>(op, capped, op.getMin());
  return success();
}

/// Both libraries take only a 32-bit exponent.
static LogicalResult resizeExponent(math::FPowIOp op,
                                    PatternRewriter &rewriter) {
  Value base = op.getLhs(), exponent = op.getRhs();
  if (!exponent.getType().isInteger() || exponent.getType().isInteger(32))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  if (exponent.getType().getIntOrFloatBitWidth() < 32) {
    exponent = arith::ExtSIOp::create(b, b.getI32Type(), exponent);
    rewriter.modifyOpInPlace(op, [&] { op.getRhsMutable().set(exponent); });
    return success();
  }
  Type f64 = b.getF64Type();
  if (op.getType() != f64)
    base = arith::ExtFOp::create(b, f64, base);
  Value power =
      math::PowFOp::create(b, base, arith::SIToFPOp::create(b, f64, exponent));
  if (op.getType() != f64)
    power = arith::TruncFOp::create(b, op.getType(), power);
  rewriter.replaceOp(op, power);
  return success();
}

/// Squares and multiplies. A negative power truncates towards zero, and is zero
/// for a base of zero.
static LogicalResult expandIntegerPower(math::IPowIOp op,
                                        PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Type type = op.getType();
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(type));
  Value one = arith::ConstantOp::create(b, b.getOneAttr(type));
  auto select = [&](arith::CmpIPredicate predicate, Value lhs, Value rhs,
                    Value ifTrue, Value ifFalse) -> Value {
    return arith::SelectOp::create(
        b, arith::CmpIOp::create(b, predicate, lhs, rhs), ifTrue, ifFalse);
  };

  Value result = one, square = op.getLhs(), bits = op.getRhs();
  for (unsigned i = getElementTypeOrSelf(type).getIntOrFloatBitWidth(); i--;) {
    Value bit = arith::AndIOp::create(b, bits, one);
    Value product = arith::MulIOp::create(b, result, square);
    result = select(arith::CmpIPredicate::eq, bit, one, product, result);
    square = arith::MulIOp::create(b, square, square);
    bits = arith::ShRUIOp::create(b, bits, one);
  }
  Value magnitude = math::AbsIOp::create(b, op.getLhs());
  Value fraction =
      select(arith::CmpIPredicate::eq, magnitude, one, result, zero);
  rewriter.replaceOp(op, select(arith::CmpIPredicate::slt, op.getRhs(), zero,
                                fraction, result));
  return success();
}

template <typename Op>
static bool isApproximateF32(Op op) {
  return op.getType().isF32() &&
         bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::afn);
}

/// Takes half the instructions of the library's `erf`, which bound the kernel
/// of a product and its GELU. The error is under 7e-5 * (result + 1e-4).
static LogicalResult approximateErfc(math::ErfcOp op,
                                     PatternRewriter &rewriter) {
  if (!isApproximateF32(op))
    return failure();
  // A minimax fit of log2(erfc(t)) / t, from the highest power down. It falls
  // without end, so no argument needs clamping.
  constexpr float kCoefficients[] = {-0.0020174603F, 0.024748463F, -0.13998671F,
                                     -0.92461199F, -1.6265627F};
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto number = [&](float value) -> Value {
    return arith::ConstantOp::create(b, b.getF32FloatAttr(value));
  };
  // A moderate constant factor, such as a GELU's, goes into the coefficients.
  Value x = op.getOperand();
  double factor = 1;
  APFloat constant(0.0F);
  if (auto product = x.getDefiningOp<arith::MulFOp>();
      product && matchPattern(product.getRhs(), m_ConstantFloat(&constant)) &&
      std::abs(ilogb(constant) + 0.5) < 4)
    std::tie(x, factor) =
        std::pair(product.getLhs(), constant.convertToDouble());
  Value t = math::AbsFOp::create(b, x), sum;
  for (auto [i, coefficient] : llvm::enumerate(kCoefficients)) {
    Value term =
        number(float(coefficient *
                     std::pow(std::abs(factor), std::size(kCoefficients) - i)));
    sum = sum ? math::FmaOp::create(b, sum, t, term) : term;
  }
  Value tail = math::Exp2Op::create(b, arith::MulFOp::create(b, sum, t),
                                    arith::FastMathFlags::afn);
  Value isNegative = arith::CmpFOp::create(
      b, factor > 0 ? arith::CmpFPredicate::OLT : arith::CmpFPredicate::OGT, x,
      number(0));
  rewriter.replaceOpWithNewOp<arith::SelectOp>(
      op, isNegative, arith::SubFOp::create(b, number(2), tail), tail);
  return success();
}

/// The library spends three more instructions on subnormal results.
static LogicalResult approximateExp2(math::Exp2Op op,
                                     PatternRewriter &rewriter) {
  if (!isApproximateF32(op))
    return failure();
  rewriter.replaceOpWithNewOp<LLVM::CallIntrinsicOp>(
      op, op.getType(), rewriter.getStringAttr("llvm.nvvm.ex2.approx.ftz"),
      op->getOperands());
  return success();
}

static LogicalResult approximateExp(math::ExpOp op, PatternRewriter &rewriter) {
  if (!isApproximateF32(op))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value log2e =
      arith::ConstantOp::create(b, b.getF32FloatAttr(llvm::numbers::log2ef));
  rewriter.replaceOpWithNewOp<math::Exp2Op>(
      op, arith::MulFOp::create(b, op.getOperand(), log2e), op.getFastmath());
  return success();
}

/// A sum with 1, as in a sigmoid, is never subnormal. Its reciprocal therefore
/// needs none of the three instructions that scale a divisor.
static LogicalResult approximateDivision(arith::DivFOp op,
                                         PatternRewriter &rewriter) {
  auto sum = op.getRhs().getDefiningOp<arith::AddFOp>();
  if (!isApproximateF32(op) || !sum ||
      llvm::none_of(sum->getOperands(), [](Value term) {
        return matchPattern(term, m_OneFloat());
      }))
    return failure();
  auto reciprocal = LLVM::CallIntrinsicOp::create(
      rewriter, op.getLoc(), op.getType(),
      rewriter.getStringAttr("llvm.nvvm.rcp.approx.ftz.f"), op.getRhs());
  rewriter.replaceOpWithNewOp<arith::MulFOp>(op, op.getLhs(),
                                             reciprocal.getResult(0));
  return success();
}

void wf::populateMathPatterns(RewritePatternSet &patterns) {
  eraseNeedlessCalls(patterns);
  patterns.add(lowerClassTest<math::IsInfOp, llvm::fcInf>);
  patterns.add(lowerClassTest<math::IsNormalOp, llvm::fcNormal>);
  patterns.add(expandIntegerPower);
  patterns.add(resizeExponent, kLibraryBenefit + 1);
  patterns.add(approximateErfc, kLibraryBenefit + 1);
  patterns.add(expandClamp);
}

void wf::populateNVVMMathPatterns(RewritePatternSet &patterns) {
  patterns.add(approximateDivision, kLibraryBenefit + 1);
  patterns.add(approximateExp, kLibraryBenefit + 1);
  patterns.add(approximateExp2, kLibraryBenefit + 1);
}
