//===- HostExecutor.cpp - The host target ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Error.h"
#include "runtime/Executor.h"
#include "runtime/Files.h"
#include "runtime/ForkLock.h"
#include "runtime/Host/HostCalls.h"
#include "runtime/Trace.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <dlfcn.h>
#include <limits>
#include <sys/mman.h>

using namespace warpfold;
using namespace warpfold::runtime;

static Memory allocateAligned(size_t bytes, std::string_view purpose) {
  constexpr std::align_val_t kAlignment{kMaxAlignment};
  void *memory = operator new(bytes, kAlignment, std::nothrow);
  if (!memory)
    fail(WfErrorOutOfMemory, "out of host memory: cannot allocate ", bytes,
         " bytes for ", purpose);
  return {static_cast<std::byte *>(memory),
          [](std::byte *data) { operator delete(data, kAlignment); }};
}

/// Kernels read them in place, except from a file that did not align them.
static Memory getAlignedConstants(const Module &module) {
  std::span constants = std::as_bytes(module.constants);
  module.bytes.checkIntact();
  if (reinterpret_cast<uintptr_t>(constants.data()) % kMaxAlignment == 0)
    return {const_cast<std::byte *>(constants.data()), [](std::byte *) {}};
  Memory copy = allocateAligned(constants.size(), "the constants");
  std::ranges::copy(constants, copy.get());
  module.bytes.checkIntact();
  return copy;
}

namespace {

/// A shared object loaded from memory.
class SharedObject {
public:
  explicit SharedObject(const std::vector<uint8_t> &bytes)
      : file(memfd_create("warpfold-kernels", MFD_CLOEXEC)) {
    if (!__builtin_cpu_supports("avx2"))
      fail(WfErrorUnavailable, "the host target needs a CPU with AVX2");
    if (std::error_code code =
            file.descriptor < 0
                ? getLastError()
                : writeAll(file.descriptor,
                           {reinterpret_cast<const char *>(bytes.data()),
                            bytes.size()}))
      fail(WfErrorIo, "cannot load host code: ", code.message());
    library = dlopen(getDescriptorPath(file.descriptor).c_str(),
                     RTLD_NOW | RTLD_LOCAL);
    if (!library)
      failModule("its host code does not load here: ", dlerror());
  }
  SharedObject(const SharedObject &) = delete;
  ~SharedObject() { dlclose(library); }

  host::Entry *getEntry(const std::string &name) const {
    void *entry = dlsym(library, name.c_str());
    if (!entry)
      failModule("its code has no kernel '", name, "'");
    return reinterpret_cast<host::Entry *>(entry);
  }

private:
  /// Stays open: the loader knows a library by its path, so it would mistake
  /// the next one to get this descriptor for this one.
  struct File {
    explicit File(int descriptor) : descriptor(descriptor) {}
    ~File() { close(descriptor); }
    int descriptor;
  } file;
  void *library;
};

struct HostProgram {
  HostProgram(const Module &module, int32_t device)
      : constants(getAlignedConstants(module)) {
    for (const auto &image : module.contents.images)
      images.emplace_back(image->shared_object);
    for (const auto &kernel : module.contents.kernels)
      entries.push_back(images[kernel->image].getEntry(kernel->entry));
  }

  ~HostProgram() {
    ForkLock lock;
    images.clear();
  }

  static const HostProgram &get(const Module &module) {
    ForkLock lock;
    return module.getProgram<HostProgram>(0);
  }

  Memory constants;
  std::deque<SharedObject> images;
  std::vector<host::Entry *> entries;
};

class HostExecutor final : public Executor {
public:
  explicit HostExecutor(const Module &module)
      : module(module), program(HostProgram::get(module)) {}

  DLDevice getDevice() const override { return {kDLCPU, 0}; }
  std::byte *getConstants() const override { return program.constants.get(); }

  Memory allocate(size_t bytes, std::string_view purpose) override {
    return allocateAligned(bytes, purpose);
  }

  Memory allocateMapped(size_t bytes, std::string_view purpose) override {
    return allocateAligned(bytes, purpose);
  }

  void upload(std::byte *to, std::span<const std::byte> from) override {
    std::ranges::copy(from, to);
  }

  /// All ones are a NaN in every floating-point type.
  void poison(std::byte *data, size_t bytes) override {
    if (bytes)
      std::memset(data, 0xFF, bytes);
  }

  void copy(std::byte *to, const std::byte *from,
            const CopyPlan &plan) override {
    copyOnCpu(to, from, plan);
  }

  /// A call aside runs as late as it may, which exposes a missing wait.
  void run(const CallList &calls) override {
    auto runStep = [&](size_t step) {
      StepRange range(module, step);
      runCall(calls.getCalls()[step]);
    };
    Turns turns(calls.getCalls(), /*overlaps=*/true);
    auto runAsideUpTo = [&, step = size_t{0}](size_t end) mutable {
      for (; step < end; ++step)
        if (turns.isAside(step))
          runStep(step);
    };
    while (std::optional<Turn> turn = turns.next()) {
      if (turn->isAside)
        continue;
      runAsideUpTo(turn->awaited ? *turn->awaited + 1 : 0);
      runStep(turn->position);
    }
    runAsideUpTo(calls.getCalls().size());
  }

  void increment(uint64_t *counter) override { ++*counter; }

  double measure(const Call &call) override {
    return countSeconds([&] { runCall(call); });
  }

  Peaks getPeaks() override {
    ForkLock lock;
    static const Peaks peaks = {measureCopySpeed(),
                                std::numeric_limits<double>::infinity()};
    return peaks;
  }

private:
  static double countSeconds(const std::function<void()> &action) {
    using Clock = std::chrono::steady_clock;
    Clock::time_point start = Clock::now();
    action();
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  double measureCopySpeed() {
    constexpr int64_t kBytes = int64_t{16} << 20;
    Memory memory = allocate(2 * kBytes, "timing a copy");
    std::memset(memory.get(), 1, 2 * kBytes);
    return 2 * kBytes / countSeconds([&] {
             copy(memory.get(), memory.get() + kBytes, {kBytes, {}});
           });
  }

  void runCall(const Call &call) {
    module.bytes.checkIntact();
    if (const auto *launch = std::get_if<LaunchCall>(&call))
      runGrid(*module.contents.kernels[launch->kernel],
              program.entries[launch->kernel], *launch);
    else
      runGemmOnCpu(std::get<GemmCall>(call));
    module.bytes.checkIntact();
  }

  const Module &module;
  const HostProgram &program;
};

} // namespace

std::unique_ptr<Executor> runtime::createHostExecutor(const Module &module,
                                                      int32_t device) {
  if (device != 0)
    failCall("a host module runs on device 0, not ", device);
  return std::make_unique<HostExecutor>(module);
}
