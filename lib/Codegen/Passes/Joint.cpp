//===- Joint.cpp - One fusion in place of several -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Passes/Joint.h"

#include "Patch/PatchChain.h"
#include "warpfold/Dialect/Graph.h"

using namespace mlir;
using namespace mlir::wf;

SmallVector<Operation *> wf::listReaders(Value tensor,
                                         ArrayRef<FusionOp> links) {
  SmallVector<Operation *> readers;
  for (Operation *user : tensor.getUsers())
    if (isa<ReshapeOp>(user))
      readers.append(listReaders(user->getResult(0), links));
    else if (!llvm::is_contained(links, dyn_cast<FusionOp>(user)))
      readers.push_back(user);
  return readers;
}

/// Returns the rank of a pointwise or depthwise convolution, or else 0.
static int64_t getLinkRank(FusionOp fusion) {
  Operation *link = findLink(fusion);
  return link ? getRank(link->getResult(0)) : 0;
}

Joint::Joint(ArrayRef<FusionOp> links) : links(links) {
  FusionOp last = links.back();
  OpBuilder builder(last);
  fusion =
      FusionOp::create(builder, last.getLoc(), TypeRange(), ValueRange(),
                       Attribute(), FusionOp(links.front()).getNotesAttr());
  builder.createBlock(&fusion.getRegion());
  int64_t rank = 0;
  for (FusionOp link : links)
    rank = std::max(rank, getLinkRank(link));
  for (FusionOp link : links)
    append(link, rank);
  for (FusionOp link : llvm::reverse(links))
    for (Value result : link.getResults())
      if (!listReaders(result, links).empty())
        results.push_back(result);
  FusionOp draft = fusion;
  fusion = prune(draft, llvm::map_to_vector(results, [&](Value result) {
                   return given.lookup(result);
                 }));
  eraseWithInputs(draft);
}

Value Joint::bringIn(OpBuilder &builder, Value outer, Type type) {
  if (Value inner = given.lookupOrNull(skipReshapes(outer)))
    return builder.createOrFold<ReshapeOp>(outer.getLoc(), type, inner);
  if (getArgumentStrides(outer))
    return builder.createOrFold<ReshapeOp>(outer.getLoc(), type,
                                           addInput(fusion, outer));
  return addInput(fusion, OpBuilder(fusion).createOrFold<ReshapeOp>(
                              outer.getLoc(), type, outer));
}

/// A depthwise fusion gets back the batch of 1 that its layout has lost.
void Joint::append(FusionOp link, int64_t rank) {
  auto builder = OpBuilder::atBlockEnd(fusion.getBody());
  int64_t own = getLinkRank(link);
  auto raise = [&](Value tensor) {
    Extents extents = getExtents(tensor);
    if (own != 0 && std::ssize(extents) == own)
      extents.insert(extents.begin(), rank - own,
                     builder.getAffineConstantExpr(1));
    return getTensorType(extents, getElementTypeOrSelf(tensor));
  };
  IRMapping copies;
  for (auto [argument, outer] :
       llvm::zip_equal(link.getBody()->getArguments(), link.getInputs()))
    copies.map(argument, bringIn(builder, outer, raise(argument)));
  for (Operation &op : link.getBody()->without_terminator()) {
    bool isRaised = isElementwise(&op) || isa<DepthwiseOp>(op);
    auto operands = llvm::map_to_vector(op.getOperands(), [&](Value operand) {
      return builder.createOrFold<ReshapeOp>(
          op.getLoc(), isRaised ? raise(operand) : operand.getType(),
          copies.lookup(operand));
    });
    Value copy = builder.clone(op, copies)->getResult(0);
    copy.getDefiningOp()->setOperands(operands);
    if (isRaised)
      copy.setType(raise(copy));
    if (auto depthwise = copy.getDefiningOp<DepthwiseOp>()) {
      SmallVector<AxisWindow> windows = depthwise.getWindow().getAxisWindows();
      for (AxisWindow &along : windows)
        along.axis += rank - own;
      depthwise.setWindowAttr(WindowAttr::get(op.getContext(), windows));
    }
  }
  for (auto [result, yielded] :
       llvm::zip_equal(link.getResults(), link.getYielded()))
    given.map(result, skipReshapes(copies.lookup(yielded)));
}

void Joint::rewrite(function_ref<SmallVector<Value>(FusionOp)> build) {
  FusionOp draft = fusion;
  fusion = prune(draft, build(draft));
  eraseWithInputs(draft);
}

SetVector<Operation *> Joint::listEarlyOps() const {
  SetVector<Operation *> early;
  auto add = [&](auto &&ops) {
    for (Operation *op : ops)
      if (op->isBeforeInBlock(fusion) && !llvm::is_contained(links, op))
        early.insert(op);
  };
  for (Value result : results)
    add(listReaders(result, links));
  for (size_t i = 0; i < early.size(); ++i)
    add(early[i]->getUsers());
  return early;
}

bool Joint::makesCycle() const {
  SetVector<Operation *> early = listEarlyOps();
  return llvm::any_of(fusion->getOperands(), [&](Value input) {
    return early.contains(input.getDefiningOp());
  });
}

void Joint::commit() {
  auto early = listEarlyOps().takeVector();
  llvm::sort(early, std::mem_fn(&Operation::isBeforeInBlock));
  for (Operation *op : llvm::reverse(early))
    op->moveAfter(links.back());

  OpBuilder builder(links.back());
  for (auto [old, result] : llvm::zip_equal(results, fusion.getResults())) {
    // A reshape of it may come before the last link, and so is made again.
    std::function<void(Value)> redirect = [&](Value tensor) {
      for (Operation *user : llvm::to_vector(tensor.getUsers()))
        if (isa<ReshapeOp>(user))
          redirect(user->getResult(0));
      auto isOutside = [&](OpOperand &use) {
        return !isa<ReshapeOp>(use.getOwner()) &&
               links.back()->isBeforeInBlock(use.getOwner());
      };
      if (llvm::any_of(tensor.getUses(), isOutside))
        tensor.replaceUsesWithIf(builder.createOrFold<ReshapeOp>(
                                     tensor.getLoc(), tensor.getType(), result),
                                 isOutside);
      if (auto reshape = tensor.getDefiningOp<ReshapeOp>();
          reshape && reshape->use_empty())
        reshape.erase();
    };
    redirect(old);
  }
  eraseWithInputs(links.back());
}
