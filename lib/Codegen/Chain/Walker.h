//===- Walker.h - The warps that walk along a chain's scores --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CHAIN_WALKER_H
#define WARPFOLD_LIB_CODEGEN_CHAIN_WALKER_H

#include "Chain/Products.h"
#include "Chain/RunningSoftmax.h"
#include "TensorCores/Elements.h"

namespace mlir::wf {

/// Emits what one multiplying warp does for one tile.
class Walker {
public:
  /// What passes from one tile to the next: the counts of tiles and of steps,
  /// the lap of the warpgroups' turns, and the chain's total if registers hold
  /// it.
  struct Counts {
    Value tiles, steps, lap;
    Values total;
  };

  /// `turns` is the ring by which warpgroups alternate, if they do. The output
  /// of a total has a first axis for the shares.
  Walker(FusionKernel &emitter, const ChainTiling &tiling,
         const Streams &streams, ArrayRef<Buffer *> outputs, const Ring *turns,
         Index warp, const ChainTile &tile, Counts counts);

  Counts walk();

private:
  /// The elements of one product that this thread holds.
  struct Fragments {
    /// Coordinates are inside the product, even for an element that is not.
    SmallVector<Place> places;
    /// Those that may be inside.
    SmallVector<Point> points;
  };

  Fragments locate(Value product,
                   ArrayRef<std::pair<size_t, Index>> cells) const;
  Values evaluate(Evaluator &evaluator, Value tensor,
                  const Fragments &fragments, double outside) const;
  /// `start` is the first column, if `fragments` are whole ones in order.
  void store(Evaluator &evaluator, Operation *origin,
             const Fragments &fragments, const Condition &condition,
             std::optional<Index> start = {});
  using Cells = SmallVector<std::pair<size_t, Index>>;
  Cells listCells(Index start, int64_t columns) const;
  Values loadAddend(size_t stream, Index turn) const;
  Cells tradeFragments(Values &values, Index start) const;

  void computeHead();
  SmallVector<Sums, 2> startFirsts();
  SmallVector<Values, 2> finishFirsts(ArrayRef<Sums> started, int64_t pending);
  SmallVector<Values, 2> mapScores(ArrayRef<Values> scores, Index start);
  void addToTotal(Evaluator &evaluator, const Fragments &fragments,
                  Buffer &output);
  void pack(ArrayRef<Values> mapped);
  SmallVector<Sums, 2> startSeconds(Value count, bool awaits = true);
  void finishSeconds(ArrayRef<Sums> started, Value count);
  void takeStep(Index start);
  void storeSums(size_t second);
  void finish();

  Values save() const;
  void restore(ArrayRef<Value> state);

  FusionKernel &emitter;
  KernelBuilder &kernel;
  const ChainTiling &tiling;
  const Chain &chain;
  const Streams &streams;
  ArrayRef<Buffer *> outputs;
  const Ring *turns;
  Index warp, lane;
  ChainTile tile;
  Products products;
  /// The input of the softmax, before a scale that its exponential can take in.
  Value unscaled;

  Counts counts;
  std::optional<RunningSoftmax> softmax;
  /// The left factor that a head has computed.
  Registers head;
  /// For each second product: its sums, and the left factor that it takes next.
  SmallVector<Values, 2> sums;
  SmallVector<Registers, 2> packed;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CHAIN_WALKER_H
