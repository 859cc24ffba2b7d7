//===- ChainTiling.h - The sizes of a chain's kernel ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CHAIN_CHAINTILING_H
#define WARPFOLD_LIB_CODEGEN_CHAIN_CHAINTILING_H

#include "Chain/Order.h"
#include "TensorCores/Panel.h"
#include "warpfold/Devices.h"
#include "warpfold/Dialect/Chain.h"

namespace mlir::wf {

/// The fields of a `#wf.chain`, in a form that is cheap to vary.
struct ChainPlan {
  /// Gives a plan of zeros if the tile has the wrong length.
  static ChainPlan get(ChainAttr attribute);
  ChainAttr getAttribute(MLIRContext *context) const;

  int64_t rows = 0, span = 0, columns = 0;
  int64_t depth = 0, stages = 0, held = 0, blocks = 0, resident = 0;
  bool wgmma = false, overlaps = false, alternates = false, draws = false;
};

/// The convolution of a chain's head. The taps along its last axis are *inner*
/// ones, and read one piece of the image. The others are *outer* ones.
struct HeadWindow {
  explicit HeadWindow(ConvOp op);

  int64_t getNumChunks() const {
    return llvm::divideCeilSigned(channels, chunk);
  }

  /// In the order of the image's axes.
  SmallVector<AxisWindow> outer;
  AxisWindow inner;
  int64_t numOuterTaps = 1, channels;
  /// Each piece has up to this many channels.
  int64_t chunk;
};

/// What a plan must know of a chain. Extents are at their largest.
struct ChainShape {
  ChainShape(const Chain &chain, ArrayRef<SymbolAttr> symbols);

  /// These return how many elements of a factor fill 16 bytes of shared memory,
  /// and the depth of one instruction.
  int64_t getVector() const { return kVectorBytes / elementBytes; }
  int64_t getDepthUnit() const { return 2 * getVector(); }
  /// These return what a tile's span and columns must be multiples of.
  int64_t getSpanUnit() const {
    return chain.hasBytes() ? kByteChainUnit : getDepthUnit();
  }
  int64_t getColumnUnit() const {
    return chain.hasBytes() ? kByteChainUnit : kFragmentColumns;
  }
  /// Returns the most that tensor cores may sum before an ordinary addition
  /// must take over, or 0 if there is no limit.
  int64_t getLongestSum() const;
  /// The head must have a convolution.
  const HeadWindow &getWindow() const {
    assert(window);
    return *window;
  }

  const Chain &chain;
  const warpfold::DeviceDescription &device;
  int64_t batch, rows, span;
  /// Of each first product, and of each second.
  SmallVector<int64_t, 2> depths, columns;
  /// How many parts an element has in shared memory, and their size.
  int64_t parts, elementBytes;
  std::optional<HeadWindow> window;
  /// With a projection: as `countHeads` gives it.
  int64_t heads = 1;
  /// The tensors with an element for each score that pass through shared
  /// memory, such as a residual.
  llvm::SmallSetVector<Value, 1> addends;
  /// The inputs that are one row, such as biases. Each block keeps them in
  /// shared memory, as its stores would push them out of the cache.
  SmallVector<BlockArgument, 4> vectors;
  /// Whether the copy engine can probably load every factor.
  bool hasBoxes;
  /// Whether the maps have a second product's left factor in its registers
  /// before they end. ptxas would then keep products from overlapping.
  bool packsEarly = false;
  /// What the maps do for each score. A column's number serves a thread's two
  /// rows, and may come from one of the vectors.
  double arithmetic = 0, functions = 0, columnLoads = 0, vectorLoads = 0,
         scoreLoads = 0, scoreStores = 0;

private:
  void findVectors();
  void countScoreWork();
};

/// A factor, and the slots through which it passes in pieces.
struct Stream {
  enum class Kind : uint8_t {
    /// The left factor of a first product: whole for each tile, or in chunks.
    HeldRows,
    Rows,
    /// The right factors of a first product and of a second, which may be
    /// transposed.
    Depths,
    Columns,
    TransposedColumns,
    Addend,
    /// What a head reads: whole rows, or the factors of its convolution.
    HeadRows,
    Image,
    Filter,
    /// The factors of a projection.
    Tokens,
    Weights
  };

  Kind kind;
  Value tensor;
  /// Its shape as a batch of matrices.
  Type matrices;
  /// A piece is `width` elements of each row of its panel. A step takes
  /// `chunks`.
  int64_t width, chunks;
  Panel panel;
  int64_t slots;
  /// Where its first slot and its barriers lie in shared memory, in bytes.
  int64_t offset = 0, barriers = 0;
  /// Whether a second product reads it after the first one has.
  bool isShared = false;
  /// Whether the warps that multiply fill it, from a projection.
  bool isComputed = false;
  /// For the factors of a projection: what they are loaded to give.
  Value attended = {};
  /// The orders of its rows and of their elements.
  Order rowOrder = Order::Plain, columnOrder = Order::Plain;

  bool isInHead() const { return kind >= Kind::HeadRows; }
  /// Whether `wgmma` could read it, and not only threads.
  bool isFactor() const {
    return kind < Kind::Addend || kind == Kind::Filter || kind == Kind::Weights;
  }
};

/// All the constants that follow from a plan.
struct ChainTiling : ChainPlan {
  /// Says what is wrong with `plan`, if anything.
  static StringRef findFault(const ChainShape &shape, const ChainPlan &plan);

  ChainTiling(const ChainShape &shape, const ChainPlan &plan);

  int64_t getNumColumnTiles() const;
  int64_t getNumTiles() const;
  int64_t getNumSteps() const {
    return llvm::divideCeilSigned(shape.span, span);
  }
  /// Returns how many columns of a second product a tile has.
  int64_t getColumns(size_t second) const;
  /// Whether a total stays in registers from tile to tile, and not in its
  /// output.
  bool holdsTotal() const { return shape.chain.total && getNumSteps() == 1; }
  /// A total or a projection ties tiles to their blocks.
  bool canDraw() const {
    return !shape.chain.total && !shape.chain.projection &&
           getNumTiles() <= INT32_MAX / 2;
  }
  /// Whether each first product is one group of instructions.
  bool hasWholeDepths() const;
  /// Whether a step starts all its products before it waits for any. Bytes
  /// leave the registers for that.
  bool waitsOnce() const {
    return wgmma && stages > 1 && hasWholeDepths() && !shape.getLongestSum() &&
           shape.chain.hasBytes();
  }

  int64_t getMultiplyingWarps() const { return rows / kFragmentRows; }
  int64_t getWarps() const { return getMultiplyingWarps() + kWarpgroupWarps; }
  int64_t getLaunchRegisters() const;
  int64_t getNeededRegisters() const;
  /// Returns what each loading and each multiplying thread has, once they have
  /// traded registers. Both are 0 if they do not.
  std::pair<int64_t, int64_t> getTradedRegisters(bool hasBoxes) const;

  const ChainShape &shape;
  /// In the order in which a step needs them.
  SmallVector<Stream, 6> streams;
  /// The positions there of each product's factors, and of the addends. A left
  /// factor with a head has the head's first stream, which its others follow.
  SmallVector<std::pair<size_t, size_t>, 2> firsts;
  SmallVector<size_t, 2> seconds, addends;
  /// In bytes: where each of the shape's vectors lies, the ends of the panels
  /// and of all shared memory, the barriers by which warpgroups alternate, and
  /// the queue of tiles.
  SmallVector<int64_t, 4> vectors;
  int64_t panelsEnd = 0, end = 0, turns = 0, tickets = 0;

private:
  /// A piece has `height` rows.
  size_t addStream(Stream::Kind kind, Value operand, int64_t height,
                   int64_t width, int64_t chunks = 1);
  size_t addHeadStreams();
  size_t addProjectionStreams();
  StringRef findHeadFault() const;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CHAIN_CHAINTILING_H
