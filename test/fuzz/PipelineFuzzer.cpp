//===- PipelineFuzzer.cpp - Fuzzes the compiler on valid graphs -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The input's bytes are the choices that make a graph. It must compile, and on
// the host its results must be those of the reference interpreter.

#include "Fuzzer.h"

#include "test/Transforms/RandomGraph.h"
#include "warpfold-c/Runtime.h"
#include "warpfold/Compiler.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <random>

using namespace warpfold;
using test::expect;

using Numbers = std::vector<float>;

static void require(WfError *error, const std::string &story) {
  expect(!error, error ? story + wfErrorGetMessage(error) : "");
}

static Numbers allocate(const WfTensorInfo &info) {
  return Numbers(std::reduce(info.extents, info.extents + info.rank, int64_t{1},
                             std::multiplies()),
                 NAN);
}

static DLTensor view(Numbers &numbers, const WfTensorInfo &info) {
  return {numbers.data(),
          {kDLCPU, 0},
          info.rank,
          info.dtype,
          const_cast<int64_t *>(info.extents),
          nullptr,
          0};
}

static void compare(const Numbers &actual, const float *expected,
                    const std::string &story) {
  // A sum that cancels is only as exact as its terms.
  float largest = 1;
  for (size_t i = 0; i < actual.size(); ++i)
    largest = std::max(largest, std::abs(expected[i]));
  for (size_t i = 0; i < actual.size(); ++i)
    if (actual[i] != expected[i] &&
        !(std::abs(actual[i] - expected[i]) <= 1e-4F * largest))
      expect(false, story + "element " + std::to_string(i) + " is " +
                        std::to_string(actual[i]) + ", expected " +
                        std::to_string(expected[i]));
}

static void check(std::string_view file, const std::string &source,
                  const std::string &story) {
  WfModule *module;
  require(wfModuleLoadMemory(file.data(), file.size(), &module), story);
  std::vector<Numbers> given(wfModuleGetNumInputs(module));
  std::vector<Numbers> results(wfModuleGetNumOutputs(module));
  std::vector<DLTensor> inputs, outputs;
  std::minstd_rand random;
  for (size_t i = 0; const auto *info = wfModuleGetInput(module, i); ++i) {
    inputs.push_back(view(given[i] = allocate(*info), *info));
    // Sums of quarters are exact in any order, so no rounding moves an index.
    for (float &element : given[i])
      element = static_cast<float>(random() % 25) / 4 - 3;
  }
  for (size_t i = 0; const auto *info = wfModuleGetOutput(module, i); ++i)
    outputs.push_back(view(results[i] = allocate(*info), *info));

  WfContext *context;
  require(wfContextCreate(module, 0, &context), story);
  require(wfContextRun(context, inputs.data(), inputs.size(), outputs.data(),
                       outputs.size(), nullptr),
          story);
  Result reference = evaluate(source, inputs);
  expect(bool(reference), story + reference.getError());
  for (size_t i = 0; i < results.size(); ++i)
    compare(results[i], static_cast<float *>(reference.getTensors()[i].data),
            story + "output " + std::to_string(i) + ": ");
  wfContextDestroy(context);
  wfModuleDestroy(module);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::minstd_rand afterTheEnd;
  auto choose = [&, end = data + size]() -> uint32_t {
    return data < end ? *data++ : afterTheEnd();
  };
  auto pick = [&]<typename T>(std::initializer_list<T> choices) {
    return std::data(choices)[choose() % choices.size()];
  };

  std::string target = pick({"host", "host", "sm_80", "sm_90a"});
  bool canRun = target == "host";
  Options options = {{"target", target},
                     {"emit", canRun ? "module" : "ptx"},
                     {"allow-tf32", canRun ? "off" : pick({"on", "off"})},
                     {"fusion", pick({"on", "on", "on", "off"})}};
  std::string candidate = std::to_string(choose() % 2 ? 0 : choose() % 32);
  setenv("WARPFOLD_SCHEDULE_CANDIDATE", candidate.c_str(), /*replace=*/1);
  std::string source = mlir::wf::test::printRandomGraph(
      choose, {.constants = pick({0.2, 0.0, 0.6}),
               .products = pick({0.1, 0.5}),
               .maxExtent = pick({3, 9, 70}),
               .maxElements = 5000});

  std::string story = source + "\n// WARPFOLD_SCHEDULE_CANDIDATE=" + candidate;
  for (const auto &[name, value] : options)
    story += " " + name + "=" + value;
  story += "\n";
  // A crash leaves no chance to print it.
  if (std::getenv("WARPFOLD_FUZZ_PRINT"))
    std::fputs(story.c_str(), stderr);

  Result compiled = compile(source, options);
  expect(bool(compiled), story + compiled.getError());
  if (canRun)
    check(compiled.getData(), source, story);
  return 0;
}
