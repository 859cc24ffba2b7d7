//===- FusionAnalysis.h - What each part of a fusion reads ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_OPS_FUSIONANALYSIS_H
#define WARPFOLD_LIB_CODEGEN_OPS_FUSIONANALYSIS_H

#include "Bands/Band.h"
#include "warpfold/Dialect/Chain.h"

#include "warpfold/Dialect/WfOps.h"

namespace mlir::wf {

using Shape = SmallVector<int64_t, 6>;

/// A band, and the axis of the op's image that it runs along.
struct AxisBand {
  int64_t axis;
  std::unique_ptr<Band> band;
};
using Bands = SmallVector<AxisBand, 1>;

/// Returns a band that sums along each axis of `window`. `pooled` may have one
/// more axis than `image`, at `tapAxis`.
Bands createWindowBands(WindowAttr window, Value image, Value pooled,
                        ArrayRef<SymbolAttr> symbols, bool transposed,
                        uint64_t tapAxis = kMaxRank);

/// How the range read along one axis follows from a box that is written:
/// through any band, and then by the shift.
struct AxisReach : AxisShift {
  /// The axis of the box that moves it; none if nothing does.
  std::optional<unsigned> source = std::nullopt;
  const Band *band = nullptr;

  bool followsBox() const { return source && !isWhole; }

  bool operator==(const AxisReach &) const = default;
};

using Projection = SmallVector<AxisReach, 6>;

/// All that schedules know about the ops of a fusion.
class FusionAnalysis {
public:
  /// Emits an error if an op is past a limit.
  static FailureOr<FusionAnalysis> create(FusionOp fusion) {
    return create(fusion, getSymbols(fusion));
  }
  /// Takes other bounds for the symbols, by which to judge a schedule's speed.
  static FailureOr<FusionAnalysis> create(FusionOp fusion,
                                          ArrayRef<SymbolAttr> symbols);

  FusionOp getFusion() const { return fusion; }

  /// Returns the largest shape that `tensor` can have.
  const Shape &getShape(Value tensor) const { return shapes.at(tensor); }
  const Shape &getResultShape() const;

  ArrayRef<AxisBand> getBands(Operation *op) const;

  /// Returns the fusion's `wf.depthwise` or its filter gradient, or null.
  Operation *getDepthwise() const { return depthwise; }

  /// Returns its parts if the fusion is a chain of products, or null.
  const Chain *getChain() const { return chain ? &*chain : nullptr; }

  /// Relates an operand to the result of its op. Returns null if the op
  /// reshapes, contracts or gathers it.
  const Projection *getProjection(OpOperand &operand) const;

  /// Relates a value to the results of the fusion, or returns null.
  const Projection *getProjection(Value tensor) const;

  /// Returns the extents of `tensor` that a box of the results reads.
  Shape getFootprint(Value tensor, ArrayRef<int64_t> box) const;

  /// Returns how many taps one element of `tensor` takes to compute from the
  /// fusion's inputs and the tensors that are `stored`.
  int64_t countTaps(Value tensor, function_ref<bool(Value)> isStored) const;

private:
  explicit FusionAnalysis(FusionOp fusion)
      : fusion(fusion), chain(Chain::get(fusion)) {}

  Projection relate(OpOperand &operand, const OpAxes &axes) const;
  void project(Value tensor, std::optional<Projection> projection);

  FusionOp fusion;
  std::optional<Chain> chain;
  Operation *depthwise = nullptr;
  DenseMap<Value, Shape> shapes;
  DenseMap<Operation *, Bands> bands;
  DenseMap<Value, std::optional<Projection>> projections;
  DenseMap<OpOperand *, Projection> relations;
};

/// Says whether each element of the results reads `tensor` at its own place.
bool keepsPlace(const FusionAnalysis &analysis, Value tensor);

/// Returns the gradient of a wide max pool, if a box of it can be scattered.
PoolGradOp findScatteredPool(const FusionAnalysis &analysis);

/// Returns the slice that takes the first column of a fusion's result, if that
/// is its only user and all columns are the same. Only the slice is then
/// stored.
SliceOp findRowSummary(OpResult result);

/// Returns what a fusion yields, but for checks and row summaries.
SmallVector<Value> getStoredResults(FusionOp fusion);

/// Says whether a staged schedule copies this operand to shared memory. Threads
/// read what is broadcast, or irregular, from where it is.
bool isWorthStaging(const FusionAnalysis &analysis, Value operand);

/// One thread can hold a row of this length while it reduces and uses it.
inline constexpr int64_t kMaxHeldRow = 64;

/// Returns how many taps of `band` one turn of their loop takes for `points`
/// points, when each brings `nestedTaps` more with it. All of them means that
/// there is no loop.
int64_t getTapsPerTurn(const Band &band, int64_t nestedTaps, int64_t points);

/// Returns the room for a row of a pass in shared memory. Long rows get whole
/// vectors.
inline int64_t padRowOfPass(int64_t extent) {
  return extent < 12 ? extent : int64_t(llvm::alignTo(extent, 4));
}

/// Returns the position among its results that `wf.im2col` gives an axis.
inline int64_t skipTapAxis(int64_t axis, uint64_t tapAxis) {
  return axis + int64_t(axis >= int64_t(tapAxis));
}

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_OPS_FUSIONANALYSIS_H
