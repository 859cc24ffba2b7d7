//===- ExpandRandom.cpp - Random fills as maps of positions ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "Utils.h"

#include "warpfold/Dialect/MapBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

namespace mlir::wf {
#define GEN_PASS_DEF_EXPANDRANDOMPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

namespace {
/// Builds the scalar code of one draw.
class DrawBuilder {
public:
  /// `number` says which draw of the stream.
  DrawBuilder(MapBuilder &builder, RandomOp op, Value number)
      : builder(builder), op(op), number(number) {}

  Value build(Value seed);

private:
  template <typename Op, typename... Arguments>
  Value make(Arguments... arguments) {
    return Op::create(builder, arguments...);
  }

  /// Returns a constant of the type of `like`.
  Value integer(Value like, uint64_t value) {
    auto type = cast<IntegerType>(like.getType());
    return make<arith::ConstantOp>(
        builder.getIntegerAttr(type, APInt(type.getWidth(), value)));
  }

  Value shiftRight(Value value, unsigned bits) {
    return make<arith::ShRUIOp>(value, integer(value, bits));
  }

  std::array<Value, 2> split(Value wide);
  Value join(Value low, Value high);
  /// Chooses by one bit of the draw's number.
  Value choose(unsigned bit, Value ifClear, Value ifSet);
  std::array<Value, 4> philox(Value counter, Value seed);
  /// The result has the accumulator type of `type`.
  Value toUniform(Value bits, Type type);
  Value toNormal(Value evenBits, Value oddBits, Type type);
  Value toInteger(Value bits, Type type);

  MapBuilder &builder;
  RandomOp op;
  Value number;
};
} // namespace

std::array<Value, 2> DrawBuilder::split(Value wide) {
  Type word = builder.getI32Type();
  return {make<arith::TruncIOp>(word, wide),
          make<arith::TruncIOp>(word, shiftRight(wide, 32))};
}

Value DrawBuilder::join(Value low, Value high) {
  low = make<arith::ExtUIOp>(builder.getI64Type(), low);
  high = make<arith::ExtUIOp>(builder.getI64Type(), high);
  return make<arith::OrIOp>(low, make<arith::ShLIOp>(high, integer(high, 32)));
}

Value DrawBuilder::choose(unsigned bit, Value ifClear, Value ifSet) {
  Value isSet =
      make<arith::TruncIOp>(builder.getI1Type(), shiftRight(number, bit));
  return make<arith::SelectOp>(isSet, ifSet, ifClear);
}

std::array<Value, 4> DrawBuilder::philox(Value counter, Value seed) {
  auto [low, high] = split(counter);
  std::array<Value, 2> key = split(seed);
  Value zero = integer(low, 0);
  std::array<Value, 4> words = {low, high, zero, zero};
  std::array<Value, 2> multipliers = {integer(low, 0xD2511F53),
                                      integer(low, 0xCD9E8D57)};
  std::array<Value, 2> increments = {integer(low, 0x9E3779B9),
                                     integer(low, 0xBB67AE85)};
  for (int round = 0; round < 10; ++round) {
    std::array<Value, 4> next;
    for (size_t half = 0; half < 2; ++half) {
      if (round > 0)
        key[half] = make<arith::AddIOp>(key[half], increments[half]);
      size_t other = 1 - half;
      auto product = arith::MulUIExtendedOp::create(builder, words[2 * other],
                                                    multipliers[other]);
      Value mixed = make<arith::XOrIOp>(product.getHigh(), words[2 * half + 1]);
      next[2 * half] = make<arith::XOrIOp>(mixed, key[half]);
      next[2 * half + 1] = product.getLow();
    }
    words = next;
  }
  return words;
}

Value DrawBuilder::toUniform(Value bits, Type type) {
  unsigned precision = cast<FloatType>(type).getFPMantissaWidth();
  Type wide = getAccumulatorType(type);
  Value top = shiftRight(bits, wide.getIntOrFloatBitWidth() - precision);
  top = make<arith::UIToFPOp>(wide, top);
  return make<arith::MulFOp>(
      top, builder.real(top, std::ldexp(1, -static_cast<int>(precision))));
}

Value DrawBuilder::toNormal(Value evenBits, Value oddBits, Type type) {
  Value u = toUniform(evenBits, type);
  Value v = toUniform(oddBits, type);
  Value log = make<math::LogOp>(make<arith::SubFOp>(builder.real(u, 1), u));
  Value radius =
      make<math::SqrtOp>(make<arith::MulFOp>(log, builder.real(u, -2)));
  // A cosine is the sine of a quarter turn less the angle, which is exact here.
  Value turns = choose(0, make<arith::SubFOp>(builder.real(u, 0.25), v), v);
  Value angle =
      make<arith::MulFOp>(turns, builder.real(u, 2 * std::numbers::pi));
  return make<arith::MulFOp>(radius, make<math::SinOp>(angle));
}

Value DrawBuilder::toInteger(Value bits, Type type) {
  uint64_t low = op.getLowAttr().getValue().getZExtValue();
  uint64_t high = op.getHighAttr().getValue().getZExtValue();
  Value above =
      arith::MulUIExtendedOp::create(builder, bits, integer(bits, high - low))
          .getHigh();
  Value value = make<arith::AddIOp>(above, integer(bits, low));
  return type == value.getType() ? value : make<arith::TruncIOp>(type, value);
}

Value DrawBuilder::build(Value seed) {
  Type type = getScalarType(op.getType().getElementType());
  bool isWide = type.isInteger() || type.isF64();
  std::array<Value, 4> words = philox(shiftRight(number, isWide ? 1 : 2), seed);
  Value even =
      isWide ? join(words[0], words[1]) : choose(1, words[0], words[2]);
  Value odd = isWide ? join(words[2], words[3]) : choose(1, words[1], words[3]);
  if (type.isInteger())
    return toInteger(choose(0, even, odd), type);
  Value value = op.getDistribution() == Distribution::Normal
                    ? toNormal(even, odd, getAccumulatorType(type))
                    : toUniform(choose(0, even, odd), type);
  return type == value.getType() ? value : make<arith::TruncFOp>(type, value);
}

static void expandDraw(RandomOp op) {
  MapBuilder builder(op);
  Extents extents = getExtents(op.getType());
  Type flat = getTensorType(multiplyExtents(op.getContext(), extents),
                            builder.getI64Type());
  Value positions = reshape(
      builder, IotaOp::create(builder, flat, /*axis=*/uint64_t{0}), extents);
  auto draw = [&](ValueRange x) {
    Value number = arith::AddIOp::create(builder, x[1], x[2]);
    return DrawBuilder(builder, op, number).build(x[0]);
  };
  op.replaceAllUsesWith(builder.map({op.getSeed(), op.getOffset(), positions},
                                    draw, op.getType().getElementType()));
  op.erase();
}

namespace {
struct ExpandRandomPass : wf::impl::ExpandRandomPassBase<ExpandRandomPass> {
  void runOnOperation() override { getOperation().walk(expandDraw); }
};
} // namespace
