//===- Scatter.cpp - Stores at computed places ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// One kernel fills the result and a second applies the updates, in a way that
// does not depend on the order of the threads.

#include "Schedules/Schedules.h"

using namespace mlir;
using namespace mlir::wf;

StringRef wf::findFault(const FusionAnalysis &analysis, ScatterAttr schedule) {
  FusionOp fusion = analysis.getFusion();
  Operation *last = fusion.getYielded().front().getDefiningOp();
  if (fusion.getNumResults() != 1 || !last ||
      llvm::any_of(*fusion.getBody(), [&](Operation &op) {
        return storesAtComputedPlaces(&op) != (&op == last);
      }))
    return "the fusion must end in its only scatter";
  return findBlockFault(schedule.getThreads());
}

LogicalResult wf::emitSchedule(const PlacedFusion &placed,
                               ScatterAttr schedule) {
  FusionOp fusion = placed.analysis.getFusion();
  auto op = fusion.getYielded().front().getDefiningOp<KernelOpInterface>();

  FusionKernel filler(placed, schedule.getThreads());
  filler.fillByVectors(filler.addOutputs(),
                       [&](size_t, ArrayRef<Point> points) {
                         return op.emitElements(filler.evaluator, points);
                       });
  filler.launch("fill", fusion.getResultTypes());
  if (isEmpty(op->getOperands().back()))
    return success();

  FusionKernel updater(placed, schedule.getThreads());
  op.emitUpdates(updater.evaluator, *updater.addOutputs().front());
  updater.launch();
  return success();
}
