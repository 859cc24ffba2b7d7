//===- Launcher.cpp - Enqueuing one call on a GPU -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Cuda/Launcher.h"

#include "runtime/ElementTypes.h"
#include "runtime/Environment.h"
#include "runtime/Trace.h"

#include <algorithm>
#include <bit>
#include <set>

using namespace warpfold;
using namespace warpfold::runtime;
using namespace warpfold::runtime::cuda;

static CUfunction loadKernel(const Device &device, CUmodule image,
                             const format::KernelT &kernel) {
  const Driver &driver = device.driver;
  CUfunction function = nullptr;
  int status =
      driver.moduleGetFunction.attempt(&function, image, kernel.entry.c_str());
  if (status == kErrorNotFound)
    failModule("its code has no kernel '", kernel.entry, "'");
  if (status)
    Driver::failWithStatus(status, "cuModuleGetFunction");
  return function;
}

/// A launch with more than 48 KiB of shared memory needs the function's
/// consent.
static void raiseSharedLimits(const Device &device, const Module &module,
                              std::span<const CUfunction> functions) {
  // Kernels may share a function, which must allow the largest of them.
  std::map<CUfunction, uint32_t> limits;
  for (size_t i = 0; i < functions.size(); ++i) {
    const format::KernelT &kernel = *module.contents.kernels[i];
    uint32_t &limit = limits[functions[i]];
    if (kernel.shared_bytes <= limit)
      continue;
    limit = kernel.shared_bytes;
    int status = device.driver.funcSetAttribute.attempt(
        functions[i], kFunctionMaxDynamicSharedBytes, limit);
    if (status == kErrorInvalidValue)
      fail(WfErrorUnavailable, "kernel '", kernel.label, "' needs ", limit,
           " bytes of shared memory, more than ", device.getTitle(),
           " has; compile the module for ",
           Device::getTarget(device.ordinal).name);
    if (status)
      Driver::failWithStatus(status, "cuFuncSetAttribute");
  }
}

/// PTX for sm_90a is tied to that architecture, but PTX for sm_90 runs on every
/// later one. The driver refuses this if it has an instruction of sm_90a alone.
static Owned<CUmodule> loadAsSm90(const Device &device, std::string ptx) {
  constexpr std::string_view kDirective = "\n.target sm_90a";
  if (size_t start = ptx.find(kDirective); start != std::string::npos)
    ptx.erase(start + kDirective.size() - 1, 1);
  try {
    return device.loadPtx(ptx.c_str());
  } catch (const WfError &error) {
    if (error.code != WfErrorInvalidModule)
      throw;
    fail(WfErrorUnavailable, "this module has instructions of sm_90a that ",
         device.getTitle(), " lacks; compile it for ",
         Device::getTarget(device.ordinal).name);
  }
}

static Owned<CUmodule> loadImage(const Device &device,
                                 const DeviceDescription &target,
                                 const format::ImageT &image) {
  if (!device.isAsNewAs(target))
    fail(WfErrorUnavailable, "a module for ", target.name, " cannot run on ",
         device.getTitle(), "; compile it for ",
         Device::getTarget(device.ordinal).name);
  if (device.runsCubin(target)) {
    if (!image.cubin.empty())
      if (Owned<CUmodule> loaded = device.loadCubin(image.cubin.data()))
        return loaded;
  } else if (target.hasWarpgroups()) {
    return loadAsSm90(device, image.ptx);
  }
  return device.loadPtx(image.ptx.c_str());
}

/// cuBLAS obeys the override by itself, but a kernel cannot.
static void refuseForbiddenTf32(const Module &module) {
  for (const auto &step : module.contents.steps)
    if (const format::LaunchT *launch = step->action.AsLaunch();
        launch && step->flop_type == format::ElementType::F32 &&
        isTf32Forbidden())
      fail(WfErrorUnavailable,
           "NVIDIA_TF32_OVERRIDE=0 forbids TF32, which kernel '",
           module.contents.kernels[launch->kernel]->label,
           "' uses; compile the module again with that setting");
}

Program::Program(const Module &module, int32_t ordinal) {
  refuseForbiddenTf32(module);
  const format::ModuleT &contents = module.contents;
  const Device &device = Device::get(ordinal);
  Device::SetupScope scope(device);
  for (const auto &image : contents.images)
    images.push_back(loadImage(device, module.getTarget(), *image));
  for (const auto &kernel : contents.kernels)
    functions.push_back(
        loadKernel(device, images[kernel->image].get(), *kernel));
  raiseSharedLimits(device, module, functions);

  if (module.constants.empty())
    return;
  constants = device.allocate(module.constants.size(), "the constants");
  module.bytes.checkIntact();
  device.upload(constants.get(), std::as_bytes(module.constants));
  module.bytes.checkIntact();
}

Launcher::Launcher(const Module &module, int32_t ordinal)
    : device(Device::get(ordinal)),
      program(module.getProgram<Program>(ordinal)), module(module) {
  if (std::ranges::any_of(module.contents.steps, [](const auto &step) {
        return step->action.type == format::Action::Gemm;
      })) {
    blas.emplace(device);
    captureStream = device.createStream();
  }
}

/// An empty tensor, which no kernel copies from, gives a blank map.
static CUtensorMap encode(const Driver &driver, const TensorMapCall &call) {
  // The values of cuda.h's enums. Types are in the order of the format's.
  constexpr int kTypes[] = {/*FLOAT16=*/6, /*BFLOAT16=*/9, /*TFLOAT32=*/11};
  constexpr int kUint8 = 0, kFloat32 = 7;
  constexpr int kNoInterleave = 0, kPromoteTo128Bytes = 2, kFillWithZeros = 0;

  const format::TensorMapT &map = *call.map;
  uint32_t rank = map.extents.size();
  CUtensorMap encoded = {};
  if (std::ranges::count(std::span(call.extents).first(rank), 0))
    return encoded;

  int type = map.type == format::ElementType::I8 ? kUint8
             : map.exact && map.type == format::ElementType::F32
                 ? kFloat32
                 : kTypes[static_cast<size_t>(map.type)];
  // Swizzles of 32, 64 and 128 bytes are numbered from 1.
  uint64_t rowBytes = map.box.front() * getInfo(map.type).getBytes();
  auto swizzle =
      std::has_single_bit(rowBytes) ? int(std::bit_width(rowBytes / 32)) : 0;
  std::array<uint32_t, kMaxTensorMapRank> steps;
  steps.fill(1);
  std::ranges::copy(map.steps, steps.begin() + 1);
  if (map.lower.empty())
    driver.tensorMapEncodeTiled(&encoded, type, rank, call.data,
                                call.extents.data(), call.byteStrides.data(),
                                map.box.data(), steps.data(), kNoInterleave,
                                swizzle, kPromoteTo128Bytes, kFillWithZeros);
  else
    driver.tensorMapEncodeIm2col(&encoded, type, rank, call.data,
                                 call.extents.data(), call.byteStrides.data(),
                                 map.lower.data(), map.upper.data(), map.box[0],
                                 map.box[1], steps.data(), kNoInterleave,
                                 swizzle, kPromoteTo128Bytes, kFillWithZeros);
  return encoded;
}

KernelParams Launcher::getParams(const LaunchCall &call) {
  // The driver reads as many bytes as each parameter has, so on a little-endian
  // CPU the same slot serves a 32-bit scalar.
  argumentPointers.clear();
  for (const host::Argument &argument : call.arguments)
    argumentPointers.push_back(const_cast<int64_t *>(&argument.value));
  tensorMaps.resize(call.tensorMaps.size());
  for (size_t i = 0; i < tensorMaps.size(); ++i) {
    tensorMaps[i] = encode(device.driver, call.tensorMaps[i]);
    argumentPointers[call.tensorMaps[i].position] = &tensorMaps[i];
  }
  const format::KernelT &kernel = *module.contents.kernels[call.kernel];
  return {.function = program.functions[call.kernel],
          .grid = call.grid,
          .block = {kernel.block.x(), kernel.block.y(), kernel.block.z()},
          .sharedBytes = kernel.shared_bytes,
          .arguments = argumentPointers.data()};
}

bool Launcher::startsEarly(std::span<const Call> calls,
                           const Turn &turn) const {
  const auto *launch = std::get_if<LaunchCall>(&calls[turn.position]);
  return launch && module.contents.kernels[launch->kernel]->starts_early &&
         !turn.awaited && turn.previous &&
         std::holds_alternative<LaunchCall>(calls[*turn.previous]);
}

void Launcher::enqueue(std::span<const Call> calls, const Turn &turn,
                       CUstream stream) {
  const Call &call = calls[turn.position];
  if (const auto *launch = std::get_if<LaunchCall>(&call))
    device.driver.launch(getParams(*launch), stream, startsEarly(calls, turn));
  else
    blas->multiply(std::get<GemmCall>(call), stream);
}

void Launcher::enqueue(std::span<const Call> calls, CUstream stream,
                       bool areAllSteps) {
  for (Turns turns(calls, /*overlaps=*/false); auto turn = turns.next();) {
    std::optional<StepRange> range;
    if (areAllSteps)
      range.emplace(module, turn->position);
    enqueue(calls, *turn, stream);
  }
}

void Launcher::enqueueInLanes(std::span<const Call> calls, CUstream stream) {
  std::vector<Turn> turns;
  std::set<size_t> awaited;
  std::optional<size_t> lastAside;
  for (Turns order(calls, /*overlaps=*/true); auto next = order.next();) {
    const Turn &turn = turns.emplace_back(*next);
    if (turn.awaited)
      awaited.insert(*turn.awaited);
    if (turn.isAside)
      lastAside = turn.position;
  }
  auto markEnd = [&](size_t position, CUstream lane) {
    Owned<CUevent> &end = ends[position];
    if (!end)
      end = device.createEvent();
    device.driver.eventRecord(end.get(), lane);
  };
  auto await = [&](size_t position, CUstream lane) {
    device.driver.streamWaitEvent(lane, ends.at(position).get(), 0);
  };
  if (lastAside) {
    if (!asideStream)
      asideStream = device.createStream();
    // The second stream joins the capture, after all that came before this run.
    markEnd(calls.size(), stream);
    await(calls.size(), asideStream.get());
  }
  for (const Turn &turn : turns) {
    CUstream lane = turn.isAside ? asideStream.get() : stream;
    if (turn.awaited)
      await(*turn.awaited, lane);
    enqueue(calls, turn, lane);
    if (awaited.contains(turn.position) || turn.position == lastAside)
      markEnd(turn.position, lane);
  }
  if (lastAside)
    await(*lastAside, stream);
}

Owned<CUgraph> Launcher::capture(const GemmCall &call) {
  const Driver &driver = device.driver;
  CUstream stream = captureStream.get();
  CUgraph graph = nullptr;
  driver.streamBeginCapture(stream, kCaptureModeRelaxed);
  try {
    blas->multiply(call, stream);
  } catch (...) {
    if (driver.streamEndCapture.attempt(stream, &graph) == 0)
      driver.graphDestroy.attempt(graph);
    throw;
  }
  driver.streamEndCapture(stream, &graph);
  return device.own(graph, driver.graphDestroy);
}
