//===- Gemm.h - cuBLAS's matrix product on the CPU ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_HOST_GEMM_H
#define WARPFOLD_RUNTIME_HOST_GEMM_H

#include "runtime/Calls.h"

namespace warpfold::runtime {

void runGemmOnCpu(const GemmCall &call);

} // namespace warpfold::runtime

#endif // WARPFOLD_RUNTIME_HOST_GEMM_H
