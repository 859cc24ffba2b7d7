//===- TileQueue.cpp - Which block takes which tile -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorCores/TileQueue.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::wf;

static RankedTensorType getCountersType(MLIRContext *context) {
  return RankedTensorType::get(kMaxTileCounters, IntegerType::get(context, 32));
}

Storage wf::getTileCounters(Program &program, Location loc) {
  if (program.tileCounters)
    return *program.tileCounters;
  RankedTensorType type = getCountersType(loc.getContext());
  Storage counters = program.tileCounters.emplace(program.allocate(type));
  KernelBuilder kernel(program, loc, kMaxTileCounters);
  kernel.addOutput(counters, type)
      .storeAt(kernel.getThreadId(), kernel.integer(type.getElementType(), 0));
  kernel.launch("clear_counters",
                kernel.getAffineConstantExpr(4 * kMaxTileCounters));
  return counters;
}

double wf::getLeastDrawingTime(Operation *op) {
  constexpr double kAlone = 80, kAmongOthers = 20;
  auto graph = op->getParentOfType<func::FuncOp>();
  return llvm::hasSingleElement(graph.getOps<FusionOp>()) ? kAlone
                                                          : kAmongOthers;
}

TileQueue::TileQueue(KernelBuilder &kernel, const Work &work,
                     std::optional<Storage> storage)
    : kernel(kernel), work(work) {
  if (storage)
    counters = kernel.addOutput(*storage, getCountersType(kernel.getContext()))
                   .getMemref();
}

std::optional<Ring> TileQueue::share(int64_t threads) {
  if (counters)
    ring.emplace(kernel, work.offset, kTicketSlots,
                 /*producers=*/1, threads);
  return ring;
}

Values TileQueue::run(std::optional<Team> dealers, const Values &initial,
                      Body body) const {
  auto [numTiles, block, blocks, offset, lanes] = work;
  if (!ring) {
    Index turns = numTiles.getMax() <= blocks.getMin()
                      ? 1
                      : ceilDiv(numTiles - block, blocks);
    return kernel.loop(turns, initial, [&](Index turn, const Values &carried) {
      return body(turn * blocks + block, carried);
    });
  }

  // Each lane has its own counter.
  Index lane = mod(block, lanes), draws = floorDiv(numTiles, lanes);
  Type i32 = kernel.getI32Type();
  Value tickets = kernel.viewShared(i32, offset + kTicketSlots * kRingSlotBytes,
                                    kTicketSlots * int64_t(sizeof(int32_t)));
  Condition isDealer = Condition::less(dealers ? dealers->member : 1, 1);
  // Each block ends with a draw that finds no tile.
  Index last = draws - 1 + minimum(draws, floorDiv(blocks, lanes));
  auto draw = [&] {
    return kernel.choose(
        isDealer,
        [&] {
          Value index = kernel.emitAddress(lane);
          return Values{tile::DrawOp::create(kernel, i32, counters, index,
                                             kernel.emit(last, i32))};
        },
        [&] { return Values{kernel.integer(i32, 0)}; })[0];
  };
  auto pass = [&](Value drawn, Index turn) {
    Value slot = kernel.emitAddress(ring->getSlot(turn));
    kernel.when(isDealer, [&] {
      ring->acquire(turn);
      memref::StoreOp::create(kernel, drawn, tickets, slot);
      ring->commit(turn);
    });
    ring->await(turn);
    Value ticket = memref::LoadOp::create(kernel, tickets, slot);
    ring->release(turn);
    // It shows ptxas that a warp's threads agree.
    if (!dealers || dealers->size > 1)
      ticket = gpu::ShuffleOp::create(kernel, ticket, 0, int32_t(kWarpThreads),
                                      gpu::ShuffleMode::IDX)
                   .getShuffleResult();
    return kernel.wrap(ticket, 0, last.getMax());
  };
  auto visit = [&](Values &carried) {
    Index turn = ring->getTurn(carried.pop_back_val());
    Index place = kernel.wrap(carried.pop_back_val(), 0, draws.getMax() - 1);
    // Drawing before the tile hides the counter's latency.
    Value drawn = draw();
    carried = body(place * lanes + lane, carried);
    Index next = pass(drawn, turn);
    carried.append({kernel.emit(next, i32), ring->advance(turn)});
    return Condition::less(next, draws);
  };
  Index start = pass(draw(), 0);
  return kernel.choose(
      Condition::less(start, draws),
      [&] {
        Values carried = initial;
        carried.append({kernel.emit(start, i32), ring->advance(0)});
        carried = kernel.repeat(carried, visit);
        carried.pop_back_n(2);
        return carried;
      },
      [&] { return initial; });
}
