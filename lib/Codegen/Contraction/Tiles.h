//===- Tiles.h - Where a contraction's tiles lie --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CONTRACTION_TILES_H
#define WARPFOLD_LIB_CODEGEN_CONTRACTION_TILES_H

#include "Contraction/Tiling.h"
#include "TensorCores/Elements.h"

namespace mlir::wf {

/// What one set of accumulators holds. Tiles and steps are given by number.
struct Tile {
  /// Its place in a matmul's batch.
  Point matrix;
  Index rows, columns, split, phase;
  Index firstStep, numSteps;
  /// The phase's first row in the table of taps.
  Index firstTap;
};

/// Some channels of one tap.
struct Slab {
  /// From a pixel's origin in the image.
  Point offsets;
  Index filterTap;
  /// The first, within its group.
  Index channel;
};

/// Turns places in tiles into coordinates of the tensors.
class Tiles {
public:
  /// Sizes the grid. With `isBackwards`, the last pixels come first.
  Tiles(KernelBuilder &kernel, const Tiling &tiling, bool isBackwards);

  Index getNumTiles() const { return numTiles; }
  Index getBlock() const { return block; }
  /// Runs `body` on each phase of a tile, passing values from one to the next.
  using Body = function_ref<Values(const Tile &, Values)>;
  Values visit(Index number, const Values &initial, Body body) const;
  /// Returns a tile with the columns and steps that all of this block's have,
  /// when the filter is resident.
  Tile getFirst() const { return decode(block); }

  /// Returns the pixels of one matrix.
  Index getNumPixels() const { return product(pixelExtents); }

  /// Returns the number of the tile of pixels that a step takes.
  Index getPixelTile(const Tile &tile, Index step) const;

  /// Gives the batch and spatial coordinates of a pixel of a tile.
  Place locatePixel(Index pixelTile, Index pixel) const;

  Point locateInPatch(Index pixel) const;
  /// Returns the rows of a tile that are one window of the pool, given by
  /// number.
  SmallVector<Index> listWindow(Index window) const;

  /// Past the last slab, this gives the last again.
  Slab locateSlab(const Tile &tile, Index step, Index slab) const;

  Index getFirstGroup(const Tile &tile) const;
  /// Returns the tile's first column within its group.
  Index getFirstColumn(const Tile &tile) const;

  /// Gives the element of the product that a sum is for.
  Place locateResult(const Tile &tile, Index row, Index column) const;

  KernelBuilder &kernel;
  const Tiling &tiling;
  const Geometry &geometry;

private:
  Tile decode(Index number) const;
  void skipPadding(Tile &tile) const;
  Point getPatchCounts() const;
  Index getPixelTilesPerMatrix() const;
  Point getTapExtents() const;
  Index lookUp(ArrayRef<int32_t> table, Index position) const;

  /// The batch, and then the pixels along each axis.
  Point pixelExtents;
  Point matrices;
  Index columns, numPixelTiles, numFeatureTiles, numColumnTiles, numTiles,
      block;
  bool isBackwards;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CONTRACTION_TILES_H
