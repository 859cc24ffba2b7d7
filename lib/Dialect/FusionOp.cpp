//===- FusionOp.cpp - The op that holds a kernel --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Dialect/WfOps.h"

using namespace mlir;
using namespace mlir::wf;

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
