//===- EnduranceTest.cpp - Long use of the runtime, with flat memory ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MockCuda.h"
#include "Workload.h"

#include <barrier>
#include <malloc.h>
#include <thread>

using namespace warpfold;
using namespace warpfold::test;

namespace {

/// What the process holds.
struct Usage {
  Usage() {
    std::ifstream maps("/proc/self/maps");
    mappings = std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
    descriptors =
        std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
    struct mallinfo2 heap = mallinfo2();
    heapBytes = int64_t(heap.uordblks + heap.hblkhd);
  }

  /// The allocator's caches count as in use, hence the slack. It is less than
  /// the smallest allocation for each run or cycle.
  void expectSameAs(const Usage &before) const {
    EXPECT_LT(heapBytes - before.heapBytes, 24 << 10);
    EXPECT_LT(mappings - before.mappings, 16);
    EXPECT_EQ(descriptors, before.descriptors);
    EXPECT_EQ(handles, before.handles);
  }

  int64_t heapBytes, mappings, descriptors;
  std::map<std::string, int> handles = mock::countLive(0);
};

class Endurance : public testing::TestWithParam<Target> {
protected:
  static constexpr int kThreads = 8;

  void SetUp() override {
    if (GetParam() != Target::Host)
      ASSERT_EQ(take(wfDeviceAllocate(0, sizeof cpuMemory, &gpuMemory)), "");
  }

  void TearDown() override { EXPECT_EQ(take(wfDeviceFree(0, gpuMemory)), ""); }

  Workload makeWorkload(int thread) {
    auto *base = gpuMemory ? static_cast<std::byte *>(gpuMemory) : cpuMemory;
    return {base + thread * Workload::kBytes,
            {gpuMemory ? kDLCUDA : kDLCPU, 0},
            thread + 1U};
  }

  static ContextPtr createContext(const ModulePtr &module) {
    WfContext *context = nullptr;
    EXPECT_EQ(take(wfContextCreate(module.get(), 0, &context)), "");
    return {context, wfContextDestroy};
  }

  void *gpuMemory = nullptr;
  alignas(256) std::byte cpuMemory[kThreads * Workload::kBytes];
};

} // namespace

INSTANTIATE_TEST_SUITE_P(, Endurance,
                         testing::Values(Target::Host, Target::Sm80),
                         [](const auto &info) {
                           return info.param == Target::Host ? "Host" : "Mock";
                         });

TEST_P(Endurance, EightThreadsMake100000Runs) {
  ModulePtr module = makeWorkloadModule(GetParam()).load();
  std::vector<Usage> usages;
  usages.reserve(2);
  std::barrier measure(kThreads, [&]() noexcept { usages.emplace_back(); });
  auto work = [&](int thread) {
    ContextPtr context = createContext(module);
    Workload workload = makeWorkload(thread);
    // The first round warms up. Both end alike, and so with the same graphs.
    for (int runs : {500, 100'000 / kThreads}) {
      for (int left = runs; left > 0 && !HasFailure(); --left) {
        int phase = left < 300 ? 0 : left / 20;
        Workload::Call call = {4 + 4 * (phase % 4), left % 4, phase % 3,
                               phase % 5 == 1};
        EXPECT_EQ(take(workload.run(context.get(), call)), "");
      }
      measure.arrive_and_wait();
    }
  };
  std::vector<std::jthread> threads(kThreads);
  for (int thread = 0; thread < kThreads; ++thread)
    threads[thread] = std::jthread(work, thread);
  threads.clear();
  usages[1].expectSameAs(usages[0]);
}

TEST_P(Endurance, AModuleIsLoaded1000Times) {
  TestModule contents = makeWorkloadModule(GetParam());
  std::string file = contents.save();
  Workload workload = makeWorkload(0);
  auto cycle = [&](int count) {
    for (int i = 0; i < count && !HasFailure(); ++i) {
      WfModule *loaded = nullptr;
      ASSERT_EQ(take(wfModuleLoadMemory(file.data(), file.size(), &loaded)),
                "");
      ContextPtr context = createContext({loaded, wfModuleDestroy});
      for (bool isStaged : {true, true, false})
        EXPECT_EQ(take(workload.run(context.get(),
                                    {.rows = 8, .isStaged = isStaged})),
                  "");
    }
  };
  cycle(20);
  Usage before;
  cycle(1000);
  Usage().expectSameAs(before);
}
