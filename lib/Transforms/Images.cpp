//===- Images.cpp - Images, and reshapes that regroup their axes ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Images.h"

#include "warpfold/Dialect/Graph.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::wf;

std::optional<AxisGroups> wf::findGroups(Value image, Value flat) {
  Extents extents = getExtents(image);
  AxisGroups groups;
  int64_t next = 0;
  for (AffineExpr merged : getExtents(flat)) {
    int64_t first = next;
    do {
      if (next++ == std::ssize(extents))
        return std::nullopt;
    } while (merged !=
             multiplyExtents(image.getContext(),
                             ArrayRef(extents).slice(first, next - first)));
    groups.push_back(llvm::to_vector(llvm::seq(first, next)));
  }
  if (groups.empty() || groups.size() == extents.size())
    return std::nullopt;
  // Any that are left have an extent of 1.
  llvm::append_range(groups.back(), llvm::seq(next, std::ssize(extents)));
  return groups;
}

bool wf::isImage(Value tensor) {
  constexpr size_t kMaxTensors = 32;
  SetVector<Value> tensors;
  tensors.insert(tensor);
  for (size_t i = 0; i < std::min(tensors.size(), kMaxTensors); ++i) {
    SmallVector<Operation *> neighbours(tensors[i].getUsers());
    neighbours.push_back(tensors[i].getDefiningOp());
    for (Operation *op : neighbours) {
      if (isa_and_present<ConvOpInterface>(op) ||
          fusesAs<FusionKind::Window>(op))
        return true;
      bool isConcat = isa_and_present<ConcatOp>(op);
      if (!isConcat && !isElementwise(op))
        continue;
      for (Value other :
           llvm::concat<Value>(op->getOperands(), op->getResults()))
        if (isConcat || getShape(other) == getShape(tensors[i]))
          tensors.insert(other);
    }
  }
  return false;
}

SmallVector<int64_t> wf::permuteGroups(const AxisGroups &groups,
                                       ArrayRef<int64_t> permutation) {
  SmallVector<int64_t> axes;
  for (int64_t group : permutation)
    llvm::append_range(axes, groups[group]);
  return axes;
}

bool wf::canMultiplyPlanes(ConvOpInterface op) {
  Extents plane;
  for (const AxisWindow &along : op.getWindow().getAxisWindows()) {
    plane.push_back(getExtent(op.getInputType(), along.axis));
    // An input gradient may be asked for at another size.
    if (!along.isPointwise() ||
        plane.back() != getExtent(op.getOutputType(), along.axis))
      return false;
  }
  int64_t bytes = getElementBytes(op.getFactorType()),
          vector = kVectorBytes / bytes;
  return !isa<ConvFilterGradOp>(op) && op.getGroups() == 1 &&
         (bytes == 2 || (bytes == 4 && op.getAllowTf32())) &&
         op.getFactorType() == op.getElementType() &&
         multiplyExtents(op.getContext(), plane).isMultipleOf(vector) &&
         (op.getFilterExtent('i') % vector == 0 ||
          op.getFilterExtent('o') % vector == 0);
}
