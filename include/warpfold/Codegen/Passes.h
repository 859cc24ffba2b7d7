//===- Passes.h - From tensors to GPU kernels -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_CODEGEN_PASSES_H
#define WARPFOLD_CODEGEN_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::wf {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "warpfold/Codegen/Passes.h.inc"

/// Gives the ops their emitters, without which they cannot be in a kernel.
void registerKernelOpModels(DialectRegistry &registry);

/// Gives each schedule the interface that these passes ask.
void registerScheduleModels(DialectRegistry &registry);

/// Takes a module from the tensor pipeline's output to the `gpu` dialect.
/// `regroup` may add passes that run once the kernels exist, before they are
/// tidied.
void buildCodegenPipeline(
    OpPassManager &pm, const ChooseSchedulesPassOptions &options = {},
    function_ref<void(OpPassManager &)> regroup = nullptr);

} // namespace mlir::wf

#endif // WARPFOLD_CODEGEN_PASSES_H
