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
/// last reshapes come between them, in one order. A reduction's input counts as
/// a result.
std::optional<Shape> findResultOrder(FusionOp fusion);

/// Computes the rest of the fusion from elements of the product.
class Epilogue {
public:
  explicit Epilogue(FusionKernel &emitter);

  /// Whether the results are contiguous along the product's last axis.
  bool keepsLastAxis() const { return order.back() + 1 == std::ssize(order); }

  /// Takes values in `f32` or in the product's type. Returns what each
  /// reduction takes for each of them.
  SmallVector<Values> finish(ArrayRef<ContractedElement> elements);

private:
  FusionKernel &emitter;
  Operation *product;
  Shape order;
  Values reduced;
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
