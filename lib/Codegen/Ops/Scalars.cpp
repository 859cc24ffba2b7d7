//===- Scalars.cpp - Arithmetic on single elements ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/Scalars.h"

#include "warpfold/Dialect/Shapes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::wf;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

Value wf::add(IndexBuilder &builder, Value lhs, Value rhs) {
  if (lhs.getType().isInteger())
    return arith::AddIOp::create(builder, lhs, rhs);
  return arith::AddFOp::create(builder, lhs, rhs);
}

Value wf::multiply(IndexBuilder &builder, Value lhs, Value rhs) {
  if (lhs.getType().isInteger())
    return arith::MulIOp::create(builder, lhs, rhs);
  return arith::MulFOp::create(builder, lhs, rhs);
}

Value wf::multiplyAdd(IndexBuilder &builder, Value lhs, Value rhs,
                      Value addend) {
  if (lhs.getType().isInteger())
    return add(builder, addend, multiply(builder, lhs, rhs));
  return math::FmaOp::create(builder, lhs, rhs, addend);
}

SmallVector<Value> wf::unpack(IndexBuilder &builder, ArrayRef<Value> packed) {
  SmallVector<Value> values;
  for (Value value : packed) {
    if (isa<VectorType>(value.getType()))
      llvm::append_range(
          values, vector::ToElementsOp::create(builder, value).getResults());
    else
      values.push_back(value);
  }
  return values;
}

Value wf::invertCount(IndexBuilder &builder, Value count) {
  Value one = builder.real(count.getType(), 1);
  if (!count.getType().isF32())
    return arith::DivFOp::create(builder, one, count);
  // One step of Newton's method makes the quick estimate correctly rounded.
  Value estimate =
      arith::DivFOp::create(builder, one, count, arith::FastMathFlags::afn);
  Value error = multiplyAdd(builder, arith::NegFOp::create(builder, count),
                            estimate, one);
  return multiplyAdd(builder, estimate, error, estimate);
}

static Value resizeFloat(IndexBuilder &builder, Value value, Type type) {
  if (value.getType() == type)
    return value;
  Type f32 = builder.getF32Type();
  if (value.getType() != f32 && type != f32)
    value = resizeFloat(builder, value, f32);
  return convertScalarToDtype(builder, builder.getLoc(), value, type,
                              /*isUnsignedCast=*/false);
}

static Value saturateToInteger(IndexBuilder &builder, Value value, Type type,
                               bool isUnsigned) {
  value = resizeFloat(builder, value, getAccumulatorType(value.getType()));
  return LLVM::CallIntrinsicOp::create(
             builder, type,
             builder.getStringAttr(isUnsigned ? "llvm.fptoui.sat"
                                              : "llvm.fptosi.sat"),
             value)
      .getResult(0);
}

Value wf::convert(IndexBuilder &builder, Value value, Type from, Type to) {
  if (from == to)
    return value;
  Type scalar = getScalarType(to);
  if (to.isInteger(1)) {
    Value zero = builder.zero(value.getType());
    if (from.isInteger())
      return arith::CmpIOp::create(builder, CmpIPredicate::ne, value, zero);
    return arith::CmpFOp::create(builder, CmpFPredicate::UNE, value, zero);
  }
  if (!from.isInteger())
    return to.isInteger() ? saturateToInteger(builder, value, scalar,
                                              to.isUnsignedInteger())
                          : resizeFloat(builder, value, to);

  bool isUnsigned = from.isUnsignedInteger() || from.isInteger(1);
  value = convertScalarToDtype(builder, builder.getLoc(), value,
                               getAccumulatorType(scalar), isUnsigned);
  return to.isInteger() ? value : resizeFloat(builder, value, to);
}

/// Widens a `bf16` that is part of a vector in one instruction, where `ptxas`
/// would first unpack it.
static Value widenInPlace(IndexBuilder &builder, Value vector, unsigned lane) {
  Type i32 = builder.getI32Type();
  int64_t count = cast<VectorType>(vector.getType()).getNumElements();
  Value word = vector::ExtractOp::create(
      builder,
      vector::BitCastOp::create(builder, VectorType::get(count / 2, i32),
                                vector),
      int64_t(lane / 2));
  if (lane % 2 == 0)
    word = arith::ShLIOp::create(builder, word, builder.integer(i32, 16));
  else
    word =
        arith::AndIOp::create(builder, word, builder.integer(i32, 0xFFFF0000));
  return arith::BitcastOp::create(builder, builder.getF32Type(), word);
}

Value wf::widen(IndexBuilder &builder, Value value) {
  Type element = value.getType();
  if (auto parts = value.getDefiningOp<vector::ToElementsOp>();
      parts && element.isBF16() && parts.getNumResults() % 2 == 0)
    return widenInPlace(builder, parts.getSource(),
                        cast<OpResult>(value).getResultNumber());
  return convert(builder, value, element, getAccumulatorType(element));
}

SmallVector<Value> wf::roundInPairs(IndexBuilder &builder,
                                    ArrayRef<Value> values, Type element) {
  Type wide = getAccumulatorType(element);
  if (element == wide)
    return llvm::to_vector(values);
  SmallVector<Value> packed;
  for (; values.size() > 1; values = values.drop_front(2))
    packed.push_back(arith::TruncFOp::create(
        builder, VectorType::get(2, element),
        vector::FromElementsOp::create(builder, VectorType::get(2, wide),
                                       values.take_front(2))));
  for (Value value : values)
    packed.push_back(convert(builder, value, wide, element));
  return unpack(builder, packed);
}

static Operation *cloneWith(IndexBuilder &builder, Operation *op,
                            ValueRange operands) {
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  // Under any other flag, the result would depend on the code around it.
  if (auto inexact = dyn_cast<arith::ArithFastMathInterface>(copy))
    if (arith::FastMathFlagsAttr flags = inexact.getFastMathFlagsAttr())
      copy->setAttr(inexact.getFastMathAttrName(),
                    builder.getAttr<arith::FastMathFlagsAttr>(
                        flags.getValue() & arith::FastMathFlags::afn));
  return copy;
}

/// These fold, so that a constant divisor or shift stays a constant.
static Value compare(IndexBuilder &builder, CmpIPredicate predicate, Value lhs,
                     int64_t rhs) {
  return builder.createOrFold<arith::CmpIOp>(
      predicate, lhs, builder.integer(lhs.getType(), rhs));
}

static Value choose(IndexBuilder &builder, Value condition, Value holds,
                    Value otherwise) {
  return builder.createOrFold<arith::SelectOp>(condition, holds, otherwise);
}

static Value emitDivision(IndexBuilder &builder, Operation *op, Value dividend,
                          Value divisor) {
  Value zero = builder.integer(divisor.getType(), 0);
  Value one = builder.integer(divisor.getType(), 1);
  bool isRemainder = isa<arith::RemSIOp, arith::RemUIOp>(op);
  Value byZero = compare(builder, CmpIPredicate::eq, divisor, 0);
  Value numerator = dividend;
  if (!isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op)) {
    // x / -1 is -x / 1, which wraps.
    Value byMinusOne = compare(builder, CmpIPredicate::eq, divisor, -1);
    numerator =
        choose(builder, byMinusOne,
               arith::SubIOp::create(builder, zero, dividend), dividend);
    divisor = choose(builder, byMinusOne, one, divisor);
  }
  divisor = choose(builder, byZero, one, divisor);
  return choose(builder, byZero, isRemainder ? dividend : zero,
                cloneWith(builder, op, {numerator, divisor})->getResult(0));
}

static Value emitShift(IndexBuilder &builder, Operation *op, Value value,
                       Value amount) {
  Type type = value.getType();
  int64_t last = type.getIntOrFloatBitWidth() - 1;
  Value tooFar = compare(builder, CmpIPredicate::ugt, amount, last);
  amount = choose(builder, tooFar, builder.integer(type, last), amount);
  Value shifted = cloneWith(builder, op, {value, amount})->getResult(0);
  if (isa<arith::ShRSIOp>(op))
    return shifted;
  return choose(builder, tooFar, builder.integer(type, 0), shifted);
}

SmallVector<Value, 2> wf::emitTotal(IndexBuilder &builder, Operation *op,
                                    ValueRange operands) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return {builder.constant(constant.getValue())};
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
          arith::FloorDivSIOp, arith::CeilDivSIOp, arith::CeilDivUIOp>(op))
    return {emitDivision(builder, op, operands[0], operands[1])};
  if (isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op))
    return {emitShift(builder, op, operands[0], operands[1])};
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return {saturateToInteger(builder, operands[0], op->getResultTypes()[0],
                              isa<arith::FPToUIOp>(op))};
  if (Type type = op->getResultTypes()[0];
      isa<math::RsqrtOp>(op) && getAccumulatorType(type) != type) {
    // The root and the division would otherwise each round to 16 bits.
    Value wide = resizeFloat(builder, operands[0], getAccumulatorType(type));
    return {resizeFloat(builder, math::RsqrtOp::create(builder, wide), type)};
  }
  return cloneWith(builder, op, operands)->getResults();
}
