//===- Streams.h - How a chain's factors reach shared memory --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CHAIN_STREAMS_H
#define WARPFOLD_LIB_CODEGEN_CHAIN_STREAMS_H

#include "Chain/ChainTiling.h"
#include "Schedules/Schedules.h"
#include "TensorCores/TileQueue.h"

namespace mlir::wf {

/// Where a tile starts.
struct ChainTile {
  Index matrix, row, column;
  /// How many tiles the block has had before.
  Index number;
  /// Whether it is the block's first tile, and its last.
  Condition isFirst, isLast;
};

/// The rings of a chain's factors, and the code of the warps that fill them.
///
/// All rings but those of held rows go round together, so one *count* of steps
/// gives the turn of each. It starts as `getFirstCount` and advances before
/// each step. A count of tiles does the same for the held rows.
class Streams {
public:
  /// With `isBackwards`, the last tiles come first. With `counters`, blocks
  /// draw them.
  Streams(FusionKernel &emitter, const ChainTiling &tiling, bool isBackwards,
          std::optional<Storage> counters);

  bool hasBoxes() const { return !maps.empty(); }
  /// Empties the rings, and any `others`.
  void initialize(Values others);

  /// Runs `body` on each of the block's tiles, passing values from one to the
  /// next. The warps that load are the `dealers`.
  void forEachTile(std::optional<Team> dealers, const Values &initial,
                   function_ref<Values(const ChainTile &, Values)> body) const;

  /// The walk begins with the last scores of the rows, as only those may be cut
  /// short. The further steps then start at the first.
  Index getFirstStart() const { return getNumFurtherSteps() * tiling.span; }
  Index getNumFurtherSteps() const { return ceilDiv(span, tiling.span) - 1; }

  Value getFirstCount(int64_t slots) const;
  Value advance(Value count, int64_t slots) const;
  Index getTurn(size_t stream, Value count, int64_t chunk = 0) const;
  const Ring &getRing(size_t stream) const { return rings[stream]; }

  /// Returns the turn of a head's stream for a tile. With a convolution, it is
  /// that of an outer tap, a chunk of the channels and for the filter an inner
  /// tap.
  Index getHeadTurn(size_t stream, const ChainTile &tile, Index outer = 0,
                    int64_t chunk = 0, int64_t inner = 0) const;
  /// Returns how far from a pixel each outer tap reads, along each outer axis.
  Point getOuterOffsets(Index outer) const;

  /// Returns one part of the piece that a turn holds, as a first or a second
  /// product reads it.
  SharedFactor getPiece(size_t stream, Index turn, int64_t part,
                        bool isDepthMajor) const;

  /// Emits all that the loading warps do.
  void load(Index warp, Team team);

  /// With a total, the batch is [outer, inner], and a block keeps to one inner
  /// matrix and one tile of it. The outer ones are dealt out in this many
  /// shares.
  static Index countShares(const ChainTiling &tiling, const Point &parts);
  Index getShare() const { return floorDiv(block, maximum(tilesPerShare, 1)); }

  Index rows, span;

private:
  /// Where elements of a factor lie in memory.
  struct Addresses {
    Buffer *buffer;
    SmallVector<Index> addresses;
  };

  std::optional<Addresses> locate(const Stream &stream,
                                  SmallVector<Point> points) const;
  SmallVector<Point> toTensor(const Stream &stream,
                              ArrayRef<Point> points) const;
  /// Returns how far apart a block's tiles are, unless it draws them.
  Index getStride() const;
  bool addMaps();
  Index getBase(size_t stream, Index turn) const;
  void loadTiles(Team team);
  void loadTaps(size_t image, const ChainTile &tile, Team team);
  void loadPiece(size_t stream, const Point &corner, Index turn, Team team);
  void requestBoxes(size_t stream, const Point &corner, Index turn);
  void gather(size_t stream, const Point &corner, Index turn, Team team);
  bool copyVector(const Stream &stream, const Point &first,
                  const Condition &exists, Index target);

  FusionKernel &emitter;
  KernelBuilder &kernel;
  const ChainTiling &tiling;
  /// The elements that one copy moves.
  int64_t vector;
  bool isBackwards;
  Point tileCounts;
  Index numBlocks, block, tilesPerShare = 1;
  Value shared;
  /// One for each stream, or none.
  Values maps;
  SmallVector<Ring> rings;
  std::unique_ptr<TileQueue> queue;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CHAIN_STREAMS_H
