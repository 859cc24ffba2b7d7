//===- Passes.h - Passes on tensor graphs ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_TRANSFORMS_PASSES_H
#define WARPFOLD_TRANSFORMS_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::wf {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "warpfold/Transforms/Passes.h.inc"

/// Adds the passes that prepare a module's graphs for code generation. Without
/// `fuse`, ops do not share kernels.
void buildTensorPipeline(OpPassManager &pm, bool fuse = true);

} // namespace mlir::wf

#endif // WARPFOLD_TRANSFORMS_PASSES_H
