//===- Ring.h - Slots that warps pass to each other -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_TENSORCORES_RING_H
#define WARPFOLD_LIB_CODEGEN_TENSORCORES_RING_H

#include "TensorCores/Roles.h"
#include "warpfold/Tile/TileOps.h"

namespace mlir::wf {

/// Emits the ops of a `!tile.ring`. A *turn* counts twice round the ring, so it
/// gives both a slot and a lap.
class Ring {
public:
  /// Its barriers start `offset` bytes into shared memory.
  Ring(KernelBuilder &kernel, int64_t offset, int64_t slots, int64_t producers,
       int64_t consumers, tile::Writer writer = tile::Writer::Stores,
       tile::Reader reader = tile::Reader::Loads)
      : kernel(kernel), slots(slots) {
    auto type = kernel.getType<tile::RingType>(slots, producers, consumers,
                                               writer, reader);
    ring = tile::RingOp::create(
        kernel, type,
        kernel.viewShared(kernel.getI64Type(), offset,
                          type.getNumBarriers() * int64_t(sizeof(int64_t))));
  }

  operator Value() const { return ring; }

  /// A loop carries a turn as a value.
  Value getFirstTurn() const { return i32(0); }
  Index getTurn(Value turn) const {
    return kernel.wrap(turn, 0, 2 * slots - 1);
  }
  Value advance(Index turn) const {
    return kernel.select(Condition::less(turn + 1, 2 * slots), i32(turn + 1),
                         i32(0));
  }
  Index getSlot(Index turn) const { return mod(turn, slots); }
  Value emitSlot(Index turn) const { return i32(getSlot(turn)); }

  void acquire(Index turn) const { wait<tile::AcquireOp>(turn); }
  void commit(Index turn, int64_t bytes = 0) const {
    tile::CommitOp::create(kernel, ring, emitSlot(turn), uint32_t(bytes));
  }
  void await(Index turn) const { wait<tile::AwaitOp>(turn); }
  void release(Index turn) const {
    tile::ReleaseOp::create(kernel, ring, emitSlot(turn));
  }

private:
  template <typename Op>
  void wait(Index turn) const {
    Value slot = emitSlot(turn);
    Op::create(kernel, ring, slot, i32(floorDiv(turn, slots)));
  }
  Value i32(Index index) const {
    return kernel.emit(index, kernel.getI32Type());
  }

  KernelBuilder &kernel;
  int64_t slots;
  Value ring;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_TENSORCORES_RING_H
