//===- Scatter.cpp - Stores at computed places ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// One kernel fills the result and a second applies the updates, in a way that
// does not depend on the order of the threads.

#include "Ops/Scalars.h"
#include "Schedules/Schedules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::wf;

/// An integer maximum is the same in any order.
static void emitUpdates(FusionKernel &emitter, Buffer &output,
                        InvertIndicesOp op) {
  KernelBuilder &kernel = emitter.kernel;
  Point extents = kernel.getExtents(op.getIndices().getType());
  kernel.spreadOverThreads(product(extents), [&](Index id) {
    Point source = delinearize(id, extents);
    auto [target, valid] = decodePosition(
        kernel, emitter.evaluator.evaluate(op.getIndices(), source).front(),
        source, op.getIndexAxes(), output.getLayout().extents);
    Value position =
        kernel.emit(encodePosition(source, op.getIndexAxes(), extents),
                    output.getElementType());
    Value address = kernel.emitAddress(output.skew(output.getAddress(target)));
    kernel.when(valid, [&] {
      memref::AtomicRMWOp::create(kernel, arith::AtomicRMWKind::maxs, position,
                                  output.getMemref(), address);
    });
  });
}

/// Each line of the result along the axis is shared among some threads. All of
/// them go through its indices in order, and each applies those that name its
/// own elements.
template <typename Op>
static void emitUpdates(FusionKernel &emitter, Buffer &output, Op op) {
  constexpr int64_t kEnoughThreads = 1 << 17;
  constexpr int64_t kUpdatesPerThread = 4;
  KernelBuilder &kernel = emitter.kernel;
  size_t axis = op.getAxis();
  Point steps = kernel.getExtents(op.getIndices().getType());
  if (isa<ScatterElementsOp>(op))
    steps = {steps[axis]};
  Point grid = output.getLayout().extents;
  int64_t extent = std::exchange(grid[axis], 1).getOffset();
  int64_t sharers =
      std::clamp(std::min(kEnoughThreads / product(grid).getMax(),
                          product(steps).getMax() / kUpdatesPerThread),
                 1L, extent);
  sharers = int64_t(llvm::bit_floor(uint64_t(sharers)));
  grid[axis] = sharers;

  kernel.spreadOverThreads(product(grid), [&](Index id) {
    Point line = delinearize(id, grid);
    kernel.loop(product(steps), {}, [&](Index step, const Values &) {
      Point which = delinearize(step, steps);
      Point source = line;
      source.insert(source.erase(source.begin() + axis), which.begin(),
                    which.end());
      Value index =
          emitter.evaluator
              .evaluate(op.getIndices(), isa<ScatterOp>(op) ? which : source)
              .front();
      auto [place, valid] = decodeIndex(kernel, index, extent);
      Value isOwn =
          kernel.emit(Condition::within(mod(place, sharers) - line[axis], 1));
      kernel.when(arith::AndIOp::create(kernel, valid, isOwn), [&] {
        Point target = line;
        target[axis] = place;
        Value update =
            emitter.evaluator.evaluate(op.getUpdates(), source).front();
        if (op.getKind() == ScatterKind::Add)
          update = add(kernel, output.load(target), update);
        output.storeAt(output.getAddress(target), update);
      });
      return Values();
    });
  });
}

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
  Operation *op = fusion.getYielded().front().getDefiningOp();
  auto inversion = dyn_cast<InvertIndicesOp>(op);

  FusionKernel filler(placed, schedule.getThreads());
  filler.fillByVectors(filler.addOutputs(), [&](size_t,
                                                ArrayRef<Point> points) {
    if (!inversion)
      return filler.evaluator.evaluate(op->getOperand(0), points);
    return Values(points.size(), filler.kernel.integer(
                                     inversion.getType().getElementType(), -1));
  });
  filler.launch("fill", fusion.getResultTypes());
  if (isEmpty(op->getOperands().back()))
    return success();

  FusionKernel updater(placed, schedule.getThreads());
  TypeSwitch<Operation *>(op)
      .Case<InvertIndicesOp, ScatterOp, ScatterElementsOp>([&](auto typed) {
        emitUpdates(updater, *updater.addOutputs().front(), typed);
      });
  updater.launch();
  return success();
}
