//===- Loop.cpp - Schedules with no shared memory -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Schedules/Schedules.h"

using namespace mlir;
using namespace mlir::wf;

LogicalResult wf::emitSchedule(const PlacedFusion &placed, LoopAttr schedule) {
  FusionKernel emitter(placed, schedule.getThreads());
  if (DenseI64ArrayAttr tile = schedule.getTile()) {
    SmallVector<Buffer *> outputs = emitter.addOutputs();
    emitter.forEachTile(*outputs.front(), tile, [&](const Point &corner) {
      emitter.computeTile(emitter.fusion.getYielded(), outputs, corner, tile);
    });
  } else {
    emitter.computeByVectors();
  }
  emitter.launch();
  return success();
}
