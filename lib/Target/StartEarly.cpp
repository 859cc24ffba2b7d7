//===- StartEarly.cpp - Programmatic dependent launch ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "warpfold/Target/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::wf {
#define GEN_PASS_DEF_STARTEARLYPASS
#include "warpfold/Target/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

static bool isShort(gpu::LaunchFuncOp launch) {
  constexpr int64_t kMaxBytes = 8 << 20;
  auto bytes = launch->getAttrOfType<AffineMapAttr>(kBytesMovedAttr);
  return bytes && bytes.getValue().isSingleConstant() &&
         bytes.getValue().getSingleConstantResult() <= kMaxBytes;
}

/// Only the read-only path lets a load go ahead of a store that comes before
/// it.
static bool loadsAfterStoring(gpu::GPUFuncOp kernel) {
  bool hasStored = false, found = false;
  kernel.walk([&](Operation *op) {
    for (Value operand : op->getOperands()) {
      if (!llvm::is_contained(kernel.getArguments(), operand))
        continue;
      found |= hasStored && hasEffect<MemoryEffects::Read>(op, operand);
      hasStored |= hasEffect<MemoryEffects::Write>(op, operand);
    }
  });
  return found;
}

namespace {

struct StartEarly : wf::impl::StartEarlyPassBase<StartEarly> {
  void runOnOperation() override {
    SymbolTableCollection symbols;
    for (auto host : getOperation().getOps<func::FuncOp>()) {
      auto launches = llvm::to_vector(host.getOps<gpu::LaunchFuncOp>());
      // The first has nothing to overlap, but may let the second start.
      if (launches.size() < 2)
        continue;
      for (gpu::LaunchFuncOp launch : launches) {
        auto kernel = symbols.lookupNearestSymbolFrom<gpu::GPUFuncOp>(
            launch, launch.getKernel());
        if (kernel && isShort(launch) &&
            kernel.getOps<NVVM::GriddepcontrolOp>().empty() &&
            !loadsAfterStoring(kernel))
          addWait(kernel);
      }
    }
  }

  static void addWait(gpu::GPUFuncOp kernel) {
    auto builder = OpBuilder::atBlockBegin(&kernel.front());
    for (auto action : {NVVM::GridDepActionKind::wait,
                        NVVM::GridDepActionKind::launch_dependents})
      NVVM::GriddepcontrolOp::create(builder, kernel.getLoc(), action);
    for (unsigned i = 0; i < kernel.getNumArguments(); ++i)
      kernel.removeArgAttr(i, LLVM::LLVMDialect::getReadonlyAttrName());
  }
};

} // namespace
