//===- ExpandQuantization.cpp - Quantizing and dequantizing as maps -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "ConstantPool.h"
#include "Float8.h"
#include "Utils.h"

#include "warpfold/Dialect/Graph.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

namespace mlir::wf {
#define GEN_PASS_DEF_EXPANDQUANTIZATIONPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

/// `scalar` is an element of `tensor`, whose type says whether it has a sign.
static Value convert(MapBuilder &b, Value scalar, Value tensor, Type type) {
  Type from = getElementTypeOrSelf(tensor);
  return convertScalarToDtype(
      b, b.getLoc(), isFloat8(from) ? decodeFloat8(b, scalar, from) : scalar,
      type, from.isUnsignedInteger());
}

/// Returns the one scale of `op`, if it is so moderate that no step of
/// `divideByConstant` can overflow or underflow.
static std::optional<double> findModerateScale(QuantizeOp op) {
  APFloat scale(0.0);
  if (getElementTypeOrSelf(op.getScale()).isF64() ||
      !matchPattern(skipReshapes(op.getScale()), m_ConstantFloat(&scale)))
    return std::nullopt;
  double number = scale.convertToDouble();
  return number > 0x1p-40 && number < 0x1p40 ? std::optional(number)
                                             : std::nullopt;
}

/// A product with the reciprocal, corrected by its exact remainder, is the
/// correctly rounded quotient (Brisebarre, Muller and Raina, 2004). A quotient
/// past 2^24 is cut to that, and one far below zero may be NaN.
static Value divideByConstant(MapBuilder &b, Value x, double divisor) {
  x = arith::MinimumFOp::create(b, x, b.real(x, divisor * 0x1p24));
  Value reciprocal = b.real(x, 1 / float(divisor));
  Value guess = arith::MulFOp::create(b, x, reciprocal);
  Value remainder = math::FmaOp::create(b, guess, b.real(x, -divisor), x);
  return math::FmaOp::create(b, remainder, reciprocal, guess);
}

/// `zero` is a float too. GPUs convert floats to integers slowly, so this adds
/// a number whose last place is 1, which leaves the integer in the low bits.
static Value roundToInteger(MapBuilder &b, Value steps, Value zero,
                            Type element) {
  unsigned width = element.getIntOrFloatBitWidth();
  double least = element.isUnsignedInteger() ? 0 : double(llvm::minIntN(width));
  auto getBound = [&](double end) {
    return arith::SubFOp::create(b, b.real(steps, end), zero);
  };
  steps = arith::MinNumFOp::create(
      b, arith::MaxNumFOp::create(b, steps, getBound(least)),
      getBound(least + double(llvm::maxUIntN(width))));
  auto type = cast<FloatType>(steps.getType());
  Value shift =
      b.real(steps, std::ldexp(1.5, int(type.getFPMantissaWidth()) - 1));
  // Added before the rounding, an odd zero point would move the ties.
  Value sum =
      arith::AddFOp::create(b, arith::AddFOp::create(b, steps, shift), zero);
  return arith::TruncIOp::create(
      b, getScalarType(element),
      arith::BitcastOp::create(b, b.getIntegerType(type.getWidth()), sum));
}

//===----------------------------------------------------------------------===//
// From integers to integers
//===----------------------------------------------------------------------===//

namespace {
/// A sum of dequantized integers and of constants, perhaps under a ReLU.
struct IntegerSum {
  static std::optional<IntegerSum> match(Value tensor);
  bool add(Value tensor);

  bool hasRelu = false;
  SmallVector<DequantizeOp> integers;
  SmallVector<Value> constants;
};
} // namespace

std::optional<IntegerSum> IntegerSum::match(Value tensor) {
  IntegerSum sum;
  auto relu = matchMap<arith::MaximumFOp>(tensor);
  sum.hasRelu = relu && matchPattern(relu.getRhs(), m_PosZeroFloat());
  if (!getElementTypeOrSelf(tensor).isF32() ||
      !sum.add(sum.hasRelu ? tensor.getDefiningOp()->getOperand(0) : tensor) ||
      sum.integers.empty())
    return std::nullopt;
  return sum;
}

bool IntegerSum::add(Value tensor) {
  if (followsFromConstants(tensor)) {
    constants.push_back(tensor);
    return true;
  }
  if (auto integer = tensor.getDefiningOp<DequantizeOp>()) {
    integers.push_back(integer);
    return getElementTypeOrSelf(integer.getInput()).isInteger() &&
           followsFromConstants(integer.getScale());
  }
  Operation *op = tensor.getDefiningOp();
  return matchMap<arith::AddFOp>(tensor) && op->getNumOperands() == 2 &&
         tensor.hasOneUse() && add(op->getOperand(0)) && add(op->getOperand(1));
}

/// Gives the integers of a tensor, less their zero point, as floats.
static Value getSteps(MapBuilder &b, DequantizeOp op) {
  auto subtract = [&](ValueRange x) {
    return arith::SIToFPOp::create(
        b, b.getF32Type(),
        arith::SubIOp::create(b,
                              convert(b, x[0], op.getInput(), b.getI32Type()),
                              convert(b, x[1], op.getInput(), b.getI32Type())));
  };
  return b.map({op.getInput(), op.getZeroPoint()}, subtract, b.getF32Type());
}

/// The scale of `op` folds into those of the terms, which then take one
/// multiply-add each. Returns null unless `op` quantizes such a sum to bytes.
static Value requantize(MapBuilder &b, QuantizeOp op) {
  Type element = getElementTypeOrSelf(op);
  std::optional<double> scale = findModerateScale(op);
  std::optional<IntegerSum> sum = IntegerSum::match(op.getInput());
  std::optional<int64_t> known = findZeroPoint(op.getZeroPoint());
  if (!scale || !sum || !known || !element.isInteger(8))
    return {};
  auto divide = [&](Value tensor) {
    return b.map(b.widen(tensor), [&](ValueRange x) {
      return arith::DivFOp::create(b, x[0], b.real(x[0], *scale));
    });
  };
  // Added before the rounding, an odd zero point would move the ties.
  int64_t zero = *known;
  auto early = double(zero - zero % 2);
  Value total = ConstantOp::create(
      b, DenseElementsAttr::get(RankedTensorType::get({}, b.getF32Type()),
                                float(early)));
  for (Value term : sum->constants)
    total = b.map({total, divide(term)}, [&](ValueRange x) {
      return arith::AddFOp::create(b, x[0], x[1]);
    });
  for (DequantizeOp term : sum->integers)
    total = b.map(
        {getSteps(b, term), divide(term.getScale()), total},
        [&](ValueRange x) { return math::FmaOp::create(b, x[0], x[1], x[2]); });
  auto round = [&](ValueRange x) -> Value {
    Value steps = x[0];
    if (sum->hasRelu)
      steps = arith::MaximumFOp::create(b, steps, b.real(steps, early));
    if (zero % 2 != 0)
      return roundToInteger(b, steps, b.real(steps, double(zero % 2)), element);
    steps = math::RoundEvenOp::create(b, steps);
    if (element.isUnsignedInteger())
      return arith::FPToUIOp::create(b, b.getI8Type(), steps);
    return arith::FPToSIOp::create(b, b.getI8Type(), steps);
  };
  return b.map(total, round, element);
}

//===----------------------------------------------------------------------===//
// The pass
//===----------------------------------------------------------------------===//

static Value expand(MapBuilder &b, QuantizeOp op) {
  if (Value bytes = requantize(b, op))
    return bytes;
  Type element = getElementTypeOrSelf(op);
  Type wide = getAccumulatorType(getElementTypeOrSelf(op.getInput()));
  std::optional<double> known = findModerateScale(op);
  auto round = [&](ValueRange scalars) -> Value {
    Value x = convert(b, scalars[0], op.getInput(), wide);
    Value zero = convert(b, scalars[2], op, wide), steps;
    if (!known)
      steps = arith::DivFOp::create(
          b, x, convert(b, scalars[1], op.getScale(), wide));
    else if (isFloat8(element))
      steps = math::CopySignOp::create(
          b, divideByConstant(b, math::AbsFOp::create(b, x), *known), x);
    else
      steps = divideByConstant(b, x, *known);
    if (!isFloat8(element))
      return roundToInteger(b, steps, zero, element);
    // Unlike a sum with zero, this keeps the sign of a zero.
    steps = arith::SubFOp::create(
        b, steps, arith::SubFOp::create(b, b.real(zero, 0), zero));
    return encodeFloat8(b, steps, element, !op.getOverflows());
  };
  return b.map(op.getOperands(), round, element);
}

static Value expand(MapBuilder &b, DequantizeOp op) {
  Type element = getElementTypeOrSelf(op);
  bool isWhole = getElementTypeOrSelf(op.getInput()).isInteger();
  Type exact = isWhole ? Type(b.getI32Type()) : b.getF32Type();
  auto scale = [&](ValueRange x) -> Value {
    Value steps = convert(b, x[0], op.getInput(), exact);
    Value zero = convert(b, x[2], op.getInput(), exact);
    steps = isWhole ? Value(arith::SubIOp::create(b, steps, zero))
                    : Value(arith::SubFOp::create(b, steps, zero));
    if (element.isInteger())
      return arith::MulIOp::create(b, steps, x[1]);
    Type wide = getAccumulatorType(element);
    return convert(b,
                   arith::MulFOp::create(b, convert(b, steps, op, wide),
                                         convert(b, x[1], op, wide)),
                   op, element);
  };
  return b.map(op.getOperands(), scale, element);
}

namespace {
struct ExpandQuantizationPass
    : wf::impl::ExpandQuantizationPassBase<ExpandQuantizationPass> {
  void runOnOperation() override {
    // A quantization looks at the dequantizations before it.
    for (Operation *op : llvm::to_vector(
             llvm::make_pointer_range(llvm::reverse(getOperation().front()))))
      TypeSwitch<Operation *>(op).Case<DequantizeOp, QuantizeOp>(
          [](auto typed) {
            MapBuilder builder(typed);
            typed.replaceAllUsesWith(expand(builder, typed));
            typed.erase();
          });
  }
};
} // namespace
