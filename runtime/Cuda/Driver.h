//===- Driver.h - The CUDA driver, opened on first use --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_CUDA_DRIVER_H
#define WARPFOLD_RUNTIME_CUDA_DRIVER_H

// Declares the little of cuda.h that the runtime uses, so that it builds with
// no CUDA Toolkit. Device addresses are pointers here, which is the same ABI.

#include "runtime/Error.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <dlfcn.h>

namespace warpfold::runtime::cuda {

/// A library that stays open until the process ends.
struct Library {
  void *handle;
  /// How messages refer to it.
  const char *title;
};

/// A function of `Api`'s library that returns a status, zero for success.
template <typename Api, typename... Parameters>
class LibraryFunction {
public:
  LibraryFunction(const Library &library, const char *name)
      : name(name), function(reinterpret_cast<decltype(function)>(
                        dlsym(library.handle, name))) {
    if (!function)
      fail(WfErrorUnavailable, library.title, " is too old: it has no ", name);
  }

  /// Throws on failure.
  void operator()(Parameters... arguments) const {
    if (int status = function(arguments...))
      Api::failWithStatus(status, name);
  }

  /// Returns the status.
  int attempt(Parameters... arguments) const noexcept {
    return function(arguments...);
  }

private:
  const char *name;
  int (*function)(Parameters...);
};

using CUcontext = struct CUctx_st *;
using CUevent = struct CUevent_st *;
using CUfunction = struct CUfunc_st *;
using CUgraph = struct CUgraph_st *;
using CUgraphExec = struct CUgraphExec_st *;
using CUgraphNode = struct CUgraphNode_st *;
using CUmodule = struct CUmod_st *;
using CUstream = struct CUstream_st *;

inline constexpr int kErrorInvalidValue = 1;
inline constexpr int kErrorOutOfMemory = 2;
inline constexpr int kErrorStubLibrary = 34;
inline constexpr int kErrorNoDevice = 100;
inline constexpr int kErrorJitCompilerNotFound = 221;
inline constexpr int kErrorUnsupportedPtxVersion = 222;
inline constexpr int kErrorJitDisabled = 223;
inline constexpr int kErrorNotFound = 500;
inline constexpr int kDeviceKilohertz = 13, kDeviceMultiprocessors = 16;
inline constexpr int kDeviceCapabilityMajor = 75;
inline constexpr int kDeviceCapabilityMinor = 76;
inline constexpr int kFunctionMaxDynamicSharedBytes = 8;
inline constexpr int kJitErrorLog = 5;
inline constexpr int kJitErrorLogBytes = 6;
inline constexpr int kCaptureModeRelaxed = 2;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr unsigned kHostAllocDeviceMap = 2;

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
struct KernelParams {
  CUfunction function;
  std::array<unsigned, 3> grid, block;
  unsigned sharedBytes;
  void **arguments;
  void **extra = nullptr;
  void *kernel = nullptr;
  CUcontext context = nullptr;
};

/// `CUlaunchAttribute`, as it allows programmatic dependent launch.
struct EarlyStartAttribute {
  int64_t id = 6;
  std::array<int64_t, 8> value = {1};
};

/// `CUlaunchConfig`.
struct LaunchConfig {
  std::array<unsigned, 3> grid, block;
  unsigned sharedBytes;
  CUstream stream;
  const EarlyStartAttribute *attributes;
  unsigned numAttributes;
};

/// `CUgraphEdgeData`, as it does the same between two nodes.
struct EarlyStartEdge {
  uint8_t fromPort = 1, toPort = 0, type = 1;
  std::array<uint8_t, 5> reserved = {};
};

struct alignas(64) CUtensorMap {
  std::array<uint64_t, 16> opaque;
};

class Driver {
  template <typename... Parameters>
  using Function = LibraryFunction<Driver, Parameters...>;

  Driver(Library library, int version) : library(library), version(version) {}
  static Driver open();

  Library library;

public:
  /// Returns the initialised driver, or says why there is none.
  static const Driver &get();

  /// Whether this process was forked from one that had started the driver,
  /// which is then of no use, and may hang.
  static bool isInherited();

  [[noreturn]] static void failWithStatus(int status, const char *function);
  std::string describeStatus(int status) const;

  void launch(const KernelParams &params, CUstream stream,
              bool startsEarly = false) const;

  /// The newest CUDA that it supports: 12030 is 12.3.
  const int version;

  Function<unsigned> init{library, "cuInit"};
  Function<int, const char **> getErrorString{library, "cuGetErrorString"};

  Function<int *> deviceGetCount{library, "cuDeviceGetCount"};
  Function<int *, int> deviceGet{library, "cuDeviceGet"};
  Function<int *, int, int> deviceGetAttribute{library, "cuDeviceGetAttribute"};
  Function<CUcontext *, int> primaryCtxRetain{library,
                                              "cuDevicePrimaryCtxRetain"};
  Function<int *> ctxGetDevice{library, "cuCtxGetDevice"};
  Function<CUcontext> ctxPush{library, "cuCtxPushCurrent_v2"};
  Function<CUcontext *> ctxPop{library, "cuCtxPopCurrent_v2"};

  Function<void **, size_t> memAlloc{library, "cuMemAlloc_v2"};
  Function<void *> memFree{library, "cuMemFree_v2"};
  Function<void **, size_t, unsigned> memHostAlloc{library, "cuMemHostAlloc"};
  Function<void *> memFreeHost{library, "cuMemFreeHost"};
  Function<void *, const void *, size_t, CUstream> memcpyAsync{library,
                                                               "cuMemcpyAsync"};

  Function<CUmodule *, const void *, unsigned, int *, void **> moduleLoad{
      library, "cuModuleLoadDataEx"};
  Function<CUmodule> moduleUnload{library, "cuModuleUnload"};
  Function<CUfunction *, CUmodule, const char *> moduleGetFunction{
      library, "cuModuleGetFunction"};
  Function<CUfunction, int, int> funcSetAttribute{library,
                                                  "cuFuncSetAttribute"};
  Function<const LaunchConfig *, CUfunction, void **, void **> launchKernel{
      library, "cuLaunchKernelEx"};

  Function<CUtensorMap *, int, uint32_t, void *, const uint64_t *,
           const uint64_t *, const uint32_t *, const uint32_t *, int, int, int,
           int>
      tensorMapEncodeTiled{library, "cuTensorMapEncodeTiled"};
  Function<CUtensorMap *, int, uint32_t, void *, const uint64_t *,
           const uint64_t *, const int32_t *, const int32_t *, uint32_t,
           uint32_t, const uint32_t *, int, int, int, int>
      tensorMapEncodeIm2col{library, "cuTensorMapEncodeIm2col"};

  Function<CUstream *, unsigned> streamCreate{library, "cuStreamCreate"};
  Function<CUstream> streamDestroy{library, "cuStreamDestroy_v2"};
  Function<CUstream> streamSynchronize{library, "cuStreamSynchronize"};
  Function<CUstream, CUevent, unsigned> streamWaitEvent{library,
                                                        "cuStreamWaitEvent"};
  Function<CUstream, int *> streamIsCapturing{library, "cuStreamIsCapturing"};
  Function<CUstream, int> streamBeginCapture{library,
                                             "cuStreamBeginCapture_v2"};
  Function<CUstream, CUgraph *> streamEndCapture{library, "cuStreamEndCapture"};
  Function<int *> exchangeCaptureMode{library,
                                      "cuThreadExchangeStreamCaptureMode"};

  Function<CUgraph *, unsigned> graphCreate{library, "cuGraphCreate"};
  Function<CUgraph> graphDestroy{library, "cuGraphDestroy"};
  Function<CUgraphNode *, CUgraph, const CUgraphNode *, size_t,
           const KernelParams *>
      graphAddKernelNode{library, "cuGraphAddKernelNode_v2"};
  Function<CUgraphNode *, CUgraph, const CUgraphNode *, size_t, CUgraph>
      graphAddChildGraphNode{library, "cuGraphAddChildGraphNode"};
  Function<CUgraph, const CUgraphNode *, const CUgraphNode *,
           const EarlyStartEdge *, size_t>
      graphAddDependencies{library, "cuGraphAddDependencies_v2"};
  Function<CUgraphExec *, CUgraph, unsigned long long> graphInstantiate{
      library, "cuGraphInstantiateWithFlags"};
  Function<CUgraphExec, CUgraphNode, const KernelParams *>
      graphExecSetKernelParams{library, "cuGraphExecKernelNodeSetParams_v2"};
  Function<CUgraphExec, CUstream> graphLaunch{library, "cuGraphLaunch"};
  Function<CUgraphExec> graphExecDestroy{library, "cuGraphExecDestroy"};

  Function<CUevent *, unsigned> eventCreate{library, "cuEventCreate"};
  Function<CUevent> eventDestroy{library, "cuEventDestroy_v2"};
  Function<CUevent, CUstream> eventRecord{library, "cuEventRecord"};
  Function<CUevent> eventSynchronize{library, "cuEventSynchronize"};
  Function<float *, CUevent, CUevent> eventElapsedTime{library,
                                                       "cuEventElapsedTime"};
};

} // namespace warpfold::runtime::cuda

#endif // WARPFOLD_RUNTIME_CUDA_DRIVER_H
