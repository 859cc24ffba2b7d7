//===- Blas.h - cuBLAS, opened on first use -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_CUDA_BLAS_H
#define WARPFOLD_RUNTIME_CUDA_BLAS_H

#include "runtime/Calls.h"
#include "runtime/Cuda/Device.h"

namespace warpfold::runtime::cuda {

/// Calls cuBLAS with a workspace of its own, so that its calls allocate
/// nothing, can be captured, and pick the same algorithm every time.
class Blas {
public:
  explicit Blas(const Device &device);

  /// The device's context must be current.
  void multiply(const GemmCall &call, CUstream stream);

private:
  struct SharedHandle;

  SharedHandle &shared;
  Owned<std::byte *> workspace;
};

} // namespace warpfold::runtime::cuda

#endif // WARPFOLD_RUNTIME_CUDA_BLAS_H
