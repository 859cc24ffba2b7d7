//===- Depthwise.cpp - The schedule of depthwise ops ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/Depthwise.h"
#include "Schedules/Schedules.h"

using namespace mlir;
using namespace mlir::wf;

/// Evaluates what `points` need of the operands that are the same all along
/// `axis`, so that a loop along it finds them in registers.
static void evaluateUnmoved(Evaluator &evaluator, ArrayRef<Point> points,
                            unsigned axis) {
  const FusionAnalysis &analysis = evaluator.getAnalysis();
  for (MapOp map : analysis.getFusion().getOps<MapOp>())
    for (Value operand : map.getInputs()) {
      const Shape &shape = analysis.getShape(operand);
      size_t fromEnd = points.front().size() - axis;
      if (keepsPlace(analysis, map) &&
          (shape.size() < fromEnd || shape[shape.size() - fromEnd] == 1))
        evaluator.evaluateBroadcast(operand, points);
    }
}

/// Computes a tile in a loop that finishes one step of it a turn.
static void marchTile(FusionKernel &emitter, ArrayRef<Buffer *> targets,
                      DepthwiseOp op, const Point &corner,
                      DepthwiseAttr schedule) {
  Evaluator &evaluator = emitter.evaluator;
  March march = March::get(evaluator.getAnalysis(), schedule.getTile(),
                           schedule.getStep());
  SmallVector<Point> first = listPoints(corner, schedule.getStep());
  evaluateUnmoved(evaluator, first, march.axis);
  emitMarch(evaluator, op, march, first, [&](ArrayRef<Point> points) {
    for (auto [result, target] :
         llvm::zip_equal(emitter.fusion.getYielded(), targets))
      emitter.storeInside(*target, points, evaluator.evaluate(result, points));
  });
}

static void computeTiles(FusionKernel &emitter, DepthwiseAttr schedule) {
  const FusionAnalysis &analysis = emitter.evaluator.getAnalysis();
  SmallVector<Buffer *> outputs = emitter.addOutputs();
  ArrayRef<int64_t> tile = schedule.getTile();
  auto marched = dyn_cast<DepthwiseOp>(analysis.getDepthwise());
  if (schedule.getStep() && !marched)
    emitter.evaluator.setPatch(schedule.getStep());
  emitter.forEachTile(*outputs.front(), tile, [&](Point corner) {
    for (auto [axis, place] : llvm::enumerate(corner))
      if (AffineExpr last = getLastCorner(analysis, int64_t(axis), tile[axis]))
        place = minimum(place, emitter.kernel.getExtent(last));
    if (schedule.getStep() && marched)
      marchTile(emitter, outputs, marched, corner, schedule);
    else
      emitter.computeTile(emitter.fusion.getYielded(), outputs, corner, tile);
  });
}

LogicalResult wf::emitSchedule(const PlacedFusion &placed,
                               DepthwiseAttr schedule) {
  FusionKernel emitter(placed, schedule.getThreads());
  if (schedule.getResident())
    emitter.kernel.setBlocksPerSm(schedule.getResident());
  if (schedule.getTile())
    computeTiles(emitter, schedule);
  else
    emitter.computeByVectors();
  emitter.launch();
  return success();
}
