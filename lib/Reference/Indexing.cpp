//===- Indexing.cpp - Gathers and scatters --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Array.h"
#include "Ops.h"

using namespace mlir;
using namespace mlir::wf;
using namespace mlir::wf::reference;

/// Visits the points of `gathered` whose index is in range, in row-major order,
/// each with the point of `indexed` that it names.
template <typename Op>
static void
forEachIndexed(Op op, const Frame &frame, ArrayRef<int64_t> gathered,
               ArrayRef<int64_t> indexed,
               function_ref<void(const Point &, const Point &)> visit) {
  auto indices = load<int64_t>(frame[op.getIndices()]);
  size_t axis = op.getAxis();
  forEachPoint(gathered, [&](const Point &point) {
    Point named = point;
    if constexpr (llvm::is_one_of<Op, GatherOp, ScatterOp>::value) {
      ArrayRef<int64_t> at = ArrayRef(point).slice(axis, indices.shape.size());
      auto *first = named.begin() + axis;
      named.insert(named.erase(first, first + at.size()), indices[at]);
    } else {
      named[axis] = indices[point];
    }
    if (named[axis] < 0)
      named[axis] += indexed[axis];
    if (named[axis] >= 0 && named[axis] < indexed[axis])
      visit(point, named);
  });
}

template <typename Op>
static HostTensor gather(Op op, const Frame &frame) {
  auto input = load<int64_t>(frame[op.getInput()]);
  Array<int64_t> result(frame.result.getShape());
  forEachIndexed(op, frame, result.shape, input.shape,
                 [&](const Point &point, const Point &named) {
                   result[point] = input[named];
                 });
  return store(result, frame.result.getElementType());
}

template <typename T, typename Op>
static HostTensor applyUpdates(Op op, const Frame &frame) {
  auto result = load<T>(frame[op.getBase()]);
  auto updates = load<T>(frame[op.getUpdates()]);
  bool adds = op.getKind() == ScatterKind::Add;
  forEachIndexed(op, frame, updates.shape, result.shape,
                 [&](const Point &point, const Point &named) {
                   result[named] =
                       adds ? result[named] + updates[point] : updates[point];
                 });
  return store(result, frame.result.getElementType());
}

template <typename Op>
static HostTensor scatter(Op op, const Frame &frame) {
  return op.getKind() == ScatterKind::Add && frame.givesFloats()
             ? applyUpdates<double>(op, frame)
             : applyUpdates<uint64_t>(op, frame);
}

HostTensor reference::compute(GatherOp op, const Frame &frame) {
  return gather(op, frame);
}

HostTensor reference::compute(GatherElementsOp op, const Frame &frame) {
  return gather(op, frame);
}

HostTensor reference::compute(ScatterOp op, const Frame &frame) {
  return scatter(op, frame);
}

HostTensor reference::compute(ScatterElementsOp op, const Frame &frame) {
  return scatter(op, frame);
}
