//===- Timing.cpp - Timing modules against each other ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LoneFusion.h"

#include "warpfold-c/Runtime.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <cstring>
#include <random>

using namespace llvm;

using OwnedModule = std::unique_ptr<WfModule, decltype(&wfModuleDestroy)>;
using OwnedContext = std::unique_ptr<WfContext, decltype(&wfContextDestroy)>;

static Error toError(WfError *error) {
  if (!error)
    return Error::success();
  Error converted = createStringError(Twine(wfErrorGetMessage(error)));
  wfErrorDestroy(error);
  return converted;
}

Expected<int32_t> mlir::wf::chooseGPU(std::optional<int32_t> wanted) {
  int32_t device = wanted.value_or(0);
  if (Error error = toError(wanted ? nullptr : wfDeviceGetCurrent(&device)))
    return error;
  const char *target = nullptr;
  if (Error error = toError(wfDeviceGetTarget(device, &target)))
    return error;
  return device;
}

/// Zeros would flatter a GPU that is bound by its power.
static std::vector<char> makePattern(DLDataType dtype) {
  constexpr size_t kElements = 4096;
  size_t width = dtype.bits / 8;
  std::vector<char> bytes(kElements * width);
  if (dtype.code != kDLFloat && dtype.code != kDLBfloat)
    return bytes;
  const fltSemantics &semantics = dtype.code == kDLBfloat ? APFloat::BFloat()
                                  : width == 2            ? APFloat::IEEEhalf()
                                  : width == 4 ? APFloat::IEEEsingle()
                                               : APFloat::IEEEdouble();
  std::mt19937_64 engine(dtype.bits);
  for (size_t i = 0; i < kElements; ++i) {
    APFloat value(std::uniform_real_distribution(-1.0, 1.0)(engine));
    bool losesInfo = false;
    value.convert(semantics, APFloat::rmTowardZero, &losesInfo);
    std::memcpy(&bytes[i * width], value.bitcastToAPInt().getRawData(), width);
  }
  return bytes;
}

namespace {
/// The tensors of a call, on a GPU or the CPU.
class Tensors {
public:
  Tensors(bool onGPU, int32_t device) : onGPU(onGPU), device(device) {}

  Error add(const WfTensorInfo &info, ArrayRef<int64_t> shape);

  std::vector<DLTensor> views;

private:
  Error allocate(size_t bytes);
  Error copy(char *to, const char *from, size_t bytes) const;

  bool onGPU;
  int32_t device;
  std::vector<std::unique_ptr<void, std::function<void(void *)>>> buffers;
};
} // namespace

Error Tensors::allocate(size_t bytes) {
  constexpr size_t kAlignment = 256;
  bytes = alignTo(bytes + 1, kAlignment);
  if (!onGPU)
    return buffers.emplace_back(std::aligned_alloc(kAlignment, bytes),
                                std::free)
               ? Error::success()
               : createStringError("not enough memory");
  void *data = nullptr;
  if (Error error = toError(wfDeviceAllocate(device, bytes, &data)))
    return error;
  buffers.emplace_back(data, [gpu = device](void *owned) {
    wfErrorDestroy(wfDeviceFree(gpu, owned));
  });
  return Error::success();
}

Error Tensors::copy(char *to, const char *from, size_t bytes) const {
  if (!onGPU) {
    std::memcpy(to, from, bytes);
    return Error::success();
  }
  if (Error error = toError(wfDeviceCopy(device, to, from, bytes, nullptr)))
    return error;
  return toError(wfDeviceSynchronize(device, nullptr));
}

Error Tensors::add(const WfTensorInfo &info, ArrayRef<int64_t> shape) {
  // Only a static shape can have strides of its own.
  bool isStatic = !is_contained(ArrayRef(info.extents, info.rank), WF_DYNAMIC);
  int64_t elements = product_of(shape);
  if (isStatic && elements != 0) {
    elements = 1;
    for (auto [axis, extent] : enumerate(shape))
      elements += (extent - 1) * info.strides[axis];
  }
  size_t bytes = elements * (info.dtype.bits / 8);
  if (Error error = allocate(bytes))
    return error;

  auto *data = static_cast<char *>(buffers.back().get());
  std::vector<char> pattern = makePattern(info.dtype);
  for (size_t filled = 0; filled < bytes;) {
    size_t count = std::min(std::max(filled, pattern.size()), bytes - filled);
    if (Error error =
            copy(data + filled, filled ? data : pattern.data(), count))
      return error;
    filled += count;
  }
  views.push_back({data,
                   {onGPU ? kDLCUDA : kDLCPU, device},
                   info.rank,
                   info.dtype,
                   const_cast<int64_t *>(shape.data()),
                   isStatic ? const_cast<int64_t *>(info.strides) : nullptr,
                   /*byte_offset=*/0});
  return Error::success();
}

/// Each has a context only for this long, as a workspace may be large.
static Expected<double> timeOnce(const WfModule *module,
                                 ArrayRef<DLTensor> tensors, int32_t device) {
  WfContext *context = nullptr;
  if (Error error = toError(wfContextCreate(module, device, &context)))
    return error;
  OwnedContext owner(context, wfContextDestroy);
  size_t numInputs = wfModuleGetNumInputs(module);
  ArrayRef<DLTensor> outputs = tensors.drop_front(numInputs);
  std::vector<WfStepProfile> steps(wfModuleGetNumSteps(module));
  WfError *error =
      wfContextProfile(context, tensors.data(), numInputs, outputs.data(),
                       outputs.size(), nullptr, steps.data());
  // Made-up data may fail a check, and the times are good all the same.
  if (error && wfErrorGetCode(error) != WfErrorCheckFailed)
    return toError(error);
  wfErrorDestroy(error);
  return sum_of(
      map_range(steps, [](const WfStepProfile &step) { return step.seconds; }));
}

Expected<std::vector<double>>
mlir::wf::timeModules(ArrayRef<std::string> modules,
                      ArrayRef<SmallVector<int64_t>> shapes, int32_t device) {
  std::vector<OwnedModule> loaded;
  for (const std::string &bytes : modules) {
    WfModule *module = nullptr;
    if (Error error =
            toError(wfModuleLoadMemory(bytes.data(), bytes.size(), &module)))
      return error;
    loaded.emplace_back(module, wfModuleDestroy);
  }

  const WfModule *first = loaded.front().get();
  size_t numInputs = wfModuleGetNumInputs(first);
  Tensors tensors(!StringRef(wfModuleGetTarget(first)).starts_with("host"),
                  device);
  for (auto [i, shape] : enumerate(shapes))
    if (Error error = tensors.add(
            i < numInputs ? *wfModuleGetInput(first, i)
                          : *wfModuleGetOutput(first, i - numInputs),
            shape))
      return error;

  // They take turns, so that a change of the clock favours none.
  constexpr int kRounds = 3;
  std::vector<double> times(loaded.size(), HUGE_VAL);
  for (int round = 0; round < kRounds; ++round) {
    for (auto [module, least] : zip_equal(loaded, times)) {
      Expected<double> time = timeOnce(module.get(), tensors.views, device);
      if (!time)
        return time.takeError();
      least = std::min(least, *time);
    }
  }
  return times;
}
