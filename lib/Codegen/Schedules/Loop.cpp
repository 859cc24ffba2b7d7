//===- Loop.cpp - Schedules with no shared memory -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Schedules/Schedules.h"

using namespace mlir;
using namespace mlir::wf;

void wf::emitSchedule(const PlacedFusion &placed, LoopAttr schedule) {
  FusionKernel emitter(placed, schedule.getThreads());
  SmallVector<Buffer *> outputs = emitter.addOutputs();
  ValueRange results = emitter.fusion.getYielded();

  if (DenseI64ArrayAttr tile = schedule.getTile()) {
    Point tiles = outputs.front()->getLayout().extents;
    for (auto [count, extent] : llvm::zip_equal(tiles, tile.asArrayRef()))
      count = ceilDiv(count, extent);
    emitter.kernel.spreadOverThreads(product(tiles), [&](Index id) {
      Point corner = delinearize(id, tiles);
      for (auto [place, extent] : llvm::zip_equal(corner, tile.asArrayRef()))
        place = place * extent;
      emitter.computeTile(results, outputs, corner, tile);
    });
  } else {
    emitter.fillByVectors(outputs, [&](size_t i, ArrayRef<Point> points) {
      return emitter.evaluator.evaluate(results[i], points);
    });
  }
  emitter.launch(LoopAttr::getMnemonic(), emitter.fusion.getResultTypes());
}
