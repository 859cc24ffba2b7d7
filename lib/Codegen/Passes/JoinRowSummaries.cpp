//===- JoinRowSummaries.cpp - Norms that give their statistics ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Codegen/Passes.h"

#include "Passes/Extender.h"

namespace mlir::wf {
#define GEN_PASS_DEF_JOINROWSUMMARIESPASS
#include "warpfold/Codegen/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

/// Returns the fusion that gives `reader` the moments of rows that both read.
static FusionOp findSummaries(FusionOp reader) {
  Extents extents = getExtents(reader.getResult(0));
  if (!mapsRows(reader) || extents.size() < 2 || extents.back() == 1 ||
      !isa<AffineConstantExpr>(extents.back()) || isEmpty(reader.getResult(0)))
    return {};
  auto readsRows = [&](Value rows) {
    return getExtents(rows) == getExtents(reader.getResult(0)) &&
           llvm::is_contained(listReaders(skipReshapes(rows)), reader);
  };
  extents.back() = getAffineConstantExpr(1, reader.getContext());
  for (Value input : reader.getInputs())
    if (auto summaries = skipReshapes(input).getDefiningOp<FusionOp>();
        mapsRows(summaries) && getExtents(summaries.getResult(0)) == extents &&
        llvm::any_of(summaries.getInputs(), readsRows))
      return summaries;
  return {};
}

static void join(FusionOp summaries, FusionOp reader) {
  Joint joint({summaries, reader});
  if (joint.isTooLate())
    return joint.discard();
  Extents extents = getExtents(reader.getResult(0));
  AffineExpr elements = countElements(reader.getResult(0));
  joint.commit();

  FusionOp fusion = joint.fusion;
  ImplicitLocOpBuilder inside(fusion.getLoc(), &fusion.getBody()->back());
  ImplicitLocOpBuilder outside(fusion.getLoc(), fusion->getNextNode());
  for (auto [yielded, result] : llvm::zip_equal(
           fusion.getBody()->back().getOpOperands(), fusion.getResults())) {
    bool isSummary = countElements(result) != elements;
    Extents own = extents, old = getExtents(result);
    own.back() = isSummary ? inside.getAffineConstantExpr(1) : own.back();
    Value inner = reshape(inside, yielded.get(), own), outer = result;
    Type type = getTensorType(extents, getElementTypeOrSelf(result));
    auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    result.setType(type);
    yielded.set(inside.createOrFold<BroadcastOp>(type, inner));
    if (isSummary)
      outer = SliceOp::create(outside, inner.getType(), result,
                              SmallVector<int64_t>(own.size(), 0),
                              SmallVector<int64_t>(own.size(), 1));
    outer = reshape(outside, outer, old);
    for (OpOperand *use : uses)
      use->set(outer);
  }
}

namespace {
struct JoinRowSummariesPass
    : wf::impl::JoinRowSummariesPassBase<JoinRowSummariesPass> {
  void runOnOperation() override {
    for (FusionOp reader : llvm::to_vector(getOperation().getOps<FusionOp>()))
      if (FusionOp summaries = findSummaries(reader))
        join(summaries, reader);
  }
};
} // namespace
