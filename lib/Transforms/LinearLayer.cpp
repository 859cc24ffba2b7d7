//===- LinearLayer.cpp - A matmul that treats all its rows alike ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LinearLayer.h"

#include "Utils.h"

#include "warpfold/Dialect/Graph.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::wf;

/// Says whether `op` only multiplies or divides `tensor` by single numbers.
static bool scales(Operation *op, Value tensor) {
  auto map = dyn_cast<MapOp>(op);
  auto isFactor = [&](Value input) {
    return input == tensor || llvm::count(getShape(input), 1) == getRank(input);
  };
  return map && llvm::all_of(map.getInputs(), isFactor) &&
         llvm::all_of(
             map.getBody()->without_terminator(),
             llvm::IsaPred<arith::ConstantOp, arith::DivFOp, arith::ExtFOp,
                           arith::MulFOp, arith::TruncFOp>);
}

/// Says whether `op` does the same to each row of `rows`.
static bool treatsRowsAlike(Operation *op, Value rows) {
  if (!isa<ReshapeOp>(op) && !isElementwise(op))
    return false;
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  return !shape.empty() && shape.back() == getShape(rows).back() &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           ArrayRef<int64_t> own = getShape(operand);
           return operand == rows || own.empty() ||
                  llvm::count(own.drop_back(), 1) == std::ssize(own) - 1;
         });
}

std::optional<LinearLayer> LinearLayer::match(MatmulOp op) {
  if (op.getTransposeLhs() || op.getAddend() || getRank(op.getRhs()) != 2 ||
      !op.getRhs().getType().hasStaticShape() || isEmpty(op.getLhs()) ||
      isEmpty(op))
    return std::nullopt;
  LinearLayer layer;
  layer.product = op;
  layer.ops = {op};
  // A scaling is left to the reader, since it would tell Q's layer from K's.
  for (Value end = op; end.hasOneUse(); end = layer.getResult()) {
    Operation *user = *end.user_begin();
    if (!treatsRowsAlike(user, end) || scales(user, end))
      break;
    layer.ops.push_back(user);
  }
  return layer;
}

SmallVector<Operation *> LinearLayer::getSteps() const {
  return llvm::filter_to_vector(ops, isElementwise);
}

/// Returns the number of the operand by which the product reaches `step`.
static unsigned findRows(Operation *step, ArrayRef<Operation *> ops) {
  Operation *before = *std::prev(llvm::find(ops, step));
  return before->use_begin()->getOperandNumber();
}

SmallVector<Value> LinearLayer::getParameters() const {
  SmallVector<Value> parameters = {getProduct().getRhs()};
  for (Operation *step : getSteps())
    for (OpOperand &operand : step->getOpOperands())
      if (operand.getOperandNumber() != findRows(step, ops))
        parameters.push_back(operand.get());
  return parameters;
}

bool LinearLayer::hasSameSteps(const LinearLayer &other) const {
  auto areAlike = [&](Operation *own, Operation *theirs) {
    return own->getName() == theirs->getName() &&
           getElementTypeOrSelf(own->getResult(0)) ==
               getElementTypeOrSelf(theirs->getResult(0)) &&
           findRows(own, ops) == findRows(theirs, other.ops) &&
           haveSameRegions(own, theirs);
  };
  // A map's body does not tell signed elements from unsigned ones.
  auto haveSameElements = [](Value own, Value theirs) {
    return getElementTypeOrSelf(own) == getElementTypeOrSelf(theirs);
  };
  return product->getAttrDictionary() == other.product->getAttrDictionary() &&
         llvm::equal(getSteps(), other.getSteps(), areAlike) &&
         llvm::equal(getParameters(), other.getParameters(), haveSameElements);
}

Value LinearLayer::apply(ImplicitLocOpBuilder &builder, Value input,
                         ValueRange parameters) const {
  Extents extents = getExtents(input);
  AffineExpr depth = extents.pop_back_val();
  AffineExpr rows = multiplyExtents(builder.getContext(), extents);
  auto next = parameters.begin();
  Value weights = *next++;
  AffineExpr columns =
      getExtent(weights, getProduct().getTransposeRhs() ? 0 : 1);
  auto copy = [&](Operation *op, ValueRange operands) {
    Operation *clone = builder.clone(*op);
    clone->setOperands(operands);
    Value result = clone->getResult(0);
    result.setType(
        getTensorType({rows, columns}, getElementTypeOrSelf(result)));
    return result;
  };

  Value result =
      copy(product, {reshape(builder, input, {rows, depth}), weights});
  for (Operation *step : getSteps()) {
    SmallVector<Value> operands;
    for (unsigned i : llvm::seq(step->getNumOperands())) {
      if (i == findRows(step, ops)) {
        operands.push_back(result);
        continue;
      }
      Value parameter = *next++;
      operands.push_back(reshape(builder, parameter,
                                 ArrayRef(getExtents(parameter)).take_back(1)));
    }
    result = copy(step, operands);
  }
  return result;
}

void LinearLayer::erase() {
  for (Operation *op : llvm::reverse(ops))
    op->erase();
}

bool wf::isBatchedProduct(Operation *op) {
  auto matmul = dyn_cast_if_present<MatmulOp>(op);
  return matmul && getRank(matmul.getLhs()) > 2 && getRank(matmul.getRhs()) > 2;
}

bool wf::feedsBatchedProducts(Value tensor) {
  SmallVector<Value> pending = {tensor};
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    if (value.use_empty())
      return false;
    for (Operation *user : value.getUsers()) {
      if (isBatchedProduct(user))
        continue;
      bool isView = isa<CastOp, SliceOp, TransposeOp>(user) ||
                    fusesAs<FusionKind::View>(user);
      // A value that a scaling reads twice is squared.
      if (!isView && !(scales(user, value) &&
                       llvm::count(user->getOperands(), value) == 1))
        return false;
      pending.push_back(user->getResult(0));
    }
  }
  return true;
}
