//===- TakeReaders.cpp - Moves pools, maps and norms into epilogues -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Contraction.h"
#include "Passes/Extender.h"
#include "Passes/RowForm.h"
#include "Tuning/CostModel.h"

using namespace mlir;
using namespace mlir::wf;

/// Returns the window of `op` on `tensor`, which is its input in another shape.
static WindowAttr moveWindow(PoolOp op, Value tensor) {
  auto countInner = [](Value of, int64_t axis) {
    return multiplyExtents(of.getContext(),
                           ArrayRef(getExtents(of)).drop_front(axis + 1));
  };
  SmallVector<AxisWindow> windows = op.getWindow().getAxisWindows();
  for (AxisWindow &along : windows) {
    auto axes = llvm::seq(getRank(tensor));
    auto same = llvm::find_if(axes, [&](int64_t axis) {
      return countInner(tensor, axis) ==
                 countInner(op.getInput(), along.axis) &&
             getExtent(tensor, axis) == getExtent(op.getInput(), along.axis);
    });
    if (same == axes.end() || getExtent(tensor, *same) == 1)
      return {};
    along.axis = *same;
  }
  return WindowAttr::get(op.getContext(), windows);
}

void Extender::takePool(FusionOp fusion) {
  auto op = dyn_cast<PoolOp>(fusion.getBody()->front());
  if (!op || !isa<YieldOp>(op->getNextNode()) || fusion.getNumResults() != 1 ||
      op.getIndices() || fusion.getYielded().front() != op.getResult())
    return;
  Value outer = skipReshapes(getOuter(fusion, op.getInput()));
  auto product = outer.getDefiningOp<FusionOp>();
  if (!isProductFusion(product))
    return;
  unsigned number = cast<OpResult>(outer).getResultNumber();
  WindowAttr window =
      moveWindow(op, skipReshapes(product.getYielded()[number]));
  if (!window)
    return;

  auto draft = cast<FusionOp>(OpBuilder(product).clone(*product));
  SmallVector<Value> results(draft.getYielded());
  Value input = skipReshapes(results[number]);
  Extents extents = getExtents(input);
  for (const AxisWindow &along : window.getAxisWindows())
    extents[along.axis] = along.getOutputExtent(extents[along.axis]);
  auto pool = cast<PoolOp>(OpBuilder(&draft.getBody()->back()).clone(*op));
  pool->setOperand(0, input);
  pool.setWindowAttr(window);
  pool.getResult().setType(getTensorType(extents, getElementTypeOrSelf(input)));
  results.push_back(pool.getResult());
  SmallVector<Value> replaced(product.getResults());
  bool isOnlyReader = listReaders(outer, fusion).empty();
  if (isOnlyReader) {
    results.erase(results.begin() + number);
    replaced.erase(replaced.begin() + number);
  }
  FusionOp extended = prune(draft, results);
  draft.erase();

  StringRef obstacle = findContractionFault(extended);
  if (obstacle.empty())
    obstacle = judge(product, extended,
                     Machine::get(graph).weights.launch +
                         (isOnlyReader ? 2 : 1) * estimatePass(outer));
  if (!obstacle.empty()) {
    extended.erase();
    return addNote(product, "the pool after it: " + obstacle);
  }
  for (auto [old, result] : llvm::zip(replaced, extended.getResults()))
    old.replaceAllUsesWith(result);
  if (!isOnlyReader)
    product.erase();
  ImplicitLocOpBuilder builder(fusion.getLoc(), fusion);
  replaceFusion(fusion, reshape(builder, extended.getResults().back(),
                                getExtents(fusion.getResult(0))));
}

void Extender::takeMaps(FusionOp fusion) {
  if (!mapsRows(fusion) || isCheck(fusion.getResult(0)))
    return;
  FusionOp product;
  for (Value input : fusion.getInputs())
    if (auto producer = skipReshapes(input).getDefiningOp<FusionOp>();
        isProductFusion(producer) &&
        (!product || product->isBeforeInBlock(producer)))
      product = producer;
  if (!product ||
      countElements(product.getResult(0)) != countElements(fusion.getResult(0)))
    return;
  bool isNorm = !fusion.getOps<MomentsOp>().empty();
  Joint joint({product, fusion});
  if (!findContraction(joint.fusion))
    return joint.discard();
  joint.rewrite([](FusionOp draft) {
    Extents extents = getExtents(findContraction(draft)->getResult(0));
    return RowForm(&draft.getBody()->back(), ArrayRef(extents).drop_back())
        .recompute(draft.getYielded());
  });
  choose(product, joint, estimateKernel(fusion.getResult(0)),
         !isNorm || findRowMoments(findContraction(joint.fusion))
             ? findContractionFault(joint.fusion)
             : "it is not along the product's columns",
         isNorm ? "the norm after it" : "the maps after it");
}
