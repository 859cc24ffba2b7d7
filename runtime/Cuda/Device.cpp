//===- Device.cpp - A GPU and what lives on it ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Cuda/Device.h"

#include "runtime/ForkLock.h"

#include <algorithm>
#include <map>
#include <tuple>

using namespace warpfold;
using namespace warpfold::runtime;
using namespace warpfold::runtime::cuda;

static void refuseIfInherited() {
  if (Driver::isInherited())
    fail(WfErrorUnavailable, "CUDA cannot be used in a process that was forked "
                             "after CUDA started; spawn the process instead");
}

Device::Device(int32_t ordinal) : driver(Driver::get()), ordinal(ordinal) {
  int count = 0, device = 0;
  driver.deviceGetCount(&count);
  if (ordinal < 0 || ordinal >= count)
    fail(WfErrorNoDevice, "there is no CUDA device ", ordinal,
         ": this machine has ", count);
  driver.deviceGet(&device, ordinal);
  driver.deviceGetAttribute(&major, kDeviceCapabilityMajor, device);
  driver.deviceGetAttribute(&minor, kDeviceCapabilityMinor, device);
  driver.deviceGetAttribute(&multiprocessors, kDeviceMultiprocessors, device);
  if (!isAsNewAs(describe(Target::Sm80)))
    fail(WfErrorUnavailable, getTitle(), " is too old: Warpfold needs 8.0");
}

Device &Device::find(int32_t ordinal) {
  static std::map<int32_t, Device> *devices = nullptr;
  if (ForkLock lock; devices && devices->contains(ordinal))
    return devices->at(ordinal);
  // Not under the lock, as the driver may fork when it starts.
  refuseIfInherited();
  Device device(ordinal);
  ForkLock lock;
  // Never destroyed, since a module may outlive this library's statics.
  if (!devices)
    devices = new std::map<int32_t, Device>;
  return devices->try_emplace(ordinal, device).first->second;
}

const Device &Device::get(int32_t ordinal) {
  refuseIfInherited();
  Device &device = find(ordinal);
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  if (!device.context) {
    int handle = 0;
    CUcontext retained = nullptr;
    device.driver.deviceGet(&handle, ordinal);
    device.driver.primaryCtxRetain(&retained, handle);
    device.context = retained;
  }
  return device;
}

const DeviceDescription &Device::getTarget(int32_t ordinal) {
  const Device &device = find(ordinal);
  auto rate = [&](const DeviceDescription &target) {
    return std::pair(target.capability, -std::abs(target.multiprocessors -
                                                  device.multiprocessors));
  };
  const DeviceDescription *portable = &describe(Target::Sm80), *best = portable;
  for (const DeviceDescription &target : kDevices)
    if (!target.isEmulated && &target != portable && device.runsCubin(target) &&
        (best == portable || rate(target) > rate(*best)))
      best = &target;
  return *best;
}

int32_t Device::getCurrent() {
  refuseIfInherited();
  int device = 0;
  return Driver::get().ctxGetDevice.attempt(&device) == 0 ? device : 0;
}

Device::Scope::Scope(const Device &device) : driver(device.driver) {
  refuseIfInherited();
  // If the push fails, the first call inside the scope reports why.
  isPushed = driver.ctxPush.attempt(device.context) == 0;
}

Device::Scope::~Scope() {
  CUcontext popped;
  if (isPushed)
    driver.ctxPop.attempt(&popped);
}

Device::SetupScope::SetupScope(const Device &device)
    : Scope(device), driver(device.driver) {
  driver.exchangeCaptureMode.attempt(&captureMode);
}

Device::SetupScope::~SetupScope() {
  driver.exchangeCaptureMode.attempt(&captureMode);
}

bool Device::runsCubin(const DeviceDescription &target) const {
  return major == target.capability / 10 && isAsNewAs(target);
}

std::string Device::getTitle() const {
  return concat("CUDA device ", ordinal, " (compute capability ", major, ".",
                minor, ")");
}

double Device::getPeakFlops() const {
  int device = 0, kilohertz = 0;
  driver.deviceGet(&device, ordinal);
  driver.deviceGetAttribute(&kilohertz, kDeviceKilohertz, device);
  return 1e3 * kilohertz * multiprocessors *
         double(getTarget(ordinal).flopsPerCycle);
}

Owned<std::byte *> Device::allocate(size_t bytes,
                                    std::string_view purpose) const {
  if (bytes == 0)
    return nullptr;
  SetupScope scope(*this);
  void *data = nullptr;
  int status = driver.memAlloc.attempt(&data, bytes);
  if (status == kErrorOutOfMemory)
    fail(WfErrorOutOfMemory, "CUDA device ", ordinal,
         " is out of memory: cannot allocate ", bytes, " bytes for ", purpose);
  if (status)
    Driver::failWithStatus(status, "cuMemAlloc");
  return own(static_cast<std::byte *>(data), driver.memFree);
}

Owned<std::byte *> Device::allocateMapped(size_t bytes) const {
  SetupScope scope(*this);
  void *data = nullptr;
  driver.memHostAlloc(&data, bytes, kHostAllocDeviceMap);
  return own(static_cast<std::byte *>(data), driver.memFreeHost);
}

void Device::upload(std::byte *to, std::span<const std::byte> from) const {
  SetupScope scope(*this);
  Owned<CUstream> stream = createStream();
  driver.memcpyAsync(to, from.data(), from.size(), stream.get());
  driver.streamSynchronize(stream.get());
}

// Freeing waits as `cuCtxSynchronize` does, which would invalidate captures.
void Device::drain() const { allocate(1, "waiting").reset(); }

Owned<CUevent> Device::createEvent(unsigned flags) const {
  SetupScope scope(*this);
  CUevent event = nullptr;
  driver.eventCreate(&event, flags);
  return own(event, driver.eventDestroy);
}

Owned<CUstream> Device::createStream() const {
  SetupScope scope(*this);
  CUstream stream = nullptr;
  driver.streamCreate(&stream, kStreamNonBlocking);
  return own(stream, driver.streamDestroy);
}

Owned<CUmodule> Device::loadCubin(const void *cubin) const {
  SetupScope scope(*this);
  CUmodule module = nullptr;
  int status = driver.moduleLoad.attempt(&module, cubin, 0, nullptr, nullptr);
  if (status == kErrorOutOfMemory)
    Driver::failWithStatus(status, "cuModuleLoadDataEx");
  if (status)
    return nullptr;
  return own(module, driver.moduleUnload);
}

Owned<CUmodule> Device::loadPtx(const char *ptx) const {
  SetupScope scope(*this);
  char log[1024] = {};
  int options[] = {kJitErrorLog, kJitErrorLogBytes};
  void *values[] = {log, reinterpret_cast<void *>(sizeof log - 1)};
  CUmodule module = nullptr;
  int status = driver.moduleLoad.attempt(&module, ptx, 2, options, values);
  if (status == kErrorUnsupportedPtxVersion)
    fail(WfErrorUnavailable,
         "the NVIDIA driver is too old for this module's PTX");
  if (status == kErrorJitCompilerNotFound || status == kErrorJitDisabled)
    fail(WfErrorUnavailable, "the NVIDIA driver cannot compile PTX for ",
         getTitle(), ": ", driver.describeStatus(status));
  if (status && status != kErrorOutOfMemory && *log) {
    std::ranges::replace(log, '\n', ' ');
    failModule("the driver cannot compile its PTX: ", log);
  }
  if (status)
    Driver::failWithStatus(status, "cuModuleLoadDataEx");
  return own(module, driver.moduleUnload);
}

CUfunction Device::getKernel(const char *ptx, const char *entry) const {
  static std::mutex mutex;
  static std::map<std::pair<int32_t, const char *>, CUfunction> kernels;
  std::lock_guard lock(mutex);
  CUfunction &kernel = kernels[{ordinal, ptx}];
  if (!kernel) {
    SetupScope scope(*this);
    Owned<CUmodule> module = loadPtx(ptx);
    CUfunction found = nullptr;
    driver.moduleGetFunction(&found, module.get(), entry);
    kernel = found;
    std::ignore = module.release();
  }
  return kernel;
}
