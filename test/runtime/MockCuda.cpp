//===- MockCuda.cpp - A CUDA driver and a cuBLAS that need no GPU ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MockCuda.h"

#include "runtime/Cuda/Driver.h"
#include "runtime/Host/HostCalls.h"

#include <cstring>
#include <mutex>
#include <set>
#include <utility>

using namespace warpfold;
using namespace warpfold::mock;
using namespace warpfold::runtime;
using namespace warpfold::runtime::cuda;

// From cuda.h and cublas_api.h.
static constexpr int kErrorInvalidContext = 201, kErrorInvalidPtx = 218,
                     kErrorInvalidHandle = 400, kErrorIllegalAddress = 700,
                     kErrorNotSupported = 801, kErrorCaptureUnsupported = 900;
static constexpr int kBlasAllocFailed = 3, kBlasExecutionFailed = 13;

namespace {

struct Add {
  const uint8_t *from;
  uint8_t *to;
  int64_t size;
  int32_t addend;
};

struct Copy {
  std::byte *to;
  const std::byte *from;
  int64_t numWords, wordBytes, rank = 0;
  std::array<CopyPlan::Axis, 8> axes = {};
};

struct Increment {
  uint64_t *counter;
};

using Work = std::variant<Add, Copy, Increment, GemmCall>;

/// What a handle or a device address stands for.
struct Object {
  std::string_view kind;
  intptr_t device;
  size_t bytes;
  /// Of a graph, or of a stream that is being captured.
  std::vector<Work> work = {};
  std::optional<int> captureMode = {};
  /// Of a cuBLAS handle.
  void *stream = nullptr;
};

struct State {
  std::mutex mutex;
  std::map<const void *, Object, std::greater<>> objects;
  Machine machine;
  Fault fault;
  Log log;
  int strictCaptures = 0;
  std::set<int> startedDevices;
};

/// Thrown for a caller's mistake.
struct Misuse {
  int status;
};

} // namespace

static State &state = *[] {
  auto *created = new State;
  Machine &machine = created->machine;
  for (auto [name, field] :
       {std::pair{"MOCK_CUDA_VERSION", &machine.driverVersion},
        {"MOCK_CUDA_CAPABILITY", &machine.capability},
        {"MOCK_CUDA_MEMORY", &machine.memoryBytes},
        {"MOCK_CUDA_INIT_STATUS", &machine.initStatus}})
    if (const char *text = std::getenv(name))
      *field = std::atoll(text);
  return created;
}();

/// A context is its device's number plus one.
static thread_local std::vector<intptr_t> contexts;
static thread_local int threadCaptureMode = 0;

Machine &mock::getMachine() { return state.machine; }
Fault &mock::getFault() { return state.fault; }
Log &mock::getLog() { return state.log; }

std::map<std::string, int> mock::countLive(int device) {
  std::map<std::string, int> counts;
  for (const auto &[handle, object] : state.objects)
    if (object.device == device)
      ++counts[std::string(object.kind)];
  return counts;
}

//===----------------------------------------------------------------------===//
// Calls and objects
//===----------------------------------------------------------------------===//

/// Runs the body of `function`, which may return a status.
template <typename Body>
static int serve(const char *function, const Body &body) {
  std::scoped_lock lock(state.mutex);
  try {
    if constexpr (std::is_void_v<decltype(body())>)
      return body(), 0;
    else
      return body();
  } catch (Misuse misuse) {
    state.log.misuses.emplace_back(function);
    return misuse.status;
  }
}

template <typename Body>
static int serveOrFail(const char *function, const Body &body) {
  Fault &fault = state.fault;
  if (fault.countdown >= 0 &&
      (fault.function.empty() || fault.function == function) &&
      fault.countdown-- == 0) {
    fault.function = function;
    return fault.status;
  }
  return serve(function, body);
}

static intptr_t getDevice() {
  if (contexts.empty())
    throw Misuse{kErrorInvalidContext};
  return contexts.back() - 1;
}

static void *create(std::string_view kind, size_t bytes = 0) {
  Object object = {kind, getDevice(), bytes};
  void *handle = std::aligned_alloc(256, bytes / 256 * 256 + 256);
  state.objects.emplace(handle, object);
  return handle;
}

static Object &find(const void *handle, std::string_view kind) {
  auto found = state.objects.find(handle);
  if (found == state.objects.end() || found->second.kind != kind ||
      found->second.device != getDevice())
    throw Misuse{kErrorInvalidHandle};
  return found->second;
}

/// For the calls that CUDA holds to be unsafe during a capture.
static void requireNoStrictCapture() {
  if (state.strictCaptures && threadCaptureMode != kCaptureModeRelaxed)
    throw Misuse{kErrorCaptureUnsupported};
}

static int destroy(const char *function, void *handle, std::string_view kind) {
  return serve(function, [&] {
    requireNoStrictCapture();
    find(handle, kind);
    state.objects.erase(handle);
    std::free(handle);
  });
}

static int64_t getFreeBytes() {
  int64_t bytes = state.machine.memoryBytes;
  for (const auto &[handle, object] : state.objects)
    bytes -= object.device == getDevice() ? object.bytes : 0;
  return bytes;
}

static bool isOnDevice(const void *address, size_t bytes = 1) {
  auto found = state.objects.lower_bound(address);
  return found != state.objects.end() && found->second.device == getDevice() &&
         uintptr_t(address) + bytes <=
             uintptr_t(found->first) + found->second.bytes;
}

static void requireOnDevice(const void *address, size_t bytes = 1) {
  if (!isOnDevice(address, bytes))
    throw Misuse{kErrorIllegalAddress};
}

//===----------------------------------------------------------------------===//
// Work
//===----------------------------------------------------------------------===//

static void execute(const Add &add) {
  requireOnDevice(add.from, add.size);
  requireOnDevice(add.to, add.size);
  for (int64_t i = 0; i < add.size; ++i)
    add.to[i] = add.from[i] + add.addend;
}

static void execute(const Copy &copy) {
  // A profile times copies this large, and ignores what they hold.
  if (copy.wordBytes >= 256 << 20)
    return;
  forEachPosition(std::span(copy.axes).first(copy.rank), copy.to, copy.from,
                  [&](std::byte *to, const std::byte *from) {
                    if (copy.rank) {
                      requireOnDevice(to, copy.wordBytes);
                      requireOnDevice(from, copy.wordBytes);
                    }
                    std::memcpy(to, from, copy.wordBytes);
                  });
}

static void execute(const Increment &increment) {
  requireOnDevice(increment.counter, sizeof(uint64_t));
  ++*increment.counter;
}

static void execute(const GemmCall &gemm) {
  for (const GemmCall::Operand &operand : {gemm.a, gemm.b, gemm.c})
    requireOnDevice(operand.data);
  runGemmOnCpu(gemm);
}

static void enqueue(const Work &work, void *stream) {
  if (stream && find(stream, "stream").captureMode)
    find(stream, "stream").work.push_back(work);
  else
    std::visit([](const auto &each) { execute(each); }, work);
}

/// A function is one of these, or its module for a kernel that cannot be run.
static char addKernel, copyKernel, incrementKernel;

template <typename... Fields>
static void unpack(void **arguments, Fields &...fields) {
  (std::memcpy(&fields, *arguments++, sizeof fields), ...);
}

static Work describeLaunch(void *function, void **arguments) {
  if (Add add; function == &addKernel) {
    unpack(arguments, add.from, add.to, add.size, add.addend);
    return add;
  }
  if (Copy copy; function == &copyKernel) {
    unpack(arguments, copy.to, copy.from, copy.numWords, copy.wordBytes,
           copy.rank, copy.axes);
    return copy;
  }
  if (Increment increment; function == &incrementKernel) {
    unpack(arguments, increment.counter);
    return increment;
  }
  throw Misuse{kErrorNotSupported};
}

/// A node is its position plus one.
static void addNode(size_t *node, void *graph, std::span<const Work> work) {
  std::vector<Work> &nodes = find(graph, "graph").work;
  nodes.insert(nodes.end(), work.begin(), work.end());
  *node = nodes.size();
}

/// Returns whether the PTX's target suits the GPU and has its instructions.
static bool isCompilable(std::string_view ptx) {
  constexpr std::string_view kDirective = ".target sm_";
  char *suffix;
  int64_t target =
      std::strtol(&ptx[ptx.find(kDirective) + kDirective.size()], &suffix, 10);
  return *suffix == 'a' ? target == state.machine.capability
                        : target <= state.machine.capability &&
                              ptx.find("wgmma") == ptx.npos;
}

static int toBlasStatus(int status) {
  if (status == kErrorOutOfMemory)
    return kBlasAllocFailed;
  return status ? kBlasExecutionFailed : 0;
}

extern "C" {

//===----------------------------------------------------------------------===//
// Devices and contexts
//===----------------------------------------------------------------------===//

int cuInit(unsigned) { return state.machine.initStatus; }

int cuDriverGetVersion(int *version) {
  *version = state.machine.driverVersion;
  return 0;
}

int cuGetErrorString(int status, const char **text) {
  *text = status == kErrorOutOfMemory ? "out of memory" : "mock error";
  return 0;
}

/// The runtime keeps state for each, so a test that takes a new one starts
/// afresh.
int cuDeviceGetCount(int *count) {
  return serveOrFail(__func__, [&] { *count = 1 << 20; });
}

int cuDeviceGet(int *device, int ordinal) {
  return serveOrFail(__func__, [&] { *device = ordinal; });
}

int cuDeviceGetAttribute(int *value, int attribute, int) {
  return serveOrFail(__func__, [&] {
    *value =
        attribute == kDeviceCapabilityMajor   ? state.machine.capability / 10
        : attribute == kDeviceCapabilityMinor ? state.machine.capability % 10
        : attribute == kDeviceMultiprocessors ? state.machine.multiprocessors
                                              : 100;
  });
}

int cuDevicePrimaryCtxRetain(intptr_t *context, int device) {
  return serveOrFail(__func__, [&] {
    state.startedDevices.insert(device);
    *context = device + 1;
  });
}

int cuDevicePrimaryCtxGetState(int device, unsigned *, int *isActive) {
  return serve(__func__,
               [&] { *isActive = state.startedDevices.contains(device); });
}

int cuCtxGetDevice(int *device) {
  if (contexts.empty())
    return kErrorInvalidContext;
  return serve(__func__, [&] { *device = getDevice(); });
}

int cuCtxPushCurrent_v2(intptr_t context) {
  contexts.push_back(context);
  return 0;
}

int cuCtxSetCurrent(intptr_t context) {
  contexts = {context};
  return 0;
}

int cuCtxPopCurrent_v2(intptr_t *context) {
  return serve(__func__, [&] {
    *context = getDevice() + 1;
    contexts.pop_back();
  });
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
  std::swap(*mode, threadCaptureMode);
  return 0;
}

//===----------------------------------------------------------------------===//
// Memory and code
//===----------------------------------------------------------------------===//

int cuMemAlloc_v2(void **data, size_t bytes) {
  return serveOrFail(__func__, [&] {
    requireNoStrictCapture();
    if (std::cmp_greater(bytes, getFreeBytes()))
      return kErrorOutOfMemory;
    *data = create("memory", bytes);
    return 0;
  });
}

int cuMemFree_v2(void *data) { return destroy(__func__, data, "memory"); }

int cuMemHostAlloc(void **data, size_t bytes, unsigned) {
  return serveOrFail(__func__, [&] {
    requireNoStrictCapture();
    *data = create("mapped", bytes);
  });
}

int cuMemFreeHost(void *data) { return destroy(__func__, data, "mapped"); }

int cuMemGetInfo_v2(size_t *free, size_t *total) {
  return serveOrFail(__func__, [&] {
    *free = getFreeBytes();
    *total = state.machine.memoryBytes;
  });
}

int cuMemcpyAsync(std::byte *to, const std::byte *from, int64_t bytes,
                  void *stream) {
  return serveOrFail(__func__, [&] {
    if (!isOnDevice(to, bytes))
      requireOnDevice(from, bytes);
    state.log.isCopying |= !isOnDevice(to) || !isOnDevice(from);
    enqueue(Copy{to, from, 1, bytes}, stream);
  });
}

int cuModuleLoadDataEx(void **module, const char *image, unsigned, int *,
                       void **values) {
  return serveOrFail(__func__, [&] {
    bool isCubin = std::string_view(image).starts_with("\177ELF");
    if (!isCubin && !isCompilable(image)) {
      std::strcpy(static_cast<char *>(values[0]), "the target does not suit");
      return kErrorInvalidPtx;
    }
    ++(isCubin ? state.log.cubinLoads : state.log.ptxLoads);
    *module = create("module");
    return 0;
  });
}

int cuModuleUnload(void *module) { return destroy(__func__, module, "module"); }

int cuModuleGetFunction(void **function, void *module, const char *entry) {
  return serveOrFail(__func__, [&] {
    find(module, "module");
    std::string_view name = entry;
    *function = name == "add"            ? &addKernel
                : name == "strided_copy" ? &copyKernel
                : name == "increment"    ? &incrementKernel
                                         : module;
  });
}

int cuFuncSetAttribute(void *, int, int sharedBytes) {
  return serveOrFail(__func__, [&] {
    return sharedBytes > state.machine.sharedBytes ? kErrorInvalidValue : 0;
  });
}

int cuLaunchKernelEx(const LaunchConfig *config, void *function,
                     void **arguments, void **) {
  return serveOrFail(__func__, [&] {
    state.log.earlyStarts += config->numAttributes;
    enqueue(describeLaunch(function, arguments), config->stream);
  });
}

int cuTensorMapEncodeTiled() { return kErrorNotSupported; }
int cuTensorMapEncodeIm2col() { return kErrorNotSupported; }

//===----------------------------------------------------------------------===//
// Streams and events
//===----------------------------------------------------------------------===//

int cuStreamCreate(void **stream, unsigned) {
  return serveOrFail(__func__, [&] { *stream = create("stream"); });
}

int cuStreamDestroy_v2(void *stream) {
  return destroy(__func__, stream, "stream");
}

/// For tests in Python to read.
int64_t mockStreamWaits = 0;

/// A wait fails only after the work has stopped.
int cuStreamSynchronize(void *stream) {
  serve(__func__, [&] {
    state.log.isCopying = false;
    ++mockStreamWaits;
  });
  return serveOrFail(__func__, [&] {
    if (stream && find(stream, "stream").captureMode)
      throw Misuse{kErrorCaptureUnsupported};
  });
}

int cuStreamWaitEvent(void *, void *event, unsigned) {
  return serveOrFail(__func__, [&] { find(event, "event"); });
}

int cuStreamIsCapturing(void *stream, int *status) {
  return serveOrFail(__func__, [&] {
    *status = stream && find(stream, "stream").captureMode;
  });
}

int cuStreamBeginCapture_v2(void *stream, int mode) {
  return serveOrFail(__func__, [&] {
    if (std::exchange(find(stream, "stream").captureMode, mode))
      throw Misuse{kErrorCaptureUnsupported};
    state.strictCaptures += mode != kCaptureModeRelaxed;
  });
}

/// Even a call that fails ends the capture.
int cuStreamEndCapture(void *stream, void **graph) {
  std::vector<Work> work;
  serve(__func__, [&] {
    Object &object = find(stream, "stream");
    state.strictCaptures -=
        std::exchange(object.captureMode, {}) != kCaptureModeRelaxed;
    work.swap(object.work);
  });
  *graph = nullptr;
  return serveOrFail(__func__, [&] {
    *graph = create("graph");
    find(*graph, "graph").work = work;
  });
}

int cuEventCreate(void **event, unsigned) {
  return serveOrFail(__func__, [&] { *event = create("event"); });
}

int cuEventDestroy_v2(void *event) { return destroy(__func__, event, "event"); }

int cuEventRecord(void *event, void *) {
  return serveOrFail(__func__, [&] { find(event, "event"); });
}

int cuEventSynchronize(void *event) {
  return serveOrFail(__func__, [&] {
    requireNoStrictCapture();
    find(event, "event");
  });
}

int cuEventElapsedTime(float *milliseconds, void *, void *) {
  return serveOrFail(__func__, [&] { *milliseconds = 1; });
}

//===----------------------------------------------------------------------===//
// Graphs, whose nodes run in the order in which they were added
//===----------------------------------------------------------------------===//

int cuGraphCreate(void **graph, unsigned) {
  return serveOrFail(__func__, [&] { *graph = create("graph"); });
}

int cuGraphDestroy(void *graph) { return destroy(__func__, graph, "graph"); }

int cuGraphAddKernelNode_v2(size_t *node, void *graph, const void *, size_t,
                            const KernelParams *params) {
  return serveOrFail(__func__, [&] {
    Work work = describeLaunch(params->function, params->arguments);
    addNode(node, graph, {&work, 1});
  });
}

int cuGraphAddChildGraphNode(size_t *node, void *graph, const void *,
                             size_t dependencies, void *child) {
  return serveOrFail(__func__, [&] {
    state.log.joins += dependencies == 2;
    addNode(node, graph, find(child, "graph").work);
  });
}

int cuGraphAddDependencies_v2(void *graph, const size_t *from, const size_t *to,
                              const void *, size_t) {
  return serveOrFail(__func__, [&] {
    if (*from >= *to || *to != find(graph, "graph").work.size())
      throw Misuse{kErrorInvalidValue};
    ++state.log.earlyStarts;
  });
}

int cuGraphInstantiateWithFlags(void **executable, void *graph, uint64_t) {
  return serveOrFail(__func__, [&] {
    *executable = create("executable");
    find(*executable, "executable").work = find(graph, "graph").work;
  });
}

int cuGraphExecDestroy(void *executable) {
  return destroy(__func__, executable, "executable");
}

int cuGraphExecKernelNodeSetParams_v2(void *executable, size_t node,
                                      const KernelParams *params) {
  return serveOrFail(__func__, [&] {
    find(executable, "executable").work.at(node - 1) =
        describeLaunch(params->function, params->arguments);
  });
}

int cuGraphLaunch(void *executable, void *stream) {
  return serveOrFail(__func__, [&] {
    ++state.log.graphLaunches;
    for (const Work &work : find(executable, "executable").work)
      enqueue(work, stream);
  });
}

//===----------------------------------------------------------------------===//
// cuBLAS
//===----------------------------------------------------------------------===//

const char *cublasGetStatusString(int status) {
  return status == kBlasAllocFailed ? "the resource allocation failed"
                                    : "mock error";
}

int cublasCreate_v2(void **handle) {
  return toBlasStatus(
      serveOrFail(__func__, [&] { *handle = create("cublas"); }));
}

/// It synchronises the device, which no mode of capture allows.
int cublasDestroy_v2(void *handle) {
  serve(__func__, [&] {
    for (const auto &[stream, object] : state.objects)
      if (object.captureMode)
        throw Misuse{kErrorCaptureUnsupported};
  });
  return toBlasStatus(destroy(__func__, handle, "cublas"));
}

int cublasSetMathMode(void *handle, int) {
  return toBlasStatus(serveOrFail(__func__, [&] { find(handle, "cublas"); }));
}

int cublasSetStream_v2(void *handle, void *stream) {
  return toBlasStatus(
      serveOrFail(__func__, [&] { find(handle, "cublas").stream = stream; }));
}

int cublasSetWorkspace_v2(void *, void *workspace, size_t bytes) {
  return toBlasStatus(
      serveOrFail(__func__, [&] { requireOnDevice(workspace, bytes); }));
}

int cublasGemmStridedBatchedEx_64(void *handle, int transposeA, int transposeB,
                                  int64_t m, int64_t n, int64_t k,
                                  const void *alpha, std::byte *a, int dataType,
                                  int64_t lda, int64_t strideA, std::byte *b,
                                  int, int64_t ldb, int64_t strideB,
                                  const void *beta, std::byte *c, int,
                                  int64_t ldc, int64_t strideC, int64_t batch,
                                  int, int) {
  using enum format::ElementType;
  format::ElementType type = dataType == 0   ? F32
                             : dataType == 1 ? F64
                             : dataType == 2 ? F16
                                             : BF16;
  auto read = [&](const void *scalar) {
    return type == F64 ? *static_cast<const double *>(scalar)
                       : *static_cast<const float *>(scalar);
  };
  GemmCall gemm = {type,
                   {a, lda, strideA, transposeA != 0},
                   {b, ldb, strideB, transposeB != 0},
                   {c, ldc, strideC, false},
                   m,
                   n,
                   k,
                   batch,
                   read(alpha),
                   read(beta),
                   /*allowTf32=*/false};
  return toBlasStatus(serveOrFail(
      __func__, [&] { enqueue(gemm, find(handle, "cublas").stream); }));
}

} // extern "C"
