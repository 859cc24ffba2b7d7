//===- Program.h - The host side of a lowered graph -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_KERNEL_PROGRAM_H
#define WARPFOLD_LIB_CODEGEN_KERNEL_PROGRAM_H

#include "Kernel/IndexBuilder.h"

#include "warpfold/Dialect/Graph.h"

#include "mlir/IR/SymbolTable.h"

namespace mlir::wf {

/// Where a tensor lives, as the host function sees it.
struct Storage {
  /// Flat, and large enough for any value of the symbols.
  Value memref;
  int64_t alignment = kDefaultAlignment;
  /// Null if the tensor is row-major.
  DenseI64ArrayAttr strides = nullptr;
  /// Where in the memref a row-major tensor lies.
  Rows rows = {};
  /// Whether the tensor is a `wf.check`, and the memref just its flag.
  bool isCheck = false;
  /// Whether the memref has only the first element of each row.
  bool isFirstColumn = false;
};

/// Returns a buffer that holds `tensor` at its largest.
MemRefType getBufferType(Type tensor, ArrayRef<SymbolAttr> symbols,
                         DenseI64ArrayAttr strides = {});

/// The symbols of a graph, as indices over the host's values for them.
class SymbolicExtents {
public:
  SymbolicExtents(IndexContext &context, ArrayRef<SymbolAttr> symbols,
                  ValueRange values);

  Point get(Type tensor) const;
  Index get(AffineExpr extent) const;

private:
  SmallVector<Index> values;
};

/// Builds the host function, and keeps the module's constants and kernels.
class Program {
public:
  /// The last arguments of `host` are the values of `symbols`.
  Program(ModuleOp module, Block *host, ArrayRef<SymbolAttr> symbols);

  IndexBuilder &getBuilder() { return builder; }
  IndexContext &getIndices() { return indices; }
  ArrayRef<SymbolAttr> getSymbols() const { return symbols; }
  ValueRange getSymbolValues() const { return symbolValues; }
  Point getExtents(Type tensor) const { return extents.get(tensor); }
  Index getExtent(AffineExpr extent) const { return extents.get(extent); }

  /// Emits an index as an `index` value.
  Value emit(Index index);

  /// Stores each distinct constant once.
  Storage getConstant(ElementsAttr elements);
  /// Returns a temporary, of which a run may need only some `elements`.
  Storage allocate(Type tensor, std::optional<Index> elements = std::nullopt);

  /// Adds a `gpu.func` to the module under `name` and a number.
  void addKernel(Operation *kernel, const Twine &name);

  /// What long contractions draw their tiles from, once one has needed it.
  std::optional<Storage> tileCounters;

private:
  SymbolTable globals;
  SymbolTable kernels;
  unsigned numKernels = 0;
  IndexContext indices;
  IndexBuilder builder;
  SmallVector<SymbolAttr> symbols;
  SmallVector<Value> symbolValues;
  SymbolicExtents extents;
  DenseMap<Attribute, Value> constants;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_KERNEL_PROGRAM_H
