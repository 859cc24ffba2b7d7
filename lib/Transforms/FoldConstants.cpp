//===- FoldConstants.cpp - Computes ops on constants ahead of time --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "ConstantPool.h"
#include "Utils.h"

#include "warpfold/Dialect/Graph.h"
#include "warpfold/Reference/Interpreter.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::wf {
#define GEN_PASS_DEF_FOLDCONSTANTSPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

bool wf::followsFromConstants(Value tensor, int depth) {
  Operation *op = tensor.getDefiningOp();
  auto type = cast<ShapedType>(tensor.getType());
  if (!op || isa<ConstantOp>(op))
    return op;
  return depth > 0 && type.hasStaticShape() &&
         type.getNumElements() <= kMaxInterpretedElements &&
         isa<CastOp, DequantizeOp, MapOp, QuantizeOp, ReduceOp, ReshapeOp,
             TransposeOp>(op) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return followsFromConstants(operand, depth - 1);
         });
}

//===----------------------------------------------------------------------===//
// Folding by the interpreter
//===----------------------------------------------------------------------===//

// Counts are `double`, because a product of two may overflow an integer.
static double countStatic(Value tensor) {
  return static_cast<double>(llvm::product_of(getShape(tensor)));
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
  // What is generated or broadcast is cheaper to compute than to store.
  if (!isa<TensorOpInterface>(op) || op->hasTrait<Internal>() ||
      fusesAs<FusionKind::Generator, FusionKind::View>(op))
    return std::nullopt;
  return TypeSwitch<Operation *, double>(op)
      .Case([](MapOp map) {
        auto size = map.getBody()->getOperations().size();
        return countStatic(map) * static_cast<double>(size - 1);
      })
      .Case([](PoolOp pool) {
        return countStatic(pool.getResult()) *
               countTaps(pool.getWindow(), pool.getInput().getType());
      })
      .Case([](PoolGradOp pool) {
        return countStatic(pool.getGradient()) *
               countTaps(pool.getWindow(), pool.getType());
      })
      .Case([](ContractionOpInterface product) {
        AffineExpr count = product.getProductShape().countProducts();
        return double(getRange(count, getSymbols(product)).max);
      })
      .Default(0.0);
}

/// Past its operands' size times this factor, a result must be small.
static constexpr double kMaxGrowth = 2;

static bool shouldInterpret(Operation *op, int64_t maxSteps) {
  constexpr double kSmallResult = 4096;

  std::optional<double> steps = countSteps(op);
  if (!steps)
    return false;
  double read = 0, stored = 0;
  for (Value operand : op->getOperands()) {
    bool isSplat = operand.getDefiningOp<ConstantOp>().getValue().isSplat();
    if (isSplat && isa<PadOp>(op))
      return false;
    read += countStatic(operand);
    stored += isSplat ? 1 : countStatic(operand);
  }
  double written = countStatic(op->getResult(0));
  // Quantized weights stay bytes.
  if (isa<DequantizeOp, MapOp>(op) && op->getNumOperands() != 0 &&
      holdsBytes(op->getOperand(0)) && !holdsBytes(op->getResult(0)))
    stored = 0;
  return written <= std::max(stored * kMaxGrowth, kSmallResult) &&
         std::max({read, written, *steps}) <=
             static_cast<double>(std::min(maxSteps, kMaxInterpretedElements));
}

//===----------------------------------------------------------------------===//
// Folding weights of any size
//===----------------------------------------------------------------------===//

static bool addsFewZeros(PadOp op) {
  // A filter's one channel may have to fill a vector.
  int64_t lanes = kVectorBytes / getElementBytes(getElementTypeOrSelf(op));
  auto growth = double(std::max<int64_t>(lanes, 8));
  return op.getMode() == PadMode::Constant && !op.getValue() &&
         !op.getInterior() &&
         !op.getInput().getDefiningOp<ConstantOp>().getValue().isSplat() &&
         countStatic(op) <= growth * countStatic(op.getInput());
}

/// Some of the parts may be splats.
static std::optional<AsmResourceBlob> concatenate(ConcatOp op) {
  auto parts = llvm::map_to_vector(op.getInputs(), [](Value input) {
    return input.getDefiningOp<ConstantOp>();
  });
  Type element = op.getType().getElementType();
  double stored = 0;
  for (ConstantOp part : parts)
    stored += ConstantPool::getBytes(part) ? countStatic(part) : 0;
  if (element.isInteger(1) || stored == 0 ||
      countStatic(op) > kMaxGrowth * stored)
    return std::nullopt;

  AsmResourceBlob result = ConstantPool::allocate(op.getType());
  SmallVector<int64_t> dense = computeStrides(op.getType().getShape());
  char *next = result.getMutableData().data();
  for (ConstantOp part : parts) {
    if (isEmpty(part))
      continue;
    ArrayRef<int64_t> shape = part.getType().getShape();
    if (std::optional<ArrayRef<char>> bytes = ConstantPool::getBytes(part))
      copyStrided(part.getType(), bytes->data(), computeStrides(shape), next,
                  dense);
    else
      copyStrided(part.getType(),
                  cast<DenseElementsAttr>(part.getValue()).getRawData().data(),
                  SmallVector<int64_t>(shape.size()), next, dense);
    next +=
        shape[op.getAxis()] * dense[op.getAxis()] * getElementBytes(element);
  }
  return result;
}

/// Returns the bytes of the result of an op that has a fast loop.
static std::optional<AsmResourceBlob> computeDirectly(Operation *op) {
  if (auto concat = dyn_cast<ConcatOp>(op))
    return concatenate(concat);
  auto source = op->getOperand(0).getDefiningOp<ConstantOp>();
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  Type from = source.getType().getElementType(), to = type.getElementType();
  std::optional<ArrayRef<char>> bytes = ConstantPool::getBytes(source);
  if (!bytes || type.getNumElements() == 0 ||
      (isa<CastOp>(op) && !canConvertWeights(from, to)))
    return std::nullopt;

  AsmResourceBlob result = ConstantPool::allocate(type);
  SmallVector<int64_t> strides = computeStrides(source.getType().getShape());
  SmallVector<int64_t> dense = computeStrides(type.getShape());
  MutableArrayRef<char> data = result.getMutableData();
  if (auto transpose = dyn_cast<TransposeOp>(op)) {
    copyStrided(type, bytes->data(),
                applyPermutation(strides, transpose.getPermutation()),
                data.data(), dense);
  } else if (auto pad = dyn_cast<PadOp>(op)) {
    std::memset(data.data(), 0, data.size());
    int64_t start = linearize(pad.getBegin(), dense);
    copyStrided(source.getType(), bytes->data(), strides,
                data.data() + start * getElementBytes(to), dense);
  } else if (auto slice = dyn_cast<SliceOp>(op)) {
    int64_t start = linearize(slice.getStarts(), strides);
    for (auto [stride, step, extent] :
         llvm::zip_equal(strides, slice.getSteps(), type.getShape()))
      stride *= extent == 1 ? 0 : step;
    copyStrided(type, bytes->data() + start * getElementBytes(to), strides,
                data.data(), dense);
  } else {
    convertWeights(*bytes, from, to, data);
  }
  return result;
}

static Value foldDirectly(Operation *op, ConstantPool &pool) {
  auto pad = dyn_cast<PadOp>(op);
  if (pad ? !addsFewZeros(pad)
          : !isa<CastOp, ConcatOp, ReshapeOp, SliceOp, TransposeOp>(op))
    return {};
  OpBuilder builder(op);
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    return pool.create(
        builder, op->getLoc(),
        reshapeElements(
            reshape.getInput().getDefiningOp<ConstantOp>().getValue(), type));
  if (std::optional<AsmResourceBlob> bytes = computeDirectly(op))
    return pool.create(builder, op->getLoc(), type, std::move(*bytes));
  return {};
}

//===----------------------------------------------------------------------===//
// The pass
//===----------------------------------------------------------------------===//

static bool dependsOnlyOnConstants(Operation *op) {
  auto isConstant = [](Value value) {
    return value.getDefiningOp<ConstantOp>() != nullptr;
  };
  auto isStatic = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && tensor.hasStaticShape();
  };
  return llvm::all_of(op->getOperands(), isConstant) &&
         llvm::all_of(op->getResultTypes(), isStatic);
}

static LogicalResult fold(Operation *op, ConstantPool &pool, int64_t maxSteps) {
  if (Value folded = foldDirectly(op, pool)) {
    op->getResult(0).replaceAllUsesWith(folded);
  } else if (shouldInterpret(op, maxSteps)) {
    FailureOr<SmallVector<ElementsAttr>> values = evaluateOnConstants(op);
    if (failed(values))
      return failure();
    OpBuilder builder(op);
    for (auto [result, value] : llvm::zip_equal(op->getResults(), *values))
      if (!result.use_empty())
        result.replaceAllUsesWith(pool.create(builder, op->getLoc(), value));
  } else {
    return success();
  }

  SetVector<Value> operands(op->operand_begin(), op->operand_end());
  op->erase();
  for (Value operand : operands)
    pool.eraseIfDead(operand);
  return success();
}

static void dropPassedChecks(func::FuncOp graph, ConstantPool &pool) {
  Operation &end = graph.front().back();
  for (unsigned i = graph.getNumResults(); i-- > 0;) {
    Value tensor = end.getOperand(i);
    if (!graph.getResultAttr(i, kCheckAttr) || !matchPattern(tensor, m_One()))
      continue;
    end.eraseOperand(i);
    (void)graph.eraseResult(i);
    pool.eraseIfDead(tensor);
  }
}

namespace {
struct FoldConstantsPass : wf::impl::FoldConstantsPassBase<FoldConstantsPass> {
  using Base::Base;

  void runOnOperation() override {
    ConstantPool pool;
    if (failed(pool.adopt(getOperation())))
      return signalPassFailure();
    for (Operation &op : llvm::make_early_inc_range(getOperation().getOps()))
      if (dependsOnlyOnConstants(&op) && failed(fold(&op, pool, maxSteps)))
        return signalPassFailure();

    dropPassedChecks(getOperation(), pool);

    if (!foldsScales)
      return;
    for (Operation *product :
         llvm::to_vector(getOperation().getOps<ContractionOpInterface>()))
      foldScales(product, pool);
  }
};
} // namespace
