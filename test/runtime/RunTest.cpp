//===- RunTest.cpp - Running modules on the host and on a GPU -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TestModule.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <dlfcn.h>
#include <latch>
#include <numeric>
#include <random>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <utility>

using namespace warpfold::test;
using warpfold::Target;

namespace {

constexpr DLDataType kU8{kDLUInt, 8, 1};

/// A tensor in the arena, from a byte offset.
struct View {
  int64_t offset;
  std::vector<int64_t> shape, strides = {};
  DLDataType dtype = kU8;
};

enum Mode { OnHost, OnGpu, OnGpuFromCpu };

template <typename... Arguments>
void callDriver(const char *name, Arguments... arguments) {
  void *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  ASSERT_EQ(reinterpret_cast<int (*)(Arguments...)>(function)(arguments...), 0)
      << name;
}

/// Keeps all tensors in one arena of random bytes, so that comparing the whole
/// of it also finds stray writes.
class AnyRun : public testing::TestWithParam<Mode> {
protected:
  static constexpr size_t kArenaBytes = 1 << 15;

  void SetUp() override {
    std::ranges::generate(arena, [&] { return random() % 251; });
    if (GetParam() == OnHost)
      return;
    const char *name;
    if (std::string why = take(wfDeviceGetTarget(0, &name)); !why.empty())
      GTEST_SKIP() << why;
    target = Target::Sm80;
    if (GetParam() == OnGpu)
      ASSERT_EQ(take(wfDeviceAllocate(0, kArenaBytes, &gpuArena)), "");
  }

  void TearDown() override {
    wfContextDestroy(context);
    if (gpuArena)
      EXPECT_EQ(take(wfDeviceFree(0, gpuArena)), "");
  }

  /// The context outlives its module.
  void start(const TestModule &module) {
    wfContextDestroy(context);
    ASSERT_EQ(take(wfContextCreate(module.load().get(), 0, &context)), "");
  }

  /// Returns a module that adds 3 to each byte, through the workspace.
  TestModule makeAdding(size_t rank, ElementType type = ElementType::U8,
                        int bytes = 1) const {
    TestModule module(target);
    std::vector<uint32_t> extents(rank);
    for (uint32_t &extent : extents)
      extent = module.addSymbol("n", 9999);
    Buffer x = module.addTensor(Storage::Input, "x", type, bytes, extents);
    Buffer y = module.addTensor(Storage::Output, "y", type, bytes, extents);
    Buffer workspace = module.addWorkspace(x.size());
    module.addLaunch("add", x, workspace, 5).shared_bytes = 96 * 1024;
    module.addLaunch("add", workspace, y, -2);
    return module;
  }

  void startAdding(size_t rank, ElementType type = ElementType::U8,
                   int bytes = 1) {
    start(makeAdding(rank, type, bytes));
  }

  DLTensor describe(View &view) {
    return {gpuArena ? gpuArena : arena.data(),
            {gpuArena ? kDLCUDA : kDLCPU, 0},
            int(view.shape.size()),
            view.dtype,
            view.shape.data(),
            view.strides.empty() ? nullptr : view.strides.data(),
            uint64_t(view.offset)};
  }

  void copyArena(void *to, const void *from) {
    if (!gpuArena)
      return;
    ASSERT_EQ(take(wfDeviceCopy(0, to, from, kArenaBytes, nullptr)), "");
    ASSERT_EQ(take(wfDeviceSynchronize(0, nullptr)), "");
  }

  /// The last `numOutputs` views are the outputs.
  std::string run(std::vector<View> views, size_t numOutputs = 1,
                  WfStepProfile *steps = nullptr) {
    std::vector<DLTensor> tensors;
    for (View &view : views)
      tensors.push_back(describe(view));
    size_t numInputs = views.size() - numOutputs;
    DLTensor *inputs = tensors.data(), *outputs = inputs + numInputs;
    copyArena(gpuArena, arena.data());
    WfError *error = steps
                         ? wfContextProfile(context, inputs, numInputs, outputs,
                                            numOutputs, nullptr, steps)
                         : wfContextRun(context, inputs, numInputs, outputs,
                                        numOutputs, nullptr);
    copyArena(arena.data(), gpuArena);
    return take(error);
  }

  /// Returns the offset of each byte of a view, in row-major order.
  static std::vector<int64_t> listBytes(const View &view) {
    int64_t bytes = view.dtype.bits / 8;
    std::vector<int64_t> offsets(bytes);
    std::iota(offsets.begin(), offsets.end(), view.offset);
    for (size_t axis = view.shape.size(); axis-- > 0;) {
      std::vector<int64_t> inner = std::exchange(offsets, {});
      int64_t step =
          view.strides.empty() ? inner.size() : view.strides[axis] * bytes;
      for (int64_t i = 0; i < view.shape[axis]; ++i)
        for (int64_t offset : inner)
          offsets.push_back(offset + i * step);
    }
    return offsets;
  }

  void expectAdded(const View &x, const View &y, int amount = 3) {
    std::vector<int64_t> from = listBytes(x), to = listBytes(y);
    for (size_t i = 0; i < to.size(); ++i)
      expected[to[i]] = arena[from[i]] + amount;
  }

  void checkAdding(const View &x, const View &y,
                   WfStepProfile *steps = nullptr) {
    expected = arena;
    expectAdded(x, y);
    ASSERT_EQ(run({x, y}, 1, steps), "");
    ASSERT_EQ(arena, expected);
  }

  /// Returns a view with its axes in any order, direction and spacing.
  View drawView(int64_t offset, const std::vector<int64_t> &shape,
                DLDataType dtype) {
    View view{offset + int64_t(random() % 3) * 15, shape, shape, dtype};
    std::vector<size_t> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (random() % 2)
      std::ranges::shuffle(order, random);
    int64_t stride = 1;
    for (size_t axis : order) {
      stride += random() % 4 == 0;
      view.strides[axis] = random() % 6 ? stride : -stride;
      stride *= std::max<int64_t>(shape[axis], 1);
    }
    return view;
  }

  /// Returns a module whose input's two words go to the flags of two checks,
  /// and whose output is the state.
  TestModule makeChecking() const {
    TestModule module(target);
    module.checks = {"first", "second"};
    uint32_t zero = module.constant(0), four = module.constant(4);
    module.addTensor(Storage::Input, "x", ElementType::U8, 1,
                     {module.constant(8)});
    Buffer y = module.addTensor(Storage::Output, "y", ElementType::U8, 1,
                                {module.constant(16)});
    for (uint32_t offset : {zero, four})
      module.addLaunch("add", Buffer(Storage::Input, 0, offset, four),
                       Buffer(Storage::Flags, 0, offset, four), 0);
    module.addLaunch("add", Buffer(Storage::State, 0, zero, y.size()), y, 0);
    return module;
  }

  std::string runChecking(uint32_t first = 0, uint32_t second = 0,
                          WfStepProfile *steps = nullptr) {
    std::memcpy(arena.data(), std::array{first, second}.data(), 8);
    return run({{0, {8}}, {256, {16}}}, 1, steps);
  }

  /// Returns the seed and the number that the last such run had.
  std::array<uint64_t, 2> getState() const {
    std::array<uint64_t, 2> state;
    std::memcpy(state.data(), &arena[256], sizeof state);
    return state;
  }

  template <typename Encode>
  void checkGemm(ElementType type, DLDataType dtype, Encode encode);

  std::mt19937 random{1};
  Target target = Target::Host;
  WfContext *context = nullptr;
  void *gpuArena = nullptr;
  alignas(256) std::array<uint8_t, kArenaBytes> arena, expected;
};

class HostRun : public AnyRun {
protected:
  /// Starts one kernel of Kernels.cpp, from `size` bytes to as many.
  void startKernel(const char *entry, int size, int option, bool synchronizes) {
    TestModule module;
    uint32_t n = module.constant(size);
    Buffer x = module.addTensor(Storage::Input, "x", ElementType::U8, 1, {n});
    Buffer y = module.addTensor(Storage::Output, "y", ElementType::U8, 1, {n});
    module.addLaunch(entry, x, y, option).synchronizes = synchronizes;
    start(module);
  }
};

/// The tensors are where the kernels run.
class LocalRun : public AnyRun {};

class GpuRun : public AnyRun {};

std::string getModeName(const testing::TestParamInfo<Mode> &info) {
  return std::array{"Host", "Gpu", "GpuFromCpu"}[info.param];
}

} // namespace

INSTANTIATE_TEST_SUITE_P(, AnyRun, testing::Values(OnHost, OnGpu, OnGpuFromCpu),
                         getModeName);
INSTANTIATE_TEST_SUITE_P(, LocalRun, testing::Values(OnHost, OnGpu),
                         getModeName);
INSTANTIATE_TEST_SUITE_P(, HostRun, testing::Values(OnHost), getModeName);
INSTANTIATE_TEST_SUITE_P(, GpuRun, testing::Values(OnGpu), getModeName);

//===----------------------------------------------------------------------===//
// Tensors and memory
//===----------------------------------------------------------------------===//

TEST_P(AnyRun, FollowsNewPointersAndShapes) {
  startAdding(1);
  int64_t offset = 0;
  for (int64_t n : {100, 100, 100, 100, 1, 0, 0, 777, 777, 777, 100}) {
    checkAdding({offset, {n}}, {offset + 8192, {n}});
    offset += 256;
  }
}

TEST_P(AnyRun, StagesAnyView) {
  for (auto [type, dtype] : {std::pair{ElementType::U8, kU8},
                             {ElementType::I16, {kDLInt, 16, 1}},
                             {ElementType::F32, {kDLFloat, 32, 1}},
                             {ElementType::F64, {kDLFloat, 64, 1}}})
    for (size_t rank = 0; rank <= 4; ++rank) {
      startAdding(rank, type, dtype.bits / 8);
      for (int trial = 0; trial < 20; ++trial) {
        std::vector<int64_t> shape(rank);
        std::ranges::generate(shape, [&] { return 1 + random() % 4; });
        ASSERT_NO_FATAL_FAILURE(checkAdding(drawView(8192, shape, dtype),
                                            drawView(24576, shape, dtype)));
      }
    }
}

TEST_P(AnyRun, StagesTenReversedAxes) {
  startAdding(10);
  View x{
      0, std::vector<int64_t>(10, 2), {1, 2, 4, 8, 16, 32, 64, 128, 256, 512}};
  checkAdding(x, {4096, x.shape});
}

TEST_P(AnyRun, TakesBroadcastAndOverwrittenInputs) {
  startAdding(2);
  checkAdding({0, {5, 7}, {0, 1}}, {256, {5, 7}});
  TestModule module(target);
  uint32_t n = module.constant(500);
  Buffer x = module.addTensor(Storage::Input, "x", ElementType::U8, 1, {n});
  Buffer y = module.addTensor(Storage::Output, "y", ElementType::U8, 1, {n});
  module.addLaunch("add", x, y, 3);
  start(module);
  checkAdding({0, {500}}, {0, {500}});
  checkAdding({0, {500}}, {16, {500}});
}

TEST_P(AnyRun, RefusesOutputsThatShareMemory) {
  TestModule module(target);
  std::vector<uint32_t> extents = {module.constant(4), module.constant(3)};
  Buffer x = module.addTensor(Storage::Input, "x", ElementType::U8, 1, extents);
  for (const char *name : {"y", "z"})
    module.addLaunch(
        "add", x,
        module.addTensor(Storage::Output, name, ElementType::U8, 1, extents),
        *name);
  start(module);
  View input{0, {4, 3}}, left{256, {4, 3}, {6, 1}}, right{259, {4, 3}, {6, 1}};
  expected = arena;
  EXPECT_EQ(run({input, left, left}, 2), "output 'z' overlaps output 'y'");
  EXPECT_EQ(run({input, left, {258, {4, 3}, {6, 1}}}, 2),
            "output 'z' overlaps output 'y'");
  EXPECT_EQ(run({input, left, {272, {4, 3}}}, 2),
            "output 'z' overlaps output 'y'");
  EXPECT_EQ(run({input, left, {512, {4, 3}, {2, 1}}}, 2),
            "the strides of output 'z' make its elements overlap");
  EXPECT_EQ(run({input, left, {512, {3, 4}}}, 2),
            "output 'z' has shape [3, 4], expected [4, 3]");
  ASSERT_EQ(arena, expected);

  expectAdded(input, left, 'y');
  expectAdded(input, right, 'z');
  EXPECT_EQ(run({input, left, right}, 2), "");
  EXPECT_EQ(arena, expected);
}

TEST_P(AnyRun, ReadsConstants) {
  TestModule module(target);
  module.constants.assign(arena.begin(), arena.begin() + 300);
  Buffer y = module.addTensor(Storage::Output, "y", ElementType::U8, 1,
                              {module.constant(44)});
  module.addLaunch(
      "add", Buffer(Storage::Constants, 0, module.constant(256), y.size()), y,
      3);
  start(module);
  expected = arena;
  expectAdded({256, {44}}, {512, {44}});
  ASSERT_EQ(run({{512, {44}}}), "");
  EXPECT_EQ(arena, expected);
}

TEST_P(AnyRun, NeverComputesWithAFileThatWasOverwritten) {
  TestModule source(target);
  source.constants.resize(16 << 20);
  std::copy_n(arena.begin(), 44, source.constants.end() - 256);
  Buffer y = source.addTensor(Storage::Output, "y", ElementType::U8, 1,
                              {source.constant(44)});
  uint32_t offset = source.constant(std::ssize(source.constants) - 256);
  source.addLaunch("add", Buffer(Storage::Constants, 0, offset, y.size()), y,
                   3);
  std::string path = testing::TempDir() + "large " + std::to_string(getpid());
  std::ofstream(path, std::ios::binary) << source.save();
  auto load = [&] {
    WfModule *module = nullptr;
    EXPECT_EQ(take(wfModuleLoadFile(path.c_str(), &module)), "");
    return ModulePtr(module, wfModuleDestroy);
  };
  ModulePtr used = load(), unused = load();
  ASSERT_EQ(take(wfContextCreate(used.get(), 0, &context)), "");
  expected = arena;
  expectAdded({0, {44}}, {512, {44}});
  ASSERT_EQ(run({{512, {44}}}), "");
  EXPECT_EQ(arena, expected);

  std::filesystem::resize_file(path, 0);
  std::filesystem::remove(path);
  auto isRefused = HasSubstr(path + ": the file was overwritten");
  WfContext *late = nullptr;
  EXPECT_THAT(take(wfContextCreate(unused.get(), 0, &late)), isRefused);
  size_t size = 1;
  EXPECT_EQ(wfModuleGetBytes(used.get(), &size), nullptr);
  EXPECT_EQ(size, 0);
  // A GPU has a copy of its own.
  if (GetParam() == OnHost)
    EXPECT_THAT(run({{512, {44}}}), isRefused);
  else
    EXPECT_EQ(run({{512, {44}}}), "");
  EXPECT_EQ(arena, expected);
}

TEST_P(LocalRun, UsesTheCallersWorkspace) {
  startAdding(1);
  uint8_t *base = gpuArena ? static_cast<uint8_t *>(gpuArena) : arena.data();
  EXPECT_THAT(take(wfContextSetWorkspace(context, base + 8, 9)),
              HasSubstr("not aligned"));
  ASSERT_EQ(take(wfContextSetWorkspace(context, base + 512, 9)), "");
  EXPECT_EQ(run({{0, {10}}, {256, {10}}}),
            "the workspace has 9 bytes, but this call needs 10");
  EXPECT_EQ(run({{0, {9}}, {512, {9}}}), "output 'y' overlaps the workspace");

  // Zero stands for the context's own workspace.
  for (int64_t offset : {512, 512, 512, 768, 0, 1024}) {
    ASSERT_EQ(take(wfContextSetWorkspace(context,
                                         offset ? base + offset : nullptr, 9)),
              "");
    std::ranges::generate(arena, std::ref(random));
    expected = arena;
    expectAdded({0, {9}}, {256, {9}});
    if (offset)
      expectAdded({0, {9}}, {offset, {9}}, 5);
    ASSERT_EQ(run({{0, {9}}, {256, {9}}}), "");
    ASSERT_EQ(arena, expected);
  }
}

TEST_P(AnyRun, RunsOneModuleOnSeveralThreadsAndStreams) {
  constexpr int kThreads = 4, kRuns = 12;
  constexpr int64_t kShare = kArenaBytes / kThreads;
  ModulePtr module = makeAdding(2).load();
  // Each run reads the last one's output. Every third is staged.
  auto getView = [](int thread, int run) -> View {
    return {thread * kShare + run * 512,
            {20, 21 + thread},
            run % 3 ? std::vector<int64_t>{} : std::vector<int64_t>{1, 20}};
  };
  expected = arena;
  for (int thread = 0; thread < kThreads; ++thread)
    for (int run = 1; run <= kRuns; ++run)
      expectAdded(getView(thread, 0), getView(thread, run), 3 * run);
  copyArena(gpuArena, arena.data());

  std::latch ready(kThreads);
  auto work = [&](int thread) {
    void *primary = nullptr, *stream = nullptr;
    if (target != Target::Host) {
      callDriver("cuDevicePrimaryCtxRetain", &primary, 0);
      callDriver("cuCtxSetCurrent", primary);
      callDriver("cuStreamCreate", &stream, /*non-blocking*/ 1);
    }
    ready.arrive_and_wait();
    WfContext *own = nullptr;
    ASSERT_EQ(take(wfContextCreate(module.get(), 0, &own)), "");
    for (int run = 0; run < kRuns; ++run) {
      View x = getView(thread, run), y = getView(thread, run + 1);
      DLTensor input = describe(x), output = describe(y);
      EXPECT_EQ(take(wfContextRun(own, &input, 1, &output, 1, stream)), "");
    }
    if (stream) {
      callDriver("cuStreamSynchronize", stream);
      callDriver("cuStreamDestroy_v2", stream);
    }
    wfContextDestroy(own);
  };
  std::vector<std::jthread> threads(kThreads);
  for (int thread = 0; thread < kThreads; ++thread)
    threads[thread] = std::jthread(work, thread);
  threads.clear();
  copyArena(arena.data(), gpuArena);
  EXPECT_EQ(arena, expected);
}

TEST_P(AnyRun, ProfilesEachStep) {
  startAdding(1);
  WfStepProfile steps[2] = {};
  checkAdding({0, {100}}, {256, {100}}, steps);
  for (const WfStepProfile &step : steps) {
    EXPECT_STREQ(step.label, "add");
    EXPECT_EQ(step.bytesMoved, 200);
    EXPECT_STREQ(step.sources, "");
    EXPECT_GT(step.floorSeconds, 0);
  }
}

TEST_P(AnyRun, SkipsEmptyLaunches) {
  TestModule module(target);
  uint32_t n = module.constant(100);
  Buffer x = module.addTensor(Storage::Input, "x", ElementType::U8, 1, {n});
  Buffer y = module.addTensor(Storage::Output, "y", ElementType::U8, 1, {n});
  Buffer workspace = module.addWorkspace(n);
  module.addLaunch("add", x, workspace, 5);
  module.addLaunch("add", x, workspace, 9);
  module.steps.back()->action.AsLaunch()->grid = {module.constant(0), n, n};
  module.addLaunch("add", workspace, y, -2);
  start(module);
  WfStepProfile steps[3] = {};
  for (int repeat = 0; repeat < 3; ++repeat)
    checkAdding({0, {100}}, {256, {100}}, repeat ? nullptr : steps);
  EXPECT_EQ(steps[1].seconds + steps[1].floorSeconds, 0);
  EXPECT_EQ(steps[1].bytesMoved, 0);
  EXPECT_EQ(steps[2].bytesMoved, 200);
}

static thread_local size_t numAllocations;

void *operator new(size_t bytes) {
  ++numAllocations;
  return std::malloc(bytes);
}
void operator delete(void *data) noexcept { std::free(data); }
void operator delete(void *data, size_t) noexcept { std::free(data); }

TEST_P(AnyRun, AllocatesNothingOnceWarm) {
  startAdding(2);
  View x{0, {8, 8}, {1, 8}}, y{4096, {8, 8}};
  for (int i = 0; i < 8; ++i, y.offset += 256) {
    DLTensor input = describe(x), output = describe(y);
    numAllocations = 0;
    WfError *error = wfContextRun(context, &input, 1, &output, 1, nullptr);
    size_t count = numAllocations;
    ASSERT_EQ(take(error), "");
    if (i == 0 || i >= 2)
      EXPECT_EQ(count > 0, i == 0) << "run " << i;
  }
}

//===----------------------------------------------------------------------===//
// Matrix products
//===----------------------------------------------------------------------===//

/// The operands are small integers, so every type's results are exact.
template <typename Encode>
void AnyRun::checkGemm(ElementType type, DLDataType dtype, Encode encode) {
  constexpr int64_t kElements = 1024, kBatchStride = 400;
  const int64_t bytes = dtype.bits / 8;
  for (int trial = 0; trial < 16; ++trial) {
    int64_t m = 1 + random() % 9, n = 1 + random() % 37, k = trial % 8;
    int64_t batch = 1 + random() % 2;
    bool transposeA = random() % 2, transposeB = random() % 2;
    int64_t lda = (transposeA ? m : k) + 1, ldb = transposeB ? k : n;
    int64_t strideA = random() % 2 * kBatchStride;

    TestModule module(target);
    uint32_t all = module.constant(kElements);
    GemmT gemm;
    gemm.type = type;
    gemm.m = module.constant(m);
    gemm.n = module.constant(n);
    gemm.k = module.constant(k);
    gemm.batch = module.constant(batch);
    gemm.transpose_a = transposeA;
    gemm.transpose_b = transposeB;
    gemm.a = {module.addTensor(Storage::Input, "a", type, bytes, {all}),
              module.constant(lda), module.constant(strideA)};
    gemm.b = {module.addTensor(Storage::Input, "b", type, bytes, {all}),
              module.constant(ldb), module.constant(kBatchStride)};
    gemm.c = {module.addTensor(Storage::Output, "c", type, bytes,
                               {gemm.batch, gemm.m, gemm.n}),
              gemm.n, module.constant(m * n)};
    // C = AB, then C = 2AB + 3C.
    module.steps.emplace_back(new StepT)->action.Set(GemmT(gemm));
    gemm.alpha = 2;
    gemm.beta = 3;
    module.steps.emplace_back(new StepT)->action.Set(GemmT(gemm));
    start(module);

    auto store = [&](auto &memory, int64_t index, int value) {
      auto encoded = encode(value);
      std::memcpy(&memory[index * bytes], &encoded, bytes);
    };
    std::vector<int> values(2 * kElements);
    for (size_t i = 0; i < values.size(); ++i)
      store(arena, i, values[i] = int(random() % 3));
    const int *a = values.data(), *b = a + kElements;
    std::vector<View> views = {
        {0, {kElements}, {}, dtype},
        {kElements * bytes, {kElements}, {}, dtype},
        {2 * kElements * bytes, {batch, m, n}, {}, dtype}};
    expected = arena;
    for (int64_t index = 0; index < batch * m * n; ++index) {
      int64_t matrix = index / (m * n), i = index / n % m, j = index % n;
      int sum = 0;
      for (int64_t p = 0; p < k; ++p)
        sum +=
            a[matrix * strideA + (transposeA ? p * lda + i : i * lda + p)] *
            b[matrix * kBatchStride + (transposeB ? j * ldb + p : p * ldb + j)];
      store(expected, 2 * kElements + index, 5 * sum);
    }
    // On a GPU, the later runs replay a graph.
    for (int repeat = 0; repeat < 3; ++repeat) {
      std::memset(&arena[views[2].offset], 0xFF, batch * m * n * bytes);
      ASSERT_EQ(run(views), "") << "k = " << k;
      ASSERT_EQ(arena, expected) << "k = " << k;
    }
  }
}

TEST_P(AnyRun, MultipliesMatrices) {
  checkGemm(ElementType::F16, {kDLFloat, 16, 1},
            [](int x) { return _Float16(x); });
  checkGemm(ElementType::BF16, {kDLBfloat, 16, 1}, [](int x) {
    return uint16_t(std::bit_cast<uint32_t>(float(x)) >> 16);
  });
  checkGemm(ElementType::F32, {kDLFloat, 32, 1},
            [](int x) { return float(x); });
  checkGemm(ElementType::F64, {kDLFloat, 64, 1},
            [](int x) { return double(x); });
}

TEST_P(AnyRun, FollowsNewPointersAroundAProduct) {
  // Two kernels copy x, a product multiplies that by w, and two more copy it
  // out.
  constexpr int64_t kSide = 4, kElements = kSide * kSide,
                    kBytes = 4 * kElements;
  TestModule module(target);
  uint32_t side = module.constant(kSide), zero = module.constant(0);
  auto addMatrix = [&](Storage storage, const char *name) {
    return module.addTensor(storage, name, ElementType::F32, 4, {side, side});
  };
  Buffer x = addMatrix(Storage::Input, "x"), w = addMatrix(Storage::Input, "w");
  Buffer y = addMatrix(Storage::Output, "y");
  module.addWorkspace(module.constant(512));
  Buffer first(Storage::Workspace, 0, zero, x.size());
  Buffer second(Storage::Workspace, 0, module.constant(256), x.size());
  module.addLaunch("add", x, first, 1);
  module.addLaunch("add", first, second, -1);
  module.addGemm(second, w, first, side, side);
  module.addLaunch("add", first, second, 2);
  module.addLaunch("add", second, y, -2);
  start(module);

  // On a GPU this is one graph, then two with the product between while w
  // moves, and then one again.
  for (int64_t trial = 0; trial < 40; ++trial) {
    int64_t offsets[] = {trial % 3 * 256,
                         4096 + std::clamp<int64_t>(trial, 4, 16) * 256,
                         16384 + trial % 2 * 256};
    std::array<float, kElements> a, b, c = {};
    for (auto *matrix : {&a, &b})
      std::ranges::generate(*matrix, [&] { return float(random() % 9); });
    for (int64_t i = 0; i < kElements; ++i)
      for (int64_t p = 0; p < kSide; ++p)
        c[i] += a[i / kSide * kSide + p] * b[p * kSide + i % kSide];
    std::memcpy(&arena[offsets[0]], a.data(), kBytes);
    std::memcpy(&arena[offsets[1]], b.data(), kBytes);
    expected = arena;
    std::memcpy(&expected[offsets[2]], c.data(), kBytes);
    std::vector<View> views;
    for (int64_t offset : offsets)
      views.push_back({offset, {kSide, kSide}, {}, {kDLFloat, 32, 1}});
    ASSERT_EQ(run(views), "");
    ASSERT_EQ(arena, expected) << "run " << trial;
  }
}

//===----------------------------------------------------------------------===//
// The host target
//===----------------------------------------------------------------------===//

TEST_P(HostRun, WaitsAtBarriers) {
  startKernel("rotate", 128, true, true);
  ASSERT_EQ(run({{0, {128}}, {256, {128}}}), "");
  for (int i = 0; i < 128; ++i)
    EXPECT_EQ(arena[256 + i], arena[i / 64 * 64 + (i + 63) % 64]);
}

TEST_P(HostRun, ShowsAMissingBarrier) {
  for (bool synchronizes : {false, true}) {
    startKernel("rotate", 128, false, synchronizes);
    ASSERT_EQ(run({{0, {128}}, {256, {128}}}), "");
    // One thread of the forward block is early, and 63 of the backward one.
    EXPECT_EQ(std::count(&arena[256], &arena[256 + 128], 0xFF), 64);
  }
}

TEST_P(HostRun, ShufflesWithinWarps) {
  startKernel("exchange", 100, 5, true);
  ASSERT_EQ(run({{0, {100}}, {256, {100}}}), "");
  for (int i = 0; i < 100; ++i)
    EXPECT_EQ(arena[256 + i], (i ^ 5) < 100 ? arena[i ^ 5] : 0xFF);
}

TEST_P(HostRun, ReportsFaultsAndStaysUsable) {
  for (bool waits : {false, true}) {
    startKernel("overrun", 128, waits, waits);
    for (int repeat = 0; repeat < 2; ++repeat)
      EXPECT_EQ(run({{0, {128}}, {256, {128}}}),
                "kernel 'overrun', block (1, 0, 0), thread (6, 0, 0): "
                "out-of-bounds access at offset 128 of argument 1 (128 bytes)");
  }
  startKernel("rotate", 128, true, false);
  EXPECT_THAT(run({{0, {128}}, {256, {128}}}), HasSubstr("does not declare"));
}

TEST_P(HostRun, PoisonsTheWorkspaceBeforeEachRun) {
  TestModule module;
  uint32_t n = module.constant(1);
  Buffer y = module.addTensor(Storage::Output, "y", ElementType::U8, 1, {n});
  Buffer workspace = module.addWorkspace(n);
  module.addLaunch("add", workspace, y, 0);
  module.addLaunch("add", y, workspace, 7);
  start(module);
  for (int repeat = 0; repeat < 2; ++repeat) {
    ASSERT_EQ(run({{0, {1}}}), "");
    EXPECT_EQ(arena[0], 0xFF);
  }
}

TEST_P(HostRun, RunsInAChildForkedWhileModulesLoad) {
  TestModule module = makeAdding(1);
  std::jthread loader([&](const std::stop_token &stop) {
    while (!stop.stop_requested()) {
      WfContext *other = nullptr;
      EXPECT_EQ(take(wfContextCreate(module.load().get(), 0, &other)), "");
      wfContextDestroy(other);
    }
  });
  for (int i = 0; i < 50 && !HasFailure(); ++i) {
    pid_t child = fork();
    if (child == 0) {
      // Turns a deadlock into a failure.
      alarm(60);
      start(module);
      checkAdding({0, {64}}, {256, {64}});
      _exit(HasFailure());
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

TEST_P(HostRun, RefusesGpuTensors) {
  startAdding(1);
  View view{0, {4}};
  DLTensor input = describe(view), output = input;
  input.device = {kDLCUDA, 0};
  EXPECT_EQ(take(wfContextRun(context, &input, 1, &output, 1, nullptr)),
            "input 'x' is on CUDA device 0, expected the CPU");
}

//===----------------------------------------------------------------------===//
// CUDA
//===----------------------------------------------------------------------===//

TEST(Cuda, ExplainsAMissingDriver) {
  if (dlopen("libcuda.so.1", RTLD_NOW))
    GTEST_SKIP() << "this machine has a driver";
  WfContext *context = nullptr;
  WfError *error =
      wfContextCreate(TestModule(Target::Sm80).load().get(), 0, &context);
  ASSERT_NE(error, nullptr);
  EXPECT_EQ(wfErrorGetCode(error), WfErrorNoDevice);
  EXPECT_THAT(take(error), HasSubstr("no NVIDIA driver was found"));
}

TEST_P(GpuRun, JoinsTheCallersCapture) {
  startAdding(2);
  View x{0, {9, 7}, {1, 9}}, y{256, {9, 7}};
  DLTensor input = describe(x), output = describe(y);
  void *primary, *stream, *graph, *executable;
  callDriver("cuDevicePrimaryCtxRetain", &primary, 0);
  callDriver("cuCtxPushCurrent_v2", primary);
  callDriver("cuStreamCreate", &stream, 0);
  callDriver("cuStreamBeginCapture_v2", stream, 0);
  EXPECT_EQ(take(wfContextRun(context, &input, 1, &output, 1, stream)), "");
  callDriver("cuStreamEndCapture", stream, &graph);
  callDriver("cuGraphInstantiateWithFlags", &executable, graph, uint64_t{0});

  // The graph still works once the context has needed more memory.
  checkAdding({0, {90, 70}, {1, 90}}, {8192, {90, 70}});
  expectAdded(x, y);
  callDriver("cuGraphLaunch", executable, stream);
  copyArena(arena.data(), gpuArena);
  EXPECT_EQ(arena, expected);
  callDriver("cuGraphExecDestroy", executable);
  callDriver("cuGraphDestroy", graph);
  callDriver("cuStreamDestroy_v2", stream);
  callDriver("cuCtxPopCurrent_v2", &primary);
}

//===----------------------------------------------------------------------===//
// Checks and random state
//===----------------------------------------------------------------------===//

TEST_P(AnyRun, ReportsTheFirstFailedCheckOnce) {
  start(makeChecking());
  for (auto [first, message] : {std::pair{0, "second"}, {1, "first"}}) {
    EXPECT_EQ(runChecking(), "");
    if (GetParam() == OnGpu) {
      EXPECT_EQ(runChecking(first, 1 << 24), "");
      EXPECT_EQ(runChecking(), message + std::string(" (in an earlier run)"));
    } else {
      EXPECT_EQ(runChecking(first, 1 << 24), message);
    }
    EXPECT_EQ(take(wfContextCheck(context)), "");
  }
  WfStepProfile steps[3];
  EXPECT_EQ(runChecking(0, 1, steps), "second");
  EXPECT_EQ(take(wfContextAwaitChecks(context)), "");
}

TEST_P(GpuRun, AnswersAQueryOfItsChecks) {
  start(makeChecking());
  for (auto query : {wfContextCheck, wfContextAwaitChecks}) {
    EXPECT_EQ(runChecking(1), "");
    WfError *error = query(context);
    ASSERT_NE(error, nullptr);
    EXPECT_EQ(wfErrorGetCode(error), WfErrorCheckFailed);
    EXPECT_THAT(take(error), HasSubstr("first"));
    EXPECT_EQ(take(query(context)), "");
  }
}

TEST_P(AnyRun, ReportsItsOwnCheckWhenAskedToWait) {
  start(makeChecking());
  View x{0, {8}}, y{256, {16}};
  DLTensor input = describe(x), output = describe(y);
  copyArena(gpuArena, arena.data());
  EXPECT_EQ(take(wfContextRunAndWait(context, &input, 1, &output, 1, nullptr)),
            "first");
}

TEST_P(AnyRun, NumbersItsRuns) {
  ModulePtr module = makeChecking().load();
  uint64_t lastSeed = 0;
  for (uint64_t start : {uint64_t{0}, uint64_t{1} << 40}) {
    wfContextDestroy(context);
    ASSERT_EQ(take(wfContextCreate(module.get(), 0, &context)), "");
    ASSERT_EQ(runChecking(), "");
    EXPECT_NE(getState()[0], lastSeed);
    lastSeed = getState()[0];
    EXPECT_EQ(getState()[1], start);
    ASSERT_EQ(take(wfContextSetSeed(context, 7)), "");
    WfStepProfile steps[3];
    for (uint64_t i = 0; i < 5; ++i) {
      ASSERT_EQ(runChecking(0, 0, i == 3 ? steps : nullptr), "");
      EXPECT_THAT(getState(), testing::ElementsAre(7, start + i));
    }
  }
}

TEST_P(GpuRun, ChecksAndNumbersReplays) {
  View x{0, {8}}, y{256, {16}};
  DLTensor input = describe(x), output = describe(y);
  void *cudaContext, *stream, *graph, *executable;
  callDriver("cuDevicePrimaryCtxRetain", &cudaContext, 0);
  callDriver("cuCtxSetCurrent", cudaContext);
  callDriver("cuStreamCreate", &stream, /*non-blocking*/ 1);
  auto capture = [&](const auto &action) {
    callDriver("cuStreamBeginCapture_v2", stream, /*global*/ 0);
    action();
    EXPECT_EQ(take(wfContextRun(context, &input, 1, &output, 1, stream)), "");
    callDriver("cuStreamEndCapture", stream, &graph);
  };
  // A capture neither reports a failure nor loses it.
  start(makeChecking());
  EXPECT_EQ(runChecking(1), "");
  capture([] {});
  callDriver("cuGraphDestroy", graph);
  EXPECT_THAT(take(wfContextCheck(context)), HasSubstr("first"));

  capture([&] {
    EXPECT_EQ(take(wfContextAwaitChecks(context)), "");
    start(makeChecking());
    EXPECT_EQ(take(wfContextSetSeed(context, 7)), "");
  });
  callDriver("cuGraphInstantiateWithFlags", &executable, graph, uint64_t{0});
  for (uint64_t i = 0; i < 3; ++i) {
    callDriver("cuGraphLaunch", executable, stream);
    callDriver("cuStreamSynchronize", stream);
    EXPECT_THAT(take(wfContextCheck(context)), HasSubstr("first"));
    copyArena(arena.data(), gpuArena);
    EXPECT_THAT(getState(), testing::ElementsAre(7, i));
  }
  callDriver("cuGraphExecDestroy", executable);
  callDriver("cuGraphDestroy", graph);
  callDriver("cuStreamDestroy_v2", stream);
}
