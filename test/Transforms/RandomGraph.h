//===- RandomGraph.h - Seeded graphs of every tensor op -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_TEST_TRANSFORMS_RANDOMGRAPH_H
#define WARPFOLD_TEST_TRANSFORMS_RANDOMGRAPH_H

#include "mlir/IR/OwningOpRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <string>

namespace mlir {
class MLIRContext;
class ModuleOp;
} // namespace mlir

namespace mlir::wf::test {

struct GraphOptions {
  /// Wraps the ops in one `wf.fusion`.
  bool fused = false;
  /// The chance that a new leaf is a constant, not an argument.
  double constants = 0.2;
  /// The chance that an op is a convolution or a matrix product.
  double products = 0.1;
  /// Of the first tensor.
  int64_t maxExtent = 3;
  /// The graph ends at a tensor that has more.
  int64_t maxElements = 400;
};

/// Gives numbers that are random in at least their low eight bits.
using Choices = llvm::function_ref<uint32_t()>;

/// Returns one function from `f32` tensors to `f32` tensors.
OwningOpRef<ModuleOp> makeRandomGraph(MLIRContext &context, Choices choices,
                                      const GraphOptions &options);

/// Returns such a function as text.
std::string printRandomGraph(Choices choices, const GraphOptions &options);

} // namespace mlir::wf::test

#endif // WARPFOLD_TEST_TRANSFORMS_RANDOMGRAPH_H
