//===- Grid.h - Running a GPU grid on the CPU -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_HOST_GRID_H
#define WARPFOLD_RUNTIME_HOST_GRID_H

#include "runtime/Calls.h"

namespace warpfold::runtime {

/// Runs every thread of a launch, one block after another, on this CPU thread.
void runGrid(const format::KernelT &kernel, host::Entry *entry,
             const LaunchCall &call);

} // namespace warpfold::runtime

#endif // WARPFOLD_RUNTIME_HOST_GRID_H
