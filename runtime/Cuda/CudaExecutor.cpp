//===- CudaExecutor.cpp - The CUDA targets --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Cuda/Replay.h"
#include "runtime/Executor.h"
#include "runtime/Trace.h"

#include <algorithm>

using namespace warpfold;
using namespace warpfold::runtime;
using namespace warpfold::runtime::cuda;

/// Made from Increment.mlir by the build.
static constexpr char kIncrementPtx[] =
#include "Increment.ptx.inc"
    ;

/// Made from StridedCopy.mlir by the build.
static constexpr char kStridedCopyPtx[] =
#include "StridedCopy.ptx.inc"
    ;

static constexpr size_t kMaxRank = 8;
static constexpr unsigned kBlockThreads = 256;
static constexpr int64_t kMaxBlocks = 1 << 16;

/// Returns the widest word, up to 8 bytes, to which every run is aligned.
static int64_t getWordBytes(const std::byte *to, const std::byte *from,
                            const CopyPlan &plan) {
  int64_t bits = 8 | plan.runBytes | reinterpret_cast<intptr_t>(to) |
                 reinterpret_cast<intptr_t>(from);
  for (const CopyPlan::Axis &axis : plan.axes)
    bits |= axis.toStride | axis.fromStride;
  return bits & -bits;
}

/// Enqueues a copy within the device, whose context must be current.
static void copyStrided(const Device &device, std::byte *to,
                        const std::byte *from, const CopyPlan &plan,
                        CUstream stream) {
  int64_t wordBytes = getWordBytes(to, from, plan);
  CopyPlan::Axis axes[kMaxRank] = {};
  size_t rank = 0;
  if (plan.runBytes > wordBytes)
    axes[rank++] = {plan.runBytes / wordBytes, wordBytes, wordBytes};
  std::span<const CopyPlan::Axis> outer = plan.axes;
  for (; rank < kMaxRank && !outer.empty(); outer = outer.subspan(1))
    axes[rank++] = outer.front();

  int64_t numWords = 1;
  for (size_t i = 0; i < rank; ++i)
    numWords *= axes[i].extent;
  auto numBlocks = static_cast<unsigned>(
      std::min((numWords - 1) / kBlockThreads + 1, kMaxBlocks));
  CUfunction kernel = device.getKernel(kStridedCopyPtx, "strided_copy");

  // Axes past the kernel's rank take one launch for each position.
  forEachPosition(outer, to, from,
                  [&](std::byte *toPart, const std::byte *fromPart) {
                    void *arguments[] = {&toPart,    &fromPart, &numWords,
                                         &wordBytes, &rank,     axes};
                    device.driver.launch({.function = kernel,
                                          .grid = {numBlocks, 1, 1},
                                          .block = {kBlockThreads, 1, 1},
                                          .sharedBytes = 0,
                                          .arguments = arguments},
                                         stream);
                  });
}

namespace {

class CudaExecutor final : public Executor {
public:
  CudaExecutor(const Module &module, int32_t ordinal)
      : launcher(module, ordinal), device(launcher.device),
        driver(device.driver) {}

  DLDevice getDevice() const override { return {kDLCUDA, device.ordinal}; }

  std::byte *getConstants() const override {
    return launcher.program.constants.get();
  }

  Memory allocate(size_t bytes, std::string_view purpose) override {
    return device.allocate(bytes, purpose);
  }

  Memory allocateMapped(size_t bytes, std::string_view purpose) override {
    return device.allocateMapped(bytes);
  }

  void upload(std::byte *to, std::span<const std::byte> from) override {
    device.upload(to, from);
  }

  void awaitEnd() override {
    Device::SetupScope setup(device);
    if (end)
      driver.eventSynchronize(end.get());
    if (mayBeReplayed)
      device.drain();
  }

  bool enter(void *callerStream) override {
    scope.emplace(device);
    stream = static_cast<CUstream>(callerStream);
    int captureStatus = 0;
    driver.streamIsCapturing(stream, &captureStatus);
    isCapturing = captureStatus != 0;
    return isCapturing;
  }

  void leave() noexcept override { scope.reset(); }

  void copy(std::byte *to, const std::byte *from,
            const CopyPlan &plan) override {
    if (plan.axes.empty())
      driver.memcpyAsync(to, from, plan.runBytes, stream);
    else
      copyStrided(device, to, from, plan, stream);
  }

  void run(const CallList &calls) override {
    // A graph's replay would be one range for all the steps.
    if (isTraced())
      launcher.enqueue(calls.getCalls(), stream, /*areAllSteps=*/true);
    else if (isCapturing)
      launcher.enqueueInLanes(calls.getCalls(), stream);
    else
      replay.run(calls, stream);
  }

  void increment(uint64_t *counter) override {
    void *arguments[] = {static_cast<void *>(&counter)};
    driver.launch({.function = device.getKernel(kIncrementPtx, "increment"),
                   .grid = {1, 1, 1},
                   .block = {1, 1, 1},
                   .sharedBytes = 0,
                   .arguments = arguments},
                  stream);
  }

  void markEnd() override {
    mayBeReplayed |= isCapturing;
    if (isCapturing)
      return;
    if (!end)
      end = device.createEvent();
    driver.eventRecord(end.get(), stream);
  }

  double measure(const Call &call) override {
    constexpr int kLaunches = 20;
    // Lets cuBLAS load its kernels outside a capture.
    launcher.enqueue({&call, 1}, stream);
    Graph repeated(launcher, std::vector<Call>(kLaunches, call),
                   /*overlaps=*/false);
    return countSeconds([&] { repeated.launch(stream); }) / kLaunches;
  }

  Peaks getPeaks() override {
    static std::mutex mutex;
    static std::map<int32_t, Peaks> known;
    std::scoped_lock lock(mutex);
    if (!known.contains(device.ordinal))
      known.emplace(device.ordinal,
                    Peaks{measureCopySpeed(), device.getPeakFlops()});
    return known.at(device.ordinal);
  }

  void synchronize() override { driver.streamSynchronize(stream); }

private:
  double measureCopySpeed() {
    // Far more than the L2 cache holds.
    constexpr int64_t kBytes = int64_t{256} << 20, kCopies = 4;
    Memory memory = allocate(2 * kBytes, "timing a copy");
    return 2 * kBytes * kCopies / countSeconds([&] {
             for (int i = 0; i < kCopies; ++i)
               copy(memory.get(), memory.get() + kBytes, {kBytes, {}});
           });
  }

  /// Returns the median time of the work that `enqueue` puts on the stream.
  double countSeconds(const std::function<void()> &enqueue) {
    constexpr int kReplays = 7;
    Owned<CUevent> start = device.createEvent(/*flags=*/0),
                   stop = device.createEvent(/*flags=*/0);
    std::array<float, kReplays> milliseconds;
    for (float &elapsed : milliseconds) {
      // Keeps the GPU busy while the timed replay is submitted.
      enqueue();
      driver.eventRecord(start.get(), stream);
      enqueue();
      driver.eventRecord(stop.get(), stream);
      synchronize();
      driver.eventElapsedTime(&elapsed, start.get(), stop.get());
    }
    std::ranges::sort(milliseconds);
    return milliseconds[kReplays / 2] * 1e-3;
  }

  Launcher launcher;
  const Device &device;
  const Driver &driver;
  Replay replay{launcher};
  Owned<CUevent> end;
  bool mayBeReplayed = false;

  /// The current run.
  std::optional<Device::Scope> scope;
  CUstream stream = nullptr;
  bool isCapturing = false;
};

} // namespace

std::unique_ptr<Executor> runtime::createCudaExecutor(const Module &module,
                                                      int32_t device) {
  return std::make_unique<CudaExecutor>(module, device);
}
