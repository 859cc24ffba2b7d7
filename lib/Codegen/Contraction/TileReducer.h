//===- TileReducer.h - Reducing the pixels of a tile ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CONTRACTION_TILEREDUCER_H
#define WARPFOLD_LIB_CODEGEN_CONTRACTION_TILEREDUCER_H

#include "Contraction/Tiles.h"
#include "TensorCores/Roles.h"

namespace mlir::wf {

/// Each finishing thread reduces its rows of a tile, and its warp merges them.
class TileReducer {
public:
  TileReducer(const Tiles &tiles, const PartialStorage &storage)
      : tiles(tiles), writer(tiles.kernel, storage) {}

  /// Returns the partial of no pixels.
  Partial start() const;

  /// Merges the partials within each warp, and stores them.
  void store(Partial partial, const Tile &tile, Team team) const;

private:
  const Tiles &tiles;
  PartialWriter writer;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CONTRACTION_TILEREDUCER_H
