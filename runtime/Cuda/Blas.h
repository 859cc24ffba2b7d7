//===- Blas.h - cuBLAS, opened on first use -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_CUDA_BLAS_H
#define WARPFOLD_RUNTIME_CUDA_BLAS_H

#include "runtime/Calls.h"
#include "runtime/Cuda/Device.h"

#include <optional>

namespace warpfold::runtime::cuda {

/// A cuBLAS handle with a workspace of its own, so that its calls allocate
/// nothing, can be captured, and pick the same algorithm every time.
class Blas {
public:
  explicit Blas(const Device &device);

  /// The device's context must be current.
  void multiply(const GemmCall &call, CUstream stream);

private:
  Owned<std::byte *> workspace;
  Owned<struct cublasContext *> handle;
  std::optional<CUstream> boundStream;
};

} // namespace warpfold::runtime::cuda

#endif // WARPFOLD_RUNTIME_CUDA_BLAS_H
