//===- Kernels.h - What the passes on kernels share -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TARGET_KERNELS_H
#define WARPFOLD_LIB_TARGET_KERNELS_H

#include "warpfold/Dialect/Shapes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::wf {

/// Marks a lowered kernel whose threads wait for each other.
inline constexpr StringLiteral kSynchronizesAttrName = "synchronizes";

/// Marks one that waits for the kernel before it by itself.
inline constexpr StringLiteral kStartsEarlyAttr = "starts_early";

inline void markIfSynchronizing(gpu::GPUFuncOp kernel, Operation *marked) {
  kernel.walk([&](Operation *op) {
    if (isa<gpu::BarrierOp, gpu::ShuffleOp, nvgpu::LdMatrixOp>(op) ||
        op->getName().getDialectNamespace() == "nvvm")
      marked->setAttr(kSynchronizesAttrName, UnitAttr::get(op->getContext()));
  });
}

/// If so, only launches refer to the module's symbols.
inline bool holdsOnlyKernels(gpu::GPUModuleOp module) {
  return llvm::all_of(*module.getBody(), [](Operation &op) {
    auto function = dyn_cast<gpu::GPUFuncOp>(op);
    return function && function.isKernel();
  });
}

inline SymbolRefAttr getKernelReference(gpu::GPUFuncOp kernel) {
  return SymbolRefAttr::get(SymbolTable::getSymbolName(kernel->getParentOp()),
                            FlatSymbolRefAttr::get(kernel));
}

/// Returns what profiles and faults call a launch of `kernel`.
inline StringAttr getLabel(gpu::LaunchFuncOp launch, Operation *kernel) {
  for (Operation *op : {launch.getOperation(), kernel})
    if (auto label = op->getAttrOfType<StringAttr>(kLabelAttr))
      return label;
  return launch.getKernelName();
}

/// Ranks a library call above the intrinsic for the same op.
inline constexpr unsigned kLibraryBenefit = 2;

/// Replaces the conversions of 8-bit floats, and packs those to bytes. Without
/// a `gpu`, it uses no instruction of one.
void lowerByteConversions(gpu::GPUModuleOp module,
                          const DeviceDescription *gpu);

/// For every target. `patterns` must already have its library calls.
void populateMathPatterns(RewritePatternSet &patterns);

void populateNVVMMathPatterns(RewritePatternSet &patterns);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TARGET_KERNELS_H
