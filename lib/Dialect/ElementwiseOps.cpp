//===- ElementwiseOps.cpp - Fills and elementwise ops ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Dialect/WfOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/APSInt.h"

using namespace mlir;
using namespace mlir::wf;

//===----------------------------------------------------------------------===//
// ConstantOp and CastOp
//===----------------------------------------------------------------------===//

LogicalResult ConstantOp::verify() {
  if (!isa<DenseIntOrFPElementsAttr, DenseResourceElementsAttr>(getValue()))
    return emitOpError("needs dense elements or a dense resource");
  return success();
}

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

void CastOp::build(OpBuilder &, OperationState &state, Value input,
                   Type elementType) {
  state.addOperands(input);
  state.addTypes(getTensorType(getExtents(input), elementType));
}

LogicalResult CastOp::verify() {
  if (getExtents(getInput()) != getExtents(getType()))
    return emitOpError("cannot change the shape");
  return success();
}

double CastOp::countInstructions(double) {
  Type element = getType().getElementType();
  return element.isInteger() ? 5 : getElementBytes(element) == 2 ? 0.5 : 1;
}

OpFoldResult CastOp::fold(FoldAdaptor) {
  return getInput().getType() == getType() ? getInput() : Value();
}

//===----------------------------------------------------------------------===//
// MapOp
//===----------------------------------------------------------------------===//

static SmallVector<Type> getScalarTypes(ValueRange tensors) {
  return llvm::map_to_vector(tensors, [](Value tensor) {
    return getScalarType(getElementTypeOrSelf(tensor));
  });
}

void MapOp::build(
    OpBuilder &builder, OperationState &state, ValueRange inputs,
    Type elementType,
    function_ref<Value(OpBuilder &, Location, ValueRange)> buildBody) {
  state.addOperands(inputs);
  state.addTypes(
      getTensorType(broadcastExtents(inputs).value_or(Extents()), elementType));
  OpBuilder::InsertionGuard guard(builder);
  Block *body =
      builder.createBlock(state.addRegion(), {}, getScalarTypes(inputs),
                          SmallVector<Location>(inputs.size(), state.location));
  YieldOp::create(builder, state.location,
                  buildBody(builder, state.location, body->getArguments()));
}

static bool isScalar(Type type) {
  return type.isSignlessInteger()
             ? type.getIntOrFloatBitWidth() <= 64
             : type.isF16() || type.isBF16() || type.isF32() || type.isF64() ||
                   isFloat8(type);
}

LogicalResult MapOp::verifyRegions() {
  FailureOr<Extents> extents = broadcastExtents(getInputs());
  if (failed(extents))
    return emitOpError("inputs do not broadcast together");
  Type expected =
      getTensorType(extents.value_or(Extents()), getType().getElementType());
  if (expected != getType())
    return emitOpError("inputs broadcast to ") << expected;

  SmallVector<Type> arguments = getScalarTypes(getInputs());
  if (!llvm::equal(getBody()->getArgumentTypes(), arguments))
    return emitOpError("body must take (") << arguments << ")";
  Type result = getScalarType(getType().getElementType());
  auto yield = dyn_cast<YieldOp>(getBody()->back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), ArrayRef(result)))
    return emitOpError("body must yield one ") << result;

  for (Operation &op : getBody()->without_terminator()) {
    StringRef dialect = op.getName().getDialectNamespace();
    if ((dialect != "arith" && dialect != "math") ||
        !llvm::all_of(op.getResultTypes(), isScalar))
      return op.emitOpError("cannot be in a wf.map, which holds arith and math "
                            "ops on scalars of up to 64 bits");
    if ((llvm::any_of(op.getOperandTypes(), isFloat8) ||
         llvm::any_of(op.getResultTypes(), isFloat8)) &&
        !isa<arith::BitcastOp, arith::ConstantOp, arith::ExtFOp,
             arith::TruncFOp>(op))
      return op.emitOpError("is in a wf.map, which only converts 8-bit floats");
  }
  return success();
}

double MapOp::countInstructions(double) {
  constexpr double kExactFunction = 12;
  constexpr double kApproximateFunction = 4;
  double count = 0;
  for (Operation &scalar : getBody()->without_terminator()) {
    bool isFunction =
        scalar.getName().getDialectNamespace() == "math" &&
        !isa<math::AbsFOp, math::ClampFOp, math::FmaOp, math::RoundEvenOp>(
            scalar);
    if (!isFunction && !isa<arith::DivFOp>(scalar)) {
      count += double(scalar.getNumOperands() != 0);
      continue;
    }
    auto flags = scalar.getAttrOfType<arith::FastMathFlagsAttr>("fastmath");
    bool isApproximate = flags && bitEnumContainsAll(flags.getValue(),
                                                     arith::FastMathFlags::afn);
    count += isApproximate ? kApproximateFunction : kExactFunction;
  }
  return count;
}

OpFoldResult MapOp::fold(FoldAdaptor) {
  auto argument = dyn_cast<BlockArgument>(getBody()->back().getOperand(0));
  if (!argument)
    return {};
  Value input = getInputs()[argument.getArgNumber()];
  return input.getType() == getType() ? input : Value();
}

//===----------------------------------------------------------------------===//
// IotaOp and RandomOp
//===----------------------------------------------------------------------===//

LogicalResult IotaOp::verify() {
  return verifyAxes(getLoc(), getAxisAttr().getInt(), getType().getRank());
}

OpFoldResult IotaOp::fold(FoldAdaptor) {
  if (!getType().hasStaticShape() || getType().getDimSize(getAxis()) != 1)
    return {};
  return Builder(getContext()).getZeroAttr(getType());
}

LogicalResult RandomOp::verify() {
  auto integer = dyn_cast<IntegerType>(getType().getElementType());
  if (!integer) {
    if (getLow() || getHigh())
      return emitOpError("takes low and high only for integers");
    return success();
  }
  if (getDistribution() == Distribution::Normal)
    return emitOpError("normal needs floats");
  if (!getLow() || !getHigh())
    return emitOpError("needs low and high for integers");
  int64_t low = getLowAttr().getInt();
  int64_t high = getHighAttr().getInt();
  if (low >= high)
    return emitOpError("needs low below high");
  if (low < APSInt::getMinValue(integer.getWidth(), integer.isUnsigned()) ||
      high - 1 > APSInt::getMaxValue(integer.getWidth(), integer.isUnsigned()))
    return emitOpError("range [")
           << low << ", " << high << ") does not fit " << integer;
  return success();
}

//===----------------------------------------------------------------------===//
// QuantizeOp and DequantizeOp
//===----------------------------------------------------------------------===//

/// `alike` has the elements of `input`, and `other` those of the result.
static FailureOr<RankedTensorType> inferConverted(std::optional<Location> loc,
                                                  Value input, Value alike,
                                                  Value other) {
  if (getElementTypeOrSelf(alike) != getElementTypeOrSelf(input))
    return emitOptionalError(loc, alike.getType(),
                             " must have the elements of the input");
  for (Value operand : {alike, other})
    if (!broadcastsTo(operand.getType(), input.getType()))
      return emitOptionalError(loc, operand.getType(),
                               " does not broadcast to the input");
  return getTensorType(getExtents(input), getElementTypeOrSelf(other));
}

FailureOr<RankedTensorType> QuantizeOp::inferType(std::optional<Location> loc,
                                                  Adaptor adaptor) {
  return inferConverted(loc, adaptor.getInput(), adaptor.getScale(),
                        adaptor.getZeroPoint());
}

FailureOr<RankedTensorType> DequantizeOp::inferType(std::optional<Location> loc,
                                                    Adaptor adaptor) {
  if (getElementTypeOrSelf(adaptor.getScale()).isInteger() &&
      !getElementTypeOrSelf(adaptor.getInput()).isInteger())
    return emitOptionalError(loc, "floats need a float for a scale");
  return inferConverted(loc, adaptor.getInput(), adaptor.getZeroPoint(),
                        adaptor.getScale());
}
