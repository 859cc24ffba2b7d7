//===- ByteConversions.cpp - Floats to and from bytes ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// LLVM has no 8-bit floats, and converts to integers one at a time. A GPU
// rounds, saturates and packs two numbers in one instruction.

#include "Kernels.h"

#include "warpfold/Dialect/MapBuilder.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace mlir::wf;
using namespace mlir::arith;

//===----------------------------------------------------------------------===//
// 8-bit floats on any device
//===----------------------------------------------------------------------===//

static constexpr int64_t kNaNBits = 0x7F, kE5M2InfinityBits = 0x7C;

/// Returns the `f16` that `bits` stand for in `format`, which is exact.
static Value decodeByBits(MapBuilder &b, Value bits, Type format) {
  Type i16 = b.getI16Type();
  auto number = [&](int64_t value) { return b.integer(i16, value); };
  Value wide = ExtSIOp::create(b, i16, bits);
  if (isa<Float8E5M2Type>(format))
    return BitcastOp::create(b, b.getF16Type(),
                             ShLIOp::create(b, wide, number(8)));
  // The exponent lacks its top bit, and its bias is less by 8.
  Value small = BitcastOp::create(
      b, b.getF16Type(),
      AndIOp::create(b, ShLIOp::create(b, wide, number(7)), number(~0x4000)));
  Value isNaN = CmpIOp::create(b, CmpIPredicate::eq,
                               AndIOp::create(b, wide, number(kNaNBits)),
                               number(kNaNBits));
  return SelectOp::create(b, isNaN, b.real(small, NAN),
                          MulFOp::create(b, small, b.real(small, 256)));
}

static Value encodeByBits(MapBuilder &b, Value number, Type format) {
  const auto &from = cast<FloatType>(number.getType()).getFloatSemantics();
  const auto &to = cast<FloatType>(format).getFloatSemantics();
  int width = int(APFloat::getSizeInBits(from));
  int dropped =
      int(APFloat::semanticsPrecision(from) - APFloat::semanticsPrecision(to));
  int least = APFloat::semanticsMinExponent(to);
  Type integer = b.getIntegerType(width);
  auto constant = [&](int64_t value) { return b.integer(integer, value); };
  auto bitsOf = [&](Value real) { return BitcastOp::create(b, integer, real); };

  Value size = math::AbsFOp::create(b, number);
  Value isNaN = CmpFOp::create(b, CmpFPredicate::UNO, size, size);
  // Rounding carries from the fraction into the exponent.
  Value isOdd = AndIOp::create(
      b, ShRUIOp::create(b, bitsOf(size), constant(dropped)), constant(1));
  int64_t rebias = int64_t(least - APFloat::semanticsMinExponent(from))
                   << (APFloat::semanticsPrecision(from) - 1);
  Value normal = ShRUIOp::create(
      b,
      AddIOp::create(b, AddIOp::create(b, bitsOf(size), isOdd),
                     constant(int64_t(llvm::maxUIntN(dropped - 1)) - rebias)),
      constant(dropped));
  // The last place of this is that of a subnormal, so adding it rounds one.
  Value magic = b.real(size, std::ldexp(1.0, least + dropped));
  Value subnormal =
      SubIOp::create(b, bitsOf(AddFOp::create(b, size, magic)), bitsOf(magic));
  Value bits =
      SelectOp::create(b,
                       CmpFOp::create(b, CmpFPredicate::OLT, size,
                                      b.real(size, std::ldexp(1.0, least))),
                       subnormal, normal);

  int64_t tooLarge = isa<Float8E5M2Type>(format) ? kE5M2InfinityBits : kNaNBits;
  bits = SelectOp::create(b, isNaN, constant(kNaNBits),
                          MinUIOp::create(b, bits, constant(tooLarge)));
  Value sign =
      AndIOp::create(b, ShRUIOp::create(b, bitsOf(number), constant(width - 8)),
                     constant(0x80));
  return TruncIOp::create(b, b.getI8Type(), OrIOp::create(b, bits, sign));
}

//===----------------------------------------------------------------------===//
// 8-bit floats by instructions
//===----------------------------------------------------------------------===//

static Value call(MapBuilder &b, Type result, const Twine &name,
                  ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(b, result, b.getStringAttr(name),
                                       operands)
      .getResult(0);
}

static StringRef getPairName(Type format) {
  return isa<Float8E5M2Type>(format) ? "e5m2x2" : "e4m3x2";
}

static Value decodeByInstruction(MapBuilder &b, Value bits, Type format) {
  Type i16 = b.getI16Type();
  int64_t lane = 0;
  Value pair;
  // Neighbours in a vector share their instruction.
  if (auto parts = bits.getDefiningOp<vector::ToElementsOp>();
      parts && parts.getNumResults() % 2 == 0) {
    lane = cast<OpResult>(bits).getResultNumber();
    pair = vector::ExtractOp::create(
        b,
        vector::BitCastOp::create(
            b, VectorType::get(parts.getNumResults() / 2, i16),
            parts.getSource()),
        lane / 2);
  } else {
    pair = ExtUIOp::create(b, i16, bits);
  }
  return vector::ExtractOp::create(
      b,
      call(b, VectorType::get(2, b.getF16Type()),
           "llvm.nvvm." + getPairName(format) + ".to.f16x2.rn", pair),
      lane % 2);
}

/// Returns the `f32` that `op` rounds, if it is first clamped to the finite
/// range of the result, as the instruction does.
static Value findSaturated(TruncFOp op) {
  auto clamp = op ? op.getIn().getDefiningOp<math::ClampFOp>() : nullptr;
  APFloat low(0.0), high(0.0);
  if (!clamp || !isFloat8(op.getType()) || !clamp.getType().isF32() ||
      !matchPattern(clamp.getMin(), m_ConstantFloat(&low)) ||
      !matchPattern(clamp.getMax(), m_ConstantFloat(&high)))
    return {};
  double largest = getLargestFinite(op.getType());
  return low.isExactlyValue(-largest) && high.isExactlyValue(largest)
             ? clamp.getValue()
             : Value();
}

static Value encodePair(MapBuilder &b, Value first, Value second, Type format) {
  return call(b, b.getI16Type(),
              "llvm.nvvm.ff.to." + getPairName(format) + ".rn",
              {second, first});
}

//===----------------------------------------------------------------------===//
// Vectors
//===----------------------------------------------------------------------===//

static constexpr size_t kWordBytes = 4;

/// Gives null unless `bytes` are all saturated 8-bit floats of one format.
static Value packFloats(MapBuilder &b, ValueRange bytes) {
  SmallVector<Value> numbers;
  SmallVector<Type> formats;
  for (Value byte : bytes) {
    auto bits = byte.getDefiningOp<BitcastOp>();
    numbers.push_back(
        bits ? findSaturated(bits.getIn().getDefiningOp<TruncFOp>()) : Value());
    if (!numbers.back())
      return {};
    formats.push_back(bits.getIn().getType());
  }
  if (bytes.size() % 2 != 0 || !llvm::all_equal(formats))
    return {};
  SmallVector<Value> pairs;
  for (size_t i = 0; i < numbers.size(); i += 2)
    pairs.push_back(encodePair(b, numbers[i], numbers[i + 1], formats[i]));
  return vector::FromElementsOp::create(
      b, VectorType::get(std::ssize(pairs), b.getI16Type()), pairs);
}

/// Returns the `f32` that `byte` rounds and saturates, if that is a scaled
/// integer. ptxas would fold a ReLU into the packing, which an H100 rejects.
static Value findRequantized(Value byte) {
  auto convert = byte.getDefiningOp<LLVM::CallIntrinsicOp>();
  auto round = convert && convert.getIntrin() == "llvm.fptoui.sat"
                   ? convert.getOperand(0).getDefiningOp<math::RoundEvenOp>()
                   : nullptr;
  auto sum = round ? round.getOperand().getDefiningOp<math::FmaOp>() : nullptr;
  return sum && sum.getType().isF32() &&
                 isa_and_present<SIToFPOp, SubFOp, UIToFPOp>(
                     sum.getA().getDefiningOp())
             ? sum
             : Value();
}

/// Returns the low half of `rest`, and below it two numbers as unsigned bytes.
static Value prependBytes(MapBuilder &b, Value rest, Value high, Value low) {
  Type i32 = b.getI32Type();
  auto toInteger = [&](Value number) {
    return call(b, i32, "llvm.nvvm.f2i.rn", number);
  };
  return LLVM::InlineAsmOp::create(
             b, i32, ValueRange{toInteger(high), toInteger(low), rest},
             "cvt.pack.sat.u8.s32.b32 $0, $1, $2, $3;", "=r,r,r,r",
             /*has_side_effects=*/false, /*is_align_stack=*/false,
             LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
             /*operand_attrs=*/nullptr)
      .getRes();
}

/// Returns `byte` without any flips of constant bits, and those flips.
static std::pair<Value, APInt> skipFlips(Value byte) {
  APInt all(8, 0), own;
  for (XOrIOp op; (op = byte.getDefiningOp<XOrIOp>()) &&
                  matchPattern(op.getRhs(), m_ConstantInt(&own));
       all ^= own)
    byte = op.getLhs();
  return {byte, all};
}

static Value flipWord(MapBuilder &b, Value word, const APInt &flips) {
  return XOrIOp::create(
      b, word,
      b.integer(b.getI32Type(), APInt::getSplat(32, flips).getSExtValue()));
}

/// Gives null unless `bytes` are all requantized, with the same bits flipped.
static Value packIntegers(MapBuilder &b, ValueRange bytes) {
  SmallVector<Value> numbers;
  SmallVector<APInt> flips;
  for (auto [byte, flip] : llvm::map_range(bytes, skipFlips)) {
    flips.push_back(flip);
    numbers.push_back(findRequantized(byte));
    if (!numbers.back())
      return {};
  }
  if (bytes.size() % kWordBytes != 0 || !llvm::all_equal(flips))
    return {};
  Type i32 = b.getI32Type();

  SmallVector<Value> words;
  for (size_t i = 0; i < numbers.size(); i += kWordBytes) {
    Value high =
        prependBytes(b, b.integer(i32, 0), numbers[i + 3], numbers[i + 2]);
    words.push_back(flipWord(
        b, prependBytes(b, high, numbers[i + 1], numbers[i]), flips[i]));
  }
  return vector::FromElementsOp::create(
      b, VectorType::get(std::ssize(words), i32), words);
}

/// The last place of this float is 1.
static constexpr float kWhole = 0x1p23;

/// Returns the bits of `kWhole + byte`, if the byte comes from a vector.
static Value addToWhole(MapBuilder &b, Value flipped) {
  Type i32 = b.getI32Type();
  auto bits = std::bit_cast<int32_t>(kWhole);
  auto [byte, flips] = skipFlips(flipped);
  auto parts = byte.getDefiningOp<vector::ToElementsOp>();
  if (!parts || parts.getNumResults() % kWordBytes != 0)
    return {};
  auto words =
      VectorType::get(int64_t(parts.getNumResults() / kWordBytes), i32);
  auto [word, lane] =
      std::div(int(cast<OpResult>(byte).getResultNumber()), int(kWordBytes));
  Value source = vector::ExtractOp::create(
      b, vector::BitCastOp::create(b, words, parts.getSource()), word);
  constexpr int64_t kHighBytesOfSecond = 0x7650;
  return call(b, i32, "llvm.nvvm.prmt",
              {flipWord(b, source, flips), b.integer(i32, bits),
               b.integer(i32, kHighBytesOfSecond + lane)});
}

/// A subtraction has twice the rate of a conversion, and can take in that of a
/// zero point.
static void convertBySubtraction(UIToFPOp op) {
  MapBuilder b(op);
  Value bits = op.getIn().getType().isInteger(8) && op.getType().isF32()
                   ? addToWhole(b, op.getIn())
                   : Value();
  if (!bits)
    return;
  Value sum = BitcastOp::create(b, op.getType(), bits);
  for (OpOperand &use : llvm::make_early_inc_range(op->getUses())) {
    auto difference = dyn_cast<SubFOp>(use.getOwner());
    unsigned other = 1 - use.getOperandNumber();
    APFloat zero(0.0F);
    if (difference &&
        matchPattern(difference.getOperand(other), m_ConstantFloat(&zero)) &&
        zero.isInteger() && !zero.isNegative() &&
        zero.convertToFloat() <= kWhole) {
      difference.setOperand(other, b.real(sum, kWhole + zero.convertToFloat()));
      use.set(sum);
    } else {
      use.set(SubFOp::create(b, sum, b.real(sum, kWhole)));
    }
  }
}

void wf::lowerByteConversions(gpu::GPUModuleOp module,
                              const DeviceDescription *gpu) {
  bool hasFloat8 = gpu && gpu->multipliesFloat8();
  auto replace = [](Operation *op, Value value) {
    op->getResult(0).replaceAllUsesWith(value);
    op->erase();
  };
  module.walk([&](vector::FromElementsOp op) {
    if (!gpu || !op.getType().getElementType().isInteger(8))
      return;
    MapBuilder b(op);
    Value packed = packIntegers(b, op.getElements());
    if (!packed && hasFloat8)
      packed = packFloats(b, op.getElements());
    if (packed)
      replace(op, vector::BitCastOp::create(b, op.getType(), packed));
  });
  if (gpu)
    module.walk(convertBySubtraction);
  module.walk([&](TruncFOp op) {
    Type format = op.getType();
    if (!isFloat8(format))
      return;
    MapBuilder b(op);
    Value number = op.getIn(), bits;
    if (Value saturated = hasFloat8 ? findSaturated(op) : Value())
      bits = TruncIOp::create(
          b, b.getI8Type(),
          encodePair(b, saturated, b.real(saturated, 0), format));
    else
      bits = encodeByBits(
          b,
          convertScalarToDtype(b, op.getLoc(), number,
                               getAccumulatorType(number.getType()),
                               /*isUnsignedCast=*/false),
          format);
    replace(op, BitcastOp::create(b, format, bits));
  });
  module.walk([&](ExtFOp op) {
    Type format = op.getIn().getType();
    if (!isFloat8(format))
      return;
    MapBuilder b(op);
    Value bits = b.createOrFold<BitcastOp>(b.getI8Type(), op.getIn());
    Value half =
        (hasFloat8 ? decodeByInstruction : decodeByBits)(b, bits, format);
    replace(op,
            convertScalarToDtype(b, op.getLoc(),
                                 op.getType().isBF16()
                                     ? ExtFOp::create(b, b.getF32Type(), half)
                                     : half,
                                 op.getType(), /*isUnsignedCast=*/false));
  });
}
