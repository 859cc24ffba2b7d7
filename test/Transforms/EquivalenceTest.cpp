//===- EquivalenceTest.cpp - Tensor passes keep what a graph computes -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "RandomGraph.h"

#include "warpfold/Dialect/WfOps.h"
#include "warpfold/Reference/Interpreter.h"
#include "warpfold/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/DebugStringHelper.h"
#include "mlir/Transforms/Passes.h"

#include <gtest/gtest.h>

#include <cstring>
#include <random>

using namespace mlir;
using namespace mlir::wf;
using namespace mlir::wf::test;

using Numbers = std::vector<float>;

static void inlineFusions(func::FuncOp graph) {
  IRRewriter rewriter(graph.getContext());
  for (auto fusion : llvm::make_early_inc_range(graph.getOps<FusionOp>())) {
    Operation *yield = &fusion.getBody()->back();
    rewriter.inlineBlockBefore(fusion.getBody(), fusion, fusion.getInputs());
    rewriter.replaceOp(fusion, yield->getOperands());
    rewriter.eraseOp(yield);
  }
}

/// Returns all the results in a row. Inputs are small multiples of a quarter,
/// so sums are exact in any order and no rounding moves an index.
static Numbers interpret(ModuleOp module, unsigned seed) {
  OwningOpRef<ModuleOp> copy = module.clone();
  func::FuncOp graph = *copy->getOps<func::FuncOp>().begin();
  inlineFusions(graph);

  std::mt19937 random(seed);
  std::vector<HostTensor> inputs;
  for (Type argument : graph.getArgumentTypes()) {
    auto type = cast<RankedTensorType>(argument);
    Numbers data(type.getNumElements());
    for (float &element : data)
      element = static_cast<float>(random() % 25) / 4 - 3;
    const auto *bytes = reinterpret_cast<const char *>(data.data());
    inputs.push_back({type, {bytes, bytes + data.size() * sizeof(float)}});
  }

  FailureOr<std::vector<HostTensor>> outputs = evaluate(graph, inputs);
  EXPECT_TRUE(succeeded(outputs));
  Numbers numbers;
  for (const HostTensor &output : outputs.value_or(std::vector<HostTensor>())) {
    size_t start = numbers.size();
    numbers.resize(start + output.type.getNumElements());
    std::memcpy(&numbers[start], output.bytes.data(), output.bytes.size());
  }
  return numbers;
}

using MakePass = std::unique_ptr<Pass> (*)();

static void checkPasses(const GraphOptions &options,
                        ArrayRef<MakePass> passes) {
  constexpr unsigned kGraphs = 300;
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<arith::ArithDialect, func::FuncDialect, WfDialect>();
  unsigned changed = 0;
  for (unsigned seed = 0; seed < kGraphs; ++seed) {
    std::mt19937 random(seed);
    OwningOpRef<ModuleOp> module = makeRandomGraph(context, random, options);
    std::string before = debugString(*module);
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + before);
    ASSERT_TRUE(succeeded(verify(*module)));
    Numbers expected = interpret(*module, seed);

    PassManager pm(&context);
    for (MakePass make : passes)
      pm.addNestedPass<func::FuncOp>(make());
    ASSERT_TRUE(succeeded(pm.run(*module)));
    std::string after = debugString(*module);
    changed += after != before;
    Numbers actual = interpret(*module, seed);
    ASSERT_EQ(actual.size(), expected.size());
    for (auto [got, wanted] : llvm::zip_equal(actual, expected))
      ASSERT_NEAR(got, wanted, 1e-5 * (1 + std::abs(wanted))) << after;
  }
  EXPECT_GT(changed, kGraphs / 4);
}

TEST(Equivalence, Canonicalize) { checkPasses({}, {createCanonicalizerPass}); }

TEST(Equivalence, CollapseOps) { checkPasses({}, {createCollapseLayoutPass}); }

TEST(Equivalence, CollapseFusions) {
  checkPasses({.fused = true}, {createCollapseLayoutPass});
}

TEST(Equivalence, ChooseLayouts) {
  checkPasses({.products = 0.2}, {createChooseLayoutsPass});
}

TEST(Equivalence, FoldConstants) {
  checkPasses({.constants = 0.7}, {createFoldConstantsPass});
}

TEST(Equivalence, FoldScales) {
  checkPasses({.products = 0.8}, {createFoldConstantsPass});
}

TEST(Equivalence, FoldScalesAfterLowering) {
  checkPasses({.products = 0.8},
              {createCanonicalizerPass, createChooseLayoutsPass,
               createConvToIm2colPass, createFoldConstantsPass, createCSEPass});
}
