//===- SpecializedPipeline.cpp - The contraction pipeline of sm_90a -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Panels go from the loading warps to the multiplying ones through a ring of
// slots, and sums go on to the finishing warps through a slice for each
// warpgroup. Each slot and slice has a barrier that says it is full, and one
// that says it is empty. So the next tile's loads and the last tile's epilogue
// both overlap the products.

#include "Contraction/Pipelines.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::wf;

namespace {

class SpecializedPipeline {
public:
  explicit SpecializedPipeline(ContractionKernel &parts);

  void emit();

private:
  void initializeBarriers();
  void load(Team team);
  void multiply(Index warp);
  void finish(Team team);

  /// Its rows are not aligned, so the many multiplying threads gather it.
  bool hasPackedFilter() const { return tiling.resident && tiling.isPacked(); }
  void loadResidentFilter(Team team);

  /// Starts copying a step of some factors, whose arrival fills `barrier`.
  void copy(const Tile &tile, Index step, Index slot, bool image, bool other,
            Team team, Value barrier);
  void announce(Value barrier, Value map, int64_t bytes);

  /// Barriers, by their place in shared memory.
  Value getBarrier(Index number) const;
  Value slotFull(Index slot) const { return getBarrier(slot); }
  Value slotEmpty(Index slot) const { return getBarrier(tiling.stages + slot); }
  Value sliceFull(Index slice) const {
    return getBarrier(2 * tiling.stages + slice);
  }
  Value sliceEmpty(Index slice) const {
    return sliceFull(tiling.getNumSlices() + slice);
  }
  Value filterFull() const { return sliceFull(2 * tiling.getNumSlices()); }

  /// Waits for the end of the barrier's phase that has this parity. On a new
  /// barrier, parity 1 passes at once.
  void wait(Value barrier, Index parity);
  void arrive(Value barrier);
  void fenceAsyncProxy();
  void setRegisters(size_t role);

  /// A turn counts twice round a ring, so it gives both a slot and a parity.
  Index wrapTurn(Value turn, int64_t ring) const {
    return kernel.wrap(turn, 0, 2 * ring - 1);
  }
  Value advance(Index turn, int64_t ring) const;
  Value i32(Index index) const {
    return kernel.emit(index, kernel.getI32Type());
  }

  ContractionKernel &parts;
  KernelBuilder &kernel;
  const Tiling &tiling;
  /// The byte address of shared memory.
  Index base;
  /// Null if threads gather the factors.
  Value imageMap, otherMap;
};

} // namespace

SpecializedPipeline::SpecializedPipeline(ContractionKernel &parts)
    : parts(parts), kernel(parts.kernel), tiling(parts.tiling) {
  constexpr int64_t kAlignment = 1024, kAddressBits = 18;
  // Blocks that start early go to the first SMs that are free, and two that are
  // meant for different SMs must not fit one.
  bool needsEverySm =
      parts.startsEarly && tiling.getBlocksPerSm() == 1 &&
      2 * tiling.getNumTiles() > tiling.geometry.device.multiprocessors;
  kernel.viewShared(kernel.getI8Type(), 0,
                    std::max(tiling.getSharedLayout().end,
                             needsEverySm
                                 ? tiling.getSharedLimit() / 2 + kAlignment / 2
                                 : 0));
  Value address = kernel.resize(
      memref::ExtractAlignedPointerAsIndexOp::create(kernel, parts.shared),
      kernel.getI32Type());
  base =
      floorDiv(kernel.wrap(address, 0, (1 << kAddressBits) - 1), kAlignment) *
      kAlignment;

  std::optional<TensorMap> image = getTensorMap(*parts.image);
  std::optional<TensorMap> other = getTensorMap(*parts.other);
  if (!tiling.usesTma() || !image || (!other && !hasPackedFilter()))
    return;
  imageMap = kernel.addTensorMap(parts.image->buffer, *image);
  if (!hasPackedFilter())
    otherMap = kernel.addTensorMap(parts.other->buffer, *other);
}

//===----------------------------------------------------------------------===//
// Barriers
//===----------------------------------------------------------------------===//

Value SpecializedPipeline::getBarrier(Index number) const {
  return toPointer(kernel,
                   base + tiling.getSharedLayout().barriers + number * 8,
                   unsigned(NVVM::NVVMMemorySpace::Shared));
}

void SpecializedPipeline::wait(Value barrier, Index parity) {
  Value phase = i32(parity);
  scf::WhileOp::create(
      kernel, TypeRange(), ValueRange(),
      [&](OpBuilder &, Location, ValueRange) {
        Value passed = NVVM::MBarrierTryWaitOp::create(
            kernel, kernel.getI1Type(), barrier, phase, /*ticks=*/nullptr);
        scf::ConditionOp::create(
            kernel,
            arith::XOrIOp::create(kernel, passed,
                                  kernel.integer(passed.getType(), 1)),
            ValueRange());
      },
      [&](OpBuilder &, Location, ValueRange) { scf::YieldOp::create(kernel); });
}

void SpecializedPipeline::arrive(Value barrier) {
  NVVM::MBarrierArriveOp::create(kernel, Type(), barrier, /*count=*/nullptr);
}

void SpecializedPipeline::fenceAsyncProxy() {
  NVVM::FenceProxyOp::create(
      kernel, NVVM::ProxyKind::async_shared,
      kernel.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
}

Value SpecializedPipeline::advance(Index turn, int64_t ring) const {
  return kernel.select(Condition::less(turn + 1, 2 * ring), i32(turn + 1),
                       i32(0));
}

void SpecializedPipeline::initializeBarriers() {
  int64_t loaders = imageMap ? 1 : tiling.getLoadingWarps() * kWarpThreads;
  int64_t multipliers = tiling.getMultiplyingWarps() * kWarpThreads;
  auto initialize = [&](Value barrier, int64_t arrivals) {
    NVVM::MBarrierInitOp::create(kernel, barrier, i32(arrivals),
                                 /*predicate=*/nullptr);
  };
  kernel.when(Condition::less(kernel.getThreadId(), 1), [&] {
    for (int64_t slot = 0; slot < tiling.stages; ++slot) {
      initialize(slotFull(slot), loaders);
      initialize(slotEmpty(slot),
                 tiling.wgmma ? tiling.getMultiplyingWarps() : multipliers);
    }
    for (Value map : {imageMap, otherMap})
      if (map)
        NVVM::PrefetchOp::create(kernel, /*cacheLevel=*/nullptr,
                                 /*evictPriority=*/nullptr, map,
                                 /*predicate=*/nullptr, /*tensormap=*/true);
    int64_t slices = tiling.finishers ? tiling.getNumSlices() : 0;
    for (int64_t slice = 0; slice < slices; ++slice) {
      initialize(sliceFull(slice), multipliers / slices);
      initialize(sliceEmpty(slice), tiling.finishers * kWarpThreads);
    }
    if (tiling.resident)
      initialize(filterFull(), hasPackedFilter() ? multipliers : loaders);
    fenceAsyncProxy();
  });
  kernel.barrier();
}

//===----------------------------------------------------------------------===//
// Roles
//===----------------------------------------------------------------------===//

void SpecializedPipeline::copy(const Tile &tile, Index step, Index slot,
                               bool image, bool other, Team team,
                               Value barrier) {
  auto bring = [&](const Factor &factor, Value map, Index start) {
    if (map)
      requestPanel(factor, tile, step, map,
                   base + start * factor.panel.elementBytes, barrier);
    else
      gatherPanel(factor, tile, step, parts.shared, start, team);
  };
  Slots slots = parts.getSlots(slot, step);
  if (image)
    bring(*parts.image, imageMap, slots.image);
  if (other)
    bring(*parts.other, otherMap, slots.other);
}

/// Makes `barrier` wait for the copies that this thread has started.
void SpecializedPipeline::announce(Value barrier, Value map, int64_t bytes) {
  if (map) {
    NVVM::MBarrierArriveExpectTxOp::create(
        kernel, Type(), barrier, i32(bytes), NVVM::MemScopeKind::CTA,
        /*relaxed=*/false, /*predicate=*/nullptr);
    return;
  }
  NVVM::CpAsyncMBarrierArriveOp::create(kernel, barrier);
  arrive(barrier);
}

void SpecializedPipeline::loadResidentFilter(Team team) {
  Tile first = parts.tiles.getFirst();
  kernel.loop(first.numSteps, {}, [&](Index step, const Values &) {
    copy(first, step, 0, /*image=*/false, /*other=*/true, team, filterFull());
    return Values();
  });
  announce(filterFull(), otherMap,
           parts.other->panel.getCopiedBytes() * tiling.getNumSteps());
}

void SpecializedPipeline::load(Team team) {
  int64_t imageBytes = parts.image->panel.getCopiedBytes();
  int64_t otherBytes = parts.other->panel.getCopiedBytes();
  if (tiling.resident && !hasPackedFilter())
    loadResidentFilter(team);

  parts.tiles.forEach({i32(0)}, [&](const Tile &tile, const Values &start) {
    return kernel.loop(tile.numSteps, start, [&](Index step, Values carried) {
      Index turn = wrapTurn(carried.front(), tiling.stages);
      Index slot = mod(turn, tiling.stages);
      wait(slotEmpty(slot), 1 - floorDiv(turn, tiling.stages));
      copy(tile, step, slot, /*image=*/true, /*other=*/!tiling.resident, team,
           slotFull(slot));
      announce(slotFull(slot), imageMap,
               imageBytes + (tiling.resident ? 0 : otherBytes));
      return Values{advance(turn, tiling.stages)};
    });
  });
  // A thread may not exit while a barrier still counts on its copies.
  if (!imageMap) {
    NVVM::CpAsyncCommitGroupOp::create(kernel);
    NVVM::CpAsyncWaitGroupOp::create(kernel, 0);
  }
}

void SpecializedPipeline::multiply(Index warp) {
  Multiplier multiplier(*parts.image, *parts.other, warp);
  int64_t ring = tiling.stages;
  auto releaseBefore = [&](Index turn) {
    // A wgmma reads for the whole warp, and other loads for their own thread.
    kernel.when(tiling.wgmma ? Condition::less(
                                   mod(kernel.getThreadId(), kWarpThreads), 1)
                             : Condition(),
                [&] { arrive(slotEmpty(mod(turn + ring - 1, ring))); });
  };
  if (hasPackedFilter())
    loadResidentFilter(
        {warp * kWarpThreads + mod(kernel.getThreadId(), kWarpThreads),
         tiling.getMultiplyingWarps() * kWarpThreads});
  if (tiling.resident)
    wait(filterFull(), 0);

  parts.tiles.forEach({i32(0), i32(0)}, [&](const Tile &tile, Values turns) {
    Values initial = multiplier.getZeros();
    initial.push_back(turns[0]);
    Values sums =
        kernel.loop(tile.numSteps, initial, [&](Index step, Values carried) {
          Index turn = wrapTurn(carried.pop_back_val(), ring);
          Slots slots = parts.getSlots(mod(turn, ring), step);
          wait(slotFull(mod(turn, ring)), floorDiv(turn, ring));
          if (tiling.wgmma) {
            if (!imageMap)
              fenceAsyncProxy();
            carried = multiplier.multiplyByWarpgroups(carried, base, slots);
            // This step runs on while the last one's slot is refilled.
            kernel.when(Condition::less(0, step), [&] {
              NVVM::WgmmaWaitGroupSyncOp::create(kernel, 1);
              releaseBefore(turn);
            });
          } else {
            carried = multiplier.multiplyByWarps(
                carried, parts.shared, slots,
                parts.tiles.getPixelTile(tile, step), /*rounds=*/!otherMap);
            // The copy engine could otherwise overtake loads still in flight.
            if (imageMap)
              fenceAsyncProxy();
            releaseBefore(turn + 1);
          }
          carried.push_back(advance(turn, ring));
          return carried;
        });
    turns[0] = sums.pop_back_val();
    if (tiling.wgmma) {
      sums = multiplier.awaitWarpgroups(sums);
      kernel.when(Condition::less(0, tile.numSteps),
                  [&] { releaseBefore(wrapTurn(turns[0], ring)); });
    }

    if (!tiling.finishers) {
      parts.finishInPlace(tile, multiplier, sums);
      return turns;
    }
    Index slice =
        floorDiv(warp, tiling.getMultiplyingWarps() / tiling.getNumSlices());
    Index parity = wrapTurn(turns[1], 1);
    wait(sliceEmpty(slice), 1 - parity);
    SharedSums(parts.tiles).put(multiplier, sums);
    arrive(sliceFull(slice));
    turns[1] = i32(1 - parity);
    return turns;
  });
}

void SpecializedPipeline::finish(Team team) {
  SharedSums sums(parts.tiles);
  parts.tiles.forEach({i32(0)}, [&](const Tile &tile, const Values &turn) {
    Index parity = wrapTurn(turn.front(), 1);
    kernel.loop(tiling.getNumSlices(), {}, [&](Index slice, const Values &) {
      wait(sliceFull(slice), parity);
      sums.drain(tile, slice, team, *parts.epilogue);
      arrive(sliceEmpty(slice));
      return Values();
    });
    return Values{i32(1 - parity)};
  });
}

void SpecializedPipeline::setRegisters(size_t role) {
  int64_t launch = tiling.getLaunchRegisters();
  auto traded = tiling.getTradedRegisters();
  if (!traded || (*traded)[role] == launch)
    return;
  NVVM::SetMaxRegisterOp::create(kernel, uint32_t((*traded)[role]),
                                 (*traded)[role] > launch
                                     ? NVVM::SetMaxRegisterAction::increase
                                     : NVVM::SetMaxRegisterAction::decrease);
}

void SpecializedPipeline::emit() {
  kernel.setBlocksPerSm(tiling.getBlocksPerSm());
  initializeBarriers();
  if (parts.startsEarly)
    awaitEarlierKernels(kernel);
  // Through the shuffle, ptxas sees that a warp's threads agree, and keeps what
  // follows from it in uniform registers.
  Index warp =
      kernel.wrap(gpu::ShuffleOp::create(
                      kernel, i32(floorDiv(kernel.getThreadId(), kWarpThreads)),
                      0, int32_t(kWarpThreads), gpu::ShuffleMode::IDX)
                      .getShuffleResult(),
                  0, tiling.getWarps() - 1);
  auto getTeam = [&](int64_t firstWarp, int64_t warps) {
    int64_t size = warps * kWarpThreads;
    return Team{kernel.assume(kernel.getThreadId() - firstWarp * kWarpThreads,
                              0, size - 1),
                size};
  };
  auto branch = [&](int64_t bound, function_ref<void()> below,
                    function_ref<void()> others) {
    kernel.choose(
        Condition::less(warp, bound), [&] { return below(), Values(); },
        [&] { return others(), Values(); });
  };

  int64_t multiplying = tiling.getMultiplyingWarps();
  int64_t firstLoading = multiplying + tiling.finishers;
  auto emitLoading = [&] {
    setRegisters(0);
    Team team = getTeam(firstLoading, tiling.getLoadingWarps());
    if (!imageMap)
      return load(team);
    kernel.when(Condition::less(warp, firstLoading + 1), [&] {
      kernel.when(
          NVVM::ElectSyncOp::create(kernel, kernel.getI1Type(), Value()),
          [&] { load(team); });
    });
  };
  auto emitFinishing = [&] {
    setRegisters(1);
    finish(getTeam(multiplying, tiling.finishers));
  };
  branch(
      multiplying,
      [&] {
        setRegisters(2);
        multiply(kernel.assume(warp, 0, multiplying - 1));
      },
      [&] {
        if (tiling.finishers)
          branch(firstLoading, emitFinishing, emitLoading);
        else
          emitLoading();
      });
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
