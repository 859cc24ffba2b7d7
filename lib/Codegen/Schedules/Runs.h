//===- Runs.h - Moves a box as aligned vectors ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_SCHEDULES_RUNS_H
#define WARPFOLD_LIB_CODEGEN_SCHEDULES_RUNS_H

#include "Ops/Evaluator.h"

namespace mlir::wf {

using Box = SmallVector<Interval, 6>;

/// A box of a row-major tensor, seen as contiguous runs. A run covers the inner
/// axes that the box holds whole and part of the next, and a row is all that it
/// could cover of that axis. Whatever the extents, memory is moved in aligned
/// vectors.
class Runs {
public:
  /// Runs are moved in vectors of `width` elements.
  Runs(KernelBuilder &kernel, const Layout &tensor, ArrayRef<Interval> box,
       int64_t width);

  /// Returns the axis that runs cover only part of.
  static size_t findAxis(ArrayRef<Index> extents, ArrayRef<Interval> box);

  /// Makes room for the box in shared memory, where each run is as far from
  /// alignment as in the tensor. `columnAxis` is one that readers will stride
  /// along, a vector apart.
  Buffer &addShared(Type elementType,
                    std::optional<size_t> columnAxis = std::nullopt) const;

  /// Starts copying the box into a buffer from `addShared`. It may bring along
  /// neighbours, and leaves what lies outside the tensor undefined.
  void copyIn(Buffer &tensor, Buffer &shared) const;

  /// Waits for the thread's own copies.
  static void awaitCopies(KernelBuilder &kernel);

  /// Moves each run back to a multiple of `alignment`, which divides its
  /// length.
  void shiftTo(int64_t alignment) { shift = alignment; }

  /// Consecutive elements of a run.
  struct Piece {
    /// The start of the run.
    Point corner;
    /// From there to the first element.
    Index offset;
    int64_t count;
    /// Says which aligned vector of the run this is, unless it is a loose end.
    std::optional<Index> vector;
  };

  /// Has the block visit what lies inside the tensor, each element once.
  void forEachPiece(function_ref<void(const Piece &)> visit) const;

  SmallVector<Point> getPoints(const Piece &piece) const;

  /// `buffer` is the tensor or comes from `addShared`.
  SmallVector<Index> getAddresses(const Piece &piece,
                                  const Buffer &buffer) const;

private:
  void forEachInRuns(int64_t count,
                     function_ref<void(const Point &, Index)> visit) const;
  Index getMisalignment(ArrayRef<Index> corner, int64_t alignment) const;
  int64_t countVectors() const;
  void forEachLooseEnd(function_ref<void(const Piece &)> visit) const;

  KernelBuilder &kernel;
  const Layout &tensor;
  Box box;
  int64_t width;
  int64_t shift = 0;

  size_t axis;
  int64_t length;
  /// Where in its row each run starts, and how long rows are.
  Index start, rowLength;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_SCHEDULES_RUNS_H
