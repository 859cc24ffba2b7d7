//===- FindChains.cpp - Finds products that feed products -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "ChainMatch.h"
#include "warpfold/Dialect/Graph.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

namespace mlir::wf {
#define GEN_PASS_DEF_FINDCHAINSPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

// These bound the code of a kernel, and its registers.
static constexpr size_t kMaxScoreOps = 48, kMaxProducts = 2;

static bool isNarrow(AffineExpr extent) {
  auto constant = dyn_cast<AffineConstantExpr>(extent);
  return constant && constant.getValue() <= kMaxChainWidth;
}

/// A right factor with no batch is a layer's weights.
static bool isChainable(MatmulOp op, bool isLayer) {
  Type element = getElementTypeOrSelf(op);
  if (op.getWidens() || isEmpty(op) || isEmpty(op.getRhs()))
    return false;
  if (isLayer)
    return isa<Float16Type, BFloat16Type>(element) &&
           getRank(op.getRhs()) == 2 &&
           op.getRhs().getType().hasStaticShape() && !op.getTransposeLhs() &&
           op.getBeta().isExactlyValue(1);
  return isa<Float16Type, BFloat16Type, Float32Type>(element) &&
         !op.getAddend() && getRank(op.getRhs()) > 2;
}

/// Two plain products are faster, unless their hidden layer is most of their
/// traffic and a block can keep whole rows of the result in registers.
static bool gainsFromChain(MatmulOp first, MatmulOp second) {
  constexpr int64_t kMaxWidth = 192, kRowsPerTile = 128, kVector = 8;
  int64_t depth = getShape(first.getLhs()).back(),
          hidden = getShape(first).back(), columns = getShape(second).back();
  int64_t rows =
      llvm::product_of(getTypicalShape(second.getType(), getSymbols(second))) /
      columns;
  return std::max(depth, columns) <= kMaxWidth && hidden >= depth + columns &&
         std::gcd(depth, std::gcd(hidden, columns)) % kVector == 0 &&
         rows >= kRowsPerTile * getDevice(first).multiprocessors;
}

static bool canStart(Operation *op, bool isLayer) {
  auto product = dyn_cast_if_present<MatmulOp>(op);
  if (!product || !isChainable(product, isLayer))
    return false;
  ProductShape shape = product.getProductShape();
  return isNarrow(shape.depth) && shape.columns != 1 &&
         std::isnormal(float(product.getAlpha().convertToDouble())) &&
         getRange(shape.columns, getSymbols(op)).min > 0;
}

static bool canEnd(OpOperand &use, bool isLayer) {
  auto product = dyn_cast<MatmulOp>(use.getOwner());
  return product && use.getOperandNumber() == 0 &&
         isChainable(product, isLayer) && !product.getTransposeLhs() &&
         product.getAlpha().isExactlyValue(1) &&
         isNarrow(product.getProductShape().columns) &&
         ArrayRef(getExtents(product)).drop_back() ==
             ArrayRef(getExtents(use.get())).drop_back();
}

bool ChainMatch::keepsMatrices(Operation *op, Value operand) const {
  Extents from = getExtents(operand), to = getExtents(op->getResult(0));
  size_t axes = hasLayers ? 1 : 2;
  if (isa<ReshapeOp>(op))
    return to.size() >= 2 &&
           ArrayRef(from).take_back(axes) == ArrayRef(to).take_back(axes);
  // The bits of a 16-bit float are not those of the wider one that replaces it.
  auto map = dyn_cast<MapOp>(op);
  return isElementwise(op) && from == to &&
         (!map || map.getOps<arith::BitcastOp>().empty());
}

static bool sumsOuterBatch(ReduceOp op) {
  ArrayRef<int64_t> axes = op.getAxes(), shape = getShape(op.getInput());
  if (op.getKind() != ReduceKind::Sum || axes.empty() ||
      !isa<Float16Type, BFloat16Type, Float32Type>(getElementTypeOrSelf(op)))
    return false;
  int64_t last = *llvm::max_element(axes);
  return last < std::ssize(shape) - 2 &&
         llvm::all_of(
             llvm::seq(last),
             [&](int64_t axis) {
               return shape[axis] == 1 || llvm::is_contained(axes, axis);
             });
}

namespace {
class Matcher {
public:
  explicit Matcher(bool hasLayers) { match.hasLayers = hasLayers; }
  std::optional<ChainMatch> run(MatmulOp first);

private:
  void addUser(OpOperand &use);
  bool addFirstProduct(Value tensor, unsigned reach);
  bool isWholeSoftmax();

  ChainMatch match;
};
} // namespace

void Matcher::addUser(OpOperand &use) {
  Operation *user = use.getOwner();
  ArrayRef<int64_t> axes;
  auto softmax = dyn_cast<SoftmaxOp>(user);
  auto reduce = dyn_cast<ReduceOp>(user);
  if (softmax && !softmax.getLog() && !match.softmax &&
      !getElementTypeOrSelf(softmax).isF64())
    axes = softmax.getAxes();
  else if (reduce && reduce.getKind() == ReduceKind::Max)
    axes = reduce.getAxes();
  bool isAlongRows = axes == ArrayRef{getRank(use.get()) - 1};

  if (isAlongRows && reduce) {
    match.maxima.insert(user);
  } else if (isAlongRows) {
    match.scores.insert(match.softmax = softmax);
  } else if (reduce && !match.total && sumsOuterBatch(reduce)) {
    match.total = reduce;
  } else if (canEnd(use, match.hasLayers)) {
    match.seconds.insert(user);
  } else if (user->getNumResults() == 1 &&
             match.keepsMatrices(user, use.get())) {
    if (match.scores.insert(user))
      for (Value other : user->getOperands())
        if (match.keepsMatrices(user, other))
          addFirstProduct(other, /*reach=*/4);
  } else {
    match.stored.insert(use.get());
  }
}

/// Adds the product that gives further scores, such as their gradient.
bool Matcher::addFirstProduct(Value tensor, unsigned reach) {
  Operation *op = tensor.getDefiningOp();
  if (!op || reach == 0 || match.scores.contains(op))
    return false;
  if (canStart(op, match.hasLayers))
    return size_t(llvm::count_if(match.scores, llvm::IsaPred<MatmulOp>)) <
               kMaxProducts &&
           match.scores.insert(op);
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    return match.keepsMatrices(op, operand) &&
           addFirstProduct(operand, reach - 1);
  });
}

/// A row's sum is known only at its end, so nothing but one product may take
/// the probabilities.
bool Matcher::isWholeSoftmax() {
  if (match.seconds.size() != 1 || !match.stored.empty() || match.total)
    return false;
  Value result = match.softmax;
  for (Operation *op : match.maxima)
    if (op->getOperand(0) != result &&
        op->getOperand(0) != match.softmax.getInput())
      return false;
  Value factor = match.seconds.front()->getOperand(0);
  while (factor != result) {
    Operation *op = factor.getDefiningOp();
    if (!factor.hasOneUse() || !isa<CastOp, ReshapeOp>(op) ||
        getElementTypeOrSelf(factor).isInteger())
      return false;
    factor = op->getOperand(0);
  }
  return llvm::count_if(result.getUsers(), [&](Operation *user) {
           return !match.maxima.contains(user);
         }) == 1;
}

std::optional<ChainMatch> Matcher::run(MatmulOp first) {
  match.scores.insert(first);
  for (size_t i = 0; i < match.scores.size(); ++i) {
    if (i == kMaxScoreOps)
      return std::nullopt;
    for (OpOperand &use : match.scores[i]->getUses())
      addUser(use);
  }
  if (match.seconds.empty() || match.seconds.size() > kMaxProducts)
    return std::nullopt;
  if (match.hasLayers &&
      (match.softmax || match.total || !match.stored.empty() ||
       match.seconds.size() != 1 ||
       !gainsFromChain(first, cast<MatmulOp>(match.seconds.front()))))
    return std::nullopt;
  // Only the results of layers can be tested for overflow.
  if (match.softmax ? !isWholeSoftmax()
                    : !match.maxima.empty() ||
                          (!match.hasLayers &&
                           first->getParentOp()->hasAttr(kCheckOverflowAttr)))
    return std::nullopt;
  return match;
}

namespace {
struct FindChainsPass : wf::impl::FindChainsPassBase<FindChainsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(verifyGraph(getOperation())))
      return signalPassFailure();
    Block &body = getOperation().front();
    // The ops that a fusion replaces stay until the end, with no users.
    DenseSet<Operation *> replaced;
    for (MatmulOp op : llvm::to_vector(body.getOps<MatmulOp>())) {
      if (replaced.contains(op) || !canStart(op, findsLayers))
        continue;
      std::optional<ChainMatch> match = Matcher(findsLayers).run(op);
      auto isReplaced = [&](Operation *each) {
        return replaced.contains(each);
      };
      if (!match || llvm::any_of(match->scores, isReplaced) ||
          llvm::any_of(match->seconds, isReplaced) ||
          failed(outlineChain(*match)))
        continue;
      replaced.insert_range(match->scores);
      replaced.insert_range(match->seconds);
    }
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
      if (!replaced.empty() && isOpTriviallyDead(&op))
        op.erase();
  }
};
} // namespace
