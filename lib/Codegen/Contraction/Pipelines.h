//===- Pipelines.h - Overlapping a contraction's loads and products -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CONTRACTION_PIPELINES_H
#define WARPFOLD_LIB_CODEGEN_CONTRACTION_PIPELINES_H

#include "Contraction/Epilogue.h"
#include "Contraction/Prologue.h"

namespace mlir::wf {

/// The parts of a contraction's kernel, which a pipeline puts in order.
struct ContractionKernel {
  /// `otherParts` is empty unless the factors are split.
  ContractionKernel(const PlacedFusion &placed, const Tiling &tiling,
                    ArrayRef<Storage> otherParts, const Storage &scratch,
                    const std::optional<PartialStorage> &reduced,
                    std::optional<Storage> counters, bool startsEarly);

  /// Returns where the panels of `step` lie if it takes `slot`.
  Slots getSlots(Index slot, Index step) const;

  /// Has `team` start copying a step of `factor` to `base`, or else compute it.
  void gather(const Factor &factor, const Tile &tile, Index step, Index base,
              Team team) const;
  /// Has `team` run the maps of the prologue on a step at `base`.
  void map(const Tile &tile, Index step, Index base, Team team) const;

  /// Runs `body` on each tile of this block, as `TileQueue::run` does.
  Values forEachTile(std::optional<Team> dealers, const Values &initial,
                     Tiles::Body body) const {
    return queue.run(dealers, initial,
                     [&](Index number, const Values &carried) {
                       return tiles.visit(number, carried, body);
                     });
  }

  /// Stores a tile straight from the accumulators.
  void finishInPlace(const Tile &tile, const Multiplier &multiplier,
                     ArrayRef<Value> sums);

  /// Has `team` take a tile from shared memory to the epilogue. `take` runs the
  /// function that it is given, once a slice is there.
  void finishShared(const Tile &tile, Team team,
                    function_ref<void(Index slice, function_ref<void()>)> take);

  const Tiling &tiling;
  /// Whether to overlap its launch with the kernel before it.
  bool startsEarly;
  FusionKernel emitter;
  KernelBuilder &kernel;
  Tiles tiles;
  TileQueue queue;
  /// The layout of an image that is in no memory.
  std::optional<Buffer> computed;
  std::unique_ptr<Factor> image, other;
  std::optional<PrologueEmitter> prologue;
  /// The sums of a split go to `partials`, and others to `epilogue`.
  Buffer *partials = nullptr;
  std::unique_ptr<Epilogue> epilogue;
  std::optional<TileReducer> reducer;
};

/// Lets a kernel for sm_90a start before the one before it ends, and the next
/// before it does. No global memory may be touched before this.
void awaitEarlierKernels(KernelBuilder &kernel);

/// Every warp copies some steps ahead, multiplies and finishes.
void emitMultistagePipeline(ContractionKernel &parts);

/// Some warps load, some multiply and some finish, each at its own pace.
void emitSpecializedPipeline(ContractionKernel &parts);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CONTRACTION_PIPELINES_H
