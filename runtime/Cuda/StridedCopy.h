//===- StridedCopy.h - Copies between layouts on a GPU --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_CUDA_STRIDEDCOPY_H
#define WARPFOLD_RUNTIME_CUDA_STRIDEDCOPY_H

#include "runtime/Cuda/Device.h"
#include "runtime/Layout.h"

namespace warpfold::runtime::cuda {

/// Enqueues a copy within the device, whose context must be current.
void copyStrided(const Device &device, std::byte *to, const std::byte *from,
                 const CopyPlan &plan, CUstream stream);

} // namespace warpfold::runtime::cuda

#endif // WARPFOLD_RUNTIME_CUDA_STRIDEDCOPY_H
