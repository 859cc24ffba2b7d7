//===- TensorMap.h - Tensor maps for the copy engine ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_CUDA_TENSORMAP_H
#define WARPFOLD_RUNTIME_CUDA_TENSORMAP_H

#include "runtime/Calls.h"
#include "runtime/Cuda/Driver.h"

namespace warpfold::runtime::cuda {

/// An empty tensor, which no kernel copies from, gives a blank map.
CUtensorMap encode(const Driver &driver, const TensorMapCall &call);

} // namespace warpfold::runtime::cuda

#endif // WARPFOLD_RUNTIME_CUDA_TENSORMAP_H
