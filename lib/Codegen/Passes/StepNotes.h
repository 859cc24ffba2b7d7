//===- StepNotes.h - What a profile says of each step ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_PASSES_STEPNOTES_H
#define WARPFOLD_LIB_CODEGEN_PASSES_STEPNOTES_H

#include "warpfold/Dialect/WfOps.h"

namespace mlir::wf {

/// Gives the launches and cuBLAS calls among `emitted` the locations of all the
/// ops of `fusion`, and notes the arithmetic of a contraction.
void annotateSteps(FusionOp fusion, iterator_range<Block::iterator> emitted,
                   size_t numSymbols);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_PASSES_STEPNOTES_H
