//===- ExtentTable.h - Extents as the C API has them ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_BUILDER_EXTENTTABLE_H
#define WARPFOLD_LIB_BUILDER_EXTENTTABLE_H

#include "warpfold-c/Builder.h"
#include "warpfold/Dialect/Shapes.h"

namespace mlir::wf {

/// Holds a graph's symbols, and gives each symbolic extent a number.
class ExtentTable {
public:
  explicit ExtentTable(MLIRContext *context) : context(context) {}

  ArrayRef<SymbolAttr> getSymbols() const { return symbols; }
  /// Returns the number of the symbol's dimension.
  int64_t addSymbol(SymbolAttr symbol);

  /// `extent` must be in its normal form.
  int64_t getNumber(AffineExpr extent);
  /// Returns null for a symbolic number that this table has not given.
  AffineExpr find(int64_t number) const;

  std::optional<int64_t> combine(int64_t lhs, char op, int64_t rhs);
  char split(int64_t number, int64_t &lhs, int64_t &rhs);
  /// Any `bounds` stand in for those of the symbols.
  ExtentRange getRange(int64_t number, const WfRange *bounds = nullptr) const;

  /// These report a failure at `loc`.
  FailureOr<Extents> getExtents(Location loc, ArrayRef<int64_t> numbers) const;
  FailureOr<Type> getType(Location loc, WfTensorType type) const;

  /// Like `getExtents`, but one number may ask for whatever extent makes room
  /// for the elements of `tensor`.
  FailureOr<Extents> inferExtents(Location loc, ArrayRef<int64_t> numbers,
                                  Type tensor) const;

private:
  MLIRContext *context;
  SmallVector<SymbolAttr> symbols;
  SmallVector<AffineExpr> symbolic;
  DenseMap<AffineExpr, int64_t> numbering;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_BUILDER_EXTENTTABLE_H
