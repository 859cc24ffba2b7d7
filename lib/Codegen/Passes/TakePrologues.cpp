//===- TakePrologues.cpp - Moves maps and norms into prologues ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Contraction.h"
#include "Contraction/Prologue.h"
#include "Passes/Extender.h"
#include "Passes/RowForm.h"
#include "Tuning/CostModel.h"

#include "warpfold/Transforms/UnifyShapes.h"

using namespace mlir;
using namespace mlir::wf;

/// Returns the fusion that gives the image of `product` and nothing else, if it
/// has only maps and moves.
static FusionOp findMaps(FusionOp product) {
  Value inner = findContraction(product)->getOperand(0);
  Value image = inner.hasOneUse() ? getOuter(product, inner) : Value();
  while (image && image.hasOneUse() && image.getDefiningOp<ReshapeOp>())
    image = image.getDefiningOp()->getOperand(0);
  auto maps =
      image && image.hasOneUse() ? image.getDefiningOp<FusionOp>() : nullptr;
  if (!maps || maps.getNumResults() != 1 || maps.getScheduleAttr())
    return {};

  using enum FusionKind;
  if (hasFewChannels(findContraction(product)))
    return llvm::all_of(maps.getBody()->without_terminator(),
                        [](Operation &op) {
                          return fusesAs<Elementwise, Move, View>(&op) ||
                                 isa<ConstantOp>(op);
                        })
               ? maps
               : nullptr;
  if (maps.getOps<MapOp>().empty())
    return {};
  return llvm::all_of(maps.getBody()->without_terminator(),
                      [](Operation &op) {
                        return isElementwise(&op) ||
                               isa<BroadcastOp, ConstantOp, ReshapeOp>(op);
                      })
             ? maps
             : nullptr;
}

/// Says whether `op` is a map whose result is broadcast, such as a reciprocal
/// deviation. A prologue would compute it again at each step.
static bool givesScales(Operation *op) {
  return isa<MapOp>(op) && llvm::any_of(op->getUsers(), [&](Operation *user) {
           return isa<BroadcastOp>(user) ||
                  (isElementwise(user) && getExtents(user->getResult(0)) !=
                                              getExtents(op->getResult(0)));
         });
}

/// Returns a copy of `product` that runs `maps` as its prologue.
static FusionOp addPrologue(FusionOp product, FusionOp maps) {
  ImplicitLocOpBuilder outside(maps.getLoc(), product);
  auto draft = cast<FusionOp>(outside.clone(*product));
  OpOperand &image = findContraction(draft)->getOpOperand(0);
  ImplicitLocOpBuilder builder(maps.getLoc(), image.getOwner());
  IRMapping mapping;
  for (auto [argument, input] :
       llvm::zip_equal(maps.getBody()->getArguments(), maps.getInputs()))
    mapping.map(argument, addInput(draft, input));
  outside.setInsertionPoint(draft);
  for (Operation &op : maps.getBody()->without_terminator()) {
    builder.clone(op, mapping);
    if (givesScales(&op))
      mapping.map(
          op.getResult(0),
          addInput(draft, outlineFusion(outside, op.getLoc(), op.getResults(),
                                        [&](Value value) {
                                          return getOuter(maps, value);
                                        })
                              .getResult(0)));
  }
  Extents extents = getExtents(image.get());
  image.set(hoistReshapes(
      reshape(builder, mapping.lookup(maps.getYielded().front()), extents)));
  // The loader must see the source in the shape of the image.
  if (std::optional<Prologue> prologue = Prologue::get(image.get())) {
    Value outer = getOuter(draft, skipReshapes(prologue->source));
    if (outer && !getArgumentStrides(outer))
      prologue->source.replaceAllUsesWith(
          addInput(draft, reshape(outside, outer, extents)));
  }
  FusionOp extended = prune(draft, draft.getYielded());
  eraseWithInputs(draft);
  return extended;
}

/// Says why the loader of `extended` would be slow.
static StringRef findObstacle(FusionOp extended) {
  auto graph = extended->getParentOfType<func::FuncOp>();
  if (StringRef fault = findContractionFault(extended); !fault.empty())
    return fault;
  Operation *product = findContraction(extended);
  std::optional<Prologue> prologue = Prologue::get(product->getOperand(0));
  if (!prologue || hasFewChannels(findContraction(extended)))
    return {};
  Value source = skipReshapes(getOuter(extended, prologue->source));
  auto argument = dyn_cast<BlockArgument>(source);
  if (argument && getAlignment(graph.getArgAttrDict(argument.getArgNumber())) <
                      kVectorBytes)
    return "its input is not aligned";
  SetVector<Value> views;
  views.insert(source);
  for (size_t i = 0; i < views.size(); ++i)
    for (Operation *user : views[i].getUsers()) {
      if (isa<ConcatOp>(user) && isa<MatmulOp>(product))
        return "its input lies within a concat";
      if (isa<ReshapeOp>(user))
        views.insert(user->getResult(0));
    }
  return {};
}

void Extender::takePrologue(FusionOp product) {
  FusionOp maps = isProductFusion(product) ? findMaps(product) : nullptr;
  if (!maps)
    return;
  FusionOp extended = addPrologue(product, maps);
  auto launches = 1 - llvm::count_if(maps.getOps<MapOp>(), givesScales);
  double saved = double(launches) * Machine::get(product).weights.launch +
                 2 * estimatePass(maps.getResult(0));
  choose(product, extended, saved, findObstacle(extended),
         "the maps before it");
}

void Extender::takeHead(FusionOp fusion) {
  std::optional<Chain> chain = Chain::get(fusion);
  if (!chain || chain->headed)
    return;
  Value rows = getOuter(
      fusion, skipReshapes(chain->getFactor(chain->firsts.front().getLhs())));
  FusionOp norm = rows ? skipReshapes(rows).getDefiningOp<FusionOp>() : nullptr;
  if (!mapsRows(norm) || norm.getOps<MomentsOp>().empty())
    return;
  Joint joint({norm, fusion});
  joint.rewrite([](FusionOp draft) {
    MatmulOp first = *draft.getOps<MatmulOp>().begin();
    Value lhs = first.getLhs();
    first.getLhsMutable().set(
        RowForm(first, ArrayRef(getExtents(lhs)).drop_back())
            .get(lhs, getShape(lhs).back()));
    return SmallVector<Value>(draft.getYielded());
  });
  chain = Chain::get(joint.fusion);
  choose(fusion, joint, estimateKernel(norm.getResult(0)),
         chain && chain->moments
             ? ""
             : "only the first product may read it, and it must take 16 bits",
         "the norm before it");
}

void Extender::takeProjection(FusionOp fusion) {
  std::optional<Chain> chain = Chain::get(fusion);
  if (!chain || !chain->softmax || chain->headed)
    return;
  Value queries = getOuter(fusion, skipViews(chain->getAttended().front()));
  FusionOp product =
      queries ? skipReshapes(queries).getDefiningOp<FusionOp>() : nullptr;
  if (!isProductFusion(product) || !isa<MatmulOp>(findContraction(product)))
    return;
  Joint joint({product, fusion});
  chain = Chain::get(joint.fusion);
  StringRef obstacle;
  if (!chain || !chain->projection)
    obstacle = "it must give the queries, keys and values in 16 bits, and "
               "nothing else";
  else if (graph->hasAttr(kCheckOverflowAttr))
    obstacle = "attention cannot test it for overflow";
  choose(fusion, joint, times.get(product), obstacle,
         "the projection before it");
}
