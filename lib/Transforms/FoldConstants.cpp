//===- FoldConstants.cpp - Computes ops on constants ahead of time --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "warpfold/Dialect/WfOps.h"
#include "warpfold/Reference/Interpreter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::wf {
#define GEN_PASS_DEF_FOLDCONSTANTSPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

// Counts are `double`, because a product of two may overflow an integer.
static double countElements(Value tensor) {
  return static_cast<double>(
      cast<ShapedType>(tensor.getType()).getNumElements());
}

/// Returns a bound on the taps of one window.
static double countTaps(WindowAttr window, RankedTensorType image) {
  double taps = 1;
  for (const AxisWindow &along : window.getAxisWindows()) {
    int64_t inputs = image.getDimSize(along.axis);
    int64_t size = along.adaptive
                       ? inputs / std::max<int64_t>(*along.adaptive, 1) + 2
                       : along.size;
    taps *= static_cast<double>(std::min(size, inputs));
  }
  return taps;
}

/// Estimates the interpreter's work besides reading and writing the tensors.
/// Gives nothing for an op that does not fold.
static std::optional<double> countSteps(Operation *op) {
  return TypeSwitch<Operation *, std::optional<double>>(op)
      .Case<CastOp, TransposeOp, ReshapeOp, UnpoolOp, UnpoolGradOp, ResampleOp,
            ResampleGradOp, Im2colOp, Col2imOp>([](auto) { return 0; })
      .Case([](MapOp map) {
        auto size = map.getBody()->getOperations().size();
        return countElements(map) * static_cast<double>(size - 1);
      })
      .Case([](PoolOp pool) {
        return countElements(pool.getResult()) *
               countTaps(pool.getWindow(), pool.getInput().getType());
      })
      .Case([](PoolGradOp pool) {
        return countElements(pool.getGradient()) *
               countTaps(pool.getWindow(), pool.getType());
      })
      .Case([](ConvOp conv) {
        int64_t filters = conv.getType().getDimSize(conv.getLayout().find('c'));
        return countElements(conv) * countElements(conv.getFilter()) /
               static_cast<double>(std::max<int64_t>(filters, 1));
      })
      .Case([](MatmulOp matmul) {
        ArrayRef<int64_t> lhs = matmul.getLhs().getType().getShape();
        int64_t depth = lhs[lhs.size() - (matmul.getTransposeLhs() ? 2 : 1)];
        return countElements(matmul) * static_cast<double>(depth);
      })
      .Default(std::nullopt);
}

static bool shouldFold(Operation *op, int64_t maxSteps) {
  // A result may outgrow its operands up to here.
  constexpr double kSmallResult = 4096;

  auto isConstant = [](Value value) {
    return value.getDefiningOp<ConstantOp>() != nullptr;
  };
  auto isStatic = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && tensor.hasStaticShape();
  };
  if (!llvm::all_of(op->getOperands(), isConstant) ||
      !llvm::all_of(op->getResultTypes(), isStatic))
    return false;
  std::optional<double> steps = countSteps(op);
  if (!steps)
    return false;

  double read = 0;
  for (Value operand : op->getOperands())
    read += countElements(operand);
  double written = countElements(op->getResult(0));
  return written <= std::max(read, kSmallResult) &&
         std::max({read, written, *steps}) <=
             static_cast<double>(std::min(maxSteps, kMaxInterpretedElements));
}

static LogicalResult fold(Operation *op) {
  FailureOr<SmallVector<ElementsAttr>> values = evaluateOnConstants(op);
  if (failed(values))
    return failure();
  OpBuilder builder(op);
  for (auto [result, value] : llvm::zip_equal(op->getResults(), *values))
    if (!result.use_empty())
      result.replaceAllUsesWith(
          ConstantOp::create(builder, op->getLoc(), value));

  SetVector<Value> operands(op->operand_begin(), op->operand_end());
  op->erase();
  for (Value operand : operands)
    if (operand.use_empty())
      operand.getDefiningOp()->erase();
  return success();
}

namespace {
struct FoldConstantsPass : wf::impl::FoldConstantsPassBase<FoldConstantsPass> {
  using Base::Base;

  void runOnOperation() override {
    for (Operation &op : llvm::make_early_inc_range(getOperation().getOps()))
      if (shouldFold(&op, maxSteps) && failed(fold(&op)))
        return signalPassFailure();
  }
};
} // namespace
