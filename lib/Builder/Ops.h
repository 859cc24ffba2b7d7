//===- Ops.h - The ops that the builder offers ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_BUILDER_OPS_H
#define WARPFOLD_LIB_BUILDER_OPS_H

#include "Builder/AttributeReader.h"
#include "Builder/ExtentTable.h"

namespace mlir::wf {

/// A caller's request for an op.
struct OpRequest {
  OpBuilder &builder;
  Location loc;
  StringRef name;
  ValueRange operands;
  AttributeReader attributes;
  const ExtentTable &extents;

  LogicalResult checkOperandCount(size_t min, size_t max) const;
};

// Each of these gives nothing if it does not know the name. Otherwise it gives
// the result of one verified op, or null after a diagnostic.

std::optional<Value> buildElementwiseOp(OpRequest &request);
std::optional<Value> buildTensorOp(OpRequest &request);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_BUILDER_OPS_H
