//===- ChainConvolutions.cpp - Joins convolutions' fusions ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Codegen/Passes.h"

#include "Chain/Order.h"
#include "Passes/Joint.h"
#include "Passes/RowForm.h"
#include "Patch/PatchChain.h"
#include "warpfold/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"

#include <cmath>

namespace mlir::wf {
#define GEN_PASS_DEF_CHAINCONVOLUTIONSPASS
#include "warpfold/Codegen/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

/// Returns the fusions that give `fusion` a tensor with the extents of `like`,
/// in their order.
static SmallVector<FusionOp> listProducers(FusionOp fusion, Value like) {
  SetVector<FusionOp> producers;
  for (Value input : fusion.getInputs())
    if (auto producer = skipReshapes(input).getDefiningOp<FusionOp>();
        producer && countElements(input) == countElements(like))
      producers.insert(producer);
  SmallVector<FusionOp> sorted(producers.getArrayRef());
  llvm::sort(sorted, std::mem_fn(&Operation::isBeforeInBlock));
  return sorted;
}

/// Returns the last fusion to give `fusion` a tensor as large as its image.
static FusionOp findProducer(FusionOp fusion) {
  SmallVector<FusionOp> all =
      listProducers(fusion, findLink(fusion)->getOperand(0));
  return !all.empty() && findLink(all.back()) ? all.back() : nullptr;
}

static bool isPointwise(FusionOp fusion) {
  return isa_and_present<ConvOp>(findLink(fusion));
}

static bool isOnlyReader(FusionOp reader, FusionOp producer) {
  return llvm::all_of(producer.getResults(), [&](Value result) {
    return listReaders(result, reader).empty();
  });
}

/// Returns a pointwise convolution that only the epilogue of `first` reads,
/// such as the one on a residual's way.
static FusionOp findShortcut(FusionOp first) {
  Operation *link = findLink(first);
  Value image = skipReshapes(getOuter(first, link->getOperand(0)));
  for (FusionOp other : listProducers(first, link->getResult(0)))
    if (isPointwise(other) && other != image.getDefiningOp() &&
        isOnlyReader(first, other))
      return other;
  return {};
}

/// Returns the convolution whose result is the image of `layer` and nothing
/// else.
static FusionOp findHead(FusionOp layer) {
  Value image = getOuter(layer, findLink(layer)->getOperand(0));
  auto head = skipReshapes(image).getDefiningOp<FusionOp>();
  return head && !head.getScheduleAttr() && !Chain::get(head) &&
                 llvm::hasSingleElement(head.getOps<ConvOp>()) &&
                 head.getOps<DepthwiseOp>().empty() && isOnlyReader(layer, head)
             ? head
             : nullptr;
}

namespace {
/// Fusions that might run as one, by patches or else as a `Chain` of layers.
struct Choice {
  Joint join() const {
    Joint joint(links);
    if (hasLayers)
      joint.rewrite(chainLayers);
    return joint;
  }

  SmallVector<FusionOp, 4> links;
  bool hasLayers = false;
};
} // namespace

/// Says why `joint` cannot replace its links.
static StringRef findObstacle(const Joint &joint, bool hasLayers) {
  FusionOp fusion = joint.fusion;
  std::optional<PatchChain> patches = PatchChain::get(fusion);
  if (hasLayers ? !Chain::get(fusion) : !patches)
    return "only maps of one shape may lie between them";
  if (joint.makesCycle() ||
      (!hasLayers && patches &&
       llvm::any_of(fusion.getYielded(), [&](Value result) {
         return patches->getStage(result) == PatchChain::Stage::First;
       })))
    return "other kernels need the tensor between them";
  return {};
}

/// Returns the ways in which `second` could end a chain of layers.
static SmallVector<Choice> listLayerChoices(FusionOp first, FusionOp second) {
  if (getShape(findLink(first)->getOperand(0)).back() > kMaxChainWidth ||
      getShape(findLink(second)->getResult(0)).back() > kMaxChainWidth ||
      !getOuter(first, findLink(first)->getOperand(0)))
    return {};
  SmallVector<Choice> choices = {{{first, second}, /*hasLayers=*/true}};
  SmallVector<FusionOp, 2> layers = {first};
  if (FusionOp shortcut = findShortcut(first);
      shortcut && getOuter(shortcut, findLink(shortcut)->getOperand(0))) {
    layers.push_back(shortcut);
    choices.push_back({{shortcut, first, second}, /*hasLayers=*/true});
  }
  for (auto [i, layer] : llvm::enumerate(layers))
    if (FusionOp head = findHead(layer))
      for (size_t each = i; each < layers.size(); ++each) {
        choices.push_back(choices[each]);
        choices.back().links.insert(choices.back().links.begin(), head);
      }
  return choices;
}

namespace {
struct ChainConvolutionsPass
    : wf::impl::ChainConvolutionsPassBase<ChainConvolutionsPass> {
  using Base::Base;
  void runOnOperation() override;

  /// Joins those of the `choices` that gain most, if any do. Otherwise
  /// `middle` gets the reason.
  void joinBest(FusionOp middle, ArrayRef<Choice> choices);

  /// Returns the time that `joint` saves over the range of any symbols, since a
  /// chain that gains on large images can lose far more on small ones. Each
  /// size counts in units of the time of `middle`.
  double estimateGain(FusionOp middle, const Choice &choice, FusionOp joint);

  FusionTimes times;
};
} // namespace

double ChainConvolutionsPass::estimateGain(FusionOp middle,
                                           const Choice &choice,
                                           FusionOp joint) {
  double gain = 0;
  for (double share : {1.0 / 3, 1.0 / 2, kTypicalShare, 5.0 / 6}) {
    double saved = -times.get(joint, share);
    for (FusionOp link : choice.links)
      saved += times.get(link, share);
    gain += saved / times.get(middle, share);
  }
  return gain;
}

void ChainConvolutionsPass::joinBest(FusionOp middle,
                                     ArrayRef<Choice> choices) {
  const Choice *best = nullptr;
  double most = 0;
  StringRef obstacle;
  for (const Choice &choice : choices) {
    if (llvm::is_contained(choice.links, FusionOp()))
      continue;
    // If it stayed, it would count as a reader of the next one's links.
    Joint joint = choice.join();
    obstacle = findObstacle(joint, choice.hasLayers);
    if (obstacle.empty() && !always && mustGatherWeights(joint.fusion))
      obstacle = "a chain of bytes needs constant weights";
    if (obstacle.empty() && std::isinf(times.get(joint.fusion)))
      obstacle = "no part of them fits a block";
    if (obstacle.empty()) {
      double gain = always ? double(choice.links.size())
                           : estimateGain(middle, choice, joint.fusion);
      obstacle = "separate kernels are expected to be faster";
      if (gain > most)
        std::tie(best, most) = std::pair(&choice, gain);
    }
    joint.discard();
  }
  if (best)
    best->join().commit();
  else if (!obstacle.empty())
    addNote(middle, "the convolution beside it: " + obstacle);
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
    return isPointwise(before) ? before : nullptr;
  };
  for (FusionOp middle : listLinks(DepthwiseOp())) {
    FusionOp before = findPointwiseBefore(middle), after;
    for (Operation *reader : listReaders(middle.getResult(0)))
      if (auto fusion = dyn_cast<FusionOp>(reader);
          isPointwise(fusion) && findProducer(fusion) == middle &&
          (!after || fusion->isBeforeInBlock(after)))
        after = fusion;
    joinBest(
        middle,
        {{{before, middle, after}}, {{middle, after}}, {{before, middle}}});
  }
  // Each step replaces only its own fusion and earlier ones.
  for (FusionOp second : listLinks(ConvOp()))
    if (FusionOp first = findPointwiseBefore(second)) {
      SmallVector<Choice> choices = {{{first, second}}};
      choices.append(listLayerChoices(first, second));
      joinBest(second, choices);
    }

  auto unscheduled =
      llvm::filter_to_vector(graph.getOps<FusionOp>(),
                             [](FusionOp op) { return !op.getScheduleAttr(); });
  OpPassManager folding(graph->getName());
  folding.addPass(createFoldConstantsPass({.foldsScales = false}));
  if (llvm::count_if(unscheduled, orderWeights) != 0 &&
      failed(runPipeline(folding, graph)))
    signalPassFailure();
}
