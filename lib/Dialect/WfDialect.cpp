//===- WfDialect.cpp - The wf dialect -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Dialect/WfOps.h"

#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::wf;

#include "warpfold/Dialect/Graph.h"
#include "warpfold/Dialect/WfDialect.cpp.inc"
#include "warpfold/Dialect/WfInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "warpfold/Dialect/WfOps.cpp.inc"

void WfDialect::initialize() {
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "warpfold/Dialect/WfOps.cpp.inc"
      >();
}

Operation *WfDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                          Type type, Location loc) {
  auto elements = dyn_cast<ElementsAttr>(value);
  if (!elements || elements.getType() != type)
    return nullptr;
  return ConstantOp::create(builder, loc, elements);
}

LogicalResult wf::verifyTensorTypes(Operation *op) {
  SmallVector<SymbolAttr> symbols = getSymbols(op);
  for (TypeRange types :
       {TypeRange(op->getOperands()), TypeRange(op->getResults())})
    for (Type type : types)
      if (failed(verifyTensorType([&] { return op->emitOpError(); }, type,
                                  symbols)))
        return failure();
  return success();
}

LogicalResult FusionOp::verifyRegions() {
  if (!llvm::equal(getBody()->getArgumentTypes(), getOperandTypes()))
    return emitOpError("body must take the types of the inputs");
  if (!isa<YieldOp>(getBody()->back()) || getNumResults() == 0 ||
      !llvm::equal(getYielded().getTypes(), getResultTypes()))
    return emitOpError("body must yield the types of the results");
  for (Type type : getResultTypes())
    if (getExtents(type) != getExtents(getResultTypes().front()) &&
        !hasOwnTiles(*this))
      return emitOpError("results must have one shape");
  return success();
}

static LogicalResult verifySymbols(Operation *op, Attribute value) {
  auto symbols = dyn_cast<ArrayAttr>(value);
  if (!symbols || !llvm::all_of(symbols, llvm::IsaPred<SymbolAttr>))
    return op->emitError() << kSymbolsAttr << " must be an array of #wf.symbol";
  llvm::StringSet<> names;
  for (auto symbol : symbols.getAsRange<SymbolAttr>())
    if (!names.insert(symbol.getName()).second)
      return op->emitError() << "two symbols are named " << symbol.getName();
  return success();
}

LogicalResult WfDialect::verifyOperationAttribute(Operation *op,
                                                  NamedAttribute attribute) {
  StringRef name = attribute.getName();
  if (name == kSymbolsAttr)
    return verifySymbols(op, attribute.getValue());
  if (name == kDeviceAttr && !isa<DeviceAttr>(attribute.getValue()))
    return op->emitError() << name << " must be a #wf.device";
  if (name == kWrittenAttr && !isa<DenseI32ArrayAttr>(attribute.getValue()))
    return op->emitError() << name << " must be an array of i32";
  if (name == kOverlapsAttr && !isa<IntegerAttr>(attribute.getValue()))
    return op->emitError() << name << " must be an integer";
  if (name == kWrittenAttr || name == kOverlapsAttr || name == kDeviceAttr ||
      name == kSignatureAttr || name == kLabelAttr || name == kBytesMovedAttr ||
      name == kFlopsAttr || name == kFlopTypeAttr || name == kLiveBytesAttr ||
      name == kCheckOverflowAttr || name == kTensorCoresAttr ||
      name == kQuantizedAttr)
    return success();
  return op->emitError() << "unknown attribute '" << name << "'";
}

/// Checks an attribute of an argument or a result of type `type`.
static LogicalResult verifyTensorAttribute(Operation *op, Type type,
                                           NamedAttribute attribute,
                                           bool isArgument) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  if (name == kNameAttr) {
    if (!isa<StringAttr>(value))
      return op->emitError() << name << " must be a string";
    return success();
  }
  if (name == kAlignmentAttr) {
    Type element = getElementTypeOrSelf(type);
    auto bytes = dyn_cast<IntegerAttr>(value);
    if (!bytes || !bytes.getType().isSignlessInteger(64) ||
        !element.isIntOrFloat() || !llvm::isPowerOf2_64(bytes.getInt()) ||
        bytes.getInt() < getElementBytes(element) || bytes.getInt() > 256)
      return op->emitError()
             << name << " must be a power of two from the element size to 256";
    return success();
  }
  // At the gpu stage, results are arguments and tensors are buffers.
  bool isLowered = op->hasAttr(kSignatureAttr);
  if (name == kCheckAttr && (!isArgument || isLowered)) {
    Type element = getElementTypeOrSelf(type);
    if (!isa<StringAttr>(value) ||
        !(isLowered || element.isInteger(1) || element.isF16()))
      return op->emitError()
             << name << " needs a string, and a tensor of i1 or f16";
    return success();
  }
  if (name == kRunStateAttr && isArgument) {
    if (!isLowered &&
        type != RankedTensorType::get(2, Builder(op).getI64Type()))
      return op->emitError() << name << " needs a tensor<2xi64>";
    return success();
  }
  if (name != kStridesAttr || !isArgument)
    return op->emitError() << "unknown attribute '" << name << "' on "
                           << (isArgument ? "an argument" : "a result");

  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return success();
  auto strides = dyn_cast<DenseI64ArrayAttr>(value);
  if (!strides || !tensor.hasStaticShape() ||
      strides.size() != tensor.getRank())
    return op->emitError()
           << name << " needs a static tensor and an i64 for each of its axes";
  for (auto [stride, extent] :
       llvm::zip(strides.asArrayRef(), tensor.getShape()))
    if (stride < 0 || stride > kMaxElements / std::max<int64_t>(extent, 1))
      return op->emitError()
             << name << " must not be negative or reach past 2^40 elements";
  return success();
}

LogicalResult WfDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                  unsigned index,
                                                  NamedAttribute attribute) {
  Type type = cast<FunctionOpInterface>(op).getArgumentTypes()[index];
  return verifyTensorAttribute(op, type, attribute, /*isArgument=*/true);
}

LogicalResult WfDialect::verifyRegionResultAttribute(Operation *op, unsigned,
                                                     unsigned index,
                                                     NamedAttribute attribute) {
  Type type = cast<FunctionOpInterface>(op).getResultTypes()[index];
  return verifyTensorAttribute(op, type, attribute, /*isArgument=*/false);
}
