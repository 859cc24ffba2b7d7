//===- Driver.cpp - The CUDA driver, opened on first use ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Cuda/Driver.h"

#include <atomic>
#include <pthread.h>

using namespace warpfold::runtime;
using namespace warpfold::runtime::cuda;

/// CUDA 12.3, which brought programmatic dependent launch to graphs.
static constexpr int kMinVersion = 12030;

static std::atomic<bool> isStarted = false;
static bool wasForked = false;
[[maybe_unused]] static const int forkHandler =
    pthread_atfork(nullptr, nullptr, [] { wasForked = isStarted; });

bool Driver::isInherited() { return wasForked; }

Driver Driver::open() {
  Library library{dlopen("libcuda.so.1", RTLD_NOW), "the NVIDIA driver"};
  if (!library.handle)
    fail(WfErrorNoDevice, "no NVIDIA driver was found (", dlerror(),
         "); the host target runs without one");

  int version = 0;
  int status = Function<int *>(library, "cuDriverGetVersion").attempt(&version);
  if (status == kErrorStubLibrary)
    fail(WfErrorNoDevice, "no NVIDIA driver was found, only the CUDA Toolkit's "
                          "stub of it; the host target runs without one");
  if (status)
    fail(WfErrorUnavailable, "the NVIDIA driver does not start: CUDA error ",
         status);
  if (version < kMinVersion)
    fail(WfErrorUnavailable, "the NVIDIA driver is too old: it supports CUDA ",
         version / 1000, ".", version % 1000 / 10, ", and Warpfold needs ",
         kMinVersion / 1000, ".", kMinVersion % 1000 / 10);

  Driver driver(library, version);
  // Another thread may fork while it starts.
  isStarted = true;
  status = driver.init.attempt(0);
  isStarted = status == 0;
  if (status == kErrorNoDevice)
    fail(WfErrorNoDevice,
         "no CUDA device was found; the host target runs without one");
  if (status)
    fail(WfErrorUnavailable,
         "the NVIDIA driver does not start: ", driver.describeStatus(status));
  return driver;
}

const Driver &Driver::get() {
  static const Driver driver = open();
  return driver;
}

std::string Driver::describeStatus(int status) const {
  const char *text = nullptr;
  getErrorString.attempt(status, &text);
  return concat(text ? text : "unknown error", " (CUDA error ", status, ")");
}

void Driver::failWithStatus(int status, const char *function) {
  fail(status == kErrorOutOfMemory ? WfErrorOutOfMemory : WfErrorExecution,
       function, " failed: ", get().describeStatus(status));
}

void Driver::launch(const KernelParams &params, CUstream stream,
                    bool startsEarly) const {
  EarlyStartAttribute attribute;
  LaunchConfig config = {params.grid, params.block, params.sharedBytes,
                         stream,      &attribute,   startsEarly ? 1U : 0U};
  launchKernel(&config, params.function, params.arguments, nullptr);
}
