//===- Workload.h - A module that uses all of the runtime -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_TEST_RUNTIME_WORKLOAD_H
#define WARPFOLD_TEST_RUNTIME_WORKLOAD_H

#include "TestModule.h"

#include <numeric>
#include <random>

namespace warpfold::test {

using ContextPtr = std::unique_ptr<WfContext, decltype(&wfContextDestroy)>;

/// Gives y = x w, for x of any number of rows, by way of kernels, a product and
/// the workspace; and z, from the constants.
inline TestModule makeWorkloadModule(Target target) {
  TestModule module(target);
  module.constants.resize(16);
  std::iota(module.constants.begin(), module.constants.end(), 0);
  uint32_t rows = module.addSymbol("rows", 64), four = module.constant(4),
           zero = module.constant(0);
  Buffer x =
      module.addTensor(Storage::Input, "x", ElementType::F32, 4, {rows, four});
  Buffer w =
      module.addTensor(Storage::Input, "w", ElementType::F32, 4, {four, four});
  Buffer y =
      module.addTensor(Storage::Output, "y", ElementType::F32, 4, {rows, four});
  Buffer z = module.addTensor(Storage::Output, "z", ElementType::U8, 1,
                              {module.constant(16)});
  module.addWorkspace(module.addExpr(ExprOp::Add, x.size(), x.size()));
  Buffer first(Storage::Workspace, 0, zero, x.size());
  Buffer second(Storage::Workspace, 0, x.size(), x.size());

  module.addLaunch("add", x, first, 1).shared_bytes =
      96 * 1024 * (target != Target::Host);
  module.addLaunch("add", first, second, -1).starts_early = true;
  module.addGemm(second, w, first, rows, four);
  module.addLaunch("add", first, y, 0);
  module.addLaunch("add", Buffer(Storage::Constants, 0, zero, z.size()), z, 3);
  return module;
}

/// Calls that module on random numbers, and checks the results.
class Workload {
public:
  /// The size of the memory for the tensors.
  static constexpr size_t kBytes = 4096;

  /// `memory` is on `device`, and yet the CPU can reach it.
  Workload(void *memory, DLDevice device, unsigned seed = 0)
      : memory(static_cast<float *>(memory)), device(device), random(seed) {}

  struct Call {
    int64_t rows;
    /// These choose where y and w lie, from 0 to 3.
    int yPlace = 0, wPlace = 0;
    /// x is transposed, and w and z are in CPU memory.
    bool isStaged = false;
    bool isProfiled = false;
  };

  /// The results are checked only if there is no error.
  WfError *run(WfContext *context, const Call &call) {
    std::array<float, 16> cpuW;
    std::array<uint8_t, 16> cpuZ;
    float *x = memory, *y = memory + 256 + 16 * call.yPlace;
    float *w = call.isStaged ? cpuW.data() : memory + 640 + 16 * call.wPlace;
    auto *z =
        call.isStaged ? cpuZ.data() : reinterpret_cast<uint8_t *>(memory + 768);
    auto draw = [&] { return float(random() % 9); };
    std::generate_n(x, 4 * call.rows, draw);
    std::generate_n(w, 16, draw);
    std::fill_n(y, 4 * call.rows, -1);
    std::fill_n(z, 16, 0);

    constexpr DLDataType kF32 = {kDLFloat, 32, 1}, kU8 = {kDLUInt, 8, 1};
    DLDevice other = call.isStaged ? DLDevice{kDLCPU, 0} : device;
    int64_t tall[] = {call.rows, 4}, square[] = {4, 4}, flat[] = {16};
    int64_t strides[] = {call.isStaged ? 1 : 4, call.isStaged ? call.rows : 1};
    DLTensor inputs[] = {{x, device, 2, kF32, tall, strides, 0},
                         {w, other, 2, kF32, square, nullptr, 0}};
    DLTensor outputs[] = {{y, device, 2, kF32, tall, nullptr, 0},
                          {z, other, 1, kU8, flat, nullptr, 0}};
    WfStepProfile steps[5];
    if (WfError *error =
            call.isProfiled
                ? wfContextProfile(context, inputs, 2, outputs, 2, nullptr,
                                   steps)
                : wfContextRun(context, inputs, 2, outputs, 2, nullptr))
      return error;

    int numWrong = 0;
    for (int64_t i = 0; i < 4 * call.rows; ++i) {
      float sum = 0;
      for (int64_t p = 0; p < 4; ++p)
        sum += x[i / 4 * strides[0] + p * strides[1]] * w[4 * p + i % 4];
      numWrong += y[i] != sum;
    }
    for (int i = 0; i < 16; ++i)
      numWrong += z[i] != i + 3;
    EXPECT_EQ(numWrong, 0);
    return nullptr;
  }

private:
  float *memory;
  DLDevice device;
  std::minstd_rand random;
};

} // namespace warpfold::test

#endif // WARPFOLD_TEST_RUNTIME_WORKLOAD_H
