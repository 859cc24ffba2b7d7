//===- RunningSoftmax.h - A softmax that sees its rows in pieces ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_CHAIN_RUNNINGSOFTMAX_H
#define WARPFOLD_LIB_CODEGEN_CHAIN_RUNNINGSOFTMAX_H

#include "Kernel/KernelBuilder.h"

namespace mlir::wf {

/// Returns which of a thread's two rows has this element of its fragments.
inline size_t getFragmentRow(size_t element) { return element / 2 % 2; }

/// Keeps the largest score of each row so far, and the sum of the exponentials
/// of the distances from it. Four threads share two rows.
class RunningSoftmax {
public:
  /// Scores are multiplied by `scale`, which is positive.
  RunningSoftmax(KernelBuilder &kernel, double scale)
      : kernel(kernel), scale(scale) {}

  /// These pass its state round a loop.
  Values save() const;
  void restore(ArrayRef<Value> state);

  /// Replaces the next `scores` by their exponentials.
  void update(MutableArrayRef<Value> scores);
  /// Corrects what was summed from the exponentials before the last update.
  void rescale(MutableArrayRef<Value> sums) const;

  /// Returns the largest probability of each row, which also normalises its
  /// sums.
  std::array<Value, 2> getShares(bool zeroMasked) const;
  std::array<Value, 2> getLargestScores() const;

private:
  template <typename Op>
  Value combineThreads(Value value) const;
  Value exponentiate(Value score, Value from) const;

  KernelBuilder &kernel;
  double scale;
  /// A total is that of this thread's columns alone.
  std::array<Value, 2> largest, totals, corrections;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CHAIN_RUNNINGSOFTMAX_H
