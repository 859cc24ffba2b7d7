//===- Axes.cpp - What each op does with each axis ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Dialect/WfOps.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::wf;

OpAxes::OpAxes(Operation *op) : values(op->getOperands()) {
  llvm::append_range(values, op->getResults());
  int64_t rank = 0;
  for (Value value : values)
    rank = std::max(rank, getRank(value));
  for (Value value : values)
    tensors.push_back(llvm::to_vector(llvm::seq(rank - getRank(value), rank)));
  roles.assign(rank, AxisRole::Carried);
}

OpAxes &OpAxes::actOn(ArrayRef<int64_t> labels) {
  for (int64_t label : labels)
    roles[label] = AxisRole::Acted;
  return *this;
}

int64_t OpAxes::addLabel(AxisRole role) {
  roles.push_back(role);
  return std::ssize(roles) - 1;
}

OpAxes &OpAxes::broadcast() {
  broadcasts = true;
  return *this;
}

void OpAxes::shift(unsigned operand, int64_t label, AxisShift shift) {
  actOn(label).shifts[{operand, label}] = shift;
}

/// Adds an order that keeps at least one axis to count along.
static OpAxes &countOver(OpAxes &axes, ArrayRef<int64_t> labels) {
  axes.orders.emplace_back(labels);
  auto isUnit = [&](int64_t axis) {
    return llvm::all_of(
        axes.values, [&](Value value) { return getShape(value)[axis] == 1; });
  };
  if (!labels.empty() && llvm::all_of(labels, isUnit))
    axes.roles[labels.back()] = AxisRole::Needed;
  return axes;
}

OpAxes &OpAxes::reduce(ArrayRef<int64_t> axes, bool ordered) {
  Labels order(axes);
  if (!ordered)
    llvm::sort(order);
  return countOver(*this, order);
}

OpAxes &OpAxes::slide(WindowAttr window, Value image,
                      std::optional<ArrayRef<int64_t>> indexAxes) {
  for (const AxisWindow &along : window.getAxisWindows()) {
    int64_t extent = getShape(image)[along.axis];
    bool isWhole = ShapedType::isDynamic(extent)
                       ? along.adaptive == 1
                       : !along.adaptive && !along.padBegin && !along.padEnd &&
                             along.size == extent &&
                             along.getSpan() == along.size;
    roles[along.axis] = isWhole ? AxisRole::Needed : AxisRole::Acted;
  }
  orders.emplace_back(window.getAxes().asArrayRef());
  if (indexAxes)
    orders.emplace_back(*indexAxes);
  return *this;
}

OpAxes &OpAxes::unfold(WindowAttr window, int64_t tapAxis, unsigned image) {
  Labels &columns = tensors[1 - image];
  int64_t taps = columns.pop_back_val();
  tensors[image] = columns;
  columns.insert(columns.begin() + tapAxis, taps);
  return actOn(taps).slide(window, values[image]);
}

OpAxes &OpAxes::index(ArrayRef<int64_t> axes) {
  countOver(*this, axes);
  // A dynamic index axis keeps one extent on both sides.
  for (int64_t axis : axes)
    if (ShapedType::isDynamic(getShape(values.back())[axis]))
      actOn(axis);
  return *this;
}

OpAxes &OpAxes::lookUp(int64_t axis) {
  Labels &table = tensors[0], &indices = tensors[1], &picked = tensors[2];
  picked = llvm::to_vector(llvm::seq(std::ssize(picked)));
  roles.assign(picked.size(), AxisRole::Carried);
  indices = llvm::to_vector(llvm::seq(axis, axis + std::ssize(indices)));
  table.assign(picked.begin(), picked.begin() + axis);
  table.push_back(addLabel(AxisRole::Acted));
  table.append(picked.begin() + axis + indices.size(), picked.end());
  orders.push_back(indices);
  // The result of a scatter is its table.
  std::fill(tensors.begin() + 3, tensors.end(), table);
  return *this;
}

std::optional<OpAxes> wf::describeAxes(Operation *op) {
  if (auto described = dyn_cast<TensorOpInterface>(op))
    return described.describeAxes();
  return isa<YieldOp>(op) ? std::optional(OpAxes(op)) : std::nullopt;
}

SmallVector<int64_t> wf::renumber(ArrayRef<int64_t> axes, const AxisMap &map) {
  SetVector<int64_t, SmallVector<int64_t>> renumbered;
  for (int64_t axis : axes)
    if (map[axis] != kDroppedAxis)
      renumbered.insert(map[axis]);
  return renumbered.takeVector();
}

WindowAttr wf::renumber(WindowAttr window, const AxisMap &map) {
  SmallVector<AxisWindow> merged;
  for (AxisWindow along : window.getAxisWindows()) {
    along.axis = map[along.axis];
    if (merged.empty() || merged.back().axis != along.axis)
      merged.push_back(along);
    else if (!along.adaptive)
      merged.back() = {along.axis, merged.back().size * along.size};
  }
  return WindowAttr::get(window.getContext(), merged);
}

SamplingAttr wf::renumber(SamplingAttr sampling, const AxisMap &map) {
  SmallVector<int64_t> axes = renumber(sampling.getAxes(), map);
  return sampling.select(llvm::to_vector(llvm::seq<unsigned>(axes.size())),
                         axes);
}

SmallVector<int64_t> wf::moveEntries(ArrayRef<int64_t> entries,
                                     const AxisMap &map, int64_t neutral) {
  SmallVector<int64_t> moved(map.empty() ? 0 : *llvm::max_element(map) + 1,
                             neutral);
  for (auto [entry, axis] : llvm::zip_equal(entries, map))
    if (axis != kDroppedAxis && entry != neutral)
      moved[axis] = entry;
  return moved;
}
