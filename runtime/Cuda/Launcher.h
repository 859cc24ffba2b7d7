//===- Launcher.h - Enqueuing one call on a GPU ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_CUDA_LAUNCHER_H
#define WARPFOLD_RUNTIME_CUDA_LAUNCHER_H

#include "runtime/Cuda/Blas.h"

namespace warpfold::runtime::cuda {

/// A module's code and constants on one GPU.
struct Program {
  Program(const Module &module, int32_t ordinal);

  std::vector<Owned<CUmodule>> images;
  std::vector<CUfunction> functions;
  Owned<std::byte *> constants;
};

/// Turns calls into work for the driver. The device's context must be current.
class Launcher {
public:
  Launcher(const Module &module, int32_t ordinal);

  /// The result points into `call`, and lasts until this is called again.
  KernelParams getParams(const LaunchCall &call);

  /// Says whether a call may start before the one before it ends.
  bool startsEarly(std::span<const Call> calls, const Turn &turn) const;

  /// If they `areAllSteps` of the module, each is an NVTX range.
  void enqueue(std::span<const Call> calls, CUstream stream,
               bool areAllSteps = false);

  /// For a stream that is being captured: gives the graph a branch for the
  /// calls that run aside.
  void enqueueInLanes(std::span<const Call> calls, CUstream stream);

  /// Returns the work that cuBLAS would enqueue for `call`.
  Owned<CUgraph> capture(const GemmCall &call);

  const Device &device;
  const Program &program;

private:
  void enqueue(std::span<const Call> calls, const Turn &turn, CUstream stream);

  const Module &module;
  std::vector<void *> argumentPointers;
  std::vector<CUtensorMap> tensorMaps;
  /// Only a module with a gemm has these.
  std::optional<Blas> blas;
  Owned<CUstream> captureStream;
  /// These are made when a capture first needs them. The events are by
  /// position.
  Owned<CUstream> asideStream;
  std::map<size_t, Owned<CUevent>> ends;
};

} // namespace warpfold::runtime::cuda

#endif // WARPFOLD_RUNTIME_CUDA_LAUNCHER_H
