//===- LoadTest.cpp - Files, expressions and signatures -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TestModule.h"

#include <unistd.h>

using namespace warpfold::test;

static std::string getLoadError(const std::string &file) {
  WfModule *module = nullptr;
  std::string error =
      take(wfModuleLoadMemory(file.data(), file.size(), &module));
  EXPECT_EQ(error.empty(), module != nullptr);
  wfModuleDestroy(module);
  return error;
}

/// Loading runs no code, so one byte stands for it.
static TestModule makeSmallModule() {
  TestModule module;
  module.images[0]->ptx.clear();
  module.images[0]->shared_object = {0};
  uint32_t extent = module.constant(100);
  Buffer x =
      module.addTensor(Storage::Input, "x", ElementType::F32, 4, {extent});
  Buffer y =
      module.addTensor(Storage::Output, "y", ElementType::F32, 4, {extent});
  module.addLaunch("add", x, y, 1);
  uint32_t side = module.constant(10);
  module.addGemm(x, x, y, side, side);
  return module;
}

TEST(Load, RefusesEveryCutAndFlippedBit) {
  TestModule module = makeSmallModule();
  module.constants.assign(20, 7);
  std::string file = module.save();
  ASSERT_EQ(getLoadError(file), "");
  for (size_t size = 0; size < file.size(); ++size)
    ASSERT_THAT(getLoadError(file.substr(0, size)),
                HasSubstr(size < kMagic.size() ? "not a Warpfold module"
                                               : "cut short"));
  EXPECT_THAT(getLoadError(file + '\n'), HasSubstr("past its end"));
  for (size_t bit = 0; bit < file.size() * 8; ++bit) {
    std::string damaged = file;
    damaged[bit / 8] ^= 1 << bit % 8;
    ASSERT_NE(getLoadError(damaged), "") << "bit " << bit;
  }
}

TEST(Load, ChecksWhatTheChecksumLetsThrough) {
  std::string file = makeSmallModule().save();
  size_t size = file.size() - sizeof(Envelope), numRefused = 0;
  for (size_t bit = 0; bit < size * 8; ++bit) {
    std::string damaged = file;
    char *payload = damaged.data() + sizeof(Envelope);
    payload[bit / 8] ^= 1 << bit % 8;
    seal(damaged);
    if (std::string error = getLoadError(damaged); !error.empty()) {
      ASSERT_THAT(error, HasSubstr("invalid module: "));
      ++numRefused;
    }
  }
  EXPECT_GT(numRefused, size);
}

TEST(Load, RefusesAPayloadThatEndsBeforeItsConstants) {
  std::string whole = makeSmallModule().save();
  for (size_t size = sizeof(Envelope); size < whole.size(); ++size) {
    std::string file = whole.substr(0, size);
    seal(file);
    ASSERT_THAT(getLoadError(file), HasSubstr("constants start past its end"));
  }
}

TEST(Load, KeepsLentMemoryOnlyWhileItUsesIt) {
  std::string file = makeSmallModule().save();
  alignas(kConstantAlignment) char room[4096];
  ASSERT_LT(file.size(), sizeof room);
  int releases = 0;
  WfModule *module = nullptr;
  auto lend = [&](char *start, size_t size) {
    file.copy(start, size);
    return take(wfModuleLoadLentMemory(
        start, size, [](void *count) { ++*static_cast<int *>(count); },
        &releases, &module));
  };
  size_t size = 0;
  ASSERT_EQ(lend(room, file.size()), "");
  EXPECT_EQ(wfModuleGetBytes(module, &size), room);
  EXPECT_EQ(releases, 0);
  wfModuleDestroy(module);
  EXPECT_EQ(releases, 1);

  ASSERT_EQ(lend(room + 1, file.size()), "");
  EXPECT_NE(wfModuleGetBytes(module, &size), room + 1);
  EXPECT_EQ(releases, 2);
  wfModuleDestroy(module);

  EXPECT_THAT(lend(room, file.size() - 1), HasSubstr("cut short"));
  EXPECT_EQ(releases, 3);
}

TEST(Load, ExplainsANewerVersion) {
  std::string file = makeSmallModule().save();
  ++file[offsetof(Envelope, version)];
  EXPECT_THAT(getLoadError(file), HasSubstr("newer than this runtime's"));
}

TEST(Load, ReadsFilesAndNamesThemInErrors) {
  std::string path = testing::TempDir() + "small " + std::to_string(getpid());
  std::ofstream(path, std::ios::binary) << makeSmallModule().save();
  WfModule *module = nullptr;
  ASSERT_EQ(take(wfModuleLoadFile(path.c_str(), &module)), "");
  EXPECT_STREQ(wfModuleGetTarget(module), "host");
  EXPECT_STREQ(wfModuleGetOutput(module, 0)->name, "y");
  EXPECT_EQ(wfModuleGetOutput(module, 1), nullptr);
  wfModuleDestroy(module);
  std::filesystem::remove(path);
  EXPECT_EQ(take(wfModuleLoadFile(path.c_str(), &module)),
            path + ": No such file or directory");
  EXPECT_THAT(take(wfModuleLoadFile(testing::TempDir().c_str(), &module)),
              HasSubstr("Is a directory"));
}

TEST(Load, RefusesInconsistentModules) {
  auto getError = [](const auto &change) {
    TestModule module = makeSmallModule();
    change(module);
    return getLoadError(module.save());
  };
#define EXPECT_REFUSED(change, message)                                        \
  EXPECT_THAT(getError([&](TestModule &m) { change; }), HasSubstr(message))
  EXPECT_REFUSED(m.workspace_bytes = 999, "refers to expression 999");
  EXPECT_REFUSED(m.addExpr(ExprOp::Add, 0, 999), "does not follow");
  EXPECT_REFUSED(m.addSymbol("n", 9), "'n' is not the extent of any input");
  EXPECT_REFUSED(m.inputs[0]->alignment = 2, "'x' has alignment 2");
  EXPECT_REFUSED(m.kernels[0]->block = Dim3(64, 32, 1), "64x32x1 threads");
  EXPECT_REFUSED(m.outputs[0]->extents[0] = m.constant(99),
                 "step 0 uses 400 bytes at offset 0 of a buffer of 396");
  EXPECT_REFUSED(m.steps[0]->action.AsLaunch()->grid =
                     Dim3(1, m.constant(65536), 1),
                 "grid of 100x65536x100");
  EXPECT_REFUSED(m.steps[1]->action.AsGemm()->m = m.constant(11),
                 "matrix A of step 1 overruns");
  EXPECT_REFUSED(m.steps[1]->action.AsGemm()->batch = m.constant(2),
                 "results of step 1 overlap");
  auto use = [](TestModule &m, Storage storage, int offset, int size) {
    m.checks = {"first", "second"};
    Buffer buffer(storage, 0, m.constant(offset), m.constant(size));
    m.addLaunch("add", buffer, buffer, 0);
    return buffer;
  };
  EXPECT_REFUSED(use(m, Storage::Flags, 8, 4), "offset 8 of a buffer of 8");
  EXPECT_REFUSED(use(m, Storage::Flags, 2, 4), "4 bytes at offset 2");
  EXPECT_REFUSED(use(m, Storage::State, 8, 16), "offset 8 of a buffer of 16");
  EXPECT_REFUSED(m.steps[1]->action.AsGemm()->c =
                     Matrix(use(m, Storage::State, 0, 16), 0, 0),
                 "uses the flags or the state");
#undef EXPECT_REFUSED
}

/// Evaluates `lhs op rhs` for a call, where `rhs` comes from a symbol.
static std::string evaluate(int64_t lhs, ExprOp op, int64_t rhs) {
  constexpr int64_t kBias = 1000;
  TestModule module;
  uint32_t n = module.addSymbol("n", 9999), bias = module.constant(kBias);
  module.addTensor(Storage::Input, "x", ElementType::U8, 1, {n});
  uint32_t result = module.addExpr(op, module.constant(lhs),
                                   module.addExpr(ExprOp::Sub, n, bias));
  module.workspace_bytes = module.addExpr(ExprOp::Add, result, bias);
  int64_t extent = rhs + kBias;
  DLTensor input{nullptr, {kDLCPU, 0}, 1, {kDLUInt, 8, 1}, &extent, nullptr, 0};
  size_t bytes = 0;
  std::string error =
      take(wfModuleGetWorkspaceSize(module.load().get(), &input, 1, &bytes));
  return error.empty() ? std::to_string(int64_t(bytes) - kBias) : error;
}

TEST(Expressions, RoundAsTheirNamesSay) {
  EXPECT_EQ(evaluate(-7, ExprOp::FloorDiv, 2), "-4");
  EXPECT_EQ(evaluate(7, ExprOp::FloorDiv, -2), "-4");
  EXPECT_EQ(evaluate(7, ExprOp::CeilDiv, 2), "4");
  EXPECT_EQ(evaluate(-7, ExprOp::CeilDiv, 2), "-3");
  EXPECT_EQ(evaluate(-7, ExprOp::Mod, 3), "2");
  EXPECT_EQ(evaluate(INT64_MIN, ExprOp::Mod, -1), "0");
  EXPECT_EQ(evaluate(-7, ExprOp::Min, 3), "-7");
  EXPECT_EQ(evaluate(-7, ExprOp::Max, 3), "3");
  EXPECT_EQ(evaluate(-7, ExprOp::ShiftLeft, 2), "-28");
  EXPECT_EQ(evaluate(-7, ExprOp::ShiftRight, 1), "-4");
}

TEST(Expressions, RefuseWhatHasNoValue) {
  EXPECT_THAT(evaluate(INT64_MAX, ExprOp::Add, 1), HasSubstr("overflows"));
  EXPECT_THAT(evaluate(INT64_MIN, ExprOp::Sub, 1), HasSubstr("overflows"));
  EXPECT_THAT(evaluate(INT64_MAX / 2, ExprOp::Mul, 3), HasSubstr("overflows"));
  EXPECT_THAT(evaluate(INT64_MIN, ExprOp::FloorDiv, -1),
              HasSubstr("overflows"));
  EXPECT_THAT(evaluate(1, ExprOp::ShiftLeft, 63), HasSubstr("overflows"));
  EXPECT_THAT(evaluate(1, ExprOp::ShiftRight, 64), HasSubstr("shifts by 64"));
  EXPECT_THAT(evaluate(1, ExprOp::Mod, 0), HasSubstr("divides by zero"));
}

TEST(Signature, InfersOutputsAndExplainsMismatches) {
  TestModule source;
  uint32_t n = source.addSymbol("n", 64, 2), three = source.constant(3);
  source.addTensor(Storage::Input, "x", ElementType::F32, 4, {n, three});
  source.addTensor(Storage::Input, "w", ElementType::F32, 4, {n});
  source.addTensor(Storage::Output, "y", ElementType::I16, 2, {three, n});
  ModulePtr module = source.load();
  EXPECT_EQ(wfModuleGetInput(module.get(), 0)->extents[0], WF_DYNAMIC);
  EXPECT_EQ(wfModuleGetOutput(module.get(), 0)->symbols[1], 0);

  int64_t shape[2], strides[2];
  DLTensor output{nullptr, {}, 0, {}, shape, strides, 0};
  auto infer = [&](std::vector<int64_t> x, int64_t w, uint8_t bits = 32,
                   size_t count = 2) {
    DLTensor inputs[] = {
        {nullptr, {}, int(x.size()), {kDLFloat, bits, 1}, x.data(), nullptr, 0},
        {nullptr, {}, 1, {kDLFloat, 32, 1}, &w, nullptr, 0}};
    return take(wfModuleInferOutputs(module.get(), inputs, count, &output, 1));
  };
  ASSERT_EQ(infer({8, 3}, 8), "");
  EXPECT_THAT(shape, testing::ElementsAre(3, 8));
  EXPECT_THAT(strides, testing::ElementsAre(8, 1));
  EXPECT_EQ(output.dtype.bits, 16);

  EXPECT_EQ(infer({8, 3}, 8, 32, 1),
            "the module has 2 inputs, but the call has 1");
  EXPECT_EQ(infer({8, 3}, 8, 64),
            "input 'x' has element type f64, expected f32");
  EXPECT_EQ(infer({8}, 8), "input 'x' has rank 1, expected 2");
  EXPECT_EQ(infer({8, 4}, 8), "input 'x' has shape [8, 4], expected [8, 3]");
  EXPECT_EQ(infer({66, 3}, 66),
            "input 'x' has n = 66 on axis 0, expected 0..64");
  EXPECT_EQ(infer({7, 3}, 7),
            "input 'x' has n = 7 on axis 0, expected a multiple of 2");
  EXPECT_EQ(infer({8, 3}, 6),
            "input 'w' has n = 6 on axis 0, expected 8 as in input 'x'");
}
