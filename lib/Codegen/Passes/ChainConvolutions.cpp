//===- ChainConvolutions.cpp - Joins convolutions' fusions ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Codegen/Passes.h"

#include "Passes/Fusions.h"
#include "Patch/PatchChain.h"

#include "mlir/IR/IRMapping.h"

#include <cmath>

namespace mlir::wf {
#define GEN_PASS_DEF_CHAINCONVOLUTIONSPASS
#include "warpfold/Codegen/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

/// Returns the last fusion to give `fusion` a tensor as large as its image.
static FusionOp findProducer(FusionOp fusion) {
  AffineExpr count = multiplyExtents(
      fusion.getContext(), getExtents(findLink(fusion)->getOperand(0)));
  FusionOp last;
  for (Value input : fusion.getInputs())
    if (auto producer = skipReshapes(input).getDefiningOp<FusionOp>();
        producer && (!last || last->isBeforeInBlock(producer)) &&
        multiplyExtents(fusion.getContext(), getExtents(input)) == count)
      last = producer;
  return findLink(last) ? last : nullptr;
}

/// Returns the ops outside `links` that read `tensor`, under any reshapes.
static SmallVector<Operation *> listReaders(Value tensor,
                                            ArrayRef<FusionOp> links) {
  SmallVector<Operation *> readers;
  for (Operation *user : tensor.getUsers())
    if (isa<ReshapeOp>(user))
      readers.append(listReaders(user->getResult(0), links));
    else if (!llvm::is_contained(links, dyn_cast<FusionOp>(user)))
      readers.push_back(user);
  return readers;
}

namespace {
/// One fusion that does the work of several, before the last of them.
class Joint {
public:
  explicit Joint(ArrayRef<FusionOp> links);

  /// Says why it cannot replace them.
  StringRef findObstacle() const;
  void commit();
  void discard() { eraseWithInputs(fusion); }

  SmallVector<FusionOp, 3> links;
  FusionOp fusion;

private:
  Value bringIn(OpBuilder &builder, Value outer, Type type);
  void append(FusionOp link, int64_t rank);

  /// What the links give, and their like within `fusion`.
  IRMapping given;
  /// Those that other ops read.
  SmallVector<Value> results;
};
} // namespace

Joint::Joint(ArrayRef<FusionOp> links) : links(links) {
  FusionOp last = links.back();
  OpBuilder builder(last);
  fusion =
      FusionOp::create(builder, last.getLoc(), TypeRange(), ValueRange(),
                       Attribute(), FusionOp(links.front()).getNotesAttr());
  builder.createBlock(&fusion.getRegion());
  int64_t rank = 0;
  for (FusionOp link : links)
    rank = std::max(rank, getRank(findLink(link)->getResult(0)));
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
  int64_t own = getRank(findLink(link)->getResult(0));
  auto raise = [&](Value tensor) {
    Extents extents = getExtents(tensor);
    if (std::ssize(extents) == own)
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

StringRef Joint::findObstacle() const {
  std::optional<PatchChain> chain = PatchChain::get(fusion);
  if (!chain)
    return "only maps of one shape may lie between them";
  for (auto [result, yielded] :
       llvm::zip_equal(results, FusionOp(fusion).getYielded()))
    if (chain->getStage(yielded) == PatchChain::Stage::First ||
        llvm::any_of(listReaders(result, links), [&](Operation *reader) {
          return reader->isBeforeInBlock(fusion);
        }))
      return "other kernels need the tensor between them";
  return {};
}

void Joint::commit() {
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

namespace {
struct ChainConvolutionsPass
    : wf::impl::ChainConvolutionsPassBase<ChainConvolutionsPass> {
  using Base::Base;
  void runOnOperation() override;

  /// Joins those of the `choices` that gain most, if any do.
  void joinBest(ArrayRef<SmallVector<FusionOp, 3>> choices);

  FusionTimes times;
};
} // namespace

void ChainConvolutionsPass::joinBest(
    ArrayRef<SmallVector<FusionOp, 3>> choices) {
  std::optional<Joint> best;
  double most = 0;
  StringRef obstacle;
  for (ArrayRef<FusionOp> links : choices) {
    if (llvm::is_contained(links, FusionOp()))
      continue;
    std::optional<Joint> joint(std::in_place, links);
    obstacle = joint->findObstacle();
    if (obstacle.empty() && std::isinf(times.get(joint->fusion)))
      obstacle = "no patch of them fits a block";
    if (obstacle.empty()) {
      double gain = always ? 0 : -times.get(joint->fusion);
      for (FusionOp link : links)
        gain += always ? 1 : times.get(link);
      obstacle = "separate kernels are expected to be faster";
      if (gain > most) {
        most = gain;
        std::swap(best, joint);
      }
    }
    if (joint)
      joint->discard();
  }
  if (best)
    best->commit();
  else if (!obstacle.empty())
    addNote(choices.front()[1], "the convolution beside it: " + obstacle);
}

void ChainConvolutionsPass::runOnOperation() {
  func::FuncOp graph = getOperation();
  if (failed(verifyGraph(graph)))
    return signalPassFailure();
  times = {};
  auto listLinks = [&]<typename Op>(Op) {
    return llvm::filter_to_vector(graph.getOps<FusionOp>(), [](FusionOp op) {
      return isa_and_present<Op>(findLink(op));
    });
  };
  auto findPointwiseBefore = [](FusionOp fusion) {
    FusionOp before = findProducer(fusion);
    return isa_and_present<ConvOp>(findLink(before)) ? before : nullptr;
  };
  for (FusionOp middle : listLinks(DepthwiseOp())) {
    FusionOp before = findPointwiseBefore(middle), after;
    for (Operation *reader : listReaders(middle.getResult(0), {}))
      if (auto fusion = dyn_cast<FusionOp>(reader);
          isa_and_present<ConvOp>(findLink(fusion)) &&
          findProducer(fusion) == middle &&
          (!after || fusion->isBeforeInBlock(after)))
        after = fusion;
    joinBest({{before, middle, after}, {middle, after}, {before, middle}});
  }
  // Each step replaces only its own fusion and earlier ones.
  for (FusionOp second : listLinks(ConvOp()))
    joinBest({{findPointwiseBefore(second), second}});
}
