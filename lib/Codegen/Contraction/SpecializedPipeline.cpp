//===- SpecializedPipeline.cpp - The contraction pipeline of sm_90a -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Panels go from the loading warps to the multiplying ones through a ring, and
// sums go on to the finishing warps through another, which has a slice of the
// tile for each warpgroup. So the next tile's loads and the last tile's
// epilogue both overlap the products.

#include "Contraction/Pipelines.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::wf;

namespace {
class SpecializedPipeline {
public:
  explicit SpecializedPipeline(ContractionKernel &parts);
  void emit();

private:
  /// Its rows are not aligned, so the many multiplying threads gather it.
  bool hasPackedFilter() const { return tiling.resident && tiling.isPacked(); }
  /// Returns null if threads must gather `factor`.
  Value addMap(const Factor &factor);
  int64_t countLoaders() const {
    return imageMap ? 1 : tiling.getLoadingWarps() * kWarpThreads;
  }
  int64_t countMultipliers() const {
    return tiling.getMultiplyingWarps() * kWarpThreads;
  }
  /// Returns a ring whose barriers come after those of `before` other slots.
  Ring makeRing(int64_t before, int64_t slots, int64_t producers,
                int64_t consumers, Value map) const;

  /// Starts copying a step of `factor`, as part of a turn of `ring`.
  void copy(const Factor &factor, const Tile &tile, Index step, Index base,
            Team team, const Ring &ring, Index turn);
  void loadResidentFilter(Team team);
  void load(Team team);
  Values multiplyByWarps(const Multiplier &multiplier, const Tile &tile,
                         Value &turn);
  Values multiplyByWarpgroups(const Multiplier &multiplier, const Tile &tile,
                              Value &turn);
  void multiply(Index warp, Team team);
  void finish(Team team);

  ContractionKernel &parts;
  KernelBuilder &kernel;
  const Tiling &tiling;
  Value imageMap, otherMap;
  Ring panels, filter, slices;
};
} // namespace

Value SpecializedPipeline::addMap(const Factor &factor) {
  if (!tiling.usesTma() || !getTensorMap(*parts.image) ||
      !(hasPackedFilter() || getTensorMap(*parts.other)))
    return nullptr;
  std::optional<TensorMap> map = getTensorMap(factor);
  return map ? kernel.addTensorMap(factor.buffer, *map) : nullptr;
}

Ring SpecializedPipeline::makeRing(int64_t before, int64_t slots,
                                   int64_t producers, int64_t consumers,
                                   Value map) const {
  return {kernel,
          tiling.getSharedLayout().barriers + before * kRingSlotBytes,
          slots,
          producers,
          consumers,
          map ? tile::Writer::Boxes : tile::Writer::Copies,
          tiling.wgmma ? tile::Reader::Products : tile::Reader::Loads};
}

SpecializedPipeline::SpecializedPipeline(ContractionKernel &parts)
    : parts(parts), kernel(parts.kernel), tiling(parts.tiling),
      imageMap(addMap(*parts.image)),
      otherMap(hasPackedFilter() ? nullptr : addMap(*parts.other)),
      panels(makeRing(0, tiling.stages, countLoaders(), countMultipliers(),
                      imageMap)),
      filter(makeRing(tiling.stages, 1,
                      hasPackedFilter() ? countMultipliers() : countLoaders(),
                      /*consumers=*/0, otherMap)),
      slices(kernel,
             tiling.getSharedLayout().barriers +
                 (tiling.stages + 1) * kRingSlotBytes,
             tiling.getNumSlices(), countMultipliers() / tiling.getNumSlices(),
             tiling.finishers * kWarpThreads) {
  // Blocks that start early go to the first SMs that are free, and two that are
  // meant for different SMs must not fit one.
  if (parts.startsEarly && tiling.getBlocksPerSm() == 1 &&
      2 * tiling.getNumTiles() > tiling.geometry.device.multiprocessors)
    kernel.viewShared(kernel.getI8Type(), 0, tiling.getSharedLimit() / 2 + 512);
}

//===----------------------------------------------------------------------===//
// Loading
//===----------------------------------------------------------------------===//

void SpecializedPipeline::copy(const Factor &factor, const Tile &tile,
                               Index step, Index base, Team team,
                               const Ring &ring, Index turn) {
  if (Value map = &factor == parts.image.get() ? imageMap : otherMap)
    requestPanel(factor, tile, step, map, parts.shared, base, ring, turn);
  else
    gatherPanel(factor, tile, step, parts.shared, base, team);
}

void SpecializedPipeline::loadResidentFilter(Team team) {
  Tile first = parts.tiles.getFirst();
  kernel.loop(first.numSteps, {}, [&](Index step, const Values &) {
    copy(*parts.other, first, step, parts.getSlots(0, step).other, team, filter,
         0);
    return Values();
  });
  filter.commit(0, parts.other->panel.getCopiedBytes() * tiling.getNumSteps());
}

void SpecializedPipeline::load(Team team) {
  int64_t bytes = parts.image->panel.getCopiedBytes() +
                  (tiling.resident ? 0 : parts.other->panel.getCopiedBytes());
  if (tiling.resident && !hasPackedFilter())
    loadResidentFilter(team);
  auto loadTile = [&](const Tile &tile, const Values &start) {
    return kernel.loop(tile.numSteps, start, [&](Index step, Values carried) {
      Index turn = panels.getTurn(carried.front());
      panels.acquire(turn);
      Slots slots = parts.getSlots(panels.getSlot(turn), step);
      copy(*parts.image, tile, step, slots.image, team, panels, turn);
      if (!tiling.resident)
        copy(*parts.other, tile, step, slots.other, team, panels, turn);
      panels.commit(turn, bytes);
      return Values{panels.advance(turn)};
    });
  };
  parts.queue.deal(team, {panels.getFirstTurn()}, loadTile);
  // A thread may not exit while a ring still counts on its copies.
  if (!imageMap) {
    tile::CommitCopiesOp::create(kernel);
    tile::AwaitCopiesOp::create(kernel, 0);
  }
}

//===----------------------------------------------------------------------===//
// Multiplying and finishing
//===----------------------------------------------------------------------===//

Values SpecializedPipeline::multiplyByWarps(const Multiplier &multiplier,
                                            const Tile &tile, Value &turn) {
  Values sums = multiplier.getZeros();
  sums.push_back(turn);
  sums = kernel.loop(tile.numSteps, sums, [&](Index step, Values carried) {
    Index now = panels.getTurn(carried.pop_back_val());
    panels.await(now);
    carried = multiplier.multiplyByWarps(
        carried, parts.shared, parts.getSlots(panels.getSlot(now), step),
        parts.tiles.getPixelTile(tile, step), /*rounds=*/!otherMap);
    panels.release(now);
    carried.push_back(panels.advance(now));
    return carried;
  });
  turn = sums.pop_back_val();
  return sums;
}

Values SpecializedPipeline::multiplyByWarpgroups(const Multiplier &multiplier,
                                                 const Tile &tile,
                                                 Value &turn) {
  int64_t count = tiling.getAccumulators();
  Value zeros =
      tile::ZerosOp::create(kernel, kernel.getType<tile::SumsType>(count));
  Values last = kernel.loop(tile.numSteps, {zeros, turn},
                            [&](Index step, Values carried) {
                              Index now = panels.getTurn(carried[1]);
                              panels.await(now);
                              Value sums = multiplier.multiplyByWarpgroups(
                                  carried[0], parts.shared,
                                  parts.getSlots(panels.getSlot(now), step));
                              // This step runs on while the last one's slot is
                              // refilled.
                              kernel.when(Condition::less(0, step), [&] {
                                tile::AwaitProductsOp::create(kernel, 1);
                                panels.release(now + tiling.stages - 1);
                              });
                              return Values{sums, panels.advance(now)};
                            });
  turn = last[1];
  Values sums =
      tile::TakeSumsOp::create(
          kernel, SmallVector<Type>(count, kernel.getF32Type()), last[0])
          .getResults();
  kernel.when(Condition::less(0, tile.numSteps), [&] {
    panels.release(panels.getTurn(turn) + tiling.stages - 1);
  });
  return sums;
}

void SpecializedPipeline::multiply(Index warp, Team team) {
  Multiplier multiplier(*parts.image, *parts.other, warp);
  if (hasPackedFilter())
    loadResidentFilter(team);
  if (tiling.resident)
    filter.await(0);

  int64_t numSlices = tiling.getNumSlices();
  Index slice = floorDiv(warp, tiling.getMultiplyingWarps() / numSlices);
  Value first = panels.getFirstTurn();
  parts.queue.follow({first, first}, [&](const Tile &tile, Values carried) {
    Values sums = tiling.wgmma
                      ? multiplyByWarpgroups(multiplier, tile, carried[0])
                      : multiplyByWarps(multiplier, tile, carried[0]);
    if (!tiling.finishers) {
      parts.finishInPlace(tile, multiplier, sums);
      return carried;
    }
    Index lap = kernel.wrap(carried[1], 0, 1);
    slices.acquire(lap * numSlices + slice);
    SharedSums(parts.tiles).put(multiplier, sums);
    slices.commit(lap * numSlices + slice);
    carried[1] = kernel.emit(1 - lap, kernel.getI32Type());
    return carried;
  });
}

void SpecializedPipeline::finish(Team team) {
  SharedSums sums(parts.tiles);
  int64_t numSlices = tiling.getNumSlices();
  auto finishTile = [&](const Tile &tile, const Values &carried) {
    Index lap = kernel.wrap(carried.front(), 0, 1);
    kernel.loop(numSlices, {}, [&](Index slice, const Values &) {
      slices.await(lap * numSlices + slice);
      sums.drain(tile, slice, team, *parts.epilogue);
      slices.release(lap * numSlices + slice);
      return Values();
    });
    return Values{kernel.emit(1 - lap, kernel.getI32Type())};
  };
  parts.queue.follow({slices.getFirstTurn()}, finishTile);
}

void SpecializedPipeline::emit() {
  kernel.setBlocksPerSm(tiling.getBlocksPerSm());
  Values rings = {panels}, maps = {imageMap, otherMap};
  llvm::erase(maps, Value());
  if (tiling.finishers)
    rings.push_back(slices);
  if (tiling.resident)
    rings.push_back(filter);
  if (std::optional<Ring> tickets =
          parts.queue.share(countLoaders() + countMultipliers() +
                            tiling.finishers * kWarpThreads))
    rings.push_back(*tickets);
  tile::InitRingsOp::create(kernel, rings, maps);
  if (parts.startsEarly)
    awaitEarlierKernels(kernel);

  auto traded = tiling.getTradedRegisters();
  auto [loading, finishing, multiplying] =
      traded.value_or(std::array{0L, 0L, 0L});
  SmallVector<Role> roles = {
      {tiling.getMultiplyingWarps(), multiplying,
       [&](Index warp, Team team) { multiply(warp, team); }},
      {tiling.finishers, finishing, [&](Index, Team team) { finish(team); }},
      {tiling.getLoadingWarps(), loading, [&](Index warp, Team team) {
         if (!imageMap)
           return load(team);
         emitOnOneThread(kernel, warp, [&] { load({0, 1}); });
       }}};
  llvm::erase_if(roles, [](const Role &role) { return role.warps == 0; });
  emitRoles(kernel, roles, tiling.getLaunchRegisters());
}

void wf::awaitEarlierKernels(KernelBuilder &kernel) {
  kernel.keepLoadsInPlace();
  for (auto action : {NVVM::GridDepActionKind::wait,
                      NVVM::GridDepActionKind::launch_dependents})
    NVVM::GriddepcontrolOp::create(kernel, action);
}

void wf::emitSpecializedPipeline(ContractionKernel &parts) {
  SpecializedPipeline(parts).emit();
}
