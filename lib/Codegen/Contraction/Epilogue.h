//===- Epilogue.h - From a contraction's sums to the results --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CONTRACTION_EPILOGUE_H
#define WARPFOLD_LIB_CODEGEN_CONTRACTION_EPILOGUE_H

#include "Contraction/Copies.h"
#include "Contraction/Multiplier.h"
#include "Contraction/TileReducer.h"

namespace mlir::wf {

/// Returns the axis of the product's result that each axis of the fusion's
/// results runs along. Gives nothing unless only maps, casts, transposes and
/// last reshapes come between them, in one order. The input of a reduction or a
/// pool counts as a result. Maps may also use the moments of each row.
std::optional<Shape> findResultOrder(FusionOp fusion);

/// Computes the rest of the fusion from elements of the product.
class Epilogue {
public:
  explicit Epilogue(FusionKernel &emitter);

  /// Whether the results are contiguous along the product's last axis.
  bool keepsLastAxis() const { return order.back() + 1 == std::ssize(order); }

  /// Has `team` bring to the L2 cache the inputs of `tile` that are narrower
  /// than its sums. Their loads are too short to keep the memory busy.
  void prefetch(const Tiles &tiles, const Tile &tile, Team team) const;

  /// Takes values in `f32` or in the product's type. Returns what each
  /// reduction or pool takes for each of them. With the moments of rows, each
  /// vector of `elements` is this lane's part of a row that `lanes` lanes
  /// share.
  SmallVector<Values> finish(ArrayRef<ContractedElement> elements,
                             int64_t lanes = 1);

  /// Stores the pool of `window`, which is one vector of `elements` for each
  /// tap.
  void finishPool(const Geometry &geometry,
                  ArrayRef<ContractedElement> elements, ArrayRef<Value> window);

private:
  void provideMoments(Evaluator &evaluator,
                      ArrayRef<ContractedElement> elements,
                      int64_t lanes) const;

  FusionKernel &emitter;
  Operation *product;
  Shape order;
  MomentsOp rowMoments;
  Values reduced;
  Buffer *pooled = nullptr;
  SmallVector<std::pair<Value, Buffer *>> results;
};

/// Visits a thread's accumulators, a few at a time.
void forEachAccumulated(const Tiles &tiles, const Tile &tile,
                        const Multiplier &multiplier, ArrayRef<Value> sums,
                        function_ref<void(ArrayRef<ContractedElement>)> visit);

/// A tile of sums in shared memory, where threads trade their fragments for
/// whole vectors.
class SharedSums {
public:
  explicit SharedSums(const Tiles &tiles);

  void put(const Multiplier &multiplier, ArrayRef<Value> sums) const;

  /// Has `team` take one slice to `epilogue`, and any `reducer` add it to
  /// `partial`.
  Partial drain(const Tile &tile, Index slice, Team team, Epilogue &epilogue,
                const std::optional<TileReducer> &reducer,
                const Partial &partial) const;

private:
  /// Returns a buffer that remembers no loads.
  Buffer open() const;

  const Tiles &tiles;
  Value memref;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CONTRACTION_EPILOGUE_H
