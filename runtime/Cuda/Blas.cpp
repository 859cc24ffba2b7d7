//===- Blas.cpp - cuBLAS, opened on first use -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Cuda/Blas.h"

#include "runtime/Environment.h"

using namespace warpfold;
using namespace warpfold::runtime;
using namespace warpfold::runtime::cuda;
using format::ElementType;

// From cublas_api.h and library_types.h.
static constexpr int kStatusNotInitialized = 1, kStatusAllocFailed = 3;
static constexpr int kDisallowReducedPrecisionReduction = 16;
static constexpr int kDefaultAlgorithm = -1;
static constexpr int kCompute32F = 68, kCompute64F = 70, kComputeTf32 = 77;
static constexpr int kReal32F = 0, kReal64F = 1, kReal16F = 2, kReal16BF = 14;

/// What NVIDIA recommends for Hopper.
static constexpr size_t kWorkspaceBytes = size_t{32} << 20;

static Library openCublas() {
  // cuBLAS 13 loads on an older driver, but does not start.
  bool hasCuda13 = Driver::get().version >= 13000;
  std::vector<const char *> names = {"libcublas.so.12"};
  if (hasCuda13)
    names.insert(names.begin(), "libcublas.so.13");

  std::string broken;
  auto open = [&](const std::filesystem::path &folder,
                  int flags = 0) -> void * {
    for (const char *name : names) {
      std::filesystem::path file = folder / name;
      if (void *handle = dlopen(file.c_str(), RTLD_NOW | flags))
        return handle;
      if (std::error_code code;
          broken.empty() && !folder.empty() && exists(file, code))
        broken = concat(file.string(), " does not load: ", dlerror());
    }
    return nullptr;
  };
  void *handle = open("", RTLD_NOLOAD);
  std::string searched;
  for (const std::filesystem::path &root : getLibraryRoots()) {
    for (const char *folder : {"lib64", "lib"})
      handle = handle ? handle : open(root / folder);
    searched += root.string() + ", ";
  }
  handle = handle ? handle : open("");
  if (!handle && !broken.empty())
    fail(WfErrorUnavailable, "this module needs cuBLAS, but ", broken);
  if (!handle)
    fail(WfErrorUnavailable, "this module needs cuBLAS 12",
         hasCuda13 ? " or 13" : " on this driver", ", which is not in ",
         searched, "or the loader's path; install nvidia-cublas",
         hasCuda13 ? "" : "-cu12", " or set CUDA_HOME");
  return {handle, "cuBLAS"};
}

namespace {

struct Cublas {
  template <typename... Parameters>
  using Function = LibraryFunction<Cublas, Parameters...>;
  using Handle = struct cublasContext *;

  static const Cublas &get() {
    static const Cublas cublas;
    return cublas;
  }

  [[noreturn]] static void failWithStatus(int status, const char *function) {
    fail(status == kStatusAllocFailed ? WfErrorOutOfMemory : WfErrorExecution,
         function, " failed: ", get().getStatusString(status));
  }

  Library library = openCublas();
  Function<Handle *> create{library, "cublasCreate_v2"};
  Function<Handle, int> setMathMode{library, "cublasSetMathMode"};
  Function<Handle, CUstream> setStream{library, "cublasSetStream_v2"};
  Function<Handle, void *, size_t> setWorkspace{library,
                                                "cublasSetWorkspace_v2"};
  // clang-format off
  Function<Handle, int, int,                    // transpose A and B
           int64_t, int64_t, int64_t,           // m, n, k
           const void *,                        // alpha
           const void *, int, int64_t, int64_t, // A, its type and strides
           const void *, int, int64_t, int64_t, // B
           const void *,                        // beta
           void *, int, int64_t, int64_t,       // C
           int64_t, int, int>                   // batch, precision, algorithm
      gemm{library, "cublasGemmStridedBatchedEx_64"};
  // clang-format on
  const char *(*getStatusString)(int) = reinterpret_cast<const char *(*)(int)>(
      dlsym(library.handle, "cublasGetStatusString"));
};

} // namespace

/// A device has one handle, which is never destroyed: each holds a pool of
/// device memory, and destroying one synchronises the device, which would
/// invalidate any capture.
struct Blas::SharedHandle {
  explicit SharedHandle(const Device &device) {
    const Cublas &cublas = Cublas::get();
    Device::SetupScope scope(device);
    int status = cublas.create.attempt(&handle);
    if (status == kStatusNotInitialized)
      fail(WfErrorUnavailable, "cuBLAS does not start on ", device.getTitle(),
           "; the GPU may be out of memory");
    if (status)
      Cublas::failWithStatus(status, "cublasCreate");
  }

  static SharedHandle &get(const Device &device) {
    static std::mutex mutex;
    static auto &handles = *new std::map<int32_t, SharedHandle>;
    std::scoped_lock lock(mutex);
    return handles.try_emplace(device.ordinal, device).first->second;
  }

  Cublas::Handle handle = nullptr;
  /// Held from binding the handle until the call has been enqueued.
  std::mutex mutex;
  std::optional<std::pair<CUstream, std::byte *>> binding;
};

Blas::Blas(const Device &device)
    : shared(SharedHandle::get(device)),
      workspace(device.allocate(kWorkspaceBytes, "cuBLAS")) {}

static int getDataType(ElementType type) {
  if (type == ElementType::F16)
    return kReal16F;
  if (type == ElementType::BF16)
    return kReal16BF;
  return type == ElementType::F32 ? kReal32F : kReal64F;
}

static int getComputeType(const GemmCall &call) {
  if (call.type == ElementType::F64)
    return kCompute64F;
  return call.type == ElementType::F32 && call.allowTf32 ? kComputeTf32
                                                         : kCompute32F;
}

void Blas::multiply(const GemmCall &call, CUstream stream) {
  const Cublas &cublas = Cublas::get();
  std::scoped_lock lock(shared.mutex);
  if (std::pair binding(stream, workspace.get()); shared.binding != binding) {
    shared.binding.reset();
    cublas.setMathMode(shared.handle, kDisallowReducedPrecisionReduction);
    // Setting the stream drops the workspace.
    cublas.setStream(shared.handle, stream);
    cublas.setWorkspace(shared.handle, workspace.get(), kWorkspaceBytes);
    shared.binding = binding;
  }

  // The scalars have the type that the sums have.
  auto alpha32 = static_cast<float>(call.alpha);
  auto beta32 = static_cast<float>(call.beta);
  const void *alpha = &alpha32, *beta = &beta32;
  if (call.type == ElementType::F64) {
    alpha = &call.alpha;
    beta = &call.beta;
  }
  int type = getDataType(call.type);
  const GemmCall::Operand &a = call.a, &b = call.b, &c = call.c;
  cublas.gemm(shared.handle, a.transpose, b.transpose, call.m, call.n, call.k,
              alpha, a.data, type, a.leadingDimension, a.batchStride, b.data,
              type, b.leadingDimension, b.batchStride, beta, c.data, type,
              c.leadingDimension, c.batchStride, call.batch,
              getComputeType(call), kDefaultAlgorithm);
}
