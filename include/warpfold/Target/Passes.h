//===- Passes.h - Passes that lower kernels -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_TARGET_PASSES_H
#define WARPFOLD_TARGET_PASSES_H

#include "mlir/Pass/Pass.h"
#include "warpfold/Target/Target.h"

namespace mlir::wf {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "warpfold/Target/Passes.h.inc"

/// Lowers the kernels of a gpu-stage module to the LLVM dialect. `split` lets
/// them compile in parallel, but their PTX or LLVM IR is then no longer one
/// unit.
void buildTargetPipeline(OpPassManager &pm, Target target, bool split = false);

/// Adds what translating the result of that pipeline to LLVM IR needs.
void registerTargetTranslations(DialectRegistry &registry);

} // namespace mlir::wf

#endif // WARPFOLD_TARGET_PASSES_H
