//===- HostCalls.h - Running launches and gemms on the CPU ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_HOST_HOSTCALLS_H
#define WARPFOLD_RUNTIME_HOST_HOSTCALLS_H

#include "runtime/Calls.h"

namespace warpfold::runtime {

/// Runs every thread of a launch, one block after another, on this CPU thread.
void runGrid(const format::KernelT &kernel, host::Entry *entry,
             const LaunchCall &call);

void runGemmOnCpu(const GemmCall &call);

} // namespace warpfold::runtime

#endif // WARPFOLD_RUNTIME_HOST_HOSTCALLS_H
