//===- AxisGroups.cpp - The axes that some ops can merge or drop ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "AxisGroups.h"

#include "warpfold/Dialect/WfOps.h"

using namespace mlir;
using namespace mlir::wf;

/// Describes an op whose tensors must keep their shapes.
static OpAxes describeFixed(Operation *op) {
  OpAxes axes(op);
  axes.roles.clear();
  for (OpAxes::Labels &labels : axes.tensors)
    for (int64_t &label : labels)
      label = axes.addLabel(AxisRole::Acted);
  return axes;
}

AxisGroups::AxisGroups(ArrayRef<Operation *> ops) {
  for (Operation *op : ops)
    add(op);
  dimensions.compress();
  needed.resize(dimensions.getNumClasses());
  endsGroup.resize(dimensions.getNumClasses());
  findNeeded();
  findNeighbours();
  for (const DescribedOp &op : described)
    separate(op);
}

void AxisGroups::add(Operation *source) {
  std::optional<OpAxes> axes = describeAxes(source);
  DescribedOp &op = described.emplace_back(
      DescribedOp{axes ? std::move(*axes) : describeFixed(source)});

  constexpr unsigned kNone = ~0U;
  op.members.assign(op.axes.roles.size(), kNone);
  for (auto [tensor, labels] :
       llvm::zip_equal(op.axes.values, op.axes.tensors)) {
    auto [entry, isNew] = firstAxes.try_emplace(tensor, numAxes);
    if (isNew)
      dimensions.grow(numAxes += labels.size());
    for (auto [axis, label] : llvm::enumerate(labels)) {
      if (op.members[label] == kNone)
        op.members[label] = entry->second + axis;
      dimensions.join(op.members[label], entry->second + axis);
    }
  }
}

void AxisGroups::findNeeded() {
  for (Value tensor : getValues())
    for (auto [axis, extent] : llvm::enumerate(getShape(tensor)))
      if (extent != 1)
        needed.set(getDimension(tensor, static_cast<int64_t>(axis)));
  for (const DescribedOp &op : described)
    for (auto [role, member] : llvm::zip_equal(op.axes.roles, op.members))
      if (role != AxisRole::Carried)
        needed.set(dimensions[member]);
}

/// Two dimensions can merge only if one is always followed by the other, and
/// the other always follows it, unless it comes first in a tensor of lower
/// rank.
void AxisGroups::findNeighbours() {
  SmallVector<std::pair<unsigned, unsigned>> pairs;
  for (Value tensor : getValues()) {
    std::optional<unsigned> previous;
    for (int64_t axis : llvm::seq(getRank(tensor))) {
      unsigned dimension = getDimension(tensor, axis);
      if (!needed[dimension])
        continue;
      if (previous)
        pairs.emplace_back(*previous, dimension);
      previous = dimension;
    }
    if (previous)
      endsGroup.set(*previous);
  }

  llvm::sort(pairs);
  pairs.erase(llvm::unique(pairs), pairs.end());
  SmallVector<unsigned> successors(needed.size()), predecessors(needed.size());
  for (auto [first, second] : pairs) {
    ++successors[first];
    ++predecessors[second];
  }
  for (auto [first, second] : pairs)
    if (successors[first] > 1 || predecessors[second] > 1)
      endsGroup.set(first);
}

/// Keeps apart the neighbours that `op` treats differently.
void AxisGroups::separate(const DescribedOp &op) {
  auto getNeeded = [&](ArrayRef<int64_t> labels) {
    return llvm::filter_to_vector(labels, [&](int64_t label) {
      return needed[dimensions[op.members[label]]];
    });
  };
  auto orders = llvm::map_to_vector(op.axes.orders, getNeeded);
  auto canMerge = [&](int64_t first, int64_t second) {
    if (op.axes.roles[first] == AxisRole::Acted ||
        op.axes.roles[second] == AxisRole::Acted)
      return false;
    for (ArrayRef<int64_t> order : orders) {
      const int64_t *at = llvm::find(order, first);
      if (at == order.end() ? llvm::is_contained(order, second)
                            : at + 1 == order.end() || at[1] != second)
        return false;
    }
    if (!op.axes.broadcasts)
      return true;
    for (auto [tensor, labels] :
         llvm::zip_equal(op.axes.values, op.axes.tensors)) {
      auto isUnit = [&](int64_t label) {
        const int64_t *at = llvm::find(labels, label);
        return at == labels.end() || getShape(tensor)[at - labels.begin()] == 1;
      };
      if (isUnit(first) != isUnit(second))
        return false;
    }
    return true;
  };
  for (const OpAxes::Labels &all : op.axes.tensors) {
    auto labels = getNeeded(all);
    for (size_t i = 1; i < labels.size(); ++i)
      if (!canMerge(labels[i - 1], labels[i]))
        endsGroup.set(dimensions[op.members[labels[i - 1]]]);
  }
}

AxisMap AxisGroups::getMap(Value tensor) const {
  AxisMap map;
  int64_t group = 0;
  for (int64_t axis : llvm::seq(getRank(tensor))) {
    unsigned dimension = getDimension(tensor, axis);
    map.push_back(needed[dimension] ? group : kDroppedAxis);
    if (needed[dimension] && endsGroup[dimension])
      ++group;
  }
  return map;
}
