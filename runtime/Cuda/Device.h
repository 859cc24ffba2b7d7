//===- Device.h - A GPU and what lives on it ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_CUDA_DEVICE_H
#define WARPFOLD_RUNTIME_CUDA_DEVICE_H

#include "runtime/Cuda/Driver.h"
#include "warpfold/Devices.h"

#include <functional>
#include <memory>
#include <span>
#include <type_traits>

namespace warpfold::runtime::cuda {

/// Owns a handle of the driver or of cuBLAS.
template <typename Handle>
using Owned =
    std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

/// A GPU with its primary context, the one that PyTorch and the CUDA runtime
/// use. Both are kept until the process ends.
class Device {
public:
  static const Device &get(int32_t ordinal);

  /// The target that is most like a GPU. It makes no context.
  static const DeviceDescription &getTarget(int32_t ordinal);

  /// The GPU of this thread's context, or 0 if it has none.
  static int32_t getCurrent();

  /// Makes the device's context current while it lives.
  class Scope {
  public:
    explicit Scope(const Device &device);
    Scope(const Scope &) = delete;
    ~Scope();

  private:
    const Driver &driver;
    bool isPushed;
  };

  /// A scope for making and destroying things, which CUDA would otherwise
  /// forbid while the caller captures some stream.
  class SetupScope : Scope {
  public:
    explicit SetupScope(const Device &device);
    ~SetupScope();

  private:
    const Driver &driver;
    int captureMode = kCaptureModeRelaxed;
  };

  /// Takes `handle`, to pass it to `destroy` in this device's context. A
  /// failure then is ignored: the driver may have shut down as the process
  /// exits.
  template <typename Handle, typename Destroy>
  Owned<Handle> own(Handle handle, const Destroy &destroy) const {
    return {handle, [this, &destroy](Handle owned) {
              if (Driver::isInherited())
                return;
              SetupScope scope(*this);
              destroy.attempt(owned);
            }};
  }

  /// Whether a cubin for `target` runs here.
  bool runsCubin(const DeviceDescription &target) const;
  /// Whether the driver can compile the PTX of `target` for it.
  bool isAsNewAs(const DeviceDescription &target) const {
    return 10 * major + minor >= target.capability;
  }
  /// "CUDA device 0 (compute capability 9.0)".
  std::string getTitle() const;

  /// The dense 16-bit operations a second of its tensor cores, at top clock.
  double getPeakFlops() const;

  Owned<std::byte *> allocate(size_t bytes, std::string_view purpose) const;

  /// Returns pinned CPU memory, which has the same address in kernels.
  Owned<std::byte *> allocateMapped(size_t bytes) const;

  /// Copies from the CPU on a stream of its own, and waits for that.
  void upload(std::byte *to, std::span<const std::byte> from) const;

  /// Waits for all streams, and leaves any capture whole.
  void drain() const;

  /// Returns a stream that does not wait for the default stream.
  Owned<CUstream> createStream() const;

  Owned<CUevent> createEvent(unsigned flags = kEventDisableTiming) const;

  /// Returns null if the driver refuses the cubin, as one older than the
  /// compiler's `ptxas` may.
  Owned<CUmodule> loadCubin(const void *cubin) const;
  Owned<CUmodule> loadPtx(const char *ptx) const;

  /// Loads a kernel of the runtime's own when it is first used, and keeps it.
  CUfunction getKernel(const char *ptx, const char *entry) const;

  const Driver &driver;
  const int32_t ordinal;

private:
  explicit Device(int32_t ordinal);

  /// Returns a device that may have no context yet.
  static Device &find(int32_t ordinal);

  int major = 0, minor = 0, multiprocessors = 0;
  CUcontext context = nullptr;
};

} // namespace warpfold::runtime::cuda

#endif // WARPFOLD_RUNTIME_CUDA_DEVICE_H
