//===- Loop.cpp - Schedules with no shared memory -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/Depthwise.h"
#include "Schedules/Schedules.h"

using namespace mlir;
using namespace mlir::wf;

void wf::emitSchedule(const PlacedFusion &placed, LoopAttr schedule) {
  FusionKernel emitter(placed, schedule.getThreads());
  if (schedule.getResident())
    emitter.kernel.setBlocksPerSm(schedule.getResident());
  SmallVector<Buffer *> outputs = emitter.addOutputs();
  ValueRange results = emitter.fusion.getYielded();
  DenseI64ArrayAttr step = schedule.getStep();
  bool marches = step && isa<DepthwiseOp>(placed.analysis.getDepthwise());
  if (step && !marches)
    emitter.evaluator.setPatch(step);

  if (DenseI64ArrayAttr tile = schedule.getTile()) {
    Point tiles = outputs.front()->getLayout().extents;
    for (auto [count, extent] : llvm::zip_equal(tiles, tile.asArrayRef()))
      count = ceilDiv(count, extent);
    emitter.kernel.spreadOverThreads(product(tiles), [&](Index id) {
      Point corner = delinearize(id, tiles);
      for (auto [axis, place] : llvm::enumerate(corner)) {
        place = place * tile[axis];
        if (AffineExpr last =
                getLastCorner(placed.analysis, int64_t(axis), tile[axis]))
          place = minimum(place, emitter.kernel.getExtent(last));
      }
      if (marches)
        emitter.marchTile(outputs, corner, tile, step);
      else
        emitter.computeTile(results, outputs, corner, tile);
    });
  } else {
    emitter.fillByVectors(outputs, [&](size_t i, ArrayRef<Point> points) {
      return emitter.evaluator.evaluate(results[i], points);
    });
  }
  emitter.launch(LoopAttr::getMnemonic());
}
