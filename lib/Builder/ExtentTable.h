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

/// Gives each symbolic extent of a graph a number below -1.
class ExtentTable {
public:
  int64_t getNumber(AffineExpr extent);

  /// These report a failure at `loc`.
  FailureOr<Extents> getExtents(Location loc, ArrayRef<int64_t> numbers) const;
  FailureOr<Type> getType(Location loc, WfTensorType type) const;

  /// Like `getExtents`, but one number may ask for whatever extent makes room
  /// for the elements of `tensor`.
  FailureOr<Extents> inferExtents(Location loc, ArrayRef<int64_t> numbers,
                                  Type tensor) const;

private:
  SmallVector<AffineExpr> symbolic;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_BUILDER_EXTENTTABLE_H
