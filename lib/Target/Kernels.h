//===- Kernels.h - What lowering notes about a kernel ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TARGET_KERNELS_H
#define WARPFOLD_LIB_TARGET_KERNELS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::wf {

/// Marks a lowered kernel that has a barrier or a shuffle.
inline constexpr StringLiteral kSynchronizesAttrName = "synchronizes";

inline void markIfSynchronizing(gpu::GPUFuncOp kernel, Operation *marked) {
  kernel.walk([&](Operation *op) {
    if (isa<gpu::BarrierOp, gpu::ShuffleOp>(op))
      marked->setAttr(kSynchronizesAttrName, UnitAttr::get(op->getContext()));
  });
}

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TARGET_KERNELS_H
