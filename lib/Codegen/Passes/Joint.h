//===- Joint.h - One fusion in place of several ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_PASSES_JOINT_H
#define WARPFOLD_LIB_CODEGEN_PASSES_JOINT_H

#include "Passes/Fusions.h"

#include "mlir/IR/IRMapping.h"

namespace mlir::wf {

/// Returns the ops outside `links` that read `tensor`, under any reshapes.
SmallVector<Operation *> listReaders(Value tensor,
                                     ArrayRef<FusionOp> links = {});

/// One fusion that does the work of several, before the last of them.
class Joint {
public:
  explicit Joint(ArrayRef<FusionOp> links);

  /// Has `build` return what the fusion yields, computed in another way by ops
  /// that it adds to the body.
  void rewrite(function_ref<SmallVector<Value>(FusionOp)> build);
  /// Says whether a result of the links is needed before the fusion gives it.
  bool isTooLate() const { return !listEarlyOps().empty(); }
  /// Says whether the ops that need it cannot move after the fusion.
  bool makesCycle() const;
  void commit();
  void discard() { eraseWithInputs(fusion); }

  SmallVector<FusionOp, 3> links;
  FusionOp fusion;

private:
  Value bringIn(OpBuilder &builder, Value outer, Type type);
  /// Returns the other ops before the fusion that follow from its results.
  SetVector<Operation *> listEarlyOps() const;
  void append(FusionOp link, int64_t rank);

  /// What the links give, and their like within `fusion`.
  IRMapping given;
  /// Those that other ops read.
  SmallVector<Value> results;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_PASSES_JOINT_H
