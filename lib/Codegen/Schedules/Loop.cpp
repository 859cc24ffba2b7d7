//===- Loop.cpp - Schedules with no shared memory -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Schedules/Schedules.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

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

/// An integer maximum does not depend on the order of the threads.
void wf::emitSchedule(const PlacedFusion &placed, ScatterAttr schedule) {
  FusionOp fusion = placed.analysis.getFusion();
  auto op = fusion.getYielded().front().getDefiningOp<InvertIndicesOp>();
  Type type = op.getType().getElementType();

  FusionKernel clear(placed, schedule.getThreads());
  clear.fillByVectors(clear.addOutputs(), [&](size_t, ArrayRef<Point> points) {
    return Values(points.size(), clear.kernel.integer(type, -1));
  });
  clear.launch("clear", fusion.getResultTypes());
  if (llvm::is_contained(placed.analysis.getShape(op.getIndices()), 0))
    return;

  FusionKernel scatter(placed, schedule.getThreads());
  KernelBuilder &kernel = scatter.kernel;
  Buffer &output = *scatter.addOutputs().front();
  Point extents = kernel.getExtents(op.getIndices().getType());
  kernel.spreadOverThreads(product(extents), [&](Index id) {
    Point source = delinearize(id, extents);
    auto [target, valid] = decodePosition(
        kernel, scatter.evaluator.evaluate(op.getIndices(), source).front(),
        source, op.getIndexAxes(), output.getLayout().extents);
    Value position =
        kernel.emit(encodePosition(source, op.getIndexAxes(), extents), type);
    Value address = kernel.emitAddress(output.getAddress(target));
    OpBuilder inside = scf::IfOp::create(kernel, valid).getThenBodyBuilder();
    memref::AtomicRMWOp::create(inside, op.getLoc(), arith::AtomicRMWKind::maxs,
                                position, output.getMemref(), address);
  });
  scatter.launch(ScatterAttr::getMnemonic(), fusion.getResultTypes());
}
