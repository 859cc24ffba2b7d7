//===- OperandRanges.h - Integer ranges of a few ops' operands ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_ARITH_OPERANDRANGES_H
#define WARPFOLD_LIB_ARITH_OPERANDRANGES_H

#include "mlir/Analysis/DataFlowFramework.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

namespace mlir::wf {

/// Runs upstream's integer range analysis on only the ops that the operands of
/// interest depend on, which in a kernel are few.
class OperandRanges {
public:
  /// `scope` holds `ops` and is isolated from above.
  LogicalResult analyze(Operation *scope, ArrayRef<Operation *> ops);

  ConstantIntRanges lookup(Value operand) const;

private:
  DataFlowSolver solver{DataFlowConfig().setInterprocedural(false)};
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_ARITH_OPERANDRANGES_H
