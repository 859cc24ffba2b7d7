//===- ExprTable.cpp - A module's table of expressions --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ExprTable.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using wf::ExprTable;

ExprTable::Id ExprTable::intern(Op op, Id lhs, Id rhs, int64_t value) {
  auto [entry, isNew] = ids.try_emplace({op, lhs, rhs, value}, nodes.size());
  if (isNew)
    nodes.emplace_back(op, lhs, rhs, value);
  return entry->second;
}

std::optional<int64_t> ExprTable::getValueIfConstant(Id id) const {
  if (nodes[id].op() != Op::Constant)
    return std::nullopt;
  return nodes[id].value();
}

/// Folds what sizes and strides are made of. The runtime evaluates the rest.
static std::optional<int64_t> fold(ExprTable::Op op, int64_t lhs, int64_t rhs) {
  switch (op) {
  case ExprTable::Op::Add:
    return llvm::checkedAdd(lhs, rhs);
  case ExprTable::Op::Sub:
    return llvm::checkedSub(lhs, rhs);
  case ExprTable::Op::Mul:
    return llvm::checkedMul(lhs, rhs);
  case ExprTable::Op::Min:
    return std::min(lhs, rhs);
  case ExprTable::Op::Max:
    return std::max(lhs, rhs);
  default:
    return std::nullopt;
  }
}

ExprTable::Id ExprTable::get(Op op, Id lhs, Id rhs) {
  std::optional<int64_t> x = getValueIfConstant(lhs);
  std::optional<int64_t> y = getValueIfConstant(rhs);
  if (std::optional<int64_t> value = x && y ? fold(op, *x, *y) : std::nullopt)
    return getConstant(*value);
  return intern(op, lhs, rhs, 0);
}

ExprTable::Id ExprTable::addSymbol(AffineExpr dimension, int64_t multipleOf) {
  Id whole = intern(Op::Symbol, 0, 0, std::ssize(multiples));
  dimensions[dimension] = whole;
  return multiples.emplace_back(
      multipleOf == 1 ? whole
                      : get(Op::FloorDiv, whole, getConstant(multipleOf)));
}

ExprTable::Id ExprTable::get(AffineExpr expr) {
  if (auto known = dimensions.find(expr); known != dimensions.end())
    return known->second;
  auto getBinary = [&](Op op) {
    auto binary = cast<AffineBinaryOpExpr>(expr);
    Id lhs = get(binary.getLHS());
    return get(op, lhs, get(binary.getRHS()));
  };
  switch (expr.getKind()) {
  case AffineExprKind::Constant:
    return getConstant(cast<AffineConstantExpr>(expr).getValue());
  case AffineExprKind::SymbolId:
    return multiples[cast<AffineSymbolExpr>(expr).getPosition()];
  case AffineExprKind::Add:
    return getBinary(Op::Add);
  case AffineExprKind::Mul:
    return getBinary(Op::Mul);
  case AffineExprKind::Mod:
    return getBinary(Op::Mod);
  case AffineExprKind::FloorDiv:
    return getBinary(Op::FloorDiv);
  case AffineExprKind::CeilDiv:
    return getBinary(Op::CeilDiv);
  case AffineExprKind::DimId:
    break;
  }
  llvm_unreachable("expected an expression of symbols");
}

static std::optional<ExprTable::Op> getBinaryOp(Operation *op) {
  using enum ExprTable::Op;
  using namespace arith;
  auto gives = [](ExprTable::Op kind) {
    return [=](Operation *) { return kind; };
  };
  return TypeSwitch<Operation *, std::optional<ExprTable::Op>>(op)
      .Case<AddIOp>(gives(Add))
      .Case<SubIOp>(gives(Sub))
      .Case<MulIOp>(gives(Mul))
      .Case<FloorDivSIOp, DivSIOp, DivUIOp>(gives(FloorDiv))
      .Case<CeilDivSIOp, CeilDivUIOp>(gives(CeilDiv))
      .Case<RemSIOp, RemUIOp>(gives(Mod))
      .Case<MinSIOp, MinUIOp>(gives(Min))
      .Case<MaxSIOp, MaxUIOp>(gives(Max))
      .Case<ShLIOp>(gives(ShiftLeft))
      .Case<ShRSIOp, ShRUIOp>(gives(ShiftRight))
      .Default(std::nullopt);
}

/// Recognises `(a << 64) / b` in 128 bits, cut to 64.
LogicalResult ExprTable::defineFraction(Value result) {
  using matchers::m_Any;
  Value a, b;
  APInt shift;
  auto numerator = m_Op<arith::ShLIOp>(m_Op<arith::ExtUIOp>(m_Any(&a)),
                                       m_ConstantInt(&shift));
  auto quotient =
      m_Op<arith::DivUIOp>(numerator, m_Op<arith::ExtUIOp>(m_Any(&b)));
  if (!result.getType().isInteger(64) ||
      !matchPattern(result, m_Op<arith::TruncIOp>(quotient)) || shift != 64 ||
      !contains(a) || !contains(b))
    return failure();
  define(result, get(Op::Fraction, get(a), get(b)));
  return success();
}

LogicalResult ExprTable::define(Operation *op) {
  if (op->getNumResults() != 1)
    return failure();
  Value result = op->getResult(0);
  Type type = result.getType();
  // These wait for the op that narrows them.
  if (type.isInteger(128))
    return success(isa<arith::ArithDialect>(op->getDialect()));
  if (!llvm::all_of(op->getOperands(), [&](Value v) { return contains(v); }))
    return defineFraction(result);
  if (!type.isIndex() && !type.isInteger(64) && !type.isInteger(32))
    return failure();

  if (APInt value; matchPattern(result, m_ConstantInt(&value)))
    define(result, getConstant(value.getSExtValue()));
  else if (isa<arith::IndexCastOp, arith::IndexCastUIOp, arith::ExtSIOp,
               arith::ExtUIOp, arith::TruncIOp>(op))
    define(result, get(op->getOperand(0)));
  else if (isa<math::CountLeadingZerosOp>(op) && type.isInteger(64))
    define(result, get(Op::LeadingZeros, get(op->getOperand(0)), 0));
  else if (std::optional<Op> binary = getBinaryOp(op))
    define(result,
           get(*binary, get(op->getOperand(0)), get(op->getOperand(1))));
  else
    return failure();
  return success();
}
