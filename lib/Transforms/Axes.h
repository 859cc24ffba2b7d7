//===- Axes.h - What each op does with each axis --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TRANSFORMS_AXES_H
#define WARPFOLD_LIB_TRANSFORMS_AXES_H

#include "mlir/IR/Operation.h"

namespace mlir::wf {

/// What an op allows for one of its axes. Any axis may move.
enum class AxisRole : uint8_t {
  /// May merge with a neighbour, and may go if its extent is 1.
  Carried,
  /// May merge with a neighbour.
  Needed,
  /// Must stay as it is.
  Acted,
};

/// Names the axes of an op's tensors as an einsum does: axes that correspond
/// have the same label.
struct OpAxes {
  using Labels = SmallVector<int64_t>;

  /// For each of `getTensors`, the label of each axis.
  SmallVector<Labels> tensors;
  /// By label.
  SmallVector<AxisRole> roles;
  /// Lists of axes over which the op counts row-major positions. Axes merge
  /// only if each list has them one after the other, or has neither.
  SmallVector<Labels, 2> orders;
  /// Whether an operand may lack an axis, or have it with extent 1.
  bool broadcasts = false;
};

/// Returns the operands of `op` and then its results.
SmallVector<Value> getTensors(Operation *op);

/// Gives nothing for an op that ties its axes to their positions.
std::optional<OpAxes> describeAxes(Operation *op);

/// Describes a reshape that only adds or drops axes of extent 1.
OpAxes describeUnitReshape(Operation *op);

/// Where each axis of a tensor goes. Axes that merge go to the same place.
using AxisMap = SmallVector<int64_t>;
inline constexpr int64_t kDroppedAxis = -1;

/// Updates the attributes of `op`, whose tensors already have their new types.
/// `maps` has an entry for each of `getTensors`. A convolution, which has no
/// description, can still be permuted.
void renumberAxes(Operation *op, ArrayRef<AxisMap> maps);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TRANSFORMS_AXES_H
