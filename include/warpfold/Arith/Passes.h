//===- Passes.h - Passes on arith code ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_ARITH_PASSES_H
#define WARPFOLD_ARITH_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::wf {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "warpfold/Arith/Passes.h.inc"

} // namespace mlir::wf

#endif // WARPFOLD_ARITH_PASSES_H
