//===- FaultTest.cpp - What the runtime does when CUDA fails --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MockCuda.h"
#include "Workload.h"

#include <set>
#include <sys/wait.h>
#include <unistd.h>

using namespace warpfold;
using namespace warpfold::test;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

extern "C" {
int cuCtxPushCurrent_v2(intptr_t context);
int cuCtxPopCurrent_v2(intptr_t *context);
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *isActive);
int cuStreamCreate(void **stream, unsigned flags);
int cuStreamBeginCapture_v2(void *stream, int mode);
int cuStreamEndCapture(void *stream, void **graph);
}

static constexpr int kOutOfMemory = 2, kNoBinary = 209, kNoJitCompiler = 221,
                     kPtxTooNew = 222, kUnknown = 999;

namespace {

/// Makes the runtime find the mock's cuBLAS, and checks every test's calls.
class MockEnvironment : public testing::Environment {
  void SetUp() override { setenv("CUDA_HOME", WARPFOLD_MOCK_CUDA, 1); }
  void TearDown() override { EXPECT_THAT(mock::getLog().misuses, IsEmpty()); }
};

class Faults : public testing::Test {
protected:
  void SetUp() override { takeNewDevice(); }

  void TearDown() override {
    stop();
    mock::getMachine() = {};
    mock::getFault() = {};
  }

  /// Device 0 is left to the other tests.
  void takeNewDevice() {
    static int last = 0;
    device = ++last;
  }

  static TestModule makeModule(Target target) {
    TestModule module = makeWorkloadModule(target);
    format::ImageT &image = *module.images.front();
    image.cubin = {0x7F, 'E', 'L', 'F', 0};
    if (target == Target::Sm90a)
      image.ptx.replace(image.ptx.find("sm_80"), 5, "sm_90a");
    return module;
  }

  WfError *start(const WfModule *module) {
    if (!memory)
      if (WfError *error = wfDeviceAllocate(device, Workload::kBytes, &memory))
        return error;
    workload.emplace(memory, DLDevice{kDLCUDA, device});
    wfContextDestroy(context);
    return wfContextCreate(module, device, &context);
  }

  WfError *start(const TestModule &module) {
    return start(module.load().get());
  }

  WfError *run(const Workload::Call &call) {
    return workload->run(context, call);
  }

  void stop() {
    wfContextDestroy(std::exchange(context, nullptr));
    EXPECT_EQ(take(wfDeviceFree(device, std::exchange(memory, nullptr))), "");
  }

  /// Destroys `error`.
  static void expectError(WfError *error, WfErrorCode code,
                          const std::string &part) {
    ASSERT_NE(error, nullptr) << part;
    EXPECT_EQ(wfErrorGetCode(error), code) << part;
    EXPECT_THAT(take(error), HasSubstr(part));
  }

  int device = 0;
  void *memory = nullptr;
  WfContext *context = nullptr;
  std::optional<Workload> workload;
};

class EachCall : public Faults, public testing::WithParamInterface<int> {};

} // namespace

[[maybe_unused]] static auto *environment =
    testing::AddGlobalTestEnvironment(new MockEnvironment);

INSTANTIATE_TEST_SUITE_P(, EachCall, testing::Values(kOutOfMemory, kUnknown),
                         [](const auto &info) {
                           return info.param == kOutOfMemory ? "OutOfMemory"
                                                             : "Unknown";
                         });

TEST_P(EachCall, MayFailWithoutHarm) {
  // Direct launches, a graph, an update, more memory, graphs around a product
  // that moves, staging and a profile.
  std::vector<Workload::Call> calls = {{4}, {4}, {4, 1}, {16}};
  for (int i = 1; i < 12; ++i)
    calls.push_back({16, 0, i % 4});
  calls.push_back({.rows = 32, .isStaged = true});
  calls.push_back({.rows = 32, .isStaged = true, .isProfiled = true});

  TestModule contents = makeModule(Target::Sm90a);
  contents.images.front()->shared_object.clear();
  std::set<std::string> reported, absorbed;
  mock::Fault &fault = mock::getFault();
  for (int n = 0; fault.countdown < 0 && !HasFailure(); ++n) {
    takeNewDevice();
    fault = {n, GetParam()};
    bool wasReported = false;
    auto persist = [&](const auto &action) {
      WfError *error = action();
      SCOPED_TRACE(std::to_string(n) + " " + fault.function);
      EXPECT_FALSE(mock::getLog().isCopying);
      if (!error)
        return;
      wasReported = true;
      if (GetParam() == kOutOfMemory) {
        EXPECT_EQ(wfErrorGetCode(error), WfErrorOutOfMemory);
        EXPECT_THAT(take(error),
                    testing::ContainsRegex("out of memory|allocation failed"));
      } else {
        // Messages may leave out the function's version.
        expectError(error, WfErrorExecution,
                    fault.function.substr(0, fault.function.find('_')));
      }
      EXPECT_EQ(take(action()), "");
    };

    ModulePtr module = contents.load();
    persist([&] { return start(module.get()); });
    for (const Workload::Call &call : calls)
      persist([&] { return run(call); });
    stop();
    module.reset();
    // The device's cuBLAS handle and the staging kernel stay.
    EXPECT_THAT(mock::countLive(device),
                ElementsAre(Pair("cublas", 1), Pair("module", 1)))
        << n << " " << fault.function;
    if (fault.countdown < 0)
      (wasReported ? reported : absorbed).insert(fault.function);
  }

  EXPECT_THAT(
      reported,
      testing::IsSupersetOf(
          {"cuDevicePrimaryCtxRetain", "cuMemAlloc_v2", "cuModuleLoadDataEx",
           "cuLaunchKernelEx", "cuGraphInstantiateWithFlags",
           "cuGraphExecKernelNodeSetParams_v2", "cuGraphLaunch",
           "cuEventElapsedTime", "cublasCreate_v2",
           "cublasGemmStridedBatchedEx_64"}));
  // PTX stands in for a refused cubin, and direct launches for a graph.
  if (GetParam() == kUnknown)
    EXPECT_THAT(absorbed, ElementsAre("cuModuleLoadDataEx"));
  else
    EXPECT_THAT(absorbed,
                testing::Each(testing::ContainsRegex(
                    "^cuGraph(Add|Create|Inst)|Capture|^cublas(Set|Gemm)")));
}

TEST_F(Faults, MemoryThatRunsOutIsNamed) {
  TestModule module = makeModule(Target::Sm90a);
  int64_t &bytes = mock::getMachine().memoryBytes;
  bytes = Workload::kBytes;
  expectError(start(module), WfErrorOutOfMemory,
              "is out of memory: cannot allocate 16 bytes for the constants");
  bytes += 16;
  expectError(start(module), WfErrorOutOfMemory, "bytes for cuBLAS");
  bytes += (32 << 20) + 128;
  ASSERT_EQ(take(start(module)), "");
  for (int repeat = 0; repeat < 3; ++repeat) {
    EXPECT_EQ(take(run({4})), "");
    expectError(run({8}), WfErrorOutOfMemory, "256 bytes for the workspace");
  }
  expectError(run({.rows = 4, .isStaged = true}), WfErrorOutOfMemory,
              "64 bytes for input 'x'");
  expectError(run({.rows = 4, .isProfiled = true}), WfErrorOutOfMemory,
              "bytes for timing a copy");
  EXPECT_EQ(take(run({4})), "");
}

TEST_F(Faults, AGraphWithNoMemoryIsBuiltLater) {
  ASSERT_EQ(take(start(makeModule(Target::Sm90a))), "");
  int64_t &launches = mock::getLog().graphLaunches = 0;
  int tries = 0;
  for (int i = 0; i < 32; ++i) {
    mock::getFault() = {0, kOutOfMemory, "cuGraphInstantiateWithFlags"};
    EXPECT_EQ(take(run({4})), "");
    tries += mock::getFault().countdown < 0;
  }
  EXPECT_EQ(launches, 0);
  EXPECT_EQ(tries, 4);
  mock::getFault() = {};
  for (int i = 0; i < 32; ++i)
    EXPECT_EQ(take(run({4})), "");
  EXPECT_GT(launches, 0);
}

TEST_F(Faults, AnotherGpuTakesThePtx) {
  struct Case {
    Target target;
    int capability;
    bool takesCubin;
  };
  for (auto [target, capability, takesCubin] : {Case{Target::Sm80, 80, true},
                                                {Target::Sm80, 89, true},
                                                {Target::Sm80, 90, false},
                                                {Target::Sm80, 120, false},
                                                {Target::Sm86, 89, true},
                                                {Target::Sm89, 120, false},
                                                {Target::Sm120, 121, true},
                                                {Target::Sm90a, 90, true},
                                                {Target::Sm90a, 100, false}}) {
    stop();
    takeNewDevice();
    mock::getMachine().capability = capability;
    mock::Log &log = mock::getLog();
    log.cubinLoads = log.ptxLoads = 0;
    ASSERT_EQ(take(start(makeModule(target))), "") << capability;
    EXPECT_EQ(take(run({4})), "");
    EXPECT_EQ(log.cubinLoads, takesCubin) << capability;
    EXPECT_EQ(log.ptxLoads, !takesCubin) << capability;
  }
}

TEST_F(Faults, EachGpuGetsTheTargetMostLikeIt) {
  for (auto [capability, multiprocessors, expected] :
       {std::tuple(80, 108, "a100"),
        {86, 82, "sm_86"},
        {87, 16, "sm_86"},
        {89, 58, "sm_89"},
        {90, 132, "sm_90a"},
        {90, 114, "h100_pcie"},
        {103, 160, "sm_100"},
        {110, 20, "sm_80"},
        {121, 48, "sm_120"}}) {
    takeNewDevice();
    mock::getMachine().capability = capability;
    mock::getMachine().multiprocessors = multiprocessors;
    const char *name = nullptr;
    ASSERT_EQ(take(wfDeviceGetTarget(device, &name)), "");
    EXPECT_STREQ(name, expected);
  }
}

TEST_F(Faults, AGpuThatCannotRunTheModuleIsNamed) {
  auto expectRefusal = [&](int capability, const TestModule &module,
                           const char *part) {
    takeNewDevice();
    mock::getMachine().capability = capability;
    expectError(start(module), WfErrorUnavailable, part);
    stop();
    EXPECT_THAT(mock::countLive(device), IsEmpty());
  };
  TestModule hopper = makeModule(Target::Sm90a);
  expectRefusal(75, makeModule(Target::Sm80),
                "(compute capability 7.5) is too old");
  expectRefusal(86, hopper, "(compute capability 8.6); compile it for sm_86");
  hopper.images.front()->ptx += "wgmma.fence.sync.aligned;";
  expectRefusal(100, hopper,
                "(compute capability 10.0) lacks; compile it for sm_100");
  mock::getMachine().sharedBytes = 64 * 1024;
  expectRefusal(86, makeModule(Target::Sm80),
                "needs 98304 bytes of shared memory");
}

TEST_F(Faults, ADriverThatCannotCompileIsNamed) {
  TestModule module = makeModule(Target::Sm90a);
  mock::getFault() = {0, kNoBinary, "cuModuleLoadDataEx"};
  ASSERT_EQ(take(start(module)), "");
  EXPECT_EQ(take(run({4})), "");

  module.images.front()->cubin.clear();
  mock::getFault() = {0, kPtxTooNew, "cuModuleLoadDataEx"};
  expectError(start(module), WfErrorUnavailable,
              "too old for this module's PTX");
  mock::getFault() = {0, kNoJitCompiler, "cuModuleLoadDataEx"};
  expectError(start(module), WfErrorUnavailable, "driver cannot compile PTX");
}

TEST_F(Faults, AnEmptyLaunchDoesNotKeepAKernelFromStartingEarly) {
  TestModule module = makeModule(Target::Sm90a);
  Buffer nothing(Storage::Workspace, 0, module.constant(0), module.constant(0));
  for (int position : {1, 0}) {
    module.addLaunch("add", nothing, nothing, 0);
    std::rotate(module.steps.begin() + position, module.steps.end() - 1,
                module.steps.end());
  }
  // Nothing runs before the first.
  module.kernels.front()->starts_early = true;
  ASSERT_EQ(take(start(module)), "");
  int64_t &starts = mock::getLog().earlyStarts = 0;
  // Once launched, and once in a graph.
  for (int expected : {1, 2, 2}) {
    EXPECT_EQ(take(run({4})), "");
    EXPECT_EQ(starts, expected);
  }
}

TEST_F(Faults, AStepAsideIsABranchOfTheGraph) {
  TestModule module = makeModule(Target::Sm90a);
  std::rotate(module.steps.begin(), module.steps.end() - 1, module.steps.end());
  module.steps.front()->overlaps = 2;
  ASSERT_EQ(take(start(module)), "");
  int64_t &joins = mock::getLog().joins = 0;
  // The first run launches its steps in order.
  for (int expected : {0, 1, 1}) {
    EXPECT_EQ(take(run({4})), "");
    EXPECT_EQ(joins, expected);
  }
}

TEST_F(Faults, ContextsShareACublasHandle) {
  ModulePtr module = makeModule(Target::Sm90a).load();
  ASSERT_EQ(take(start(module.get())), "");
  WfContext *created = nullptr;
  ASSERT_EQ(take(wfContextCreate(module.get(), device, &created)), "");
  ContextPtr other(created, wfContextDestroy);
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(take(workload->run(other.get(), {4})), "");
    EXPECT_EQ(take(run({8})), "");
  }
  EXPECT_EQ(mock::countLive(device)["cublas"], 1);
}

TEST_F(Faults, DroppingEverythingLeavesACaptureWhole) {
  ASSERT_EQ(take(start(makeModule(Target::Sm90a))), "");
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(take(run({.rows = 4, .isStaged = true})), "");
  intptr_t cudaContext = device + 1;
  void *stream, *graph;
  cuCtxPushCurrent_v2(cudaContext);
  cuStreamCreate(&stream, 0);
  cuStreamBeginCapture_v2(stream, /*global*/ 0);
  stop();
  cuStreamEndCapture(stream, &graph);
  cuCtxPopCurrent_v2(&cudaContext);
  EXPECT_THAT(mock::getLog().misuses, IsEmpty());
}

TEST_F(Faults, AskingForATargetMakesNoContext) {
  const char *target = nullptr;
  ASSERT_EQ(take(wfDeviceGetTarget(device, &target)), "");
  EXPECT_STREQ(target, "sm_90a");
  int isActive = 1;
  cuDevicePrimaryCtxGetState(device, nullptr, &isActive);
  EXPECT_FALSE(isActive);
}

TEST_F(Faults, AKernelIsRefusedTheTf32ThatIsForbidden) {
  TestModule module = makeModule(Target::Sm90a);
  module.steps[2]->flop_type = ElementType::F32;
  setenv("NVIDIA_TF32_OVERRIDE", "0", 1);
  EXPECT_EQ(take(start(module)), "");
  module.steps[0]->flop_type = ElementType::F32;
  expectError(start(module), WfErrorUnavailable, "forbids TF32");
  unsetenv("NVIDIA_TF32_OVERRIDE");
  EXPECT_EQ(take(start(module)), "");
}

TEST_F(Faults, AForkedChildIsRefusedTheGpu) {
  ASSERT_EQ(take(start(makeModule(Target::Sm90a))), "");
  pid_t child = fork();
  if (child == 0) {
    expectError(run({4}), WfErrorUnavailable, "was forked");
    stop();
    expectError(start(makeModule(Target::Sm90a)), WfErrorUnavailable,
                "was forked");
    const char *target = nullptr;
    EXPECT_EQ(take(wfDeviceGetTarget(device, &target)), "");
    _exit(HasFailure());
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(take(run({4})), "");
}
