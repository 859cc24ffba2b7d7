//===- SplitKernels.cpp - Divides kernels among modules -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "warpfold/Target/Passes.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::wf {
#define GEN_PASS_DEF_SPLITKERNELSPASS
#include "warpfold/Target/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

namespace {

struct SplitKernels : wf::impl::SplitKernelsPassBase<SplitKernels> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTable globals(getOperation());
    DenseMap<Attribute, SymbolRefAttr> moved;
    for (auto module :
         llvm::to_vector(getOperation().getOps<gpu::GPUModuleOp>()))
      if (holdsOnlyKernels(module))
        split(module, globals, moved);
    if (moved.empty())
      return markAllAnalysesPreserved();

    getOperation().walk([&](gpu::LaunchFuncOp launch) {
      if (SymbolRefAttr kernel = moved.lookup(launch.getKernel()))
        launch.setKernelAttr(kernel);
    });
  }

  /// Records the old and the new reference to each kernel that it moves.
  void split(gpu::GPUModuleOp module, SymbolTable &globals,
             DenseMap<Attribute, SymbolRefAttr> &moved) {
    gpu::GPUModuleOp part = module;
    size_t size = 0;
    for (auto kernel : llvm::to_vector(module.getOps<gpu::GPUFuncOp>())) {
      size_t numOps = 0;
      kernel.walk([&](Operation *) { ++numOps; });
      // A kernel goes where most of it fits.
      if (size > 0 && size + numOps / 2 > partSize) {
        Block::iterator next = std::next(part->getIterator());
        part = module.cloneWithoutRegions();
        part.getBodyRegion().emplaceBlock();
        globals.insert(part, next);
        size = 0;
      }
      size += numOps;
      if (part == module)
        continue;
      SymbolRefAttr before = getKernelReference(kernel);
      kernel->moveBefore(part.getBody(), part.getBody()->end());
      moved[before] = getKernelReference(kernel);
    }
  }
};

} // namespace
