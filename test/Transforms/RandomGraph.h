//===- RandomGraph.h - Seeded graphs of every tensor op -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_TEST_TRANSFORMS_RANDOMGRAPH_H
#define WARPFOLD_TEST_TRANSFORMS_RANDOMGRAPH_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace mlir::wf::test {

struct GraphOptions {
  /// Wraps the ops in one `wf.fusion`.
  bool fused = false;
  /// The chance that a new leaf is a constant, not an argument.
  double constants = 0.2;
  /// The chance that an op is a convolution or a matrix product.
  double products = 0.1;
};

/// Returns one function from `f32` tensors to `f32` tensors.
OwningOpRef<ModuleOp> makeRandomGraph(MLIRContext &context, unsigned seed,
                                      const GraphOptions &options);

} // namespace mlir::wf::test

#endif // WARPFOLD_TEST_TRANSFORMS_RANDOMGRAPH_H
