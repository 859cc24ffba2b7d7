//===- Program.cpp - The host side of a lowered graph ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernel/Program.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace mlir::wf;

SymbolicExtents::SymbolicExtents(IndexContext &context,
                                 ArrayRef<SymbolAttr> symbols,
                                 ValueRange values) {
  for (auto [position, value] : llvm::enumerate(values)) {
    auto [min, max] =
        getRange(getAffineSymbolExpr(position, value.getContext()), symbols);
    this->values.push_back(context.getSymbol(value, min, max));
  }
}

Index SymbolicExtents::get(AffineExpr extent) const {
  if (auto constant = dyn_cast<AffineConstantExpr>(extent))
    return constant.getValue();
  if (auto symbol = dyn_cast<AffineSymbolExpr>(extent))
    return values[symbol.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(extent);
  Index lhs = get(binary.getLHS());
  Index rhs = get(binary.getRHS());
  switch (extent.getKind()) {
  case AffineExprKind::Add:
    return lhs + rhs;
  case AffineExprKind::Mul:
    return lhs * rhs;
  case AffineExprKind::FloorDiv:
    return floorDiv(lhs, rhs);
  case AffineExprKind::CeilDiv:
    return ceilDiv(lhs, rhs);
  default:
    return mod(lhs, rhs);
  }
}

Point SymbolicExtents::get(Type tensor) const {
  return llvm::map_to_vector<6>(wf::getExtents(tensor),
                                [&](AffineExpr extent) { return get(extent); });
}

static Operation *createKernelModule(SymbolTable &globals) {
  Operation *module = globals.getOp();
  OpBuilder builder(module->getContext());
  module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                  builder.getUnitAttr());
  auto kernels = gpu::GPUModuleOp::create(builder, module->getLoc(), "kernels");
  globals.insert(kernels, module->getRegion(0).front().begin());
  return kernels;
}

Program::Program(ModuleOp module, Block *host, ArrayRef<SymbolAttr> symbols)
    : globals(module), kernels(createKernelModule(globals)),
      builder(host->getParentOp()->getLoc(), host), symbols(symbols),
      symbolValues(host->getArguments().take_back(symbols.size())),
      extents(indices, symbols, symbolValues) {
  builder.disableNarrowing();
}

MemRefType wf::getBufferType(Type tensor, ArrayRef<SymbolAttr> symbols,
                             DenseI64ArrayAttr strides) {
  SmallVector<int64_t> shape = getMaxShape(tensor, symbols);
  int64_t elements = llvm::product_of(shape);
  if (strides && elements != 0) {
    elements = 1;
    for (auto [extent, stride] : llvm::zip_equal(shape, strides.asArrayRef()))
      elements += (extent - 1) * stride;
  }
  return MemRefType::get(elements,
                         getStorageType(getElementTypeOrSelf(tensor)));
}

Storage Program::allocate(Type tensor, std::optional<Index> elements) {
  Index bytes = elements.value_or(product(getExtents(tensor))) *
                getElementBytes(getElementTypeOrSelf(tensor));
  Value memory = memref::AllocOp::create(
      builder, MemRefType::get(ShapedType::kDynamic, builder.getI8Type()),
      emit(bytes));
  return {memref::ViewOp::create(builder, getBufferType(tensor, symbols),
                                 memory, emit(0), ValueRange())};
}

Value Program::emit(Index index) { return builder.emitAddress(index); }

/// Gives the same bytes the type of a flat buffer.
static ElementsAttr flatten(ElementsAttr elements) {
  Type element = elements.getElementType();
  Type storage = getStorageType(element);
  auto type = RankedTensorType::get(elements.getNumElements(), storage);
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements))
    return DenseResourceElementsAttr::get(type, resource.getRawHandle());
  auto dense = cast<DenseElementsAttr>(elements);
  if (element.isInteger(1))
    dense = dense.mapValues(storage, [](const APInt &b) { return b.zext(8); });
  return dense.bitcast(storage).reshape(type);
}

Storage Program::getConstant(ElementsAttr elements) {
  elements = flatten(elements);
  Value &memref = constants[elements];
  if (!memref) {
    auto type =
        MemRefType::get(elements.getNumElements(), elements.getElementType());
    OpBuilder detached(builder.getContext());
    auto global = memref::GlobalOp::create(
        detached, builder.getLoc(),
        "constant" + std::to_string(constants.size()),
        builder.getStringAttr("private"), type, elements, /*constant=*/true,
        /*alignment=*/nullptr);
    memref = memref::GetGlobalOp::create(
        builder, type, globals.insert(global, kernels.getOp()->getIterator()));
  }
  return {memref};
}

void Program::addKernel(Operation *kernel, const Twine &name) {
  SymbolTable::setSymbolName(kernel,
                             ("wf_" + name + "_" + Twine(numKernels++)).str());
  kernels.insert(kernel);
}
