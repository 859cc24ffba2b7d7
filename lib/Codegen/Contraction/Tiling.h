//===- Tiling.h - The sizes of a contraction's kernel ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CONTRACTION_TILING_H
#define WARPFOLD_LIB_CODEGEN_CONTRACTION_TILING_H

#include "Contraction/Geometry.h"
#include "TensorCores/Panel.h"
#include "TensorCores/TileQueue.h"

namespace mlir::wf {

/// The fields of a `#wf.contraction`, in a form that is cheap to vary.
struct ContractionPlan {
  /// Gives nothing if a list has the wrong length.
  static std::optional<ContractionPlan> get(ContractionAttr attribute);
  ContractionAttr getAttribute(MLIRContext *context, int64_t leastPixels = 0,
                               Attribute smaller = {}) const;

  int64_t rows = 0, columns = 0, depth = 0;
  int64_t rowWarps = 1, columnWarps = 1;
  int64_t channels = 0, stages = 2, blocks = 1;
  Shape patch = {};
  int64_t groups = 1, splits = 1, finishers = 0, mappers = 0;
  bool resident = false, specialized = false, gather = false, wgmma = false;
  bool slides = false, draws = false;

  bool operator==(const ContractionPlan &) const = default;
};

/// Where things start in shared memory, in bytes. The image's slots come first.
struct SharedLayout {
  int64_t other, sums, barriers, tickets, end;
};

/// All the constants that follow from a plan.
struct Tiling : ContractionPlan {
  /// Says what is wrong with `plan`, if anything.
  static StringRef findFault(const Geometry &geometry,
                             const ContractionPlan &plan);

  Tiling(const Geometry &geometry, const ContractionPlan &plan);

  bool hasHalo() const { return !patch.empty(); }
  /// Whether slabs are shorter than a vector, and so read element by element.
  bool isPacked() const { return channels % geometry.getVector() != 0; }
  /// `wgmma` takes a packed halo this many units of depth at a time.
  static constexpr int64_t kPackedUnits = 4;
  /// Whether pixels are too, so that a row of the panel is one of the halo.
  bool hasPackedRows() const { return isPacked() && geometry.groups == 1; }
  /// Whether the copy engine loads the factors, if their storage lets it.
  bool usesTma() const;

  /// How many of each a tile takes at a time.
  int64_t getPixels() const { return geometry.sumsPixels() ? depth : rows; }
  int64_t getFeatures() const { return geometry.sumsPixels() ? rows : depth; }
  /// A slab is `channels` of one tap.
  int64_t getSlabs() const;
  int64_t getSlabsPerTap() const;
  int64_t getColumnsPerGroup() const { return columns / groups; }
  Shape getHalo() const;
  /// Pixels fill a patch in strips of 8 across, so that groups of 8 are evenly
  /// spaced in its halo. Returns the number of strips, and the extents of one.
  Shape getPatchDigits() const;
  /// Whether each `count` pixels in turn are whole windows of the pool.
  bool holdsWindows(int64_t count) const;
  /// Returns how many elements before its first pixel a packed row starts, so
  /// that it starts on a vector.
  int64_t getPackedLead() const;
  /// Whether a filter gradient's patches take in pixels that do not exist.
  /// Those have no gradient, but may have an infinity in their window.
  bool sumsOverhang() const;
  /// Whether a tile leaves out the taps along the outermost axis that read only
  /// padding, as those of a wide dilation often do.
  bool skipsPadding() const;

  /// Returns how many fragments of rows a warp multiplies.
  int64_t getRowFragments() const { return rows / rowWarps / kFragmentRows; }
  /// For a plan that slides: returns how many fragments of its halo serve
  /// those, with all the taps along the last axis but one.
  int64_t getSlidingFragments() const {
    return getRowFragments() + geometry.axes.end()[-2].numTaps - 1;
  }
  /// Whether blocks stay for many tiles, and so may draw them from a counter.
  bool canDraw() const;

  int64_t getNumPixelTiles() const;
  int64_t getNumFeatureTiles() const;
  int64_t getNumColumnTiles() const;
  /// Returns how many tiles the blocks share, with each split apart.
  int64_t getNumTiles() const;
  /// Returns the most steps that a tile takes, over all its phases.
  int64_t getNumSteps() const;

  /// For a reduction: returns how many finishing threads give one row of
  /// partials, and how many such rows each result has in any run. The latter is
  /// null if a tile would have pixels of two results.
  int64_t getThreadsPerPartial() const;
  AffineExpr countPartials() const;

  Panel getImagePanel() const;
  Panel getOtherPanel() const;
  int64_t getNumSlots() const;
  SharedLayout getSharedLayout() const;
  int64_t getSharedLimit() const;
  /// Returns the distance between rows of sums in shared memory, in elements.
  int64_t getSumsPitch() const { return columns + kFragmentColumns; }

  int64_t getMultiplyingWarps() const { return rowWarps * columnWarps; }
  int64_t getLoadingWarps() const;
  int64_t getWarps() const;
  /// The finishers take a tile in this many slices of rows.
  int64_t getNumSlices() const;
  /// How many blocks must fit a multiprocessor, and how many are taken to.
  int64_t getBlocksPerSm() const;
  int64_t countSharingBlocks() const;

  int64_t getAccumulators() const;
  /// Returns how many columns one `wgmma` takes.
  int64_t getInstructionColumns() const;
  /// Returns the registers that each thread has at the start.
  int64_t getLaunchRegisters() const;
  /// Returns how many vectors of sums a finishing thread takes at a time. Their
  /// loads are in flight together.
  int64_t getVectorsInFlight() const;
  static constexpr int64_t kLeastInFlight = 4;
  /// Returns what each thread of the loading, finishing and multiplying warps
  /// has after they have traded registers, or nothing if they do not.
  std::optional<std::array<int64_t, 3>> getTradedRegisters() const;

  const Geometry &geometry;

private:
  Panel getOtherPart(int64_t bytes) const;
  int64_t getNeededRegisters() const;
  int64_t getFinishingRegisters() const;
  int64_t getRegistersFor(int64_t warps) const;
  StringRef findShapeFault() const;
  StringRef findWarpgroupFault() const;
  bool canSlide() const;
  StringRef findExtensionFault() const;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CONTRACTION_TILING_H
