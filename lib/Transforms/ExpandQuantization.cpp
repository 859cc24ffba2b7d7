//===- ExpandQuantization.cpp - Quantizing and dequantizing as maps -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "ConstantPool.h"
#include "Utils.h"

#include "warpfold/Dialect/Graph.h"
#include "warpfold/Dialect/MapBuilder.h"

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

/// Returns the one scale of `op`, if it is so moderate that dividing by it in
/// steps can neither overflow nor underflow.
static std::optional<double> findModerateScale(QuantizeOp op) {
  APFloat scale(0.0);
  if (getElementTypeOrSelf(op.getScale()).isF64() ||
      !matchPattern(skipReshapes(op.getScale()), m_ConstantFloat(&scale)))
    return std::nullopt;
  double number = scale.convertToDouble();
  return number > 0x1p-40 && number < 0x1p40 ? std::optional(number)
                                             : std::nullopt;
}

namespace {
/// The reciprocal of a scale, as a sum. Both terms are positive, so a product
/// with them keeps an infinity and the sign of a zero.
struct SplitReciprocal {
  static std::optional<SplitReciprocal> get(float scale, unsigned width);
  Value multiply(MapBuilder &b, Value x) const {
    return math::FmaOp::create(b, x, b.real(x, high),
                               arith::MulFOp::create(b, x, b.real(x, low)));
  }

  float high, low;
};
} // namespace

/// A product may differ from the quotient in its last place, which matters only
/// beside a tie. Gives nothing if it does so for a result of `width` bits.
std::optional<SplitReciprocal> SplitReciprocal::get(float scale,
                                                    unsigned width) {
  float high = std::nextafter(1 / scale, 0.0F);
  auto low = float(1 / double(scale) - high);
  // Each tie is one of these odd numbers, times a power of two.
  for (int tie = 1; tie < 2 << width; tie += 2) {
    float middle = float(tie) * scale;
    for (float x : {std::nextafter(middle, 0.0F), middle,
                    std::nextafter(middle, INFINITY)})
      if (std::fma(x, high, x * low) != x / scale)
        return std::nullopt;
  }
  return SplitReciprocal{high, low};
}

/// What is too large gives the largest if it `saturates`, else infinity or NaN.
static Value roundToFloat8(MapBuilder &b, Value steps, Type format,
                           bool saturates) {
  double largest = getLargestFinite(format);
  if (saturates)
    steps = math::ClampFOp::create(b, steps, b.real(steps, -largest),
                                   b.real(steps, largest));
  return arith::BitcastOp::create(b, b.getI8Type(),
                                  arith::TruncFOp::create(b, format, steps));
}

static Value roundToUnsignedByte(MapBuilder &b, Value steps) {
  return arith::FPToUIOp::create(b, b.getI8Type(),
                                 math::RoundEvenOp::create(b, steps));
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
/// A GPU rounds a float to an unsigned byte in one instruction. So a byte is
/// seen as `(start + sign * steps) ^ flips`, where the first term is unsigned.
/// `start` is even, or it would move the ties.
struct ByteCode {
  static std::optional<ByteCode> get(Value zeroPoint);

  int64_t start, sign, flips;
};

/// A sum of dequantized integers and of constants, perhaps under a ReLU.
struct IntegerSum {
  static std::optional<IntegerSum> match(Value tensor);
  bool add(Value tensor);

  bool hasRelu = false;
  SmallVector<DequantizeOp> integers;
  SmallVector<Value> constants;
};
} // namespace

std::optional<ByteCode> ByteCode::get(Value zeroPoint) {
  Type element = getElementTypeOrSelf(zeroPoint);
  std::optional<int64_t> zero = findZeroPoint(zeroPoint);
  if (!zero || !element.isInteger(8))
    return std::nullopt;
  int64_t least = element.isUnsignedInteger() ? 0 : INT8_MIN;
  int64_t start = *zero - least;
  return start % 2 == 0 ? ByteCode{start, 1, least}
                        : ByteCode{UINT8_MAX - start, -1, ~least};
}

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
  // These flips undo those of a quantization in the same kernel.
  if (std::optional<ByteCode> code = ByteCode::get(op.getZeroPoint())) {
    auto decode = [&](ValueRange x) {
      Value number = arith::UIToFPOp::create(
          b, b.getF32Type(),
          arith::XOrIOp::create(b, x[0],
                                b.integer(b.getI8Type(), code->flips)));
      Value start = b.real(number, double(code->start));
      return code->sign > 0 ? arith::SubFOp::create(b, number, start)
                            : arith::SubFOp::create(b, start, number);
    };
    return b.map(op.getInput(), decode, b.getF32Type());
  }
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
  std::optional<ByteCode> code = ByteCode::get(op.getZeroPoint());
  if (!scale || !sum || !code)
    return {};
  auto divide = [&](Value tensor) {
    return b.map(b.widen(tensor), [&](ValueRange x) {
      return arith::DivFOp::create(b, x[0],
                                   b.real(x[0], *scale * double(code->sign)));
    });
  };
  Value total = ConstantOp::create(
      b, DenseElementsAttr::get(RankedTensorType::get({}, b.getF32Type()),
                                float(code->start)));
  for (Value term : sum->constants)
    total = b.map({total, divide(term)}, [&](ValueRange x) {
      return arith::AddFOp::create(b, x[0], x[1]);
    });
  for (DequantizeOp term : sum->integers)
    total = b.map(
        {getSteps(b, term), divide(term.getScale()), total},
        [&](ValueRange x) { return math::FmaOp::create(b, x[0], x[1], x[2]); });
  auto round = [&](ValueRange x) -> Value {
    Value steps = x[0], start = b.real(steps, double(code->start));
    if (sum->hasRelu && code->sign < 0)
      steps = arith::MinimumFOp::create(b, steps, start);
    else if (sum->hasRelu && code->start != 0)
      steps = arith::MaximumFOp::create(b, steps, start);
    return arith::XOrIOp::create(b, roundToUnsignedByte(b, steps),
                                 b.integer(b.getI8Type(), code->flips));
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
  bool isCentered = findZeroPoint(op.getZeroPoint()) == 0;
  std::optional<SplitReciprocal> reciprocal;
  // An 8-bit float's zero point would move the ties.
  if (std::optional<double> scale = findModerateScale(op);
      scale && (isCentered || !isFloat8(element)))
    reciprocal =
        SplitReciprocal::get(float(*scale), element.getIntOrFloatBitWidth());
  auto round = [&](ValueRange scalars) -> Value {
    Value x = convert(b, scalars[0], op.getInput(), wide);
    Value zero = convert(b, scalars[2], op, wide);
    Value steps = reciprocal
                      ? reciprocal->multiply(b, x)
                      : arith::DivFOp::create(
                            b, x, convert(b, scalars[1], op.getScale(), wide));
    if (isCentered && element.isUnsignedInteger(8))
      return roundToUnsignedByte(b, steps);
    if (!isFloat8(element))
      return roundToInteger(b, steps, zero, element);
    // Unlike a sum with zero, this keeps the sign of a zero.
    if (!isCentered)
      steps = arith::SubFOp::create(
          b, steps, arith::SubFOp::create(b, b.real(zero, 0), zero));
    return roundToFloat8(b, steps, element, !op.getOverflows());
  };
  return b.map(op.getOperands(), round, element);
}

static Value expand(MapBuilder &b, DequantizeOp op) {
  Type element = getElementTypeOrSelf(op);
  bool isWhole = getElementTypeOrSelf(op.getInput()).isInteger();
  Type exact = isWhole ? Type(b.getI32Type()) : b.getF32Type();
  auto scale = [&](ValueRange x) -> Value {
    Value steps = convert(b, x[0], op.getInput(), exact);
    if (findZeroPoint(op.getZeroPoint()) != 0) {
      Value zero = convert(b, x[2], op.getInput(), exact);
      steps = isWhole ? Value(arith::SubIOp::create(b, steps, zero))
                      : Value(arith::SubFOp::create(b, steps, zero));
    }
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
