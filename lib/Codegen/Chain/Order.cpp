//===- Order.cpp - How a chain of bytes orders its weights ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Chain/Order.h"

#include "Passes/Fusions.h"

using namespace mlir;
using namespace mlir::wf;

static constexpr int64_t kThreads = 4, kRun = kByteChainUnit / kThreads;

Index wf::findColumn(Order order, Index position) {
  if (order == Order::Plain)
    return position;
  auto share = int64_t(order);
  Index shares = floorDiv(position, share), rounds = floorDiv(shares, kThreads);
  return floorDiv(rounds, kRun / share) * kByteChainUnit +
         mod(shares, kThreads) * kRun + mod(rounds, kRun / share) * share +
         mod(position, share);
}

/// Brings the first or the last axis of `weights` into `order`, or `back`.
static Value reorder(ImplicitLocOpBuilder &builder, Value weights, Order order,
                     bool back) {
  auto type = cast<RankedTensorType>(weights.getType());
  auto share = int64_t(order);
  int64_t inner =
      order == Order::Sums ? type.getNumElements() / type.getDimSize(0) : 1;
  SmallVector<int64_t> parts = {type.getNumElements() / inner / kByteChainUnit,
                                kThreads, kRun / share, share, inner};
  if (back)
    std::swap(parts[1], parts[2]);
  Value split = ReshapeOp::create(builder, type.clone(parts), weights);
  return ReshapeOp::create(
      builder, type,
      TransposeOp::create(builder, split, ArrayRef<int64_t>{0, 2, 1, 3, 4}));
}

/// Returns what `fusion` is passed as the weights of `product`, if that is a
/// constant.
static Value findConstantWeights(FusionOp fusion, Operation *product) {
  Value outer = getOuter(fusion, skipReshapes(product->getOperand(1)));
  return outer && skipReshapes(outer).getDefiningOp<ConstantOp>() ? outer
                                                                  : Value();
}

bool wf::mustGatherWeights(FusionOp fusion) {
  std::optional<Chain> chain = Chain::get(fusion);
  return chain && chain->hasBytes() &&
         llvm::any_of(
             fusion.getOps<ContractionOpInterface>(),
             [&](Operation *op) { return !findConstantWeights(fusion, op); });
}

bool wf::orderWeights(FusionOp fusion) {
  std::optional<Chain> chain = Chain::get(fusion);
  if (!chain || !chain->hasBytes())
    return false;
  for (auto op : fusion.getOps<ContractionOpInterface>()) {
    Value factor = op->getOperand(1), outer = findConstantWeights(fusion, op);
    if (!outer)
      continue;
    SmallVector<Order, 2> orders = {Order::Sums};
    if (op == chain->headed || llvm::is_contained(chain->seconds, op))
      orders.push_back(Order::Factors);
    ImplicitLocOpBuilder builder(op.getLoc(), fusion);
    auto type = cast<RankedTensorType>(factor.getType());
    int64_t columns = getShape(op->getResult(0)).back();
    Value weights = ReshapeOp::create(
        builder, type.clone({columns, type.getNumElements() / columns}), outer);
    for (Order order : orders)
      weights = reorder(builder, weights, order, /*back=*/false);
    weights = addInput(fusion, weights);
    builder.setInsertionPoint(op);
    for (Order order : orders)
      weights = reorder(builder, weights, order, /*back=*/true);
    op->setOperand(1, ReshapeOp::create(builder, type, weights));
  }
  replaceFusion(fusion, prune(fusion, fusion.getYielded()).getResults());
  return true;
}
