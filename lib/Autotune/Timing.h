//===- Timing.h - Timing modules against each other -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_AUTOTUNE_TIMING_H
#define WARPFOLD_LIB_AUTOTUNE_TIMING_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <optional>
#include <string>
#include <vector>

namespace mlir::wf {

/// Returns `wanted`, or else the thread's current GPU, if it can be used.
llvm::Expected<int32_t> chooseGPU(std::optional<int32_t> wanted);

/// Returns the seconds that each of `modules` takes on random floats and zero
/// integers. They are .wfm files with one target and one signature. `shapes`
/// has the shape of each input and then of each output.
llvm::Expected<std::vector<double>>
timeModules(ArrayRef<std::string> modules,
            ArrayRef<SmallVector<int64_t>> shapes, int32_t device);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_AUTOTUNE_TIMING_H
