//===- MergeKernels.cpp - Compiles identical kernels once -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "warpfold/Dialect/Graph.h"
#include "warpfold/Target/Passes.h"

namespace mlir::wf {
#define GEN_PASS_DEF_MERGEKERNELSPASS
#include "warpfold/Target/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

static DictionaryAttr getAttributesWithoutNames(gpu::GPUFuncOp kernel) {
  NamedAttrList attributes(kernel->getAttrDictionary());
  attributes.erase(SymbolTable::getSymbolAttrName());
  attributes.erase(kLabelAttr);
  return attributes.getDictionary(kernel.getContext());
}

static bool areIdentical(gpu::GPUFuncOp lhs, gpu::GPUFuncOp rhs) {
  return getAttributesWithoutNames(lhs) == getAttributesWithoutNames(rhs) &&
         OperationEquivalence::isRegionEquivalentTo(
             &lhs.getBody(), &rhs.getBody(),
             OperationEquivalence::IgnoreLocations);
}

/// Maps each kernel that repeats an earlier one to that one.
static void findRepeats(gpu::GPUModuleOp module,
                        DenseMap<Operation *, gpu::GPUFuncOp> &originals) {
  if (!holdsOnlyKernels(module) || llvm::hasSingleElement(*module.getBody()))
    return;
  DenseMap<llvm::hash_code, SmallVector<gpu::GPUFuncOp, 1>> seen;
  for (auto kernel : module.getOps<gpu::GPUFuncOp>()) {
    auto &candidates = seen[hashRegion(kernel.getBody())];
    auto *original = llvm::find_if(candidates, [&](gpu::GPUFuncOp other) {
      return areIdentical(kernel, other);
    });
    if (original == candidates.end())
      candidates.push_back(kernel);
    else
      originals[kernel] = *original;
  }
}

namespace {

struct MergeKernels : wf::impl::MergeKernelsPassBase<MergeKernels> {
  void runOnOperation() override {
    DenseMap<Operation *, gpu::GPUFuncOp> originals;
    for (auto module : getOperation().getOps<gpu::GPUModuleOp>())
      findRepeats(module, originals);
    if (originals.empty())
      return markAllAnalysesPreserved();

    SymbolTableCollection symbols;
    getOperation().walk([&](gpu::LaunchFuncOp launch) {
      Operation *kernel =
          symbols.lookupNearestSymbolFrom(launch, launch.getKernel());
      if (gpu::GPUFuncOp original = originals.lookup(kernel)) {
        if (kernel->hasAttr(kLabelAttr) || original->hasAttr(kLabelAttr))
          launch->setAttr(kLabelAttr, getLabel(launch, kernel));
        launch.setKernelAttr(getKernelReference(original));
      }
    });
    for (Operation *kernel : llvm::make_first_range(originals))
      kernel->erase();
  }
};

} // namespace
