//===- PatchChain.cpp - The parts of a chain of convolutions --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Patch/PatchChain.h"

using namespace mlir;
using namespace mlir::wf;

static bool widensBytes(Operation *op) {
  auto conv = dyn_cast<ConvOp>(op);
  return conv && conv.getWidens() && holdsBytes(conv.getInput());
}

bool PatchChain::canLink(Operation *op) {
  // This bounds the code of a kernel.
  constexpr int64_t kMaxTaps = 64, kVector = kVectorBytes / 2;
  if (!isa<ConvOp, DepthwiseOp>(op) || isEmpty(op->getResult(0)) ||
      !(isa<Float16Type, BFloat16Type>(
            getElementTypeOrSelf(op->getResult(0))) ||
        widensBytes(op)))
    return false;
  for (Value image : {op->getOperand(0), Value(op->getResult(0))})
    if (int64_t channels = getShape(image).back();
        channels <= 0 || channels % kVector != 0)
      return false;
  if (auto conv = dyn_cast<ConvOp>(op))
    return usesTensorCores(op) && conv.getGroups() == 1 &&
           std::ranges::all_of(conv.getWindow().getAxisWindows(),
                               &AxisWindow::isPointwise);
  auto depthwise = cast<DepthwiseOp>(op);
  ArrayRef<int64_t> filter = getShape(depthwise.getFilter());
  int64_t taps = llvm::product_of(depthwise.getWindow().getSize().asArrayRef());
  return !depthwise.getTransposed() && taps <= kMaxTaps &&
         !llvm::is_contained(depthwise.getWindow().getAxes().asArrayRef(),
                             getRank(depthwise) - 1) &&
         depthwise.getFilter().getType().hasStaticShape() &&
         llvm::product_of(filter.drop_back()) == taps;
}

bool PatchChain::canSurroundLinks(Operation *op) {
  using enum FusionKind;
  return fusesAs<Elementwise, Generator, Move, View>(op) || isa<ConstantOp>(op);
}

bool PatchChain::add(Operation *op) {
  auto operands = llvm::filter_to_vector(op->getOperands(), [&](Value operand) {
    return getStage(operand) != Stage::None;
  });
  Stage stage = operands.empty() ? Stage::None : getStage(operands.front());
  Value result = op->getResult(0);
  if (isa<ReshapeOp>(op))
    return true;
  if (isa<ReductionOpInterface>(op)) {
    for (Value reduced : op->getResults())
      stages[reduced] = Stage::Merged;
    return stage == Stage::Middle;
  }
  if (!llvm::all_of(operands, [&](Value operand) {
        return stages.lookup(operand) == stage;
      }))
    return false;
  if (!isa<ConvOp, DepthwiseOp>(op)) {
    if (operands.empty())
      return canSurroundLinks(op);
    stages[result] = stage;
    return isElementwise(op) && stage != Stage::Merged &&
           llvm::all_of(operands, [&](Value operand) {
             return getExtents(operand) == getExtents(result);
           });
  }

  if (!canLink(op) || widensBytes(op) || last ||
      getStage(op->getOperand(1)) != Stage::None)
    return false;
  if (auto filtering = dyn_cast<DepthwiseOp>(op)) {
    stages[result] = Stage::Middle;
    return !std::exchange(depthwise, filtering) &&
           stage == (first ? Stage::First : Stage::None);
  }
  if (first || depthwise) {
    last = cast<ConvOp>(op);
    stages[result] = Stage::Last;
    return stage == Stage::Middle;
  }
  first = cast<ConvOp>(op);
  stages[result] =
      fusion.getOps<DepthwiseOp>().empty() ? Stage::Middle : Stage::First;
  return true;
}

std::optional<PatchChain> PatchChain::get(FusionOp fusion) {
  auto ops = llvm::make_pointer_range(fusion.getBody()->without_terminator());
  bool reduces = !fusion.getOps<DepthwiseOp>().empty() && hasOwnTiles(fusion);
  if (llvm::count_if(ops, llvm::IsaPred<ConvOp, DepthwiseOp>) <
      (reduces ? 1 : 2))
    return std::nullopt;
  PatchChain chain = {fusion};
  if (!llvm::all_of(ops, [&](Operation *op) { return chain.add(op); }) ||
      llvm::any_of(fusion.getYielded(), [&](Value result) {
        return chain.getStage(result) == Stage::None;
      }))
    return std::nullopt;
  chain.reduction = PixelReduction::get(chain.getHidden());
  if (chain.reduction.ops.empty())
    return chain;
  AffineExpr results = chain.reduction.results;
  if (chain.last || !chain.reduction.findFault().empty() ||
      (results != 1 && results != getExtent(chain.getHidden(), 0)))
    return std::nullopt;
  return chain;
}

SmallVector<Operation *> PatchChain::listMaps(Stage stage) const {
  return llvm::filter_to_vector(
      llvm::make_pointer_range(*FusionOp(fusion).getBody()),
      [&](Operation *op) {
        return isElementwise(op) && getStage(op->getResult(0)) == stage;
      });
}

Operation *wf::findLink(FusionOp fusion) {
  if (!fusion || fusion.getScheduleAttr())
    return nullptr;
  Operation *link = nullptr;
  for (Operation &op : fusion.getBody()->without_terminator())
    if (!PatchChain::canSurroundLinks(&op) && std::exchange(link, &op))
      return nullptr;
  return link && PatchChain::canLink(link) ? link : nullptr;
}
