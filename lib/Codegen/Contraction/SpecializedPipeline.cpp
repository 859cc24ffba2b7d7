//===- SpecializedPipeline.cpp - The contraction pipeline of sm_90a -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Panels go from the loading warps to the multiplying ones through a ring, and
// sums go on to the finishing warps through another, which has a slice of the
// tile for each warpgroup. So the next tile's loads and the last tile's
// epilogue both overlap the products. Any mapping warps change each panel in
// its slot, and say through a further ring that it is ready.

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
  /// Returns a map for each part, or none if threads must gather `factor`.
  Values addMaps(const Factor &factor);
  bool hasBoxes() const { return !imageMaps.empty(); }
  int64_t countLoaders() const {
    return hasBoxes()
               ? 1
               : (tiling.getLoadingWarps() - tiling.mappers) * kWarpThreads;
  }
  int64_t countMultipliers() const {
    return tiling.getMultiplyingWarps() * kWarpThreads;
  }
  /// Returns a ring whose barriers come after those of `before` other slots.
  Ring makeRing(int64_t before, int64_t slots, int64_t producers,
                int64_t consumers, ArrayRef<Value> maps) const;

  /// Starts copying a step of `factor`, as part of a turn of `ring`.
  void copy(const Factor &factor, const Tile &tile, Index step, Index base,
            Team team, const Ring &ring, Index turn);
  void loadResidentFilter(Team team);
  void load(Team team);
  void map(Team team);
  void loadOrMap(Index warp, Team team);
  void awaitPanels(Index turn);
  Values multiplyInTurn(const Multiplier &multiplier, const Tile &tile,
                        Value &turn);
  Values multiplyAhead(const Multiplier &multiplier, const Tile &tile,
                       Value &turn);
  void multiply(Index warp, Team team);
  void finish(Team team);

  ContractionKernel &parts;
  KernelBuilder &kernel;
  const Tiling &tiling;
  Values imageMaps, otherMaps;
  Ring panels, filter, slices;
  std::optional<Ring> mapped;
};
} // namespace

Values SpecializedPipeline::addMaps(const Factor &factor) {
  std::optional<TensorMap> map = getTensorMap(factor);
  if (!tiling.usesTma() || !map || !getTensorMap(*parts.image) ||
      !(hasPackedFilter() || getTensorMap(*parts.other)))
    return {};
  return llvm::map_to_vector(factor.parts, [&](const Buffer *part) {
    return kernel.addTensorMap(*part, *map);
  });
}

Ring SpecializedPipeline::makeRing(int64_t before, int64_t slots,
                                   int64_t producers, int64_t consumers,
                                   ArrayRef<Value> maps) const {
  return {kernel,
          tiling.getSharedLayout().barriers + before * kRingSlotBytes,
          slots,
          producers,
          consumers,
          maps.empty() ? tile::Writer::Copies : tile::Writer::Boxes,
          !tiling.wgmma ? tile::Reader::Loads
          : tiling.geometry.isSplit() || tiling.slides || tiling.isPacked()
              ? tile::Reader::Both
              : tile::Reader::Products};
}

SpecializedPipeline::SpecializedPipeline(ContractionKernel &parts)
    : parts(parts), kernel(parts.kernel), tiling(parts.tiling),
      imageMaps(addMaps(*parts.image)),
      otherMaps(hasPackedFilter() ? Values() : addMaps(*parts.other)),
      panels(makeRing(0, tiling.stages, countLoaders(), countMultipliers(),
                      imageMaps)),
      filter(makeRing(tiling.stages, 1,
                      hasPackedFilter() ? countMultipliers() : countLoaders(),
                      /*consumers=*/0, otherMaps)),
      slices(kernel,
             tiling.getSharedLayout().barriers +
                 (tiling.stages + 1) * kRingSlotBytes,
             tiling.getNumSlices(), countMultipliers() / tiling.getNumSlices(),
             tiling.finishers * kWarpThreads) {
  if (tiling.mappers)
    mapped.emplace(kernel,
                   tiling.getSharedLayout().barriers +
                       (tiling.stages + 1 + tiling.getNumSlices()) *
                           kRingSlotBytes,
                   tiling.stages, tiling.mappers * kWarpThreads,
                   /*consumers=*/0, tile::Writer::Stores,
                   tiling.wgmma && !tiling.slides ? tile::Reader::Products
                                                  : tile::Reader::Loads);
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
  ArrayRef<Value> maps = &factor == parts.image.get() ? imageMaps : otherMaps;
  if (maps.empty())
    parts.gather(factor, tile, step, base, team);
  else
    requestPanel(factor, tile, step, maps, base, ring, turn);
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
  parts.forEachTile(team, {panels.getFirstTurn()}, loadTile);
  // A thread may not exit while a ring still counts on its copies.
  if (!hasBoxes()) {
    tile::CommitCopiesOp::create(kernel);
    tile::AwaitCopiesOp::create(kernel, 0);
  }
}

/// A slot is not refilled until it has been multiplied, so `mapped` needs no
/// releases.
void SpecializedPipeline::map(Team team) {
  auto mapTile = [&](const Tile &tile, const Values &start) {
    return kernel.loop(tile.numSteps, start, [&](Index step, Values carried) {
      Index turn = panels.getTurn(carried.front());
      panels.await(turn);
      parts.map(tile, step, parts.getSlots(panels.getSlot(turn), step).image,
                team);
      mapped->commit(turn);
      return Values{panels.advance(turn)};
    });
  };
  parts.forEachTile(/*dealers=*/{}, {panels.getFirstTurn()}, mapTile);
}

/// These share a role, because a warpgroup trades its registers as one.
void SpecializedPipeline::loadOrMap(Index warp, Team team) {
  int64_t loaders = team.size - tiling.mappers * kWarpThreads;
  if (hasBoxes())
    emitOnOneThread(kernel, warp, [&] { load({0, 1}); });
  else
    kernel.when(Condition::less(warp * kWarpThreads, loaders), [&] {
      load({kernel.assume(team.member, 0, loaders - 1), loaders});
    });
  if (int64_t size = team.size - loaders)
    kernel.when(Condition::less(0, warp), [&] {
      map({kernel.assume(team.member - loaders, 0, size - 1), size});
    });
}

//===----------------------------------------------------------------------===//
// Multiplying and finishing
//===----------------------------------------------------------------------===//

void SpecializedPipeline::awaitPanels(Index turn) {
  panels.await(turn);
  if (mapped)
    mapped->await(turn);
}

Values SpecializedPipeline::multiplyInTurn(const Multiplier &multiplier,
                                           const Tile &tile, Value &turn) {
  Values sums = multiplier.getZeros();
  sums.push_back(turn);
  sums = kernel.loop(tile.numSteps, sums, [&](Index step, Values carried) {
    Index now = panels.getTurn(carried.pop_back_val());
    awaitPanels(now);
    carried = multiplier.multiply(
        carried, parts.getSlots(panels.getSlot(now), step),
        parts.tiles.getPixelTile(tile, step), /*rounds=*/otherMaps.empty());
    panels.release(now);
    carried.push_back(panels.advance(now));
    return carried;
  });
  turn = sums.pop_back_val();
  return sums;
}

Values SpecializedPipeline::multiplyAhead(const Multiplier &multiplier,
                                          const Tile &tile, Value &turn) {
  int64_t count = tiling.getAccumulators();
  Type sum = tiling.geometry.getSumType();
  Value zeros = tile::ZerosOp::create(
      kernel, kernel.getType<tile::SumsType>(count, sum.isInteger()));
  Values last = kernel.loop(
      tile.numSteps, {zeros, turn}, [&](Index step, Values carried) {
        Index now = panels.getTurn(carried[1]);
        awaitPanels(now);
        // This step runs on while the last one's slot is refilled.
        Value sums = multiplier.startStep(
            carried[0], parts.getSlots(panels.getSlot(now), step), [&] {
              kernel.when(Condition::less(0, step),
                          [&] { panels.release(now + tiling.stages - 1); });
            });
        return Values{sums, panels.advance(now)};
      });
  turn = last[1];
  Values sums =
      tile::TakeSumsOp::create(kernel, SmallVector<Type>(count, sum), last[0])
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
  parts.forEachTile(
      /*dealers=*/{}, {first, first}, [&](const Tile &tile, Values carried) {
        if (parts.epilogue)
          parts.epilogue->prefetch(parts.tiles, tile, team);
        Values sums = tiling.wgmma && !tiling.geometry.isSplit() &&
                              !tiling.geometry.promotesSums()
                          ? multiplyAhead(multiplier, tile, carried[0])
                          : multiplyInTurn(multiplier, tile, carried[0]);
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
  int64_t numSlices = tiling.getNumSlices();
  auto finishTile = [&](const Tile &tile, const Values &carried) {
    Index lap = kernel.wrap(carried.front(), 0, 1);
    parts.finishShared(tile, team,
                       [&](Index slice, function_ref<void()> drain) {
                         slices.await(lap * numSlices + slice);
                         drain();
                         slices.release(lap * numSlices + slice);
                       });
    return Values{kernel.emit(1 - lap, kernel.getI32Type())};
  };
  parts.forEachTile(/*dealers=*/{}, {slices.getFirstTurn()}, finishTile);
}

void SpecializedPipeline::emit() {
  kernel.setBlocksPerSm(tiling.getBlocksPerSm());
  Values rings = {panels}, maps = imageMaps;
  maps.append(otherMaps);
  if (tiling.finishers)
    rings.push_back(slices);
  if (tiling.resident)
    rings.push_back(filter);
  if (mapped)
    rings.push_back(*mapped);
  if (std::optional<Ring> tickets =
          parts.queue.share(countLoaders() + countMultipliers() +
                            (tiling.finishers + tiling.mappers) * kWarpThreads))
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
      {tiling.getLoadingWarps(), loading,
       [&](Index warp, Team team) { loadOrMap(warp, team); }}};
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
