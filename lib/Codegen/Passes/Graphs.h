//===- Graphs.h - What the code generation passes share -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_PASSES_GRAPHS_H
#define WARPFOLD_LIB_CODEGEN_PASSES_GRAPHS_H

#include "warpfold/Dialect/WfOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::wf {

/// Checks that `function` is a graph: `wf` ops on tensors, in one block, with
/// arguments that give every symbol its value.
LogicalResult verifyGraph(func::FuncOp function);

/// Says whether `tensor` has no elements, whatever the symbols are.
bool isEmpty(Value tensor);

/// Builds a fusion that computes `results`. `getInput` returns what to pass for
/// a value, or null to have its op copied into the fusion.
FusionOp outlineFusion(OpBuilder &builder, Location loc, ValueRange results,
                       function_ref<Value(Value)> getInput);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_PASSES_GRAPHS_H
