//===- TensorOps.cpp - Elementwise, layout and matrix ops -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Dialect/WfOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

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
  state.addTypes(getTensorType(getExtents(input.getType()), elementType));
}

LogicalResult CastOp::verify() {
  if (getExtents(getInput().getType()) != getExtents(getType()))
    return emitOpError("cannot change the shape");
  return success();
}

OpFoldResult CastOp::fold(FoldAdaptor) {
  return getInput().getType() == getType() ? getInput() : Value();
}

//===----------------------------------------------------------------------===//
// MapOp
//===----------------------------------------------------------------------===//

static FailureOr<Extents> broadcastAll(ValueRange tensors) {
  FailureOr<Extents> extents = Extents();
  for (Type type : tensors.getTypes())
    if (succeeded(extents))
      extents = broadcastExtents(*extents, getExtents(type));
  return extents;
}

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
      getTensorType(broadcastAll(inputs).value_or(Extents()), elementType));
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
             : type.isF16() || type.isBF16() || type.isF32() || type.isF64();
}

LogicalResult MapOp::verifyRegions() {
  FailureOr<Extents> extents = broadcastAll(getInputs());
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
  }
  return success();
}

OpFoldResult MapOp::fold(FoldAdaptor) {
  auto argument = dyn_cast<BlockArgument>(getBody()->back().getOperand(0));
  if (!argument)
    return {};
  Value input = getInputs()[argument.getArgNumber()];
  return input.getType() == getType() ? input : Value();
}

//===----------------------------------------------------------------------===//
// TransposeOp and ReshapeOp
//===----------------------------------------------------------------------===//

LogicalResult TransposeOp::inferReturnTypes(MLIRContext *,
                                            std::optional<Location> loc,
                                            Adaptor adaptor,
                                            SmallVectorImpl<Type> &types) {
  auto input = cast<RankedTensorType>(adaptor.getInput().getType());
  ArrayRef<int64_t> permutation = adaptor.getPermutation();
  if (std::ssize(permutation) != input.getRank())
    return emitOptionalError(loc, "the permutation has ", permutation.size(),
                             " entries for rank ", input.getRank());
  if (failed(verifyAxes(loc, permutation, input.getRank())))
    return failure();
  types.push_back(
      getTensorType(applyPermutation(getExtents(input), permutation),
                    input.getElementType()));
  return success();
}

OpFoldResult TransposeOp::fold(FoldAdaptor adaptor) {
  if (isIdentityPermutation(getPermutation()))
    return getInput();
  if (auto splat = dyn_cast_or_null<SplatElementsAttr>(adaptor.getInput()))
    return splat.resizeSplat(getType());
  auto producer = getInput().getDefiningOp<TransposeOp>();
  if (!producer)
    return {};
  setPermutation(applyPermutation(producer.getPermutation(), getPermutation()));
  getInputMutable().assign(producer.getInput());
  return getResult();
}

LogicalResult ReshapeOp::verify() {
  if (multiplyExtents(getContext(), getExtents(getInput().getType())) !=
      multiplyExtents(getContext(), getExtents(getType())))
    return emitOpError("cannot change the number of elements");
  return success();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType())
    return getInput();
  if (auto dense = dyn_cast_or_null<DenseElementsAttr>(adaptor.getInput()))
    return dense.reshape(getType());
  auto producer = getInput().getDefiningOp<ReshapeOp>();
  if (!producer)
    return {};
  getInputMutable().assign(producer.getInput());
  return getResult();
}

//===----------------------------------------------------------------------===//
// MatmulOp
//===----------------------------------------------------------------------===//

LogicalResult MatmulOp::inferReturnTypes(MLIRContext *,
                                         std::optional<Location> loc,
                                         Adaptor adaptor,
                                         SmallVectorImpl<Type> &types) {
  Type element = getElementTypeOrSelf(adaptor.getLhs());
  if (element != getElementTypeOrSelf(adaptor.getRhs()))
    return emitOptionalError(loc, "the operands' element types differ");
  Extents lhs = getExtents(adaptor.getLhs().getType());
  Extents rhs = getExtents(adaptor.getRhs().getType());
  if (lhs.size() < 2 || rhs.size() < 2)
    return emitOptionalError(loc, "each operand needs at least two axes");

  AffineExpr lhsDepth = lhs.pop_back_val();
  AffineExpr rows = lhs.pop_back_val();
  AffineExpr columns = rhs.pop_back_val();
  AffineExpr rhsDepth = rhs.pop_back_val();
  if (adaptor.getTransposeLhs())
    std::swap(rows, lhsDepth);
  if (adaptor.getTransposeRhs())
    std::swap(columns, rhsDepth);
  if (lhsDepth != rhsDepth)
    return emitOptionalError(loc, "the contracted extents differ");
  FailureOr<Extents> batch = broadcastExtents(lhs, rhs);
  if (failed(batch))
    return emitOptionalError(loc, "the batch axes do not broadcast together");
  batch->append({rows, columns});
  types.push_back(getTensorType(*batch, element));
  return success();
}

//===----------------------------------------------------------------------===//
// FusionOp
//===----------------------------------------------------------------------===//

LogicalResult FusionOp::verifyRegions() {
  if (!llvm::equal(getBody()->getArgumentTypes(), getOperandTypes()))
    return emitOpError("body must take the types of the inputs");
  if (!isa<YieldOp>(getBody()->back()) || getNumResults() == 0 ||
      !llvm::equal(getYielded().getTypes(), getResultTypes()))
    return emitOpError("body must yield the types of the results");
  for (Type type : getResultTypes())
    if (getExtents(type) != getExtents(getResultTypes().front()))
      return emitOpError("results must have one shape");
  return success();
}
