//===- Context.cpp - Checking, staging and running a call -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Context.h"

#include "runtime/Error.h"

#include <algorithm>
#include <cstring>
#include <random>

using namespace warpfold;
using namespace warpfold::runtime;

Checks::Checks(std::span<const std::string> messages, Executor &executor)
    : messages(messages) {
  if (isEmpty())
    return;
  size_t bytes = messages.size() * sizeof(Flag);
  memory = executor.allocateMapped(bytes, "the checks");
  std::memset(memory.get(), 0, bytes);
}

const std::string *Checks::take() {
  const std::string *first = nullptr;
  for (size_t i = messages.size(); i-- > 0;) {
    std::atomic_ref flag(reinterpret_cast<Flag *>(memory.get())[i]);
    // Storing zero in a flag that looked clear could erase a kernel's store.
    if (flag.load()) {
      flag.store(0);
      first = &messages[i];
    }
  }
  return first;
}

void Checks::report(const char *suffix) {
  if (const std::string *message = take())
    fail(WfErrorCheckFailed, *message, suffix);
}

/// Each context of a module has 2^40 run numbers to itself.
static constexpr int kRunNumberBits = 40;

static constexpr char kInEarlierRun[] = " (in an earlier run)";

Context::Context(std::shared_ptr<const Module> sharedModule, int32_t device)
    : module(std::move(sharedModule)),
      executor(module->getTarget().isEmulated
                   ? createHostExecutor(*module, device)
                   : createCudaExecutor(*module, device)),
      shapes(*module), calls(*module),
      checks(module->contents.checks, *executor),
      firstRunNumber(module->numContexts++ << kRunNumberBits),
      arguments(module->parameters.size()) {
  addresses.parameters.resize(arguments.size());
  addresses.constants = executor->getConstants();
  addresses.flags = checks.getFlags();
  if (module->hasState) {
    state = executor->allocate(sizeof(RunState), "the random state");
    addresses.state = state.get();
    std::random_device entropy;
    setSeed(std::uniform_int_distribution<uint64_t>()(entropy));
  }
}

void Context::setSeed(uint64_t seed) {
  if (!state)
    return;
  executor->awaitEnd();
  RunState first = {seed, firstRunNumber};
  executor->upload(state.get(), std::as_bytes(std::span(&first, 1)));
}

void Context::check() {
  if (std::unique_lock lock{checks.mutex, std::try_to_lock})
    checks.report(kInEarlierRun);
}

void Context::awaitChecks() {
  std::scoped_lock lock(checks.mutex);
  if (!checks.isEmpty())
    executor->awaitEnd();
  checks.report(kInEarlierRun);
}

static uintptr_t toInteger(const void *address) {
  return reinterpret_cast<uintptr_t>(address);
}

void Context::setWorkspace(void *data, size_t bytes) {
  if (toInteger(data) % kMaxAlignment != 0)
    failCall("the workspace is not aligned to ", kMaxAlignment, " bytes");
  callerWorkspace = {static_cast<std::byte *>(data), data ? bytes : 0};
}

//===----------------------------------------------------------------------===//
// Deciding what to stage
//===----------------------------------------------------------------------===//

static std::string describeDevice(DLDevice device) {
  if (device.device_type == kDLCPU)
    return "the CPU";
  if (device.device_type == kDLCUDA)
    return concat("CUDA device ", device.device_id);
  return concat("a device of DLPack type ", +device.device_type);
}

bool Context::isRemote(const Parameter &parameter, DLDevice device) const {
  DLDevice own = executor->getDevice();
  bool runsOnGpu = own.device_type == kDLCUDA;
  DLDeviceType type = device.device_type;
  if (type == kDLCPU || type == kDLCUDAHost)
    return runsOnGpu;
  if (runsOnGpu && (type == kDLCUDAManaged ||
                    (type == kDLCUDA && device.device_id == own.device_id)))
    return false;
  failCall(parameter.title, " is on ", describeDevice(device), ", expected ",
           describeDevice(own));
}

static void readStrides(const DLTensor &tensor, std::vector<int64_t> &strides) {
  strides.resize(tensor.ndim);
  // Unsigned, since the extents of an empty tensor may multiply to anything.
  uint64_t rowMajor = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    strides[axis] = tensor.strides ? tensor.strides[axis] : rowMajor;
    rowMajor *= tensor.shape[axis];
  }
}

void Context::bindArgument(size_t position, const DLTensor &tensor) {
  const Parameter &parameter = module->parameters[position];
  const Layout &expected = shapes.getLayout(position);
  Argument &argument = arguments[position];
  argument.isRemote = isRemote(parameter, tensor.device);
  argument.layout = expected;
  if (expected.isEmpty()) {
    argument.data = nullptr;
    argument.range = {};
    argument.isRemote = argument.isStaged = false;
    return;
  }

  if (!tensor.data)
    failCall(parameter.title, " has a null data pointer");
  argument.data = static_cast<std::byte *>(tensor.data) + tensor.byte_offset;
  readStrides(tensor, argument.layout.strides);
  std::optional<Footprint> footprint = argument.layout.getFootprint();
  if (!footprint)
    failCall("the strides of ", parameter.title, " overflow 64 bits");
  uintptr_t address = toInteger(argument.data);
  argument.range = {address + footprint->begin, address + footprint->end};

  uintptr_t workspace = toInteger(callerWorkspace.data());
  if (argument.range.overlaps({workspace, workspace + callerWorkspace.size()}))
    failCall(parameter.title, " overlaps the workspace");
  bool hasSameStrides = expected.hasSameStrides(argument.layout);
  if (!hasSameStrides && expected.mayOverlapItself())
    failCall(parameter.title, " was compiled as a broadcast or overlapping "
                              "view, and must have the same strides");
  argument.isStaged = argument.isRemote || !hasSameStrides ||
                      address % parameter.tensor->alignment != 0;
}

/// Kernels assume that an output shares no memory with anything else.
void Context::separateOutputs() {
  for (size_t i = module->getNumInputs(); i < arguments.size(); ++i)
    if (arguments[i].layout.mayOverlapItself())
      failCall("the strides of ", module->parameters[i].title,
               " make its elements overlap");
  // A training step has hundreds of tensors, which is too many to pair up.
  byAddress.clear();
  for (size_t i = 0; i < arguments.size(); ++i)
    byAddress.emplace_back(arguments[i].range.begin, i);
  std::ranges::sort(byAddress);
  for (auto low = byAddress.begin(); low != byAddress.end(); ++low) {
    uintptr_t end = arguments[low->second].range.end;
    for (auto high = low + 1; high != byAddress.end() && high->first < end;
         ++high) {
      auto [earlier, later] = std::minmax(low->second, high->second);
      if (later >= module->getNumInputs())
        separateOutput(later, earlier);
    }
  }
}

void Context::separateOutput(size_t position, size_t earlier) {
  Argument &output = arguments[position];
  const Argument &other = arguments[earlier];
  if (!output.range.overlaps(other.range) ||
      interleave(output.layout, other.layout,
                 toInteger(other.data) - toInteger(output.data)))
    return;
  if (earlier >= module->getNumInputs())
    failCall(module->parameters[position].title, " overlaps ",
             module->parameters[earlier].title);
  output.isStaged = true;
}

//===----------------------------------------------------------------------===//
// Running
//===----------------------------------------------------------------------===//

std::byte *Context::reserve(Scratch &scratch, size_t bytes,
                            std::string_view purpose) {
  if (bytes > scratch.bytes) {
    if (wasCaptured && scratch.memory)
      outgrown.push_back(std::move(scratch.memory));
    scratch = {};
    scratch = {executor->allocate(bytes, purpose), bytes};
  }
  return scratch.memory.get();
}

void Context::assignAddresses() {
  size_t workspaceBytes = shapes.getWorkspaceBytes();
  if (!callerWorkspace.data())
    addresses.workspace =
        reserve(ownWorkspace, workspaceBytes, "the workspace");
  else if (callerWorkspace.size() >= workspaceBytes)
    addresses.workspace = callerWorkspace.data();
  else
    failCall("the workspace has ", callerWorkspace.size(),
             " bytes, but this call needs ", workspaceBytes);

  for (size_t i = 0; i < arguments.size(); ++i) {
    Argument &argument = arguments[i];
    addresses.parameters[i] =
        argument.isStaged ? reserve(argument.staging, shapes.getBytes(i),
                                    module->parameters[i].title)
                          : argument.data;
  }
}

void Context::poisonScratch() {
  executor->poison(addresses.workspace, shapes.getWorkspaceBytes());
  for (size_t i = module->getNumInputs(); i < arguments.size(); ++i)
    if (arguments[i].isStaged)
      executor->poison(addresses.parameters[i], shapes.getBytes(i));
}

void Context::stageInput(size_t position) {
  Argument &input = arguments[position];
  std::byte *staging = addresses.parameters[position];
  input.plan.assign(shapes.getLayout(position), input.layout);
  if (!input.isRemote || input.plan.axes.empty())
    return executor->copy(staging, input.data, input.plan);
  int64_t bytes = shapes.getBytes(position);
  input.packed.resize(bytes);
  copyOnCpu(input.packed.data(), input.data, input.plan);
  executor->copy(staging, input.packed.data(), {bytes, {}});
}

void Context::unstageOutput(size_t position) {
  Argument &output = arguments[position];
  const std::byte *staging = addresses.parameters[position];
  output.plan.assign(output.layout, shapes.getLayout(position));
  if (!output.isRemote || output.plan.axes.empty())
    return executor->copy(output.data, staging, output.plan);
  int64_t bytes = shapes.getBytes(position);
  output.packed.resize(bytes);
  executor->copy(output.packed.data(), staging, {bytes, {}});
  executor->synchronize();
  copyOnCpu(output.data, output.packed.data(), output.plan);
}

/// Tensor cores multiply bytes at twice the rate of 16-bit floats, TF32 at
/// half, and `f64` at a sixteenth at best.
static double getFlopCost(format::ElementType type) {
  if (type == format::ElementType::F64)
    return 16;
  if (type == format::ElementType::I8)
    return 0.5;
  return type == format::ElementType::F32 ? 2 : 1;
}

void Context::measureSteps(WfStepProfile *profile) {
  Peaks peaks = executor->getPeaks();
  for (size_t i = 0; i < calls.getCalls().size(); ++i) {
    const Call &call = calls.getCalls()[i];
    const format::StepT &step = *module->contents.steps[i];
    bool isSkipped = isEmpty(call);
    int64_t bytes = isSkipped ? 0 : shapes[step.bytes_moved];
    int64_t flops = isSkipped ? 0 : shapes[step.flops];
    double copying = static_cast<double>(bytes) / peaks.bytesPerSecond;
    double multiplying = static_cast<double>(flops) *
                         getFlopCost(step.flop_type) / peaks.flopsPerSecond;
    profile[i] = {.label = module->stepLabels[i].c_str(),
                  .sources = step.sources.c_str(),
                  .seconds = isSkipped ? 0 : executor->measure(call),
                  .floorSeconds = std::max(copying, multiplying),
                  .bytesMoved = bytes,
                  .flops = flops};
  }
}

void Context::enqueue(WfStepProfile *profile) {
  assignAddresses();
  calls.update(shapes, addresses);
  for (size_t i = 0; i < module->getNumInputs(); ++i)
    if (arguments[i].isStaged)
      stageInput(i);
  // Measuring repeats steps that accumulate, so the results need a fresh run.
  if (profile) {
    poisonScratch();
    measureSteps(profile);
    checks.take();
  }
  poisonScratch();
  executor->run(calls);
  if (state)
    executor->increment(&reinterpret_cast<RunState *>(state.get())->runNumber);
  if (state || !checks.isEmpty())
    executor->markEnd();
  for (size_t i = module->getNumInputs(); i < arguments.size(); ++i)
    if (arguments[i].isStaged)
      unstageOutput(i);
}

void Context::run(std::span<const DLTensor> inputs,
                  std::span<const DLTensor> outputs, void *stream,
                  WfStepProfile *profile, bool waits) {
  shapes.bindInputs(inputs);
  shapes.checkOutputs(outputs);
  for (size_t i = 0; i < inputs.size(); ++i)
    bindArgument(i, inputs[i]);
  for (size_t i = inputs.size(); i < arguments.size(); ++i)
    bindArgument(i, outputs[i - inputs.size()]);
  separateOutputs();
  bool hasRemote = std::ranges::any_of(arguments, &Argument::isRemote);
  bool mustWait = waits || profile || hasRemote;

  struct Leave {
    Executor &executor;
    ~Leave() { executor.leave(); }
  } leave{*executor};
  bool isCapturing = executor->enter(stream);
  if (isCapturing && mustWait)
    failCall("a stream that is being captured cannot ", profile ? "be profiled"
                                                        : hasRemote
                                                            ? "take CPU tensors"
                                                            : "be waited for");
  wasCaptured |= isCapturing;

  std::unique_lock lock(checks.mutex, std::defer_lock);
  if (!checks.isEmpty()) {
    lock.lock();
    if (mustWait)
      executor->synchronize();
  }
  // An error would end the caller's capture, so it is kept for a later call.
  if (!isCapturing)
    checks.report(kInEarlierRun);

  try {
    enqueue(profile);
  } catch (...) {
    // The caller may free its tensors as soon as this returns.
    if (mustWait)
      executor->synchronize();
    throw;
  }
  if (mustWait)
    executor->synchronize();
  if (mustWait || executor->getDevice().device_type == kDLCPU)
    checks.report();
}
