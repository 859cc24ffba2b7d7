//===- Executor.h - What a context needs from a target --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_EXECUTOR_H
#define WARPFOLD_RUNTIME_EXECUTOR_H

#include "runtime/Calls.h"

#include <functional>

namespace warpfold::runtime {

/// Owns memory on an executor's device, aligned to `kMaxAlignment`.
using Memory = std::unique_ptr<std::byte, std::function<void(std::byte *)>>;

/// How fast a device can go.
struct Peaks {
  /// Read and written.
  double bytesPerSecond;
  /// Of 16-bit floats on tensor cores; infinite if there are none.
  double flopsPerSecond;
};

/// Runs a module's calls on one device, for one context.
class Executor {
public:
  virtual ~Executor() = default;

  virtual DLDevice getDevice() const = 0;
  virtual std::byte *getConstants() const = 0;

  /// An error says that the memory was for `purpose`.
  virtual Memory allocate(size_t bytes, std::string_view purpose) = 0;

  /// Returns memory that both the kernels and the CPU can address.
  virtual Memory allocateMapped(size_t bytes, std::string_view purpose) = 0;

  /// Copies from the CPU, and is done when it returns. No capture records it.
  virtual void upload(std::byte *to, std::span<const std::byte> from) = 0;

  /// Waits for the work up to the last `markEnd`, and for any replays of it.
  virtual void awaitEnd() {}

  /// Marks memory whose contents the kernels must not rely on.
  virtual void poison(std::byte *data, size_t bytes) {}

  /// The methods below enqueue their work on `stream`, and may be called only
  /// between these two. `enter` returns whether the stream is being captured.
  virtual bool enter(void *stream) { return false; }
  virtual void leave() noexcept {}

  /// If the plan has no axes, either side may be CPU memory.
  virtual void copy(std::byte *to, const std::byte *from,
                    const CopyPlan &plan) = 0;

  virtual void run(const CallList &calls) = 0;

  virtual void increment(uint64_t *counter) = 0;

  virtual void markEnd() {}

  /// Runs a call that is not empty at least once, and returns the seconds that
  /// one run takes.
  virtual double measure(const Call &call) = 0;

  /// A process measures each device once.
  virtual Peaks getPeaks() = 0;

  virtual void synchronize() {}
};

std::unique_ptr<Executor> createHostExecutor(const Module &module,
                                             int32_t device);
std::unique_ptr<Executor> createCudaExecutor(const Module &module,
                                             int32_t device);

} // namespace warpfold::runtime

#endif // WARPFOLD_RUNTIME_EXECUTOR_H
