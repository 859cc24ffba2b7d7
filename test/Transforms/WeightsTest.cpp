//===- WeightsTest.cpp - Folding constants of real size -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Dialect/WfOps.h"
#include "warpfold/Reference/Interpreter.h"
#include "warpfold/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>

#include <random>

using namespace mlir;
using namespace mlir::wf;

namespace {
class Weights : public testing::Test {
protected:
  Weights() { context.loadDialect<func::FuncDialect, WfDialect>(); }

  /// Folds `ops`, which make `%y` of type `result` from `%w`, with the
  /// interpreter turned off, and compares with what the interpreter gives.
  void check(StringRef element, StringRef ops, StringRef result);

  MLIRContext context{MLIRContext::Threading::DISABLED};
};
} // namespace

void Weights::check(StringRef element, StringRef ops, StringRef result) {
  SCOPED_TRACE((element + ": " + ops).str());
  // The bits are random, so they cover subnormals, infinities and NaNs.
  int bytes = std::stoi(element.drop_until(llvm::isDigit).str()) / 8;
  std::vector<uint8_t> data(size_t{37} * 5 * 61 * bytes);
  std::ranges::generate(data, std::mt19937(bytes));
  std::string source = llvm::formatv(
      R"(!w = tensor<37x5x61x{0}>
         !y = tensor<{1}>
         func.func @main() -> !y {{
           %w = wf.constant dense_resource<w> : !w
           %y = {2} : (!w) -> !y
           return %y : !y
         }
         {{-# dialect_resources: {{builtin: {{w: "0x08000000{3}"}} #-})",
      element, result, ops, llvm::toHex(data));
  auto module = parseSourceString<ModuleOp>(source, &context);
  ASSERT_TRUE(module);
  auto graph = cast<func::FuncOp>(module->getBody()->front());
  auto original = cast<DenseResourceElementsAttr>(
      cast<ConstantOp>(graph.front().front()).getValue());
  auto expected = evaluate(graph, {}).value_or(std::vector<HostTensor>());

  PassManager pm(&context);
  pm.addNestedPass<func::FuncOp>(createFoldConstantsPass({.maxSteps = 0}));
  ASSERT_TRUE(succeeded(pm.run(*module)));
  EXPECT_EQ(graph.front().getOperations().size(), 2U);
  EXPECT_TRUE(original.getData().empty());
  auto actual = evaluate(graph, {}).value_or(std::vector<HostTensor>());
  ASSERT_EQ(actual.size() + expected.size(), 2U);

  auto read = [](const HostTensor &tensor) {
    return DenseElementsAttr::getFromRawBuffer(tensor.type, tensor.bytes);
  };
  if (!isa<FloatType>(actual[0].type.getElementType())) {
    EXPECT_EQ(actual[0].bytes, expected[0].bytes);
    return;
  }
  for (auto [got, wanted] :
       llvm::zip_equal(read(actual[0]).getValues<APFloat>(),
                       read(expected[0]).getValues<APFloat>()))
    ASSERT_TRUE(wanted.isNaN() ? got.isNaN() : got.bitwiseIsEqual(wanted));
}

TEST_F(Weights, Move) {
  for (std::string element : {"i8", "i16", "i32", "i64"}) {
    check(element, "wf.transpose %w [2, 0, 1]", "61x37x5x" + element);
    check(element,
          "wf.slice %w {starts = array<i64: 36, 1, 0>, "
          "steps = array<i64: -1, 1, 2>}",
          "37x4x31x" + element);
  }
}

TEST_F(Weights, Cast) {
  for (std::string from : {"i8", "ui8", "f16", "bf16", "f32", "f64"})
    for (std::string to : {"f16", "bf16", "f32", "f64"})
      if (from != to)
        check(from, "wf.cast %w", "37x5x61x" + to);
}
