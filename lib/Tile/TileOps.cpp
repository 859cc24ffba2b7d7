//===- TileOps.cpp - The parts of tensor-core kernels ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Tile/TileOps.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::wf::tile;

#include "warpfold/Tile/TileDialect.cpp.inc"
#include "warpfold/Tile/TileEnums.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "warpfold/Tile/TileTypes.cpp.inc"

#define GET_OP_CLASSES
#include "warpfold/Tile/TileOps.cpp.inc"

void TileDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "warpfold/Tile/TileTypes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "warpfold/Tile/TileOps.cpp.inc"
      >();
}

Type SumsType::getElementType() const {
  Builder builder(getContext());
  return getIntegers() ? Type(builder.getI32Type()) : builder.getF32Type();
}

/// Says whether `types` are `count` registers of 32 bits that hold `element`.
static bool areRegisters(TypeRange types, size_t count, Type element) {
  auto type = VectorType::get(32 / element.getIntOrFloatBitWidth(), element);
  return types.size() == count && size_t(llvm::count(types, type)) == count;
}

LogicalResult RingOp::verify() {
  if (getBarriers().getType().getDimSize(0) < getType().getNumBarriers())
    return emitOpError("needs ") << getType().getNumBarriers() << " words";
  return success();
}

LogicalResult FragmentOp::verify() {
  if (!areRegisters(getResultTypes(), 4, getElementTypeOrSelf(getShared())))
    return emitOpError("must give four registers of what it loads");
  return success();
}

template <typename Op>
static LogicalResult verifyFormats(Op op, Type element, bool hasIntegerSums) {
  for (std::optional<Type> format : {op.getLhsFormat(), op.getRhsFormat()})
    if ((format && !element.isInteger()) ||
        format.value_or(element).isInteger() != hasIntegerSums)
      return op.emitOpError(
          "needs integer sums for integers, and formats only for i8");
  return success();
}

LogicalResult ProductOp::verify() {
  if (getLhs().empty() || getSums().size() != 4 || getNumResults() != 4 ||
      !areRegisters(getLhs().getTypes(), 4,
                    getElementTypeOrSelf(getLhs()[0])) ||
      !areRegisters(getRhs().getTypes(), 2, getElementTypeOrSelf(getLhs()[0])))
    return emitOpError(
        "needs four and two registers of one type, and four sums");
  return verifyFormats(*this, getElementTypeOrSelf(getLhs()[0]),
                       getSums()[0].getType().isInteger());
}

LogicalResult StartProductOp::verify() {
  unsigned columns = getColumns(), count = getType().getCount();
  size_t products = getRhs().size();
  if (columns == 0 || columns % 8 != 0 || columns > 256 || count == 0 ||
      2 * count % columns != 0 || products % (2 * count / columns) != 0)
    return emitOpError("must add equally to parts of 8 to 256 columns");
  Type element = getElementTypeOrSelf(getShared());
  if (failed(verifyFormats(*this, element, getType().getIntegers())))
    return failure();
  TypeRange types = getLhs().getTypes();
  if ((types.size() != products ||
       !llvm::all_of(types, llvm::IsaPred<MatrixType>)) &&
      (element.isF32() || !areRegisters(types, 4 * products, element)))
    return emitOpError("needs a matrix or four registers for each of rhs");
  return success();
}

LogicalResult TakeSumsOp::verify() {
  if (getNumResults() != getSums().getType().getCount())
    return emitOpError("must give each sum");
  return success();
}

LogicalResult RolesOp::verify() {
  if (getRoles().empty() || getWarps().size() != getNumRegions() ||
      getRegisters().value_or(getWarps()).size() != getNumRegions())
    return emitOpError("needs a number of warps and registers for each role");
  for (Region &role : getRoles())
    if (role.getNumArguments() != 1 ||
        !role.getArgument(0).getType().isSignlessInteger(32))
      return emitOpError("needs roles that take one i32");
  return success();
}
