//===- Axes.h - What each op does with each axis --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_DIALECT_AXES_H
#define WARPFOLD_DIALECT_AXES_H

#include "warpfold/Dialect/WfAttrs.h"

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

/// Along one axis, output `o` reads input `o * step + offset`.
struct AxisShift {
  int64_t step = 1, offset = 0;
  /// Whether it may instead read any part of the axis.
  bool isWhole = false;

  bool operator==(const AxisShift &) const = default;
};

/// Names the axes of an op's tensors as an einsum does: axes that correspond
/// have the same label. Layouts, collapsing and tiling all follow from this.
struct OpAxes {
  using Labels = SmallVector<int64_t>;

  /// Starts from an op that carries every axis, with its tensors aligned at
  /// their last axes. So a label is a position in the tensors of highest rank.
  explicit OpAxes(Operation *op);

  OpAxes &actOn(ArrayRef<int64_t> labels);
  int64_t addLabel(AxisRole role);
  OpAxes &broadcast();
  /// Acts on an axis of which each output reads one known input.
  void shift(unsigned operand, int64_t label, AxisShift shift);
  /// With `ordered`, the op counts positions over `axes` in that order.
  OpAxes &reduce(ArrayRef<int64_t> axes, bool ordered);
  OpAxes &slide(WindowAttr window, Value image,
                std::optional<ArrayRef<int64_t>> indexAxes = {});
  /// Tensor number `image` slides into the other, which has an axis of taps.
  OpAxes &unfold(WindowAttr window, int64_t tapAxis, unsigned image);
  /// The op reads or gives row-major positions over `axes`.
  OpAxes &index(ArrayRef<int64_t> axes);
  /// Tensor 2 is tensor 0 with the axes of tensor 1 in place of `axis`.
  OpAxes &lookUp(int64_t axis);

  /// The operands and then the results, and the label of each of their axes.
  SmallVector<Value> values;
  SmallVector<Labels> tensors;
  /// By label.
  SmallVector<AxisRole> roles;
  /// Lists of axes over which the op counts row-major positions. Axes merge
  /// only if each list has them one after the other, or has neither.
  SmallVector<Labels, 2> orders;
  /// By operand and label. Along any other axis that the op acts on, an output
  /// may read every input, unless a band says which.
  DenseMap<std::pair<unsigned, int64_t>, AxisShift> shifts;
  /// Whether an operand may lack an axis, or have it with extent 1.
  bool broadcasts = false;
};

/// Gives nothing for an op that ties its axes to their positions.
std::optional<OpAxes> describeAxes(Operation *op);

/// Where each axis of a tensor goes. Axes that merge go to the same place.
using AxisMap = SmallVector<int64_t>;
inline constexpr int64_t kDroppedAxis = -1;

/// Returns the new axes that hold `axes`, each once and in that order.
SmallVector<int64_t> renumber(ArrayRef<int64_t> axes, const AxisMap &map);
WindowAttr renumber(WindowAttr window, const AxisMap &map);
SamplingAttr renumber(SamplingAttr sampling, const AxisMap &map);

/// Moves a list with an entry for each axis. `neutral` is that of an axis which
/// the op only carries.
SmallVector<int64_t> moveEntries(ArrayRef<int64_t> entries, const AxisMap &map,
                                 int64_t neutral = 0);

} // namespace mlir::wf

#endif // WARPFOLD_DIALECT_AXES_H
