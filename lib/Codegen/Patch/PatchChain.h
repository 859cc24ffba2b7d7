//===- PatchChain.h - The parts of a chain of convolutions ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_PATCH_PATCHCHAIN_H
#define WARPFOLD_LIB_CODEGEN_PATCH_PATCHCHAIN_H

// A pointwise convolution expands an image to its hidden channels, a depthwise
// one filters those, and another pointwise one sums them. A chain has any two
// of these, or all three, with maps between them. A reduction of the pixels may
// take the place of the last product.

#include "Schedules/Partials.h"

namespace mlir::wf {

struct PatchChain {
  /// Where a tensor is computed: in the fragments of the first product, in the
  /// threads' tiles of a chunk, in the fragments of the last product, or by the
  /// kernels that merge a reduction's partials.
  enum class Stage : uint8_t { None, First, Middle, Last, Merged };

  static std::optional<PatchChain> get(FusionOp fusion);

  /// Says whether `op` is a convolution that a chain can have. One of
  /// bytes suits only a `Chain` of layers.
  static bool canLink(Operation *op);
  /// Says whether it is of the other kinds of op that a chain can have.
  static bool canSurroundLinks(Operation *op);

  /// Gives `None` for what follows from no convolution.
  Stage getStage(Value tensor) const {
    return stages.lookup(skipReshapes(tensor));
  }
  /// Returns the tensor that the middle stage reads from shared memory.
  Value getStaged() const {
    return depthwise ? depthwise->getOperand(0) : first->getResult(0);
  }
  /// Returns the tensor that the middle stage starts with.
  Value getHidden() { return depthwise ? Value(depthwise) : first; }

  /// Returns the maps and casts of `stage`.
  SmallVector<Operation *> listMaps(Stage stage) const;

  FusionOp fusion;
  ConvOp first = nullptr, last = nullptr;
  DepthwiseOp depthwise = nullptr;
  PixelReduction reduction = {};
  DenseMap<Value, Stage> stages = DenseMap<Value, Stage>();

private:
  bool add(Operation *op);
};

/// Returns the one convolution of a fusion, if it could be part of a chain.
Operation *findLink(FusionOp fusion);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_PATCH_PATCHCHAIN_H
