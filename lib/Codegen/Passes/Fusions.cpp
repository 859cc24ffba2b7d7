//===- Fusions.cpp - Changing and comparing fusions -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Passes/Fusions.h"

#include "Chain/Ranking.h"
#include "Contraction/Contraction.h"
#include "Patch/Ranking.h"
#include "Tuning/Search.h"

using namespace mlir;
using namespace mlir::wf;

Value wf::reshape(ImplicitLocOpBuilder &builder, Value tensor,
                  ArrayRef<AffineExpr> extents) {
  return builder.createOrFold<ReshapeOp>(
      getTensorType(extents, getElementTypeOrSelf(tensor)), tensor);
}

Value wf::addInput(FusionOp fusion, Value tensor) {
  fusion.getInputsMutable().append(tensor);
  return fusion.getBody()->addArgument(tensor.getType(), tensor.getLoc());
}

Value wf::getOuter(FusionOp fusion, Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument ? fusion.getOperand(argument.getArgNumber()) : Value();
}

FusionOp wf::prune(FusionOp fusion, ValueRange results) {
  OpBuilder builder(fusion);
  FusionOp copy =
      outlineFusion(builder, fusion.getLoc(), results,
                    [&](Value value) { return getOuter(fusion, value); });
  copy.setNotesAttr(fusion.getNotesAttr());
  return copy;
}

void wf::eraseWithInputs(Operation *op) {
  SetVector<Operation *> producers;
  for (Value input : op->getOperands())
    if (Operation *producer = input.getDefiningOp())
      producers.insert(producer);
  op->erase();
  // One may be another's input, and so must be judged before either goes.
  for (Operation *dead :
       llvm::filter_to_vector(producers, std::mem_fn(&Operation::use_empty)))
    eraseWithInputs(dead);
}

void wf::replaceFusion(FusionOp old, ValueRange results) {
  old.replaceAllUsesWith(results.take_front(old.getNumResults()));
  eraseWithInputs(old);
}

void wf::addNote(FusionOp fusion, const Twine &note) {
  Builder builder(fusion);
  SmallVector<Attribute> notes = {builder.getStringAttr(note)};
  if (ArrayAttr earlier = fusion.getNotesAttr())
    llvm::append_range(notes, earlier);
  fusion.setNotesAttr(builder.getArrayAttr(notes));
}

/// A chain has one schedule for all sizes, which may not suit these `symbols`.
static double estimateChain(const FusionAnalysis &analysis,
                            ArrayRef<SymbolAttr> symbols) {
  auto ranking = rankChains(analysis, /*isExhaustive=*/false);
  if (ranking.empty())
    return INFINITY;
  ChainShape shape(*analysis.getChain(), symbols);
  return estimateTime(ChainTiling(shape, ChainPlan::get(ranking.front().first)),
                      Machine::get(analysis.getFusion()));
}

/// So have patches, which need not suit the sizes of `analysis`.
static double estimatePatches(const FusionAnalysis &analysis) {
  FusionOp fusion = analysis.getFusion();
  auto ranking = rankPatches(
      *FusionAnalysis::create(fusion, getTypicalSymbols(getSymbols(fusion))),
      /*isExhaustive=*/false);
  if (ranking.empty())
    return INFINITY;
  PatchGeometry geometry(analysis);
  return estimateTime(PatchTiling::get(geometry, ranking.front().first),
                      Machine::get(fusion));
}

double FusionTimes::get(FusionOp fusion, double share) {
  SmallVector<SymbolAttr> typical =
      getTypicalSymbols(getSymbols(fusion), share);
  auto [entry, isNew] = times.try_emplace(
      llvm::hash_combine(hashRegion(fusion.getRegion()),
                         llvm::hash_combine_range(fusion.getOperandTypes()),
                         llvm::hash_combine_range(typical)),
      INFINITY);
  double &least = entry->second;
  if (!isNew)
    return least;
  bool isProduct = findContraction(fusion) && !PatchChain::get(fusion);
  FailureOr<FusionAnalysis> analysis =
      FusionAnalysis::create(fusion, isProduct ? getSymbols(fusion) : typical);
  if (failed(analysis))
    return least;
  auto takeLeast = [&](const auto &ranking) {
    for (const auto &[schedule, time] : ranking)
      least = std::min(least, time);
  };
  if (analysis->getChain())
    least = estimateChain(*analysis, typical);
  else if (isProduct)
    takeLeast(rankContractions(*analysis, typical));
  else if (PatchChain::get(fusion))
    least = estimatePatches(*analysis);
  else
    takeLeast(rankPlans(*analysis));
  return least;
}
