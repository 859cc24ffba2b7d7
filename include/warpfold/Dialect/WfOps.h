//===- WfOps.h - Ops of the wf dialect ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_DIALECT_WFOPS_H
#define WARPFOLD_DIALECT_WFOPS_H

#include "warpfold/Dialect/Shapes.h"
#include "warpfold/Dialect/WfAttrs.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::wf {

/// Applies `verifyTensorType` to the operands and results of `op`.
LogicalResult verifyTensorTypes(Operation *op);

template <typename Op>
struct ValidTensors : OpTrait::TraitBase<Op, ValidTensors> {
  static LogicalResult verifyTrait(Operation *op) {
    return verifyTensorTypes(op);
  }
};

} // namespace mlir::wf

#include "warpfold/Dialect/WfInterfaces.h.inc"

#define GET_OP_CLASSES
#include "warpfold/Dialect/WfOps.h.inc"

#endif // WARPFOLD_DIALECT_WFOPS_H
