//===- AxisGroups.h - The axes that some ops can merge or drop ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TRANSFORMS_AXISGROUPS_H
#define WARPFOLD_LIB_TRANSFORMS_AXISGROUPS_H

#include "warpfold/Dialect/Axes.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::wf {

/// Finds the fewest axes with which connected ops compute the same, when each
/// tensor that they share must get one new shape. A dimension is a set of axes,
/// of several tensors, that the ops make correspond.
class AxisGroups {
public:
  explicit AxisGroups(ArrayRef<Operation *> ops);

  /// Returns the tensors of the ops, each once.
  auto getValues() const { return llvm::make_first_range(firstAxes); }

  AxisMap getMap(Value tensor) const;

private:
  struct DescribedOp {
    OpAxes axes;
    /// By label: one of the axes that have it.
    SmallVector<unsigned> members = {};
  };

  void add(Operation *op);
  void findNeeded();
  void findNeighbours();
  void separate(const DescribedOp &op);
  unsigned getDimension(Value tensor, int64_t axis) const {
    return dimensions[firstAxes.lookup(tensor) + axis];
  }

  SmallVector<DescribedOp, 0> described;
  /// Numbers the axes of all the tensors.
  llvm::MapVector<Value, unsigned> firstAxes;
  unsigned numAxes = 0;
  llvm::IntEqClasses dimensions;
  /// By dimension: whether it stays, and whether it stays apart from the next.
  BitVector needed, endsGroup;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TRANSFORMS_AXISGROUPS_H
