//===- Taps.h - Walks the taps of a window --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_OPS_TAPS_H
#define WARPFOLD_LIB_CODEGEN_OPS_TAPS_H

#include "Ops/Evaluator.h"

namespace mlir::wf {

/// One tap of one point, in a window over any number of axes.
struct Read {
  /// The point, moved to the tap along each axis of the window.
  Point source;
  Condition valid;
  /// The tap along each of those axes.
  SmallVector<Tap, 1> taps;
};

/// Some taps of each of a list of points, without those that are never valid.
class Reads {
public:
  explicit Reads(SmallVector<std::vector<Read>> reads)
      : reads(std::move(reads)) {}

  MutableArrayRef<Read> operator[](size_t point) { return reads[point]; }

  /// Evaluates `tensor` at every source at once, so that loads can merge.
  /// Returns the values of each point's reads.
  SmallVector<Values> evaluate(Evaluator &evaluator, Value tensor) const;

  auto begin() { return reads.begin(); }
  auto end() { return reads.end(); }

private:
  SmallVector<std::vector<Read>> reads;
};

/// Returns every tap that `op` has for `points`, however many.
Reads listTaps(Evaluator &evaluator, Operation *op, ArrayRef<Point> points);

/// Folds every tap that `op` has for `points` into `initial`, in order. `step`
/// sees a small window whole, and a large one in parts, from inside a loop.
Values foldTaps(Evaluator &evaluator, Operation *op, ArrayRef<Point> points,
                const Values &initial,
                function_ref<Values(Reads &, Values)> step);

/// Does what `emitElements` does, for a band of the kind `moments`.
Values emitMoments(Evaluator &evaluator, BandOp op, ArrayRef<Point> points);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_OPS_TAPS_H
